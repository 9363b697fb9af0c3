//! What producers and consumers send across racks, or zones when there are zones.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::{
    client_zones::{ClientZones, Located},
    cluster::Cluster,
    resource::Input,
    topology::Topology,
    units::{BytesPerSec, Fraction},
};

/// Clients whose racks are unknown are taken as spread evenly over the racks.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct ClientTraffic {
    pub producers: Crossing,
    /// Null without read rates.
    pub consumers: Option<Crossing>,
    /// What would no longer cross if every consumer read from a replica in its own rack.
    pub follower_fetch_saving: Option<BytesPerSec>,
    /// What crosses between leaders and clients of known racks, which a plan can lower.
    pub located_bytes_per_sec: BytesPerSec,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[schemars(rename = "ClientCrossing")]
pub struct Crossing {
    pub bytes_per_sec: BytesPerSec,
    /// The part of all their traffic whose clients' racks are known.
    pub located: Fraction,
}

#[derive(Default)]
struct Sums {
    all: f64,
    known: f64,
    crossing: f64,
}

pub(super) struct Tally<'a> {
    topology: &'a Topology,
    input: &'a Input,
    zones: Vec<ClientZones>,
    producers: Sums,
    consumers: Sums,
    saving: f64,
    located: f64,
}

impl Sums {
    fn add(&mut self, rate: f64, clients: &Located, crossing: f64) {
        self.all += rate;
        self.known += rate * clients.known();
        self.crossing += rate * crossing;
    }

    fn finish(&self) -> Crossing {
        let located = Fraction((self.known / self.all.max(1.0) * 100.0).round() / 100.0);
        Crossing { bytes_per_sec: BytesPerSec(self.crossing.round() as u64), located }
    }
}

impl<'a> Tally<'a> {
    pub fn new(cluster: &Cluster, topology: &'a Topology, input: &'a Input) -> Option<Self> {
        input.write_rates.as_ref()?;
        let (producers, consumers, saving, located) = Default::default();
        let zones = ClientZones::all(cluster, topology);
        Some(Self { topology, input, zones, producers, consumers, saving, located })
    }

    pub fn add(&mut self, cluster: &Cluster, index: usize, brokers: &[usize]) {
        let partition = &cluster.partitions[index];
        let ClientZones { producers, consumers } = &self.zones[partition.topic as usize];
        let [writes, reads] = [&self.input.write_rates, &self.input.read_rates]
            .map(|rates| rates.as_ref().map_or(0.0, |rates| rates[index] as f64));
        let zone = |&at: &usize| self.topology.zone_of_broker(at);
        let all = self.topology.zone_names.len().max(1) as f64;
        // The parts that have none of these brokers in their zone, of known and of unknown clients.
        let away = |clients: &Located, brokers: &[usize]| {
            let is_first = |&(place, at): &(usize, &usize)| {
                !brokers[..place].iter().map(zone).contains(&zone(at))
            };
            let covered = brokers.iter().enumerate().filter(is_first).count() as f64;
            let known = clients.outside(|own| brokers.iter().map(zone).contains(&own));
            (known, (1.0 - clients.known()) * (1.0 - covered / all).max(0.0))
        };
        let written = away(producers, &brokers[..1]);
        self.producers.add(writes, producers, written.0 + written.1);

        let (from_leader, nearby) = (away(consumers, &brokers[..1]), away(consumers, brokers));
        let all_nearby = self.input.follower_fetch;
        let known_nearby = all_nearby || cluster.topic_of(partition).clients.follower_fetch;
        let read = if known_nearby { nearby.0 } else { from_leader.0 }
            + if all_nearby { nearby.1 } else { from_leader.1 };
        self.consumers.add(reads, consumers, read);
        self.saving += reads * (read - nearby.0 - nearby.1);
        self.located += writes * written.0 + if known_nearby { 0.0 } else { reads * from_leader.0 };
    }

    pub fn finish(self) -> ClientTraffic {
        let (reads, rate) =
            (self.input.read_rates.as_ref(), |sum: f64| BytesPerSec(sum.round() as u64));
        ClientTraffic {
            producers: self.producers.finish(),
            consumers: reads.map(|_| self.consumers.finish()),
            follower_fetch_saving: reads.map(|_| rate(self.saving)),
            located_bytes_per_sec: rate(self.located),
        }
    }
}
