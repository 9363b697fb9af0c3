//! Decides which brokers there are, which of them run, and which rack each is in.

use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::{
    formats::{cluster::facts::Facts, input::quoted, limits::MAX_BROKERS},
    model::{
        cluster::{Broker, BrokerId, BrokerState, Cluster},
        warning::Warning,
    },
    text::list,
};

pub fn merge(
    facts: &mut Facts,
    racks: &BTreeMap<BrokerId, String>,
    cluster: &mut Cluster,
) -> anyhow::Result<()> {
    let (mut holding, mut working) = (FxHashSet::default(), FxHashSet::default());
    for partition in &cluster.partitions {
        for &id in &partition.replicas {
            holding.insert(id);
        }
        ensure!(
            holding.len() <= MAX_BROKERS,
            "the replica lists name more brokers than the limit of {MAX_BROKERS}"
        );
        // An offline partition keeps its last replica in the ISR, dead or not.
        if partition.leader != Some(None) {
            working.extend(partition.leader.flatten());
            working.extend(partition.isr.iter().flatten().copied());
        }
    }
    for id in holding {
        facts.broker(id).map_err(|cause| anyhow!(cause))?;
    }
    override_racks(facts, racks)?;
    cluster.brokers_described = facts.has_racks || !racks.is_empty();
    let has_dirs = facts.brokers.iter().filter(|(_, broker)| broker.dirs.get().is_some());
    working.extend(has_dirs.map(|(&id, _)| id));
    let absent = if facts.has_listing { Vec::new() } else { absent_from_isrs(cluster, &working) };
    if !absent.is_empty() {
        facts.warn(Warning::TakenToBeDown(list(&absent)));
    }
    for (&id, broker) in &mut facts.brokers {
        let is_up = working.contains(&id) || !(facts.has_listing || absent.contains(&id));
        let presumed = if is_up { BrokerState::Live } else { BrokerState::Down };
        cluster.brokers.push(Broker {
            rack: broker.rack.take().flatten(),
            state: broker.state.take().unwrap_or(presumed),
            weight: broker.weight.take().unwrap_or(1.0),
            capacity_bytes: broker.capacity_bytes.take(),
            network_bytes_per_sec: broker.network_bytes_per_sec.take(),
            log_dirs: broker.saved_dirs.get().cloned(),
            disks_unread: broker.disks_unread,
            ..Broker::new(id)
        });
    }
    Ok(())
}

/// The brokers that show no sign of life, and are out of sync in several partitions. One replica
/// can lag by itself, and one that a move adds has yet to catch up.
fn absent_from_isrs(cluster: &Cluster, working: &FxHashSet<BrokerId>) -> Vec<BrokerId> {
    let settled = cluster.partitions.iter().filter(|p| p.isr.is_some() && p.moving.is_none());
    let lagging = settled.flat_map(|partition| {
        partition.replicas.iter().filter(|id| !working.contains(id) && partition.is_lagging(**id))
    });
    lagging.duplicates().copied().sorted().collect()
}

fn override_racks(facts: &mut Facts, racks: &BTreeMap<BrokerId, String>) -> anyhow::Result<()> {
    let mut unknown = Vec::new();
    for (&id, rack) in racks {
        if !facts.brokers.contains_key(&id) {
            unknown.push(id);
            if facts.has_listing {
                continue;
            }
        }
        let claim = &mut facts.broker(id).map_err(|cause| anyhow!("--racks: {cause}"))?.rack;
        let known = claim.0.replace((Some(rack.into()), Default::default()));
        if let Some(known) = known.and_then(|(known, _)| known).filter(|known| known != rack) {
            let (known, rack) = (quoted(&known), quoted(rack));
            facts.warn(Warning::RackOverridden {
                id: id.to_string(),
                known: known.to_string(),
                rack: rack.to_string(),
            });
        }
    }
    if !unknown.is_empty() {
        facts.warn(match facts.has_listing {
            true => Warning::RackOfNoBroker(list(unknown)),
            false => Warning::RackOfUnlistedBroker(list(unknown)),
        });
    }
    Ok(())
}
