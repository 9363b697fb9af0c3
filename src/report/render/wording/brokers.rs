//! The load on each broker, as tables and charts.

use itertools::Itertools;

use super::{Side, figures, progression};
use crate::{
    model::{cluster::BrokerState, goal::Goal},
    report::{
        DiskCheck,
        render::document::{
            Bar, BarGroup, Block, Chart, Medium, Section, Strip, Table, TableStyle,
        },
        say::{amount, number},
        stats::{Load, Spread},
    },
};

const LOADS: [(Goal, &str); 4] = [
    (Goal::Leaders, "Leaders"),
    (Goal::Replicas, "Replicas"),
    (Goal::DISK, "Disk"),
    (Goal::TRAFFIC, "Leader traffic"),
];
const NO_RACK: &str = "(no rack)";
/// With more brokers, a page folds their table away under the charts.
const MAX_UNFOLDED: usize = 12;

/// `peaks` is given for a plan, whose sides are before and after.
pub fn section(sides: &[Side], peaks: Option<&DiskCheck>, medium: Medium) -> Option<Section> {
    let brokers = &sides[0].audit.balance.brokers;
    // Positions in `brokers`, rack by rack, with those that have no rack last.
    let order =
        (0..brokers.len()).sorted_by_key(|&at| (brokers[at].rack.is_none(), &brokers[at].rack));
    let order = order.collect_vec();
    let racks = order.chunk_by(|&a, &b| brokers[a].rack == brokers[b].rack).collect_vec();

    let mut blocks = Vec::new();
    if brokers.len() > medium.rows() {
        blocks.push(Block::Table(by_rack(sides, &racks, medium)));
        return Section::of("Load per broker, by rack", blocks);
    }
    let mut table = by_broker(sides, &order, peaks);
    if medium == Medium::Page {
        let note = "One bar for each broker, grouped by rack. The line marks its fair share.";
        blocks.push(Block::Note(note.into()));
        blocks
            .extend(LOADS.iter().filter_map(|&load| chart(load, sides, &racks)).map(Block::Chart));
        if brokers.len() > MAX_UNFOLDED {
            table.style = TableStyle::Folded;
        }
    }
    blocks.push(Block::Table(table));
    if sides.len() > 2 {
        let names = sides.iter().map(|side| side.name).join(", ");
        blocks.push(Block::Note(format!("Figures that differ are given in this order: {names}.")));
    }
    Section::of("Brokers", blocks)
}

/// One cell with each side's figure; empty if a side has none.
fn across(sides: &[Side], figure: impl Fn(Side) -> Option<String>) -> String {
    match sides.iter().map(|&side| figure(side)).collect::<Option<Vec<_>>>() {
        Some(all) if all.len() > 2 && !all.iter().all_equal() => all.join(" · "),
        all => progression(all.into_iter().flatten()),
    }
}

fn by_broker(sides: &[Side], order: &[usize], peaks: Option<&DiskCheck>) -> Table {
    let names = ["Broker", "Rack"].into_iter().chain(LOADS.map(|(_, name)| name));
    let mut table = Table::new(2, names.chain(["Disk fill", "Peak disk"]));
    for &at in order {
        let broker = &sides[0].audit.balance.brokers[at];
        let name = match broker.state {
            BrokerState::Live => broker.id.to_string(),
            state => format!("{} ({state:?})", broker.id).to_lowercase(),
        };
        let mut row = vec![name, broker.rack.clone().unwrap_or_default()];
        row.extend(LOADS.map(|(goal, _)| {
            let value = |side: Side| side.audit.balance.brokers[at].load(goal);
            across(sides, |side| Some(amount(goal, value(side)?.value)))
        }));
        row.push(across(sides, |side| Some(side.audit.balance.brokers[at].disk_fill?.to_string())));
        let peak = peaks.and_then(|disk| disk.peaks.get(at));
        row.push(peak.map_or(String::new(), |peak| match peak.fill {
            Some(fill) => fill.to_string(),
            None => peak.bytes.to_string(),
        }));
        table.rows.push(row);
    }
    table.without_empty_columns()
}

fn by_rack(sides: &[Side], racks: &[&[usize]], medium: Medium) -> Table {
    let mut table = Table::new(1, ["Rack", "Brokers"].into_iter().chain(LOADS.map(|(_, n)| n)));
    let row = |members: &&[usize]| {
        let ranges = LOADS.map(|(goal, _)| {
            across(sides, |side| {
                let loads =
                    members.iter().filter_map(|&at| side.audit.balance.brokers[at].load(goal));
                let (least, most) = loads.map(|load| load.value).minmax().into_option()?;
                Some(figures::range(goal, Spread { least, most, ..Spread::default() }))
            })
        });
        [rack_name(sides, members), number(members.len() as u64)]
            .into_iter()
            .chain(ranges)
            .collect()
    };
    table.fill(racks.iter().map(row), medium.rows(), (racks.len() as u64, "rack"));
    table.without_empty_columns()
}

fn rack_name(sides: &[Side], members: &[usize]) -> String {
    sides[0].audit.balance.brokers[members[0]].rack.as_deref().unwrap_or(NO_RACK).to_owned()
}

fn chart((goal, title): (Goal, &'static str), sides: &[Side], racks: &[&[usize]]) -> Option<Chart> {
    let loads = |side: &Side| side.audit.balance.brokers.iter().map(|b| b.load(goal)).collect();
    let loads: Vec<Vec<Load>> = sides.iter().map(loads).collect::<Option<_>>()?;
    let top = loads.iter().flatten().map(|l| l.value.max(l.fair_share.ceil() as u64)).max()?;
    let percent = |value: f64| (value / top.max(1) as f64 * 1000.0).round() / 10.0;
    let strip = |(&side, loads): (&Side, &Vec<Load>)| {
        let bar = |&at: &usize| Bar {
            broker: side.audit.balance.brokers[at].id.0,
            value: amount(goal, loads[at].value),
            height: percent(loads[at].value as f64),
            fair_height: percent(loads[at].fair_share),
        };
        let group = |members: &&[usize]| BarGroup {
            rack: rack_name(sides, members),
            bars: members.iter().map(bar).collect(),
        };
        Strip {
            name: side.name.to_owned(),
            range: figures::figure(goal, side).unwrap_or_default(),
            groups: racks.iter().map(group).collect(),
        }
    };
    let strips = sides.iter().zip(&loads).map(strip).collect();
    Some(Chart { title, top: amount(goal, top), brokers: loads[0].len(), strips })
}
