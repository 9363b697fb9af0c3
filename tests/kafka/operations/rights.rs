//! A run as a user who has only the rights that the manual lists.

use std::fs;

use super::{assert_applied, plan, throttle_settings};
use crate::harness::{Kafka, Run, Setup, Tools, wait_until};

const PASSWORD: &str = "operator-s3cr3t";
const LOGIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

fn allow(kafka: &Kafka, resource: &str, operations: &[&str]) {
    let mut acls = kafka.tool("kafka-acls");
    acls.args(["--add", "--allow-principal=User:operator", resource]);
    acls.args(operations.iter().map(|operation| format!("--operation={operation}"))).success();
}

#[test]
fn the_listed_rights_raise_a_replication_factor_and_roll_it_back() {
    let kafka = Kafka::start_with(Setup {
        racks: vec!["a", "b"],
        properties: vec![
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer".into(),
            "super.users=User:ANONYMOUS".into(),
            "sasl.enabled.mechanisms=PLAIN".into(),
            format!(
                r#"listener.name.login.plain.sasl.jaas.config={LOGIN} user_operator="{PASSWORD}";"#
            ),
        ],
        listeners: vec![("LOGIN", "SASL_PLAINTEXT")],
        ..Setup::default()
    });
    kafka.create_topic("orders", &[&[1], &[1]], &[]);
    let records = kafka.fill("orders", 100);
    let start = kafka.assignment();
    plan(&kafka, "plan", &["--replication-factor=2", "--rebalance"]);
    let client = format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n\
         sasl.jaas.config={LOGIN} username=\"operator\" password=\"{PASSWORD}\";\n"
    );
    fs::write(kafka.dir().join("client.properties"), client).unwrap();
    let apply = |option| {
        let mut apply = kafka.apply_through("LOGIN", "plan", Tools::WithSh);
        let ran = apply.args(["--command-config=client.properties", option]).finish();
        assert!(!ran.to_string().contains(PASSWORD));
        ran
    };

    allow(&kafka, "--topic=*", &["Describe", "DescribeConfigs", "AlterConfigs"]);
    allow(&kafka, "--cluster", &["Describe", "DescribeConfigs", "AlterConfigs"]);
    // Without Alter, the tool sets its throttles and then fails to move anything.
    wait_until("the rights are in force and the run gives up", || {
        let denied = apply("--accept-risk");
        assert_eq!(denied.code, Some(1), "{denied}");
        denied.stderr.contains("no effect")
    });
    assert_eq!((kafka.assignment(), throttle_settings(&kafka)), (start.clone(), [].into()));

    allow(&kafka, "--cluster", &["Alter"]);
    let ran = apply("--accept-risk");
    assert!(ran.code == Some(0) && ran.stderr.contains("Electing"), "{ran}");
    assert_applied(&kafka, "plan");
    apply("--rollback").success();
    assert_eq!((kafka.assignment(), throttle_settings(&kafka)), (start, [].into()));
    kafka.assert_holds(&records);
    assert!(
        !fs::read_to_string(kafka.dir().join("plan/run/tools.log")).unwrap().contains(PASSWORD)
    );
}
