//! The first screen of a plan's report: what it does, what it costs and what may go wrong.

use itertools::Itertools;

use super::{Side, alerts, figures, trends::trends};
use crate::{
    model::goal::Goal,
    report::{
        Cost, PlanReport,
        format::{self, count, money, number},
        proof::GoalProof,
        render::document::Point,
        stats::{Audit, Spread},
    },
    text,
};

impl PlanReport {
    /// The plan in a sentence or two.
    pub fn headline(&self) -> String {
        let total = self.changes.total;
        let copied = match (total.copies, total.bytes) {
            (0, _) => "nothing".into(),
            (copies, bytes) => figures::with_bytes(count(copies, "replica"), bytes),
        };
        let what = match total.partitions {
            0 if self.elections > 0 => format!(
                "This plan changes no replica list, but needs a leader election for {}.",
                count(self.elections, "partition")
            ),
            0 => "This plan changes nothing.".into(),
            changed => format!(
                "This plan changes {} of {} and copies {copied}.",
                number(changed),
                count(self.cluster.partitions, "partition")
            ),
        };
        let how_good = match self.unmet.is_empty() {
            true => format!("It is {}.", how_good(&self.goals)),
            false => "Some of the request cannot be met.".into(),
        };
        let cut_short = if self.cut_short { " The search was cut short." } else { "" };
        format!("{what} {how_good}{cut_short}")
    }
}

pub fn points(report: &PlanReport, [before, after]: [Side; 2]) -> Vec<Point> {
    let mut points = Vec::new();
    points.extend(report.unmet.iter().map(|unmet| Point::alert("Not met", unmet.sentence())));
    if report.cut_short {
        let text =
            "This is the best verified plan found so far. A full search may find a better one.";
        points.push(Point::alert("Cut short", text));
    }
    let missed = report.throttle.deadline.iter().filter(|deadline| deadline.met == Some(false));
    points.extend(missed.map(|deadline| Point::alert("Deadline", &deadline.verdict)));
    points.extend(alerts("Risk", &report.risks));
    if report.changes.total.partitions > 0 {
        points.extend(trends(&report.cluster, before, after));
        points.extend([Point::new("Copies", copies(report)), Point::new("Takes", takes(report))]);
    }
    points.push(Point::new("Disk", &report.disk.summary));
    points.extend(report.cost.map(|cost| Point::new("Cost", costs(cost, after.audit))));
    points.extend(figures::utilisation(&[before, after]));
    points.extend(super::rates(&report.cluster));
    points.extend(for_free(report));
    points
}

/// Worded to follow "It is".
pub fn how_good(goals: &[GoalProof]) -> String {
    let open = goals.iter().filter(|goal| !goal.outcome.proven).map(|goal| goal.outcome.name);
    match open.collect_vec() {
        open if open.is_empty() => "proven optimal for this request".into(),
        open if open.len() == goals.len() => "the best that was found".into(),
        open => {
            format!("the best found for {}, and proven best on every other goal", text::list(open))
        }
    }
}

/// What reordering alone would gain, if anything.
fn for_free(report: &PlanReport) -> Option<Point> {
    let (free, today) = (report.leaders_only?, &report.before);
    let leaders = Spread { min: free.least_leaders, max: free.most_leaders, ..Spread::default() };
    let width = |spread: Spread| spread.max - spread.min;
    let evener = width(leaders) < width(today.balance.leaders);
    let links = free.crossing_links.zip(today.links.as_ref());
    let fewer_links = links.is_some_and(|(free, today)| free < today.crossing);
    let links = free.crossing_links.map_or(String::new(), |links| {
        format!(" and {}", count(links, &format!("cross-{} link", report.cluster.domain())))
    });
    let leaders = figures::range(Goal::Leaders, leaders);
    let text = format!("--leaders-only would give {leaders} leaders per broker{links}.");
    (evener || fewer_links).then(|| Point::new("For free", text))
}

/// What copies are made for. `reason` is a goal's name or a request's.
fn purpose(reason: &str) -> String {
    match reason.parse() {
        Ok(Goal::Racks) => "for rack coverage".into(),
        Ok(Goal::Fill) => "to get under the fill limit".into(),
        Ok(Goal::Replicas) => "to even out replica counts".into(),
        Ok(Goal::Links) => "for fewer cross-rack links".into(),
        Ok(goal) => format!("to even out {}", format::load_name(goal)),
        Err(_) if reason == "replace" => "for the replacement".into(),
        Err(_) if reason == "demote" => "for the demotion".into(),
        Err(_) => format!("for the {}", reason.replace('_', " ")),
    }
}

fn copies(report: &PlanReport) -> String {
    let changes = &report.changes;
    let copying = changes.reasons.iter().filter(|reason| reason.work.copies > 0).map(|reason| {
        let copies = figures::with_bytes(count(reason.work.copies, "replica"), reason.work.bytes);
        format!("{copies} {}", purpose(&reason.reason))
    });
    let copying = if changes.total.copies == 0 { "Nothing".into() } else { text::list(copying) };
    let rest = [
        (changes.reorders, "list", ["is only reordered", "are only reordered"]),
        // One count: elections also return partitions to preferred leaders that are not leading.
        match report.elections == changes.leader_changes {
            true => (changes.leader_changes, "preferred leader", ["changes", "change"]),
            false => {
                (report.elections, "partition", ["gets a leader election", "get a leader election"])
            }
        },
    ];
    let rest = rest.into_iter().filter(|&(n, ..)| n > 0).map(|(n, noun, [one, many])| {
        format!(" {} {}.", count(n, noun), format::verb(n, one, many))
    });
    format!("{copying}.{}", rest.format(""))
}

fn takes(report: &PlanReport) -> String {
    let (throttle, batches) = (&report.throttle, report.batches.count);
    let batches = format!("{} {}", number(batches), format::verb(batches, "batch", "batches"));
    let Some(rate) = throttle.throttle_bytes_per_sec else {
        return format!("No copying time, in {batches}.");
    };
    match (throttle.duration_seconds, report.changes.total.bytes) {
        (Some(seconds), _) => {
            format!("About {} at {rate}, in {batches}.", format::duration(seconds))
        }
        (None, None) => format!("Unknown without partition sizes; {batches}."),
        (None, Some(_)) => format!("For ever: at {rate} the copying does not outrun the writes."),
    }
}

/// `monthly` is one or two amounts, if any is known.
pub fn replication_cost(price: f64, monthly: Option<String>, audit: &Audit) -> String {
    let rated = audit.links.as_ref().is_some_and(|links| links.crossing_bytes_per_sec.is_some());
    let cost = match monthly {
        None => "is unknown without all racks and a write rate (--sample or --write-rate)".into(),
        Some(amount) if rated => format!("is {amount} a month"),
        Some(amount) => format!("is {amount} a month, if all partitions are equally busy"),
    };
    format!("At {price} a GB, the cost of replication across racks {cost}.")
}

fn costs(cost: Cost, after: &Audit) -> String {
    let amounts = [cost.monthly_before, cost.monthly_after];
    let monthly = amounts
        .iter()
        .any(Option::is_some)
        .then(|| amounts.map(|sum| sum.map_or("unknown".into(), money)).join(" → "));
    let one_off = match cost.one_off {
        Some(sum) => format!("{} once", money(sum)),
        None => "an unknown sum, for lack of sizes or racks".into(),
    };
    let payback = payback(cost).map_or(String::new(), |when| format!("; payback: {when}"));
    let replication = replication_cost(cost.price_per_gb, monthly, after);
    format!("{replication} The plan costs {one_off}{payback}.")
}

/// `None` if it is unknown.
pub fn payback(cost: Cost) -> Option<String> {
    let saves = cost.monthly_after? < cost.monthly_before?;
    Some(match cost.payback_days {
        _ if !saves => "never".into(),
        Some(0.0) => "at once".into(),
        days => format::duration((days? * 86_400.0).ceil() as u64),
    })
}
