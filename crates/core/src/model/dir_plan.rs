//! What a plan does inside brokers: the directory of each new replica, and moves between directories.

use super::{
    cluster::{BrokerId, DirIndex},
    units::BytesPerSec,
};

/// About a third of what a spinning disk reads or writes in sequence, which leaves clients the rest.
pub const DEFAULT_THROTTLE: BytesPerSec = BytesPerSec(50_000_000);

/// The throttle for moves that take these live `writes`, where the user gives none.
pub fn default_throttle(writes: u64) -> u64 {
    DEFAULT_THROTTLE.0.max(writes.saturating_mul(2).next_multiple_of(1_000_000))
}

#[derive(Clone, Debug, Default)]
pub struct DirPlan {
    /// Sorted. Kafka chooses for a new replica that is not here.
    pub new_replicas: Vec<Placement>,
    /// They follow the copies between brokers. Each broker's are in an order that its volumes have
    /// room for, and no replica moves twice.
    pub moves: Vec<DirMove>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placement {
    /// A position in the cluster's partitions.
    pub partition: usize,
    pub broker: BrokerId,
    pub dir: DirIndex,
}

/// A replica that stays on its broker and changes directory. Kafka pauses retention and compaction for
/// it meanwhile, so both of its copies grow by all that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DirMove {
    /// A position in the cluster's partitions.
    pub partition: usize,
    pub broker: BrokerId,
    pub from: DirIndex,
    pub to: DirIndex,
}

impl DirPlan {
    /// The directory named for a new replica.
    #[inline]
    pub fn dir_of_new(&self, partition: usize, broker: BrokerId) -> Option<DirIndex> {
        let found = self
            .new_replicas
            .binary_search_by_key(&(partition, broker), |new| (new.partition, new.broker));
        found.ok().map(|at| self.new_replicas[at].dir)
    }

    /// The moves in order of partition, then broker.
    pub fn sorted_moves(&self) -> Vec<DirMove> {
        let mut moves = self.moves.clone();
        moves.sort_unstable();
        moves
    }
}

/// Those of the `sorted` moves that belong to one partition.
pub fn moves_of(sorted: &[DirMove], partition: usize) -> &[DirMove] {
    let rest = &sorted[sorted.partition_point(|step| step.partition < partition)..];
    &rest[..rest.iter().take_while(|step| step.partition == partition).count()]
}
