//! What the files and commands give an operator who runs them with Kafka's tools.

use std::fs;

use serde_json::{Value, json};

use crate::{Planned, cluster};

/// Broker 1 leads twelve coordinators and twelve other partitions, all followed by broker 3.
fn with_coordinators() -> Value {
    let mut cluster = cluster();
    let topic = |topic| {
        (0..12).map(move |number| json!({"topic": topic, "partition": number, "replicas": [1, 3]}))
    };
    cluster["partitions"] = topic("__consumer_offsets").chain(topic("orders")).collect();
    cluster
}

/// For each file of a folder in the bundle: how many coordinators it has.
fn coordinators_in(planned: &Planned, folder: &str) -> Vec<usize> {
    let files = fs::read_dir(planned.path("plan").join(folder)).unwrap().count();
    let count = |number| {
        let file = planned.read(&format!("plan/{folder}/{number:04}.json"));
        let entries = file["partitions"].as_array().unwrap();
        entries.iter().filter(|entry| entry["topic"] == "__consumer_offsets").count()
    };
    (1..=files).map(count).collect()
}

#[test]
fn coordinators_are_counted_and_no_file_moves_more_than_five() {
    for request in ["--demote-broker=1", "--replace-broker=1=2 --batch-size=100", "--drop-broker=1"]
    {
        let planned = Planned::new(with_coordinators(), &request.split(' ').collect::<Vec<_>>());
        assert_eq!(coordinators_in(&planned, "batches"), [5, 5, 2], "{request}");
        assert_eq!(coordinators_in(&planned, "elections"), [5, 5, 2], "{request}");
        let report = planned.read("plan/report.json");
        assert_eq!(report["changes"]["leader_changes"], 24);
        assert_eq!(report["changes"]["coordinator_leader_changes"], 12);
        assert_eq!(report["coordinator_elections"], 12);
        assert!(report["throttle"]["commands"].to_string().contains("elections/0001.json"));
        let page = fs::read_to_string(planned.path("plan/report.md")).unwrap();
        assert!(page.contains("12 coordinators of consumer groups"), "{page}");
    }
}

#[test]
fn a_coordinator_topics_rf_changes_only_when_a_pattern_selects_it() {
    let lengths = |request: &str| {
        let planned = Planned::new(with_coordinators(), &request.split(' ').collect::<Vec<_>>());
        let plan = planned.read("plan/reassignment.json");
        ["__consumer_offsets", "orders"].map(|topic| {
            let first = plan["partitions"].as_array().unwrap().iter().find(|e| e["topic"] == topic);
            first.map(|entry| entry["replicas"].as_array().unwrap().len())
        })
    };
    assert_eq!(lengths("--replication-factor=1"), [None, Some(1)]);
    assert_eq!(lengths("--replication-factor=3 --exclude-topics=other"), [None, Some(3)]);
    assert_eq!(lengths("--replication-factor=3 --topics=__.*"), [Some(3), None]);
}

#[test]
fn lists_that_name_a_dead_broker_have_their_own_batch_which_says_how_to_run_it() {
    let mut cluster = cluster();
    cluster["brokers"][3]["state"] = json!("down");
    cluster["partitions"] = json!([
        {"topic": "orders", "partition": 0, "replicas": [1, 4, 3]},
        {"topic": "orders", "partition": 1, "replicas": [1, 2, 3]},
    ]);
    let planned = Planned::new(cluster, &["--demote-broker=1"]);
    let [first, second] = [1, 2].map(|n| planned.read(&format!("plan/batches/000{n}.json")));
    assert_eq!((&first["note"], &first["partitions"][0]["partition"]), (&Value::Null, &json!(1)));
    assert_eq!(second["partitions"][0]["replicas"], json!([3, 4, 1]));
    assert!(second["note"].as_str().unwrap().contains("rackplan apply"));
    let commands = planned.read("plan/report.json")["throttle"]["commands"].to_string();
    assert!(commands.contains("Kafka's tool cannot run batch 2"), "{commands}");
    assert_eq!(planned.status()["state"], "not_started");
}
