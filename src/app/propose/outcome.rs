//! The result of one round. These types are the output of `--format json`.

use std::path::PathBuf;

use serde::Serialize;

use crate::{
    formats::proposals::{Closed, Proposal},
    model::{units::Bytes, warning::Warning},
    report::Finding,
    rollout::Status,
};

/// Raised when a field is removed or changes its meaning.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub version: u32,
    #[serde(rename = "outcome")]
    pub verdict: Verdict,
    /// Why, as whole sentences.
    pub reasons: Vec<String>,
    /// What `check` would find, the worst first.
    pub findings: Vec<Finding>,
    /// The proposal that awaits an operator.
    pub proposal: Option<Pending>,
    /// Earlier proposals that this round closed.
    pub closed: Vec<Closed>,
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    pub meets_request: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Quiet,
    HeldBack,
    Proposed,
    /// An earlier proposal still does the job.
    Unchanged,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pending {
    pub id: String,
    #[serde(serialize_with = "as_text")]
    pub path: PathBuf,
    /// Seconds since 1970.
    pub created: i64,
    /// The bytes left to copy. `None` without sizes.
    pub pending_bytes: Option<Bytes>,
    /// The partitions left to change.
    pub pending_partitions: u64,
    /// The proposal's reasons, work and risks, as whole sentences.
    pub summary: Vec<String>,
}

impl Pending {
    pub fn new(proposal: &Proposal, pending_partitions: u64, pending_bytes: Option<Bytes>) -> Self {
        Self {
            id: proposal.record.id.clone(),
            path: proposal.path.clone(),
            created: proposal.record.created,
            pending_bytes,
            pending_partitions,
            summary: proposal.record.summary.clone(),
        }
    }

    pub fn from_status(proposal: &Proposal, status: &Status) -> Self {
        let left = status.partitions - status.partitions_done;
        Self::new(proposal, left as u64, status.bytes_left.map(Bytes))
    }
}

fn as_text<S: serde::Serializer>(path: &std::path::Path, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&path.display())
}
