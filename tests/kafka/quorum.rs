//! Shrinking a cluster in which three of the four brokers are voters of the controller quorum too.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::harness::{ANY_DISK, Kafka, Release, Run, Setup, rackplan, wait_until};

const LOGIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

#[test]
fn voters_are_kept_on_the_newest_kafka() {
    shrink_around_the_voters(Release::Newest);
}

#[test]
fn voters_are_kept_on_kafka_3_9() {
    shrink_around_the_voters(Release::V3_9);
}

fn shrink_around_the_voters(release: Release) {
    let mut kafka = start(release);
    kafka.create_topic("orders", &[&[1, 2, 3], &[3, 1, 2]], &[("min.insync.replicas", "2")]);
    let mut records = kafka.fill("orders", 200);
    let writer = kafka.keep_writing("orders", 1000);

    allow(&kafka, &["--topic=*", "--operation=Describe", "--operation=DescribeConfigs"]);
    assert_eq!(json_of(&mut as_reader(&kafka, "snapshot"))["quorum_voters"], Value::Null);
    allow(&kafka, &["--cluster", "--operation=Describe"]);
    wait_until("the manual's rights show the voters", || {
        json_of(&mut as_reader(&kafka, "snapshot"))["quorum_voters"] == json!([1, 2, 3])
    });
    fs::write(kafka.dir().join("quorum.txt"), kafka.quorum_status()).unwrap();
    let topics = kafka.tool("kafka-topics").arg("--describe").success();
    fs::write(kafka.dir().join("topics.txt"), topics).unwrap();
    let saved =
        json_of(rackplan().current_dir(kafka.dir()).args(["snapshot", "topics.txt", "quorum.txt"]));
    assert_eq!(saved["quorum_voters"], json!([1, 2, 3]));

    let voter = drain(&kafka, "voter", "--remove-broker=3");
    assert_eq!(voter["safe_to_stop"], false);
    assert!(
        voter["detail"].to_string().contains("a voter of the controller quorum (1, 2, 3)"),
        "{voter}"
    );

    // Broker 3 is empty now, so by bytes it would be the one to go.
    let chosen = drain(&kafka, "shrink", "--shrink=1");
    assert_eq!((&chosen["broker"], &chosen["safe_to_stop"]), (&json!(4), &json!(true)));
    kafka.kill(4);
    kafka.create_topic("after", &[&[1, 2, 3]], &[]);

    let written = writer.stop();
    assert!(!written.is_empty());
    records.extend(written);
    kafka.assert_holds(&records);
}

fn start(release: Release) -> Kafka {
    let kafka = Kafka::start_with(Setup {
        release,
        racks: vec!["a", "b", "c", "c"],
        more_voters: 2,
        listeners: vec![("LOGIN", "SASL_PLAINTEXT")],
        properties: vec![
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer".into(),
            "super.users=User:ANONYMOUS".into(),
            "sasl.enabled.mechanisms=PLAIN".into(),
            format!(r#"listener.name.login.plain.sasl.jaas.config={LOGIN} user_reader="s3cr3t";"#),
        ],
        ..Setup::default()
    });
    let client = format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n\
         sasl.jaas.config={LOGIN} username=\"reader\" password=\"s3cr3t\";\n"
    );
    fs::write(kafka.dir().join("reader.properties"), client).unwrap();
    kafka
}

fn allow(kafka: &Kafka, rights: &[&str]) {
    kafka
        .tool("kafka-acls")
        .args(["--add", "--allow-principal=User:reader"])
        .args(rights)
        .success();
}

fn as_reader(kafka: &Kafka, command: &str) -> Command {
    let mut rackplan = rackplan();
    rackplan.current_dir(kafka.dir()).args([command, "--command-config=reader.properties"]);
    rackplan.args(["--bootstrap-server", &kafka.address(1, "LOGIN")]);
    rackplan
}

#[track_caller]
fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(&command.success()).unwrap()
}

/// Plans and runs the request. Returns the verdict of `status` once the broker's logs are gone.
fn drain(kafka: &Kafka, bundle: &str, request: &str) -> Value {
    as_reader(kafka, "plan").args(ANY_DISK).args([request, "--out", bundle]).success();
    kafka.rackplan("apply").args(["--plan", bundle, "--accept-risk"]).success();
    let mut verdict = Value::Null;
    wait_until("the broker is empty", || {
        let status = json_of(as_reader(kafka, "status").args(["--plan", bundle, "--format=json"]));
        verdict = status["drains"][0].clone();
        !verdict["detail"].to_string().contains("still")
    });
    verdict
}
