//! How many partitions have each mix of racks.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use smallvec::SmallVec;

use super::Coverage;
use crate::model::{
    cluster::{Cluster, Replicas},
    topology::Topology,
};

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
    pub fn new(cluster: &Cluster, coverage: &Coverage, assignment: &[Replicas]) -> Self {
        let (topology, positions) = (Topology::as_labelled(cluster), cluster.broker_positions());
        let mut counts: FxHashMap<(SmallVec<[u32; 4]>, Option<bool>), u64> = FxHashMap::default();
        for (list, &best) in assignment.iter().zip(&coverage.is_best) {
            let rack = |&id| topology.named_rack(positions.of(id)).map_or(NO_RACK, |r| r as u32);
            let mut racks: SmallVec<[u32; 4]> = list.iter().map(rack).collect();
            racks.sort_unstable();
            *counts.entry((racks, best)).or_default() += 1;
        }
        let count = counts.len() as u64;
        let commonest = counts.into_iter().map(|(shape, n)| (Reverse(n), shape));
        let name = |&rack: &u32| topology.rack_names.get(rack as usize).cloned();
        let listed =
            commonest.k_smallest(MAX_LISTED).map(|(Reverse(partitions), (racks, best))| Shape {
                racks: racks.iter().map(name).collect(),
                partitions,
                best,
            });
        Self { count, listed: listed.collect() }
    }
}
