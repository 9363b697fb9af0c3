//! The limits that log directories put on the optimiser.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::{LogDirs, UnplacedReplica, emptying::Emptying};
use crate::{
    model::{cluster::BrokerId, dir_plan::DirMove, units::Bytes, warning::Warning},
    plan::{Change, Plan, Restrictions},
    text,
};

/// How often the optimiser is asked again before the request is refused.
const MAX_RETRIES: u32 = 6;
/// A broker whose new replicas have not fitted this often gets none.
const MAX_MISSES: u32 = 3;
/// A broker above the fill limit aims this fraction of its capacity below the limit. Replicas are
/// indivisible, so a broker exactly at the limit would have a volume above it.
const MARGIN: f64 = 0.01;

/// Brokers are given by position.
#[derive(Default)]
pub struct Room {
    pub restrictions: Restrictions,
    /// The most that a broker may grow by, where its volumes allow less than its capacity suggests.
    pub growth: BTreeMap<usize, u64>,
    /// How far below the fill limit the `fill` goal aims.
    pub margins: BTreeMap<usize, u64>,
    /// Partitions that are not copied unless the request itself moves them.
    pub immovable: BTreeSet<usize>,
    pub(super) emptying: Vec<DirMove>,
    misses: BTreeMap<usize, u32>,
    retries: u32,
}

impl Room {
    pub fn new(dirs: &LogDirs) -> Self {
        let LogDirs { cluster, request, volumes, limits, .. } = dirs;
        let Emptying { moves, evicted } = dirs.empty_removed_dirs();
        let mut room = Self::default();
        for (index, broker) in evicted {
            room.restrictions.evict(&cluster.partitions[index], broker);
            room.restrictions.closed.insert(broker);
        }
        let reserved = dirs.reserved_for(&moves);
        for (position, broker) in cluster.brokers.iter().enumerate() {
            let own = volumes.of_broker(position);
            if !own.is_empty() && dirs.open_volumes(position).next().is_none() {
                room.restrictions.closed.insert(broker.id);
            }
            if own.len() > 1 {
                let used = |volume: usize| volumes.all[volume].replica_bytes;
                let free = |v: usize| limits[v].saturating_sub(used(v) + reserved[v]);
                let free = dirs.open_volumes(position).map(free).fold(0, u64::saturating_add);
                room.growth.insert(position, free);
                if let (Some(limit), Some(capacity)) =
                    (request.disk_limit(broker), broker.capacity_bytes)
                    && own.map(used).sum::<u64>() > limit
                {
                    room.margins.insert(position, (capacity as f64 * MARGIN) as u64);
                }
            }
        }
        Self { emptying: moves, ..room }
    }

    /// Lowers the growth limits of the brokers whose new replicas did not fit. Fails after too many
    /// retries.
    pub fn tighten(
        &mut self,
        dirs: &LogDirs,
        plan: &Plan,
        unplaced: &[UnplacedReplica],
    ) -> Result<()> {
        let cluster = dirs.cluster;
        // Swaps with a full broker send its neighbours more than they keep. Stop those swaps first,
        // or the neighbours would lose the room that is to relieve it.
        let full =
            Vec::from_iter(self.margins.keys().map(|&position| cluster.brokers[position].id));
        let copies_to_full = |change: &Change| {
            let before = cluster.partitions[change.partition].target();
            plan.after[change.partition].iter().any(|id| full.contains(id) && !before.contains(id))
        };
        if plan.changes.iter().any(copies_to_full)
            && !full.iter().all(|id| self.restrictions.closed.contains(id))
        {
            self.restrictions.closed.extend(full);
            return Ok(());
        }
        self.retries += 1;
        if self.retries > MAX_RETRIES {
            let UnplacedReplica { partition, broker, bytes, .. } = unplaced[0];
            let (name, id) = (cluster.partition_name(partition), cluster.brokers[broker].id);
            bail!(
                "no plan was found that keeps every log directory under {}: none on broker {id} has \
                 room for {name} ({}). Free some space, raise --max-disk-fill, or give \
                 --exclude-broker {id}",
                dirs.request.fill_limit(),
                Bytes(bytes)
            );
        }
        self.immovable.extend(unplaced.iter().filter(|m| m.is_too_large).map(|m| m.partition));
        for unplaced in unplaced.chunk_by(|a, b| a.broker == b.broker) {
            let (position, id) = (unplaced[0].broker, cluster.brokers[unplaced[0].broker].id);
            let over: u64 = unplaced.iter().map(|replica| replica.bytes).sum();
            self.growth.insert(position, growth(dirs, plan, id).saturating_sub(over));
            let misses = self.misses.entry(position).or_default();
            *misses += 1;
            if *misses >= MAX_MISSES {
                self.restrictions.closed.insert(id);
            }
        }
        Ok(())
    }

    /// Whether some broker gets less than it has room for in all.
    pub fn is_tightened(&self) -> bool {
        self.retries > 0
    }

    /// How the directories have narrowed the optimiser's choice.
    pub(super) fn warnings(&self, dirs: &LogDirs) -> impl Iterator<Item = Warning> {
        let (cluster, limit) = (dirs.cluster, dirs.request.fill_limit());
        let tight = text::list(self.misses.keys().map(|&position| cluster.brokers[position].id));
        let tight = (!tight.is_empty()).then_some(Warning::SplitFreeSpace(tight));
        let closed = text::list(&self.restrictions.closed);
        let closed = (!closed.is_empty())
            .then(|| Warning::NoRoomInLogDirs { closed, limit: limit.to_string() });
        tight.into_iter().chain(closed)
    }
}

/// How much more a broker holds after `plan` than today.
fn growth(dirs: &LogDirs, plan: &Plan, broker: BrokerId) -> u64 {
    let (mut gained, mut lost) = (0, 0);
    for index in plan.changes.iter().map(|change| change.partition) {
        let size =
            |list: &[BrokerId]| if list.contains(&broker) { dirs.size(index, broker) } else { 0 };
        gained += size(&plan.after[index]);
        lost += size(&dirs.cluster.partitions[index].replicas);
    }
    gained.saturating_sub(lost)
}
