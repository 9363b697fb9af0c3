//! What passes between racks, and what losing one does.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Side, progression};
use crate::{
    model::units::BytesPerSec,
    report::{
        ClusterFacts,
        format::{self, count, number},
        render::document::{Block, Medium, Section, Table, TableStyle},
        stats::{Availability, Loss, Losses, Matrix},
    },
};

/// What is lost, and what that leaves on each side.
struct Case {
    lost: String,
    leaves: Vec<Availability>,
}

pub fn loss_section(cluster: &ClusterFacts, sides: &[Side], medium: Medium) -> Option<Section> {
    let losses = sides.iter().map(|side| &side.audit.losses).collect_vec();
    let of_places = |place: &'static str, list: fn(&Losses) -> &Vec<Loss>| {
        let case = |(at, loss): (usize, &Loss)| Case {
            lost: format::place(place, &loss.name),
            leaves: losses.iter().map(|side| list(side)[at].leaves).collect(),
        };
        list(losses[0]).iter().enumerate().map(case).collect_vec()
    };
    let mut places = of_places("zone", |l| &l.zones);
    places.extend(of_places("rack", |l| &l.racks));
    let max = medium.rows().min(40);
    if places.len() > max {
        places.sort_by_key(|case| Reverse(case.leaves.iter().map(|leaves| leaves.harm()).max()));
    }
    let today =
        Case { lost: "nothing more".into(), leaves: losses.iter().map(|l| l.nothing).collect() };
    let today = today.leaves.iter().any(|l| l.offline + l.below_min_isr > 0).then_some(today);
    let worst: Option<Vec<_>> = losses.iter().map(|side| side.worst_broker.as_ref()).collect();
    let worst = worst.map(|worst| Case {
        lost: match worst.iter().map(|broker| broker.id).all_equal_value() {
            Ok(id) => format!("worst broker ({id})"),
            Err(_) => "worst broker".into(),
        },
        leaves: worst.iter().map(|broker| broker.leaves).collect(),
    });

    let (mut table, row): (_, fn(&Case) -> Vec<String>) = if sides.len() > 2 {
        (Table::new(1, ["Lost"].into_iter().chain(sides.iter().map(|side| side.name))), by_side)
    } else {
        (Table::new(1, ["Lost", "Offline", "Below min ISR", "Writable", "On one copy"]), by_state)
    };
    table.rows.extend(today.iter().map(row));
    table.fill(places.iter().map(row), max, (places.len() as u64, "rack"));
    table.rest = table.rest.map(|rest| format!("{rest} These are the worst."));
    table.rows.extend(worst.iter().map(row));
    let heading =
        format!("Partitions after losing a {}", if places.is_empty() { "broker" } else { "rack" });
    Section::of(heading, [Block::Table(table)].into_iter().chain(loss_note(cluster, sides)))
}

fn by_state(case: &Case) -> Vec<String> {
    let states: [fn(&Availability) -> i64; 4] =
        [|a| a.offline, |a| a.below_min_isr, |a| a.writable, |a| a.one_copy];
    let cells =
        states.map(|state| progression(case.leaves.iter().map(|a| number(state(a) as u64))));
    [case.lost.clone()].into_iter().chain(cells).collect()
}

fn by_side(case: &Case) -> Vec<String> {
    let cell = |leaves: &Availability| {
        let harm = [(leaves.offline, "offline"), (leaves.below_min_isr, "below min ISR")];
        let harm = harm.iter().filter(|(n, _)| *n > 0);
        let harm = harm.map(|&(n, state)| format!("{} {state}", number(n as u64))).join(", ");
        if harm.is_empty() { "all writable".into() } else { harm }
    };
    [case.lost.clone()].into_iter().chain(case.leaves.iter().map(cell)).collect()
}

fn loss_note(cluster: &ClusterFacts, sides: &[Side]) -> Option<Block> {
    let min_isr = (cluster.topics_without_min_isr > 0).then(|| {
        let assumed = match cluster.assumed_min_isr {
            Some(given) => given.to_string(),
            None => "2 from RF 3, else 1 (--assume-min-isr)".into(),
        };
        let topics = count(cluster.topics_without_min_isr, "topic");
        format!("Min ISR is unknown for {topics}, and taken as {assumed}.")
    });
    let unplaced = sides.iter().flat_map(|side| &side.audit.coverage).any(|c| c.unknown > 0);
    let unplaced = unplaced.then(|| "Brokers without a rack are taken to survive.".into());
    min_isr.into_iter().chain(unplaced).reduce(|a, b| format!("{a} {b}")).map(Block::Note)
}

/// Up to two sides share one matrix; more get one each.
pub fn matrix_section(cluster: &ClusterFacts, sides: &[Side]) -> Option<Section> {
    let matrices = sides.iter().map(|side| side.audit.links.as_ref()?.matrix.as_ref());
    let matrices = matrices.collect::<Option<Vec<&Matrix>>>()?;
    if matrices[0].racks.len() < 2 {
        return None;
    }
    let domain = cluster.domain();
    let what = if matrices[0].bytes_per_sec.is_some() { "Replication traffic" } else { "Links" };
    let note = format!("{what} from the leader's {domain} (row) to the follower's (column).");
    let mut blocks = vec![Block::Note(note)];
    if sides.len() > 2 {
        blocks.extend(sides.iter().zip(&matrices).map(|(side, one)| matrix(side.name, &[one])));
    } else {
        blocks.push(matrix("From", &matrices));
    }
    Section::of(format!("Between {domain}s"), blocks)
}

fn matrix(corner: &str, matrices: &[&Matrix]) -> Block {
    let racks = &matrices[0].racks;
    let header = [corner].into_iter().chain(racks.iter().map(String::as_str));
    let mut table = Table { style: TableStyle::Matrix, ..Table::new(1, header) };
    for (from, rack) in racks.iter().enumerate() {
        let cell = |to: usize| {
            progression(matrices.iter().map(|matrix| match &matrix.bytes_per_sec {
                Some(rates) => BytesPerSec(rates[from][to]).to_string(),
                None => number(matrix.links[from][to]),
            }))
        };
        table.rows.push([rack.clone()].into_iter().chain((0..racks.len()).map(cell)).collect());
    }
    Block::Table(table)
}
