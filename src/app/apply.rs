//! Runs, cancels or undoes a plan on a live cluster. Every change to a cluster goes through here.

use std::{fs::File, io::Write, path::Path};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    execute::{self, Action, Bundle, Event, LiveAdmin, Options, Outcome},
    formats::{
        disk::{Busy, Lock},
        rollout::PlanFiles,
        run_folder::RunFolder,
    },
    kafka::Client,
    report::render::printable_json,
    rollout::{Overrides, Status},
    source::Source,
};

/// A run whose bundle is read and locked. The lock lasts until this value is dropped.
pub struct Run<'a> {
    source: &'a Source,
    options: &'a Options,
    bundle: Option<Bundle>,
    log: Option<File>,
    _lock: Option<Lock>,
}

#[derive(Serialize)]
struct LogLine<'a> {
    time: String,
    #[serde(flatten)]
    event: &'a Event,
}

/// Reads and locks the bundle, and connects. The cluster is not changed, so a caller may be
/// killed here without harm.
pub fn open_run<'a>(
    source: &'a Source,
    bundle: Option<&Path>,
    options: &'a Options,
) -> Result<(Run<'a>, Client)> {
    let bundle = bundle.map(read_bundle).transpose()?;
    let folder = bundle.as_ref().filter(|_| !options.dry_run).map(|b| RunFolder::of(&b.path));
    let (_lock, log) = match folder.map(|f| anyhow::Ok((f.lock()?, f.open_log()?))).transpose() {
        // Cancelling must work from a folder that cannot be written to.
        Err(error) if matches!(options.action, Action::Abort) && !error.is::<Busy>() => {
            (None, None)
        }
        opened => opened?.unzip(),
    };
    let client = source.live().context("give --bootstrap-server")?.connect()?;
    Ok((Run { source, options, bundle, log, _lock }, client))
}

/// Runs until the end, or until `is_interrupted`. `on_event` gets each event, and its line of JSON.
pub fn apply(
    run: &Run,
    client: Client,
    is_interrupted: &dyn Fn() -> bool,
    mut on_event: impl FnMut(&Event, &str),
) -> Result<Outcome> {
    let mut admin = LiveAdmin::new(client, run.source, is_interrupted)?;
    Ok(execute::apply(run.bundle.as_ref(), run.options, &mut admin, &mut |event| {
        let line = LogLine { time: format!("{:.3}", Timestamp::now()), event: &event };
        let line =
            printable_json(serde_json::to_string(&line).expect("an event is plain data")) + "\n";
        if let Some(mut log) = run.log.as_ref().filter(|_| !matches!(event, Event::Progress(_))) {
            // A full disk must not leave moves unattended.
            let _ = log.write_all(line.as_bytes());
        }
        on_event(&event, &line);
    }))
}

impl Run<'_> {
    /// How far the bundle is, from a new reading of the cluster. `None` without a bundle.
    pub fn status(&self) -> Result<Option<Status>> {
        let Some(bundle) = &self.bundle else { return Ok(None) };
        let limits = &self.options.limits;
        let overrides = Overrides {
            throttle: limits.fixed_rate(),
            log_dir_throttle: limits.log_dir_throttle,
            max_disk_fill: limits.max_disk_fill,
        };
        Status::new(&bundle.path, self.source.load()?, true, overrides).map(Some)
    }
}

fn read_bundle(path: &Path) -> Result<Bundle> {
    // A link such as proposals/latest may be moved during the run.
    let path = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Bundle { plan: PlanFiles::read(&path)?, path })
}
