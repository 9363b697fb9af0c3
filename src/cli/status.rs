//! `rackplan status`.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    Exit,
    apply::old_script::{self, ScriptFlags},
    flags::source::SourceFlags,
    output,
};
use crate::{
    model::units::{BytesPerSec, Fraction},
    rollout::{Overrides, State, Status},
    text::printable,
};

const EXAMPLES: &str = "\
Examples:
  rackplan status --bootstrap-server localhost:9092 --plan plan/
  rackplan status topics.txt brokers.txt log-dirs.txt --plan plan/ --format json";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// The folder that `plan --out` wrote
    #[arg(long, value_name = "DIR")]
    plan: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Exit 3 unless the plan is done
    #[arg(long)]
    exit_code: bool,
    /// Work out the time left for this throttle, in place of the plan's
    #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit)]
    throttle: Option<BytesPerSec>,
    /// Judge disk headroom by this fill limit, in place of the plan's
    #[arg(long, value_name = "PERCENT")]
    max_disk_fill: Option<Fraction>,
    #[command(flatten)]
    script: ScriptFlags,
    #[command(flatten)]
    source: SourceFlags,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

pub fn run(args: Args) -> Result<Exit> {
    let overrides = Overrides { throttle: args.throttle, max_disk_fill: args.max_disk_fill };
    let source = args.source.check()?;
    if args.script.step.is_some() {
        return old_script::run(&args.script, &args.plan, &source, overrides);
    }
    let status = Status::new(&args.plan, source.load()?, source.live().is_some(), overrides)?;
    let text = match args.format {
        Format::Text => printable(&status.to_string()).into_owned(),
        Format::Json => serde_json::to_string_pretty(&status)? + "\n",
    };
    output::print(|out| out.write_all(text.as_bytes()))?;
    output::echo(None, "warning", &status.warnings);
    Ok(output::exit(args.exit_code && status.state != State::Done))
}
