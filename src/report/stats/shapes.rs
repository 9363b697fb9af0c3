//! How many partitions have each mix of racks.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use smallvec::SmallVec;

use super::LabelledTopology;
use crate::model::cluster::{Cluster, Replicas};

const MAX_LISTED: usize = 100;
const NO_RACK: u32 = u32::MAX;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Shapes {
    /// How many different shapes there are.
    pub count: u64,
    /// The commonest hundred, commonest first.
    pub listed: Vec<Shape>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Shape {
    /// The rack of each replica, sorted; null for a broker without one.
    pub racks: Vec<Option<String>>,
    pub partitions: u64,
    /// Whether its running replicas are spread as well as the racks allow. Null if a rack is unknown.
    pub best: Option<bool>,
}

impl Shapes {
    pub fn new(cluster: &Cluster, topology: &LabelledTopology, assignment: &[Replicas]) -> Self {
        if !topology.has_racks() {
            return Self::default();
        }
        let mut counts: FxHashMap<(SmallVec<[u32; 4]>, Option<bool>), u64> = FxHashMap::default();
        for (partition, list) in cluster.partitions.iter().zip(assignment) {
            let topic = cluster.topic_of(partition);
            let brokers = topology.positions(list);
            let rack = |&broker: &usize| topology.rack_of[broker].map_or(NO_RACK, |r| r as u32);
            let mut racks: SmallVec<[u32; 4]> = brokers.iter().map(rack).collect();
            racks.sort_unstable();
            let best = topology.spread(&brokers).map(|spread| !topology.can_improve(topic, spread));
            *counts.entry((racks, best)).or_default() += 1;
        }
        let count = counts.len() as u64;
        let commonest = counts.into_iter().map(|(shape, n)| (Reverse(n), shape));
        let name = |&rack: &u32| topology.racks.get(rack as usize).map(|&name| name.to_owned());
        let listed =
            commonest.k_smallest(MAX_LISTED).map(|(Reverse(partitions), (racks, best))| Shape {
                racks: racks.iter().map(name).collect(),
                partitions,
                best,
            });
        Self { count, listed: listed.collect() }
    }
}
