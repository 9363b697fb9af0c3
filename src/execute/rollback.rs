//! `--rollback`: a plan of its own, from wherever the partitions are back to where they started.
//!
//! Running the batches backwards would send everything that a drain spread out back to one broker
//! at once, and would not notice what has died or grown since.

use std::{collections::BTreeMap, io, path::Path};

use anyhow::{Context, Result};

use super::{
    Options, Session, Throttle, abort,
    events::{Ending, Outcome},
    run::Run,
};
use crate::{
    formats::rollout::{PlanFiles, SCRIPT},
    model::{
        cluster::{BrokerState, Cluster},
        request::Request,
    },
    rollout::{
        Rollout, Settings,
        saved::SavedPlan,
        status::progress::{Progress, Stage},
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
    let back = match earlier {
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
            let (back, files) = plan(forward, &mut cluster, session.options)?;
            session.folder.save_rollback(&files)?;
            back
        }
    };
    let (outcome, mut cluster) = Run::new(session, &back).finish(session, cluster)?;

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
    let names = text::list(not_back.map(|change| cluster.partition_name(change.partition)));
    let cause = "is offline, or its old list names a dead or cordoned broker";
    Ok(if names.is_empty() {
        Ending::Done.saying("Rolled back.")
    } else if back.changes.is_empty() && !was_resumed {
        Ending::Incomplete.saying(format!("Nothing could be rolled back. Each of {names} {cause}."))
    } else {
        Ending::Incomplete.saying(format!("Rolled back, except {names}: each {cause}."))
    })
}

fn is_moving(plan: &PlanFiles, cluster: &mut Cluster) -> bool {
    let plan = SavedPlan::locate(plan, cluster);
    !Progress::new(&plan, cluster).steps_at(Stage::Moving).is_empty()
}

/// Plans the way back, and returns it with its files by path.
pub fn plan(
    forward: &PlanFiles,
    cluster: &mut Cluster,
    options: &Options,
) -> Result<(PlanFiles, BTreeMap<String, Vec<u8>>)> {
    let (plan, record) = (SavedPlan::locate(forward, cluster), &forward.record);
    let is_usable = |&id: &_| cluster.broker(id).is_some_and(|b| b.state == BrokerState::Live);
    let mut after = cluster.assignment();
    for change in plan.changes.iter().filter(|change| change.from.iter().all(is_usable)) {
        if cluster.partitions[change.partition].leader != Some(None) {
            after[change.partition].clone_from(&change.from);
        }
    }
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
        write_rate: record.write_bytes_per_sec,
        batch_size: Some(record.batch_size),
        ..Settings::default()
    };
    let mut rollout =
        Rollout::new(cluster, &request, &after, &settings).context("Cannot roll back")?;
    rollout.retain_elections(|partition| plan.change_index(partition).is_some());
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
