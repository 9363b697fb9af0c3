//! Short hashes of a cluster's assignment, which reports and bundles store.

use sha2::{Digest, Sha256};

use crate::model::cluster::Cluster;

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
    let (mut hash, mut topic) = (Sha256::new_with_prefix(preamble), None);
    for partition in partitions.map(|index| &cluster.partitions[index]) {
        if topic.replace(partition.topic) != Some(partition.topic) {
            hash.update(
                [&NEW_TOPIC, cluster.topic_of(partition).name.as_bytes(), &NEW_TOPIC].concat(),
            );
        }
        hash.update(partition.number.to_le_bytes());
        hash.update([partition.replicas.len() as u8]);
        partition.replicas.iter().for_each(|broker| hash.update(broker.0.to_le_bytes()));
    }
    hex(hash)
}

pub fn fingerprint_of_bytes(bytes: &[u8]) -> String {
    hex(Sha256::new_with_prefix(bytes))
}

fn hex(hash: Sha256) -> String {
    hash.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
