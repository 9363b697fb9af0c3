//! Whether each partition is spread over the racks as well as their sizes allow.

use schemars::JsonSchema;
use serde::Serialize;

use super::{LabelledTopology, Partitions};
use crate::model::cluster::Cluster;

/// Only replicas on running brokers count.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Coverage {
    /// Partitions that could cover more racks, or the same racks more evenly.
    pub violations: Partitions,
    /// Partitions that cannot be judged, because a broker of theirs has no rack.
    pub unknown: u64,
}

impl Coverage {
    pub(super) fn add(
        &mut self,
        cluster: &Cluster,
        topology: &LabelledTopology,
        index: usize,
        on: &[usize],
    ) {
        let topic = cluster.topic_of(&cluster.partitions[index]);
        match topology.spread(on) {
            None => self.unknown += 1,
            Some(spread) if topology.can_improve(topic, spread) => {
                self.violations.add(cluster, index)
            }
            Some(_) => {}
        }
    }
}
