//! A verified plan: what changes, why, and how good that is.

mod changes;
mod make;
pub mod question;
mod safety;
mod scope;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::optimise::Control;
use crate::{
    model::{cluster::Assignment, goal::Goal},
    objective::Objective,
};
pub use make::{frontier, make};
pub use safety::refuse_unknown_racks;

#[derive(Clone, Debug)]
pub struct Plan {
    /// Every partition's list once the plan has run.
    pub after: Assignment,
    /// The partitions whose list differs, in order.
    pub changes: Vec<Change>,
    /// In rank order.
    pub goals: Vec<GoalOutcome>,
    pub objective: Objective,
    /// The parts of the request that cannot be met.
    pub unmet: Vec<Unmet>,
    pub warnings: Vec<String>,
    /// Whether the time limit or Ctrl-C ended the search.
    pub cut_short: bool,
    /// What `--leaders-only` would reach. Worked out only for a plan that copies something.
    pub reorder_only: Option<ReorderOnly>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    /// A position in the cluster's partitions.
    pub partition: usize,
    pub reason: Reason,
}

/// The request, or else the highest goal, that a change serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    Drain,
    Replace,
    ReplicationFactor,
    Demote,
    Goal(Goal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GoalOutcome {
    pub name: Goal,
    /// The goal's value today. Lower is better.
    pub before: i64,
    /// The goal's value after the plan.
    pub value: i64,
    /// No plan that is best on the goals above has a lower value.
    pub bound: i64,
    /// Whether the value meets the bound.
    pub proven: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmet {
    /// Why, and the way out, as whole sentences.
    pub cause: String,
    /// The partitions concerned, by name.
    pub partitions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReorderOnly {
    /// Preferred leaders, by broker position.
    pub leaders: Vec<u64>,
    /// How many links cross racks.
    pub links: u64,
}

/// The best plan within one share of the full plan's copying.
#[derive(Clone, Debug)]
pub struct FrontierPoint {
    /// 0.1, 0.25, 0.5 or 1.
    pub share: f64,
    /// `None` when the request alone needs more copying than this.
    pub after: Option<Assignment>,
}
