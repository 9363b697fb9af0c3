//! The bounds that a large cluster would get, held against exact optima of small ones.

use itertools::Itertools;

use super::{
    brute_force,
    cases::{Case, Size},
    for_seeds,
};
use crate::{
    model::goal::{ByGoal, Scores},
    optimise::{
        Cancellation,
        bounds::Effort,
        candidate::Candidate,
        flow::leaders::LeaderFlow,
        keeping_coverage,
        milp::{self, Subproblem},
        pipeline,
        search::{Search, least_change},
        shapes::Shapes,
    },
    plan::GoalOutcome,
    planner::builder::ProblemBuilder,
    problem::{Bound, Problem},
    verify,
};

fn with_problem(case: &Case, check: impl FnOnce(&Problem) -> Option<()>) -> bool {
    let room = Default::default();
    let Ok(builder) = ProblemBuilder::new(&case.cluster, &case.request, &room) else {
        return false;
    };
    check(&keeping_coverage(&builder.problem(), &Cancellation::default())).is_some()
}

/// From a poor plan and then a good one. Their certificates are checked on the way.
/// `None` if the plan breaks a limit: certificates assume that it does not, so nothing was checked.
fn bounds_without_joint_model(case: &Case, problem: &Problem) -> Option<ByGoal<Bound>> {
    let cancel = Cancellation::default();
    let mut search = Search::from_least_change(problem, &cancel).ok()?;
    search.bounds.compute(&search.best, problem.goals(), Effort::Thorough);
    pipeline::find_plan(&mut search);
    search.bounds.compute(&search.best, problem.goals(), Effort::Thorough);
    let Search { best, bounds, .. } = search;
    best.score.is_allowed(problem).then_some(())?;
    let outcome = |&goal: &_| GoalOutcome::new(goal, 0, best.score.goals[goal], &bounds.best[goal]);
    let outcomes = problem.objective.goals.iter().map(outcome).collect_vec();
    assert_eq!(verify::proofs(problem, &best.lists, &outcomes, &bounds.best), [], "{case}");
    Some(bounds.best)
}

/// The joint model's optimum, with no help from the flows' ranges or from any other bound.
fn joint_optimum(problem: &Problem) -> Option<Scores> {
    let cancel = Cancellation::default();
    let (shapes, whole) = (Shapes::new(problem, false), Subproblem::whole(problem));
    let mut known = Candidate::new(problem, least_change(problem, &cancel));
    for &goal in problem.goals().iter().filter(|_| !whole.partitions.is_empty()) {
        let solution = milp::solve(problem, &known, &shapes, &whole, goal, 2000, &cancel);
        known = Candidate::new(problem, solution.lists?);
        (solution.bound? == known.score.goals[goal]).then_some(())?;
    }
    known.score.is_allowed(problem).then_some(known.score.goals)
}

fn assert_bounds_hold(case: &Case, problem: &Problem, optimum: Scores) -> Option<()> {
    let bounds = bounds_without_joint_model(case, problem)?;
    for &goal in &problem.objective.goals {
        let Bound { value, method, .. } = bounds[goal];
        assert!(value <= optimum[goal], "{goal}: {value} by {method:?}, but {optimum:?}\n{case}");
    }
    Some(())
}

#[test]
fn no_bound_is_above_the_brute_force_optimum() {
    for_seeds(4000, 0.7, |&seed| {
        let case = Case::random(seed, Size::Tiny, seed % 2 == 0);
        with_problem(&case, |problem| {
            assert_bounds_hold(&case, problem, brute_force::optimum_at_any_peak(&case)?)
        })
    });
}

#[test]
fn no_bound_is_above_the_joint_models_optimum() {
    for_seeds(700, 0.7, |&seed| {
        let case = Case::random(seed, Size::Small, false);
        with_problem(&case, |problem| assert_bounds_hold(&case, problem, joint_optimum(problem)?))
    });
}

#[test]
fn every_certificate_of_a_mid_sized_cluster_holds() {
    for_seeds(200, 0.7, |&seed| {
        let case = Case::random(seed, Size::Medium, false);
        with_problem(&case, |problem| bounds_without_joint_model(&case, problem).map(drop))
    });
}

#[test]
fn scaling_costs_at_every_chance_finds_the_same_best_leaders() {
    for_seeds(100, 0.8, |&seed| {
        let case = Case::random(seed, Size::Medium, seed % 2 == 0);
        with_problem(&case, |problem| {
            let cancel = Cancellation::default();
            let scores = |max_tries: usize| {
                let mut lists = least_change(problem, &cancel);
                let mut flow = LeaderFlow::within(problem, &lists);
                flow.max_tries = max_tries;
                problem.goals().iter().for_each(|&goal| flow.optimise(goal, &lists, &cancel));
                flow.reorder(&mut lists);
                let scores = Candidate::new(problem, lists).score.goals;
                let own = problem.goals().iter().filter(|goal| goal.properties().in_leader_flow);
                own.map(|&goal| scores[goal]).collect_vec()
            };
            assert_eq!(scores(1), scores(usize::MAX), "{case}");
            Some(())
        })
    });
}
