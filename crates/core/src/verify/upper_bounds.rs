//! What the proof of one goal's lower bound may assume about the goals above it.

use crate::{
    model::goal::Goal,
    plan::GoalOutcome,
    problem::{List, Problem},
};

/// Values that the optimal plan does not exceed.
pub struct UpperBounds(Vec<(Goal, i64)>);

impl UpperBounds {
    /// The optimal plan equals ours down to the first goal that is not proven, and is no worse there.
    pub fn new(problem: &Problem, lists: &[List], above: &[GoalOutcome]) -> Self {
        let mut bounds = Vec::new();
        for outcome in above {
            bounds.push((outcome.name, problem.objective.tie(outcome.name, outcome.value)));
            // Among plans that tie on bytes, fewer copies come first, and no outcome proves those.
            let is_in_bytes = outcome.name == Goal::Moves && problem.objective.sizes.is_some();
            let copies = || problem.all().map(|p| problem.new_replicas(p, &lists[p])).sum::<i64>();
            if !outcome.proven || (is_in_bytes && copies() > problem.forced_copies()) {
                break;
            }
        }
        Self(bounds)
    }

    pub fn on(&self, goal: Goal) -> Option<i128> {
        self.0.iter().find(|(bounded, _)| *bounded == goal).map(|&(_, value)| value.into())
    }

    /// Whether every plan within the bounds has the same replica sets as `lists`.
    pub fn fix_replica_sets(&self, problem: &Problem, lists: &[List]) -> bool {
        let copies_nothing = problem.budget.replicas == 0
            || self.on(Goal::Moves) == Some(problem.dictated_moves.into());
        problem.partitions.iter().zip(lists).all(|(constraints, list)| {
            let may_copy =
                constraints.may_add && constraints.required < constraints.rf && !copies_nothing;
            !may_copy
                && constraints.current.len() == list.len()
                && list.iter().all(|&b| constraints.is_on(b))
        })
    }
}
