//! The question that the optimiser answers, in dense numbers: who may go where, and at what cost.

use std::ops::Range;

use smallvec::SmallVec;

use super::curve::{Curve, Span};
use crate::{
    model::goal::Goal,
    objective::{Objective, Shares},
};

/// A position in the cluster's brokers.
pub type Broker = u16;

/// A partition's brokers. The first leads; the order of the rest means nothing.
pub type List = SmallVec<[Broker; 8]>;

/// What may happen to one partition.
#[derive(Clone, Debug)]
pub struct Freedom {
    /// The brokers that can keep it without a copy. The first `required` of them must.
    pub holders: List,
    pub required: u8,
    /// How many holders, at the end, are out of sync and so could not be elected.
    pub lagging: u8,
    pub rf: u8,
    /// Whether receiving brokers may get a copy.
    pub may_add: bool,
    /// Whether the first holder, which is then required, must lead.
    pub leader_fixed: bool,
    /// Whether a demoted broker may lead, because no other can.
    pub demotion_waived: bool,
    pub old_leader: Broker,
}

impl Freedom {
    /// A partition that stays exactly as it is.
    pub fn pinned(list: List) -> Self {
        Self {
            required: list.len() as u8,
            lagging: 0,
            rf: list.len() as u8,
            may_add: false,
            leader_fixed: true,
            demotion_waived: false,
            old_leader: list[0],
            holders: list,
        }
    }

    #[inline]
    pub fn must_keep(&self) -> &[Broker] {
        &self.holders[..usize::from(self.required)]
    }

    #[inline]
    pub fn holds(&self, broker: Broker) -> bool {
        has(&self.holders, broker)
    }

    #[inline]
    pub fn is_pinned(&self) -> bool {
        self.leader_fixed && self.is_rigid()
    }

    /// Whether only one set of brokers is possible.
    #[inline]
    pub fn is_rigid(&self) -> bool {
        self.required == self.rf || (!self.may_add && self.holders.len() == usize::from(self.rf))
    }
}

/// An amount of copying.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copying {
    pub replicas: i64,
    pub bytes: i64,
}

#[derive(Clone, Debug)]
pub struct Problem<'a> {
    pub objective: &'a Objective,
    pub partitions: Vec<Freedom>,
    /// Each topic's partitions.
    pub topics: Vec<Range<usize>>,
    /// By broker: whether it may get new replicas.
    pub receives: Vec<bool>,
    /// By broker: whether it may be a preferred leader.
    pub leads: Vec<bool>,
    /// By RF: the crowding of a best spread, which the `racks` goal counts from.
    pub least_crowding: Vec<i64>,
    /// By broker: the most bytes that it may end with.
    pub disk_limits: Vec<Option<i64>>,
    /// What the `moves` goal pays for copies that the request itself dictates.
    pub dictated_moves: i64,
    /// What may be copied beyond those. `i64::MAX` where there is no budget.
    pub budget: Copying,
    /// Whether the request, asked again once the plan has run, could still change anything.
    pub repeatable: bool,
}

impl Problem<'_> {
    pub fn brokers(&self) -> usize {
        self.receives.len()
    }

    pub fn all(&self) -> Range<usize> {
        0..self.partitions.len()
    }

    pub fn goals(&self) -> &[Goal] {
        &self.objective.goals
    }

    /// Whether `first` applies and outranks `second`. A goal that does not apply ranks last.
    pub fn outranks(&self, first: Goal, second: Goal) -> bool {
        self.above(second).contains(&first)
    }

    /// The goals that outrank `goal`: all of them, if it does not apply.
    pub fn above(&self, goal: Goal) -> &[Goal] {
        self.goals().split(|&other| other == goal).next().unwrap_or_default()
    }

    /// Each partition on the brokers that have it now, however few or many those are.
    pub fn holders(&self) -> Vec<List> {
        self.partitions.iter().map(|freedom| List::from_slice(&freedom.holders)).collect()
    }

    pub fn has_budget(&self) -> bool {
        self.budget.replicas < i64::MAX || self.budget.bytes < i64::MAX
    }

    #[inline]
    pub fn rack(&self, broker: Broker) -> usize {
        self.objective.topology.rack_of[usize::from(broker)]
    }

    #[inline]
    pub fn zone(&self, broker: Broker) -> usize {
        self.objective.topology.zone_of_broker(usize::from(broker))
    }

    #[inline]
    pub fn size(&self, partition: usize) -> i64 {
        self.objective.sizes.as_ref().map_or(0, |sizes| sizes[partition] as i64)
    }

    #[inline]
    pub fn rate(&self, partition: usize) -> i64 {
        self.objective.write_rates.as_ref().map_or(0, |rates| rates[partition] as i64)
    }

    pub fn topic_of(&self, partition: usize) -> usize {
        self.topics.partition_point(|topic| topic.end <= partition)
    }

    pub fn receivers(&self) -> impl Iterator<Item = Broker> + Clone + '_ {
        (0..self.brokers() as Broker).filter(|&broker| self.receives[usize::from(broker)])
    }

    #[inline]
    pub fn may_hold(&self, partition: usize, broker: Broker) -> bool {
        let freedom = &self.partitions[partition];
        (freedom.may_add && self.receives[usize::from(broker)]) || freedom.holds(broker)
    }

    /// Whether the broker may lead the partition, supposing that it holds it.
    #[inline]
    pub fn may_lead(&self, partition: usize, broker: Broker) -> bool {
        let freedom = &self.partitions[partition];
        if freedom.leader_fixed {
            broker == freedom.holders[0]
        } else {
            let lags = || {
                has(
                    &freedom.holders[freedom.holders.len() - usize::from(freedom.lagging)..],
                    broker,
                )
            };
            (self.leads[usize::from(broker)] || freedom.demotion_waived)
                && !(freedom.lagging > 0 && lags())
        }
    }

    /// What one more replica in `rack` adds to the `racks` goal, beside those of `list` but `except`.
    #[inline(always)]
    pub fn crowding_beside(&self, list: &[Broker], except: Option<Broker>, rack: usize) -> i64 {
        let racks = &self.objective.topology;
        let mut crowding = 0;
        for &other in list {
            let other_rack = racks.rack_of[usize::from(other)];
            let mut cost = i64::from(other_rack == rack);
            if racks.zone_pair_cost > 0 && racks.zone_of[other_rack] == racks.zone_of[rack] {
                cost += racks.zone_pair_cost;
            }
            crowding += if Some(other) == except { 0 } else { cost };
        }
        crowding
    }

    #[inline]
    pub fn crowding(&self, list: &[Broker]) -> i64 {
        (1..list.len()).map(|i| self.crowding_beside(&list[..i], None, self.rack(list[i]))).sum()
    }

    /// How many of `list` are outside the leader's zone.
    #[inline]
    pub fn links(&self, list: &[Broker], leader: Broker) -> i64 {
        let zone = self.zone(leader);
        list.iter().filter(|&&broker| self.zone(broker) != zone).count() as i64
    }

    #[inline]
    pub fn new_replicas(&self, partition: usize, list: &[Broker]) -> i64 {
        let freedom = &self.partitions[partition];
        list.iter().filter(|&&broker| !freedom.holds(broker)).count() as i64
    }

    pub fn leader_curves(&self) -> Vec<Curve> {
        self.curves(&self.objective.leaders)
    }

    pub fn replica_curves(&self) -> Vec<Curve> {
        self.curves(&self.objective.replicas)
    }

    /// By broker: the bytes that cost the `disk` goal nothing.
    pub fn disk_bands(&self) -> Vec<Span> {
        let everything = (0..self.partitions.len()).map(|partition| self.size(partition)).sum();
        let band = |broker: usize| match self.objective.shares(crate::model::goal::Goal::DISK) {
            Some(disk) if self.objective.staying[broker] && self.goals().contains(&Goal::DISK) => {
                (disk.bands[broker].low, disk.bands[broker].high)
            }
            _ => (0, everything),
        };
        (0..self.brokers()).map(band).collect()
    }

    /// The cost of one topic's replicas, or its leaders, on a broker.
    #[inline]
    pub fn topic_curve(&self, broker: usize) -> Curve {
        Curve { steepness: self.objective.inverse_weights[broker], band: Default::default() }
    }

    fn curves(&self, shares: &Shares) -> Vec<Curve> {
        let pairs = self.objective.inverse_weights.iter().zip(&shares.bands);
        pairs.map(|(&steepness, &band)| Curve { steepness, band }).collect()
    }
}

/// `contains`, for lists so short that the standard one's set-up and branches cost more than the search.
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
