//! What a run must wait for before its next move or election.

use super::progress::{Progress, Stage};
use crate::{model::cluster::BrokerId, text};

/// Sentences on what is offline, under-replicated or moving, beyond what the plan set out to repair.
pub fn obstacles(progress: &Progress) -> Vec<String> {
    let Progress { plan, cluster, .. } = progress;
    // Moving leaders takes nothing from a cluster that was already a broker short when it was planned.
    let only_leaders = progress.steps_left().all(|(step, _)| step.only_reorders())
        && progress.dirs.left.is_empty();
    let written_off = |id: BrokerId| {
        let then = plan.record.broker(id);
        then.is_some_and(|then| then.leaving || only_leaders && !then.up) && !progress.is_up(id)
    };
    let [mut moving, mut offline, mut lost, mut lagging] = [const { Vec::new() }; 4];
    for (index, partition) in cluster.partitions.iter().enumerate() {
        let planned = progress.unfinished(index);
        if planned.is_some_and(|(_, stage)| stage == Stage::Moving)
            || cluster.topic_of(partition).deleting
        {
            continue;
        }
        let to_be_dropped = |id| planned.is_some_and(|(change, _)| !change.to.contains(&id));
        let behind =
            |id| partition.is_lagging(id) || !progress.is_up(id) && !partition.is_observing(id);
        let replicas = || partition.replicas.iter().copied();
        if partition.moving.is_some() {
            moving.push(index);
        } else if partition.leader == Some(None) {
            if planned.is_some() || !replicas().all(written_off) {
                offline.push(index);
            }
        } else if replicas().any(|id| partition.is_lost(id) && !to_be_dropped(id)) {
            lost.push(index);
        } else if replicas().any(|id| behind(id) && !to_be_dropped(id) && !written_off(id)) {
            lagging.push(index);
        }
    }
    // A lagging replica that a later step drops would be kept by this one, at an in-sync one's cost.
    for &(step, stage) in progress.next_batch().map_or(&[][..], |batch| &progress.left[batch]) {
        let partition = &cluster.partitions[step.partition];
        let holds_it_up =
            |id| partition.is_lagging(id) && (progress.is_up(id) || !step.only_reorders());
        let keeps_one = step.to.iter().any(|&id| step.from.contains(&id) && holds_it_up(id));
        if keeps_one && stage != Stage::Moving && partition.leader != Some(None) {
            lagging.push(step.partition);
        }
    }
    lagging.sort_unstable();
    lagging.dedup();

    let kinds = [
        ("Offline", offline),
        ("A replica is lost with a failed log directory (plan with --repair)", lost),
        ("Under-replicated", lagging),
        ("Moving outside this plan", moving),
    ];
    let found = kinds.into_iter().filter(|(_, partitions)| !partitions.is_empty());
    let name = |index| cluster.partition_name(index);
    let unseen = text::list(progress.dirs.unseen(cluster));
    let unseen = (!unseen.is_empty()).then(|| {
        format!("The log directories of broker {unseen} do not show the planned replicas, so their moves were NOT checked.")
    });
    found
        .map(|(kind, partitions)| {
            format!("{kind}: {}.", text::list(partitions.into_iter().map(name)))
        })
        .chain(unseen)
        .collect()
}
