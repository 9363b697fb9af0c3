//! The leader flow: chooses each partition's leader from given candidates.
//!
//! **Goal.** `leaders`, `links`, `topics` and `elections`, exactly, in any rank order.
//!
//! **Method.** A unit of flow is one partition's leadership. It runs from the partition to a node
//! for its topic on a broker, to the broker, to the root of the [`network`]. Each goal in turn is a
//! min-cost flow there. Its potentials show which choices and counts every best flow keeps to
//! (complementary slackness), and those are frozen for the later goals.
//!
//! **Example.** Brokers 1, 2 and 3 are in three racks, and three partitions are on [1, 2, 3]. The
//! `leaders` flow gives each broker one, and freezes the brokers' counts at 1. The `elections` flow
//! may then only permute the leaders, and leaves one of them on broker 1.
//!
//! **Weak spots.** Every leadership weighs the same, so the flow cannot balance traffic. Nor can it
//! choose a leader that holds no replica: [`relaxed`] finds where that would help.

mod bulk;
mod by_topic;
mod certificate;
mod labels;
mod network;
mod paths;
pub mod relaxed;
mod solve;
mod steps;
mod topic_labels;

pub use network::LeaderFlow;

use crate::{
    model::goal::Goal,
    optimise::Cancellation,
    problem::{Broker, List, Problem, promote},
};

/// Reorders the lists for the best leaders that their brokers allow.
pub fn choose(problem: &Problem, goals: &[Goal], lists: &mut [List], cancel: &Cancellation) {
    let mut flow = LeaderFlow::within(problem, lists);
    goals.iter().for_each(|&goal| flow.optimise(goal, lists, cancel));
    flow.reorder(lists);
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

impl<'a> LeaderFlow<'a> {
    /// A flow whose candidates are each list's own brokers.
    pub fn within(problem: &'a Problem, lists: &[List]) -> Self {
        Self::new(problem, |p, candidates| candidates.extend(electable(problem, p, &lists[p])))
    }

    /// Minimises `goal` without worsening the goals optimised before it.
    pub fn optimise(&mut self, goal: Goal, lists: &[List], cancel: &Cancellation) {
        let problem = self.problem;
        if cancel.should_stop() {
            return;
        }
        match goal {
            Goal::Leaders => self.even_out_brokers(cancel),
            Goal::Topics => self.even_out_topics(cancel),
            Goal::Links => {
                self.minimise(|p, leader| problem.crossing(p, &lists[p], leader), cancel)
            }
            Goal::Elections => self.minimise(
                |p, leader| i64::from(leader != problem.partitions[p].old_leader),
                cancel,
            ),
            Goal::Racks | Goal::Fill | Goal::Load(_) | Goal::Replicas => return,
            Goal::Piles | Goal::Moves | Goal::Copies | Goal::Failover => return,
        }
        self.record_tier(goal);
    }

    /// Puts each list's chosen leader first.
    pub fn reorder(&self, lists: &mut [List]) {
        lists.iter_mut().zip(self.leaders()).for_each(|(list, leader)| promote(list, leader));
    }
}
