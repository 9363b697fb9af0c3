//! Plans Kafka partition reassignments and proves how good the plans are.

mod app;
mod cli;
mod library;
mod report;
#[cfg(test)]
mod tests;
mod web;

use rackplan_core::{maintenance, model, objective, parallel, plan, planner, text};
#[cfg(test)]
use rackplan_core::{optimise, problem, verify};
use rackplan_io::{formats, http, kafka, retry, source};
use rackplan_run::{execute, rollout};

pub use cli::run;
pub use library::{Change, Error, Plan, Snapshot};
#[cfg(feature = "fuzzing")]
pub use source::fuzzing;
