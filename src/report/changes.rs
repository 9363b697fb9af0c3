//! The difference between today's assignment and another, with copies counted apart from reorders.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    model::{
        cluster::{BrokerId, Cluster, Replicas},
        dir_plan::{DirMove, DirPlan, moves_of},
        topology::Topology,
        units::Bytes,
        volumes::replica_size,
    },
    plan::{self, Reason},
    report::stats::Partitions,
};

/// Keeps a report small at any size. `--format diff` prints every change.
const MAX_LISTED: usize = 2000;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Changes {
    #[serde(flatten)]
    pub total: Work,
    /// Partitions that keep their brokers and change only their order.
    pub reorders: u64,
    /// Replicas that stay on their broker and change log directory. They are in no other count.
    pub log_dir_moves: u64,
    /// What those hold. Null without sizes.
    pub log_dir_bytes: Option<Bytes>,
    /// Partitions that change in either way.
    #[serde(skip)]
    pub touched: u64,
    /// Partitions whose preferred leader changes.
    pub leader_changes: u64,
    /// Those of them that are group, transaction or share coordinators.
    pub coordinator_leader_changes: u64,
    /// Bytes that new replicas fetch from a leader in another rack. Null without sizes or racks.
    pub cross_rack_bytes: Option<Bytes>,
    /// Partitions left on fewer racks, or less evenly on as many.
    pub lost_coverage: Partitions,
    pub raised_rf: Partitions,
    pub lowered_rf: Partitions,
    /// What each request or goal accounts for. Empty for a plan that rackplan did not just make.
    pub reasons: Vec<ForReason>,
    /// The first 2,000 changes, in order of topic and partition.
    pub listed: Vec<Change>,
    /// Those that copy most, from the largest down.
    #[serde(skip)]
    pub largest: Vec<Change>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Work {
    /// Partitions whose replica list changes.
    pub partitions: u64,
    /// New replicas.
    pub copies: u64,
    /// What the new replicas hold. Null without sizes.
    pub bytes: Option<Bytes>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ForReason {
    /// A goal's name, `drain`, `replace`, `replication_factor`, `demote`, `drop`, `move_to` or `policy`.
    #[schemars(with = "String")]
    pub reason: Reason,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Change {
    pub topic: String,
    pub partition: u32,
    pub before: Replicas,
    /// The same as `before` if only a log directory changes.
    pub after: Replicas,
    /// The directories that the plan names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub log_dirs: Vec<DirChange>,
    /// The size of one replica. Null if unknown.
    pub size_bytes: Option<Bytes>,
    /// Only the topic's local bytes move.
    pub tiered: bool,
    /// As in `reasons`.
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "LogDirChange")]
pub struct DirChange {
    pub broker: BrokerId,
    /// Null for a new replica.
    pub from: Option<String>,
    pub to: String,
}

impl Change {
    /// Every change, in order. `reasons` is a plan's own list of changes, or empty.
    pub fn all<'a>(
        cluster: &'a Cluster,
        after: &'a [Replicas],
        dirs: &'a DirPlan,
        reasons: &'a [plan::Change],
    ) -> impl Iterator<Item = Self> + 'a {
        let moves = dirs.sorted_moves();
        touched(cluster, after, &moves, reasons)
            .map(move |(index, reason)| Self::of(cluster, index, after, (dirs, &moves), reason))
    }

    /// `moves` are those of `dirs`, sorted.
    fn of(
        cluster: &Cluster,
        index: usize,
        after: &[Replicas],
        (dirs, moves): (&DirPlan, &[DirMove]),
        reason: Option<Reason>,
    ) -> Self {
        let partition = &cluster.partitions[index];
        let topic = cluster.topic_of(partition);
        let dir_change = |&id: &BrokerId| {
            let path = |dir| Some(cluster.broker(id)?.dir(dir).path.clone());
            let (from, to) = match moves_of(moves, index).iter().find(|step| step.broker == id) {
                Some(step) => (path(step.from), step.to),
                None => (None, dirs.dir_of_new(index, id)?),
            };
            Some(DirChange { broker: id, from, to: path(to)? })
        };
        Self {
            topic: topic.name.clone(),
            partition: partition.number,
            before: Replicas::from_slice(&partition.target()),
            after: after[index].clone(),
            log_dirs: after[index].iter().filter_map(dir_change).collect(),
            size_bytes: partition.size_bytes.map(Bytes),
            tiered: topic.tiered,
            reason,
        }
    }

    /// Its new replicas, and those that change log directory.
    pub fn copies(&self) -> usize {
        self.added().count() + self.log_dirs.iter().filter(|dir| dir.from.is_some()).count()
    }

    pub fn added(&self) -> impl Iterator<Item = &BrokerId> {
        self.after.iter().filter(|broker| !self.before.contains(broker))
    }

    pub fn dropped(&self) -> impl Iterator<Item = &BrokerId> {
        self.before.iter().filter(|broker| !self.after.contains(broker))
    }
}

impl Changes {
    pub const MAX_LARGEST: usize = 10_000;

    /// `reasons` is a plan's own list of changes, or empty.
    pub fn new(
        cluster: &Cluster,
        after: &[Replicas],
        dirs: &DirPlan,
        reasons: &[plan::Change],
    ) -> Self {
        let (topology, positions) = (Topology::as_labelled(cluster), cluster.broker_positions());
        let spread =
            |list: &[BrokerId]| topology.known_spread(list.iter().map(|&id| positions.of(id)));
        // A replica that is down still holds its rack, as long as a running broker there could take it.
        let with_down = |list: &[BrokerId]| {
            let all = list.iter().map(|&id| positions.of(id));
            let has_rack = |at| {
                topology.named_rack(at).is_some() && topology.rack_sizes[topology.rack_of[at]] > 0
            };
            all.clone().all(has_rack).then(|| topology.spread(all))
        };
        let has_down = topology.is_up.contains(&false);
        let zone = |id| topology.named_zone(cluster.broker_index(id)?);
        let sizes = cluster.fetch_sizes();
        let none = Work { bytes: sizes.is_some().then_some(Bytes(0)), ..Work::default() };
        let mut changes = Self { total: none, ..Self::default() };
        let mut cross_rack_bytes = (sizes.is_some() && topology.has_labels()).then_some(0);
        let mut by_reason: BTreeMap<Reason, Work> = BTreeMap::new();
        let moves = dirs.sorted_moves();
        // Each touched partition, with its rank: the most bytes copied first, then the most copies.
        let mut all = Vec::new();

        for (index, reason) in touched(cluster, after, &moves, reasons) {
            let partition = &cluster.partitions[index];
            let (old, new) = (&*partition.target(), &after[index][..]);
            let size = sizes.as_ref().map_or(0, |sizes| sizes[index]);
            let added = new.iter().filter(|broker| !old.contains(broker));
            let copies = added.clone().count() as u64;
            let written = copies + moves_of(&moves, index).len() as u64;
            let rank = Reverse((written * partition.size_bytes.unwrap_or(0), written));
            all.push((rank, index, reason));
            if old == new {
                continue;
            }
            changes.total.add(copies, size);
            if let Some(reason) = reason {
                by_reason.entry(reason).or_insert(none).add(copies, size);
            }
            changes.leader_changes += u64::from(old[0] != new[0]);
            changes.coordinator_leader_changes +=
                u64::from(old[0] != new[0] && cluster.topic_of(partition).is_coordinator());
            if copies == 0 && old.len() == new.len() {
                changes.reorders += 1;
                continue;
            }
            if new.len() > old.len() {
                changes.raised_rf.add(cluster, index);
            } else if new.len() < old.len() {
                changes.lowered_rf.add(cluster, index);
            }
            let spreads = [
                spread(old).zip(spread(new)),
                has_down.then(|| with_down(old).zip(with_down(new))).flatten(),
            ];
            if spreads.into_iter().flatten().any(|(was, is)| is.is_narrower_than(was)) {
                changes.lost_coverage.add(cluster, index);
            }
            if let Some(so_far) = cross_rack_bytes {
                // A new replica copies from whichever broker leads now.
                let leading = partition.leader.flatten().filter(|&id| cluster.broker(id).is_some());
                let running = old.iter().copied().find(|&id| topology.is_up[positions.of(id)]);
                let source = leading.or(running).and_then(zone);
                let crossing = added.map(|&to| Some(u64::from(source? != zone(to)?)));
                cross_rack_bytes = crossing.sum::<Option<u64>>().map(|n| so_far + n * size);
            }
        }
        let for_reason = |(reason, work)| ForReason { reason, work };
        let moved = moves
            .iter()
            .map(|step| replica_size(cluster, sizes.as_deref(), step.partition, step.broker));
        let change = |&(_, index, reason): &(_, usize, _)| {
            Change::of(cluster, index, after, (dirs, &moves), reason)
        };
        let largest = all.iter().k_smallest_relaxed_by_key(Self::MAX_LARGEST, |one| (one.0, one.1));
        Self {
            log_dir_moves: moves.len() as u64,
            log_dir_bytes: sizes.is_some().then(|| Bytes(moved.sum())),
            touched: all.len() as u64,
            cross_rack_bytes: cross_rack_bytes.map(Bytes),
            reasons: by_reason.into_iter().map(for_reason).collect(),
            listed: all.iter().take(MAX_LISTED).map(change).collect(),
            largest: largest.map(change).collect(),
            ..changes
        }
    }

    /// How many partitions change for this reason.
    pub fn partitions_for(&self, reason: Reason) -> u64 {
        let found = self.reasons.iter().find(|found| found.reason == reason);
        found.map_or(0, |found| found.work.partitions)
    }
}

impl Work {
    fn add(&mut self, copies: u64, size: u64) {
        self.partitions += 1;
        self.copies += copies;
        self.bytes = self.bytes.map(|bytes| Bytes(bytes.0 + copies * size));
    }
}

/// The position of each partition that changes its list or has one of the sorted `moves`, and the reason
/// for a new list.
fn touched<'a>(
    cluster: &'a Cluster,
    after: &'a [Replicas],
    moves: &[DirMove],
    reasons: &'a [plan::Change],
) -> impl Iterator<Item = (usize, Option<Reason>)> + use<'a> {
    let mut reasons = reasons.iter().peekable();
    let lists = cluster.partitions.iter().zip(after).enumerate();
    let changed = lists.filter_map(move |(index, (partition, new))| {
        let reason = reasons.next_if(|change| change.partition == index).map(|c| c.reason);
        (*partition.target() != new[..]).then_some((index, reason))
    });
    let moved = moves.iter().map(|step| (step.partition, None)).collect_vec();
    changed.merge_by(moved, |a, b| a.0 <= b.0).dedup_by(|a, b| a.0 == b.0)
}
