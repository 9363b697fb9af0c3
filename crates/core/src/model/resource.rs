//! The loads that partitions put on brokers, in one table.
//!
//! A resource is what a partition puts on its leader and on each follower. Each one is a goal: every
//! broker within a band round its fair share. The optimiser, bounds, verifier, reports and metrics
//! all loop over [`RESOURCES`], so a new one takes a row here and a reader for its figures.
//!
//! Where topics have a daily pattern, a rate's row is for the cluster's busiest hour. Two more rows
//! for each direction of the network hold brokers to the same limit in the hours when other topics peak.

use std::fmt;

use super::{
    cluster::{Broker, BrokerId, Clients, Cluster, Partition},
    units::{Bytes, BytesPerSec},
};

/// In default rank order.
const RESOURCES: &[Row] = &[
    Row {
        name: "disk",
        label: "disk use",
        needs: "partition sizes",
        unit: Unit::Bytes,
        depends_on_leader: false,
        loads: |input| Some(each(input.sizes.as_ref()?, Load::on_every_replica)),
        measured: Some(Partition::uneven_size_on),
        capacity: |broker| broker.capacity_bytes,
        min_tolerance: 1 << 30,
        peak: 0,
    },
    Row {
        name: "traffic",
        label: "leader traffic",
        needs: "write rates",
        loads: |input| Some(each(input.write_rates.as_ref()?, Load::on_leader)),
        ..RATE
    },
    INGRESS,
    EGRESS,
    Row {
        name: "messages",
        label: "messages in",
        needs: "message rates",
        unit: Unit::MessagesPerSec,
        loads: |input| Some(each(input.message_rates.as_ref()?, Load::on_leader)),
        ..RATE
    },
    Row { name: "ingress2", label: "network in at the second peak", peak: 1, ..INGRESS },
    Row { name: "ingress3", label: "network in at the third peak", peak: 2, ..INGRESS },
    Row {
        name: "egress2",
        label: "leaders' load at the second peak",
        peak: 1,
        loads: sent,
        ..EGRESS
    },
    Row {
        name: "egress3",
        label: "leaders' load at the third peak",
        peak: 2,
        loads: sent,
        ..EGRESS
    },
];

const INGRESS: Row = Row {
    name: "ingress",
    label: "network in",
    needs: "write rates",
    depends_on_leader: false,
    loads: |input| Some(each(input.write_rates.as_ref()?, Load::on_every_replica)),
    capacity: |broker| broker.network_bytes_per_sec,
    ..RATE
};

const EGRESS: Row = Row {
    name: "egress",
    label: "network out",
    needs: "write rates, and read rates or --fan-out",
    loads: egress,
    capacity: |broker| broker.network_bytes_per_sec,
    ..RATE
};

/// What the rows for rates have in common.
const RATE: Row = Row {
    name: "",
    label: "",
    needs: "",
    unit: Unit::BytesPerSec,
    depends_on_leader: true,
    loads: |_| None,
    measured: None,
    capacity: |_| None,
    min_tolerance: 0,
    peak: 0,
};

/// Everything that sets one resource apart.
pub struct Row {
    /// Its name as a goal, a JSON field and a metric label.
    pub name: &'static str,
    /// Its name in a sentence.
    pub label: &'static str,
    /// The input that it cannot be worked out without.
    pub needs: &'static str,
    pub unit: Unit,
    /// Whether reordering a replica list can shift it.
    pub depends_on_leader: bool,
    loads: fn(&Input) -> Option<Vec<Load>>,
    /// An existing replica's own load, where that can differ from a new one's.
    pub measured: Option<fn(&Partition, BrokerId) -> Option<u64>>,
    /// The most that a broker can carry, if it has such a limit and that is known.
    pub capacity: fn(&Broker) -> Option<u64>,
    /// A gap to the fair share this small is never worth a change.
    pub min_tolerance: u64,
    /// Which of the day's peaks it is for. Users name and see the rows for peak 0, the highest.
    pub peak: usize,
}

impl Row {
    /// Fair shares follow this where every broker's is known. Every rate follows the network, or
    /// two goals would pull one leader different ways.
    pub fn broker_size(&self, broker: &Broker) -> Option<u64> {
        if self.unit.is_rate() { broker.network_bytes_per_sec } else { broker.capacity_bytes }
    }
}

/// What is assumed about consumers.
#[derive(Clone, Copy, Default)]
pub struct Consumers {
    /// Unknown reads are this many times the writes.
    pub fan_out: Option<f64>,
    pub follower_fetch: bool,
}

/// What loads are worked out from: figures by partition, as the cluster estimates them.
#[derive(Clone, Debug)]
pub struct Input {
    pub follower_fetch: bool,
    replication_factors: Vec<u8>,
    pub sizes: Option<Vec<u64>>,
    pub write_rates: Option<Vec<u64>>,
    /// `None` too if the writes are.
    pub read_rates: Option<Vec<u64>>,
    message_rates: Option<Vec<u64>>,
}

impl Input {
    /// With each topic at its own peak.
    pub fn new(cluster: &Cluster, consumers: Consumers, replication_factors: &[u8]) -> Self {
        let write_rates = cluster.write_rates();
        let reads = |writes: &Vec<u64>| match consumers.fan_out {
            None => cluster.estimated(|partition| partition.read_bytes_per_sec),
            Some(fan_out) => {
                let own = |(p, &writes): (&Partition, &u64)| {
                    p.read_bytes_per_sec.unwrap_or((writes as f64 * fan_out) as u64)
                };
                Some(cluster.partitions.iter().zip(writes).map(own).collect())
            }
        };
        Self {
            follower_fetch: consumers.follower_fetch,
            replication_factors: replication_factors.into(),
            sizes: cluster.sizes(),
            read_rates: write_rates.as_ref().and_then(reads),
            write_rates,
            message_rates: cluster.estimated(|partition| partition.messages_per_sec),
        }
    }

    /// The rates alone, with each topic's writes and reads multiplied by its two `factors`.
    pub fn scaled(&self, cluster: &Cluster, factors: impl Fn(&Clients) -> [f64; 2]) -> Self {
        let factors: Vec<_> = cluster.topics.iter().map(|topic| factors(&topic.clients)).collect();
        let scale = |rates: &Option<Vec<u64>>, kind: usize| {
            let each = rates.as_ref()?.iter().zip(&cluster.partitions);
            Some(
                each.map(|(&rate, p)| {
                    (rate as f64 * factors[p.topic as usize][kind]).round() as u64
                })
                .collect(),
            )
        };
        Self {
            follower_fetch: self.follower_fetch,
            replication_factors: self.replication_factors.clone(),
            sizes: None,
            write_rates: scale(&self.write_rates, 0),
            read_rates: scale(&self.read_rates, 1),
            message_rates: scale(&self.message_rates, 0),
        }
    }
}

/// What one partition puts on its leader, and on each of its followers. The first is never less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub leader: u64,
    pub follower: u64,
}

impl Load {
    pub fn on_every_replica(load: u64) -> Self {
        Self { leader: load, follower: load }
    }

    pub fn on_leader(load: u64) -> Self {
        Self { leader: load, follower: 0 }
    }

    #[inline]
    pub fn on(self, is_leader: bool) -> u64 {
        if is_leader { self.leader } else { self.follower }
    }
}

fn each(figures: &[u64], load: impl Fn(u64) -> Load) -> Vec<Load> {
    figures.iter().copied().map(load).collect()
}

/// A leader sends each write to every follower. Consumers read from it, or from all replicas alike.
fn egress(input: &Input) -> Option<Vec<Load>> {
    let (writes, reads) = (input.write_rates.as_ref()?, input.read_rates.as_ref()?);
    let load = |((writes, reads), &rf): ((&u64, &u64), &u8)| {
        let followers = u64::from(rf).saturating_sub(1);
        let follower = if input.follower_fetch { reads / (followers + 1) } else { 0 };
        Load { leader: reads - follower * followers + writes * followers, follower }
    };
    Some(writes.iter().zip(reads).zip(&input.replication_factors).map(load).collect())
}

/// Without reads, the writes that a broker leads stand in for what it sends.
fn sent(input: &Input) -> Option<Vec<Load>> {
    egress(input).or_else(|| Resource::TRAFFIC.loads(input))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    BytesPerSec,
    MessagesPerSec,
}

impl Unit {
    pub fn format(self, value: u64) -> String {
        match self {
            Self::Bytes => Bytes(value).to_string(),
            Self::BytesPerSec => BytesPerSec(value).to_string(),
            Self::MessagesPerSec => match value {
                ..1_000 => format!("{value} msg/s"),
                1_000..999_950 => format!("{:.1}k msg/s", value as f64 / 1e3),
                _ => format!("{:.1}M msg/s", value as f64 / 1e6),
            },
        }
    }

    pub fn is_rate(self) -> bool {
        self != Self::Bytes
    }
}

/// A row of the table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource(u8);

impl Resource {
    pub const COUNT: usize = RESOURCES.len();
    pub const DISK: Self = Self(0);
    pub const TRAFFIC: Self = Self(1);
    pub const INGRESS: Self = Self(2);
    pub const EGRESS: Self = Self(3);

    /// Those that users name.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::at_every_peak().filter(|resource| resource.row().peak == 0)
    }

    pub fn at_every_peak() -> impl Iterator<Item = Self> + Clone {
        (0..Self::COUNT as u8).map(Self)
    }

    /// The same load at the day's highest peak.
    pub fn at_first_peak(self, has_reads: bool) -> Self {
        match self.row() {
            Row { peak: 0, .. } => self,
            Row { depends_on_leader: false, .. } => Self::INGRESS,
            _ if has_reads => Self::EGRESS,
            _ => Self::TRAFFIC,
        }
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn row(self) -> &'static Row {
        &RESOURCES[self.index()]
    }

    /// Each partition's load at the given replication factors, or `None` if the input lacks it.
    pub fn loads(self, input: &Input) -> Option<Vec<Load>> {
        (self.row().loads)(input)
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.row().name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn egress_of(reads: Option<u64>, consumers: Consumers) -> Option<(u64, u64)> {
        let partition = Partition {
            write_bytes_per_sec: Some(10),
            read_bytes_per_sec: reads,
            ..Partition::default()
        };
        let cluster = Cluster { partitions: vec![partition], ..Cluster::default() };
        let load = Resource::EGRESS.loads(&Input::new(&cluster, consumers, &[3]))?[0];
        Some((load.leader, load.follower))
    }

    #[test]
    fn egress_counts_followers_and_consumers() {
        let plain = Consumers::default();
        assert_eq!(egress_of(Some(100), plain), Some((120, 0)));
        let nearest = Consumers { follower_fetch: true, ..plain };
        assert_eq!(egress_of(Some(100), nearest), Some((54, 33)));
    }

    #[test]
    fn unknown_reads_are_not_zero() {
        assert_eq!(egress_of(None, Consumers::default()), None);
        let fan_out = Consumers { fan_out: Some(2.5), follower_fetch: false };
        assert_eq!(egress_of(None, fan_out), Some((45, 0)));
        assert_eq!(egress_of(Some(0), fan_out), Some((20, 0)));
    }
}
