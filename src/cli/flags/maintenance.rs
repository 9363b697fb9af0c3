//! The flags that `can-stop` and `restart-order` share.

use anyhow::Result;

use super::request::{FlagSet, RequestFlags, fan_out, follower_fetch, one, policy, under};
use crate::{app, report};

const HEADING: &str = "What must hold";

#[derive(Debug, clap::Args)]
pub struct MaintenanceFlags {
    #[command(flatten)]
    request: RequestFlags<Stopping>,
    /// The min ISR of topics whose own is unknown
    #[arg(long, value_name = "N", value_parser = report::Settings::parse_min_isr, help_heading = HEADING)]
    assume_min_isr: Option<u32>,
}

#[derive(Debug)]
struct Stopping;

impl FlagSet for Stopping {
    #[rustfmt::skip]
    fn flags() -> Vec<clap::Arg> {
        under(HEADING, [
            one("bandwidth", "RATE", "Network capacity of each broker whose own is unknown, such as 10Gbit/s"),
            follower_fetch(),
            fan_out(),
            one("zone-pattern", "REGEX", "The first group picks the zone out of a rack label"),
            policy("Allow for the pools, leader racks and frozen topics in this file"),
        ])
    }
}

impl MaintenanceFlags {
    pub fn into_options(self) -> Result<app::Options> {
        let report = report::Settings { assume_min_isr: self.assume_min_isr, ..Default::default() };
        Ok(app::Options { request: self.request.read()?, report, ..Default::default() })
    }
}
