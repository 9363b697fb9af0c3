//! What losing one rack, zone or broker does to each partition.

use std::ops::{Add, AddAssign, Sub};

use schemars::JsonSchema;
use serde::Serialize;
use smallvec::SmallVec;

use crate::{
    model::{
        cluster::{BrokerId, Cluster, Partition},
        topology::Topology,
    },
    objective::is_in_sync,
};

/// Replicas as positions in the cluster's brokers.
type Positions = SmallVec<[usize; 8]>;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Losses {
    /// With nothing more lost.
    pub nothing: Availability,
    /// Empty unless `--zone-pattern` puts several racks in one zone.
    pub zones: Vec<Loss>,
    pub racks: Vec<Loss>,
    /// The running broker whose loss does most harm. Null if none is running.
    pub worst_broker: Option<BrokerLoss>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Loss {
    pub name: String,
    #[serde(flatten)]
    pub leaves: Availability,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BrokerLoss {
    pub id: BrokerId,
    #[serde(flatten)]
    pub leaves: Availability,
}

/// Each partition is offline, below min ISR or writable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Availability {
    /// No in-sync copy is left.
    pub offline: i64,
    /// Readable, but acks=all writes stop.
    pub below_min_isr: i64,
    pub writable: i64,
    /// How many of those still online have a single copy.
    pub one_copy: i64,
}

impl Availability {
    fn of(copies: usize, min_isr: usize) -> Self {
        Self {
            offline: i64::from(copies == 0),
            below_min_isr: i64::from((0 < copies) & (copies < min_isr)),
            writable: i64::from(copies >= min_isr),
            one_copy: i64::from(copies == 1),
        }
    }

    /// Orders losses: the higher, the worse.
    pub fn harm(self) -> (i64, i64, i64) {
        (self.offline, self.below_min_isr, self.one_copy)
    }

    fn zip(self, other: Self, with: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            offline: with(self.offline, other.offline),
            below_min_isr: with(self.below_min_isr, other.below_min_isr),
            writable: with(self.writable, other.writable),
            one_copy: with(self.one_copy, other.one_copy),
        }
    }
}

impl AddAssign for Availability {
    fn add_assign(&mut self, other: Self) {
        *self = self.zip(other, i64::add);
    }
}

/// Each loss is kept as its difference from `nothing`, so a partition visits only its own racks.
pub(super) struct Tally<'a> {
    cluster: &'a Cluster,
    topology: &'a Topology,
    assumed_min_isr: Option<u32>,
    nothing: Availability,
    zones: Vec<Availability>,
    racks: Vec<Availability>,
    brokers: Vec<Availability>,
}

impl<'a> Tally<'a> {
    pub fn new(cluster: &'a Cluster, topology: &'a Topology, assumed_min_isr: Option<u32>) -> Self {
        let zeros = |count| vec![Availability::default(); count];
        Self {
            cluster,
            topology,
            assumed_min_isr,
            nothing: Availability::default(),
            zones: zeros(if topology.has_zones() { topology.zone_names.len() } else { 0 }),
            racks: zeros(topology.rack_names.len()),
            brokers: zeros(cluster.brokers.len()),
        }
    }

    pub fn add(&mut self, index: usize, brokers: &[usize]) {
        let partition = &self.cluster.partitions[index];
        let counts = |&at: &usize| is_in_sync(partition, &self.cluster.brokers[at]);
        let in_sync: Positions;
        let mut copies = brokers;
        if !brokers.iter().all(counts) {
            in_sync = brokers.iter().copied().filter(counts).collect();
            copies = &in_sync;
        }
        // A new replica is no copy if it has nothing to copy from.
        let is_old = |&at: &usize| partition.replicas.contains(&self.cluster.brokers[at].id);
        if !copies.iter().any(is_old) && !self.cluster.has_live_copy(partition) {
            copies = &[];
        }
        // Kafka caps min ISR at the number of replicas.
        let min_isr = self.cluster.min_isr(partition, self.assumed_min_isr).min(brokers.len());
        let with = |copies| Availability::of(copies, min_isr);
        let standby = self.promotable(partition, brokers, copies.len() >= min_isr);
        // What losing one more copy changes, when `lost` are gone already and `spare` observers
        // survive. Only a leader promotes, so observers do not help once every copy is lost.
        let one_more = |lost: usize, spare: usize| {
            let promoted = |left: usize| match left {
                0 => with(0),
                _ => with((left + spare).min(min_isr).max(left)),
            };
            promoted(copies.len() - lost - 1).zip(promoted(copies.len() - lost), i64::sub)
        };

        self.nothing += with(copies.len());
        let lose_each = |losses: &mut [Availability],
                         place_of: fn(&Topology, usize) -> Option<usize>| {
            let place_of = |broker| place_of(self.topology, broker);
            for (nth, &broker) in copies.iter().enumerate() {
                let Some(place) = place_of(broker) else { continue };
                let there =
                    |all: &[usize]| all.iter().filter(|&&b| place_of(b) == Some(place)).count();
                losses[place] += one_more(there(&copies[..nth]), standby.len() - there(&standby));
            }
        };
        lose_each(&mut self.racks, Topology::named_rack);
        if !self.zones.is_empty() {
            lose_each(&mut self.zones, Topology::named_zone);
        }
        for &broker in copies {
            self.brokers[broker] += one_more(0, standby.len());
        }
    }

    /// The observers that would join the ISR to keep it at min ISR. If the partition is below that
    /// today, they are too far behind to be promoted.
    fn promotable(&self, partition: &Partition, brokers: &[usize], is_writable: bool) -> Positions {
        if partition.observers.is_none()
            || !is_writable
            || !self.cluster.topic_of(partition).promotes_observers
        {
            return Positions::new();
        }
        let is_ready = |&at: &usize| {
            let broker = &self.cluster.brokers[at];
            broker.state.is_up()
                && partition.is_observing(broker.id)
                && !partition.is_lost(broker.id)
        };
        brokers.iter().copied().filter(is_ready).collect()
    }

    pub fn finish(self) -> Losses {
        let leaves = |change: Availability| self.nothing.zip(change, i64::add);
        let named = |names: &[String], changes: &[Availability]| {
            let loss = |(name, &change): (&String, &Availability)| Loss {
                name: name.clone(),
                leaves: leaves(change),
            };
            names.iter().zip(changes).map(loss).collect()
        };
        let running = self.cluster.brokers.iter().zip(&self.brokers).filter(|b| b.0.state.is_up());
        let worst = running.rev().max_by_key(|(_, change)| change.harm());
        Losses {
            nothing: self.nothing,
            zones: named(&self.topology.zone_names, &self.zones),
            racks: named(&self.topology.rack_names, &self.racks),
            worst_broker: worst.map(|(b, &change)| BrokerLoss { id: b.id, leaves: leaves(change) }),
        }
    }
}
