//! The words of `compare`.

use itertools::Itertools;

use super::{
    Side, brokers, diff_section, figures, finding_count, finding_label, log_dirs, proven, racks,
    sides_section, subject, survivors, trends, warnings,
};
use crate::{
    model::goal::Goal,
    report::{
        CompareReport, Compared,
        format::{self, count, money, number},
        render::{
            Report,
            document::{Block, Document, Medium, Point, Rank, Section},
        },
    },
};

impl Report for CompareReport {
    fn document(&self, medium: Medium) -> Document {
        let cluster = &self.cluster;
        let mut sides = vec![Side { name: "Now", audit: &self.now, changes: None }];
        // A column is as wide as its name, so a path is given only where it tells plans apart.
        let are_distinct = self.all_plans().map(file_name).all_unique();
        sides.extend(self.all_plans().map(|plan| Side {
            name: if are_distinct { file_name(plan) } else { &plan.name },
            audit: &plan.after,
            changes: Some(&plan.changes),
        }));
        let dirs = self
            .all_plans()
            .zip(&sides[1..])
            .map(|(plan, side)| (side.name, &plan.disk.log_dirs[..]));
        let dirs = dirs.collect_vec();
        let mut sections = vec![
            side_by_side(self, &sides),
            brokers::section(&sides, None, medium),
            dirs.first().and_then(|(_, rows)| log_dirs::section(rows, &dirs, medium)),
            racks::matrix_section(cluster, &sides),
            racks::loss_section(cluster, &sides, medium),
            survivors::section(&sides, medium),
        ];
        let rows = (medium.changes() / (sides.len() - 1).max(1)).max(3);
        let diff = |plan: &Compared| {
            let heading = format!("Changes in {}", plan.name);
            let section = diff_section(heading, cluster, &plan.changes, rows)?;
            // Beside other plans, a summary has room for the table alone.
            Some(if sides.len() > 2 { section.with_short(None) } else { section })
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

fn file_name(plan: &Compared) -> &str {
    plan.name.rsplit('/').find(|part| !part.is_empty()).unwrap_or(&plan.name)
}

fn headline(report: &CompareReport) -> String {
    let findings = finding_count(report.plans.iter().flat_map(|plan| &plan.findings));
    format!("{findings} in {}.", count(report.plans.len() as u64, "plan"))
}

fn points(report: &CompareReport, sides: &[Side]) -> Vec<Point> {
    let of = |plan: &Compared, text: &str| match report.plans.as_slice() {
        [only] if std::ptr::eq(only, plan) => text.to_owned(),
        _ => format!("{}: {text}", plan.name),
    };
    let mut points = Vec::new();
    for (at, plan) in report.all_plans().enumerate() {
        points.extend(plan.findings.iter().map(|finding| {
            let label = if at < report.plans.len() { finding_label(finding) } else { "Risk" };
            let kind = finding.risk().map_or(String::new(), |kind| format!(" ({kind})"));
            Point::alert(label, of(plan, &finding.to_string()) + &kind)
        }));
    }
    points.extend(warnings(report.all_warnings()));
    for (plan, &side) in report.plans.iter().zip(&sides[1..]) {
        let [better, worse] = trends::by_name(&report.cluster, sides[0], side);
        let busiest = figures::utilisation(&[sides[0], side]).map(|p| p.ranked(Rank::Background));
        let all = [better.ranked(Rank::Background), worse]
            .into_iter()
            .chain(busiest)
            .chain(survivors::point(&[sides[0], side]));
        points.extend(all.map(|point| Point { text: of(plan, &point.text), ..point }));
    }
    let unchecked = report.plans.iter().filter(|plan| !plan.disk.checked).take(1);
    points.extend(unchecked.map(|plan| Point::new("Disk", &plan.disk.summary)));
    points.extend(super::rates(&report.cluster));
    points.extend(report.own_plan.iter().map(|own| {
        let cut_short = if own.cut_short { " The search was cut short." } else { "" };
        let line = match own.meets_request {
            true => proven::line(
                &own.goals,
                &own.compared.changes,
                own.ignores_racks,
                report.cluster.domain(),
            ),
            false => "It cannot meet all of the request.".into(),
        };
        Point::new("Own plan", line + cut_short)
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
    if report.all_plans().any(|plan| plan.changes.log_dir_moves > 0) {
        add("moves inside brokers", None, &|plan| Some(number(plan.changes.log_dir_moves)));
    }
    add(
        "copying time",
        None,
        &|plan| match plan.changes.total.copies + plan.changes.log_dir_moves {
            0 => Some("none".into()),
            _ => plan.duration_seconds.map(format::duration),
        },
    );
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
        if cost.clients_before.is_some() {
            let [now, _] = cost.totals();
            add("with clients", now.map(money), &|plan| plan.cost?.totals()[1].map(money));
        }
        add("one-off cost", None, &|plan| plan.cost?.one_off.map(money));
        add("payback", None, &|plan| super::cost::payback(plan.cost?));
    }
    let note = report.all_plans().any(|plan| !plan.disk.peaks.is_empty()).then(|| {
        let own =
            report.own_plan.iter().map(|_| ", and for rackplan's plan run in batches").join("");
        Block::Note(format!(
            "Times are for safe batches. Peak disk is for a file run in one go{own}."
        ))
    });
    sides_section("Side by side", table, note)
}
