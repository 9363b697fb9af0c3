//! The operator's own limits, live writes, and what Kafka's tool leaves behind.

use serde_json::Value;

use super::{
    MIN_ISR_2, apply, assert_applied, await_nothing_of_ours, configure, events, plan, start,
};
use crate::harness::{Kafka, Run, wait_until};

const SENDING: &str = "leader.replication.throttled.rate";
const RECEIVING: &str = "follower.replication.throttled.rate";

/// Sets or removes the rate at which every broker receives, unless it has its own.
fn limit_every_broker(kafka: &Kafka, rate: Option<u64>) {
    let mut configs = kafka.tool("kafka-configs");
    configs.args(["--alter", "--entity-type=brokers", "--entity-default"]);
    match rate {
        Some(rate) => configs.arg(format!("--add-config={RECEIVING}={rate}")),
        None => configs.arg(format!("--delete-config={RECEIVING}")),
    }
    .success();
    wait_until("status shows the change", || {
        kafka.rackplan("status").success().contains("(the default)") == rate.is_some()
    });
}

pub fn keep_to_the_operators_limits(kafka: &mut Kafka) {
    kafka.create_topic("capped", &[&[1, 2]], &MIN_ISR_2);
    let mut records = kafka.fill("capped", 5000);
    let writer = kafka.keep_writing("capped", 1000);
    configure(kafka, "brokers", "1", ["--add-config", &format!("{SENDING}=500000")]);
    limit_every_broker(kafka, Some(400_000));
    let throttles = kafka.throttle_settings();
    plan(kafka, "capped", &["--topics", "capped", "--replace-broker", "2=4"]);

    let run = start(&mut apply(kafka, "capped"));
    let during = kafka.throttle_settings();
    for setting in [format!("broker 1 {SENDING}=500000"), format!("broker 4 {RECEIVING}=400000")] {
        assert!(during.contains(&setting), "{during:?}");
    }
    let output = run.finish().success();
    assert!(
        events(&output, "note").iter().any(|n| n.to_string().contains("400.0 kB/s")),
        "{output}"
    );
    assert_applied(kafka, "capped");
    await_nothing_of_ours(kafka, &throttles);

    configure(kafka, "brokers", "1", ["--delete-config", SENDING]);
    limit_every_broker(kafka, None);
    records.extend(writer.stop());
    kafka.assert_holds(&records);
}

pub fn start_nothing_that_live_writes_would_stall(kafka: &mut Kafka) {
    kafka.create_topic("busy", &[&[1, 2]], &MIN_ISR_2);
    let mut records = kafka.fill("busy", 3000);
    limit_every_broker(kafka, Some(50_000));
    let before = (kafka.assignment(), kafka.throttle_settings());
    // The plan knows no write rates, as in the README.
    plan(kafka, "busy", &["--topics", "busy", "--replace-broker", "2=4"]);
    let writer = kafka.keep_writing("busy", 200_000);

    let refused = apply(kafka, "busy").arg("--accept-risk").finish();
    let cause = "Live writes leave too little of broker 4's throttle to move busy-0";
    assert!(refused.code == Some(1) && refused.stderr.contains(cause), "{refused}");
    assert_eq!(kafka.assignment(), before.0);
    await_nothing_of_ours(kafka, &before.1);
    let advice = refused.stderr.rsplit_once("Run again with --throttle ").unwrap().1;
    apply(kafka, "busy").args(["--throttle", advice.split_once(',').unwrap().0]).success();
    assert_applied(kafka, "busy");

    limit_every_broker(kafka, None);
    records.extend(writer.stop());
    kafka.assert_holds(&records);
}

/// Broker 1 would send each write to two followers and the new replica, and has no network for that.
pub fn relieve_a_broker_whose_writes_crowd_its_throttle(kafka: &mut Kafka) {
    kafka.create_topic("crowded", &[&[1, 2, 3][..]; 4], &MIN_ISR_2);
    let mut records = kafka.fill("crowded", 1000);
    let writer = kafka.keep_writing("crowded", 200_000);
    let throttles = kafka.throttle_settings();
    let request = ["--topics=crowded", "--replace-broker=1=4", "--sample=10s", "--fan-out=8"];
    plan(kafka, "crowded", &[&request[..], &["--bandwidth=10MB/s"]].concat());

    let output = apply(kafka, "crowded").args(["--accept-risk", "--format=json"]).success();
    let is_copy = |event: &Value| event["to"].as_array().is_some_and(|to| to.contains(&4.into()));
    let all = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let before_copies = all.take_while(|event| !is_copy(event));
    assert!(before_copies.filter(|event| event["event"] == "elected").count() >= 2, "{output}");
    assert_applied(kafka, "crowded");
    await_nothing_of_ours(kafka, &throttles);
    records.extend(writer.stop());
    kafka.assert_holds(&records);
}

pub fn clear_what_kafkas_tool_left(kafka: &mut Kafka) {
    kafka.create_topic("manual", &[&[1]], &[]);
    let records = kafka.fill("manual", 10);
    // The earlier scenarios' limits would be lost to Kafka's tool.
    kafka.rackplan("apply").arg("--clear-throttles=all").success();
    configure(kafka, "brokers", "2", ["--add-config", &format!("{SENDING}=77000000")]);
    wait_until("it shows", || kafka.throttle_settings().iter().any(|s| s.ends_with("=77000000")));
    let throttles = kafka.throttle_settings();
    let check = || kafka.rackplan("check").arg("--format=json").success();
    assert!(!check().contains("left_over_throttle"), "{}", check());

    plan(kafka, "manual", &["--topics", "manual", "--replace-broker", "1=4"]);
    let mut tool = kafka.tool("kafka-reassign-partitions");
    tool.args(["--execute", "--throttle=1000000"]);
    tool.args(["--reassignment-json-file", "manual/reassignment.json"]).success();
    kafka.await_lists_of("manual/reassignment.json");
    assert!(check().contains("left_over_throttle"), "{}", check());
    let left = kafka.throttle_settings();
    let listed = kafka.rackplan("apply").args(["--clear-throttles", "--dry-run"]).success();
    assert_eq!(listed.matches("Would clear").count(), left.len() - throttles.len(), "{listed}");
    assert_eq!(kafka.throttle_settings(), left);
    kafka.rackplan("apply").arg("--clear-throttles").success();
    kafka.rackplan("status").arg("--exit-code").success();
    await_nothing_of_ours(kafka, &throttles);
    kafka.assert_holds(&records);
}
