//! File formats, the Kafka and Prometheus clients, and the sources that give a cluster.
//!
//! This crate is a part of `rackplan`, and has no stable API of its own.

pub mod formats;
pub mod http;
pub mod kafka;
pub mod retry;
pub mod source;
mod threads;

use rackplan_core::{maintenance, model, text};
