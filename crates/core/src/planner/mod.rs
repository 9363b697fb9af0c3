//! From a cluster and a request to a verified plan.

pub mod builder;
mod conflicts;
pub mod log_dirs;
pub mod place;
mod reasons;
mod repair;
mod replica_counts;
mod rules;
mod safety;
mod scope;
mod shortfalls;
pub mod sizing;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;

pub use crate::optimise::Control;
use crate::{
    model::{
        cluster::{Assignment, Cluster, Replicas, without},
        dir_plan::DirPlan,
        goal::{Goal, Scores},
        request::Request,
        units::Bytes,
        warning::Warning,
    },
    optimise::{self, Cancellation, Optimised},
    parallel::both,
    plan::{Change, FrontierPoint, GoalOutcome, Plan, ReorderOnly, Unmet},
    problem::{List, Problem},
    verify,
};
use builder::ProblemBuilder;
use log_dirs::{LogDirs, Room};
use reasons::ChangeReasons;
pub use safety::refuse_unknown_racks;

/// Finds and verifies the best plan.
pub fn make(cluster: &Cluster, request: &Request, control: &Control) -> Result<Plan> {
    make_without(cluster, request, &BTreeSet::new(), control)
}

/// The same, copying none of the `immovable` partitions unless the request itself demands it.
pub fn make_without(
    cluster: &Cluster,
    request: &Request,
    immovable: &BTreeSet<usize>,
    control: &Control,
) -> Result<Plan> {
    attempt(cluster, request, immovable, control)?
}

/// What a tenth, a quarter, half and all of `plan`'s copying would buy.
pub fn frontier(
    cluster: &Cluster,
    request: &Request,
    plan: &Plan,
    control: &Control,
) -> Result<Vec<FrontierPoint>> {
    let (mut replicas, mut bytes) = (0, 0);
    for change in &plan.changes {
        let before = cluster.partitions[change.partition].target();
        let added = without(&plan.after[change.partition], &before).count() as u64;
        replicas += added;
        bytes += added * plan.objective.sizes.as_ref().map_or(0, |sizes| sizes[change.partition]);
    }
    let point = |share: f64| {
        let part = |whole: u64| (whole as f64 * share) as u64;
        let request = match cluster.has_sizes() {
            true => request.with(|spec| spec.max_bytes = Some(Bytes(part(bytes)))),
            false => request.with(|spec| spec.max_moves = Some(part(replicas))),
        };
        Ok(FrontierPoint {
            share,
            after: attempt(cluster, &request, &BTreeSet::new(), control)?
                .ok()
                .map(|plan| plan.after),
        })
    };
    let whole = FrontierPoint { share: 1.0, after: Some(plan.after.clone()) };
    [0.1, 0.25, 0.5].into_iter().map(point).chain([Ok(whole)]).collect()
}

/// The inner error says that the limits allow no plan; the outer one is anything else.
fn attempt(
    cluster: &Cluster,
    request: &Request,
    immovable: &BTreeSet<usize>,
    control: &Control,
) -> Result<Result<Plan>> {
    let (plan, relaxed) =
        match (solve(cluster, request, immovable, control)?, request.with_replacing_relaxed()) {
            (Ok(plan), Some(relaxed)) => (plan, relaxed),
            (outcome, _) => return Ok(outcome),
        };
    // A rebalance must not put a replica where the next one would take it away again.
    let above_moves = |plan: &Plan| -> Vec<i64> {
        plan.goals
            .iter()
            .take_while(|goal| goal.name != Goal::Moves)
            .map(|goal| goal.value)
            .collect()
    };
    match solve(cluster, &relaxed, immovable, control)? {
        Ok(mut better) if above_moves(&better) < above_moves(&plan) => {
            better.warnings.push(Warning::NotLikeForLike);
            Ok(Ok(better))
        }
        _ => Ok(Ok(plan)),
    }
}

/// Plans the replica lists and then the log directories, again with less room if those do not fit.
fn solve(
    cluster: &Cluster,
    request: &Request,
    immovable: &BTreeSet<usize>,
    control: &Control,
) -> Result<Result<Plan>> {
    let dirs = LogDirs::new(cluster, request);
    let mut room = dirs.as_ref().map(Room::new).unwrap_or_default();
    room.immovable.extend(immovable);
    let Some(dirs) = dirs else { return solve_lists(cluster, request, &room, control) };
    loop {
        let mut plan = match solve_lists(cluster, request, &room, control)? {
            Ok(plan) => plan,
            refusal => return Ok(refusal),
        };
        let refusal = match dirs.complete(&room, &mut plan) {
            Ok(Ok(())) => {
                verify::accept(verify::log_dirs::plan(cluster, request, &plan))?;
                return Ok(Ok(plan));
            }
            Ok(Err(unplaced)) => room.tighten(&dirs, &plan, &unplaced).err(),
            Err(over_budget) => Some(over_budget),
        };
        if let Some(refusal) = refusal {
            return Ok(Err(refusal));
        }
    }
}

fn solve_lists(
    cluster: &Cluster,
    request: &Request,
    room: &Room,
    control: &Control,
) -> Result<Result<Plan>> {
    let builder = ProblemBuilder::new(cluster, request, room)?;
    let problem = builder.problem();
    let ProblemBuilder { scope, objective, .. } = &builder;

    let cancel = Cancellation::new(control);
    let could_reorder = problem.partitions.iter().all(|p| p.current.len() == usize::from(p.rf))
        && scope.replaced.is_empty();
    let measure_today = || {
        let assignment = cluster.assignment();
        let reordered = could_reorder.then(|| reorder_only(&problem, &Cancellation::new(control)));
        (objective.score(cluster, &assignment), assignment, reordered.flatten())
    };
    let replan = |lists: &[List]| {
        let mut after = cluster.clone();
        for (index, list) in
            lists.iter().enumerate().filter(|(p, list)| **list != problem.today[*p])
        {
            after.partitions[index].reassign(&broker_ids(cluster, list));
        }
        optimise::second_plan(&ProblemBuilder::new(&after, request, room).ok()?.problem(), &cancel)
    };
    let search = || optimise::optimise(&problem, &replan, &cancel);
    // A second thread takes 7 to 8% off a plan of a million partitions.
    let (optimised, (scores_before, assignment, reorder_only)) = both(search, measure_today);
    let optimised = match optimised {
        Ok(optimised) => optimised,
        Err(impossible) => {
            return Ok(Err(safety::explain(cluster, request, impossible, builder.dictated().0)));
        }
    };
    let cut_short = cancel.has_stopped();

    cancel.stage("Verifying the plan", 0.95);
    let outcome = |&goal: &Goal| {
        GoalOutcome::new(goal, scores_before[goal], optimised.scores[goal], &optimised.bounds[goal])
    };
    let goals: Vec<GoalOutcome> = objective.goals.iter().map(outcome).collect();
    let (after, changes) =
        describe(cluster, &builder, &problem, &optimised, scores_before, assignment);
    let (mut unmet, mut warnings) = (scope.unmet.clone(), builder.warnings.clone());
    unmet.extend(shortfalls::strays_left_behind(cluster, request));
    unmet.extend(shortfalls::acting_leaders(cluster, request, &after));
    unmet.extend(shortfalls::above_cap(cluster, request, &optimised));
    unmet.extend(repair::unrepaired(cluster, request, &problem, &optimised.lists));
    if let Some(cause) = shortfalls::full_disks(cluster, request, objective, &optimised, room) {
        let rebalances = !request.is_targeted() && !request.leaders_only;
        match request.repair || (problem.has_goal(Goal::Fill) && rebalances) {
            true => unmet.push(Unmet { cause, partitions: Vec::new() }),
            false => warnings.push(Warning::StaysFull(cause)),
        }
    }
    warnings.extend(shortfalls::badly_spread(cluster, request, &problem, &optimised.lists));
    warnings.extend(shortfalls::forgone(&optimised));
    warnings.extend((!optimised.has_converged).then_some(Warning::NotConverged));
    let plan = Plan {
        after,
        changes,
        dirs: DirPlan::default(),
        restrictions: room.restrictions.clone(),
        goals,
        objective: Arc::clone(objective),
        unmet,
        warnings,
        cut_short,
        reorder_only: reorder_only.filter(|_| optimised.scores[Goal::Moves] > 0),
    };
    // A second thread takes only 3 to 4% off a large plan, which is near its time limit without it.
    let (broken_rules, broken_proofs) = both(
        || verify::plan(cluster, request, &plan),
        || verify::proofs(&problem, &optimised.lists, &plan.goals, &optimised.bounds),
    );
    verify::accept([broken_rules, broken_proofs].concat())?;
    Ok(Ok(plan))
}

/// Puts the chosen lists into today's `assignment`, and says why each has changed.
fn describe(
    cluster: &Cluster,
    ProblemBuilder { today, scope, .. }: &ProblemBuilder,
    problem: &Problem,
    Optimised { lists, scores, .. }: &Optimised,
    scores_before: Scores,
    mut assignment: Assignment,
) -> (Assignment, Vec<Change>) {
    let reasons = ChangeReasons::new(problem, lists, [scores_before, *scores]);
    let mut changes = Vec::new();
    for (partition, chosen) in lists.iter().enumerate().filter(|(p, list)| **list != today[*p]) {
        assignment[partition] = broker_ids(cluster, chosen);
        let reason = scope.demands[partition].unwrap_or_else(|| reasons.of(partition, chosen));
        changes.push(Change { partition, reason });
    }
    (assignment, changes)
}

fn broker_ids(cluster: &Cluster, list: &List) -> Replicas {
    list.iter().map(|&broker| cluster.brokers[usize::from(broker)].id).collect()
}

fn reorder_only(problem: &Problem, cancel: &Cancellation) -> Option<ReorderOnly> {
    let mut figures = ReorderOnly { leaders: vec![0; problem.brokers()], links: 0 };
    for list in optimise::reorder_only(problem, cancel) {
        figures.leaders[usize::from(list[0])] += 1;
        figures.links += problem.links(&list, list[0]) as u64;
    }
    (!cancel.has_stopped()).then_some(figures)
}
