//! The ways that one leadership can move through the tree, and the slack of each: what it costs
//! beyond what the prices give back. A step with no slack is *tight*.

use std::ops::Range;

use super::tree::{Node, ROOT, Scope, Tree};

#[derive(Clone, Copy)]
pub enum Step {
    Up,
    /// Back down to a child.
    Down,
    /// A partition switches to the choice with this index.
    Switch(u32),
}

impl Tree<'_> {
    #[inline]
    pub(super) fn parent(&self, scope: &Scope, node: usize) -> usize {
        if scope.is_topic { ROOT } else { self.nodes[node].parent as usize }
    }

    #[inline]
    pub(super) fn paid(&self, choice: u32) -> i64 {
        let choice = self.choices[choice as usize];
        (choice.cost >> self.coarseness) + self.nodes[choice.leaf as usize].price
    }

    #[inline]
    pub(super) fn take(&mut self, from: usize, to: usize, step: Step) {
        match step {
            Step::Up => self.nodes[from].flow += 1,
            Step::Down => self.nodes[to].flow -= 1,
            Step::Switch(choice) => {
                self.ballots[self.choices[choice as usize].ballot as usize].chosen = choice
            }
        }
        self.nodes[from].excess -= 1;
        self.nodes[to].excess += 1;
    }

    /// The slack of changing the flow from `child` to `parent` by 1 or -1, if its limits allow that.
    #[inline]
    pub(super) fn arc_slack(&self, child: usize, parent: usize, change: i32) -> Option<i64> {
        let Node { flow, least, most, price, .. } = self.nodes[child];
        (least..=most).contains(&(flow + change)).then(|| {
            let unit = flow.min(flow + change).into();
            let cost = self.curve(child).map_or(0, |curve| curve.marginal(unit) >> self.coarseness);
            i64::from(change) * (cost + self.nodes[parent].price - price)
        })
    }

    /// Whether the scope has both slots and brokers.
    #[inline]
    pub(super) fn spans_topics(&self, scope: &Scope) -> bool {
        self.has_slots() && !scope.is_topic
    }

    #[inline]
    pub(super) fn is_leaf(&self, node: usize) -> bool {
        node != ROOT && self.has_slots() == self.is_slot(node)
    }

    #[inline]
    pub(super) fn children(&self, scope: &Scope, node: usize) -> Range<usize> {
        match node {
            ROOT if scope.is_topic => scope.nodes.clone(),
            ROOT => 1..1 + self.problem.brokers(),
            _ => 0..0,
        }
    }

    /// The choices that name a leaf.
    #[inline]
    pub(super) fn choices_at(&self, leaf: usize) -> &[u32] {
        &self.inbound[self.nodes[leaf].first as usize..self.nodes[leaf].end as usize]
    }

    /// Where a partition's leadership is now, and the slack of bringing it to `choice`.
    #[inline]
    pub(super) fn switch_to(&self, choice: u32) -> Option<(usize, i64)> {
        let chosen = self.ballots[self.choices[choice as usize].ballot as usize].chosen;
        (chosen != choice).then(|| {
            (self.choices[chosen as usize].leaf as usize, self.paid(choice) - self.paid(chosen))
        })
    }
}
