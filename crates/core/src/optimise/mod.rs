//! Finds the best lists for a [`Problem`], with a lower bound for each goal. The optimiser does no
//! I/O, and is deterministic unless the caller stops it.
//!
//! [`pipeline`] lists the stages in order, and [`tuning`] has every work limit and weight.

mod bounds;
mod cancellation;
mod candidate;
mod curve;
mod failover;
mod flow;
mod heuristics;
mod highs;
mod incremental;
mod limits;
mod milp;
mod peaks;
mod pipeline;
mod score;
mod search;
mod shapes;
mod stages;
#[cfg(test)]
mod tests;
mod tuning;

use std::borrow::Cow;

pub use cancellation::{Cancellation, Control};

pub use score::Totals;

use self::{
    bounds::Effort,
    pipeline::{Replan, SecondPlan},
    search::Search,
};
use crate::{
    model::goal::{ByGoal, Goal, Scores},
    problem::{Bound, Broker, Copying, List, Problem},
};

#[derive(Debug)]
pub struct Optimised {
    /// In Kafka's order.
    pub lists: Vec<List>,
    pub scores: Scores,
    pub bounds: ByGoal<Bound>,
    /// By broker.
    pub totals: Vec<Totals>,
    /// False if planning again after this plan has run might still find more.
    pub has_converged: bool,
    /// What a more even plan would have copied on top, for too little gain.
    pub forgone_bytes: i64,
}

/// Why there is no plan.
#[derive(Debug)]
pub enum Impossible {
    /// The least copying that meets the request, beyond the copies that the request dictates.
    OverBudget(Copying),
    /// The best plan found leaves these brokers this many bytes over their limits.
    Overfull(Vec<(Broker, i64)>),
    /// The best plan found leaves these brokers this many replicas above their caps.
    OverCap(Vec<(Broker, i64)>),
    /// No plan found takes every leadership off the brokers that may not lead.
    LeadersStuck,
    /// No plan found keeps every partition's rack coverage, and `racks` is not there to weigh it.
    LosesCoverage,
}

/// What [`optimise`] finds before it looks ahead to another plan.
pub fn second_plan(problem: &Problem, cancel: &Cancellation) -> Option<SecondPlan> {
    let problem = &*keeping_coverage(problem, cancel);
    let limited = peaks::limited(problem);
    pipeline::run_within_peaks(problem, limited.as_ref(), cancel).ok().map(SecondPlan::from)
}

pub fn optimise(
    problem: &Problem,
    replan: Replan,
    cancel: &Cancellation,
) -> Result<Optimised, Impossible> {
    let problem = &*keeping_coverage(problem, cancel);
    let limited = peaks::limited(problem);
    let mut search = pipeline::run_within_peaks(problem, limited.as_ref(), cancel)?;
    let has_converged = pipeline::converge(&mut search, replan);
    search.vary_copies();
    let Search { mut best, mut bounds, forgone_bytes, .. } = search;
    bounds.compute(&best, problem.goals(), Effort::Thorough);
    best.score.goals[Goal::Failover] = failover::order_followers(problem, &mut best.lists);
    if best.score.leader_violations > 0 {
        return Err(Impossible::LeadersStuck);
    } else if best.score.overfill > 0 {
        let over = |(broker, (totals, limit)): (Broker, (&Totals, &Option<i64>))| {
            Some((broker, totals.disk() - (*limit)?)).filter(|over| over.1 > 0)
        };
        let brokers = (0..).zip(best.totals.iter().zip(&problem.disk_limits));
        return Err(Impossible::Overfull(brokers.filter_map(over).collect()));
    } else if best.score.over_cap > 0 {
        let over = best.totals.iter().zip(&problem.replica_caps).map(|(t, cap)| t.replicas - cap);
        return Err(Impossible::OverCap((0..).zip(over).filter(|over| over.1 > 0).collect()));
    } else if best.score.lost_coverage > 0 {
        return Err(Impossible::LosesCoverage);
    }
    if problem.objective.goals.contains(&Goal::Failover) {
        let assumed = bounds.upper_bounds(&best, Goal::Failover);
        bounds.raise(Goal::Failover, failover::bound(problem, &best.lists, &assumed));
    }
    Ok(Optimised {
        lists: best.lists,
        scores: best.score.goals,
        bounds: bounds.best,
        totals: best.totals,
        has_converged,
        forgone_bytes,
    })
}

/// Without `racks` among the goals, existing violations are not repaired. Each partition is still
/// limited to the violations that it has in the least-change plan.
fn keeping_coverage<'p, 'a>(
    problem: &'p Problem<'a>,
    cancel: &Cancellation,
) -> Cow<'p, Problem<'a>> {
    if problem.has_goal(Goal::Racks) || problem.objective.topology.rack_sizes.len() < 2 {
        return Cow::Borrowed(problem);
    }
    let start = search::least_change(problem, cancel);
    let max_violations = start.iter().map(|list| problem.violations(list)).collect();
    Cow::Owned(Problem { max_violations, ..problem.clone() })
}

/// Today's lists with the best leaders for the goals above `moves`.
pub fn reorder_only(problem: &Problem, cancel: &Cancellation) -> Vec<List> {
    let mut lists = problem.current_lists();
    flow::leaders::choose(problem, problem.above(Goal::Moves), &mut lists, cancel);
    lists
}
