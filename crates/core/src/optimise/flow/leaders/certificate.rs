//! Keeps each goal's potentials, as a certificate for the verifier.

use super::network::{LeaderFlow, ROOT};
use crate::{model::goal::Goal, problem::LeaderTier};

impl LeaderFlow<'_> {
    /// Records a certificate tier for each goal from here on. Tiers are large, so this is off by
    /// default.
    pub fn certified(mut self) -> Self {
        self.tiers = Some(Vec::new());
        self
    }

    pub(super) fn record_tier(&mut self, goal: Goal) {
        let Some(mut tiers) = self.tiers.take() else { return };
        let potential = |node: usize| self.nodes[node].potential - self.nodes[ROOT].potential;
        let of_topic = |nodes: &std::ops::Range<usize>| {
            nodes.clone().map(|node| (self.broker_of(node), potential(node))).collect()
        };
        tiers.push(LeaderTier {
            goal,
            potentials: (1..=self.problem.brokers()).map(potential).collect(),
            topic_potentials: self.topic_nodes.iter().map(of_topic).collect(),
        });
        self.tiers = Some(tiers);
    }
}
