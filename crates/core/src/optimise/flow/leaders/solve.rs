//! Min-cost flow on the leader network, by the primal-dual method with cost scaling.
//!
//! Reduced costs stay non-negative, while flow conservation may be violated: some nodes have an
//! excess and others a deficit. Units move from excess to deficit along augmenting paths of tight
//! steps. When no path exists, the potentials of all nodes that can reach a deficit fall. With no
//! excess left, the flow is optimal.
//!
//! Convex costs can need one update of the potentials for each unit. So when updates pile up, costs
//! lose their low bits, and get them back one at a time.

use super::{
    network::{LeaderFlow, OpenPartition, ROOT, Subnetwork},
    steps::Step,
};
use crate::optimise::{Cancellation, tuning::leader_flow::SCALING_STEP};

/// With this many bits dropped, every cost is zero.
const MAX_SCALING_BITS: u32 = 42;

impl LeaderFlow<'_> {
    /// Every partition in `part` must be on its cheapest choice.
    pub(super) fn solve(&mut self, part: &Subnetwork, cancel: &Cancellation) {
        self.take_cheapest_flows(part);
        let max_tries = |flow: &Self| {
            if flow.scaling_bits < MAX_SCALING_BITS { flow.max_tries } else { usize::MAX }
        };
        while !self.clear_excess(part, max_tries(self), cancel) {
            self.rescale(part, self.scaling_bits + SCALING_STEP);
        }
        while self.scaling_bits > 0 {
            self.rescale(part, self.scaling_bits - 1);
            self.clear_excess(part, usize::MAX, cancel);
        }
    }

    fn rescale(&mut self, part: &Subnetwork, scaling_bits: u32) {
        for node in part.nodes.clone().chain([ROOT]) {
            self.nodes[node].potential =
                (self.nodes[node].potential << self.scaling_bits) >> scaling_bits;
        }
        self.scaling_bits = scaling_bits;
        self.take_cheapest_choices(part);
        self.take_cheapest_flows(part);
    }

    /// Switches each partition that has a cheaper choice at the current potentials.
    pub(super) fn take_cheapest_choices(&mut self, part: &Subnetwork) {
        for index in part.open.clone() {
            let OpenPartition { first, end, chosen, .. } = self.open[index];
            let choices = [chosen].into_iter().chain(first..end);
            let best = choices.min_by_key(|&at| self.priced_cost(at)).unwrap_or(chosen);
            if best != chosen {
                self.take(
                    self.choices[chosen as usize].leaf as usize,
                    self.choices[best as usize].leaf as usize,
                    Step::Switch(best),
                );
            }
        }
    }

    /// Makes every arc's flow the cheapest at the current potentials, with the least change.
    fn take_cheapest_flows(&mut self, part: &Subnetwork) {
        // Children come after their parents, so going backwards passes each excess all the way up.
        for node in part.nodes.clone().rev() {
            let parent = self.parent(part, node);
            let (min, max) =
                self.optimal_flows(node, self.nodes[node].potential - self.nodes[parent].potential);
            let child = &mut self.nodes[node];
            let change = (child.flow + child.excess).clamp(min, max) - child.flow;
            child.flow += change;
            child.excess -= change;
            self.nodes[parent].excess += change;
        }
    }

    /// Returns false if an excess remains after `potential_updates` updates.
    fn clear_excess(
        &mut self,
        part: &Subnetwork,
        mut potential_updates: usize,
        cancel: &Cancellation,
    ) -> bool {
        let mut sources: Vec<usize> = Vec::new();
        let mut is_fresh = true;
        loop {
            if std::mem::take(&mut is_fresh) {
                self.push_in_bulk(part);
                sources.clear();
                sources.extend(
                    part.nodes.clone().chain([ROOT]).filter(|&node| self.nodes[node].excess > 0),
                );
            }
            sources.retain(|&node| self.nodes[node].excess > 0);
            if sources.is_empty() || cancel.should_stop() {
                return true;
            }
            if self.label(part, &sources) {
                for &source in &sources {
                    while self.nodes[source].excess > 0 && self.augment(part, source) {}
                }
            } else if potential_updates == 0 {
                return false;
            } else {
                self.lower_potentials(part);
                (potential_updates, is_fresh) = (potential_updates - 1, true);
            }
        }
    }
}
