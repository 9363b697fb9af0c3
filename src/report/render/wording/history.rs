//! The words of the service's history: what was done, and how skew and disks have gone.

use itertools::Itertools;

use crate::{
    formats::service::{Event, Sample},
    model::{goal::Goal, units::Fraction},
    report::{
        format::{self, capital, duration, local, moment},
        render::{
            Report,
            document::{
                Bar, BarGroup, Block, Chart, Document, Medium, Section, Strip, Table, TableStyle,
            },
        },
        service::{DiskTrend, Trends},
    },
};

const LISTED_EVENTS: usize = 100;
const LISTED_DISKS: usize = 10;
const SECONDS_PER_BAR: i64 = 6 * 3600;
const SECONDS_PER_GROUP: i64 = 7 * 86_400;
/// A forecast further out than this says only that the disk hardly grows.
const HORIZON_SECONDS: u64 = 365 * 86_400;

impl Report for Trends<'_> {
    fn document(&self, _: Medium) -> Document {
        let samples = &self.history.samples;
        let limit = self.cluster.map(|cluster| cluster.fill_limit);
        let fullest =
            |sample: &Sample| sample.disk_fill.values().map(|fill| fill.0).reduce(f64::max);
        let mut charts = Vec::from_iter(chart("The fullest disk", samples, fullest, limit));
        charts.extend(Goal::balancing().filter_map(|goal| {
            let (title, name) = (format!("Skew of {}", format::load_name(goal)), goal.to_string());
            chart(&title, samples, |sample| Some(sample.skew.get(&name)?.0), None)
        }));
        let note = "One bar for the worst of every six hours. The line marks the fill limit.";
        let note = (!charts.is_empty()).then(|| Block::Note(note.into()));
        let disks = self.cluster.and_then(|cluster| forecast(&cluster.disks));
        let sections = [
            Section::of("What was done, and why", events(&self.history.events)),
            Section::of("When the disks will be full", disks.into_iter().flatten()),
            Section::of("The last four weeks", note.into_iter().chain(charts)),
        ];
        Document {
            title: "History",
            subject: String::new(),
            headline: "History".into(),
            points: Vec::new(),
            sections: sections.into_iter().flatten().collect(),
        }
    }
}

fn events(events: &[Event]) -> Option<Block> {
    let mut table = Table { style: TableStyle::Log, ..Table::new(3, ["When", "What", "Why"]) };
    let row = |event: &Event| {
        let by = event.by.as_ref().map_or(String::new(), |by| format!(" ({by})"));
        vec![
            moment(event.time),
            capital(&event.kind.to_string().replace('_', " ")) + &by,
            event.message.clone(),
        ]
    };
    table.fill(events.iter().map(row), LISTED_EVENTS, (events.len() as u64, "event"));
    (!events.is_empty()).then_some(Block::Table(table))
}

/// The soonest first, and the rest folded away.
fn forecast(disks: &[DiskTrend]) -> Option<Vec<Block>> {
    let row = |disk: &DiskTrend| {
        let (growth, full) = match (disk.growth_per_day, disk.seconds_to_full) {
            (None, _) => ("unknown".into(), "unknown".into()),
            (Some(growth), seconds) => (
                format!("{:+.2}%", growth.0 * 100.0),
                seconds
                    .filter(|&seconds| seconds < HORIZON_SECONDS)
                    .map_or("not within a year".into(), duration),
            ),
        };
        vec![disk.broker.to_string(), format::share(disk.fill), growth, full]
    };
    let soonest = disks.iter().sorted_by(|a, b| {
        let time = |disk: &DiskTrend| disk.seconds_to_full.unwrap_or(u64::MAX);
        time(a).cmp(&time(b)).then(b.fill.0.total_cmp(&a.fill.0))
    });
    let mut rows = soonest.map(row).collect_vec();
    let table = |style, rows: Vec<_>| {
        (!rows.is_empty()).then(|| {
            Block::Table(Table {
                style,
                rows,
                ..Table::new(1, ["Broker", "Fill", "Each day", "Full in"])
            })
        })
    };
    let rest = table(TableStyle::Folded, rows.split_off(LISTED_DISKS.min(rows.len())));
    let note = "At the last week's growth, less moves. That needs a day of watching.";
    Some(
        [table(TableStyle::Plain, rows)?]
            .into_iter()
            .chain(rest)
            .chain([Block::Note(note.into())])
            .collect(),
    )
}

/// Time that has no sample gets empty bars, so that a gap shows as one.
fn chart(
    title: &str,
    samples: &[Sample],
    figure: impl Fn(&Sample) -> Option<f64>,
    line: Option<Fraction>,
) -> Option<Block> {
    let figures =
        samples.iter().filter_map(|sample| Some((sample.time / SECONDS_PER_BAR, figure(sample)?)));
    let worst = figures.clone().into_grouping_map().reduce(|a, _, b| a.max(b));
    let (first, last) = worst.keys().copied().minmax().into_option()?;
    let top =
        worst.values().fold(if line.is_some() { 1.0 } else { 0.1 }, |top: f64, &own| top.max(own));
    let percent = |value: f64| super::bars::height(value, top);
    let bar = |at: i64| Bar {
        name: moment(at * SECONDS_PER_BAR),
        label: String::new(),
        value: worst.get(&at).map_or("not seen".into(), |&value| format::share(Fraction(value))),
        height: worst.get(&at).map_or(0.0, |&value| percent(value)),
        fair_height: line.map_or(0.0, |line| percent(line.0)),
    };
    let per_group = SECONDS_PER_GROUP / SECONDS_PER_BAR;
    let groups = ((last - first) / per_group + 1).min(4);
    let groups = (1..=groups).rev().map(|back| {
        let start = last + 1 - back * per_group;
        let rack = format!("from {}", local(start * SECONDS_PER_BAR, "%-d %b"));
        BarGroup { rack, bars: (start..start + per_group).map(bar).collect() }
    });
    let groups = groups.collect_vec();
    let latest = format::share(Fraction(figures.last()?.1));
    Some(Block::Chart(Chart {
        title: title.into(),
        top: Fraction(top).to_string(),
        bars: groups.len() * per_group as usize,
        strips: vec![Strip { name: "Latest".into(), range: latest, groups }],
    }))
}
