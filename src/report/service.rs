//! The reports of `serve`: its JSON API, and the data behind its page. Times are seconds since 1970.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::{CheckReport, CompareReport, Finding, Subject, VERSION, top};
use crate::{
    execute::Totals,
    formats::{
        config::Mode,
        proposals::JobKind,
        service::{Event, Job, Pause, Sample, Samples},
    },
    model::{
        cluster::BrokerId,
        units::{Bytes, Fraction},
    },
};

const HEAVIEST_TOPICS: top::Asked =
    top::Asked { broker: None, by: top::Measure::Disk, partitions: false, limit: 10 };

/// What the service is doing, or why it is not. Times are seconds since 1970.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ServiceStatus {
    pub version: u32,
    /// The config's `name`.
    pub name: Option<String>,
    pub time: i64,
    /// Changes whenever one of the other reports does.
    pub revision: u64,
    /// When the cluster was last read. Null before the first reading.
    pub read_at: Option<i64>,
    /// Whether a newer reading is overdue.
    pub is_old: bool,
    /// At that reading.
    pub critical_findings: usize,
    /// False if the cluster is read from files.
    pub can_run: bool,
    pub modes: BTreeMap<JobKind, Mode>,
    /// What counts against `max_bytes_per_day` just now.
    pub bytes_used: Bytes,
    pub max_bytes_per_day: Bytes,
    pub pause: Option<Pause>,
    pub waits: Vec<Waiting>,
    /// The id of the proposal that can be approved.
    pub proposal: Option<String>,
    pub job: Option<JobStatus>,
}

/// A reason for which the service does not act.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Waiting {
    /// Such as `outage`, `broker_down` or `approval`. Later versions may add kinds.
    pub kind: &'static str,
    /// For people; its wording may change.
    pub message: String,
    /// Whether a person should look now.
    pub is_alert: bool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct JobStatus {
    pub proposal: String,
    pub kind: JobKind,
    pub state: JobState,
    /// Null if the config allowed it.
    pub approved_by: Option<String>,
    pub started: Option<i64>,
    pub summary: Vec<String>,
    /// Null unless it is running.
    pub progress: Option<Totals>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Waiting,
    Running,
    /// No further move starts, and those under way are left to end.
    Stopping,
    Cancelling,
}

impl JobStatus {
    pub fn new(job: &Job, state: JobState, progress: Option<Totals>) -> Self {
        Self {
            proposal: job.proposal.clone(),
            kind: job.purpose.kind,
            state,
            approved_by: job.approved_by.clone(),
            started: job.started,
            summary: job.summary.clone(),
            progress,
        }
    }
}

/// The cluster at its last reading.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ClusterReport {
    pub version: u32,
    /// Seconds since 1970.
    pub read_at: i64,
    pub check: CheckReport,
    /// By disk use.
    pub heaviest_topics: Vec<top::Heavy>,
    pub disks: Vec<DiskTrend>,
    pub fill_limit: Fraction,
    /// The brokers that no job gives replicas.
    pub drained: BTreeSet<BrokerId>,
    /// The brokers that no job gives preferred leaders.
    pub demoted: BTreeSet<BrokerId>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct DiskTrend {
    pub broker: BrokerId,
    pub fill: Fraction,
    /// As a part of the disk, over the last week. Null until a day without moves has been seen.
    pub growth_per_day: Option<Fraction>,
    /// At that growth. Null if the disk does not grow, or that is unknown.
    pub seconds_to_full: Option<u64>,
}

impl ClusterReport {
    pub fn new(
        read_at: i64,
        subject: Subject,
        check: CheckReport,
        disks: Vec<DiskTrend>,
        [drained, demoted]: [&BTreeSet<BrokerId>; 2],
    ) -> Self {
        Self {
            version: VERSION,
            read_at,
            check,
            heaviest_topics: top::heaviest(subject, HEAVIEST_TOPICS).unwrap_or_default(),
            disks,
            fill_limit: subject.request.fill_limit(),
            drained: drained.clone(),
            demoted: demoted.clone(),
        }
    }
}

/// The proposal that can be approved.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ProposalReport {
    pub version: u32,
    /// The name of its bundle in the config's `folder`.
    pub id: String,
    pub kind: JobKind,
    /// Seconds since 1970.
    pub created: i64,
    /// Its reasons, work and risks, as whole sentences.
    pub summary: Vec<String>,
    /// An approval must name the kind of each.
    pub risks: Vec<Finding>,
    /// The cluster before and after it. Null if it has only elections.
    pub comparison: Option<CompareReport>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct HistoryReport {
    pub version: u32,
    /// The newest first.
    pub events: Vec<Event>,
    /// One for each hour of the last four weeks, the oldest first.
    pub samples: Vec<Sample>,
}

impl HistoryReport {
    pub fn new(events: Vec<Event>, samples: &Samples) -> Self {
        Self { version: VERSION, events, samples: samples.samples.iter().cloned().collect() }
    }
}

/// The history with the present disks, as the page shows them together.
#[derive(Serialize)]
pub struct Trends<'a> {
    pub history: &'a HistoryReport,
    pub cluster: Option<&'a ClusterReport>,
}
