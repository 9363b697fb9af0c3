//! `--abort`: cancels the plan's running moves and restores those replica lists. Finished moves stay.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{
    admin::{PartitionState, Refused, read_back},
    events::{Ending, Event, Outcome},
    notices::RunWarning,
    session::Session,
};
use crate::{
    formats::{
        reassignment::TopicPartition,
        rollout::PlanFiles,
        run_records::{DirChange, Reassignment},
    },
    model::cluster::{BrokerId, BrokerState, Cluster},
    rollout::{
        status::{
            dir_progress::DirStep,
            progress::{Progress, Stage},
        },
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
    // ZooKeeper's controller refuses any list with a dead broker, and KRaft's an unregistered one.
    let mut refuses_dead_brokers = false;
    session.until_result(cluster, |session, cluster| {
        let located = session.locate(plan, cluster);
        let progress = Progress::new(&located, cluster);
        let per_request = session.options.per_request();
        let mut has_sent = false;
        for steps in progress.steps_at(Stage::Moving).chunks(per_request) {
            has_sent |= cancel(session, cluster, steps)?;
        }
        let (intra_broker, _) = split_dir_moves(session, &progress)?;
        if !intra_broker.is_empty() {
            cancel_dir_moves(session, cluster, &intra_broker)?;
            has_sent = true;
        }
        let (on_live_brokers, others): (Vec<_>, Vec<_>) = (reorderable(&progress).into_iter())
            .partition(|step| step.from.iter().all(|&id| progress.is_up(id)));
        for steps in on_live_brokers.chunks(per_request) {
            reorder(session, cluster, steps)?;
            has_sent = true;
        }
        if !others.is_empty() && !refuses_dead_brokers {
            match others.chunks(per_request).try_for_each(|steps| reorder(session, cluster, steps))
            {
                Err(error) if error.is::<Refused>() => refuses_dead_brokers = true,
                sent => sent?,
            }
            has_sent = true;
        }
        if has_sent {
            session.note_success();
            return Ok(None);
        }
        // A reading can be behind a move that was started a moment ago.
        let listed = session.admin.list_moves()?;
        let mut located =
            listed.keys().filter_map(|name| cluster.partition_index(&name.topic, name.number));
        ensure!(
            located.all(|index| cluster.partitions[index].moving.is_some()),
            "the brokers do not yet show a move that the controller lists"
        );
        session.update_throttles(false)?;
        Ok(Some(outcome(session, &progress)))
    })
}

/// Reports what an abort would send.
pub fn describe(session: &mut Session, progress: &Progress) -> Result<()> {
    let cluster = progress.cluster;
    let (safe, risky): (Vec<_>, Vec<_>) =
        progress.steps_at(Stage::Moving).into_iter().partition(|step| {
            let isr = cluster.partitions[step.partition].isr.as_ref();
            isr.is_some_and(|isr| is_safe_to_cancel(cluster, step, isr))
        });
    safe.iter().for_each(|step| session.emit(Event::WouldCancel(step.named(cluster))));
    let (intra_broker, left_intra_broker) = split_dir_moves(session, progress)?;
    for step in &intra_broker {
        session.emit(Event::WouldCancelLogDirMove(step.named(cluster)));
    }
    for warning in not_cancelled(cluster, &risky, &left_intra_broker) {
        session.emit(Event::Warning(warning));
    }
    for step in reorderable(progress) {
        session.emit(Event::WouldReassign(reordering(cluster, step)));
    }
    Ok(())
}

/// A cancel drops the new replicas from the ISR. That must neither lose records nor stop writes.
/// An unknown min ISR counts as the highest that the old list could meet.
fn is_safe_to_cancel(cluster: &Cluster, step: &Step, isr: &[BrokerId]) -> bool {
    let min_isr = cluster.topic_of(&cluster.partitions[step.partition]).min_isr;
    let needed = step.from.len().min(min_isr.map_or(usize::MAX, |min| min as usize));
    let left = step.from.iter().filter(|broker| isr.contains(broker)).count();
    left > 0 && left >= needed.min(isr.len())
}

/// Cancels those that it safely can, and returns whether there were any.
fn cancel(session: &mut Session, cluster: &Cluster, steps: &[&Step]) -> Result<bool> {
    let names = steps.iter().map(|step| TopicPartition::of(cluster, step.partition)).collect_vec();
    let states = session.admin.describe(&names)?.1;
    let all = steps.iter().zip(names).zip(states);
    let safe = all.filter(|((step, _), state)| {
        state.as_ref().is_some_and(|s| is_safe_to_cancel(cluster, step, &s.isr))
    });
    let (steps, names): (Vec<&&Step>, Vec<_>) = safe.map(|(step, _)| step).unzip();
    if steps.is_empty() {
        return Ok(false);
    }
    session.writer()?.reassign(&names.iter().map(|name| (name.clone(), None)).collect_vec())?;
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
        session.emit(event(step.named(cluster)));
    }
    Ok(true)
}

/// The moves between directories that may be cancelled, and those that must be left to end.
fn split_dir_moves<'a>(
    session: &mut Session,
    progress: &Progress<'a>,
) -> Result<(Vec<DirStep<'a>>, Vec<DirStep<'a>>)> {
    let mut clean = Vec::new();
    for broker in progress.dirs.moving().map(|step| step.broker).unique() {
        clean.extend(session.admin.cancels_dir_moves_cleanly(broker)?.then_some(broker));
    }
    Ok(progress.dirs.moving().partition(|step| clean.contains(&step.broker)))
}

/// Cancels moves by asking for the directory that each replica is in.
fn cancel_dir_moves(session: &mut Session, cluster: &Cluster, steps: &[DirStep]) -> Result<()> {
    let changes = steps.iter().map(|step| step.named(cluster)).collect_vec();
    let (replicas, mut logs) = (changes.iter().map(DirChange::replica).collect_vec(), Vec::new());
    // A move that ends just before its cancel is sent back by it, and that is then cancelled in turn.
    read_back(session.writer()?, "a cancel of a move between log directories", |admin| {
        logs = admin.replica_logs(&replicas).into_iter().flatten().collect();
        ensure!(logs.len() == changes.len(), "a broker did not show its log directories");
        let moving = changes.iter().zip(&logs).filter(|(_, logs)| logs.future.is_some());
        let stays = moving.filter_map(|(change, logs)| {
            Some(DirChange { log_dir: logs.current.clone()?.0, ..change.clone() })
        });
        admin.alter_log_dirs(&stays.collect_vec())?;
        Ok(logs.iter().all(|logs| logs.future.is_none()))
    })?;
    for (change, logs) in changes.into_iter().zip(logs) {
        session.emit(match logs.is_in(&change.log_dir) {
            true => Event::LogDirMoveFinished(change),
            false => Event::LogDirMoveCancelled(change),
        });
    }
    Ok(())
}

/// A cancel leaves the old replicas in another order, and so may change the preferred leader.
fn reorderable<'a>(progress: &Progress<'a>) -> Vec<&'a Step> {
    let is_cordoned =
        |&id: &_| progress.cluster.broker(id).is_some_and(|b| b.state == BrokerState::Cordoned);
    let mut cancelled = progress.steps_at(Stage::Cancelled);
    cancelled.retain(|step| !step.from.iter().any(is_cordoned));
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
    session.writer()?.reassign(&targets.collect_vec())?;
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

fn outcome(session: &Session, progress: &Progress) -> Outcome {
    let cluster = progress.cluster;
    let intra_broker = progress.dirs.moving().copied().collect_vec();
    let left = not_cancelled(cluster, &progress.steps_at(Stage::Moving), &intra_broker);
    let mut left = left.iter().map(RunWarning::to_string).collect_vec();
    let recorded = session.journal.records.dir_moves().map(|change| change.broker);
    let is_unseen = |id: &BrokerId| cluster.broker(*id).is_none_or(|b| b.log_dirs.is_none());
    let unseen = text::list(recorded.filter(is_unseen).unique());
    if !unseen.is_empty() {
        left.push(format!(
            "Broker {unseen} does not show its log directories, so moves between them may go on, \
             throttled. Abort again once it does."
        ));
    }
    let disordered =
        names(cluster, progress.steps_at(Stage::Cancelled).iter().map(|s| s.partition));
    if !disordered.is_empty() {
        left.push(format!(
            "The replica order of {disordered} is not restored: Kafka rejects those lists, which \
             name a cordoned broker or one that has gone."
        ));
    }
    if !left.is_empty() {
        return Ending::Incomplete.saying(left.join(" "));
    }
    let undo =
        if session.folder.is_some() { "--rollback" } else { "--rollback with the run's --plan" };
    let mut message = format!(
        "Aborted: nothing of this plan is moving. Finished moves stay; {undo} undoes them."
    );
    let others = text::list(&session.throttles.seen_moving);
    if !others.is_empty() {
        message += &format!(
            " Another plan's moves of {others} go on, throttled; --abort without --plan cancels them."
        );
    }
    Ending::Done.saying(message)
}

/// Why these moves were left to end.
fn not_cancelled(cluster: &Cluster, steps: &[&Step], intra_broker: &[DirStep]) -> Vec<RunWarning> {
    let copies = steps.iter().map(|step| cluster.partition_name(step.partition));
    let dir_moves = intra_broker.iter().map(|step| cluster.partition_name(step.partition));
    let copies = (!steps.is_empty()).then(|| RunWarning::CopiesNotCancelled(copies.collect()));
    let dir_moves = (!intra_broker.is_empty())
        .then(|| RunWarning::LogDirMovesNotCancelled(dir_moves.collect()));
    copies.into_iter().chain(dir_moves).collect()
}

fn names(cluster: &Cluster, partitions: impl Iterator<Item = usize>) -> String {
    text::list(partitions.map(|partition| cluster.partition_name(partition)))
}
