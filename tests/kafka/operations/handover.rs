//! Runs that are taken over by someone with a copy of the bundle, with none, or with a new plan.

use std::{fs, process::Command};

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{
    CRAWL, MIN_ISR_2, apply, assert_applied, await_nothing_of_ours, configure, events, plan, start,
};
use crate::harness::{Kafka, Run, wait_until};

/// A copy of 3 MB then takes some seconds.
const SLOWLY: [&str; 2] = ["--throttle", "400kB/s"];

fn overview(kafka: &Kafka) -> Value {
    let json = kafka.rackplan("status").arg("--format=json").success();
    serde_json::from_str::<Value>(&json).unwrap()["cluster"].take()
}

pub fn abort_and_resume_without_the_bundle(kafka: &mut Kafka) {
    kafka.create_topic("relay", &[&[1, 2][..]; 2], &MIN_ISR_2);
    let mut records = kafka.fill("relay", 3000);
    let writer = kafka.keep_writing("relay", 1000);
    configure(
        kafka,
        "brokers",
        "3",
        ["--add-config", "follower.replication.throttled.rate=66000000"],
    );
    wait_until("it shows", || kafka.throttle_settings().iter().any(|s| s.ends_with("=66000000")));
    let (throttles, assignment) = (kafka.throttle_settings(), kafka.assignment());
    plan(kafka, "relay", &["--topics", "relay", "--replace-broker", "1=3", "--batch-size", "1"]);
    Command::new("cp").current_dir(kafka.dir()).args(["-R", "relay", "copy"]).success();

    let run = start(apply(kafka, "relay").args(CRAWL));
    let second = apply(kafka, "copy").arg("--accept-risk").finish();
    let refusal = "Another `rackplan apply` is running on this cluster";
    assert!(second.code == Some(1) && second.stderr.contains(refusal), "{second}");
    let seen = overview(kafka);
    assert!(seen["run"]["is_alive"] == true && seen["moves"][0]["by_rackplan"] == true, "{seen}");
    drop(run);
    fs::remove_dir_all(kafka.dir().join("relay")).unwrap();
    kafka.rackplan("apply").arg("--abort").success();
    assert_eq!(kafka.assignment(), assignment, "order included");
    await_nothing_of_ours(kafka, &throttles);

    let run = start(apply(kafka, "copy").args(CRAWL));
    run.signal(Signal::SIGTERM);
    run.finish();
    fs::rename(kafka.dir().join("copy"), kafka.dir().join("away")).unwrap();
    let status = kafka.rackplan("status").arg("--exit-code").finish();
    assert!(status.code == Some(3) && status.stdout.contains("apply --resume"), "{status}");
    kafka.rackplan("apply").args(["--resume", "--throttle=50MB/s"]).success();
    assert_applied(kafka, "away");
    await_nothing_of_ours(kafka, &throttles);
    assert_eq!(overview(kafka)["run"], Value::Null);

    records.extend(writer.stop());
    kafka.assert_holds(&records);
}

pub fn plan_again_after_a_stop(kafka: &mut Kafka) {
    kafka.create_topic("twice", &[&[1, 2][..]; 2], &MIN_ISR_2);
    let mut records = kafka.fill("twice", 3000);
    let writer = kafka.keep_writing("twice", 1000);
    let throttles = kafka.throttle_settings();
    let request = ["--topics", "twice", "--replace-broker", "2=4", "--batch-size", "1"];
    plan(kafka, "first", &request);
    let run = start(apply(kafka, "first").args(SLOWLY));
    run.signal(Signal::SIGINT);
    run.finish();
    assert_ne!(kafka.throttle_settings(), throttles);

    plan(kafka, "second", &request);
    apply(kafka, "second").arg("--accept-risk").success();
    await_nothing_of_ours(kafka, &throttles);
    assert!(["twice-0", "twice-1"].iter().all(|&name| !kafka.assignment()[name].contains(&2)));
    apply(kafka, "first").arg("--abort").success();
    await_nothing_of_ours(kafka, &throttles);

    records.extend(writer.stop());
    kafka.assert_holds(&records);
}

pub fn skip_a_deleted_topic(kafka: &mut Kafka) {
    kafka.create_topic("doomed", &[&[1]], &[]);
    kafka.create_topic("kept", &[&[1]], &[]);
    kafka.fill("doomed", 20_000);
    let records = kafka.fill("kept", 10);
    let throttles = kafka.throttle_settings();
    plan(
        kafka,
        "some",
        &["--topics", "doomed|kept", "--replace-broker", "1=3", "--batch-size", "1"],
    );
    let run = start(apply(kafka, "some").args(SLOWLY));
    kafka.tool("kafka-topics").args(["--delete", "--topic", "doomed"]).success();
    let output = run.finish().success();
    let ended = &events(&output, "ended")[0];
    assert_eq!(ended["message"], "Finished, less 1 partition of deleted topics.");
    assert_eq!(kafka.assignment()["kept-0"], [3]);
    assert_eq!(kafka.status("some")["state"], "done");
    await_nothing_of_ours(kafka, &throttles);
    kafka.assert_holds(&records);
}
