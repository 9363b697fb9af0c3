//! Estimates rates by watching a live cluster for a while, where there is no metrics system.
//!
//! Writes are the growth of the leaders' logs, and messages that of the end offsets. Reads are the
//! records that consumer groups committed, times the size of a record. A consumer that commits
//! nothing to Kafka is not seen, and one that skips ahead seems to have read what it skipped.

mod groups;
mod logs;

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use self::groups::Commits;
use crate::{
    formats::cluster::facts::Facts,
    kafka::{Client, Node, Position},
    model::growth::Growth,
    model::{cluster::Partition, warning::RateWarning},
};

/// Writes, reads and messages a second, by topic and partition number.
#[derive(Default)]
pub struct Rates(FxHashMap<(u32, u32), [Option<u64>; 3]>);

impl Rates {
    pub fn give_to(&self, partition: &mut Partition) {
        let rates = self.0.get(&(partition.topic, partition.number)).copied();
        [partition.write_bytes_per_sec, partition.read_bytes_per_sec, partition.messages_per_sec] =
            rates.unwrap_or_default();
    }
}

/// What cannot be measured stays unknown, with a warning.
pub fn rates(
    client: &Client,
    brokers: &[&Node],
    partitions: &[Partition],
    length: Duration,
    facts: &mut Facts,
) -> Result<Rates> {
    tracing::info!("sampling rates for {}", humantime::format_duration(length));
    let led = partitions.iter().filter(|p| p.leader.flatten().is_some()).collect_vec();
    let topics = facts.topics.iter().map(|topic| topic.name.clone()).collect_vec();
    let names = led.iter().map(|p| (topics[p.topic as usize].as_str(), p.number)).collect_vec();

    let commits = Commits::read(client, &names);
    let first_ends = client.end_offsets(&names);
    let Some(logs) = logs::watch(client, brokers, &led, length, facts)? else {
        facts.warn(RateWarning::SampleWithoutSizes);
        return Ok(Rates::default());
    };
    let offsets = first_ends.and_then(|first| Ok((first, client.end_offsets(&names)?)));
    let records_read = commits.and_then(|commits| commits.rates_since(client, &names));
    let offsets =
        offsets.and_then(|(first, last)| Ok([client.start_offsets(&names)?, first, last]));

    match (&offsets, &records_read) {
        (Err(error), _) => facts.warn(RateWarning::OffsetsUnread(format!("{error:#}"))),
        (_, Err(error)) => {
            facts.warn(RateWarning::CommitsUnread(format!("{error:#}")));
        }
        _ => {}
    }
    let rates = led.iter().zip(&logs).enumerate().map(|(index, (partition, log))| {
        let [start, first, last] =
            offsets.as_ref().map_or([None; 3], |all| all.each_ref().map(|o| o[index]));
        let messages = first.zip(last).and_then(|(first, last)| advance(first, last));
        let stored =
            start.zip(last).and_then(|(start, last)| last.offset.checked_sub(start.offset));
        let records =
            records_read.as_ref().ok().filter(|_| offsets.is_ok()).and_then(|all| all[index]);
        let reads = records.and_then(|records| read_bytes(records, log, messages, stored));
        let rates = [log.rate(), reads, messages].map(|rate| rate.map(|rate| rate.round() as u64));
        ((partition.topic, partition.number), rates)
    });
    Ok(Rates(rates.collect()))
}

/// Offsets a second. `None` if the offset fell, as when a topic is made anew or a group rewinds.
fn advance(first: Position, last: Position) -> Option<f64> {
    let seconds = last.when.duration_since(first.when).as_secs_f64();
    Some(last.offset.checked_sub(first.offset)? as f64 / seconds)
}

/// Records are as large as those written during the sample or, with none, as those in the log.
fn read_bytes(
    records: f64,
    log: &Growth,
    messages: Option<f64>,
    stored: Option<u64>,
) -> Option<f64> {
    if records == 0.0 {
        return Some(0.0);
    }
    let fresh = log.rate().zip(messages).filter(|&(bytes, messages)| bytes > 0.0 && messages > 0.0);
    let (bytes, count) =
        fresh.or_else(|| Some((log.size()? as f64, stored.filter(|&n| n > 0)? as f64)))?;
    Some(records * bytes / count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::growth;

    #[test]
    fn a_record_is_as_large_as_the_fresh_ones_or_else_the_stored_ones() {
        assert_eq!(read_bytes(6.0, &growth(&[9000, 9200]), Some(2.0), Some(10)), Some(600.0));
        assert_eq!(read_bytes(6.0, &growth(&[9000, 9000]), Some(0.0), Some(10)), Some(5400.0));
        assert_eq!(read_bytes(6.0, &growth(&[0, 0]), Some(0.0), Some(0)), None);
        assert_eq!(read_bytes(0.0, &growth(&[0, 0]), Some(0.0), Some(0)), Some(0.0));
    }
}
