//! The optimiser's input, in dense indexes: which brokers may hold each partition, and at what
//! cost.
//!
//! Every bound is a claim about the plans that a [`Problem`] allows.

mod bound;
mod constraints;

use std::{collections::BTreeMap, ops::Range};

use smallvec::SmallVec;

pub use bound::{Basis, Bound, Certificate, LeaderTier, Method, ReplicaTier};
pub use constraints::Constraints;

use crate::{
    model::{goal::Goal, resource::Resource},
    objective::Objective,
};

/// A position in the cluster's brokers.
pub type Broker = u16;

/// A partition's brokers. The first leads; the order of the rest is settled only in the last stage.
pub type List = SmallVec<[Broker; 8]>;

/// An amount of copying.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copying {
    pub replicas: i64,
    pub bytes: i64,
}

impl Copying {
    pub const UNLIMITED: Self = Self { replicas: i64::MAX, bytes: i64::MAX };
}

#[derive(Clone, Debug)]
pub struct Problem<'a> {
    pub objective: &'a Objective,
    /// The objective's goals, with [`Goal::Copies`] after `moves` if that is in bytes, and without
    /// `failover`, which the last stage optimises.
    pub ranks: Vec<Goal>,
    /// Each partition's list today.
    pub today: &'a [List],
    /// The lists that `--replace-broker` changes, with each successor in its place.
    pub replaced: &'a BTreeMap<usize, List>,
    pub partitions: &'a [Constraints],
    /// Each topic's partitions.
    pub topics: &'a [Range<usize>],
    /// By constraint class, then broker: whether it may get new replicas.
    pub receivers: &'a [Vec<bool>],
    /// By broker: the most bytes that it may end with.
    pub disk_limits: Vec<Option<i64>>,
    /// By broker: the most replicas that it may end with. Empty if the policy has no cap.
    pub replica_caps: Vec<i64>,
    /// By partition: the most rack violations that it may end with. Empty if `racks` is a goal.
    pub max_violations: Vec<i64>,
    /// By broker, then resource: the most load that it may end with. Empty if peaks may rise.
    pub peak_limits: Vec<[i64; Resource::COUNT]>,
    /// What the `moves` goal pays for copies that the request itself dictates.
    pub dictated_moves: i64,
    /// The budget for other copies.
    pub budget: Copying,
    /// Whether the goals may change any partition, and not only those that the request must.
    pub is_rebalance: bool,
}

impl Problem<'_> {
    pub fn brokers(&self) -> usize {
        self.disk_limits.len()
    }

    pub fn all(&self) -> Range<usize> {
        0..self.partitions.len()
    }

    pub fn goals(&self) -> &[Goal] {
        &self.ranks
    }

    pub fn has_goal(&self, goal: Goal) -> bool {
        self.ranks.contains(&goal)
    }

    /// Whether `first` applies and outranks `second`. A goal that does not apply ranks last.
    pub fn outranks(&self, first: Goal, second: Goal) -> bool {
        self.above(second).contains(&first)
    }

    /// The goals that outrank `goal`: all of them, if it does not apply.
    pub fn above(&self, goal: Goal) -> &[Goal] {
        self.goals().split(|&other| other == goal).next().unwrap_or_default()
    }

    /// Each partition on the brokers that can keep it, however few or many those are.
    pub fn current_lists(&self) -> Vec<List> {
        self.partitions.iter().map(|constraints| List::from_slice(&constraints.current)).collect()
    }

    /// The list whose order the partition's new list should preserve.
    pub fn start(&self, partition: usize) -> &List {
        self.replaced.get(&partition).unwrap_or(&self.today[partition])
    }

    pub fn has_budget(&self) -> bool {
        self.budget != Copying::UNLIMITED
    }

    /// Whether the request, asked again once the plan has run, should find nothing left to do.
    pub fn is_repeatable(&self) -> bool {
        self.is_rebalance && !self.has_budget()
    }

    pub fn forced_copies(&self) -> i64 {
        self.partitions.iter().map(Constraints::forced_copies).sum()
    }

    #[inline]
    pub fn rack(&self, broker: Broker) -> usize {
        self.objective.topology.rack_of[usize::from(broker)]
    }

    #[inline]
    pub fn zone(&self, broker: Broker) -> usize {
        self.objective.topology.zone_of_broker(usize::from(broker))
    }

    /// The size of a new copy, or 0 if sizes are unknown.
    #[inline]
    pub fn size(&self, partition: usize) -> i64 {
        self.objective.sizes.as_ref().map_or(0, |sizes| sizes[partition] as i64)
    }

    /// What one replica puts on its broker, or 0 if the resource is unknown.
    #[inline]
    pub fn load(&self, resource: Resource, partition: usize, broker: Broker, leads: bool) -> i64 {
        let known = self.objective.resource(resource);
        known.map_or(0, |known| known.on(partition, broker.into(), leads) as i64)
    }

    pub fn topic_of(&self, partition: usize) -> usize {
        self.topics.partition_point(|topic| topic.end <= partition)
    }

    /// The brokers that may get new replicas of a class.
    pub fn receivers_of(&self, class: u16) -> impl Iterator<Item = Broker> + Clone + '_ {
        (0..self.brokers() as Broker).filter(move |&broker| self.receives(class, broker))
    }

    /// The brokers that may get new replicas of any class.
    pub fn all_receivers(&self) -> impl Iterator<Item = Broker> + Clone + '_ {
        let receives = |&b: &Broker| self.receivers.iter().any(|class| class[usize::from(b)]);
        (0..self.brokers() as Broker).filter(receives)
    }

    #[inline]
    pub fn receives(&self, class: u16, broker: Broker) -> bool {
        self.receivers[usize::from(class)][usize::from(broker)]
    }

    /// Whether the broker may get a new replica of the partition.
    #[inline]
    pub fn may_receive(&self, partition: usize, broker: Broker) -> bool {
        let constraints = &self.partitions[partition];
        constraints.may_add && self.receives(constraints.class, broker)
    }

    #[inline]
    pub fn may_hold(&self, partition: usize, broker: Broker) -> bool {
        self.may_receive(partition, broker) || self.partitions[partition].is_on(broker)
    }

    /// Whether the partition may end up on `list`.
    pub fn permits(&self, partition: usize, list: &[Broker]) -> bool {
        let constraints = &self.partitions[partition];
        list.len() == usize::from(constraints.rf)
            && constraints.must_keep().iter().all(|&broker| has(list, broker))
            && list.iter().all(|&broker| self.may_hold(partition, broker))
            && self.may_lead(partition, list[0])
    }

    /// Whether the class lets the broker lead.
    #[inline]
    pub fn leads(&self, class: u16, broker: Broker) -> bool {
        self.objective.classes[usize::from(class)].leads[usize::from(broker)]
    }

    /// Whether the broker may lead the partition, supposing that it holds it.
    #[inline(always)]
    pub fn may_lead(&self, partition: usize, broker: Broker) -> bool {
        let constraints = &self.partitions[partition];
        if constraints.leader_fixed {
            return broker == constraints.current[0];
        }
        (self.leads(constraints.class, broker) || constraints.leader_rule_waived)
            && !constraints.is_lagging_on(broker)
    }

    /// The rack violations between a new replica in `rack` and the replicas of `list`, leaving out
    /// `except`.
    #[inline(always)]
    pub fn violations_beside(&self, list: &[Broker], except: Option<Broker>, rack: usize) -> i64 {
        let topology = &self.objective.topology;
        let mut violations = 0;
        for &other in list {
            let other_rack = topology.rack_of[usize::from(other)];
            let mut cost = i64::from(other_rack == rack);
            if topology.zone_pair_cost > 0 && topology.zone_of[other_rack] == topology.zone_of[rack]
            {
                cost += topology.zone_pair_cost;
            }
            violations += if Some(other) == except { 0 } else { cost };
        }
        violations
    }

    /// The pairs of `list` that share a rack, with a weight for those that share a zone.
    #[inline]
    pub fn violations(&self, list: &[Broker]) -> i64 {
        (1..list.len()).map(|i| self.violations_beside(&list[..i], None, self.rack(list[i]))).sum()
    }

    /// The violations of the partition's best spread.
    #[inline]
    pub fn min_violations(&self, partition: usize) -> i64 {
        let Constraints { class, rf, .. } = self.partitions[partition];
        self.objective.classes[usize::from(class)].min_violations[usize::from(rf)]
    }

    /// How many of `list` are outside the leader's zone.
    #[inline]
    pub fn links(&self, list: &[Broker], leader: Broker) -> i64 {
        let zone = self.zone(leader);
        list.iter().filter(|&&broker| self.zone(broker) != zone).count() as i64
    }

    /// What the partition adds to `links`: its replication across zones, and its clients' traffic.
    #[inline]
    pub fn crossing(&self, partition: usize, list: &[Broker], leader: Broker) -> i64 {
        self.links(list, leader) * self.objective.link_cost(partition)
            + self.objective.client_cost(partition, self.zone(leader))
    }

    #[inline]
    pub fn new_replicas(&self, partition: usize, list: &[Broker]) -> i64 {
        let constraints = &self.partitions[partition];
        list.iter().filter(|&&broker| !constraints.is_on(broker)).count() as i64
    }
}

/// `contains` for very short lists. The standard one adds 4% to a large plan's CPU time.
#[inline(always)]
pub fn has(list: &[Broker], broker: Broker) -> bool {
    match *list {
        [a, b, c] => (a == broker) | (b == broker) | (c == broker),
        _ => list.iter().fold(false, |found, &other| found | (other == broker)),
    }
}

/// Puts `leader`, which the list holds, first.
pub fn promote(list: &mut List, leader: Broker) {
    if let Some(place) = list.iter().position(|&broker| broker == leader) {
        list.swap(0, place);
    }
}
