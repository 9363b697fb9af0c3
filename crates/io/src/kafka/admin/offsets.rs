//! Offsets by their place in a log, or by time.

use std::collections::HashMap;

use anyhow::anyhow;
use kafka_protocol::messages::{
    ApiKey, ListOffsetsRequest,
    list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
};

use super::topic_name;
use crate::{
    kafka::{
        client::{Client, To},
        error::{Error, Result},
    },
    model::cluster::BrokerId,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    /// The offset after the newest record.
    End,
    Start,
    /// Of a tiered log: the first offset that is still on the broker's disk.
    LocalStart,
    /// Of a tiered log: the last offset that is in remote storage.
    LastUploaded,
    /// The first record stamped at or after these milliseconds since 1970. Only this reads the disk.
    Since(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Found {
    pub offset: u64,
    /// The record's own, for [`Wanted::Since`].
    pub timestamp: i64,
}

impl Wanted {
    /// As the request gives it, and the first version that knows it.
    fn code(self) -> (i64, i16) {
        match self {
            Self::End => (-1, 1),
            Self::Start => (-2, 1),
            Self::LocalStart => (-4, 8),
            Self::LastUploaded => (-5, 9),
            Self::Since(time) => (time.max(0), 1),
        }
    }
}

impl Client {
    /// One answer for each partition, in their order: `None` if it has no such record. `leader` must
    /// lead them, and none may come twice. Nothing is retried.
    pub fn list_offsets(
        &self,
        leader: BrokerId,
        asked: &[(&str, u32, Wanted)],
    ) -> Result<Vec<Result<Option<Found>>>> {
        let mut topics = HashMap::<_, Vec<_>>::new();
        for &(topic, number, wanted) in asked {
            let partition = ListOffsetsPartition::default().with_partition_index(number as i32);
            topics.entry(topic).or_default().push(partition.with_timestamp(wanted.code().0));
        }
        let topics = topics.into_iter().map(|(name, all)| {
            ListOffsetsTopic::default().with_name(topic_name(name)).with_partitions(all)
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_topics(topics.collect());
        let answer = self.with_connection(To::Broker(leader), |connection| {
            let version = connection.version::<ListOffsetsRequest>()?;
            // An older broker would take an unknown code for a time.
            match asked.iter().all(|own| own.2.code().1 <= version) {
                true => connection.send(&request),
                false => Err(Error::Unsupported(ApiKey::ListOffsets)),
            }
        })?;
        let answers = answer.topics.iter().flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|own| ((topic.name.as_str(), own.partition_index as u32), own))
        });
        let answers: HashMap<_, _> = answers.collect();
        let found = |&(topic, number, _): &(&str, u32, Wanted)| {
            let missing = || Error::Invalid(anyhow!("no answer came for {topic}-{number}"));
            let own = answers.get(&(topic, number)).ok_or_else(missing)?;
            Error::check_topic(own.error_code, "Describe", topic)?;
            Ok(own.offset.try_into().ok().map(|offset| Found { offset, timestamp: own.timestamp }))
        };
        Ok(asked.iter().map(found).collect())
    }
}
