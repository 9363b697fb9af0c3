//! The copies that wait for one broker to send or receive them.

use std::{collections::BTreeSet, ops::Bound};

use crate::rollout::steps::Urgency;

/// A place in a queue. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub urgency: Urgency,
    pub order: u64,
    /// A position in the problem's changes.
    pub change: u32,
}

/// Most senders are never the bottleneck and never read their queue, so it is sorted on first use.
#[derive(Clone, Default)]
pub struct Queue {
    unsorted: Vec<Key>,
    sorted: BTreeSet<Key>,
}

impl Queue {
    pub fn push(&mut self, key: Key) {
        self.unsorted.push(key);
    }

    pub fn sorted(&mut self) -> &mut BTreeSet<Key> {
        if self.sorted.is_empty() && !self.unsorted.is_empty() {
            // Building a tree in one go is several times faster than inserting into it.
            self.sorted = std::mem::take(&mut self.unsorted).into_iter().collect();
        }
        self.sorted.extend(self.unsorted.drain(..));
        &mut self.sorted
    }

    /// The first key from there on, and the one after it.
    pub fn first_from(&mut self, from: Bound<Key>) -> Option<(Key, Option<Key>)> {
        let mut keys = self.sorted().range((from, Bound::Unbounded)).copied();
        Some((keys.next()?, keys.next()))
    }

    pub fn is_empty(&self) -> bool {
        self.unsorted.is_empty() && self.sorted.is_empty()
    }
}
