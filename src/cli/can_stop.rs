//! `rackplan can-stop`.

use std::time::Duration;

use anyhow::Result;

use super::{
    Exit, diagnose,
    flags::{format::Print, maintenance::MaintenanceFlags, source::SourceFlags, text::TextFlags},
    output,
};
use crate::{
    app::{self, Stop},
    model::{cluster::BrokerId, request::Ranged},
    report::{CanStopReport, render::Format},
    text::{duration, one_line},
};

const EXAMPLES: &str = "\
Examples:
  rackplan can-stop --bootstrap-server localhost:9092 --broker 3,4
  rackplan can-stop --bootstrap-server localhost:9092 --rack az-a --wait 10m

It exits 0 for yes and 3 for no. A live yes must first hold for about 45 s.";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// The brokers or controllers that are to stop together, as in 3,7-9
    #[arg(long, value_name = "IDS", value_delimiter = ',', required_unless_present = "rack")]
    broker: Vec<Ranged<BrokerId>>,
    /// Every broker of this rack
    #[arg(long, value_name = "RACK")]
    rack: Vec<String>,
    /// While the answer is no, ask again for up to this long, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Print,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    maintenance: MaintenanceFlags,
}

pub fn run(args: Args) -> Result<Exit> {
    let options = args.maintenance.into_options()?;
    let (brokers, wait) = (Ranged::flatten(args.broker), args.wait.unwrap_or_default());
    let asked = Stop { brokers, racks: args.rack, wait };
    let mut last_said = None;
    let progress = |report: &CanStopReport, left: Duration| {
        let blocker = report.blockers.first().map(ToString::to_string);
        if last_said.replace(blocker.clone()).as_ref() != Some(&blocker) {
            let left = duration(left.as_secs());
            let note = match blocker {
                Some(blocker) => format!("Waiting up to {left}. {blocker}"),
                None => format!("Safe so far. A dead follower would leave the ISR within {left}."),
            };
            diagnose("note", &one_line(&note));
        }
    };
    let source = args.source.with_history_if(options.request.bandwidth.is_some()).check()?;
    let report = app::can_stop(&source, &options, &asked, progress)?;
    let format = Format::from(args.format);
    output::print_report(&report, format, TextFlags { details: true }, None)?;
    output::echo(Some(format), "warning", &report.warnings);
    Ok(output::exit(!report.safe))
}
