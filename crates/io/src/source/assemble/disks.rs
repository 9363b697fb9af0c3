//! Works out sizes, strays, copy progress and capacity from the brokers' log directories.

use std::collections::BTreeSet;

use super::{partitions::TopicPositions, replica_dirs};
use crate::{
    formats::cluster::facts::{DirFacts, Facts, Log, Volume},
    model::{
        cluster::{BrokerId, Cluster, DirIndex, FutureLog, LogDir, Partition, ReplicaDir},
        warning::Warning,
    },
    text::list,
};

/// How far the free space of one volume drifts while a broker reads it for each directory.
const USUAL_DRIFT: u64 = 16 << 20;
/// The same on a busy broker, which may delete a whole segment meanwhile.
const MAX_DRIFT: u64 = 2 << 30;

pub fn merge(facts: &mut Facts, positions: &TopicPositions, cluster: &mut Cluster) {
    let reports: Vec<_> =
        facts.brokers.iter_mut().filter_map(|(&id, b)| Some((id, b.dirs.take()?))).collect();
    if reports.is_empty() {
        return;
    }
    let mut matcher = LogMatcher::new(cluster, positions);
    let mut sharing_a_volume = Vec::new();
    let known_disks = disks_of_their_own(&reports);
    for (id, reported) in &reports {
        let mut dirs: Vec<_> = (0..)
            .zip(reported)
            .map(|dir| matcher.add(*id, dir, facts, &mut cluster.partitions))
            .collect();
        let index = cluster.broker_index(*id).expect("every broker of the facts is there");
        let broker = &mut cluster.brokers[index];
        if let Some(volumes) = volumes(reported) {
            let volumes = split_new_disks(volumes, reported, &known_disks);
            if volumes.iter().any(|(_, members)| members.len() > 1) {
                sharing_a_volume.push(*id);
            }
            broker.capacity_bytes = Some(volumes.iter().map(|(v, _)| v.total_bytes).sum());
            describe_volumes(&volumes, &mut dirs);
        }
        broker.log_dirs = Some(dirs);
    }
    if !sharing_a_volume.is_empty() {
        facts.warn(Warning::SharedVolume(list(sharing_a_volume)));
    }
    if matcher.unknown_partitions {
        facts.partial = true;
    }
    matcher.record_sizes(&mut cluster.partitions);
    let reporting: Vec<_> = reports.iter().map(|(id, _)| *id).collect();
    replica_dirs::mark_lost(&reporting, &matcher.topics_seen, cluster);
    // Only the tool can be told to show some topics and not others.
    if facts.input(Default::default()).is_some() {
        distrust_filtered(&matcher.topics_seen, &reporting, facts, cluster);
    }
}

/// Matches logs to the assignment.
struct LogMatcher<'a> {
    positions: &'a TopicPositions,
    /// Where each topic's partitions start, and where the last ends.
    starts: Vec<usize>,
    /// The size of each replica that was seen: one partition's after another's, in list order.
    replica_sizes: Vec<Option<u64>>,
    /// Where each partition starts in `replica_sizes`.
    first_replicas: Vec<usize>,
    /// Each partition's largest stray log, which gives its size if no replica was seen.
    stray_sizes: Vec<Option<u64>>,
    topics_seen: Vec<bool>,
    unknown_partitions: bool,
}

impl<'a> LogMatcher<'a> {
    fn new(cluster: &Cluster, positions: &'a TopicPositions) -> Self {
        let mut starts = vec![0];
        for topic in cluster.partitions.chunk_by(|a, b| a.topic == b.topic) {
            starts.push(starts[starts.len() - 1] + topic.len());
        }
        let (mut first_replicas, mut replicas) = (Vec::new(), 0);
        for partition in &cluster.partitions {
            first_replicas.push(replicas);
            replicas += partition.replicas.len();
        }
        Self {
            positions,
            starts,
            replica_sizes: vec![None; replicas],
            first_replicas,
            stray_sizes: vec![None; cluster.partitions.len()],
            topics_seen: vec![false; cluster.topics.len()],
            unknown_partitions: false,
        }
    }

    /// A replica that was not seen, or is still being copied, counts as large as the largest.
    fn record_sizes(&self, partitions: &mut [Partition]) {
        for (index, partition) in partitions.iter_mut().enumerate() {
            let seen =
                &self.replica_sizes[self.first_replicas[index]..][..partition.replicas.len()];
            let largest = seen.iter().flatten().copied().max();
            let Some(largest) = largest.or(self.stray_sizes[index]) else { continue };
            let sizes = seen.iter().map(|size| size.unwrap_or(largest));
            let differ = sizes.clone().any(|size| size != largest);
            partition.size_bytes = Some(largest);
            partition.replica_bytes = differ.then(|| sizes.collect());
        }
    }

    fn index_of(&self, log: &Log, partitions: &[Partition]) -> Option<usize> {
        let topic = self.positions.of(log.topic)? as usize;
        let (start, end) = (self.starts[topic], self.starts[topic + 1]);
        let topic = &partitions[start..end];
        // Unless the input is partial, a partition's number is its position.
        if topic.get(log.number as usize).is_some_and(|p| p.number == log.number) {
            return Some(start + log.number as usize);
        }
        Some(start + topic.binary_search_by_key(&log.number, |p| p.number).ok()?)
    }

    fn add(
        &mut self,
        broker: BrokerId,
        (position, dir): (DirIndex, &DirFacts),
        facts: &Facts,
        partitions: &mut [Partition],
    ) -> LogDir {
        let mut summary = LogDir {
            path: dir.path.clone(),
            failed: dir.failed,
            cordoned: dir.cordoned,
            logs: dir.logs.len() as u64,
            total_bytes: dir.volume.map(|volume| volume.total_bytes),
            ..LogDir::default()
        };
        for log in &dir.logs {
            summary.log_bytes = summary.log_bytes.saturating_add(log.bytes);
            let index = self.index_of(log, partitions);
            let replica =
                index.and_then(|i| partitions[i].replicas.iter().position(|&b| b == broker));
            let assigned = replica.is_some();
            if !assigned {
                summary.strays.push(facts.partition_name(log.topic, log.number));
            }
            if !assigned || log.future {
                summary.other_bytes = summary.other_bytes.saturating_add(log.bytes);
            }
            if assigned && log.future {
                let topic = facts.topics[log.topic as usize].name.clone();
                summary.future_logs.push(FutureLog {
                    topic,
                    partition: log.number,
                    bytes: log.bytes,
                });
            }
            self.unknown_partitions |= index.is_none();
            let Some(index) = index.filter(|_| !log.future) else { continue };
            self.topics_seen[partitions[index].topic as usize] = true;
            if let Some(place) = replica {
                let at = if dir.failed { ReplicaDir::Lost } else { ReplicaDir::In };
                replica_dirs::set(&mut partitions[index], place, at(position));
            }
            match partitions[index].moving.as_mut().filter(|m| m.adding.contains(&broker)) {
                // A copy that is still growing says nothing of the partition's size.
                Some(moving) => {
                    moving.copied_bytes.retain(|&(id, _)| id != broker);
                    moving.copied_bytes.push((broker, log.bytes));
                    moving.copied_bytes.sort_unstable();
                }
                None => {
                    let size = match replica {
                        Some(at) => &mut self.replica_sizes[self.first_replicas[index] + at],
                        None => &mut self.stray_sizes[index],
                    };
                    *size = (*size).max(Some(log.bytes));
                }
            }
        }
        summary.strays.sort_unstable();
        summary.future_logs.sort_unstable();
        summary
    }
}

/// The volumes under a broker's working directories, each with the positions of its directories.
///
/// Kafka reports the file system's figures for each directory and does not name the file system.
/// Directories that look alike count once: too little capacity is the safe mistake.
fn volumes(dirs: &[DirFacts]) -> Option<Vec<(Volume, Vec<usize>)>> {
    let mut volumes: Vec<(Volume, Vec<usize>)> = Vec::new();
    for (position, dir) in dirs.iter().enumerate().filter(|(_, dir)| !dir.failed) {
        let volume = dir.volume?;
        let same = volumes.iter_mut().find(|(other, members)| {
            let drift = other.usable_bytes.abs_diff(volume.usable_bytes);
            // A disk of its own is only as full as its own logs make it.
            let holds_all_logs = || {
                let logs = members.iter().chain([&position]).flat_map(|&m| &dirs[m].logs);
                let bytes = logs.map(|log| log.bytes).fold(0, u64::saturating_add);
                bytes <= volume.total_bytes.saturating_sub(volume.usable_bytes) + drift
            };
            other.total_bytes == volume.total_bytes
                && (drift <= USUAL_DRIFT || (drift <= MAX_DRIFT && holds_all_logs()))
        });
        match same {
            Some((_, members)) => members.push(position),
            None => volumes.push((volume, vec![position])),
        }
    }
    Some(volumes).filter(|volumes| !volumes.is_empty())
}

/// The path and size of each directory that some broker with several volumes has alone on one.
fn disks_of_their_own(reports: &[(BrokerId, Vec<DirFacts>)]) -> BTreeSet<(&str, u64)> {
    let mut disks = BTreeSet::new();
    for (_, dirs) in reports {
        for (volume, members) in volumes(dirs).filter(|all| all.len() > 1).unwrap_or_default() {
            if let [only] = members[..] {
                disks.insert((dirs[only].path.as_str(), volume.total_bytes));
            }
        }
    }
    disks
}

/// A new broker's empty disks all look alike. They count apart if other brokers have disks of that
/// size at the same paths.
fn split_new_disks(
    volumes: Vec<(Volume, Vec<usize>)>,
    dirs: &[DirFacts],
    known_disks: &BTreeSet<(&str, u64)>,
) -> Vec<(Volume, Vec<usize>)> {
    let split = |(volume, members): (Volume, Vec<usize>)| {
        let is_new_disk = |&member: &usize| {
            let DirFacts { path, logs, .. } = &dirs[member];
            logs.iter().map(|log| log.bytes).fold(0, u64::saturating_add) <= MAX_DRIFT
                && known_disks.contains(&(path.as_str(), volume.total_bytes))
        };
        match members.iter().all(is_new_disk) {
            true => members.into_iter().map(|member| (volume, vec![member])).collect(),
            false => vec![(volume, members)],
        }
    };
    volumes.into_iter().flat_map(split).collect()
}

/// Ties each directory to the first on its volume, which is charged whatever else fills that.
fn describe_volumes(volumes: &[(Volume, Vec<usize>)], dirs: &mut [LogDir]) {
    for (volume, members) in volumes {
        for &member in &members[1..] {
            dirs[member].same_volume_as = Some(dirs[members[0]].path.clone());
        }
        let used = volume.total_bytes.saturating_sub(volume.usable_bytes);
        let other = members.iter().fold(used, |left, &m| left.saturating_sub(dirs[m].log_bytes));
        let first = &mut dirs[members[0]];
        first.other_bytes = first.other_bytes.saturating_add(other);
    }
}

/// Output made with `--topic-list` shows a broker as empty that may not be.
fn distrust_filtered(
    topics_seen: &[bool],
    reporting: &[BrokerId],
    facts: &mut Facts,
    cluster: &mut Cluster,
) {
    let would_report = |id: &BrokerId| {
        reporting.binary_search(id).is_ok()
            && cluster.broker(*id).is_some_and(|broker| !broker.has_failed_log_dir())
    };
    let unseen = cluster.partitions.iter().filter(|p| !topics_seen[p.topic as usize]);
    let mut left_out: Vec<_> =
        unseen.filter(|p| p.replicas.iter().any(would_report)).map(|p| p.topic).collect();
    left_out.dedup();
    if left_out.is_empty() {
        return;
    }
    facts.warn(Warning::FilteredLogDirs(list(
        left_out.iter().map(|&topic| &cluster.topics[topic as usize].name),
    )));
    for broker in &mut cluster.brokers {
        broker.log_dirs.take_if(|dirs| dirs.iter().all(|dir| dir.logs == 0 && !dir.failed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GB: u64 = 1_000_000_000;

    /// How many volumes of 1 TB lie under directories with these logs and this free space, in GB.
    fn volumes_under(dirs: [(u64, u64); 2]) -> usize {
        let dirs = dirs.map(|(logs, free)| DirFacts {
            volume: Some(Volume { total_bytes: 1000 * GB, usable_bytes: free * GB }),
            logs: vec![Log { topic: 0, number: 0, bytes: logs * GB, future: false }],
            ..DirFacts::default()
        });
        volumes(&dirs).unwrap().len()
    }

    #[test]
    fn a_shared_volume_counts_once_even_if_a_segment_is_deleted_meanwhile() {
        assert_eq!(volumes_under([(300, 400), (300, 400)]), 1);
        assert_eq!(volumes_under([(300, 400), (299, 401)]), 1);
    }

    #[test]
    fn a_new_brokers_empty_disks_count_apart_if_other_brokers_have_the_like() {
        let broker = |total: u64, used: [u64; 2]| {
            let dir = |(path, used): (&str, u64)| DirFacts {
                path: path.into(),
                volume: Some(Volume { total_bytes: total * GB, usable_bytes: (total - used) * GB }),
                ..DirFacts::default()
            };
            (BrokerId(1), ["/a", "/b"].into_iter().zip(used).map(dir).collect::<Vec<_>>())
        };
        let reports = [broker(1000, [300, 500]), broker(1000, [0, 0]), broker(50, [0, 0])];
        let known = disks_of_their_own(&reports);
        let count = |dirs: &[DirFacts]| split_new_disks(volumes(dirs).unwrap(), dirs, &known).len();
        assert_eq!(reports.each_ref().map(|(_, dirs)| count(dirs)), [2, 2, 1]);
    }

    #[test]
    fn evenly_filled_disks_count_apart() {
        assert_eq!(volumes_under([(300, 700), (299, 701)]), 2);
    }
}
