//! Chooses each partition's brokers: exactly, for `racks`, `replicas` and `moves` in any order.
//!
//! This is a min-cost flow from partitions to brokers, but its graph is never built. Each broker
//! has a price, and every partition always sits on a set of brokers that is cheapest for it at
//! those prices. A replica can step to another broker at no loss only where the step is *tight*:
//! what it costs in goals, the prices give back. [`balance`] moves replicas along tight steps from
//! brokers above their quota to brokers below it, and raises prices when none is left. Once every
//! broker is at its quota, the prices prove the result optimal.
//!
//! Goals ranked above `replicas` are *hard*: no step may cost them anything. Goals below it are
//! *soft*, and trade against prices. Leaders are not chosen here, so the result is also a lower
//! bound for a plan that must choose them. Given *anchors* (a leader for each partition, which
//! stays), `links` becomes one more cost of a step.

mod balance;
mod lifted;
mod receivers;
mod spread;
mod start;
pub mod weigh;

use super::{
    Watch,
    curve::{Span, water_level},
    problem::{Broker, List, Problem, has},
};
use crate::model::goal::Goal;
use lifted::Lifted;
use receivers::Receivers;
pub use start::limits;

/// More than the steps on any cycle through the brokers, so a lower goal never outweighs a higher.
const RANK_STEP: i64 = 1 << 15;

/// What a step pays for each unit of a goal.
#[derive(Clone, Copy, Debug, Default)]
struct Weights {
    crowding: i64,
    link: i64,
    copy: i64,
}

impl Weights {
    fn ranked(problem: &Problem, goals: &[Goal], anchored: bool) -> Self {
        let (mut weights, mut unit) = (Self::default(), 1);
        for goal in goals.iter().rev() {
            match goal {
                Goal::Racks => {
                    weights.crowding = unit;
                    unit *= 1 + problem.objective.topology.zone_pair_cost;
                }
                Goal::Links if anchored => weights.link = unit,
                Goal::Moves => weights.copy = unit,
                _ => continue,
            }
            unit *= RANK_STEP;
        }
        weights
    }
}

/// Compared hard part first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    hard: i64,
    soft: i64,
}

/// Brokers that can share their replicas evenly. Replicas cross between groups only at a loss to
/// the `replicas` goal.
#[derive(Clone, Debug, Default)]
struct Group {
    brokers: Vec<Broker>,
    /// The price of a place in a quota, where a remainder leaves some brokers one more than others.
    price: i64,
    /// Quota handed out beyond the replicas that the group has.
    excess: i64,
}

#[derive(Clone)]
pub struct Placement<'a> {
    problem: &'a Problem<'a>,
    pub lists: Vec<List>,
    /// Whether the first of each list is an anchor.
    anchored: bool,
    hard: Weights,
    soft: Weights,
    pub counts: Vec<i64>,
    quotas: Vec<i64>,
    /// By broker: the counts that it can have when `replicas` is at its best.
    pub spans: Vec<Span>,
    /// By broker: the fewest and most replicas that the request allows.
    limits: Vec<Span>,
    prices: Vec<i64>,
    group_of: Vec<usize>,
    groups: Vec<Group>,
    random: fastrand::Rng,
}

impl<'a> Placement<'a> {
    /// The best placement for `goals`, keeping to `lists` wherever that is free. The lists may be
    /// too short or too long. If `anchored`, the first of each stays.
    pub fn solve(
        problem: &'a Problem,
        goals: &[Goal],
        lists: Vec<List>,
        anchored: bool,
        watch: &Watch,
    ) -> Self {
        let split = goals.iter().position(|&goal| goal == Goal::Replicas);
        let (hard, soft) = goals.split_at(split.unwrap_or(goals.len()));
        let brokers = problem.brokers();
        let mut placement = Self {
            problem,
            anchored,
            hard: Weights::ranked(problem, hard, anchored),
            soft: Weights::ranked(problem, soft, anchored),
            counts: vec![0; brokers],
            quotas: vec![0; brokers],
            spans: vec![(0, 0); brokers],
            limits: start::limits(problem, problem.all()),
            prices: vec![0; brokers],
            group_of: vec![0; brokers],
            groups: vec![Group { brokers: (0..brokers as Broker).collect(), ..Group::default() }],
            random: fastrand::Rng::with_seed(1),
            lists,
        };
        for &broker in placement.lists.iter().flatten() {
            placement.counts[usize::from(broker)] += 1;
        }
        placement.set_quotas(0, problem.partitions.iter().map(|p| i64::from(p.rf)).sum());
        placement.start();
        if split.is_some() {
            placement.set_quotas(0, placement.counts.iter().sum());
            placement.balance(watch);
        } else {
            placement.spans.clone_from(&placement.limits);
            placement.quotas.clone_from(&placement.counts);
        }
        placement
    }

    /// By broker: how many copies one more replica there saves, at most. Known only when `moves` is
    /// the one soft goal.
    pub fn copy_prices(&self) -> Option<Vec<i64>> {
        (self.soft.copy == 1 && self.soft.crowding == 0 && self.soft.link == 0)
            .then(|| self.prices.clone())
    }

    /// Where a remainder leaves a choice, hands it out so that each zone has the given total.
    pub fn meet_zone_totals(&mut self, totals: &[i64], watch: &Watch) {
        let mut quotas = self.counts.clone();
        for (zone, &total) in totals.iter().enumerate() {
            let mut members: Vec<usize> =
                (0..quotas.len()).filter(|&b| self.problem.zone(b as Broker) == zone).collect();
            let mut lacking = total - members.iter().map(|&broker| quotas[broker]).sum::<i64>();
            members.sort_by_key(|&broker| -lacking.signum() * self.prices[broker]);
            for broker in members {
                let quota =
                    (quotas[broker] + lacking).clamp(self.spans[broker].0, self.spans[broker].1);
                (lacking, quotas[broker]) = (lacking - (quota - quotas[broker]), quota);
            }
        }
        let gained = |group: &Group| {
            group
                .brokers
                .iter()
                .map(|&b| quotas[usize::from(b)] - self.counts[usize::from(b)])
                .sum::<i64>()
        };
        if self.groups.iter().all(|group| gained(group) == 0 && group.excess == 0) {
            self.spans = quotas.iter().map(|&quota| (quota, quota)).collect();
            self.quotas = quotas;
            self.balance(watch);
        }
    }

    /// Shares `total` among a group's brokers as evenly as their limits allow.
    fn set_quotas(&mut self, group: usize, total: i64) {
        let curves = self.problem.replica_curves();
        let mut members: Vec<usize> =
            self.groups[group].brokers.iter().map(|&b| b.into()).collect();
        let level = water_level(members.iter().map(|&b| (curves[b], self.limits[b])), total);
        let mut spare = total;
        for &broker in &members {
            self.spans[broker] = curves[broker].wanted(level, self.limits[broker]);
            self.quotas[broker] = self.spans[broker].0;
            spare -= self.quotas[broker];
        }
        // The dearest brokers must get the remainder; among equals, those that already hold it.
        members.sort_by_key(|&broker| {
            (-self.prices[broker], self.quotas[broker] - self.counts[broker])
        });
        self.groups[group].price = members.first().map_or(0, |&broker| self.prices[broker]);
        for equals in members.chunk_by(|&a, &b| self.prices[a] == self.prices[b]) {
            if spare > 0 {
                self.groups[group].price = self.prices[equals[0]];
            }
            for ceiling in [&self.counts, &vec![i64::MAX; curves.len()]] {
                for &broker in equals {
                    let room = self.spans[broker].1.min(ceiling[broker]) - self.quotas[broker];
                    self.quotas[broker] += room.clamp(0, spare);
                    spare -= room.clamp(0, spare);
                }
            }
        }
    }

    #[inline]
    fn excess(&self, broker: Broker) -> i64 {
        self.counts[usize::from(broker)] - self.quotas[usize::from(broker)]
    }

    /// What a replica in `rack` costs beside the others of `list`, leaving out the one on `from`.
    #[inline(always)]
    fn cost(&self, list: &[Broker], from: Option<Broker>, rack: usize, is_copy: bool) -> Cost {
        let crowding = self.problem.crowding_beside(list, from, rack);
        let link = self.anchored
            && self.problem.zone(list[0]) != self.problem.objective.topology.zone_of[rack];
        let weigh = |w: Weights| {
            w.crowding * crowding + w.link * i64::from(link) + w.copy * i64::from(is_copy)
        };
        Cost { hard: weigh(self.hard), soft: weigh(self.soft) }
    }

    /// The partition's replica on `from`, if it has one there that may leave.
    #[inline(always)]
    fn lift(&self, partition: usize, from: Broker) -> Option<Lifted<'_>> {
        let (freedom, list) =
            (&self.problem.partitions[partition], self.lists[partition].as_slice());
        let is_kept = freedom.required > 0 && has(freedom.must_keep(), from);
        if is_kept || !has(list, from) || (self.anchored && list[0] == from) {
            return None;
        }
        let holders = freedom.holders.as_slice();
        let mut paid = self.cost(list, Some(from), self.problem.rack(from), !has(holders, from));
        paid.soft += self.prices[usize::from(from)];
        Some(Lifted {
            placement: self,
            partition,
            list,
            holders,
            may_add: freedom.may_add,
            from,
            paid,
        })
    }

    #[inline]
    fn step(&mut self, partition: usize, from: Broker, to: Broker) {
        for broker in self.lists[partition].iter_mut().filter(|broker| **broker == from) {
            *broker = to;
        }
        self.counts[usize::from(from)] -= 1;
        self.counts[usize::from(to)] += 1;
    }

    /// Checks the proof from scratch: quotas met and rightly priced, and no step worth taking.
    pub fn is_optimal(&self) -> bool {
        let quota_is_right = |broker: usize| {
            let (least, most) = self.spans[broker];
            let (count, margin) = (
                self.counts[broker],
                self.prices[broker] - self.groups[self.group_of[broker]].price,
            );
            (least..=most).contains(&count)
                && (margin <= 0 || count == most)
                && (margin >= 0 || count == least)
        };
        let receivers = self.receivers_by_group();
        for (partition, list) in self.lists.iter().enumerate() {
            for &from in list {
                if self.lift(partition, from).is_some_and(|lifted| {
                    lifted.has_step_under(0, &receivers[self.group_of[usize::from(from)]])
                }) {
                    return false;
                }
            }
        }
        (0..self.counts.len()).all(quota_is_right)
    }

    fn receivers_by_group(&self) -> Vec<Receivers> {
        self.groups
            .iter()
            .map(|group| Receivers::new(self, group.brokers.iter().copied()))
            .collect()
    }

    /// The brokers outside the partition's list that could join it at no loss to the hard goals.
    pub fn alternatives(
        &self,
        partition: usize,
        among: impl Iterator<Item = Broker>,
    ) -> impl Iterator<Item = Broker> {
        let list = &self.lists[partition];
        let lifted: Vec<_> = list.iter().filter_map(|&from| self.lift(partition, from)).collect();
        among.filter(move |&to| {
            let open = !list.contains(&to) && self.problem.may_hold(partition, to);
            open && lifted.iter().any(|replica| replica.cost_on(to).hard <= replica.paid.hard)
        })
    }
}
