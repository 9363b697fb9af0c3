//! A plan: what changes, why, and how good that is.

use std::{collections::BTreeSet, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    model::{
        cluster::{Assignment, BrokerId, Cluster, Partition},
        dir_plan::DirPlan,
        goal::Goal,
        request::Request,
        warning::Warning,
    },
    objective::Objective,
    problem::{Basis, Bound, Method},
};

#[derive(Clone, Debug)]
pub struct Plan {
    /// Every partition's list once the plan has run.
    pub after: Assignment,
    /// The partitions whose list differs, in order.
    pub changes: Vec<Change>,
    pub dirs: DirPlan,
    pub restrictions: Restrictions,
    /// In rank order.
    pub goals: Vec<GoalOutcome>,
    pub objective: Arc<Objective>,
    /// The parts of the request that cannot be met.
    pub unmet: Vec<Unmet>,
    pub warnings: Vec<Warning>,
    /// Whether the time limit or Ctrl-C ended the search.
    pub cut_short: bool,
    /// What `--leaders-only` would reach. Worked out only for a plan that copies something.
    pub reorder_only: Option<ReorderOnly>,
}

impl AsRef<Self> for Plan {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Plan {
    /// Someone else's lists, which pursue no goal and come with no proof.
    pub fn given(cluster: &Cluster, request: &Request, after: Assignment, dirs: DirPlan) -> Self {
        let each = cluster.partitions.iter().zip(&after).enumerate();
        let changed = each.filter(|(_, (partition, list))| *partition.target() != list[..]);
        Self {
            changes: changed
                .map(|(partition, _)| Change { partition, reason: Reason::Given })
                .collect(),
            objective: Arc::new(Objective::of(cluster, request, &after)),
            after,
            dirs,
            restrictions: Restrictions::default(),
            goals: Vec::new(),
            unmet: Vec::new(),
            warnings: Vec::new(),
            cut_short: false,
            reorder_only: None,
        }
    }

    /// Whether it changes any replica list or log directory.
    pub fn moves_anything(&self) -> bool {
        !self.changes.is_empty() || !self.dirs.moves.is_empty()
    }
}

/// What the log directories demand of the replica lists, beyond the request itself.
#[derive(Clone, Debug, Default)]
pub struct Restrictions {
    /// Replicas of a removed directory that their broker has no other room for, by topic and number.
    evicted: BTreeSet<(u32, u32, BrokerId)>,
    /// Brokers that get no new replicas.
    pub closed: BTreeSet<BrokerId>,
}

impl Restrictions {
    pub fn evict(&mut self, partition: &Partition, broker: BrokerId) {
        self.evicted.insert((partition.topic, partition.number, broker));
    }

    #[inline]
    pub fn evicts(&self, partition: &Partition, broker: BrokerId) -> bool {
        self.evicted.contains(&(partition.topic, partition.number, broker))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    /// A position in the cluster's partitions.
    pub partition: usize,
    pub reason: Reason,
}

/// The request, or else the highest goal, that a change serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "&str")]
pub enum Reason {
    Drain,
    Replace,
    ReplicationFactor,
    Demote,
    Drop,
    MoveTo,
    Policy,
    /// A replica was on a down broker or in a failed log directory.
    Repair,
    RemoveLogDir,
    /// The plan is someone else's.
    Given,
    Goal(Goal),
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Drain => "drain",
            Self::Replace => "replace",
            Self::ReplicationFactor => "replication_factor",
            Self::Demote => "demote",
            Self::Drop => "drop",
            Self::MoveTo => "move_to",
            Self::Policy => "policy",
            Self::Repair => "repair",
            Self::RemoveLogDir => "remove_log_dir",
            Self::Given => "given",
            Self::Goal(goal) => goal.into(),
        }
    }
}

impl From<Reason> for &'static str {
    fn from(reason: Reason) -> Self {
        reason.name()
    }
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
    /// How the bound was got.
    #[serde(default)]
    pub method: Method,
    /// What the bound rests on, beside the proofs of the goals above.
    #[serde(default)]
    pub rests_on: Basis,
}

impl GoalOutcome {
    pub fn new(name: Goal, before: i64, value: i64, bound: &Bound) -> Self {
        let Bound { value: bound, method, .. } = *bound;
        Self {
            name,
            before,
            value,
            bound,
            proven: value == bound,
            method,
            rests_on: method.basis(),
        }
    }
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
