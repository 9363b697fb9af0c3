//! A rollback is a plan of its own, from wherever the partitions are back to where they started.
//!
//! Running the batches backwards would send everything that a drain spread out back to one broker
//! at once, and would not notice what has died or grown since.

use std::{fs, io};

use anyhow::{Context, Result};

use super::folder::{self, RunFolder};
use crate::{
    model::{cluster::BrokerState, request::Request},
    rollout::{
        Rollout, Settings,
        status::{Overrides, position::Position},
    },
};

/// Writes the rollback's bundle, replacing any earlier one.
pub fn write(run: &RunFolder, forward: &Position, overrides: Overrides) -> Result<()> {
    let Position { plan, cluster, .. } = forward;
    let usable =
        |&id: &_| cluster.broker(id).is_some_and(|broker| broker.state == BrokerState::Live);
    let mut after = cluster.assignment();
    for change in plan.changes.iter().filter(|change| change.from.iter().all(usable)) {
        let partition = &cluster.partitions[change.partition];
        if partition.leader != Some(None) {
            after[change.partition].clone_from(&change.from);
        }
    }
    let request = Request {
        ignore_racks: plan.record.ignore_racks,
        max_disk_fill: overrides.max_disk_fill.or(Some(plan.record.max_disk_fill)),
        ..Request::default()
    };
    let settings = Settings {
        throttle: overrides.throttle.or(plan.record.throttle_bytes_per_sec),
        write_rate: plan.record.write_bytes_per_sec,
        batch_size: Some(plan.record.batch_size.max(1)),
        ..Settings::default()
    };
    let mut rollout = Rollout::new(cluster, &request, &after, &settings)?;
    rollout.elections.retain(|&partition| plan.change_index(partition).is_some());
    rollout.record.elections = rollout.elections.len();
    // A dead broker that the plan wrote off must not hold up the way back.
    for broker in rollout.record.brokers.iter_mut().filter(|broker| !broker.up) {
        broker.leaving = plan.record.broker(broker.id).is_some_and(|then| then.leaving);
    }

    let draft = run.undo().with_extension("partial");
    folder::remove(&draft)?;
    let mut write = |name: &str, content: &[u8]| match name.ends_with(".json") {
        true => folder::write_whole(&draft.join(name), content).map_err(io::Error::other),
        false => Ok(()),
    };
    rollout.files(cluster, &[], &mut write)?;
    folder::remove(&run.undo())?;
    fs::rename(&draft, run.undo()).with_context(|| format!("cannot write {}", run.undo().display()))
}
