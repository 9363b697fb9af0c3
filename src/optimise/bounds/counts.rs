//! Bounds that come from counting alone. `docs/proofs.md` has the argument for each.

use std::ops::Range;

use itertools::Itertools;

use super::zones::Shapes;
use crate::optimise::{
    curve::{Curve, Span, least_cost},
    leaders::electable,
    problem::{List, Problem},
};

/// By broker: how many partitions nobody else can lead, and how many it can lead at all.
pub fn leader_limits(problem: &Problem, partitions: Range<usize>) -> Vec<Span> {
    let mut limits = vec![(0, 0); problem.brokers()];
    // Partitions that any receiver could lead: any that may lead, and then even a demoted one.
    let (mut open, mut open_to_demoted) = (0, 0);
    for partition in partitions {
        let freedom = &problem.partitions[partition];
        let is_open = freedom.may_add && !freedom.leader_fixed;
        open += i64::from(is_open);
        open_to_demoted += i64::from(is_open && freedom.demotion_waived);
        let holders = freedom.holders.iter().filter(|&&broker| problem.may_lead(partition, broker));
        let is_sole = !is_open && holders.clone().count() == 1;
        for broker in holders.map(|&broker| usize::from(broker)) {
            limits[broker].0 += i64::from(is_sole);
            limits[broker].1 += i64::from(!(is_open && problem.receives[broker]));
        }
    }
    for broker in problem.receivers().map(usize::from) {
        limits[broker].1 += if problem.leads[broker] { open } else { open_to_demoted };
    }
    limits
}

/// Each broker at its cheapest count within `limits`, when they must add up to `total`.
pub fn even_split(curves: &[Curve], limits: &[Span], total: i64) -> i64 {
    least_cost(curves.iter().copied().zip(limits.iter().copied()), total)
}

/// The least cost of the brokers' counts if at most `copies` units can be added to `start`, and
/// any number taken away. Adding and taking are priced apart, which can only understate the cost.
pub fn within_copies(curves: &[Curve], start: &[i64], total: i64, copies: i64) -> i64 {
    let kept = start.iter().map(|&count| (0, count));
    let added = start.iter().map(|&count| (count, count + copies));
    let (kept, added) = (kept.collect_vec(), added.collect_vec());
    let held: i64 = start.iter().sum();
    let cost = |copies: i64| {
        let at_start: i64 = curves.iter().zip(start).map(|(curve, &count)| curve.cost(count)).sum();
        even_split(curves, &kept, total - copies) + even_split(curves, &added, held + copies)
            - at_start
    };
    // The cost is convex in how many copies are made.
    let (mut low, mut high) = ((total - held).max(0), copies.min(total));
    while low < high {
        let middle = (low + high) / 2;
        if cost(middle + 1) < cost(middle) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    cost(low)
}

/// The most that `racks` can fall within the budget, from the least copying (`start`) toward each
/// partition's best (`best`). A copy gains at most what the most crowded replica was paying.
pub fn rack_gain_within_budget(problem: &Problem, start: &[List], best: &[List]) -> i64 {
    let mut gains = Vec::new();
    let (mut replicas, mut bytes) = (problem.budget.replicas, problem.budget.bytes);
    for (partition, (start, best)) in start.iter().zip(best).enumerate() {
        let forced = problem.new_replicas(partition, start);
        (replicas, bytes) = (replicas - forced, bytes - forced * problem.size(partition));
        let mut left = problem.crowding(start) - problem.crowding(best);
        let paid =
            |&broker: &u16| problem.crowding_beside(start, Some(broker), problem.rack(broker));
        let step = start.iter().map(paid).max().unwrap_or(0).max(1);
        while left > 0 {
            gains.push((left.min(step), problem.size(partition)));
            left -= step;
        }
    }
    gains.sort_unstable_by_key(|&(gain, _)| -gain);
    let by_replicas: i64 = gains.iter().take(replicas.max(0) as usize).map(|&(gain, _)| gain).sum();
    gains.sort_by(|a, b| {
        (i128::from(b.0) * i128::from(a.1)).cmp(&(i128::from(a.0) * i128::from(b.1)))
    });
    let mut by_bytes = 0;
    for (gain, size) in gains {
        if size > bytes {
            by_bytes +=
                (i128::from(gain) * i128::from(bytes.max(0)) / i128::from(size.max(1))) as i64;
            break;
        }
        (by_bytes, bytes) = (by_bytes + gain, bytes - size);
    }
    by_replicas.min(by_bytes)
}

/// Each partition's links if its leader is in the zone that can have the most of its replicas.
pub fn links(problem: &Problem, shapes: &Shapes, lists: &[List]) -> i64 {
    let largest = shapes.shapes.iter().map(|shape| shape.largest_share()).collect_vec();
    let least = |(partition, list): (usize, &List)| {
        let links = match shapes.shape_of[partition] {
            Some(shape) => list.len() as i64 - largest[shape as usize],
            None => electable(problem, partition, list)
                .map(|leader| problem.links(list, leader))
                .min()
                .unwrap_or(0),
        };
        links * problem.objective.link_cost(partition)
    };
    lists.iter().enumerate().map(least).sum()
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

/// Partitions whose leader may not stay, plus those that a broker leads beyond the `most` it may.
pub fn elections(problem: &Problem, most: impl Fn(usize) -> i64) -> i64 {
    let could_stay = leaders_who_could_stay(problem, problem.all());
    let staying = could_stay.iter().enumerate().map(|(broker, &count)| count.min(most(broker)));
    problem.partitions.len() as i64 - staying.sum::<i64>()
}

/// Bytes outside the bands: what a broker must hold above its band, and what a zone, or the whole
/// cluster, has too much or too little of.
pub fn disk(problem: &Problem, shapes: &Shapes) -> i64 {
    let Some(disk) = problem.objective.shares(crate::model::goal::Goal::DISK) else { return 0 };
    let mut floors = vec![0; problem.brokers()];
    let mut kept = floors.clone();
    let mut free_by_shape = vec![0; shapes.shapes.len()];
    let (mut total, mut oversize) = (0, 0);
    let tallest = disk.bands.iter().map(|band| band.high).max().unwrap_or(0);
    let mut by_zone: Vec<Span> = vec![(0, 0); shapes.zones];
    for (partition, freedom) in problem.partitions.iter().enumerate() {
        let size = problem.size(partition);
        let certain = if freedom.is_rigid() {
            &freedom.holders[..usize::from(freedom.rf)]
        } else {
            freedom.must_keep()
        };
        let stays = |broker: &&u16| problem.objective.staying[usize::from(**broker)];
        let counted =
            i64::from(freedom.rf) - certain.iter().filter(|broker| !stays(broker)).count() as i64;
        (total, oversize) = (total + counted * size, oversize + counted * (size - tallest).max(0));
        certain.iter().for_each(|&broker| floors[usize::from(broker)] += size);
        freedom.holders.iter().for_each(|&broker| kept[usize::from(broker)] += size);
        match shapes.shape_of[partition] {
            Some(shape) => free_by_shape[shape as usize] += size,
            None => certain
                .iter()
                .filter(stays)
                .for_each(|&b| add(&mut by_zone[problem.zone(b)], (size, size))),
        }
    }
    for (shape, &bytes) in shapes.shapes.iter().zip(&free_by_shape) {
        by_zone
            .iter_mut()
            .zip(&shape.spans)
            .for_each(|(sum, span)| add(sum, (span.0 * bytes, span.1 * bytes)));
    }
    let may_add = problem.partitions.iter().any(|freedom| freedom.may_add);
    let reach = |broker: usize| {
        (floors[broker], if may_add && problem.receives[broker] { total } else { kept[broker] })
    };
    let staying = (0..problem.brokers()).filter(|&broker| problem.objective.staying[broker]);
    let brokers = |zone: Option<usize>| {
        let members = staying
            .clone()
            .filter(move |&b| zone.is_none_or(|zone| problem.zone(b as u16) == zone));
        members.map(|broker| (reach(broker), (disk.bands[broker].low, disk.bands[broker].high)))
    };
    let zone_by_zone = by_zone
        .iter()
        .enumerate()
        .map(|(zone, &held)| outside_bands(brokers(Some(zone)), held))
        .sum();
    outside_bands(brokers(None), (total, total)).max(zone_by_zone).max(oversize)
}

/// The same for leader traffic, which knows no zones.
pub fn traffic(problem: &Problem) -> i64 {
    let Some(traffic) = problem.objective.shares(crate::model::goal::Goal::TRAFFIC) else {
        return 0;
    };
    let tallest = traffic.bands.iter().map(|band| band.high).max().unwrap_or(0);
    let mut reach: Vec<Span> = vec![(0, 0); problem.brokers()];
    let (mut total, mut oversize, mut open_to_all) = (0, 0, 0);
    for (partition, freedom) in problem.partitions.iter().enumerate() {
        let rate = problem.rate(partition);
        if freedom.leader_fixed && !problem.objective.staying[usize::from(freedom.holders[0])] {
            continue;
        }
        (total, oversize) = (total + rate, oversize + (rate - tallest).max(0));
        open_to_all += if freedom.may_add && !freedom.leader_fixed { rate } else { 0 };
        for &broker in freedom.holders.iter().filter(|&&broker| problem.may_lead(partition, broker))
        {
            add(
                &mut reach[usize::from(broker)],
                (if freedom.leader_fixed { rate } else { 0 }, rate),
            );
        }
    }
    problem.receivers().for_each(|broker| reach[usize::from(broker)].1 += open_to_all);
    let staying = (0..problem.brokers()).filter(|&broker| problem.objective.staying[broker]);
    let brokers = staying
        .map(|broker| (reach[broker], (traffic.bands[broker].low, traffic.bands[broker].high)));
    outside_bands(brokers, (total, total)).max(oversize)
}

/// The least total distance from their bands of loads that each lie in a range and sum into `total`.
fn outside_bands(brokers: impl Iterator<Item = (Span, Span)>, total: Span) -> i64 {
    let (mut unavoidable, mut free) = (0, (0, 0));
    for ((least, most), (low, high)) in brokers {
        unavoidable += (least - high).max(low - most).max(0);
        add(&mut free, (low.clamp(least, most), high.clamp(least, most)));
    }
    unavoidable + (total.0 - free.1).max(free.0 - total.1).max(0)
}

pub fn add(sum: &mut Span, more: Span) {
    *sum = (sum.0 + more.0, sum.1 + more.1);
}

/// The most new replicas that the budget can pay for.
pub fn most_copies(problem: &Problem) -> i64 {
    let open = problem.partitions.iter().enumerate().filter(|(_, freedom)| freedom.may_add);
    let sizes = open.flat_map(|(partition, freedom)| {
        std::iter::repeat_n(problem.size(partition), freedom.rf.into())
    });
    let mut left = problem.budget.bytes;
    let affordable = sizes.sorted_unstable().take_while(|size| {
        left -= size;
        left >= 0
    });
    problem.budget.replicas.min(affordable.count() as i64)
}
