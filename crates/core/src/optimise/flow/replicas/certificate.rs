//! Writes a finished replica flow's potentials as a certificate for the verifier.

use itertools::Itertools;

use super::ReplicaFlow;
use crate::{
    model::goal::Goal,
    problem::{Certificate, ReplicaTier},
};

impl ReplicaFlow<'_> {
    /// The flow must have no anchors, and must have run to its end.
    pub fn certificate(&self) -> Certificate {
        let brokers = 0..self.problem.brokers();
        let mut parts = self.goals.splitn(2, |&goal| goal == Goal::Replicas);
        let alone = |&goal: &Goal| ReplicaTier {
            weights: vec![(goal, 1)],
            potentials: vec![0; brokers.len()],
        };
        let mut tiers = parts.next().unwrap_or_default().iter().map(alone).collect_vec();
        let Some(soft) = parts.next() else { return Certificate::Replicas(tiers) };

        let scale = self.groups.len() as i64;
        let levels = self.group_levels(scale);
        tiers.push(ReplicaTier {
            weights: vec![(Goal::Replicas, scale)],
            potentials: brokers.clone().map(|broker| levels[self.group_of[broker]]).collect(),
        });
        let weight = |goal| if goal == Goal::Racks { self.soft.violation } else { self.soft.copy };
        let relative = |b: usize| self.potentials[b] - self.groups[self.group_of[b]].potential;
        tiers.extend((!soft.is_empty()).then(|| ReplicaTier {
            weights: soft.iter().map(|&goal| (goal, weight(goal))).collect(),
            potentials: brokers.map(relative).collect(),
        }));
        Certificate::Replicas(tiers)
    }

    /// By group: its water level, times `scale`. Two groups can have the same level, and the fuller
    /// must still be strictly more expensive. The scale leaves room for that between two whole
    /// levels.
    fn group_levels(&self, scale: i64) -> Vec<i64> {
        let curves = &self.curves;
        let mut levels = vec![0; self.groups.len()];
        let lowest = curves.iter().map(|curve| curve.marginal(0)).min().unwrap_or(0);
        let mut next = scale * (lowest - 1);
        for group in (0..levels.len()).sorted_by_key(|&group| self.groups[group].fullness) {
            let members = self.groups[group].brokers.iter().map(|&broker| usize::from(broker));
            let last_units = members
                .filter(|&broker| self.counts[broker] > self.limits[broker].low)
                .map(|broker| scale * curves[broker].marginal(self.counts[broker] - 1));
            levels[group] = last_units.fold(next, i64::max);
            next = levels[group] + 1;
        }
        levels
    }
}
