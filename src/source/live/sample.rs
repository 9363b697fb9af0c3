//! Estimates write rates from how fast the leaders' logs grow.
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

use super::disks::{self, Answer};
use crate::{
    formats::cluster::facts::Facts,
    kafka::{Client, Node},
    model::cluster::Partition,
};

const INTERVALS: u32 = 6;

/// Bytes per second, by topic and partition number. A log that was not seen twice has none.
pub fn write_rates(
    client: &Client,
    brokers: &[&Node],
    partitions: &[Partition],
    length: Duration,
    facts: &mut Facts,
) -> anyhow::Result<FxHashMap<(u32, u32), u64>> {
    tracing::info!("sampling write rates for {}", humantime::format_duration(length));
    let led = partitions.iter().filter_map(|p| Some((p.leader??, p.topic, p.number)));
    let mut logs: FxHashMap<_, _> = led.map(|key| (key, Growth::default())).collect();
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
                    if let Some(growth) = logs.get_mut(&(broker.id, topic, entry.number)) {
                        growth.observe(entry.bytes, when);
                    }
                }
            }
        }
        if !answered {
            facts.warn("Write rates are unknown: --sample needs the brokers' log sizes.");
            break;
        }
    }
    let rates = logs.into_iter().filter_map(|((_, topic, n), log)| Some(((topic, n), log.rate()?)));
    Ok(rates.collect())
}

#[derive(Default)]
struct Growth {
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

    fn rate(&self) -> Option<u64> {
        (!self.time.is_zero()).then(|| (self.bytes as f64 / self.time.as_secs_f64()).ceil() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(sizes_each_second: &[u64]) -> Option<u64> {
        let (mut growth, start) = (Growth::default(), Instant::now());
        for (&size, second) in sizes_each_second.iter().zip(0..) {
            growth.observe(size, start + Duration::from_secs(second));
        }
        growth.rate()
    }

    #[test]
    fn retention_does_not_lower_the_rate() {
        assert_eq!(rate(&[5000, 5100, 200, 300, 400]), Some(100));
    }

    #[test]
    fn an_idle_log_has_rate_zero_and_an_unmeasured_one_has_none() {
        assert_eq!(rate(&[70, 70]), Some(0));
        assert_eq!(rate(&[70]), None);
        assert_eq!(rate(&[70, 10]), None);
    }
}
