//! How good a set of lists is, and which of two is better.

use std::ops;

use super::problem::{Broker, Copying, List, Problem};
use crate::model::goal::{Goal, Scores};

/// What a broker carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub leaders: i64,
    pub replicas: i64,
    pub bytes: i64,
    pub rate: i64,
}

impl Load {
    /// What one replica puts on its broker.
    #[inline]
    pub fn of(problem: &Problem, partition: usize, leads: bool) -> Self {
        let rate = if leads { problem.rate(partition) } else { 0 };
        Self { leaders: leads.into(), replicas: 1, bytes: problem.size(partition), rate }
    }

    #[inline]
    pub fn plus(self, other: Self, times: i64) -> Self {
        Self {
            leaders: self.leaders + times * other.leaders,
            replicas: self.replicas + times * other.replicas,
            bytes: self.bytes + times * other.bytes,
            rate: self.rate + times * other.rate,
        }
    }
}

/// A whole plan's figures, or the part of them that one partition or broker adds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// Partitions led by a broker that may not lead them.
    pub misled: i64,
    /// Bytes above the brokers' disk limits.
    pub overfill: i64,
    pub copying: Copying,
    pub scores: Scores,
}

/// Broken limits, then the goals in rank order, then bytes copied again. Lower is better.
pub type Rank = [i64; LIMITS + Goal::COUNT + 1];
pub const LIMITS: usize = 3;

impl Standing {
    /// The part that depends on one partition's list alone.
    #[inline]
    pub fn of_list(problem: &Problem, partition: usize, list: &[Broker]) -> Self {
        let objective = problem.objective;
        let added = problem.new_replicas(partition, list);
        let mut scores = Scores::default();
        scores[Goal::Racks] = (problem.crowding(list) - problem.least_crowding[list.len()]).max(0);
        scores[Goal::Links] = problem.links(list, list[0]) * objective.link_cost(partition);
        scores[Goal::Moves] = added * objective.copy_cost(partition);
        scores[Goal::Elections] = i64::from(list[0] != problem.partitions[partition].old_leader);
        Self {
            misled: i64::from(!problem.may_lead(partition, list[0])),
            overfill: 0,
            copying: Copying { replicas: added, bytes: added * problem.size(partition) },
            scores,
        }
    }

    /// The part that depends on one broker's load alone.
    #[inline]
    pub fn of_load(problem: &Problem, broker: usize, load: Load) -> Self {
        let objective = problem.objective;
        let mut scores = Scores::default();
        let steepness = objective.inverse_weights[broker];
        scores[Goal::Leaders] =
            steepness * objective.leaders.bands[broker].distance(load.leaders).pow(2);
        scores[Goal::Replicas] =
            steepness * objective.replicas.bands[broker].distance(load.replicas).pow(2);
        if objective.staying[broker] {
            scores[Goal::DISK] = objective
                .shares(Goal::DISK)
                .map_or(0, |disk| disk.bands[broker].distance(load.bytes));
            scores[Goal::TRAFFIC] = objective
                .shares(Goal::TRAFFIC)
                .map_or(0, |rates| rates.bands[broker].distance(load.rate));
        }
        let overfill = problem.disk_limits[broker].map_or(0, |limit| (load.bytes - limit).max(0));
        Self { overfill, scores, ..Self::default() }
    }

    /// The whole plan's figures, and each broker's load.
    pub fn of_plan(problem: &Problem, lists: &[List]) -> (Self, Vec<Load>) {
        let mut loads = vec![Load::default(); problem.brokers()];
        let mut standing = Self::default();
        standing.scores[Goal::Moves] = problem.dictated_moves;
        let mut scratch = vec![[0; 2]; problem.brokers()];
        for topic in &problem.topics {
            standing.scores[Goal::Topics] +=
                topic_costs(problem, &lists[topic.clone()], &mut scratch).iter().sum::<i64>();
            for partition in topic.clone() {
                standing = standing + Self::of_list(problem, partition, &lists[partition]);
                for (place, &broker) in lists[partition].iter().enumerate() {
                    let load = &mut loads[usize::from(broker)];
                    *load = load.plus(Load::of(problem, partition, place == 0), 1);
                }
            }
        }
        let of_brokers =
            loads.iter().enumerate().map(|(broker, &load)| Self::of_load(problem, broker, load));
        (of_brokers.fold(standing, ops::Add::add), loads)
    }

    pub fn is_over_budget(&self, problem: &Problem) -> bool {
        self.copying.replicas > problem.budget.replicas || self.copying.bytes > problem.budget.bytes
    }

    pub fn is_allowed(&self, problem: &Problem) -> bool {
        self.misled == 0 && self.overfill == 0 && !self.is_over_budget(problem)
    }

    /// Any value of `moves` up to `tie` counts as `tie`, which leaves the choice to later goals.
    #[inline]
    pub fn rank(&self, problem: &Problem, goals: &[Goal], tie: i64) -> Rank {
        let mut rank = Rank::default();
        rank[..LIMITS].copy_from_slice(&[
            self.is_over_budget(problem).into(),
            self.misled,
            self.overfill,
        ]);
        for (slot, &goal) in rank[LIMITS..].iter_mut().zip(goals) {
            *slot =
                if goal == Goal::Moves { self.scores[goal].max(tie) } else { self.scores[goal] };
        }
        rank[LIMITS + Goal::COUNT] = self.scores[Goal::Moves];
        rank
    }

    #[inline]
    fn combine(self, other: Self, sign: i64, scores: Scores) -> Self {
        let copying = Copying {
            replicas: self.copying.replicas + sign * other.copying.replicas,
            bytes: self.copying.bytes + sign * other.copying.bytes,
        };
        Self {
            misled: self.misled + sign * other.misled,
            overfill: self.overfill + sign * other.overfill,
            copying,
            scores,
        }
    }
}

impl ops::Add for Standing {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.combine(other, 1, self.scores + other.scores)
    }
}

impl ops::Sub for Standing {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.combine(other, -1, self.scores - other.scores)
    }
}

/// What one topic's replicas, and its leaders, add to `topics`. `scratch` is all zeros, before and after.
pub fn topic_costs(problem: &Problem, lists: &[List], scratch: &mut [[i64; 2]]) -> [i64; 2] {
    let mut costs = [0; 2];
    for list in lists {
        for (kind, broker) in
            list.iter().map(|&broker| (0, usize::from(broker))).chain([(1, list[0].into())])
        {
            costs[kind] +=
                problem.objective.inverse_weights[broker] * (2 * scratch[broker][kind] + 1);
            scratch[broker][kind] += 1;
        }
    }
    lists.iter().flatten().for_each(|&broker| scratch[usize::from(broker)] = [0; 2]);
    costs
}
