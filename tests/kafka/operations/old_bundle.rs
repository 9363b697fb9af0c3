//! A bundle from before `apply`, whose script drove Kafka's tools and was killed in its first batch.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{CRAWL, apply, assert_applied, await_nothing_of_ours, configure, plan};
use crate::harness::{Kafka, Run, wait_until};

pub fn finish_a_half_run_bundle(kafka: &mut Kafka) {
    kafka.create_topic("old", &[&[1][..]; 2], &[]);
    let records = kafka.fill("old", 3000);
    configure(
        kafka,
        "topics",
        "old",
        ["--add-config", "leader.replication.throttled.replicas=[1:1]"],
    );
    wait_until("it shows", || {
        kafka.throttle_settings().iter().any(|line| line.starts_with("topic old"))
    });
    let throttles = kafka.throttle_settings();
    plan(kafka, "old", &["--topics", "old", "--replace-broker", "1=3", "--batch-size", "1"]);
    make_it_old_and_half_run(kafka);

    let printed = apply(kafka, "old").args(["--accept-risk", "--throttle", "50MB/s"]).success();
    assert!(printed.starts_with("Done: "), "{printed}");
    assert_applied(kafka, "old");
    await_nothing_of_ours(kafka, &throttles);
    kafka.assert_holds(&records);
}

/// Does what that release did up to its first poll, and leaves its files.
fn make_it_old_and_half_run(kafka: &Kafka) {
    let bundle = kafka.dir().join("old");
    let released =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/released/0.1.0-d7622c8/bundle");
    let read = |folder: &Path| -> Value {
        serde_json::from_slice(&fs::read(folder.join("rollout.json")).unwrap()).unwrap()
    };
    let (mut record, old_record) = (read(&bundle), read(&released));
    record.as_object_mut().unwrap().retain(|field, _| old_record.get(field).is_some());

    // It saved every broker's settings, and said which of them it had touched.
    let before = json!([
        [{"broker": 1}, {}], [{"broker": 2}, {}], [{"broker": 3}, {}], [{"broker": 4}, {}],
        [{"topic": "old"}, {"leader.replication.throttled.replicas": "1:1"}],
    ]);
    let saved = json!({"version": 1, "cluster_id": record["cluster_id"], "before": before, "touched": [1, 3]});
    let memory = json!({"throttle": 2000, "least_not_begun": 1, "last_orders": [[], 1], "last_said": ["", 0]});
    fs::create_dir(bundle.join("run")).unwrap();
    for (name, content) in [
        ("rollout.json", record),
        ("run/throttles-before.json", saved),
        ("run/memory.json", memory),
    ] {
        fs::write(bundle.join(name), content.to_string()).unwrap();
    }
    let mut tool = kafka.tool("kafka-reassign-partitions");
    tool.args(["--execute", "--reassignment-json-file", "old/batches/0001.json"])
        .args(CRAWL)
        .success();
}
