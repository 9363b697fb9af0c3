//! What has changed inside the brokers that makes the rest of a plan unsafe.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    progress::{Progress, Stage},
    staleness::Staleness,
};
use crate::{
    model::units::{Bytes, Fraction},
    rollout::disks::Disks,
    text,
};

impl Staleness {
    pub(super) fn check_dirs(&mut self, progress: &Progress) {
        let Progress { plan, cluster, dirs, .. } = progress;
        let gone = dirs.gone.iter().map(|saved| {
            format!("{} on broker {}", cluster.partition_name(saved.partition), saved.broker)
        });
        let gone = text::list(gone);
        if !gone.is_empty() {
            self.changes.push(format!(
                "Replicas that were to change log directory are lost or gone: {gone}."
            ));
        }

        let new = progress.steps_left().flat_map(|(step, _)| {
            step.added().filter_map(|id| Some((id, plan.new_dir(step.partition, id)?)))
        });
        let targets: BTreeSet<_> =
            new.chain(dirs.left.iter().map(|step| (step.broker, step.to))).collect();
        for (id, path) in targets {
            let Some(broker) = cluster.broker(id).filter(|broker| !broker.dirs().is_empty()) else {
                continue;
            };
            let change = match broker.dir_index(path).map(|dir| broker.dir(dir)) {
                None => "does not exist",
                Some(dir) if dir.failed => "has failed",
                Some(dir) if dir.cordoned => "is cordoned",
                Some(_) => continue,
            };
            self.changes
                .push(format!("Log directory {id}:{path} {change}, and is to receive replicas."));
        }

        let brokers: BTreeSet<_> = dirs.left.iter().map(|step| step.broker).collect();
        for id in brokers.into_iter().filter(|&id| !progress.is_up(id)) {
            let reason =
                format!("Broker {id} is down or has not joined, and the plan counts on it.");
            if !self.down_brokers.contains(&reason) {
                self.down_brokers.push(reason);
            }
        }
    }

    /// Plays the unfinished batches through on the volumes, starting from `disks`, in which no step has
    /// begun. Adds the volumes to [`Staleness::disk_room`].
    pub(super) fn check_volumes(
        &mut self,
        progress: &Progress,
        mut disks: Disks,
        fill_limit: Fraction,
    ) {
        let Progress { cluster, dirs, .. } = progress;
        let (limits, brokers) = (disks.volume_limits(fill_limit), cluster.brokers.len());
        let mut under_way = disks.clone();
        progress.steps_at(Stage::Moving).into_iter().for_each(|step| under_way.start(step));
        let room =
            limits.iter().zip(&under_way.used).map(|(limit, &used)| limit.saturating_sub(used));
        self.disk_room.extend(room.skip(brokers));

        // By disk: the most that it is over its limit, and in which batch.
        let mut over = BTreeMap::<usize, (u64, usize)>::new();
        let mut note = |disk: usize, batch: usize, disks: &Disks| {
            if disks.used[disk] > limits[disk] {
                let worst = over.entry(disk).or_default();
                *worst = (disks.used[disk] - limits[disk], batch).max(*worst);
            }
        };
        for (batch, steps) in progress.left.iter().enumerate() {
            steps.iter().for_each(|(step, _)| disks.start(step));
            for (step, _) in steps.iter().filter(|(step, _)| disks.copy_size(step.partition) > 0) {
                disks.volumes_taking(step).for_each(|disk| note(disk, batch, &disks));
            }
            steps.iter().for_each(|(step, _)| disks.finish(step));
        }
        for steps in dirs.left.chunk_by(|a, b| a.batch == b.batch) {
            // A future log is counted at its full size already.
            for step in steps.iter().filter(|step| !step.is_moving() && step.size > 0) {
                if let Some(disk) =
                    step.target(cluster).and_then(|dir| disks.disk_under(step.broker, dir))
                {
                    disks.take_bytes(disk, step.size);
                    note(disk, step.batch, &disks);
                }
            }
            for step in steps {
                let disk = step.from.and_then(|dir| disks.disk_under(step.broker, dir));
                disk.into_iter().for_each(|disk| disks.free_bytes(disk, step.size));
            }
        }
        for (disk, (bytes, batch)) in over {
            self.full_disks.push(format!(
                "Log directory {} would go {} over the {fill_limit} disk fill limit in batch {}.",
                dirs.volumes.name(cluster, disk - brokers),
                Bytes(bytes),
                batch + 1
            ));
        }
    }
}
