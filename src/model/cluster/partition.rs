//! Topics and their partitions.

use smallvec::SmallVec;

use super::BrokerId;

/// A replica list in Kafka's order: the first is the preferred leader.
pub type Replicas = SmallVec<[BrokerId; 4]>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topic {
    pub name: String,
    pub min_isr: Option<u32>,
    /// Only its local segments move, and sizes count only those.
    pub tiered: bool,
    /// It has observers or placement constraints, which a plain replica list would break.
    pub constrained: bool,
    pub deleting: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    /// A position in the cluster's topics.
    pub topic: u32,
    pub number: u32,
    /// As Kafka reports it: during a move, the target and then the replicas being removed.
    pub replicas: Replicas,
    /// `None` if unknown; `Some(None)` if the partition is offline.
    pub leader: Option<Option<BrokerId>>,
    /// Sorted by id.
    pub isr: Option<Replicas>,
    /// The size of the largest replica.
    pub size_bytes: Option<u64>,
    /// Each replica's own size, in the order of `replicas`. `None` where they do not differ.
    pub replica_bytes: Option<Box<[u64]>>,
    pub write_bytes_per_sec: Option<u64>,
    /// What consumers read from it, all groups together.
    pub read_bytes_per_sec: Option<u64>,
    pub messages_per_sec: Option<u64>,
    pub moving: Option<Box<Move>>,
}

/// A reassignment under way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Move {
    pub adding: Replicas,
    pub removing: Replicas,
    /// How much each new replica has copied so far, where log directories show it.
    pub copied_bytes: Vec<(BrokerId, u64)>,
}

impl Partition {
    /// The replica list once any move under way has ended. Never empty.
    pub fn target(&self) -> Replicas {
        match &self.moving {
            None => Replicas::from_slice(&self.replicas),
            Some(moving) => {
                let kept = |b: &BrokerId| !moving.removing.contains(b);
                self.replicas.iter().copied().filter(kept).collect()
            }
        }
    }

    /// Whether the replica is known to be out of sync.
    pub fn is_lagging(&self, broker: BrokerId) -> bool {
        self.isr.as_ref().is_some_and(|isr| !isr.contains(&broker))
    }
}
