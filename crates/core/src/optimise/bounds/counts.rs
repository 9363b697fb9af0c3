//! Bounds on `leaders`, `links` and `elections` that come from counting alone.

use std::ops::Range;

use super::{UpperBound, upper_bound_on};
use crate::{
    model::goal::Goal,
    objective::Band,
    optimise::{flow::leaders::electable, limits::LeaderSplit, shapes::Shapes},
    problem::{List, Problem},
};

/// The leaders shared as evenly as the pools and each broker's limits allow.
pub fn leaders(problem: &Problem) -> i64 {
    LeaderSplit::of(problem).cost
}

/// Each partition's links if it is led from its best zone, with as many replicas there as can be.
pub fn links(problem: &Problem, shapes: &Shapes, lists: &[List]) -> i64 {
    let objective = problem.objective;
    let fewest = |(partition, list): (usize, &List)| match shapes.of(partition) {
        Some(shape) => {
            let zones = shape.ranges.iter().enumerate().filter(|(_, range)| range.high > 0);
            let led_from = |(zone, range): (usize, &Band)| {
                (list.len() as i64 - range.high) * objective.link_cost(partition)
                    + objective.client_cost(partition, zone)
            };
            zones.map(led_from).min()
        }
        None => electable(problem, partition, list)
            .map(|leader| problem.crossing(partition, list, leader))
            .min(),
    };
    lists.iter().enumerate().filter_map(fewest).sum()
}

/// By broker: how many of these partitions it leads today and may go on leading.
pub fn retainable_leaders(problem: &Problem, partitions: Range<usize>) -> Vec<i64> {
    let mut counts = vec![0; problem.brokers()];
    for partition in partitions {
        let leader = problem.partitions[partition].old_leader;
        counts[usize::from(leader)] +=
            i64::from(problem.may_hold(partition, leader) && problem.may_lead(partition, leader));
    }
    counts
}

/// Partitions whose leader may not stay and, if `leaders` is bounded above by an even split, those
/// that a broker leads beyond its part of one.
pub fn elections(problem: &Problem, assumed: &[UpperBound]) -> i64 {
    let partitions = problem.partitions.len() as i64;
    let mut could_stay = retainable_leaders(problem, problem.all());
    if let Some(upper) = upper_bound_on(assumed, Goal::Leaders)
        && let LeaderSplit { cost, ranges } = LeaderSplit::of(problem)
        && upper == cost
    {
        could_stay.iter_mut().zip(ranges).for_each(|(count, even)| *count = even.high.min(*count));
    }
    partitions - could_stay.iter().sum::<i64>()
}
