//! `apply.sh` and `status` on a cluster that is being written to throughout.
//!
//! Starting brokers is most of the cost, so each test takes one cluster through several jobs.

mod benchmark;
mod brokers;
mod interruptions;
mod rights;

use std::collections::BTreeSet;

use crate::harness::{ANY_DISK, Kafka, Run};

const MIN_ISR_2: [(&str, &str); 1] = [("min.insync.replicas", "2")];

#[track_caller]
fn plan(kafka: &Kafka, bundle: &str, request: &[&str]) {
    kafka.rackplan("plan").args(ANY_DISK).args(["--out", bundle]).args(request).success();
}

/// Every throttle setting on a running broker or a topic, as `kafka-configs` shows it.
fn throttle_settings(kafka: &Kafka) -> BTreeSet<String> {
    let mut settings = BTreeSet::new();
    for kind in ["brokers", "topics"] {
        let described =
            kafka.tool("kafka-configs").args(["--describe", "--entity-type", kind]).success();
        let mut entity = "";
        for line in described.lines() {
            if let Some(heading) = line.strip_prefix("Dynamic configs for ") {
                entity = heading.trim_end_matches(" are:");
            } else if let Some((setting, _)) = line.trim().split_once(" sensitive=")
                && (setting.contains(".throttled.") || setting.contains(".io.max."))
            {
                settings.insert(format!("{entity} {setting}"));
            }
        }
    }
    settings
}

#[track_caller]
fn configure(kafka: &Kafka, kind: &str, name: &str, change: [&str; 2]) {
    let entity = ["--entity-type", kind, "--entity-name", name];
    kafka.tool("kafka-configs").arg("--alter").args(entity).args(change).success();
}

/// The plan's lists are in place, its leaders lead, and `status` agrees.
#[track_caller]
fn assert_applied(kafka: &Kafka, bundle: &str) {
    kafka.await_lists_of(&format!("{bundle}/reassignment.json"));
    kafka.await_preferred_leaders();
    assert_eq!(kafka.status(bundle)["state"], "done");
}
