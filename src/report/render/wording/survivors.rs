//! What the busiest survivor carries after each loss.

use itertools::Itertools;

use super::{Side, bars, brokers::across};
use crate::{
    model::{goal::Goal, resource::Resource},
    objective::{Carried, Domain},
    report::{
        format::{self, amount},
        render::document::{Block, Chart, Medium, Point, Rank, Section, Strip, Table},
        stats::{Busiest, Survivors},
    },
};

const EGRESS: Goal = Goal::Load(Resource::EGRESS);
const COLUMNS: [Goal; 4] = [Goal::Leaders, Goal::TRAFFIC, Goal::Load(Resource::INGRESS), EGRESS];
const MAX_ROWS: usize = 40;

fn busiest(loss: &Survivors, goal: Goal) -> Option<Busiest> {
    let all = [Some(loss.leaders), loss.traffic, loss.ingress, loss.egress];
    COLUMNS.into_iter().zip(all).find(|column| column.0 == goal)?.1
}

fn figure(loss: &Survivors, goal: Goal) -> Option<String> {
    let Busiest { value, utilisation, .. } = busiest(loss, goal)?;
    let share = utilisation.map_or(String::new(), |part| format!(" ({})", format::share(part)));
    Some(amount(goal, value) + &share)
}

fn lost(loss: &Survivors) -> String {
    format::place(loss.domain.name(), &loss.lost)
}

/// The most that a loss of the widest kind leaves on one survivor: today, or today and after a plan.
pub fn point(sides: &[Side]) -> Option<Point> {
    let widest = sides[0].audit.failover.losses().next()?;
    let most = |side: Side, goal| {
        let losses = side.audit.failover.losses().filter(|loss| loss.domain == widest.domain);
        let rank = |loss: &Survivors| busiest(loss, goal).map(Busiest::rank);
        figure(losses.reduce(|a, b| if rank(b) > rank(a) { b } else { a })?, goal)
    };
    let rates = [(EGRESS, "going out"), (Goal::TRAFFIC, "of writes")];
    let rate = rates.into_iter().find(|rate| busiest(widest, rate.0).is_some());
    let shown = [(Goal::Leaders, "leaders")].into_iter().chain(rate);
    let with_noun = |side: Side, (goal, what)| Some(format!("{} {what}", most(side, goal)?));
    let leaves = |side| shown.clone().filter_map(|figure| with_noun(side, figure)).join(" and ");
    let (today, last) = (leaves(sides[0]), leaves(sides[sides.len() - 1]));
    let domain = widest.domain.name();
    let text = match today == last {
        true => format!("Losing a {domain} leaves a survivor with up to {last}."),
        false => format!(
            "Losing a {domain} will leave a survivor with up to {last}. Today it is {today}."
        ),
    };
    let is_unchanged = |(goal, _)| sides.iter().map(|&side| most(side, goal)).all_equal();
    let is_news = sides.len() == 1 || !shown.into_iter().all(is_unchanged);
    Some(Point::new("Failover", text).ranked(if is_news { Rank::Background } else { Rank::Detail }))
}

pub fn section(sides: &[Side], medium: Medium) -> Option<Section> {
    sides[0].audit.failover.worst()?;
    let titles = COLUMNS.map(|goal| format::capital(format::load_name(goal)));
    let mut table = Table::new(1, ["Lost".to_owned()].into_iter().chain(titles));
    let row = |name: String, of: &dyn for<'a> Fn(Side<'a>) -> Option<&'a Survivors>| {
        let cells = COLUMNS.map(|goal| across(sides, |side| figure(of(side)?, goal)));
        [name].into_iter().chain(cells).collect_vec()
    };
    let failover = &sides[sides.len() - 1].audit.failover;
    let mut places = failover.zones.iter().chain(&failover.racks).collect_vec();
    if places.len() > MAX_ROWS {
        places.sort_by(|a, b| b.harm().partial_cmp(&a.harm()).unwrap_or(std::cmp::Ordering::Equal));
    }
    let of_place = |place: &&Survivors| {
        let is_same = |loss: &&Survivors| loss.domain == place.domain && loss.lost == place.lost;
        row(lost(place), &|side| side.audit.failover.losses().find(is_same))
    };
    table.fill(places.iter().map(of_place), MAX_ROWS, (places.len() as u64, "rack"));
    table.rest = table.rest.map(|rest| format!("{rest} These are the worst."));
    let ids = sides.iter().filter_map(|side| side.audit.failover.worst_broker.as_ref());
    let name = match ids.map(|loss| &loss.lost).all_equal_value() {
        Ok(id) => format!("worst {} ({id})", Domain::Broker.name()),
        Err(_) => "worst broker".into(),
    };
    table.rows.push(row(name, &|side| side.audit.failover.worst_broker.as_ref()));

    let mut note = "Kafka elects the first in-sync replica that is left in each list.".to_owned();
    if failover.losses().any(|loss| loss.ingress.is_some_and(|own| own.utilisation.is_some())) {
        note += " Percentages are of the survivor's network capacity.";
    }
    let mut blocks = vec![Block::Table(table.without_empty_columns()), Block::Note(note)];
    if medium == Medium::Page {
        let note = "Each broker after the worst loss. The line marks its capacity where that is known, and else an even share.";
        let rate = if failover.worst()?.egress.is_some() { EGRESS } else { Goal::TRAFFIC };
        blocks.push(Block::Note(note.into()));
        blocks.extend(
            [Goal::Leaders, rate]
                .into_iter()
                .filter_map(|goal| chart(goal, sides))
                .map(Block::Chart),
        );
    }
    Section::of("The busiest survivor of each loss", blocks)
}

fn chart(goal: Goal, sides: &[Side]) -> Option<Chart> {
    let load = |carried: Carried| match goal {
        Goal::Leaders => carried.leaders as u64,
        EGRESS => carried.egress as u64,
        _ => carried.traffic as u64,
    };
    // By broker: its load and its line.
    let levels = |side: &Side| {
        let failover = &side.audit.failover;
        let sharing = side.audit.balance.brokers.iter().zip(&failover.after_worst);
        let sharing = sharing.filter_map(|(broker, &own)| {
            own.filter(|_| broker.replicas.value > 0 || broker.replicas.fair_share > 0.0)
        });
        let (sum, count) = sharing.fold((0, 0), |(sum, count), own| (sum + load(own), count + 1));
        let level = |(own, capacity): (&Option<Carried>, &Option<u64>)| {
            let line = capacity.filter(|_| goal == EGRESS).unwrap_or(sum / count.max(1));
            own.map_or([0, 0], |own| [load(own), line])
        };
        failover.after_worst.iter().zip(&failover.capacities).map(level).collect_vec()
    };
    let levels = sides.iter().map(levels).collect_vec();
    let top = *levels.iter().flatten().flatten().max()?;
    let strip = |(side, levels): (&Side, &Vec<[u64; 2]>)| {
        let (worst, brokers) = (side.audit.failover.worst()?, &side.audit.balance.brokers);
        let bars = brokers.iter().zip(levels).zip(&side.audit.failover.after_worst).map(
            |((broker, &level), own)| {
                let value = own.map_or("lost".into(), |_| amount(goal, level[0]));
                (
                    broker.rack.as_deref(),
                    bars::of_broker(broker.id, value, level.map(|n| n as f64), top),
                )
            },
        );
        let range = format!("without {}: up to {}", lost(worst), figure(worst, goal)?);
        Some(Strip { name: side.name.to_owned(), range, groups: bars::by_rack(bars) })
    };
    Some(Chart {
        title: format!("{} after the worst loss", format::capital(format::load_name(goal))),
        top: amount(goal, top),
        bars: levels[0].len(),
        strips: sides.iter().zip(&levels).map(strip).collect::<Option<_>>()?,
    })
}
