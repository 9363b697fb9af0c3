//! What `propose` and `serve` share: their config, their signals and their errors.

use std::{path::Path, sync::Arc, thread};

use anyhow::{Result, ensure};
use itertools::Itertools;
use parking_lot::Mutex;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};

use super::{diagnose, flags::source::SourceFlags};
use crate::{app::propose::Config, source::Source};

/// `None`, after a message, if no config was given.
pub fn read(
    command: &str,
    config: Option<&Path>,
    source: &SourceFlags,
    is_loop: bool,
) -> Result<Option<(Config, Source)>> {
    let Some(config) = config else {
        diagnose(
            "error",
            &format!(
                "{command} needs --config FILE. The least is one line: folder = \"proposals\""
            ),
        );
        return Ok(None);
    };
    let source = source.check()?;
    ensure!(
        !is_loop || !source.inputs().any(|file| file == Path::new("-")),
        "a loop cannot read standard input more than once. Name a file"
    );
    let config = Config::read(config, &source.inputs().collect_vec())?;
    Ok(Some((config, source)))
}

/// Exits on a signal, after `close` and once the returned lock is free. Only a write has to end first:
/// reading, planning and the webhook can be dropped. A signal ends a loop normally, and fails a single run.
pub fn stop_on_signal(
    is_loop: bool,
    close: impl FnOnce() + Send + 'static,
) -> Result<Arc<Mutex<()>>> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let writing = Arc::new(Mutex::new(()));
    let shared = Arc::clone(&writing);
    thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            close();
            let _writing = shared.lock();
            signal_hook::low_level::exit(if is_loop { 0 } else { 128 + signal });
        }
    });
    Ok(writing)
}

pub fn complain(errors: Vec<anyhow::Error>) {
    errors.into_iter().for_each(|error| diagnose("error", &format!("{error:#}")));
}
