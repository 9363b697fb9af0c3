//! Tables in a fixed-width font.

use comfy_table::{CellAlignment, presets};
use itertools::Itertools;
use textwrap::core::display_width;

use super::{
    diff,
    document::{Table, TableStyle},
};
use crate::text::one_line;

/// The table's header and rows.
pub fn aligned(table: &Table) -> Vec<String> {
    lines(table, &(0..table.header.len()).collect_vec())
}

/// The same within `width`. A diff gives up columns that repeat others. What is still too wide is
/// split into several tables, which all begin with the first column.
pub fn fitted(table: &Table, width: usize) -> Vec<Vec<String>> {
    let cells = |column: usize| table.rows.iter().chain([&table.header]).map(move |r| &r[column]);
    let widest = |column| cells(column).map(|cell| display_width(&one_line(cell))).max();
    let widths = (0..table.header.len()).filter_map(widest).collect_vec();
    let fits =
        |columns: &[usize]| columns.iter().map(|&c| widths[c] + 2).sum::<usize>() <= width + 2;
    let without = |names: &&[&str]| {
        table.header.iter().positions(|name| !names.contains(&name.as_str())).collect_vec()
    };
    let choices = if table.style == TableStyle::Diff { diff::SPARE } else { &[&[][..]] };
    let kept = choices.iter().map(without).find_or_last(|columns| fits(columns));

    let mut parts: Vec<Vec<usize>> = Vec::new();
    for column in kept.unwrap_or_default() {
        match parts.last_mut() {
            None => parts.push(vec![column]),
            Some(part) if part.len() < 2 || fits(&[part, &[column][..]].concat()) => {
                part.push(column);
            }
            Some(_) => parts.push(vec![0, column]),
        }
    }
    parts.iter().map(|columns| lines(table, columns)).collect()
}

fn lines(table: &Table, columns: &[usize]) -> Vec<String> {
    let cells =
        |row: &[String]| columns.iter().map(|&c| one_line(&row[c]).into_owned()).collect_vec();
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING).set_header(cells(&table.header));
    grid.add_rows(table.rows.iter().map(|row| cells(row)));
    for (column, &at) in grid.column_iter_mut().zip(columns) {
        column.set_padding((0, 2));
        let figures = table.figures[at];
        column.set_cell_alignment(if figures { CellAlignment::Right } else { CellAlignment::Left });
    }
    grid.lines().map(|line| line.trim_end().to_owned()).collect()
}
