//! The words of the service's page: its status, the open proposal and the cluster.

use itertools::Itertools;

use super::{
    Side, brokers, diff_section, figures, finding_count, racks, subject, top, trends, warnings,
};
use crate::{
    execute::Totals,
    formats::config::Mode,
    model::{goal::Goal, units::Bytes},
    report::{
        CompareReport, Compared, Finding, Severity,
        format::{self, count, duration, moment, number},
        render::{
            Report,
            document::{Block, Document, Medium, Point, Section, TableStyle},
        },
        service::{ClusterReport, JobState, JobStatus, ProposalReport, ServiceStatus},
    },
};

/// The bundle's own report lists the rest.
const LISTED_CHANGES: usize = 40;

impl Report for ServiceStatus {
    fn document(&self, _: Medium) -> Document {
        let age = self.read_at.map(|time| duration((self.time - time).max(0) as u64));
        let mut points = Vec::new();
        if let Some(age) = age.as_ref().filter(|_| self.is_old || cannot_read(self)) {
            points.push(Point::alert("Old", format!("The figures on this page are {age} old.")));
        }
        points.extend(self.pause.iter().map(|pause| {
            Point::caution(
                "Paused",
                format!("By {}, until {}: {}", pause.by, moment(pause.until), pause.reason),
            )
        }));
        points.extend(self.job.iter().flat_map(job_points));
        let waits =
            self.waits.iter().filter(|wait| !["paused", "nothing_to_do"].contains(&wait.kind));
        points.extend(waits.map(|wait| match wait.is_alert {
            true => Point::alert("Alert", &wait.message),
            false => Point::caution("Waiting", &wait.message),
        }));
        points.push(Point::new("Autopilot", autopilot(self)));
        Document {
            title: "rackplan",
            subject: self
                .name
                .iter()
                .cloned()
                .chain(age.map(|age| format!("read {age} ago")))
                .join(" · "),
            headline: headline(self),
            points,
            sections: Vec::new(),
        }
    }
}

fn cannot_read(status: &ServiceStatus) -> bool {
    status.waits.iter().any(|wait| wait.kind == "cannot_read")
}

fn headline(status: &ServiceStatus) -> String {
    let critical =
        format!("The cluster has {}.", count(status.critical_findings, "critical finding"));
    let critical = Some(critical).filter(|_| status.critical_findings > 0);
    let doing = match &status.job {
        _ if cannot_read(status) => return "The cluster cannot be read.".into(),
        _ if status.read_at.is_none() => return "Reading the cluster for the first time.".into(),
        Some(JobStatus { kind, state, .. }) => match state {
            JobState::Waiting => format!("The {kind} job is waiting."),
            JobState::Running => format!("The {kind} job is running."),
            JobState::Stopping => {
                format!("The {kind} job is stopping, once its moves under way have ended.")
            }
            JobState::Cancelling => format!("The {kind} job is being cancelled."),
        },
        None if status.waits.iter().any(|wait| wait.is_alert) => "A person is needed.".into(),
        None if status.proposal.is_some() => "A proposal is open.".into(),
        None if status.pause.is_some() => "The service is paused.".into(),
        None => "No job is running.".into(),
    };
    critical.into_iter().chain([doing]).join(" ")
}

fn job_points(job: &JobStatus) -> Vec<Point> {
    let leave = job
        .approved_by
        .as_ref()
        .map_or("Allowed by the config".into(), |by| format!("Approved by {by}"));
    let since = job.started.map_or(String::new(), |time| format!(", started {}", moment(time)));
    let mut points = Vec::new();
    if let Some(progress @ Totals { partitions, waiting_for, .. }) = &job.progress {
        let progress = Totals { waiting_for: None, ..progress.clone() };
        points.extend((*partitions > 0).then(|| Point::good("Progress", progress.to_string())));
        points.extend(waiting_for.iter().map(|cause| Point::caution("Waiting", cause)));
    }
    points.extend(work_and_reasons(job.summary.iter()));
    points.push(Point::new("Who", format!("{leave}{since}.")));
    points
}

/// A proposal's summary has its reasons, and then what it does.
fn work_and_reasons<'a>(mut summary: impl Iterator<Item = &'a String> + Clone) -> [Point; 2] {
    let reasons = summary.take_while_ref(|line| !line.starts_with("It ")).join(" ");
    [Point::new("What", summary.join(" ")), Point::new("Why", reasons)]
}

fn autopilot(status: &ServiceStatus) -> String {
    let kinds = |mode| {
        status.modes.iter().filter(move |(_, own)| **own == mode).map(|(kind, _)| kind).join(", ")
    };
    let modes = [(Mode::Auto, "Unattended"), (Mode::Ask, "With approval"), (Mode::Off, "Off")];
    let modes = modes.map(|(mode, name)| {
        Some(kinds(mode)).filter(|all| !all.is_empty()).map(|all| format!("{name}: {all}. "))
    });
    let used =
        if status.bytes_used == Bytes(0) { "None".into() } else { status.bytes_used.to_string() };
    format!(
        "{}{used} of the daily {} is used.",
        modes.iter().flatten().join(""),
        status.max_bytes_per_day
    )
}

impl Report for ProposalReport {
    fn document(&self, medium: Medium) -> Document {
        let summary = self.summary.iter().filter(|line| !line.starts_with("Risk: "));
        let mut points = Vec::from(work_and_reasons(summary));
        points.extend(self.risks.iter().map(|risk| Point::alert("Risk", risk.to_string())));
        let mut sections = Vec::new();
        if let Some(CompareReport { cluster, now, plans, .. }) = &self.comparison {
            let Compared { after, changes, .. } = &plans[0];
            let sides = [
                Side { name: "Before", audit: now, changes: None },
                Side { name: "After", audit: after, changes: Some(changes) },
            ];
            points.extend(trends::by_name(cluster, sides[0], sides[1]));
            let figures = Block::Table(figures::table(&Goal::all(), cluster, &sides));
            sections.extend(Section::of("In figures", [figures]));
            sections.extend(brokers::section(&sides, None, medium));
            let mut diff = diff_section("Changes".into(), cluster, changes, LISTED_CHANGES);
            if let Some(Block::Table(table)) =
                diff.as_mut().and_then(|diff| diff.blocks.first_mut())
            {
                let (all, id) = (number(changes.touched), &self.id);
                let rest = format!("These are the largest of {all}. {id}/diff.txt has them all.");
                (table.style, table.rest) = (TableStyle::Plain, table.rest.take().and(Some(rest)));
            }
            sections.extend(diff);
        }
        Document {
            title: "Proposal",
            subject: format!("{}, made {}", self.id, moment(self.created)),
            headline: format!("Proposed: {}", self.kind),
            points,
            sections,
        }
    }
}

impl Report for ClusterReport {
    fn document(&self, medium: Medium) -> Document {
        let check = &self.check;
        let sides = [Side { name: "Now", audit: &check.now, changes: None }];
        let finding = |finding: &Finding| match finding.severity() {
            Severity::Critical => Point::alert("Critical", finding.to_string()),
            Severity::Warning => Point::caution("Warning", finding.to_string()),
            Severity::Info => Point::caution("Minor", finding.to_string()),
        };
        let withheld = [
            ("Drained", &self.drained, "replicas"),
            ("Demoted", &self.demoted, "preferred leaders"),
        ];
        let withheld =
            withheld.into_iter().filter(|own| !own.1.is_empty()).map(|(label, ids, load)| {
                let brokers = format::brokers(&ids.iter().copied().collect_vec());
                Point::new(
                    label,
                    format!("No job gives {load} to {brokers}. A person's plan can, and so can `fill-brokers` unless the service saw them taken away."),
                )
            });
        let notes = warnings(&check.warnings).map(|point| Point { label: "Note", ..point });
        let sections = [
            brokers::section(&sides, None, medium),
            Section::of("Heaviest topics", top::table("Topic", &self.heaviest_topics)),
            racks::loss_section(&check.cluster, &sides, medium),
        ];
        Document {
            title: "Cluster",
            subject: subject(&check.cluster),
            headline: format!("The cluster now: {}", finding_count(&check.findings).to_lowercase()),
            points: check
                .findings
                .iter()
                .map(finding)
                .chain(withheld)
                .chain(notes)
                .chain(super::rates(&check.cluster))
                .collect(),
            sections: sections.into_iter().flatten().collect(),
        }
    }
}
