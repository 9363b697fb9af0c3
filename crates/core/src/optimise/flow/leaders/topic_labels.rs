//! Carries labels from brokers into their topic nodes, and out to other brokers.
//!
//! A breadth-first search through topic nodes would access memory at random. So topics are scanned
//! in order instead: each reads the brokers' current labels, and may lower some. A step through a
//! broker adds far more to a label than a step inside a topic, so one round finds both the long and
//! the short paths within a topic.

use super::network::{
    Labels, LeaderFlow, Node, NodeLabel, OpenPartition, ROOT, Subnetwork, UNLABELLED,
};
use crate::optimise::tuning::leader_flow::{SPARE_EXITS, TOPICS_BETWEEN_CHECKS};

/// More than the steps of any path inside a topic.
const WITHIN_TOPIC: u32 = 0xffff;

impl LeaderFlow<'_> {
    /// Labels the topic nodes, and the brokers that reach a deficit only through them. Scans the
    /// topics cyclically, until the sources have augmenting paths or no label changes.
    pub(super) fn label_through_topics(
        &self,
        labels: &mut Labels,
        part: &Subnetwork,
        sources: &[usize],
    ) {
        labels.exits.resize(1 + self.problem.brokers(), Vec::new());
        labels.exits.iter_mut().for_each(Vec::clear);
        let topics = self.topic_nodes.len();
        let (mut read, mut last_progress, mut switches) = (0, 0, Vec::new());
        loop {
            let topic = labels.turn % topics;
            labels.turn += 1;
            if self.label_from_brokers(&mut labels.marks, topic) {
                label_switches(&mut labels.marks, self.tight_switches(topic, &mut switches));
                if self.label_brokers(labels, part, topic) {
                    last_progress = read;
                }
            }
            read += 1;
            let has_enough_exits = |&source: &usize| match source {
                ROOT => labels.has(source),
                _ if self.is_topic_node(source) => false,
                _ => labels.exits[source].len() >= SPARE_EXITS * self.nodes[source].excess as usize,
            };
            let is_enough = match read % topics {
                0 => sources.iter().any(|&source| labels.has(source)),
                _ => {
                    read % TOPICS_BETWEEN_CHECKS == 0
                        && read >= 2 * last_progress
                        && !sources.is_empty()
                        && sources.iter().all(has_enough_exits)
                }
            };
            if is_enough || read > last_progress + topics {
                return;
            }
        }
    }

    /// Starts a topic's labels afresh, from its deficits and its tight steps up to labelled brokers.
    /// Returns whether it has any.
    fn label_from_brokers(&self, marks: &mut [NodeLabel], topic: usize) -> bool {
        let mut lowest = UNLABELLED;
        for node in self.topic_nodes[topic].clone() {
            let Node { parent, excess, .. } = self.nodes[node];
            let label = if excess < 0 {
                0
            } else if self.is_tight(node, parent as usize, 1) {
                marks[parent as usize].label.saturating_add(1)
            } else {
                UNLABELLED
            };
            marks[node] = NodeLabel { label, cursor: 0 };
            lowest = lowest.min(marks[node].label);
        }
        lowest != UNLABELLED
    }

    /// The topic's tight switches, each from one topic node to another, written into `buffer`.
    fn tight_switches<'b>(&self, topic: usize, buffer: &'b mut Vec<[u32; 2]>) -> &'b [[u32; 2]] {
        let open = &self.open[self.topic_open[topic].clone()];
        let choices = open.first().zip(open.last()).map_or(0..0, |(a, z)| a.first..z.end);
        buffer.resize(buffer.len().max(choices.len()), [0; 2]);
        let mut count = 0;
        for choice in choices {
            let to = self.choices[choice as usize];
            let OpenPartition { chosen, .. } = self.open[to.owner as usize];
            // Writing each and keeping only some is quicker than a branch that cannot be foreseen.
            buffer[count] = [self.choices[chosen as usize].leaf, to.leaf];
            count += usize::from(
                (choice != chosen) & (self.priced_cost(choice) == self.priced_cost(chosen)),
            );
        }
        &buffer[..count]
    }

    /// Labels the brokers that can pass a unit into a topic. Returns whether one got its first label.
    fn label_brokers(&self, labels: &mut Labels, part: &Subnetwork, topic: usize) -> bool {
        let mut has_progress = false;
        for node in self.topic_nodes[topic].clone() {
            let (label, broker) = (labels.marks[node].label, self.nodes[node].parent as usize);
            if (label < labels.marks[broker].label) & self.is_tight(node, broker, -1) {
                labels.exits[broker].push(node as u32);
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

/// Lowers labels until none is more than one above that of a node it can switch to (Bellman-Ford).
/// Passes go each way in turn, since Kafka lays a topic's partitions out in one long chain.
fn label_switches(marks: &mut [NodeLabel], switches: &[[u32; 2]]) {
    let mut lower = |has_lowered: bool, &[from, to]: &[u32; 2]| {
        let (old, new) = (marks[from as usize].label, marks[to as usize].label.saturating_add(1));
        marks[from as usize].label = old.min(new);
        has_lowered | (new < old)
    };
    while switches.iter().fold(false, &mut lower) && switches.iter().rfold(false, &mut lower) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_is_labelled_to_its_end_in_any_order() {
        for seed in 0..20 {
            let mut switches: Vec<_> = (0..50).map(|node| [node + 1, node]).collect();
            // Node 51 can be switched to, but leads nowhere.
            switches.push([7, 51]);
            fastrand::Rng::with_seed(seed).shuffle(&mut switches);
            let mut marks = [NodeLabel::NONE; 52];
            marks[0].label = 0;
            label_switches(&mut marks, &switches);
            assert!(marks.iter().map(|mark| mark.label).eq((0..=50).chain([UNLABELLED])));
        }
    }
}
