//! The replica flow: chooses each partition's brokers.
//!
//! **Goal.** `racks`, `replicas` and `moves`, exactly, in any rank order. Goals ranked above
//! `replicas` are *hard*: no step may cost them anything. Goals below it are *soft*, and are the
//! costs of the flow. Leaders are left out, so the result is also a lower bound for any plan.
//!
//! **Method.** A unit of flow is a replica, and a step moves one to another broker. The residual
//! graph is implicit. [`start`] puts each partition on brokers that are best for it alone, and each
//! broker gets a quota from an even split. [`balance`] then moves replicas along tight steps from
//! brokers above their quota to brokers below it, and raises potentials when no augmenting path is
//! left.
//!
//! **Example.** Racks a, b and c have brokers {1, 4}, {2} and {3}, and two partitions are on
//! [1, 2, 3]. The quotas start at 1 or 2. Broker 1's potential rises by 1, the cost of a copy, which
//! makes the step from 1 to 4 tight, and one replica takes it. No step to 4 from 2 or 3 is allowed,
//! since it would put two replicas in rack a.
//!
//! **Weak spots.** Every copy costs the same, so sizes are ignored. `links` needs a leader: given
//! *anchors* (a leader for each partition, which stays) it becomes one more cost of a step.

mod balance;
mod certificate;
mod moves;
mod receivers;
mod start;
mod topics;

pub use moves::MoveCandidate;
use receivers::Receivers;

use crate::{
    model::goal::Goal,
    objective::{Band, Role},
    optimise::{
        Cancellation,
        curve::{Curve, water_level},
        limits::replica_limits,
    },
    problem::{Broker, List, Problem, has},
};

/// More than the steps on any cycle through the brokers, so a lower goal never outweighs a higher.
const RANK_STEP: i64 = 1 << 15;

/// A step's cost for each unit of a goal.
#[derive(Clone, Copy, Debug, Default)]
struct Weights {
    violation: i64,
    link: i64,
    copy: i64,
}

impl Weights {
    fn ranked(problem: &Problem, goals: &[Goal], anchored: bool) -> Self {
        let (mut weights, mut unit) = (Self::default(), 1);
        for &goal in goals.iter().rev() {
            if goal == Goal::Racks {
                weights.violation = unit;
                unit *= RANK_STEP * (1 + problem.objective.topology.zone_pair_cost);
            } else if goal == Goal::Links && anchored {
                weights.link = unit;
                unit *= RANK_STEP;
            } else if goal == Goal::Moves {
                weights.copy = unit;
                unit *= RANK_STEP;
            }
        }
        weights
    }
}

/// Compared lexicographically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    hard: i64,
    soft: i64,
}

/// Brokers that can share their replicas evenly. A replica cannot leave a fuller group for an
/// emptier one without harming a hard goal.
#[derive(Clone, Debug, Default)]
struct Group {
    brokers: Vec<Broker>,
    /// An even split may leave some replicas over, which go to different brokers. That *remainder*
    /// is a node of the flow, with this potential and excess.
    potential: i64,
    excess: i64,
    /// The group's place when all are sorted from the emptiest to the fullest.
    fullness: usize,
}

#[derive(Clone)]
pub struct ReplicaFlow<'a> {
    problem: &'a Problem<'a>,
    pub lists: Vec<List>,
    /// The goals to minimise, in rank order.
    goals: Vec<Goal>,
    /// Whether the first of each list is an anchor.
    anchored: bool,
    hard: Weights,
    soft: Weights,
    pub counts: Vec<i64>,
    quotas: Vec<i64>,
    /// By broker: the cost of its count in `replicas`.
    curves: Vec<Curve>,
    /// By broker: the counts that it can have when `replicas` is at its best.
    pub ranges: Vec<Band>,
    /// By broker: the fewest and most replicas that the request allows.
    limits: Vec<Band>,
    potentials: Vec<i64>,
    group_of: Vec<usize>,
    groups: Vec<Group>,
    /// By broker: a number that it shares with the brokers that receive the same classes.
    kinds: Vec<usize>,
    random: fastrand::Rng,
}

impl<'a> ReplicaFlow<'a> {
    /// The best lists for `goals`, keeping to `lists` wherever that is free. The lists may be too
    /// short or too long. If `anchored`, the first of each stays.
    pub fn solve(
        problem: &'a Problem,
        goals: &[Goal],
        lists: Vec<List>,
        anchored: bool,
        cancel: &Cancellation,
    ) -> Self {
        Self::with_curves(
            problem,
            goals,
            Curve::all(problem, Role::Replica),
            lists,
            anchored,
            cancel,
        )
    }

    /// The fewest replicas above the brokers' caps, then the best racks, then the fewest copies.
    pub fn under_cap(
        problem: &'a Problem,
        lists: Vec<List>,
        anchored: bool,
        cancel: &Cancellation,
    ) -> Self {
        let curve = |&cap: &i64| Curve { weight: 1, band: Band::new(0, cap) };
        let curves = problem.replica_caps.iter().map(curve).collect();
        let goals = [Goal::Replicas, Goal::Racks, Goal::Moves];
        Self::with_curves(problem, &goals, curves, lists, anchored, cancel)
    }

    fn with_curves(
        problem: &'a Problem,
        goals: &[Goal],
        curves: Vec<Curve>,
        lists: Vec<List>,
        anchored: bool,
        cancel: &Cancellation,
    ) -> Self {
        let split = goals.iter().position(|&goal| goal == Goal::Replicas);
        let (hard, soft) = goals.split_at(split.unwrap_or(goals.len()));
        let brokers = problem.brokers();
        let mut flow = Self {
            problem,
            goals: goals.iter().copied().filter(|goal| goal.properties().in_replica_flow).collect(),
            anchored,
            hard: Weights::ranked(problem, hard, anchored),
            soft: Weights::ranked(problem, soft, anchored),
            counts: vec![0; brokers],
            quotas: vec![0; brokers],
            curves,
            ranges: vec![Band::default(); brokers],
            limits: replica_limits(problem, problem.all()),
            potentials: vec![0; brokers],
            group_of: vec![0; brokers],
            groups: vec![Group { brokers: (0..brokers as Broker).collect(), ..Group::default() }],
            kinds: receivers::kinds(problem),
            random: fastrand::Rng::with_seed(1),
            lists,
        };
        for &broker in flow.lists.iter().flatten() {
            flow.counts[usize::from(broker)] += 1;
        }
        flow.set_quotas(0, problem.partitions.iter().map(|p| i64::from(p.rf)).sum());
        flow.start();
        if split.is_some() {
            flow.set_quotas(0, flow.counts.iter().sum());
            flow.balance(cancel);
        } else {
            flow.ranges.clone_from(&flow.limits);
            flow.quotas.clone_from(&flow.counts);
        }
        flow
    }

    /// By broker: how many copies one more replica there saves, at most. Known only when `moves` is
    /// the one soft goal.
    pub fn copy_potentials(&self) -> Option<Vec<i64>> {
        (self.soft.copy == 1 && self.soft.violation == 0 && self.soft.link == 0)
            .then(|| self.potentials.clone())
    }

    /// Assigns the leftover replicas so that each zone has the given total, if the ranges allow
    /// that.
    pub fn meet_zone_totals(&mut self, totals: &[i64], cancel: &Cancellation) {
        let mut quotas = self.counts.clone();
        for (zone, &total) in totals.iter().enumerate() {
            let mut members: Vec<usize> =
                (0..quotas.len()).filter(|&b| self.problem.zone(b as Broker) == zone).collect();
            let mut lacking = total - members.iter().map(|&broker| quotas[broker]).sum::<i64>();
            members.sort_by_key(|&broker| -lacking.signum() * self.potentials[broker]);
            for broker in members {
                let quota = self.ranges[broker].clamp(quotas[broker] + lacking);
                (lacking, quotas[broker]) = (lacking - (quota - quotas[broker]), quota);
            }
        }
        let gained = |group: &Group| {
            let members = group.brokers.iter().map(|&broker| usize::from(broker));
            members.map(|broker| quotas[broker] - self.counts[broker]).sum::<i64>()
        };
        if self.groups.iter().all(|group| gained(group) == 0 && group.excess == 0) {
            self.ranges = quotas.iter().map(|&quota| Band::new(quota, quota)).collect();
            self.quotas = quotas;
            self.balance(cancel);
        }
    }

    /// Shares `total` among a group's brokers as evenly as their limits allow.
    fn set_quotas(&mut self, group: usize, total: i64) {
        let curves = &self.curves;
        let mut members: Vec<usize> =
            self.groups[group].brokers.iter().map(|&b| b.into()).collect();
        // The replica caps apply, unless the hard goals force more replicas on this group than the
        // caps allow.
        let mut limits = self.limits.clone();
        for (limits, &cap) in limits.iter_mut().zip(&self.problem.replica_caps) {
            limits.high = limits.clamp(cap);
        }
        if members.iter().map(|&broker| limits[broker].high).sum::<i64>() < total {
            limits.clone_from(&self.limits);
        }
        let level = water_level(members.iter().map(|&b| (curves[b], limits[b])), total);
        let mut remainder = total;
        for &broker in &members {
            self.ranges[broker] = curves[broker].best_counts(level, limits[broker]);
            self.quotas[broker] = self.ranges[broker].low;
            remainder -= self.quotas[broker];
        }
        // To keep reduced costs from going negative, the remainder goes to the highest potentials.
        // Ties go to brokers that already hold the extra replica.
        members.sort_by_key(|&broker| {
            (-self.potentials[broker], self.quotas[broker] - self.counts[broker])
        });
        self.groups[group].potential = members.first().map_or(0, |&broker| self.potentials[broker]);
        for equals in members.chunk_by(|&a, &b| self.potentials[a] == self.potentials[b]) {
            if remainder > 0 {
                self.groups[group].potential = self.potentials[equals[0]];
            }
            for ceiling in [&self.counts, &vec![i64::MAX; curves.len()]] {
                for &broker in equals {
                    let room = self.ranges[broker].high.min(ceiling[broker]) - self.quotas[broker];
                    self.quotas[broker] += room.clamp(0, remainder);
                    remainder -= room.clamp(0, remainder);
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
        let violations = self.problem.violations_beside(list, from, rack);
        let link = self.anchored
            && self.problem.zone(list[0]) != self.problem.objective.topology.zone_of[rack];
        let weigh = |w: Weights| {
            w.violation * violations + w.link * i64::from(link) + w.copy * i64::from(is_copy)
        };
        Cost { hard: weigh(self.hard), soft: weigh(self.soft) }
    }

    /// The partition's replica on `from`, if it has one there that may leave.
    #[inline(always)]
    pub fn movable(&self, partition: usize, from: Broker) -> Option<MoveCandidate<'_>> {
        let (constraints, list) =
            (&self.problem.partitions[partition], self.lists[partition].as_slice());
        let is_kept = constraints.required > 0 && has(constraints.must_keep(), from);
        if is_kept || !has(list, from) || (self.anchored && list[0] == from) {
            return None;
        }
        let current = constraints.current.as_slice();
        let mut present_cost =
            self.cost(list, Some(from), self.problem.rack(from), !has(current, from));
        present_cost.soft += self.potentials[usize::from(from)];
        let receivers = &self.problem.receivers[usize::from(constraints.class)];
        let receivers = constraints.may_add.then_some(receivers.as_slice());
        Some(MoveCandidate { flow: self, list, current, receivers, from, present_cost })
    }

    #[inline]
    pub fn step(&mut self, partition: usize, from: Broker, to: Broker) {
        for broker in self.lists[partition].iter_mut().filter(|broker| **broker == from) {
            *broker = to;
        }
        self.counts[usize::from(from)] -= 1;
        self.counts[usize::from(to)] += 1;
    }

    fn receivers_by_group(&self) -> Vec<Receivers> {
        self.groups
            .iter()
            .map(|group| Receivers::new(self, group.brokers.iter().copied()))
            .collect()
    }

    /// By broker: false if none of its unmoved replicas can have a tight step that is a copy. This
    /// test prunes most replicas before their costs are computed, and saves 5 to 9% of some large plans.
    fn may_have_tight_copy(&self, receivers: &[Receivers]) -> Vec<bool> {
        let copy_may_gain = self.soft.violation + self.soft.link > 0;
        let may = |(&potential, &group): (&i64, &usize)| {
            let cheapest = receivers[group].buckets.first();
            cheapest.is_some_and(|to| copy_may_gain || self.soft.copy + to.potential <= potential)
        };
        self.potentials.iter().zip(&self.group_of).map(may).collect()
    }

    /// The brokers outside the partition's list that could join it at no loss to the hard goals.
    pub fn alternatives(
        &self,
        partition: usize,
        among: impl Iterator<Item = Broker>,
    ) -> impl Iterator<Item = Broker> {
        let list = &self.lists[partition];
        let movable: Vec<_> =
            list.iter().filter_map(|&from| self.movable(partition, from)).collect();
        among.filter(move |&to| {
            movable.iter().any(|replica| replica.reduced_cost_anywhere(to).is_some())
        })
    }
}
