//! How many brokers a cluster needs, and which of them to let go. Every answer is a verified plan.

mod candidates;
mod capacity;
mod demand;
mod disks;
mod limit;
mod search;
mod shrink;
#[cfg(test)]
mod tests;
mod trial;
mod usage;

use anyhow::Result;

pub use candidates::Addition;
pub use capacity::{Sizing, size};
pub use limit::Limit;
pub use shrink::{Shrink, shrink};
pub use trial::{Answer, Trial};
pub use usage::{Question, Survive, Usage, Use};

use crate::{
    model::{cluster::Cluster, request::Request},
    plan::Plan,
    verify::{Rejected, batches::UnsafeBatches},
};

/// Does all that `rackplan plan` does, batches included, so that an answer is one that it can write.
pub type Planner<'a, P> = &'a dyn Fn(&Cluster, &Request) -> Result<P>;

/// Sizes are tried with drafts, as `rackplan plan --draft` makes them. A full plan may improve on a
/// draft by the ranks and still end nearer to a limit, so the draft that was measured is the answer.
pub struct Planners<'a, P> {
    /// With no batches.
    pub draft: Planner<'a, Plan>,
    /// Adds them to a draft.
    pub batch: &'a dyn Fn(&Cluster, &Request, Plan) -> Result<P>,
}

/// The inner error says that these brokers will not do. The outer one is a fault of rackplan's own.
fn unless_faulty<P>(outcome: Result<P>) -> Result<Result<P>> {
    match outcome {
        Err(error) if error.is::<Rejected>() || error.is::<UnsafeBatches>() => Err(error),
        outcome => Ok(outcome),
    }
}
