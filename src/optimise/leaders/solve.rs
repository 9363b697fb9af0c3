//! Min-cost flow on the leader tree, by the primal-dual method.
//!
//! Every choice and every arc's flow is always the cheapest at the current prices; what is wrong
//! shows as an excess on some nodes and a shortage on others. Units move along *tight* steps (those
//! whose cost the prices give back exactly) from excess to shortage. When no shortage can be
//! reached, prices rise on all that can. With no excess left, the flow is optimal.
//!
//! Convex costs can need one price rise for each unit. So when rises pile up, costs are rounded
//! coarsely, and then refined one bit at a time.

use super::tree::{Ballot, Node, ROOT, Scope, Tree};
use crate::optimise::Watch;

const RISES_BEFORE_COARSENING: usize = 24;
const COARSENING_BITS: u32 = 3;

/// A way for one unit to leave a node.
#[derive(Clone, Copy)]
enum Step {
    Up,
    /// Back down to a child.
    Down,
    /// A partition switches to the choice with this index.
    Switch(u32),
}

enum Reach {
    /// A shortage is at or before this label.
    Shortage(u32),
    /// The least slack of a step out of the labelled nodes.
    Closed(i64),
}

impl Tree<'_> {
    pub(super) fn solve(&mut self, scope: &Scope, watch: &Watch) {
        self.conform(scope);
        while !self.clear_excess(scope, RISES_BEFORE_COARSENING, watch) {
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

    #[inline]
    fn parent(&self, scope: &Scope, node: usize) -> usize {
        if scope.is_topic { ROOT } else { self.nodes[node].parent as usize }
    }

    #[inline]
    fn paid(&self, choice: u32) -> i64 {
        let choice = self.choices[choice as usize];
        (choice.cost >> self.coarseness) + self.nodes[choice.leaf as usize].price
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

    #[inline]
    fn take(&mut self, from: usize, to: usize, step: Step) {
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
    fn arc_slack(&self, child: usize, parent: usize, change: i32) -> Option<i64> {
        let Node { flow, least, most, price, .. } = self.nodes[child];
        (least..=most).contains(&(flow + change)).then(|| {
            let unit = flow.min(flow + change).into();
            let cost = self.curve(child).map_or(0, |curve| curve.marginal(unit) >> self.coarseness);
            i64::from(change) * (cost + self.nodes[parent].price - price)
        })
    }

    /// Positions for [`Self::steps`]: the node's inbound entries, then one for the arc above it.
    #[inline]
    fn positions(&self, scope: &Scope, node: usize) -> std::ops::Range<u32> {
        match node {
            ROOT if scope.is_topic => scope.nodes.start as u32..scope.nodes.end as u32,
            _ => self.nodes[node].first..self.nodes[node].end + u32::from(node != ROOT),
        }
    }

    /// Offers `visit` each step at one position, with its far end and slack, until it accepts one.
    #[inline]
    fn steps(
        &self,
        scope: &Scope,
        node: usize,
        position: u32,
        mut visit: impl FnMut(usize, i64) -> bool,
    ) -> Option<(usize, Step)> {
        let is_topic_root = node == ROOT && scope.is_topic;
        if !is_topic_root && position == self.nodes[node].end {
            let parent = self.parent(scope, node);
            return visit(parent, self.arc_slack(node, parent, 1)?).then_some((parent, Step::Up));
        }
        let entry = if is_topic_root { position } else { self.inbound[position as usize] };
        if node == ROOT || self.has_slots() != self.is_slot(node) {
            let child = entry as usize;
            return visit(child, self.arc_slack(child, node, -1)?).then_some((child, Step::Down));
        }
        let ballot = self.ballots[self.choices[entry as usize].ballot as usize];
        if ballot.chosen != entry {
            return None;
        }
        let paid = self.paid(entry);
        (ballot.first..ballot.end).filter(|&other| other != entry).find_map(|other| {
            let leaf = self.choices[other as usize].leaf as usize;
            visit(leaf, self.paid(other) - paid).then_some((leaf, Step::Switch(other)))
        })
    }

    /// Returns false if `rises` price rises were not enough.
    fn clear_excess(&mut self, scope: &Scope, mut rises: usize, watch: &Watch) -> bool {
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
            match self.label(scope, &sources) {
                Reach::Shortage(deepest) => {
                    for &source in &sources {
                        while self.nodes[source].excess > 0 && self.send(scope, source, deepest) {}
                    }
                }
                Reach::Closed(_) if rises == 0 => return false,
                Reach::Closed(slack) => {
                    assert!(
                        slack < i64::MAX,
                        "the last goal's flow still fits, so a way out exists"
                    );
                    self.queue.iter().for_each(|&node| self.nodes[node as usize].price += slack);
                    (rises, is_fresh) = (rises - 1, true);
                }
            }
        }
    }

    /// Does the bulk of the work in passes that read memory in order: a partition switches whenever
    /// that is tight and takes a unit to a broker with less excess.
    fn diffuse(&mut self, scope: &Scope) {
        let through_slots = self.has_slots() && !scope.is_topic;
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

    /// Labels nodes by their distance in tight steps from the sources, and leaves them in the queue.
    fn label(&mut self, scope: &Scope, sources: &[usize]) -> Reach {
        let base = self.last_label + 1;
        let mut queue = std::mem::take(&mut self.queue);
        queue.clear();
        let mut unplaced = 0;
        for &source in sources {
            (self.nodes[source].label, self.nodes[source].cursor) =
                (base, self.positions(scope, source).start);
            unplaced += self.nodes[source].excess;
            queue.push(source as u32);
        }
        self.last_label = base;
        let (mut next, mut enough, mut deepest) = (0, usize::MAX, None);
        let mut found = smallvec::SmallVec::<[usize; 32]>::new();
        while next < queue.len().min(enough) && unplaced > 0 {
            let node = queue[next] as usize;
            next += 1;
            let label = self.nodes[node].label + 1;
            for position in self.positions(scope, node) {
                self.steps(scope, node, position, |to, slack| {
                    if slack == 0 && self.nodes[to].label < base {
                        found.push(to);
                    }
                    false
                });
            }
            for to in found.drain(..) {
                if self.nodes[to].label >= base {
                    continue;
                }
                (self.nodes[to].label, self.nodes[to].cursor) =
                    (label, self.positions(scope, to).start);
                self.last_label = label;
                queue.push(to as u32);
                if self.nodes[to].excess < 0 {
                    unplaced += self.nodes[to].excess;
                    // Looking as far again finds more shortages for little more than this one cost.
                    enough = enough.min(2 * queue.len() + 64);
                    deepest = Some(label);
                }
            }
        }
        self.queue = queue;
        deepest.map_or_else(|| Reach::Closed(self.least_slack_out(scope, base)), Reach::Shortage)
    }

    fn least_slack_out(&self, scope: &Scope, base: u32) -> i64 {
        let mut least = i64::MAX;
        for node in self.queue.iter().map(|&node| node as usize) {
            for position in self.positions(scope, node) {
                self.steps(scope, node, position, |to, slack| {
                    if self.nodes[to].label < base {
                        least = least.min(slack);
                    }
                    false
                });
            }
            // Slacks are whole numbers, so nothing can beat 1.
            if least == 1 {
                break;
            }
        }
        least
    }

    /// Moves one unit from `source` down the labels to a shortage. Paths can be as long as a topic,
    /// so this keeps its own stack.
    fn send(&mut self, scope: &Scope, source: usize, deepest: u32) -> bool {
        let mut path = smallvec::SmallVec::<[(usize, Step); 16]>::new();
        let mut node = source;
        while self.nodes[node].excess >= 0 {
            let next = self.nodes[node].label + 1;
            let end = if next > deepest { 0 } else { self.positions(scope, node).end };
            let mut onward = None;
            while onward.is_none() && self.nodes[node].cursor < end {
                let leads_on = |to: usize, slack| slack == 0 && self.nodes[to].label == next;
                onward = self.steps(scope, node, self.nodes[node].cursor, leads_on);
                self.nodes[node].cursor += u32::from(onward.is_none());
            }
            if let Some((to, step)) = onward {
                path.push((node, step));
                node = to;
            } else {
                self.nodes[node].label = 0;
                let Some((back, _)) = path.pop() else { return false };
                node = back;
            }
        }
        for (from, step) in path.into_iter().rev() {
            self.take(from, node, step);
            node = from;
        }
        true
    }
}
