//! Plans Kafka partition reassignments and proves how good the plans are.

mod audit;
mod bundle;
mod cli;
mod cluster;
mod goals;
mod library;
mod optimise;
mod parallel;
mod plan;
mod propose;
mod render;
mod report;
mod request;
mod rollout;
mod source;
mod units;
mod verify;
mod words;

pub use cli::run;
pub use library::{Change, Error, Plan, Snapshot};
#[cfg(feature = "fuzzing")]
pub use source::fuzzing;
