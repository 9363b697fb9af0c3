//! From Kafka's own output to a plan that Kafka executes.

use crate::harness::{Kafka, Run};

#[test]
fn records_survive_the_loss_of_a_broker() {
    let mut kafka = Kafka::start(&["a", "a", "b"]);
    kafka.create_topic("orders", &[&[1, 2, 3], &[3, 1, 2]], &[("min.insync.replicas", "2")]);
    let records = kafka.fill("orders", 100);
    kafka.kill(3);
    let described = kafka.tool("kafka-topics").arg("--describe").success();
    assert!(described.contains("Leader: 1\tReplicas: 3,1,2"), "{described}");
    kafka.assert_holds(&records);
    kafka.restart(3);
    kafka.await_partitions("broker 3 is in sync", |all| all["orders-1"].isr == [1, 2, 3]);
}
