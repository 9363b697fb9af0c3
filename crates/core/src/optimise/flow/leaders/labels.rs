//! Labels each node with its distance from a deficit, in tight steps.
//!
//! Labels spread backwards from the deficits, breadth first. Between brokers and their topic nodes,
//! [`super::topic_labels`] carries them on.

use super::network::{Labels, LeaderFlow, NodeLabel, ROOT, Subnetwork, UNLABELLED};

impl LeaderFlow<'_> {
    /// Whether some source can reach a deficit. If not, the labelled nodes are all that can.
    pub(super) fn label(&mut self, part: &Subnetwork, sources: &[usize]) -> bool {
        let mut labels = std::mem::take(&mut self.labels);
        labels.marks.resize(self.nodes.len(), NodeLabel::NONE);
        let outer =
            if self.spans_topics(part) { self.children(part, ROOT) } else { part.nodes.clone() };
        for node in outer.chain([ROOT]) {
            labels.marks[node] = NodeLabel::NONE;
            if self.nodes[node].excess < 0 {
                labels.marks[node].label = 0;
                labels.queue.push(node as u32);
            }
        }
        self.spread_labels(&mut labels, part, sources.len());
        if self.spans_topics(part) {
            self.label_through_topics(&mut labels, part, sources);
        }
        self.labels = labels;
        sources.iter().any(|&source| self.labels.has(source))
    }

    /// Continues the breadth-first search from the queued nodes, without crossing between brokers
    /// and topic nodes. Stops once `sources` nodes with an excess are labelled.
    pub(super) fn spread_labels(&self, labels: &mut Labels, part: &Subnetwork, mut sources: usize) {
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
                if self.is_tight(child, node, 1) {
                    reach(child);
                }
            }
            if node != ROOT && self.parent(part, node) == ROOT && self.is_tight(node, ROOT, -1) {
                reach(ROOT);
            }
            for &choice in self.choices_at(node) {
                if let (from, 0) = self.switch_to(choice) {
                    reach(from);
                }
            }
        }
        queue.clear();
    }
}
