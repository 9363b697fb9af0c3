//! Estimates reads: each consumer group that keeps up with a partition reads all that is written to it.
//!
//! A consumer that commits nothing to Kafka is not seen, nor is one that is far behind.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use anyhow::anyhow;
use itertools::Itertools;

use super::{
    estimate::{Estimate, Log, Unknown},
    lookups::silence,
};
use crate::{
    kafka::{Client, Error, Group},
    model::{
        cluster::{Cluster, ReadsFrom},
        warning::RateWarning,
    },
    threads::side_by_side,
};

/// A group keeps up if it lacks no more than this many seconds of writes.
const MAX_LAG_SECONDS: f64 = 3600.0;
/// For each coordinator.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const BROKERS_AT_ONCE: usize = 32;
const SELECTOR: &str = "replica.selector.class";

#[derive(Default)]
pub struct Readers {
    /// By partition: the groups that keep up.
    groups: HashMap<usize, u32>,
    /// By topic and then rack: how many partitions those groups read from there. `None` is any rack.
    racks: HashMap<u32, BTreeMap<Option<String>, f64>>,
    /// Whether the brokers send a consumer to a replica in its rack.
    fetch_nearby: bool,
}

/// One group that cannot be read is an error, since any partition's reads could lack it.
pub fn count(
    client: &Client,
    cluster: &Cluster,
    logs: &[Result<Log, Unknown>],
    estimates: &[Result<Estimate, Unknown>],
) -> Result<Readers, Error> {
    let keeps_up = |index: usize, committed: u64| {
        let allowed = estimates[index].as_ref().map_or(0.0, |own| own.messages * MAX_LAG_SECONDS);
        // Where the rate is unknown, a group that is within the log is taken to be reading it.
        logs[index].as_ref().map_or(true, |log| match estimates[index] {
            Ok(_) => log.end.saturating_sub(committed) as f64 <= allowed,
            Err(_) => committed >= log.start,
        })
    };
    let running = client.listing().running().map(|broker| broker.id).collect_vec();
    if let Some(cause) = running.iter().find_map(|&id| silence(cluster, id)) {
        return Err(Error::Invalid(anyhow!(cause)));
    }
    let by_coordinator = side_by_side(&running, BROKERS_AT_ONCE, |&id| {
        let (mut readers, began) = (Readers::default(), Instant::now());
        client.for_each_group(id, |group| {
            readers.add(cluster, &group, keeps_up);
            (began.elapsed() < TIME_LIMIT)
                .then_some(())
                .ok_or(Error::Invalid(anyhow!("broker {id} was too slow")))
        })?;
        Ok(readers)
    });
    let mut all = Readers::default();
    for readers in by_coordinator {
        let Readers { groups, racks, .. }: Readers = readers?;
        groups
            .into_iter()
            .for_each(|(index, count)| *all.groups.entry(index).or_default() += count);
        for (topic, (rack, count)) in racks
            .into_iter()
            .flat_map(|(topic, own)| own.into_iter().map(move |rack| (topic, rack)))
        {
            *all.racks.entry(topic).or_default().entry(rack).or_default() += count;
        }
    }
    let selector = running
        .first()
        .and_then(|&id| client.broker_configs(id, &[SELECTOR]).ok()?.remove(SELECTOR)?.value);
    Ok(Readers { fetch_nearby: selector.is_some_and(|class| class.contains("Rack")), ..all })
}

impl Readers {
    fn add(&mut self, cluster: &Cluster, group: &Group, keeps_up: impl Fn(usize, u64) -> bool) {
        let members = group.assignments.iter().into_group_map_by(|own| &own.0);
        for (name, offsets) in &group.offsets {
            let index = |&(number, offset): &(u32, u64)| {
                cluster.partition_index(name, number).filter(|&index| keeps_up(index, offset))
            };
            let read = offsets.iter().filter_map(index).collect_vec();
            let Some(&first) = read.first() else { continue };
            read.iter().for_each(|&index| *self.groups.entry(index).or_default() += 1);
            let racks = self.racks.entry(cluster.partitions[first].topic).or_default();
            let members = members.get(name).map_or(&[][..], Vec::as_slice);
            let assigned: usize = members.iter().map(|own| own.2).sum();
            *racks.entry(None).or_default() += if assigned == 0 { read.len() as f64 } else { 0.0 };
            for (_, rack, partitions) in members.iter().filter(|own| own.2 > 0) {
                let rack = rack.clone().filter(|rack| !rack.is_empty());
                *racks.entry(rack).or_default() +=
                    (read.len() * partitions) as f64 / assigned as f64;
            }
        }
    }
}

/// By topic: its reads over its writes in a sample, if it had both.
pub fn sampled_multiples(cluster: &Cluster) -> Vec<Option<f64>> {
    let topics = cluster.partitions.chunk_by(|a, b| a.topic == b.topic).map(|partitions| {
        let both =
            partitions.iter().filter_map(|p| p.read_bytes_per_sec.zip(p.write_bytes_per_sec));
        let (reads, writes) = both.fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        (writes > 0).then(|| reads as f64 / writes as f64)
    });
    topics.collect()
}

/// Sets each partition's reads from its writes, and says where they came from.
pub fn give(
    cluster: &mut Cluster,
    readers: Result<Readers, Error>,
    sampled: Vec<Option<f64>>,
) -> Option<ReadsFrom> {
    let has_sample = sampled.iter().any(Option::is_some);
    // More likely than that nobody reads is that consumers keep their offsets elsewhere.
    let readers = readers
        .map(|readers| Some(readers).filter(|own| !own.groups.is_empty()))
        .unwrap_or_else(|error| {
            let warning = RateWarning::GroupsUnread(error.to_string());
            cluster.warnings.extend((!has_sample).then_some(warning.into()));
            None
        });
    for (index, partition) in cluster.partitions.iter_mut().enumerate() {
        let groups =
            readers.as_ref().map(|own| f64::from(own.groups.get(&index).copied().unwrap_or(0)));
        let multiple = sampled[partition.topic as usize].or(groups);
        let writes = partition.write_bytes_per_sec.or((multiple == Some(0.0)).then_some(0));
        partition.read_bytes_per_sec = multiple
            .zip(writes)
            .map(|(multiple, writes)| (writes as f64 * multiple).round() as u64);
    }
    for (topic, racks) in readers.iter().flat_map(|own| &own.racks) {
        let (clients, all) =
            (&mut cluster.topics[*topic as usize].clients, racks.values().sum::<f64>());
        let part = |(rack, count): (&Option<String>, &f64)| {
            Some((rack.clone()?, (count / all * 1e3).floor() as f32 / 1e3))
        };
        clients.consumer_racks = racks.iter().filter_map(part).collect();
        clients.follower_fetch = !clients.consumer_racks.is_empty()
            && readers.as_ref().is_some_and(|own| own.fetch_nearby);
    }
    has_sample.then_some(ReadsFrom::Sample).or(readers.map(|_| ReadsFrom::Groups))
}
