//! What each broker's disk holds as batches come and go.

use super::steps::Step;
use crate::model::cluster::{BrokerId, BrokerPositions, Cluster};

/// Kafka keeps an old replica until its move ends, so space is taken when a batch starts and
/// given back only when it is over.
#[derive(Clone)]
pub struct Disks<'a> {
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
        cluster: &Cluster,
        positions: &'a BrokerPositions,
        sizes: Option<&'a [u64]>,
    ) -> Self {
        let mut used = vec![0u64; cluster.brokers.len()];
        for (partition, &size) in cluster.partitions.iter().zip(sizes.unwrap_or_default()) {
            for broker in partition.target() {
                let used = &mut used[positions.of(broker)];
                *used = used.saturating_add(size);
            }
        }
        Self { positions, sizes, peak: used.clone(), used }
    }

    pub fn size(&self, partition: usize) -> u64 {
        self.sizes.map_or(0, |sizes| sizes[partition])
    }

    pub fn take(&mut self, broker: BrokerId, partition: usize) {
        let position = self.positions.of(broker);
        self.used[position] = self.used[position].saturating_add(self.size(partition));
        self.peak[position] = self.peak[position].max(self.used[position]);
    }

    pub fn give_back(&mut self, broker: BrokerId, partition: usize) {
        let position = self.positions.of(broker);
        self.used[position] = self.used[position].saturating_sub(self.size(partition));
    }

    pub fn start(&mut self, step: &Step) {
        if self.sizes.is_some() {
            step.added().for_each(|broker| self.take(broker, step.partition));
        }
    }

    pub fn finish(&mut self, step: &Step) {
        if self.sizes.is_some() {
            step.dropped().for_each(|broker| self.give_back(broker, step.partition));
        }
    }
}
