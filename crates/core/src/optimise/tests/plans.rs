//! Whole plans: against brute force, planned twice, and stopped half-way.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use super::{
    brute_force,
    cases::{Case, Size},
    for_seeds, plan, plan_with,
};
use crate::{
    model::{
        goal::{Goal, Scores},
        warning::Warning,
    },
    plan::{GoalOutcome, Plan},
    planner::Control,
};

/// The goals but `failover`, which has tests of its own.
fn ranked(plan: &Plan) -> impl Iterator<Item = &GoalOutcome> {
    plan.goals.iter().filter(|goal| goal.name != Goal::Failover)
}

#[test]
fn tiny_plans_equal_brute_force_on_every_goal_and_are_proven() {
    for_seeds(900, 0.7, |&seed| {
        let case = Case::random(seed, Size::Tiny, false);
        let (plan, optimum) = (plan(&case), brute_force::optimum(&case));
        assert_eq!(plan.is_some(), optimum.is_some(), "{case}");
        let Some((plan, optimum)) = plan.zip(optimum) else { return false };
        for goal in ranked(&plan) {
            assert_eq!((goal.value, goal.proven), (optimum[goal.name], true), "{goal:?}\n{case}");
        }
        true
    });
}

#[test]
fn tiny_plans_with_loads_equal_brute_force_within_the_tie() {
    for_seeds(500, 0.7, |&seed| {
        let case = Case::random(seed, Size::Tiny, true);
        let (plan, optimum) = (plan(&case), brute_force::optimum(&case));
        assert_eq!(plan.is_some(), optimum.is_some(), "{case}");
        let Some((plan, optimum)) = plan.zip(optimum) else { return false };
        for goal in ranked(&plan) {
            let best = optimum[goal.name];
            let is_best = (best..=plan.objective.tie(goal.name, best)).contains(&goal.value);
            assert!(goal.bound <= best && is_best, "{goal:?}, best {best}\n{case}");
        }
        let copies = plan.objective.score(&case.cluster, &plan.after)[Goal::Copies];
        assert_eq!(copies, optimum[Goal::Copies], "{case}");
        true
    });
}

/// Whether none of the manual's exceptions to an empty second plan applies. Replicas of unequal sizes
/// shift the fair shares as they move.
pub fn settles(case: &Case, first: &Plan) -> bool {
    !(case.request.max_moves.is_some()
        || case.request.max_bytes.is_some()
        || first.warnings.contains(&Warning::NotConverged)
        || case.cluster.partitions.iter().any(|p| p.isr.is_some() || p.replica_bytes.is_some()))
}

#[test]
fn planning_again_after_a_plan_has_run_changes_nothing() {
    for_seeds(100, 0.45, |&seed| {
        let size = if seed % 3 == 0 { Size::Small } else { Size::Medium };
        let mut case = Case::random(seed, size, seed % 7 == 0);
        let Some(first) = plan(&case) else { return false };
        let is_excepted = !settles(&case, &first);
        if !is_excepted {
            let description = case.to_string();
            case.apply(&first);
            assert_eq!(plan(&case).map(|plan| plan.changes), Some(Vec::new()), "{description}");
        }
        !is_excepted
    });
}

#[test]
fn plans_with_loads_pass_the_verifier_and_repeat() {
    for_seeds(8, 0.6, |&seed| {
        let case = Case::random(seed, Size::Medium, true);
        let [one, other] = [(); 2].map(|()| plan(&case).map(|plan| plan.after));
        assert_eq!(one, other, "{case}");
        one.is_some()
    });
}

/// Interrupts the search when it announces its stage number `stage`.
fn stopping_at(stage: usize) -> Control {
    let mut control = Control::default();
    let (interrupted, seen) = (control.interrupted.clone(), AtomicUsize::new(0));
    control.progress = Some(Arc::new(move |_, _| {
        interrupted.fetch_or(seen.fetch_add(1, Ordering::Relaxed) == stage, Ordering::Relaxed);
    }));
    control
}

/// More than the pipeline announces before it first checks that a second plan would be empty.
const STAGES: usize = 9;

#[test]
fn a_search_stopped_at_any_stage_says_so_or_loses_nothing() {
    for_seeds(45, 0.3, |&seed| {
        let case = Case::random(seed, Size::Medium, seed % 5 == 0);
        let Some(stopped) = plan_with(&case, &stopping_at(seed as usize % STAGES)) else {
            return false;
        };
        assert!(
            stopped.cut_short || plan(&case).is_some_and(|whole| whole.after == stopped.after),
            "{case}"
        );
        stopped.cut_short
    });
}

#[test]
fn a_stopped_search_claims_no_bound_above_the_optimum() {
    for_seeds(900, 0.1, |&seed| {
        let case = Case::random(seed, Size::Tiny, seed % 2 == 0);
        let Some(plan) = plan_with(&case, &stopping_at(seed as usize % STAGES)) else {
            return false;
        };
        if case.request.with_replacing_relaxed().is_some() {
            // Either of two problems may have been answered.
            return false;
        }
        // The same goes for the problems with and without limits on the peaks.
        let optima = [brute_force::optimum(&case), brute_force::optimum_at_any_peak(&case)];
        let holds = |best: &Scores| ranked(&plan).all(|goal| goal.bound <= best[goal.name]);
        assert!(optima.iter().flatten().any(holds), "{:?}\n{case}", plan.goals);
        plan.cut_short
    });
}
