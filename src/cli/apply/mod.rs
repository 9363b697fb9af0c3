//! `rackplan apply`.

mod display;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use jiff::{SignedDuration, ZonedDateTime, civil::Time};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag, low_level,
};

use self::display::Display;
use super::{
    Exit,
    flags::{format::TextOrJson, source::SourceFlags},
    output,
};
use crate::{
    app,
    execute::{Action, Ending, Limits, Options, Throttle},
    model::{
        change_window::ChangeWindow,
        cluster::BrokerId,
        request::{ForBroker, Ranged},
        risk::RiskKind,
        units::{BytesPerSec, Fraction},
    },
    text::printable,
};

/// `--until` with a time that passed no longer ago than this means today, and starts nothing.
const RECENTLY: SignedDuration = SignedDuration::from_hours(4);

const EXAMPLES: &str = "\
Examples:
  rackplan apply --bootstrap-server localhost:9092 --plan plan --dry-run   Check it, change nothing
  rackplan apply --bootstrap-server localhost:9092 --plan plan             Run it, or go on with it
  rackplan apply --bootstrap-server localhost:9092 --plan plan --rollback  Undo it
  rackplan apply --bootstrap-server localhost:9092 --abort                 Cancel any run's moves

Only this command and `serve` change a cluster. Pause any other balancer first.";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// The cluster to change
    #[arg(long, value_name = "HOST:PORT")]
    bootstrap_server: String,
    /// The folder that `plan --out` wrote
    #[arg(long, value_name = "DIR")]
    #[arg(required_unless_present_any = ["resume", "abort", "rollback", "clear_throttles"])]
    plan: Option<PathBuf>,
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
    /// Run a plan although it has risks: any, or only these kinds
    #[arg(long, value_name = "KIND", value_delimiter = ',', num_args = 0.., require_equals = true)]
    accept_risk: Option<Vec<RiskKind>>,
    /// Stop after the next batch, or after batch N
    #[arg(long, value_name = "N")]
    stop_after_batch: Option<Option<usize>>,
    /// Start no copy that would end after this local time
    #[arg(long, value_name = "HH:MM", value_parser = parse_time)]
    until: Option<Time>,
    /// Copy only then, such as 'Mon-Fri 22:00-06:00 Europe/Berlin', and sleep in between
    #[arg(long, value_name = "WINDOW")]
    during: Vec<ChangeWindow>,
    /// Go on with the run that is recorded on the cluster, under its limits
    #[arg(long, group = "action")]
    resume: bool,
    /// Cancel what is moving and restore those replica lists
    #[arg(long, group = "action", conflicts_with_all = ["until", "during", "stop_after_batch"])]
    abort: bool,
    /// Cancel what is moving, then undo the plan with throttled moves
    #[arg(long, group = "action")]
    rollback: bool,
    /// Remove the throttles that serve no move; with =all, the brokers' standing rates too
    #[arg(long, value_name = "all", value_parser = ["all"], require_equals = true, hide_possible_values = true)]
    #[arg(group = "action", conflicts_with_all = ["plan", "until", "during", "stop_after_batch"])]
    clear_throttles: Option<Option<String>>,
    /// With --clear-throttles, drop the record of a throttled broker that has gone for good
    #[arg(long, value_name = "ID", value_delimiter = ',', requires = "clear_throttles")]
    forget_broker: Vec<BrokerId>,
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
    format: TextOrJson,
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

/// The next moment at which the clock shows `time`, or the last if that was [`RECENTLY`]. It is
/// given since the Unix epoch.
fn next_time(time: Time, now: &ZonedDateTime) -> Result<Duration> {
    let earliest = now.checked_sub(RECENTLY)?;
    let same_day = earliest.with().time(time).build()?;
    let next = if same_day > earliest { same_day } else { same_day.tomorrow()? };
    Ok(Duration::from_secs(next.timestamp().as_second().try_into()?))
}

impl Args {
    fn options(&self) -> Result<Options> {
        let action = match &self.clear_throttles {
            Some(all) => Action::ClearThrottles { all: all.is_some() },
            None if self.abort => Action::Abort,
            None if self.rollback => Action::Rollback,
            None => Action::Run,
        };
        let accepted_risks = match &self.accept_risk {
            Some(kinds) if kinds.is_empty() => RiskKind::ALL.into(),
            kinds => kinds.clone().unwrap_or_default(),
        };
        let user = std::env::var("USER").map(|user| user + "@").unwrap_or_default();
        let host = gethostname::gethostname();
        Ok(Options {
            action,
            dry_run: self.dry_run,
            resume: self.resume,
            forget_brokers: self.forget_broker.clone(),
            limits: Limits {
                accepted_risks,
                throttle: self.throttle,
                log_dir_throttle: self.log_dir_throttle,
                max_disk_fill: self.max_disk_fill,
                max_partitions: self.max_partitions.map(usize::from),
                during: self.during.clone(),
            },
            stop_after_batch: self.stop_after_batch,
            until: self.until.map(|time| next_time(time, &ZonedDateTime::now())).transpose()?,
            poll: self.poll.map(|seconds| Duration::from_secs(seconds.into())),
            process: format!("{user}{}, process {}", host.display(), std::process::id()),
            ..Options::default()
        })
    }
}

pub fn run(args: Args) -> Result<Exit> {
    let options = args.options()?;
    let source =
        SourceFlags::live(args.bootstrap_server, args.command_config, args.racks).check()?;
    let (run, client) = app::open_run(&source, args.plan.as_deref(), &options)?;
    let signal = catch_signals()?;
    let is_interrupted = || signal.load(Ordering::Relaxed) != 0;
    let mut display = Display::new(args.format);
    let outcome =
        app::apply(&run, client, &is_interrupted, |event, json| display.show(event, json))?;
    match outcome.result {
        Ending::Done | Ending::Stopped => {}
        Ending::Incomplete => return Ok(Exit::RequestUnmet),
        Ending::Failed => return Ok(Exit::Failed),
        Ending::Interrupted => {
            // Dying of the signal tells a calling shell to stop too.
            let _ = low_level::emulate_default_handler(signal.load(Ordering::Relaxed) as i32);
            return Ok(Exit::Failed);
        }
    }
    // The run has succeeded, whether or not the cluster can still be read.
    if args.format == TextOrJson::Text
        && !options.dry_run
        && let Ok(Some(status)) = run.status()
    {
        let _ = output::print(|out| out.write_all(printable(&status.to_string()).as_bytes()));
    }
    Ok(Exit::Done)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_has_just_passed_is_not_tomorrows() {
        let hours = |now: &str, text| {
            let now = format!("1970-01-02T{now}:00+00:00[UTC]").parse().unwrap();
            next_time(parse_time(text).unwrap(), &now).unwrap().as_secs() as i64 / 3600 - 24
        };
        let times = ["23:00", "22:00", "19:00", "17:00", "06:00"];
        assert_eq!(times.map(|time| hours("22:00", time)), [23, 22, 19, 41, 30]);
        assert_eq!(["23:00", "06:00"].map(|time| hours("01:00", time)), [-1, 6]);
    }
}
