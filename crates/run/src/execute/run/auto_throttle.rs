//! `--throttle auto`: raises the rate in small steps while the cluster keeps up, and halves it when
//! replicas that the plan is not copying fall out of sync. It stays clear of the live writes.

use std::time::Duration;

use crate::{
    execute::bandwidth::Usage,
    formats::rollout::Record,
    model::cluster::Cluster,
    rollout::rate::{MARGIN, MIN_ADVISED},
};

/// Kafka averages a throttle over 11 s, so a change needs longer than that to show its effect.
const SETTLING_TIME: Duration = Duration::from_secs(15);
const RAISE: f64 = 1.25;
/// Unless the busiest broker uses this share of the throttle, something else is the limit.
const MIN_USE: f64 = 0.5;

pub struct AutoThrottle {
    pub rate: u64,
    floor: u64,
    ceiling: u64,
    /// The fewest lagging replicas seen. Those were not caused by the copying.
    lagging_anyway: usize,
    changed_at: Duration,
}

impl AutoThrottle {
    pub fn new(record: &Record, now: Duration) -> Self {
        let planned = record.throttle_bytes_per_sec.map_or(MIN_ADVISED, |rate| rate.0);
        let floor = match record.floor_bytes_per_sec {
            Some(floor) => ((floor.0 as f64 * MARGIN) as u64).max(MIN_ADVISED),
            // An older bundle records its writes but not their floor, which its own rate is above.
            None if record.write_bytes_per_sec.is_some() => planned,
            None => MIN_ADVISED.min(planned),
        };
        let ceiling = record.ceiling_bytes_per_sec.map_or(planned, |rate| rate.0).max(floor);
        let rate = planned.clamp(floor, ceiling);
        Self { rate, floor, ceiling, lagging_anyway: usize::MAX, changed_at: now }
    }

    /// Rises at once to leave room beside these live writes, as far as the ceiling allows. Returns
    /// whether the rate changed.
    pub fn make_room_for(&mut self, writes: u64) -> bool {
        let is_crowded = writes as f64 * MARGIN > self.rate as f64 && self.rate < self.ceiling;
        if is_crowded {
            self.rate = writes.saturating_mul(2).min(self.ceiling);
        }
        is_crowded
    }

    pub fn adjust(&mut self, cluster: &Cluster, usage: Usage, now: Duration) {
        let lagging = lagging_replicas(cluster);
        self.lagging_anyway = self.lagging_anyway.min(lagging);
        let rate = if lagging > self.lagging_anyway {
            self.rate / 2
        } else if usage.total as f64 >= self.rate as f64 * MIN_USE {
            (self.rate as f64 * RAISE) as u64
        } else {
            self.rate
        };
        let rate = rate.max((usage.writes as f64 * MARGIN) as u64).clamp(self.floor, self.ceiling);
        if rate != self.rate && now - self.changed_at >= SETTLING_TIME {
            (self.rate, self.changed_at) = (rate, now);
        }
    }
}

/// Replicas on running brokers that are out of sync, other than those being added.
fn lagging_replicas(cluster: &Cluster) -> usize {
    let each = cluster.partitions.iter().map(|partition| {
        let is_new =
            |id| partition.moving.as_ref().is_some_and(|moving| moving.adding.contains(id));
        let is_up = |&id| cluster.is_up(id);
        let replicas = partition.replicas.iter();
        replicas.filter(|&id| partition.is_lagging(*id) && !is_new(id) && is_up(id)).count()
    });
    each.sum()
}
