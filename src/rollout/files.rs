//! The names of a bundle's machine files, and Kafka's JSON written straight to bytes.

use std::fmt::Write;

use sha2::{Digest, Sha256};

use crate::model::cluster::{BrokerId, Cluster};

pub const REASSIGNMENT: &str = "reassignment.json";
pub const ROLLBACK: &str = "rollback.json";
pub const ELECTION: &str = "election.json";
pub const RECORD: &str = "rollout.json";

/// All names have one width, so that they sort in running order.
pub fn batch_path(index: usize, batches: usize) -> String {
    let width = batches.to_string().len().max(4);
    format!("batches/{:0width$}.json", index + 1)
}

/// Writes lists of partitions as Kafka's tools read them, one to a line so that they diff well.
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

/// Names a starting point: the brokers, their racks and every replica list. Sizes, rates, leaders
/// and in-sync sets, which change by themselves, are left out.
pub fn fingerprint(cluster: &Cluster) -> String {
    let brokers: Vec<_> = cluster.brokers.iter().map(|b| (b.id, &b.rack, b.state)).collect();
    let brokers = serde_json::json!(brokers).to_string();
    digest(cluster, brokers.as_bytes(), 0..cluster.partitions.len())
}

/// Names the lists of the partitions that are not in `planned`, which is sorted.
pub fn fingerprint_of_others(cluster: &Cluster, planned: impl Iterator<Item = usize>) -> String {
    let mut planned = planned.peekable();
    let others = (0..cluster.partitions.len()).filter(|index| planned.next_if_eq(index).is_none());
    digest(cluster, &[], others)
}

/// Bundles store the result, so this encoding must not change.
fn digest(cluster: &Cluster, preamble: &[u8], partitions: impl Iterator<Item = usize>) -> String {
    /// No partition or broker has this number.
    const NEW_TOPIC: [u8; 4] = [0xff; 4];
    let mut hash = Sha256::new_with_prefix(preamble);
    let (mut chunk, mut topic) = (Vec::with_capacity(1 << 16), None);
    for partition in partitions.map(|index| &cluster.partitions[index]) {
        if topic.replace(partition.topic) != Some(partition.topic) {
            chunk.extend(NEW_TOPIC);
            chunk.extend(cluster.topic_of(partition).name.as_bytes());
            chunk.extend(NEW_TOPIC);
        }
        chunk.extend(partition.number.to_le_bytes());
        chunk.push(partition.replicas.len() as u8);
        partition.replicas.iter().for_each(|broker| chunk.extend(broker.0.to_le_bytes()));
        if chunk.len() > 60_000 {
            hash.update(&chunk);
            chunk.clear();
        }
    }
    hash.update(&chunk);
    hash.finalize()[..16].iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}
