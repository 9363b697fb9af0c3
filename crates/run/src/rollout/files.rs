//! Writes a rollout as the machine files of a bundle.

use std::io;

use itertools::Itertools;

use super::{Rollout, dead_brokers, election_parts, names_any, steps::Step};
use crate::{
    formats::{
        fingerprint::fingerprint_of_others,
        reassignment::{Entry, election_file, reassignment_file},
        rollout::{self as files, Record},
    },
    model::{
        cluster::{BrokerId, Cluster, DirIndex},
        dir_plan::{DirMove, moves_of},
        risk::Risk,
    },
};

/// Takes a file's path and content.
type Write<'a> = &'a mut dyn FnMut(&str, &[u8]) -> io::Result<()>;

impl Rollout {
    /// Passes each machine file of the bundle to `write`, with its path inside the bundle, such as
    /// `batches/0001.json`. A path that ends in `.sh` must be made executable. `apply` refuses
    /// to run without `--accept-risk` if there are `risks`.
    pub fn files(&self, cluster: &Cluster, risks: &[Risk], write: Write) -> io::Result<()> {
        self.whole_plan_files(cluster, risks, write)?;
        self.batch_files(cluster, write)
    }

    /// The first part of [`Rollout::files`]: the reassignment, its rollback, the record and the script.
    pub fn whole_plan_files(
        &self,
        cluster: &Cluster,
        risks: &[Risk],
        write: Write,
    ) -> io::Result<()> {
        let (dead, moves) = (dead_brokers(cluster), self.dirs.sorted_moves());
        let planned = self.planned(cluster, &moves);
        let (lost, restorable): (Vec<&Planned>, Vec<&Planned>) =
            planned.iter().partition(|planned| names_any(planned.from, &dead));
        // Kafka rejects an empty list, so a file that would hold one is left out.
        if !planned.is_empty() {
            let ends = planned.iter().map(|planned| (planned.partition, planned.to));
            write(
                files::REASSIGNMENT,
                &reassignment_file(cluster, ends, |p, id| self.dir_after(&moves, p, id)),
            )?;
        }
        let has_dirs = cluster.has_dirs_to_choose();
        let dir_before = |index: usize, id: BrokerId| {
            let partition = has_dirs.then(|| &cluster.partitions[index])?;
            let dir = partition.dir_on(id).filter(|_| !partition.is_lost(id))?;
            let leaves = !self.list_after(cluster, index).contains(&id);
            (leaves || move_on(&moves, index, id).is_some()).then_some(dir)
        };
        if !restorable.is_empty() {
            let starts = restorable.iter().map(|planned| (planned.partition, planned.from));
            write(files::ROLLBACK, &reassignment_file(cluster, starts, dir_before))?;
        }
        let entry = |planned: &&Planned| {
            Entry::new(cluster, planned.partition, planned.from, |id| {
                dir_before(planned.partition, id)
            })
        };
        let record = Record {
            other_partitions: fingerprint_of_others(
                cluster,
                self.changes.iter().map(|c| c.partition),
            ),
            unrestorable: lost.iter().map(entry).collect(),
            ..self.record.clone().with_risks(risks.iter().chain(self.advice.risks()))
        };
        write(files::RECORD, (serde_json::to_string_pretty(&record)? + "\n").as_bytes())?;
        write(files::SCRIPT, files::SCRIPT_CONTENT)
    }

    /// The second: the batches, and the elections that follow them.
    pub fn batch_files(&self, cluster: &Cluster, write: Write) -> io::Result<()> {
        if !self.elections.is_empty() {
            write(files::ELECTION, &election_file(cluster, &self.elections))?;
        }
        let path = |index| files::batch_path(index, self.batches.len());
        for (index, steps) in self.steps.iter().enumerate() {
            write(
                &path(index),
                &reassignment_file(cluster, super::targets(steps), |p, id| {
                    self.dirs.dir_of_new(p, id)
                }),
            )?;
        }
        for (index, moves) in (self.steps.len()..).zip(&self.dir_batches) {
            let partitions = moves.iter().map(|step| step.partition).dedup();
            let lists =
                partitions.map(|partition| (partition, self.list_after(cluster, partition)));
            write(
                &path(index),
                &reassignment_file(cluster, lists, |p, id| Some(move_on(moves, p, id)?.to)),
            )?;
        }
        Ok(())
    }

    /// The elections in parts, if there are too many to run by hand at once. `apply` does not read them.
    pub fn election_files(&self, cluster: &Cluster, write: Write) -> io::Result<()> {
        let parts = election_parts(cluster, &self.elections);
        if parts.len() > 1 {
            for (index, part) in parts.iter().enumerate() {
                write(&files::election_path(index, parts.len()), &election_file(cluster, part))?;
            }
        }
        Ok(())
    }

    /// Kafka's reassignment JSON for the changed partitions; its list is empty if there are none.
    pub fn reassignment_json(&self, cluster: &Cluster) -> Vec<u8> {
        let moves = self.dirs.sorted_moves();
        let ends = self
            .planned(cluster, &moves)
            .into_iter()
            .map(|planned| (planned.partition, planned.to));
        reassignment_file(cluster, ends, |p, id| self.dir_after(&moves, p, id))
    }

    /// Each partition whose list changes or that has one of the sorted `moves`, in order.
    fn planned<'a>(&'a self, cluster: &'a Cluster, moves: &[DirMove]) -> Vec<Planned<'a>> {
        let changed = self.changes.iter().map(|Step { partition, from, to }| Planned {
            partition: *partition,
            from,
            to,
        });
        let moved = moves.iter().map(|step| {
            let list = &cluster.partitions[step.partition].replicas;
            Planned { partition: step.partition, from: list, to: list }
        });
        let all = changed.merge_by(moved, |a, b| a.partition <= b.partition);
        all.dedup_by(|a, b| a.partition == b.partition).collect()
    }

    pub(super) fn list_after<'a>(
        &'a self,
        cluster: &'a Cluster,
        partition: usize,
    ) -> &'a [BrokerId] {
        match self.changes.binary_search_by_key(&partition, |change| change.partition) {
            Ok(index) => &self.changes[index].to,
            Err(_) => &cluster.partitions[partition].replicas,
        }
    }

    fn dir_after(&self, moves: &[DirMove], partition: usize, broker: BrokerId) -> Option<DirIndex> {
        move_on(moves, partition, broker)
            .map(|step| step.to)
            .or_else(|| self.dirs.dir_of_new(partition, broker))
    }
}

/// A partition's lists at the start and the end. They are the same if it only changes directory.
struct Planned<'a> {
    partition: usize,
    from: &'a [BrokerId],
    to: &'a [BrokerId],
}

fn move_on(sorted: &[DirMove], partition: usize, broker: BrokerId) -> Option<&DirMove> {
    moves_of(sorted, partition).iter().find(|step| step.broker == broker)
}
