//! `rackplan capacity`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{
    Exit,
    flags::{format::Print, source::SourceFlags, text::TextFlags},
    next::Typed,
    output,
    search::SearchFlags,
};
use crate::{
    formats,
    model::{
        request::{Pattern, Request, parse_fan_out},
        units::{Bytes, BytesPerSec, Fraction},
    },
    planner::sizing::{Question, Survive},
    report::{self, CapacityReport, Subject, render::Format},
    rollout,
};

const EXAMPLES: &str = "\
Examples:
  rackplan capacity cluster.json --bandwidth 10Gbit/s        Can the others carry a lost rack?
  rackplan capacity cluster.json --capacity 4TB --growth 30%  How many brokers does that take?";

const LIMITS: &str = "Limits";

/// A hundred times the load is a slip, or a question for another cluster.
const MAX_GROWTH_PERCENT: f64 = 10_000.0;

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// Add this much to every size and rate
    #[arg(long, value_name = "PERCENT", value_parser = parse_growth, default_value = "0%")]
    growth: Fraction,
    /// What the cluster must be able to lose [default: rack, or without racks broker]
    #[arg(long, value_enum, value_name = "WHAT")]
    survive: Option<Loss>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Print,
    #[command(flatten)]
    text: TextFlags,
    /// Exit 3 if the cluster as it is would not take the growth and the loss
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    source: SourceFlags,

    /// Disk size of each broker whose own is unknown, such as 2TB
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    capacity: Option<Bytes>,
    /// No disk may go above this fill [default: 85%]
    #[arg(long, value_name = "PERCENT", help_heading = LIMITS)]
    max_disk_fill: Option<Fraction>,
    /// Network capacity of each broker whose own is unknown, such as 10Gbit/s
    #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit, help_heading = LIMITS)]
    bandwidth: Option<BytesPerSec>,
    /// Keep to the pools and the replica cap in this file
    #[arg(long, value_name = "FILE", help_heading = LIMITS)]
    policy: Option<PathBuf>,
    /// Consumers fetch from followers too, so reads fall equally on all replicas
    #[arg(long, help_heading = LIMITS)]
    follower_fetch: bool,
    /// Where reads are unknown, take them to be this many times the writes
    #[arg(long, value_name = "N", value_parser = parse_fan_out, help_heading = LIMITS)]
    fan_out: Option<f64>,
    /// Survive a zone's loss too; the first group picks the zone out of a rack label
    #[arg(long, value_name = "REGEX", value_parser = Pattern::capturing, help_heading = LIMITS)]
    zone_pattern: Option<Pattern>,
    /// Size as if no broker had a rack
    #[arg(long, conflicts_with = "zone_pattern", help_heading = LIMITS)]
    ignore_racks: bool,
    /// The min ISR of topics whose own is unknown [default: 2 from RF 3, else 1]
    #[arg(long, value_name = "N", value_parser = report::Settings::parse_min_isr, help_heading = LIMITS)]
    assume_min_isr: Option<u32>,
    /// Work out the plan's duration for this replication throttle, such as 50MB/s
    #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit, help_heading = LIMITS)]
    throttle: Option<BytesPerSec>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Loss {
    None,
    Broker,
    Rack,
}

fn parse_growth(text: &str) -> Result<Fraction, String> {
    let number = text.trim().strip_suffix('%').or((text.trim() == "0").then_some("0"));
    let percent = number.and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=MAX_GROWTH_PERCENT).contains(percent));
    let refusal =
        || format!("expected a percentage from 0% to {MAX_GROWTH_PERCENT}%, with its % sign");
    percent.map(|percent| Fraction(percent / 100.0)).ok_or_else(refusal)
}

pub fn run(args: Args, typed: &Typed) -> Result<Exit> {
    let mut request = Request {
        policy: args.policy.as_deref().map(formats::policy::read).transpose()?,
        capacity: args.capacity,
        max_disk_fill: args.max_disk_fill,
        bandwidth: args.bandwidth,
        follower_fetch: args.follower_fetch,
        fan_out: args.fan_out,
        zone_pattern: args.zone_pattern,
        ignore_racks: args.ignore_racks,
        ..Request::default()
    };
    let mut cluster = args.source.check()?.load()?;
    request.prepare(&mut cluster)?;

    let racks = cluster.brokers.iter().filter_map(|broker| broker.rack.as_ref());
    let has_racks = !args.ignore_racks && !racks.into_iter().all_equal();
    let survive = match args.survive {
        Some(Loss::None) => Survive::None,
        Some(Loss::Broker) => Survive::Broker,
        None if !has_racks => Survive::Broker,
        Some(Loss::Rack) | None => Survive::Rack,
    };
    ensure!(
        has_racks || survive != Survive::Rack,
        "--survive rack needs brokers in at least two racks. Give their racks with --racks, or pass --survive broker"
    );
    let rollout = &rollout::Settings {
        throttle: args.throttle,
        bandwidth: args.bandwidth,
        ..Default::default()
    };
    let settings = report::Settings { assume_min_isr: args.assume_min_isr, ..Default::default() };
    let subject = Subject { cluster: &cluster, request: &request, rollout, settings };
    let asked = Question { growth: args.growth, survive };
    let report = args.search.watch(|control| CapacityReport::new(subject, asked, control))?;

    let format = Format::from(args.format);
    output::print_report(&report, format, args.text, typed.after_capacity(&report))?;
    output::echo(Some(format), "warning", &report.warnings);
    Ok(match report.answer {
        Some(_) => output::exit(args.exit_code && !report.findings.is_empty()),
        None => Exit::RequestUnmet,
    })
}
