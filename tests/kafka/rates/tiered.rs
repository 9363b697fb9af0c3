//! Tiered topics, on brokers whose remote storage is Kafka's own test plugin and a folder.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use super::timestamps::{Found, producer, write_past};
use crate::harness::{ANY_DISK, Kafka, Run, Setup, fetch_jar, wait_until};

const PLUGIN: &str = "org.apache.kafka:kafka-storage:4.4.0:jar:test-fixtures";

#[test]
fn a_move_copies_what_is_not_uploaded_and_history_stays_on_the_broker() {
    let dir = TempDir::new().unwrap();
    fetch_jar(dir.path(), PLUGIN);
    let (jars, remote) = (dir.path().join("*"), dir.path().join("remote"));
    fs::create_dir(&remote).unwrap();
    let properties = format!(
        "remote.log.storage.system.enable=true remote.log.manager.task.interval.ms=200 \
         remote.log.storage.manager.class.name=org.apache.kafka.server.log.remote.storage.LocalTieredStorage \
         remote.log.storage.manager.class.path={} rsm.config.dir={} \
         remote.log.metadata.manager.listener.name=PLAINTEXT \
         rlmm.config.remote.log.metadata.topic.replication.factor=1 \
         rlmm.config.remote.log.metadata.topic.min.isr=1 rlmm.config.remote.log.metadata.topic.num.partitions=1 \
         log.initial.task.delay.ms=500 log.retention.check.interval.ms=500 \
         follower.fetch.last.tiered.offset.enable=true",
        jars.display(),
        remote.display()
    );
    let properties = properties.split(' ').map(Into::into).collect();
    let kafka = Kafka::start_with(Setup { racks: vec!["a", "b"], properties, ..Setup::default() });
    let tiered = [
        ("remote.storage.enable", "true"),
        ("local.retention.ms", "36000000"),
        ("segment.ms", "7200000"),
    ];
    kafka.create_topic("tiered", &[&[1]], &tiered);
    write_past(&producer(&kafka, &[]), ("tiered", 0), 21, |_| 200);
    let bytes =
        |field: &str| Found::read(&kafka, "--no-history").partition("tiered", 0)[field].as_f64();
    // An hour is 720 kB. The open segment has up to two, and the broker keeps up to twelve.
    wait_until("the old segments are uploaded, and the oldest are gone", || {
        bytes("unuploaded_bytes").is_some_and(|left| left < 1.4e6)
            && bytes("size_bytes") < Some(9e6)
    });

    // With the remote files gone, a look-up that reached them would fail.
    let hidden = dir.path().join("hidden");
    fs::rename(&remote, &hidden).unwrap();
    Found::read(&kafka, "").assert_writes("tiered", 0, 200.0);
    fs::rename(&hidden, &remote).unwrap();

    let moved = r#"{"version":1,"partitions":[{"topic":"tiered","partition":0,"replicas":[2]}]}"#;
    fs::write(kafka.dir().join("move.json"), moved).unwrap();
    let flags = "--from move.json --out plan --format json".split(' ');
    let report: Value =
        serde_json::from_str(&kafka.rackplan("plan").args(flags).args(ANY_DISK).success()).unwrap();
    let predicted = report["changes"]["bytes"].as_f64().unwrap();
    assert!(predicted < bytes("size_bytes").unwrap() / 4.0, "{predicted}");
    let execute = "--execute --reassignment-json-file move.json".split(' ');
    kafka.tool("kafka-reassign-partitions").args(execute).success();
    kafka.await_lists_of("move.json");
    let copied = bytes("size_bytes").unwrap();
    println!("predicted {predicted} bytes, and {copied} were copied");
    assert!((predicted / copied - 1.0).abs() < 0.1, "{predicted} for {copied}");
}
