//! The model of a cluster and a request, the planner, and the verifier. Nothing here does I/O.
//!
//! This crate is a part of `rackplan`, and has no stable API of its own.

pub mod maintenance;
pub mod model;
pub mod objective;
pub mod optimise;
pub mod parallel;
pub mod plan;
pub mod planner;
pub mod problem;
pub mod text;
pub mod verify;
