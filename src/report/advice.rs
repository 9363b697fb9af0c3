//! What no plan can fix, and what would: more racks, more replicas or more brokers.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Finding, Subject,
    finding::Kind,
    format::{self, count, verb},
};
use crate::{
    model::{
        cluster::Replicas,
        topology::{Topology, best_spread},
    },
    report::stats::{self, Partitions},
    text,
};

pub fn find(subject: Subject, assignment: &[Replicas]) -> Vec<Finding> {
    let Subject { cluster, request, .. } = subject;
    let topology = Topology::as_labelled(cluster);
    if !topology.has_labels() {
        let message = "No broker has a known rack, so replicas cannot be kept in different racks. \
                       Set broker.rack, or describe the racks with --racks.";
        return vec![Kind::NoRacks.with_message(message.into())];
    }
    let staying = cluster.brokers.iter().zip((0..).map(|at| topology.named_zone(at)));
    let staying = staying.filter(|(b, _)| b.state.is_up() && !request.is_leaving(b.id));
    let mut sizes = vec![0; topology.zone_names.len()];
    for (_, zone) in staying.clone() {
        // A broker without a label may be the very rack that seems to be lacking.
        let Some(zone) = zone else { return Vec::new() };
        sizes[zone] += 1;
    }
    let (names, sizes): (Vec<&str>, Vec<usize>) = topology
        .zone_names
        .iter()
        .map(String::as_str)
        .zip(sizes)
        .filter(|&(_, size)| size > 0)
        .unzip();
    let place = if topology.has_zones() { "zone" } else { "rack" };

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
    let mut kinds: BTreeMap<Durability, Partitions> = BTreeMap::new();
    for (index, (partition, list)) in cluster.partitions.iter().zip(assignment).enumerate() {
        let kind = Durability {
            rf: list.len(),
            min_isr: stats::min_isr(cluster, partition, subject.settings.assume_min_isr),
            assumed: cluster.topic_of(partition).min_isr.is_none(),
        };
        kinds.entry(kind).or_default().add(cluster, index);
    }
    let advise = |(kind, partitions): (Durability, _)| kind.advise(&partitions, sizes, place);
    kinds.into_iter().filter_map(advise).take(10).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Durability {
    rf: usize,
    min_isr: usize,
    assumed: bool,
}

impl Durability {
    fn advise(self, partitions: &Partitions, sizes: &[usize], place: &str) -> Option<Finding> {
        let Self { rf, min_isr, assumed } = self;
        let who = count(partitions.count, "partition");
        let setting = format!("{} min ISR of {min_isr}", if assumed { "an assumed" } else { "a" });
        let spare = rf.saturating_sub(min_isr);
        if spare == 0 {
            return Some(Kind::TooFewReplicas.with_message(format!(
                "At RF {rf} and {setting}, acks=all writes to {who} ({}) cannot survive the loss \
                 of one replica. That takes RF {}.",
                format::names(partitions),
                min_isr + 1
            )));
        }
        // Writes survive if no rack holds more than the replicas that can be spared.
        let homeless = rf.saturating_sub(sizes.iter().map(|&size| size.min(spare)).sum());
        if homeless == 0 || rf > sizes.iter().sum() {
            return None;
        }
        let together = best_spread(rf, sizes).iter().map(|&(_, max)| max).max()?;
        let cure = match (homeless.div_ceil(spare), sizes.len()) {
            (_, racks) if rf <= racks * spare => {
                format!("{} in the smallest {place}s", more(homeless, "broker"))
            }
            (1, 1) => format!("A second {place}"),
            (1, 2) => format!("A third {place}"),
            (lacking, _) => more(lacking, place),
        };
        Some(Kind::TooFewRacks.with_message(format!(
            "With {}, {who} must keep {together} of {rf} replicas in one {place}, and at {setting} \
             losing it stops {} acks=all writes. {cure} would fix that.",
            count(sizes.len() as u64, place),
            verb(partitions.count, "its", "their"),
        )))
    }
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
        Kind::UnevenRacks.with_message(format!(
            "The {place}s differ in size, so load cannot be even over both {place}s and brokers. \
             To make them equal, add {}.",
            text::list(additions)
        ))
    })
}
