//! A priority queue for when nearly everything is known at the start.

use std::{cmp::Reverse, collections::BinaryHeap};

/// Gives the least item first. One sort is far quicker than a million pops from large heaps, so
/// only what arrives after the first pop goes into a heap.
#[derive(Clone)]
pub struct Queue<T> {
    early: Vec<T>,
    is_sorted: bool,
    late: BinaryHeap<Reverse<T>>,
}

impl<T: Ord> Queue<T> {
    pub fn new() -> Self {
        Self { early: Vec::new(), is_sorted: false, late: BinaryHeap::new() }
    }

    pub fn push(&mut self, item: T) {
        if self.is_sorted { self.late.push(Reverse(item)) } else { self.early.push(item) }
    }

    pub fn pop(&mut self) -> Option<T> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.early.sort_by(|a, b| b.cmp(a));
        }
        match (self.early.last(), self.late.peek()) {
            (Some(early), Some(Reverse(late))) if early < late => self.early.pop(),
            _ => self.late.pop().map(|late| late.0).or_else(|| self.early.pop()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.early.is_empty() && self.late.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.early.iter().chain(self.late.iter().map(|late| &late.0))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn late_arrivals_take_their_place_in_the_order() {
        let mut queue = super::Queue::new();
        [5, 1, 3].into_iter().for_each(|item| queue.push(item));
        assert_eq!(queue.pop(), Some(1));
        [6, 2, 4].into_iter().for_each(|item| queue.push(item));
        assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(), [2, 3, 4, 5, 6]);
    }
}
