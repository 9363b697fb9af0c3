//! Solves each topic alone, as if brokers had no limits. That is most of a goal's work, and leaves
//! the whole network only the brokers' totals to correct.
//!
//! A topic is copied into a small flow of its own, which stays in the processor's cache and lets two
//! threads each take half of the topics.

use std::{mem::take, ops::Range};

use super::network::{Choice, ConvexArcs, LeaderFlow, Node, OpenPartition, ROOT, Subnetwork};
use crate::{optimise::Cancellation, parallel};

/// The parts of the network that change when a run of topics is solved.
struct Topics<'t> {
    nodes: &'t mut [Node],
    open: &'t mut [OpenPartition],
    inbound: &'t mut [u32],
}

impl Topics<'_> {
    /// Splits off the slices of `topics`, which must come first.
    fn split_off(&mut self, flow: &LeaderFlow, topics: Range<usize>) -> Self {
        fn front<'t, T>(items: &mut &'t mut [T], count: usize) -> &'t mut [T] {
            items.split_off_mut(..count).expect("the topics are in the network")
        }
        let total = |ranges: &[Range<usize>]| ranges[topics.clone()].iter().map(Range::len).sum();
        let open = front(&mut self.open, total(&flow.topic_open));
        let choices = open.first().zip(open.last()).map_or(0, |(a, z)| z.end - a.first);
        Self {
            nodes: front(&mut self.nodes, total(&flow.topic_nodes)),
            inbound: front(&mut self.inbound, choices as usize),
            open,
        }
    }
}

impl LeaderFlow<'_> {
    /// Leaves every partition on its cheapest choice, and any excess on the brokers.
    pub(super) fn solve_each_topic(&mut self, cancel: &Cancellation) {
        let (mut nodes, mut open, mut inbound) =
            (take(&mut self.nodes), take(&mut self.open), take(&mut self.inbound));
        let (outer, topic_nodes) = nodes.split_at_mut(1 + self.problem.brokers());
        let mut rest = Topics { nodes: topic_nodes, open: &mut open, inbound: &mut inbound };
        let halves =
            self.problem.topic_halves().map(|half| (rest.split_off(self, half.clone()), half));
        parallel::each(self.problem.partitions.len(), halves, |(mut rest, topics)| {
            let mut alone = Self::empty(self.problem);
            alone.convex_arcs = self.convex_arcs;
            for topic in topics {
                alone.solve_copy(self, topic, rest.split_off(self, topic..topic + 1), cancel);
            }
        });
        for broker in &mut outer[1..] {
            // Brokers are no longer leaves, so no choice names them.
            (broker.excess, broker.first, broker.end) = (-broker.flow, 0, 0);
        }
        topic_nodes.iter().for_each(|node| outer[node.parent as usize].excess += node.flow);
        (self.nodes, self.open, self.inbound) = (nodes, open, inbound);
    }

    /// Copies a topic of `whole` into this flow, solves it, and writes the result back to `own`.
    fn solve_copy(&mut self, whole: &Self, topic: usize, own: Topics, cancel: &Cancellation) {
        let outer = 1 + self.problem.brokers();
        // How many of each come before the topic's in the whole network.
        let nodes_before = whole.topic_nodes[topic].start - outer;
        let open_before = whole.topic_open[topic].start as u32;
        let choices_before = own.open.first().map_or(0, |open| open.first);

        self.nodes.truncate(outer);
        self.nodes[ROOT] = Node::default();
        self.nodes.extend_from_slice(own.nodes);
        let bands = whole.topic_bands.get(nodes_before..nodes_before + own.nodes.len());
        bands.unwrap_or_default().clone_into(&mut self.topic_bands);
        self.open.clear();
        self.open.extend(own.open.iter().map(|open| OpenPartition {
            partition: open.partition,
            first: open.first - choices_before,
            end: open.end - choices_before,
            chosen: open.chosen - choices_before,
        }));
        self.choices.clear();
        let choices = &whole.choices[choices_before as usize..][..own.inbound.len()];
        self.choices.extend(choices.iter().map(|choice| Choice {
            leaf: choice.leaf - nodes_before as u32,
            owner: choice.owner - open_before,
            cost: choice.cost,
        }));

        self.solve_as_one_topic(whole.problem.topics[topic].len(), cancel);

        for (node, solved) in own.nodes.iter_mut().zip(&self.nodes[outer..]) {
            *node = Node {
                potential: solved.potential - self.nodes[ROOT].potential,
                first: solved.first + choices_before,
                end: solved.end + choices_before,
                ..*solved
            };
        }
        for (open, solved) in own.open.iter_mut().zip(&self.open) {
            open.chosen = solved.chosen + choices_before;
        }
        for (choice, solved) in own.inbound.iter_mut().zip(&self.inbound) {
            *choice = solved + choices_before;
        }
    }

    fn solve_as_one_topic(&mut self, partitions: usize, cancel: &Cancellation) {
        let nodes = 1 + self.problem.brokers()..self.nodes.len();
        self.topic_nodes.clear();
        self.topic_nodes.push(nodes.clone());
        if self.convex_arcs == ConvexArcs::Topics {
            let level = self.water_level(nodes.clone(), partitions);
            self.nodes[nodes.clone()].iter_mut().for_each(|node| node.potential = level);
        }
        let part = Subnetwork { nodes, open: 0..self.open.len(), is_topic: true };
        self.index_inbound(part.nodes.clone());
        self.take_cheapest_choices(&part);
        self.solve(&part, cancel);
    }
}
