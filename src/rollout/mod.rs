//! Getting from today's assignment to a target safely: batches, throttles and their progress.

mod advice;
mod settings;

use std::io;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

pub use advice::Advice;
pub use settings::Settings;

use crate::{
    cluster::{Cluster, Replicas},
    request::Request,
};

/// A safe order for the changes, and how fast to run it.
#[derive(Clone, Debug, Default)]
pub struct Rollout {
    /// In running order.
    pub batches: Vec<Batch>,
    /// By broker position: the most bytes of replicas that it holds at any moment, from the start
    /// to the end. `Broker::other_bytes` is not included. `None` without sizes.
    pub peak_bytes: Option<Vec<u64>>,
    pub advice: Advice,
}

/// The totals of one reassignment file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Batch {
    pub partitions: u64,
    /// New replicas.
    pub copies: u64,
    /// `None` without sizes.
    pub bytes: Option<u64>,
}

/// The error of [`Rollout::new`] when disks leave no safe order. It names the blocking broker.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSafeOrder(String);

impl Rollout {
    /// Orders the way from `cluster.assignment()` to `after`, which may be anyone's plan as long as
    /// Kafka would accept it. `cluster` has been through [`Request::prepare`].
    ///
    /// A broker that `after` itself takes over the fill limit may fill to that level: judging the
    /// end state is the caller's job.
    pub fn new(
        _cluster: &Cluster,
        _request: &Request,
        _after: &[Replicas],
        _settings: &Settings,
    ) -> Result<Self> {
        Ok(Self::default())
    }

    /// Passes each machine file of the bundle to `write`, with its path inside the bundle, such as
    /// `batches/0001.json`. A path that ends in `.sh` must be made executable. `apply.sh` refuses
    /// to run without `--accept-risk` if there are `risks`.
    pub fn files(
        &self,
        _cluster: &Cluster,
        _risks: &[String],
        _write: &mut dyn FnMut(&str, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        Ok(())
    }

    /// Kafka's reassignment JSON for the changed partitions; its list is empty if there are none.
    pub fn reassignment_json(&self, _cluster: &Cluster) -> Vec<u8> {
        Vec::new()
    }
}

/// Names a starting point: the brokers, their racks and every replica list. Sizes, rates, leaders
/// and in-sync sets, which change by themselves, are left out.
pub fn fingerprint(_cluster: &Cluster) -> String {
    String::new()
}
