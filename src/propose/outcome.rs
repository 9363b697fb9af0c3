//! What one round came to. These types are the output of `--format json`.

use std::path::PathBuf;

use serde::Serialize;

use crate::model::units::Bytes;

/// Raised when a field is removed or changes its meaning.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub version: u32,
    #[serde(rename = "outcome")]
    pub verdict: Verdict,
    /// Why, as whole sentences.
    pub reasons: Vec<String>,
    /// The proposal that awaits an operator.
    pub proposal: Option<Pending>,
    /// Earlier proposals that this round marked.
    pub closed: Vec<Closed>,
    pub warnings: Vec<String>,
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
    /// What it has still to copy. `None` without sizes.
    pub pending_bytes: Option<Bytes>,
    /// The partitions that it has still to change.
    pub pending_partitions: u64,
    /// Why it was made, what it does and what it risks, as whole sentences.
    pub summary: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Closed {
    pub id: String,
    pub state: Ending,
    pub reason: String,
}

/// How a proposal stops being open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Applied,
    Outdated,
}

fn as_text<S: serde::Serializer>(path: &std::path::Path, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&path.display())
}
