//! How severe each finding is, and what follows from that.

use serde_json::{Value, json};

use crate::support::*;

/// Six brokers in three racks, each with three replicas of 10 GB on a disk of 100 GB.
fn healthy() -> Value {
    let lists: [&[u32]; 6] =
        [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2], &[4, 5, 6], &[5, 6, 4], &[6, 4, 5]];
    let sized =
        with(cluster(&["a", "b", "c", "a", "b", "c"], &lists), "partitions", "size_bytes", 10 * GB);
    with(sized, "brokers", "capacity_bytes", 100 * GB)
}

fn with_fenced(ids: &[usize]) -> Value {
    let mut cluster = healthy();
    ids.iter().for_each(|id| cluster["brokers"][id - 1]["state"] = json!("fenced"));
    cluster
}

/// Each finding's kind and severity, in the report's order.
fn graded(findings: &Value) -> Vec<String> {
    let grade = |own: &Value| format!("{} {}", own["kind"], own["severity"]).replace('"', "");
    findings.as_array().unwrap().iter().map(grade).collect()
}

fn checked(cluster: &Value, flags: &str) -> Vec<String> {
    graded(&Desk::new(cluster).json(&format!("check cluster.json {flags}"))["findings"])
}

#[test]
fn a_rack_down_is_critical_and_one_of_its_two_brokers_is_not() {
    assert_eq!(
        checked(&with_fenced(&[3]), "")[..2],
        ["broker_down warning", "under_replicated warning"]
    );
    let rack_down = with_fenced(&[3, 6]);
    assert_eq!(checked(&rack_down, "")[..2], ["broker_down critical", "under_replicated warning"]);
    let text = Desk::new(&rack_down).text("check cluster.json");
    assert_says(
        &text,
        &["(1 critical).", "CRITICAL Brokers 3, 6 are down", "No broker is running in rack c"],
    );
}

#[test]
fn a_down_broker_of_unknown_rack_may_be_a_rack_down() {
    let mut unlisted = healthy();
    unlisted["brokers"].as_array_mut().unwrap().pop();
    assert_eq!(checked(&unlisted, "")[0], "broker_down critical");
    assert_eq!(checked(&unlisted, "--racks 6=c")[0], "broker_down warning");
}

#[test]
fn stopped_writes_and_a_last_copy_are_critical() {
    assert_eq!(checked(&with_fenced(&[1, 2, 3]), "")[0], "offline critical");
    assert_eq!(checked(&with_fenced(&[3]), "--assume-min-isr 3")[0], "under_replicated critical");
    assert_eq!(
        checked(&with_fenced(&[2, 3]), "--assume-min-isr 1")[0],
        "under_replicated critical"
    );
}

#[test]
fn a_disk_above_ninety_percent_is_critical_and_comes_first() {
    let filled = |gigabytes: u64| {
        let cluster = with(with_fenced(&[3]), "partitions", "size_bytes", gigabytes * GB);
        checked(&cluster, "")
    };
    assert_eq!(filled(31)[..2], ["overfull_disk critical", "broker_down warning"]);
    assert_eq!(filled(30)[2], "overfull_disk warning");

    let full = Desk::new(&with(healthy(), "partitions", "size_bytes", 31 * GB));
    let report = full.json("capacity cluster.json --survive none");
    assert_eq!(graded(&report["findings"])[0], "over_limit critical");
}

#[test]
fn a_plan_that_ends_too_full_and_peaks_far_higher_has_both_findings() {
    let mut cluster =
        with(cluster(&["a", "a"], &[&[1], &[2]]), "brokers", "capacity_bytes", 100 * GB);
    cluster["partitions"][0]["size_bytes"] = json!(10 * GB);
    cluster["partitions"][1]["size_bytes"] = json!(87 * GB);
    let desk = Desk::new(&cluster);
    desk.write("plan.json", reassignment(&[&[2], &[1]]));
    let findings = &desk.json("compare cluster.json --plan plan.json")["plans"][0]["findings"];
    assert_eq!(graded(findings)[0], "overfull_disk critical");
    assert_says(&findings.to_string(), &["(97%)", "Disk use ends above 85% on broker 1 (87%)"]);
}

#[test]
fn fail_on_exits_3_from_that_severity_up() {
    // Broker 1 leads 7 partitions against a share of 10, and the others are within 20%.
    let lists =
        [[&[1u32][..]; 7].as_slice(), &[&[2][..]; 11], &[&[3][..]; 11], &[&[4][..]; 11]].concat();
    let underused = cluster(&[""; 4], &lists);
    assert_eq!(checked(&underused, "--tolerance 20%"), ["leader_skew info", "replica_skew info"]);
    assert_eq!(checked(&underused, "--tolerance 5%")[0], "leader_skew warning");

    for (cluster, codes) in [
        (healthy(), [0, 0, 0]),
        (underused, [3, 0, 0]),
        (with_fenced(&[3]), [3, 3, 0]),
        (with_fenced(&[3, 6]), [3, 3, 3]),
    ] {
        let desk = Desk::new(&cluster);
        let check = |flags: &str| desk.run(&format!("check cluster.json --tolerance 20% {flags}"));
        for (severity, code) in ["info", "warning", "critical"].into_iter().zip(codes) {
            check(&format!("--fail-on {severity}")).exits(code);
        }
        check("--exit-code").exits(codes[0]);
        check("--exit-code --fail-on critical").exits(codes[2]);
        assert_says(&check("--fail-on fatal").exits(2).stderr, &["info, warning or critical"]);
    }
}

/// Broker 1 is 95% full, until orders-0 has moved from it to broker 4.
fn being_relieved(mut cluster: Value) -> Value {
    cluster["brokers"][3]["capacity_bytes"] = json!(1000 * GB);
    cluster["partitions"][0] = json!({"topic": "orders", "partition": 0, "replicas": [4, 1],
        "adding_replicas": [4], "removing_replicas": [1], "size_bytes": 75 * GB});
    cluster
}

#[test]
fn a_disk_stays_critical_until_the_move_off_it_has_ended() {
    let desk = Desk::new(&being_relieved(healthy()));
    let said = flat(&desk.run("check cluster.json --fail-on critical").exits(3).stdout);
    assert_says(
        &said,
        &["on broker 1 (95%) until the moves under way", "rackplan status cluster.json"],
    );
    assert_says(&desk.text("check cluster.json"), &["The peak is 95% full, on broker 1"]);

    let stuck = Desk::new(&being_relieved(with_fenced(&[4])));
    for command in ["check", "plan"] {
        let report = stuck.run(&format!("{command} cluster.json --format json"));
        assert_says(&report.stdout, &["cannot end until it is back: 1 partition (orders-0)"]);
    }
}

#[test]
fn with_a_broker_down_the_next_command_relieves_a_full_disk_too() {
    let mut cluster = with_fenced(&[3]);
    cluster["partitions"][3]["size_bytes"] = json!(75 * GB);
    cluster["brokers"][0]["capacity_bytes"] = json!(1000 * GB);
    assert_says(
        &Desk::new(&cluster).summary("check cluster.json"),
        &["rackplan plan cluster.json --repair"],
    );
}

#[test]
fn the_fullest_log_directory_may_be_one_whose_sibling_has_failed() {
    let mut cluster =
        with(cluster(&["a", "b"], &[&[1], &[2]]), "partitions", "size_bytes", 30 * GB);
    let dir = |path, size: u64| json!({"path": path, "total_bytes": size * GB});
    cluster["brokers"][0]["log_dirs"] = json!([dir("/a", 40), {"path": "/b", "failed": true}]);
    cluster["brokers"][1]["log_dirs"] = json!([dir("/a", 100), dir("/b", 200)]);
    (0..2).for_each(|at| cluster["partitions"][at]["log_dirs"] = json!(["/a"]));
    assert_says(
        &Desk::new(&cluster).text("check cluster.json"),
        &["fullest log directory is 1:/a, at 75%"],
    );
}
