//! A plan's steps under names that stay valid from one reading of the cluster to the next.

use crate::{
    formats::{
        reassignment::TopicPartition,
        run_records::{DirChange, Reassignment},
    },
    model::cluster::{BrokerId, Cluster},
    rollout::{saved::SavedPlan, status::dir_progress::DirStep, steps::Step},
};

impl Reassignment {
    pub fn of(cluster: &Cluster, step: &Step) -> Self {
        let name = TopicPartition::of(cluster, step.partition);
        Self { name, from: step.from.clone(), to: step.to.clone() }
    }
}

impl DirChange {
    pub fn of(cluster: &Cluster, step: &DirStep) -> Self {
        let name = TopicPartition::of(cluster, step.partition);
        Self { name, broker: step.broker, log_dir: step.to.into() }
    }

    pub fn replica(&self) -> (BrokerId, TopicPartition) {
        (self.broker, self.name.clone())
    }

    /// The directories that the plan names for a step's new replicas.
    pub fn of_new(cluster: &Cluster, plan: &SavedPlan, step: &Step) -> Vec<Self> {
        let named = step.added().filter_map(|broker| {
            let log_dir = plan.new_dir(step.partition, broker)?.into();
            Some(Self { name: TopicPartition::of(cluster, step.partition), broker, log_dir })
        });
        named.collect()
    }
}
