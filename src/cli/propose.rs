//! `rackplan propose`.

use std::{net::SocketAddr, path::Path, time::Duration};

use anyhow::Result;

use super::{
    Exit, diagnose,
    flags::{format::TextOrJson, source::SourceFlags},
    output, rounds,
};
use crate::{
    app::{
        self, Schedule,
        propose::{Hooks, Outcome, Verdict},
    },
    formats::config::{parse_address, parse_interval},
    planner::Control,
    text::one_line,
    web,
};

const EXAMPLES: &str = "\
Examples:
  rackplan propose --bootstrap-server localhost:9092 --config rackplan.toml
  rackplan propose --bootstrap-server localhost:9092 --config rackplan.toml --every 1h --listen 9464

The least config is one line: folder = \"proposals\". It applies nothing; `rackplan serve` can.";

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
    format: TextOrJson,
    /// Exit 3 if a proposal is waiting, new or not
    #[arg(long, conflicts_with = "every")]
    exit_code: bool,
    #[command(flatten)]
    source: SourceFlags,
}

pub fn run(args: Args, config: Option<&Path>) -> Result<Exit> {
    let Args { every, format, source, .. } = args;
    let Some((config, source)) = rounds::read("propose", config, &source, every.is_some())? else {
        return Ok(Exit::Usage);
    };
    let writing = &rounds::stop_on_signal(every.is_some(), || {})?;
    let metrics = web::Metrics::default();
    if let Some(address) = args.listen {
        let url = web::serve_metrics(address, metrics.clone())?;
        diagnose("note", &format!("Metrics are at {url}/metrics"));
    }
    let alert = &|news: &[String]| news.iter().for_each(|line| diagnose("alert", &one_line(line)));
    let publish = &|text| metrics.publish(text);
    let hooks = Hooks { control: &Control::default(), writing, publish, alert };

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
        rounds::complain(errors);
        return last.map_or(Ok(exit), Err);
    };
    Schedule::default().repeat(interval, || {
        rounds::complain(app::propose(&config, &source, hooks, |outcome| show(outcome, format)));
    })
}

/// cron mails whatever is printed, so text has only news, holds and warnings.
fn show(outcome: &Outcome, format: TextOrJson) -> Result<()> {
    let reasons = one_line(&outcome.reasons.join(" ")).into_owned();
    tracing::info!("{:?}: {reasons}", outcome.verdict);
    for closed in &outcome.closed {
        tracing::info!("{:?}: {}. {}", closed.state, closed.id, one_line(&closed.reason));
    }
    output::echo(None, "warning", &outcome.warnings);
    let lines = match (format, outcome.verdict, &outcome.proposal) {
        (TextOrJson::Json, ..) => {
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
