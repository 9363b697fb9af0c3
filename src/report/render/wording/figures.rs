//! Each goal as a plain figure, and the table that sets assignments side by side.

use super::{Side, progression};
use crate::{
    model::{goal::Goal, resource::Resource, units::Bytes},
    report::{
        ClusterFacts,
        format::{self, amount, number},
        render::document::{Point, Table},
        stats::{Links, Spread},
    },
    text,
};

pub fn label(goal: Goal, cluster: &ClusterFacts) -> String {
    match goal {
        Goal::Racks => "partitions badly spread".into(),
        Goal::Fill => "above the fill limit".into(),
        Goal::Leaders | Goal::Replicas | Goal::Load(_) => {
            format!("{} per broker", format::load_name(goal))
        }
        Goal::Piles => "new replicas far over a topic's share".into(),
        Goal::Links => format!("cross-{} links", cluster.domain()),
        Goal::Moves | Goal::Copies => "new replicas".into(),
        Goal::Topics => "replicas and leaders over a topic's share".into(),
        Goal::Elections => "leader changes".into(),
        Goal::Failover => "most leaders that one broker inherits".into(),
    }
}

/// A goal's name in a sentence. `domain` is what links cross.
pub fn name(goal: Goal, domain: &str) -> String {
    match goal {
        Goal::Racks => "rack coverage".into(),
        Goal::Fill => "disk fill".into(),
        Goal::Leaders | Goal::Replicas | Goal::Load(_) => format::load_name(goal).into(),
        Goal::Piles => "the spread of new replicas".into(),
        Goal::Links => format!("cross-{domain} links"),
        Goal::Moves | Goal::Copies => "copying".into(),
        Goal::Topics => "the spread of topics".into(),
        Goal::Elections => "leader changes".into(),
        Goal::Failover => "failover".into(),
    }
}

/// The figure under [`label`]. `None` where it is unknown or does not apply.
pub fn figure(goal: Goal, side: Side) -> Option<String> {
    let Side { audit, changes, .. } = side;
    Some(match goal {
        Goal::Leaders | Goal::Replicas | Goal::Load(_) => range(goal, audit.balance.spread(goal)?),
        Goal::Racks => {
            let coverage = audit.coverage.as_ref()?;
            with_unknown(number(coverage.violations.count), coverage.unknown)
        }
        Goal::Fill => audit.balance.above_fill_limit?.to_string(),
        Goal::Piles | Goal::Copies => return None,
        Goal::Failover => number(audit.failover.largest_handover.map_or(0, |most| most.leaders)),
        Goal::Links => crossing(audit.links.as_ref()?),
        Goal::Moves => match changes?.total {
            work if work.copies == 0 => "0".into(),
            work => with_bytes(number(work.copies), work.bytes),
        },
        Goal::Topics => number(audit.balance.topic_excess),
        Goal::Elections => number(changes?.leader_changes),
    })
}

pub fn range(goal: Goal, Spread { min, max, .. }: Spread) -> String {
    let min = if min == 0 && max > 0 { "0".into() } else { amount(goal, min) };
    let max = amount(goal, max);
    if min == max {
        return max;
    }
    let unit = max.find(' ').map_or("", |space| &max[space..]);
    format!("{}–{max}", min.strip_suffix(unit).unwrap_or(&min))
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
        (Some(rate), _) if links.known_bytes_per_sec() != Some(rate) => {
            format!("{count} ({} with clients)", links.known_bytes_per_sec().unwrap_or(rate))
        }
        (Some(rate), _) => format!("{count} ({rate})"),
        (None, Some(share)) if links.unknown == 0 => format!("{count} ({})", format::share(share)),
        _ => count,
    };
    with_unknown(known, links.unknown)
}

/// A row for each goal that has a figure, and a column for each side.
pub fn table(goals: &[Goal], cluster: &ClusterFacts, sides: &[Side]) -> Table {
    let mut table =
        Table::new(2, ["Goal", "Figure"].into_iter().chain(sides.iter().map(|s| s.name)));
    table.rows.extend(goals.iter().filter_map(|&goal| row(goal, cluster, sides)));
    table
}

pub fn row(goal: Goal, cluster: &ClusterFacts, sides: &[Side]) -> Option<Vec<String>> {
    let figures: Vec<_> = sides.iter().map(|&side| figure(goal, side)).collect();
    figures.iter().flatten().next()?;
    let figures = figures.into_iter().map(Option::unwrap_or_default);
    Some([goal.to_string(), label(goal, cluster)].into_iter().chain(figures).collect())
}

/// How near the busiest broker comes to its capacity, for each rate that has a known one.
pub fn utilisation(sides: &[Side]) -> Option<Point> {
    let busiest = |resource: Resource| {
        let peak = |side: &Side| {
            let brokers = side.audit.balance.brokers.iter();
            let used = brokers.filter_map(|broker| broker.resources[resource]?.utilisation);
            used.max_by(|a, b| a.0.total_cmp(&b.0)).map(format::share)
        };
        let peaks: Vec<String> = sides.iter().map(peak).collect::<Option<_>>()?;
        Some(format!("{} {}", resource.row().label, progression(peaks.into_iter())))
    };
    let rates = Resource::all().filter(|resource| resource.row().unit.is_rate());
    let all = text::list(rates.filter_map(busiest));
    (!all.is_empty()).then(|| Point::new("Busiest", format!("Of its capacity: {all}.")))
}
