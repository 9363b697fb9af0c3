//! Runs that are refused, stopped, aborted, killed and rolled back, beside someone else's throttles.

use std::{collections::BTreeSet, fs, process::Command};

use nix::sys::signal::Signal;

use super::{CRAWL, MIN_ISR_2, assert_applied, await_throttles, configure, plan, start};
use crate::harness::{Kafka, Run, wait_until};

/// Shell syntax in these names must stay text.
const BUNDLE: &str = "-the plan; $(exit 9)";
const CLIENT: &str = "my client's.properties";

fn apply(kafka: &Kafka, options: &[&str]) -> Command {
    let mut apply = kafka.script(BUNDLE);
    apply.args(["--command-config", CLIENT]).args(options);
    apply
}

pub fn stop_abort_kill_and_roll_back(kafka: &mut Kafka) {
    // Each of `pairs` takes two steps. A cancel leaves each of `events` as [4, 1].
    kafka.create_topic("pairs", &[&[1, 2][..]; 2], &MIN_ISR_2);
    kafka.create_topic("events", &[&[1, 4][..]; 2], &MIN_ISR_2);
    let mut records = kafka.fill("pairs", 3000);
    records.extend(kafka.fill("events", 3000));
    let writer = kafka.keep_writing("pairs", 1000);
    fs::write(kafka.dir().join(CLIENT), "client.id=operator\n").unwrap();
    let throttles = set_someone_elses_throttles(kafka);
    let assignment = kafka.assignment();
    let bundle = format!("./{BUNDLE}");
    plan(kafka, &bundle, &["--topics", "pairs|events", "--replace-broker", "1=3,2=4"]);
    refuse_a_stale_plan(kafka, &bundle);

    let run = start(&mut apply(kafka, &CRAWL));
    let status = kafka.status(&bundle);
    assert!(status["state"] == "moving" && status["partitions_moving"] == 4, "{status}");
    assert!(status["seconds_left"].as_u64().unwrap() > 1000, "{status}");
    let second = apply(kafka, &[]).finish();
    assert!(second.code == Some(1) && second.stderr.contains("is running this plan"), "{second}");
    restore_a_deleted_list(kafka);
    run.signal(Signal::SIGTERM);
    let stopped = run.finish();
    assert!(
        stopped.code.is_none() && stopped.stdout.contains("may still be running, throttled"),
        "{stopped}"
    );
    assert_ne!(kafka.assignment(), assignment);
    apply(kafka, &["--abort"]).success();
    assert_eq!(kafka.assignment(), assignment, "order included");
    await_throttles(kafka, &throttles);

    kill_and_run_again(kafka, &[]);
    assert_applied(kafka, &bundle);
    await_throttles(kafka, &throttles);

    kill_and_run_again(kafka, &["--rollback"]);
    assert_eq!(kafka.assignment(), assignment);
    kafka.await_partitions("broker 1 leads again", |all| all["pairs-0"].leader == Some(1));
    await_throttles(kafka, &throttles);

    let written = writer.stop();
    assert!(!written.is_empty());
    records.extend(written);
    kafka.assert_holds(&records);
}

fn set_someone_elses_throttles(kafka: &Kafka) -> BTreeSet<String> {
    let before = kafka.throttle_settings().len();
    let rates = "leader.replication.throttled.rate=77000000,replica.alter.log.dirs.io.max.bytes.per.second=5000000";
    configure(kafka, "brokers", "2", ["--add-config", rates]);
    let lists =
        "leader.replication.throttled.replicas=[0:1,1:4],follower.replication.throttled.replicas=*";
    configure(kafka, "topics", "events", ["--add-config", lists]);
    // Kafka's own tool leaves such empty lists.
    configure(
        kafka,
        "topics",
        "pairs",
        ["--add-config", "follower.replication.throttled.replicas=[]"],
    );
    wait_until("the settings show", || kafka.throttle_settings().len() == before + 5);
    kafka.throttle_settings()
}

fn refuse_a_stale_plan(kafka: &Kafka, bundle: &str) {
    let reorder = |list: &str| {
        let json =
            format!(r#"{{"partitions":[{{"topic":"pairs","partition":1,"replicas":{list}}}]}}"#);
        fs::write(kafka.dir().join("by-hand.json"), json).unwrap();
        let file = ["--reassignment-json-file", "by-hand.json"];
        kafka.tool("kafka-reassign-partitions").arg("--execute").args(file).success();
        kafka.await_lists_of("by-hand.json");
    };
    reorder("[1,2,4]");
    kafka.await_partitions("broker 4 is in sync", |all| all["pairs-1"].isr.len() == 3);
    let before = (kafka.assignment(), kafka.throttle_settings());
    assert_eq!(kafka.status(bundle)["state"], "stale");
    let refused = apply(kafka, &["--accept-risk"]).finish();
    assert!(refused.code == Some(1) && refused.stderr.contains("pairs-1"), "{refused}");
    assert_eq!((kafka.assignment(), kafka.throttle_settings()), before);
    reorder("[1,2]");
    assert_eq!(kafka.status(bundle)["state"], "not_started");
}

/// Strimzi's Topic Operator deletes the lists like this every two minutes.
fn restore_a_deleted_list(kafka: &Kafka) {
    let during = kafka.throttle_settings();
    assert!(during.contains("broker 3 follower.replication.throttled.rate=2000"), "{during:?}");
    configure(
        kafka,
        "topics",
        "pairs",
        ["--delete-config", "leader.replication.throttled.replicas"],
    );
    let log = kafka.dir().join(BUNDLE).join("run/events.log");
    wait_until("the run has noticed", || fs::read_to_string(&log).unwrap().contains("Strimzi"));
    await_throttles(kafka, &during);
}

/// Sends SIGKILL in mid-move. The simulation kills runs at every other point.
fn kill_and_run_again(kafka: &Kafka, options: &[&str]) {
    drop(start(apply(kafka, options).args(CRAWL)));
    let lock = kafka.dir().join(BUNDLE).join("run/lock");
    wait_until("the lock is free", || fs::File::open(&lock).unwrap().try_lock().is_ok());
    apply(kafka, options).args(["--accept-risk", "--throttle", "5MB/s"]).success();
}
