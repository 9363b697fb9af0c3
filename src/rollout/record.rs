//! `rollout.json`: what a plan assumed, for `status` to hold against the cluster later.

use serde::{Deserialize, Serialize};

use crate::model::{
    cluster::{BrokerId, Cluster, Replicas},
    units::{BytesPerSec, Fraction},
};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub cluster_id: Option<String>,
    /// Sorted by id.
    pub brokers: Vec<RecordedBroker>,
    pub ignore_racks: bool,
    pub max_disk_fill: Fraction,
    /// A fingerprint of the partitions that the plan leaves alone.
    pub other_partitions: String,
    pub batches: usize,
    pub batch_size: u32,
    pub elections: usize,
    pub throttle_bytes_per_sec: Option<BytesPerSec>,
    /// To the whole cluster.
    pub write_bytes_per_sec: Option<BytesPerSec>,
    /// Accepted with `--accept-risk`.
    pub risks: Vec<String>,
    /// What is unsafe about the recorded throttle; a risk unless the run is given another.
    pub throttle_risks: Vec<String>,
    /// The starting lists that `rollback.json` lacks because they name a dead broker.
    pub unrestorable: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedBroker {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub zone: Option<String>,
    pub up: bool,
    /// Whether the plan sets out to empty it.
    pub leaving: bool,
    pub capacity_bytes: Option<u64>,
}

/// One partition in Kafka's JSON. An election file has no lists.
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

impl Record {
    pub fn broker(&self, id: BrokerId) -> Option<&RecordedBroker> {
        self.brokers.binary_search_by_key(&id, |b| b.id).ok().map(|index| &self.brokers[index])
    }
}
