//! Bounds that take each topic alone, as if it were the only one.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::counts::retainable_leaders;
use crate::{
    model::goal::Goal,
    objective::{Band, Role},
    optimise::{
        curve::{Curve, even_ranges, min_cost},
        limits::{leader_limits, replica_limits},
        score::{TopicCounts, TopicSize},
        shapes::Shapes,
        tuning::bounds::ELECTIONS_WORK,
    },
    problem::{Broker, List, Problem},
};

/// Each topic spread as evenly as it could be. `lists` is a shortcut: a topic that is already
/// optimal there needs no counting.
pub fn bound(problem: &Problem, shapes: &Shapes, lists: &[List]) -> i64 {
    let objective = problem.objective;
    let cheapest_unit = match objective.topic_tolerance {
        0 => objective.inverse_weights.iter().copied().min().unwrap_or(1),
        _ => 0,
    };
    let members = zone_members(problem);
    let mut counts = TopicCounts::new(problem);
    let mut known = FxHashMap::default();
    let mut total = 0;
    for (topic, partitions) in problem.topics.iter().enumerate() {
        let counts = counts.read(problem, topic, lists);
        let (size, cost) = (counts.size, counts.score(problem).goals[Goal::Topics]);
        let constraints = &problem.partitions[partitions.clone()];
        if cost == cheapest_unit * (size.replicas + size.partitions)
            || constraints.iter().all(|constraints| constraints.is_pinned())
        {
            total += cost;
            continue;
        }
        // Topics that may go wherever their class allows differ only in their shapes.
        let is_free = |p: usize| {
            let constraints = &problem.partitions[p];
            !constraints.leader_rule_waived
                && constraints.required == 0
                && constraints.lagging == 0
                && constraints.may_add
                && constraints.current.iter().all(|&broker| problem.may_receive(p, broker))
        };
        let alone = || alone(problem, shapes, &members, size);
        total += if partitions.clone().all(is_free) {
            let shapes = shapes.shape_of[partitions.clone()].iter().sorted().dedup_with_count();
            *known.entry(shapes.collect_vec()).or_insert_with(alone)
        } else {
            alone()
        };
    }
    total
}

/// The replicas of each topic that do not fit under its limits, in some zone or in the cluster.
pub fn piles(problem: &Problem, shapes: &Shapes, lists: &[List]) -> i64 {
    let mut counts = TopicCounts::new(problem);
    let mut total = 0;
    for (topic, partitions) in problem.topics.iter().enumerate() {
        let counts = counts.read(problem, topic, lists);
        if counts.score(problem).goals[Goal::Piles] == 0 {
            continue;
        }
        let (mut forced, mut room) = (0, vec![0; shapes.zones]);
        for (broker, limits) in replica_limits(problem, partitions.clone()).into_iter().enumerate()
        {
            let limit = counts.size.pile_limit(problem, broker, counts.on[broker].today);
            forced += (limits.low - limit).max(0);
            room[problem.zone(broker as Broker)] += limits.clamp(limit);
        }
        let zones = shapes.zone_totals(problem, partitions.clone());
        let by_zone: i64 =
            zones.iter().zip(&room).map(|(held, room)| (held.low - room).max(0)).sum();
        total += forced + by_zone.max(counts.size.replicas - room.iter().sum::<i64>());
    }
    total
}

/// A bound on elections among plans whose `topics` is at most `upper`.
///
/// Leading each topic evenly takes some elections. Each one that is saved leaves a broker outside its
/// even share, which adds at least 2 to `topics`, and only `upper` less the bound is there to spend.
pub fn elections(problem: &Problem, upper: i64, shapes: &Shapes, lists: &[List]) -> Option<i64> {
    let objective = problem.objective;
    let is_plain =
        objective.topic_tolerance == 0 && objective.inverse_weights.iter().all(|&w| w == 1);
    if !is_plain || problem.topics.len() * problem.brokers() > ELECTIONS_WORK {
        return None;
    }
    let squares = vec![Curve { weight: 1, band: Band::default() }; problem.brokers()];
    let mut needed = 0;
    for topic in problem.topics {
        let partitions = topic.len() as i64;
        let even = even_ranges(&squares, &leader_limits(problem, topic.clone()), partitions);
        let (mut remainder, mut kept, mut keepable) = (partitions, 0, 0);
        for (even, led) in even.into_iter().zip(retainable_leaders(problem, topic.clone())) {
            remainder -= even.low;
            kept += led.min(even.low);
            keepable += (led.min(even.high) - even.low).max(0);
        }
        needed += partitions - kept - keepable.min(remainder);
    }
    Some(needed - (upper - bound(problem, shapes, lists)) / 2)
}

fn zone_members(problem: &Problem) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); problem.objective.topology.zones()];
    (0..problem.brokers()).for_each(|broker| members[problem.zone(broker as Broker)].push(broker));
    members
}

fn alone(problem: &Problem, shapes: &Shapes, members: &[Vec<usize>], size: TopicSize) -> i64 {
    let partitions = || problem.topics[size.topic].clone();
    let (holds, leads) =
        (replica_limits(problem, partitions()), leader_limits(problem, partitions()));
    let led =
        (0..leads.len()).map(|b| (size.curve(problem, Role::Leader, b), leads[b])).collect_vec();
    let held = |zone: &Vec<usize>| {
        zone.iter().map(|&b| (size.curve(problem, Role::Replica, b), holds[b])).collect_vec()
    };
    let zones =
        members.iter().map(held).zip(shapes.zone_totals(problem, partitions())).collect_vec();
    min_cost(led.iter().copied(), size.partitions) + within_zones(&zones, size.replicas)
}

/// A zone's brokers with their limits, and the limits of its total.
type Zone = (Vec<(Curve, Band)>, Band);

/// [`min_cost`], when each zone's total has limits too. Any price gives a bound; this finds the best.
fn within_zones(zones: &[Zone], total: i64) -> i64 {
    let taken = |(brokers, limits): &Zone, price: i64| {
        limits.clamp(brokers.iter().map(|&(curve, own)| curve.best_counts(price, own).high).sum())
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
    let surplus =
        |zone: &Zone| min_cost(zone.0.iter().copied(), taken(zone, low)) - low * taken(zone, low);
    zones.iter().map(surplus).sum::<i64>() + low * total
}
