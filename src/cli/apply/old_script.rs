//! Keeps the `apply.sh` of older bundles working.
//!
//! That script calls `rackplan status --step=1` in a loop and obeys the lines that it prints. Its
//! first call now runs the whole plan, and answers only with the lines that end the script.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use jiff::{ZonedDateTime, civil::Time};

use super::{Format, Job, action, next_time, parse_time};
use crate::{
    cli::{Exit, output},
    execute::{Options, Throttle},
    formats::rollout::PlanFiles,
    rollout::Overrides,
    source::Source,
};

/// The hidden flags of `status` that the script passes.
#[derive(Debug, clap::Args)]
pub struct ScriptFlags {
    #[arg(long, hide = true, requires = "bootstrap_server", value_parser = clap::value_parser!(u8).range(1..=1))]
    pub step: Option<u8>,
    #[arg(long, hide = true, requires = "step")]
    first_step: bool,
    #[arg(long, hide = true, requires = "step")]
    accept_risk: bool,
    #[arg(long, hide = true, requires = "step", conflicts_with_all = ["rollback", "until", "stop_after_batch"])]
    abort: bool,
    #[arg(long, hide = true, requires = "step")]
    rollback: bool,
    #[arg(long, hide = true, requires = "step", require_equals = true, value_name = "N")]
    stop_after_batch: Option<Option<usize>>,
    #[arg(long, hide = true, requires = "step", value_name = "HH:MM", value_parser = parse_time)]
    until: Option<Time>,
}

/// The script holds the bundle's lock.
pub fn run(
    flags: &ScriptFlags,
    bundle: &Path,
    source: &Source,
    overrides: Overrides,
) -> Result<Exit> {
    let answer =
        |lines: &str| output::print(|out| out.write_all(lines.as_bytes())).map(|()| Exit::Done);
    if !flags.first_step {
        // By now --until or --stop-after-batch could mean something else than it did at the start.
        return answer(
            "say\terror: rackplan was upgraded during this run. Run apply.sh again.\nexit\t1\n",
        );
    }
    let options = Options {
        action: action(flags.abort, flags.rollback),
        accept_risk: flags.accept_risk,
        throttle: overrides.throttle.map_or(Throttle::Planned, Throttle::Fixed),
        max_disk_fill: overrides.max_disk_fill,
        stop_after_batch: flags.stop_after_batch,
        until: flags.until.map(|time| next_time(time, &ZonedDateTime::now())).transpose()?,
        ..Options::default()
    };
    let plan = PlanFiles::read(bundle)?;
    // Killing the script must stop the run. It ignores empty lines, and only a dead one reads none.
    let script_is_gone = || io::stdout().write_all(b"\n").is_err();
    match (Job { bundle, plan: &plan, source, options: &options, format: Format::Text })
        .run(&script_is_gone)?
    {
        Exit::Done => answer("report\nexit\t0\n"),
        exit => answer(&format!("exit\t{}\n", exit as u8)),
    }
}
