//! The heaviest topics.

use std::cmp::Reverse;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Subject, stats::ByResource};
use crate::{
    model::{resource::Resource, units::Fraction},
    objective::{Objective, ResourceLoads},
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Heavy {
    pub name: String,
    /// Over all its replicas.
    #[serde(flatten)]
    pub loads: ByResource<u64>,
    /// Of the load that the list is ordered by.
    pub share: Fraction,
}

/// At most `count` topics, by disk use. Empty without sizes.
pub fn heaviest(Subject { cluster, request, .. }: Subject, count: usize) -> Vec<Heavy> {
    let (today, positions) = (cluster.assignment(), cluster.broker_positions());
    let objective = Objective::of(cluster, request, &today);
    let by_topic = |known: &ResourceLoads| {
        let mut sums = vec![0; cluster.topics.len()];
        for (index, (partition, list)) in cluster.partitions.iter().zip(&today).enumerate() {
            let each =
                list.iter().enumerate().map(|(at, &id)| known.on(index, positions.of(id), at == 0));
            sums[partition.topic as usize] += each.sum::<u64>();
        }
        sums
    };
    let sums = ByResource::new(|resource| objective.resource(resource).map(by_topic));
    let Some(ranked) = &sums[Resource::DISK] else { return Vec::new() };
    let all = ranked.iter().sum::<u64>().max(1) as f64;
    let most = (0..ranked.len()).k_smallest_by_key(count, |&at| (Reverse(ranked[at]), at));
    most.map(|at| Heavy {
        name: cluster.topics[at].name.clone(),
        loads: ByResource::new(|resource| Some(sums[resource].as_ref()?[at])),
        share: Fraction(ranked[at] as f64 / all),
    })
    .collect()
}
