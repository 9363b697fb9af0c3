//! A bound for `topics`: each topic spread as evenly as it could be if it were the only one.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    counts::{add, leader_limits, leaders_who_could_stay},
    zones::Shapes,
};
use crate::optimise::{
    curve::{Curve, Span, least_cost, water_level},
    placement::limits,
    problem::{List, Problem},
    standing::topic_costs,
};

/// Past this many topics times brokers, the bound on elections is not worth its time.
const ELECTIONS_WORK: usize = 200_000;

/// `lists` only saves work: a topic with nothing doubled up in them needs no counting.
pub fn bound(problem: &Problem, shapes: &Shapes, lists: &[List]) -> i64 {
    let least_steep = problem.objective.inverse_weights.iter().copied().min().unwrap_or(1);
    let members = (0..problem.brokers()).into_group_map_by(|&broker| problem.zone(broker as u16));
    let members =
        (0..shapes.zones).map(|zone| members.get(&zone).cloned().unwrap_or_default()).collect_vec();
    let mut scratch = vec![[0; 2]; problem.brokers()];
    let mut known = FxHashMap::default();
    let mut total = 0;
    for topic in &problem.topics {
        let partitions = &problem.partitions[topic.clone()];
        let costs: i64 = topic_costs(problem, &lists[topic.clone()], &mut scratch).iter().sum();
        let one_each =
            least_steep * partitions.iter().map(|freedom| i64::from(freedom.rf) + 1).sum::<i64>();
        if costs == one_each || partitions.iter().all(|freedom| freedom.is_pinned()) {
            total += costs;
            continue;
        }
        let alone = || alone(problem, shapes, &members, topic.clone());
        let is_free = |p: usize| {
            let freedom = &problem.partitions[p];
            freedom.may_add
                && !freedom.demotion_waived
                && freedom.required == 0
                && freedom.holders.iter().all(|&b| problem.receives[usize::from(b)])
        };
        total += match topic.clone().all(is_free) {
            true => *known
                .entry(
                    shapes.shape_of[topic.clone()].iter().sorted().dedup_with_count().collect_vec(),
                )
                .or_insert_with(alone),
            false => alone(),
        };
    }
    total
}

/// A bound on elections among plans whose `topics` is at most `cap`.
///
/// Leading each topic evenly takes some elections. Each one that is saved leaves a broker outside its
/// even share, which adds at least 2 to `topics`, and only `cap` less the bound is there to spend.
pub fn elections(problem: &Problem, cap: i64, shapes: &Shapes, lists: &[List]) -> Option<i64> {
    if problem.objective.inverse_weights.iter().any(|&steepness| steepness != 1)
        || problem.topics.len() * problem.brokers() > ELECTIONS_WORK
    {
        return None;
    }
    let mut needed = 0;
    for topic in &problem.topics {
        let limits = leader_limits(problem, topic.clone());
        let level = water_level(
            limits.iter().map(|&span| (problem.topic_curve(0), span)),
            topic.len() as i64,
        );
        let (mut spare, mut kept, mut keepable) = (topic.len() as i64, 0, 0);
        for (&span, led) in limits.iter().zip(leaders_who_could_stay(problem, topic.clone())) {
            let (least, most) = problem.topic_curve(0).wanted(level, span);
            (spare, kept, keepable) =
                (spare - least, kept + led.min(least), keepable + (led.min(most) - least).max(0));
        }
        needed += topic.len() as i64 - kept - keepable.min(spare);
    }
    Some(needed - (cap - bound(problem, shapes, lists)) / 2)
}

fn alone(
    problem: &Problem,
    shapes: &Shapes,
    members: &[Vec<usize>],
    topic: std::ops::Range<usize>,
) -> i64 {
    let (holds, leads) = (limits(problem, topic.clone()), leader_limits(problem, topic.clone()));
    let mut by_zone: Vec<Span> = vec![(0, 0); shapes.zones];
    let mut replicas = 0;
    for partition in topic.clone() {
        let freedom = &problem.partitions[partition];
        replicas += i64::from(freedom.rf);
        match shapes.of(partition) {
            Some(shape) => {
                by_zone.iter_mut().zip(&shape.spans).for_each(|(sum, &span)| add(sum, span))
            }
            None => freedom
                .holders
                .iter()
                .for_each(|&broker| add(&mut by_zone[problem.zone(broker)], (1, 1))),
        }
    }
    let leaders = least_cost(
        leads.iter().enumerate().map(|(broker, &span)| (problem.topic_curve(broker), span)),
        topic.len() as i64,
    );
    let zones = members.iter().map(|zone| {
        zone.iter().map(|&broker| (problem.topic_curve(broker), holds[broker])).collect_vec()
    });
    leaders + within_zones(&zones.zip(by_zone).collect_vec(), replicas)
}

/// [`least_cost`], when each zone's total has limits too. Any price gives a bound; this finds the best.
fn within_zones(zones: &[(Vec<(Curve, Span)>, Span)], total: i64) -> i64 {
    let taken = |(brokers, (least, most)): &(Vec<(Curve, Span)>, Span), price: i64| {
        brokers
            .iter()
            .map(|&(curve, limits)| curve.wanted(price, limits).1)
            .sum::<i64>()
            .clamp(*least, *most)
    };
    let enough = |price: i64| zones.iter().map(|zone| taken(zone, price)).sum::<i64>() >= total;
    let mut high = 1;
    while !enough(high) && high < 1 << 40 {
        high *= 2;
    }
    let mut low = high / 2;
    while low < high {
        let price = (low + high) / 2;
        (low, high) = if enough(price) { (low, price) } else { (price + 1, high) };
    }
    let surplus = |zone: &(Vec<(Curve, Span)>, Span)| {
        least_cost(zone.0.iter().copied(), taken(zone, low)) - low * taken(zone, low)
    };
    zones.iter().map(surplus).sum::<i64>() + low * total
}
