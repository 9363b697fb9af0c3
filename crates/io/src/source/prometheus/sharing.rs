//! Shares a topic's rate among its partitions. Kafka counts bytes for topics, never for partitions.
//!
//! Each topic takes the best evidence that it has:
//! 1. how fast each partition's end offset grew;
//! 2. each partition's writes by the timestamps in its log;
//! 3. what each broker took in lately, in equal parts for the partitions that it leads;
//! 4. equal parts.
//!
//! Say that `orders` takes 90 MB/s, and its three partitions grew by 400, 100 and 100 offsets a
//! second. They get 60, 15 and 15 MB/s, and its reads and messages are shared likewise. This is
//! wrong where records are larger in some partitions, or consumers read only some.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::targets::{Matching, leader};
use crate::{
    formats::prometheus::Series,
    model::cluster::{BrokerId, Cluster, Partition},
};

/// The regression over a constant offset may miss zero by rounding.
const FLAT_TREND: f64 = 1e-6;

#[derive(Default)]
pub struct Evidence<'a> {
    /// Offsets a second, by topic and partition number, for the topics that grew.
    trends: FxHashMap<&'a str, BTreeMap<u32, f64>>,
    /// Bytes a second in the last interval, by topic and broker.
    recent_writes: FxHashMap<&'a str, BTreeMap<BrokerId, f64>>,
    unscraped: BTreeSet<BrokerId>,
}

impl<'a> Evidence<'a> {
    pub fn new(trends: &'a [Series], recent_writes: &'a [Series], matching: &Matching) -> Self {
        let mut evidence = Self { unscraped: matching.unscraped.clone(), ..Self::default() };
        // An offset falls when its topic is made anew, and then tells nothing.
        for series in trends.iter().filter(|series| series.value > -FLAT_TREND) {
            let Ok(number) = series.label("partition").parse() else { continue };
            let trend = if series.value < FLAT_TREND { 0.0 } else { series.value };
            evidence.trends.entry(series.label("topic")).or_default().insert(number, trend);
        }
        evidence.trends.retain(|_, trends| trends.values().any(|&trend| trend > 0.0));
        for series in recent_writes.iter().filter(|series| series.value > 0.0) {
            let mut target = series.labels.clone();
            target.remove("topic");
            let Some(&id) = matching.ids.get(&target) else { continue };
            evidence
                .recent_writes
                .entry(series.label("topic"))
                .or_default()
                .insert(id, series.value);
        }
        evidence
    }

    pub fn growing_topics(&self) -> impl Iterator<Item = &'a str> {
        self.trends.keys().copied()
    }

    /// Each partition's share of its topic's rate, or `None` if its leader is not scraped.
    pub fn shares(&self, cluster: &Cluster, history: &[Option<u64>]) -> Vec<Option<f64>> {
        let mut shares = Vec::with_capacity(cluster.partitions.len());
        for partitions in cluster.partitions.chunk_by(|a, b| a.topic == b.topic) {
            let topic = cluster.topic_of(&partitions[0]).name.as_str();
            let leaders = partitions.iter().map(|p| leader(cluster, p)).collect_vec();
            let weights = (self.by_offsets(topic, partitions))
                .or_else(|| by_history(history.get(shares.len()..shares.len() + partitions.len())?))
                .or_else(|| self.by_leaders(topic, &leaders))
                .unwrap_or_else(|| vec![1.0; partitions.len()]);
            // Weights past the last leader are of partitions that the input left out.
            let is_counted = |at| leaders.get(at).is_none_or(|id| !self.unscraped.contains(id));
            let total: f64 =
                (0..weights.len()).filter(|&at| is_counted(at)).map(|at| weights[at]).sum();
            let share = |at: usize| if total > 0.0 { weights[at] / total } else { 0.0 };
            shares.extend((0..partitions.len()).map(|at| is_counted(at).then(|| share(at))));
        }
        shares
    }

    fn by_offsets(&self, topic: &str, partitions: &[Partition]) -> Option<Vec<f64>> {
        let mut trends = self.trends.get(topic)?.clone();
        let listed: Option<Vec<_>> = partitions.iter().map(|p| trends.remove(&p.number)).collect();
        Some(listed?.into_iter().chain(trends.into_values()).collect())
    }

    /// Only if the brokers that took writes are the leaders. If not, leaders have moved since.
    fn by_leaders(&self, topic: &str, leaders: &[BrokerId]) -> Option<Vec<f64>> {
        let writes = self.recent_writes.get(topic)?;
        let led = leaders.iter().counts();
        let weight = |id| match writes.get(id) {
            Some(rate) => Some(rate / led[id] as f64),
            None => self.unscraped.contains(id).then_some(0.0),
        };
        writes
            .keys()
            .all(|id| led.contains_key(id))
            .then(|| leaders.iter().map(weight).collect())?
    }
}

fn by_history(rates: &[Option<u64>]) -> Option<Vec<f64>> {
    let rates: Vec<_> =
        rates.iter().map(|rate| rate.map(|rate| rate as f64)).collect::<Option<_>>()?;
    rates.iter().any(|&rate| rate > 0.0).then_some(rates)
}
