//! Min-cost flow on the leader tree, by the primal-dual method.
//!
//! Every choice and every arc's flow is always the cheapest at the current prices; what is wrong
//! shows as an excess on some nodes and a shortage on others. Units move along *tight* steps (those
//! whose cost the prices give back exactly) from excess to shortage. When no shortage can be
//! reached, prices fall on all that could reach one. With no excess left, the flow is optimal.
//!
//! Convex costs can need one price change for each unit. So when changes pile up, costs are rounded
//! coarsely, and then refined one bit at a time.

use super::{
    steps::Step,
    tree::{Ballot, ROOT, Scope, Tree},
};
use crate::optimise::Watch;

const COARSENING_BITS: u32 = 3;
const COARSEST: u32 = 42;

impl Tree<'_> {
    pub(super) fn solve(&mut self, scope: &Scope, watch: &Watch) {
        self.conform(scope);
        let patience =
            |tree: &Self| if tree.coarseness < COARSEST { tree.patience } else { usize::MAX };
        while !self.clear_excess(scope, patience(self), watch) {
            self.rescale(scope, self.coarseness + COARSENING_BITS);
        }
        while self.coarseness > 0 {
            self.rescale(scope, self.coarseness - 1);
            self.clear_excess(scope, usize::MAX, watch);
        }
    }

    fn rescale(&mut self, scope: &Scope, coarseness: u32) {
        for node in scope.nodes.clone().chain([ROOT]) {
            self.nodes[node].price = (self.nodes[node].price << self.coarseness) >> coarseness;
        }
        self.coarseness = coarseness;
        self.conform(scope);
    }

    /// Makes every choice and flow the cheapest at today's prices, with as little change as can be.
    fn conform(&mut self, scope: &Scope) {
        for index in scope.ballots.clone() {
            let Ballot { first, end, chosen, .. } = self.ballots[index];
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
        for node in scope.nodes.clone().rev() {
            let parent = self.parent(scope, node);
            let (least, most) =
                self.wanted(node, self.nodes[node].price - self.nodes[parent].price);
            let child = &mut self.nodes[node];
            let change = (child.flow + child.excess).clamp(least, most) - child.flow;
            child.flow += change;
            child.excess -= change;
            self.nodes[parent].excess += change;
        }
    }

    /// Returns false if so many `repricings` were not enough.
    fn clear_excess(&mut self, scope: &Scope, mut repricings: usize, watch: &Watch) -> bool {
        let mut sources: Vec<usize> = Vec::new();
        let mut is_fresh = true;
        loop {
            if std::mem::take(&mut is_fresh) {
                self.diffuse(scope);
                sources.clear();
                sources.extend(
                    scope.nodes.clone().chain([ROOT]).filter(|&node| self.nodes[node].excess > 0),
                );
            }
            sources.retain(|&node| self.nodes[node].excess > 0);
            if sources.is_empty() || watch.should_stop() {
                return true;
            }
            if self.label(scope, &sources) {
                for &source in &sources {
                    while self.nodes[source].excess > 0 && self.send(scope, source) {}
                }
            } else if repricings == 0 {
                return false;
            } else {
                self.cheapen_labelled(scope);
                (repricings, is_fresh) = (repricings - 1, true);
            }
        }
    }

    /// Does the bulk of the work in passes that read memory in order: a partition switches whenever
    /// that is tight and takes a unit to a broker with less excess.
    fn diffuse(&mut self, scope: &Scope) {
        let through_slots = self.spans_topics(scope);
        let tops = if through_slots { 1..1 + self.problem.brokers() } else { scope.nodes.clone() };
        let worthwhile = 4 + scope.ballots.len() as i32 / 2000;
        while self.nodes[tops.clone()].iter().map(|node| node.excess.max(0)).sum::<i32>()
            > worthwhile
        {
            let mut switched = 0;
            for ballot in scope.ballots.clone() {
                switched += i32::from(self.switch_downhill(ballot, through_slots));
            }
            if switched <= worthwhile {
                break;
            }
        }
    }

    #[inline]
    fn switch_downhill(&mut self, ballot: usize, through_slots: bool) -> bool {
        let Ballot { first, end, chosen, .. } = self.ballots[ballot];
        let top = |leaf: usize| if through_slots { self.nodes[leaf].parent as usize } else { leaf };
        let is_tight = |leaf: usize, change| {
            !through_slots || self.arc_slack(leaf, top(leaf), change) == Some(0)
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
        if through_slots {
            self.take(top(from), from, Step::Down);
            self.take(to, to_top, Step::Up);
        }
        self.take(from, to, Step::Switch(other));
        true
    }
}
