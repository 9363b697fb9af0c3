//! Topics and their partitions.

use std::{borrow::Cow, sync::Arc};

use itertools::Itertools;
use smallvec::SmallVec;

use super::{BrokerId, Clients, ReplicaDir, ReplicaDirs};

/// A replica list in Kafka's order: the first is the preferred leader.
pub type Replicas = SmallVec<[BrokerId; 4]>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topic {
    pub name: String,
    pub min_isr: Option<u32>,
    pub retention: Retention,
    /// Only its local segments move, and sizes count only those.
    pub tiered: bool,
    /// It has observers or placement constraints, which a plain replica list would break.
    pub constrained: bool,
    /// A leader takes its observers into the ISR when that falls below min ISR.
    pub promotes_observers: bool,
    pub deleting: bool,
    pub clients: Clients,
    /// Where the request confines it. `None` leaves it the whole cluster.
    pub pool: Option<Arc<Pool>>,
    /// What the request asks for. `None` leaves each partition its own.
    pub replication_factor: Option<u16>,
    /// A position in the policy's rules.
    pub rule: Option<u16>,
}

/// The brokers in `list` that are not in `others`.
pub fn without<'a>(
    list: &'a [BrokerId],
    others: &'a [BrokerId],
) -> impl Iterator<Item = BrokerId> + Clone + 'a {
    list.iter().copied().filter(|one| !others.contains(one))
}

/// What limits the size of a topic's partitions. As in Kafka, a negative limit is none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Retention {
    /// `None` if unknown, like the next.
    pub ms: Option<i64>,
    /// Of each partition.
    pub bytes: Option<i64>,
    pub compacted: bool,
}

impl Topic {
    /// Whether its leaders are Kafka's group, transaction or share coordinators. A new leader loads
    /// the partition's state before it answers, and the clients of that partition wait meanwhile.
    pub fn is_coordinator(&self) -> bool {
        ["__consumer_offsets", "__transaction_state", "__share_group_state"]
            .contains(&self.name.as_str())
    }
}

/// The brokers that a topic may use.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    /// Who may hold its replicas.
    pub holders: Vec<BrokerId>,
    /// Which of those may be its preferred leaders.
    pub leaders: Vec<BrokerId>,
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
    /// The replicas that Confluent Server keeps out of the ISR by design. Sorted, and never empty.
    pub observers: Option<Box<Replicas>>,
    /// The size of the largest replica.
    pub size_bytes: Option<u64>,
    /// Each replica's own size, in the order of `replicas`. `None` where they do not differ.
    pub replica_bytes: Option<Box<[u64]>>,
    /// Of a tiered partition whose new replicas fetch only what is not yet in remote storage.
    pub unuploaded_bytes: Option<u64>,
    pub log_dirs: ReplicaDirs,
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
    #[inline]
    pub fn target(&self) -> Cow<'_, [BrokerId]> {
        match &self.moving {
            None => Cow::Borrowed(&self.replicas),
            Some(moving) => {
                let kept = |b: &BrokerId| !moving.removing.contains(b);
                self.replicas.iter().copied().filter(kept).collect()
            }
        }
    }

    /// Leaves it as it will be once a move to `list` has ended and the first has been elected.
    pub fn reassign(&mut self, list: &[BrokerId]) {
        let place = |id: &BrokerId| self.replicas.iter().position(|own| own == id);
        let size = |&id: &BrokerId| self.size_on(id).unwrap_or(0);
        let dir = |id| place(id).map_or(ReplicaDir::Unknown, |at| self.log_dirs[at]);
        let is_in_sync = |id: &BrokerId| place(id).is_none() || !self.is_lagging(*id);
        *self = Self {
            replica_bytes: self.replica_bytes.is_some().then(|| list.iter().map(size).collect()),
            log_dirs: list.iter().filter(|_| !self.log_dirs.is_empty()).map(dir).collect(),
            isr: self
                .isr
                .is_some()
                .then(|| list.iter().copied().filter(is_in_sync).sorted().collect()),
            leader: if is_in_sync(&list[0]) { Some(Some(list[0])) } else { self.leader },
            replicas: Replicas::from_slice(list),
            ..self.clone()
        };
    }

    /// The size of a new replica: that of the leader, which it copies from.
    #[inline]
    pub fn copy_bytes(&self) -> Option<u64> {
        let Some(sizes) = &self.replica_bytes else { return self.size_bytes };
        let leader = self.leader.unwrap_or(self.replicas.first().copied());
        let place = self.replicas.iter().position(|&broker| Some(broker) == leader);
        place.map(|place| sizes[place]).or(self.size_bytes)
    }

    /// What a new replica fetches of a log of this size: with tiering, only what is not yet uploaded.
    pub fn fetched_of(&self, size: u64) -> u64 {
        self.unuploaded_bytes.map_or(size, |bytes| bytes.min(size))
    }

    /// The disk space that it takes, or would take, on a broker. A replica that is new or out of
    /// sync grows to the leader's size, and a lost one takes none.
    pub fn size_on(&self, broker: BrokerId) -> Option<u64> {
        if self.is_lost(broker) {
            return Some(0);
        }
        let place = self.replicas.iter().position(|&other| other == broker);
        let own = self.replica_bytes.as_ref().zip(place).map(|(sizes, place)| sizes[place]);
        let is_copying = self.moving.as_ref().is_some_and(|moving| moving.adding.contains(&broker));
        if own.is_none() || is_copying || self.is_lagging(broker) {
            own.max(self.copy_bytes())
        } else {
            own
        }
    }

    /// [`Partition::size_on`], if its replicas are not all of one size.
    #[inline]
    pub fn uneven_size_on(&self, broker: BrokerId) -> Option<u64> {
        (self.replica_bytes.is_some() || self.is_lost(broker)).then(|| self.size_on(broker))?
    }

    /// Whether the replica is known to be out of sync, as a lost one is. An observer is not expected
    /// in the ISR, so it does not count.
    #[inline]
    pub fn is_lagging(&self, broker: BrokerId) -> bool {
        let is_outside = self.isr.as_ref().is_some_and(|isr| !isr.contains(&broker));
        (is_outside && !self.is_observing(broker)) || self.is_lost(broker)
    }

    /// Whether the replica is an observer that has not been promoted to the ISR. Writes do not wait
    /// for it, it does not count towards min ISR, and no clean election picks it.
    #[inline]
    pub fn is_observing(&self, broker: BrokerId) -> bool {
        self.observers.as_ref().is_some_and(|observers| observers.contains(&broker))
            && self.isr.as_ref().is_none_or(|isr| !isr.contains(&broker))
    }
}
