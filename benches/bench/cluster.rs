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

const RF: usize = 3;

#[derive(Clone)]
pub struct Shape {
    pub partitions: usize,
    pub brokers: usize,
    /// 0 for none.
    pub racks: usize,
    pub topic_sizes: RangeInclusive<usize>,
    pub has_sizes: bool,
}

impl Shape {
    pub fn usual(partitions: usize, brokers: usize) -> Self {
        Self { partitions, brokers, racks: 3, topic_sizes: 1..=100, has_sizes: false }
    }
}

/// The snapshot format. Kafka's reassignment JSON is the same without brokers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cluster {
    version: u32,
    /// A broker's id is its position.
    #[serde(default)]
    brokers: Vec<Broker>,
    partitions: Vec<Partition>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Broker {
    id: usize,
    rack: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Partition {
    topic: String,
    partition: usize,
    replicas: [usize; RF],
    #[serde(skip_serializing_if = "Option::is_none")]
    size_bytes: Option<u64>,
}

/// Counted here, by code that shares nothing with rackplan.
pub struct Figures {
    pub moves: usize,
    pub leader_changes: usize,
    pub leaders: (usize, usize),
    pub replicas: (usize, usize),
    pub rack_violations: usize,
}

impl Cluster {
    /// The last quarter of the brokers are new and empty. Topics go round the others from a random
    /// start, each follower in another rack, except that one partition in 20 ignores racks.
    pub fn generate(shape: &Shape, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let broker = |id| Broker {
            id,
            rack: (shape.racks > 0).then(|| format!("rack-{}", id % shape.racks)),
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
            // From 10 MB to 100 GB, with each power of ten as likely as the next.
            let (start, size) = (random.usize(..old), 10f64.powf(7.0 + 4.0 * random.f64()));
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
                let size_bytes = shape.has_sizes.then(|| (size * (0.5 + random.f64())) as u64);
                let topic = format!("topic-{topic}");
                partitions.push(Partition { topic, partition, replicas, size_bytes });
            }
        }
        Self { version: 1, brokers, partitions }
    }

    pub fn write_json(&self, path: &Path) -> Result<()> {
        Ok(fs::write(path, serde_json::to_vec(self)?)?)
    }

    /// As `kafka-topics --describe` and a grepped `kafka-broker-api-versions` print it.
    pub fn write_text(&self, path: &Path) -> Result<()> {
        let mut out = BufWriter::new(File::create(path)?);
        for Broker { id, rack } in &self.brokers {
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
        Figures {
            moves: pairs().map(|(is, was)| is.iter().filter(|id| !was.contains(id)).count()).sum(),
            leader_changes: pairs().filter(|(is, was)| is[0] != was[0]).count(),
            leaders: spread(lists().map(|list| list[0]).counts()),
            replicas: spread(lists().flatten().counts()),
            rack_violations: lists().filter(shares_a_rack).count(),
        }
    }
}
