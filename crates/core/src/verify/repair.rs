//! Which partitions `--repair` may change although the request does not force them to.

use std::collections::BTreeMap;

use crate::{
    model::{
        cluster::{BrokerId, Cluster, Partition},
        request::Request,
    },
    objective::Objective,
};

pub struct Faults<'a> {
    /// `None` unless a repair is asked for.
    objective: Option<&'a Objective>,
    /// The brokers above the fill limit.
    full: Vec<BrokerId>,
}

impl<'a> Faults<'a> {
    pub fn new(cluster: &Cluster, request: &Request, objective: &'a Objective) -> Self {
        let sizes = request.repair.then(|| cluster.sizes()).flatten();
        let mut held = BTreeMap::<BrokerId, u64>::new();
        for (partition, size) in cluster.partitions.iter().zip(sizes.unwrap_or_default()) {
            for &id in partition.target().iter() {
                *held.entry(id).or_default() += partition.size_on(id).unwrap_or(size);
            }
        }
        held.retain(|&id, bytes| {
            cluster
                .broker(id)
                .and_then(|b| request.disk_limit(b))
                .is_some_and(|limit| *bytes > limit)
        });
        Self { objective: request.repair.then_some(objective), full: held.into_keys().collect() }
    }

    /// Whether a partition whose list has these rack `violations` has something to repair.
    pub fn affect(&self, partition: &Partition, violations: i64) -> bool {
        self.objective.is_some_and(|objective| {
            let least = &objective.class_of(partition.topic as usize).min_violations;
            least.get(partition.replicas.len()).is_none_or(|&least| violations > least)
                || partition.replicas.iter().any(|id| self.full.contains(id))
        })
    }
}
