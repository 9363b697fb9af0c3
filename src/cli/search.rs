//! The operator's hold on a search: a time limit, Ctrl-C and a progress bar.

use std::{
    io::{self, IsTerminal},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::{consts::SIGINT, flag};

use crate::planner::Control;

const STEPS: u64 = 1000;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct SearchFlags {
    /// Stop searching after this long, such as 30s, and take the best plan so far
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub time_limit: Option<Duration>,
}

impl SearchFlags {
    /// Runs `search`. During it, one Ctrl-C cuts it short and a second ends the process.
    pub fn watch<T>(self, search: impl FnOnce(&Control) -> Result<T>) -> Result<T> {
        let interrupted = Arc::new(AtomicBool::new(false));
        // In this order, the first signal finds the flag still clear.
        flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))?;
        flag::register(SIGINT, Arc::clone(&interrupted))?;

        let began = Instant::now();
        let style = ProgressStyle::with_template("{elapsed:>3} [{bar:24}] {wide_msg}")?;
        let bar = ProgressBar::new(STEPS).with_style(style.progress_chars("=> "));
        let (shown, stopping) = (bar.clone(), Arc::clone(&interrupted));
        let progress = move |stage: &str, done: f64| {
            let hint = match stopping.load(Ordering::Relaxed) {
                true => "stopping; Ctrl-C again quits",
                false => "Ctrl-C takes the best plan so far",
            };
            shown.set_position((done * STEPS as f64) as u64);
            shown.set_message(format!("{stage} ({hint})"));
        };
        let on_terminal = io::stderr().is_terminal();
        if on_terminal {
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        let outcome = search(&Control {
            deadline: self.time_limit.and_then(|limit| began.checked_add(limit)),
            interrupted: Arc::clone(&interrupted),
            progress: on_terminal.then(|| Arc::new(progress) as _),
            is_draft: false,
        });
        bar.finish_and_clear();
        // With nothing left to cut short, the next Ctrl-C ends the process.
        interrupted.store(true, Ordering::Relaxed);
        outcome
    }
}
