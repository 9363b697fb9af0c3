//! `rackplan propose` and `serve`, run as an operator runs them, on saved clusters.

mod access;
mod api;
mod browser;
mod chromium;
mod config;
mod deciding;
mod load;
mod metrics;
#[path = "../kafka/harness/process.rs"]
mod process;
mod running;
mod service;
mod site;
mod storing;
mod webhook;

use std::{
    thread,
    time::{Duration, Instant},
};

use process::Leashed;

/// Only a hang takes this long, however loaded the machine is.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
