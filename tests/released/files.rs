//! Each release's snapshot, bundle, config, proposals, policy and stopped run open, whole.

use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{Released, WITH_POLICY_AND_RUN, process::Run};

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
    for released in Released::all() {
        let (old, new) =
            (released.read_json("cluster.json"), released.json("snapshot cluster.json"));
        for field in ["version", "brokers", "topics", "partitions"] {
            assert_eq!(new[field], old[field]);
        }
    }
}

#[test]
fn status_follows_the_bundle_from_start_to_end() {
    for released in Released::all() {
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
}

#[test]
fn compare_measures_the_bundle_as_its_report_did() {
    for released in Released::all() {
        let old = released.read_json("bundle/report.json");
        let new = released.json("compare cluster.json --plan bundle --format json");
        assert_eq!(new["fingerprint"], old["fingerprint"]);
        for figure in ["partitions", "copies", "bytes", "leader_changes"] {
            assert_eq!(new["plans"][0]["changes"][figure], old["changes"][figure], "{figure}");
        }
    }
}

#[test]
fn force_knows_the_bundles_files_as_its_own() {
    for released in Released::all() {
        released.command("plan cluster.json --out bundle --force").success();
    }
}

#[test]
fn the_open_proposal_stays_open_until_it_is_applied() {
    for released in Released::all() {
        let entries = fs::read_dir(released.path("proposals")).unwrap().map(Result::unwrap);
        let folder = entries.filter(|entry| entry.path().is_dir()).exactly_one().ok().unwrap();
        let id = json!(folder.file_name().to_str());
        let kept = released.json(PROPOSE);
        assert_eq!(kept["outcome"], "unchanged", "{kept}");
        assert_eq!((&kept["proposal"]["id"], &kept["warnings"]), (&id, &json!([])));
        apply(&released, "proposals/latest");
        let closed = &released.json(PROPOSE)["closed"][0];
        assert_eq!((&closed["id"], &closed["state"]), (&id, &json!("applied")));
    }
}

#[test]
fn each_rule_of_the_policy_still_binds() {
    let released = Released::new(WITH_POLICY_AND_RUN);
    let check = || released.json("check cluster.json --policy policy.toml --format json");
    let breaches = || {
        let findings = check()["findings"].as_array().unwrap().clone();
        findings
            .iter()
            .filter(|found| found["kind"] == "policy_breach")
            .map(|f| &f["message"])
            .join(" ")
    };
    assert_eq!(breaches(), "");

    // Broker 4 is outside the pool, broker 3 is outside the leaders' rack, and both pass the cap.
    let mut cluster = released.read_json("cluster.json");
    cluster["brokers"].as_array_mut().unwrap().push(json!({"id": 4, "rack": "az-a"}));
    let on_3_and_4 = |number| json!({"topic": "orders", "partition": number, "replicas": [3, 4]});
    cluster["partitions"] = (0..4001).map(on_3_and_4).collect();
    fs::write(released.path("cluster.json"), cluster.to_string()).unwrap();
    let breaches = breaches();
    for rule in ["pool", "az-a", "4,000"] {
        assert!(breaches.contains(rule), "{rule}: {breaches}");
    }
}

/// The cluster as the stopped run left it: the old lists, but for the moves that its log saw end.
fn after_the_stopped_run(released: &Released) -> Value {
    let mut cluster = released.read_json("stopped-run/rollback.json");
    let record = released.read_json("stopped-run/rollout.json");
    for field in ["cluster_id", "brokers"] {
        cluster[field] = record[field].clone();
    }
    let log = released.read("stopped-run/run/events.log");
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    for event in events.filter(|event| event["event"] == "move_finished") {
        let mut partitions = cluster["partitions"].as_array_mut().unwrap().iter_mut();
        let moved = partitions.find(|p| ["topic", "partition"].iter().all(|&f| p[f] == event[f]));
        moved.unwrap()["replicas"] = event["to"].clone();
    }
    cluster
}

#[test]
fn status_takes_up_the_stopped_run_where_its_log_ends() {
    let released = Released::new(WITH_POLICY_AND_RUN);
    let status = |cluster: &Value| {
        fs::write(released.path("now.json"), cluster.to_string()).unwrap();
        released.json("status now.json --plan stopped-run --format json")
    };
    let mut cluster = after_the_stopped_run(&released);
    let halfway = status(&cluster);
    assert_eq!(halfway["state"], "moving", "{halfway}");
    let figures = ["partitions_done", "partitions", "batches", "throttle_bytes_per_sec"];
    assert_eq!(figures.map(|name| halfway[name].as_u64().unwrap()), [10, 23, 18, 1_000_000]);
    assert_eq!(halfway["drains"][0]["broker"], 4);

    cluster["partitions"] =
        released.read_json("stopped-run/reassignment.json")["partitions"].take();
    assert_eq!(status(&cluster)["state"], "done");
}
