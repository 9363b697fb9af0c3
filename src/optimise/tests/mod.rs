//! Seeded properties of the whole optimiser. `RACKPLAN_SEEDS=10` runs ten times as many.

mod brute_force;
mod cases;

use std::ops::Range;

use super::{
    Control, Search, Watch,
    exact::Part,
    leaders::{Tree, electable},
    problem::{Problem, promote},
    standing::Standing,
};
use crate::{
    model::goal::{Goal, Scores},
    plan::{self, Plan, question::Question},
};
use cases::{Case, Size};

fn seeds(count: u64) -> Range<u64> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("RACKPLAN_FIRST_SEED", 0);
    first..first + count * setting("RACKPLAN_SEEDS", 1)
}

fn plan(case: &Case) -> anyhow::Result<Plan> {
    let plan = plan::make(&case.cluster, &case.request, &Control::default());
    assert!(
        !plan.as_ref().is_err_and(|error| error.to_string().contains("bug")),
        "{case}\n{plan:?}"
    );
    plan
}

fn with_problem(case: &Case, check: impl FnOnce(&Problem)) {
    if let Ok(question) = Question::new(&case.cluster, &case.request) {
        check(&question.problem(question.scope.partitions.clone()));
    }
}

/// The bounds that a cluster too large for the exact model would get, from a poor plan and a good one.
fn bounds_without_exact_model(problem: &Problem) -> Option<Scores> {
    let watch = Watch::default();
    let mut search = Search::new(problem, &watch).ok()?;
    search.bounds.assess(&search.best, problem.goals(), true);
    search.build();
    search.bounds.assess(&search.best, problem.goals(), true);
    Some(search.bounds.floor)
}

/// The exact model's optimum, owing nothing to the flows' plans or bounds.
fn exact_optimum(problem: &Problem) -> Option<Scores> {
    let watch = Watch::default();
    let mut search = Search::new(problem, &watch).ok()?;
    let whole = Part::whole(problem);
    for &goal in problem.goals() {
        search.improve(goal, &whole, 1, true);
    }
    let is_proven = problem
        .goals()
        .iter()
        .all(|&goal| search.best.best_value(goal) == search.bounds.floor[goal]);
    is_proven.then_some(search.bounds.floor)
}

fn assert_bounds_hold(case: &Case, goals: &[Goal], bounds: Scores, optimum: Scores) {
    for &goal in goals {
        assert!(
            bounds[goal] <= optimum[goal],
            "{goal}: bounds {bounds:?}, optimum {optimum:?}\n{case}"
        );
    }
}

#[test]
fn tiny_plans_equal_brute_force_on_every_goal_and_are_proven() {
    let mut compared = 0;
    for seed in seeds(600) {
        let case = Case::random(seed, Size::Tiny, false);
        let optimum = brute_force::optimum(&case);
        assert_eq!(plan(&case).is_ok(), optimum.is_some(), "{case}");
        let (Ok(plan), Some(optimum)) = (plan(&case), optimum) else { continue };
        for goal in &plan.goals {
            assert_eq!((goal.value, goal.proven), (optimum[goal.name], true), "{goal:?}\n{case}");
        }
        compared += 1;
    }
    assert!(compared > 400, "only {compared} requests could be planned");
}

#[test]
fn tiny_plans_with_sizes_and_rates_equal_brute_force_within_the_tie() {
    for seed in seeds(300) {
        let case = Case::random(seed, Size::Tiny, true);
        let optimum = brute_force::optimum(&case);
        assert_eq!(plan(&case).is_ok(), optimum.is_some(), "{case}");
        let (Ok(plan), Some(optimum)) = (plan(&case), optimum) else { continue };
        for goal in &plan.goals {
            let best = optimum[goal.name];
            assert!(
                goal.bound <= best
                    && (best..=plan.objective.tie(goal.name, best)).contains(&goal.value),
                "{goal:?}, best {best}\n{case}"
            );
        }
    }
}

#[test]
fn no_bound_is_above_the_brute_force_optimum() {
    for seed in seeds(4000) {
        let case = Case::random(seed, Size::Tiny, seed % 3 == 0);
        with_problem(&case, |problem| {
            if let (Some(bounds), Some(optimum)) =
                (bounds_without_exact_model(problem), brute_force::optimum(&case))
            {
                assert_bounds_hold(&case, problem.goals(), bounds, optimum);
            }
        });
    }
}

#[test]
fn no_bound_is_above_the_exact_models_optimum() {
    let mut compared = 0;
    for seed in seeds(2000) {
        let case = Case::random(seed, Size::Small, false);
        with_problem(&case, |problem| {
            if let (Some(bounds), Some(optimum)) =
                (bounds_without_exact_model(problem), exact_optimum(problem))
            {
                assert_bounds_hold(&case, problem.goals(), bounds, optimum);
                compared += 1;
            }
        });
    }
    assert!(compared > 1500, "only {compared} optima were proven");
}

#[test]
fn coarsening_costs_at_every_chance_finds_the_same_best_leaders() {
    for seed in seeds(100) {
        let case = Case::random(seed, Size::Medium, seed % 2 == 0);
        with_problem(&case, |problem| {
            let watch = Watch::default();
            let Ok(search) = Search::new(problem, &watch) else { return };
            let scores = |patience: usize| {
                let mut lists = search.best.lists.clone();
                let mut tree = Tree::new(problem, |p, candidates| {
                    candidates.extend(electable(problem, p, &lists[p]))
                });
                tree.patience = patience;
                problem.goals().iter().for_each(|&goal| tree.optimise(goal, &lists, &watch));
                lists
                    .iter_mut()
                    .zip(tree.leaders())
                    .for_each(|(list, leader)| promote(list, leader));
                let scores = Standing::of_plan(problem, &lists).0.scores;
                problem
                    .goals()
                    .iter()
                    .filter(|&&goal| goal != Goal::TRAFFIC)
                    .map(|&goal| scores[goal])
                    .collect::<Vec<_>>()
            };
            assert_eq!(scores(1), scores(usize::MAX), "{case}");
        });
    }
}

#[test]
fn planning_again_after_a_plan_has_run_changes_nothing() {
    for seed in seeds(150) {
        let mut case =
            Case::random(seed, if seed % 3 == 0 { Size::Small } else { Size::Medium }, false);
        let Ok(first) = plan(&case) else { continue };
        let admits_more =
            first.warnings.iter().any(|warning| warning.contains("may find a little more"));
        assert!(!admits_more || !case.request.goals.is_empty(), "{case}");
        if case.request.max_moves.is_none() && !admits_more {
            let description = case.to_string();
            case.apply(&first);
            assert_eq!(plan(&case).unwrap().changes, [], "{description}");
        }
    }
}

#[test]
fn plans_with_sizes_and_rates_pass_the_verifier_and_repeat() {
    for seed in seeds(30) {
        let case = Case::random(seed, Size::Medium, true);
        assert_eq!(
            plan(&case).ok().map(|plan| plan.after),
            plan(&case).ok().map(|plan| plan.after),
            "{case}"
        );
    }
}

#[test]
fn a_search_stopped_at_any_stage_gives_a_verified_plan_marked_as_cut_short() {
    for seed in seeds(60) {
        let case = Case::random(seed, Size::Medium, seed % 4 == 0);
        let mut control = Control::default();
        let (interrupted, stop_at) = (control.interrupted.clone(), (seed % 3) as f64 / 4.0);
        control.progress = Some(std::sync::Arc::new(move |_, done| {
            interrupted.fetch_or(done >= stop_at, std::sync::atomic::Ordering::Relaxed);
        }));
        match plan::make(&case.cluster, &case.request, &control) {
            Ok(plan) => assert!(
                plan.cut_short || plan.goals.iter().all(|goal| goal.proven) || stop_at > 0.0,
                "{case}"
            ),
            Err(error) => assert!(!error.to_string().contains("bug"), "{error}\n{case}"),
        }
    }
}
