//! Brings every broker under the policy's replica cap where balancing has not.
//!
//! Balancing meets the cap only where the goals above `replicas` allow. The cap outranks every
//! goal, so a second flow moves the remaining excess, minimising rack violations and then copies.

use crate::{
    model::goal::Goal,
    optimise::{flow::replicas::ReplicaFlow, search::Search},
};

impl Search<'_> {
    pub(in crate::optimise) fn fit_replica_cap(&mut self) {
        if self.best.score.over_cap == 0 {
            return;
        }
        let (problem, cancel) = (self.problem, self.cancel);
        // With each leader held in place, the flow cannot strand a partition without one.
        for anchored in [false, true] {
            let lists = self.best.lists.clone();
            self.offer_with_leaders(ReplicaFlow::under_cap(problem, lists, anchored, cancel).lists);
        }
        if problem.has_goal(Goal::Replicas) && !self.has_loads() {
            let goals = [Goal::Replicas, Goal::Racks, Goal::Moves];
            let even = ReplicaFlow::solve(problem, &goals, self.best.lists.clone(), false, cancel);
            self.offer_with_leaders(even.lists);
        }
    }
}
