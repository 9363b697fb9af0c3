//! What `check` blames on a bad day, and the next step that it gives.

use serde_json::{Value, json};

use crate::support::*;

const MB: u64 = 1_000_000;

/// Six brokers of 1 TB in three racks, each with 300 GB of `orders`.
fn calm() -> Value {
    let lists: [&[u32]; 6] =
        [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2], &[4, 5, 6], &[5, 6, 4], &[6, 4, 5]];
    let mut cluster = cluster(&["a", "b", "c"].repeat(2), &lists);
    for (field, value) in
        [("size_bytes", 100 * GB), ("write_bytes_per_sec", MB), ("read_bytes_per_sec", MB)]
    {
        cluster = with(cluster, "partitions", field, value);
    }
    with(cluster, "brokers", "capacity_bytes", 1000 * GB)
}

/// Adds partitions of a topic `logs` to broker 1 alone, which write 10 MB/s between them.
fn with_logs(partitions: u64, gigabytes: u64, settings: Value) -> Value {
    let mut cluster = calm();
    cluster["partitions"].as_array_mut().unwrap().extend((0..partitions).map(|number| {
        json!({
            "topic": "logs", "partition": number, "replicas": [1], "read_bytes_per_sec": 0,
            "size_bytes": gigabytes * GB / partitions, "write_bytes_per_sec": 10 * MB / partitions,
        })
    }));
    cluster["topics"] = json!([settings]);
    cluster["topics"][0]["topic"] = json!("logs");
    cluster
}

fn findings(cluster: &Value) -> Value {
    Desk::new(cluster).json("check cluster.json")["findings"].take()
}

/// Runs the command that the report ends with.
#[track_caller]
fn follow(desk: &Desk, expected: &str) -> String {
    let summary = desk.summary("check cluster.json");
    let next = summary.lines().last().unwrap().trim().strip_prefix("rackplan ").unwrap();
    assert_eq!(next, expected);
    desk.text(next)
}

#[test]
fn a_full_disk_comes_with_its_topics_its_time_and_a_plan_that_relieves_it() {
    let cluster = with_logs(10, 661, json!({}));
    let first = &findings(&cluster)[0];
    assert_eq!(first["topics"], json!(["logs", "orders"]));
    let message = first["message"].as_str().unwrap();
    assert_says(message, &["logs 661.0 GB (68.8%)", "full in about 50 min, unless retention"]);
    let plan = follow(&Desk::new(&cluster), "plan cluster.json --repair");
    assert_says(&plan, &["No disk is above the limit after about"]);
}

#[test]
fn a_disk_that_no_move_can_relieve_gets_the_remedy_that_works() {
    let desk = Desk::new(&with(calm(), "partitions", "size_bytes", 320 * GB));
    assert_says(&desk.text("check cluster.json"), &["Moving replicas cannot mend that"]);
    assert_says(&follow(&desk, "capacity cluster.json"), &["Add 3 brokers"]);
}

#[test]
fn a_disk_with_room_is_critical_only_if_its_retention_lets_it_fill() {
    let first = |settings| findings(&with_logs(10, 100, settings))[0].take();
    let filling = first(json!({"retention_ms": -1}));
    assert_eq!([&filling["kind"], &filling["severity"]], ["filling_disk", "critical"]);
    assert_says(&filling.to_string(), &["broker 1 will be full in about 16 h 40 min", "logs"]);
    for settings in [
        json!({}),
        json!({"retention_ms": 10 * 3_600_000}),
        json!({"retention_ms": -1, "retention_bytes": 20 * GB}),
        json!({"retention_ms": -1, "compacted": true}),
    ] {
        assert_eq!(first(settings.clone())["severity"], "warning", "{settings}");
    }
}

#[test]
fn a_filling_disk_stays_critical_past_the_limit_beside_a_compacted_topic() {
    for gigabytes in [540, 570] {
        let mut cluster = with_logs(10, gigabytes, json!({"retention_ms": -1}));
        let orders = json!({"topic": "orders", "retention_ms": -1, "compacted": true});
        cluster["topics"].as_array_mut().unwrap().push(orders);
        let first = &findings(&cluster)[0];
        assert_eq!([&first["kind"], &first["severity"]], ["filling_disk", "critical"]);
    }
}

#[test]
fn retention_is_read_from_kafkas_tools() {
    let desk = Desk::new(&calm());
    let settings =
        "cleanup.policy=delete,compact,delete.retention.ms=5,retention.ms=-1,retention.bytes=7";
    let header = format!("Topic: t\tPartitionCount: 1\tReplicationFactor: 1\tConfigs: {settings}");
    desk.write(
        "topics.txt",
        header + "\n\tTopic: t\tPartition: 0\tLeader: 1\tReplicas: 1\tIsr: 1\n",
    );
    let snapshot: Value = serde_json::from_str(&desk.summary("snapshot topics.txt")).unwrap();
    let expected =
        json!({"topic": "t", "retention_ms": -1, "retention_bytes": 7, "compacted": true});
    assert_eq!(snapshot["topics"][0], expected);
}

#[test]
fn a_partition_too_large_for_any_broker_is_named() {
    let found = findings(&with_logs(1, 1, json!({})));
    assert_eq!(kinds(&found).iter().filter(|&&kind| kind == "oversized_partition").count(), 1);
    assert_says(
        &found.to_string(),
        &["logs-0 alone has 10.0 MB/s of leader traffic", "more partitions"],
    );
}

#[test]
fn with_a_rack_down_the_figures_are_those_of_the_survivors() {
    let mut cluster = calm();
    [0, 3].iter().for_each(|&at| cluster["brokers"][at]["state"] = json!("down"));
    let desk = Desk::new(&cluster);
    let report = desk.json("check cluster.json");
    let each = |load: &str| [0, 1, 2].map(|at| report["now"]["brokers"][at][load]["value"].clone());
    // A leader sends each write to one consumer and to the one follower that is left.
    assert_eq!([each("leaders"), each("egress")], [[0, 2, 1], [0, 4 * MB, 2 * MB]]);
    let skews = ["disk_skew", "replica_skew", "ingress_skew"];
    assert!(!kinds(&report["findings"]).iter().any(|kind| skews.contains(kind)));
    assert_eq!(report["advice"], json!([]));
    follow(&desk, "plan cluster.json --leaders-only");
}

#[test]
fn surplus_replicas_are_found_and_the_remedy_removes_them() {
    let desk = Desk::new(&cluster(&["a", "b", "c"], &[&[1, 2], &[2, 3], &[3, 1, 2]]));
    let remedy = "plan --topics='orders' --replication-factor 2";
    assert_says(
        &desk.text("check cluster.json"),
        &["1 partition has another RF", "orders-2", remedy],
    );
    let plan = desk.json(&format!("{} cluster.json", remedy.replace('\'', "")));
    assert_eq!(plan["changes"]["partitions"], 1);
}
