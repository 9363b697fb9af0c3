//! What a proof for one goal may assume about the goals above it.

use crate::{
    model::goal::Goal,
    objective::Band,
    plan::GoalOutcome,
    problem::{List, Problem},
};

/// Values that the best plan does not exceed.
pub struct Caps(Vec<(Goal, i64)>);

impl Caps {
    /// The best plan equals ours down to the first goal that is not proven, and is no worse there.
    pub fn new(problem: &Problem, lists: &[List], above: &[GoalOutcome]) -> Self {
        let mut caps = Vec::new();
        for outcome in above {
            caps.push((outcome.name, problem.objective.tie(outcome.name, outcome.value)));
            // Within the tie on bytes, fewer copies come first, and no outcome proves those.
            let is_in_bytes = outcome.name == Goal::Moves && problem.objective.sizes.is_some();
            let copies = || problem.all().map(|p| problem.new_replicas(p, &lists[p])).sum::<i64>();
            if !outcome.proven || (is_in_bytes && copies() > problem.forced_copies()) {
                break;
            }
        }
        Self(caps)
    }

    pub fn on(&self, goal: Goal) -> Option<i128> {
        self.0.iter().find(|cap| cap.0 == goal).map(|cap| cap.1.into())
    }

    /// Whether every plan within the caps has the same sets of brokers as `lists`.
    pub fn fix_the_sets(&self, problem: &Problem, lists: &[List]) -> bool {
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

/// The least value of a convex `cost` over a range, and the part of the range that has it.
pub fn minimise(range: Band, cost: impl Fn(i64) -> i128) -> (i128, Band) {
    let first = |is_past: &dyn Fn(i128) -> bool| {
        let (mut low, mut high) = (range.low, range.high);
        while low < high {
            let middle = low + (high - low) / 2;
            (low, high) = if is_past(cost(middle + 1) - cost(middle)) {
                (low, middle)
            } else {
                (middle + 1, high)
            };
        }
        low
    };
    let best = Band::new(first(&|slope| slope >= 0), first(&|slope| slope > 0));
    (cost(best.low), best)
}

/// What a count costs a goal that sums squared distances from a band.
pub fn squared(problem: &Problem, broker: usize, band: Band, count: i64) -> i128 {
    i128::from(problem.objective.inverse_weights[broker]) * i128::from(band.distance(count)).pow(2)
}
