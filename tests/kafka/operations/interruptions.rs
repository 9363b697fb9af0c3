//! Runs that are killed, aborted, rolled back or refused.

use std::{collections::BTreeSet, fs, process::Command};

use nix::sys::signal::Signal;

use super::{MIN_ISR_2, assert_applied, configure, plan, throttle_settings};
use crate::harness::{Kafka, Leashed, Run, Setup, Tools, wait_until};

/// Shell syntax in these names must stay text.
const BUNDLE: &str = "the plan; $(exit 9)";
const CLIENT: &str = "my client's.properties";
/// At this rate a batch lasts far longer than the test waits for anything.
const CRAWL: [&str; 2] = ["--throttle", "2000"];

fn apply(kafka: &Kafka, options: &[&str]) -> Command {
    let mut apply = kafka.apply(BUNDLE, Tools::WithoutSh);
    apply.args(["--command-config", CLIENT]).args(options);
    apply
}

#[test]
fn a_run_can_be_killed_aborted_and_rolled_back_and_leaves_throttles_as_they_were() {
    // A throttled follower still makes one fetch in each quota window, so fetches must be small.
    let properties = vec!["replica.fetch.max.bytes=65536".into()];
    let kafka = Kafka::start_with(Setup {
        racks: vec!["a", "b", "a", "b"],
        properties,
        ..Setup::default()
    });
    kafka.create_topic("orders", &[&[1, 2][..]; 2], &MIN_ISR_2);
    // Each of `orders` takes two steps. A cancel leaves each of `events` as [4, 1].
    kafka.create_topic("events", &[&[1, 4][..]; 2], &MIN_ISR_2);
    let mut records = kafka.fill("orders", 6000);
    records.extend(kafka.fill("events", 6000));
    let writer = kafka.keep_writing("orders", 1000);
    fs::write(kafka.dir().join(CLIENT), "client.id=operator\n").unwrap();

    let rates = "leader.replication.throttled.rate=77000000,replica.alter.log.dirs.io.max.bytes.per.second=5000000";
    configure(&kafka, "brokers", "2", ["--add-config", rates]);
    let lists =
        "leader.replication.throttled.replicas=[0:1,1:4],follower.replication.throttled.replicas=*";
    configure(&kafka, "topics", "events", ["--add-config", lists]);
    // Kafka's own tool leaves such empty lists.
    configure(
        &kafka,
        "topics",
        "orders",
        ["--add-config", "follower.replication.throttled.replicas=[]"],
    );
    let mut throttles = BTreeSet::new();
    wait_until("the settings show", || {
        throttles = throttle_settings(&kafka);
        throttles.len() == 5
    });

    let start = kafka.assignment();
    plan(&kafka, BUNDLE, &["--replace-broker", "1=3,2=4"]);
    refuse_a_stale_plan(&kafka);
    assert_eq!(throttle_settings(&kafka), throttles);

    let run = start_crawling(&kafka);
    let second = apply(&kafka, &[]).finish();
    assert!(second.code == Some(1) && second.stderr.contains("another apply.sh"), "{second}");
    restore_a_deleted_throttle(&kafka);
    run.signal(Signal::SIGTERM);
    let stopped = run.finish();
    assert!(stopped.stderr.contains("Throttles may still be set"), "{stopped}");
    await_lock(&kafka);
    assert_ne!(kafka.assignment(), start);
    apply(&kafka, &["--abort"]).success();
    assert_eq!(kafka.assignment(), start, "order included");
    assert_eq!(throttle_settings(&kafka), throttles);

    // Dropping a run sends SIGKILL to the script and to whichever tool it is running.
    drop(start_crawling(&kafka));
    await_lock(&kafka);
    apply(&kafka, &["--accept-risk"]).success();
    assert_applied(&kafka, BUNDLE);
    assert_eq!(throttle_settings(&kafka), throttles);

    apply(&kafka, &["--rollback"]).success();
    assert_eq!(kafka.assignment(), start);
    kafka.await_preferred_leaders();
    assert_eq!(throttle_settings(&kafka), throttles);

    let written = writer.stop();
    assert!(!written.is_empty());
    records.extend(written);
    kafka.assert_holds(&records);
}

fn refuse_a_stale_plan(kafka: &Kafka) {
    let reorder = |list: &str| {
        let json =
            format!(r#"{{"partitions":[{{"topic":"orders","partition":1,"replicas":{list}}}]}}"#);
        fs::write(kafka.dir().join("by-hand.json"), json).unwrap();
        let file = ["--reassignment-json-file", "by-hand.json"];
        kafka.tool("kafka-reassign-partitions").arg("--execute").args(file).success();
        kafka.await_lists_of("by-hand.json")
    };
    let changed = reorder("[1,2,4]");
    assert_eq!(kafka.status(BUNDLE)["state"], "stale");
    let refused = apply(kafka, &["--accept-risk"]).finish();
    assert!(refused.code == Some(1) && refused.stderr.contains("orders-1"), "{refused}");
    assert!(kafka.assignment().values().eq(changed.values().map(|partition| &partition.replicas)));
    kafka.await_partitions("broker 4 is in sync", |all| all["orders-1"].isr.len() == 3);
    reorder("[1,2]");
    assert_eq!(kafka.status(BUNDLE)["state"], "not_started");
}

/// Returns once the script is watching its first batch.
fn start_crawling(kafka: &Kafka) -> Leashed {
    let mut run = Leashed::spawn(apply(kafka, &CRAWL).arg("--accept-risk"));
    wait_until("the first batch is moving", || {
        if let Some(ended) = run.try_finish() {
            panic!("apply.sh ended: {ended}");
        }
        run.printed().stderr.contains("4 partitions moving")
    });
    let status = kafka.status(BUNDLE);
    assert!(status["state"] == "moving" && status["partitions_moving"] == 4, "{status}");
    assert!(status["seconds_left"].as_u64().unwrap() > 1000, "{status}");
    run
}

fn restore_a_deleted_throttle(kafka: &Kafka) {
    configure(kafka, "brokers", "3", ["--delete-config", "follower.replication.throttled.rate"]);
    wait_until("the script has set the rate again", || {
        throttle_settings(kafka).contains("broker 3 follower.replication.throttled.rate=2000")
    });
}

fn await_lock(kafka: &Kafka) {
    let lock = fs::File::open(kafka.dir().join(BUNDLE).join("run/lock")).unwrap();
    wait_until("the killed run's lock is free", || lock.try_lock().is_ok());
}
