//! What refuses a run before its first change.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::{
    admin::{Admin, ConfigChange},
    job::{Bundle, Job},
    options::{Action, Throttle},
    session::Session,
};
use crate::{
    formats::{
        rollout::{PlanFiles, Record},
        throttle_settings::{Entity, INTRA_BROKER, KEYS, LISTS, RATES},
    },
    model::{
        cluster::Cluster,
        risk::{Risk, RiskKind},
        units::BytesPerSec,
    },
    rollout::{
        rate::{ASSUMED_SPARE, MARGIN, dir_rate_risk, rate_risks},
        status::{
            progress::Progress,
            staleness::{self, Staleness},
        },
    },
    text,
};

/// Comes before anything is written, the lock included.
pub fn check_cluster_id(bundle: Option<&Bundle>, id: Option<String>) -> Result<()> {
    match bundle.and_then(|bundle| staleness::other_cluster(&bundle.plan.record, id.as_ref())) {
        Some(other) => bail!("The plan is stale. {other}"),
        None => Ok(()),
    }
}

/// Fails if this run must not touch the cluster at all.
pub fn check(session: &mut Session, job: &Job, cluster: &mut Cluster) -> Result<()> {
    match session.options.action {
        Action::ClearThrottles { .. } => return Ok(()),
        // One broker that does not answer must not keep moves from being cancelled.
        Action::Abort => return session.admin.reassign(&[]).context("cannot move partitions"),
        Action::Rollback => check_rollback(session, job, cluster)?,
        Action::Run => ensure!(
            job.rollback().is_none() && !session.handover.rolling_back,
            "This plan is being rolled back. Finish that with --rollback, or plan again."
        ),
    }
    check_rights(session.admin, job.plan(), cluster)
}

fn check_rollback(session: &Session, job: &Job, cluster: &mut Cluster) -> Result<()> {
    let forward = session.locate(job.plan(), cluster);
    let back = job.rollback().map(|rollback| session.locate(rollback, cluster));
    let back = back.as_ref().map(|back| Progress::new(back, cluster));
    let is_on_the_way_back = |p| back.as_ref().is_some_and(|back| back.accounts_for(p));
    let forward = Progress::new(&forward, cluster);
    let strayed = forward.strayed().map(|change| change.partition);
    let strayed = strayed.filter(|&partition| !is_on_the_way_back(partition));
    let names = text::list(strayed.map(|partition| cluster.partition_name(partition)));
    ensure!(
        names.is_empty(),
        "The plan is stale: something else changed {names}, and a rollback would overwrite that."
    );
    Ok(())
}

/// Sends each kind of request that a run needs, in a form that changes nothing.
fn check_rights(admin: &mut dyn Admin, plan: &PlanFiles, cluster: &Cluster) -> Result<()> {
    admin.reassign(&[]).context("cannot move partitions")?;
    // Only copies are throttled, and a rollback copies what the plan drops.
    let copied = plan.partitions.iter().filter(|p| {
        p.from.len() != p.to.len() || p.to.iter().any(|broker| !p.from.contains(broker))
    });
    let brokers = copied.clone().flat_map(|p| p.from.iter().chain(&p.to)).copied();
    let brokers = brokers.chain(plan.dir_moves.iter().map(|&(_, _, broker)| broker)).unique();
    let brokers = brokers.filter(|&id| cluster.is_up(id));
    let topics = copied.map(|p| &*p.name.topic).dedup().map(|topic| Entity::Topic(topic.into()));
    let entities = brokers.sorted().map(Entity::Broker).chain(topics).collect_vec();
    let current = admin.read_configs(&entities, &KEYS).context("cannot read the throttles")?;
    let existing = entities.into_iter().zip(current).filter(|(_, current)| current.is_some());
    let trials = existing.map(|(entity, _)| {
        let (keys, value) = match entity {
            Entity::Broker(_) => (&RATES[..INTRA_BROKER], "1000000"),
            Entity::Topic(_) => (&LISTS[..], "0:0"),
        };
        ConfigChange {
            entity,
            settings: keys.iter().map(|&key| (key, Some(value.into()))).collect(),
        }
    });
    admin.alter_configs(&trials.collect_vec(), true).context("cannot set throttles")
}

/// The refusal, if the rest of the plan has risks that the user has not accepted.
pub fn unaccepted_risks(
    session: &Session,
    progress: &Progress,
    staleness: &Staleness,
) -> Option<String> {
    progress.next_batch()?;
    let (limits, record) = (&session.options.limits, progress.plan.record);
    let mut risks = match limits.throttle {
        // A rollback returns to a state that the operator had, at a rate that was accepted.
        _ if session.options.action == Action::Rollback => Vec::new(),
        None => record.risks(),
        Some(Throttle::Auto) if !has_a_safe_rate(record) => record.risks(),
        Some(_) => record.risks_at_any_rate(),
    };
    // The cluster may show disks that the plan's input did not, or the reverse.
    risks.retain(|risk| risk.kind != RiskKind::UncheckedDisk);
    risks.extend(staleness.disks.unchecked.clone());
    let copies = progress.steps_left().any(|(step, _)| step.copies());
    if let Some(rate) = limits.fixed_rate().filter(|_| copies) {
        let assumed = record.throttle_bytes_per_sec.max(Some(BytesPerSec(ASSUMED_SPARE)));
        let ceiling = record.ceiling_bytes_per_sec.or(assumed);
        risks.extend(rate_risks(rate, record.floor_bytes_per_sec, ceiling));
    }
    if let Some(rate) = limits.log_dir_throttle.filter(|_| !progress.dirs.left.is_empty()) {
        // A rate that is too low for the live writes shows when a move is to start.
        risks.retain(|risk| risk.kind != RiskKind::LogDirThrottleTooLow);
        let planned = record.log_dir_throttle_bytes_per_sec.unwrap_or_default();
        let ceiling = record.log_dir_ceiling_bytes_per_sec.unwrap_or(BytesPerSec(ASSUMED_SPARE));
        // Between the two, the plan's own verdict holds.
        if rate <= ceiling || rate > planned {
            risks.retain(|risk| risk.kind != RiskKind::LogDirThrottleTooHigh);
            risks.extend(dir_rate_risk(rate, ceiling));
        }
    }
    let kinds = risks.iter().map(|risk| risk.kind).sorted().dedup().join(",");
    risks.retain(|risk| !limits.accepts(risk.kind));
    let messages = risks.iter().map(|Risk { message, .. }| message).join(" ");
    (!risks.is_empty()).then(|| {
        format!("This plan has risks. {messages} To run it anyway, give --accept-risk={kinds}.")
    })
}

/// Whether some rate is both clear of the floor and within what the brokers can spare.
fn has_a_safe_rate(record: &Record) -> bool {
    let floor = record.floor_bytes_per_sec.unwrap_or_default().0 as f64 * MARGIN;
    record.ceiling_bytes_per_sec.is_some_and(|ceiling| floor <= ceiling.0 as f64)
}
