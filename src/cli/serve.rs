//! `rackplan serve`.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use jiff::Timestamp;

use super::{Exit, diagnose, flags::source::SourceFlags, output, rounds};
use crate::{
    app::{
        propose::Hooks,
        serve::{Pilot, RealWorld, Service},
    },
    formats::service::Event,
    planner::Control,
    text::one_line,
    web,
};

const EXAMPLES: &str = "\
Examples:
  rackplan serve --config rackplan.toml

It changes a cluster only when a person approves, or [autopilot] in the config says auto.";

#[derive(Debug, clap::Args)]
#[command(help_template = output::examples_first(EXAMPLES))]
pub struct Args {
    #[command(flatten)]
    source: SourceFlags,
}

pub fn run(args: Args, config: Option<&Path>) -> Result<Exit> {
    let Some((config, source)) = rounds::read("serve", config, &args.source, true)? else {
        return Ok(Exit::Usage);
    };
    let is_live = source.live().is_some();
    let service = Arc::new(Service::open(config, is_live, Timestamp::now().as_second(), log)?);
    let world = RealWorld::new(source, Arc::clone(&service.schedule));
    let mut pilot = Pilot::new(Arc::clone(&service), world)?;
    let closing = Arc::clone(&service);
    let writing = &rounds::stop_on_signal(true, move || closing.close())?;
    let metrics = web::Metrics::default();
    let url = web::serve(Arc::clone(&service), metrics.clone())?;
    diagnose("note", &format!("The page is at {url}/"));

    let publish = &|text| metrics.publish(text);
    let hooks = Hooks { control: &Control::default(), writing, publish, alert: &|_| {} };
    service.schedule.repeat(service.config.serve.every, || rounds::complain(pilot.round(hooks)))
}

fn log(Event { time, kind, by, message, .. }: &Event) {
    let time = Timestamp::from_second(*time).unwrap_or_default();
    let by = by.as_ref().map_or(String::new(), |by| format!(" ({by})"));
    let line = format!("{time} {kind}{by}: {message}");
    // A log that nobody reads must not end the service.
    let _ = output::print(|out| writeln!(out, "{}", one_line(&line)));
}
