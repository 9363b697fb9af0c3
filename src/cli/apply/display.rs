//! Shows a run's events: a progress bar in a terminal, plain lines elsewhere, or JSON.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};
use jiff::ZonedDateTime;

use crate::{cli::flags::format::TextOrJson, execute::Event, text::printable};

/// Without a terminal, progress is a line in a log.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
const BAR_STEPS: u64 = 1000;

pub struct Display {
    format: TextOrJson,
    bar: Option<ProgressBar>,
    progress_shown_at: Option<Instant>,
}

impl Display {
    pub fn new(format: TextOrJson) -> Self {
        Self { format, bar: None, progress_shown_at: None }
    }

    /// A failure to write is ignored: a closed pipe or a full disk must not leave moves unattended.
    pub fn show(&mut self, event: &Event, json: &str) {
        let _ = match self.format {
            TextOrJson::Json => io::stdout().write_all(json.as_bytes()),
            TextOrJson::Text => self.show_text(event),
        };
    }

    fn show_text(&mut self, event: &Event) -> io::Result<()> {
        let text = printable(&event.to_string()).into_owned();
        match event {
            // The log has each of these, and the progress line sums them up.
            Event::MoveStarted(_)
            | Event::MoveFinished(_)
            | Event::LogDirMoveStarted(_)
            | Event::LogDirMoveFinished(_)
            | Event::Elected(_) => return Ok(()),
            Event::WouldConfigure { .. }
            | Event::ThrottleCleared(_)
            | Event::WouldClearThrottle(_)
            | Event::WouldReassign(_)
            | Event::WouldCancel(_)
            | Event::WouldSetLogDir(_)
            | Event::WouldCancelLogDirMove(_)
            | Event::WouldElect(_) => {
                return writeln!(io::stdout(), "{text}");
            }
            Event::Progress(totals) if io::stderr().is_terminal() => {
                let bar = self.bar.get_or_insert_with(|| {
                    let style = ProgressStyle::with_template("{percent:>3}% {wide_bar}\n{msg}");
                    ProgressBar::new(BAR_STEPS).with_style(style.expect("the template is valid"))
                });
                bar.set_position((totals.share_done() * BAR_STEPS as f64) as u64);
                let waiting =
                    totals.waiting_for.as_deref().map(|reason| format!("\n{}", printable(reason)));
                bar.set_message(text + &waiting.unwrap_or_default());
                return Ok(());
            }
            Event::Progress(_)
                if self.progress_shown_at.is_some_and(|at| at.elapsed() < PROGRESS_INTERVAL) =>
            {
                return Ok(());
            }
            Event::Progress(_) => self.progress_shown_at = Some(Instant::now()),
            Event::Ended(_) => self.bar.take().iter().for_each(ProgressBar::finish_and_clear),
            _ => {}
        }
        let print =
            || writeln!(io::stderr(), "{} {text}", ZonedDateTime::now().strftime("%H:%M:%S"));
        self.bar.as_ref().map_or_else(print, |bar| bar.suspend(print))
    }
}
