//! Chooses each partition's leader from given candidates: exactly, for `leaders`, `links`,
//! `topics` and `elections` in any order.
//!
//! A leadership flows from its partition to a broker's share of the topic, to the broker, to the
//! root of a [`tree`]. Each goal in turn is a min-cost flow on that tree. Its prices then show
//! which choices and counts every best flow must keep to, and those are frozen for the later goals.
//!
//! Because this stage is exact and runs last, planning again after a plan has run finds nothing.

mod paths;
mod solve;
mod steps;
mod tree;
pub mod wider;

use super::{
    Watch,
    problem::{Broker, List, Problem, promote},
};
use crate::model::goal::Goal;
pub use tree::Tree;

/// Reorders the lists for the best leaders that their brokers allow.
pub fn choose(problem: &Problem, goals: &[Goal], lists: &mut [List], watch: &Watch) {
    let mut tree = Tree::new(problem, |partition, candidates| {
        candidates.extend(electable(problem, partition, &lists[partition]))
    });
    for &goal in goals {
        tree.optimise(goal, lists, watch);
    }
    for (list, leader) in lists.iter_mut().zip(tree.leaders()) {
        promote(list, leader);
    }
}

/// The brokers of `list` that may lead, or its first if none may.
pub fn electable<'a>(
    problem: &'a Problem,
    partition: usize,
    list: &'a [Broker],
) -> impl Iterator<Item = Broker> + 'a {
    let allowed = move |broker: &Broker| problem.may_lead(partition, *broker);
    let fallback = (!list.iter().any(allowed)).then_some(list[0]);
    list.iter().copied().filter(allowed).chain(fallback)
}

impl Tree<'_> {
    /// Makes `goal` as good as the goals optimised so far allow, and keeps it so.
    pub fn optimise(&mut self, goal: Goal, lists: &[List], watch: &Watch) {
        let problem = self.problem;
        match goal {
            _ if watch.should_stop() => {}
            Goal::Leaders => self.even_out_brokers(watch),
            Goal::Topics => self.even_out_topics(watch),
            Goal::Links => self.minimise(
                |p, leader| problem.links(&lists[p], leader) * problem.objective.link_cost(p),
                watch,
            ),
            Goal::Elections => self
                .minimise(|p, leader| i64::from(leader != problem.partitions[p].old_leader), watch),
            _ => {}
        }
    }
}
