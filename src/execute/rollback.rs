//! `--rollback`: a plan of its own, from wherever the partitions are back to where they started.
//!
//! Running the batches backwards would send everything that a drain spread out back to one broker
//! at once, and would not notice what has died or grown since. Moves between log directories
//! came last, so they are undone first, in a plan of their own.

use std::{collections::BTreeMap, io, path::Path};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{
    Options, Session, Throttle, abort,
    events::{Ending, Event, Outcome},
    run::{Run, TIME_TO_FREE_SPACE},
};
use crate::{
    formats::rollout::{PlanFiles, SCRIPT},
    model::{
        cluster::{BrokerState, Cluster, DirIndex},
        dir_plan::{DirMove, DirPlan, Placement},
        request::Request,
    },
    rollout::{
        NoSafeOrder, Rollout, Settings,
        saved::{SavedDir, SavedPlan},
        status::progress::Progress,
    },
    text,
};

/// `earlier` is a rollback that an earlier run began.
pub fn roll_back(
    session: &mut Session,
    forward: &PlanFiles,
    earlier: Option<PlanFiles>,
    mut cluster: Cluster,
) -> Result<Outcome> {
    let was_resumed = earlier.is_some();
    let mut back = match earlier {
        Some(earlier) if is_moving(&earlier, &mut cluster) => earlier,
        // One that is taken up again is planned again, for the cluster as it is by then.
        _ => {
            if !was_resumed {
                let aborted;
                (aborted, cluster) = abort::abort(session, forward, cluster)?;
                if is_moving(forward, &mut cluster) {
                    return Ok(aborted);
                }
            }
            plan_and_save(session, forward, &mut cluster)?
        }
    };
    let (mut outcome, mut cluster) = Run::new(session, &back).finish(session, cluster)?;
    let was_inside = !back.dir_moves.is_empty();
    if was_inside && outcome.result == Ending::Done {
        back = plan_and_save(session, forward, &mut cluster)?;
        (outcome, cluster) = Run::new(session, &back).finish(session, cluster)?;
    }

    let (forward, back) =
        (SavedPlan::locate(forward, &mut cluster), SavedPlan::locate(&back, &mut cluster));
    // A rollback that never got going must not bar the way forward.
    let never_began = !Progress::new(&back, &cluster).has_begun()
        && Progress::new(&forward, &cluster).strayed().next().is_none();
    if outcome.result == Ending::Done || never_began {
        session.folder.remove_rollback()?;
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
    } else if back.changes.is_empty() && !was_resumed && !was_inside {
        Ending::Incomplete.saying(format!("Nothing could be rolled back. Each of {names} {cause}."))
    } else {
        Ending::Incomplete.saying(format!("Rolled back, except {names}: each {cause}."))
    })
}

/// If the disks leave no order, it waits once for Kafka to delete the replicas that were just dropped.
fn plan_and_save(
    session: &mut Session,
    forward: &PlanFiles,
    cluster: &mut Cluster,
) -> Result<PlanFiles> {
    let (back, files) = match plan(forward, cluster, session.options) {
        Err(error) if error.is::<NoSafeOrder>() => {
            let message =
                "Waiting to see whether Kafka frees the disk space that the way back needs.";
            session.emit(Event::Waiting { message: message.into() });
            session.admin.sleep(TIME_TO_FREE_SPACE)?;
            *cluster = session.read_cluster()?;
            plan(forward, cluster, session.options)?
        }
        planned => planned?,
    };
    session.folder.save_rollback(&files)?;
    Ok(back)
}

fn is_moving(plan: &PlanFiles, cluster: &mut Cluster) -> bool {
    let plan = SavedPlan::locate(plan, cluster);
    !Progress::new(&plan, cluster).is_idle()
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
    forward: &PlanFiles,
    cluster: &mut Cluster,
    options: &Options,
) -> Result<(PlanFiles, BTreeMap<String, Vec<u8>>)> {
    let (plan, record) = (SavedPlan::locate(forward, cluster), &forward.record);
    let is_usable = |&id: &_| cluster.broker(id).is_some_and(|b| b.state == BrokerState::Live);
    let mut after = cluster.assignment();
    let mut dirs = DirPlan { moves: moves_back(&plan, cluster), ..DirPlan::default() };
    let restorable = plan.changes.iter().filter(|change| change.from.iter().all(is_usable));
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
    let request = Request {
        remove_broker: written_off.map(|broker| broker.id).collect(),
        ignore_racks: record.ignore_racks,
        max_disk_fill: options.max_disk_fill.or(Some(record.max_disk_fill)),
        ..Request::default()
    };
    let settings = Settings {
        throttle: match options.throttle {
            Throttle::Fixed(rate) => Some(rate),
            Throttle::Planned | Throttle::Auto => record.throttle_bytes_per_sec,
        },
        log_dir_throttle: options.log_dir_throttle.or(record.log_dir_throttle_bytes_per_sec),
        write_rate: record.write_bytes_per_sec,
        batch_size: Some(record.batch_size),
        ..Settings::default()
    };
    let mut rollout =
        Rollout::new(cluster, &request, &after, &dirs, &settings).context("Cannot roll back")?;
    rollout.retain_elections(|partition| {
        dirs.moves.is_empty() && plan.change_index(partition).is_some()
    });
    rollout.keep_ceiling(record.ceiling_bytes_per_sec.or(record.throttle_bytes_per_sec));

    let mut files = BTreeMap::new();
    rollout.files(cluster, &[], &mut |name, content| {
        files.insert(name.to_owned(), content.to_vec());
        Ok(())
    })?;
    files.remove(SCRIPT);
    let open = |name: &str| files.get(name).cloned().ok_or(io::ErrorKind::NotFound.into());
    Ok((PlanFiles::parse(Path::new("run/undo"), &open)?, files))
}
