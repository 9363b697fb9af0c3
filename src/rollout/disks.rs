//! What each broker's disk holds as steps start and finish.

use super::steps::Step;
use crate::model::cluster::{BrokerId, BrokerPositions, Cluster};

/// Kafka keeps an old replica until its move ends, so space is taken when a step starts and freed
/// only when it is over.
#[derive(Clone)]
pub struct Disks<'a> {
    cluster: &'a Cluster,
    positions: &'a BrokerPositions,
    /// By partition. Without them every disk counts as empty.
    sizes: Option<&'a [u64]>,
    /// Bytes of replicas, by broker position.
    pub used: Vec<u64>,
    pub peak: Vec<u64>,
}

impl<'a> Disks<'a> {
    /// A moving partition counts at its target.
    pub fn new(
        cluster: &'a Cluster,
        positions: &'a BrokerPositions,
        sizes: Option<&'a [u64]>,
    ) -> Self {
        let empty = vec![0; cluster.brokers.len()];
        let mut disks = Self { cluster, positions, sizes, used: empty.clone(), peak: empty };
        if sizes.is_some() {
            for (index, partition) in cluster.partitions.iter().enumerate() {
                partition.target().into_iter().for_each(|broker| disks.take(broker, index));
            }
        }
        disks
    }

    /// What a new replica of the partition takes.
    pub fn copy_size(&self, partition: usize) -> u64 {
        self.sizes.map_or(0, |sizes| sizes[partition])
    }

    fn replica_size(&self, broker: BrokerId, partition: usize) -> u64 {
        let own = self.cluster.partitions[partition].size_on(broker);
        own.unwrap_or_else(|| self.copy_size(partition))
    }

    pub fn take(&mut self, broker: BrokerId, partition: usize) {
        let position = self.positions.of(broker);
        let used = self.used[position].saturating_add(self.replica_size(broker, partition));
        self.used[position] = used;
        self.peak[position] = self.peak[position].max(used);
    }

    pub fn free(&mut self, broker: BrokerId, partition: usize) {
        let position = self.positions.of(broker);
        self.used[position] =
            self.used[position].saturating_sub(self.replica_size(broker, partition));
    }

    pub fn start(&mut self, step: &Step) {
        if self.sizes.is_some() {
            step.added().for_each(|broker| self.take(broker, step.partition));
        }
    }

    pub fn finish(&mut self, step: &Step) {
        if self.sizes.is_some() {
            step.dropped().for_each(|broker| self.free(broker, step.partition));
        }
    }
}
