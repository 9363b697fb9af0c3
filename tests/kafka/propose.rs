//! Scheduled proposals against a live cluster.

mod manual;

use std::fs;

use itertools::Itertools;
use serde_json::Value;

use crate::harness::{Kafka, Run};

#[track_caller]
fn expect(kafka: &Kafka, outcome: &str) -> Value {
    let arguments = ["--config", "rackplan.toml", "--format", "json"];
    let printed = kafka.rackplan("propose").args(arguments).success();
    let json: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(json["outcome"], outcome, "{printed}");
    json
}

#[test]
fn it_proposes_once_for_a_skewed_topic_and_is_quiet_before_and_after() {
    let mut kafka = Kafka::start(&["a", "b", "c"]);
    // The test's disk may be any amount full.
    let config = "folder = 'proposals'\n[request]\nmax-disk-fill = '100%'\n";
    fs::write(kafka.dir().join("rackplan.toml"), config).unwrap();
    kafka.create_topic("even", &[&[1, 2], &[2, 3], &[3, 1]], &[]);
    let quiet = kafka.rackplan("propose").args(["--config", "rackplan.toml"]).finish();
    assert_eq!((quiet.code, quiet.stdout.as_str(), quiet.stderr.as_str()), (Some(0), "", ""));

    kafka.create_topic("skewed", &[&[1, 2][..]; 6], &[]);
    let records = kafka.fill("skewed", 100);
    let skewed = kafka.assignment();
    let id = expect(&kafka, "proposed")["proposal"]["id"].clone();
    let more_records = kafka.fill("even", 100);
    assert_eq!(expect(&kafka, "unchanged")["proposal"]["id"], id);
    assert_eq!(kafka.assignment(), skewed, "a proposal is never applied");

    kafka.script("proposals/latest").success();
    let applied = kafka.assignment().into_values().collect_vec();
    let leaders = applied.iter().counts_by(|list| list[0]);
    let replicas = applied.iter().flatten().counts();
    assert_eq!([1, 2, 3].map(|broker| (leaders[&broker], replicas[&broker])), [(3, 6); 3]);
    kafka.assert_holds(&records);
    kafka.assert_holds(&more_records);
    let closed = &expect(&kafka, "quiet")["closed"][0];
    assert_eq!((&closed["id"], closed["state"].as_str()), (&id, Some("applied")));

    kafka.kill(3);
    assert_eq!(expect(&kafka, "held_back")["reasons"][0], "Broker 3 is down.");
}
