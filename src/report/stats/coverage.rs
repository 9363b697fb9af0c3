//! Whether each partition is spread over the racks as well as their sizes allow.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::Partitions;
use crate::model::cluster::Cluster;

/// Only replicas on running brokers count.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Coverage {
    /// Partitions that could cover more racks, or the same racks more evenly.
    pub violations: Partitions,
    /// Partitions that cannot be judged, because a broker of theirs has no rack.
    pub unknown: u64,
    /// By partition. `None` for those that cannot be judged.
    #[serde(skip)]
    pub is_best: Vec<Option<bool>>,
}

impl Coverage {
    pub(super) fn new(cluster: &Cluster, is_best: Vec<Option<bool>>) -> Self {
        let violations = Partitions::of(cluster, is_best.iter().positions(|&b| b == Some(false)));
        let unknown = is_best.iter().filter(|best| best.is_none()).count() as u64;
        Self { violations, unknown, is_best }
    }
}
