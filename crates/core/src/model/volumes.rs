//! The volumes inside the brokers, numbered across the cluster, and what each holds today.

use std::ops::Range;

use super::{
    cluster::{BrokerId, BrokerPositions, Cluster, DirIndex},
    units::{Bytes, Fraction},
};

/// A volume within this much of its broker's fill counts as even.
const TOLERANCE: f64 = 0.1;
/// Volumes of unknown size that differ by less than this are not worth a move.
const MIN_TOLERANCE_BYTES: f64 = (1 << 30) as f64;

/// Empty unless [`Cluster::has_dirs_to_choose`].
#[derive(Debug)]
pub struct Volumes {
    /// Each broker's are together, in the order of the brokers.
    pub all: Vec<Volume>,
    /// By broker position, then directory.
    pub dirs: Vec<Vec<DirUse>>,
    /// By broker position.
    ranges: Vec<Range<usize>>,
    positions: BrokerPositions,
}

/// A file system with one or more working log directories on it.
#[derive(Clone, Debug)]
pub struct Volume {
    /// A position in the cluster's brokers.
    pub broker: usize,
    /// The first names the volume.
    pub dirs: Vec<DirIndex>,
    pub capacity: Option<u64>,
    /// Of the replicas known to be on it. A moving partition counts at its target.
    pub replica_bytes: u64,
    /// Everything else, with future logs at their full size.
    pub other_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DirUse {
    /// `None` if it has failed.
    pub volume: Option<usize>,
    pub replicas: u64,
    pub replica_bytes: u64,
}

impl Volumes {
    /// `sizes` are [`Cluster::sizes`]. Without them every replica counts as empty.
    pub fn new(cluster: &Cluster, sizes: Option<&[u64]>) -> Self {
        let brokers = cluster.brokers.len();
        let mut volumes = Self {
            all: Vec::new(),
            dirs: vec![Vec::new(); brokers],
            ranges: vec![0..0; brokers],
            positions: cluster.broker_positions(),
        };
        if cluster.has_dirs_to_choose() {
            volumes.number(cluster);
            volumes.count_replicas(cluster, sizes);
            volumes.count_future_logs(cluster, sizes);
        }
        volumes
    }

    fn number(&mut self, cluster: &Cluster) {
        for (position, broker) in cluster.brokers.iter().enumerate() {
            let (start, dirs) = (self.all.len(), &mut self.dirs[position]);
            for (index, dir) in (0..).zip(broker.dirs()) {
                let first = dirs.get(usize::from(broker.volume_of(index)));
                let volume = (!dir.failed).then(|| {
                    first.and_then(|first| first.volume).unwrap_or_else(|| {
                        self.all.push(Volume {
                            broker: position,
                            dirs: Vec::new(),
                            capacity: broker.volume_bytes(index),
                            replica_bytes: 0,
                            other_bytes: 0,
                        });
                        self.all.len() - 1
                    })
                });
                if let Some(volume) = volume {
                    self.all[volume].dirs.push(index);
                    self.all[volume].other_bytes += dir.other_bytes;
                }
                dirs.push(DirUse { volume, ..DirUse::default() });
            }
            self.ranges[position] = start..self.all.len();
        }
    }

    fn count_replicas(&mut self, cluster: &Cluster, sizes: Option<&[u64]>) {
        let mut has_unplaced = vec![false; cluster.brokers.len()];
        for (index, partition) in cluster.partitions.iter().enumerate() {
            let is_leaving =
                |id| partition.moving.as_ref().is_some_and(|m| m.removing.contains(id));
            for (place, id) in partition.replicas.iter().enumerate() {
                let position = self.positions.of(*id);
                match partition.log_dirs.get(place).and_then(|dir| dir.index()) {
                    Some(_) if is_leaving(id) => {}
                    Some(dir) => {
                        let dir = &mut self.dirs[position][usize::from(dir)];
                        dir.replicas += 1;
                        dir.replica_bytes += replica_size(cluster, sizes, index, *id);
                    }
                    None => has_unplaced[position] |= partition.moving.is_none(),
                }
            }
        }
        for volume in &mut self.all {
            for &index in &volume.dirs {
                let held = self.dirs[volume.broker][usize::from(index)].replica_bytes;
                volume.replica_bytes += held;
                // The directory's own total shows how much of the unplaced replicas it has.
                if has_unplaced[volume.broker] {
                    let dir = cluster.brokers[volume.broker].dir(index);
                    volume.other_bytes += dir.log_bytes.saturating_sub(held + dir.other_bytes);
                }
            }
        }
    }

    fn count_future_logs(&mut self, cluster: &Cluster, sizes: Option<&[u64]>) {
        for volume in &mut self.all {
            let broker = &cluster.brokers[volume.broker];
            for log in volume.dirs.iter().flat_map(|&dir| &broker.dir(dir).future_logs) {
                let index = cluster.partition_index(&log.topic, log.partition);
                let size = index.map_or(0, |index| replica_size(cluster, sizes, index, broker.id));
                volume.other_bytes =
                    volume.other_bytes.saturating_add(size.saturating_sub(log.bytes));
            }
        }
    }

    /// The volumes of the broker at this position.
    pub fn of_broker(&self, position: usize) -> Range<usize> {
        self.ranges[position].clone()
    }

    /// The volume under a working directory.
    #[inline]
    pub fn under(&self, broker: BrokerId, dir: DirIndex) -> Option<usize> {
        self.dirs[self.positions.of(broker)].get(usize::from(dir))?.volume
    }

    /// Whether it is its broker's only volume, so that the broker's limit is its limit too.
    #[inline]
    pub fn is_alone(&self, volume: usize) -> bool {
        self.ranges[self.all[volume].broker].len() == 1
    }

    /// `3:/data/1`, as `--remove-log-dir` takes it.
    pub fn name(&self, cluster: &Cluster, volume: usize) -> String {
        let Volume { broker, dirs, .. } = &self.all[volume];
        let broker = &cluster.brokers[*broker];
        format!("{}:{}", broker.id, broker.dir(dirs[0]).path)
    }

    /// Its name and how full it is with this much of replicas: `3:/data/1 (91%)`.
    pub fn describe(&self, cluster: &Cluster, volume: usize, replica_bytes: u64) -> String {
        let fill = self.all[volume].fill(replica_bytes);
        let amount = fill.map_or_else(|| Bytes(replica_bytes).to_string(), |fill| fill.to_string());
        format!("{} ({amount})", self.name(cluster, volume))
    }

    /// For some of a broker's volumes, each with its bytes of replicas: the least and the most that
    /// keep it within 10 points of their common fill. Where a size is unknown they are taken to be
    /// alike, and the band is a tenth of their mean use.
    pub fn even_bands(&self, levels: &[(usize, u64)]) -> Vec<(u64, u64)> {
        let volumes = || levels.iter().map(|&(volume, _)| &self.all[volume]);
        let used: f64 =
            levels.iter().map(|&(v, held)| (held + self.all[v].other_bytes) as f64).sum();
        let capacity: Option<f64> = volumes().map(|volume| Some(volume.capacity? as f64)).sum();
        let band = |volume: &Volume| {
            let (even, tolerance) = match capacity.zip(volume.capacity) {
                Some((all, own)) => (used / all * own as f64, TOLERANCE * own as f64),
                None => {
                    let mean = used / levels.len() as f64;
                    (mean, (TOLERANCE * mean).max(MIN_TOLERANCE_BYTES))
                }
            };
            let even = even - volume.other_bytes as f64;
            ((even - tolerance).ceil() as u64, (even + tolerance) as u64)
        };
        volumes().map(band).collect()
    }
}

impl Volume {
    /// The bytes of replicas that bring it to the fill limit. Unbounded if its size is unknown.
    pub fn limit(&self, fill_limit: Fraction) -> u64 {
        let allowed = |capacity: u64| (capacity as f64 * fill_limit.0) as u64;
        self.capacity.map_or(u64::MAX, |all| allowed(all).saturating_sub(self.other_bytes))
    }

    /// How full it is with this much of replicas on it.
    pub fn fill(&self, replica_bytes: u64) -> Option<Fraction> {
        Some(Fraction((replica_bytes as f64 + self.other_bytes as f64) / self.capacity? as f64))
    }
}

/// What the replica of the partition at `index` takes, or would take, on a broker.
#[inline]
pub fn replica_size(cluster: &Cluster, sizes: Option<&[u64]>, index: usize, on: BrokerId) -> u64 {
    cluster.partitions[index].uneven_size_on(on).unwrap_or(sizes.map_or(0, |sizes| sizes[index]))
}
