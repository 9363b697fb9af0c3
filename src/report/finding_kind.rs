//! A finding's kind, as the JSON reports name it.

use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};

use crate::model::{resource::Resource, risk::RiskKind};

/// Later versions may add kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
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
    FillingDisk,
    OversizedPartition,
    MixedReplicationFactor,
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
    /// The resource's name, then `_skew`.
    #[serde(untagged, serialize_with = "serialize_skew")]
    #[schemars(schema_with = "skew_schema")]
    Skew(Resource),
    /// With underscores, as every other kind has.
    #[serde(untagged, serialize_with = "serialize_risk")]
    #[schemars(schema_with = "risk_schema")]
    Risk(RiskKind),
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn serialize_skew<S: Serializer>(resource: &Resource, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&format_args!("{}_skew", resource.row().name))
}

fn serialize_risk<S: Serializer>(kind: &RiskKind, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&kind.to_string().replace('-', "_"))
}

fn skew_schema(_: &mut SchemaGenerator) -> Schema {
    let kinds: Vec<_> = Resource::all().map(FindingKind::Skew).collect();
    json_schema!({"type": "string", "enum": kinds})
}

fn risk_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": RiskKind::ALL.map(FindingKind::Risk)})
}
