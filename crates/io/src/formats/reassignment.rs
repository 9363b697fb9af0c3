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

/// For `kafka-reassign-partitions`: partitions by position, each with its list. `dir_on` gives the
/// directory to name for a partition on a broker.
pub fn reassignment_file<'l>(
    cluster: &Cluster,
    lists: impl IntoIterator<Item = (usize, &'l [BrokerId])>,
    dir_on: impl Fn(usize, BrokerId) -> Option<DirIndex>,
) -> Vec<u8> {
    let mut names_dead = false;
    let mut file = one_to_a_line(lists.into_iter().map(|(index, list)| {
        names_dead |= list.iter().any(|&id| !cluster.is_up(id));
        Entry::new(cluster, index, list, |broker| dir_on(index, broker))
    }));
    if names_dead {
        file.splice(1..1, DEAD_BROKER_NOTE.bytes());
    }
    file
}

/// For `kafka-leader-election`.
pub fn election_file(cluster: &Cluster, partitions: &[usize]) -> Vec<u8> {
    one_to_a_line(partitions.iter().map(|&index| TopicPartition::of(cluster, index)))
}

/// So that two files diff well. `serde_json` has no such layout.
fn one_to_a_line(entries: impl Iterator<Item = impl Serialize>) -> Vec<u8> {
    let mut file = Vec::from(br#"{"version":1,"partitions":["#);
    for entry in entries {
        file.push(b'\n');
        serde_json::to_writer(&mut file, &entry).expect("an entry is plain data");
        file.push(b',');
    }
    if file.pop_if(|last| *last == b',').is_some() {
        file.push(b'\n');
    }
    file.extend(b"]}\n");
    file
}
