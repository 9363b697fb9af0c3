//! Tables in a fixed-width font.

use comfy_table::{CellAlignment, presets};
use itertools::Itertools;
use textwrap::{Options, WordSplitter, core::display_width};

use super::{
    diff,
    document::{Table, TableStyle},
};
use crate::text::one_line;

const GAP: usize = 2;
/// Words are not wrapped into a column narrower than this.
const MIN_WRAPPED: usize = 16;

#[derive(Clone, Copy)]
struct Column {
    /// Its position in the table.
    at: usize,
    width: usize,
}

/// The table's header and rows.
pub fn aligned(table: &Table) -> Vec<String> {
    lines(table, &columns(table))
}

/// The same within `width`. A diff gives up columns that repeat others, and any other table wraps
/// its widest column of words. Failing that it is split into several, which share the first column.
pub fn fitted(table: &Table, width: usize) -> Vec<Vec<String>> {
    let excess = |columns: &[Column]| {
        columns.iter().map(|column| column.width + GAP).sum::<usize>().saturating_sub(width + GAP)
    };
    let mut kept = columns(table);
    if table.style == TableStyle::Diff {
        let without = |names: &&[&str]| {
            let is_kept = |column: &Column| !names.contains(&table.header[column.at].as_str());
            kept.iter().copied().filter(is_kept).collect_vec()
        };
        let fewer = diff::SPARE.iter().map(without).find_or_last(|columns| excess(columns) == 0);
        kept = fewer.unwrap_or_default();
    } else {
        let excess = excess(&kept);
        let words = kept.iter_mut().filter(|column| !table.figures[column.at]);
        let widest = words.max_by_key(|column| column.width);
        if let Some(widest) = widest.filter(|column| column.width >= MIN_WRAPPED + excess) {
            widest.width -= excess;
        }
    }

    let mut parts: Vec<Vec<Column>> = Vec::new();
    for &column in &kept {
        match parts.last_mut() {
            None => parts.push(vec![column]),
            Some(part) if part.len() < 2 || excess(&[part, &[column][..]].concat()) == 0 => {
                part.push(column);
            }
            Some(_) => parts.push(vec![kept[0], column]),
        }
    }
    parts.iter().map(|columns| lines(table, columns)).collect()
}

fn columns(table: &Table) -> Vec<Column> {
    let column = |at: usize| {
        let cells = table.rows.iter().chain([&table.header]).map(|row| one_line(&row[at]));
        Column { at, width: cells.map(|cell| display_width(&cell)).max().unwrap_or(0) }
    };
    (0..table.header.len()).map(column).collect()
}

fn lines(table: &Table, columns: &[Column]) -> Vec<String> {
    let cell = |row: &[String], column: &Column| match one_line(&row[column.at]) {
        text if display_width(&text) <= column.width => text.into_owned(),
        text => {
            let options = Options::new(column.width).word_splitter(WordSplitter::NoHyphenation);
            textwrap::fill(&text, options.subsequent_indent(" "))
        }
    };
    let cells = |row: &[String]| columns.iter().map(|column| cell(row, column)).collect_vec();
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING).set_header(cells(&table.header));
    grid.add_rows(table.rows.iter().map(|row| cells(row)));
    for (shown, column) in grid.column_iter_mut().zip(columns) {
        shown.set_padding((0, GAP as u16));
        let figures = table.figures[column.at];
        shown.set_cell_alignment(if figures { CellAlignment::Right } else { CellAlignment::Left });
    }
    grid.lines().map(|line| line.trim_end().to_owned()).collect()
}
