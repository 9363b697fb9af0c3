//! Sizes and rates with a heavy tail: most topics are quiet, and a few carry the cluster.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::cluster::{Known, RF, Shape};

/// A rough aim, so that clusters of every size are about as busy.
const WRITES_PER_BROKER: f64 = 20e6;
/// Operators add partitions to a topic long before one of them takes a broker's whole share.
const MAX_PARTITION_WRITES: f64 = 2e6;
const IDLE_SHARE: f64 = 0.25;
/// Of the logarithm of a topic's rate: one active topic in 44 is 55 times as busy as the median.
const TOPIC_SIGMA: f64 = 2.0;
/// The same among a topic's partitions, for even and for skewed keys.
const PARTITION_SIGMAS: [f64; 3] = [0.05, 0.05, 0.8];
const RETENTION_HOURS: [f64; 5] = [2.0, 12.0, 24.0, 72.0, 168.0];
const CONSUMER_GROUPS: [f64; 7] = [0.0, 1.0, 1.0, 1.0, 2.0, 4.0, 12.0];

#[derive(Clone, Serialize, Deserialize)]
pub struct Load {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    write_bytes_per_sec: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    read_bytes_per_sec: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    messages_per_sec: Option<u64>,
}

impl Load {
    /// Disk, writes led, bytes in, bytes out and messages.
    pub fn on_replica(&self, leads: bool) -> [u64; 5] {
        let [size, writes, reads, messages] = [
            self.size_bytes,
            self.write_bytes_per_sec,
            self.read_bytes_per_sec,
            self.messages_per_sec,
        ]
        .map(Option::unwrap_or_default);
        match leads {
            true => [size, writes, writes, reads + writes * (RF as u64 - 1), messages],
            false => [size, 0, writes, 0, 0],
        }
    }
}

/// What a topic's partitions have in common.
pub struct TopicLoad {
    /// Relative to the cluster's mean partition.
    writes: f64,
    partition_sigma: f64,
    retention_seconds: f64,
    consumer_groups: f64,
    record_bytes: f64,
}

impl TopicLoad {
    pub fn draw(random: &mut Rng) -> Self {
        let is_idle = random.f64() < IDLE_SHARE;
        let writes = log_normal(random, TOPIC_SIGMA) / (1.0 - IDLE_SHARE);
        let mut pick = |choices: &[f64]| choices[random.usize(..choices.len())];
        Self {
            writes: if is_idle { 0.0 } else { writes },
            partition_sigma: pick(&PARTITION_SIGMAS),
            retention_seconds: pick(&RETENTION_HOURS) * 3600.0,
            consumer_groups: pick(&CONSUMER_GROUPS),
            // From 100 bytes to 10 kB.
            record_bytes: 10f64.powf(2.0 + 2.0 * random.f64()),
        }
    }

    pub fn partition(&self, random: &mut Rng, shape: &Shape) -> Load {
        let mean = WRITES_PER_BROKER * shape.brokers as f64 / shape.partitions as f64;
        let writes = mean * self.writes * log_normal(random, self.partition_sigma);
        let writes = writes.min(MAX_PARTITION_WRITES);
        // Even an idle partition holds some old records.
        let size = writes * self.retention_seconds + 1e6 * log_normal(random, 1.0);
        let rate = |rate: f64| (shape.known == Known::SizesAndRates).then_some(rate.ceil() as u64);
        Load {
            size_bytes: (shape.known != Known::Nothing).then_some(size as u64),
            write_bytes_per_sec: rate(writes),
            read_bytes_per_sec: rate(writes * self.consumer_groups),
            messages_per_sec: rate(writes / self.record_bytes),
        }
    }
}

/// With a mean of 1. The normal variate comes from the Box–Muller transform.
fn log_normal(random: &mut Rng, sigma: f64) -> f64 {
    let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
    let normal = radius * (std::f64::consts::TAU * random.f64()).cos();
    (sigma * normal - sigma * sigma / 2.0).exp()
}
