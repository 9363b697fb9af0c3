//! The snapshot format, of which Kafka's reassignment JSON is a subset.

use std::{borrow::Cow, io};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Serializer, ser::Formatter};

use super::{
    dir_paths::ANY,
    facts::{Cause, Facts},
    validity::check_dir_count,
    warnings::warnings_about,
};
use crate::{
    formats::{input::Origin, limits::WEIGHTS},
    model::{
        cluster::{
            Broker, BrokerId, BrokerState, Clients, Cluster, LogDir, Move, Partition, RateSource,
            Replicas, Topic,
        },
        warning::Warning,
    },
    text::printable,
};

pub const VERSION: u32 = 1;

/// A Kafka cluster at one moment.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Snapshot")]
struct Document<'a> {
    #[schemars(range(min = 1, max = 1))]
    version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster_id: Option<&'a str>,
    /// The node ids of the KRaft controller quorum's voters. Empty with ZooKeeper.
    #[serde(skip_serializing_if = "Option::is_none")]
    quorum_voters: Option<&'a [BrokerId]>,
    /// The node id of the active controller.
    #[serde(skip_serializing_if = "Option::is_none")]
    active_controller: Option<BrokerId>,
    /// False if nothing showed the racks, so that a broker without one may yet have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    racks_known: Option<bool>,
    /// True if there were signs that some partitions are missing.
    #[serde(default, skip_serializing_if = "is_default")]
    partial: bool,
    /// What was said about the input when the snapshot was taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<&'a Warning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rates: Option<RatesRow>,
    /// Every running broker. One that holds replicas and is left out is down.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    brokers: Vec<BrokerRow>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    topics: Vec<TopicRow<'a>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    partitions: Vec<PartitionRow<'a>>,
}

/// Where the partitions' rates came from.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Rates")]
pub struct RatesRow {
    #[serde(flatten)]
    source: RateSource,
    /// The share of the stored bytes, or without sizes of the partitions, whose write rate is
    /// known, from 0 to 1. A reader works it out afresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<f64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Broker")]
pub struct BrokerRow {
    pub id: BrokerId,
    rack: Option<String>,
    /// Live unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<BrokerState>,
    /// Its share of the load, relative to the others. 1 unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<f64>,
    #[serde(default, deserialize_with = "amount", skip_serializing_if = "Option::is_none")]
    capacity_bytes: Option<u64>,
    /// Its network capacity in each direction.
    #[serde(default, deserialize_with = "amount", skip_serializing_if = "Option::is_none")]
    network_bytes_per_sec: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    log_dirs: Option<Vec<LogDir>>,
    /// True if it was asked for its log directories and gave none.
    #[serde(default, skip_serializing_if = "is_default")]
    disks_unread: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Topic")]
pub struct TopicRow<'a> {
    #[serde(borrow)]
    pub topic: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_isr: Option<u32>,
    /// Kafka's `retention.ms`. -1 is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    retention_ms: Option<i64>,
    /// Kafka's `retention.bytes`, for each partition. -1 is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    retention_bytes: Option<i64>,
    #[serde(default, skip_serializing_if = "is_default")]
    compacted: bool,
    /// It uses tiered storage, so only its local segments move.
    #[serde(default, skip_serializing_if = "is_default")]
    tiered: bool,
    /// It has observers or placement constraints.
    #[serde(default, skip_serializing_if = "is_default")]
    constrained: bool,
    /// A leader takes its observers into the ISR when that falls below min ISR.
    #[serde(default, skip_serializing_if = "is_default")]
    promotes_observers: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    deleting: bool,
    /// When and where its producers and consumers are.
    #[serde(skip_serializing_if = "Option::is_none")]
    clients: Option<Clients>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Partition")]
pub struct PartitionRow<'a> {
    #[serde(borrow)]
    pub topic: Cow<'a, str>,
    partition: u32,
    /// The first is the preferred leader. During a move, the list as Kafka reports it.
    replicas: Replicas,
    /// The current leader, or -1 if the partition is offline.
    #[serde(skip_serializing_if = "Option::is_none")]
    leader: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    isr: Option<Replicas>,
    /// The size of the largest replica.
    #[serde(default, deserialize_with = "amount", skip_serializing_if = "Option::is_none")]
    size_bytes: Option<u64>,
    /// Each replica's own size, in the order of `replicas`, where they differ.
    #[serde(default, deserialize_with = "amounts", skip_serializing_if = "Option::is_none")]
    replica_bytes: Option<Box<[u64]>>,
    /// Of a tiered partition whose new replicas fetch only what is not yet in remote storage.
    #[serde(default, deserialize_with = "amount", skip_serializing_if = "Option::is_none")]
    unuploaded_bytes: Option<u64>,
    /// Each replica's directory, in the order of `replicas`: a path that its broker lists, or "any"
    /// if it is unknown. A replica in a failed directory is lost.
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<String>>")]
    log_dirs: Option<Vec<DirPath<'a>>>,
    #[serde(default, deserialize_with = "amount", skip_serializing_if = "Option::is_none")]
    write_bytes_per_sec: Option<u64>,
    /// What consumers read from it, all groups together.
    #[serde(default, deserialize_with = "amount", skip_serializing_if = "Option::is_none")]
    read_bytes_per_sec: Option<u64>,
    /// Records written to it.
    #[serde(default, deserialize_with = "amount", skip_serializing_if = "Option::is_none")]
    messages_per_sec: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    adding_replicas: Option<Replicas>,
    #[serde(skip_serializing_if = "Option::is_none")]
    removing_replicas: Option<Replicas>,
    /// How much each adding replica holds so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    copied: Option<Vec<Copied>>,
    /// The replicas that Confluent Server keeps out of the ISR. They mark the topic as constrained.
    #[serde(skip_serializing_if = "Option::is_none")]
    observers: Option<Replicas>,
}

/// serde borrows a string only where it is a field of its own.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct DirPath<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Serialize, Deserialize, JsonSchema)]
struct Copied {
    broker: BrokerId,
    bytes: u64,
}

/// A size or a rate. Figures from a metrics system have fractions and exponents, and are rounded up.
struct Amount(u64);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = serde_json::Number::deserialize(deserializer)?;
        let rounded = || number.as_f64().filter(|&n| n >= 0.0).map(|n| n.ceil() as u64);
        let whole = number.as_u64().or_else(rounded);
        whole.map(Self).ok_or_else(|| D::Error::custom("this cannot be negative"))
    }
}

fn amount<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::deserialize(deserializer)?.map(|Amount(n)| n))
}

fn amounts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<[u64]>>, D::Error> {
    let list = Option::<Vec<Amount>>::deserialize(deserializer)?;
    Ok(list.map(|list| list.into_iter().map(|Amount(n)| n).collect()))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub fn schema() -> schemars::Schema {
    schemars::schema_for!(Document)
}

impl RatesRow {
    fn of(cluster: &Cluster) -> Option<Self> {
        // Rounded down, so that 1 means all.
        let coverage = cluster.rate_coverage().map(|share| (share.0 * 1e4).floor() / 1e4);
        Some(Self { source: cluster.rate_source.clone()?, coverage })
    }

    pub fn record(self, facts: &mut Facts, at: Origin) -> Result<(), Cause> {
        let set = facts.rate_source.set(self.source, at);
        set.map_err(|earlier| facts.disagreement("where the rates came from", earlier))
    }
}

impl BrokerRow {
    fn of(broker: &Broker) -> Self {
        Self {
            id: broker.id,
            rack: broker.rack.clone(),
            state: Some(broker.state).filter(|state| !is_default(state)),
            weight: Some(broker.weight).filter(|&weight| weight != 1.0),
            capacity_bytes: broker.capacity_bytes,
            network_bytes_per_sec: broker.network_bytes_per_sec,
            log_dirs: broker.log_dirs.clone(),
            disks_unread: broker.disks_unread,
        }
    }

    pub fn record(self, facts: &mut Facts, at: Origin) -> Result<(), Cause> {
        let id = self.id;
        facts.broker(id)?.disks_unread |= self.disks_unread;
        if let Some(rack) = self.rack.filter(|rack| !rack.is_empty()) {
            facts.set_rack(id, Some(&rack), at)?;
        }
        if let Some(state) = self.state {
            facts.set_state(id, state, at)?;
        }
        if let Some(weight) = self.weight {
            if !WEIGHTS.contains(&weight) {
                let (min, max) = WEIGHTS.into_inner();
                return Err(format!("the weight of broker {id} must be from {min} to {max}"));
            }
            facts.claim((id, "weight"), |b| &mut b.weight, weight, at)?;
        }
        if let Some(bytes) = self.capacity_bytes {
            if bytes == 0 {
                return Err(format!("broker {id} has a capacity of 0. Leave it out if unknown"));
            }
            facts.claim((id, "capacity"), |b| &mut b.capacity_bytes, bytes, at)?;
        }
        if let Some(rate) = self.network_bytes_per_sec {
            if rate == 0 {
                return Err(format!(
                    "broker {id} has a network capacity of 0. Leave it out if unknown"
                ));
            }
            facts.claim((id, "network capacity"), |b| &mut b.network_bytes_per_sec, rate, at)?;
        }
        // Every broker has a directory, so an empty list shows nothing.
        if let Some(mut dirs) = self.log_dirs.filter(|dirs| !dirs.is_empty()) {
            check_dir_count(id, dirs.len())?;
            dirs.sort_by(|a, b| a.path.cmp(&b.path));
            facts.claim((id, "log directories"), |b| &mut b.saved_dirs, dirs, at)?;
        }
        Ok(())
    }
}

impl<'a> TopicRow<'a> {
    /// `None` if nothing but its name is known.
    fn of(topic: &'a Topic) -> Option<Self> {
        let row = Self {
            topic: topic.name.as_str().into(),
            min_isr: topic.min_isr,
            retention_ms: topic.retention.ms,
            retention_bytes: topic.retention.bytes,
            compacted: topic.retention.compacted,
            tiered: topic.tiered,
            constrained: topic.constrained,
            promotes_observers: topic.promotes_observers,
            deleting: topic.deleting,
            clients: Some(&topic.clients).filter(|&clients| !is_default(clients)).cloned(),
        };
        (!row.is_bare()).then_some(row)
    }

    pub fn is_bare(&self) -> bool {
        self.min_isr.is_none()
            && self.clients.is_none()
            && self.retention_ms.or(self.retention_bytes).is_none()
            && !(self.compacted
                || self.tiered
                || self.constrained
                || self.promotes_observers
                || self.deleting)
    }

    pub fn record(self, facts: &mut Facts, origin: Origin) -> Result<(), Cause> {
        let number = facts.topic(&self.topic)?;
        let topic = &mut facts.topics[number as usize];
        topic.compacted |= self.compacted;
        topic.tiered |= self.tiered;
        topic.constrained |= self.constrained;
        topic.promotes_observers |= self.promotes_observers;
        topic.deleting |= self.deleting;
        facts.set_retention(number, self.retention_ms, self.retention_bytes, origin)?;
        self.clients.map_or(Ok(()), |clients| facts.set_clients(number, clients, origin))?;
        self.min_isr.map_or(Ok(()), |min_isr| facts.set_min_isr(number, min_isr, origin))
    }
}

impl<'a> PartitionRow<'a> {
    fn of(cluster: &'a Cluster, partition: &Partition) -> Self {
        let moving = partition.moving.as_deref();
        let copied = moving.map(|m| &m.copied_bytes).filter(|copied| !copied.is_empty());
        let path = |&id: &BrokerId| {
            let dir = partition.dir_on(id).zip(cluster.broker(id));
            DirPath(dir.map_or(ANY, |(dir, broker)| &broker.dir(dir).path).into())
        };
        Self {
            topic: cluster.topic_of(partition).name.as_str().into(),
            partition: partition.number,
            replicas: partition.replicas.clone(),
            leader: partition.leader.map(|leader| leader.map_or(-1, |id| id.0 as i32)),
            isr: partition.isr.clone(),
            size_bytes: partition.size_bytes,
            replica_bytes: partition.replica_bytes.clone(),
            unuploaded_bytes: partition.unuploaded_bytes,
            log_dirs: (!partition.log_dirs.is_empty())
                .then(|| partition.replicas.iter().map(path).collect()),
            write_bytes_per_sec: partition.write_bytes_per_sec,
            read_bytes_per_sec: partition.read_bytes_per_sec,
            messages_per_sec: partition.messages_per_sec,
            adding_replicas: moving.map(|m| m.adding.clone()),
            removing_replicas: moving.map(|m| m.removing.clone()),
            copied: copied
                .map(|list| list.iter().map(|&(broker, bytes)| Copied { broker, bytes }).collect()),
            observers: partition.observers.as_deref().cloned(),
        }
    }

    pub fn record(self, facts: &mut Facts, origin: Origin) -> Result<(), Cause> {
        let topic = facts.topic(&self.topic)?;
        if let Some(leader @ ..-1) = self.leader {
            return Err(format!("expected a broker id or -1 as leader, found {leader}"));
        }
        facts.topics[topic as usize].tiered |= self.unuploaded_bytes.is_some();
        let is_moving = self.adding_replicas.is_some() || self.removing_replicas.is_some();
        let moving = is_moving.then(|| Move {
            adding: self.adding_replicas.unwrap_or_default(),
            removing: self.removing_replicas.unwrap_or_default(),
            copied_bytes: self.copied.iter().flatten().map(|c| (c.broker, c.bytes)).collect(),
        });
        let log_dirs = self.log_dirs.iter().flatten().map(|path| facts.dir_paths.number(&path.0));
        let partition = Partition {
            log_dirs: log_dirs.collect::<Result<_, _>>()?,
            topic,
            number: self.partition,
            replicas: self.replicas,
            leader: self.leader.map(|id| u32::try_from(id).ok().map(BrokerId)),
            isr: self.isr,
            observers: self.observers.map(Box::new),
            size_bytes: self.size_bytes,
            replica_bytes: self.replica_bytes,
            unuploaded_bytes: self.unuploaded_bytes,
            write_bytes_per_sec: self.write_bytes_per_sec,
            read_bytes_per_sec: self.read_bytes_per_sec,
            messages_per_sec: self.messages_per_sec,
            moving: moving.map(Box::new),
        };
        facts.add_partition(partition, origin)
    }
}

/// Writes a row to a line, so that snapshots diff well, and never holds all the rows at once.
pub fn write(cluster: &Cluster, out: &mut impl io::Write) -> io::Result<()> {
    // What follows from the snapshot itself is said afresh by whatever reads it.
    let derived = warnings_about(cluster);
    let kept = cluster.warnings.iter().filter(|warning| !derived.contains(warning));
    let document = Document {
        version: Some(VERSION),
        cluster_id: cluster.id.as_deref(),
        quorum_voters: cluster.quorum_voters.as_deref(),
        active_controller: cluster.active_controller,
        racks_known: (!cluster.brokers_described).then_some(false),
        partial: cluster.partial,
        warnings: kept.collect(),
        rates: RatesRow::of(cluster),
        brokers: Vec::new(),
        topics: Vec::new(),
        partitions: Vec::new(),
    };
    let mut head = Vec::new();
    document.serialize(&mut Serializer::with_formatter(&mut head, SafeForTerminals))?;
    out.write_all(&head[..head.len() - "}".len()])?;
    write_rows(out, "brokers", cluster.brokers.iter().map(BrokerRow::of))?;
    write_rows(out, "topics", cluster.topics.iter().filter_map(TopicRow::of))?;
    write_rows(out, "partitions", cluster.partitions.iter().map(|p| PartitionRow::of(cluster, p)))?;
    out.write_all(b"}\n")
}

fn write_rows(
    out: &mut impl io::Write,
    key: &str,
    rows: impl Iterator<Item = impl Serialize>,
) -> io::Result<()> {
    write!(out, ",\n \"{key}\":[")?;
    for (position, row) in rows.enumerate() {
        out.write_all(if position == 0 { b"\n  " } else { b",\n  " })?;
        row.serialize(&mut Serializer::with_formatter(&mut *out, SafeForTerminals))?;
    }
    out.write_all(b"\n ]")
}

/// JSON must escape only the first 32 characters, but others can steer a terminal too.
struct SafeForTerminals;

impl Formatter for SafeForTerminals {
    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) || printable(text) == text {
            return out.write_all(text.as_bytes());
        }
        text.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))
    }
}
