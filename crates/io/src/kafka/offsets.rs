//! Partitions' offsets and consumer groups' progress, through librdkafka. No group is joined.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
};
use rustc_hash::FxHashMap;

use super::{client::Client, librdkafka::Context};
use crate::retry::Backoff;

/// librdkafka matches an answer to its request in quadratic time.
const PARTITIONS_PER_REQUEST: usize = 2000;
/// One partition whose leader has just moved fails the whole request.
const ATTEMPTS: u32 = 4;
const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(2) };

/// An offset, and when the cluster gave it.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub offset: u64,
    pub when: Instant,
}

/// A topic and a partition number.
type Name<'a> = (&'a str, u32);

impl Client {
    /// For each partition, the offset of its oldest record. Each must have a leader.
    pub fn start_offsets(&self, partitions: &[Name]) -> Result<Vec<Option<Position>>> {
        self.positions(None, partitions, Offset::Beginning, BaseConsumer::offsets_for_times)
    }

    /// For each partition, the offset after its newest record. Each must have a leader.
    pub fn end_offsets(&self, partitions: &[Name]) -> Result<Vec<Option<Position>>> {
        self.positions(None, partitions, Offset::End, BaseConsumer::offsets_for_times)
    }

    /// For each partition, the offset that the group has committed, if any.
    pub fn committed_offsets(
        &self,
        group: &str,
        partitions: &[Name],
    ) -> Result<Vec<Option<Position>>> {
        self.positions(Some(group), partitions, Offset::Invalid, BaseConsumer::committed_offsets)
    }

    /// Sorted. Without the Describe right on the cluster, only those that the user may describe.
    pub fn groups(&self) -> Result<Vec<String>> {
        let handle = self.librdkafka(None)?;
        let list = retrying(|| handle.call(|c, timeout| c.fetch_group_list(None, timeout)))?;
        let mut names: Vec<_> = list.groups().iter().map(|group| group.name().to_owned()).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    fn positions(
        &self,
        group: Option<&str>,
        partitions: &[Name],
        wanted: Offset,
        ask: impl Fn(
            &BaseConsumer<Context>,
            TopicPartitionList,
            Duration,
        ) -> KafkaResult<TopicPartitionList>,
    ) -> Result<Vec<Option<Position>>> {
        let handle = self.librdkafka(group)?;
        let mut positions = Vec::with_capacity(partitions.len());
        for some in partitions.chunks(PARTITIONS_PER_REQUEST) {
            let mut list = TopicPartitionList::with_capacity(some.len());
            for &(topic, number) in some {
                list.add_partition(topic, number as i32).set_offset(wanted)?;
            }
            let answer =
                retrying(|| handle.call(|consumer, timeout| ask(consumer, list.clone(), timeout)))?;
            let (when, entries) = (Instant::now(), answer.elements());
            let mut offsets = FxHashMap::default();
            for entry in &entries {
                entry.error()?;
                if let Offset::Offset(offset @ 0..) = entry.offset() {
                    offsets.insert((entry.topic(), entry.partition() as u32), offset as u64);
                }
            }
            positions.extend(
                some.iter().map(|name| Some(Position { offset: *offsets.get(name)?, when })),
            );
        }
        Ok(positions)
    }
}

fn retrying<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    use RDKafkaErrorCode::*;
    let code =
        |error: &anyhow::Error| error.downcast_ref().and_then(KafkaError::rdkafka_error_code);
    let answer = BACKOFF.retry(call, |error, failures, pause| {
        let is_transient = matches!(
            code(error)?,
            NotLeaderForPartition
                | LeaderNotAvailable
                | OffsetNotAvailable
                | NotCoordinator
                | CoordinatorLoadInProgress
        );
        (is_transient && failures < ATTEMPTS).then_some(pause)
    });
    // librdkafka's own text calls every request a metadata fetch, and gives the code twice.
    answer.map_err(|error| match code(&error) {
        Some(GroupAuthorizationFailed) => anyhow!("this user lacks the Describe right on it"),
        Some(code) => anyhow!("{code}"),
        None => error,
    })
}
