//! Brokers join, leave and die.

use std::fs;

use itertools::Itertools;

use super::{MIN_ISR_2, assert_applied, plan, throttle_settings};
use crate::harness::{Kafka, Run, Tools, wait_until};

/// Kafka allows this name, which a careless command line takes for an option.
const DASHED: &str = "--delete";

#[test]
fn a_broker_is_added_then_one_is_drained_then_a_dead_one_is_replaced() {
    let mut kafka = Kafka::start(&["a", "b", "c"]);
    kafka.create_topic("orders", &[&[1, 2, 3][..]; 4], &MIN_ISR_2);
    kafka.create_topic(DASHED, &[&[2, 3, 1][..]; 4], &MIN_ISR_2);
    let mut records = kafka.fill("orders", 500);
    records.extend(kafka.fill(DASHED, 200));
    let writers = ["orders", DASHED].map(|topic| kafka.keep_writing(topic, 2000));

    add_a_broker(&mut kafka);
    drain_a_live_broker(&kafka);
    replace_a_dead_broker(&mut kafka);

    for writer in writers {
        let written = writer.stop();
        assert!(!written.is_empty());
        records.extend(written);
    }
    kafka.assert_holds(&records);
}

fn add_a_broker(kafka: &mut Kafka) {
    // Planned before the broker is there, which the script must notice.
    plan(kafka, "grow", &["--add-broker", "4=b", "--batch-size", "2"]);
    let early = kafka.apply("grow", Tools::WithSh).finish();
    assert!(
        early.code == Some(1) && early.stderr.contains("Broker 4 is down or has not joined"),
        "{early}"
    );

    kafka.add_broker("b");
    assert_eq!(kafka.status("grow")["state"], "not_started");
    kafka.apply("grow", Tools::WithSh).arg("--stop-after-batch").success();
    kafka.await_lists_of("grow/batches/0001.json");
    let paused = kafka.status("grow");
    assert!(paused["state"] == "moving" && paused["batches_done"] == 1, "{paused}");
    assert_eq!(throttle_settings(kafka), [].into());

    kafka.apply("grow", Tools::WithSh).success();
    assert_applied(kafka, "grow");
    let leaders = kafka.partitions().into_values().counts_by(|partition| partition.replicas[0]);
    assert_eq!(leaders, [(1, 2), (2, 2), (3, 2), (4, 2)].into());
    assert_eq!(throttle_settings(kafka), [].into());
}

fn drain_a_live_broker(kafka: &Kafka) {
    let is_safe = || kafka.status("drain")["drains"][0]["safe_to_stop"] == true;
    plan(kafka, "drain", &["--remove-broker", "2"]);
    assert!(!is_safe());
    kafka.apply("drain", Tools::WithoutSh).arg("--accept-risk").success();
    assert_applied(kafka, "drain");
    wait_until("broker 2 is safe to stop", is_safe);
    let logs = kafka.tool("kafka-log-dirs").args(["--describe", "--broker-list", "2"]).success();
    assert!(logs.contains(r#""partitions":[]"#), "{logs}");
}

fn replace_a_dead_broker(kafka: &mut Kafka) {
    kafka.kill(3);
    kafka.await_partitions("broker 3 is out of every ISR", |all| {
        all.values().all(|p| !p.isr.contains(&3))
    });
    plan(kafka, "replace", &["--replace-broker", "3=2"]);

    // Kafka's own --throttle waits for the dead broker until it times out.
    let impatient = "default.api.timeout.ms=15000\nrequest.timeout.ms=15000\n";
    fs::write(kafka.dir().join("impatient.properties"), impatient).unwrap();
    let mut by_hand = kafka.tool("kafka-reassign-partitions");
    by_hand.args([
        "--command-config",
        "impatient.properties",
        "--execute",
        "--throttle",
        "5000000",
    ]);
    let by_hand = by_hand.args(["--reassignment-json-file", "replace/batches/0001.json"]).finish();
    assert_eq!(by_hand.code, Some(1), "{by_hand}");
    assert_eq!(kafka.status("replace")["state"], "not_started");
    let left_behind = throttle_settings(kafka);

    kafka.apply("replace", Tools::WithSh).args(["--accept-risk", "--throttle", "7MB/s"]).success();
    assert_applied(kafka, "replace");
    assert!(kafka.partitions().values().all(|partition| partition.isr == [1, 2, 4]));
    assert_eq!(throttle_settings(kafka), left_behind);
    let log = fs::read_to_string(kafka.dir().join("replace/run/tools.log")).unwrap();
    let (before_moving, _) = log.split_once("--execute").unwrap();
    assert_eq!(
        before_moving.matches("leader.replication.throttled.rate=[7000000]").count(),
        3,
        "{log}"
    );
    assert_eq!(kafka.status("replace")["drains"][0]["safe_to_stop"], false);
}
