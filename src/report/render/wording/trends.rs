//! What improves and what gets worse from one assignment to another.

use std::cmp::Ordering;

use itertools::{
    Either::{Left, Right},
    Itertools,
};

use super::{Side, figures};
use crate::{
    model::goal::Goal,
    plan::Reason,
    report::{
        ClusterFacts,
        format::{self, count, number},
        render::document::{Item, Point, Tone},
        stats::{Availability, Loss},
    },
};

/// Which way a figure goes, and the words that show it.
type Trend = (Ordering, Item);

const BETTER: Ordering = Ordering::Less;
const WORSE: Ordering = Ordering::Greater;

/// What improves and what gets worse, each with its figures.
pub fn with_figures(cluster: &ClusterFacts, before: Side, after: Side) -> [Point; 2] {
    let (better, worse) = sorted(cluster, before, after);
    let point = |label, tone, items: Vec<Item>| match items.is_empty() {
        true => Point::new(label, "Nothing that is measured."),
        false => Point { items, tone, ..Point::new(label, "") },
    };
    [point("Improves", Tone::Good, better), point("Gets worse", Tone::Caution, worse)]
}

/// The same by name alone, for beside a table that has the figures.
pub fn by_name(cluster: &ClusterFacts, before: Side, after: Side) -> [Point; 2] {
    let emptied = emptied(before, after);
    let [mut better, worse] = with_figures(cluster, before, after).map(|mut point| {
        if let Some(names) =
            point.items.drain(..).map(|i| i.brief).unique().reduce(|a, b| a + ", " + &b)
        {
            point.text = format::capital(&names) + ".";
        }
        point
    });
    if let Some(emptied) = emptied {
        let rest = if better.tone == Tone::Good { &better.text } else { "" };
        better = Point::good("Improves", format!("{rest} {emptied}").trim_start());
    }
    [better, worse]
}

/// The better and the worse. Availability comes first, and then the goals in their usual order.
fn sorted(cluster: &ClusterFacts, before: Side, after: Side) -> (Vec<Item>, Vec<Item>) {
    let (was, is) = (&before.audit.losses, &after.audit.losses);
    let mut trends = vec![stopped("partitions not writable", was.nothing, is.nothing)];
    trends.extend(of_losses("zone", &was.zones, &is.zones));
    trends.extend(of_losses("rack", &was.racks, &is.racks));
    if let Some(changes) = after.changes {
        let failover = changes.partitions_for(Reason::Goal(Goal::Failover));
        let counted = [
            (BETTER, failover, "a better next leader", "failover"),
            (BETTER, changes.raised_rf.count, "a higher RF", "RF"),
            (WORSE, changes.lowered_rf.count, "a lower RF", "RF"),
            (WORSE, changes.lost_coverage.count, "less rack coverage", "rack coverage"),
        ];
        for (way, n, what, brief) in counted.into_iter().filter(|&(_, n, ..)| n > 0) {
            trends.push((way, item(what, brief, format!("for {}", count(n, "partition")))));
        }
    }
    for goal in Goal::all() {
        let peak = higher_peak(goal, cluster, before, after);
        let trend = of_goal(goal, cluster, [before, after], peak.is_some());
        let is_worse = trend.as_ref().is_some_and(|trend| trend.0 == WORSE);
        trends.extend(trend.into_iter().chain(peak.filter(|_| !is_worse)));
    }
    let changed = trends.into_iter().filter(|trend| trend.0.is_ne());
    changed.partition_map(|(way, item)| if way == BETTER { Left(item) } else { Right(item) })
}

fn item(name: &str, brief: &str, figure: String) -> Item {
    Item { name: format::capital(name), brief: brief.into(), figure }
}

/// The brokers that were to be emptied, and are.
fn emptied(before: Side, after: Side) -> Option<String> {
    let loads = before.audit.balance.brokers.iter().zip(&after.audit.balance.brokers);
    let emptied = loads.filter(|(was, is)| {
        was.replicas.value > 0 && is.replicas.value == 0 && is.replicas.fair_share == 0.0
    });
    let ids = emptied.map(|(broker, _)| broker.id).collect_vec();
    (!ids.is_empty())
        .then(|| format!("Every replica in the input leaves {}.", format::brokers(&ids)))
}

fn of_goal(
    goal: Goal,
    cluster: &ClusterFacts,
    [before, after]: [Side; 2],
    peak_rises: bool,
) -> Option<Trend> {
    let measure = |Side { audit, .. }: Side| match goal {
        Goal::Racks => {
            audit.coverage.as_ref().filter(|c| c.unknown == 0).map(|c| c.violations.count)
        }
        Goal::Links => {
            let links = audit.links.as_ref().filter(|links| links.unknown == 0)?;
            Some(links.known_bytes_per_sec().map_or(links.crossing, |rate| rate.0))
        }
        Goal::Fill => audit.balance.above_fill_limit.map(|bytes| bytes.0),
        Goal::Topics => Some(audit.balance.topic_excess),
        _ => audit.balance.spread(goal).map(|spread| spread.excess),
    };
    let (was, is) = (measure(before)?, measure(after)?);
    let way = is.cmp(&was);
    let label = figures::label(goal, cluster);
    let width = |side: Side| side.audit.balance.spread(goal).map(|s| s.max - s.min);
    // A range can stay as wide, widen or rise while most brokers come nearer to their share.
    let range_misleads = width(after).cmp(&width(before)) != way || (way == BETTER && peak_rises);
    let mut brief = figures::name(goal, cluster.domain());
    let (what, was, is) = if width(before).is_some() && range_misleads {
        brief = format!("the balance of {brief}");
        let what = label.replace("per broker", "beyond a fair share");
        (what, format::amount(goal, was), format::amount(goal, is))
    } else {
        (label, figures::figure(goal, before)?, figures::figure(goal, after)?)
    };
    // A change too small to show in the figures cannot matter.
    (was != is).then(|| (way, item(&what, &brief, format!("{was} → {is}"))))
}

/// A drain raises the fair shares, so the busiest broker can gain load with no goal getting worse.
fn higher_peak(goal: Goal, cluster: &ClusterFacts, before: Side, after: Side) -> Option<Trend> {
    let peak = |side: Side| side.audit.balance.spread(goal).map(|spread| spread.max);
    let (was, is) = (peak(before)?, peak(after)?);
    let what = figures::label(goal, cluster).replace("per broker", "on the busiest broker");
    let (from, to) = (format::amount(goal, was), format::amount(goal, is));
    (is > was && from != to)
        .then(|| (WORSE, item(&what, format::load_name(goal), format!("{from} → {to}"))))
}

/// The loss that gets most better, and the one that gets most worse.
fn of_losses(place: &str, before: &[Loss], after: &[Loss]) -> Vec<Trend> {
    let lost = |(was, is): &(&Loss, &Loss)| was.leaves.writable - is.leaves.writable;
    let extremes = before.iter().zip(after).minmax_by_key(lost).into_option();
    let Some((best, worst)) = extremes else { return Vec::new() };
    let trend = |((was, is), way): ((&Loss, &Loss), Ordering)| {
        let what = format!("partitions not writable without {}", format::place(place, &is.name));
        Some(stopped(&what, was.leaves, is.leaves)).filter(|trend| trend.0 == way)
    };
    [(best, BETTER), (worst, WORSE)].into_iter().filter_map(trend).collect()
}

fn stopped(what: &str, before: Availability, after: Availability) -> Trend {
    let [was, is] = [before, after].map(|state| (state.offline + state.below_min_isr) as u64);
    let figure = format!("{} → {}", number(was), number(is));
    (is.cmp(&was), item(what, &format!("{what} ({figure})"), figure))
}
