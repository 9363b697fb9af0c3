//! What the input does not show is a risk, and never passes for fine.

use serde_json::{Value, json};

use crate::support::*;

const DRAIN: &str = "plan cluster.json --remove-broker 3";

/// Draining broker 3 copies `orders-0` to broker 4.
fn bare() -> Value {
    cluster(&["a", "b", "c", "c"], &[&[1, 2, 3], &[2, 1, 4]])
}

fn sized() -> Value {
    with(bare(), "partitions", "size_bytes", GB)
}

/// The message of the plan's risk of this kind, or nothing.
fn risk(cluster: &Value, line: &str, kind: &str) -> String {
    let report = Desk::new(cluster).json(line);
    let found = report["risks"].as_array().unwrap().iter().find(|risk| risk["kind"] == kind);
    found.map_or(String::new(), |risk| risk["message"].as_str().unwrap().into())
}

#[test]
fn a_copy_to_a_disk_that_was_not_checked_is_a_risk_with_a_way_out() {
    let says =
        |cluster: &Value, flags: &str| risk(cluster, &format!("{DRAIN} {flags}"), "unchecked_disk");
    assert_says(&says(&bare(), "--capacity 1TB"), &["broker 4", "kafka-log-dirs"]);
    assert_says(&says(&sized(), ""), &["disk size of broker 4", "--capacity"]);
    assert_eq!(says(&sized(), "--capacity 1TB"), "");

    let mut one_size = bare();
    one_size["partitions"][1]["size_bytes"] = json!(GB);
    assert_says(&says(&one_size, "--capacity 1TB"), &["is a guess: orders-0"]);

    let mut other_size = bare();
    other_size["partitions"][0]["size_bytes"] = json!(GB);
    assert_says(&says(&other_size, "--capacity 1TB"), &["on broker 4 are of unknown size"]);

    let mut unread = sized();
    unread["brokers"][0]["log_dirs"] = json!([{"path": "/d"}]);
    assert_says(&says(&unread, "--capacity 1TB"), &["disks of broker 4 were not read"]);
    assert_eq!(says(&unread, "--capacity 1TB --add-broker 5=c --only-to 5"), "");
    unread["brokers"][3]["log_dirs"] = json!([{"path": "/d"}, {"path": "/e"}]);
    assert_eq!(says(&unread, "--capacity 1TB"), "");
    for (flags, broker) in [("", "On broker 4,"), ("--add-broker 5=c --only-to 5", "On broker 5,")]
    {
        assert_says(&risk(&unread, &format!("{DRAIN} {flags}"), "unchosen_log_dir"), &[broker]);
    }
}

/// Broker 1 has two log directories of unknown size, and a busy 40 GB log in the first.
fn two_volumes() -> Value {
    let mut cluster = cluster(&["a"], &[&[1]]);
    cluster["brokers"][0]["log_dirs"] = json!([{"path": "/d0"}, {"path": "/d1"}]);
    let partition = &mut cluster["partitions"][0];
    (partition["size_bytes"], partition["log_dirs"]) = (json!(40 * GB), json!(["/d0"]));
    partition["write_bytes_per_sec"] = json!(10_000_000);
    cluster
}

#[test]
fn a_copy_to_a_volume_whose_size_is_a_guess_is_a_risk() {
    let empty = "plan cluster.json --remove-log-dir 1:/d0 --capacity 200GB";
    assert_says(&risk(&two_volumes(), empty, "unchecked_disk"), &["--log-dir-capacity"]);
    let given = format!("{empty} --log-dir-capacity /d1=100GB");
    assert_eq!(risk(&two_volumes(), &given, "unchecked_disk"), "");
}

#[test]
fn the_gate_counts_a_logs_growth_while_it_changes_directory() {
    let desk = Desk::new(&two_volumes());
    let mut plan = reassignment(&[&[1]]);
    plan["partitions"][0]["log_dirs"] = json!(["/d1"]);
    desk.write("plan.json", plan);
    let report = desk.json("compare cluster.json --plan plan.json --capacity 200GB");
    let dirs = &report["plans"][0]["disk"]["log_dirs"];
    assert_eq!([&dirs[0]["peak_fill"], &dirs[1]["peak_fill"]], [0.5, 0.5]);
}

#[test]
fn only_the_disks_that_are_written_to_need_be_known() {
    let mut cluster = sized();
    cluster["brokers"][3]["capacity_bytes"] = json!(100 * GB);
    assert_eq!(risk(&cluster, DRAIN, "unchecked_disk"), "");
    assert_eq!(risk(&bare(), "plan cluster.json --demote-broker 1", "unchecked_disk"), "");
}

#[test]
fn a_risks_kind_reaches_the_report_the_next_command_and_the_bundle() {
    let desk = Desk::new(&bare());
    let text = desk.text(&format!("{DRAIN} --out out"));
    assert_says(&text, &["--capacity. (unchecked-disk)", "--accept-risk=unchecked-disk"]);
    let record: Value = serde_json::from_str(&desk.read("out/rollout.json")).unwrap();
    assert_eq!(record["risk_kinds"], json!(["unchecked-disk"]));
}

#[test]
fn lowering_the_rf_under_an_unknown_min_isr_is_a_risk_of_its_own() {
    let lower = "plan cluster.json --replication-factor 2";
    assert_says(&risk(&bare(), lower, "unknown_min_isr"), &["unknown for orders"]);
    assert_ne!(risk(&bare(), &format!("{lower} --assume-min-isr 3"), "unknown_min_isr"), "");
    assert_eq!(risk(&bare(), &format!("{lower} --assume-min-isr 2"), "unknown_min_isr"), "");
    let mut known = bare();
    known["topics"] = json!([{"topic": "orders", "min_isr": 2}]);
    assert_eq!(risk(&known, lower, "unknown_min_isr"), "");
}

#[test]
fn changing_a_list_that_looks_like_a_move_under_way_is_a_risk() {
    let demote = "plan cluster.json --demote-broker 1";
    let mut cluster = bare();
    cluster["partitions"][0]["isr"] = json!([1, 2]);
    assert_eq!(risk(&cluster, demote, "unlisted_move"), "");
    cluster["partitions"][0]["replicas"] = json!([1, 2, 4, 3]);
    cluster["partitions"][0]["isr"] = json!([1, 2, 3]);
    assert_says(&risk(&cluster, demote, "unlisted_move"), &["orders-0", "--list"]);
}

#[test]
fn the_gate_passes_no_plan_that_it_could_not_check_or_that_does_harm() {
    let gate = |cluster: &Value, plan: &[&[u32]], flags: &str| {
        let desk = Desk::new(cluster);
        desk.write("plan.json", reassignment(plan));
        let ran = desk.run(&format!(
            "compare cluster.json --plan plan.json --exit-code --format json {flags}"
        ));
        let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
        (ran.code.unwrap(), kinds(&report["plans"][0]["findings"]).join(" "))
    };
    let (copy, reorder): (&[&[u32]], &[&[u32]]) = (&[&[1, 2, 4]], &[&[2, 1, 3], &[1, 2, 4]]);
    assert_eq!(gate(&bare(), copy, ""), (3, "unchecked_disk".into()));
    assert_eq!(gate(&bare(), copy, "--accept-risk unchecked-disk").0, 0);
    assert_eq!(gate(&bare(), copy, "--accept-risk rack-loss").0, 3);
    assert_eq!(gate(&with_room(bare()), copy, "--remove-broker 3"), (0, String::new()));
    assert_eq!(gate(&bare(), reorder, ""), (0, String::new()));
    for request in ["--remove-broker 3", "--demote-broker 2"] {
        assert_eq!(gate(&bare(), reorder, request), (3, "request_unmet".into()));
    }

    let mut down = bare();
    down["brokers"][2]["state"] = json!("down");
    assert_eq!(gate(&down, reorder, ""), (3, "broker_down".into()));
    let mut constrained = bare();
    constrained["topics"] = json!([{"topic": "orders", "constrained": true}]);
    let mut moving = bare();
    moving["partitions"][0]["adding_replicas"] = json!([3]);
    for cluster in [constrained, moving] {
        assert_eq!(gate(&cluster, reorder, ""), (3, "unsafe_change".into()));
    }
}

#[test]
fn the_gate_stops_a_file_that_moves_many_coordinators_together() {
    let offsets = |file| with(file, "partitions", "topic", "__consumer_offsets");
    let lists = [[&[1, 2][..]; 6], [&[2, 1][..]; 6]].concat();
    let desk = Desk::new(&offsets(cluster(&["a", "b"], &lists)));
    for (moved, code) in [(5, 0), (6, 3)] {
        let plan = [vec![&[2, 1][..]; 3], vec![&[1, 2][..]; moved]].concat();
        desk.write("plan.json", offsets(reassignment(&plan)));
        desk.run("compare cluster.json --plan plan.json --exit-code").exits(code);
    }
}
