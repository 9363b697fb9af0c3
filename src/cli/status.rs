//! `rackplan status`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::{Exit, flags::source::SourceFlags, output};
use crate::{
    execute::Overview,
    model::units::{BytesPerSec, Fraction},
    rollout::{Overrides, State, Status},
    text::printable,
};

const EXAMPLES: &str = "\
Examples:
  rackplan status --bootstrap-server localhost:9092                every run, move and throttle
  rackplan status --bootstrap-server localhost:9092 --plan plan/   how far one plan is
  rackplan status topics.txt brokers.txt log-dirs.txt --plan plan/ --format json";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// The folder that `plan --out` wrote
    #[arg(long, value_name = "DIR")]
    plan: Option<PathBuf>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Exit 3 unless the plan is done or, without a plan, nothing is running, moving or left over
    #[arg(long)]
    exit_code: bool,
    /// Work out the time left for this throttle, in place of the plan's
    #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit, requires = "plan")]
    throttle: Option<BytesPerSec>,
    /// Judge disk headroom by this fill limit, in place of the plan's
    #[arg(long, value_name = "PERCENT", requires = "plan")]
    max_disk_fill: Option<Fraction>,
    #[command(flatten)]
    source: SourceFlags,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

/// The JSON report, in which `plan` gives its own fields, `version` and `warnings` among them.
#[derive(Serialize)]
struct Report<'a, Plan> {
    #[serde(flatten)]
    plan: Plan,
    cluster: &'a Overview,
}

pub fn run(args: Args) -> Result<Exit> {
    let source = args.source.check()?;
    let (cluster, overview) = Overview::load(&source)?;
    let mut warnings = overview.warnings.clone();
    let (text, json, is_done) = if let Some(bundle) = &args.plan {
        let throttle = args.throttle.or(overview.rate_in_use);
        let overrides = Overrides { throttle, max_disk_fill: args.max_disk_fill };
        let mut status = Status::new(bundle, cluster, source.live().is_some(), overrides)?;
        status.warnings.append(&mut warnings);
        warnings.clone_from(&status.warnings);
        let notes: String = overview.notes().into_iter().map(|note| note + "\n").collect();
        let json = serde_json::to_string_pretty(&Report { plan: &status, cluster: &overview })?;
        (format!("{status}{notes}"), json, status.state == State::Done)
    } else {
        if source.live().is_none() {
            warnings
                .push("Throttles and runs were NOT checked: that needs --bootstrap-server.".into());
        }
        let is_calm = overview.is_calm() && overview.warnings.is_empty();
        warnings.extend(cluster.warnings);
        let plan = serde_json::json!({"version": 1, "warnings": warnings});
        let json = serde_json::to_string_pretty(&Report { plan, cluster: &overview })?;
        (overview.to_string(), json, is_calm)
    };
    let text = match args.format {
        Format::Text => printable(&text).into_owned(),
        Format::Json => json + "\n",
    };
    output::print(|out| out.write_all(text.as_bytes()))?;
    output::echo(None, "warning", &warnings);
    Ok(output::exit(args.exit_code && !is_done))
}
