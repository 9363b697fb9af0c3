//! Constraint classes: who may hold a topic's replicas, and who may lead them.

use itertools::Itertools;

use super::fair_share::{Demand, Zone};
use crate::model::{
    cluster::{Cluster, Pool},
    request::Request,
    topology::{Topology, best_spread},
};

/// The rules that some topics share. Every list is by broker position, unless it says otherwise.
#[derive(Clone, Debug, Default)]
pub struct Class {
    pub in_pool: Vec<bool>,
    /// Up, staying and in the topics' pool.
    pub holds: Vec<bool>,
    /// Not demoted, and among the pool's leaders.
    pub leads: Vec<bool>,
    /// By RF: the rack violations of a best spread, which the `racks` goal counts from.
    pub min_violations: Vec<i64>,
    /// Each broker's even part of one topic's replicas, and of its leaders. They add up to 1.
    pub topic_parts: [Vec<f64>; 2],
    /// The part of one topic's replicas that is no pile on each broker. A larger disk or network
    /// can only be filled with more than an even part of the large topics.
    pub pile_parts: Vec<f64>,
}

impl Class {
    /// The cluster's classes, and each topic's position among them. What depends on the racks and
    /// the fair shares is left empty, for the objective to fill in.
    pub fn all(cluster: &Cluster, request: &Request) -> (Vec<Self>, Vec<u16>) {
        let pools = cluster.topics.iter().map(|topic| topic.pool.as_deref());
        let distinct = pools.clone().dedup().unique().collect_vec();
        let class = |pool: &Option<&Pool>| {
            let mut class = Self::default();
            for broker in &cluster.brokers {
                let in_pool = pool.is_none_or(|pool| pool.holders.contains(&broker.id));
                let may_lead = pool.is_none_or(|pool| pool.leaders.contains(&broker.id));
                class.in_pool.push(in_pool);
                class.holds.push(in_pool && broker.state.is_up() && !request.is_leaving(broker.id));
                class.leads.push(may_lead && !request.demotes(broker));
            }
            class
        };
        let position = |pool| distinct.iter().position(|&other| other == pool).unwrap_or(0) as u16;
        (distinct.iter().map(class).collect(), pools.map(position).collect())
    }

    /// By rack: how many of its brokers may hold the class.
    pub fn rack_sizes(&self, topology: &Topology) -> Vec<usize> {
        let mut sizes = vec![0; topology.rack_sizes.len()];
        self.holds
            .iter()
            .zip(&topology.rack_of)
            .for_each(|(&holds, &rack)| sizes[rack] += usize::from(holds));
        sizes
    }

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
