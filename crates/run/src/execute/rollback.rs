//! `--rollback`: a plan of its own, from wherever the partitions are back to where they started.
//!
//! Running the batches backwards would send everything that a drain spread out back to one broker
//! at once, and would not notice what has died or grown since. Moves between log directories
//! came last, so they are undone first, in a plan of their own.

use std::{collections::BTreeSet, path::Path, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{
    abort,
    events::{Ending, Event, Outcome},
    handover::Handover,
    job::Job,
    notices::Wait,
    run::{Run, TIME_TO_FREE_SPACE, TIME_TO_RESTART},
    session::Session,
};
use crate::{
    formats::{
        rollout::{PlanFiles, SCRIPT, Texts},
        run_folder::RunFolder,
    },
    model::{
        cluster::{BrokerId, BrokerState, Cluster, DirIndex},
        dir_plan::{DirMove, DirPlan, Placement},
        request::Request,
    },
    rollout::{
        NoSafeOrder, Rollout, Settings,
        saved::{SavedDir, SavedPlan},
        status::progress::{Progress, Stage},
        steps::Step,
    },
    text,
};

/// How long a rollback waits for a broker that was dead already when the plan was made.
const TIME_TO_RETURN: Duration = Duration::from_secs(60);
const PAUSE_WHILE_WAITING: Duration = Duration::from_secs(3);

pub fn roll_back(session: &mut Session, job: &Job, mut cluster: Cluster) -> Result<Outcome> {
    let (forward, was_resumed) = (job.plan(), job.rollback().is_some());
    let mut planned;
    let mut back = match job.rollback() {
        Some(earlier) if !progress(session, earlier, &mut cluster, |p| p.is_idle()) => earlier,
        // One that is taken up again is planned again, for the cluster as it is by then.
        _ => {
            if !was_resumed {
                let aborted;
                (aborted, cluster) = abort::abort(session, forward, cluster)?;
                if progress(session, forward, &mut cluster, |p| {
                    !p.steps_at(Stage::Moving).is_empty()
                }) {
                    return Ok(aborted);
                }
            }
            cluster = wait_until_ready(session, forward, cluster)?;
            planned = plan_and_save(session, forward, &mut cluster)?;
            &planned
        }
    };
    let writes = session.writes;
    let ran = Run::new(session, back).finish(session, cluster);
    if ran.is_err() && !was_resumed && session.writes == writes {
        // It never got going, and must not bar the way forward. The first error is the one to report.
        let _ = forget_rollback(session);
    }
    let (mut outcome, mut cluster) = ran?;
    let was_intra_broker = !back.dir_moves.is_empty();
    if was_intra_broker && outcome.result == Ending::Done {
        planned = plan_and_save(session, forward, &mut cluster)?;
        back = &planned;
        (outcome, cluster) = Run::new(session, back).finish(session, cluster)?;
    }

    let (forward, back) =
        (session.locate(forward, &mut cluster), session.locate(back, &mut cluster));
    // A rollback that never got going must not bar the way forward.
    let never_began = !Progress::new(&back, &cluster).has_begun()
        && Progress::new(&forward, &cluster).strayed().next().is_none();
    if outcome.result == Ending::Done || never_began {
        session.retry(forget_rollback)?;
    }
    if outcome.result != Ending::Done {
        return Ok(outcome);
    }
    let not_back =
        forward.changes.iter().filter(|c| cluster.partitions[c.partition].replicas != c.from);
    let is_in = |dir: &SavedDir| {
        open_dir(&cluster, dir)
            .is_some_and(|at| cluster.partitions[dir.partition].dir_on(dir.broker) == Some(at))
    };
    let elsewhere =
        forward.dir_moves.iter().filter(|step| !is_in(&step.from)).map(|step| step.from.partition);
    let not_back = not_back.map(|change| change.partition).chain(elsewhere).sorted().dedup();
    let names = text::list(not_back.map(|partition| cluster.partition_name(partition)));
    let cause = "is offline, or its old list names a dead or cordoned broker, or a log directory that it was in cannot be used";
    Ok(if names.is_empty() {
        Ending::Done.saying("Rolled back.")
    } else if back.changes.is_empty() && !was_resumed && !was_intra_broker {
        Ending::Incomplete.saying(format!("Nothing could be rolled back. Each of {names} {cause}."))
    } else {
        Ending::Incomplete.saying(format!("Rolled back, except {names}: each {cause}."))
    })
}

fn forget_rollback(session: &mut Session) -> Result<()> {
    session.save(RunFolder::remove_rollback)?;
    (session.handover.rolling_back, session.handover.rollback) = (false, None);
    match Handover::read(&session.journal.records)? {
        Some(stored) if stored.rolling_back && session.owns_handover => {
            Handover::withdraw(session.admin, &mut session.journal)
        }
        _ => Ok(()),
    }
}

/// Waits for moves between directories that could not be cancelled, and for a while for the brokers
/// that are to get their replicas back, since one may be starting.
fn wait_until_ready(
    session: &mut Session,
    forward: &PlanFiles,
    cluster: Cluster,
) -> Result<Cluster> {
    let (began, mut said) = (session.admin.now(), None);
    let waited = session.until_result(cluster, |session, cluster| {
        let plan = session.locate(forward, cluster);
        let (progress, waited) = (Progress::new(&plan, cluster), session.admin.now() - began);
        let is_awaited = |&id: &BrokerId| {
            let was_up = plan.record.broker(id).is_some_and(|broker| broker.up);
            !progress.is_up(id) && waited < if was_up { TIME_TO_RESTART } else { TIME_TO_RETURN }
        };
        let changes = plan.changes.iter().filter(|change| !change.only_reorders());
        let changed = changes.filter(|c| cluster.partitions[c.partition].replicas != c.from);
        let down: BTreeSet<_> = changed.flat_map(|c| c.from.clone()).filter(is_awaited).collect();
        let wait = if progress.dirs.moving().next().is_some() {
            Wait::LogDirMoves
        } else if !down.is_empty() {
            Wait::BrokersToReturn(down.into_iter().collect())
        } else {
            return Ok(Some(()));
        };
        if said.as_ref() != Some(&wait) {
            said = Some(wait.clone());
            session.emit(Event::Waiting(wait));
        }
        session.note_success();
        session.admin.sleep(PAUSE_WHILE_WAITING.max(session.reading_time * 4))?;
        Ok(None)
    });
    Ok(waited?.1)
}

/// If the disks leave no order, it waits once for Kafka to delete the replicas that were just dropped.
fn plan_and_save(
    session: &mut Session,
    forward: &PlanFiles,
    cluster: &mut Cluster,
) -> Result<PlanFiles> {
    let (back, files) = match plan(session, forward, cluster) {
        Err(error) if error.is::<NoSafeOrder>() => {
            session.emit(Event::Waiting(Wait::FreedSpace));
            session.admin.sleep(TIME_TO_FREE_SPACE)?;
            *cluster = session.read_cluster()?;
            plan(session, forward, cluster)?
        }
        planned => planned?,
    };
    session.save(|folder| folder.save_rollback(&files))?;
    // The run shares it before its first change.
    (session.handover.rolling_back, session.handover.rollback) = (true, back.texts.clone());
    Ok(back)
}

fn progress<T>(
    session: &Session,
    plan: &PlanFiles,
    cluster: &mut Cluster,
    ask: impl FnOnce(&Progress) -> T,
) -> T {
    let plan = session.locate(plan, cluster);
    ask(&Progress::new(&plan, cluster))
}

/// The saved directory, if it can take a replica today.
fn open_dir(cluster: &Cluster, saved: &SavedDir) -> Option<DirIndex> {
    let broker = cluster.broker(saved.broker)?;
    broker.dir_index(saved.path).filter(|&dir| !broker.dir(dir).failed && !broker.dir(dir).cordoned)
}

/// The plan's moves between directories that have been made, last first, each the other way.
fn moves_back(plan: &SavedPlan, cluster: &Cluster) -> Vec<DirMove> {
    let back = plan.dir_moves.iter().rev().filter_map(|step| {
        let SavedDir { partition, broker, .. } = step.from;
        let now = &cluster.partitions[partition];
        let (from, to) = (now.dir_on(broker)?, open_dir(cluster, &step.from)?);
        (from != to && !now.is_lost(broker) && now.leader != Some(None)).then_some(DirMove {
            partition,
            broker,
            from,
            to,
        })
    });
    back.collect()
}

/// Plans the way back, or its first part, and returns it with its files by path.
pub fn plan(
    session: &Session,
    forward: &PlanFiles,
    cluster: &mut Cluster,
) -> Result<(PlanFiles, Texts)> {
    let (plan, record) = (session.locate(forward, cluster), &forward.record);
    let limits = &session.options.limits;
    let state = |id| cluster.broker(id).map(|broker| broker.state);
    // A dead broker may stay in a list whose order is all that changes.
    let can_restore = |change: &&Step| {
        let stay = || {
            let now = &cluster.partitions[change.partition].replicas;
            now.len() == change.from.len() && now.iter().all(|id| change.from.contains(id))
        };
        change.from.iter().all(|&id| match state(id) {
            Some(BrokerState::Live) => true,
            Some(BrokerState::Fenced | BrokerState::Down) => stay(),
            Some(BrokerState::Cordoned) | None => false,
        })
    };
    let mut after = cluster.assignment();
    let mut dirs = DirPlan { moves: moves_back(&plan, cluster), ..DirPlan::default() };
    let restorable = plan.changes.iter().filter(can_restore);
    for change in restorable.filter(|_| dirs.moves.is_empty()) {
        let now = &cluster.partitions[change.partition];
        let returning = || change.from.iter().filter(|id| !now.replicas.contains(id));
        let has_failed_dir = |&id: &_| cluster.broker(id).is_some_and(|b| b.has_failed_log_dir());
        if now.leader != Some(None) && !returning().any(has_failed_dir) {
            after[change.partition].clone_from(&change.from);
        }
    }
    let placement = |saved: &SavedDir| {
        let SavedDir { partition, broker, .. } = *saved;
        let now = &cluster.partitions[partition];
        let returns = after[partition].contains(&broker) && !now.replicas.contains(&broker);
        (returns && cluster.can_name_dir(now)).then_some(Placement {
            partition,
            broker,
            dir: open_dir(cluster, saved)?,
        })
    };
    dirs.new_replicas = plan.dropped_dirs.iter().filter_map(placement).collect();
    // A dead broker that the plan wrote off must not hold up the way back.
    let written_off = record.brokers.iter().filter(|then| {
        then.leaving && cluster.broker(then.id).is_some_and(|now| !now.state.is_up())
    });
    let request = Request::default().with(|spec| {
        spec.remove_broker = written_off.map(|broker| broker.id).collect();
        spec.ignore_racks = record.ignore_racks;
        spec.max_disk_fill = limits.max_disk_fill.or(Some(record.max_disk_fill));
    });
    let settings = Settings {
        throttle: limits.fixed_rate().or(record.throttle_bytes_per_sec),
        log_dir_throttle: limits.log_dir_throttle.or(record.log_dir_throttle_bytes_per_sec),
        write_rate: record.write_bytes_per_sec,
        batch_size: Some(record.batch_size),
        ..Settings::default()
    };
    let mut rollout =
        Rollout::new(cluster, &request, &after, &dirs, &settings).context("Cannot roll back")?;
    rollout.retain_elections(|partition| {
        dirs.moves.is_empty() && plan.change_index(partition).is_some()
    });
    rollout.keep_limits_of(record);

    let mut files = Texts::new();
    rollout.files(cluster, &[], &mut |name, content| {
        files.insert(name.to_owned(), String::from_utf8_lossy(content).into());
        Ok(())
    })?;
    files.remove(SCRIPT);
    Ok((PlanFiles::from_texts(Path::new("run/undo"), &files)?, files))
}
