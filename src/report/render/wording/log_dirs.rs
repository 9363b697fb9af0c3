//! The log directories inside the brokers, as a table and a chart, and the answers about them.

use itertools::Itertools;

use super::side_by_side;
use crate::{
    model::{
        goal::Goal,
        units::{Bytes, Fraction},
    },
    plan::Reason,
    report::{
        DirLoad, DirRow, PlanReport,
        format::{self, capital, count, number, verb},
        render::document::{
            Bar, BarGroup, Block, Chart, Medium, Point, Section, Strip, Table, TableStyle,
        },
    },
    text,
};

/// With more directories, a page folds their table away under the chart.
const MAX_UNFOLDED: usize = 12;
/// With more, the bars would be thinner than a pixel.
const MAX_BARS: usize = 1000;

/// A name, and the load of each directory at that time.
type Column<'a> = (&'a str, Vec<DirLoad>);

/// Today's figures, and those after each of `plans`, which have a name and rows of their own.
pub fn section(rows: &[DirRow], plans: &[(&str, &[DirRow])], medium: Medium) -> Option<Section> {
    rows.first()?;
    let now =
        (if plans.is_empty() { "Now" } else { "Before" }, rows.iter().map(|row| row.now).collect());
    let after = plans
        .iter()
        .map(|&(name, rows)| (name, rows.iter().map(|row| row.after.unwrap_or(row.now)).collect()));
    let columns: Vec<Column> = [now].into_iter().chain(after).collect();
    let peaks = if let [(_, only)] = plans { only } else { &[][..] };

    let mut blocks = Vec::new();
    let mut table = table(rows, &columns, peaks, medium);
    if medium == Medium::Page && rows.len() <= MAX_BARS {
        let note =
            "One bar for each log directory, grouped by broker. The line marks the broker's mean.";
        blocks.extend([Block::Note(note.into()), Block::Chart(chart(rows, &columns))]);
        if rows.len() > MAX_UNFOLDED {
            table.style = TableStyle::Folded;
        }
    }
    blocks.push(Block::Table(table));
    Section::of("Log directories", blocks)
}

/// Every directory in order, or else the failed and the fullest.
fn table(rows: &[DirRow], columns: &[Column], peaks: &[DirRow], medium: Medium) -> Table {
    let mut order = (0..rows.len()).collect_vec();
    if rows.len() > medium.rows() {
        let weight = |at: usize| if rows[at].failed { f64::MAX } else { level(rows[at].now, true) };
        order.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
    }
    let row = |at: usize| {
        let across = |figure: fn(DirLoad) -> String| {
            side_by_side(columns.iter().map(|(_, loads)| figure(loads[at])).collect())
        };
        vec![
            format!(
                "{}:{}{}",
                rows[at].broker,
                rows[at].path,
                if rows[at].failed { " (failed)" } else { "" }
            ),
            across(|load| number(load.replicas)),
            across(|load| load.bytes.to_string()),
            across(|load| load.fill.map(|fill| fill.to_string()).unwrap_or_default()),
            peaks
                .get(at)
                .and_then(|row| row.peak_fill)
                .map(|fill| fill.to_string())
                .unwrap_or_default(),
        ]
    };
    let mut table = Table::new(1, ["Directory", "Replicas", "Size", "Fill", "Peak"]);
    table.fill(order.into_iter().map(row), medium.rows(), (rows.len() as u64, "row"));
    table.without_empty_columns()
}

/// Its fill if `by_fill` and that is known, else its bytes.
fn level(load: DirLoad, by_fill: bool) -> f64 {
    load.fill.filter(|_| by_fill).map_or(load.bytes.0 as f64, |fill| fill.0)
}

fn chart(rows: &[DirRow], columns: &[Column]) -> Chart {
    let by_fill = rows.iter().all(|row| row.failed || row.now.fill.is_some());
    let shown = |level: f64| {
        if by_fill { Fraction(level).to_string() } else { Bytes(level as u64).to_string() }
    };
    let top = columns
        .iter()
        .flat_map(|(_, loads)| loads)
        .map(|&load| level(load, by_fill))
        .fold(1.0, f64::max);
    let percent = |level: f64| super::bars::height(level, top);
    let order = (0..rows.len()).collect_vec();
    let strip = |(name, loads): &Column| {
        let working = |members: &[usize]| {
            members
                .iter()
                .filter(|&&at| !rows[at].failed)
                .map(|&at| level(loads[at], by_fill))
                .collect_vec()
        };
        let group = |members: &[usize]| {
            let levels = working(members);
            let mean = levels.iter().sum::<f64>() / levels.len().max(1) as f64;
            let bar = |&at: &usize| Bar {
                name: format!("{}:{}", rows[at].broker, rows[at].path),
                label: String::new(),
                value: if rows[at].failed {
                    "failed".into()
                } else {
                    shown(level(loads[at], by_fill))
                },
                height: percent(level(loads[at], by_fill)),
                fair_height: percent(mean),
            };
            BarGroup {
                rack: rows[members[0]].broker.to_string(),
                bars: members.iter().map(bar).collect(),
            }
        };
        let range = working(&order).into_iter().minmax().into_option();
        Strip {
            name: (*name).into(),
            range: range.map_or(String::new(), |(low, high)| {
                [low, high].map(shown).iter().dedup().join("–")
            }),
            groups: order.chunk_by(|&a, &b| rows[a].broker == rows[b].broker).map(group).collect(),
        }
    };
    let title = if by_fill { "Fill of log directories" } else { "Size of log directories" };
    Chart {
        title: title.into(),
        top: shown(top),
        bars: rows.len(),
        strips: columns.iter().map(strip).collect(),
    }
}

fn verdict(report: &PlanReport, label: &'static str, text: String) -> Point {
    if report.unmet.is_empty() { Point::good(label, text) } else { Point::caution(label, text) }
}

pub fn emptied(report: &PlanReport) -> Option<Point> {
    let named = &report.request.remove_log_dir;
    let rows = report
        .disk
        .log_dirs
        .iter()
        .filter(|row| named.iter().any(|dir| dir.broker == row.broker && dir.path == row.path));
    let ends = rows.filter_map(|row| {
        let (was, is) = (count(row.now.replicas, "replica"), number(row.after?.replicas));
        Some(format!("{}:{} goes from {was} to {is}", row.broker, row.path))
    });
    let ends = text::list(ends);
    (!ends.is_empty()).then(|| verdict(report, "Emptied", format!("Log directory {ends}.")))
}

pub fn balanced(report: &PlanReport) -> Option<Point> {
    (report.request.balance_log_dirs && report.unmet.is_empty()).then(|| {
        let brokers = report.disk.log_dirs.chunk_by(|a, b| a.broker == b.broker);
        match brokers.into_iter().any(|dirs| dirs.iter().filter(|dir| !dir.failed).count() > 1) {
            true => Point::good("Log dirs", "Each volume ends close to its broker's fill."),
            false => {
                Point::new("Log dirs", "No broker has several, so there is nothing to balance.")
            }
        }
    })
}

pub fn repaired(report: &PlanReport) -> Option<Point> {
    let changed = |reason| report.changes.partitions_for(reason);
    let parts = [
        (changed(Reason::Repair), "a lost replica back"),
        (changed(Reason::Goal(Goal::Racks)), "a better rack spread"),
        (changed(Reason::Goal(Goal::Fill)), "off a full broker"),
    ];
    let parts = parts.into_iter().filter(|part| part.0 > 0);
    let text = parts
        .map(|(n, what)| format!("{} {} {what}", count(n, "partition"), verb(n, "gets", "get")))
        .join("; ");
    (report.request.repair && !text.is_empty())
        .then(|| verdict(report, "Repair", capital(&text) + "."))
}

/// The cost of the moves inside brokers.
pub fn moves(report: &PlanReport) -> Option<Point> {
    let advice = report.throttle.log_dirs.as_ref()?;
    let time = advice
        .duration_seconds
        .map_or(String::new(), |s| format!(", in about {}", format::duration(s)));
    let text = format!(
        "{} ({}) {} log directory{time} at {} on each broker (--log-dir-throttle).",
        count(advice.moves, "replica"),
        advice.bytes,
        verb(advice.moves, "changes", "change"),
        advice.throttle_bytes_per_sec
    );
    Some(Point::new("Inside", text))
}
