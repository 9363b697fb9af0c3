//! What a broker can run out of.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    model::{cluster::Broker, request::Request, resource::Resource},
    text,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Disk,
    Ingress,
    Egress,
    Replicas,
}

/// A figure for each of [`Limit::ALL`].
pub type ByLimit = [f64; Limit::ALL.len()];

impl Limit {
    pub const ALL: [Self; 4] = [Self::Disk, Self::Ingress, Self::Egress, Self::Replicas];

    /// `None` for the count of replicas, which is no load, and does not grow with the traffic.
    pub fn resource(self) -> Option<Resource> {
        match self {
            Self::Disk => Some(Resource::DISK),
            Self::Ingress => Some(Resource::INGRESS),
            Self::Egress => Some(Resource::EGRESS),
            Self::Replicas => None,
        }
    }

    pub fn is_network(self) -> bool {
        matches!(self, Self::Ingress | Self::Egress)
    }

    /// The most that the broker may have. A disk's is its fill limit, for all that is on it.
    pub fn of(self, broker: &Broker, request: &Request) -> Option<u64> {
        match self {
            Self::Disk => Some(super::disks::limit(broker.capacity_bytes?, request)),
            Self::Ingress | Self::Egress => broker.network_bytes_per_sec.filter(|&rate| rate > 0),
            Self::Replicas => request.replica_cap().filter(|&cap| cap > 0).map(u64::from),
        }
    }

    /// What the broker has of it that is no replica's.
    pub fn taken(self, broker: &Broker) -> u64 {
        if self == Self::Disk { broker.other_bytes() } else { 0 }
    }

    /// What gives the limit where the input does not.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Disk => "--capacity",
            Self::Ingress | Self::Egress => "--bandwidth",
            Self::Replicas => "max_replicas_per_broker in --policy",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Disk => "disk",
            _ => self.resource().map_or("replicas", |resource| resource.row().label),
        }
    }

    pub fn format(self, value: u64) -> String {
        self.resource().map_or(text::number(value), |resource| resource.row().unit.format(value))
    }
}
