//! The answer to each thing that the operator asked for. A plan's verdict opens with these.

use itertools::Itertools;

use super::{figures, log_dirs};
use crate::{
    model::{goal::Goal, units::Bytes},
    plan::Reason,
    report::{
        PlanReport,
        format::{self, capital, count, number, verb},
        render::document::Point,
        stats::{BrokerLoad, Spread},
    },
    text,
};

/// A broker before and after the plan.
type Pair<'a> = (&'a BrokerLoad, &'a BrokerLoad);

pub fn points(report: &PlanReport) -> Vec<Point> {
    let answers = [
        deadline,
        log_dirs::repaired,
        shrink,
        drain,
        log_dirs::emptied,
        log_dirs::balanced,
        demotion,
        replication_factor,
        move_to,
        policy,
        new_brokers,
        budget,
    ];
    answers.iter().filter_map(|answer| answer(report)).collect()
}

fn brokers<'a>(report: &'a PlanReport, test: impl Fn(&Pair) -> bool) -> Vec<Pair<'a>> {
    report.before.balance.brokers.iter().zip(&report.after.balance.brokers).filter(test).collect()
}

/// `Broker 3 ends`, `Brokers 3, 4 end`.
fn end(pairs: &[Pair]) -> String {
    let ids = pairs.iter().map(|(broker, _)| broker.id).collect_vec();
    format!("{} {}", capital(&format::brokers(&ids)), verb(ids.len() as u64, "ends", "end"))
}

fn deadline(report: &PlanReport) -> Option<Point> {
    let deadline = report.throttle.deadline.as_ref()?;
    let limit = format::duration(deadline.seconds);
    let takes = match report.throttle.duration_seconds {
        Some(seconds) => format!("takes about {}", format::duration(seconds)),
        None => "never ends".into(),
    };
    Some(match deadline.met {
        Some(true) => Point::good("Deadline", format!("Met: it {takes} of the {limit} allowed.")),
        Some(false) if report.changes.total.copies == 0 => {
            Point::alert("Deadline", format!("Missed: it {takes}, not {limit}."))
        }
        Some(false) => {
            Point::alert("Deadline", format!("Missed: it {takes}. {}", deadline.verdict))
        }
        None => Point::caution("Deadline", &deadline.verdict),
    })
}

fn shrink(report: &PlanReport) -> Option<Point> {
    let shrink = report.shrink.as_ref()?;
    let chosen = capital(&format::brokers(&shrink.brokers));
    Some(Point::new("Shrink", format!("{chosen}. {}", shrink.reason)))
}

fn drain(report: &PlanReport) -> Option<Point> {
    let leaving = brokers(report, |(was, is)| {
        let is_emptied = was.replicas.value > 0 && is.replicas.value == 0;
        report.request.is_leaving(was.id) || (is_emptied && is.replicas.fair_share == 0.0)
    });
    leaving.first()?;
    let (emptied, keeping): (Vec<Pair>, Vec<Pair>) =
        leaving.into_iter().partition(|(_, is)| is.replicas.value == 0);
    let kept = keeping.iter().map(|(was, is)| {
        let (kept, all) = (number(is.replicas.value), count(was.replicas.value, "replica"));
        format!("broker {} keeps {kept} of {all}", is.id)
    });
    let kept = (!keeping.is_empty()).then(|| capital(&text::list(kept)) + ".");
    // What is unmet may be replicas that the broker holds and the input does not list.
    let scope = if report.unmet.is_empty() { "empty" } else { "with none of the replicas listed" };
    let held: u64 = emptied.iter().map(|(was, _)| was.replicas.value).sum();
    let gone = (!emptied.is_empty())
        .then(|| format!("{} {scope}, down from {}.", end(&emptied), count(held, "replica")));
    let text = kept.into_iter().chain(gone).join(" ");
    Some(match keeping.is_empty() && report.unmet.is_empty() {
        true => Point::good("Drain", text),
        false => Point::caution("Drain", text),
    })
}

fn demotion(report: &PlanReport) -> Option<Point> {
    let request = &report.request;
    let racks = report.cluster.racks.iter().filter(|rack| {
        rack.zone.iter().chain([&rack.name]).any(|name| request.demote_rack.contains(name))
    });
    let ids = racks.flat_map(|rack| &rack.brokers).chain(&request.demote_broker).collect_vec();
    let demoted = brokers(report, |(broker, _)| ids.contains(&&broker.id));
    demoted.first()?;
    let was: u64 = demoted.iter().map(|(was, _)| was.leaders.value).sum();
    let is: u64 = demoted.iter().map(|(_, is)| is.leaders.value).sum();
    let leaders = count(is, "preferred leader");
    let text = format!("{} with {leaders}, from {} today.", end(&demoted), number(was));
    Some(match is == 0 && report.unmet.is_empty() {
        true => Point::good("Demotion", text),
        false => Point::caution("Demotion", text),
    })
}

fn replication_factor(report: &PlanReport) -> Option<Point> {
    let rf = report.request.replication_factor?;
    let changed = report.changes.raised_rf.count + report.changes.lowered_rf.count;
    let (partitions, go) = (count(changed, "partition"), verb(changed, "goes", "go"));
    Some(Point::new("RF", format!("{partitions} {go} to RF {rf}.")))
}

fn move_to(report: &PlanReport) -> Option<Point> {
    let brokers = &report.request.move_to;
    (!brokers.is_empty() && report.unmet.is_empty()).then(|| {
        Point::good(
            "Move",
            format!("The selected topics end wholly on {}.", format::brokers(brokers)),
        )
    })
}

fn policy(report: &PlanReport) -> Option<Point> {
    let changed = report.changes.partitions_for(Reason::Policy);
    let (partitions, change) = (count(changed, "partition"), verb(changed, "changes", "change"));
    (changed > 0).then(|| Point::new("Policy", format!("{partitions} {change} to keep to it.")))
}

fn new_brokers(report: &PlanReport) -> Option<Point> {
    let filled = brokers(report, |(was, is)| was.replicas.value == 0 && is.replicas.value > 0);
    let each = |goal: Goal| {
        let loads = filled.iter().filter_map(|(_, is)| Some(is.load(goal)?.value));
        let (min, max) = loads.minmax().into_option()?;
        Some((figures::range(goal, Spread { min, max, ..Spread::default() }), max))
    };
    let (replicas, most) = each(Goal::Replicas)?;
    let text = format!(
        "{} with {replicas} {}{}{}.",
        end(&filled),
        verb(most, "replica", "replicas"),
        each(Goal::DISK).map_or(String::new(), |(bytes, _)| format!(" ({bytes})")),
        verb(filled.len() as u64, "", " each"),
    );
    Some(Point::good("Filled", text))
}

fn budget(report: &PlanReport) -> Option<Point> {
    let (request, total) = (&report.request, report.changes.total);
    let intra_broker = report.changes.log_dir_bytes.map_or(0, |bytes| bytes.0);
    let bytes = total
        .bytes
        .zip(request.max_bytes)
        .map(|(used, all)| format!("{} of the {all}", Bytes(used.0 + intra_broker)));
    let copies = (request.max_moves)
        .map(|all| format!("{} of the {}", number(total.copies), count(all, "replica")));
    let used = bytes.into_iter().chain(copies).reduce(|a, b| format!("{a} and {b}"))?;
    Some(Point::new("Budget", format!("It copies {used} allowed.")))
}
