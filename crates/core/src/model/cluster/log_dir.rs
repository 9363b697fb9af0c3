//! A broker's log directories, the volumes under them, and which directory a replica is in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Broker, BrokerId, Cluster, Partition};
use crate::model::units::Fraction;

/// A position in a broker's log directories.
pub type DirIndex = u16;

/// Where each of a partition's replicas is, in the order of its list. Empty if none is known.
pub type ReplicaDirs = SmallVec<[ReplicaDir; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaDir {
    Unknown,
    In(DirIndex),
    /// The directory has failed. Kafka does not say which of several failed ones held a replica.
    Lost(DirIndex),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogDir {
    pub path: String,
    #[serde(default)]
    pub failed: bool,
    /// Kafka puts no new replica in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cordoned: bool,
    /// How many partition logs it holds, strays included.
    #[serde(default)]
    pub logs: u64,
    /// The size of those logs.
    #[serde(default)]
    pub log_bytes: u64,
    /// Partitions found here that the assignment does not put on this broker.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strays: Vec<String>,
    /// Replicas that are moving here from another of the broker's directories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub future_logs: Vec<FutureLog>,
    /// Space taken by strays, future logs and, where the volume's free space is known, anything else.
    #[serde(default)]
    pub other_bytes: u64,
    /// The size of its volume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_bytes: Option<u64>,
    /// The path of the broker's first directory on the same volume, if that is another one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_volume_as: Option<String>,
}

/// The second copy that a broker makes of a replica while it moves between directories.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct FutureLog {
    pub topic: String,
    pub partition: u32,
    /// Copied so far.
    pub bytes: u64,
}

impl ReplicaDir {
    pub fn index(self) -> Option<DirIndex> {
        match self {
            Self::Unknown => None,
            Self::In(dir) | Self::Lost(dir) => Some(dir),
        }
    }
}

impl Broker {
    /// Sorted by path. Empty if they were not seen.
    pub fn dirs(&self) -> &[LogDir] {
        self.log_dirs.as_deref().unwrap_or_default()
    }

    pub fn dir(&self, dir: DirIndex) -> &LogDir {
        &self.dirs()[usize::from(dir)]
    }

    pub fn dir_index(&self, path: &str) -> Option<DirIndex> {
        let found = self.dirs().binary_search_by(|dir| dir.path.as_str().cmp(path));
        found.ok().map(|index| index as DirIndex)
    }

    pub fn has_failed_log_dir(&self) -> bool {
        self.dirs().iter().any(|dir| dir.failed)
    }

    /// Disk space taken by something other than the assignment's replicas.
    pub fn other_bytes(&self) -> u64 {
        self.dirs().iter().map(|dir| dir.other_bytes).sum()
    }

    /// The most bytes of replicas that keep it within the fill limit, if its disk size is known.
    pub fn disk_limit(&self, fill_limit: Fraction) -> Option<u64> {
        let allowed = (self.capacity_bytes? as f64 * fill_limit.0) as u64;
        Some(allowed.saturating_sub(self.other_bytes()))
    }

    /// The first directory on the same volume as `dir`, which stands for that volume.
    pub fn volume_of(&self, dir: DirIndex) -> DirIndex {
        self.dir(dir).same_volume_as.as_deref().and_then(|path| self.dir_index(path)).unwrap_or(dir)
    }

    /// The size of its working volumes, if it has any and each is known.
    pub fn sum_of_volumes(&self) -> Option<u64> {
        let volumes = self.dirs().iter().filter(|dir| !dir.failed && dir.same_volume_as.is_none());
        let sum =
            volumes.map(|dir| dir.total_bytes).try_fold(0, |sum, size| size?.checked_add(sum));
        sum.filter(|&bytes| bytes > 0)
    }

    /// The size of the volume under a directory. `kafka-log-dirs` does not show it, and then the
    /// directories of unknown size are taken to share the rest of the broker's capacity equally.
    pub fn volume_bytes(&self, dir: DirIndex) -> Option<u64> {
        let share = || {
            let volumes = self.dirs().iter().filter(|dir| dir.same_volume_as.is_none());
            let known = volumes.filter_map(|dir| dir.total_bytes).fold(0, u64::saturating_add);
            Some(self.capacity_bytes?.saturating_sub(known) / self.unsized_dirs() as u64)
        };
        self.dir(dir).total_bytes.or_else(share).filter(|&bytes| bytes > 0)
    }

    /// Whether [`Broker::volume_bytes`] has a size that was read or given, and is no equal share.
    pub fn knows_volume_size(&self, dir: DirIndex) -> bool {
        self.volume_bytes(dir).is_some()
            && (self.dir(dir).total_bytes.is_some() || self.unsized_dirs() == 1)
    }

    fn unsized_dirs(&self) -> usize {
        self.dirs().iter().filter(|dir| dir.total_bytes.is_none()).count()
    }
}

impl Partition {
    /// The directory of its replica on a broker, failed or not, if it has one and that is known.
    #[inline]
    pub fn dir_on(&self, broker: BrokerId) -> Option<DirIndex> {
        self.replica_dir(broker)?.index()
    }

    /// Whether its replica on a broker was in a directory that has failed.
    #[inline]
    pub fn is_lost(&self, broker: BrokerId) -> bool {
        matches!(self.replica_dir(broker), Some(ReplicaDir::Lost(_)))
    }

    #[inline]
    pub fn has_lost_replica(&self) -> bool {
        self.log_dirs.iter().any(|dir| matches!(dir, ReplicaDir::Lost(_)))
    }

    #[inline]
    fn replica_dir(&self, broker: BrokerId) -> Option<ReplicaDir> {
        self.log_dirs.iter().zip(&self.replicas).find(|(_, id)| **id == broker).map(|(dir, _)| *dir)
    }
}

impl Cluster {
    /// Whether some broker has several log directories, and the input shows where replicas are in
    /// them. Otherwise there is nothing to choose, and plans name no directory.
    pub fn has_dirs_to_choose(&self) -> bool {
        self.brokers.iter().any(|broker| broker.dirs().len() > 1)
            && self.partitions.iter().any(|partition| !partition.log_dirs.is_empty())
    }

    /// Whether the broker failed to report its disks while others did. It then gets no new replicas.
    /// If no broker reported, a plan goes by counts alone, and its report names that as a risk.
    pub fn has_missed_disks_of(&self, broker: &Broker) -> bool {
        broker.disks_unread && self.brokers.iter().any(|other| other.log_dirs.is_some())
    }

    /// Kafka refuses a directory for a partition if its future log's folder, which is
    /// `TOPIC-NUMBER.ID-future`, would have a name of over 255 characters.
    pub fn can_name_dir(&self, partition: &Partition) -> bool {
        const ADDED: usize = "-.-future".len() + 32;
        let digits = partition.number.checked_ilog10().unwrap_or(0) as usize + 1;
        self.topic_of(partition).name.len() + digits + ADDED <= 255
    }
}
