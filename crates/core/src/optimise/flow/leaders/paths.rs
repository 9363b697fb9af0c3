//! Sends units along augmenting paths to a deficit, or lowers potentials where no path exists.

use smallvec::SmallVec;

use super::{
    network::{LeaderFlow, ROOT, Subnetwork, UNLABELLED},
    steps::Step,
};

impl LeaderFlow<'_> {
    /// Lowers the labelled nodes' potentials just enough to make one more step into them tight.
    pub(super) fn lower_potentials(&mut self, part: &Subnetwork) {
        let is_labelled = |node: usize| self.labels.marks[node].label != UNLABELLED;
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
                let switches = self.choices_at(node).iter().map(|&choice| self.switch_to(choice));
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
            if self.labels.marks[node].label != UNLABELLED {
                self.nodes[node].potential -= min;
            }
        }
    }

    /// The next tight step from `node` to a lower label: up, then down, then across.
    fn next_step(&mut self, part: &Subnetwork, node: usize) -> Option<(usize, Step)> {
        let label = self.labels.marks[node].label;
        let parent = self.parent(part, node);
        if node != ROOT && self.labels.marks[parent].label < label && self.is_tight(node, parent, 1)
        {
            return Some((parent, Step::Up));
        }
        loop {
            let cursor = self.labels.marks[node].cursor as usize;
            let step = if self.is_leaf(node) {
                let choice = *self.choices_at(node).get(cursor)?;
                let owner = self.open[self.choices[choice as usize].owner as usize];
                let leaf = |other: u32| self.choices[other as usize].leaf as usize;
                let mut others = if owner.chosen == choice { owner.first..owner.end } else { 0..0 };
                let other = others.find(|&other| {
                    self.labels.marks[leaf(other)].label < label
                        && self.priced_cost(other) == self.priced_cost(choice)
                });
                other.map(|other| (leaf(other), Step::Switch(other)))
            } else {
                let child = if node == ROOT {
                    self.children(part, node).nth(cursor)?
                } else {
                    *self.labels.exits[node].get(cursor)? as usize
                };
                (self.labels.marks[child].label < label && self.is_tight(child, node, -1))
                    .then_some((child, Step::Down))
            };
            if step.is_some() {
                return step;
            }
            self.labels.marks[node].cursor += 1;
        }
    }

    /// Sends one unit from `source` along falling labels to a deficit. A path can be as long as a
    /// topic, so the search uses an explicit stack.
    pub(super) fn augment(&mut self, part: &Subnetwork, source: usize) -> bool {
        let mut path = SmallVec::<[(usize, Step); 16]>::new();
        let mut node = source;
        while self.nodes[node].excess >= 0 {
            let next_step = if self.labels.marks[node].label == UNLABELLED {
                None
            } else {
                self.next_step(part, node)
            };
            if let Some((to, step)) = next_step {
                path.push((node, step));
                node = to;
            } else {
                self.labels.marks[node].label = UNLABELLED;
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
