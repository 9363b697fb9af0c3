//! Cuts a document down to what an operator reads in half a minute.
//!
//! A summary has the points that are not [`Rank::Detail`], and the short form of each section that
//! has one. While that is too long it gives up, in this order: rows of the diff, background points,
//! and the figures of the last items in long lists, whose names stay. Alerts and warnings are never
//! left out, so a report with many runs over.

use super::document::{Block, Document, Rank, TableStyle};

const LINES: usize = 30;
pub const MIN_DIFF_ROWS: usize = 3;
const MIN_ITEMS: usize = 3;

/// `height` is how many lines a document takes.
pub fn shorten(document: &mut Document, height: impl Fn(&Document) -> usize) {
    document.points.retain(|point| point.rank != Rank::Detail);
    let sections = std::mem::take(&mut document.sections).into_iter();
    document.sections = sections.filter_map(|section| Some(*section.short?)).collect();
    let steps: [fn(&mut Document) -> Option<()>; 3] = [drop_change, drop_background, drop_figure];
    for step in steps {
        while height(document) > LINES && step(document).is_some() {}
    }
}

fn drop_change(document: &mut Document) -> Option<()> {
    let mut blocks = document.sections.iter_mut().flat_map(|section| &mut section.blocks);
    blocks.find_map(|block| match block {
        Block::Table(diff) if diff.style == TableStyle::Diff && diff.rows.len() > MIN_DIFF_ROWS => {
            diff.rows.pop().map(drop)
        }
        _ => None,
    })
}

fn drop_background(document: &mut Document) -> Option<()> {
    let last = document.points.iter().rposition(|point| point.rank == Rank::Background)?;
    document.points.remove(last);
    Some(())
}

fn drop_figure(document: &mut Document) -> Option<()> {
    const ALSO: &str = "and ";
    let longest = document.points.iter_mut().rev().max_by_key(|point| point.items.len());
    let point = longest.filter(|point| point.items.len() > MIN_ITEMS)?;
    let name = point.items.pop()?.brief;
    point.text = match point.text.strip_prefix(ALSO) {
        Some(later) => format!("{ALSO}{name}, {later}"),
        None => format!("{ALSO}{name}"),
    };
    Some(())
}
