//! `rackplan propose`.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use itertools::Itertools;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};

use super::{Exit, diagnose, flags::source::SourceFlags, output};
use crate::{
    app::{
        self,
        propose::{Config, Exporter, Hooks, Outcome, Verdict},
    },
    planner::Control,
    text::one_line,
};

const EXAMPLES: &str = "\
Examples:
  rackplan propose --bootstrap-server localhost:9092 --config rackplan.toml
  rackplan propose --bootstrap-server localhost:9092 --config rackplan.toml --every 1h --listen 9464

The least config is one line: folder = \"proposals\". Proposals are never applied.";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    /// Keep running, and look again this often, such as 1h
    #[arg(long, value_name = "DURATION", value_parser = parse_interval)]
    every: Option<Duration>,
    /// Serve Prometheus metrics at /metrics; a bare port is on loopback
    #[arg(long, value_name = "[IP:]PORT", value_parser = parse_address, requires = "every")]
    listen: Option<SocketAddr>,
    /// What to print: only news (text), or one line for every run (json)
    #[arg(long, value_enum, default_value_t)]
    format: Print,
    /// Exit 3 if a proposal is waiting, new or not
    #[arg(long, conflicts_with = "every")]
    exit_code: bool,
    #[command(flatten)]
    source: SourceFlags,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Print {
    #[default]
    Text,
    Json,
}

pub fn run(args: Args, config: Option<&Path>) -> Result<Exit> {
    let Some(config) = config else {
        diagnose(
            "error",
            "propose needs --config FILE. The least is one line: folder = \"proposals\"",
        );
        return Ok(Exit::Usage);
    };
    let Args { every, format, source, .. } = args;
    let source = source.check()?;
    ensure!(
        every.is_none() || !source.inputs().any(|file| file == Path::new("-")),
        "--every cannot read standard input more than once. Name a file"
    );
    let config = Config::read(config, &source.inputs().collect_vec())?;
    let writing = &stop_on_signal(every.is_some())?;
    let exporter = args.listen.map(Exporter::listen).transpose()?;
    if let Some(exporter) = &exporter {
        diagnose("note", &format!("Metrics are at http://{}/metrics", exporter.address));
    }
    let alert = &|news: &[String]| news.iter().for_each(|line| diagnose("alert", &one_line(line)));
    let hooks = Hooks { control: &Control::default(), writing, exporter: exporter.as_ref(), alert };
    let complain = |error: anyhow::Error| diagnose("error", &format!("{error:#}"));

    let Some(interval) = every else {
        let mut exit = Exit::Done;
        let mut errors = app::propose(&config, &source, hooks, |outcome| {
            exit = match outcome.meets_request {
                true => output::exit(args.exit_code && outcome.proposal.is_some()),
                false => Exit::RequestUnmet,
            };
            show(outcome, format)
        });
        let last = errors.pop();
        errors.into_iter().for_each(complain);
        return last.map_or(Ok(exit), Err);
    };
    loop {
        let began = Instant::now();
        app::propose(&config, &source, hooks, |outcome| show(outcome, format))
            .into_iter()
            .for_each(complain);
        thread::sleep(interval.saturating_sub(began.elapsed()));
    }
}

/// cron mails whatever is printed, so text has only news, holds and warnings.
fn show(outcome: &Outcome, format: Print) -> Result<()> {
    let reasons = one_line(&outcome.reasons.join(" ")).into_owned();
    tracing::info!("{:?}: {reasons}", outcome.verdict);
    for closed in &outcome.closed {
        tracing::info!("{:?}: {}. {}", closed.state, closed.id, one_line(&closed.reason));
    }
    output::echo(None, "warning", &outcome.warnings);
    let lines = match (format, outcome.verdict, &outcome.proposal) {
        (Print::Json, ..) => {
            vec![crate::report::render::printable_json(serde_json::to_string(outcome)?)]
        }
        (_, Verdict::Proposed, Some(proposal)) => {
            let headline = format!("Proposed: {}", proposal.path.display());
            let lines = std::iter::once(&headline).chain(&proposal.summary);
            lines.map(|line| one_line(line).into_owned()).collect()
        }
        (_, Verdict::HeldBack, _) => {
            diagnose("holding back", &reasons);
            Vec::new()
        }
        _ => Vec::new(),
    };
    output::print(|out| lines.iter().try_for_each(|line| writeln!(out, "{line}")))
}

/// Exits on a signal, once the returned lock is free. Only a write has to end first: reading,
/// planning and the webhook can be dropped. A signal ends a loop normally, and fails a single run.
fn stop_on_signal(is_loop: bool) -> Result<Arc<Mutex<()>>> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let writing = Arc::new(Mutex::new(()));
    let shared = Arc::clone(&writing);
    thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let _writing = shared.lock();
            signal_hook::low_level::exit(if is_loop { 0 } else { 128 + signal });
        }
    });
    Ok(writing)
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let interval = humantime::parse_duration(text).ok().filter(|time| time.as_secs() > 0);
    interval.ok_or("expected a duration such as 15m or 1h, at least 1s")
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or(text.parse()).map_err(|_| "expected a port, or an address such as 0.0.0.0:9464")
}
