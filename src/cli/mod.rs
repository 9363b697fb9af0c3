//! The command line: one file for each command, and the exit statuses that they share.

mod apply;
mod can_stop;
mod capacity;
mod check;
mod compare;
mod config;
mod flags;
mod generate;
mod help;
mod next;
mod output;
mod place;
mod plan;
mod propose;
mod restart_order;
mod rounds;
mod screen;
mod search;
mod serve;
mod snapshot;
mod status;
mod top;

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{ArgAction, FromArgMatches, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

pub use self::flags::request::request_from_flags;
use self::next::Typed;
use crate::{
    model::request::Conflict, planner::place::DoesNotFit, rollout::NoSafeOrder, text::printable,
};

const EXAMPLES: &str = "\
Examples:
  rackplan check --bootstrap-server kafka:9092              see what is wrong
  rackplan plan --bootstrap-server kafka:9092 --out plan    write the best plan and its report
  rackplan apply --bootstrap-server kafka:9092 --plan plan  run it
  rackplan plan describe.txt brokers.txt                    or use saved output of Kafka's tools";

#[derive(Debug, Parser)]
#[command(name = "rackplan", version, max_term_width = 100)]
#[command(about = "Plans Kafka partition reassignments, and proves how good each plan is")]
#[command(help_template = output::examples_first(EXAMPLES))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Defaults for the flags [default: $RACKPLAN_CONFIG]
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    /// Log what is happening to standard error; repeat for more. RUST_LOG overrides it
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Audit rack coverage, skew, cross-rack links and what losing a rack would do
    Check(Box<check::Args>),
    /// List the heaviest topics or partitions, of the cluster or of one broker
    Top(Box<top::Args>),
    /// Find the best reassignment, with a diff and throttle advice
    Plan(Box<plan::Args>),
    /// Dry-run any reassignment JSON: now and after, side by side
    Compare(Box<compare::Args>),
    /// Say what runs out first after a growth and a loss, and how many brokers are needed
    Capacity(Box<capacity::Args>),
    /// Say whether these brokers can stop now, with every partition still writable
    CanStop(Box<can_stop::Args>),
    /// Give the fewest groups of brokers that can each restart together
    RestartOrder(Box<restart_order::Args>),
    /// Choose the brokers for a new topic, or for more partitions of an old one
    Place(Box<place::Args>),
    /// Run a plan on a cluster
    Apply(apply::Args),
    /// Show what is running, moving and throttled, or how far a plan is
    Status(status::Args),
    /// Write a proposal when a trigger fires, once or on a schedule
    Propose(propose::Args),
    /// Watch a cluster, show it on a page, and run the proposals that are approved
    Serve(serve::Args),
    /// Print the cluster in the snapshot format
    Snapshot(snapshot::Args),
    /// Print shell completions, the man page or a JSON Schema
    Generate(generate::Args),
}

/// How a command ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// Only with `--exit-code`, and for a no from `can-stop`.
    ChangesOrFindings = 3,
    RequestUnmet = 4,
}

/// Runs the command line. The first argument is the program's name.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let command = if args.iter().any(|arg| arg == "-h") { help::short() } else { help::long() };
    let outcome = config::apply(command, &args).and_then(|(command, config)| {
        let matches = command.try_get_matches_from(&args)?;
        let cli = Cli::from_arg_matches(&matches)?;
        start_logging(cli.verbose);
        dispatch(cli.command, &Typed::new(&matches), config.as_deref())
    });
    let exit = match outcome.map_err(anyhow::Error::downcast::<clap::Error>) {
        Ok(exit) => exit,
        Err(Ok(usage)) => {
            let _ = usage.print();
            if usage.use_stderr() { Exit::Usage } else { Exit::Done }
        }
        Err(Err(error)) => {
            diagnose("error", &format!("{error:#}"));
            match error {
                _ if error.is::<Conflict>() => Exit::Usage,
                _ if error.is::<NoSafeOrder>() || error.is::<DoesNotFit>() => Exit::RequestUnmet,
                _ => Exit::Failed,
            }
        }
    };
    ExitCode::from(exit as u8)
}

fn dispatch(command: Command, typed: &Typed, config: Option<&Path>) -> anyhow::Result<Exit> {
    match command {
        Command::Check(args) => check::run(*args, typed),
        Command::Top(args) => top::run(*args),
        Command::Plan(args) => plan::run(*args, typed),
        Command::Compare(args) => compare::run(*args, typed),
        Command::Capacity(args) => capacity::run(*args, typed),
        Command::CanStop(args) => can_stop::run(*args),
        Command::RestartOrder(args) => restart_order::run(*args, typed),
        Command::Place(args) => place::run(*args, typed),
        Command::Apply(args) => apply::run(args),
        Command::Status(args) => status::run(args),
        Command::Propose(args) => propose::run(args, config),
        Command::Serve(args) => serve::run(args, config),
        Command::Snapshot(args) => snapshot::run(args),
        Command::Generate(args) => generate::run(args),
    }
}

/// Writes to standard error, where a failure to write has nowhere to be reported.
fn diagnose(level: &str, message: &str) {
    use io::Write;
    let _ = writeln!(io::stderr(), "{level}: {}", printable(message));
}

fn start_logging(verbose: u8) {
    let level = ["warn", "info", "debug", "trace"][usize::from(verbose).min(3)];
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new(format!("rackplan={level}")));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    // A program that calls `run` may have its own logger already.
    let _ = logger.with_ansi(false).try_init();
}
