//! What an operator should look at, as facts. `render/wording/findings.rs` words them.

use std::cmp::{Ordering, Reverse};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{
    Severity,
    finding_kind::FindingKind,
    plan_risk::Overload,
    stats::{Load, Loss, Partitions},
};
use crate::{
    model::{
        cluster::BrokerId,
        filling::Filling,
        goal::Goal,
        policy::TopicRule,
        resource::Resource,
        risk::{Risk, RiskKind},
        units::{Bytes, Fraction},
    },
    objective::Domain,
    planner::sizing::Limit,
};

/// A disk that is too full is critical above this fill.
pub const CRITICAL_FILL: Fraction = Fraction(0.9);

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
        /// Of the first disk, which is the fullest. Only `check` looks for it.
        cause: Option<DiskCause>,
    },
    /// The soonest first.
    FillingDisks(Vec<(BrokerId, Filling)>),
    /// `load` is on its leader, and `share` is the largest that any broker has.
    OversizedPartition {
        partition: String,
        resource: Resource,
        load: u64,
        share: u64,
    },
    /// These partitions have another RF than most of their topic, which have `usual`.
    MixedRf {
        topic: String,
        usual: usize,
        all: Partitions,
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
        /// In the whole cluster, those of frozen topics included.
        partitions: i64,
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
    /// `broker` is the furthest above its share, or if none is too far above, the furthest below.
    Skew {
        goal: Goal,
        broker: BrokerId,
        load: Load,
        skew: Fraction,
        is_above: bool,
        /// With its load: a broker that is even further below, or else the busiest.
        opposite: Option<(BrokerId, u64)>,
        /// On `broker` if that is above its share, else on the busiest.
        topics: Vec<TopicLoad>,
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

/// One topic's part of a broker's load.
#[derive(Clone, Debug)]
pub struct TopicLoad {
    pub topic: String,
    pub amount: u64,
    pub share: Fraction,
}

/// Why a disk is too full, and what can be done.
#[derive(Clone, Debug)]
pub struct DiskCause {
    pub topics: Vec<TopicLoad>,
    pub filling: Option<Filling>,
    /// Whether the broker's fair share is under the limit, so that moving replicas can relieve it.
    pub has_room_elsewhere: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    Now,
    /// Now, but no longer once the moves under way have ended.
    UntilMovesEnd,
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
    Frozen,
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
            Self::FillingDisks(_) => Kind::FillingDisk,
            Self::OversizedPartition { .. } => Kind::OversizedPartition,
            Self::MixedRf { .. } => Kind::MixedReplicationFactor,
            Self::UnevenLogDirs(_) => Kind::LogDirSkew,
            Self::BrokenRule { .. }
            | Self::AboveReplicaCap { .. }
            | Self::InPlan(Fault::Frozen, _) => Kind::PolicyBreach,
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
            Offline(_) | InPlan(Fault::NoLiveCopy, _) | FillingDisks(_) => true,
            BrokersDown { racks_down, is_rack_unknown, .. } => {
                *is_rack_unknown || !racks_down.is_empty()
            }
            UnderReplicated { below_min_isr, with_one_copy, .. } => {
                below_min_isr + with_one_copy > 0
            }
            OverfullDisks { disks, .. } => disks.iter().any(|disk| disk.fill > Some(CRITICAL_FILL)),
            OverLimit { fill, .. } => *fill > Some(CRITICAL_FILL),
            Skew { is_above: false, .. } | StillRegistered(_) => return Severity::Info,
            NoRacks | TooFewReplicas(..) | TooFewRacks { .. } | UnevenRacks { .. } => {
                return Severity::Info;
            }
            _ => false,
        };
        if is_critical { Severity::Critical } else { Severity::Warning }
    }

    /// The topics that its message names.
    fn topics(&self) -> Vec<&str> {
        use Finding::*;
        fn topic_of(partition: &str) -> &str {
            partition.rsplit_once('-').map_or(partition, |(topic, _)| topic)
        }
        let topics = match self {
            OverfullDisks { cause: Some(DiskCause { topics, .. }), .. } | Skew { topics, .. } => {
                topics.iter().map(|own| own.topic.as_str()).collect()
            }
            FillingDisks(disks) => vec![disks[0].1.topic.as_str()],
            OversizedPartition { partition, .. } => vec![topic_of(partition)],
            FailedLogDirs { lost: all, .. }
            | Offline(all)
            | UnderReplicated { all, .. }
            | MixedRf { all, .. }
            | BrokenRule { all, .. }
            | BadlySpread(all)
            | AwaitingElection(all)
            | InPlan(_, all)
            | TooFewReplicas(_, all) => all.examples.iter().map(|name| topic_of(name)).collect(),
            _ => Vec::new(),
        };
        topics.into_iter().unique().collect()
    }

    /// The brokers that make it critical, if it is about particular ones.
    pub fn critical_brokers(&self) -> Vec<BrokerId> {
        match self {
            Self::BrokersDown { ids, .. } => ids.clone(),
            Self::FillingDisks(disks) => disks.iter().map(|disk| disk.0).collect(),
            Self::OverfullDisks { disks, .. } => {
                let critical = disks.iter().filter(|disk| disk.fill > Some(CRITICAL_FILL));
                critical.map(|disk| disk.broker).collect()
            }
            _ => Vec::new(),
        }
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
        let findings = over.map(|(moment, mut disks)| {
            disks.sort_by(|a, b| b.fill.partial_cmp(&a.fill).unwrap_or(Ordering::Equal));
            Self::OverfullDisks { disks, limit, moment, cause: None }
        });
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
    /// The chief topics behind it. Empty if it is about no particular ones.
    topics: Vec<String>,
}

impl From<Finding> for FindingJson {
    fn from(finding: Finding) -> Self {
        Self {
            kind: finding.kind(),
            severity: finding.severity(),
            message: finding.to_string(),
            topics: finding.topics().into_iter().map(String::from).collect(),
        }
    }
}

pub fn serialize_risks<S: Serializer>(risks: &[Risk], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(risks.iter().cloned().map(Finding::Risk))
}
