//! The words and the chart for the hours of the day.

use itertools::Itertools;

use super::{Side, bars};
use crate::{
    model::{cluster::HOURS, units::BytesPerSec},
    report::{
        render::document::{Bar, BarGroup, Block, Chart, Point, Section, Strip, Table, TableStyle},
        stats::{Audit, Day},
    },
};

const GROUP_HOURS: usize = 6;
const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn point(audit: &Audit) -> Option<Point> {
    let day = audit.day.as_ref()?;
    let loads = day.either_way();
    let (hour, &top) = loads.iter().enumerate().rev().max_by_key(|own| own.1)?;
    let level = |&load: &u64| LEVELS[(load as f64 / top.max(1) as f64 * 7.0).round() as usize];
    let quietest = match &day.quietest {
        Some(window) => format!("To copy in the quietest hours, give apply --during '{window}'."),
        None => "No hours are much quieter than the rest.".into(),
    };
    let drawn: String = loads.iter().map(level).collect();
    let peak = format!("A broker's network peaks at {}, at {hour:02}:00.", BytesPerSec(top));
    Some(Point::new("Day", format!("{drawn} from 00:00 UTC. {peak} {quietest}")))
}

pub fn section(sides: &[Side]) -> Option<Section> {
    let days: Vec<_> = sides
        .iter()
        .map(|side| Some((side.name, side.audit.day.as_ref()?)))
        .collect::<Option<_>>()?;
    let of = |rate: fn(&Day) -> Option<[u64; HOURS]>| {
        days.iter().filter_map(|&(name, day)| Some((name, rate(day)?))).collect_vec()
    };
    let both = [("in", of(|day| Some(day.ingress))), ("out", of(|day| day.egress))];
    let columns = both.iter().flat_map(|(way, days)| days.iter().map(move |own| (way, own)));
    let header = columns.clone().map(|(way, (name, _))| format!("{name}, {way}"));
    let mut table = Table {
        style: TableStyle::Folded,
        ..Table::new(1, ["Hour".into()].into_iter().chain(header))
    };
    table.rows.extend((0..HOURS).map(|hour| {
        let rates = columns.clone().map(|(_, (_, day))| BytesPerSec(day[hour]).to_string());
        [format!("{hour:02}:00 UTC")].into_iter().chain(rates).collect()
    }));
    let charts = both.iter().filter_map(|(way, days)| chart(format!("Network {way}"), days));
    Section::of("The busiest broker in each hour", charts.chain([Block::Table(table)]))
}

fn chart(title: String, days: &[(&str, [u64; HOURS])]) -> Option<Block> {
    let top = days.iter().flat_map(|own| own.1).max()?;
    let strip = |(name, day): &(&str, [u64; HOURS])| {
        let bar = |(hour, &load): (usize, &u64)| Bar {
            name: format!("{hour:02}:00 UTC"),
            label: hour.to_string(),
            value: BytesPerSec(load).to_string(),
            height: bars::height(load as f64, top.max(1) as f64),
            fair_height: 0.0,
        };
        let groups = (0..HOURS).step_by(GROUP_HOURS).map(|start| BarGroup {
            rack: format!("{start:02}–{:02} UTC", start + GROUP_HOURS),
            bars: day.iter().enumerate().skip(start).take(GROUP_HOURS).map(bar).collect(),
        });
        let range = format!("up to {}", BytesPerSec(day.iter().copied().max().unwrap_or(0)));
        Strip { name: (*name).into(), range, groups: groups.collect() }
    };
    let strips = days.iter().map(strip).collect();
    Some(Block::Chart(Chart { title, top: BytesPerSec(top).to_string(), bars: HOURS, strips }))
}
