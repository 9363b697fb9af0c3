//! A run as a user who has only the rights that the manual lists.

use std::fs;

use super::{assert_applied, await_throttles, configure, plan};
use crate::harness::{Kafka, Run, Setup, rackplan, wait_until};

const PASSWORD: &str = "operator-s3cr3t";
const LOGIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const USERS: &str = "listener.name.login.plain.sasl.jaas.config";

/// Adds an authorizer, and a listener on which `operator` logs in.
pub fn setup(setup: Setup) -> Setup {
    let properties = vec![
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer".into(),
        "super.users=User:ANONYMOUS".into(),
        "sasl.enabled.mechanisms=PLAIN".into(),
        format!(r#"{USERS}={LOGIN} user_operator="{PASSWORD}";"#),
    ];
    Setup { properties, listeners: vec![("LOGIN", "SASL_PLAINTEXT")], ..setup }
}

fn allow(kafka: &Kafka, resource: &str, operations: &[&str]) {
    let mut acls = kafka.tool("kafka-acls");
    acls.args(["--add", "--allow-principal=User:operator", resource]);
    acls.args(operations.iter().map(|operation| format!("--operation={operation}"))).success();
}

pub fn change_a_replication_factor_with_the_listed_rights(kafka: &mut Kafka) {
    // Up to 3.9, kafka-configs cannot change a broker that has a secret among its own settings.
    let secret = format!(r#"{USERS}=[{LOGIN} user_operator="{PASSWORD}";]"#);
    configure(kafka, "brokers", "1", ["--add-config", &secret]);
    kafka.create_topic("single", &[&[1], &[1]], &[]);
    let records = kafka.fill("single", 100);
    let before = (kafka.assignment(), kafka.throttle_settings());
    plan(kafka, "rf", &["--topics=single", "--replication-factor=2"]);
    let client = format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n\
         sasl.jaas.config={LOGIN} username=\"operator\" password=\"{PASSWORD}\";\n"
    );
    fs::write(kafka.dir().join("client.properties"), client).unwrap();
    let apply = |option| {
        let mut apply = rackplan();
        apply.current_dir(kafka.dir()).args([
            "apply",
            "--bootstrap-server",
            &kafka.address(1, "LOGIN"),
        ]);
        let ran = apply
            .args(["--plan=rf", "--command-config=client.properties", "--accept-risk", option])
            .finish();
        assert!(!ran.to_string().contains(PASSWORD));
        ran
    };
    let assert_lacks = |right: &str| {
        wait_until(&format!("a run lacks the {right}"), || {
            let denied = apply("-vv");
            assert_eq!(denied.code, Some(1), "{denied}");
            denied.stderr.contains(&format!("lacks the {right}"))
        });
        assert_eq!((kafka.assignment(), kafka.throttle_settings()), before);
    };

    allow(kafka, "--topic=*", &["Describe", "DescribeConfigs"]);
    allow(kafka, "--cluster", &["Describe", "DescribeConfigs", "AlterConfigs"]);
    assert_lacks("Alter right on the cluster");
    allow(kafka, "--cluster", &["Alter"]);
    assert_lacks("AlterConfigs right on single");
    allow(kafka, "--topic=*", &["AlterConfigs"]);
    wait_until("the rights are in force", || apply("--dry-run").code == Some(0));

    apply("-vv").success();
    let mut status = rackplan();
    status.current_dir(kafka.dir()).args([
        "status",
        "--bootstrap-server",
        &kafka.address(1, "LOGIN"),
    ]);
    let status = status.arg("--command-config=client.properties").finish();
    assert!(status.code == Some(0) && !status.stderr.contains("NOT checked"), "{status}");
    assert_applied(kafka, "rf");
    assert_eq!(kafka.assignment()["single-0"].len(), 2);
    apply("--rollback").success();
    assert_eq!(kafka.assignment(), before.0);
    await_throttles(kafka, &before.1);
    kafka.assert_holds(&records);
    assert!(!fs::read_to_string(kafka.dir().join("rf/run/events.log")).unwrap().contains(PASSWORD));
}
