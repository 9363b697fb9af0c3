//! `rackplan plan`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;

use super::{
    Exit, diagnose,
    flags::{
        format::PrintOr,
        report::ReportFlags,
        request::{CHANGES, RequestFlags},
        rollout::RolloutFlags,
        source::SourceFlags,
        text::TextFlags,
    },
    next::Typed,
    output,
    search::SearchFlags,
};
use crate::{
    app::{self, Destination, PlanOptions},
    model::warning::Warning,
    planner::Control,
    report::{self, Change, Planned, render},
    text::one_line,
};

const EXAMPLES: &str = "\
Examples:
  rackplan plan --bootstrap-server localhost:9092                   Show the best rebalance
  rackplan plan --bootstrap-server localhost:9092 --out rebalance   Write it, ready to apply
  rackplan plan topics.txt brokers.txt --remove-broker 3            Drain one broker
  rackplan plan --bootstrap-server localhost:9092 --from moves.json Check and batch another plan
  rackplan plan cluster.json --leaders-only                         Copy nothing
  rackplan plan cluster.json --frontier                             See what smaller budgets buy";

/// What a given plan can neither follow nor be judged by.
const NEED_A_SEARCH: [&str; 9] = [
    "shrink",
    "frontier",
    "rebalance",
    "repair",
    "leaders-only",
    "move-to",
    "replication-factor",
    "balance-log-dirs",
    "remove-log-dir",
];

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// Write the bundle to this folder: Kafka's files, batches, apply.sh and the reports
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the bundle in a folder that is not empty; other files are kept
    #[arg(long, requires = "out")]
    force: bool,
    /// Take anyone's reassignment JSON as the plan, and add checks, batches, throttle and rollback
    #[arg(long, value_name = "FILE", conflicts_with_all = NEED_A_SEARCH)]
    from: Option<PathBuf>,
    /// What to print: a report, Kafka's JSON alone (reassignment), or every change (diff)
    #[arg(long, default_value = "text", value_parser = PrintOr::parser(&["reassignment", "diff"]))]
    format: PrintOr,
    #[command(flatten)]
    text: TextFlags,
    /// Also show what a tenth, a quarter and half of the copying would buy
    #[arg(long, conflicts_with = "leaders-only")]
    frontier: bool,
    /// Exit 3 if the plan changes anything
    #[arg(long)]
    exit_code: bool,
    /// Plan sooner, with a shorter search and no check that a second plan would be empty
    #[arg(long)]
    draft: bool,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    request: RequestFlags,
    /// Choose this many brokers and empty them: racks as equal as can be, then the fewest bytes
    #[arg(long, value_name = "N", conflicts_with = "leaders-only", help_heading = CHANGES)]
    shrink: Option<NonZeroUsize>,
    #[command(flatten)]
    rollout: RolloutFlags,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(args: Args, typed: &Typed) -> Result<Exit> {
    let options = args.request.into_options(args.rollout, args.report)?;
    let bundle = args.out.clone().map(|folder| Destination { folder, force: args.force });
    bundle.iter().try_for_each(Destination::check)?;
    let extras =
        PlanOptions { from: args.from, shrink: args.shrink, frontier: args.frontier, bundle };
    let (source, request) = (args.source.check()?, &options.request);
    let cluster = if request.repair && !request.rebalance {
        source.load_for_repair()
    } else {
        source.load()
    }?;
    let (cluster, planned) = args.search.watch(|control| {
        app::plan(cluster, &options, &extras, &Control { is_draft: args.draft, ..control.clone() })
    })?;
    let Planned { plan, rollout, report } = &planned;

    let shown = args.format.report;
    match shown {
        Some(format) => {
            let next = typed.after_plan(report, args.out.as_deref());
            output::print_report(report, format, args.text, next)?;
        }
        None if args.format.name == "diff" => {
            let changes = Change::all(&cluster, &plan.after, &plan.dirs, &plan.changes);
            output::print(|out| render::write_diff(out, &report.cluster, changes))?;
        }
        None => output::print(|out| out.write_all(&rollout.reassignment_json(&cluster)))?,
    }

    let cut_short = report.cut_short.then_some(Warning::CutShort);
    output::echo(shown, "warning", report.warnings.iter().chain(report.throttle.other_warnings()));
    output::echo(shown, "warning", cut_short);
    output::echo(shown, "risk", &report.risks);
    output::echo(shown, "not met", report.unmet.iter().map(report::Unmet::sentence));
    let note = |text: String| diagnose("note", &one_line(&text));
    if let Some(folder) = &args.out {
        note(format!("The bundle is in {}", folder.display()));
    }

    Ok(match report.unmet.is_empty() {
        true => output::exit(args.exit_code && report.has_work()),
        false => Exit::RequestUnmet,
    })
}
