//! Checks a finished plan, its proofs and its batches, sharing no logic with what made them.
//!
//! The checks run in release builds, before anything is written.

pub mod batches;
mod convex;
mod leader_flow;
mod lists;
pub mod log_dirs;
mod policy;
mod proofs;
mod repair;
mod replica_flow;
mod upper_bounds;

use std::fmt;

pub use lists::plan;
pub use proofs::proofs;

use crate::text;

/// A plan that broke a rule. That is always a bug in rackplan.
#[derive(Debug, thiserror::Error)]
#[error(
    "the plan failed rackplan's own check, so nothing was written. This is a bug; please report it with \
     the output of `rackplan snapshot`. The faults: {}",
    text::list(.0)
)]
pub struct Rejected(pub Vec<Violation>);

pub fn accept(violations: Vec<Violation>) -> Result<(), Rejected> {
    if violations.is_empty() { Ok(()) } else { Err(Rejected(violations)) }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// A partition, broker or goal.
    pub subject: String,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    MalformedList,
    ChangeListIsWrong,
    PinnedPartitionChanged,
    NamesUnusableBroker,
    CopiesToBarredBroker,
    WrongReplicationFactor,
    FollowersReordered,
    DropsInSyncKeepsLagging,
    LaggingLeader,
    LosesCoverage,
    NeedlessChange,
    NeedlessCopy,
    ReplacementMisplaced,
    RequestSilentlyUnmet,
    UnmetWithoutCause,
    BreaksPolicy,
    OverBudget,
    OverfillsDisk,
    NamesNoLogDir,
    NamesUnusableLogDir,
    WrongValue,
    BoundAboveValue,
    WorseThanDoingNothing,
    CertificateFails,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.subject, self.rule)
    }
}
