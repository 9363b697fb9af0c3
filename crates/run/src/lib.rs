//! Turns a plan into safe batches, follows them, and runs them on a cluster.
//!
//! This crate is a part of `rackplan`, and has no stable API of its own.

pub mod execute;
pub mod rollout;

#[cfg(test)]
use rackplan_core::planner;
use rackplan_core::{model, text, verify};
use rackplan_io::{formats, kafka, source};
