//! The flags for batches and throttle advice.

use crate::{model::units::BytesPerSec, rollout::Settings};

pub const HEADING: &str = "Running the plan";

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct RolloutFlags {
    /// Work out the durations for this replication throttle, such as 50MB/s
    #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit, help_heading = HEADING)]
    throttle: Option<BytesPerSec>,
    /// The same for moves between a broker's log directories [default: 50MB/s]
    #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit, help_heading = HEADING)]
    log_dir_throttle: Option<BytesPerSec>,
    /// What one broker's network or disk can carry, whichever is less, such as 10Gbit/s
    #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit, help_heading = HEADING)]
    bandwidth: Option<BytesPerSec>,
    /// Find the throttle that finishes within this time, such as 6h
    #[arg(long, value_name = "DURATION", value_parser = Settings::parse_deadline, help_heading = HEADING)]
    deadline: Option<u64>,
    /// What producers write to the whole cluster at its busiest, before replication, such as 200MB/s
    #[arg(long, value_name = "RATE", help_heading = HEADING)]
    write_rate: Option<BytesPerSec>,
    /// The most new replicas that one broker receives at once [default: 10]
    #[arg(long, value_name = "N", value_parser = Settings::parse_batch_size, help_heading = HEADING)]
    batch_size: Option<u32>,
    /// Keep each batch within this time, such as 2h, unless a single partition takes longer
    #[arg(long, value_name = "DURATION", value_parser = Settings::parse_deadline, help_heading = HEADING)]
    batch_time: Option<u64>,
}

impl From<RolloutFlags> for Settings {
    fn from(flags: RolloutFlags) -> Self {
        let RolloutFlags {
            throttle,
            log_dir_throttle,
            bandwidth,
            deadline,
            write_rate,
            batch_size,
            batch_time,
        } = flags;
        Self { throttle, log_dir_throttle, bandwidth, deadline, write_rate, batch_size, batch_time }
    }
}
