//! Finds tight paths from excess to shortage.
//!
//! Labels spread backwards from the shortages, and units then bucket down the labels. Following a
//! broker to its topic nodes would jump all over memory, so topics are read in turn instead: each takes
//! the brokers' labels as they stand, and may lower some. Passing through a broker adds far more to
//! a label than a step inside a topic, so one round uses a topic's long chains as well as its short.

use smallvec::SmallVec;

use super::{
    network::{LeaderFlow, ROOT, Subnetwork},
    steps::Step,
};

use crate::optimise::tuning::leader_flow::{SPARE_EXITS, TOPICS_BETWEEN_CHECKS};

const UNLABELLED: u32 = u32::MAX;

/// More than the steps of any path inside a topic.
const WITHIN_TOPIC: u32 = 0xffff;

impl LeaderFlow<'_> {
    /// Whether some source can reach a shortage. If not, the labelled nodes are all that can.
    pub(super) fn label(&mut self, part: &Subnetwork, sources: &[usize]) -> bool {
        let outer =
            if self.spans_topics(part) { self.children(part, ROOT) } else { part.nodes.clone() };
        self.queue.clear();
        for node in outer.chain([ROOT]) {
            let is_short = self.nodes[node].excess < 0;
            (self.nodes[node].label, self.nodes[node].cursor) =
                (if is_short { 0 } else { UNLABELLED }, 0);
            self.queue.extend(is_short.then_some(node as u32));
        }
        self.spread_labels(part, sources.len());
        if self.spans_topics(part) {
            self.label_through_topics(part, sources);
        }
        sources.iter().any(|&source| self.nodes[source].label != UNLABELLED)
    }

    /// Labels what reaches the queued nodes without going up from a topic node to a broker or back, until
    /// `sources` nodes with an excess have been labelled.
    fn spread_labels(&mut self, part: &Subnetwork, mut sources: usize) {
        let mut queue = std::mem::take(&mut self.queue);
        let mut next = 0;
        while next < queue.len() && sources > 0 {
            let node = queue[next] as usize;
            next += 1;
            let label = self.nodes[node].label + 1;
            let mut reach = |flow: &mut Self, from: usize| {
                if label < flow.nodes[from].label {
                    sources -= usize::from(
                        flow.nodes[from].label == UNLABELLED && flow.nodes[from].excess > 0,
                    );
                    flow.nodes[from].label = label;
                    queue.push(from as u32);
                }
            };
            for child in self.children(part, node) {
                if self.arc_reduced_cost(child, node, 1) == Some(0) {
                    reach(self, child);
                }
            }
            if node != ROOT
                && self.parent(part, node) == ROOT
                && self.arc_reduced_cost(node, ROOT, -1) == Some(0)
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

    fn label_through_topics(&mut self, part: &Subnetwork, sources: &[usize]) {
        self.exits.iter_mut().for_each(Vec::clear);
        let (topics, mut seeds) = (self.topic_nodes.len(), Vec::new());
        let (mut read, mut last_progress) = (0, 0);
        loop {
            if self.label_topic(part, self.topic_nodes[self.next_topic].clone(), &mut seeds) {
                last_progress = read;
            }
            self.next_topic = (self.next_topic + 1) % topics;
            read += 1;
            let is_labelled = |&source: &usize| self.nodes[source].label != UNLABELLED;
            let has_plenty = |&source: &usize| match source {
                ROOT => is_labelled(&source),
                _ if self.is_topic_node(source) => false,
                _ => self.exits[source].len() >= SPARE_EXITS * self.nodes[source].excess as usize,
            };
            let is_enough = match read % topics {
                0 => sources.iter().any(is_labelled),
                _ => {
                    read % TOPICS_BETWEEN_CHECKS == 0
                        && read >= 2 * last_progress
                        && sources.iter().all(has_plenty)
                }
            };
            if is_enough || read > last_progress + topics {
                return;
            }
        }
    }

    /// Labels one topic's topic nodes, and the brokers that can pass a unit into them. Returns whether a
    /// broker got its first label.
    fn label_topic(
        &mut self,
        part: &Subnetwork,
        topic_nodes: std::ops::Range<usize>,
        seeds: &mut Vec<(u32, u32)>,
    ) -> bool {
        seeds.clear();
        for topic_node in topic_nodes.clone() {
            let broker = self.nodes[topic_node].parent as usize;
            (self.nodes[topic_node].label, self.nodes[topic_node].cursor) = (UNLABELLED, 0);
            if self.nodes[topic_node].excess < 0 {
                seeds.push((0, topic_node as u32));
            } else if self.nodes[broker].label != UNLABELLED
                && self.arc_reduced_cost(topic_node, broker, 1) == Some(0)
            {
                seeds.push((self.nodes[broker].label + 1, topic_node as u32));
            }
        }
        if seeds.is_empty() {
            return false;
        }
        seeds.sort_unstable_by_key(|seed| seed.0 / WITHIN_TOPIC);
        for equals in seeds.chunk_by(|a, b| a.0 / WITHIN_TOPIC == b.0 / WITHIN_TOPIC) {
            for &(label, topic_node) in equals {
                if label < self.nodes[topic_node as usize].label {
                    self.nodes[topic_node as usize].label = label;
                    self.queue.push(topic_node);
                }
            }
            self.spread_labels(part, usize::MAX);
        }
        let mut has_progress = false;
        for topic_node in topic_nodes {
            let (label, broker) =
                (self.nodes[topic_node].label, self.nodes[topic_node].parent as usize);
            if label < self.nodes[broker].label
                && self.arc_reduced_cost(topic_node, broker, -1) == Some(0)
            {
                self.exits[broker].push(topic_node as u32);
                let through_topic = (label / WITHIN_TOPIC + 1) * WITHIN_TOPIC;
                if through_topic < self.nodes[broker].label {
                    has_progress |= self.nodes[broker].label == UNLABELLED;
                    self.nodes[broker].label = through_topic;
                    self.queue.push(broker as u32);
                    self.spread_labels(part, usize::MAX);
                }
            }
        }
        has_progress
    }

    /// Lowers the labelled nodes' potentials just enough to make one more step into them tight.
    pub(super) fn lower_potentials(&mut self, part: &Subnetwork) {
        let is_labelled = |node: usize| self.nodes[node].label != UNLABELLED;
        let mut min = i64::MAX;
        for node in part.nodes.clone() {
            let parent = self.parent(part, node);
            if is_labelled(node) != is_labelled(parent) {
                min = min.min(
                    self.arc_reduced_cost(node, parent, if is_labelled(parent) { 1 } else { -1 })
                        .unwrap_or(min),
                );
            }
            if is_labelled(node) {
                let switches =
                    self.choices_at(node).iter().filter_map(|&choice| self.switch_to(choice));
                min = switches
                    .filter(|&(from, _)| !is_labelled(from))
                    .fold(min, |min, (_, reduced_cost)| min.min(reduced_cost));
            }
            // Reduced costs are whole numbers, so nothing can beat 1.
            if min == 1 {
                break;
            }
        }
        assert!(min < i64::MAX, "the last goal's flow still fits, so a way in exists");
        for node in part.nodes.clone().chain([ROOT]) {
            if self.nodes[node].label != UNLABELLED {
                self.nodes[node].potential -= min;
            }
        }
    }

    /// The next tight step from `node` to a lower label: up, then down, then across.
    fn next_step(&mut self, part: &Subnetwork, node: usize) -> Option<(usize, Step)> {
        let label = self.nodes[node].label;
        let parent = self.parent(part, node);
        if node != ROOT
            && self.nodes[parent].label < label
            && self.arc_reduced_cost(node, parent, 1) == Some(0)
        {
            return Some((parent, Step::Up));
        }
        loop {
            let cursor = self.nodes[node].cursor as usize;
            let step = if self.is_leaf(node) {
                let choice = *self.choices_at(node).get(cursor)?;
                let owner = self.open[self.choices[choice as usize].owner as usize];
                let leaf = |other: u32| self.choices[other as usize].leaf as usize;
                let mut others = if owner.chosen == choice { owner.first..owner.end } else { 0..0 };
                let other = others.find(|&other| {
                    self.nodes[leaf(other)].label < label && self.paid(other) == self.paid(choice)
                });
                other.map(|other| (leaf(other), Step::Switch(other)))
            } else {
                let child = if node == ROOT {
                    self.children(part, node).nth(cursor)?
                } else {
                    *self.exits[node].get(cursor)? as usize
                };
                (self.nodes[child].label < label
                    && self.arc_reduced_cost(child, node, -1) == Some(0))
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
    pub(super) fn send(&mut self, part: &Subnetwork, source: usize) -> bool {
        let mut path = SmallVec::<[(usize, Step); 16]>::new();
        let mut node = source;
        while self.nodes[node].excess >= 0 {
            let next_step = if self.nodes[node].label == UNLABELLED {
                None
            } else {
                self.next_step(part, node)
            };
            if let Some((to, step)) = next_step {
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
