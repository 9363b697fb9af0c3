//! From what a log holds to its rates, or to the reason why it has none. Nothing here asks a broker.

use std::fmt;

use super::{DAY, HOUR, MINUTE, RECENT, Window};
use crate::{
    kafka::Found,
    model::cluster::{BrokerId, Cluster, Topic},
};

/// A topic's first hour is often its initial load, and no guide to the rest.
const MIN_SPAN_OF_NEW_LOG: i64 = HOUR;
/// A log that has been trimmed or compacted is past that.
const MIN_SPAN: i64 = 5 * MINUTE;
/// Deleted records can stay in the first segment, of 1 GiB by default. From here that is 5% at most.
const LARGE_LOG: u64 = 20 << 30;
/// In bytes a second. Below this even a loose upper bound does no harm.
const NEGLIGIBLE: f64 = 1000.0;
/// A present rate counts in place of the usual one if it is this many times as high.
const SURGE: f64 = 1.5;

/// What a partition's leader has said of it.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// Of the part that is on the broker.
    pub start: u64,
    pub end: u64,
    pub size: Option<u64>,
    /// Earlier records may be only in remote storage.
    pub searchable_since: i64,
    /// The first record that was searched for, the first in the window, and the first of the last hours.
    pub oldest: Option<Found>,
    pub first: Option<Found>,
    pub recent: Option<Found>,
    pub has_wrong_clock: bool,
    /// Messages a second while it was watched.
    pub present_rate: f64,
    /// The bytes and the records that it gained meanwhile.
    pub added: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// A second. This begins as `mean`, and becomes the busiest usual hour's once that is known.
    pub messages: f64,
    pub mean: f64,
    /// The rate of the last hours, if it goes on.
    present: f64,
    pub record_bytes: Option<f64>,
    /// The time from which its hours can be counted. `None` if they cannot.
    pub since: Option<i64>,
    pub end: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unknown {
    TooNew,
    Emptied,
    RecordSize,
    WrongClock,
    Remote,
    Offline,
    NoSettings,
    OutOfTime(BrokerId),
    Failed(String),
}

impl Log {
    pub fn is_old_enough(&self, window: Window) -> bool {
        let least = if self.start == 0 { MIN_SPAN_OF_NEW_LOG } else { MIN_SPAN };
        let age = self.oldest.map(|oldest| window.now - oldest.timestamp);
        age.map_or(self.end > 0, |age| age >= least.min((window.now - window.start) / 2))
    }

    /// The bytes of a stored record, and whether that is exact or only an upper bound.
    pub fn stored_record(&self, topic: &Topic, window: Window) -> Option<(f64, bool)> {
        let (size, retention) =
            (self.size.filter(|_| !topic.retention.compacted)?, topic.retention);
        let age = window.now - self.oldest?.timestamp;
        // Retention deletes whole segments. A client's DeleteRecords moves only the start offset.
        let is_exact = self.start == 0
            || self.searchable_since > 0
            || retention.ms.is_some_and(|kept| kept > 0 && age >= kept - kept / 10)
            || retention.bytes.is_some_and(|kept| kept > 0 && size >= kept as u64)
            || size >= LARGE_LOG;
        Some((
            size as f64 / self.end.checked_sub(self.start).filter(|&count| count > 0)? as f64,
            is_exact,
        ))
    }
}

impl Estimate {
    const IDLE: Self = Self {
        messages: 0.0,
        mean: 0.0,
        present: 0.0,
        record_bytes: Some(0.0),
        since: None,
        end: 0,
    };

    /// `added_record` is the size of the records that the topic gained while it was watched.
    fn of(
        topic: &Topic,
        log: &Log,
        added_record: Option<f64>,
        window: Window,
    ) -> Result<Self, Unknown> {
        let is_written = log.present_rate > 0.0;
        let Some(oldest) = log.oldest else {
            // Only retention by time shows that nothing has been written for a while.
            let has_expired =
                log.searchable_since > 0 || log.size == Some(0) && topic.retention.ms > Some(0);
            return match log.end {
                _ if log.end > log.start && (is_written || log.searchable_since == 0) => {
                    Err(Unknown::WrongClock)
                }
                0 if is_written => Err(Unknown::TooNew),
                0 => Ok(Self::IDLE),
                _ if has_expired && !is_written => Ok(Self::IDLE),
                _ => Err(Unknown::Emptied),
            };
        };
        if log.has_wrong_clock {
            return Err(Unknown::WrongClock);
        } else if !log.is_old_enough(window) {
            return Err(Unknown::TooNew);
        }
        let Some(first) = log.first else { return Ok(Self::IDLE) };
        let length = window.now - window.start;
        let span = match topic.retention.compacted {
            // Records before the first that is left were written too, and cannot be dated.
            true => {
                Some(window.now - first.timestamp).filter(|&span| span >= MIN_SPAN.min(length / 2))
            }
            // A burst after a long silence is not the partition's rate.
            false => Some(
                (window.now - first.timestamp)
                    .max((window.now - oldest.timestamp).min(length).min(DAY)),
            ),
        };
        let per_second = |from: Found, span: i64| {
            log.end.saturating_sub(from.offset) as f64 * 1e3 / span.max(1) as f64
        };
        let span = span.ok_or(Unknown::TooNew)?;
        let mean = per_second(first, span);
        let recent = log.recent.map_or(0.0, |recent| per_second(recent, RECENT));
        let record_bytes = match log.stored_record(topic, window) {
            Some((bytes, true)) => Some(bytes),
            bound => {
                added_record.or(bound.map(|own| own.0).filter(|bytes| bytes * mean < NEGLIGIBLE))
            }
        };
        let mut estimate = Self {
            messages: mean,
            mean,
            present: if log.present_rate >= recent / 4.0 { recent } else { 0.0 },
            record_bytes,
            since: (!topic.retention.compacted).then_some(window.now - span),
            end: log.end,
        };
        estimate.set_usual(mean);
        Ok(estimate)
    }

    /// Returns whether the partition is far busier than that just now, and so counts as it now is.
    pub fn set_usual(&mut self, messages: f64) -> bool {
        let is_surging = self.present > SURGE * messages;
        self.messages = if is_surging { self.present } else { messages };
        is_surging
    }

    /// A second.
    pub fn bytes(&self) -> Option<f64> {
        Some(self.messages * self.record_bytes?)
    }
}

/// By partition.
pub fn all(
    cluster: &Cluster,
    logs: &[Result<Log, Unknown>],
    window: Window,
) -> Vec<Result<Estimate, Unknown>> {
    let mut estimates = Vec::with_capacity(logs.len());
    for partitions in cluster.partitions.chunk_by(|a, b| a.topic == b.topic) {
        let (topic, first) = (cluster.topic_of(&partitions[0]), estimates.len());
        let logs = &logs[first..first + partitions.len()];
        let added =
            logs.iter().flatten().filter_map(|log| log.added).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
        let added = added.map(|(bytes, records)| bytes as f64 / records as f64);
        estimates.extend(
            logs.iter().map(|log| {
                Estimate::of(topic, log.as_ref().map_err(Unknown::clone)?, added, window)
            }),
        );
        // A figure that is unknown takes its topic's mean, which idle partitions alone would make zero.
        let own = &mut estimates[first..];
        let rates = || own.iter().map(|estimate| estimate.as_ref().ok()?.bytes());
        if rates().any(|rate| rate.is_none()) && rates().flatten().all(|rate| rate == 0.0) {
            let cause = own.iter().find_map(|estimate| estimate.clone().err());
            for estimate in own.iter_mut().filter(|estimate| estimate.is_ok()) {
                *estimate = cause.clone().map_or(
                    estimate.clone().map(|own| Estimate { record_bytes: None, ..own }),
                    Err,
                );
            }
        }
    }
    estimates
}

/// Worded to follow the names of topics.
impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooNew => "their records cover too short a time. --sample measures them",
            Self::Emptied => "their records have been deleted. --sample measures them",
            Self::RecordSize => "compacted or deleted records hide how large the others are. --sample measures them",
            Self::WrongClock => "their timestamps are not the time of writing, or this machine's clock is wrong. --sample measures them",
            Self::Remote => "a look-up could reach remote storage. --sample measures them",
            Self::Offline => "they have no leader",
            Self::NoSettings => "their retention is unknown, which needs the DescribeConfigs right",
            Self::OutOfTime(id) => return write!(f, "broker {id} was too slow, and the largest partitions came first"),
            Self::Failed(cause) => cause,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::cluster::Retention;

    const WINDOW: Window = Window { start: 100 * DAY, now: 107 * DAY };

    /// 100 records of 200 bytes a second, for the last `age`, after `start` that are gone.
    fn log(start: u64, age: i64) -> Log {
        let (count, oldest) =
            (age as u64 / 10, Some(Found { offset: start, timestamp: WINDOW.now - age }));
        Log {
            start,
            end: start + count,
            size: Some(200 * count),
            oldest,
            first: oldest,
            ..Log::default()
        }
    }

    fn rate(retention_ms: i64, log: &Log) -> Result<Option<f64>, Unknown> {
        let topic = Topic {
            retention: Retention { ms: Some(retention_ms), ..Retention::default() },
            ..Topic::default()
        };
        Estimate::of(&topic, log, None, WINDOW).map(|estimate| estimate.bytes())
    }

    #[test]
    fn a_size_is_trusted_only_where_the_start_is_a_segments() {
        assert_eq!(rate(DAY, &log(0, 2 * HOUR)), Ok(Some(20_000.0)));
        assert_eq!(rate(HOUR, &log(5, 2 * HOUR)), Ok(Some(20_000.0)));
        assert_eq!(rate(DAY, &log(5, 2 * HOUR)), Ok(None));
        assert_eq!(rate(DAY, &log(0, 30 * MINUTE)), Err(Unknown::TooNew));
        assert_eq!(rate(20 * MINUTE, &log(5, 30 * MINUTE)), Ok(Some(20_000.0)));
    }

    #[test]
    fn an_empty_log_is_idle_only_if_time_emptied_it() {
        let empty = Log { start: 9, end: 9, size: Some(0), ..Log::default() };
        assert_eq!(rate(DAY, &empty), Ok(Some(0.0)));
        assert_eq!(rate(-1, &empty), Err(Unknown::Emptied));
        assert_eq!(rate(DAY, &Log { present_rate: 1.0, ..empty }), Err(Unknown::Emptied));
    }

    #[test]
    fn a_rise_counts_only_while_it_goes_on() {
        let mut rising = log(0, 7 * DAY);
        rising.recent = Some(Found { offset: rising.end - 500 * 3 * 3600, timestamp: 0 });
        assert_eq!(rate(-1, &Log { present_rate: 10.0, ..rising.clone() }), Ok(Some(20_000.0)));
        assert_eq!(rate(-1, &Log { present_rate: 400.0, ..rising }), Ok(Some(100_000.0)));
    }
}
