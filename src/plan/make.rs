//! From a cluster and a request to a verified plan.

use anyhow::{Result, ensure};

use super::{
    Control, FrontierPoint, GoalOutcome, Plan, ReorderOnly,
    changes::{Motives, ordered},
    question::Question,
    safety,
};
use crate::{
    model::{
        cluster::{Assignment, Cluster, Replicas},
        goal::Goal,
        request::Request,
        units::Bytes,
    },
    optimise::{self, Watch, problem::Problem},
    parallel::both,
    text, verify,
};

const UNSETTLED: &str = "The search was still gaining when it reached its work limit, so planning \
    again after this plan has run may find a little more.";

/// Finds and verifies the best plan. `cluster` has been through [`Request::prepare`].
pub fn make(cluster: &Cluster, request: &Request, control: &Control) -> Result<Plan> {
    attempt(cluster, request, control)?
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
        let added =
            plan.after[change.partition].iter().filter(|broker| !before.contains(broker)).count()
                as u64;
        replicas += added;
        bytes += added * plan.objective.sizes.as_ref().map_or(0, |sizes| sizes[change.partition]);
    }
    let point = |share: f64| {
        let part = |whole: u64| (whole as f64 * share) as u64;
        let request = match cluster.has_sizes() {
            true => Request { max_bytes: Some(Bytes(part(bytes))), ..request.clone() },
            false => Request { max_moves: Some(part(replicas)), ..request.clone() },
        };
        Ok(FrontierPoint {
            share,
            after: attempt(cluster, &request, control)?.ok().map(|plan| plan.after),
        })
    };
    let whole = FrontierPoint { share: 1.0, after: Some(plan.after.clone()) };
    [0.1, 0.25, 0.5].into_iter().map(point).chain([Ok(whole)]).collect()
}

/// The inner error says that the limits allow no plan; the outer one is anything else.
fn attempt(cluster: &Cluster, request: &Request, control: &Control) -> Result<Result<Plan>> {
    let mut question = Question::new(cluster, request)?;
    let partitions = std::mem::take(&mut question.scope.partitions);
    let problem = question.problem(partitions);
    let Question { before, scope, objective, .. } = &question;

    let watch = Watch::new(control);
    let could_reorder = request.leaving().next().is_none() && request.replication_factor.is_none();
    let measure_today = || {
        let today = cluster.assignment();
        (
            objective.score(cluster, &today),
            today,
            could_reorder.then(|| reorder_only(&problem, &Watch::new(control))),
        )
    };
    let (optimised, (scores_before, today, reorder_only)) =
        both(|| optimise::optimise(&problem, &watch), measure_today);
    let optimised = match optimised {
        Ok(optimised) => optimised,
        Err(impossible) => {
            return Ok(Err(safety::explain(cluster, request, impossible, question.dictated().0)));
        }
    };
    let cut_short = watch.has_stopped();

    watch.stage("Verifying the plan", 0.95);
    let motives =
        Motives::new(&problem, [before, &optimised.lists], [scores_before, optimised.scores]);
    let mut after: Assignment = today;
    let mut changes = Vec::new();
    for (partition, chosen) in optimised
        .lists
        .iter()
        .enumerate()
        .filter(|(partition, chosen)| **chosen != before[*partition])
    {
        let ids: Replicas =
            chosen.iter().map(|&broker| cluster.brokers[usize::from(broker)].id).collect();
        let list = ordered(scope.replaced.get(&partition).unwrap_or(&after[partition]), &ids);
        if list != after[partition] {
            after[partition] = list;
            changes.push(motives.change(scope, partition, &before[partition], chosen));
        }
    }
    let outcome = |&name: &_| {
        let (value, bound) = (optimised.scores[name], optimised.bounds[name]);
        GoalOutcome { name, before: scores_before[name], value, bound, proven: value == bound }
    };
    let reorder_only = reorder_only.flatten().filter(|_| optimised.scores[Goal::Moves] > 0);
    let Question { mut scope, objective, mut warnings, .. } = question;
    warnings.append(&mut scope.warnings);
    if !optimised.has_settled {
        warnings.push(UNSETTLED.to_owned());
    }
    scope.unmet.extend(safety::strays_left_behind(cluster, request));
    let goals = objective.goals.iter().map(outcome).collect();
    let plan = Plan {
        after,
        changes,
        goals,
        objective,
        unmet: scope.unmet,
        warnings,
        cut_short,
        reorder_only,
    };

    let violations = verify::verify(cluster, request, &plan);
    ensure!(
        violations.is_empty(),
        "the plan failed rackplan's own check, so nothing was written. This is a bug; please report it with the \
         output of `rackplan snapshot`. The faults: {}",
        text::list(&violations)
    );
    Ok(Ok(plan))
}

fn reorder_only(problem: &Problem, watch: &Watch) -> Option<ReorderOnly> {
    let mut figures = ReorderOnly { leaders: vec![0; problem.brokers()], links: 0 };
    for list in optimise::reorder_only(problem, watch) {
        figures.leaders[usize::from(list[0])] += 1;
        figures.links += problem.links(&list, list[0]) as u64;
    }
    (!watch.has_stopped()).then_some(figures)
}
