//! Measures how fast the leaders' logs grow.
//!
//! Retention and compaction shrink a log in single steps. So the sample is cut into intervals, and
//! one in which a log shrank is left out for that log. Followers are ignored: one that is catching
//! up grows at the speed of the copy.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use rustc_hash::FxHashMap;

use crate::{
    formats::cluster::facts::Facts,
    kafka::{Client, Node},
    model::cluster::Partition,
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
                        logs[index].observe(entry.bytes, when);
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

#[derive(Clone, Default)]
pub struct Growth {
    last: Option<(u64, Instant)>,
    bytes: u64,
    time: Duration,
}

impl Growth {
    fn observe(&mut self, size: u64, when: Instant) {
        if let Some((before, then)) = self.last.replace((size, when))
            && size >= before
        {
            self.bytes = self.bytes.saturating_add(size - before);
            self.time += when - then;
        }
    }

    /// Bytes a second. A log that was not seen twice has none.
    pub fn rate(&self) -> Option<f64> {
        (!self.time.is_zero()).then(|| self.bytes as f64 / self.time.as_secs_f64())
    }

    pub fn size(&self) -> Option<u64> {
        self.last.map(|(size, _)| size)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn growth(sizes_each_second: &[u64]) -> Growth {
        let (mut growth, start) = (Growth::default(), Instant::now());
        for (&size, second) in sizes_each_second.iter().zip(0..) {
            growth.observe(size, start + Duration::from_secs(second));
        }
        growth
    }

    #[test]
    fn retention_does_not_lower_the_rate() {
        assert_eq!(growth(&[5000, 5100, 200, 300, 400]).rate(), Some(100.0));
    }

    #[test]
    fn an_idle_log_has_rate_zero_and_an_unmeasured_one_has_none() {
        assert_eq!(growth(&[70, 70]).rate(), Some(0.0));
        assert_eq!(growth(&[70]).rate(), None);
        assert_eq!(growth(&[70, 10]).rate(), None);
    }
}
