//! Bounds on `leaders`, `links` and `elections` that come from counting alone.

use std::ops::Range;

use itertools::Itertools;

use super::{UpperBound, upper_bound_on};
use crate::{
    model::goal::Goal,
    optimise::{flow::leaders::electable, limits::LeaderSplit, shapes::Shapes},
    problem::{List, Problem},
};

/// The leaders shared as evenly as the pools and each broker's limits allow.
pub fn leaders(problem: &Problem) -> i64 {
    LeaderSplit::of(problem).cost
}

/// Each partition's links if its leader is in the zone that can have the most of its replicas.
pub fn links(problem: &Problem, shapes: &Shapes, lists: &[List]) -> i64 {
    let largest = shapes.shapes.iter().map(|shape| shape.largest_share()).collect_vec();
    let fewest = |(partition, list): (usize, &List)| {
        let links = match shapes.shape_of[partition] {
            Some(shape) => list.len() as i64 - largest[shape as usize],
            None => electable(problem, partition, list)
                .map(|leader| problem.links(list, leader))
                .min()
                .unwrap_or(0),
        };
        links * problem.objective.link_cost(partition)
    };
    lists.iter().enumerate().map(fewest).sum()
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
