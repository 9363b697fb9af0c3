//! `rackplan check`.

use anyhow::Result;

use super::{
    Exit,
    flags::{
        self,
        format::Print,
        report::ReportFlags,
        request::{FlagSet, RequestFlags, fan_out, follower_fetch, list, one, policy, under},
        source::SourceFlags,
        text::TextFlags,
    },
    next::Typed,
    output,
};
use crate::{
    app,
    model::units::BytesPerSec,
    report::{Severity, render::Format},
    rollout,
};

const EXAMPLES: &str = "\
Examples:
  rackplan check --bootstrap-server localhost:9092
  rackplan check topics.txt brokers.txt log-dirs.txt
  rackplan check topics.txt --racks 1=a,2=a,3=b
  rackplan check cluster.json --tolerance 5% --fail-on warning";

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
    /// Exit 3 only if a finding is at least this severe: info, warning or critical
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    request: RequestFlags<Auditing>,
    /// Go on even if nothing describes the brokers
    #[arg(long, help_heading = FAIRNESS)]
    ignore_racks: bool,

    #[command(flatten)]
    report: ReportFlags,
    /// For the cost, what producers write to the whole cluster, such as 200MB/s
    #[arg(long, value_name = "RATE", requires = "cross_rack_price", help_heading = flags::report::HEADING)]
    write_rate: Option<BytesPerSec>,
}

#[derive(Debug)]
struct Auditing;

impl FlagSet for Auditing {
    #[rustfmt::skip]
    fn flags() -> Vec<clap::Arg> {
        under(FAIRNESS, [
            policy("Report each breach of the rules in this file, and let fair shares follow them"),
            one("tolerance", "PERCENT", "Leader and replica counts this close to the fair share count as even [default: 5%]"),
            one("disk-tolerance", "PERCENT", "Disk use this close to the fair share counts as even [default: 10%]"),
            one("load-tolerance", "PERCENT", "Network load this close to the fair share counts as even [default: 10%]"),
            follower_fetch(),
            fan_out(),
            one("bandwidth", "RATE", "Network capacity of each broker whose own is unknown, such as 10Gbit/s"),
            list("broker-weight", "ID=WEIGHT", "Give a broker a larger or smaller share than the usual 1"),
            one("zone-pattern", "REGEX", "Judge zones, then racks; the first group picks the zone out of a rack label"),
            one("max-disk-fill", "PERCENT", "A disk above this fill is too full [default: 85%]"),
            one("capacity", "SIZE", "Disk size of each broker whose own is unknown, such as 2TB"),
        ])
    }
}

pub fn run(args: Args, typed: &Typed) -> Result<Exit> {
    let options = app::Options {
        request: args.request.read()?,
        rollout: rollout::Settings { write_rate: args.write_rate, ..Default::default() },
        report: args.report.into(),
    };
    let report = app::check(&args.source.check()?, &options, args.ignore_racks)?;
    let format = Format::from(args.format);
    output::print_report(&report, format, args.text, typed.after_check(&report))?;
    output::echo(Some(format), "warning", &report.warnings);
    let threshold = args.fail_on.or(args.exit_code.then_some(Severity::Info));
    let worst = report.findings.iter().map(|finding| finding.severity()).max();
    Ok(output::exit(threshold.is_some() && worst >= threshold))
}
