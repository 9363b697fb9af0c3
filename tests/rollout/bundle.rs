//! The machine files of a bundle.

use std::fs;

use serde_json::json;

use crate::{Planned, cluster, text};

#[test]
fn two_plans_of_one_cluster_are_the_same_bytes() {
    let plans = [Planned::replacement(), Planned::replacement()];
    for name in
        ["reassignment.json", "rollback.json", "election.json", "rollout.json", "batches/0002.json"]
    {
        let [first, second] =
            plans.each_ref().map(|plan| fs::read(plan.path("plan").join(name)).unwrap());
        assert_eq!(first, second, "{name}");
    }
}

#[test]
fn the_rollback_leaves_out_lists_that_name_a_dead_broker() {
    let mut cluster = cluster();
    cluster["brokers"][1]["state"] = json!("fenced");
    cluster["partitions"][1]["leader"] = json!(3);
    cluster["partitions"][1]["isr"] = json!([3]);
    let planned = Planned::new(cluster, &["--remove-broker=2,3"]);
    let restorable = json!([{"topic": "orders", "partition": 0, "replicas": [3, 1]}]);
    assert_eq!(planned.read("plan/rollback.json")["partitions"], restorable);
    assert_eq!(planned.status()["state"], "not_started");
}

#[test]
fn a_preferred_leader_that_is_not_leading_is_elected() {
    let mut cluster = cluster();
    cluster["partitions"][1]["leader"] = json!(3);
    let planned = Planned::new(cluster, &["--leaders-only"]);
    assert!(!planned.path("plan/reassignment.json").exists());
    assert_eq!(
        planned.read("plan/election.json")["partitions"],
        json!([{"topic": "orders", "partition": 1}])
    );
    assert_eq!(planned.status()["elections_left"], 1);
}

#[test]
fn a_damaged_bundle_is_refused() {
    let edits = [
        ("batches/0001.json", "[4,1]", "[4,2]", "0001.json was edited"),
        ("batches/0001.json", "]}\n]}", "", "cannot read"),
        ("reassignment.json", "[4,1]", "[1,4]", "do not add up"),
        ("rollback.json", "[3,1]", "[9,1]", "rollback.json was edited"),
        ("reassignment.json", "orders", "ordres", "which reassignment.json lacks"),
        ("rollout.json", r#"_sec": 10000000,"#, r#"_sec": 0,"#, "rollout.json was edited"),
        ("rollout.json", r#""batches": 2"#, r#""batches": 3"#, "0003.json"),
        ("rollout.json", r#""version": 1"#, r#""version": 2"#, "has version 2"),
    ];
    for (name, old, new, complaint) in edits {
        let planned = Planned::replacement();
        let path = planned.path("plan").join(name);
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
        let output = planned.rackplan(&["status", "cluster.json", "--plan=plan"]);
        assert_eq!(output.status.code(), Some(1), "{name}");
        assert!(text(&output.stderr).contains(complaint), "{}", text(&output.stderr));
    }
}

#[test]
fn a_throttle_of_zero_is_a_usage_error() {
    let output = Planned::replacement().rackplan(&["plan", "cluster.json", "--throttle=0"]);
    assert_eq!(output.status.code(), Some(2));
}

#[test]
fn the_record_has_each_risks_kind_and_says_who_chose_the_rate() {
    let record =
        |flag| Planned::new(cluster(), &["--replace-broker=3=4", flag]).read("plan/rollout.json");
    assert_eq!(record("--batch-time=1s")["throttle_given"], false);
    assert_eq!(record("--deadline=1h")["throttle_given"], true);
    let too_fast = record("--throttle=900MB/s");
    assert_eq!(too_fast["throttle_given"], true);
    assert_eq!(too_fast["ceiling_bytes_per_sec"], 100_000_000);
    assert_eq!(too_fast["throttle_risk_kinds"], json!(["throttle-too-high"]));
    assert_eq!(too_fast["risks"], json!([]));
}
