//! Labels each node with how far it is from a shortage, by tight steps.
//!
//! Labels spread backwards from the shortages. Following a broker to its topic nodes would jump all
//! over memory, so topics are read in turn instead: each takes the brokers' labels as they stand, and
//! may lower some. Passing through a broker adds far more to a label than a step inside a topic, so
//! one round uses a topic's long chains as well as its short.
//!
//! In a large cluster two threads each read half of the topics, and a broker takes its lower label.

use std::ops::Range;

use prefetch_index::prefetch_index;

use super::network::{LeaderFlow, ROOT, Subnetwork};
use crate::{
    optimise::tuning::leader_flow::{MIN_PARTITIONS_TO_SPLIT, SPARE_EXITS, TOPICS_BETWEEN_CHECKS},
    parallel::both,
};

pub const UNLABELLED: u32 = u32::MAX;

/// More than the steps of any path inside a topic.
const WITHIN_TOPIC: u32 = 0xffff;

#[derive(Clone, Copy)]
pub struct Mark {
    /// Lower is nearer to a shortage.
    pub label: u32,
    /// How many of the node's ways out the current round has ruled out.
    pub cursor: u32,
}

impl Mark {
    const NONE: Self = Self { label: UNLABELLED, cursor: 0 };
}

#[derive(Default)]
pub struct Labels {
    /// By node.
    pub marks: Vec<Mark>,
    /// By broker node: its topic nodes that led nearer to a shortage when they were labelled.
    pub exits: Vec<Vec<u32>>,
    /// How many topics have been read, so that the next round goes on from there.
    turn: usize,
    queue: Vec<u32>,
}

impl Labels {
    fn has(&self, node: usize) -> bool {
        self.marks[node].label != UNLABELLED
    }
}

impl LeaderFlow<'_> {
    /// Whether some source can reach a shortage. If not, the labelled nodes are all that can.
    pub(super) fn label(&mut self, part: &Subnetwork, sources: &[usize]) -> bool {
        let mut labels = std::mem::take(&mut self.labels);
        labels.marks.resize(self.nodes.len(), Mark::NONE);
        let outer =
            if self.spans_topics(part) { self.children(part, ROOT) } else { part.nodes.clone() };
        for node in outer.chain([ROOT]) {
            labels.marks[node] = Mark::NONE;
            if self.nodes[node].excess < 0 {
                labels.marks[node].label = 0;
                labels.queue.push(node as u32);
            }
        }
        self.spread_labels(&mut labels, part, sources.len());
        if self.spans_topics(part) {
            labels.exits.resize(1 + self.problem.brokers(), Vec::new());
            labels.exits.iter_mut().for_each(Vec::clear);
            let halves = self.problem.topic_halves();
            if self.problem.partitions.len() < MIN_PARTITIONS_TO_SPLIT || halves[0].is_empty() {
                self.label_topics(&mut labels, part, 0..self.topic_nodes.len(), sources);
            } else {
                self.label_halves(&mut labels, part, halves, sources);
            }
        }
        self.labels = labels;
        sources.iter().any(|&source| self.labels.has(source))
    }

    fn label_halves(
        &mut self,
        ours: &mut Labels,
        part: &Subnetwork,
        [first, second]: [Range<usize>; 2],
        sources: &[usize],
    ) {
        let outer = 0..ours.exits.len();
        let split = self.topic_nodes[second.start].start;
        let mut theirs = std::mem::take(&mut self.second_labels);
        theirs.marks.resize(self.nodes.len(), Mark::NONE);
        theirs.exits.resize(outer.len(), Vec::new());
        // A source that is a topic node is known only to the thread that reads its topic.
        let known = |inner: Range<usize>| -> Vec<usize> {
            sources.iter().copied().filter(|n| outer.contains(n) || inner.contains(n)).collect()
        };
        let (our_sources, their_sources) = (known(0..split), known(split..self.nodes.len()));
        loop {
            theirs.marks[outer.clone()].copy_from_slice(&ours.marks[outer.clone()]);
            both(
                || self.label_topics(ours, part, first.clone(), &our_sources),
                || self.label_topics(&mut theirs, part, second.clone(), &their_sources),
            );
            let agree = outer.clone().all(|node| ours.has(node) == theirs.has(node));
            for node in outer.clone() {
                ours.marks[node].label = ours.marks[node].label.min(theirs.marks[node].label);
                ours.exits[node].append(&mut theirs.exits[node]);
            }
            ours.marks[split..].copy_from_slice(&theirs.marks[split..]);
            if agree || sources.iter().any(|&source| ours.has(source)) {
                break;
            }
        }
        self.second_labels = theirs;
    }

    /// Labels what reaches the queued nodes without going up from a topic node to a broker or back, until
    /// `sources` nodes with an excess have been labelled.
    fn spread_labels(&self, labels: &mut Labels, part: &Subnetwork, mut sources: usize) {
        let Labels { marks, queue, .. } = labels;
        let mut next = 0;
        while next < queue.len() && sources > 0 {
            let node = queue[next] as usize;
            next += 1;
            let label = marks[node].label + 1;
            let mut reach = |from: usize| {
                if label < marks[from].label {
                    sources -=
                        usize::from(marks[from].label == UNLABELLED && self.nodes[from].excess > 0);
                    marks[from].label = label;
                    queue.push(from as u32);
                }
            };
            for child in self.children(part, node) {
                if self.arc_reduced_cost(child, node, 1) == Some(0) {
                    reach(child);
                }
            }
            if node != ROOT
                && self.parent(part, node) == ROOT
                && self.arc_reduced_cost(node, ROOT, -1) == Some(0)
            {
                reach(ROOT);
            }
            for &choice in self.choices_at(node) {
                if let Some((from, 0)) = self.switch_to(choice) {
                    reach(from);
                }
            }
        }
        queue.clear();
    }

    /// Reads these topics round and round, until the sources have ways out or nothing more is labelled.
    fn label_topics(
        &self,
        labels: &mut Labels,
        part: &Subnetwork,
        topics: Range<usize>,
        sources: &[usize],
    ) {
        let (mut read, mut last_progress, mut seeds) = (0, 0, Vec::new());
        let topic_at = |turn: usize| topics.start + turn % topics.len();
        loop {
            let topic_nodes = self.topic_nodes[topic_at(labels.turn)].clone();
            labels.turn += 1;
            self.read_ahead(topic_at(labels.turn));
            if self.label_topic(labels, part, topic_nodes, &mut seeds) {
                last_progress = read;
            }
            read += 1;
            let has_plenty = |&source: &usize| match source {
                ROOT => labels.has(source),
                _ if self.is_topic_node(source) => false,
                _ => labels.exits[source].len() >= SPARE_EXITS * self.nodes[source].excess as usize,
            };
            let is_enough = match read % topics.len() {
                0 => sources.iter().any(|&source| labels.has(source)),
                _ => {
                    read % TOPICS_BETWEEN_CHECKS == 0
                        && read >= 2 * last_progress
                        && !sources.is_empty()
                        && sources.iter().all(has_plenty)
                }
            };
            if is_enough || read > last_progress + topics.len() {
                return;
            }
        }
    }

    /// Labelling takes a topic's partitions in no order that the processor could foresee.
    fn read_ahead(&self, topic: usize) {
        for partition in &self.open[self.topic_open[topic].clone()] {
            prefetch_index(&self.choices, partition.first as usize);
        }
    }

    /// Labels one topic's topic nodes, and the brokers that can pass a unit into them. Returns whether a
    /// broker got its first label.
    fn label_topic(
        &self,
        labels: &mut Labels,
        part: &Subnetwork,
        topic_nodes: Range<usize>,
        seeds: &mut Vec<(u32, u32)>,
    ) -> bool {
        seeds.clear();
        for topic_node in topic_nodes.clone() {
            let broker = self.nodes[topic_node].parent as usize;
            labels.marks[topic_node] = Mark::NONE;
            if self.nodes[topic_node].excess < 0 {
                seeds.push((0, topic_node as u32));
            } else if labels.has(broker) && self.arc_reduced_cost(topic_node, broker, 1) == Some(0)
            {
                seeds.push((labels.marks[broker].label + 1, topic_node as u32));
            }
        }
        if seeds.is_empty() {
            return false;
        }
        seeds.sort_unstable_by_key(|seed| seed.0 / WITHIN_TOPIC);
        for equals in seeds.chunk_by(|a, b| a.0 / WITHIN_TOPIC == b.0 / WITHIN_TOPIC) {
            for &(label, topic_node) in equals {
                if label < labels.marks[topic_node as usize].label {
                    labels.marks[topic_node as usize].label = label;
                    labels.queue.push(topic_node);
                }
            }
            self.spread_labels(labels, part, usize::MAX);
        }
        let mut has_progress = false;
        for topic_node in topic_nodes {
            let (label, broker) =
                (labels.marks[topic_node].label, self.nodes[topic_node].parent as usize);
            if label < labels.marks[broker].label
                && self.arc_reduced_cost(topic_node, broker, -1) == Some(0)
            {
                labels.exits[broker].push(topic_node as u32);
                let through_topic = (label / WITHIN_TOPIC + 1) * WITHIN_TOPIC;
                if through_topic < labels.marks[broker].label {
                    has_progress |= !labels.has(broker);
                    labels.marks[broker].label = through_topic;
                    labels.queue.push(broker as u32);
                    self.spread_labels(labels, part, usize::MAX);
                }
            }
        }
        has_progress
    }
}
