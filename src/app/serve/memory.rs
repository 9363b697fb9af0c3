//! What no single reading shows: how long a broker has been down, that one was drained or demoted,
//! and which partitions have moved lately.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::DAY;
use crate::{
    formats::service::{Absence, Holding, KnownBroker, Placement, Placements},
    model::cluster::{BrokerId, Cluster, Partition},
    report::stats::Balance,
};

/// How long a partition that has moved is left where it is.
pub const TIME_TO_SETTLE: i64 = 7 * DAY;

pub type KnownBrokers = BTreeMap<BrokerId, KnownBroker>;

/// The time since the reading before.
#[derive(Clone, Copy)]
pub struct Interval {
    pub now: i64,
    /// Zero after a gap, such as a restart or a reading that failed.
    pub seconds_watched: u64,
    /// Whether the service had a run in it, so that changes are not a person's.
    pub had_run: bool,
}

/// Also gives each down broker of `cluster` the rack that it last had.
pub fn note_brokers(known: &mut KnownBrokers, cluster: &mut Cluster, interval: Interval) {
    let positions = cluster.broker_positions();
    let mut has = vec![[false; 2]; cluster.brokers.len()];
    for partition in &cluster.partitions {
        partition.replicas.iter().for_each(|&id| has[positions.of(id)][0] = true);
        has[positions.of(partition.replicas[0])][1] = true;
    }
    let has_partitions = !cluster.partitions.is_empty();
    // A drained broker that is restarting is in no listing before Kafka 4.0, and must stay drained.
    known.retain(|&id, own| cluster.broker(id).is_some() || own.replicas == Holding::TakenAway);
    for (broker, has) in cluster.brokers.iter_mut().zip(has) {
        let is_up = broker.state.is_up();
        let own = known.entry(broker.id).or_insert_with(|| {
            let [replicas, leaders] =
                has.map(|has| if has { Holding::Some } else { Holding::None });
            KnownBroker { replicas, leaders, ..KnownBroker::default() }
        });
        if !is_up && broker.rack.is_none() {
            broker.rack = own.rack.clone();
        }
        own.rack = broker.rack.clone();
        own.absence = (!is_up && has[0]).then(|| match own.absence {
            Some(absence) => {
                Absence { seconds_seen: absence.seconds_seen + interval.seconds_watched, ..absence }
            }
            None => Absence { since: interval.now, seconds_seen: 0 },
        });
        let is_deliberate = is_up && !interval.had_run && has_partitions;
        for (holding, has) in [&mut own.replicas, &mut own.leaders].into_iter().zip(has) {
            if *holding == Holding::Some && !has {
                *holding = if is_deliberate { Holding::TakenAway } else { Holding::None };
            }
        }
    }
}

/// A broker is in use again once it has half its fair share. Kafka gives a drained or demoted broker
/// its part of each new topic, and that is nobody's wish to use it.
pub fn note_shares(known: &mut KnownBrokers, balance: &Balance) {
    // While a broker is down, the figures count those that lead in its place.
    if known.values().any(|own| own.absence.is_some()) {
        return;
    }
    for broker in balance.brokers.iter().filter(|broker| broker.state.is_up()) {
        let Some(own) = known.get_mut(&broker.id) else { continue };
        for (holding, load) in
            [(&mut own.replicas, broker.replicas), (&mut own.leaders, broker.leaders)]
        {
            if load.value > 0 && load.value as f64 >= load.fair_share / 2.0 {
                *holding = Holding::Some;
            }
        }
    }
}

/// Notes every change of a partition's brokers, whoever made it. Returns whether there was any.
pub fn note_placements(placements: &mut Placements, cluster: &Cluster, now: i64) -> bool {
    let topics = cluster.partitions.chunk_by(|a, b| a.topic == b.topic).map(|partitions| {
        let name = &cluster.topic_of(&partitions[0]).name;
        let place = |partition: &Partition| {
            let brokers = partition.replicas.iter().copied().sorted().collect();
            match placement_of(placements, name, partition.number) {
                // A move that is cancelled has not moved the partition.
                Some(old) if partition.moving.is_some() || old.1 == brokers => old.clone(),
                old => Placement(partition.number, brokers, old.map(|_| now)),
            }
        };
        (name.clone(), partitions.iter().map(place).collect())
    });
    let new = Placements { topics: topics.collect() };
    new != *placements && {
        *placements = new;
        true
    }
}

/// The positions of the partitions that have moved after `time`.
pub fn moved_since(placements: &Placements, cluster: &Cluster, time: i64) -> BTreeSet<usize> {
    let has_moved = |partition: &Partition| {
        let placement =
            placement_of(placements, &cluster.topic_of(partition).name, partition.number);
        placement.is_some_and(|placement| placement.2 > Some(time))
    };
    cluster.partitions.iter().positions(has_moved).collect()
}

fn placement_of<'a>(placements: &'a Placements, topic: &str, number: u32) -> Option<&'a Placement> {
    let all = placements.topics.get(topic)?;
    all.binary_search_by_key(&number, |placement| placement.0).ok().map(|at| &all[at])
}
