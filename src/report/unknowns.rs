//! Risks that come from what the input does not show. What could not be read is never taken as fine.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    Subject,
    format::{self, count},
};
use crate::{
    model::{
        cluster::{Broker, BrokerId, Cluster, DirIndex, Replicas},
        dir_plan::DirPlan,
        risk::{Risk, RiskKind},
    },
    rollout::steps::without,
    text,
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
    risks.into_iter().flatten().collect()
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
) -> Option<Risk> {
    let moves = dirs.moves.iter().map(|step| (step.partition, step.broker));
    let (mut receives, mut without_size) = (vec![false; cluster.brokers.len()], Vec::new());
    let positions = cluster.broker_positions();
    for (index, id) in new_replicas(cluster, changed, after).chain(moves) {
        receives[positions.of(id)] = true;
        without_size.extend(cluster.partitions[index].copy_bytes().is_none().then_some(index));
    }
    let receivers = |is_named: &dyn Fn(&Broker) -> bool| {
        let all = cluster.brokers.iter().zip(&receives);
        let named = all.filter(|(broker, receives)| **receives && is_named(broker));
        let ids = named.map(|(broker, _)| broker.id).collect_vec();
        (!ids.is_empty()).then(|| format::brokers(&ids))
    };
    if !cluster.has_sizes() {
        return Some(RiskKind::UncheckedDisk.with_message(format!(
            "Without partition sizes, the copies may overfill {}. Plan with --bootstrap-server, or add \
             the output of kafka-log-dirs --describe and give --capacity.",
            receivers(&|_| true)?
        )));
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
    let without_size = without_size.into_iter().sorted_unstable().dedup().collect_vec();
    let unmeasured = cluster.partitions.iter().filter(|partition| partition.size_bytes.is_none());
    let with_guessed_use: BTreeSet<_> =
        unmeasured.flat_map(|partition| &partition.replicas).collect();
    let reasons = [
        receivers(&|broker| is_unread(broker)).map(|brokers| {
            format!(
                "The disks of {brokers} were not read, so the copies may overfill them. Plan again once \
                 kafka-log-dirs --describe shows them, or give --exclude-broker."
            )
        }),
        receivers(&|broker| broker.capacity_bytes.is_none() && !is_unread(broker)).map(|brokers| {
            format!("The disk size of {brokers} is unknown, so the copies may not fit. Give --capacity.")
        }),
        receivers(&has_guessed_volume).map(|brokers| {
            format!(
                "The volumes of {brokers} are only taken to be of equal size, so the copies may overfill \
                 a smaller one. Give --log-dir-capacity."
            )
        }),
        receivers(&|broker| with_guessed_use.contains(&broker.id) && !is_unread(broker)).map(|brokers| {
            format!(
                "Some partitions on {brokers} are of unknown size, so the free space there is a guess. \
                 Plan again with the output of kafka-log-dirs --describe, without --topic-list."
            )
        }),
        (!without_size.is_empty()).then(|| {
            format!(
                "The size of {} to be copied is a guess: {}. Plan again with the whole output of \
                 kafka-log-dirs --describe, or leave them out with --exclude-topics.",
                count(without_size.len(), "partition"),
                text::list(without_size.iter().map(|&index| cluster.partition_name(index)))
            )
        }),
    ];
    let message = reasons.into_iter().flatten().join(" ");
    (!message.is_empty()).then(|| RiskKind::UncheckedDisk.with_message(message))
}

/// A broker whose directories are unknown is taken to have several if another broker has.
fn unchosen_log_dirs(
    cluster: &Cluster,
    changed: &[usize],
    after: &[Replicas],
    dirs: &DirPlan,
) -> Option<Risk> {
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
    (!ids.is_empty()).then(|| {
        RiskKind::UnchosenLogDir.with_message(format!(
            "On {}, Kafka will choose the log directory of new replicas, whatever its free space. A \
             plan can name one only for a running broker whose directories it has read, and for a \
             topic whose name has under 210 characters.",
            format::brokers(&ids)
        ))
    })
}

fn unknown_min_isr(
    Subject { cluster, settings, .. }: Subject,
    changed: &[usize],
    after: &[Replicas],
) -> Option<Risk> {
    let lowered = changed.iter().filter_map(|&index| {
        let (partition, rf) = (&cluster.partitions[index], after[index].len());
        let topic = cluster.topic_of(partition);
        let is_vouched_for = settings.assume_min_isr.is_some_and(|min| min as usize <= rf);
        (rf < partition.target().len() && topic.min_isr.is_none() && !is_vouched_for)
            .then_some((&topic.name, rf))
    });
    let rf = lowered.clone().map(|(_, rf)| rf).min()?;
    Some(RiskKind::UnknownMinIsr.with_message(format!(
        "min.insync.replicas is unknown for {}. If it is above {rf}, acks=all writes will fail or be \
         less safe than it says. Plan from the live cluster, or check it and give --assume-min-isr.",
        text::list(lowered.map(|(name, _)| name).dedup())
    )))
}

/// Where moves are not listed, one shows only as a list with extra replicas that lag. A partial input
/// may lack the shorter lists to compare it with.
fn unlisted_moves(cluster: &Cluster, changed: &[usize]) -> Option<Risk> {
    let lagging = changed.iter().copied().filter(|&index| {
        let partition = &cluster.partitions[index];
        let is_catching_up = |&id: &BrokerId| {
            partition.is_lagging(id)
                && !partition.is_lost(id)
                && cluster.broker(id).is_some_and(|broker| broker.state.is_up())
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
    let names = text::list(suspects.map(|index| cluster.partition_name(index)));
    (!names.is_empty()).then(|| {
        RiskKind::UnlistedMove.with_message(format!(
            "The plan changes partitions that may be in a move which the input does not show, and would \
             then keep both their old and their new replicas: {names}. Plan again once they are in \
             sync; kafka-reassign-partitions --list shows whether they are moving."
        ))
    })
}
