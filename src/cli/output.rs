//! How the commands that write a report print and end.

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::{Context, Result};

use crate::{
    cli::{Exit, diagnose, flags::text::TextFlags, screen},
    report::render::{self, Format, Next, Report, Screen},
    text::one_line,
};

/// A help layout with the examples above the long list of flags.
pub fn examples_first(examples: &str) -> String {
    format!("{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{examples}\n\n{{all-args}}")
}

/// Writes to standard output. A reader that stops early does not change the exit status.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// `next` ends a text report.
pub fn print_report(
    report: &impl Report,
    format: Format,
    TextFlags { details }: TextFlags,
    next: Option<Next>,
) -> Result<()> {
    let rendered = match format {
        Format::Text => render::text(report, &Screen { details, next, ..screen::of_stdout() }),
        _ => render::render(report, format)?,
    };
    print(|out| out.write_all(rendered.as_bytes()))
}

/// Repeats messages on standard error, unless a terminal has just shown them in a text report.
pub fn echo(shown: Option<Format>, level: &str, messages: impl IntoIterator<Item = impl ToString>) {
    if shown != Some(Format::Text) || !io::stdout().is_terminal() {
        for message in messages {
            diagnose(level, &one_line(&message.to_string()));
        }
    }
}

pub fn exit(flagged: bool) -> Exit {
    if flagged { Exit::ChangesOrFindings } else { Exit::Done }
}
