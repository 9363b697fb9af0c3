//! What each disk holds as steps start and finish.
//!
//! A *disk* here is a whole broker or one volume in it, and each has a limit of its own. Brokers are
//! numbered by position, and the volumes follow them.

use super::steps::Step;
use crate::model::{
    cluster::{BrokerId, BrokerPositions, Cluster, DirIndex},
    dir_plan::{DirMove, DirPlan},
    units::Fraction,
    volumes::{Volumes, replica_size},
};

/// Kafka keeps an old replica until its move ends, so space is taken when a step starts and freed
/// only when it is over.
#[derive(Clone)]
pub struct Disks<'a> {
    cluster: &'a Cluster,
    positions: &'a BrokerPositions,
    /// By partition. Without them every disk counts as empty.
    sizes: Option<&'a [u64]>,
    volumes: &'a Volumes,
    dirs: &'a DirPlan,
    /// Bytes of replicas, by disk.
    pub used: Vec<u64>,
    pub peak: Vec<u64>,
}

impl<'a> Disks<'a> {
    /// A moving partition counts at its target.
    pub fn new(
        cluster: &'a Cluster,
        positions: &'a BrokerPositions,
        sizes: Option<&'a [u64]>,
        volumes: &'a Volumes,
        dirs: &'a DirPlan,
    ) -> Self {
        let empty = vec![0; cluster.brokers.len() + volumes.all.len()];
        let mut disks =
            Self { cluster, positions, sizes, volumes, dirs, used: empty.clone(), peak: empty };
        for (index, partition) in cluster.partitions.iter().enumerate().filter(|_| sizes.is_some())
        {
            partition.target().iter().for_each(|&id| disks.take(id, index));
        }
        disks
    }

    pub fn has_sizes(&self) -> bool {
        self.sizes.is_some()
    }

    /// What a new replica of the partition takes.
    pub fn copy_size(&self, partition: usize) -> u64 {
        self.sizes.map_or(0, |sizes| sizes[partition])
    }

    #[inline]
    pub fn replica_size(&self, broker: BrokerId, index: usize) -> u64 {
        replica_size(self.cluster, self.sizes, index, broker)
    }

    /// The volume under a working directory, as a disk.
    #[inline]
    pub fn disk_under(&self, broker: BrokerId, dir: DirIndex) -> Option<usize> {
        Some(self.cluster.brokers.len() + self.volumes.under(broker, dir)?)
    }

    /// The volume that a replica is on, or that a new one is to be on.
    #[inline]
    fn volume_of(&self, broker: BrokerId, partition: usize) -> Option<usize> {
        if self.volumes.all.is_empty() {
            return None;
        }
        let dir = self.cluster.partitions[partition].dir_on(broker);
        self.disk_under(broker, dir.or_else(|| self.dirs.dir_of_new(partition, broker))?)
    }

    /// The disks that a replica counts on: its broker, and its volume if that is known.
    #[inline]
    fn holding(&self, broker: BrokerId, partition: usize) -> impl Iterator<Item = usize> + use<> {
        [self.positions.of(broker)].into_iter().chain(self.volume_of(broker, partition))
    }

    /// The disks that need room for a step's new replicas. A broker stands for its only volume.
    pub fn taking(&self, step: &Step) -> impl Iterator<Item = usize> {
        let volumes = step.added().filter_map(|id| self.volume_of(id, step.partition));
        let shared =
            volumes.filter(|disk| !self.volumes.is_alone(disk - self.cluster.brokers.len()));
        step.added().map(|id| self.positions.of(id)).chain(shared)
    }

    /// By disk: the bytes of replicas that bring it to the fill limit. Unbounded if its size is unknown.
    pub fn limits(&self, fill_limit: Fraction) -> Vec<u64> {
        let brokers =
            self.cluster.brokers.iter().map(|b| b.disk_limit(fill_limit).unwrap_or(u64::MAX));
        brokers.chain(self.volumes.all.iter().map(|volume| volume.limit(fill_limit))).collect()
    }

    /// `broker 3`, or `log directory 3:/data/1`.
    pub fn name(&self, disk: usize) -> String {
        match disk.checked_sub(self.cluster.brokers.len()) {
            None => format!("broker {}", self.cluster.brokers[disk].id),
            Some(volume) => format!("log directory {}", self.volumes.name(self.cluster, volume)),
        }
    }

    pub fn take_bytes(&mut self, disk: usize, bytes: u64) {
        self.used[disk] = self.used[disk].saturating_add(bytes);
        self.peak[disk] = self.peak[disk].max(self.used[disk]);
    }

    /// Counts bytes towards the disk's peak that are gone again by the end of the batch.
    pub fn hold_briefly(&mut self, disk: usize, bytes: u64) {
        self.peak[disk] = self.peak[disk].max(self.used[disk].saturating_add(bytes));
    }

    pub fn free_bytes(&mut self, disk: usize, bytes: u64) {
        self.used[disk] = self.used[disk].saturating_sub(bytes);
    }

    pub fn take(&mut self, broker: BrokerId, partition: usize) {
        let size = self.replica_size(broker, partition);
        self.holding(broker, partition).for_each(|disk| self.take_bytes(disk, size));
    }

    pub fn free(&mut self, broker: BrokerId, partition: usize) {
        let size = self.replica_size(broker, partition);
        self.holding(broker, partition).for_each(|disk| self.free_bytes(disk, size));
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

    /// Only the volumes count a move inside a broker.
    pub fn start_inside(&mut self, step: &DirMove) {
        if let Some(disk) = self.disk_under(step.broker, step.to) {
            self.take_bytes(disk, self.replica_size(step.broker, step.partition));
        }
    }

    pub fn finish_inside(&mut self, step: &DirMove) {
        if let Some(disk) = self.disk_under(step.broker, step.from) {
            self.free_bytes(disk, self.replica_size(step.broker, step.partition));
        }
    }
}
