//! The leader-to-follower links that cross racks, or zones when there are zones.

use schemars::JsonSchema;
use serde::Serialize;

use super::clients::{self, ClientTraffic};
use crate::model::{
    cluster::Cluster,
    resource::Input,
    topology::Topology,
    units::{BytesPerSec, Fraction},
};

/// Beyond this a matrix is too wide to read.
const MAX_MATRIX_RACKS: usize = 16;

/// Links start at the preferred leader. With `--zone-pattern` they count zone crossings.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Links {
    /// One for each follower.
    pub total: u64,
    pub crossing: u64,
    /// Links with an end that has no rack. They may cross too.
    pub unknown: u64,
    /// `crossing` out of `total`. Null when there are no links.
    pub share: Option<Fraction>,
    /// Bytes sent across racks for each byte written; by write rate where rates are known.
    pub crossing_per_byte_written: f64,
    /// On average over the day, where its pattern is known. Null without write rates.
    pub crossing_bytes_per_sec: Option<BytesPerSec>,
    /// Null without write rates.
    pub clients: Option<ClientTraffic>,
    /// Partitions whose acks=all writes wait for a follower in another rack.
    pub waiting_partitions: u64,
    /// Null with more than 16 racks.
    pub matrix: Option<Matrix>,
}

impl Links {
    /// What the goal `links` lowers: replication, and the traffic of clients whose racks are known.
    pub fn known_bytes_per_sec(&self) -> Option<BytesPerSec> {
        Some(BytesPerSec(self.crossing_bytes_per_sec?.0 + self.clients?.located_bytes_per_sec.0))
    }
}

/// Row: the leader's rack. Column: the follower's.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Matrix {
    pub racks: Vec<String>,
    pub links: Vec<Vec<u64>>,
    /// Null without write rates.
    pub bytes_per_sec: Option<Vec<Vec<u64>>>,
}

pub(super) struct Tally<'a> {
    topology: &'a Topology,
    rates: Option<&'a [u64]>,
    clients: Option<clients::Tally<'a>>,
    links: Links,
    partitions: u64,
    written: f64,
    crossing_bytes: u64,
}

impl<'a> Tally<'a> {
    pub fn new(cluster: &Cluster, topology: &'a Topology, input: &'a Input) -> Self {
        let (rates, clients) =
            (input.write_rates.as_deref(), clients::Tally::new(cluster, topology, input));
        let zones = topology.zone_names.len();
        let zeros = || vec![vec![0; zones]; zones];
        let matrix = (zones <= MAX_MATRIX_RACKS).then(|| Matrix {
            racks: topology.zone_names.clone(),
            links: zeros(),
            bytes_per_sec: rates.map(|_| zeros()),
        });
        let links = Links { matrix, ..Links::default() };
        Self { topology, rates, clients, links, partitions: 0, written: 0.0, crossing_bytes: 0 }
    }

    pub fn add(&mut self, cluster: &Cluster, index: usize, brokers: &[usize]) {
        let rate = self.rates.map_or(0, |rates| rates[index]);
        self.clients.iter_mut().for_each(|clients| clients.add(cluster, index, brokers));
        let zone = |broker| self.topology.named_zone(broker);
        let (mut crossing, mut waits) = (0, false);
        for &follower in &brokers[1..] {
            let (Some(from), Some(to)) = (zone(brokers[0]), zone(follower)) else {
                self.links.unknown += 1;
                continue;
            };
            crossing += u64::from(from != to);
            waits |=
                from != to && !cluster.partitions[index].is_observing(cluster.brokers[follower].id);
            if let Some(matrix) = &mut self.links.matrix {
                matrix.links[from][to] += 1;
                if let Some(bytes) = &mut matrix.bytes_per_sec {
                    bytes[from][to] += rate;
                }
            }
        }
        self.links.total += brokers.len() as u64 - 1;
        self.links.crossing += crossing;
        self.links.waiting_partitions += u64::from(waits);
        self.partitions += 1;
        self.written += rate as f64;
        self.crossing_bytes += crossing * rate;
    }

    pub fn finish(self) -> Links {
        let Links { total, crossing, .. } = self.links;
        Links {
            share: (total > 0).then(|| Fraction(crossing as f64 / total as f64)),
            crossing_per_byte_written: if self.written > 0.0 {
                self.crossing_bytes as f64 / self.written
            } else {
                crossing as f64 / self.partitions.max(1) as f64
            },
            crossing_bytes_per_sec: self.rates.map(|_| BytesPerSec(self.crossing_bytes)),
            clients: self.clients.map(clients::Tally::finish),
            ..self.links
        }
    }
}
