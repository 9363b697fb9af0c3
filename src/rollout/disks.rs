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
        for (index, partition) in cluster.partitions.iter().enumerate().filter(|_| sizes.is_some())
        {
            let target = partition.moving.as_ref().map(|_| partition.target());
            target
                .as_ref()
                .unwrap_or(&partition.replicas)
                .iter()
                .for_each(|&id| disks.take(id, index));
        }
        disks
    }

    /// What a new replica of the partition takes.
    pub fn copy_size(&self, partition: usize) -> u64 {
        self.sizes.map_or(0, |sizes| sizes[partition])
    }

    #[inline]
    fn replica_size(&self, broker: BrokerId, index: usize) -> u64 {
        let partition = &self.cluster.partitions[index];
        let own = partition.replica_bytes.as_ref().and_then(|_| partition.size_on(broker));
        own.unwrap_or_else(|| self.copy_size(index))
    }

    /// The brokers that a step drops, by position, with the bytes that each then frees.
    pub fn freed_by(&self, step: &Step) -> impl Iterator<Item = (usize, u64)> {
        step.dropped().map(|id| (self.positions.of(id), self.replica_size(id, step.partition)))
    }

    pub fn take_bytes(&mut self, position: usize, bytes: u64) {
        self.used[position] = self.used[position].saturating_add(bytes);
        self.peak[position] = self.peak[position].max(self.used[position]);
    }

    pub fn free_bytes(&mut self, position: usize, bytes: u64) {
        self.used[position] = self.used[position].saturating_sub(bytes);
    }

    pub fn take(&mut self, broker: BrokerId, partition: usize) {
        self.take_bytes(self.positions.of(broker), self.replica_size(broker, partition));
    }

    pub fn free(&mut self, broker: BrokerId, partition: usize) {
        self.free_bytes(self.positions.of(broker), self.replica_size(broker, partition));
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
