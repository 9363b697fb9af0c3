//! The risks that a report finds in a plan, as facts. `render/wording/risks.rs` words them.

use super::stats::{Availability, Busiest, Loss, Partitions};
use crate::{
    model::{
        cluster::BrokerId,
        goal::Goal,
        resource::Resource,
        risk::{Risk, RiskKind},
        units::Fraction,
    },
    objective::Domain,
};

pub enum PlanRisk {
    WorseRackLoss {
        domain: Domain,
        before: Availability,
        after: Loss,
        others: Vec<String>,
    },
    LostCoverage {
        all: Partitions,
        emptied: Vec<String>,
        full: Vec<String>,
        limit: Fraction,
    },
    LoweredRf(Partitions),
    RaisedRf(Partitions),
    OverloadedSurvivor(Overload),
    OverloadedBrokers {
        goal: Goal,
        loads: Vec<(BrokerId, u64)>,
        is_raised: bool,
        /// Whether the mean is scaled to each broker's weight or capacity.
        is_weighted: bool,
    },
    UncheckedDisks {
        receivers: Vec<(DiskUnknown, Vec<BrokerId>)>,
        without_size: Option<Partitions>,
    },
    UnchosenLogDirs(Vec<BrokerId>),
    UnknownMinIsr {
        topics: Vec<String>,
        rf: usize,
    },
    UnlistedMoves(Partitions),
    CoordinatorsAtOnce(u64),
}

/// What the input does not show about a broker that receives copies.
#[derive(Clone, Copy)]
pub enum DiskUnknown {
    PartitionSizes,
    LogDirs,
    Capacity,
    VolumeSizes,
    FreeSpace,
}

/// A broker that a loss elsewhere would take past its network capacity.
#[derive(Clone, Debug)]
pub struct Overload {
    pub domain: Domain,
    pub lost: String,
    pub resource: Resource,
    pub busiest: Busiest,
    pub utilisation: Fraction,
}

/// The form that a bundle stores.
impl From<PlanRisk> for Risk {
    fn from(risk: PlanRisk) -> Self {
        let kind = match risk {
            PlanRisk::WorseRackLoss { .. } => RiskKind::RackLoss,
            PlanRisk::LostCoverage { .. } => RiskKind::LostCoverage,
            PlanRisk::LoweredRf(_) | PlanRisk::RaisedRf(_) => RiskKind::ReplicationFactorChange,
            PlanRisk::OverloadedSurvivor(_) => RiskKind::OverloadedSurvivor,
            PlanRisk::OverloadedBrokers { .. } => RiskKind::OverloadedBroker,
            PlanRisk::UncheckedDisks { .. } => RiskKind::UncheckedDisk,
            PlanRisk::UnchosenLogDirs(_) => RiskKind::UnchosenLogDir,
            PlanRisk::UnknownMinIsr { .. } => RiskKind::UnknownMinIsr,
            PlanRisk::UnlistedMoves(_) => RiskKind::UnlistedMove,
            PlanRisk::CoordinatorsAtOnce(_) => RiskKind::CoordinatorsAtOnce,
        };
        kind.with_message(risk.to_string())
    }
}
