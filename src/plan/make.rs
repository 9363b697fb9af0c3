//! From a cluster and a request to a verified plan.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{
    Control, FrontierPoint, GoalOutcome, Plan, ReorderOnly,
    changes::{Motives, ordered},
    safety,
    scope::Scope,
};
use crate::{
    cluster::{Assignment, Cluster, Replicas},
    goals::Yardstick,
    optimise::{
        self, Watch,
        problem::{Broker, Copying, List, Problem},
    },
    request::Request,
    units::Bytes,
    verify, words,
};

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
        bytes += added * plan.yardstick.sizes.as_ref().map_or(0, |sizes| sizes[change.partition]);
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
    safety::refuse_unknown_racks(cluster, request)?;
    let mut warnings = safety::notices(cluster, request);
    safety::check_request(cluster, request, &mut warnings)?;
    let positions = cluster.broker_positions();
    let today = cluster.assignment();
    let before: Vec<List> = today
        .iter()
        .map(|list| list.iter().map(|&id| positions.of(id) as Broker).collect())
        .collect();
    let held = cluster.sizes().map(|sizes| bytes_held(cluster, &before, &sizes));
    let receives = safety::receivers(cluster, request, held.as_deref(), &mut warnings)?;
    let mut scope = Scope::new(cluster, request, receives);
    let yardstick =
        Yardstick::new(cluster, request, scope.partitions.iter().map(|freedom| freedom.rf.into()));
    let (problem, dictated) = pose(cluster, request, &yardstick, &mut scope, held.as_deref());

    let watch = Watch::new(control);
    let optimised = match optimise::optimise(&problem, &watch) {
        Ok(optimised) => optimised,
        Err(impossible) => return Ok(Err(safety::explain(cluster, request, impossible, dictated))),
    };
    let cut_short = watch.has_stopped();

    watch.stage("Verifying the plan", 0.95);
    let scores_before = yardstick.score(cluster, &today);
    let motives =
        Motives::new(&problem, [&before, &optimised.lists], [scores_before, optimised.scores]);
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
            changes.push(motives.change(&scope, partition, &before[partition], chosen));
        }
    }
    let outcome = |&name: &_| {
        let (value, bound) = (optimised.scores[name], optimised.bounds[name]);
        GoalOutcome { name, before: scores_before[name], value, bound, proven: value == bound }
    };
    let copies = optimised
        .lists
        .iter()
        .enumerate()
        .any(|(partition, list)| problem.new_replicas(partition, list) > 0);
    let could_reorder = request.leaving().next().is_none() && request.replication_factor.is_none();
    let reorder_only = (copies && could_reorder).then(|| reorder_only(&problem, &watch)).flatten();
    drop(problem);
    warnings.append(&mut scope.warnings);
    scope.unmet.extend(safety::strays_left_behind(cluster, request));
    let goals = yardstick.goals.iter().map(outcome).collect();
    let plan = Plan {
        after,
        changes,
        goals,
        yardstick,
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
        words::list(&violations)
    );
    Ok(Ok(plan))
}

fn bytes_held(cluster: &Cluster, lists: &[List], sizes: &[u64]) -> Vec<u64> {
    let mut held = vec![0; cluster.brokers.len()];
    for (list, size) in lists.iter().zip(sizes) {
        list.iter().for_each(|&broker| held[usize::from(broker)] += size);
    }
    held
}

/// The optimiser's problem, and the copies that `--replace-broker` dictates.
fn pose<'a>(
    cluster: &Cluster,
    request: &Request,
    yardstick: &'a Yardstick,
    scope: &mut Scope,
    held: Option<&[u64]>,
) -> (Problem<'a>, Copying) {
    let (mut dictated, mut dictated_moves) = (Copying::default(), 0);
    for (&partition, list) in &scope.replaced {
        let added = list
            .iter()
            .filter(|broker| !cluster.partitions[partition].replicas.contains(broker))
            .count() as i64;
        dictated.replicas += added;
        dictated.bytes +=
            added * yardstick.sizes.as_ref().map_or(0, |sizes| sizes[partition] as i64);
        dictated_moves += added * yardstick.copy_cost(partition);
    }
    let left = |budget: Option<u64>, spent: i64| {
        budget.and_then(|most| i64::try_from(most).ok()).map_or(i64::MAX, |most| most - spent)
    };
    let disk_limit = |(index, broker)| Some(request.disk_limit(broker)?.max(held?[index]) as i64);
    let lengths = cluster.partitions.chunk_by(|a, b| a.topic == b.topic).map(<[_]>::len);
    let ends = std::iter::once(0).chain(lengths.scan(0, |end, length| {
        *end += length;
        Some(*end)
    }));
    let longest = scope.partitions.iter().map(|freedom| freedom.rf).max().unwrap_or(0);
    let problem = Problem {
        yardstick,
        partitions: std::mem::take(&mut scope.partitions),
        topics: ends.tuple_windows().map(|(start, end)| start..end).collect(),
        receives: scope.receives.clone(),
        leads: scope.leads.clone(),
        least_crowding: (0..=longest).map(|rf| yardstick.racks.least_crowding(rf.into())).collect(),
        disk_limits: cluster.brokers.iter().enumerate().map(disk_limit).collect(),
        dictated_moves,
        budget: Copying {
            replicas: left(request.max_moves, dictated.replicas),
            bytes: left(request.max_bytes.map(|bytes| bytes.0), dictated.bytes),
        },
        repeatable: !request.is_targeted()
            && request.max_moves.is_none()
            && request.max_bytes.is_none(),
    };
    (problem, dictated)
}

fn reorder_only(problem: &Problem, watch: &Watch) -> Option<ReorderOnly> {
    let mut figures = ReorderOnly { leaders: vec![0; problem.brokers()], links: 0 };
    for list in optimise::reorder_only(problem, watch) {
        figures.leaders[usize::from(list[0])] += 1;
        figures.links += problem.links(&list, list[0]) as u64;
    }
    (!watch.has_stopped()).then_some(figures)
}
