//! What refuses a run before its first change, and what `--dry-run` shows.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::{
    Action, Options, Session, Throttle, abort,
    admin::{Admin, ConfigChange},
    auto_throttle::AutoThrottle,
    dir_moves::DirPoller,
    events::{DirChange, Election, Ending, Event, Outcome, Reassignment},
    rollback,
    run::Run,
    scheduler::Scheduler,
    throttles::{self, LISTS, RATES},
};
use crate::{
    formats::{reassignment::TopicPartition, rollout::PlanFiles, run_folder::Entity},
    model::cluster::Cluster,
    rollout::{
        saved::SavedPlan,
        status::{
            health,
            progress::{Progress, Stage},
            staleness::{self, Staleness},
        },
    },
    text,
};

/// Fails if this run must not touch the cluster at all.
pub fn check_plan(
    plan: &PlanFiles,
    rollback: Option<&PlanFiles>,
    cluster: &mut Cluster,
    options: &Options,
) -> Result<()> {
    let located = SavedPlan::locate(plan, cluster);
    let rollback = rollback.map(|rollback| SavedPlan::locate(rollback, cluster));
    let forward = Progress::new(&located, cluster);
    if let Some(other) = staleness::other_cluster(&forward) {
        bail!("The plan is stale. {other}");
    }
    match options.action {
        Action::Abort => {}
        Action::Rollback => {
            let back = rollback.as_ref().map(|rollback| Progress::new(rollback, cluster));
            let is_on_the_way_back = |p| back.as_ref().is_some_and(|back| back.accounts_for(p));
            let strayed = forward.strayed().map(|change| change.partition);
            let strayed = strayed.filter(|&partition| !is_on_the_way_back(partition));
            let names = text::list(strayed.map(|partition| cluster.partition_name(partition)));
            ensure!(
                names.is_empty(),
                "The plan is stale: something else changed {names}, and a rollback would overwrite that."
            );
        }
        Action::Run => {
            ensure!(
                rollback.is_none(),
                "This plan is being rolled back. Finish that with --rollback, or plan again."
            );
            let record = &plan.record;
            let keeps_the_rate = match options.throttle {
                Throttle::Planned => true,
                Throttle::Fixed(_) => false,
                Throttle::Auto => !AutoThrottle::has_a_safe_rate(record),
            };
            let of_the_rate = record.throttle_risks.iter().filter(|_| keeps_the_rate);
            let risks = record.risks.iter().chain(of_the_rate).join(" ");
            ensure!(
                risks.is_empty() || options.accept_risk || forward.next_batch().is_none(),
                "This plan has risks. {risks} To run it anyway, give --accept-risk."
            );
        }
    }
    Ok(())
}

/// Sends each kind of request that a run needs, in a form that changes nothing.
pub fn check_rights(
    admin: &mut dyn Admin,
    plan: &PlanFiles,
    cluster: &Cluster,
    action: Action,
) -> Result<()> {
    admin.reassign(&[]).context("cannot move partitions")?;
    if action == Action::Abort {
        // One broker that does not answer must not keep moves from being cancelled.
        return Ok(());
    }

    // Only copies are throttled, and a rollback copies what the plan drops.
    let copied = plan.partitions.iter().filter(|p| {
        p.from.len() != p.to.len() || p.to.iter().any(|broker| !p.from.contains(broker))
    });
    let brokers = copied.clone().flat_map(|p| p.from.iter().chain(&p.to)).copied();
    let brokers = brokers.chain(plan.dir_moves.iter().map(|&(_, _, broker)| broker)).unique();
    let brokers = brokers.filter(|&id| cluster.broker(id).is_some_and(|b| b.state.is_up()));
    let topics = copied.map(|p| &*p.name.topic).dedup().map(|topic| Entity::Topic(topic.into()));
    let entities = brokers.sorted().map(Entity::Broker).chain(topics).collect_vec();
    let current = admin
        .read_configs(&entities, &[RATES, LISTS].concat())
        .context("cannot read the throttles")?;
    let existing = entities.into_iter().zip(current).filter(|(_, current)| current.is_some());
    let trials = existing.map(|(entity, _)| {
        let (keys, value) =
            if entity.broker().is_some() { (RATES, "1000000") } else { (LISTS, "0:0") };
        ConfigChange { entity, settings: keys.map(|key| (key, Some(value.into()))).into() }
    });
    admin.alter_configs(&trials.collect_vec(), true).context("cannot set throttles")
}

/// Reports what the run would send, and sends nothing.
pub fn dry_run(
    session: &mut Session,
    plan: &PlanFiles,
    rollback: Option<&PlanFiles>,
    cluster: &mut Cluster,
) -> Result<Outcome> {
    let action = session.options.action;
    if action != Action::Run {
        let located = SavedPlan::locate(rollback.unwrap_or(plan), cluster);
        let progress = Progress::new(&located, cluster);
        abort::describe(session, &progress);
        if action == Action::Rollback && !progress.is_idle() {
            let message = "The way back is planned once those moves are cancelled.".into();
            session.emit(Event::Note { message });
        } else if action == Action::Rollback {
            let back = rollback::plan(plan, cluster, session.options)?.0;
            describe_run(session, &back, cluster)?;
            if !back.dir_moves.is_empty() && plan.batches.iter().any(|steps| !steps.is_empty()) {
                let message =
                    "The way back between brokers is planned once those moves have ended.".into();
                session.emit(Event::Note { message });
            }
        }
    } else {
        describe_run(session, plan, cluster)?;
    }
    Ok(Ending::Done.saying("Dry run: nothing was changed."))
}

fn describe_run(session: &mut Session, plan: &PlanFiles, cluster: &mut Cluster) -> Result<()> {
    let located = SavedPlan::locate(plan, cluster);
    let (cluster, mut run) = (&*cluster, Run::new(session, plan));
    let progress = Progress::new(&located, cluster);
    let staleness = run.assess(session, &progress)?;
    let Staleness { disk_room, .. } = &staleness;
    let stale = staleness.reasons().join(" ");
    ensure!(stale.is_empty(), "The plan is stale. {stale} Plan again.");
    let obstacles = health::obstacles(&progress).join(" ");
    if !obstacles.is_empty() {
        session.emit(Event::Waiting {
            message: format!("Would wait for a healthy cluster. {obstacles}"),
        });
    }

    // The lists change as moves end, so only the first moves' settings can be shown.
    let limits = run.limits(session.options, disk_room);
    let mut scheduler = Scheduler::new(&progress, &limits, |_| true);
    scheduler.start(session.options.per_request(), run.window(session));
    let first_inside = DirPoller::new(&progress, &limits, None).choose(session, &run);
    let inside =
        throttles::needed_inside(first_inside.iter().map(|step| step.broker), run.dir_rate);
    for (entity, values) in
        throttles::needed(cluster, scheduler.moving(), run.rate()).into_iter().chain(inside)
    {
        for (key, value) in values {
            session.emit(Event::WouldConfigure { entity: entity.clone(), key, value });
        }
    }
    for &(step, stage) in progress.left.iter().take(limits.batches).flatten() {
        if stage != Stage::Moving {
            let dirs = DirChange::of_new(cluster, &located, step);
            dirs.into_iter().for_each(|change| session.emit(Event::WouldSetLogDir(change)));
            session.emit(Event::WouldReassign(Reassignment::of(cluster, step)));
        }
    }
    let later = progress.left.iter().skip(limits.batches).flatten().map(|(step, _)| step.partition);
    let later: BTreeSet<_> = later.collect();
    for partition in progress.elections_left() {
        let change = located.change_index(partition).map(|index| &located.changes[index]);
        if change.map_or(later.is_empty(), |_| !later.contains(&partition)) {
            let leader =
                change.map_or(cluster.partitions[partition].replicas[0], |change| change.to[0]);
            session.emit(Event::WouldElect(Election {
                name: TopicPartition::of(cluster, partition),
                leader,
            }));
        }
    }
    for step in
        progress.dirs.left.iter().filter(|step| !step.is_moving() && step.batch < limits.batches)
    {
        session.emit(Event::WouldSetLogDir(DirChange::of(cluster, step)));
    }
    Ok(())
}
