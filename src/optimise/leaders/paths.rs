//! Finds tight paths from excess to shortage.
//!
//! Labels spread backwards from the shortages, and units then run down the labels. Following a
//! broker to its slots would jump all over memory, so topics are read in turn instead: each takes
//! the brokers' labels as they stand, and may lower some. Passing through a broker adds far more to
//! a label than a step inside a topic, so one round uses a topic's long chains as well as its short.

use smallvec::SmallVec;

use super::{
    steps::Step,
    tree::{ROOT, Scope, Tree},
};

const UNLABELLED: u32 = u32::MAX;

/// More than the steps of any path inside a topic.
const WITHIN_TOPIC: u32 = 0xffff;

/// Reading topics stops once every excess has this many times as many ways out as it needs.
const SPARE_EXITS: usize = 3;

impl Tree<'_> {
    /// Whether some source can reach a shortage. If not, the labelled nodes are all that can.
    pub(super) fn label(&mut self, scope: &Scope, sources: &[usize]) -> bool {
        let outer =
            if self.spans_topics(scope) { self.children(scope, ROOT) } else { scope.nodes.clone() };
        self.queue.clear();
        for node in outer.chain([ROOT]) {
            let is_short = self.nodes[node].excess < 0;
            (self.nodes[node].label, self.nodes[node].cursor) =
                (if is_short { 0 } else { UNLABELLED }, 0);
            self.queue.extend(is_short.then_some(node as u32));
        }
        self.spread_labels(scope, sources.len());
        if self.spans_topics(scope) {
            self.label_through_topics(scope, sources);
        }
        sources.iter().any(|&source| self.nodes[source].label != UNLABELLED)
    }

    /// Labels what reaches the queued nodes without going up from a slot to a broker or back, until
    /// `sources` nodes with an excess have been labelled.
    fn spread_labels(&mut self, scope: &Scope, mut sources: usize) {
        let mut queue = std::mem::take(&mut self.queue);
        let mut next = 0;
        while next < queue.len() && sources > 0 {
            let node = queue[next] as usize;
            next += 1;
            let label = self.nodes[node].label + 1;
            let mut reach = |tree: &mut Self, from: usize| {
                if label < tree.nodes[from].label {
                    sources -= usize::from(
                        tree.nodes[from].label == UNLABELLED && tree.nodes[from].excess > 0,
                    );
                    tree.nodes[from].label = label;
                    queue.push(from as u32);
                }
            };
            for child in self.children(scope, node) {
                if self.arc_slack(child, node, 1) == Some(0) {
                    reach(self, child);
                }
            }
            if node != ROOT
                && self.parent(scope, node) == ROOT
                && self.arc_slack(node, ROOT, -1) == Some(0)
            {
                reach(self, ROOT);
            }
            for position in self.nodes[node].first..self.nodes[node].end {
                if let Some((from, 0)) = self.switch_to(self.inbound[position as usize]) {
                    reach(self, from);
                }
            }
        }
        queue.clear();
        self.queue = queue;
    }

    fn label_through_topics(&mut self, scope: &Scope, sources: &[usize]) {
        self.exits.iter_mut().for_each(Vec::clear);
        let (topics, mut seeds) = (self.slots.len(), Vec::new());
        let (mut read, mut last_news) = (0, 0);
        loop {
            if self.label_topic(scope, self.slots[self.next_topic].clone(), &mut seeds) {
                last_news = read;
            }
            self.next_topic = (self.next_topic + 1) % topics;
            read += 1;
            let is_labelled = |&source: &usize| self.nodes[source].label != UNLABELLED;
            let has_plenty = |&source: &usize| match source {
                ROOT => is_labelled(&source),
                _ if self.is_slot(source) => false,
                _ => self.exits[source].len() >= SPARE_EXITS * self.nodes[source].excess as usize,
            };
            let is_enough = match read % topics {
                0 => sources.iter().any(is_labelled),
                _ => read % 256 == 0 && read >= 2 * last_news && sources.iter().all(has_plenty),
            };
            if is_enough || read > last_news + topics {
                return;
            }
        }
    }

    /// Labels one topic's slots, and the brokers that can pass a unit into them. Returns whether a
    /// broker got its first label.
    fn label_topic(
        &mut self,
        scope: &Scope,
        slots: std::ops::Range<usize>,
        seeds: &mut Vec<(u32, u32)>,
    ) -> bool {
        seeds.clear();
        for slot in slots.clone() {
            let broker = self.nodes[slot].parent as usize;
            (self.nodes[slot].label, self.nodes[slot].cursor) = (UNLABELLED, 0);
            if self.nodes[slot].excess < 0 {
                seeds.push((0, slot as u32));
            } else if self.nodes[broker].label != UNLABELLED
                && self.arc_slack(slot, broker, 1) == Some(0)
            {
                seeds.push((self.nodes[broker].label + 1, slot as u32));
            }
        }
        if seeds.is_empty() {
            return false;
        }
        seeds.sort_unstable_by_key(|seed| seed.0 / WITHIN_TOPIC);
        for equals in seeds.chunk_by(|a, b| a.0 / WITHIN_TOPIC == b.0 / WITHIN_TOPIC) {
            for &(label, slot) in equals {
                if label < self.nodes[slot as usize].label {
                    self.nodes[slot as usize].label = label;
                    self.queue.push(slot);
                }
            }
            self.spread_labels(scope, usize::MAX);
        }
        let mut is_news = false;
        for slot in slots {
            let (label, broker) = (self.nodes[slot].label, self.nodes[slot].parent as usize);
            if label < self.nodes[broker].label && self.arc_slack(slot, broker, -1) == Some(0) {
                self.exits[broker].push(slot as u32);
                let through_slot = (label / WITHIN_TOPIC + 1) * WITHIN_TOPIC;
                if through_slot < self.nodes[broker].label {
                    is_news |= self.nodes[broker].label == UNLABELLED;
                    self.nodes[broker].label = through_slot;
                    self.queue.push(broker as u32);
                    self.spread_labels(scope, usize::MAX);
                }
            }
        }
        is_news
    }

    /// Lowers the labelled nodes' prices just enough to make one more step into them tight.
    pub(super) fn cheapen_labelled(&mut self, scope: &Scope) {
        let is_labelled = |node: usize| self.nodes[node].label != UNLABELLED;
        let mut least = i64::MAX;
        for node in scope.nodes.clone() {
            let parent = self.parent(scope, node);
            if is_labelled(node) != is_labelled(parent) {
                least = least.min(
                    self.arc_slack(node, parent, if is_labelled(parent) { 1 } else { -1 })
                        .unwrap_or(least),
                );
            }
            if is_labelled(node) {
                let switches =
                    self.choices_at(node).iter().filter_map(|&choice| self.switch_to(choice));
                least = switches
                    .filter(|&(from, _)| !is_labelled(from))
                    .fold(least, |least, (_, slack)| least.min(slack));
            }
            // Slacks are whole numbers, so nothing can beat 1.
            if least == 1 {
                break;
            }
        }
        assert!(least < i64::MAX, "the last goal's flow still fits, so a way in exists");
        for node in scope.nodes.clone().chain([ROOT]) {
            if self.nodes[node].label != UNLABELLED {
                self.nodes[node].price -= least;
            }
        }
    }

    /// The next tight step from `node` to a lower label: up, then down, then across.
    fn onward(&mut self, scope: &Scope, node: usize) -> Option<(usize, Step)> {
        let label = self.nodes[node].label;
        let parent = self.parent(scope, node);
        if node != ROOT
            && self.nodes[parent].label < label
            && self.arc_slack(node, parent, 1) == Some(0)
        {
            return Some((parent, Step::Up));
        }
        loop {
            let cursor = self.nodes[node].cursor as usize;
            let step = if self.is_leaf(node) {
                let choice = *self.choices_at(node).get(cursor)?;
                let ballot = self.ballots[self.choices[choice as usize].ballot as usize];
                let leaf = |other: u32| self.choices[other as usize].leaf as usize;
                let mut others =
                    if ballot.chosen == choice { ballot.first..ballot.end } else { 0..0 };
                let other = others.find(|&other| {
                    self.nodes[leaf(other)].label < label && self.paid(other) == self.paid(choice)
                });
                other.map(|other| (leaf(other), Step::Switch(other)))
            } else {
                let child = if node == ROOT {
                    self.children(scope, node).nth(cursor)?
                } else {
                    *self.exits[node].get(cursor)? as usize
                };
                (self.nodes[child].label < label && self.arc_slack(child, node, -1) == Some(0))
                    .then_some((child, Step::Down))
            };
            if step.is_some() {
                return step;
            }
            self.nodes[node].cursor += 1;
        }
    }

    /// Moves one unit from `source` down the labels to a shortage. Paths can be as long as a topic,
    /// so this keeps its own stack.
    pub(super) fn send(&mut self, scope: &Scope, source: usize) -> bool {
        let mut path = SmallVec::<[(usize, Step); 16]>::new();
        let mut node = source;
        while self.nodes[node].excess >= 0 {
            let onward =
                if self.nodes[node].label == UNLABELLED { None } else { self.onward(scope, node) };
            if let Some((to, step)) = onward {
                path.push((node, step));
                node = to;
            } else {
                self.nodes[node].label = UNLABELLED;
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
