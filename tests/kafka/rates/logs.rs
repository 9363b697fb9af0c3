//! Rates from the logs' timestamps, against what producers really sent.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use futures_executor::block_on;
use rdkafka::{
    Offset, TopicPartitionList,
    admin::AdminOptions,
    consumer::{BaseConsumer, CommitMode, Consumer},
    producer::Producer,
};
use serde_json::{Value, json};

use super::{
    READS, WRITES,
    timestamps::{Found, HOUR, PATIENCE, RECORD_BYTES, now, producer, send, write_past},
};
use crate::harness::{Kafka, Leashed, Release, Run, Setup, scenarios, wait_until};

const TICK: Duration = Duration::from_millis(200);
const RECORDS_PER_TICK: u64 = 40;
const LIVE_RATE: f64 = (5 * RECORDS_PER_TICK * RECORD_BYTES as u64) as f64;

#[test]
fn the_logs_give_each_rate_or_a_reason_on_kafka_4() {
    run(Release::Newest);
}

#[test]
fn the_logs_give_each_rate_or_a_reason_on_kafka_3_9() {
    run(Release::V3_9);
}

fn run(release: Release) {
    let properties = "offsets.topic.replication.factor=1 offsets.topic.num.partitions=1 \
        transaction.state.log.replication.factor=1 transaction.state.log.min.isr=1 \
        transaction.state.log.num.partitions=1 group.initial.rebalance.delay.ms=0 \
        log.initial.task.delay.ms=500 log.retention.check.interval.ms=500 log.cleaner.backoff.ms=500 \
        authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer \
        allow.everyone.if.no.acl.found=true";
    let properties = properties.split(' ').map(Into::into).collect();
    let mut kafka =
        Kafka::start_with(Setup { release, racks: vec!["a", "b"], properties, ..Setup::default() });
    scenarios!(&mut kafka; days_of_records, a_loop_asks_only_for_new_hours, running_clients, a_dead_broker_spoils_only_its_own, missing_rights);
}

fn start_offset(kafka: &Kafka, topic: &str) -> i64 {
    let consumer: BaseConsumer = kafka.client_config(1).create().unwrap();
    consumer.fetch_watermarks(topic, 0, PATIENCE).unwrap().0
}

fn delete_before(kafka: &Kafka, topic: &str, offset: i64) {
    let mut before = TopicPartitionList::new();
    before.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
    block_on(kafka.admin(1).delete_records(&before, &AdminOptions::new())).unwrap();
    assert_eq!(start_offset(kafka, topic), offset);
}

fn days_of_records(kafka: &Kafka) {
    kafka.create_topic("steady", &[&[1, 2], &[2, 1]], &[]);
    for topic in ["daily", "back-filled", "new", "idle", "deleted-from"] {
        kafka.create_topic(topic, &[&[1]], &[]);
    }
    kafka.create_topic(
        "short",
        &[&[2]],
        &[("retention.ms", "21600000"), ("segment.ms", "1800000")],
    );
    let (writer, once) = (producer(kafka, &[]), now() / HOUR - 30);
    write_past(&writer, ("steady", 0), 74, |_| 50);
    write_past(&writer, ("steady", 1), 74, |_| 150);
    write_past(&writer, ("daily", 0), 74, |time| {
        if (6..24).contains(&(time / HOUR % 24)) { 200 } else { 20 }
    });
    write_past(&writer, ("back-filled", 0), 74, |time| if time / HOUR == once { 5000 } else { 50 });
    write_past(&writer, ("short", 0), 24, |_| 100);
    write_past(&writer, ("deleted-from", 0), 4, |_| 1000);
    (0..1000).for_each(|key| send(&writer, ("new", 0), key, now()));
    writer.flush(PATIENCE).unwrap();
    delete_before(kafka, "deleted-from", 7200);
    wait_until("retention has deleted 17 hours", || start_offset(kafka, "short") > 17 * 360);

    let found = Found::read(kafka, "");
    for (topic, number, sent) in [
        ("steady", 0, 50.0),
        ("steady", 1, 150.0),
        ("daily", 0, 200.0),
        ("back-filled", 0, 50.0),
        ("short", 0, 100.0),
        ("idle", 0, 0.0),
    ] {
        found.assert_writes(topic, number, sent);
    }
    found.assert_unknown("new", "too short a time");
    found.assert_unknown("deleted-from", "deleted records hide");
    // No group has committed anything, so consumers may keep their offsets elsewhere.
    assert_eq!(found.partition("steady", 0)[READS], Value::Null);
    let day = &found.clients("daily")["writes_by_hour"];
    for hour in 0..24 {
        let (part, sent) = (day[hour].as_f64().unwrap(), if hour < 6 { 0.1 } else { 1.0 });
        assert!((part - sent).abs() < 0.02, "{day}");
    }

    let report = kafka.rackplan("check").success().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(report.contains("From the logs' timestamps"), "{report}");
    let top = kafka.rackplan("top").args("--by in --broker 2 --format json".split(' ')).success();
    assert_eq!(serde_json::from_str::<Value>(&top).unwrap()["heaviest"][0]["name"], "steady");
    fs::write(kafka.dir().join("saved.json"), found.snapshot.to_string()).unwrap();
    let again = crate::harness::rackplan()
        .current_dir(kafka.dir())
        .args(["snapshot", "saved.json"])
        .success();
    assert_eq!(serde_json::from_str::<Value>(&again).unwrap(), found.snapshot);
    assert_eq!(Found::read(kafka, "--no-history").partition("steady", 0)[WRITES], Value::Null);
}

fn a_loop_asks_only_for_new_hours(kafka: &Kafka) {
    fs::write(kafka.dir().join("rackplan.toml"), "folder = 'proposals'").unwrap();
    let running = Leashed::spawn(
        kafka.rackplan("propose").args("--config rackplan.toml --every 1s -v".split(' ')),
    );
    let mut lookups: Vec<u32> = Vec::new();
    wait_until("the history has been read twice", || {
        let log = running.printed().stderr;
        lookups =
            log.lines().filter_map(|line| line.split_once("lookups=")?.1.parse().ok()).collect();
        lookups.len() >= 2
    });
    assert!(lookups[0] > 300 && lookups[1] < 50, "{lookups:?}");
}

/// Stops the clients, even if the test fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn running_clients(kafka: &Kafka) {
    for topic in ["plain", "gzip", "transactions", "trimmed", "slow-clock"] {
        kafka.create_topic(topic, &[&[2]], &[]);
    }
    kafka.create_topic("fast-clock", &[&[2]], &[("message.timestamp.after.max.ms", "999999999")]);
    let compact =
        [("cleanup.policy", "compact"), ("segment.ms", "2000"), ("min.cleanable.dirty.ratio", "0")];
    kafka.create_topic("compacted", &[&[2]], &compact);
    let (plain, gzip) = (producer(kafka, &[]), producer(kafka, &[("compression.type", "gzip")]));
    let transactional = producer(kafka, &[("transactional.id", "t")]);
    transactional.init_transactions(PATIENCE).unwrap();
    let consumer = |group: &str, rack: &str, protocol: &str| -> BaseConsumer {
        let mut config = kafka.client_config(1);
        config.set("group.id", group).set("client.rack", rack).set("group.protocol", protocol);
        config.set("auto.commit.interval.ms", "200").create().unwrap()
    };
    let newest = if kafka.release() >= (4, 0) { "consumer" } else { "classic" };
    let groups = [consumer("billing", "a", "classic"), consumer("audit", "b", newest)];
    groups.iter().for_each(|group| group.subscribe(&["plain"]).unwrap());
    // This group stopped three days ago, so it reads nothing.
    let mut long_ago = TopicPartitionList::new();
    long_ago.add_partition_offset("steady", 0, Offset::Offset(1)).unwrap();
    wait_until("a group has committed", || {
        consumer("gone", "a", "classic").commit(&long_ago, CommitMode::Sync).is_ok()
    });

    let (stop, began) = (&AtomicBool::new(false), Instant::now());
    let ticks = || {
        (0..).take_while(|_| !stop.load(Ordering::Relaxed)).inspect(move |&tick: &u32| {
            thread::sleep((began + TICK * tick).saturating_duration_since(Instant::now()));
        })
    };
    let found = thread::scope(|scope| {
        let _stop = StopOnDrop(stop);
        scope.spawn(|| {
            for (tick, key) in
                ticks().flat_map(|tick| (0..RECORDS_PER_TICK).map(move |key| (tick, key)))
            {
                ["plain", "trimmed"]
                    .into_iter()
                    .for_each(|topic| send(&plain, (topic, 0), key, now()));
                send(&plain, ("slow-clock", 0), key, now() - 5 * HOUR);
                send(&plain, ("fast-clock", 0), key, now() + 5 * HOUR);
                // One key in each tick is never written again, so only that record outlasts compaction.
                send(
                    &plain,
                    ("compacted", 0),
                    if key == 0 { 1000 + u64::from(tick) } else { key },
                    now(),
                );
                send(&gzip, ("gzip", 0), key, now());
                [&plain, &gzip].iter().for_each(|producer| producer.poll(Duration::ZERO));
            }
        });
        scope.spawn(|| {
            for _ in ticks().step_by(5) {
                transactional.begin_transaction().unwrap();
                (0..5 * RECORDS_PER_TICK)
                    .for_each(|key| send(&transactional, ("transactions", 0), key, now()));
                transactional.commit_transaction(PATIENCE).unwrap();
            }
        });
        for group in &groups {
            scope.spawn(|| ticks().for_each(|_| while group.poll(Duration::ZERO).is_some() {}));
        }
        thread::sleep(Duration::from_secs(32));
        delete_before(kafka, "trimmed", 1000);
        Found::read(kafka, "--window 25s")
    });

    for topic in ["plain", "transactions"] {
        found.assert_writes(topic, 0, LIVE_RATE);
    }
    // These need the size of the records that arrive during a short watch, which can fail to be told.
    for topic in ["trimmed", "compacted"] {
        match found.partition(topic, 0)[WRITES] {
            Value::Null => found.assert_unknown(topic, "records hide how large"),
            _ => found.assert_writes(topic, 0, LIVE_RATE),
        }
        let messages = found.partition(topic, 0)["messages_per_sec"].as_f64().unwrap();
        assert!(
            (messages * RECORD_BYTES as f64 / LIVE_RATE - 1.0).abs() < 0.1,
            "{topic}: {messages}"
        );
    }
    let size = |topic| found.partition(topic, 0)["size_bytes"].as_f64().unwrap();
    assert!(size("compacted") < size("plain") / 2.0 && size("gzip") < size("plain") / 5.0);
    found.assert_writes("gzip", 0, LIVE_RATE * size("gzip") / size("plain"));
    found.assert_unknown("slow-clock", "not the time of writing");
    found.assert_unknown("fast-clock", "not the time of writing");

    let rate = |field| found.partition("plain", 0)[field].as_u64().unwrap();
    assert_eq!(rate(READS), 2 * rate(WRITES));
    assert_eq!(found.partition("gzip", 0)[READS], 0);
    assert_eq!(found.clients("plain")["consumer_racks"], json!({"a": 0.5, "b": 0.5}));
    assert_eq!(found.snapshot["rates"]["reads"], "groups");
    assert_eq!(Found::read(kafka, "").partition("steady", 0)[READS], 0);
}

fn a_dead_broker_spoils_only_its_own(kafka: &mut Kafka) {
    kafka.crash(2);
    let found = Found::read(kafka, "");
    kafka.restart(2);
    found.assert_writes("steady", 0, 50.0);
    assert_eq!(found.partition("short", 0)[WRITES], Value::Null);
}

fn missing_rights(kafka: &Kafka) {
    for rule in [
        "--allow-principal User:* --operation All --topic daily --group gone",
        "--deny-principal User:* --operation DescribeConfigs --topic daily",
        "--deny-principal User:* --operation Describe --group gone",
    ] {
        kafka.tool("kafka-acls").arg("--add").args(rule.split(' ')).success();
    }
    let mut found = Found::read(kafka, "");
    wait_until("the brokers know the rules", || {
        found = Found::read(kafka, "");
        found.warnings.contains("The consumer groups cannot be read")
    });
    found.assert_unknown("daily", "DescribeConfigs");
    found.assert_writes("steady", 1, 150.0);
    assert_eq!(found.partition("steady", 1)[READS], Value::Null);
}
