//! The release's snapshot, bundle, config and proposals open, whole.

use std::fs;

use serde_json::json;

use crate::{Released, process::Run};

const PROPOSAL: &str = "2026-12-25T153522Z-1";
const PROPOSE: &str = "propose cluster.json --config rackplan.toml --format json";

/// Makes the saved cluster what it is once `bundle` has run.
fn apply(released: &Released, bundle: &str) {
    let mut cluster = released.read_json("cluster.json");
    let plan = released.read_json(&format!("{bundle}/reassignment.json"));
    for entry in plan["partitions"].as_array().unwrap() {
        let number = entry["partition"].as_u64().unwrap() as usize;
        cluster["partitions"][number]["replicas"] = entry["replicas"].clone();
    }
    fs::write(released.path("cluster.json"), cluster.to_string()).unwrap();
}

#[test]
fn the_snapshot_loses_nothing() {
    let released = Released::new();
    let (old, new) = (released.read_json("cluster.json"), released.json("snapshot cluster.json"));
    for field in ["version", "brokers", "topics", "partitions"] {
        assert_eq!(new[field], old[field]);
    }
}

#[test]
fn status_follows_the_bundle_from_start_to_end() {
    let released = Released::new();
    let status = || released.json("status cluster.json --plan bundle --format json");
    let report = released.read_json("bundle/report.json");
    let before = status();
    assert_eq!(before["state"], "not_started");
    assert_eq!(before["partitions"], report["changes"]["partitions"]);
    assert_eq!(before["bytes_left"], report["changes"]["bytes"]);
    assert_eq!(before["throttle_bytes_per_sec"], 50_000_000);
    apply(&released, "bundle");
    assert_eq!(status()["state"], "done");
}

#[test]
fn compare_measures_the_bundle_as_its_report_did() {
    let released = Released::new();
    let old = released.read_json("bundle/report.json");
    let new = released.json("compare cluster.json --plan bundle --format json");
    assert_eq!(new["fingerprint"], old["fingerprint"]);
    for figure in ["partitions", "copies", "bytes", "leader_changes"] {
        assert_eq!(new["plans"][0]["changes"][figure], old["changes"][figure], "{figure}");
    }
}

#[test]
fn force_knows_the_bundles_files_as_its_own() {
    let released = Released::new();
    released.command("plan cluster.json --out bundle --force").success();
}

#[test]
fn the_open_proposal_stays_open_until_it_is_applied() {
    let released = Released::new();
    let kept = released.json(PROPOSE);
    assert_eq!(kept["outcome"], "unchanged", "{kept}");
    assert_eq!((&kept["proposal"]["id"], &kept["warnings"]), (&json!(PROPOSAL), &json!([])));
    apply(&released, "proposals/latest");
    let closed = &released.json(PROPOSE)["closed"][0];
    assert_eq!((&closed["id"], &closed["state"]), (&json!(PROPOSAL), &json!("applied")));
}
