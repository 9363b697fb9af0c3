//! Reads a live cluster, and never writes to it.
//!
//! Partitions and topic settings come through librdkafka. Brokers, log directories and moves come
//! over connections of our own, which go first because they can tell why a login failed.

mod disks;
mod moves;
mod protocol;
mod sample;
mod settings;
mod socket;
mod topics;

use std::{
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use itertools::Itertools;
use rustc_hash::FxHashMap;

#[cfg(feature = "fuzzing")]
pub use self::settings::check_client_properties;
use self::{
    disks::Answer,
    protocol::{Connection, Listing, Node, OwnConfigs},
    settings::Settings,
    socket::{Address, Dialer},
    topics::{TOPICS_PER_REQUEST, Topics},
};
use crate::{
    formats::{
        cluster::facts::{Cause, Facts},
        input::Origin,
    },
    model::cluster::{BrokerId, BrokerState},
};

pub fn read(
    bootstrap: &str,
    command_config: Option<&Path>,
    sample: Option<Duration>,
) -> anyhow::Result<Facts<'static>> {
    let (dialer, listing) = connect(bootstrap, command_config)?;
    let mut facts = Facts::default();
    record_listing(&listing, &mut facts).map_err(|cause| anyhow!(cause))?;

    let running = listing.brokers.iter().filter(|broker| !broker.fenced).collect_vec();
    let mut answers = disks::ask(&dialer, &running);
    let asked = broker_to_ask(&listing, &running, &answers)?;
    let topics = Topics::connect(&dialer.settings, asked)?;
    let mut rates = FxHashMap::default();
    if let Some(length) = sample {
        let partitions = topics.partitions(&mut facts)?;
        rates = sample::write_rates(&dialer, &running, &partitions, length, &mut facts)?;
        answers = disks::ask(&dialer, &running);
    }
    disks::record(&running, answers, &mut facts)?;
    let partitions = moves::settled_partitions(&topics, (&dialer, asked), &running, &mut facts)?;

    topics.record_configs(&partitions.iter().map(|p| p.topic).dedup().collect_vec(), &mut facts)?;
    for mut partition in partitions {
        partition.write_bytes_per_sec = rates.get(&(partition.topic, partition.number)).copied();
        facts.add_partition(partition, Origin::default()).map_err(|cause| anyhow!(cause))?;
    }
    Ok(facts)
}

/// The settings that were made on each of these very brokers, and then on each of these topics.
pub fn own_configs(
    bootstrap: &str,
    command_config: Option<&Path>,
    brokers: &[BrokerId],
    topics: &[&str],
) -> anyhow::Result<Vec<OwnConfigs>> {
    let (dialer, listing) = connect(bootstrap, command_config)?;
    let running = || listing.brokers.iter().filter(|broker| !broker.fenced);
    let mut configs = Vec::new();
    for &id in brokers {
        let broker = running().find(|broker| broker.id == id);
        let broker = broker.with_context(|| format!("broker {id} is not running"))?;
        let own = Connection::open(&dialer, &broker.address).and_then(|mut c| c.broker_configs(id));
        configs.push(own.with_context(|| format!("cannot read the settings of broker {id}"))?);
    }
    if !topics.is_empty() {
        let connection = running().find_map(|b| Connection::open(&dialer, &b.address).ok());
        let mut connection = connection.context("no broker can be reached")?;
        for some in topics.chunks(TOPICS_PER_REQUEST) {
            configs.extend(connection.topic_configs(some)?);
        }
    }
    Ok(configs)
}

fn connect(
    bootstrap: &str,
    command_config: Option<&Path>,
) -> anyhow::Result<(Arc<Dialer>, Listing)> {
    let addresses = bootstrap.split(',').filter(|text| !text.trim().is_empty()).map(str::parse);
    let addresses: Vec<Address> = addresses.try_collect()?;
    let dialer = Arc::new(Dialer::new(Settings::load(command_config)?)?);
    let listing = first_listing(&dialer, addresses)?;
    Ok((dialer, listing))
}

/// Tries every address at once, so that a dead one costs no time.
fn first_listing(dialer: &Arc<Dialer>, addresses: Vec<Address>) -> anyhow::Result<Listing> {
    let (sender, outcomes) = mpsc::channel();
    for address in addresses {
        let (dialer, sender) = (Arc::clone(dialer), sender.clone());
        thread::spawn(move || {
            let listing = Connection::open(&dialer, &address).and_then(|mut c| c.listing());
            // Nobody listens once another address has answered.
            let _ = sender.send(listing.map_err(|error| format!("{address}: {error:#}")));
        });
    }
    drop(sender);
    let mut failures = Vec::new();
    for outcome in outcomes {
        match outcome {
            Ok(listing) => return Ok(listing),
            Err(failure) => failures.push(failure),
        }
    }
    match failures.is_empty() {
        true => bail!("--bootstrap-server names no broker"),
        false => bail!("cannot read the cluster at {}", failures.iter().sorted().join("\nnor at ")),
    }
}

fn record_listing(listing: &Listing, facts: &mut Facts) -> Result<(), Cause> {
    let origin = Origin::default();
    (facts.has_listing, facts.has_racks) = (true, true);
    facts.cluster_id.0 = listing.cluster_id.clone().map(|id| (id, origin));
    for broker in &listing.brokers {
        let state = if broker.fenced { BrokerState::Fenced } else { BrokerState::Live };
        facts.set_rack(broker.id, broker.rack.as_deref(), origin)?;
        facts.set_state(broker.id, state, origin)?;
    }
    Ok(())
}

/// The controller if it answers, and otherwise any broker that does.
fn broker_to_ask<'a>(
    listing: &Listing,
    running: &[&'a Node],
    answers: &[Answer],
) -> anyhow::Result<&'a Node> {
    let all = || running.iter().copied().zip(answers);
    let reachable = all().filter(|(_, answer)| !matches!(answer, Answer::Unreachable(_)));
    if let Some((broker, _)) = reachable.min_by_key(|(b, _)| Some(b.id) != listing.controller) {
        return Ok(broker);
    }
    let Some((broker, Answer::Unreachable(error))) = all().next() else {
        bail!("the cluster lists no running broker");
    };
    bail!(
        "the cluster answers, but no broker can be reached at the address that it advertises. \
         Broker {} at {}: {error:#}",
        broker.id,
        broker.address
    )
}

/// Both client libraries have calls that are futures, though nothing here runs beside them.
fn block_on<T>(future: impl Future<Output = T>) -> std::io::Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread().build()?.block_on(future))
}
