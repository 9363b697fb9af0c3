//! The words of `compare`.

use itertools::Itertools;

use super::{
    Side, brokers, diff_section, figures, list_section, racks, subject, trends::trends,
    unless_terminal, verdict,
};
use crate::{
    model::goal::Goal,
    report::{
        CompareReport, Compared,
        format::{self, count, money, number},
        render::{
            Report,
            document::{Block, Document, Medium, Point, Section},
        },
    },
};

impl Report for CompareReport {
    fn document(&self, medium: Medium) -> Document {
        let cluster = &self.cluster;
        let mut sides = vec![Side { name: "Now", audit: &self.now, changes: None }];
        sides.extend(self.all_plans().map(|plan| Side {
            name: &plan.name,
            audit: &plan.after,
            changes: Some(&plan.changes),
        }));
        let mut sections = vec![
            list_section("Warnings", self.all_warnings()),
            side_by_side(self, &sides),
            unless_terminal(medium, || brokers::section(&sides, None, medium)),
            unless_terminal(medium, || racks::matrix_section(cluster, &sides)),
            racks::loss_section(cluster, &sides, medium),
        ];
        let rows = (medium.rows() / (sides.len() - 1).max(1)).max(3);
        let diff = |plan: &Compared| {
            diff_section(format!("Changes in {}", plan.name), cluster, &plan.changes, rows)
        };
        sections.extend(self.plans.iter().map(diff));
        Document {
            title: "Plan comparison",
            subject: subject(cluster),
            headline: headline(self),
            points: points(self, &sides),
            sections: sections.into_iter().flatten().collect(),
        }
    }
}

fn headline(report: &CompareReport) -> String {
    let plans = count(report.plans.len() as u64, "plan");
    match report.plans.iter().map(|plan| plan.findings.len() as u64).sum() {
        0 => format!("No findings in {plans}."),
        findings => format!("{} in {plans}.", count(findings, "finding")),
    }
}

fn points(report: &CompareReport, sides: &[Side]) -> Vec<Point> {
    let of = |plan: &Compared, text: &str| match sides.len() {
        2 => text.to_owned(),
        _ => format!("{}: {text}", plan.name),
    };
    let mut points = Vec::new();
    for (at, plan) in report.all_plans().enumerate() {
        let label = if at < report.plans.len() { "Finding" } else { "Risk" };
        points.extend(plan.findings.iter().map(|f| Point::alert(label, of(plan, &f.message))));
    }
    for (plan, &side) in report.plans.iter().zip(&sides[1..]) {
        let trends = trends(&report.cluster, sides[0], side);
        let all = trends.into_iter().chain(figures::utilisation(&[sides[0], side]));
        points.extend(all.map(|point| Point::new(point.label, of(plan, &point.text))));
    }
    let unchecked = report.plans.iter().filter(|plan| !plan.disk.checked).take(1);
    points.extend(unchecked.map(|plan| Point::new("Disk", &plan.disk.summary)));
    points.extend(super::rates(&report.cluster));
    points.extend(report.own_plan.iter().map(|own| {
        let cut_short = if own.cut_short { " Its search was cut short." } else { "" };
        Point::new("rackplan", format!("Its plan is {}.{cut_short}", verdict::how_good(&own.goals)))
    }));
    points
}

fn side_by_side(report: &CompareReport, sides: &[Side]) -> Option<Section> {
    let mut table = figures::table(&Goal::all(), &report.cluster, sides);
    let mut add = |label: &str, now: Option<String>, cell: &dyn Fn(&Compared) -> Option<String>| {
        let cells = report.all_plans().map(|plan| cell(plan).unwrap_or("unknown".into()));
        let lead = [String::new(), label.to_owned(), now.unwrap_or_default()];
        table.rows.push(lead.into_iter().chain(cells).collect());
    };
    add("partitions changed", None, &|plan| Some(number(plan.changes.total.partitions)));
    add("only reordered", None, &|plan| Some(number(plan.changes.reorders)));
    add("copying time", None, &|plan| match plan.changes.total.copies {
        0 => Some("none".into()),
        _ => plan.duration_seconds.map(format::duration),
    });
    add("at a throttle of", None, &|plan| match plan.changes.total.copies {
        0 => Some("none".into()),
        _ => plan.throttle_bytes_per_sec.map(|rate| rate.to_string()),
    });
    add("peak disk", None, &|plan| {
        let peak = plan.disk.fullest()?;
        let amount = peak.fill.map_or(peak.bytes.to_string(), format::share);
        Some(format!("{amount} on broker {}", peak.broker))
    });
    if let Some(cost) = report.all_plans().find_map(|plan| plan.cost) {
        let now = Some(cost.monthly_before.map_or("unknown".into(), money));
        add("monthly cost", now, &|plan| plan.cost?.monthly_after.map(money));
        add("one-off cost", None, &|plan| plan.cost?.one_off.map(money));
        add("payback", None, &|plan| verdict::payback(plan.cost?));
    }
    let note = report.all_plans().any(|plan| !plan.disk.peaks.is_empty()).then(|| {
        let own =
            report.own_plan.iter().map(|_| ", and for rackplan's plan run in batches").join("");
        Block::Note(format!(
            "Times are for safe batches. Peak disk is for a file run in one go{own}."
        ))
    });
    Section::of("Side by side", [Block::Table(table)].into_iter().chain(note))
}
