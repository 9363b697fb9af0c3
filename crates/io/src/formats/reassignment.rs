//! The JSON that `kafka-reassign-partitions` and `kafka-leader-election` read, as bundles hold it.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::cluster::dir_paths::ANY;
use crate::model::cluster::{BrokerId, Cluster, DirIndex, Replicas};

/// A partition by name, which stays valid from one reading of a cluster to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    #[serde(rename = "partition")]
    pub number: u32,
}

impl TopicPartition {
    pub fn of(cluster: &Cluster, index: usize) -> Self {
        let partition = &cluster.partitions[index];
        Self { topic: cluster.topic_of(partition).name.as_str().into(), number: partition.number }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.number)
    }
}

#[derive(Deserialize)]
pub struct Document {
    pub partitions: Vec<Entry>,
}

/// One partition. An election file has no replica lists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub topic: String,
    pub partition: u32,
    #[serde(default)]
    pub replicas: Replicas,
    /// A path or `any` for each replica, or empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log_dirs: Vec<String>,
}

impl Entry {
    pub fn new(
        cluster: &Cluster,
        index: usize,
        replicas: &[BrokerId],
        dir_on: impl Fn(BrokerId) -> Option<DirIndex>,
    ) -> Self {
        let partition = &cluster.partitions[index];
        let topic = cluster.topic_of(partition).name.clone();
        let log_dirs = paths(cluster, replicas, dir_on).into_iter().map(Into::into).collect();
        Self { topic, partition: partition.number, replicas: replicas.into(), log_dirs }
    }

    /// The directory that it names on a broker.
    pub fn dir_on(&self, broker: BrokerId) -> Option<&str> {
        let named = self.log_dirs.iter().zip(&self.replicas).find(|(_, id)| **id == broker);
        named.map(|(path, _)| path.as_str()).filter(|path| *path != ANY)
    }
}

/// A list's `log_dirs`. Empty if it names none, which Kafka takes to mean `any` throughout.
fn paths<'a>(
    cluster: &'a Cluster,
    list: &[BrokerId],
    dir_on: impl Fn(BrokerId) -> Option<DirIndex>,
) -> SmallVec<[&'a str; 4]> {
    let path = |&id: &BrokerId| {
        dir_on(id).and_then(|dir| Some(cluster.broker(id)?.dir(dir).path.as_str()))
    };
    match list.iter().any(|id| path(id).is_some_and(|path| path != ANY)) {
        true => list.iter().map(|id| path(id).unwrap_or(ANY)).collect(),
        false => SmallVec::new(),
    }
}

/// Kafka's tool ignores keys that it does not know.
const DEAD_BROKER_NOTE: &str = "\"note\":\"kafka-reassign-partitions refuses this file while a broker \
    that it names is down. rackplan apply can run it.\",\n";

/// Writes lists of partitions as Kafka's tools read them, one to a line so that they diff well.
/// `serde_json` has no such layout.
pub struct KafkaJson<'a> {
    cluster: &'a Cluster,
    /// By partition: its topic and number. A batch's partitions lie far apart in the cluster, and
    /// reading them there takes longer than writing them.
    names: Vec<(u32, u32)>,
    /// By topic: how its entries begin.
    openings: Vec<Vec<u8>>,
    bytes: Vec<u8>,
}

impl<'a> KafkaJson<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let names = cluster.partitions.iter().map(|p| (p.topic, p.number)).collect();
        Self { cluster, names, openings: vec![Vec::new(); cluster.topics.len()], bytes: Vec::new() }
    }

    /// For `kafka-reassign-partitions`: partitions by position, each with its list. `dir_on` gives the
    /// directory to name for a partition on a broker.
    pub fn reassignment<'l>(
        &mut self,
        entries: impl IntoIterator<Item = (usize, &'l [BrokerId])>,
        dir_on: impl Fn(usize, BrokerId) -> Option<DirIndex>,
    ) -> &[u8] {
        let (cluster, mut names_dead) = (self.cluster, false);
        let dead = cluster.brokers.iter().filter(|broker| !broker.state.is_up());
        let dead: Vec<_> = dead.map(|broker| broker.id).collect();
        let entries = entries.into_iter().map(|(partition, list)| {
            names_dead |= dead.iter().any(|id| list.contains(id));
            (partition, Some(list))
        });
        self.document(entries, dir_on);
        if names_dead {
            self.bytes.splice(1..1, DEAD_BROKER_NOTE.bytes());
        }
        &self.bytes
    }

    /// For `kafka-leader-election`.
    pub fn election(&mut self, partitions: &[usize]) -> &[u8] {
        self.document(partitions.iter().map(|&partition| (partition, None)), |_, _| None)
    }

    fn document<'l>(
        &mut self,
        entries: impl Iterator<Item = (usize, Option<&'l [BrokerId]>)>,
        dir_on: impl Fn(usize, BrokerId) -> Option<DirIndex>,
    ) -> &[u8] {
        let (bytes, mut digits) = (&mut self.bytes, itoa::Buffer::new());
        bytes.clear();
        bytes.extend_from_slice(br#"{"version":1,"partitions":["#);
        for (index, list) in entries {
            let (topic, number) = self.names[index];
            let opening = &mut self.openings[topic as usize];
            if opening.is_empty() {
                let name =
                    serde_json::Value::from(self.cluster.topics[topic as usize].name.as_str());
                *opening = format!("\n{{\"topic\":{name},\"partition\":").into_bytes();
            }
            bytes.extend_from_slice(opening);
            bytes.extend_from_slice(digits.format(number).as_bytes());
            if let Some(list) = list {
                bytes.extend_from_slice(br#","replicas":["#);
                for broker in list {
                    bytes.extend_from_slice(digits.format(broker.0).as_bytes());
                    bytes.push(b',');
                }
                bytes.pop_if(|last| *last == b',');
                bytes.push(b']');
                let paths = paths(self.cluster, list, |broker| dir_on(index, broker));
                if !paths.is_empty() {
                    bytes.extend_from_slice(br#","log_dirs":"#);
                    serde_json::to_writer(&mut *bytes, &paths)
                        .expect("strings can be written to memory");
                }
            }
            bytes.extend_from_slice(b"},");
        }
        if bytes.pop_if(|last| *last == b',').is_some() {
            bytes.push(b'\n');
        }
        bytes.extend_from_slice(b"]}\n");
        bytes
    }
}
