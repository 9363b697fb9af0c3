//! What each disk holds as replicas come and go: in the planner, the batches, `status` and the reports.
//!
//! A *disk* here is a whole broker or one volume in it, and each has a limit of its own. Brokers are
//! numbered by position, and the volumes follow them. All figures are bytes stored; a copy of a tiered
//! partition may fetch fewer.

use super::{
    cluster::{BrokerId, BrokerPositions, Cluster, DirIndex, Replicas, without},
    dir_plan::{DirMove, DirPlan},
    units::Fraction,
    volumes::{DirUse, Volumes, replica_size},
};

#[derive(Clone)]
pub struct DiskUsage {
    /// Bytes of replicas, by disk.
    pub used: Vec<u64>,
    pub peak: Vec<u64>,
    /// By broker position, then directory.
    pub dirs: Vec<Vec<DirUse>>,
}

impl DiskUsage {
    /// A moving partition counts at its target. Without `sizes` every disk counts as empty.
    pub fn today(cluster: &Cluster, sizes: Option<&[u64]>, volumes: &Volumes) -> Self {
        let mut used = Self::of_brokers(cluster, sizes);
        used.extend(volumes.all.iter().map(|volume| volume.replica_bytes));
        Self { peak: used.clone(), used, dirs: volumes.dirs.clone() }
    }

    /// The same for the brokers alone.
    pub fn of_brokers(cluster: &Cluster, sizes: Option<&[u64]>) -> Vec<u64> {
        let (positions, mut used) = (cluster.broker_positions(), vec![0u64; cluster.brokers.len()]);
        for (index, partition) in cluster.partitions.iter().enumerate().filter(|_| sizes.is_some())
        {
            for &id in partition.target().iter() {
                let held = &mut used[positions.of(id)];
                *held = held.saturating_add(replica_size(cluster, sizes, index, id));
            }
        }
        used
    }

    /// By volume.
    pub fn volumes(&self) -> &[u64] {
        &self.used[self.dirs.len()..]
    }

    pub fn volume_peaks(&self) -> &[u64] {
        &self.peak[self.dirs.len()..]
    }

    pub fn take_bytes(&mut self, disk: usize, bytes: u64) {
        self.hold_briefly(disk, bytes);
        self.used[disk] = self.used[disk].saturating_add(bytes);
    }

    /// Counts bytes towards the disk's peak that are gone again by the end of the batch.
    pub fn hold_briefly(&mut self, disk: usize, bytes: u64) {
        self.peak[disk] = self.peak[disk].max(self.used[disk].saturating_add(bytes));
    }

    pub fn free_bytes(&mut self, disk: usize, bytes: u64) {
        self.used[disk] = self.used[disk].saturating_sub(bytes);
    }

    /// Puts a replica in a directory of the broker at this position. The broker's own total stays.
    pub fn add_to_dir(&mut self, broker: usize, dir: DirIndex, size: u64) {
        let Some(dir) = self.dirs[broker].get_mut(usize::from(dir)) else { return };
        dir.replicas += 1;
        dir.replica_bytes = dir.replica_bytes.saturating_add(size);
        dir.volume.inspect(|volume| self.take_bytes(self.dirs.len() + volume, size));
    }

    pub fn remove_from_dir(&mut self, broker: usize, dir: DirIndex, size: u64) {
        let Some(dir) = self.dirs[broker].get_mut(usize::from(dir)) else { return };
        dir.replicas = dir.replicas.saturating_sub(1);
        dir.replica_bytes = dir.replica_bytes.saturating_sub(size);
        dir.volume.inspect(|volume| self.free_bytes(self.dirs.len() + volume, size));
    }
}

/// Plays a plan's changes on the disks. Kafka keeps an old replica until its move ends, so space is
/// taken when a move starts and freed only when it is over.
#[derive(Clone)]
pub struct Disks<'a> {
    cluster: &'a Cluster,
    positions: &'a BrokerPositions,
    /// By partition.
    sizes: Option<&'a [u64]>,
    volumes: &'a Volumes,
    dirs: &'a DirPlan,
    pub usage: DiskUsage,
}

impl<'a> Disks<'a> {
    pub fn new(
        cluster: &'a Cluster,
        positions: &'a BrokerPositions,
        sizes: Option<&'a [u64]>,
        volumes: &'a Volumes,
        dirs: &'a DirPlan,
    ) -> Self {
        let mut usage = DiskUsage::today(cluster, sizes, volumes);
        // A copy under way may not show its directory yet, and is to be in the one that the plan names.
        for new in &dirs.new_replicas {
            let partition = &cluster.partitions[new.partition];
            if partition.dir_on(new.broker).is_none() && partition.target().contains(&new.broker) {
                let size = replica_size(cluster, sizes, new.partition, new.broker);
                usage.add_to_dir(positions.of(new.broker), new.dir, size);
            }
        }
        Self { cluster, positions, sizes, volumes, dirs, usage }
    }

    /// The end of a plan. Its peaks are those of starting every move together.
    pub fn after(
        cluster: &Cluster,
        volumes: &Volumes,
        lists: &[Replicas],
        dirs: &DirPlan,
    ) -> DiskUsage {
        let (sizes, positions) = (cluster.sizes(), cluster.broker_positions());
        let mut disks = Disks::new(cluster, &positions, sizes.as_deref(), volumes, dirs);
        let at_start = disks.usage.used.clone();
        let changes = cluster.partitions.iter().map(|p| p.target()).zip(lists).enumerate();
        for (index, (before, after)) in changes.clone() {
            without(after, &before).for_each(|id| disks.take(id, index));
        }
        dirs.moves.iter().for_each(|step| disks.start_intra_broker(step));
        // What an earlier move is removing matters where more arrives.
        let crowded = disks.clone().until_moves_end();
        for disk in (0..at_start.len()).filter(|&disk| disks.usage.used[disk] > at_start[disk]) {
            disks.usage.peak[disk] = crowded.used[disk];
        }
        for (index, (before, after)) in changes {
            without(&before, after).for_each(|id| disks.free(id, index));
        }
        dirs.moves.iter().for_each(|step| disks.finish_intra_broker(step));
        disks.usage
    }

    /// Adds the replicas that moves under way are removing, which Kafka keeps until each has ended.
    pub fn until_moves_end(mut self) -> DiskUsage {
        for (index, partition) in self.cluster.partitions.iter().enumerate() {
            let leaving = partition.moving.iter().flat_map(|moving| &moving.removing);
            leaving.for_each(|&id| self.take(id, index));
        }
        self.usage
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

    /// The directory that a replica is in, or that a new one is to be in.
    #[inline]
    fn dir_of(&self, broker: BrokerId, partition: usize) -> Option<DirIndex> {
        if self.volumes.all.is_empty() {
            return None;
        }
        let dir = self.cluster.partitions[partition].dir_on(broker);
        dir.or_else(|| self.dirs.dir_of_new(partition, broker))
    }

    /// The disks that need room for a new replica. A broker stands for its only volume.
    pub fn taking(
        &self,
        broker: BrokerId,
        partition: usize,
    ) -> impl Iterator<Item = usize> + use<> {
        let volume = self.dir_of(broker, partition).and_then(|dir| self.volumes.under(broker, dir));
        let shared = volume.filter(|&volume| !self.volumes.is_alone(volume));
        [self.positions.of(broker)]
            .into_iter()
            .chain(shared.map(|volume| self.cluster.brokers.len() + volume))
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

    pub fn take(&mut self, broker: BrokerId, partition: usize) {
        let (position, size) = (self.positions.of(broker), self.replica_size(broker, partition));
        self.usage.take_bytes(position, size);
        self.dir_of(broker, partition).inspect(|&dir| self.usage.add_to_dir(position, dir, size));
    }

    pub fn free(&mut self, broker: BrokerId, partition: usize) {
        let (position, size) = (self.positions.of(broker), self.replica_size(broker, partition));
        self.usage.free_bytes(position, size);
        self.dir_of(broker, partition)
            .inspect(|&dir| self.usage.remove_from_dir(position, dir, size));
    }

    /// Only the volumes count a move inside a broker.
    pub fn start_intra_broker(&mut self, step: &DirMove) {
        let size = self.replica_size(step.broker, step.partition);
        self.usage.add_to_dir(self.positions.of(step.broker), step.to, size);
    }

    pub fn finish_intra_broker(&mut self, step: &DirMove) {
        let size = self.replica_size(step.broker, step.partition);
        self.usage.remove_from_dir(self.positions.of(step.broker), step.from, size);
    }
}
