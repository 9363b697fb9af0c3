//! Reads a live cluster into the same facts that files give. It never writes to the cluster.

mod disks;
pub mod health;
pub mod history;
mod moves;
mod sample;
pub mod tiered;
mod topics;

use std::time::Duration;

use anyhow::anyhow;
use itertools::Itertools;

use self::disks::Answer;
use crate::{
    formats::{
        cluster::facts::{Cause, Facts},
        input::Origin,
    },
    kafka::{Client, Error, Listing, Node},
    model::{cluster::BrokerState, warning::Warning},
};

/// The brokers are as the client last listed them.
pub fn read(client: &Client, sample: Option<Duration>) -> anyhow::Result<Facts<'static>> {
    let listing = client.listing();
    let mut running = listing.running().collect_vec();
    let mut answers = disks::ask(client, &running);
    disks::require_a_reachable_broker(&running, &answers)?;
    // A broker that hangs is often fenced in the time that it was given to answer.
    if answers.iter().any(|answer| !matches!(answer, Answer::Dirs(..)))
        && let Ok(now) = client.refresh()
    {
        let asked = running.into_iter().zip(answers);
        (running, answers) =
            asked.filter(|(was, _)| now.running().any(|is| is.id == was.id)).unzip();
    }
    let mut facts = Facts::default();
    record_listing(&listing, &running, &mut facts).map_err(|cause| anyhow!(cause))?;
    let mut rates = sample::Rates::default();
    if let Some(length) = sample {
        let partitions = topics::partitions(client, &mut facts)?;
        rates = sample::rates(client, &running, &partitions, length, &mut facts)?;
        answers = disks::ask(client, &running);
    }
    disks::record(&running, answers, &mut facts)?;
    record_quorum(client, &mut facts).map_err(|cause| anyhow!(cause))?;
    let partitions = moves::settled_partitions(client, &running, &mut facts)?;

    let listed = partitions.iter().map(|p| p.topic).dedup().collect_vec();
    topics::record_configs(client, &listed, &mut facts)?;
    for mut partition in partitions {
        rates.give_to(&mut partition);
        facts.add_partition(partition, Origin::default()).map_err(|cause| anyhow!(cause))?;
    }
    Ok(facts)
}

fn record_listing(listing: &Listing, running: &[&Node], facts: &mut Facts) -> Result<(), Cause> {
    let origin = Origin::default();
    (facts.has_listing, facts.has_racks) = (true, true);
    facts.cluster_id.0 = listing.cluster_id.clone().map(|id| (id, origin));
    for broker in &listing.brokers {
        let is_running = running.iter().any(|own| own.id == broker.id);
        let state = if is_running { BrokerState::Live } else { BrokerState::Fenced };
        facts.set_rack(broker.id, broker.rack.as_deref(), origin)?;
        facts.set_state(broker.id, state, origin)?;
    }
    if listing.is_redpanda() {
        facts.warn(Warning::Redpanda);
    }
    Ok(())
}

fn record_quorum(client: &Client, facts: &mut Facts) -> Result<(), Cause> {
    match client.quorum() {
        Ok(quorum) => {
            facts.active_controllers.push(quorum.leader);
            let voters = quorum.voters.iter().map(|voter| voter.id).collect();
            return facts.set_voters(voters, Origin::default());
        }
        // Redpanda has a quorum among its brokers, and does not show it.
        Err(Error::Unsupported(_)) if client.listing().is_redpanda() => {}
        // With ZooKeeper any broker can take over as controller.
        Err(Error::Unsupported(_)) => {
            facts.active_controllers.extend(client.listing().controller);
            return facts.set_voters(Vec::new(), Origin::default());
        }
        Err(error) => facts.warn(Warning::VotersUnread(error.to_string())),
    }
    Ok(())
}
