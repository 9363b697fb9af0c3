//! `rackplan status`.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    Exit,
    flags::{format::TextOrJson, source::SourceFlags},
    output,
};
use crate::{
    app,
    model::units::{BytesPerSec, Fraction},
    report::render,
    rollout::Overrides,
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
    format: TextOrJson,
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

pub fn run(args: Args) -> Result<Exit> {
    let overrides = Overrides {
        throttle: args.throttle,
        log_dir_throttle: None,
        max_disk_fill: args.max_disk_fill,
    };
    let report =
        app::status(&args.source.with_history_if(false).check()?, args.plan.as_deref(), overrides)?;
    let text = match args.format {
        TextOrJson::Text => printable(&report.to_string()).into_owned(),
        TextOrJson::Json => render::json(&report)?,
    };
    output::print(|out| out.write_all(text.as_bytes()))?;
    output::echo(None, "warning", report.warnings());
    Ok(output::exit(args.exit_code && !report.is_settled))
}
