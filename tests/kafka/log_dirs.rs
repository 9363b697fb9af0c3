//! Brokers with three log directories each, written to throughout. Each scenario starts where the
//! last one ended, and reads where replicas are from the brokers' own folders.

use std::{collections::BTreeMap, fs, path::PathBuf};

use itertools::Itertools;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::{ANY_DISK, Kafka, Leashed, Release, Run, Setup, scenarios, wait_until};

const DIRS: [&str; 3] = ["d0", "d1", "d2"];

#[test]
fn replicas_end_in_the_planned_directories_on_the_newest_kafka() {
    run_scenarios(Release::Newest);
}

#[test]
fn replicas_end_in_the_planned_directories_on_kafka_3_9() {
    run_scenarios(Release::V3_9);
}

fn run_scenarios(release: Release) {
    let dirs = DIRS.iter().map(|name| format!("{{dir}}/{name}")).join(",");
    let properties = vec![
        format!("log.dirs={dirs}"),
        "metadata.log.dir={dir}/metadata".into(),
        "log.retention.check.interval.ms=500".into(),
        // A throttled move still makes one fetch in each quota window, so fetches must be small.
        "replica.fetch.max.bytes=65536".into(),
    ];
    let racks = vec!["a", "b", "c", "c"];
    let mut kafka = Kafka::start_with(Setup { release, racks, properties, ..Setup::default() });
    kafka.create_topic("orders", &[&[1, 2, 3][..]; 6], &[("min.insync.replicas", "2")]);
    // Each of broker 4's directories gets one log, so Kafka alone would not prefer the emptiest.
    kafka.create_topic("large", &[&[4][..]; 2], &[]);
    kafka.create_topic("idle", &[&[4]], &[]);
    let mut records = kafka.fill("orders", 2000);
    records.extend(kafka.fill("large", 8000));
    let writer = kafka.keep_writing("orders", 1000);

    scenarios!(&mut kafka;
        empty_a_directory,
        balance_from_saved_output,
        repair_a_failed_directory,
        abort_a_move_and_keep_retention_working,
    );

    let written = writer.stop();
    assert!(!written.is_empty());
    records.extend(written);
    kafka.assert_holds(&records);
}

fn empty_a_directory(kafka: &mut Kafka) {
    let (lists, before) = (kafka.assignment(), placement(kafka, 2));
    assert_eq!(logs_in_each(kafka, 2), [2, 2, 2]);
    let emptied = format!("2:{}", path(kafka, 2, "d0").display());
    let request = ["--remove-log-dir", &emptied, "--out", "empty"];
    kafka.rackplan("plan").args(ANY_DISK).args(request).success();
    assert_eq!(kafka.status("empty")["state"], "not_started");
    assert_eq!(apply(kafka, "empty"), 2);
    assert_eq!((logs_in_each(kafka, 2), kafka.assignment()), ([0, 3, 3], lists));

    kafka.rackplan("apply").args(["--plan", "empty", "--rollback"]).success();
    assert_eq!(placement(kafka, 2), before);
    apply(kafka, "empty");
}

/// Live, these directories show as one volume. `kafka-log-dirs` does not give that away.
fn balance_from_saved_output(kafka: &mut Kafka) {
    let tools = [
        ("topics.txt", kafka.tool("kafka-topics").arg("--describe").success()),
        ("brokers.txt", kafka.tool("kafka-broker-api-versions").success()),
        ("sizes.txt", kafka.tool("kafka-log-dirs").arg("--describe").success()),
    ];
    let mut plan = crate::harness::rackplan();
    plan.current_dir(kafka.dir()).arg("plan");
    for (name, output) in tools {
        fs::write(kafka.dir().join(name), output).unwrap();
        plan.arg(name);
    }
    // Broker 4's two large logs cannot be spread over three directories.
    let planned = plan.args(["--balance-log-dirs", "--capacity", "45MB", "--out", "even"]).finish();
    assert!(planned.code == Some(4) && planned.stderr.contains("4:/"), "{planned}");
    assert_eq!(apply(kafka, "even"), 2);
    assert_eq!(logs_in_each(kafka, 2), [2, 2, 2]);
}

fn repair_a_failed_directory(kafka: &mut Kafka) {
    let lost = placement(kafka, 3).into_iter().filter(|log| log.1 == "d1").map(|log| log.0);
    let lost = lost.collect_vec();
    // The broker finds out at its next checkpoint. Permissions would not stop root.
    fs::rename(path(kafka, 3, "d1"), path(kafka, 3, "gone")).unwrap();
    fs::write(path(kafka, 3, "d1"), "").unwrap();
    kafka.await_partitions("the lost replicas are out of sync", |all| {
        lost.iter().all(|name| all[name].isr == [1, 2])
    });
    let check = kafka.rackplan("check").args(["--format", "json"]).success();
    assert!(check.contains("failed_log_dir"), "{check}");

    kafka.rackplan("plan").args(ANY_DISK).args(["--repair", "--out", "repair"]).success();
    assert_eq!(kafka.lists_of("repair/reassignment.json").into_keys().collect_vec(), lost);
    assert_eq!(apply(kafka, "repair"), 2);
    kafka.await_partitions("the new replicas are in sync", |all| {
        lost.iter().all(|name| all[name].isr == [1, 2, 4])
    });
    let on_4 = placement(kafka, 4);
    assert!(lost.iter().all(|name| on_4[name] == on_4["idle-0"]), "{on_4:?}");
}

/// A cancel on a broker with KAFKA-19458 would stop the log's retention.
fn abort_a_move_and_keep_retention_working(kafka: &mut Kafka) {
    kafka.create_topic("aging", &[&[1]], &[]);
    let records = kafka.fill("aging", 5000);
    let from = placement(kafka, 1)["aging-0"];
    let emptied = format!("1:{}", path(kafka, 1, from).display());
    let request = ["--topics", "aging", "--remove-log-dir", &emptied, "--out", "aging"];
    let planned = kafka.rackplan("plan").args(ANY_DISK).args(request).finish();
    assert!(matches!(planned.code, Some(0 | 4)), "{planned}");
    let apply = |options: &[&str]| {
        let mut apply = kafka.rackplan("apply");
        apply.args(["--plan", "aging", "--accept-risk"]).args(options);
        apply
    };
    let run = Leashed::spawn(&apply(&["--log-dir-throttle", "2000", "--format=json"]));
    wait_until("it moves", || run.printed().stdout.contains("log_dir_move_started"));
    run.signal(Signal::SIGTERM);
    run.finish();

    let aborted = apply(&["--abort"]).finish();
    if kafka.release() >= (4, 3) {
        assert!(aborted.code == Some(0) && aborted.stderr.contains("Cancelled"), "{aborted}");
    } else {
        assert!(aborted.code == Some(4) && aborted.stderr.contains("KAFKA-19458"), "{aborted}");
        assert_eq!(kafka.status("aging")["log_dir_moves_under_way"], 1);
        apply(&["--rollback", "--dry-run"]).success();
        apply(&[]).success();
    }
    let now_in = placement(kafka, 1)["aging-0"];
    assert_eq!(now_in == from, kafka.release() >= (4, 3));
    wait_until("the throttles are gone", || kafka.throttle_settings().is_empty());
    kafka.assert_holds(&records);

    let mut configs = kafka.tool("kafka-configs");
    configs.args(["--alter", "--topic=aging", "--add-config=retention.ms=1"]).success();
    let first_segment = path(kafka, 1, now_in).join(format!("aging-0/{:020}.log", 0));
    wait_until("retention deletes the records", || !first_segment.exists());
}

/// Runs a bundle, checks that each replica is where it says, and returns how many it names.
#[track_caller]
fn apply(kafka: &Kafka, bundle: &str) -> usize {
    kafka.rackplan("apply").args(["--plan", bundle, "--accept-risk"]).args(ANY_DISK).success();
    let file = fs::read(kafka.dir().join(bundle).join("reassignment.json")).unwrap();
    let plan: Value = serde_json::from_slice(&file).unwrap();
    let mut named = 0;
    for entry in plan["partitions"].as_array().unwrap() {
        let name = format!("{}-{}", entry["topic"].as_str().unwrap(), entry["partition"]);
        let dirs = entry["log_dirs"].as_array().unwrap().iter().map(|dir| dir.as_str().unwrap());
        for dir in dirs.filter(|&dir| dir != "any") {
            assert!(PathBuf::from(dir).join(&name).is_dir(), "{name} is not in {dir}");
            named += 1;
        }
    }
    assert_eq!(kafka.status(bundle)["state"], "done");
    wait_until("the throttles are gone", || kafka.throttle_settings().is_empty());
    named
}

fn path(kafka: &Kafka, broker: u32, dir: &str) -> PathBuf {
    kafka.dir().join(format!("broker-{broker}/{dir}"))
}

/// The directory of each partition that the broker has.
fn placement(kafka: &Kafka, broker: u32) -> BTreeMap<String, &'static str> {
    let logs = kafka.assignment().into_keys().cartesian_product(DIRS);
    logs.filter(|(name, dir)| path(kafka, broker, dir).join(name).is_dir()).collect()
}

fn logs_in_each(kafka: &Kafka, broker: u32) -> [usize; 3] {
    let placement = placement(kafka, broker);
    DIRS.map(|dir| placement.values().filter(|&&own| own == dir).count())
}
