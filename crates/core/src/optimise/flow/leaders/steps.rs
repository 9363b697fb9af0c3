//! The steps of the residual graph, and their reduced costs.

use std::ops::Range;

use super::network::{LeaderFlow, Node, ROOT, Subnetwork};

#[derive(Clone, Copy)]
pub enum Step {
    Up,
    /// Back down to a child.
    Down,
    /// A partition switches to the choice with this index.
    Switch(u32),
}

impl LeaderFlow<'_> {
    #[inline]
    pub(super) fn parent(&self, part: &Subnetwork, node: usize) -> usize {
        if part.is_topic { ROOT } else { self.nodes[node].parent as usize }
    }

    #[inline]
    pub(super) fn priced_cost(&self, choice: u32) -> i64 {
        let choice = self.choices[choice as usize];
        (choice.cost >> self.scaling_bits) + self.nodes[choice.leaf as usize].potential
    }

    #[inline]
    pub(super) fn take(&mut self, from: usize, to: usize, step: Step) {
        match step {
            Step::Up => self.nodes[from].flow += 1,
            Step::Down => self.nodes[to].flow -= 1,
            Step::Switch(choice) => {
                self.open[self.choices[choice as usize].owner as usize].chosen = choice
            }
        }
        self.nodes[from].excess -= 1;
        self.nodes[to].excess += 1;
    }

    /// Whether the limits let the flow from `child` to `parent` change by 1 or -1, and the reduced
    /// cost.
    #[inline(always)]
    fn arc(&self, child: usize, parent: usize, change: i32) -> (bool, i64) {
        let Node { flow, min, max, potential, .. } = self.nodes[child];
        let unit = flow.min(flow + change).into();
        let cost = self.curve(child).map_or(0, |curve| curve.marginal(unit) >> self.scaling_bits);
        let reduced_cost = i64::from(change) * (cost + self.nodes[parent].potential - potential);
        ((min <= flow + change) & (flow + change <= max), reduced_cost)
    }

    #[inline]
    pub(super) fn arc_reduced_cost(&self, child: usize, parent: usize, change: i32) -> Option<i64> {
        let (is_allowed, reduced_cost) = self.arc(child, parent, change);
        is_allowed.then_some(reduced_cost)
    }

    /// Whether that change is allowed, and has no reduced cost.
    #[inline(always)]
    pub(super) fn is_tight(&self, child: usize, parent: usize, change: i32) -> bool {
        let (is_allowed, reduced_cost) = self.arc(child, parent, change);
        is_allowed & (reduced_cost == 0)
    }

    /// Whether the part has both topic nodes and brokers.
    #[inline]
    pub(super) fn spans_topics(&self, part: &Subnetwork) -> bool {
        self.has_topic_nodes() && !part.is_topic
    }

    #[inline]
    pub(super) fn is_leaf(&self, node: usize) -> bool {
        node != ROOT && self.has_topic_nodes() == self.is_topic_node(node)
    }

    #[inline]
    pub(super) fn children(&self, part: &Subnetwork, node: usize) -> Range<usize> {
        match node {
            ROOT if part.is_topic => part.nodes.clone(),
            ROOT => 1..1 + self.problem.brokers(),
            _ => 0..0,
        }
    }

    /// The choices that name a leaf.
    #[inline]
    pub(super) fn choices_at(&self, leaf: usize) -> &[u32] {
        &self.inbound[self.nodes[leaf].first as usize..self.nodes[leaf].end as usize]
    }

    /// The leaf that the partition of `choice` has chosen, and the reduced cost of switching to
    /// `choice`.
    #[inline]
    pub(super) fn switch_to(&self, choice: u32) -> (usize, i64) {
        let chosen = self.open[self.choices[choice as usize].owner as usize].chosen;
        (
            self.choices[chosen as usize].leaf as usize,
            self.priced_cost(choice) - self.priced_cost(chosen),
        )
    }
}
