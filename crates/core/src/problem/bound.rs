//! A lower bound on a goal, with its method and evidence. See `docs/internals/proofs.md`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Broker;
use crate::model::goal::Goal;

/// No plan that is best on the higher goals has a lower value.
#[derive(Clone, Debug, Default)]
pub struct Bound {
    pub value: i64,
    pub method: Method,
    /// Present if the method has one.
    pub certificate: Option<Arc<Certificate>>,
}

impl Bound {
    pub fn new(value: i64, method: Method) -> Self {
        Self { value, method, certificate: None }
    }
}

/// How a bound was got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// No value is below zero.
    #[default]
    Zero,
    /// By counting what brokers, racks and the budget can take.
    Counting,
    /// The request allows only one set of brokers for each partition.
    FixedReplicas,
    /// The min-cost flow that places replicas.
    ReplicaFlow,
    /// The min-cost flow that chooses leaders.
    LeaderFlow,
    /// Lagrangian relaxation of the brokers' limits.
    Lagrangian,
    /// An integer model of each zone's totals.
    AggregateModel,
    /// An integer model of the whole cluster.
    JointModel,
}

/// What a reader must trust to believe a bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The verifier proved it again, from a certificate, without the optimiser's help.
    Certificate,
    /// The optimiser's own arithmetic.
    #[default]
    Arithmetic,
    /// The dual bound of the HiGHS solver, which works in floating point.
    Highs,
}

impl Method {
    pub fn basis(self) -> Basis {
        match self {
            Self::FixedReplicas | Self::ReplicaFlow | Self::LeaderFlow => Basis::Certificate,
            Self::Zero | Self::Counting | Self::Lagrangian => Basis::Arithmetic,
            Self::AggregateModel | Self::JointModel => Basis::Highs,
        }
    }
}

/// A dual solution of a flow. Any potentials give a valid bound, so the verifier need not trust them.
#[derive(Clone, Debug)]
pub enum Certificate {
    /// No partition's set of brokers can differ from the plan's.
    FixedReplicas,
    /// Tiers in rank order.
    Replicas(Vec<ReplicaTier>),
    /// Each partition may be led by any of its fixed set of brokers. Tiers in rank order.
    Leaders(Vec<LeaderTier>),
    /// Each partition may be led by any broker that could hold it at no cost to the `kept` goals.
    AnyLeader { kept: Vec<Goal>, tier: LeaderTier },
}

/// One level of the replica flow's objective.
#[derive(Clone, Debug)]
pub struct ReplicaTier {
    /// The goals in the tier's weighted sum. The tier bounds the last of them.
    pub weights: Vec<(Goal, i64)>,
    /// By broker: the potential, or dual price, of a replica.
    pub potentials: Vec<i64>,
}

/// One goal of the leader flow.
#[derive(Clone, Debug)]
pub struct LeaderTier {
    pub goal: Goal,
    /// By broker: the potential of a leader, unless `topic_potentials` has one for the leader's
    /// topic.
    pub potentials: Vec<i64>,
    /// By topic, from the `topics` goal on: the potential of the topic's leaders on each broker.
    pub topic_potentials: Vec<Vec<(Broker, i64)>>,
}
