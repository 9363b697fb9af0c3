//! Measures how fast the leaders' logs grow.
//!
//! Followers are ignored: one that is catching up grows at the speed of the copy.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use rustc_hash::FxHashMap;

use crate::{
    formats::cluster::facts::Facts,
    kafka::{Client, Node},
    model::{cluster::Partition, growth::Growth},
    source::live::disks::{self, Answer},
};

const INTERVALS: u32 = 6;

/// The growth of each partition's leading log, or `None` if no broker shows its logs.
pub fn watch(
    client: &Client,
    brokers: &[&Node],
    partitions: &[&Partition],
    length: Duration,
    facts: &mut Facts,
) -> anyhow::Result<Option<Vec<Growth>>> {
    let keys = partitions.iter().map(|p| (p.leader.flatten(), p.topic, p.number));
    let indexes: FxHashMap<_, usize> = keys.zip(0..).collect();
    let mut logs = vec![Growth::default(); partitions.len()];
    let began = Instant::now();
    for interval in 0..=INTERVALS {
        thread::sleep((length * interval / INTERVALS).saturating_sub(began.elapsed()));
        let mut answered = false;
        for (broker, answer) in brokers.iter().zip(disks::ask(client, brokers)) {
            let Answer::Dirs(dirs, when) = answer else { continue };
            answered = true;
            for (name, entries) in dirs.iter().flat_map(|dir| &dir.topics) {
                let topic = facts.topic(name).map_err(|cause| anyhow!(cause))?;
                for entry in entries.iter().filter(|entry| !entry.future) {
                    if let Some(&index) = indexes.get(&(Some(broker.id), topic, entry.number)) {
                        logs[index].observe(entry.bytes, when - began);
                    }
                }
            }
        }
        if !answered && interval == 0 {
            return Ok(None);
        }
    }
    Ok(Some(logs))
}
