//! `--dry-run`: reports what a run would send, and sends nothing.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::{
    abort,
    admin::ConfigChange,
    events::{Election, Ending, Event, Outcome},
    job::Job,
    notices::{Obstacle, Wait},
    options::Action,
    poll::follow_throttles,
    preflight, rollback,
    run::Run,
    scheduler::{Allowance, Scheduler},
    session::Session,
};
use crate::{
    formats::{reassignment::TopicPartition, rollout::PlanFiles},
    model::cluster::Cluster,
    rollout::status::{
        health,
        progress::{Progress, Stage},
    },
};

pub fn describe(session: &mut Session, job: &Job, mut cluster: Cluster) -> Result<Outcome> {
    let action = session.options.action;
    if action == Action::Run {
        describe_run(session, job.plan(), cluster)?;
    } else {
        let current = session.locate(job.current(), &mut cluster);
        let progress = Progress::new(&current, &cluster);
        abort::describe(session, &progress)?;
        if action == Action::Rollback && !progress.is_idle() {
            let message = "The way back is planned once those moves are cancelled.".into();
            session.emit(Event::Note { message });
        } else if action == Action::Rollback {
            let back = rollback::plan(session, job.plan(), &mut cluster)?.0;
            describe_run(session, &back, cluster)?;
            if !back.dir_moves.is_empty() && job.plan().batches.iter().any(|b| !b.is_empty()) {
                let message =
                    "The way back between brokers is planned once those moves have ended.".into();
                session.emit(Event::Note { message });
            }
        }
    }
    Ok(Ending::Done.saying("Dry run: nothing was changed."))
}

fn describe_run(session: &mut Session, plan: &PlanFiles, cluster: Cluster) -> Result<()> {
    let mut run = Run::new(session, plan);
    let mut first = Some(cluster);
    // As in a real run, the growth of the logs takes a second reading.
    loop {
        let mut cluster = first.take().map_or_else(|| session.read_cluster(), Ok)?;
        let located = session.locate(plan, &mut cluster);
        let progress = Progress::new(&located, &cluster);
        let staleness = run.assess(session, &progress)?;
        let reasons = staleness.reasons().join(" ");
        ensure!(staleness.changes.is_empty(), Obstacle::Changed(reasons));
        ensure!(staleness.down_brokers.is_empty(), Obstacle::BrokerDown(reasons));
        ensure!(reasons.is_empty(), Obstacle::DisksFull(reasons));
        if let Some(refusal) = preflight::unaccepted_risks(session, &progress, &staleness) {
            bail!(refusal);
        }
        let Some(bandwidth) = run.rates.bandwidth(session, &progress)? else { continue };
        let obstacles = [staleness.disks.unread.clone(), health::obstacles(&progress)].concat();
        if !obstacles.is_empty() {
            session.emit(Event::Waiting(Wait::WouldBeUnhealthy(obstacles)));
        }

        // The lists change as moves end, so only the first moves' settings can be shown.
        let limits = run.limits(&session.options, &staleness.disks.free);
        let mut scheduler = Scheduler::new(&progress, &limits, &bandwidth, |_| true);
        let moves = session.options.per_request();
        scheduler.start(Allowance { moves, seconds: None, coordinators: moves });
        if let Some(too_busy) = scheduler.passed_over.too_busy
            && scheduler.moving().len() == 0
        {
            ensure!(run.rates.raise_for(&too_busy), too_busy.describe(&cluster));
            continue;
        }
        follow_throttles(session, &cluster, &scheduler);
        let changes = session.throttles.preview(session.admin, &session.journal.records)?;
        for ConfigChange { entity, settings } in changes {
            for (key, value) in settings.into_iter().filter_map(|(key, v)| Some((key.into(), v?))) {
                session.emit(Event::WouldConfigure { entity: entity.clone(), key, value });
            }
        }
        describe_moves(session, &progress, limits.batches);
        return Ok(());
    }
}

/// The moves and elections of the first `batches`.
fn describe_moves(session: &mut Session, progress: &Progress, batches: usize) {
    let Progress { plan, cluster, .. } = *progress;
    for (batch, steps) in progress.left.iter().take(batches).enumerate() {
        for &(step, _) in steps.iter().filter(|(_, stage)| *stage != Stage::Moving) {
            let dirs = plan.new_dirs_of(step, cluster);
            dirs.into_iter().for_each(|change| session.emit(Event::WouldSetLogDir(change)));
            session.emit(Event::WouldReassign(step.named(cluster)));
            // Where this is the partition's last step, its election is among those below.
            let goes_on =
                progress.unfinished(step.partition).is_some_and(|(all, _)| all.to != step.to);
            if batch < plan.record.leader_batches && goes_on {
                let name = TopicPartition::of(cluster, step.partition);
                session.emit(Event::WouldElect(Election { name, leader: step.to[0] }));
            }
        }
    }
    let later = progress.left.iter().skip(batches).flatten().map(|(step, _)| step.partition);
    let later: BTreeSet<_> = later.collect();
    for partition in progress.elections_left() {
        let change = plan.change_index(partition).map(|index| &plan.changes[index]);
        if change.map_or(later.is_empty(), |_| !later.contains(&partition)) {
            let leader =
                change.map_or(cluster.partitions[partition].replicas[0], |change| change.to[0]);
            let name = TopicPartition::of(cluster, partition);
            session.emit(Event::WouldElect(Election { name, leader }));
        }
    }
    for step in progress.dirs.left.iter().filter(|step| !step.is_moving() && step.batch < batches) {
        session.emit(Event::WouldSetLogDir(step.named(cluster)));
    }
}
