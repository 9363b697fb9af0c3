//! One thing that the operator should look at.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

use crate::model::resource::Resource;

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
    NotPreferredLeader,
    OverfullDisk,
    LogDirSkew,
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
    StillRegistered,
    PolicyBreach,
    OverloadedSurvivor,
    BrokerLoss,
    OverLimit,
    NoSize,
    #[serde(untagged)]
    Skew(ResourceSkew),
}

/// Written as the resource's name, then `_skew`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub struct ResourceSkew(pub Resource);

impl From<ResourceSkew> for String {
    fn from(ResourceSkew(resource): ResourceSkew) -> Self {
        format!("{}_skew", resource.row().name)
    }
}

impl JsonSchema for ResourceSkew {
    fn schema_name() -> Cow<'static, str> {
        "ResourceSkew".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let kinds: Vec<Self> = Resource::all().map(Self).collect();
        json_schema!({"type": "string", "enum": kinds})
    }
}

impl Kind {
    pub fn with_message(self, message: String) -> Finding {
        Finding { kind: self, message }
    }
}
