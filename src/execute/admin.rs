//! What a run needs from a cluster and a clock. Real Kafka and the simulation both provide it.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail};

use super::events::DirChange;
use crate::{
    formats::{reassignment::TopicPartition, run_folder::Entity},
    model::cluster::{BrokerId, Cluster, Replicas},
};

/// How long brokers may take to show a change that the controller has accepted.
pub const PROPAGATION_TIME: Duration = Duration::from_secs(10);

/// A write that fails with anything but [`Refused`] may have happened, or may yet.
pub trait Admin {
    /// Everything, with sizes. This is the only call whose cost grows with the cluster.
    fn read_cluster(&mut self) -> Result<Cluster>;

    /// The target of every move under way, from the controller.
    fn list_moves(&mut self) -> Result<BTreeMap<TopicPartition, Replicas>>;

    /// The running brokers, sorted, and each of these partitions that exists.
    fn describe(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<(Vec<BrokerId>, Vec<Option<PartitionState>>)>;

    /// The size of each of these replicas, where its broker says.
    fn replica_sizes(&mut self, replicas: &[(BrokerId, TopicPartition)]) -> Vec<Option<u64>>;

    /// Where each of these replicas is on its broker.
    fn replica_logs(&mut self, replicas: &[(BrokerId, TopicPartition)])
    -> Result<Vec<ReplicaLogs>>;

    /// Those of `keys` that are set on each entity itself. `None` for a topic that is gone.
    fn read_configs(
        &mut self,
        entities: &[Entity],
        keys: &[&str],
    ) -> Result<Vec<Option<BTreeMap<String, String>>>>;

    fn alter_configs(&mut self, changes: &[ConfigChange], validate_only: bool) -> Result<()>;

    /// A partition without a target is cancelled. An empty request only checks the right to send one.
    fn reassign(&mut self, targets: &[(TopicPartition, Option<&[BrokerId]>)]) -> Result<()>;

    /// Moves replicas to these directories, or says where those that are yet to be made belong.
    fn alter_log_dirs(&mut self, changes: &[DirChange]) -> Result<()>;

    fn elect_preferred(&mut self, partitions: &[TopicPartition]) -> Result<()>;

    /// Since the Unix epoch. It never goes back.
    fn now(&self) -> Duration;

    /// Fails with [`Interrupted`] once the operator has asked the run to end.
    fn sleep(&mut self, time: Duration) -> Result<()>;
}

#[derive(Clone)]
pub struct PartitionState {
    pub leader: Option<BrokerId>,
    /// During a move, the target and then the replicas being removed.
    pub replicas: Replicas,
    pub isr: Replicas,
}

/// The paths of the directories that hold a replica's logs.
#[derive(Clone, Default)]
pub struct ReplicaLogs {
    pub current: Option<String>,
    /// While it moves between directories, with the bytes copied so far.
    pub future: Option<(String, u64)>,
}

pub struct ConfigChange {
    pub entity: Entity,
    /// A key without a value is deleted.
    pub settings: Vec<(&'static str, Option<String>)>,
}

/// A failure that waiting will not mend, such as a missing right.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Reads until an accepted change shows. One that never does counts as refused.
pub fn read_back(
    admin: &mut dyn Admin,
    change: &str,
    mut shows: impl FnMut(&mut dyn Admin) -> Result<bool>,
) -> Result<()> {
    let began = admin.now();
    while !shows(admin)? {
        let waited = admin.now() - began;
        if waited >= PROPAGATION_TIME {
            bail!(Refused(format!("Kafka accepted {change}, but it had no effect")));
        }
        admin.sleep((waited / 2).max(Duration::from_millis(10)))?;
    }
    Ok(())
}
