//! The first screen of a plan's report: what it does, what it costs and what may go wrong.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{
    Side, advice, answers, cost, day, figures, log_dirs, proven, survivors, trends, warnings,
};
use crate::{
    model::goal::Goal,
    plan::Reason,
    report::{
        PlanReport,
        format::{self, count, number},
        render::document::{Point, Rank},
        stats::Spread,
    },
    rollout::Advice,
};

impl PlanReport {
    /// Whether there is anything to run.
    pub fn has_work(&self) -> bool {
        self.changes.touched > 0 || self.elections > 0
    }

    /// The plan in a sentence or two.
    pub fn headline(&self) -> String {
        let total = self.changes.total;
        let copied = match (total.copies, total.bytes) {
            (0, _) => "nothing".into(),
            (copies, bytes) => figures::with_bytes(count(copies, "replica"), bytes),
        };
        let intra_broker = self.changes.log_dir_moves;
        let what = match total.partitions {
            0 if intra_broker > 0 => format!(
                "This plan changes no replica list, and moves {} between log directories.",
                figures::with_bytes(count(intra_broker, "replica"), self.changes.log_dir_bytes)
            ),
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
        let is_late = self.throttle.deadline.as_ref().is_some_and(|d| d.met == Some(false));
        let risks = format!("It has {}.", count(self.risks.len(), "risk"));
        let troubles = [
            (!self.unmet.is_empty(), "Some of the request cannot be met."),
            (is_late, "It misses the deadline."),
            (!self.risks.is_empty(), &risks),
        ];
        let troubles = troubles.into_iter().filter(|trouble| trouble.0).map(|trouble| trouble.1);
        [what.as_str()].into_iter().chain(troubles).join(" ")
    }
}

/// What was asked for, what could go wrong, what changes, what it costs, and then the rest.
pub fn points(report: &PlanReport, [before, after]: [Side; 2]) -> Vec<Point> {
    let mut points = Vec::new();
    points.extend(report.unmet.iter().map(|unmet| Point::alert("Not met", unmet.sentence())));
    points.extend(answers::points(report));
    let is_full = |fill| fill > report.disk.fill_limit;
    let was_full = before.audit.balance.brokers.iter().any(|b| b.disk_fill.is_some_and(is_full));
    let was_full =
        was_full || report.disk.log_dirs.iter().any(|dir| dir.now.fill.is_some_and(is_full));
    let disk = || Point::new("Disk", &report.disk.summary);
    points.extend(was_full.then(disk));

    if report.cut_short {
        let text =
            "The search was cut short. This is the best verified plan so far; a better may exist.";
        points.push(Point::alert("Cut short", text));
    }
    points.extend(report.risks.iter().map(|risk| Point::alert("Risk", risk.to_string())));
    points.extend(warnings(report.throttle.other_warnings().chain(&report.warnings)));

    let copies_any = report.changes.total.copies + report.changes.log_dir_moves > 0;
    if report.changes.total.partitions > 0 {
        points.extend(trends::with_figures(&report.cluster, before, after));
        points.extend([Point::new("Copies", copies(report)), Point::new("Takes", takes(report))]);
        points.extend(relief(report));
    }
    points.extend(coordinators(report));
    points.extend(log_dirs::moves(report));
    // A plan that copies nothing cannot fill a disk.
    let rank = if copies_any { Rank::Essential } else { Rank::Background };
    points.extend((!was_full).then(|| disk().ranked(rank)));
    points.extend(report.cost.iter().flat_map(|&own| cost::of_plan(own, after.audit)));
    points.extend(day::point(before.audit).filter(|_| copies_any));
    // The proofs are about replica lists, and say nothing of moves inside brokers.
    if let Some(file) = &report.from {
        let text = format!("None. The lists are those of {file}, and a better plan may exist.");
        points.push(Point::new("Proof", text));
    } else if report.unmet.is_empty()
        && (report.changes.total.partitions > 0 || report.changes.touched == 0)
    {
        let domain = report.cluster.domain();
        let line =
            proven::line(&report.goals, &report.changes, report.request.ignore_racks, domain);
        points.push(Point::new("Proof", line));
    }
    points.extend(figures::utilisation(&[before, after]).map(|p| p.ranked(Rank::Background)));
    points.extend(survivors::point(&[before, after]));
    points.extend(advice(&report.advice));
    points.extend(for_free(report));
    points.extend(super::rates(&report.cluster));
    points
}

/// What the run does first, and when the danger is over.
fn relief(report: &PlanReport) -> Option<Point> {
    let Advice { relief, unloaded_first, .. } = &report.throttle;
    let leaders = (!unloaded_first.is_empty()).then(|| {
        format!("Some leaders leave {} before any copy starts.", format::brokers(unloaded_first))
    });
    let after = |seconds: Option<u64>, what: &str| {
        Some(format!("{what} after about {}.", format::duration(seconds?)))
    };
    let lost = after(relief.lost_replicas, "The lost replicas are replaced");
    let full = after(relief.full_disks, "No disk is above the limit");
    let text = [leaders, lost, full].into_iter().flatten().join(" ");
    (!text.is_empty()).then(|| Point::new("Relief", text))
}

fn coordinators(report: &PlanReport) -> Option<Point> {
    let moved = report.coordinator_elections;
    let text = format!(
        "{} of consumer groups or transactions {} broker, a few at a time. The clients of each \
         pause until it has loaded its state.",
        count(moved, "coordinator"),
        format::verb(moved, "changes", "change"),
    );
    (moved > 0).then(|| Point::new("Clients", text))
}

/// What reordering alone would gain, if anything.
fn for_free(report: &PlanReport) -> Option<Point> {
    let (free, today) = (report.leaders_only?, &report.before);
    let leaders = Spread { min: free.least_leaders, max: free.most_leaders, ..Spread::default() };
    let width = |spread: Spread| spread.max - spread.min;
    let evener = width(leaders) < width(today.balance.leaders);
    let links = free.crossing_links.zip(today.links.as_ref());
    let fewer_links = links.is_some_and(|(free, today)| free < today.crossing);
    let links = free.crossing_links.filter(|_| fewer_links).map_or(String::new(), |links| {
        format!(" and {}", count(links, &format!("cross-{} link", report.cluster.domain())))
    });
    let leaders = figures::range(Goal::Leaders, leaders);
    let text =
        format!("With no copying, --leaders-only gives {leaders} leaders per broker{links}.");
    (evener || fewer_links).then(|| Point::new("For free", text).ranked(Rank::Background))
}

/// What copies are made for.
fn purpose(reason: Reason) -> String {
    match reason {
        Reason::Goal(Goal::Racks) => "for rack coverage".into(),
        Reason::Goal(Goal::Fill) => "to get under the fill limit".into(),
        Reason::Goal(Goal::Replicas) => "to even out replica counts".into(),
        Reason::Goal(Goal::Links) => "for fewer cross-rack links".into(),
        Reason::Goal(goal) => format!("to even out {}", format::load_name(goal)),
        Reason::Replace => "for the replacement".into(),
        Reason::Given => "as the file asks".into(),
        Reason::MoveTo => "for the move".into(),
        Reason::RemoveLogDir => "to empty a log directory".into(),
        Reason::Demote => "for the demotion".into(),
        _ => format!("for the {}", reason.name().replace('_', " ")),
    }
}

fn copies(report: &PlanReport) -> String {
    const MAX_PURPOSES: usize = 2;
    let changes = &report.changes;
    let reasons = changes.reasons.iter().filter(|reason| reason.work.copies > 0);
    let reasons = reasons.sorted_by_key(|r| Reverse((r.work.bytes, r.work.copies))).collect_vec();
    let copying = reasons.iter().take(MAX_PURPOSES).map(|reason| {
        let copies = || count(reason.work.copies, "replica");
        let amount = reason.work.bytes.map_or_else(copies, |bytes| bytes.to_string());
        format!("{amount} {}", purpose(reason.reason))
    });
    let others = reasons.iter().skip(MAX_PURPOSES).map(|own| own.reason.name().replace('_', " "));
    let others = others.reduce(|a, b| format!("{a}, {b}")).map(|all| format!("the rest for {all}"));
    let copying =
        if reasons.is_empty() { "Nothing".into() } else { copying.chain(others).join(", ") };
    let (n, noun, [one, many]) =
        // One count: elections also return partitions to preferred leaders that are not leading.
        match report.elections == changes.leader_changes {
            true => (changes.leader_changes, "preferred leader", ["changes", "change"]),
            false => {
                (report.elections, "partition", ["gets a leader election", "get a leader election"])
            }
        };
    match n {
        0 => format!("{copying}. No leader changes."),
        _ => format!("{copying}. {} {}.", count(n, noun), format::verb(n, one, many)),
    }
}

fn takes(report: &PlanReport) -> String {
    let (throttle, batches) = (&report.throttle, report.batches.count);
    let batches = format!("{} {}", number(batches), format::verb(batches, "batch", "batches"));
    let Some(rate) = throttle.throttle_bytes_per_sec else {
        return match throttle.log_dirs {
            None => format!("No copying time, in {batches}. It needs no throttle."),
            Some(_) => format!("No copying time between brokers, in {batches}."),
        };
    };
    let at = format!("at {rate} (--throttle {})", rate.0);
    let time = match (throttle.duration_seconds, report.changes.total.bytes) {
        (Some(seconds), _) => format!("About {} {at}, in {batches}.", format::duration(seconds)),
        (None, None) => format!("Unknown without partition sizes; {batches} {at}."),
        (None, Some(_)) => {
            return format!("For ever: {at} the copying does not outrun the writes.");
        }
    };
    match throttle.floor_bytes_per_sec {
        Some(floor) if floor.0 > 0 => format!("{time} At {floor} or less it stalls."),
        Some(_) => time,
        None => {
            format!("{time} Live writes are unknown, and may slow or stall it: give --write-rate.")
        }
    }
}
