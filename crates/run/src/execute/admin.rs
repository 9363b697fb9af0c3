//! What a run needs from a cluster and a clock. Real Kafka and the simulation both provide it.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail};

use crate::{
    formats::{
        reassignment::TopicPartition,
        run_records::{DirChange, RunRecord, RunRecords},
        throttle_settings::{Entity, KEYS, Values},
    },
    model::cluster::{BrokerId, Cluster, Replicas},
};

/// How long brokers may take to show a change that the controller has accepted.
pub const PROPAGATION_TIME: Duration = Duration::from_secs(10);

/// A write that fails with anything but [`Refused`] may have happened, or may yet.
pub trait Admin {
    fn cluster_id(&self) -> Option<String>;

    /// Everything, with sizes. This is the only call whose cost grows with the cluster.
    fn read_cluster(&mut self) -> Result<Cluster>;

    /// The target of every move under way, from the controller.
    fn list_moves(&mut self) -> Result<BTreeMap<TopicPartition, Replicas>>;

    /// The running brokers, sorted, and each of these partitions that exists.
    fn describe(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<(Vec<BrokerId>, Vec<Option<PartitionState>>)>;

    /// Where each of these replicas is on its broker. `None` if the broker does not say.
    fn replica_logs(&mut self, replicas: &[(BrokerId, TopicPartition)])
    -> Vec<Option<ReplicaLogs>>;

    /// Whether the broker is known to resume retention after a cancelled move between directories.
    fn cancels_dir_moves_cleanly(&mut self, broker: BrokerId) -> Result<bool>;

    /// Those of `keys` that are set on each entity itself. `None` for a topic that is gone.
    fn read_configs(&mut self, entities: &[Entity], keys: &[&str]) -> Result<Vec<Option<Values>>>;

    /// The throttle rates that are set for every broker at once.
    fn read_default_rates(&mut self) -> Result<Values>;

    /// Fails on a cluster that could not remove the records of a run again.
    fn check_records_are_safe(&mut self) -> Result<()>;

    /// The id of each of these topics that exists and has one. A new topic has a new id.
    fn topic_ids(&mut self, topics: &[&str]) -> Result<TopicIds>;

    /// All the records of runs, or `only` one if it is there.
    fn read_records(&mut self, only: Option<&RunRecord>) -> Result<RunRecords>;

    fn write_records(&mut self, add: &[RunRecord], remove: &[RunRecord]) -> Result<()>;

    /// Rewrites `record` every few seconds, whatever else the process is doing. `None` stops that.
    fn set_heartbeat(&mut self, record: Option<RunRecord>);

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

    /// A short sleep that nothing interrupts, so that a run can clean up after Ctrl-C.
    fn pause(&mut self, time: Duration);
}

pub type TopicIds = BTreeMap<String, String>;

#[derive(Clone)]
pub struct PartitionState {
    pub leader: Option<BrokerId>,
    /// During a move, the target and then the replicas being removed.
    pub replicas: Replicas,
    pub isr: Replicas,
}

/// A replica's logs: the path of the directory that holds each, and its size.
#[derive(Clone, Default)]
pub struct ReplicaLogs {
    pub current: Option<(String, u64)>,
    /// While the replica moves between directories.
    pub future: Option<(String, u64)>,
}

impl ReplicaLogs {
    pub fn is_in(&self, dir: &str) -> bool {
        self.current.as_ref().is_some_and(|(path, _)| path == dir)
    }

    /// The bytes copied so far, if the replica is moving to `dir`.
    pub fn copied_to(&self, dir: &str) -> Option<u64> {
        self.future.as_ref().filter(|(path, _)| path == dir).map(|&(_, bytes)| bytes)
    }
}

pub struct ConfigChange {
    pub entity: Entity,
    /// A key without a value is deleted.
    pub settings: Vec<(&'static str, Option<String>)>,
}

/// Kafka rejected a request, as for a missing right. It is sent again only a few times.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// A failure that is not the cluster's, such as a full local disk. It ends the run at once.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct NonRetriable(pub anyhow::Error);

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
        admin.pause((waited / 2).max(Duration::from_millis(10)));
    }
    Ok(())
}

/// Changes throttle settings, and waits until they show.
pub fn alter_and_read_back(admin: &mut dyn Admin, changes: &[ConfigChange]) -> Result<()> {
    admin.alter_configs(changes, false)?;
    let entities: Vec<_> = changes.iter().map(|change| change.entity.clone()).collect();
    read_back(admin, "a change of throttle settings", |admin| {
        let shows = |(change, now): (&ConfigChange, Option<Values>)| {
            now.is_none_or(|now| {
                change.settings.iter().all(|(key, value)| now.get(*key) == value.as_ref())
            })
        };
        Ok(changes.iter().zip(admin.read_configs(&entities, &KEYS)?).all(shows))
    })
}
