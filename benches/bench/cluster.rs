//! Seeded clusters that have just been expanded, and figures about any assignment of them.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{BufWriter, Write},
    ops::RangeInclusive,
    path::Path,
};

use anyhow::Result;
use fastrand::Rng;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::load::{Load, TopicLoad};

pub const RF: usize = 3;

#[derive(Clone)]
pub struct Shape {
    pub partitions: usize,
    pub brokers: usize,
    /// 0 for none.
    pub racks: usize,
    pub topic_sizes: RangeInclusive<usize>,
    pub known: Known,
    /// Whether each topic rises and falls once a day, with its own hour for the peak.
    pub has_days: bool,
    /// In each broker. 0 if the snapshot does not show them.
    pub log_dirs: usize,
}

/// What the snapshot says of each partition, beside its replicas.
#[derive(Clone, Copy, PartialEq)]
pub enum Known {
    Nothing,
    Sizes,
    SizesAndRates,
}

impl Shape {
    pub fn usual(partitions: usize, brokers: usize) -> Self {
        Self {
            partitions,
            brokers,
            racks: 3,
            topic_sizes: 1..=100,
            known: Known::Nothing,
            has_days: false,
            log_dirs: 0,
        }
    }

    pub fn loaded(self) -> Self {
        Self { known: Known::SizesAndRates, ..self }
    }
}

/// The snapshot format. Kafka's reassignment JSON is the same without brokers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cluster {
    version: u32,
    /// A broker's id is its position.
    #[serde(default)]
    brokers: Vec<Broker>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    topics: Vec<Value>,
    partitions: Vec<Partition>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Broker {
    id: usize,
    rack: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    log_dirs: Vec<LogDir>,
}

#[derive(Clone, Serialize, Deserialize)]
struct LogDir {
    path: String,
    total_bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Partition {
    topic: String,
    partition: usize,
    replicas: [usize; RF],
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    log_dirs: Vec<String>,
    #[serde(flatten)]
    load: Load,
}

/// Counted here, by code that shares nothing with rackplan.
pub struct Figures {
    pub moves: usize,
    pub leader_changes: usize,
    pub leaders: (usize, usize),
    pub replicas: (usize, usize),
    pub rack_violations: usize,
    pub copied_bytes: u64,
    /// The busiest broker over the mean: disk, writes led, bytes in, bytes out and messages.
    pub peaks: [f64; 5],
}

impl Cluster {
    /// The last quarter of the brokers are new and empty. Topics go round the others from a random
    /// start, each follower in another rack, except that one partition in 20 ignores racks.
    pub fn generate(shape: &Shape, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        // Apart, so that a cluster has the same placement whatever is known of its load.
        let mut load_random = random.fork();
        let broker = |id| Broker {
            id,
            rack: (shape.racks > 0).then(|| format!("rack-{}", id % shape.racks)),
            log_dirs: Vec::new(),
        };
        let brokers = (0..shape.brokers).map(broker).collect_vec();
        let old = shape.brokers * 3 / 4;
        let mut partitions = Vec::with_capacity(shape.partitions);
        for topic in 0.. {
            let length =
                random.usize(shape.topic_sizes.clone()).min(shape.partitions - partitions.len());
            if length == 0 {
                break;
            }
            let start = random.usize(..old);
            let topic_load = TopicLoad::draw(&mut load_random);
            for partition in 0..length {
                let heeds_racks = shape.racks > 0 && random.u8(..20) > 0;
                let clash = |a: usize, b: usize| {
                    a == b || heeds_racks && brokers[a].rack == brokers[b].rack
                };
                let mut replicas = [(start + partition) % old; RF];
                for place in 1..RF {
                    while replicas[..place].iter().any(|&other| clash(other, replicas[place])) {
                        replicas[place] = random.usize(..old);
                    }
                }
                let load = topic_load.partition(&mut load_random, shape);
                let topic = format!("topic-{topic}");
                partitions.push(Partition {
                    topic,
                    partition,
                    replicas,
                    log_dirs: Vec::new(),
                    load,
                });
            }
        }
        let topics =
            partitions.iter().filter(|own| shape.has_days && own.partition == 0).map(|own| {
                let peak = f64::from(random.u8(..24));
                let part = |hour| {
                    0.6 + 0.4 * ((f64::from(hour) - peak) * std::f64::consts::TAU / 24.0).cos()
                };
                let day = (0..24).map(|hour| (part(hour) * 1e3).round() / 1e3).collect_vec();
                json!({"topic": own.topic, "clients": {"writes_by_hour": day}})
            });
        let mut cluster = Self { version: 1, brokers, topics: topics.collect(), partitions };
        if shape.log_dirs > 0 {
            cluster.deal_into_log_dirs(shape.log_dirs);
        }
        cluster
    }

    /// In turn, as Kafka does. All directories are of the size at which the fullest is 80% full.
    fn deal_into_log_dirs(&mut self, count: usize) {
        let path = |dir: usize| format!("/data/{dir}");
        let (mut logs, mut bytes) = (vec![0; self.brokers.len()], HashMap::<_, u64>::new());
        for partition in &mut self.partitions {
            for broker in partition.replicas {
                let dir = logs[broker] % count;
                logs[broker] += 1;
                *bytes.entry((broker, dir)).or_default() += partition.load.size_bytes.unwrap_or(0);
                partition.log_dirs.push(path(dir));
            }
        }
        let total_bytes = bytes.into_values().max().unwrap_or(0) * 5 / 4;
        let dirs = (0..count).map(|dir| LogDir { path: path(dir), total_bytes }).collect_vec();
        self.brokers.iter_mut().for_each(|broker| broker.log_dirs.clone_from(&dirs));
    }

    pub fn write_json(&self, path: &Path) -> Result<()> {
        Ok(fs::write(path, serde_json::to_vec(self)?)?)
    }

    /// A policy that deals the topics out to equal pools by their number's last two digits. Nearly
    /// every replica starts outside its pool.
    pub fn twenty_pools(&self) -> String {
        let size = self.brokers.len() / 20;
        let pool = |at: usize| format!("p{at} = ['{}-{}']\n", at * size, (at + 1) * size - 1);
        let rule = |at: usize| {
            let tens = if at < 10 { r"(\d*[02468])?" } else { r"\d*[13579]" };
            format!("[[topics]]\nmatch = 'topic-{tens}{}'\npool = 'p{at}'\n", at % 10)
        };
        format!("[pools]\n{}{}", (0..20).map(pool).join(""), (0..20).map(rule).join(""))
    }

    /// As `kafka-topics --describe` and a grepped `kafka-broker-api-versions` print it.
    pub fn write_text(&self, path: &Path) -> Result<()> {
        let mut out = BufWriter::new(File::create(path)?);
        for Broker { id, rack, .. } in &self.brokers {
            let rack = rack.as_deref().unwrap_or("null");
            writeln!(out, "broker-{id}:9092 (id: {id} rack: {rack} isFenced: false) -> (")?;
        }
        for rows in self.partitions.chunk_by(|a, b| a.topic == b.topic) {
            let (topic, count) = (&rows[0].topic, rows.len());
            writeln!(
                out,
                "Topic: {topic}\tTopicId: {topic:_>22}\tPartitionCount: {count}\t\
                 ReplicationFactor: {RF}\tConfigs: min.insync.replicas=2"
            )?;
            for Partition { partition, replicas, .. } in rows {
                let (leader, list) = (replicas[0], replicas.iter().join(","));
                writeln!(
                    out,
                    "\tTopic: {topic}\tPartition: {partition}\tLeader: {leader}\t\
                     Replicas: {list}\tIsr: {list}\tElr: \tLastKnownElr: "
                )?;
            }
        }
        Ok(out.flush()?)
    }

    /// The cluster once the reassignment in this file has run.
    pub fn after(&self, reassignment: &Path) -> Result<Self> {
        let plan: Self = serde_json::from_slice(&fs::read(reassignment)?)?;
        let lists: HashMap<_, _> =
            plan.partitions.iter().map(|p| ((p.topic.as_str(), p.partition), p.replicas)).collect();
        let mut after = self.clone();
        for p in &mut after.partitions {
            p.replicas = *lists.get(&(p.topic.as_str(), p.partition)).unwrap_or(&p.replicas);
        }
        Ok(after)
    }

    pub fn figures(&self, before: &Self) -> Figures {
        let lists = || self.partitions.iter().map(|p| p.replicas);
        let pairs = || lists().zip(before.partitions.iter().map(|p| p.replicas));
        let spread = |counts: HashMap<usize, usize>| {
            let by_broker = self.brokers.iter().map(|b| counts.get(&b.id).copied().unwrap_or(0));
            by_broker.minmax().into_option().unwrap_or_default()
        };
        let shares_a_rack = |list: &[usize; RF]| {
            !list.iter().filter_map(|&id| self.brokers[id].rack.as_ref()).all_unique()
        };
        let new_replicas = |(is, was): ([usize; RF], [usize; RF])| {
            is.iter().filter(|id| !was.contains(id)).count()
        };
        Figures {
            moves: pairs().map(new_replicas).sum(),
            leader_changes: pairs().filter(|(is, was)| is[0] != was[0]).count(),
            leaders: spread(lists().map(|list| list[0]).counts()),
            replicas: spread(lists().flatten().counts()),
            rack_violations: lists().filter(shares_a_rack).count(),
            copied_bytes: (pairs().zip(&self.partitions))
                .map(|(pair, p)| new_replicas(pair) as u64 * p.load.size_bytes.unwrap_or(0))
                .sum(),
            peaks: self.peaks(),
        }
    }

    fn peaks(&self) -> [f64; 5] {
        let mut by_broker = vec![[0; 5]; self.brokers.len()];
        for partition in &self.partitions {
            for (place, &broker) in partition.replicas.iter().enumerate() {
                let load = partition.load.on_replica(place == 0);
                by_broker[broker].iter_mut().zip(load).for_each(|(sum, load)| *sum += load);
            }
        }
        std::array::from_fn(|resource| {
            let loads = || by_broker.iter().map(|loads| loads[resource] as f64);
            loads().fold(0.0, f64::max) * by_broker.len() as f64 / loads().sum::<f64>()
        })
    }
}
