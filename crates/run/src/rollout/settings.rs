//! The operator's inputs to the batches and the throttle advice.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::units::BytesPerSec;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[schemars(rename = "RolloutSettings")]
pub struct Settings {
    /// The replication throttle to work out the durations for.
    pub throttle: Option<BytesPerSec>,
    /// The same for moves between a broker's log directories.
    pub log_dir_throttle: Option<BytesPerSec>,
    /// What a broker's network or disk can carry, where its own capacity is unknown.
    pub bandwidth: Option<BytesPerSec>,
    /// The time within which the plan should finish.
    #[serde(rename = "deadline_seconds")]
    pub deadline: Option<u64>,
    /// What producers write to the whole cluster at its busiest, before replication.
    pub write_rate: Option<BytesPerSec>,
    /// The most new replicas that one broker receives at once.
    pub batch_size: Option<u32>,
    /// The longest that a batch may be predicted to take, a single larger partition aside.
    #[serde(rename = "batch_time_seconds")]
    pub batch_time: Option<u64>,
}

impl Settings {
    pub fn copies_per_broker(&self) -> u32 {
        self.batch_size.unwrap_or(10)
    }

    pub fn parse_batch_size(text: &str) -> Result<u32, String> {
        let size = text.parse().ok().filter(|size| (1..=10_000).contains(size));
        size.ok_or("expected a whole number from 1 to 10000".into())
    }

    /// Reads a deadline or a batch time as seconds.
    pub fn parse_deadline(text: &str) -> Result<u64, String> {
        match humantime::parse_duration(text).map(|duration| duration.as_secs()) {
            Ok(seconds) if seconds > 0 => Ok(seconds),
            _ => Err("expected a duration such as 90m or 6h".into()),
        }
    }
}
