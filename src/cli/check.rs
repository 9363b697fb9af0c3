//! `rackplan check`.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    Exit,
    flags::{self, format::Print, report::ReportFlags, source::SourceFlags, text::TextFlags},
    next::Typed,
    output,
};
use crate::{
    execute::Overview,
    formats,
    model::{
        goal::Goal,
        request::{ForBroker, Pattern, Ranged, Request, parse_fan_out},
        units::{Bytes, BytesPerSec, Fraction},
    },
    planner,
    report::{CheckReport, Subject, render::Format},
    rollout,
};

const EXAMPLES: &str = "\
Examples:
  rackplan check --bootstrap-server localhost:9092
  rackplan check topics.txt brokers.txt log-dirs.txt
  rackplan check topics.txt --racks 1=a,2=a,3=b
  rackplan check cluster.json --tolerance 5% --exit-code";

const FAIRNESS: &str = "What counts as a finding";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Print,
    #[command(flatten)]
    text: TextFlags,
    /// Exit 3 if there are findings
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    source: SourceFlags,

    /// Report each breach of the rules in this file, and let fair shares follow them
    #[arg(long, value_name = "FILE", help_heading = FAIRNESS)]
    policy: Option<PathBuf>,
    /// Leader and replica counts this close to the fair share count as even [default: 5%]
    #[arg(long, value_name = "PERCENT", help_heading = FAIRNESS)]
    tolerance: Option<Fraction>,
    /// Disk use this close to the fair share counts as even [default: 10%]
    #[arg(long, value_name = "PERCENT", help_heading = FAIRNESS)]
    disk_tolerance: Option<Fraction>,
    /// Network load this close to the fair share counts as even [default: 10%]
    #[arg(long, value_name = "PERCENT", help_heading = FAIRNESS)]
    load_tolerance: Option<Fraction>,
    /// Consumers fetch from followers too, so reads fall equally on all replicas
    #[arg(long, help_heading = FAIRNESS)]
    follower_fetch: bool,
    /// Where reads are unknown, take them to be this many times the writes
    #[arg(long, value_name = "N", value_parser = parse_fan_out, help_heading = FAIRNESS)]
    fan_out: Option<f64>,
    /// Network capacity of each broker whose own is unknown, such as 10Gbit/s
    #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit, help_heading = FAIRNESS)]
    bandwidth: Option<BytesPerSec>,
    /// Give a broker a larger or smaller share than the usual 1
    #[arg(long, value_name = "ID=WEIGHT", value_delimiter = ',', help_heading = FAIRNESS)]
    broker_weight: Vec<Ranged<ForBroker<f64>>>,
    /// Judge zones, then racks; the first group picks the zone out of a rack label
    #[arg(long, value_name = "REGEX", value_parser = Pattern::capturing, help_heading = FAIRNESS)]
    zone_pattern: Option<Pattern>,
    /// A disk above this fill is too full [default: 85%]
    #[arg(long, value_name = "PERCENT", help_heading = FAIRNESS)]
    max_disk_fill: Option<Fraction>,
    /// Disk size of each broker whose own is unknown, such as 2TB
    #[arg(long, value_name = "SIZE", help_heading = FAIRNESS)]
    capacity: Option<Bytes>,
    /// Go on even if nothing describes the brokers
    #[arg(long, help_heading = FAIRNESS)]
    ignore_racks: bool,

    #[command(flatten)]
    report: ReportFlags,
    /// For the cost, what producers write to the whole cluster, such as 200MB/s
    #[arg(long, value_name = "RATE", requires = "cross_rack_price", help_heading = flags::report::HEADING)]
    write_rate: Option<BytesPerSec>,
}

pub fn run(args: Args, typed: &Typed) -> Result<Exit> {
    let mut request = Request {
        policy: args.policy.as_deref().map(formats::policy::read).transpose()?,
        tolerance: args.tolerance,
        disk_tolerance: args.disk_tolerance,
        load_tolerance: args.load_tolerance,
        follower_fetch: args.follower_fetch,
        fan_out: args.fan_out,
        bandwidth: args.bandwidth,
        broker_weight: Ranged::flatten(args.broker_weight),
        zone_pattern: args.zone_pattern,
        max_disk_fill: args.max_disk_fill,
        capacity: args.capacity,
        // Naming the goals makes even a short sample of rates count.
        goals: Goal::all(),
        ..Request::default()
    };
    let (mut cluster, overview) = Overview::load(&args.source.check()?)?;
    request.prepare(&mut cluster)?;
    // Racks missing on only some brokers are a finding here, and no reason to refuse.
    if !cluster.brokers_described && !args.ignore_racks {
        planner::refuse_unknown_racks(&cluster, &request)?;
    }
    let rollout = &rollout::Settings { write_rate: args.write_rate, ..Default::default() };
    let subject =
        Subject { cluster: &cluster, request: &request, rollout, settings: args.report.into() };
    let report = CheckReport::new(subject).with_throttles(&overview);
    let format = Format::from(args.format);
    output::print_report(&report, format, args.text, typed.after_check(&report))?;
    output::echo(Some(format), "warning", &report.warnings);
    Ok(output::exit(args.exit_code && !report.findings.is_empty()))
}
