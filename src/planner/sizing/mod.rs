//! How many brokers a cluster needs, and which of them to let go. Every answer is a verified plan.

mod capacity;
mod demand;
mod ladder;
mod limit;
mod shrink;
#[cfg(test)]
mod tests;
mod usage;

use anyhow::Result;

pub use capacity::{Answer, size};
pub use ladder::Addition;
pub use limit::Limit;
pub use shrink::{Shrink, shrink};
pub use usage::{Question, Survive, Usage, Use};

use super::Control;
use crate::{
    model::{cluster::Cluster, request::Request},
    plan::Plan,
    verify::Rejected,
};

/// Plans made for one question, times partitions. Large clusters get the least, so that a question
/// takes under five times as long as one plan.
const PARTITIONS_PLANNED: usize = 200_000;
const MIN_PLANS: usize = 3;

fn max_plans(cluster: &Cluster, most: usize) -> usize {
    (PARTITIONS_PLANNED / cluster.partitions.len().max(1)).clamp(MIN_PLANS, most)
}

/// The inner error says that these brokers will not do. The outer one is a fault of rackplan's own.
fn try_plan(cluster: &Cluster, request: &Request, control: &Control) -> Result<Result<Plan>> {
    match super::make(cluster, request, control) {
        Err(error) if error.is::<Rejected>() => Err(error),
        outcome => Ok(outcome),
    }
}
