//! A bundle's plan, with its partitions located in today's cluster.

use std::{collections::BTreeSet, sync::Arc};

use super::steps::Step;
use crate::{
    formats::{
        reassignment::TopicPartition,
        rollout::{PlanFiles, PlannedPartition, Record},
        run_records::DirChange,
    },
    model::cluster::{Broker, BrokerId, BrokerState, Cluster},
};

pub struct SavedPlan<'a> {
    pub record: &'a Record,
    /// Each changed partition from start to end, sorted.
    pub changes: Vec<Step>,
    /// A batch of moves between log directories is empty here.
    pub batches: Vec<Vec<Step>>,
    /// In running order.
    pub dir_moves: Vec<SavedMove<'a>>,
    /// Where the new replicas are to be, and where the dropped ones were. Both are sorted.
    pub new_dirs: Vec<SavedDir<'a>>,
    pub dropped_dirs: Vec<SavedDir<'a>>,
    pub elections: Vec<usize>,
    /// Planned partitions that the cluster does not have. They are in no other field.
    pub missing: Vec<TopicPartition>,
    /// How many planned partitions are left out because their topics were deleted.
    pub skipped: usize,
}

/// A directory for one replica. It is a path, since a broker's directories may change.
#[derive(Clone, Copy, Debug)]
pub struct SavedDir<'a> {
    pub partition: usize,
    pub broker: BrokerId,
    pub path: &'a str,
}

#[derive(Clone, Copy, Debug)]
pub struct SavedMove<'a> {
    pub batch: usize,
    pub from: SavedDir<'a>,
    pub to: SavedDir<'a>,
}

impl<'a> SavedPlan<'a> {
    /// Also tells `cluster` what only the plan knows: absent brokers, capacities and zones.
    ///
    /// The `deleted` topics are left out. If that is all of them and no cluster id shows that this
    /// is the plan's cluster, they count as missing: it may well be another cluster.
    pub fn locate(
        files: &'a PlanFiles,
        cluster: &mut Cluster,
        deleted: &BTreeSet<Arc<str>>,
    ) -> Self {
        fill_in_brokers(&files.record, cluster);
        let locate = |name: &TopicPartition| {
            let index = cluster.partition_index(&name.topic, name.number);
            index.filter(|_| !deleted.contains(&name.topic))
        };
        let located: Vec<_> = files.partitions.iter().map(|p| locate(&p.name)).collect();
        let is_same_cluster = files.record.cluster_id.is_some() && cluster.id.is_some()
            || located.iter().any(Option::is_some);

        let (mut changes, mut missing, mut skipped) = (Vec::new(), Vec::new(), 0);
        for (planned, &partition) in files.partitions.iter().zip(&located) {
            let (from, to) = (planned.from.clone(), planned.to.clone());
            match partition {
                Some(_) if from == to => {}
                Some(partition) => changes.push(Step { partition, from, to }),
                None if is_same_cluster && deleted.contains(&planned.name.topic) => skipped += 1,
                None => missing.push(planned.name.clone()),
            }
        }
        let mut reached: Vec<_> = files.partitions.iter().map(|planned| &planned.from).collect();
        let mut batches = Vec::new();
        for batch in &files.batches {
            let steps = batch.iter().filter_map(|(index, to)| {
                let from = std::mem::replace(&mut reached[*index], to).clone();
                Some(Step { partition: located[*index]?, from, to: to.clone() })
            });
            batches.push(steps.collect());
        }
        let elections = files.elections.iter().filter_map(locate).collect();
        let dirs = |index: usize, list: &'a [(BrokerId, String)]| {
            let partition = located[index];
            list.iter().filter_map(move |(broker, path)| {
                Some(SavedDir { partition: partition?, broker: *broker, path })
            })
        };
        let (mut new_dirs, mut dropped_dirs) = (Vec::new(), Vec::new());
        for (index, PlannedPartition { from, to, from_dirs, to_dirs, .. }) in
            files.partitions.iter().enumerate()
        {
            new_dirs.extend(dirs(index, to_dirs).filter(|dir| !from.contains(&dir.broker)));
            dropped_dirs.extend(dirs(index, from_dirs).filter(|dir| !to.contains(&dir.broker)));
        }
        let dir_moves = files.dir_moves.iter().filter_map(|&(batch, index, broker)| {
            let PlannedPartition { from_dirs, to_dirs, .. } = &files.partitions[index];
            let on_broker = |list| dirs(index, list).find(|dir| dir.broker == broker);
            Some(SavedMove { batch, from: on_broker(from_dirs)?, to: on_broker(to_dirs)? })
        });
        let (record, dir_moves) = (&files.record, dir_moves.collect());
        Self {
            record,
            changes,
            batches,
            dir_moves,
            new_dirs,
            dropped_dirs,
            elections,
            missing,
            skipped,
        }
    }

    /// The directory named for a new replica.
    pub fn new_dir(&self, partition: usize, broker: BrokerId) -> Option<&'a str> {
        let found = self
            .new_dirs
            .binary_search_by_key(&(partition, broker), |dir| (dir.partition, dir.broker));
        found.ok().map(|index| self.new_dirs[index].path)
    }

    /// The directories that the plan names for a step's new replicas.
    pub fn new_dirs_of(&self, step: &Step, cluster: &Cluster) -> Vec<DirChange> {
        let named = step.added().filter_map(|broker| {
            let log_dir = self.new_dir(step.partition, broker)?.into();
            Some(DirChange { name: TopicPartition::of(cluster, step.partition), broker, log_dir })
        });
        named.collect()
    }

    /// The position of a partition in [`SavedPlan::changes`].
    pub fn change_index(&self, partition: usize) -> Option<usize> {
        self.changes.binary_search_by_key(&partition, |change| change.partition).ok()
    }
}

fn fill_in_brokers(record: &Record, cluster: &mut Cluster) {
    for recorded in &record.brokers {
        let index =
            cluster.brokers.binary_search_by_key(&recorded.id, |b| b.id).unwrap_or_else(|index| {
                // Only a listing can show that a broker without replicas is not there.
                let up = recorded.up && !cluster.brokers_described;
                let state = if up { BrokerState::Live } else { BrokerState::Down };
                cluster.brokers.insert(index, Broker { state, ..Broker::new(recorded.id) });
                index
            });
        let broker = &mut cluster.brokers[index];
        let capacity = recorded.capacity_bytes.filter(|_| !broker.disks_unread);
        broker.capacity_bytes = broker.capacity_bytes.or(capacity);
        for dir in broker.log_dirs.iter_mut().flatten().filter(|dir| dir.total_bytes.is_none()) {
            if let Some(volume) = recorded.volumes.iter().find(|volume| volume.path == dir.path) {
                dir.total_bytes = Some(volume.total_bytes);
                dir.same_volume_as.clone_from(&volume.same_volume_as);
            }
        }
        broker.zone.clone_from(&recorded.zone);
    }
}
