//! `rackplan restart-order`.

use std::num::NonZeroUsize;

use anyhow::Result;
use itertools::Itertools;

use super::{
    Exit,
    flags::{format::PrintOr, maintenance::MaintenanceFlags, source::SourceFlags, text::TextFlags},
    next::Typed,
    output,
};
use crate::app;

const EXAMPLES: &str = "\
Examples:
  rackplan restart-order --bootstrap-server localhost:9092
  rackplan restart-order --bootstrap-server localhost:9092 --max-at-once 4 --format groups";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// The most brokers in a group
    #[arg(long, value_name = "N")]
    max_at_once: Option<NonZeroUsize>,
    /// What to print: a report, or each group's ids on a line (groups)
    #[arg(long, default_value = "text", value_parser = PrintOr::parser(&["groups"]))]
    format: PrintOr,
    #[command(flatten)]
    text: TextFlags,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    maintenance: MaintenanceFlags,
}

pub fn run(args: Args, typed: &Typed) -> Result<Exit> {
    let options = args.maintenance.into_options()?;
    let source = args.source.with_history_if(options.request.bandwidth.is_some());
    let cluster = source.check()?.load()?;
    let report = app::restart_order(cluster, &options, args.max_at_once.map(NonZeroUsize::get))?;
    match args.format.report {
        Some(format) => {
            output::print_report(&report, format, args.text, typed.after_restart_order(&report))?;
        }
        None => output::print(|out| {
            report.groups.iter().try_for_each(|group| writeln!(out, "{}", group.iter().format(",")))
        })?,
    }
    output::echo(args.format.report, "warning", &report.warnings);
    Ok(Exit::Done)
}
