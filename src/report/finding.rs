//! One thing that the operator should look at.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub kind: Kind,
    /// For people; its wording may change.
    pub message: String,
}

/// Later versions may add kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "FindingKind")]
pub enum Kind {
    BrokerDown,
    FailedLogDir,
    Offline,
    UnderReplicated,
    RackViolation,
    RackLoss,
    LeaderSkew,
    ReplicaSkew,
    DiskSkew,
    TrafficSkew,
    OverfullDisk,
    MissingLabel,
    AlikeLabels,
    CompositeLabels,
    LostCoverage,
    ReplicationFactorChange,
    OverloadedBroker,
    NoRacks,
    TooFewRacks,
    TooFewReplicas,
    UnevenRacks,
}

impl Kind {
    pub fn saying(self, message: String) -> Finding {
        Finding { kind: self, message }
    }
}
