//! What no plan can fix, and what would: more racks, more replicas or more brokers.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Finding, Subject,
    finding::Kind,
    say::{self, count, verb},
};
use crate::{
    audit::{self, Partitions, Places},
    cluster::Replicas,
    goals::best_spread,
    words,
};

pub fn find(subject: Subject, assignment: &[Replicas]) -> Vec<Finding> {
    let Subject { cluster, request, .. } = subject;
    let places = Places::today(cluster);
    if !places.has_racks() {
        let message = "No broker has a rack, so nothing keeps a partition's replicas apart. Set \
                       broker.rack, or describe the racks with --racks.";
        return vec![Kind::NoRacks.saying(message.into())];
    }
    let staying = cluster.brokers.iter().zip(&places.zone_of);
    let staying = staying.filter(|(b, _)| b.state.is_up() && !request.is_leaving(b.id));
    let mut sizes = vec![0; places.zones.len()];
    for (_, zone) in staying.clone() {
        // A broker without a label may be the very rack that seems to be lacking.
        let Some(zone) = zone else { return Vec::new() };
        sizes[*zone] += 1;
    }
    let (names, sizes): (Vec<&str>, Vec<usize>) =
        places.zones.iter().zip(sizes).filter(|&(_, size)| size > 0).unzip();
    let place = if places.has_zones() { "zone" } else { "rack" };

    let mut advice = fragile(subject, assignment, &sizes, place);
    if staying.map(|(broker, _)| broker.weight).all_equal() {
        advice.extend(uneven(&names, &sizes, place));
    }
    advice
}

/// Partitions that cannot stay writable through the loss of any one rack, wherever they are put.
fn fragile(
    subject: Subject,
    assignment: &[Replicas],
    sizes: &[usize],
    place: &str,
) -> Vec<Finding> {
    let cluster = subject.cluster;
    let mut kinds: BTreeMap<(usize, usize), Partitions> = BTreeMap::new();
    for (index, (partition, list)) in cluster.partitions.iter().zip(assignment).enumerate() {
        let min_isr =
            audit::min_isr(cluster, partition, list.len(), subject.settings.assume_min_isr);
        kinds.entry((list.len(), min_isr)).or_default().add(cluster, index);
    }
    let advise = |((rf, min_isr), partitions): ((usize, usize), Partitions)| {
        let who = count(partitions.count, "partition");
        let spare = rf - min_isr;
        if spare == 0 {
            return Some(Kind::TooFewReplicas.saying(format!(
                "At RF {rf} and min ISR {min_isr}, losing one broker stops acks=all writes to {who} \
                 ({}). RF {} would fix that.",
                say::names(&partitions),
                rf + 1
            )));
        }
        let together = best_spread(rf, sizes).iter().map(|&(_, most)| most).max()?;
        let held: usize = sizes.iter().map(|&size| size.min(spare)).sum();
        let cure = match rf.div_ceil(spare).saturating_sub(sizes.len()) {
            0 => format!("{} in the smallest {place}s", more(rf.saturating_sub(held), "broker")),
            1 if sizes.len() == 1 => format!("A second {place}"),
            1 if sizes.len() == 2 => format!("A third {place}"),
            lacking => more(lacking, place),
        };
        (together > spare && rf <= sizes.iter().sum()).then(|| {
            Kind::TooFewRacks.saying(format!(
                "With {}, {who} must keep {together} of {rf} replicas in one {place}, and at min \
                 ISR {min_isr} losing it stops {} acks=all writes. {cure} would fix that.",
                count(sizes.len() as u64, place),
                verb(partitions.count, "its", "their"),
            ))
        })
    };
    kinds.into_iter().filter_map(advise).take(10).collect()
}

fn more(n: usize, noun: &str) -> String {
    count(n as u64, &format!("more {noun}"))
}

fn uneven(names: &[&str], sizes: &[usize], place: &str) -> Option<Finding> {
    let largest = *sizes.iter().max()?;
    let smaller = names.iter().zip(sizes).filter(|&(_, &size)| size < largest);
    let additions = smaller
        .map(|(name, size)| format!("{} to {name}", count((largest - size) as u64, "broker")))
        .collect_vec();
    (!additions.is_empty()).then(|| {
        Kind::UnevenRacks.saying(format!(
            "The {place}s differ in size, so load cannot be even over both {place}s and brokers. \
             To make them equal, add {}.",
            words::list(additions)
        ))
    })
}
