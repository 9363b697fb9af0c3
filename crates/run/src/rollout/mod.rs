//! Getting from today's assignment to a target safely: batches, throttles and their progress.

pub mod admission;
mod advice;
pub mod advisor;
pub mod batches;
mod build;
mod commands;
pub mod dir_moves;
mod files;
#[cfg(test)]
pub mod fixtures;
mod leaders_first;
pub mod link;
pub mod load;
mod network;
pub mod rate;
pub mod saved;
mod settings;
pub mod status;
pub mod steps;

use schemars::JsonSchema;
use serde::Serialize;

pub use advice::{Advice, Relief};
pub use batches::MAX_COORDINATORS;
pub use settings::Settings;
pub use status::{Overrides, State, Status};

use self::steps::Step;
use crate::{
    formats::rollout::Record,
    model::{
        cluster::{BrokerId, Cluster},
        dir_plan::{DirMove, DirPlan},
    },
};

/// A safe order for the changes, and how fast to run it.
#[derive(Clone, Debug, Default)]
pub struct Rollout {
    /// In running order.
    pub batches: Vec<Batch>,
    /// By broker position: the most bytes of replicas that it holds at any moment, from the start
    /// to the end. `Broker::other_bytes` is not included. `None` without sizes.
    pub peak_bytes: Option<Vec<u64>>,
    /// The same for each of the cluster's [`Volumes`].
    pub volume_peak_bytes: Vec<u64>,
    pub advice: Advice,
    /// The partitions whose live writes keep some batch from ever ending.
    pub too_busy: Vec<usize>,
    /// Each changed partition, from start to end.
    changes: Vec<Step>,
    /// By batch.
    steps: Vec<Vec<Step>>,
    dirs: DirPlan,
    /// They follow the batches of `steps`. Each is sorted.
    dir_batches: Vec<Vec<DirMove>>,
    /// The partitions whose first replica needs electing.
    elections: Vec<usize>,
    record: Record,
}

/// The totals of one reassignment file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Batch {
    pub partitions: u64,
    /// New replicas.
    pub copies: u64,
    /// `None` without sizes.
    pub bytes: Option<u64>,
    /// Replicas that change directory inside their broker. `bytes` is then theirs.
    pub log_dir_moves: u64,
}

/// The error of [`Rollout::new`] when disks leave no safe order. It names the blocking broker.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct NoSafeOrder {
    cause: String,
    /// The partitions whose copies found no room.
    pub blocked: Vec<usize>,
}

impl Rollout {
    /// Leaves out the elections of the partitions for which `keep` is false.
    pub fn retain_elections(&mut self, keep: impl Fn(usize) -> bool) {
        self.elections.retain(|&partition| keep(partition));
        self.record.elections = self.elections.len();
    }

    /// For a rollback: takes over what the plan that it undoes knew of the network and the rates.
    pub fn keep_limits_of(&mut self, forward: &Record) {
        let record = &mut self.record;
        let ceiling = forward.ceiling_bytes_per_sec.or(forward.throttle_bytes_per_sec);
        record.ceiling_bytes_per_sec = ceiling.or(record.ceiling_bytes_per_sec);
        record.throttle_given = forward.throttle_given;
        record.log_dir_ceiling_bytes_per_sec = forward.log_dir_ceiling_bytes_per_sec;
        record.log_dir_throttle_given = forward.log_dir_throttle_given;
        for broker in &mut record.brokers {
            broker.spare_bytes_per_sec =
                forward.broker(broker.id).and_then(|b| b.spare_bytes_per_sec);
        }
    }

    /// How many partitions need a leader election, whether or not their lists change.
    pub fn elections(&self) -> usize {
        self.elections.len()
    }

    /// How many of those are coordinators.
    pub fn coordinator_elections(&self, cluster: &Cluster) -> usize {
        self.elections.iter().filter(|&&index| is_coordinator(cluster, index)).count()
    }
}

fn targets<'a>(
    steps: impl IntoIterator<Item = &'a Step>,
) -> impl Iterator<Item = (usize, &'a [BrokerId])> {
    steps.into_iter().map(|step| (step.partition, step.to.as_slice()))
}

fn dead_brokers(cluster: &Cluster) -> Vec<BrokerId> {
    cluster.brokers.iter().filter(|b| !b.state.is_up()).map(|b| b.id).collect()
}

fn names_any(list: &[BrokerId], sorted: &[BrokerId]) -> bool {
    !sorted.is_empty() && list.iter().any(|broker| sorted.binary_search(broker).is_ok())
}

fn is_coordinator(cluster: &Cluster, partition: usize) -> bool {
    cluster.topic_of(&cluster.partitions[partition]).is_coordinator()
}

/// The elections in groups that are each safe to run at once.
fn election_parts(cluster: &Cluster, elections: &[usize]) -> Vec<Vec<usize>> {
    batches::into_requests(elections.to_vec(), |&index| is_coordinator(cluster, index))
}
