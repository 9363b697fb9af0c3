//! The load on each broker, as tables and charts.

use itertools::Itertools;

use super::{
    Side,
    bars::{self, NO_RACK},
    figures, side_by_side,
};
use crate::{
    model::{cluster::BrokerState, goal::Goal},
    report::{
        DiskCheck,
        format::{self, amount, number},
        render::document::{Block, Chart, Medium, Section, Strip, Table, TableStyle},
        stats::{Load, Spread},
    },
};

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

    // Two tables, since all the loads in one would be too wide to read.
    let is_rate = |goal: &Goal| matches!(goal, Goal::Load(load) if load.row().unit.is_rate());
    let known = Goal::balancing().filter(|&goal| sides[0].audit.balance.spread(goal).is_some());
    let (rates, stored): (Vec<Goal>, Vec<Goal>) = known.partition(is_rate);

    let mut blocks = Vec::new();
    if brokers.len() > medium.rows() {
        blocks.push(Block::Table(by_rack(&stored, sides, &racks, medium)));
        // In a terminal, a plan's table of goals gives the range of each rate.
        if !rates.is_empty() && (medium != Medium::Terminal || sides.len() == 1) {
            blocks.push(Block::Table(by_rack(&rates, sides, &racks, medium)));
        }
        return Section::of("Load per broker, by rack", blocks);
    }
    let mut tables = vec![with_fill(by_broker(&stored, sides, &order), sides, &order, peaks)];
    tables.extend((!rates.is_empty()).then(|| by_broker(&rates, sides, &order)));
    if medium == Medium::Page {
        let note = "One bar for each broker, grouped by rack. The line marks its fair share.";
        blocks.push(Block::Note(note.into()));
        let charts = Goal::balancing().filter_map(|goal| chart(goal, sides));
        blocks.extend(charts.map(Block::Chart));
        if brokers.len() > MAX_UNFOLDED {
            tables = tables.into_iter().reduce(|a, b| a.joined(b, 2)).into_iter().collect();
            tables[0].style = TableStyle::Folded;
        }
    }
    blocks.extend(tables.into_iter().map(|table| Block::Table(table.without_empty_columns())));
    if sides.len() > 2 {
        let names = sides.iter().map(|side| side.name).join(", ");
        blocks.push(Block::Note(format!("Figures that differ are given in this order: {names}.")));
    }
    Section::of("Brokers", blocks)
}

/// One cell with each side's figure; empty if a side has none.
pub fn across(sides: &[Side], figure: impl Fn(Side) -> Option<String>) -> String {
    let figures: Option<_> = sides.iter().map(|&side| figure(side)).collect();
    side_by_side(figures.unwrap_or_default())
}

fn title(goal: Goal) -> String {
    format::capital(format::load_name(goal))
}

fn by_broker(goals: &[Goal], sides: &[Side], order: &[usize]) -> Table {
    let names = goals.iter().map(|&goal| title(goal));
    let mut table = Table::new(2, ["Broker".into(), "Rack".into()].into_iter().chain(names));
    for &at in order {
        let broker = &sides[0].audit.balance.brokers[at];
        let name = match broker.state {
            BrokerState::Live => broker.id.to_string(),
            state => format!("{} ({state:?})", broker.id).to_lowercase(),
        };
        let mut row = vec![name, broker.rack.clone().unwrap_or_default()];
        row.extend(goals.iter().map(|&goal| {
            let value = |side: Side| side.audit.balance.brokers[at].load(goal);
            across(sides, |side| Some(amount(goal, value(side)?.value)))
        }));
        table.rows.push(row);
    }
    table
}

fn with_fill(
    mut table: Table,
    sides: &[Side],
    order: &[usize],
    peaks: Option<&DiskCheck>,
) -> Table {
    table.header.extend(["Disk fill".into(), "Peak disk".into()]);
    table.figures.extend([true, true]);
    for (row, &at) in table.rows.iter_mut().zip(order) {
        row.push(across(sides, |side| Some(side.audit.balance.brokers[at].disk_fill?.to_string())));
        let peak = peaks.and_then(|disk| disk.peaks.get(at));
        row.push(peak.map_or(String::new(), |peak| match peak.fill {
            Some(fill) => fill.to_string(),
            None => peak.bytes.to_string(),
        }));
    }
    table
}

fn by_rack(goals: &[Goal], sides: &[Side], racks: &[&[usize]], medium: Medium) -> Table {
    let names = goals.iter().map(|&goal| title(goal));
    let mut table = Table::new(1, ["Rack".into(), "Brokers".into()].into_iter().chain(names));
    let row = |members: &&[usize]| {
        let ranges = goals.iter().map(|&goal| {
            across(sides, |side| {
                let loads =
                    members.iter().filter_map(|&at| side.audit.balance.brokers[at].load(goal));
                let (min, max) = loads.map(|load| load.value).minmax().into_option()?;
                Some(figures::range(goal, Spread { min, max, ..Spread::default() }))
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

fn chart(goal: Goal, sides: &[Side]) -> Option<Chart> {
    let loads = |side: &Side| side.audit.balance.brokers.iter().map(|b| b.load(goal)).collect();
    let loads: Vec<Vec<Load>> = sides.iter().map(loads).collect::<Option<_>>()?;
    let top = loads.iter().flatten().map(|l| l.value.max(l.fair_share.ceil() as u64)).max()?;
    let strip = |(&side, loads): (&Side, &Vec<Load>)| {
        let bars = side.audit.balance.brokers.iter().zip(loads).map(|(broker, load)| {
            let (value, levels) = (amount(goal, load.value), [load.value as f64, load.fair_share]);
            (broker.rack.as_deref(), bars::of_broker(broker.id, value, levels, top))
        });
        Strip {
            name: side.name.to_owned(),
            range: figures::figure(goal, side).unwrap_or_default(),
            groups: bars::by_rack(bars),
        }
    };
    let strips = sides.iter().zip(&loads).map(strip).collect();
    Some(Chart { title: title(goal), top: amount(goal, top), bars: loads[0].len(), strips })
}
