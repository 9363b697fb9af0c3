//! What an operator should look at, as facts. `render/wording/findings.rs` words them.

use std::cmp::Reverse;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{
    finding_kind::{FindingKind, Severity},
    plan_risk::Overload,
    stats::{Load, Loss, Partitions, Spread},
};
use crate::{
    model::{
        cluster::BrokerId,
        goal::Goal,
        policy::TopicRule,
        risk::{Risk, RiskKind},
        units::{Bytes, Fraction},
    },
    objective::Domain,
    planner::sizing::Limit,
};

/// A disk that is too full is critical above this fill.
const CRITICAL_FILL: Fraction = Fraction(0.9);

// `is_assumed` says that some topic's min ISR is unknown.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(into = "FindingJson")]
#[schemars(with = "FindingJson")]
pub enum Finding {
    BrokersDown {
        ids: Vec<BrokerId>,
        racks_down: Vec<String>,
        is_rack_unknown: bool,
    },
    FailedLogDirs {
        dirs: Vec<(BrokerId, String)>,
        lost: Partitions,
    },
    Offline(Partitions),
    UnderReplicated {
        all: Partitions,
        below_min_isr: u64,
        with_one_copy: u64,
        is_assumed: bool,
    },
    OverfullDisks {
        disks: Vec<DiskUse>,
        limit: Fraction,
        moment: Moment,
    },
    UnevenLogDirs(Vec<DiskUse>),
    BrokenRule {
        rule: TopicRule,
        breach: Breach,
        all: Partitions,
    },
    AboveReplicaCap {
        cap: u32,
        replicas: Vec<(BrokerId, u64)>,
    },
    MissingLabels(Vec<BrokerId>),
    AlikeLabels(Vec<Vec<String>>),
    CompositeLabels(Vec<Vec<String>>),
    BadlySpread(Partitions),
    RackLoss {
        domain: Domain,
        worst: Loss,
        others: Vec<String>,
        is_assumed: bool,
    },
    BrokerLoss {
        id: BrokerId,
        stopped: i64,
    },
    QuorumLoss {
        domain: Domain,
        lost: String,
        left: usize,
        voters: usize,
    },
    OverloadedSurvivor(Overload),
    AwaitingElection(Partitions),
    /// `broker` is the furthest from its share, and has `load`.
    Skew {
        goal: Goal,
        broker: BrokerId,
        load: Load,
        spread: Spread,
        busiest: BrokerId,
        is_any_above: bool,
    },
    /// Without `growth` and `loss`, the broker is over its limit now.
    OverLimit {
        name: Limit,
        broker: BrokerId,
        log_dir: Option<String>,
        value: u64,
        limit: u64,
        growth: Option<Fraction>,
        loss: Option<String>,
        /// For a disk that is over its limit now.
        fill: Option<Fraction>,
    },
    InPlan(Fault, Partitions),
    StillRegistered(BrokerId),
    NoRacks,
    TooFewReplicas(Durability, Partitions),
    /// Each partition must keep `together` replicas in one rack.
    TooFewRacks {
        domain: Domain,
        racks: usize,
        durability: Durability,
        partitions: u64,
        together: usize,
        cure: Cure,
    },
    UnevenRacks {
        domain: Domain,
        lacking: Vec<(String, usize)>,
    },
    // These come worded from the layer that finds them.
    Risk(Risk),
    NoSafeOrder(String),
    NoSize(String),
    LeftOverThrottles(String),
}

/// How full a broker is, or with `log_dir` one of its volumes.
#[derive(Clone, Debug)]
pub struct DiskUse {
    pub broker: BrokerId,
    pub log_dir: Option<String>,
    pub bytes: Bytes,
    pub fill: Option<Fraction>,
}

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    Now,
    DuringPlan,
    AfterPlan,
}

/// The part of a policy's rule that is broken.
#[derive(Clone, Copy, Debug)]
pub enum Breach {
    Pool,
    LeaderRacks,
    Rf,
}

/// What is wrong with a replica list in someone else's plan.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    NoLiveCopy,
    NamesDownBroker,
    AlreadyMoving,
    Constrained,
    NotEmptied,
    NotDemoted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Durability {
    pub rf: usize,
    pub min_isr: usize,
    pub is_assumed: bool,
}

/// What to add so that writes survive the loss of a rack.
#[derive(Clone, Copy, Debug)]
pub enum Cure {
    Brokers(usize),
    Racks(usize),
}

impl Finding {
    pub fn kind(&self) -> FindingKind {
        use FindingKind as Kind;
        match self {
            Self::BrokersDown { .. } | Self::InPlan(Fault::NamesDownBroker, _) => Kind::BrokerDown,
            Self::FailedLogDirs { .. } => Kind::FailedLogDir,
            Self::Offline(_) | Self::InPlan(Fault::NoLiveCopy, _) => Kind::Offline,
            Self::UnderReplicated { .. } => Kind::UnderReplicated,
            Self::OverfullDisks { .. } | Self::NoSafeOrder(_) => Kind::OverfullDisk,
            Self::UnevenLogDirs(_) => Kind::LogDirSkew,
            Self::BrokenRule { .. } | Self::AboveReplicaCap { .. } => Kind::PolicyBreach,
            Self::MissingLabels(_) => Kind::MissingLabel,
            Self::AlikeLabels(_) => Kind::AlikeLabels,
            Self::CompositeLabels(_) => Kind::CompositeLabels,
            Self::BadlySpread(_) => Kind::RackViolation,
            Self::BrokerLoss { .. } => Kind::BrokerLoss,
            Self::QuorumLoss { domain: Domain::Broker, .. } => Kind::BrokerLoss,
            Self::RackLoss { .. } | Self::QuorumLoss { .. } => Kind::RackLoss,
            Self::OverloadedSurvivor(_) => Kind::OverloadedSurvivor,
            Self::AwaitingElection(_) => Kind::NotPreferredLeader,
            Self::Skew { goal: Goal::Load(resource), .. } => Kind::Skew(*resource),
            Self::Skew { goal: Goal::Leaders, .. } => Kind::LeaderSkew,
            Self::Skew { .. } => Kind::ReplicaSkew,
            Self::OverLimit { .. } => Kind::OverLimit,
            Self::InPlan(Fault::AlreadyMoving | Fault::Constrained, _) => Kind::UnsafeChange,
            Self::InPlan(Fault::NotEmptied | Fault::NotDemoted, _) => Kind::RequestUnmet,
            Self::StillRegistered(_) => Kind::StillRegistered,
            Self::NoRacks => Kind::NoRacks,
            Self::TooFewReplicas(..) => Kind::TooFewReplicas,
            Self::TooFewRacks { .. } => Kind::TooFewRacks,
            Self::UnevenRacks { .. } => Kind::UnevenRacks,
            Self::Risk(risk) => Kind::Risk(risk.kind),
            Self::NoSize(_) => Kind::NoSize,
            Self::LeftOverThrottles(_) => Kind::LeftOverThrottle,
        }
    }

    pub fn severity(&self) -> Severity {
        use Finding::*;
        let is_critical = match self {
            Offline(_) | InPlan(Fault::NoLiveCopy, _) => true,
            BrokersDown { racks_down, is_rack_unknown, .. } => {
                *is_rack_unknown || !racks_down.is_empty()
            }
            UnderReplicated { below_min_isr, with_one_copy, .. } => {
                below_min_isr + with_one_copy > 0
            }
            OverfullDisks { disks, .. } => disks.iter().any(|disk| disk.fill > Some(CRITICAL_FILL)),
            OverLimit { fill, .. } => *fill > Some(CRITICAL_FILL),
            Skew { is_any_above: false, .. } | StillRegistered(_) => return Severity::Info,
            NoRacks | TooFewReplicas(..) | TooFewRacks { .. } | UnevenRacks { .. } => {
                return Severity::Info;
            }
            _ => false,
        };
        if is_critical { Severity::Critical } else { Severity::Warning }
    }

    pub fn risk(&self) -> Option<RiskKind> {
        if let Self::Risk(risk) = self { Some(risk.kind) } else { None }
    }

    /// Puts the worst first. Findings of one severity keep their order.
    pub fn sort(findings: &mut [Self]) {
        findings.sort_by_key(|finding| Reverse(finding.severity()));
    }

    /// A finding for the first moment with disks above `limit`, and for a later one that is worse.
    pub fn overfull(
        limit: Fraction,
        moments: impl IntoIterator<Item = (Moment, Vec<DiskUse>)>,
    ) -> Vec<Self> {
        let over = moments.into_iter().filter(|(_, disks)| !disks.is_empty());
        let findings = over.map(|(moment, disks)| Self::OverfullDisks { disks, limit, moment });
        findings.dedup_by(|first, later| later.severity() <= first.severity()).collect()
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Finding")]
struct FindingJson {
    kind: FindingKind,
    severity: Severity,
    /// For people; its wording may change.
    message: String,
}

impl From<Finding> for FindingJson {
    fn from(finding: Finding) -> Self {
        Self { kind: finding.kind(), severity: finding.severity(), message: finding.to_string() }
    }
}

pub fn serialize_risks<S: Serializer>(risks: &[Risk], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(risks.iter().cloned().map(Finding::Risk))
}
