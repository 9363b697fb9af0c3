//! The JSON that `kafka-reassign-partitions` and `kafka-leader-election` read, as bundles hold it.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::model::cluster::{BrokerId, Cluster, Replicas};

/// A partition by name, which stays valid from one reading of a cluster to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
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
}

impl Entry {
    pub fn new(cluster: &Cluster, index: usize, replicas: &[BrokerId]) -> Self {
        let partition = &cluster.partitions[index];
        let topic = cluster.topic_of(partition).name.clone();
        Self { topic, partition: partition.number, replicas: replicas.into() }
    }
}

/// Writes lists of partitions as Kafka's tools read them, one to a line so that they diff well.
/// `serde_json` has no such layout.
pub struct KafkaJson<'a> {
    cluster: &'a Cluster,
    /// By topic: how its entries begin.
    openings: Vec<Vec<u8>>,
    bytes: Vec<u8>,
}

impl<'a> KafkaJson<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, openings: vec![Vec::new(); cluster.topics.len()], bytes: Vec::new() }
    }

    /// For `kafka-reassign-partitions`: partitions by position, each with its list.
    pub fn reassignment<'l>(
        &mut self,
        entries: impl IntoIterator<Item = (usize, &'l [BrokerId])>,
    ) -> &[u8] {
        self.document(entries.into_iter().map(|(partition, list)| (partition, Some(list))))
    }

    /// For `kafka-leader-election`.
    pub fn election(&mut self, partitions: &[usize]) -> &[u8] {
        self.document(partitions.iter().map(|&partition| (partition, None)))
    }

    fn document<'l>(
        &mut self,
        entries: impl Iterator<Item = (usize, Option<&'l [BrokerId]>)>,
    ) -> &[u8] {
        let (bytes, mut digits) = (&mut self.bytes, itoa::Buffer::new());
        bytes.clear();
        bytes.extend_from_slice(br#"{"version":1,"partitions":["#);
        for (index, list) in entries {
            let partition = &self.cluster.partitions[index];
            let opening = &mut self.openings[partition.topic as usize];
            if opening.is_empty() {
                let name = serde_json::Value::from(self.cluster.topic_of(partition).name.as_str());
                *opening = format!("\n{{\"topic\":{name},\"partition\":").into_bytes();
            }
            bytes.extend_from_slice(opening);
            bytes.extend_from_slice(digits.format(partition.number).as_bytes());
            if let Some(list) = list {
                bytes.extend_from_slice(br#","replicas":["#);
                for broker in list {
                    bytes.extend_from_slice(digits.format(broker.0).as_bytes());
                    bytes.push(b',');
                }
                bytes.pop_if(|last| *last == b',');
                bytes.push(b']');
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
