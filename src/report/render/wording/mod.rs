//! The words of each report, and the sections that they share.

mod brokers;
mod check;
mod compare;
mod figures;
mod plan;
mod racks;
mod trends;
mod verdict;

use itertools::Itertools;

use super::{
    diff::{self, RackTags},
    document::{Block, Medium, Point, Section, Table, TableStyle},
};
use crate::report::{
    Changes, ClusterFacts, Finding,
    format::{self, count},
    stats::Audit,
};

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
    Some(Point::new("Rates", format!("From {origin}. They cover {share} of the {whole}{rest}.")))
}

fn alerts<'a>(label: &'static str, findings: &'a [Finding]) -> impl Iterator<Item = Point> + 'a {
    findings.iter().map(move |finding| Point::alert(label, &finding.message))
}

fn list_section(heading: &str, items: impl Iterator<Item = String>) -> Option<Section> {
    let items = items.collect_vec();
    Section::of(heading, (!items.is_empty()).then_some(Block::List(items)))
}

fn advice_section(advice: &[Finding]) -> Option<Section> {
    list_section("What no plan can fix", advice.iter().map(|advice| advice.message.clone()))
}

fn diff_section(
    heading: String,
    cluster: &ClusterFacts,
    changes: &Changes,
    max_rows: usize,
) -> Option<Section> {
    changes.listed.first()?;
    let tags = RackTags::new(cluster);
    let mut table =
        Table { style: TableStyle::Diff, ..Table::new(diff::HEADER.len(), diff::HEADER) };
    let rows = changes.listed.iter().map(|change| tags.row(change));
    table.fill(rows, max_rows, (changes.total.partitions, "change"));
    table.rest = table.rest.map(|rest| format!("{rest} --format diff prints them all."));
    let table = Block::Table(table.without_empty_columns());
    let legend = tags.legend().map(|legend| Block::Note(format!("Racks: {legend}.")));
    Section::of(heading, [table].into_iter().chain(legend))
}

/// For a part that would push a terminal's report past a screenful.
fn unless_terminal<T>(medium: Medium, part: impl FnOnce() -> Option<T>) -> Option<T> {
    (medium != Medium::Terminal).then(part).flatten()
}
