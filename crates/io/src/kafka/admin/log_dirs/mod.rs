//! Each broker's log directories, and the size of each log in them.

mod v5;

use std::time::Instant;

use kafka_protocol::messages::{
    DescribeLogDirsRequest, describe_log_dirs_request::DescribableLogDirTopic,
    describe_log_dirs_response::DescribeLogDirsResult,
};

use super::{Scope, unsigned};
use crate::{
    kafka::{
        ResponseError,
        client::{Client, To},
        error::{Error, Result},
    },
    model::cluster::BrokerId,
    threads::side_by_side,
};

const BROKERS_AT_ONCE: usize = 64;
/// Elastic file systems report exabytes, which says nothing about room.
const MAX_VOLUME_BYTES: u64 = 1_000_000_000_000_000;
/// Redpanda shows its object storage as one more directory, with a path that starts like this.
const REMOTE: &str = "remote://";

pub struct LogDir {
    pub path: String,
    pub failed: bool,
    pub cordoned: bool,
    /// The total and usable bytes of its file system, from Kafka 3.3.
    pub volume_bytes: Option<(u64, u64)>,
    pub topics: Vec<(String, Vec<Log>)>,
}

pub struct Log {
    pub number: u32,
    pub bytes: u64,
    /// A second copy on the same broker, on its way to another directory.
    pub future: bool,
}

impl Client {
    /// Asks `brokers` side by side, and gives their answers in the same order, each with when it
    /// came. Nothing is retried, so that a dead broker costs little.
    pub fn log_dirs(
        &self,
        brokers: &[BrokerId],
        scope: Scope,
    ) -> Vec<Result<(Vec<LogDir>, Instant)>> {
        side_by_side(brokers, BROKERS_AT_ONCE, |&id| {
            Ok((self.broker_log_dirs(id, scope)?, Instant::now()))
        })
    }

    /// Whether a broker resumes a log's retention and compaction when its move between directories is
    /// cancelled. Brokers with KAFKA-19458 do not, until they restart. A broker does not tell its
    /// version, but every release with version 5 of DescribeLogDirs, from 4.3, has the fix.
    pub fn cancels_dir_moves_cleanly(&self, id: BrokerId) -> Result<bool> {
        self.with_connection(To::Broker(id), |to| Ok(to.version::<v5::Request>()? >= 5))
    }

    pub fn broker_log_dirs(&self, id: BrokerId, scope: Scope) -> Result<Vec<LogDir>> {
        let topics = scope.to_request(|name, numbers| {
            DescribableLogDirTopic::default().with_topic(name).with_partitions(numbers)
        });
        let request = DescribeLogDirsRequest::default().with_topics(topics);
        let v5::Response { error_code, mut dirs } =
            self.send(To::Broker(id), &v5::Request(request))?;
        Error::check(error_code, "Describe")?;
        // A user without the right gets no error from Kafka before 3.2, which lists no directory,
        // nor from Redpanda, which lists its object storage as empty only then.
        let is_remote = |dir: &DescribeLogDirsResult| dir.log_dir.starts_with(REMOTE);
        if dirs.is_empty() || dirs.iter().any(|(dir, _)| is_remote(dir) && dir.topics.is_empty()) {
            return Err(Error::Denied("Describe right on the cluster".into()));
        }
        dirs.retain(|(dir, _)| !is_remote(dir));
        dirs.into_iter().map(|(dir, cordoned)| log_dir(dir, cordoned)).collect()
    }
}

fn log_dir(dir: DescribeLogDirsResult, cordoned: bool) -> Result<LogDir> {
    // Only this error says that the directory is offline. With any other it was merely not read.
    let failed = dir.error_code == ResponseError::KafkaStorageError.code();
    if !failed {
        Error::check(dir.error_code, "Describe")?;
    }
    // Kafka says -1 for what it does not know.
    let volume = u64::try_from(dir.total_bytes).ok().zip(dir.usable_bytes.try_into().ok());
    let mut topics = Vec::new();
    for topic in dir.topics {
        let logs = topic.partitions.iter().map(|log| {
            let bytes = u64::try_from(log.partition_size).map_err(|e| Error::Invalid(e.into()))?;
            Ok(Log { number: unsigned(log.partition_index)?, bytes, future: log.is_future_key })
        });
        topics.push((topic.name.to_string(), logs.collect::<Result<_>>()?));
    }
    Ok(LogDir {
        path: dir.log_dir.to_string(),
        failed,
        cordoned,
        volume_bytes: volume.filter(|(total, _)| (1..=MAX_VOLUME_BYTES).contains(total)),
        topics,
    })
}
