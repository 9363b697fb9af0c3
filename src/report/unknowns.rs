//! Risks that come from what the input does not show. What could not be read is never taken as fine.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    Subject,
    plan_risk::{DiskUnknown, PlanRisk},
    stats::Partitions,
};
use crate::model::{
    cluster::{Broker, BrokerId, Cluster, DirIndex, Replicas, without},
    dir_plan::DirPlan,
    risk::Risk,
};

pub fn find(subject: Subject, after: &[Replicas], dirs: &DirPlan) -> Vec<Risk> {
    let cluster = subject.cluster;
    let lists = cluster.partitions.iter().zip(after);
    let changed =
        lists.positions(|(partition, list)| *partition.target() != list[..]).collect_vec();
    let risks = [
        unchecked_disks(subject, &changed, after, dirs),
        unchosen_log_dirs(cluster, &changed, after, dirs),
        unknown_min_isr(subject, &changed, after),
        unlisted_moves(cluster, &changed),
    ];
    risks.into_iter().flatten().map(Risk::from).collect()
}

/// Each as its partition and its broker.
fn new_replicas<'a>(
    cluster: &'a Cluster,
    changed: &'a [usize],
    after: &'a [Replicas],
) -> impl Iterator<Item = (usize, BrokerId)> + 'a {
    changed.iter().flat_map(move |&index| {
        without(&after[index], &cluster.partitions[index].replicas).map(move |id| (index, id))
    })
}

/// One risk with each reason why a disk that is written to may lack the room.
fn unchecked_disks(
    Subject { cluster, request, .. }: Subject,
    changed: &[usize],
    after: &[Replicas],
    dirs: &DirPlan,
) -> Option<PlanRisk> {
    let moves = dirs.moves.iter().map(|step| (step.partition, step.broker));
    let (mut receives, mut without_size) = (vec![false; cluster.brokers.len()], Vec::new());
    let positions = cluster.broker_positions();
    for (index, id) in new_replicas(cluster, changed, after).chain(moves) {
        receives[positions.of(id)] = true;
        without_size.extend(cluster.partitions[index].copy_bytes().is_none().then_some(index));
    }
    let receivers = |unknown, is_named: &dyn Fn(&Broker) -> bool| {
        let all = cluster.brokers.iter().zip(&receives);
        let named = all.filter(|(broker, receives)| **receives && is_named(broker));
        let ids = named.map(|(broker, _)| broker.id).collect_vec();
        (!ids.is_empty()).then_some((unknown, ids))
    };
    if !cluster.has_sizes() {
        let receivers = vec![receivers(DiskUnknown::PartitionSizes, &|_| true)?];
        return Some(PlanRisk::UncheckedDisks { receivers, without_size: None });
    }

    // The listed partitions stand for a broker's disk use only in a whole input that shows no disks.
    let needs_dirs = cluster.partial || cluster.brokers.iter().any(|b| b.log_dirs.is_some());
    let is_unread = |broker: &Broker| {
        let is_new = request.add_broker.iter().any(|new| new.broker == broker.id);
        broker.disks_unread || (needs_dirs && broker.log_dirs.is_none() && !is_new)
    };
    let placed = dirs.new_replicas.iter().map(|new| (new.broker, new.dir));
    let targets: BTreeSet<_> =
        placed.chain(dirs.moves.iter().map(|step| (step.broker, step.to))).collect();
    let has_guessed_volume = |broker: &Broker| {
        let mut own = targets.range((broker.id, 0)..=(broker.id, DirIndex::MAX));
        broker.capacity_bytes.is_some() && own.any(|&(_, dir)| !broker.knows_volume_size(dir))
    };
    let without_size = Partitions::of(cluster, without_size.into_iter().sorted().dedup()).if_any();
    let unmeasured = cluster.partitions.iter().filter(|partition| partition.size_bytes.is_none());
    let with_guessed_use: BTreeSet<_> =
        unmeasured.flat_map(|partition| &partition.replicas).collect();
    let unknowns = [
        receivers(DiskUnknown::LogDirs, &is_unread),
        receivers(DiskUnknown::Capacity, &|b| b.capacity_bytes.is_none() && !is_unread(b)),
        receivers(DiskUnknown::VolumeSizes, &has_guessed_volume),
        receivers(DiskUnknown::FreeSpace, &|b| with_guessed_use.contains(&b.id) && !is_unread(b)),
    ];
    let receivers = unknowns.into_iter().flatten().collect_vec();
    (!receivers.is_empty() || without_size.is_some())
        .then_some(PlanRisk::UncheckedDisks { receivers, without_size })
}

/// A broker whose directories are unknown is taken to have several if another broker has.
fn unchosen_log_dirs(
    cluster: &Cluster,
    changed: &[usize],
    after: &[Replicas],
    dirs: &DirPlan,
) -> Option<PlanRisk> {
    let has_several = |broker: &Broker| {
        broker.dirs().iter().filter(|dir| !dir.failed && dir.same_volume_as.is_none()).count() > 1
    };
    cluster.brokers.iter().find(|broker| has_several(broker))?;
    let unnamed = new_replicas(cluster, changed, after)
        .filter_map(|(index, id)| dirs.dir_of_new(index, id).is_none().then_some(id));
    let may_have_several = |&id: &BrokerId| {
        cluster.broker(id).is_some_and(|broker| broker.log_dirs.is_none() || has_several(broker))
    };
    let ids = unnamed.unique().filter(may_have_several).sorted().collect_vec();
    (!ids.is_empty()).then_some(PlanRisk::UnchosenLogDirs(ids))
}

fn unknown_min_isr(
    Subject { cluster, settings, .. }: Subject,
    changed: &[usize],
    after: &[Replicas],
) -> Option<PlanRisk> {
    let lowered = changed.iter().filter_map(|&index| {
        let (partition, rf) = (&cluster.partitions[index], after[index].len());
        let topic = cluster.topic_of(partition);
        let is_vouched_for = settings.assume_min_isr.is_some_and(|min| min as usize <= rf);
        (rf < partition.target().len() && topic.min_isr.is_none() && !is_vouched_for)
            .then_some((&topic.name, rf))
    });
    let rf = lowered.clone().map(|(_, rf)| rf).min()?;
    let topics = lowered.map(|(name, _)| name).dedup().cloned().collect();
    Some(PlanRisk::UnknownMinIsr { topics, rf })
}

/// Where moves are not listed, one shows only as a list with extra replicas that lag. A partial input
/// may lack the shorter lists to compare it with.
fn unlisted_moves(cluster: &Cluster, changed: &[usize]) -> Option<PlanRisk> {
    let lagging = changed.iter().copied().filter(|&index| {
        let partition = &cluster.partitions[index];
        let is_catching_up = |&id: &BrokerId| {
            partition.is_lagging(id) && !partition.is_lost(id) && cluster.is_up(id)
        };
        partition.moving.is_none() && partition.replicas.iter().any(is_catching_up)
    });
    let mut lagging = lagging.peekable();
    lagging.peek()?;
    if cluster.partitions.iter().any(|partition| partition.moving.is_some()) {
        return None;
    }
    let topics = cluster.partitions.chunk_by(|a, b| a.topic == b.topic);
    let longer = topics.flat_map(|topic| {
        let shortest = topic.iter().map(|p| p.replicas.len()).min();
        topic.iter().filter(move |p| Some(p.replicas.len()) > shortest).map(|p| (p.topic, p.number))
    });
    let longer: BTreeSet<_> = longer.collect();
    let suspects = lagging.filter(|&index| {
        let partition = &cluster.partitions[index];
        cluster.partial || longer.contains(&(partition.topic, partition.number))
    });
    Partitions::of(cluster, suspects).if_any().map(PlanRisk::UnlistedMoves)
}
