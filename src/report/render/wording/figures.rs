//! Each goal as a plain figure, and the table that sets assignments side by side.

use super::Side;
use crate::{
    model::{goal::Goal, units::Bytes},
    report::{
        ClusterFacts,
        render::document::Table,
        say::{self, amount, number},
        stats::{Links, Spread},
    },
};

pub fn label(goal: Goal, cluster: &ClusterFacts) -> String {
    match goal {
        Goal::Racks => "partitions badly spread".into(),
        Goal::Leaders => "leaders per broker".into(),
        Goal::DISK => "disk per broker".into(),
        Goal::Fill => "fullest disk".into(),
        Goal::Piles => "piled replicas".into(),
        Goal::Replicas => "replicas per broker".into(),
        Goal::Load(resource) => format!("{} per broker", resource.row().label),
        Goal::Links => format!("cross-{} links", cluster.domain()),
        Goal::Moves | Goal::Copies => "new replicas".into(),
        Goal::Topics => "excess within topics".into(),
        Goal::Elections => "leader changes".into(),
    }
}

/// The figure under [`label`]. `None` where it is unknown or does not apply.
pub fn figure(goal: Goal, side: Side) -> Option<String> {
    let Side { audit, changes, .. } = side;
    Some(match goal {
        Goal::Fill | Goal::Piles | Goal::Copies => return None,
        Goal::Leaders | Goal::Replicas | Goal::Load(_) => range(goal, audit.balance.spread(goal)?),
        Goal::Racks => {
            let coverage = audit.coverage.as_ref()?;
            with_unknown(number(coverage.violations.count), coverage.unknown)
        }
        Goal::Links => crossing(audit.links.as_ref()?),
        Goal::Moves => match changes?.total {
            work if work.copies == 0 => "0".into(),
            work => with_bytes(number(work.copies), work.bytes),
        },
        Goal::Topics => number(audit.balance.topic_excess),
        Goal::Elections => number(changes?.leader_changes),
    })
}

pub fn range(goal: Goal, Spread { least, most, .. }: Spread) -> String {
    let (least, most) = (amount(goal, least), amount(goal, most));
    let unit = most.find(' ').map_or("", |space| &most[space..]);
    format!("{}–{most}", least.strip_suffix(unit).unwrap_or(&least))
}

pub fn with_bytes(text: String, bytes: Option<Bytes>) -> String {
    bytes.map_or(text.clone(), |bytes| format!("{text} ({bytes})"))
}

fn with_unknown(known: String, unknown: u64) -> String {
    if unknown == 0 { known } else { format!("{known}, {} unknown", number(unknown)) }
}

fn crossing(links: &Links) -> String {
    let count = number(links.crossing);
    let known = match (links.crossing_bytes_per_sec, links.share) {
        (Some(rate), _) => format!("{count} ({rate})"),
        (None, Some(share)) if links.unknown == 0 => format!("{count} ({})", say::share(share)),
        _ => count,
    };
    with_unknown(known, links.unknown)
}

/// A row for each goal that has a figure, and a column for each side.
pub fn table(goals: &[Goal], cluster: &ClusterFacts, sides: &[Side]) -> Table {
    let mut table =
        Table::new(2, ["Goal", "Figure"].into_iter().chain(sides.iter().map(|s| s.name)));
    for &goal in goals {
        let figures: Vec<_> = sides.iter().map(|&side| figure(goal, side)).collect();
        if figures.iter().any(Option::is_some) {
            let figures = figures.into_iter().map(Option::unwrap_or_default);
            let names = [goal.to_string(), label(goal, cluster)];
            table.rows.push(names.into_iter().chain(figures).collect());
        }
    }
    table
}
