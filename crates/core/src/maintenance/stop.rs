//! Whether some brokers can stop now.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Members, Situation, Survivor, Unavoidable};
use crate::model::cluster::{BrokerId, Partition};

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// The worst first. With none, the brokers can stop.
    pub blockers: Vec<Blocker>,
    /// What saved files do not show. On a live cluster, each of these is a blocker.
    pub assumed: Vec<Unknown>,
    pub unavoidable: Unavoidable,
    /// How many partitions have a replica on the brokers.
    pub partitions: usize,
    /// The partitions that would be led from outside the policy's leader racks.
    pub led_elsewhere: Vec<usize>,
    pub is_load_known: bool,
    pub busiest: Option<Survivor>,
}

#[derive(Clone, Debug)]
pub struct Blocker {
    pub cause: Cause,
    /// Positions in the cluster's partitions.
    pub partitions: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum Cause {
    /// `lagging` has the brokers to wait for. It is empty if waiting cannot help.
    Replicas {
        goes_offline: bool,
        /// Whether one of those has lost its replica with a log directory, and will not catch up.
        is_lost: bool,
        lagging: Vec<BrokerId>,
    },
    Quorum {
        left: usize,
        needed: usize,
        voters: usize,
        lagging: Vec<BrokerId>,
    },
    Moving,
    Overload(Survivor),
    Unknown(Unknown),
}

#[derive(Clone, Debug)]
pub enum Unknown {
    /// The input shows only part of the cluster.
    Partitions,
    InSyncReplicas,
    /// Of these topics.
    MinIsr(Vec<String>),
    Voters,
    /// A failed read, as a whole sentence.
    Unread(String),
}

impl Blocker {
    pub fn unknown(what: Unknown) -> Self {
        Self { cause: Cause::Unknown(what), partitions: Vec::new() }
    }
}

/// `stopping` is sorted, not empty, and has only brokers and voters of the cluster.
pub fn judge(situation: Situation, stopping: &[BrokerId]) -> Verdict {
    let Situation { cluster, health, .. } = situation;
    let stops = |id: &BrokerId| stopping.binary_search(id).is_ok();
    let affected = cluster.partitions.iter().positions(|p| p.replicas.iter().any(stops));
    let affected = affected.collect_vec();
    let mut verdict = Verdict { partitions: affected.len(), ..Verdict::default() };
    judge_replicas(situation, &affected, stopping, &mut verdict);

    let voters = situation.voters();
    if voters.all.iter().any(stops) {
        verdict.unavoidable.controller = voters.has_none_to_spare();
        if let Some((left, lagging)) = shortfall(&voters, stopping) {
            let cause =
                Cause::Quorum { left, needed: voters.needed(), voters: voters.all.len(), lagging };
            verdict.blockers.push(Blocker { cause, partitions: Vec::new() });
        }
    }
    let moving = affected.iter().copied().filter(|&at| cluster.partitions[at].moving.is_some());
    let moving = moving.collect_vec();
    if !moving.is_empty() {
        verdict.blockers.push(Blocker { cause: Cause::Moving, partitions: moving });
    }

    let group = stopping.iter().filter_map(|&id| cluster.broker_index(id)).collect_vec();
    let busiest = match group.is_empty() {
        true => Some(vec![None]),
        false => situation.busiest_survivors(&[group]),
    };
    (verdict.is_load_known, verdict.busiest) = (busiest.is_some(), busiest.and_then(|all| all[0]));
    let overload = verdict.busiest.filter(|busiest| busiest.is_overloaded()).map(Cause::Overload);
    verdict.blockers.extend(overload.map(|cause| Blocker { cause, partitions: Vec::new() }));

    for unknown in unknowns(situation, affected.iter().map(|&at| &cluster.partitions[at])) {
        match health.is_some() || matches!(unknown, Unknown::Partitions) {
            true => verdict.blockers.push(Blocker::unknown(unknown)),
            false => verdict.assumed.push(unknown),
        }
    }
    verdict
}

fn judge_replicas(
    situation: Situation,
    affected: &[usize],
    stopping: &[BrokerId],
    verdict: &mut Verdict,
) {
    let Situation { cluster, request, .. } = situation;
    // By whether they stay online, and whether waiting can help: the partitions, and who lags.
    let mut short: BTreeMap<_, (Vec<usize>, BTreeSet<BrokerId>)> = BTreeMap::new();
    for &index in affected {
        let partition = &cluster.partitions[index];
        let replicas = situation.replicas(partition);
        if let Some((left, lagging)) = shortfall(&replicas, stopping) {
            let is_lost = lagging.iter().any(|&id| partition.is_lost(id));
            let (partitions, brokers) =
                short.entry((left > 0, !lagging.is_empty(), is_lost)).or_default();
            partitions.push(index);
            brokers.extend(lagging);
            continue;
        }
        verdict.unavoidable.note(index, &replicas);
        let survivors = replicas.in_sync.iter().filter(|id| stopping.binary_search(id).is_err());
        let mut survivors = survivors.filter_map(|&id| cluster.broker(id)).peekable();
        if let Some(rule) = request.rule_of(cluster.topic_of(partition))
            && survivors.peek().is_some()
            && !survivors.any(|broker| rule.lets_lead(broker))
        {
            verdict.led_elsewhere.push(index);
        }
    }
    for ((stays_online, _, is_lost), (partitions, lagging)) in short {
        let cause = Cause::Replicas {
            goes_offline: !stays_online,
            is_lost,
            lagging: lagging.into_iter().collect(),
        };
        verdict.blockers.push(Blocker { cause, partitions });
    }
}

/// If too few would be left in sync: how many, and those whose catching up would make it enough.
fn shortfall(members: &Members, stopping: &[BrokerId]) -> Option<(usize, Vec<BrokerId>)> {
    let staying = members.all.iter().copied().filter(|id| stopping.binary_search(id).is_err());
    let left = staying.clone().filter(|id| members.in_sync.contains(id)).count();
    let can_wait = staying.clone().count() >= members.needed();
    let lagging = staying.filter(|id| can_wait && !members.in_sync.contains(id));
    (left < members.needed()).then(|| (left, lagging.collect()))
}

/// What the input does not show about these partitions or the quorum.
pub(super) fn unknowns<'a>(
    Situation { cluster, assumed_min_isr, health, .. }: Situation,
    partitions: impl Iterator<Item = &'a Partition> + Clone,
) -> Vec<Unknown> {
    let topics = partitions.clone().map(|partition| partition.topic).dedup();
    let topics = topics.map(|topic| &cluster.topics[topic as usize]);
    let topics = topics.filter(|topic| topic.min_isr.or(assumed_min_isr).is_none());
    let topics = topics.map(|topic| topic.name.clone()).collect_vec();
    let found = [
        cluster.partial.then_some(Unknown::Partitions),
        partitions.into_iter().any(|p| p.isr.is_none()).then_some(Unknown::InSyncReplicas),
        (!topics.is_empty()).then_some(Unknown::MinIsr(topics)),
        cluster.quorum_voters.is_none().then_some(Unknown::Voters),
    ];
    let unread = health.iter().flat_map(|health| &health.unread).cloned().map(Unknown::Unread);
    unread.chain(found.into_iter().flatten()).collect()
}
