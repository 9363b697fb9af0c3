//! From Kafka's own output to a plan that Kafka's own tools execute.

use std::{collections::BTreeSet, fs};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::{ANY_DISK, Kafka, Run, rackplan, wait_until};

fn reassign(kafka: &Kafka, file: &str, throttle: &str) {
    let tool = || {
        let mut tool = kafka.tool("kafka-reassign-partitions");
        tool.args(["--reassignment-json-file", file]);
        tool
    };
    tool().args(["--execute", "--throttle", throttle]).success();
    wait_until("the moves end", || tool().arg("--verify").success().contains("Clearing"));
    kafka.await_lists_of(file);
}

#[test]
fn kafka_executes_a_plan_and_rolls_it_back() {
    let kafka = Kafka::start(&["a", "a", "b", "b"]);
    // Broker 1 leads nearly everything, broker 4 is empty, and half the partitions are in one rack.
    kafka.create_topic("orders", &[&[1, 2], &[1, 2], &[1, 3], &[1, 2], &[1, 3], &[2, 1]], &[]);
    kafka.create_topic("audit", &[&[1, 2, 3], &[1, 3, 2]], &[("min.insync.replicas", "2")]);
    let mut records = kafka.fill("orders", 300);
    records.extend(kafka.fill("audit", 100));
    let before = kafka.assignment();

    let report =
        kafka.rackplan("plan").args(ANY_DISK).args(["--out", "plan", "--format", "json"]).success();
    let report: Value = serde_json::from_str(&report).unwrap();

    let saved = [
        ("topics.txt", kafka.tool("kafka-topics").arg("--describe").success()),
        ("brokers.txt", kafka.tool("kafka-broker-api-versions").success()),
        ("log-dirs.txt", kafka.tool("kafka-log-dirs").arg("--describe").success()),
    ];
    let mut from_files = rackplan();
    from_files.current_dir(kafka.dir()).args(["plan", "--format", "reassignment"]);
    for (name, output) in saved {
        fs::write(kafka.dir().join(name), output).unwrap();
        from_files.arg(name);
    }
    let from_live = fs::read_to_string(kafka.dir().join("plan/reassignment.json")).unwrap();
    assert_eq!(from_files.success(), from_live);

    let throttle = report["throttle"]["throttle_bytes_per_sec"].as_u64().unwrap().to_string();
    reassign(&kafka, "plan/reassignment.json", &throttle);
    let mut election = kafka.tool("kafka-leader-election");
    election
        .args(["--election-type", "preferred", "--path-to-json-file", "plan/election.json"])
        .success();
    let after = kafka.await_preferred_leaders();

    let leaders = after.values().counts_by(|partition| partition.leader.unwrap());
    assert_eq!(leaders, [(1, 2), (2, 2), (3, 2), (4, 2)].into());
    for (name, partition) in &after {
        let racks: BTreeSet<_> = partition.replicas.iter().map(|&broker| broker > 2).collect();
        assert_eq!(racks.len(), 2, "{name} is on {:?}", partition.replicas);
    }
    assert_eq!(kafka.status("plan")["state"], "done");
    let again = kafka.rackplan("plan").args(ANY_DISK).args(["--format", "reassignment"]).success();
    assert_eq!(serde_json::from_str::<Value>(&again).unwrap()["partitions"], json!([]));
    kafka.assert_holds(&records);

    reassign(&kafka, "plan/rollback.json", &throttle);
    assert_eq!(kafka.assignment(), before);
    assert_eq!(kafka.status("plan")["state"], "not_started");
    kafka.assert_holds(&records);
}
