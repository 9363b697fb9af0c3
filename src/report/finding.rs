//! One thing that the operator should look at.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};

use crate::model::{
    resource::Resource,
    risk::{Risk, RiskKind},
};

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
    LeftOverThrottle,
    UnsafeChange,
    RequestUnmet,
    #[serde(untagged)]
    Skew(ResourceSkew),
    #[serde(untagged)]
    Risk(RiskName),
}

/// Written with underscores, as every other kind in a report is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub struct RiskName(pub RiskKind);

impl From<RiskName> for String {
    fn from(RiskName(kind): RiskName) -> Self {
        kind.to_string().replace('-', "_")
    }
}

impl JsonSchema for RiskName {
    fn schema_name() -> Cow<'static, str> {
        "RiskKind".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": RiskKind::ALL.map(Self)})
    }
}

impl Finding {
    pub fn risk(&self) -> Option<RiskKind> {
        match self.kind {
            Kind::Risk(RiskName(kind)) => Some(kind),
            _ => None,
        }
    }
}

impl From<Risk> for Finding {
    fn from(Risk { kind, message }: Risk) -> Self {
        Kind::Risk(RiskName(kind)).with_message(message)
    }
}

pub fn serialize_risks<S: Serializer>(risks: &[Risk], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(risks.iter().cloned().map(Finding::from))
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
