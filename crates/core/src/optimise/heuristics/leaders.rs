//! Evens out leader counts while disturbing the loads as little as it can.

use itertools::Itertools;

use crate::{
    model::goal::Goal,
    optimise::{Cancellation, flow::leaders::LeaderFlow, tuning::leader_flow::COST_OF_MEAN_LOAD},
    problem::{List, Problem},
};

/// The leader flow makes `leaders` exact, and then shifts the partitions that carry the least.
pub fn balance_leader_counts(
    problem: &Problem,
    mut lists: Vec<List>,
    cancel: &Cancellation,
) -> Vec<List> {
    let resources = &problem.objective.resources;
    let extra = |at: usize, p: usize| {
        (resources[at].loads[p].leader - resources[at].loads[p].follower) as f64
    };
    let mean = |at: usize| problem.all().map(|p| extra(at, p)).sum::<f64>() / lists.len() as f64;
    let means = (0..resources.len()).map(mean).collect_vec();
    let weight = |partition: usize| {
        let relative =
            means.iter().enumerate().map(|(at, mean)| extra(at, partition) / mean.max(1.0));
        (relative.fold(0.0, f64::max) * COST_OF_MEAN_LOAD) as i64
    };
    let mut flow = LeaderFlow::within(problem, &lists);
    flow.optimise(Goal::Leaders, &lists, cancel);
    flow.minimise(
        |partition, leader| {
            let is_election = leader != problem.partitions[partition].old_leader;
            let shifted = if leader == lists[partition][0] { 0 } else { weight(partition) };
            shifted + i64::from(is_election)
        },
        cancel,
    );
    flow.reorder(&mut lists);
    lists
}
