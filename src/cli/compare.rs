//! `rackplan compare`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;

use super::{
    Exit,
    flags::{
        report::ReportFlags, request::RequestFlags, rollout::RolloutFlags, source::SourceFlags,
        text::TextFlags,
    },
    next::Typed,
    output,
    search::SearchFlags,
};
use crate::{
    formats::plan_file::read_plan,
    model::{
        cluster::{Assignment, Cluster},
        dir_plan::DirPlan,
        risk::RiskKind,
    },
    planner,
    report::{
        self, Change, CompareReport, Planned, Subject,
        render::{self, Format},
    },
    rollout,
    text::one_line,
};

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
    #[arg(long, value_enum, default_value_t)]
    format: Print,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Print {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
    Diff,
}

impl Print {
    fn report(self) -> Option<Format> {
        match self {
            Self::Text => Some(Format::Text),
            Self::Json => Some(Format::Json),
            Self::Markdown => Some(Format::Markdown),
            Self::Html => Some(Format::Html),
            Self::Diff => None,
        }
    }
}

pub fn run(args: Args, typed: &Typed) -> Result<Exit> {
    let rollout: &rollout::Settings = &args.rollout.into();
    let mut request = args.request.checked(rollout.bandwidth)?;
    let shown = args.format.report();
    ensure!(
        shown.is_some() || (args.plan.len() == 1 && !args.with_optimal),
        "--format diff prints the changes of one plan: give one --plan, and no --with-optimal"
    );
    let from_stdin = args.plan.iter().chain(&args.source.files).filter(|path| *path == "-");
    ensure!(from_stdin.count() <= 1, "standard input can be read only once, but - is given twice");
    let mut cluster = args.source.check()?.load()?;
    request.prepare(&mut cluster)?;
    let request = &request;
    // A gate must not pass a plan whose rack coverage it could not see, unless told to.
    planner::refuse_unknown_racks(&cluster, request)?;
    let (plans, rejections): (Vec<_>, Vec<_>) =
        args.plan.iter().map(|path| read(&cluster, path)).partition_result();
    if !rejections.is_empty() {
        return Err(anyhow!(rejections.iter().map(|error| format!("{error:#}")).join("\n")));
    }

    let subject = Subject { cluster: &cluster, request, rollout, settings: args.report.into() };
    let mut report = CompareReport::new(subject);
    for (name, after, dirs) in &plans {
        report.add(subject, name.clone(), after, dirs)?;
    }
    if args.with_optimal {
        report.add_own(args.search.watch(|control| Planned::new(subject, control))?);
    }

    let findings = report.plans.iter().flat_map(|plan| &plan.findings).collect_vec();
    if let Some(format) = shown {
        output::print_report(&report, format, args.text, typed.after_compare(&report))?;
    } else {
        let changes = Change::all(&cluster, &plans[0].1, &plans[0].2, &[]);
        output::print(|out| render::write_diff(out, &report.cluster, changes))?;
        output::echo(shown, "finding", findings.iter().map(|finding| &finding.message));
    }
    output::echo(shown, "warning", report.all_warnings());
    let mut risks = findings.iter().map(|finding| finding.risk());
    let are_accepted = risks.all(|risk| risk.is_some_and(|kind| args.accept_risk.contains(&kind)));
    Ok(output::exit(args.exit_code && !are_accepted))
}

/// The plan's name, the assignment that it leads to, and the log directories that it names.
fn read(cluster: &Cluster, path: &Path) -> Result<(String, Assignment, DirPlan)> {
    let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
    let file = if path.is_dir() { &path.join("reassignment.json") } else { path };
    let entries = read_plan(file)?;
    let after = report::accept(cluster, &one_line(&name), &entries)?;
    Ok((name, after, report::given_dirs::named(cluster, &entries)))
}
