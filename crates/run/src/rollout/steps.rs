//! One partition's way from its list to its target, one new replica at a time.
//!
//! Kafka drops old replicas only once the new ones are in sync, so a step never has fewer copies
//! than its start. What can go wrong is the list that it ends on. With racks a, b and c, going from
//! `[1a 2b 3c]` to `[4b 5c 6a]` by swapping 4b for 1a would rest on two racks, so 4b replaces 2b.
//! Where no swap will do, the step only adds, which cannot lose anything.

use std::cmp::Reverse;

use itertools::Itertools;
use smallvec::SmallVec;

use crate::formats::{reassignment::TopicPartition, run_records::Reassignment};
use crate::model::{
    cluster::{
        Broker, BrokerId, BrokerPositions, BrokerState, Cluster, Partition, Replicas, without,
    },
    disk_usage::Disks,
    topology::Topology,
    units::Fraction,
};

/// A change to one partition's list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// A position in the cluster's partitions.
    pub partition: usize,
    pub from: Replicas,
    pub to: Replicas,
}

impl Step {
    pub fn added(&self) -> impl Iterator<Item = BrokerId> + Clone + '_ {
        without(&self.to, &self.from)
    }

    pub fn dropped(&self) -> impl Iterator<Item = BrokerId> + Clone + '_ {
        without(&self.from, &self.to)
    }

    pub fn copies(&self) -> bool {
        self.added().next().is_some()
    }

    pub fn start(&self, disks: &mut Disks) {
        self.added().for_each(|broker| disks.take(broker, self.partition));
    }

    pub fn finish(&self, disks: &mut Disks) {
        self.dropped().for_each(|broker| disks.free(broker, self.partition));
    }

    /// The disks that need room for its new replicas.
    pub fn disks_taken(&self, disks: &Disks) -> impl Iterator<Item = usize> {
        self.added().flat_map(|broker| disks.taking(broker, self.partition))
    }

    /// Under a name that stays valid from one reading of the cluster to the next.
    pub fn named(&self, cluster: &Cluster) -> Reassignment {
        let name = TopicPartition::of(cluster, self.partition);
        Reassignment { name, from: self.from.clone(), to: self.to.clone() }
    }

    pub fn only_reorders(&self) -> bool {
        !self.copies() && self.from.len() == self.to.len()
    }

    /// A move changes the leader only by dropping it.
    pub fn leader_after(&self, leader: BrokerId) -> BrokerId {
        if self.to.contains(&leader) { leader } else { self.to[0] }
    }

    /// How many running followers fetch each live write from the leader, beside the new replicas.
    pub fn followers(&self, cluster: &Cluster) -> u64 {
        let is_up = |&&id: &&BrokerId| cluster.is_up(id);
        self.from.iter().filter(is_up).count().saturating_sub(1) as u64
    }

    /// Whether a coordinator changes broker: its leader is dropped, or Kafka's own leader balancing
    /// will elect a new first replica.
    pub fn moves_coordinator(&self, cluster: &Cluster) -> bool {
        let partition = &cluster.partitions[self.partition];
        let drops_leader = || self.dropped().any(|id| partition.leader == Some(Some(id)));
        cluster.topic_of(partition).is_coordinator()
            && (self.from[0] != self.to[0] || drops_leader())
    }
}

/// What a copy is for, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    DeadReplica,
    /// Off a broker that is above the fill limit, and has this many percent of its disk free.
    FullDisk(u8),
    /// More racks or more replicas.
    Repair,
    Drain,
    Balance,
}

impl Urgency {
    /// The dangers that other copies wait for, the most pressing first.
    pub const DANGERS: usize = 2;

    /// Its place among those dangers, or their number if it is none.
    pub fn danger(self) -> usize {
        match self {
            Self::DeadReplica => 0,
            Self::FullDisk(_) => 1,
            Self::Repair | Self::Drain | Self::Balance => Self::DANGERS,
        }
    }
}

/// How many zones, then racks, hold a readable copy.
type Coverage = (usize, usize);

pub struct Stepper<'a> {
    cluster: &'a Cluster,
    positions: &'a BrokerPositions,
    /// By broker position: its zone and its rack, if it is running.
    places: Vec<Option<(u32, u32)>>,
    /// By broker position.
    leaving: Vec<bool>,
    /// By broker position: the percentage of its disk that is free, if it is above the fill limit.
    full: Vec<Option<u8>>,
}

impl<'a> Stepper<'a> {
    pub fn new(
        cluster: &'a Cluster,
        positions: &'a BrokerPositions,
        leaving: &[BrokerId],
        ignore_racks: bool,
    ) -> Self {
        let leaving = cluster.brokers.iter().map(|b| leaving.contains(&b.id)).collect_vec();
        let racks = Topology::numbered(cluster, ignore_racks, &vec![true; leaving.len()]);
        let place = |(broker, &rack): (&Broker, &usize)| {
            broker.state.is_up().then(|| (racks.zone_of[rack] as u32, rack as u32))
        };
        let places = cluster.brokers.iter().zip(&racks.rack_of).map(place).collect();
        Self { cluster, positions, places, full: vec![None; leaving.len()], leaving }
    }

    /// Makes the copies that free a disk above `limit` urgent. `used` is bytes by broker position.
    pub fn with_disks(mut self, used: &[u64], limit: Fraction) -> Self {
        for ((full, broker), &used) in self.full.iter_mut().zip(&self.cluster.brokers).zip(used) {
            let capacity = broker.capacity_bytes.filter(|_| broker.disk_limit(limit) < Some(used));
            let free =
                |capacity: u64| capacity.saturating_sub(used.saturating_add(broker.other_bytes()));
            *full =
                capacity.map(|capacity| (100.0 * free(capacity) as f64 / capacity as f64) as u8);
        }
        self
    }

    /// What it is worth to go on from `list` to the end of `change`.
    pub fn urgency(&self, change: &Step, list: &[BrokerId]) -> Urgency {
        let mut dropped = without(list, &change.to);
        let partition = &self.cluster.partitions[change.partition];
        if dropped.clone().any(|b| !self.state(b).is_up() || partition.is_lost(b)) {
            Urgency::DeadReplica
        } else if let Some(free) =
            dropped.clone().filter_map(|b| self.full[self.positions.of(b)]).min()
        {
            Urgency::FullDisk(free)
        } else if change.to.len() > list.len() || self.gains_coverage(list, &change.to) {
            Urgency::Repair
        } else if dropped.any(|b| self.leaving[self.positions.of(b)]) {
            Urgency::Drain
        } else {
            Urgency::Balance
        }
    }

    fn gains_coverage(&self, list: &[BrokerId], end: &[BrokerId]) -> bool {
        let coverage = self.coverage(list);
        coverage.0 < end.len() && self.coverage(end) > coverage
    }

    /// The list that follows `list` on the way to the end of `change`. Among safe swaps it takes
    /// one for which `cost(added, dropped)` is least.
    pub fn next(
        &self,
        change: &Step,
        list: &[BrokerId],
        mut cost: impl FnMut(BrokerId, BrokerId) -> u32,
    ) -> Replicas {
        let end = &change.to;
        let to_add: Replicas = without(end, list).collect();
        if to_add.len() <= 1 {
            return Replicas::from_slice(end);
        }
        let (first, last) = (self.coverage(&change.from), self.coverage(end));
        let least = (first.0.min(last.0), first.1.min(last.1));
        let to_drop: Replicas = without(list, end).collect();
        let unusable = |b: &BrokerId| self.state(*b) != BrokerState::Live;
        if to_drop.iter().any(unusable) {
            let unusable = to_drop.iter().copied().filter(unusable).collect_vec();
            return self.replace_all(list, &unusable, end, least);
        }

        let droppable = lagging_first(&self.cluster.partitions[change.partition], to_drop);
        let mut best = None;
        for (&added, &dropped) in to_add.iter().cartesian_product(&droppable) {
            let cost = cost(added, dropped);
            // The leader goes last and the next leader comes first, so that leadership moves only once.
            let rank = |coverage| (cost, Reverse(coverage), dropped == list[0], added != end[0]);
            let is_better = |coverage| best.is_none_or(|(best, _, _)| rank(coverage) < best);
            // Counting racks is the slow part, and most swaps lose whatever they cover.
            if is_better((list.len(), list.len())) {
                let coverage = self.coverage(&swapped(list, added, Some(dropped), end[0]));
                if is_better(coverage) && covers(coverage, least) {
                    best = Some((rank(coverage), added, dropped));
                }
            }
        }
        match best {
            Some((_, added, dropped)) => swapped(list, added, Some(dropped), end[0]),
            None => self.best_addition(list, None, end),
        }
    }

    /// Kafka rejects a list that names a cordoned broker, and up to 4.2 never ends a copy whose target
    /// has a dead one. So all of them go in one step.
    fn replace_all(
        &self,
        list: &[BrokerId],
        unusable: &[BrokerId],
        end: &Replicas,
        least: Coverage,
    ) -> Replicas {
        let mut next = Replicas::from_slice(list);
        let mut unusable = unusable.iter().copied().peekable();
        while without(end, &next).next().is_some() {
            if unusable.peek().is_none() && covers(self.coverage(&next), least) {
                return next;
            }
            next = self.best_addition(&next, unusable.next(), end);
        }
        end.clone()
    }

    /// Adds the missing replica that gives the most coverage, in the place of `dropped` if given.
    fn best_addition(
        &self,
        list: &[BrokerId],
        dropped: Option<BrokerId>,
        end: &[BrokerId],
    ) -> Replicas {
        let lists = without(end, list).map(|added| swapped(list, added, dropped, end[0]));
        lists.min_by_key(|next| Reverse(self.coverage(next))).expect("a replica is missing")
    }

    fn state(&self, broker: BrokerId) -> BrokerState {
        self.cluster.brokers[self.positions.of(broker)].state
    }

    fn coverage(&self, list: &[BrokerId]) -> Coverage {
        let mut earlier = SmallVec::<[(u32, u32); 8]>::new();
        let (mut zones, mut racks) = (0, 0);
        for (zone, rack) in list.iter().filter_map(|&b| self.places[self.positions.of(b)]) {
            zones += usize::from(earlier.iter().all(|other| other.0 != zone));
            racks += usize::from(earlier.iter().all(|other| other.1 != rack));
            earlier.push((zone, rack));
        }
        (zones, racks)
    }
}

fn covers(coverage: Coverage, least: Coverage) -> bool {
    coverage.0 >= least.0 && coverage.1 >= least.1
}

/// No in-sync replica goes while a lagging one could go in its place.
fn lagging_first(partition: &Partition, mut to_drop: Replicas) -> Replicas {
    if to_drop.iter().any(|&broker| partition.is_lagging(broker)) {
        to_drop.retain(|broker| partition.is_lagging(*broker));
    }
    to_drop
}

/// If the preferred leader is dropped and `next_leader` is there to take over, `next_leader` goes first.
fn swapped(
    list: &[BrokerId],
    added: BrokerId,
    dropped: Option<BrokerId>,
    next_leader: BrokerId,
) -> Replicas {
    let mut next = Replicas::from_slice(list);
    match list.iter().position(|&broker| Some(broker) == dropped) {
        Some(place) => next[place] = added,
        None => next.push(added),
    }
    if dropped == Some(list[0])
        && let Some(place) = next.iter().position(|&broker| broker == next_leader)
    {
        next.swap(0, place);
    }
    next
}
