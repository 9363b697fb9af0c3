//! The words of `plan`.

use itertools::Itertools;

use super::{
    Side, brokers, day, diff_section, figures, log_dirs, proven, racks, sides_section, subject,
    survivors, verdict,
};
use crate::{
    model::{
        goal::Goal,
        units::{Bytes, Fraction},
    },
    report::{
        Budget, PlanReport,
        format::{self, number},
        render::{
            Report,
            document::{Block, Document, Medium, Section, Table, TableStyle},
        },
    },
    rollout::Batch,
};

impl Report for PlanReport {
    fn document(&self, medium: Medium) -> Document {
        let cluster = &self.cluster;
        let sides = [
            Side { name: "Before", audit: &self.before, changes: None },
            Side { name: "After", audit: &self.after, changes: Some(&self.changes) },
        ];
        let changes = self.changes.total.partitions > 0;
        let shown = if changes { &sides[..] } else { &[Side { name: "Now", ..sides[1] }] };
        let after = [("After", &self.disk.log_dirs[..])];
        let after = if self.changes.touched > 0 { &after[..] } else { &[] };
        let sections = [
            goals(self, &sides),
            frontier(self, sides[0]),
            brokers::section(shown, changes.then_some(&self.disk), medium),
            log_dirs::section(&self.disk.log_dirs, after, medium),
            day::section(shown),
            racks::matrix_section(cluster, shown),
            racks::loss_section(cluster, shown, medium),
            survivors::section(shown, medium),
            diff_section("Changes".into(), cluster, &self.changes, medium.changes()),
            self.has_work().then(|| running(self, medium)).flatten(),
        ];
        Document {
            title: "Reassignment plan",
            subject: subject(cluster),
            headline: self.headline(),
            points: verdict::points(self, sides),
            sections: sections.into_iter().flatten().collect(),
        }
    }
}

fn goals(report: &PlanReport, sides: &[Side]) -> Option<Section> {
    let ranked = report.goals.iter().map(|goal| goal.outcome.name);
    let mut table = figures::table(&[], &report.cluster, sides);
    table.header.push("Proof".into());
    table.figures.push(false);
    for name in ranked.chain(Goal::all()).unique() {
        let proof = report.goals.iter().find(|goal| goal.outcome.name == name);
        // A goal with no plain figure of its own shows the optimiser's.
        let own_value = || {
            let values = [proof?.outcome.before, proof?.outcome.value].map(|n| number(n as u64));
            Some([[name.to_string(), figures::label(name, &report.cluster)], values].concat())
        };
        let Some(mut row) = figures::row(name, &report.cluster, sides).or_else(own_value) else {
            continue;
        };
        row.push(match proof {
            Some(goal)
                if report.request.ignore_racks && proven::is_about_racks(goal.outcome.name) =>
            {
                "racks ignored".into()
            }
            Some(goal) => goal.standing.clone(),
            None => "not a goal".into(),
        });
        table.rows.push(row);
    }
    let note = "Goals are ranked, and each proof holds for the plans that meet the request and are \
                best on the goals above it. A load is optimal once every broker is within the \
                tolerance.";
    let note = report.from.is_none().then(|| Block::Note(note.into()));
    if note.is_none() {
        table.rows.iter_mut().filter_map(|row| row.last_mut()).for_each(String::clear);
        table = table.without_empty_columns();
    }
    Section::of("Before and after", [Block::Table(table)].into_iter().chain(note))
}

fn frontier(report: &PlanReport, now: Side) -> Option<Section> {
    report.frontier.first()?;
    let heading = "What each share of the copying buys";
    if report.changes.total.copies == 0 {
        let text = "The plan copies nothing, so there is no budget to choose.";
        let section = || Section::of(heading, [Block::Text(text.into())]);
        return Some(section()?.with_short(section()));
    }
    let name = |budget: &Budget| Fraction(budget.share).to_string();
    let names = report.frontier.iter().map(name).collect_vec();
    let mut sides = vec![Side { name: "Now", ..now }];
    let mut too_small = Vec::new();
    for (budget, name) in report.frontier.iter().zip(&names) {
        match &budget.buys {
            Some(it) => sides.push(Side { name, audit: &it.after, changes: Some(&it.changes) }),
            None => too_small.push(name),
        }
    }
    let mut table = figures::table(&Goal::all(), &report.cluster, &sides);
    let flag = if report.changes.total.bytes.is_some() { "--max-bytes" } else { "--max-moves" };
    let lacking = match too_small.last() {
        Some(name) => format!("The request alone needs more than {name} of the copying. "),
        None => String::new(),
    };
    table.rest = Some(format!("{lacking}{flag} sets a budget."));
    sides_section(heading, table, None)
}

fn running(report: &PlanReport, medium: Medium) -> Option<Section> {
    let advice = &report.throttle;
    let mut blocks = vec![Block::Text(advice.summary.clone())];
    blocks.extend(advice.deadline.iter().map(|deadline| Block::Text(deadline.verdict.clone())));
    if !advice.assumptions.is_empty() {
        blocks.push(Block::List(advice.assumptions.clone()));
    }
    let commands =
        advice.commands.iter().flat_map(|c| [format!("# {}", c.purpose), c.line.clone()]);
    blocks.push(Block::Text("In the folder that --out writes:".into()));
    blocks.push(Block::Commands(commands.collect()));
    blocks.extend(batches(report, medium));
    Section::of("Throttle and commands", blocks)
}

fn batches(report: &PlanReport, medium: Medium) -> Option<Block> {
    let all = report.batches.count;
    let header = ["Batch", "Partitions", "New replicas", "Moves inside", "Copied", "Takes"];
    let mut table = Table { style: TableStyle::Folded, ..Table::new(1, header) };
    let row = |(at, batch): (usize, &Batch)| {
        let seconds = report.throttle.batch_seconds.get(at).copied().flatten();
        vec![
            number(at as u64 + 1),
            number(batch.partitions),
            number(batch.copies),
            if batch.log_dir_moves > 0 { number(batch.log_dir_moves) } else { String::new() },
            batch.bytes.map(|bytes| Bytes(bytes).to_string()).unwrap_or_default(),
            seconds.map(format::duration).unwrap_or_default(),
        ]
    };
    let rows = report.batches.listed.iter().enumerate().map(row);
    table.fill(rows, medium.rows().min(200), (all, "row"));
    (all > 1).then(|| Block::Table(table.without_empty_columns()))
}
