//! How many brokers a cluster needs, and which of them to let go. Every answer is a verified plan.

mod capacity;
mod demand;
mod disks;
mod ladder;
mod limit;
mod search;
mod shrink;
#[cfg(test)]
mod tests;
mod trial;
mod usage;

use anyhow::Result;

pub use capacity::{Sizing, size};
pub use ladder::Addition;
pub use limit::Limit;
pub use shrink::{Shrink, shrink};
pub use trial::Answer;
pub use usage::{Question, Survive, Usage, Use};

use crate::{
    model::{cluster::Cluster, request::Request},
    plan::Plan,
    verify::{Rejected, batches::UnsafeBatches},
};

const MIN_PLANS: usize = 3;

/// As many plans as together have this many `partitions`, and at `most` so many.
fn max_plans(cluster: &Cluster, partitions: usize, most: usize) -> usize {
    (partitions / cluster.partitions.len().max(1)).clamp(MIN_PLANS, most)
}

/// Does all that `rackplan plan` does, batches included, so that an answer is one that it can write.
pub type Planner<'a, P> = &'a dyn Fn(&Cluster, &Request) -> Result<P>;

/// A draft is what `rackplan plan --draft` makes. A full plan may improve on it by the ranks and still
/// end nearer to a limit, so whichever was measured is the answer.
pub struct Planners<'a, P> {
    /// With no batches.
    pub draft: Planner<'a, Plan>,
    /// Adds them to a draft.
    pub batch: &'a dyn Fn(&Cluster, &Request, Plan) -> Result<P>,
    pub full: Planner<'a, P>,
}

/// The inner error says that these brokers will not do. The outer one is a fault of rackplan's own.
fn try_plan<P>(cluster: &Cluster, request: &Request, planner: Planner<P>) -> Result<Result<P>> {
    match planner(cluster, request) {
        Err(error) if error.is::<Rejected>() || error.is::<UnsafeBatches>() => Err(error),
        outcome => Ok(outcome),
    }
}
