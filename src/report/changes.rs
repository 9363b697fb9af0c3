//! The difference between today's assignment and another, with copies counted apart from reorders.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    model::{
        cluster::{BrokerId, Cluster, Replicas},
        units::Bytes,
    },
    plan::{self, Reason},
    report::stats::{LabelledTopology, Partitions},
};

/// Keeps a report small at any size. `--format diff` prints every change.
const MAX_LISTED: usize = 2000;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Changes {
    #[serde(flatten)]
    pub total: Work,
    /// Partitions that keep their brokers and change only their order.
    pub reorders: u64,
    /// Partitions whose preferred leader changes.
    pub leader_changes: u64,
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
    pub reason: String,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Change {
    pub topic: String,
    pub partition: u32,
    pub before: Replicas,
    pub after: Replicas,
    /// The size of one replica. Null if unknown.
    pub size_bytes: Option<Bytes>,
    /// Only the topic's local bytes move.
    pub tiered: bool,
    /// As in `reasons`.
    pub reason: Option<String>,
}

impl Change {
    /// Every change, in order. `reasons` is a plan's own list of changes, or empty.
    pub fn all<'a>(
        cluster: &'a Cluster,
        after: &'a [Replicas],
        reasons: &'a [plan::Change],
    ) -> impl Iterator<Item = Self> + 'a {
        differences(cluster, after, reasons).map(|(index, before, reason)| {
            let partition = &cluster.partitions[index];
            let topic = cluster.topic_of(partition);
            Self {
                topic: topic.name.clone(),
                partition: partition.number,
                before,
                after: after[index].clone(),
                size_bytes: partition.size_bytes.map(Bytes),
                tiered: topic.tiered,
                reason: reason.map(name),
            }
        })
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
    pub fn new(cluster: &Cluster, after: &[Replicas], reasons: &[plan::Change]) -> Self {
        let topology = LabelledTopology::today(cluster);
        let sizes = cluster.sizes();
        let none = Work { bytes: sizes.is_some().then_some(Bytes(0)), ..Work::default() };
        let mut changes = Self { total: none, ..Self::default() };
        let mut cross_rack_bytes = (sizes.is_some() && topology.has_racks()).then_some(0);
        let mut by_reason: BTreeMap<Reason, Work> = BTreeMap::new();

        for (index, before, reason) in differences(cluster, after, reasons) {
            let (old, new) = (topology.positions(&before), topology.positions(&after[index]));
            let size = sizes.as_ref().map_or(0, |sizes| sizes[index]);
            let added = new.iter().filter(|broker| !old.contains(broker));
            let copies = added.clone().count() as u64;
            changes.total.add(copies, size);
            if let Some(reason) = reason {
                by_reason.entry(reason).or_insert(none).add(copies, size);
            }
            changes.reorders += u64::from(copies == 0 && old.len() == new.len());
            changes.leader_changes += u64::from(old[0] != new[0]);
            if new.len() > old.len() {
                changes.raised_rf.add(cluster, index);
            } else if new.len() < old.len() {
                changes.lowered_rf.add(cluster, index);
            }
            if let (Some(was), Some(is)) = (topology.spread(&old), topology.spread(&new))
                && is.is_narrower_than(was)
            {
                changes.lost_coverage.add(cluster, index);
            }
            if let Some(so_far) = cross_rack_bytes {
                // A new replica copies from whichever broker leads now.
                let leading = cluster.partitions[index].leader.flatten();
                let running = old.iter().copied().find(|&broker| topology.up[broker]);
                let source = leading.and_then(|id| cluster.broker_index(id)).or(running);
                let crossing = added.map(|&to| Some(u64::from(topology.crosses(source?, to)?)));
                cross_rack_bytes = crossing.sum::<Option<u64>>().map(|n| so_far + n * size);
            }
        }
        let for_reason = |(reason, work)| ForReason { reason: name(reason), work };
        Self {
            cross_rack_bytes: cross_rack_bytes.map(Bytes),
            reasons: by_reason.into_iter().map(for_reason).collect(),
            listed: Change::all(cluster, after, reasons).take(MAX_LISTED).collect(),
            largest: largest(Change::all(cluster, after, reasons)),
            ..changes
        }
    }
}

impl Work {
    fn add(&mut self, copies: u64, size: u64) {
        self.partitions += 1;
        self.copies += copies;
        self.bytes = self.bytes.map(|bytes| Bytes(bytes.0 + copies * size));
    }
}

fn largest(changes: impl Iterator<Item = Change>) -> Vec<Change> {
    let ranked = changes.enumerate().map(|(place, change)| {
        let copies = change.added().count() as u64;
        let bytes = copies * change.size_bytes.map_or(0, |size| size.0);
        ((Reverse((bytes, copies)), place), change)
    });
    let largest = ranked.k_smallest_relaxed_by_key(Changes::MAX_LARGEST, |(rank, _)| *rank);
    largest.map(|(_, change)| change).collect()
}

/// Each changed partition's position, its list today and the reason given for it.
fn differences<'a>(
    cluster: &'a Cluster,
    after: &'a [Replicas],
    reasons: &'a [plan::Change],
) -> impl Iterator<Item = (usize, Replicas, Option<Reason>)> + 'a {
    let mut reasons = reasons.iter().peekable();
    cluster.partitions.iter().zip(after).enumerate().filter_map(move |(index, (partition, new))| {
        let reason = reasons.next_if(|change| change.partition == index).map(|c| c.reason);
        let before = partition.target();
        (before != *new).then_some((index, before, reason))
    })
}

fn name(reason: Reason) -> String {
    match reason {
        Reason::Drain => "drain".into(),
        Reason::Replace => "replace".into(),
        Reason::ReplicationFactor => "replication_factor".into(),
        Reason::Demote => "demote".into(),
        Reason::Drop => "drop".into(),
        Reason::MoveTo => "move_to".into(),
        Reason::Policy => "policy".into(),
        Reason::Goal(goal) => goal.to_string(),
    }
}
