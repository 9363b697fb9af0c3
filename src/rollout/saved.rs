//! Reads a bundle back, and checks that its files still belong together.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    files,
    record::{self, Entry, Record},
    steps::{Step, without},
};
use crate::model::cluster::{Broker, BrokerState, Cluster};

/// A plan, with its partitions as positions in today's cluster.
pub struct SavedPlan {
    pub record: Record,
    /// Each changed partition from start to end, sorted.
    pub changes: Vec<Step>,
    pub batches: Vec<Vec<Step>>,
    pub elections: Vec<usize>,
    /// Planned partitions that the cluster does not have, by name. They are in no other field.
    pub missing: Vec<String>,
}

impl SavedPlan {
    /// Also tells `cluster` what only the plan knows: absent brokers, capacities and zones.
    pub fn read(folder: &Path, cluster: &mut Cluster) -> Result<Self> {
        let record = read_record(folder)?;
        fill_in_brokers(&record, cluster);
        Self::read_lists(folder, record, cluster)
            .with_context(|| format!("the bundle in {} is damaged; plan again", folder.display()))
    }

    fn read_lists(folder: &Path, record: Record, cluster: &Cluster) -> Result<Self> {
        let entries = |name: &str, expected: bool| -> Result<Vec<Entry>> {
            #[derive(Deserialize)]
            struct Document {
                partitions: Vec<Entry>,
            }
            let path = folder.join(name);
            Ok(if expected || path.exists() {
                read_json::<Document>(&path)?.partitions
            } else {
                Vec::new()
            })
        };
        let locate = |entry: &Entry| cluster.partition_index(&entry.topic, entry.partition);

        let (mut changes, mut missing) = (Vec::new(), Vec::new());
        for entry in entries(files::REASSIGNMENT, record.batches > 0)? {
            match locate(&entry) {
                Some(partition) => {
                    changes.push(Step { partition, from: Default::default(), to: entry.replicas })
                }
                None => missing.push(format!("{}-{}", entry.topic, entry.partition)),
            }
        }
        changes.sort_by_key(|change| change.partition);
        let find = |changes: &[Step], partition, file: &str| {
            changes.binary_search_by_key(&partition, |change| change.partition).ok().with_context(
                || {
                    format!(
                        "{file} has {}, which {} lacks",
                        cluster.partition_name(partition),
                        files::REASSIGNMENT
                    )
                },
            )
        };
        for entry in entries(files::ROLLBACK, false)?.iter().chain(&record.unrestorable) {
            let Some(partition) = locate(entry) else { continue };
            let index = find(&changes, partition, files::ROLLBACK)?;
            changes[index].from.clone_from(&entry.replicas);
        }
        for change in &changes {
            let name = || cluster.partition_name(change.partition);
            ensure!(!change.from.is_empty(), "{} lacks {}", files::ROLLBACK, name());
            let known = change.from.iter().chain(&change.to).all(|&id| record.broker(id).is_some());
            ensure!(known && !change.to.is_empty(), "the lists of {} were edited", name());
        }

        let mut reached: Vec<_> = changes.iter().map(|change| change.from.clone()).collect();
        let mut batches = Vec::new();
        for file in (0..record.batches).map(|index| files::batch_path(index, record.batches)) {
            let mut steps = Vec::new();
            for entry in entries(&file, true)? {
                let Some(partition) = locate(&entry) else { continue };
                let index = find(&changes, partition, &file)?;
                let from = std::mem::replace(&mut reached[index], entry.replicas.clone());
                let (step, end) =
                    (Step { partition, from, to: entry.replicas }, &changes[index].to);
                let heads_for_the_end = step.added().all(|broker| end.contains(&broker))
                    && step.dropped().all(|broker| !end.contains(&broker))
                    && step.to.len() >= step.from.len().min(end.len())
                    && (step.copies() || without(end, &step.to).next().is_none());
                ensure!(
                    heads_for_the_end,
                    "{file} was edited at {}",
                    cluster.partition_name(partition)
                );
                steps.push(step);
            }
            batches.push(steps);
        }
        if let Some((change, _)) =
            changes.iter().zip(&reached).find(|(change, list)| change.to != **list)
        {
            let name = cluster.partition_name(change.partition);
            bail!("the batches do not add up to {} for {name}", files::REASSIGNMENT);
        }
        let elections =
            entries(files::ELECTION, record.elections > 0)?.iter().filter_map(locate).collect();
        Ok(Self { record, changes, batches, elections, missing })
    }

    /// The position of a partition in [`SavedPlan::changes`].
    pub fn change_index(&self, partition: usize) -> Option<usize> {
        self.changes.binary_search_by_key(&partition, |change| change.partition).ok()
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let context = || format!("cannot read {}", path.display());
    serde_json::from_slice(&fs::read(path).with_context(context)?).with_context(context)
}

fn read_record(folder: &Path) -> Result<Record> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let path = folder.join(files::RECORD);
    ensure!(
        path.exists(),
        "{} has no {}. Give --plan the folder that `rackplan plan --out` wrote",
        folder.display(),
        files::RECORD
    );
    let Versioned { version } = read_json(&path)?;
    ensure!(
        version == u64::from(record::VERSION),
        "{} has version {version}, which this rackplan does not read. Use the one that wrote it",
        path.display()
    );
    let mut record: Record = read_json(&path)?;
    record.brokers.sort_by_key(|broker| broker.id);
    Ok(record)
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
        broker.capacity_bytes = broker.capacity_bytes.or(recorded.capacity_bytes);
        broker.zone.clone_from(&recorded.zone);
    }
}
