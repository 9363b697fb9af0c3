//! Counts each hour's messages in the busiest partitions, for the topics' daily patterns and peaks.
//!
//! That takes a look-up an hour, so each broker answers for only some partitions: first each topic's
//! busiest, from the busiest topic down. The topic's other partitions are taken to have its pattern.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use parking_lot::Mutex;

use super::{
    HOUR, Window,
    estimate::{Estimate, Unknown},
    lookups::{Leader, Leaders, PER_REQUEST},
};
use crate::{
    kafka::Wanted,
    model::{
        cluster::{Cluster, Day, HOURS},
        day::{self, ByHour},
    },
};

/// For each broker: a week of about 120 partitions.
const MAX_LOOKUPS: usize = 20_000;
const MIN_HOURS: usize = 3;

/// The offset at which each hour begins, by its time.
type Edges = BTreeMap<i64, u64>;

/// By topic and partition number. The past does not change, so a later reading asks only for new hours.
#[derive(Default)]
pub struct Known(HashMap<(String, u32), Edges>);

/// Replaces the estimates' mean rates with their peaks, and returns each topic's pattern.
pub fn refine(
    leaders: Leaders,
    estimates: &mut [Result<Estimate, Unknown>],
    window: Window,
    known: &Mutex<Known>,
) -> Vec<Option<Box<Day>>> {
    let (cluster, mut known) = (leaders.cluster, known.lock());
    let key = |index: usize| {
        let partition = &cluster.partitions[index];
        (cluster.topic_of(partition).name.clone(), partition.number)
    };
    let known_now = &known.0;
    let counted = leaders.each(by_priority(cluster, estimates), |leader, partitions| {
        let (mut left, mut chosen) = (MAX_LOOKUPS, Vec::new());
        for &index in partitions {
            let Ok(estimate @ Estimate { since: Some(since), .. }) = estimates[index] else {
                continue;
            };
            let hours = (since + HOUR - 1) / HOUR..window.now / HOUR + 1;
            let Some(rest) = left.checked_sub(hours.clone().count()) else { break };
            // A topic that was made anew has lower offsets, or no record from those hours.
            let edges = known_now
                .get(&key(index))
                .filter(|edges| edges.values().all(|&offset| offset <= estimate.end));
            let edges = edges
                .iter()
                .flat_map(|edges| edges.range(since..))
                .map(|(&time, &offset)| (time, offset));
            chosen.push(Counted {
                index,
                first_hour: hours.start,
                end: estimate.end,
                edges: edges.collect(),
            });
            left = rest;
        }
        count(leader, &mut chosen, window);
        chosen
    });
    let usual: BTreeMap<_, _> =
        counted.iter().filter_map(|own| Some((own.index, Usual::of(&own.edges)?))).collect();
    // The last hour's edge can still move, if no record has come since it.
    let settled = |own: Counted| {
        (key(own.index), own.edges.into_iter().filter(|edge| edge.1 < own.end).collect())
    };
    known.0 = counted.into_iter().map(settled).collect();

    let mut first = 0;
    let topics = cluster.partitions.chunk_by(|a, b| a.topic == b.topic).map(|partitions| {
        let indexes = first..first + partitions.len();
        first = indexes.end;
        let counted =
            usual.range(indexes.clone()).map(|(index, usual)| (index - indexes.start, usual));
        refine_topic(&mut estimates[indexes.clone()], &counted.collect_vec())
    });
    topics.collect()
}

fn by_priority(cluster: &Cluster, estimates: &[Result<Estimate, Unknown>]) -> Vec<usize> {
    let rate = |index: usize| {
        estimates[index]
            .as_ref()
            .ok()
            .filter(|own| own.since.is_some())?
            .bytes()
            .filter(|&rate| rate > 0.0)
    };
    let active = (0..estimates.len()).filter_map(|index| Some((index, rate(index)?))).collect_vec();
    let mut ranked = Vec::new();
    for topic in
        active.chunk_by(|a, b| cluster.partitions[a.0].topic == cluster.partitions[b.0].topic)
    {
        let (all, busiest) = (
            topic.iter().map(|own| own.1).sum::<f64>(),
            topic.iter().position_max_by(|a, b| a.1.total_cmp(&b.1)),
        );
        let rank = |(at, &(index, own)): (usize, &(usize, f64))| {
            if Some(at) == busiest { (true, all, index) } else { (false, own, index) }
        };
        ranked.extend(topic.iter().enumerate().map(rank));
    }
    ranked.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
    ranked.into_iter().map(|own| own.2).collect()
}

struct Counted {
    index: usize,
    /// In hours since 1970.
    first_hour: i64,
    end: u64,
    edges: Edges,
}

/// The newest hour first, so that a broker that is too slow leaves fewer days and no holes.
fn count(leader: &mut Leader, chosen: &mut [Counted], window: Window) {
    for hour in (window.start / HOUR..=window.now / HOUR).rev() {
        let time = hour * HOUR;
        let mut lacking = chosen
            .iter_mut()
            .filter(|own| own.first_hour <= hour && !own.edges.contains_key(&time))
            .collect_vec();
        for some in lacking.chunks_mut(PER_REQUEST) {
            let answers =
                leader.ask(&some.iter().map(|own| (own.index, Wanted::Since(time))).collect_vec());
            for (own, answer) in some.iter_mut().zip(answers) {
                own.edges.extend(
                    answer.map(|found| (time, found.map_or(own.end, |found| found.offset))),
                );
            }
        }
    }
}

/// A partition's messages a second.
struct Usual {
    peak: f64,
    /// `None` unless every hour of the day has been counted.
    day: Option<ByHour>,
}

impl Usual {
    fn of(edges: &Edges) -> Option<Self> {
        let hours = edges.iter().tuple_windows().filter(|(start, end)| end.0 - start.0 == HOUR);
        let rates = hours.map(|(start, end)| {
            ((start.0 / HOUR) as usize % HOURS, end.1.saturating_sub(*start.1) as f64 / 3600.0)
        });
        let by_hour = rates.into_group_map();
        if by_hour.len() < HOURS {
            let all = by_hour.into_values().flatten().collect_vec();
            return (all.len() >= MIN_HOURS).then(|| Self { peak: high(&all), day: None });
        }
        let day = std::array::from_fn(|hour| high(&by_hour[&hour]));
        Some(Self { peak: day::busiest(&day).1, day: Some(day) })
    }
}

/// The second highest of three or more, since what happened once, such as a back-fill, is not usual.
fn high(rates: &[f64]) -> f64 {
    let highest_first = rates.iter().copied().sorted_by(|a, b| b.total_cmp(a));
    highest_first.clone().nth(usize::from(rates.len() >= 3)).unwrap_or(0.0)
}

/// `counted` has positions in the topic's `estimates`.
fn refine_topic(
    estimates: &mut [Result<Estimate, Unknown>],
    counted: &[(usize, &Usual)],
) -> Option<Box<Day>> {
    let ratios = counted
        .iter()
        .filter_map(|&(at, usual)| Some(usual.peak / estimates[at].as_ref().ok()?.mean));
    let ratios = ratios.sorted_by(f64::total_cmp).collect_vec();
    let peak_over_mean = *ratios.get(ratios.len() / 2)?;
    let (mut surging, mut all) = (0.0, 0.0);
    for (at, estimate) in estimates.iter_mut().enumerate() {
        let Ok(estimate) = estimate else { continue };
        let own =
            counted.binary_search_by_key(&at, |own| own.0).ok().map(|found| counted[found].1.peak);
        let is_surging = estimate.set_usual(own.unwrap_or(estimate.mean * peak_over_mean));
        surging += if is_surging { estimate.messages } else { 0.0 };
        all += estimate.messages;
    }
    let days = counted.iter().filter_map(|own| own.1.day);
    let day = days.reduce(|a, b| std::array::from_fn(|hour| a[hour] + b[hour]))?;
    // A topic that has left its pattern may be as busy at any hour.
    Day::of(day, day::busiest(&day).1).filter(|_| 2.0 * surging < all)
}
