//! Min-cost flow on the leader network, by the primal-dual method with cost scaling.
//!
//! Every choice and every arc's flow is always the cheapest at the current potentials, so what is
//! wrong shows as an excess on some nodes and a shortage on others. Units move along tight steps
//! from excess to shortage. When no shortage can be reached, potentials fall on all nodes that could
//! reach one. With no excess left, the flow is optimal.
//!
//! Convex costs can need one update of the potentials for each unit. So when updates pile up, costs
//! lose their low bits, and get them back one at a time.

use super::{
    network::{LeaderFlow, OpenPartition, ROOT, Subnetwork},
    steps::Step,
};
use crate::optimise::{
    Cancellation,
    tuning::leader_flow::{BULK_MIN_UNITS, BULK_PARTITIONS_PER_UNIT, SCALING_STEP},
};

/// With this many bits dropped, every cost is zero.
const MAX_SCALING_BITS: u32 = 42;

impl LeaderFlow<'_> {
    pub(super) fn solve(&mut self, part: &Subnetwork, cancel: &Cancellation) {
        self.restore_optimality(part);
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
        self.restore_optimality(part);
    }

    /// Makes every choice and flow the cheapest at today's potentials, with as little change as can be.
    fn restore_optimality(&mut self, part: &Subnetwork) {
        for index in part.open.clone() {
            let OpenPartition { first, end, chosen, .. } = self.open[index];
            let best = (first..end)
                .fold(chosen, |best, at| if self.paid(at) < self.paid(best) { at } else { best });
            if best != chosen {
                self.take(
                    self.choices[chosen as usize].leaf as usize,
                    self.choices[best as usize].leaf as usize,
                    Step::Switch(best),
                );
            }
        }
        // Children come after their parents, so going backwards passes each excess all the way up.
        for node in part.nodes.clone().rev() {
            let parent = self.parent(part, node);
            let (min, max) =
                self.wanted(node, self.nodes[node].potential - self.nodes[parent].potential);
            let child = &mut self.nodes[node];
            let change = (child.flow + child.excess).clamp(min, max) - child.flow;
            child.flow += change;
            child.excess -= change;
            self.nodes[parent].excess += change;
        }
    }

    /// Returns false if so many `potential_updates` were not enough.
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
                    while self.nodes[source].excess > 0 && self.send(part, source) {}
                }
            } else if potential_updates == 0 {
                return false;
            } else {
                self.lower_potentials(part);
                (potential_updates, is_fresh) = (potential_updates - 1, true);
            }
        }
    }

    /// Does the bulk of the work in passes that read memory in order: a partition switches whenever
    /// that is tight and takes a unit to a broker with less excess.
    fn push_in_bulk(&mut self, part: &Subnetwork) {
        let through_topic = self.spans_topics(part);
        let tops = if through_topic { 1..1 + self.problem.brokers() } else { part.nodes.clone() };
        let worthwhile = BULK_MIN_UNITS + part.open.len() as i32 / BULK_PARTITIONS_PER_UNIT;
        while self.nodes[tops.clone()].iter().map(|node| node.excess.max(0)).sum::<i32>()
            > worthwhile
        {
            let mut switched = 0;
            for owner in part.open.clone() {
                switched += i32::from(self.switch_downhill(owner, through_topic));
            }
            if switched <= worthwhile {
                break;
            }
        }
    }

    #[inline]
    fn switch_downhill(&mut self, owner: usize, through_topic: bool) -> bool {
        let OpenPartition { first, end, chosen, .. } = self.open[owner];
        let top = |leaf: usize| if through_topic { self.nodes[leaf].parent as usize } else { leaf };
        let is_tight = |leaf: usize, change| {
            !through_topic || self.arc_reduced_cost(leaf, top(leaf), change) == Some(0)
        };
        let from = self.choices[chosen as usize].leaf as usize;
        let (mut best, mut to_beat) = (None, self.nodes[top(from)].excess - 1);
        for other in first..end {
            let to = self.choices[other as usize].leaf as usize;
            let excess = self.nodes[top(to)].excess;
            if excess < to_beat && self.paid(other) == self.paid(chosen) && is_tight(to, 1) {
                (best, to_beat) = (Some((other, to, top(to))), excess);
            }
        }
        let Some((other, to, to_top)) = best.filter(|_| is_tight(from, -1)) else { return false };
        if through_topic {
            self.take(top(from), from, Step::Down);
            self.take(to, to_top, Step::Up);
        }
        self.take(from, to, Step::Switch(other));
        true
    }
}
