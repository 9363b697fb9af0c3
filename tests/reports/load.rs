//! Disk and network load in `check`, `plan` and `compare`.

use serde_json::{Value, json};

use crate::support::*;

const MB: u64 = 1_000_000;

/// Broker 1 leads the partitions that are read, which have small messages too.
fn read_heavy() -> Value {
    let lists: [&[u32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
    let cluster = cluster(&["a", "b", "c"], &lists.repeat(4));
    let mut cluster = with(cluster, "partitions", "write_bytes_per_sec", MB / 4);
    cluster = with(cluster, "partitions", "read_bytes_per_sec", 0);
    cluster = with(cluster, "partitions", "messages_per_sec", 250);
    for led in cluster["partitions"].as_array_mut().unwrap().iter_mut().step_by(3) {
        (led["read_bytes_per_sec"], led["messages_per_sec"]) = (json!(30 * MB / 4), json!(1000));
    }
    cluster
}

fn by_broker(audit: &Value, load: &str) -> Vec<u64> {
    let brokers = audit["brokers"].as_array().unwrap();
    brokers.iter().map(|broker| broker[load]["value"].as_u64().unwrap()).collect()
}

#[test]
fn every_load_is_measured_and_judged() {
    let desk = Desk::new(&read_heavy());
    let report = desk.json("check cluster.json");
    assert_eq!(by_broker(&report["now"], "traffic"), [MB; 3]);
    assert_eq!(by_broker(&report["now"], "ingress"), [3 * MB; 3]);
    assert_eq!(by_broker(&report["now"], "egress"), [32 * MB, 2 * MB, 2 * MB]);
    assert_eq!(by_broker(&report["now"], "messages"), [4000, 1000, 1000]);
    assert_eq!(kinds(&report["findings"]), ["egress_skew", "messages_skew"]);
    assert_says(
        &desk.text("check cluster.json --bandwidth 40MB/s"),
        &["Uneven network out: broker 1 has 32.0 MB/s", "4.0k msg/s", "network out 80%"],
    );
}

#[test]
fn check_and_compare_take_the_flags_that_describe_load() {
    let desk = Desk::new(&read_heavy());
    let findings =
        |flags| kinds(&desk.json(&format!("check cluster.json {flags}"))["findings"]).join(" ");
    assert_eq!(findings("--follower-fetch"), "messages_skew");
    assert_eq!(findings("--load-tolerance 100%"), "egress_skew");

    desk.write("cluster.json", with(read_heavy(), "partitions", "read_bytes_per_sec", None::<u64>));
    desk.write("plan.json", reassignment(&[&[2, 1, 3]]));
    assert_eq!(desk.json("check cluster.json")["now"].get("egress"), Some(&Value::Null));
    let compared =
        desk.json("compare cluster.json --plan plan.json --fan-out 3 --bandwidth 20MB/s");
    let after = &compared["plans"][0]["after"];
    assert_eq!(by_broker(after, "egress"), [15 * MB / 4, 25 * MB / 4, 5 * MB]);
    assert_eq!(after["brokers"][1]["egress"]["utilisation"], 0.3125);
    for command in ["check", "plan", "compare --plan plan.json"] {
        for bad in ["-1", "NaN", "inf", "1,5"] {
            desk.run(&format!("{command} --fan-out={bad} cluster.json")).exits(2);
        }
    }
}

#[test]
fn a_brokers_disk_use_is_the_sum_of_its_own_copies() {
    let mut cluster =
        with(cluster(&["a", "b", "b"], &[&[1, 2]]), "partitions", "size_bytes", 800 * GB);
    cluster["partitions"][0]["replica_bytes"] = json!([800 * GB, 200 * GB]);
    let desk = Desk::new(&cluster);
    assert_eq!(by_broker(&desk.json("check cluster.json")["now"], "disk"), [800 * GB, 200 * GB, 0]);
    assert_says(
        &desk.text("check cluster.json --capacity 900GB"),
        &["above 85% on broker 1 (88.9%)."],
    );

    desk.write("plan.json", reassignment(&[&[1, 3]]));
    let plan = &desk.json("compare cluster.json --plan plan.json")["plans"][0];
    let peaks = plan["disk"]["peaks"].as_array().unwrap().iter().map(|peak| &peak["bytes"]);
    assert_eq!(peaks.collect::<Vec<_>>(), [800 * GB, 200 * GB, 800 * GB]);
}

#[test]
fn a_larger_disk_may_hold_more_without_being_overloaded() {
    let cluster = cluster(&["a"; 4], &[&[1], &[2], &[3], &[4], &[2]]);
    let mut cluster = with(cluster, "partitions", "size_bytes", 10 * GB);
    cluster["partitions"][0]["size_bytes"] = json!(100 * GB);
    let findings = |first: u64| {
        let mut cluster = with(cluster.clone(), "brokers", "capacity_bytes", 1000 * GB);
        cluster["brokers"][0]["capacity_bytes"] = json!(first * GB);
        let desk = Desk::new(&cluster);
        desk.write("plan.json", reassignment(&[&[1], &[1]]));
        kinds(&desk.json("compare cluster.json --plan plan.json")["plans"][0]["findings"]).join(" ")
    };
    assert_eq!([findings(1000), findings(8000)], ["overloaded_broker", ""]);
}

#[test]
fn a_disk_above_the_limit_is_shown_before_and_after() {
    let cluster = with(cluster(&["a", "a"], &[&[1], &[1]]), "partitions", "size_bytes", 44 * GB);
    let text = Desk::new(&cluster).text("plan cluster.json --capacity 100GB");
    assert_says(
        &text,
        &["Above the limit today: broker 1 88% → 44%", "above the fill limit 3.0 GB 0 B"],
    );
}

#[test]
fn each_report_says_where_rates_came_from_and_what_they_cover() {
    let mut cluster = with(read_heavy(), "partitions", "size_bytes", GB);
    cluster["partitions"][2]["size_bytes"] = json!(2 * GB);
    cluster["partitions"][1]["write_bytes_per_sec"] = Value::Null;
    cluster["rates"] = json!({"source": "sample", "window_seconds": 60});
    let desk = Desk::new(&cluster);
    desk.write("plan.json", reassignment(&[&[2, 1, 3]]));
    for command in
        ["check cluster.json", "plan cluster.json", "compare cluster.json --plan plan.json"]
    {
        assert_says(&desk.text(command), &["From a sample of 1m. They cover 92.3% of the bytes"]);
        let coverage = desk.json(command)["cluster"]["rates"]["coverage"].as_f64().unwrap();
        assert!((coverage - 12.0 / 13.0).abs() < 1e-9, "{coverage}");
    }
}
