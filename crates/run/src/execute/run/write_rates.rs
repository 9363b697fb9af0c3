//! Measures each partition's write rate from the growth of its log between a run's readings.

use std::{collections::BTreeMap, time::Duration};

use crate::model::{cluster::Cluster, growth::Growth};

/// The least time between two readings that gives a fair rate.
pub const SHORTEST_INTERVAL: Duration = Duration::from_secs(3);
/// How much the past weighs against the newest interval.
const MEMORY: Duration = Duration::from_secs(30);
/// A log that shrinks in this many intervals in a row gets its topic's mean rate.
const MOST_INTERVALS: u32 = 3;

#[derive(Default)]
pub struct WriteRates {
    /// By topic and partition number, since positions change when topics come and go.
    logs: BTreeMap<String, Vec<Growth>>,
    read_at: Option<Duration>,
    intervals: u32,
}

impl WriteRates {
    pub fn observe(&mut self, cluster: &Cluster, read_at: Duration) {
        if self.read_at.is_some_and(|earlier| read_at - earlier < SHORTEST_INTERVAL) {
            return;
        }
        self.intervals += u32::from(self.read_at.replace(read_at).is_some());
        let mut earlier = std::mem::take(&mut self.logs);
        for partitions in cluster.partitions.chunk_by(|a, b| a.topic == b.topic) {
            let name = &cluster.topic_of(&partitions[0]).name;
            let mut logs = earlier.remove(name).unwrap_or_default();
            logs.resize(partitions[partitions.len() - 1].number as usize + 1, Growth::default());
            // The largest replica's size does not depend on which broker leads, or answers.
            for (number, size) in partitions.iter().filter_map(|p| Some((p.number, p.size_bytes?)))
            {
                logs[number as usize].fade_to(MEMORY);
                logs[number as usize].observe(size, read_at);
            }
            self.logs.insert(name.clone(), logs);
        }
    }

    pub fn has_watched_enough(&self) -> bool {
        self.intervals >= MOST_INTERVALS
    }

    /// By partition of `cluster`. `None` until there have been enough readings.
    pub fn of(&self, cluster: &Cluster) -> Option<Vec<u64>> {
        let only_shrank = |log: &Growth| log.size().is_some() && log.rate().is_none();
        if !self.has_watched_enough() && self.logs.values().flatten().any(only_shrank) {
            return None;
        }
        cluster.estimated(|partition| {
            let logs = self.logs.get(&cluster.topic_of(partition).name)?;
            logs.get(partition.number as usize)?.rate().map(|rate| rate as u64)
        })
    }
}
