//! The log directories in someone's reassignment, and those that Kafka would choose where it names none.

use itertools::Itertools;

use crate::{
    formats::plan_file::PlanEntry,
    model::{
        cluster::{BrokerId, Cluster, DirIndex, Replicas, without},
        dir_plan::{DirMove, DirPlan, Placement},
    },
};

/// The directories that `entries` name. [`super::accept`] has passed them.
pub fn named(cluster: &Cluster, entries: &[PlanEntry]) -> DirPlan {
    let mut dirs = DirPlan::default();
    if !cluster.has_dirs_to_choose() {
        return dirs;
    }
    for entry in entries {
        let Some(index) = cluster.partition_index(&entry.topic, entry.partition as u32) else {
            continue;
        };
        let partition = &cluster.partitions[index];
        for (&id, path) in entry.replicas.iter().zip(entry.log_dirs.iter().flatten()) {
            let broker = BrokerId(id as u32);
            let Some(dir) = cluster.broker(broker).and_then(|broker| broker.dir_index(path)) else {
                continue;
            };
            if !partition.replicas.contains(&broker) {
                dirs.new_replicas.push(Placement { partition: index, broker, dir });
            } else if let Some(from) = partition.dir_on(broker).filter(|&from| from != dir)
                && partition.moving.is_none()
                && !partition.is_lost(broker)
            {
                dirs.moves.push(DirMove { partition: index, broker, from, to: dir });
            }
        }
    }
    dirs.new_replicas.sort_unstable();
    dirs
}

/// `named`, with each other new replica in the directory that has the fewest logs by then. Also
/// gives how many of those were on a broker with a choice.
pub fn with_kafkas_choices(
    cluster: &Cluster,
    after: &[Replicas],
    named: &DirPlan,
) -> (DirPlan, u64) {
    let (mut dirs, mut guesses) = (named.clone(), 0);
    if !cluster.has_dirs_to_choose() {
        return (dirs, guesses);
    }
    let positions = cluster.broker_positions();
    let mut logs = cluster
        .brokers
        .iter()
        .map(|b| b.dirs().iter().map(|dir| dir.logs).collect_vec())
        .collect_vec();
    for (index, (partition, list)) in cluster.partitions.iter().zip(after).enumerate() {
        for id in without(list, &partition.replicas) {
            let (broker, logs) = (&cluster.brokers[positions.of(id)], &mut logs[positions.of(id)]);
            let usable = (0..logs.len() as DirIndex)
                .filter(|&dir| !broker.dir(dir).failed && !broker.dir(dir).cordoned);
            let dir = named.dir_of_new(index, id).or_else(|| {
                let dir = usable.min_by_key(|&dir| logs[usize::from(dir)])?;
                dirs.new_replicas.push(Placement { partition: index, broker: id, dir });
                guesses += u64::from(logs.len() > 1);
                Some(dir)
            });
            dir.into_iter().for_each(|dir| logs[usize::from(dir)] += 1);
        }
    }
    dirs.new_replicas.sort_unstable();
    (dirs, guesses)
}
