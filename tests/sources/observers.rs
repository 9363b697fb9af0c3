//! Confluent Server's observers, which stay out of the ISR by design.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{assert_refused, read, run};

const RACKS: &str = "--racks 1=west,2=west,3=west,4=east,5=east,6=east";
const HEALTHY: &str = "Isr: 1,4,2,5\tOffline: \tObservers: 3,6";
const VERSION_2: &str = r#""version":2"#;

/// One partition with min ISR 3, and with two replicas and an observer in each rack.
fn describe(policy: &str, state: &str) -> String {
    let each = |n| ["west", "east"].map(|rack| json!({"count": n, "constraints": {"rack": rack}}));
    format!(
        "Topic: t\tPartitionCount: 1\tReplicationFactor: 6\tConfigs: \
         confluent.placement.constraints={{{policy},\"replicas\":{},\"observers\":{}}},\
         min.insync.replicas=3\n\
         \tTopic: t\tPartition: 0\tLeader: 1\tReplicas: 1,4,2,5,3,6\t{state}\n",
        json!(each(2)),
        json!(each(1))
    )
}

fn check(input: &str, racks: &str) -> Value {
    run(&format!("check in {racks} --format json"), &[("in", input)]).snapshot()
}

fn has(report: &Value, kind: &str) -> bool {
    report["findings"].as_array().unwrap().iter().any(|finding| finding["kind"] == kind)
}

/// What becomes of the partition without east, and without west.
fn after_rack_losses(report: &Value) -> String {
    let state = |loss: &Value| {
        ["offline", "below_min_isr", "writable"].into_iter().find(|&s| loss[s] == 1).unwrap()
    };
    report["now"]["losses"]["racks"].as_array().unwrap().iter().map(state).join(" ")
}

#[test]
fn healthy_observers_are_no_finding_and_hold_up_no_plan() {
    // Apache's tools and a live reading do not name the observers.
    for state in [HEALTHY, "Isr: 1,4,2,5"] {
        let input = describe(VERSION_2, state);
        let saved = read(&input);
        assert_eq!(saved["partitions"][0]["observers"], json!([3, 6]));
        assert_eq!(saved["topics"][0]["min_isr"], 3);
        for input in [&input, &saved.to_string()] {
            let report = check(input, RACKS);
            assert!(!has(&report, "under_replicated") && !has(&report, "rack_loss"), "{report}");
        }
        let plain = "Topic: u\tPartitionCount: 1\n\
                     \tTopic: u\tPartition: 0\tLeader: 1\tReplicas: 1,2\tIsr: 1,2";
        let plan = run(&format!("plan in {RACKS} --format json"), &[("in", &(input + plain))]);
        assert_eq!(plan.snapshot()["changes"]["partitions"], 1);
        assert!(!plan.stdout.contains("out of sync"), "{}", plan.stderr);
    }
}

#[test]
fn a_replica_that_lags_is_found_even_if_an_observer_stands_in() {
    for isr in ["1,4,2", "1,4,3"] {
        let input = describe(VERSION_2, &HEALTHY.replace("1,4,2,5", isr));
        let report = check(&input, RACKS);
        assert!(has(&report, "under_replicated"));
        assert_eq!(report["now"]["losses"]["nothing"]["writable"], 1);
    }
    let report = check(&describe(VERSION_2, &HEALTHY.replace("1,4,2,5", "1,4")), RACKS);
    assert_eq!(report["now"]["losses"]["nothing"]["below_min_isr"], 1);
    assert_eq!(after_rack_losses(&report), "below_min_isr below_min_isr");
}

#[test]
fn observers_make_up_min_isr_only_if_the_policy_promotes_them() {
    let policy = |name| format!(r#"{VERSION_2},"observerPromotionPolicy":"{name}""#);
    for (policy, state) in [
        (VERSION_2.into(), "writable"),
        (policy("under-min-isr"), "writable"),
        (policy("under-replicated"), "writable"),
        (policy("leader-is-observer"), "below_min_isr"),
        (r#""version":1"#.into(), "below_min_isr"),
    ] {
        let report = check(&describe(&policy, HEALTHY), RACKS);
        assert_eq!(after_rack_losses(&report), format!("{state} {state}"), "{policy}");
    }
    // Both observers are lost with the west.
    let report = check(&describe(VERSION_2, HEALTHY), &RACKS.replace("6=east", "6=west"));
    assert_eq!(after_rack_losses(&report), "writable below_min_isr");
}

#[test]
fn observers_alone_neither_take_over_nor_delay_a_write() {
    let racks = "--racks 1=west,2=west,4=west,5=west,3=east,6=east";
    let report = check(&describe(VERSION_2, HEALTHY), racks);
    assert_eq!(after_rack_losses(&report), "writable offline");
    let links = &report["now"]["links"];
    assert_eq!((&links["crossing"], &links["waiting_partitions"]), (&json!(2), &json!(0)));
}

#[test]
fn an_observer_must_be_a_replica() {
    let input = describe(VERSION_2, &HEALTHY.replace("3,6", "3,7"));
    assert_refused(input, &["broker 7 in its observers"]);
}
