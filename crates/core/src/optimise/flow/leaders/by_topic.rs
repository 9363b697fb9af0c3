//! Solves each topic alone, as if brokers had no limits. That is most of a goal's work, and leaves the
//! whole network only the brokers' totals to correct.

use super::network::{ConvexArcs, LeaderFlow, Node, ROOT, Subnetwork};
use crate::optimise::Cancellation;

impl LeaderFlow<'_> {
    /// Leaves every partition on its cheapest choice, and any excess on the brokers.
    pub(super) fn solve_each_topic(&mut self, cancel: &Cancellation) {
        let root = self.nodes[ROOT];
        for topic in 0..self.topic_nodes.len() {
            self.solve_topic(topic, cancel);
        }
        self.nodes[ROOT] = root;

        let (outer, topic_nodes) = self.nodes.split_at_mut(1 + self.problem.brokers());
        outer[1..].iter_mut().for_each(|broker| broker.excess = -broker.flow);
        topic_nodes.iter().for_each(|node| outer[node.parent as usize].excess += node.flow);
    }

    fn solve_topic(&mut self, topic: usize, cancel: &Cancellation) {
        let nodes = self.topic_nodes[topic].clone();
        self.nodes[ROOT] = Node::default();
        if self.convex_arcs == ConvexArcs::Topics {
            let level = self.water_level(nodes.clone(), self.problem.topics[topic].len());
            self.nodes[nodes.clone()].iter_mut().for_each(|node| node.potential = level);
        }
        let part = Subnetwork { nodes, open: self.topic_open[topic].clone(), is_topic: true };
        self.take_cheapest_choices(&part);
        self.solve(&part, cancel);
        // All topics share the root, so its potential must end at zero.
        let offset = self.nodes[ROOT].potential;
        self.nodes[part.nodes].iter_mut().for_each(|node| node.potential -= offset);
    }
}
