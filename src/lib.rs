//! Plans Kafka partition reassignments and proves how good the plans are.

mod app;
mod cli;
mod execute;
mod formats;
mod http;
mod kafka;
mod library;
mod model;
mod objective;
mod optimise;
mod parallel;
mod plan;
mod planner;
mod problem;
mod report;
mod retry;
mod rollout;
mod source;
mod text;
mod verify;

pub use cli::run;
pub use library::{Change, Error, Plan, Snapshot};
#[cfg(feature = "fuzzing")]
pub use source::fuzzing;
