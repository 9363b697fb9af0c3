//! Asks what each log holds, and then watches for a few seconds what is added to it.

use std::{
    cmp::Reverse,
    collections::HashMap,
    thread,
    time::{Duration, Instant},
};

use itertools::Itertools;

use super::{
    MINUTE, RECENT, Window,
    estimate::{Log, Unknown},
    lookups::{Leader, Leaders, PER_REQUEST},
};
use crate::{
    kafka::{Configs, Found, Scope, Wanted},
    model::cluster::Topic,
};

/// Long enough for a consumer group's next commit, and for most producers' next batch.
const WATCH: Duration = Duration::from_secs(3);
/// Cleaning hides what a log gained. With the watch in parts, it spoils only one of them.
const WATCH_PARTS: u32 = 3;
/// A timestamp this far from the present is a wrong clock's.
const CLOCK_TOLERANCE: i64 = 15 * MINUTE;
const LOCAL_RETENTION: [&str; 2] = ["local.retention.ms", "local.retention.bytes"];

type Logs = Vec<(usize, Result<Log, Unknown>)>;

/// By partition.
pub fn read(leaders: Leaders, window: Window) -> Vec<Result<Log, Unknown>> {
    let cluster = leaders.cluster;
    let local_times = local_times(leaders);
    // Without its settings, a topic may be compacted or tiered.
    let has_settings =
        |&index: &usize| cluster.topic_of(&cluster.partitions[index]).retention.ms.is_some();
    let unasked =
        |index| Err(if has_settings(&index) { Unknown::Offline } else { Unknown::NoSettings });
    let mut all = (0..cluster.partitions.len()).map(unasked).collect_vec();
    let largest_first = (0..all.len())
        .filter(has_settings)
        .sorted_by_key(|&index| Reverse(cluster.partitions[index].size_bytes));
    let asked = leaders.each(largest_first, |leader, partitions| {
        let mut logs: Logs = partitions.iter().map(|&index| (index, Ok(Log::default()))).collect();
        let (sizes, began) = (sizes(leader, &mut logs), Instant::now());
        for some in logs.chunks_mut(PER_REQUEST) {
            search(leader, some, window, &local_times);
        }
        // A log that has just begun gets no rate in any case.
        if logs.iter().flat_map(|own| &own.1).any(|log| log.is_old_enough(window)) {
            watch(leader, &mut logs, sizes, began, window);
        }
        logs
    });
    asked.into_iter().for_each(|(index, log)| all[index] = log);
    all
}

/// Asks each log that is still known what `question` gives, and hands the answer to `note`.
fn ask(
    leader: &mut Leader,
    logs: &mut [(usize, Result<Log, Unknown>)],
    question: impl Fn(&Topic, &Log) -> Option<Wanted>,
    mut note: impl FnMut(usize, &mut Log, Option<Found>),
) {
    let cluster = leader.all.cluster;
    let wanted = |(index, log): &(usize, Result<Log, Unknown>)| {
        question(cluster.topic_of(&cluster.partitions[*index]), log.as_ref().ok()?)
    };
    let mut asked = logs.iter_mut().filter_map(|own| Some((wanted(own)?, own))).collect_vec();
    for some in asked.chunks_mut(PER_REQUEST) {
        let answers = leader.ask(&some.iter().map(|(wanted, own)| (own.0, *wanted)).collect_vec());
        for ((_, (index, log)), answer) in some.iter_mut().zip(answers) {
            match (&mut *log, answer) {
                (Ok(log), Ok(found)) => note(*index, log, found),
                (_, answer) => answer.err().into_iter().for_each(|cause| *log = Err(cause)),
            }
        }
    }
}

fn offset(found: Option<Found>) -> u64 {
    found.map_or(0, |found| found.offset)
}

/// A log's size, with its end offset just before and just after that was read.
#[derive(Clone, Copy)]
struct Measured {
    bytes: Option<u64>,
    ends: [u64; 2],
}

fn sizes(leader: &mut Leader, logs: &mut Logs) -> HashMap<usize, Measured> {
    let (Leaders { client, cluster, .. }, mut all) = (leader.all, HashMap::new());
    let question = |_: &Topic, _: &Log| Some(Wanted::End);
    ask(leader, logs, question, |index, _, end| {
        _ = all.insert(index, Measured { bytes: None, ends: [offset(end); 2] })
    });
    for dir in client.broker_log_dirs(leader.id, Scope::All).unwrap_or_default() {
        for (topic, log) in
            dir.topics.iter().flat_map(|(topic, logs)| logs.iter().map(move |log| (topic, log)))
        {
            let index = cluster.partition_index(topic, log.number).filter(|_| !log.future);
            index
                .and_then(|index| all.get_mut(&index))
                .into_iter()
                .for_each(|own| own.bytes = Some(log.bytes));
        }
    }
    ask(leader, logs, question, |index, _, end| {
        all.get_mut(&index).into_iter().for_each(|own| own.ends[1] = offset(end))
    });
    for (index, log) in logs {
        if let (Ok(log), Some(own)) = (log, all.get(index))
            && log.size.is_none()
        {
            (log.size, log.end) = (own.bytes, own.ends[1]);
        }
    }
    all
}

fn search(
    leader: &mut Leader,
    logs: &mut [(usize, Result<Log, Unknown>)],
    window: Window,
    local_times: &HashMap<&str, i64>,
) {
    let cluster = leader.all.cluster;
    ask(leader, logs, |_, _| Some(Wanted::Start), |_, log, found| log.start = offset(found));
    ask(
        leader,
        logs,
        |topic, _| topic.tiered.then_some(Wanted::LocalStart),
        |index, log, found| {
            // A time from before the local part of the log would send the broker to remote storage.
            if offset(found) > log.start {
                let kept =
                    local_times.get(cluster.topic_of(&cluster.partitions[index]).name.as_str());
                (log.start, log.searchable_since) =
                    (offset(found), kept.map_or(i64::MAX, |kept| window.now - kept + kept / 10));
            }
        },
    );
    for (_, log) in logs
        .iter_mut()
        .filter(|own| own.1.as_ref().is_ok_and(|log| log.searchable_since > window.now))
    {
        *log = Err(Unknown::Remote);
    }
    let since = |log: &Log, time: i64| {
        (log.end > log.start).then_some(Wanted::Since(time.max(log.searchable_since)))
    };
    let begins_before = |log: &Log, time| log.oldest.is_some_and(|oldest| oldest.timestamp < time);
    ask(
        leader,
        logs,
        |_, log| since(log, 0),
        |_, log, found| (log.oldest, log.first) = (found, found),
    );
    let first = |_: &Topic, log: &Log| {
        since(log, window.start).filter(|_| begins_before(log, window.start))
    };
    ask(leader, logs, first, |_, log, found| log.first = found);
    let ahead = |_: &Topic, log: &Log| {
        since(log, window.now + CLOCK_TOLERANCE).filter(|_| log.first.is_some())
    };
    ask(leader, logs, ahead, |_, log, found| log.has_wrong_clock = found.is_some());
}

/// What is written now shows whether the timestamps are right, and how large new records are.
fn watch(
    leader: &mut Leader,
    logs: &mut Logs,
    before: HashMap<usize, Measured>,
    began: Instant,
    window: Window,
) {
    let cluster = leader.all.cluster;
    let lacks_size = |(index, log): &(usize, Result<Log, Unknown>)| {
        let topic = cluster.topic_of(&cluster.partitions[*index]);
        log.as_ref().is_ok_and(|log| {
            log.first.is_some() && !matches!(log.stored_record(topic, window), Some((_, true)))
        })
    };
    let (parts, mut readings) =
        (if logs.iter().any(lacks_size) { WATCH_PARTS } else { 1 }, vec![before]);
    let mut last = began;
    for _ in 0..parts {
        thread::sleep((WATCH / parts).saturating_sub(last.elapsed()));
        last = Instant::now();
        readings.push(sizes(leader, logs));
    }
    let seconds = began.elapsed().as_secs_f64();
    for (index, log) in logs.iter_mut() {
        let own: Option<Vec<_>> =
            readings.iter().map(|reading| reading.get(index).copied()).collect();
        let (Ok(log), Some(own)) = (log, own) else { continue };
        log.present_rate =
            own[own.len() - 1].ends[1].saturating_sub(own[0].ends[1]) as f64 / seconds;
        log.added = typical_gain(&own);
    }
    let since = |log: &Log, age: i64| {
        (log.present_rate > 0.0)
            .then_some(Wanted::Since((window.now - age).max(log.searchable_since)))
    };
    ask(
        leader,
        logs,
        |_, log| since(log, CLOCK_TOLERANCE),
        |_, log, found| log.has_wrong_clock |= found.is_none(),
    );
    let is_older =
        |log: &Log| log.oldest.is_some_and(|oldest| oldest.timestamp < window.now - RECENT);
    let recent = |topic: &Topic, log: &Log| {
        since(log, RECENT).filter(|_| is_older(log) && !topic.retention.compacted)
    };
    ask(leader, logs, recent, |_, log, found| log.recent = found);
}

/// The bytes and records that a log gained between two readings, for the median size of a record.
fn typical_gain(readings: &[Measured]) -> Option<(u64, u64)> {
    let gains = readings.iter().tuple_windows().filter_map(|(before, after)| {
        let added = after.ends[1].saturating_sub(before.ends[1]);
        // Records that arrived while a size was being read may or may not be in it.
        let in_doubt: u64 =
            [before, after].iter().map(|own| own.ends[1].abs_diff(own.ends[0])).sum();
        let grown = after.bytes?.checked_sub(before.bytes?)?;
        (grown > 0 && added > 10 * in_doubt).then_some((grown, added))
    });
    let gains = gains.sorted_by_key(|(bytes, records)| bytes / records).collect_vec();
    gains.get(gains.len() / 2).copied()
}

/// For the tiered topics that keep their records on the brokers for a known time, that time.
fn local_times(Leaders { client, cluster, .. }: Leaders<'_>) -> HashMap<&str, i64> {
    let tiered = cluster.topics.iter().filter(|topic| topic.tiered).collect_vec();
    let names = tiered.iter().map(|topic| topic.name.as_str()).collect_vec();
    let answers = client.topic_configs(&names, &LOCAL_RETENTION).unwrap_or_default();
    let kept = |topic: &Topic, configs: Configs| {
        let [time, bytes] =
            LOCAL_RETENTION.map(|key| configs.get(key)?.value.as_ref()?.parse::<i64>().ok());
        // -2 stands for the topic's whole retention.
        let [time, bytes] = [(time, topic.retention.ms), (bytes, topic.retention.bytes)]
            .map(|(own, whole)| if own == Some(-2) { whole } else { own });
        time.filter(|&time| time > 0 && bytes == Some(-1))
    };
    let each = tiered.into_iter().zip(answers);
    each.filter_map(|(topic, configs)| Some((topic.name.as_str(), kept(topic, configs.ok()?)?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleaning_during_the_watch_does_not_shrink_a_record() {
        let gain = |sizes: [u64; 4]| {
            let readings = (0..)
                .zip(sizes)
                .map(|(at, bytes)| Measured { bytes: Some(bytes), ends: [10 * at; 2] });
            typical_gain(&readings.collect_vec())
        };
        assert_eq!(gain([5000, 6000, 4500, 5500]), Some((1000, 10)));
        assert_eq!(gain([5000, 5100, 6100, 7100]), Some((1000, 10)));
        assert_eq!(gain([5000, 4000, 3000, 3000]), None);
    }
}
