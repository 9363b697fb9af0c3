//! The terminal's layout. It uses no colour.

use comfy_table::{CellAlignment, presets};
use itertools::Itertools;
use textwrap::{Options, WordSplitter};

use super::document::{Block, Document, Table};
use crate::text::one_line;

const WIDTH: usize = 100;

pub fn lay_out(document: &Document) -> String {
    let mut lines = vec![wrapped(&document.headline, ""), wrapped(&document.subject, "")];
    let widest = document.points.iter().map(|point| point.label.len()).max();
    lines.extend(widest.map(|_| String::new()));
    for point in &document.points {
        let label = if point.alert { point.label.to_uppercase() } else { point.label.into() };
        lines.push(wrapped(&point.text, &format!("{label:0$}  ", widest.unwrap_or(0))));
    }
    for section in &document.sections {
        lines.extend([String::new(), one_line(&section.heading).into_owned()]);
        for (at, block) in section.blocks.iter().enumerate() {
            if matches!(section.blocks[..=at], [.., Block::Table(_), Block::Table(_)]) {
                lines.push(String::new());
            }
            match block {
                Block::Text(text) | Block::Note(text) => lines.push(wrapped(text, "  ")),
                Block::List(items) => lines.extend(items.iter().map(|item| wrapped(item, "  - "))),
                Block::Table(table) => {
                    lines.extend(aligned(table).map(|line| format!("  {line}")));
                    lines.extend(table.rest.iter().map(|rest| wrapped(rest, "  ")));
                }
                Block::Commands(commands) => {
                    lines.extend(commands.iter().map(|line| format!("  {}", one_line(line))));
                }
                Block::Chart(_) => {}
            }
        }
    }
    lines.join("\n") + "\n"
}

/// Wraps at spaces only, so that flags and partition names stay whole.
fn wrapped(text: &str, lead: &str) -> String {
    let hanging = " ".repeat(lead.len());
    let options = Options::new(WIDTH).initial_indent(lead).subsequent_indent(&hanging);
    let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(&one_line(text), options)
}

/// The table's header and rows, in columns of a fixed width.
pub fn aligned(table: &Table) -> impl Iterator<Item = String> {
    let cells = |row: &[String]| row.iter().map(|cell| one_line(cell).into_owned()).collect_vec();
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING).set_header(cells(&table.header));
    grid.add_rows(table.rows.iter().map(|row| cells(row)));
    for (column, &figures) in grid.column_iter_mut().zip(&table.figures) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if figures { CellAlignment::Right } else { CellAlignment::Left });
    }
    grid.lines().map(|line| line.trim_end().to_owned()).collect_vec().into_iter()
}
