//! Reads a bundle's plan back and checks that its files still belong together.
//!
//! No cluster is consulted, so damage to a file is never mistaken for a change in the cluster.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;

use super::{ELECTION, REASSIGNMENT, RECORD, ROLLBACK, Record, VERSION, batch_path};
use crate::{
    formats::{
        fingerprint::fingerprint_of_bytes,
        input::Input,
        reassignment::{Document, Entry, TopicPartition},
    },
    model::cluster::{BrokerId, Replicas},
};

/// The most that a plan's files may take for a run to store them on the cluster.
pub const MAX_SHARED_BYTES: usize = 8 << 20;

/// The content of a plan's files, by path inside the bundle.
pub type Texts = BTreeMap<String, String>;

#[derive(Default)]
pub struct PlanFiles {
    /// The same for every copy of a bundle.
    pub id: String,
    /// `None` if they take more than [`MAX_SHARED_BYTES`].
    pub texts: Option<Texts>,
    pub record: Record,
    /// Sorted by name.
    pub partitions: Vec<PlannedPartition>,
    /// For each batch: positions in `partitions`, each with its next replica list. Empty for a
    /// batch of moves between log directories.
    pub batches: Vec<Vec<(usize, Replicas)>>,
    /// Those moves, in running order: the batch, a position in `partitions`, and the broker.
    pub dir_moves: Vec<(usize, usize, BrokerId)>,
    pub elections: Vec<TopicPartition>,
}

pub struct PlannedPartition {
    pub name: TopicPartition,
    pub from: Replicas,
    /// The same as `from` if it only changes directory.
    pub to: Replicas,
    /// Where the replicas that it moves or drops are at the start, as far as that was known.
    pub from_dirs: Vec<(BrokerId, String)>,
    /// Where the replicas that it moves or adds are to be.
    pub to_dirs: Vec<(BrokerId, String)>,
}

/// Gives the content of a file by its path inside the bundle.
type Open<'a> = &'a dyn Fn(&str) -> io::Result<String>;

impl PlanFiles {
    pub fn read(folder: &Path) -> Result<Self> {
        ensure!(
            folder.join(RECORD).exists(),
            "{} has no {RECORD}. Give --plan the folder that `rackplan plan --out` wrote",
            folder.display()
        );
        let open = |name: &str| Ok(Input::decode(name, &fs::read(folder.join(name))?).text.into());
        Self::parse(folder, &open)
    }

    /// `folder` is only for messages.
    pub fn from_texts(folder: &Path, texts: &Texts) -> Result<Self> {
        Self::parse(folder, &|name| texts.get(name).cloned().ok_or(io::ErrorKind::NotFound.into()))
    }

    /// Whether the plan changes this partition's replica list.
    pub fn changes(&self, topic: &str, number: u32) -> bool {
        position(&self.partitions, topic, number)
            .is_some_and(|at| self.partitions[at].from != self.partitions[at].to)
    }

    /// Whether running it, or rolling it back, may move a replica between directories.
    pub fn names_dirs(&self) -> bool {
        self.partitions.iter().any(|p| !p.to_dirs.is_empty() || !p.from_dirs.is_empty())
    }

    fn parse(folder: &Path, open: Open) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let damaged = || format!("the bundle in {} is damaged; plan again", folder.display());
        let Versioned { version } = read_json(open, RECORD).with_context(damaged)?;
        ensure!(
            version == u64::from(VERSION),
            "{} has version {version}, which this rackplan does not read. Use the one that wrote it",
            folder.join(RECORD).display()
        );
        let texts = RefCell::new(Texts::new());
        let open_and_keep = |name: &str| {
            open(name).inspect(|text| _ = texts.borrow_mut().insert(name.into(), text.clone()))
        };
        let plan = Self::parse_current_version(&open_and_keep).with_context(damaged)?;
        let texts = texts.into_inner();
        let each: String = texts.values().map(|t| fingerprint_of_bytes(t.as_bytes())).collect();
        let can_share = texts.values().map(String::len).sum::<usize>() <= MAX_SHARED_BYTES;
        Ok(Self {
            id: fingerprint_of_bytes(each.as_bytes()),
            texts: can_share.then_some(texts),
            ..plan
        })
    }

    fn parse_current_version(open: Open) -> Result<Self> {
        let mut record: Record = read_json(open, RECORD)?;
        record.validate().with_context(|| format!("{RECORD} was edited"))?;
        record.brokers.sort_by_key(|broker| broker.id);
        let partitions = read_partitions(open, &record)?;
        let mut batches = read_batches(open, &record, &partitions)?;
        let dir_moves = read_dir_moves(open, &record, &partitions)?;
        batches.resize(record.batches, Vec::new());
        let elections = read_entries(open, ELECTION, record.elections > 0)?;
        ensure!(
            elections.len() == record.elections,
            "{ELECTION} does not have the {} elections that {RECORD} counts",
            record.elections
        );
        let elections = named(elections).map(|(name, _)| name).collect();
        Ok(Self { record, partitions, batches, dir_moves, elections, ..Self::default() })
    }
}

fn read_partitions(open: Open, record: &Record) -> Result<Vec<PlannedPartition>> {
    let targets = named(read_entries(open, REASSIGNMENT, record.batches > 0)?);
    let planned = targets.map(|(name, entry)| {
        let to_dirs = named_dirs(&entry, REASSIGNMENT)?;
        Ok(PlannedPartition {
            name,
            from: Replicas::new(),
            to: entry.replicas,
            from_dirs: Vec::new(),
            to_dirs,
        })
    });
    let mut partitions = planned.collect::<Result<Vec<_>>>()?;
    partitions.sort_by(|a, b| a.name.cmp(&b.name));
    for entry in read_entries(open, ROLLBACK, false)?.iter().chain(&record.unrestorable) {
        let index = find(&partitions, entry, ROLLBACK)?;
        partitions[index].from.clone_from(&entry.replicas);
        partitions[index].from_dirs = named_dirs(entry, ROLLBACK)?;
    }
    for PlannedPartition { name, from, to, .. } in &partitions {
        ensure!(!from.is_empty(), "{ROLLBACK} lacks {name}");
        for (file, list) in [(ROLLBACK, from), (REASSIGNMENT, to)] {
            ensure!(
                is_a_list(list) && list.iter().all(|&id| record.broker(id).is_some()),
                "{file} was edited at {name}"
            );
        }
    }
    Ok(partitions)
}

fn read_batches(
    open: Open,
    record: &Record,
    partitions: &[PlannedPartition],
) -> Result<Vec<Vec<(usize, Replicas)>>> {
    let mut reached = partitions.iter().map(|partition| partition.from.clone()).collect_vec();
    let mut batches = Vec::new();
    for batch in 0..record.batches - record.log_dir_batches {
        let file = batch_path(batch, record.batches);
        let mut steps = Vec::new();
        for entry in read_entries(open, &file, true)? {
            let index = find(partitions, &entry, &file)?;
            let PlannedPartition { name, to: end, to_dirs, .. } = &partitions[index];
            let (from, to) = (&reached[index], &entry.replicas);
            let is_a_step = match batch < record.leader_batches {
                true => from != to && from.iter().sorted().eq(to.iter().sorted()),
                false => leads_towards(from, to, end),
            };
            ensure!(
                is_a_step && named_dirs(&entry, &file)?.iter().all(|named| to_dirs.contains(named)),
                "{file} was edited at {name}"
            );
            reached[index].clone_from(&entry.replicas);
            steps.push((index, entry.replicas));
        }
        batches.push(steps);
    }
    if let Some((partition, _)) = partitions.iter().zip(&reached).find(|(p, list)| p.to != **list) {
        bail!("the batches do not add up to {REASSIGNMENT} for {}", partition.name);
    }
    Ok(batches)
}

fn read_dir_moves(
    open: Open,
    record: &Record,
    partitions: &[PlannedPartition],
) -> Result<Vec<(usize, usize, BrokerId)>> {
    let mut left = BTreeSet::new();
    for (index, PlannedPartition { name, from, to, from_dirs, to_dirs }) in
        partitions.iter().enumerate()
    {
        ensure!(from != to || !to_dirs.is_empty(), "{REASSIGNMENT} was edited at {name}");
        for &(broker, _) in to_dirs.iter().filter(|(broker, _)| from.contains(broker)) {
            ensure!(
                from_dirs.iter().any(|dir| dir.0 == broker),
                "{ROLLBACK} lacks a directory of {name}"
            );
            left.insert((index, broker));
        }
    }
    let mut moves = Vec::new();
    for batch in record.batches - record.log_dir_batches..record.batches {
        let file = batch_path(batch, record.batches);
        for entry in read_entries(open, &file, true)? {
            let index = find(partitions, &entry, &file)?;
            let PlannedPartition { name, to, to_dirs, .. } = &partitions[index];
            ensure!(entry.replicas == *to, "{file} was edited at {name}");
            for named in named_dirs(&entry, &file)? {
                ensure!(
                    to_dirs.contains(&named) && left.remove(&(index, named.0)),
                    "{file} was edited at {name}"
                );
                moves.push((batch, index, named.0));
            }
        }
    }
    if let Some(&(index, _)) = left.first() {
        bail!("the batches do not add up to {REASSIGNMENT} for {}", partitions[index].name);
    }
    Ok(moves)
}

/// The directories that an entry names, by broker.
fn named_dirs(entry: &Entry, file: &str) -> Result<Vec<(BrokerId, String)>> {
    ensure!(
        [0, entry.replicas.len()].contains(&entry.log_dirs.len()),
        "{file} was edited at {}-{}",
        entry.topic,
        entry.partition
    );
    Ok(entry
        .replicas
        .iter()
        .filter_map(|&id| Some((id, entry.dir_on(id)?.into())))
        .sorted()
        .collect())
}

/// Whether going from `from` to `to` is a step that a plan ending on `end` could take.
fn leads_towards(from: &[BrokerId], to: &[BrokerId], end: &[BrokerId]) -> bool {
    let mut added = to.iter().filter(|id| !from.contains(id));
    let mut dropped = from.iter().filter(|id| !to.contains(id));
    let copies = added.clone().next().is_some();
    is_a_list(to)
        && from != to
        && added.all(|id| end.contains(id))
        && dropped.all(|id| !end.contains(id))
        && to.len() >= from.len().min(end.len())
        && (copies || end.iter().all(|id| to.contains(id)))
}

fn is_a_list(list: &[BrokerId]) -> bool {
    !list.is_empty() && (1..list.len()).all(|place| !list[..place].contains(&list[place]))
}

fn position(partitions: &[PlannedPartition], topic: &str, number: u32) -> Option<usize> {
    partitions.binary_search_by_key(&(topic, number), |p| (&*p.name.topic, p.name.number)).ok()
}

fn find(partitions: &[PlannedPartition], entry: &Entry, file: &str) -> Result<usize> {
    position(partitions, &entry.topic, entry.partition).with_context(|| {
        format!("{file} has {}-{}, which {REASSIGNMENT} lacks", entry.topic, entry.partition)
    })
}

/// Neighbouring entries of one topic share one copy of its name.
fn named(entries: Vec<Entry>) -> impl Iterator<Item = (TopicPartition, Entry)> {
    let mut topic = Arc::<str>::default();
    entries.into_iter().map(move |entry| {
        if *topic != *entry.topic {
            topic = entry.topic.as_str().into();
        }
        (TopicPartition { topic: Arc::clone(&topic), number: entry.partition }, entry)
    })
}

/// Kafka rejects an empty list of partitions, so a file that would hold one is left out.
fn read_entries(open: Open, name: &str, required: bool) -> Result<Vec<Entry>> {
    let is_absent = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::NotFound)
    };
    match read_json::<Document>(open, name) {
        Err(error) if !required && is_absent(&error) => Ok(Vec::new()),
        document => Ok(document?.partitions),
    }
}

fn read_json<T: serde::de::DeserializeOwned>(open: Open, name: &str) -> Result<T> {
    let context = || format!("cannot read {name}");
    serde_json::from_str(&open(name).with_context(context)?).with_context(context)
}
