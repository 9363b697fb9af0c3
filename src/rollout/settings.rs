//! The operator's inputs to the batches and the throttle advice.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::units::BytesPerSec;

const RUNNING: &str = "Running the plan";

/// Below this Kafka's throttle is erratic, and at 0 a move never ends.
const MIN_RATE: u64 = 1_000;
/// Kafka takes the rate as a signed 64-bit number; no network comes near this.
const MAX_RATE: u64 = 1_000_000_000_000;

#[derive(Clone, Debug, Default, clap::Args, Serialize, JsonSchema)]
#[schemars(rename = "RolloutSettings")]
#[group(id = "rollout")]
pub struct Settings {
    /// Work out the durations for this replication throttle, such as 50MB/s
    #[arg(long, value_name = "RATE", value_parser = Settings::parse_rate, help_heading = RUNNING)]
    pub throttle: Option<BytesPerSec>,
    /// What one broker's network or disk can carry, whichever is less, such as 10Gbit/s
    #[arg(long, value_name = "RATE", value_parser = Settings::parse_rate, help_heading = RUNNING)]
    pub bandwidth: Option<BytesPerSec>,
    /// Find the throttle that finishes within this time, such as 6h
    #[arg(long, value_name = "DURATION", value_parser = Settings::parse_deadline, help_heading = RUNNING)]
    #[serde(rename = "deadline_seconds")]
    pub deadline: Option<u64>,
    /// What producers write to the whole cluster at its busiest, before replication, such as 200MB/s
    #[arg(long, value_name = "RATE", help_heading = RUNNING)]
    pub write_rate: Option<BytesPerSec>,
    /// The most new replicas that one broker receives in one batch [default: 10]
    #[arg(long, value_name = "N", value_parser = Settings::parse_batch_size, help_heading = RUNNING)]
    pub batch_size: Option<u32>,
}

impl Settings {
    pub fn copies_per_broker(&self) -> u32 {
        self.batch_size.unwrap_or(10)
    }

    /// Reads a throttle or a bandwidth.
    pub fn parse_rate(text: &str) -> Result<BytesPerSec, String> {
        let rate: BytesPerSec = text.parse()?;
        if !(MIN_RATE..=MAX_RATE).contains(&rate.0) {
            return Err("expected a rate from 1kB/s to 1TB/s; a bare number is bytes".into());
        }
        Ok(rate)
    }

    pub fn parse_batch_size(text: &str) -> Result<u32, String> {
        let size = text.parse().ok().filter(|size| (1..=10_000).contains(size));
        size.ok_or("expected a whole number from 1 to 10000".into())
    }

    /// Reads a deadline as seconds.
    pub fn parse_deadline(text: &str) -> Result<u64, String> {
        match humantime::parse_duration(text).map(|duration| duration.as_secs()) {
            Ok(seconds) if seconds > 0 => Ok(seconds),
            _ => Err("expected a duration such as 90m or 6h".into()),
        }
    }
}
