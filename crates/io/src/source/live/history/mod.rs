//! Works out past rates from the logs' time index, with nothing installed on the brokers.
//!
//! The offsets at two times differ by the messages written in between, and a log's size over its
//! offsets gives the bytes of one. [`logs`] asks a few such questions of every partition, and
//! [`estimate`] judges the answers. [`hours`] asks one for each hour of the busiest partitions, and
//! [`reads`] counts the groups that keep up. `docs/internals/reading.md` has the rules.

mod estimate;
mod hours;
mod logs;
mod lookups;
mod reads;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;

use self::{
    estimate::{Estimate, Unknown},
    lookups::Leaders,
};
use crate::{
    kafka::Client,
    model::{
        cluster::{Cluster, Partition, RateSource, ReadsFrom},
        warning::{RateWarning, Warning},
    },
    text::list,
};

// Times here are milliseconds since 1970, as Kafka's are.
const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// A rise that has lasted this long is the present load, and no burst.
const RECENT: i64 = 3 * HOUR;

/// With rates for less of the stored bytes than this, the rest would be a guess from too little.
const MIN_COVERAGE: f64 = 0.5;

/// Gets the number of look-ups so far, and `None` at the end.
pub type Progress = Arc<dyn Fn(Option<u64>) + Send + Sync>;

/// Its clones share what has been learnt.
#[derive(Clone)]
pub struct History {
    window: Duration,
    /// Without, each partition gets its mean rate, and no topic a daily pattern.
    by_hour: bool,
    progress: Progress,
    known_hours: Arc<Mutex<hours::Known>>,
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("History").field("window", &self.window).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy)]
struct Window {
    start: i64,
    now: i64,
}

impl History {
    pub fn new(window: Duration, by_hour: bool, progress: Progress) -> Self {
        Self { window, by_hour, progress, known_hours: Arc::default() }
    }

    /// Gives the cluster its rates, or leaves it as it is if too little of it has a history. The rates
    /// of a sample stand in where there is none, and give the reads. A failure is only a warning.
    pub fn add_rates(&self, client: &Client, cluster: &mut Cluster) {
        if !cluster.has_sizes() {
            return;
        }
        let now = Timestamp::now().as_millisecond();
        let window = Window { start: now - self.window.as_millis() as i64, now };
        let leaders =
            Leaders { client, cluster, count: &AtomicU64::new(0), progress: &self.progress };
        let logs = logs::read(leaders, window);
        let mut estimates = estimate::all(cluster, &logs, window);
        let is_usable = is_usable(cluster, &estimates);
        let days = (is_usable && self.by_hour)
            .then(|| hours::refine(leaders, &mut estimates, window, &self.known_hours));
        let groups = is_usable.then(|| reads::count(client, cluster, &logs, &estimates));
        (self.progress)(None);
        tracing::info!(lookups = ?leaders.count, "read the logs' history");

        warn_of_unknowns(cluster, &estimates, is_usable);
        let Some(groups) = groups else { return };
        for (topic, day) in cluster.topics.iter_mut().zip(days.into_iter().flatten()) {
            topic.clients.writes_by_hour = day;
        }
        let sampled = reads::sampled_multiples(cluster);
        for (partition, estimate) in cluster.partitions.iter_mut().zip(estimates) {
            give(partition, estimate.ok());
        }
        let reads = reads::give(cluster, groups, sampled);
        cluster.rate_source =
            Some(RateSource::History { window_seconds: self.window.as_secs(), reads });
        if reads == Some(ReadsFrom::Groups) {
            cluster.warnings.retain(|warning| !warning.is_about_unknown_reads());
        }
    }
}

fn give(partition: &mut Partition, estimate: Option<Estimate>) {
    let Some(estimate) = estimate else { return };
    partition.messages_per_sec = Some(estimate.messages.round() as u64);
    let bytes = estimate.bytes().map(|rate| rate.round() as u64);
    partition.write_bytes_per_sec = bytes.or(partition.write_bytes_per_sec);
}

fn is_usable(cluster: &Cluster, estimates: &[Result<Estimate, Unknown>]) -> bool {
    let rates = estimates.iter().map(|estimate| estimate.as_ref().ok()?.bytes());
    let sizes = cluster.partitions.iter().map(|partition| partition.size_bytes.unwrap_or(0) as f64);
    let known: f64 =
        rates.clone().zip(sizes.clone()).filter_map(|(rate, size)| rate.and(Some(size))).sum();
    rates.flatten().any(|rate| rate > 0.0) && known >= MIN_COVERAGE * sizes.sum::<f64>()
}

fn warn_of_unknowns(
    cluster: &mut Cluster,
    estimates: &[Result<Estimate, Unknown>],
    is_usable: bool,
) {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (partition, estimate) in cluster.partitions.iter().zip(estimates) {
        let cause = match estimate {
            Ok(estimate) if estimate.bytes().is_some() => continue,
            // A sample has measured it.
            _ if partition.write_bytes_per_sec.is_some() => continue,
            // On a cluster that has just begun, that is no news.
            Err(Unknown::TooNew) if !is_usable => continue,
            Ok(_) => &Unknown::RecordSize,
            Err(cause) => cause,
        };
        topics.entry(cause).or_default().push(&cluster.topic_of(partition).name);
    }
    let warnings = topics.into_iter().map(|(cause, topics)| RateWarning::NoHistory {
        topics: list(topics.into_iter().dedup()),
        cause: cause.to_string(),
    });
    let warnings = warnings.map(Warning::Rates).collect_vec();
    cluster.warnings.extend(warnings);
}
