//! `rackplan apply`.

mod display;
pub mod old_script;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use jiff::{ZonedDateTime, civil::Time};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag, low_level,
};

use self::display::{Display, Format};
use super::{Exit, flags::source::SourceFlags, output};
use crate::{
    execute::{self, Action, Ending, LiveAdmin, Options, Throttle},
    formats::{rollout::PlanFiles, run_folder::RunFolder},
    kafka::Client,
    model::{
        request::{ForBroker, Ranged},
        units::{BytesPerSec, Fraction},
    },
    rollout::{Overrides, Status},
    source::Source,
    text::printable,
};

const EXAMPLES: &str = "\
Examples:
  rackplan apply --bootstrap-server localhost:9092 --plan plan --dry-run   Check it, change nothing
  rackplan apply --bootstrap-server localhost:9092 --plan plan             Run it, or go on with it
  rackplan apply --bootstrap-server localhost:9092 --plan plan --rollback  Undo it

This is the only command that changes a cluster. Pause any other balancer first.";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// The cluster to change
    #[arg(long, value_name = "HOST:PORT")]
    bootstrap_server: String,
    /// The folder that `plan --out` wrote
    #[arg(long, value_name = "DIR")]
    plan: PathBuf,
    /// The client properties that Kafka's own tools take
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// Check staleness, health and rights, print what would be sent, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// In place of the plan's: a rate such as 50MB/s, or auto to follow the cluster's health
    #[arg(long, value_name = "RATE", value_parser = parse_throttle)]
    throttle: Option<Throttle>,
    /// In place of the plan's rate for moves between a broker's log directories
    #[arg(long, value_name = "RATE", value_parser = BytesPerSec::parse_limit)]
    log_dir_throttle: Option<BytesPerSec>,
    /// The most partitions in motion, or in one request
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    max_partitions: Option<u16>,
    /// Run a plan although its report names risks
    #[arg(long)]
    accept_risk: bool,
    /// Stop after the next batch, or after batch N
    #[arg(long, value_name = "N")]
    stop_after_batch: Option<Option<usize>>,
    /// Start no copy that would end after this local time
    #[arg(long, value_name = "HH:MM", value_parser = parse_time)]
    until: Option<Time>,
    /// Cancel what is moving and restore those replica lists
    #[arg(long, conflicts_with_all = ["rollback", "until", "stop_after_batch"])]
    abort: bool,
    /// Cancel what is moving, then undo the plan with throttled moves
    #[arg(long)]
    rollback: bool,
    /// The racks that the plan was given, if it was
    #[arg(long, value_name = "ID=RACK", value_delimiter = ',')]
    racks: Vec<Ranged<ForBroker<String>>>,
    /// Use this fill limit in place of the plan's
    #[arg(long, value_name = "PERCENT")]
    max_disk_fill: Option<Fraction>,
    /// The longest pause between two looks at the moves [default: 1]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    poll: Option<u32>,
    /// What to print: progress, or one line of JSON for each event
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

fn parse_throttle(text: &str) -> Result<Throttle, String> {
    match text.trim() {
        "auto" => Ok(Throttle::Auto),
        rate => {
            BytesPerSec::parse_limit(rate).map(Throttle::Fixed).map_err(|why| why + ", or auto")
        }
    }
}

fn parse_time(text: &str) -> Result<Time, String> {
    Time::strptime("%H:%M", text).map_err(|_| "expected a time of day such as 06:00".into())
}

/// The next moment after `now` at which the clock shows `time`, since the Unix epoch.
fn next_time(time: Time, now: &ZonedDateTime) -> Result<Duration> {
    let today = now.with().time(time).build()?;
    let next = if today > *now { today } else { today.tomorrow()? };
    Ok(Duration::from_secs(next.timestamp().as_second().try_into()?))
}

fn action(abort: bool, rollback: bool) -> Action {
    match (abort, rollback) {
        (true, _) => Action::Abort,
        (_, true) => Action::Rollback,
        _ => Action::Run,
    }
}

pub fn run(args: Args) -> Result<Exit> {
    let options = Options {
        action: action(args.abort, args.rollback),
        dry_run: args.dry_run,
        accept_risk: args.accept_risk,
        throttle: args.throttle.unwrap_or_default(),
        log_dir_throttle: args.log_dir_throttle,
        max_disk_fill: args.max_disk_fill,
        stop_after_batch: args.stop_after_batch,
        until: args.until.map(|time| next_time(time, &ZonedDateTime::now())).transpose()?,
        max_partitions: args.max_partitions.map(usize::from),
        poll: args.poll.map(|seconds| Duration::from_secs(seconds.into())),
    };
    let source =
        SourceFlags::live(args.bootstrap_server, args.command_config, args.racks).check()?;
    // A link such as proposals/latest may be moved during the run.
    let bundle =
        args.plan.canonicalize().with_context(|| format!("cannot read {}", args.plan.display()))?;
    let plan = PlanFiles::read(&bundle)?;
    let _lock = (!options.dry_run).then(|| RunFolder::of(&bundle).lock()).transpose()?;
    let job = Job {
        bundle: &bundle,
        plan: &plan,
        source: &source,
        options: &options,
        format: args.format,
    };
    let exit = job.run(&|| false)?;
    if exit == Exit::Done && args.format == Format::Text && !options.dry_run {
        // The run has succeeded, whether or not the cluster can still be read.
        let _ = print_status(&bundle, &source, &options);
    }
    Ok(exit)
}

struct Job<'a> {
    bundle: &'a Path,
    plan: &'a PlanFiles,
    source: &'a Source,
    options: &'a Options,
    format: Format,
}

impl Job<'_> {
    /// A signal ends the run, and so does `is_abandoned`.
    fn run(&self, is_abandoned: &dyn Fn() -> bool) -> Result<Exit> {
        let Self { bundle, plan, source, options, format } = *self;
        let live = source.live().context("give --bootstrap-server")?;
        let client = Client::connect(&live.bootstrap_server, live.command_config.as_deref())?;
        let signal = catch_signals()?;
        let is_interrupted = || signal.load(Ordering::Relaxed) != 0 || is_abandoned();
        let read_cluster = || source.load_through(&client);
        let mut cluster = LiveAdmin::new(&client, &read_cluster, &is_interrupted)?;
        let log = (!options.dry_run).then(|| RunFolder::of(bundle).open_log()).transpose()?;
        let mut display = Display::new(format, log);
        let outcome =
            execute::apply(bundle, plan, options, &mut cluster, &mut |event| display.show(&event));
        Ok(match outcome.result {
            Ending::Done | Ending::Stopped => Exit::Done,
            Ending::Incomplete => Exit::RequestUnmet,
            Ending::Failed => Exit::Failed,
            Ending::Interrupted => {
                // Dying of the signal tells a calling shell to stop too.
                let _ = low_level::emulate_default_handler(signal.load(Ordering::Relaxed) as i32);
                Exit::Failed
            }
        })
    }
}

/// Holds the first signal's number, or 0. A second signal ends the process at once.
fn catch_signals() -> Result<Arc<AtomicUsize>> {
    let (number, has_come) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&has_come))?;
        flag::register(signal, Arc::clone(&has_come))?;
        flag::register_usize(signal, Arc::clone(&number), signal as usize)?;
    }
    Ok(number)
}

fn print_status(bundle: &Path, source: &Source, options: &Options) -> Result<()> {
    let throttle = if let Throttle::Fixed(rate) = options.throttle { Some(rate) } else { None };
    let overrides = Overrides { throttle, max_disk_fill: options.max_disk_fill };
    let status = Status::new(bundle, source.load()?, true, overrides)?;
    output::print(|out| out.write_all(printable(&status.to_string()).as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_has_passed_today_is_tomorrows() {
        let now: ZonedDateTime = "1970-01-01T22:00:00+00:00[UTC]".parse().unwrap();
        let hours = |text| next_time(parse_time(text).unwrap(), &now).unwrap().as_secs() / 3600;
        assert_eq!(["23:00", "22:00", "06:00"].map(hours), [23, 46, 30]);
    }
}
