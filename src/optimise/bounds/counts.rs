//! Bounds on `leaders`, `links` and `elections` that come from counting alone.

use std::ops::Range;

use itertools::Itertools;

use super::{Cap, cap_on};
use crate::{
    model::goal::Goal,
    objective::Role,
    optimise::{
        curve::{Curve, even_ranges, min_cost},
        flow::leaders::electable,
        limits::leader_limits,
        shapes::Shapes,
    },
    problem::{List, Problem},
};

/// The leaders shared as evenly as each broker's limits allow.
pub fn leaders(problem: &Problem) -> i64 {
    let limits = leader_limits(problem, problem.all());
    let brokers = Curve::all(problem, Role::Leader).into_iter().zip(limits);
    min_cost(brokers, problem.partitions.len() as i64)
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
pub fn leaders_who_could_stay(problem: &Problem, partitions: Range<usize>) -> Vec<i64> {
    let mut counts = vec![0; problem.brokers()];
    for partition in partitions {
        let leader = problem.partitions[partition].old_leader;
        counts[usize::from(leader)] +=
            i64::from(problem.may_hold(partition, leader) && problem.may_lead(partition, leader));
    }
    counts
}

/// Partitions whose leader may not stay and, if `leaders` is capped at an even split, those that a
/// broker leads beyond its part of one.
pub fn elections(problem: &Problem, caps: &[Cap]) -> i64 {
    let partitions = problem.partitions.len() as i64;
    let mut could_stay = leaders_who_could_stay(problem, problem.all());
    if cap_on(caps, Goal::Leaders).is_some_and(|cap| cap == leaders(problem)) {
        let limits = leader_limits(problem, problem.all());
        let even = even_ranges(&Curve::all(problem, Role::Leader), &limits, partitions);
        could_stay.iter_mut().zip(even).for_each(|(count, even)| *count = even.high.min(*count));
    }
    partitions - could_stay.iter().sum::<i64>()
}
