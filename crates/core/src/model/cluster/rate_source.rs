//! Where a cluster's rates came from, and how much of it they cover.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::model::units::Fraction;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum RateSource {
    /// A percentile of each topic's rate over a window of history.
    Prometheus { url: String, window_seconds: u64, percentile: f64 },
    /// The mean over a short watch of the live cluster.
    Sample { window_seconds: u64 },
    /// Each partition's busiest usual hour within a window, by the timestamps in its log.
    History { window_seconds: u64, reads: Option<ReadsFrom> },
}

/// Logs keep no history of reads, so those are a multiple of the writes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReadsFrom {
    /// Estimated as once for each consumer group that keeps up.
    Groups,
    /// The multiple that a short sample found.
    Sample,
}

/// Worded to follow "Rates come from".
impl fmt::Display for RateSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |seconds| humantime::format_duration(Duration::from_secs(seconds));
        match *self {
            Self::Prometheus { ref url, window_seconds, percentile } => {
                write!(
                    f,
                    "Prometheus at {url}, percentile {percentile} of {}",
                    time(window_seconds)
                )
            }
            Self::Sample { window_seconds } => write!(f, "a sample of {}", time(window_seconds)),
            Self::History { window_seconds, reads } => {
                let reads = match reads {
                    None => "",
                    Some(ReadsFrom::Groups) => ", with reads estimated from the consumer groups",
                    Some(ReadsFrom::Sample) => ", with reads estimated from a sample",
                };
                write!(
                    f,
                    "the logs' timestamps over up to {}{reads}",
                    crate::text::duration(window_seconds)
                )
            }
        }
    }
}

impl Cluster {
    /// The share of the stored bytes that lie in partitions with a known write rate. Without sizes
    /// it is the share of the partitions. `None` if no write rate is known.
    pub fn rate_coverage(&self) -> Option<Fraction> {
        if !self.has_write_rates() {
            return None;
        }
        let sizes = self.sizes().filter(|sizes| sizes.iter().any(|&size| size > 0));
        let (mut known, mut all) = (0, 0);
        for (index, partition) in self.partitions.iter().enumerate() {
            let weight = sizes.as_ref().map_or(1, |sizes| sizes[index]);
            all += weight;
            known += partition.write_bytes_per_sec.map_or(0, |_| weight);
        }
        Some(Fraction(known as f64 / all as f64))
    }
}
