//! `--abort`: cancels the plan's running moves and restores those replica lists. Finished moves stay.

use anyhow::Result;
use itertools::Itertools;

use super::{
    Session,
    admin::{PartitionState, read_back},
    dir_moves,
    events::{DirChange, Ending, Event, Outcome, Reassignment},
    throttles,
};
use crate::{
    formats::{reassignment::TopicPartition, rollout::PlanFiles},
    model::cluster::{BrokerId, BrokerState, Cluster},
    rollout::{
        saved::SavedPlan,
        status::progress::{Progress, Stage},
        steps::Step,
    },
    text,
};

/// Returns how it ended, and the cluster as it then was.
pub fn abort(
    session: &mut Session,
    plan: &PlanFiles,
    cluster: Cluster,
) -> Result<(Outcome, Cluster)> {
    session.until_result(cluster, |session, cluster, _| {
        let located = SavedPlan::locate(plan, cluster);
        let progress = Progress::new(&located, cluster);
        let moving = progress.steps_at(Stage::Moving);
        let per_request = session.options.per_request();
        session.note_dir_moves(&progress);
        let inside = progress.dirs.moving().copied().collect_vec();
        let mut has_sent = !inside.is_empty();
        if has_sent {
            dir_moves::cancel(session, cluster, &inside)?;
        }
        for steps in moving.chunks(per_request) {
            has_sent |= cancel(session, cluster, steps)?;
        }
        for steps in reorderable(&progress).chunks(per_request) {
            reorder(session, cluster, steps)?;
            has_sent = true;
        }
        if has_sent {
            session.failures = None;
            return Ok(None);
        }
        // A reading can be behind a move that was started a moment ago.
        let listed = session.admin.list_moves()?;
        let located =
            listed.keys().filter_map(|name| cluster.partition_index(&name.topic, name.number));
        anyhow::ensure!(
            located.into_iter().all(|index| cluster.partitions[index].moving.is_some()),
            "the brokers do not yet show a move that the controller lists"
        );
        end(session, &progress).map(Some)
    })
}

/// Reports what an abort would send.
pub fn describe(session: &mut Session, progress: &Progress) {
    let cluster = progress.cluster;
    let (safe, risky): (Vec<_>, Vec<_>) =
        progress.steps_at(Stage::Moving).into_iter().partition(|step| {
            cluster.partitions[step.partition]
                .isr
                .as_ref()
                .is_some_and(|isr| is_safe_to_cancel(step, isr))
        });
    safe.iter().for_each(|step| session.emit(Event::WouldCancel(Reassignment::of(cluster, step))));
    if !risky.is_empty() {
        session.emit(Event::Warning { message: not_cancelled(cluster, &risky) });
    }
    for step in progress.dirs.moving() {
        session.emit(Event::WouldCancelLogDirMove(DirChange::of(cluster, step)));
    }
    for step in reorderable(progress) {
        session.emit(Event::WouldReassign(reordering(cluster, step)));
    }
}

/// A cancel drops the new replicas. If only they are in sync, that loses the newest records.
fn is_safe_to_cancel(step: &Step, isr: &[BrokerId]) -> bool {
    step.from.iter().any(|broker| isr.contains(broker))
}

/// Cancels those that it safely can, and returns whether there were any.
fn cancel(session: &mut Session, cluster: &Cluster, steps: &[&Step]) -> Result<bool> {
    let names = steps.iter().map(|step| TopicPartition::of(cluster, step.partition)).collect_vec();
    let states = session.admin.describe(&names)?.1;
    let all = steps.iter().zip(names).zip(states);
    let safe = all.filter(|((step, _), state)| {
        state.as_ref().is_some_and(|s| is_safe_to_cancel(step, &s.isr))
    });
    let (steps, names): (Vec<&&Step>, Vec<_>) = safe.map(|(step, _)| step).unzip();
    if steps.is_empty() {
        return Ok(false);
    }
    session.admin.reassign(&names.iter().map(|name| (name.clone(), None)).collect_vec())?;
    // One that ended just before the cancel stays on its target.
    let mut states = Vec::new();
    read_back(session.admin, "a cancel", |admin| {
        let moves = admin.list_moves()?;
        states = admin.describe(&names)?.1;
        let has_settled = |(step, state): (&&&Step, &Option<PartitionState>)| {
            state.as_ref().is_none_or(|state| {
                state.replicas == step.to || state.replicas.len() == step.from.len()
            })
        };
        Ok(names.iter().all(|name| !moves.contains_key(name))
            && steps.iter().zip(&states).all(has_settled))
    })?;
    for (step, state) in steps.into_iter().zip(states) {
        let event = match state.is_some_and(|state| state.replicas == step.to) {
            true => Event::MoveFinished,
            false => Event::MoveCancelled,
        };
        session.emit(event(Reassignment::of(cluster, step)));
    }
    Ok(true)
}

/// A cancel leaves the old replicas in another order, and so may change the preferred leader.
fn reorderable<'a>(progress: &Progress<'a>) -> Vec<&'a Step> {
    let is_usable =
        |&id: &_| progress.cluster.broker(id).is_some_and(|b| b.state == BrokerState::Live);
    let mut cancelled = progress.steps_at(Stage::Cancelled);
    cancelled.retain(|step| step.from.iter().all(is_usable));
    cancelled
}

fn reordering(cluster: &Cluster, step: &Step) -> Reassignment {
    let from = cluster.partitions[step.partition].replicas.clone();
    Reassignment { name: TopicPartition::of(cluster, step.partition), from, to: step.from.clone() }
}

fn reorder(session: &mut Session, cluster: &Cluster, steps: &[&Step]) -> Result<()> {
    let changes = steps.iter().map(|step| reordering(cluster, step)).collect_vec();
    let names = changes.iter().map(|change| change.name.clone()).collect_vec();
    let targets = changes.iter().map(|change| (change.name.clone(), Some(change.to.as_slice())));
    session.admin.reassign(&targets.collect_vec())?;
    read_back(session.admin, "a change of replica order", |admin| {
        let states = admin.describe(&names)?.1;
        Ok(states
            .iter()
            .zip(&changes)
            .all(|(state, c)| state.as_ref().is_none_or(|s| s.replicas == c.to)))
    })?;
    changes.into_iter().for_each(|change| session.emit(Event::MoveFinished(change)));
    Ok(())
}

fn end(session: &mut Session, progress: &Progress) -> Result<Outcome> {
    let (cluster, moving) = (progress.cluster, progress.steps_at(Stage::Moving));
    let rate = session.folder.throttle_in_use().or(progress.plan.record.throttle_bytes_per_sec);
    let needed = rate.map(|rate| throttles::needed(cluster, moving.iter().copied(), rate));
    // A broker that this run has throttled, and that does not show whether it is moving replicas.
    let throttled =
        session.throttles.unrestored().filter_map(|entity| entity.broker()).collect_vec();
    let unseen =
        progress.dirs.left.iter().filter(|step| step.from.is_none()).map(|step| step.broker);
    let unseen = unseen.filter(|id| throttled.contains(id)).unique().collect_vec();
    let dir_rate = session.options.dir_rate(progress.plan.record);
    session.throttles.inside = throttles::needed_inside(unseen.iter().copied(), dir_rate);
    session.throttles.set(session.admin, needed.unwrap_or_default(), &session.running, false)?;

    let disordered = progress.steps_at(Stage::Cancelled);
    Ok(if !moving.is_empty() {
        Ending::Incomplete.saying(not_cancelled(cluster, &moving))
    } else if !unseen.is_empty() {
        Ending::Incomplete.saying(format!(
            "Broker {} does not show its log directories, so moves between them may go on, throttled. \
             Abort again once it does.",
            text::list(unseen)
        ))
    } else if !disordered.is_empty() {
        Ending::Incomplete.saying(format!(
            "Aborted, but the replica order of {} is not restored: Kafka rejects a list that names \
             a dead or cordoned broker.",
            names(cluster, &disordered)
        ))
    } else {
        Ending::Done.saying(
            "Aborted: nothing of this plan is moving. Finished moves stay; --rollback undoes them.",
        )
    })
}

fn not_cancelled(cluster: &Cluster, steps: &[&Step]) -> String {
    format!(
        "The moves of {} go on, throttled: none of their old replicas is in sync, so a cancel could \
         lose records. Try again once one is, or once they have ended.",
        names(cluster, steps)
    )
}

fn names(cluster: &Cluster, steps: &[&Step]) -> String {
    text::list(steps.iter().map(|step| cluster.partition_name(step.partition)))
}
