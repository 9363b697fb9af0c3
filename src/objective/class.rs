//! Constraint classes: who may hold a topic's replicas, and who may lead them.

use itertools::Itertools;

use super::fair_share::{Demand, Zone};
use crate::model::{
    cluster::{Cluster, Pool},
    request::Request,
    topology::{Topology, best_spread},
};

/// The rules that some topics share. Every list is by broker position, unless it says otherwise.
#[derive(Clone, Debug)]
pub struct Class {
    /// Up, staying and in the topics' pool.
    pub holds: Vec<bool>,
    /// Not demoted, and among the pool's leaders.
    pub leads: Vec<bool>,
    /// By RF: the rack violations of a best spread, which the `racks` goal counts from.
    pub min_violations: Vec<i64>,
    /// Each broker's even part of one topic's replicas, and of its leaders. They add up to 1.
    pub topic_parts: [Vec<f64>; 2],
}

/// The cluster's classes, and each topic's position among them.
pub(super) fn classes(
    cluster: &Cluster,
    request: &Request,
    topology: &Topology,
    staying: &[bool],
    max_rf: usize,
) -> (Vec<Class>, Vec<u16>) {
    let pools = cluster.topics.iter().map(|topic| topic.pool.as_deref());
    let distinct = pools.clone().dedup().unique().collect_vec();
    let class = |pool: &Option<&Pool>| {
        let (mut holds, mut leads) = (Vec::new(), Vec::new());
        let mut rack_sizes = vec![0; topology.rack_sizes.len()];
        for (at, broker) in cluster.brokers.iter().enumerate() {
            holds.push(staying[at] && pool.is_none_or(|pool| pool.holders.contains(&broker.id)));
            leads.push(
                !request.demotes(broker)
                    && pool.is_none_or(|pool| pool.leaders.contains(&broker.id)),
            );
            rack_sizes[topology.rack_of[at]] += usize::from(holds[at]);
        }
        let min_violations =
            (0..=max_rf).map(|rf| topology.min_violations_among(rf, &rack_sizes)).collect();
        Class { holds, leads, min_violations, topic_parts: Default::default() }
    };
    let position = |pool| distinct.iter().position(|&other| other == pool).unwrap_or(0) as u16;
    (distinct.iter().map(class).collect(), pools.map(position).collect())
}

impl Class {
    /// Load on every replica of partitions with this RF. `zones` has each broker's zone.
    pub(super) fn replica_demand(&self, load: f64, rf: usize, zones: &[usize]) -> Demand {
        let members = (0..zones.len()).filter(|&broker| self.holds[broker]);
        let members = members.sorted_by_key(|&broker| zones[broker]).collect_vec();
        let members = members.chunk_by(|&a, &b| zones[a] == zones[b]).collect_vec();
        let spread = best_spread(rf, &members.iter().map(|zone| zone.len()).collect_vec());
        let zone = |(brokers, copies): (&[usize], _)| Zone { brokers: brokers.to_vec(), copies };
        Demand { load, copies: rf, zones: members.into_iter().zip(spread).map(zone).collect() }
    }

    /// Load on leaders alone, which the rack rule does not restrict.
    pub(super) fn leader_demand(&self, load: f64) -> Demand {
        let brokers = (0..self.holds.len()).filter(|&b| self.holds[b] && self.leads[b]).collect();
        Demand { load, copies: 1, zones: vec![Zone { brokers, copies: (0, 1) }] }
    }
}
