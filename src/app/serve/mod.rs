//! `rackplan serve`: proposals and the executor in one loop, with a person or the config to approve.
//!
//! The [`Pilot`] runs the rounds on one thread, and each run of the executor has another. Callers on
//! any thread read and command the [`Service`]. Every round decides from a new reading and the saved
//! state alone, so the process may be killed at any point.
//!
//! | Module | Job |
//! |---|---|
//! | `service`, `commands` | The state that the threads share, and what a person can order |
//! | `pilot` | One round |
//! | `world` | Reading the cluster and running the executor |
//! | `memory`, `trends` | What only watching shows: absences, drains, recent moves and growth |
//! | `situation`, `needs` | The faults, and the request that answers each |
//! | `proposing`, `guards` | Which proposal is open, and whether it may run unattended |
//! | `jobs` | Takes an approved proposal to its end |
//! | `wait`, `metrics` | Why nothing is done, and the figures for Prometheus |

mod commands;
mod guards;
mod jobs;
mod memory;
mod metrics;
mod needs;
mod pilot;
mod proposing;
mod service;
mod situation;
#[cfg(test)]
mod tests;
mod trends;
mod wait;
mod world;

pub use self::{
    commands::{Command, Refusal},
    pilot::Pilot,
    service::{Service, Snapshot},
    world::RealWorld,
};

// Times here are seconds since 1970.
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

fn seconds(time: std::time::Duration) -> i64 {
    // A century is for ever, and cannot overflow.
    time.as_secs().min(36_500 * DAY as u64) as i64
}
