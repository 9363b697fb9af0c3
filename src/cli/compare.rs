//! `rackplan compare`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{
    Exit,
    flags::{
        format::PrintOr, report::ReportFlags, request::RequestFlags, rollout::RolloutFlags,
        source::SourceFlags, text::TextFlags,
    },
    next::Typed,
    output,
    search::SearchFlags,
};
use crate::{app, model::risk::RiskKind, report::render};

const EXAMPLES: &str = "\
Examples:
  rackplan compare --bootstrap-server localhost:9092 --plan proposed.json
  rackplan compare cluster.json --plan mine.json theirs.json --with-optimal
  rackplan compare cluster.json --plan drain.json --remove-broker 3
  rackplan compare cluster.json --plan proposed.json --format markdown --exit-code

Request flags such as --remove-broker set the fair shares, and steer --with-optimal.";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// Reassignment JSON, the output of kafka-reassign-partitions --generate, or a bundle
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    plan: Vec<PathBuf>,
    /// Add rackplan's own plan as a column
    #[arg(long)]
    with_optimal: bool,
    /// What to print: a report, or every change of one plan (diff)
    #[arg(long, default_value = "text", value_parser = PrintOr::parser(&["diff"]))]
    format: PrintOr,
    #[command(flatten)]
    text: TextFlags,
    /// Exit 3 if a given plan has findings
    #[arg(long)]
    exit_code: bool,
    /// Do not exit 3 for these kinds of risk, such as unchecked-disk
    #[arg(long, value_name = "KIND", value_delimiter = ',', requires = "exit_code")]
    accept_risk: Vec<RiskKind>,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    request: RequestFlags,
    #[command(flatten)]
    rollout: RolloutFlags,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(args: Args, typed: &Typed) -> Result<Exit> {
    let options = args.request.into_options(args.rollout, args.report)?;
    let shown = args.format.report;
    ensure!(
        shown.is_some() || (args.plan.len() == 1 && !args.with_optimal),
        "--format diff prints the changes of one plan: give one --plan, and no --with-optimal"
    );
    let from_stdin = args.plan.iter().chain(&args.source.files).filter(|path| *path == "-");
    ensure!(from_stdin.count() <= 1, "standard input can be read only once, but - is given twice");
    let mut comparison = app::compare(args.source.check()?.load()?, &options, &args.plan)?;
    if args.with_optimal {
        args.search.watch(|control| comparison.add_own_plan(control))?;
    }

    let report = &comparison.report;
    let findings = report.plans.iter().flat_map(|plan| &plan.findings).collect_vec();
    if let Some(format) = shown {
        output::print_report(report, format, args.text, typed.after_compare(report))?;
    } else {
        output::print(|out| render::write_diff(out, &report.cluster, comparison.changes(0)))?;
        output::echo(shown, "finding", findings.iter().map(ToString::to_string));
    }
    output::echo(shown, "warning", report.all_warnings());
    let mut risks = findings.iter().map(|finding| finding.risk());
    let are_accepted = risks.all(|risk| risk.is_some_and(|kind| args.accept_risk.contains(&kind)));
    Ok(output::exit(args.exit_code && !are_accepted))
}
