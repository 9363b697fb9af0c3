//! Decides which brokers there are, which of them run, and which rack each is in.

use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use rustc_hash::FxHashSet;

use crate::{
    formats::{cluster::facts::Facts, input::quoted, limits::MAX_BROKERS},
    model::cluster::{Broker, BrokerId, BrokerState, Cluster},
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
    for (&id, broker) in &mut facts.brokers {
        let is_up = !facts.has_listing || working.contains(&id) || broker.dirs.get().is_some();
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
            facts.warn(format!(
                "Broker {id} is labelled {known}, but --racks says {rack}. rackplan uses {rack}; \
                 Kafka goes on placing new topics by {known}."
            ));
        }
    }
    if !unknown.is_empty() {
        let outcome = match facts.has_listing {
            true => "The cluster has no such broker, so that is ignored",
            false => "It holds no replica, and is taken to be running and empty",
        };
        facts.warn(format!("--racks names broker {}. {outcome}.", list(unknown)));
    }
    Ok(())
}
