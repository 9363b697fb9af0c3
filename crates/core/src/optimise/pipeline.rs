//! The optimiser's stages, in order. `docs/internals/architecture.md` describes them.
//!
//! Each stage offers plans, the best so far is kept, and a stage with nothing to gain does nothing.

use itertools::Itertools;

use super::{Cancellation, Impossible, bounds::Effort, search::Search, tuning::convergence::*};
use crate::{
    model::goal::Goal,
    problem::{Constraints, Copying, List, Problem},
};

pub fn run<'a>(problem: &'a Problem, cancel: &'a Cancellation) -> Result<Search<'a>, Impossible> {
    let mut search = Search::from_least_change(problem, cancel)?;
    find_plan(&mut search);
    // Where no plan keeps to the limits yet, the integer model may be the only way to one.
    if !cancel.is_draft() || !search.best.score.is_allowed(problem) {
        search.close_gaps();
    }
    Ok(search)
}

pub fn find_plan(search: &mut Search) {
    search.ignoring_budget(|search| {
        search.reorder();
        search.balance_counts();
        search.balance_loads();
        search.fit_replica_cap();
        search.exchange();
        search.drop_negligible_gains();
    });
    search.fit_budget();
}

/// Plans again from the result until nothing changes, so that an operator who replans after running
/// the plan gets an empty one. Returns whether that fixed point was reached.
pub fn converge(search: &mut Search) -> bool {
    let (problem, cancel) = (search.problem, search.cancel);
    let rounds = (PARTITIONS_REPLANNED / problem.partitions.len().max(1)).clamp(1, MAX_ROUNDS);
    for _ in 0..rounds {
        if !problem.repeatable
            || cancel.is_draft()
            || is_stable(search)
            || !search.best.score.is_allowed(problem)
            || cancel.should_stop()
        {
            return true;
        }
        cancel.stage("Checking that a second plan would be empty", 0.9);
        let today = search.best.lists.clone();
        let partitions = problem.partitions.iter().zip(&today).map(once_applied).collect_vec();
        let after = Problem {
            today: &today,
            partitions: &partitions,
            dictated_moves: 0,
            budget: Copying::UNLIMITED,
            disk_limits: disk_limits_once_applied(search),
            max_violations: today
                .iter()
                .take(problem.max_violations.len())
                .map(|l| problem.violations(l))
                .collect(),
            ..problem.clone()
        };
        let Ok(again) = run(&after, cancel) else { return true };
        let found = again.best.lists;
        if again.best.score.goals[Goal::Copies] + again.best.score.goals[Goal::Elections] == 0 {
            return true;
        }
        search.solver_work += again.solver_work;
        let has_gained = search.offer(found.clone()) | search.offer_with_leaders(found);
        if !has_gained || search.solver_work > MAX_SIMPLEX_ITERATIONS {
            break;
        }
    }
    is_stable(search)
}

/// Whether a second plan is sure to be empty: no copy can gain anything, and no reorder can either.
pub fn is_stable(search: &mut Search) -> bool {
    let problem = search.problem;
    let reorders = problem
        .above(Goal::Elections)
        .iter()
        .copied()
        .filter(|goal| !goal.properties().ignores_leaders);
    search.meets(problem.above(Goal::Moves), Effort::Thorough)
        && (search.best.has_best_leaders || search.meets(&reorders.collect_vec(), Effort::Thorough))
}

/// The partition's constraints once it is on `list`.
fn once_applied((constraints, list): (&Constraints, &List)) -> Constraints {
    let lags = |broker: &_| constraints.is_lagging_on(*broker) && *broker != list[0];
    let mut current: List = constraints.must_keep().iter().chain(list).copied().unique().collect();
    current[usize::from(constraints.required)..].sort_by_key(lags);
    let lagging = current.iter().filter(|broker| lags(broker)).count() as u8;
    Constraints { current, lagging, old_leader: list[0], ..constraints.clone() }
}

/// A broker that started above the fill limit may not refill once it has been relieved.
fn disk_limits_once_applied(search: &Search) -> Vec<Option<i64>> {
    let limits = search.problem.objective.fill_limits.iter().zip(&search.best.totals);
    limits.map(|(limit, totals)| limit.map(|limit| limit.max(totals.disk()))).collect()
}
