//! The words of each report, and the sections that they share.

mod answers;
mod bars;
mod brokers;
mod capacity;
mod check;
mod compare;
mod cost;
mod day;
mod figures;
mod findings;
mod history;
mod log_dirs;
mod maintenance;
mod place;
mod plan;
mod proven;
mod racks;
mod risks;
mod service;
mod survivors;
mod top;
mod trends;
mod verdict;

use std::borrow::Borrow;

use itertools::Itertools;

use super::{
    diff::{self, RackTags},
    document::{Block, Point, Rank, Section, Table, TableStyle},
    summary,
};
use crate::{
    model::warning::Warning,
    report::{
        Change, Changes, ClusterFacts, Finding, Severity,
        format::{self, count, number},
        stats::Audit,
    },
};

/// The changes in a summary that has room for them.
const SUMMARY_CHANGES: usize = 6;
/// With rates for less of the cluster than this, a summary always says so.
const GOOD_COVERAGE: f64 = 0.9;

/// One assignment among those shown together.
#[derive(Clone, Copy)]
struct Side<'a> {
    name: &'a str,
    audit: &'a Audit,
    /// `None` for the cluster as it is.
    changes: Option<&'a Changes>,
}

/// `a → b`, or one value if it does not change.
fn progression(values: impl Iterator<Item = String>) -> String {
    values.dedup().join(" → ")
}

/// One cell for figures in turn. More than two have no one direction, so they get no arrows.
fn side_by_side(figures: Vec<String>) -> String {
    match figures.len() > 2 && !figures.iter().all_equal() {
        true => figures.join(" · "),
        false => progression(figures.into_iter()),
    }
}

fn subject(cluster: &ClusterFacts) -> String {
    let racks = match cluster.racks.len() as u64 {
        0 => "with no known racks".into(),
        racks => format!("in {}", count(racks, "rack")),
    };
    format!(
        "{}{} {racks}; {} in {}.",
        cluster.id.as_ref().map_or(String::new(), |id| format!("Cluster {id}: ")),
        count(cluster.brokers, "broker"),
        count(cluster.partitions, "partition"),
        count(cluster.topics, "topic"),
    )
}

fn rates(cluster: &ClusterFacts) -> Option<Point> {
    let rates = cluster.rates.as_ref()?;
    let origin = rates.origin.as_ref().map_or("the input".into(), ToString::to_string);
    let whole = if rates.by_bytes { "bytes" } else { "partitions" };
    let rest = if rates.coverage.0 < 1.0 { "; the rest are estimated" } else { "" };
    let share = format::share(rates.coverage);
    let text = format!("From {origin}. They cover {share} of the {whole}{rest}.");
    Some(match rates.coverage.0 {
        ..GOOD_COVERAGE => Point::caution("Rates", text),
        1.0.. if rates.origin.is_none() => Point::new("Rates", text).ranked(Rank::Detail),
        _ => Point::new("Rates", text).ranked(Rank::Background),
    })
}

fn finding_label(finding: &Finding) -> &'static str {
    if finding.severity() == Severity::Critical { "Critical" } else { "Finding" }
}

fn alerts(findings: &[Finding]) -> impl Iterator<Item = Point> {
    findings.iter().map(|finding| match finding.severity() {
        Severity::Info => Point::caution("Minor", finding.to_string()),
        _ => Point::alert(finding_label(finding), finding.to_string()),
    })
}

/// `No findings`, `2 findings` or `3 findings (1 critical)`.
fn finding_count<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let by_severity = findings.into_iter().counts_by(Finding::severity);
    match (by_severity.values().sum::<usize>(), by_severity.get(&Severity::Critical)) {
        (0, _) => "No findings".into(),
        (all, None) => count(all, "finding"),
        (all, Some(critical)) => format!("{} ({critical} critical)", count(all, "finding")),
    }
}

fn warnings(all: impl IntoIterator<Item = impl Borrow<Warning>>) -> impl Iterator<Item = Point> {
    all.into_iter().map(|warning| {
        let (severity, message) = (warning.borrow().severity(), warning.borrow().to_string());
        match severity {
            Severity::Critical => Point::alert("Critical", message),
            Severity::Warning => Point::caution("Warning", message),
            Severity::Info => Point::caution("Note", message),
        }
    })
}

/// What no plan can fix, and what would.
fn advice(advice: &[Finding]) -> impl Iterator<Item = Point> {
    advice.iter().map(|advice| Point::new("Advice", advice.to_string()).ranked(Rank::Background))
}

/// Every change in order of name, or else the largest `max_rows`.
fn diff_section(
    heading: String,
    cluster: &ClusterFacts,
    changes: &Changes,
    max_rows: usize,
) -> Option<Section> {
    changes.largest.first()?;
    let (tags, all) = (RackTags::new(cluster), changes.touched);
    let table = |listed: &[&Change]| {
        let mut table =
            Table { style: TableStyle::Diff, ..Table::new(diff::HEADER.len(), diff::HEADER) };
        table.rows.extend(listed.iter().map(|change| tags.row(change)));
        table.without_empty_columns()
    };
    let mut listed = changes.largest.iter().take(max_rows).collect_vec();
    let short = Section::of(
        match (all as usize, changes.total.bytes.is_some_and(|bytes| bytes.0 > 0)) {
            (..=summary::MIN_DIFF_ROWS, _) => heading.clone(),
            (_, true) => {
                format!("{heading}, largest first (--format diff prints all {})", number(all))
            }
            (_, false) => format!("{heading} (--format diff prints all {})", number(all)),
        },
        [Block::Table(table(&listed[..listed.len().min(SUMMARY_CHANGES)]))],
    );
    let rest = (all > listed.len() as u64).then(|| {
        let shown = number(listed.len() as u64);
        format!("These are the largest {shown} of {}. --format diff prints them all.", number(all))
    });
    if rest.is_none() {
        listed.sort_by_key(|change| (&change.topic, change.partition));
    }
    let whole = Block::Table(Table { rest, ..table(&listed) });
    let legend = tags.legend().map(|legend| Block::Note(format!("Racks: {legend}.")));
    Some(Section::of(heading, [whole].into_iter().chain(legend))?.with_short(short))
}

/// A table of goals with a column for each side, whose short form has only the rows that differ.
fn sides_section(heading: &str, table: Table, note: Option<Block>) -> Option<Section> {
    let mut short = table.clone();
    let differs = |row: &Vec<String>| {
        let mut figures = row[2..].iter().filter(|cell| !cell.is_empty());
        match row[2].is_empty() {
            true => figures.any(|cell| !["0", "none", "unknown"].contains(&cell.as_str())),
            false => !figures.all_equal(),
        }
    };
    short.rows.retain(differs);
    short.rows.iter_mut().for_each(|row| row[0].clear());
    let short = (!short.rows.is_empty()).then(|| Block::Table(short.without_empty_columns()));
    let whole = Section::of(heading, [Block::Table(table)].into_iter().chain(note))?;
    Some(whole.with_short(Section::of(heading, short)))
}
