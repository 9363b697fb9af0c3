//! Moves replicas between the volumes of one broker.
//!
//! **Goal.** Each volume ends within its band, moving the fewest bytes. The band is the broker's own
//! fill give or take 10 points, or else everything up to the fill limit. No move takes a volume above
//! that limit, even while both copies exist and grow.
//!
//! **Method.** The *excess* is how far the volumes are outside their bands, in bytes. A greedy
//! search makes the move that cuts the excess most for each byte moved, with a small fixed cost for
//! each move. Moves that later ones have made needless are then reverted. If an excess remains, or
//! the bytes moved exceed their lower bound, the search restarts with some of the largest replicas
//! moved first.
//!
//! **Example.** A broker, in whichever of racks a, b and c, has three disks of 100 GB that hold 80, 50
//! and 20, so the band is 40 to 60. The first has replicas of 45, 22 and 13. Moving the 22 to the third
//! disk takes off all 40 GB of excess, where the 13 would leave 14 and the 45 would leave 10.
//!
//! **Weak spots.** The search misses a gain that takes two moves, each of which alone is worse.

use std::{cmp::Reverse, collections::BTreeSet};

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{DiskUsage, LogDirs};
use crate::{
    model::{cluster::DirIndex, dir_plan::DirMove},
    plan::Plan,
};

/// Each move is charged as this share of its volume on top of its bytes, so that a gap is closed by a
/// few replicas that fit it and not by hundreds of tiny ones.
const MOVE_CHARGE: f64 = 0.0005;
/// The most restarts. Each takes as long as the first search.
const MAX_RESTARTS: usize = 16;
/// A replica is *coarse* above this fraction of the fullest volume. Only coarse replicas mislead
/// the greedy search.
const COARSE: f64 = 0.02;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BalanceGoal {
    UnderLimit,
    Even,
}

/// One volume. Amounts are bytes of replicas.
#[derive(Clone, Debug, Default)]
pub struct Disk {
    pub used: u64,
    pub band: (u64, u64),
    /// No move may fill the volume above this. 0 if the volume takes no replicas.
    pub limit: u64,
    /// The size and partition of each replica that may leave the volume.
    pub movable: BTreeSet<(u64, usize)>,
    /// By partition: how much each of those grows while it moves, if at all.
    pub growth: FxHashMap<usize, u64>,
}

/// A move between two positions in a broker's disks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shift {
    pub size: u64,
    pub partition: usize,
    pub from: usize,
    pub to: usize,
}

impl Disk {
    /// The space that a replica of this disk needs on another.
    fn room_needed(&self, (size, partition): (u64, usize)) -> u64 {
        size + self.growth.get(&partition).unwrap_or(&0)
    }

    fn excess_at(&self, used: u64) -> u64 {
        used.saturating_sub(self.band.1) + self.band.0.saturating_sub(used)
    }

    fn excess(&self) -> u64 {
        self.excess_at(self.used)
    }
}

impl LogDirs<'_> {
    /// The moves that serve `goal` within a `budget` of bytes, for the worst brokers first.
    pub(super) fn balance(
        &self,
        goal: BalanceGoal,
        plan: &Plan,
        earlier: &[DirMove],
        usage: &mut DiskUsage,
        mut budget: u64,
    ) -> Vec<DirMove> {
        let (cluster, volumes) = (self.cluster, &self.volumes);
        let brokers = 0..cluster.brokers.len();
        let mut disks =
            brokers.clone().flat_map(|broker| self.disks(goal, broker, usage)).collect_vec();
        let excess =
            brokers.clone().map(|b| disks[volumes.of_broker(b)].iter().map(Disk::excess).sum());
        let excess: Vec<u64> = excess.collect();
        let needs_moves = |broker: usize| excess[broker] > 0 && volumes.of_broker(broker).len() > 1;
        if !brokers.clone().any(needs_moves) {
            return Vec::new();
        }

        let moved: FxHashSet<_> =
            earlier.iter().map(|step| (step.partition, step.broker)).collect();
        let mut movable = vec![Vec::new(); disks.len()];
        for (index, (partition, list)) in cluster.partitions.iter().zip(&plan.after).enumerate() {
            for &id in list {
                if let Some(volume) = partition.dir_on(id).and_then(|dir| volumes.under(id, dir))
                    && needs_moves(volumes.all[volume].broker)
                    && self.skip_reason(index, id, list).is_none()
                    && cluster.can_name_dir(partition)
                    && !moved.contains(&(index, id))
                {
                    movable[volume].push((self.size(index, id), index));
                }
            }
        }

        let mut moves = Vec::new();
        for position in brokers.filter(|&b| needs_moves(b)).sorted_by_key(|&b| Reverse(excess[b])) {
            let (own, broker) = (volumes.of_broker(position), cluster.brokers[position].id);
            for volume in own.clone() {
                disks[volume].movable = std::mem::take(&mut movable[volume]).into_iter().collect();
                let growth =
                    disks[volume].movable.iter().map(|&(_, p)| (p, self.growth(p, broker)));
                disks[volume].growth = growth.filter(|&(_, bytes)| bytes > 0).collect();
            }
            for Shift { size, partition, to, .. } in shifts(&disks[own.clone()], budget) {
                let from: DirIndex =
                    cluster.partitions[partition].dir_on(broker).expect("it was movable");
                let step =
                    DirMove { partition, broker, from, to: self.dir_on(own.start + to, usage) };
                self.make(&step, usage);
                budget -= size;
                moves.push(step);
            }
            disks[own].iter_mut().for_each(|disk| disk.movable.clear());
        }
        moves
    }

    /// The volumes of the broker at this position, with nothing movable yet.
    fn disks(&self, goal: BalanceGoal, broker: usize, usage: &DiskUsage) -> Vec<Disk> {
        let own = self.volumes.of_broker(broker);
        let even = (goal == BalanceGoal::Even).then(|| self.even_bands(broker, usage));
        let fits_limits = own.clone().map(|v| usage.volumes()[v]).sum::<u64>()
            <= self.open_volumes(broker).map(|v| self.limits[v]).fold(0, u64::saturating_add);
        let disk = |(place, volume): (usize, usize)| {
            let limit = self.limits[volume];
            let band = match even.as_ref().map(|bands| bands[place]) {
                Some((low, high)) if fits_limits => (low.min(limit), high.min(limit)),
                Some(band) => band,
                None => (0, limit),
            };
            let limit = if self.open_dirs[volume].is_empty() { 0 } else { limit };
            Disk { used: usage.volumes()[volume], band, limit, ..Disk::default() }
        };
        own.enumerate().map(disk).collect()
    }

    /// For each of a broker's volumes, the band round the fill of those that stay in use.
    pub(super) fn even_bands(&self, broker: usize, usage: &DiskUsage) -> Vec<(u64, u64)> {
        let open = self.open_volumes(broker).map(|volume| (volume, usage.volumes()[volume]));
        let mut bands = self.volumes.even_bands(&open.collect_vec()).into_iter();
        let band = |volume: usize| match self.open_dirs[volume].is_empty() {
            true => (0, u64::MAX),
            false => bands.next().expect("each open volume has a band"),
        };
        self.volumes.of_broker(broker).map(band).collect()
    }
}

/// The moves for one broker, in an order that its disks have room for.
pub fn shifts(disks: &[Disk], budget: u64) -> Vec<Shift> {
    let fullest = disks.iter().map(|disk| disk.used).max().unwrap_or(0) as f64;
    let charge = (fullest * MOVE_CHARGE).max(1.0);
    let attempt = |first: Vec<Shift>| {
        let (mut disks, mut shifts, mut left) = (disks.to_vec(), Vec::new(), budget);
        let mut first = first.into_iter();
        while let Some(shift) = first.next().or_else(|| best_shift(&disks, charge, left)) {
            disks[shift.from].movable.remove(&(shift.size, shift.partition));
            disks[shift.from].used -= shift.size;
            disks[shift.to].used += shift.size;
            left -= shift.size;
            shifts.push(shift);
        }
        revert_needless(&mut disks, &mut shifts);
        let cost: u64 = shifts.iter().map(|shift| shift.size + charge as u64).sum();
        ((disks.iter().map(Disk::excess).sum::<u64>(), cost), shifts)
    };
    // What is above the bands must leave, and what is below them must arrive.
    let over: u64 = disks.iter().map(|disk| disk.used.saturating_sub(disk.band.1)).sum();
    let least = over.max(disks.iter().map(Disk::excess).sum::<u64>() - over);
    let mut best = attempt(Vec::new());
    for first in restart_openings(disks, (fullest * COARSE) as u64, budget) {
        let (excess, cost) = best.0;
        if excess == 0 && cost <= least + least / 20 {
            break;
        }
        // Prefer fewer bytes moved to a marginally smaller excess.
        let other = attempt(first);
        let (other_excess, other_cost) = other.0;
        if (other_excess <= excess && other_cost < cost)
            || other_excess < excess / 2
            || (other_excess == 0 && excess > 0)
        {
            best = other;
        }
    }
    best.1
}

/// Opening moves for restarts, the most promising first. Small replicas can fill any gap, so each
/// opening moves coarse ones, of at least `smallest` bytes, to the disk with the fewest coarse
/// bytes.
fn restart_openings(disks: &[Disk], smallest: u64, budget: u64) -> Vec<Vec<Shift>> {
    let coarse = |disk: &Disk| disk.movable.range((smallest, 0)..).copied().collect_vec();
    let fine =
        disks.iter().map(|disk| disk.movable.range(..(smallest, 0)).map(|replica| replica.0).sum());
    let fine: Vec<u64> = fine.collect();
    // How far a disk would be above its band without its small replicas.
    let over =
        |used: &[u64], at: usize| i128::from(used[at] - fine[at]) - i128::from(disks[at].band.1);
    let shift = |used: &[u64], from: usize, (size, partition): (u64, usize), budget: u64| {
        let fits = |&to: &usize| {
            let room = disks[to].limit.saturating_sub(used[to]);
            to != from && size <= budget && disks[from].room_needed((size, partition)) <= room
        };
        let to = (0..disks.len()).filter(fits).min_by_key(|&to| over(used, to))?;
        Some(Shift { size, partition, from, to })
    };
    let start = disks.iter().map(|disk| disk.used).collect_vec();

    // All the coarse moves that small replicas cannot replace.
    let (mut used, mut left, mut needed) = (start.clone(), budget, Vec::new());
    for (from, disk) in disks.iter().enumerate() {
        let mut replicas = coarse(disk);
        while over(&used, from) > 0 && !replicas.is_empty() {
            let enough =
                replicas.partition_point(|replica| i128::from(replica.0) < over(&used, from));
            let replica = replicas.remove(enough.min(replicas.len() - 1));
            let helps =
                |next: &Shift| over(&used, next.to) + i128::from(next.size) < over(&used, from);
            if let Some(next) = shift(&used, from, replica, left).filter(helps) {
                (used[from], used[next.to], left) =
                    (used[from] - next.size, used[next.to] + next.size, left - next.size);
                needed.push(next);
            }
        }
    }
    let singles = disks
        .iter()
        .enumerate()
        .flat_map(|(from, disk)| coarse(disk).into_iter().map(move |replica| (from, replica)));
    let singles = singles.filter_map(|(from, replica)| shift(&start, from, replica, budget));
    let singles =
        singles.sorted_by_key(|one| (start[one.from] <= disks[one.from].band.1, Reverse(one.size)));
    let starts = [needed].into_iter().chain(singles.map(|one| vec![one]));
    starts.filter(|first| !first.is_empty()).take(MAX_RESTARTS).collect()
}

fn best_shift(disks: &[Disk], charge: f64, budget: u64) -> Option<Shift> {
    let above_band = |&disk: &usize| i128::from(disks[disk].used) - i128::from(disks[disk].band.1);
    let order = (0..disks.len()).sorted_by_key(above_band).collect_vec();
    let mut best: Option<(f64, Shift)> = None;
    // The fullest gives first and the emptiest takes first, which settles ties.
    for (&from, &to) in order.iter().rev().cartesian_product(&order) {
        let (source, target) = (&disks[from], &disks[to]);
        let over = source.used.saturating_sub(source.band.1);
        let under = target.band.0.saturating_sub(target.used);
        let Some(&(largest, _)) = source.movable.last().filter(|_| from != to) else { continue };
        // An upper bound on the gain for each byte moved.
        let ceiling = f64::from(u8::from(over > 0) + u8::from(under > 0)) * largest as f64
            / (largest as f64 + charge);
        if ceiling <= best.map_or(0.0, |(worth, _)| worth) {
            continue;
        }
        let room = target.limit.saturating_sub(target.used);
        let most = room.min(budget);
        let fits = |replica: &&(u64, usize)| source.room_needed(**replica) <= room;
        // The gain is linear between these sizes, so the best replica is next to one of them.
        let spare = source.used.saturating_sub(source.band.0);
        let turns = [over, under, spare, target.band.1.saturating_sub(target.used), most];
        let near = turns.into_iter().flat_map(|turn| {
            let below = source.movable.range(..=(turn.min(most), usize::MAX)).rfind(fits);
            let above = source.movable.range((turn, 0)..).take_while(|replica| replica.0 <= most);
            below.into_iter().chain(above.filter(fits).take(1))
        });
        for &(size, partition) in near {
            let after = source.excess_at(source.used - size) + target.excess_at(target.used + size);
            let worth = (source.excess() + target.excess()).saturating_sub(after) as f64
                / (size as f64 + charge);
            if worth > best.map_or(0.0, |(worth, _)| worth) {
                best = Some((worth, Shift { size, partition, from, to }));
            }
        }
    }
    best.map(|(_, shift)| shift)
}

/// A move off a disk that also takes replicas stays, since it may have made the room for them.
fn revert_needless(disks: &mut [Disk], shifts: &mut Vec<Shift>) {
    let takers: FxHashSet<usize> = shifts.iter().map(|shift| shift.to).collect();
    let mut needless = FxHashSet::default();
    for &Shift { size, partition, from, to } in
        shifts.iter().sorted_by_key(|shift| Reverse(shift.size))
    {
        let (source, target) = (&disks[from], &disks[to]);
        let without = source.excess_at(source.used + size) + target.excess_at(target.used - size);
        if !takers.contains(&from) && without <= source.excess() + target.excess() {
            disks[from].used += size;
            disks[to].used -= size;
            needless.insert(partition);
        }
    }
    shifts.retain(|shift| !needless.contains(&shift.partition));
}
