//! The library's whole public interface besides [`crate::run`]. It is small because it is permanent.

use std::{fmt, io};

use crate::{app, model::cluster::Cluster, plan, planner::Control, source};

/// What went wrong, worded for an operator.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Error(anyhow::Error);

/// A checked cluster at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot(Cluster);

/// A verified plan.
pub struct Plan {
    cluster: Cluster,
    plan: plan::Plan,
    warnings: Vec<String>,
}

/// One partition's new replica list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    pub topic: String,
    pub partition: u32,
    /// The preferred leader first.
    pub replicas: Vec<u32>,
}

impl Snapshot {
    /// Reads one file of any kind that the command reads. `name` appears in errors.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        source::read_bytes(name, bytes).map(Self).map_err(Error)
    }

    /// Writes the snapshot format.
    pub fn write(&self, mut out: impl io::Write) -> io::Result<()> {
        crate::formats::cluster::snapshot::write(&self.0, &mut out)
    }

    /// Plans with the request flags of `rackplan plan`.
    ///
    /// ```
    /// let json = br#"{"brokers": [{"id": 1}, {"id": 2}],
    ///                 "partitions": [{"topic": "t", "partition": 0, "replicas": [1]}]}"#;
    /// let plan = rackplan::Snapshot::from_bytes("example", json)?.plan(&["--remove-broker", "1"])?;
    /// assert_eq!(plan.changes()[0].replicas, [2]);
    /// assert!(plan.is_proven("moves") && plan.meets_request());
    /// # Ok::<(), rackplan::Error>(())
    /// ```
    pub fn plan(&self, flags: &[&str]) -> Result<Plan, Error> {
        let request = crate::cli::request_from_flags(flags).map_err(Error)?;
        let (cluster, plan) =
            app::plan_lists(self.0.clone(), &request, &Control::default()).map_err(Error)?;
        let warnings = cluster.warnings.iter().chain(&plan.warnings).map(ToString::to_string);
        let warnings = warnings.chain(plan.unmet.iter().map(|unmet| unmet.cause.clone())).collect();
        Ok(Plan { cluster, plan, warnings })
    }
}

impl Plan {
    /// Sorted by topic, then partition.
    pub fn changes(&self) -> Vec<Change> {
        let change = |change: &plan::Change| {
            let partition = &self.cluster.partitions[change.partition];
            Change {
                topic: self.cluster.topic_of(partition).name.clone(),
                partition: partition.number,
                replicas: self.plan.after[change.partition].iter().map(|id| id.0).collect(),
            }
        };
        self.plan.changes.iter().map(change).collect()
    }

    /// Whether the goal with this name applies and its value meets a lower bound.
    pub fn is_proven(&self, goal: &str) -> bool {
        self.plan.goals.iter().any(|outcome| outcome.proven && outcome.name.to_string() == goal)
    }

    /// False where the command would exit with status 4.
    pub fn meets_request(&self) -> bool {
        self.plan.unmet.is_empty()
    }

    /// What the operator should read first: about the input, about the plan, and why any of the
    /// request is unmet.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("goals", &self.plan.goals).finish_non_exhaustive()
    }
}
