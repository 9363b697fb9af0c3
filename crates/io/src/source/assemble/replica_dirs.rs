//! Works out which log directory each replica is in, and which replicas a failed one has lost.

use anyhow::{Result, ensure};

use crate::{
    formats::{cluster::facts::Facts, input::quoted},
    model::cluster::{Broker, BrokerId, Cluster, DirIndex, Partition, ReplicaDir},
};

/// Turns the paths that a snapshot's partitions name into positions in their brokers' directories.
///
/// A path counts only on a broker whose directories the snapshot lists. Kafka's reassignment JSON
/// can have paths too, but does not show the directories that are empty.
pub fn resolve_paths(facts: &Facts, cluster: &mut Cluster) -> Result<()> {
    let positions = cluster.broker_positions();
    let Cluster { brokers, partitions, topics, .. } = cluster;
    let listed_at = |id: BrokerId| facts.brokers[&id].saved_dirs.0.as_ref().map(|claim| claim.1);
    let error = |id, cause: String| facts.error(listed_at(id).unwrap_or_default(), cause);
    for broker in brokers.iter_mut() {
        check_volumes(broker).map_err(|cause| error(broker.id, cause.to_string()))?;
        infer_shared_volumes(broker);
    }
    // A broker's own report is newer than a snapshot, and is read afterwards.
    let is_saved = |b: &Broker| b.log_dirs.is_some() && facts.brokers[&b.id].dirs.get().is_none();
    let saved: Vec<bool> = brokers.iter().map(is_saved).collect();
    for partition in partitions.iter_mut().filter(|partition| !partition.log_dirs.is_empty()) {
        for (dir, &id) in partition.log_dirs.iter_mut().zip(&partition.replicas) {
            let position = positions.of(id);
            let Some(number) = dir.index().filter(|_| saved[position]) else {
                *dir = ReplicaDir::Unknown;
                continue;
            };
            let (broker, path) = (&brokers[position], &facts.dir_paths.paths[usize::from(number)]);
            *dir = match broker.dir_index(path) {
                Some(index) if broker.dir(index).failed => ReplicaDir::Lost(index),
                Some(index) => ReplicaDir::In(index),
                None => {
                    return Err(error(
                        id,
                        format!(
                            "{}-{} is said to be in {} on broker {id}, which has no such log directory",
                            topics[partition.topic as usize].name,
                            partition.number,
                            quoted(path)
                        ),
                    ));
                }
            };
        }
        if partition.log_dirs.iter().all(|dir| *dir == ReplicaDir::Unknown) {
            partition.log_dirs.clear();
        }
    }
    Ok(())
}

fn check_volumes(broker: &Broker) -> Result<()> {
    for (position, dir) in broker.dirs().iter().enumerate() {
        let earlier = &broker.dirs()[..position];
        ensure!(
            earlier.last().is_none_or(|previous| previous.path != dir.path),
            "broker {} has the log directory {} twice",
            broker.id,
            quoted(&dir.path)
        );
        ensure!(
            dir.same_volume_as.as_ref().is_none_or(|path| earlier.iter().any(|first| {
                first.path == *path && first.same_volume_as.is_none() && !first.failed
            })),
            "on broker {}, same_volume_as of {} must be the first path, in sorted order, of the \
             working directories on its volume",
            broker.id,
            quoted(&dir.path)
        );
    }
    Ok(())
}

/// Older snapshots show a shared volume only by a capacity below the sum of the directories' sizes.
/// Directories of one size then count once, if that explains the capacity.
fn infer_shared_volumes(broker: &mut Broker) {
    let Some(dirs) = &mut broker.log_dirs else { return };
    let first_like = |position: usize| {
        dirs.iter().position(|dir| !dir.failed && dir.total_bytes == dirs[position].total_bytes)
    };
    let working = (0..dirs.len()).filter(|&position| !dirs[position].failed);
    let firsts: Vec<_> = working.filter_map(|at| Some((at, first_like(at)?))).collect();
    let distinct = firsts.iter().filter(|(at, first)| at == first);
    let capacity =
        distinct.map(|&(at, _)| dirs[at].total_bytes.map(u128::from)).sum::<Option<u128>>();
    if capacity.is_some()
        && capacity == broker.capacity_bytes.map(u128::from)
        && dirs.iter().all(|dir| dir.same_volume_as.is_none())
    {
        for (at, first) in firsts.into_iter().filter(|(at, first)| at != first) {
            dirs[at].same_volume_as = Some(dirs[first].path.clone());
        }
    }
}

/// Records where the replica at `place` in the partition's list is.
pub fn set(partition: &mut Partition, place: usize, dir: ReplicaDir) {
    partition.log_dirs.resize(partition.replicas.len(), ReplicaDir::Unknown);
    partition.log_dirs[place] = dir;
}

/// A failed directory lists nothing, so its replicas are those that the `reporting` broker's working
/// directories lack. Filtered output lacks some too, so one that is in sync is never taken for lost,
/// nor one of a topic that `topics_seen` does not have unless its partition is offline.
pub fn mark_lost(reporting: &[BrokerId], topics_seen: &[bool], cluster: &mut Cluster) {
    let failed_dir = |&id: &BrokerId| {
        let dirs = cluster.broker(id)?.dirs();
        Some((id, dirs.iter().position(|dir| dir.failed)? as DirIndex))
    };
    let failed: Vec<_> = reporting.iter().filter_map(failed_dir).collect();
    for (id, dir) in failed {
        for partition in &mut cluster.partitions {
            let Some(place) = partition.replicas.iter().position(|&other| other == id) else {
                continue;
            };
            let is_new = partition.moving.as_ref().is_some_and(|m| m.adding.contains(&id));
            // An offline partition keeps its last replica in the ISR.
            let is_out = partition.leader == Some(None)
                || (topics_seen[partition.topic as usize]
                    && partition.isr.as_ref().is_none_or(|isr| !isr.contains(&id)));
            if is_out && !is_new && partition.dir_on(id).is_none() {
                set(partition, place, ReplicaDir::Lost(dir));
            }
        }
    }
}
