//! What standard output can show.

use std::{
    env,
    io::{self, IsTerminal},
};

use crate::report::render::Screen;

/// In fewer columns nothing is readable, so the lines may as well run over.
const MIN_COLUMNS: usize = 40;

/// A pipe or a file gets the same text wherever it is made.
pub fn of_stdout() -> Screen {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let on_terminal = io::stdout().is_terminal();
    let takes_colour = on_terminal && env::var_os("TERM").is_some_and(|term| term != "dumb");
    let is_forced = env::var_os("CLICOLOR_FORCE").is_some_and(|v| !v.is_empty() && v != "0");
    Screen {
        columns: columns().map_or(Screen::PROSE, |columns| columns.max(MIN_COLUMNS)),
        colour: !is_set("NO_COLOR") && (takes_colour || is_forced),
        ..Screen::default()
    }
}

fn columns() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}
