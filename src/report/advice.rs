//! What no plan can fix, and what would: more racks, more replicas or more brokers.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Finding, Subject,
    faults::is_retired,
    finding::{Cure, Durability},
    stats::Partitions,
};
use crate::{
    model::{
        cluster::Replicas,
        topology::{Topology, best_spread},
    },
    objective::Domain,
};

pub fn find(subject: Subject, assignment: &[Replicas]) -> Vec<Finding> {
    let Subject { cluster, request, settings, .. } = subject;
    let topology = Topology::as_labelled(cluster);
    if !topology.has_labels() {
        return vec![Finding::NoRacks];
    }
    let brokers = cluster.brokers.iter().enumerate();
    // A broker that is down is expected back, and no reason to buy another.
    let staying = brokers.filter(|(_, b)| !request.is_leaving(b.id) && !is_retired(cluster, b));
    let mut sizes = vec![0; topology.zone_names.len()];
    for (at, _) in staying.clone() {
        // A broker without a label may be in the very rack that seems to be lacking.
        let Some(zone) = topology.named_zone(at) else { return Vec::new() };
        sizes[zone] += 1;
    }
    let domain = if topology.has_zones() { Domain::Zone } else { Domain::Rack };
    let (names, sizes): (Vec<String>, Vec<usize>) =
        topology.zone_names.into_iter().zip(sizes).filter(|&(_, size)| size > 0).unzip();

    let mut groups: BTreeMap<Durability, Partitions> = BTreeMap::new();
    for (index, (partition, list)) in cluster.partitions.iter().zip(assignment).enumerate() {
        let durability = Durability {
            rf: list.len(),
            min_isr: cluster.min_isr(partition, settings.assume_min_isr),
            is_assumed: cluster.topic_of(partition).min_isr.is_none(),
        };
        groups.entry(durability).or_default().add(cluster, index);
    }
    let advice = groups.into_iter().filter_map(|group| fragile(group, &sizes, domain));
    let mut advice = advice.take(10).collect_vec();

    let largest = sizes.iter().copied().max().unwrap_or(0);
    let smaller = names.into_iter().zip(sizes).filter(|&(_, size)| size < largest);
    let lacking = smaller.map(|(name, size)| (name, largest - size)).collect_vec();
    if !lacking.is_empty() && staying.map(|(_, broker)| broker.weight).all_equal() {
        advice.push(Finding::UnevenRacks { domain, lacking });
    }
    advice
}

/// Advice for partitions that cannot stay writable through the loss of a rack, wherever they are put.
fn fragile(group: (Durability, Partitions), sizes: &[usize], domain: Domain) -> Option<Finding> {
    let (durability, all) = group;
    let (rf, racks) = (durability.rf, sizes.len());
    let spare = rf.saturating_sub(durability.min_isr);
    if spare == 0 {
        return Some(Finding::TooFewReplicas(durability, all));
    }
    // Writes survive if no rack holds more than the replicas that can be spared.
    let unplaced = rf.saturating_sub(sizes.iter().map(|&size| size.min(spare)).sum());
    if unplaced == 0 || rf > sizes.iter().sum() {
        return None;
    }
    let together = best_spread(rf, sizes).iter().map(|&(_, max)| max).max()?;
    let cure = match rf <= racks * spare {
        true => Cure::Brokers(unplaced),
        false => Cure::Racks(unplaced.div_ceil(spare)),
    };
    Some(Finding::TooFewRacks { domain, racks, durability, partitions: all.count, together, cure })
}
