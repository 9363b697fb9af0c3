//! Gives each new replica a directory.
//!
//! **Goal.** No volume goes above the fill limit, and each broker's volumes end evenly filled.
//! Left alone, Kafka takes the directory with the fewest logs, however full it is.
//!
//! **Method.** Largest first, each replica goes to the volume that will be emptiest. A volume that
//! has room before anything leaves it comes before one that must wait for that. Among volumes that
//! are about as empty, the one with the fewest replicas wins, since small partitions grow.
//!
//! **Example.** A new broker in rack a has two empty disks, and is to get 6, 4 and 3 GB from leaders
//! in racks b and c. The 6 GB go to the first disk, and the 4 and 3 to the second.
//!
//! **Weak spots.** This is bin packing, so a nearly full broker may have a fit that the greedy
//! choice misses. The optimiser is then asked again, with less room on that broker.

use std::cmp::Reverse;

use super::{DiskUsage, LogDirs};
use crate::{
    model::cluster::without,
    model::dir_plan::{DirMove, Placement},
    plan::Plan,
};

/// Volumes within this much fill of the emptiest count as equally empty.
const NEAR: f64 = 0.02;

/// A new replica that no volume of its broker has room for.
#[derive(Clone, Copy, Debug)]
pub struct UnplacedReplica {
    pub partition: usize,
    /// A position in the cluster's brokers.
    pub broker: usize,
    pub bytes: u64,
    /// Whether the replica would not fit even if it were the broker's only new replica.
    pub is_too_large: bool,
}

impl LogDirs<'_> {
    /// The new replicas' directories, and what the volumes hold once the lists have changed. Room is
    /// kept for the `later` moves.
    pub(super) fn place(
        &self,
        plan: &Plan,
        later: &[DirMove],
    ) -> Result<(Vec<Placement>, DiskUsage), Vec<UnplacedReplica>> {
        let (cluster, positions) = (self.cluster, self.cluster.broker_positions());
        let (mut usage, mut arriving) =
            (self.today.clone(), vec![Vec::new(); cluster.brokers.len()]);
        for index in plan.changes.iter().map(|change| change.partition) {
            let (partition, after) = (&cluster.partitions[index], &plan.after[index]);
            for id in without(&partition.replicas, after) {
                if let Some(dir) = partition.dir_on(id) {
                    usage.remove_from_dir(positions.of(id), dir, self.size(index, id));
                }
            }
            if cluster.can_name_dir(partition) {
                for id in without(after, &partition.replicas) {
                    arriving[positions.of(id)].push((Reverse(self.size(index, id)), index));
                }
            }
        }
        let (reserved, without_new) = (self.reserved_for(later), usage.volumes().to_vec());
        // By volume: what it holds if all its new replicas arrive before any old one leaves.
        let mut before_drops = self.today.volumes().to_vec();

        let (mut placements, mut unplaced) = (Vec::new(), Vec::new());
        for (broker, mut arriving) in arriving.into_iter().enumerate() {
            if self.volumes.of_broker(broker).is_empty() {
                continue;
            }
            arriving.sort_unstable();
            for (Reverse(size), partition) in arriving {
                let fits = |used: &[u64], volume: usize| {
                    // The optimiser has kept a broker's only volume within its limit.
                    (self.volumes.is_alone(volume) && reserved[volume] == 0)
                        || size == 0
                        || used[volume] + reserved[volume] + size <= self.limits[volume]
                };
                let among = |used: &[u64]| {
                    let fitting = self.open_volumes(broker).filter(|&volume| fits(used, volume));
                    self.emptiest(
                        fitting,
                        size,
                        |volume| usage.volumes()[volume] + reserved[volume],
                        &usage,
                    )
                };
                match among(&before_drops).or_else(|| among(usage.volumes())) {
                    Some(volume) => {
                        let dir = self.dir_on(volume, &usage);
                        usage.add_to_dir(broker, dir, size);
                        before_drops[volume] += size;
                        placements.push(Placement {
                            partition,
                            broker: cluster.brokers[broker].id,
                            dir,
                        });
                    }
                    None => {
                        let is_too_large =
                            !self.open_volumes(broker).any(|v| fits(&without_new, v));
                        unplaced.push(UnplacedReplica {
                            partition,
                            broker,
                            bytes: size,
                            is_too_large,
                        });
                    }
                }
            }
        }
        placements.sort_unstable();
        if unplaced.is_empty() { Ok((placements, usage)) } else { Err(unplaced) }
    }

    /// By volume: the most that `moves`, made in their order, add to it at any moment.
    pub(super) fn reserved_for(&self, moves: &[DirMove]) -> Vec<u64> {
        let (mut added, mut most) = (vec![0; self.limits.len()], vec![0; self.limits.len()]);
        for step in moves {
            let [from, to] = [step.from, step.to].map(|dir| self.volumes.under(step.broker, dir));
            let (to, size) = (
                to.expect("a move is to a working directory"),
                self.size(step.partition, step.broker),
            );
            most[to] = u64::max(most[to], added[to] + size);
            added[to] += if from == Some(to) { 0 } else { size };
        }
        most
    }

    /// The best of one broker's `volumes` for a replica of `size`. Those of unknown size count as
    /// equal.
    pub(super) fn emptiest(
        &self,
        volumes: impl Iterator<Item = usize> + Clone,
        size: u64,
        used: impl Fn(usize) -> u64,
        usage: &DiskUsage,
    ) -> Option<usize> {
        let all = &self.volumes.all;
        let bytes = |volume: usize| (used(volume) + all[volume].other_bytes + size) as f64;
        let has_sizes = volumes.clone().all(|volume| all[volume].capacity.is_some());
        let stand_in = if has_sizes { 1.0 } else { volumes.clone().map(bytes).fold(1.0, f64::max) };
        let fill = |volume: usize| {
            bytes(volume)
                / all[volume].capacity.filter(|_| has_sizes).map_or(stand_in, |c| c as f64)
        };
        let least = volumes.clone().map(fill).fold(f64::MAX, f64::min);
        let replicas = |&volume: &usize| {
            let dirs = &usage.dirs[all[volume].broker];
            all[volume].dirs.iter().map(|&dir| dirs[usize::from(dir)].replicas).sum::<u64>()
        };
        volumes.filter(|&volume| fill(volume) <= least + NEAR).min_by_key(replicas)
    }
}
