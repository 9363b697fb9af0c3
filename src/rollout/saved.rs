//! A bundle's plan, with its partitions located in today's cluster.

use super::steps::Step;
use crate::{
    formats::{
        reassignment::TopicPartition,
        rollout::{PlanFiles, Record},
    },
    model::cluster::{Broker, BrokerState, Cluster},
};

pub struct SavedPlan<'a> {
    pub record: &'a Record,
    /// Each changed partition from start to end, sorted.
    pub changes: Vec<Step>,
    pub batches: Vec<Vec<Step>>,
    pub elections: Vec<usize>,
    /// Planned partitions that the cluster does not have. They are in no other field.
    pub missing: Vec<TopicPartition>,
}

impl<'a> SavedPlan<'a> {
    /// Also tells `cluster` what only the plan knows: absent brokers, capacities and zones.
    pub fn locate(files: &'a PlanFiles, cluster: &mut Cluster) -> Self {
        fill_in_brokers(&files.record, cluster);
        let locate = |name: &TopicPartition| cluster.partition_index(&name.topic, name.number);
        let located: Vec<_> = files.partitions.iter().map(|p| locate(&p.name)).collect();

        let (mut changes, mut missing) = (Vec::new(), Vec::new());
        for (planned, &partition) in files.partitions.iter().zip(&located) {
            let (from, to) = (planned.from.clone(), planned.to.clone());
            match partition {
                Some(partition) => changes.push(Step { partition, from, to }),
                None => missing.push(planned.name.clone()),
            }
        }
        let mut reached: Vec<_> = files.partitions.iter().map(|planned| &planned.from).collect();
        let mut batches = Vec::new();
        for batch in &files.batches {
            let steps = batch.iter().filter_map(|(index, to)| {
                let from = std::mem::replace(&mut reached[*index], to).clone();
                Some(Step { partition: located[*index]?, from, to: to.clone() })
            });
            batches.push(steps.collect());
        }
        let elections = files.elections.iter().filter_map(locate).collect();
        Self { record: &files.record, changes, batches, elections, missing }
    }

    /// The position of a partition in [`SavedPlan::changes`].
    pub fn change_index(&self, partition: usize) -> Option<usize> {
        self.changes.binary_search_by_key(&partition, |change| change.partition).ok()
    }
}

fn fill_in_brokers(record: &Record, cluster: &mut Cluster) {
    for recorded in &record.brokers {
        let index =
            cluster.brokers.binary_search_by_key(&recorded.id, |b| b.id).unwrap_or_else(|index| {
                // Only a listing can show that a broker without replicas is not there.
                let up = recorded.up && !cluster.brokers_described;
                let state = if up { BrokerState::Live } else { BrokerState::Down };
                cluster.brokers.insert(index, Broker { state, ..Broker::new(recorded.id) });
                index
            });
        let broker = &mut cluster.brokers[index];
        broker.capacity_bytes = broker.capacity_bytes.or(recorded.capacity_bytes);
        broker.zone.clone_from(&recorded.zone);
    }
}
