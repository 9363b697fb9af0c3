//! A bound for `topics`: each topic spread as evenly as it could be if it were the only one.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{counts::add, zones::Shapes};
use crate::optimise::{
    curve::{Curve, Span, least_cost},
    problem::{List, Problem},
    standing::topic_costs,
};

/// `lists` only saves work: a topic with nothing doubled up in them needs no counting.
pub fn bound(problem: &Problem, shapes: &Shapes, lists: &[List]) -> i64 {
    let least_steep = problem.yardstick.steepness.iter().copied().min().unwrap_or(1);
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

fn alone(
    problem: &Problem,
    shapes: &Shapes,
    members: &[Vec<usize>],
    topic: std::ops::Range<usize>,
) -> i64 {
    let mut holds: Vec<Span> = vec![(0, 0); problem.brokers()];
    let mut leads = holds.clone();
    let mut by_zone: Vec<Span> = vec![(0, 0); shapes.zones];
    let (mut replicas, mut open) = (0, 0);
    for partition in topic.clone() {
        let freedom = &problem.partitions[partition];
        replicas += i64::from(freedom.rf);
        open += i64::from(freedom.may_add);
        for (place, &broker) in freedom.holders.iter().enumerate() {
            let is_extra = i64::from(!(freedom.may_add && problem.receives[usize::from(broker)]));
            add(
                &mut holds[usize::from(broker)],
                (i64::from(freedom.is_rigid() || place < usize::from(freedom.required)), is_extra),
            );
            if problem.may_lead(partition, broker) {
                add(
                    &mut leads[usize::from(broker)],
                    (freedom.leader_fixed.into(), if freedom.leader_fixed { 1 } else { is_extra }),
                );
            }
        }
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
    for broker in problem.receivers().map(usize::from) {
        holds[broker].1 += open;
        leads[broker].1 += if problem.leads[broker] { open } else { 0 };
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
