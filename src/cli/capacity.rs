//! `rackplan capacity`.

use anyhow::Result;

use super::{
    Exit,
    flags::{
        format::Print,
        request::{FlagSet, RequestFlags, fan_out, follower_fetch, one, policy, switch, under},
        source::SourceFlags,
        text::TextFlags,
    },
    next::Typed,
    output,
    search::SearchFlags,
};
use crate::{
    app,
    model::units::{BytesPerSec, Fraction},
    planner::sizing::Survive,
    report::{self, render::Format},
    rollout,
};

const EXAMPLES: &str = "\
Examples:
  rackplan capacity cluster.json --bandwidth 10Gbit/s        Can the others carry a lost rack?
  rackplan capacity cluster.json --capacity 4TB --growth 30%  How many brokers does that take?";

const LIMITS: &str = "Limits";

/// A hundred times the load is a typo, or a question for another cluster.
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
    #[command(flatten)]
    request: RequestFlags<Sizing>,
    /// The min ISR of topics whose own is unknown [default: 2 from RF 3, else 1]
    #[arg(long, value_name = "N", value_parser = report::Settings::parse_min_isr, help_heading = LIMITS)]
    assume_min_isr: Option<u32>,
    /// Work out the plan's duration for this replication throttle, such as 50MB/s
    #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit, help_heading = LIMITS)]
    throttle: Option<BytesPerSec>,
}

#[derive(Debug)]
struct Sizing;

impl FlagSet for Sizing {
    #[rustfmt::skip]
    fn flags() -> Vec<clap::Arg> {
        under(LIMITS, [
            one("capacity", "SIZE", "Disk size of each broker whose own is unknown, such as 2TB"),
            one("max-disk-fill", "PERCENT", "No disk may go above this fill [default: 85%]"),
            one("bandwidth", "RATE", "Network capacity of each broker whose own is unknown, such as 10Gbit/s"),
            policy("Keep to the pools and the replica cap in this file"),
            follower_fetch(),
            fan_out(),
            one("zone-pattern", "REGEX", "Survive a zone's loss too; the first group picks the zone out of a rack label"),
            switch("ignore-racks", "Size as if no broker had a rack").conflicts_with("zone-pattern"),
        ])
    }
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
    let request = args.request.read()?;
    let Args { throttle, assume_min_isr, growth, .. } = args;
    let options = app::Options {
        rollout: rollout::Settings { throttle, bandwidth: request.bandwidth, ..Default::default() },
        report: report::Settings { assume_min_isr, ..Default::default() },
        request,
    };
    let survive = args.survive.map(|loss| match loss {
        Loss::None => Survive::None,
        Loss::Broker => Survive::Broker,
        Loss::Rack => Survive::Rack,
    });
    let cluster = args.source.check()?.load()?;
    let report =
        args.search.watch(|control| app::capacity(cluster, &options, growth, survive, control))?;

    let format = Format::from(args.format);
    output::print_report(&report, format, args.text, typed.after_capacity(&report))?;
    output::echo(Some(format), "warning", &report.warnings);
    Ok(match report.answer {
        Some(_) => output::exit(args.exit_code && !report.findings.is_empty()),
        None => Exit::RequestUnmet,
    })
}
