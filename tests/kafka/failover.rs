//! The leaders that `check` foretells for the loss of a rack, against those that Kafka elects.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::{Kafka, Run};

#[test]
fn a_stopped_racks_leaders_go_where_check_said() {
    let mut kafka = Kafka::start(&["a", "b", "b", "c"]);
    // The second replica of most is in the rack too, so the third must take over.
    let lists =
        [&[3, 2, 4][..], &[2, 3, 4], &[3, 2, 4], &[3, 4, 1], &[2, 1, 4], &[1, 3, 4], &[4, 2, 1]];
    kafka.create_topic("orders", &lists, &[]);
    kafka.await_preferred_leaders();
    let report = kafka.rackplan("check").args(["--format", "json"]).success();
    let report: Value = serde_json::from_str(&report).unwrap();
    let foretold = &report["now"]["failover"]["racks"][1];

    kafka.kill(2);
    kafka.kill(3);
    let after = kafka.await_partitions("rack b leads nothing", |all| {
        all.values().all(|placement| matches!(placement.leader, Some(1 | 4)))
    });
    let led = after.values().counts_by(|placement| placement.leader);
    let (busiest, leaders) = led.into_iter().max_by_key(|&(_, leaders)| leaders).unwrap();
    assert_eq!(foretold["lost"], "b");
    assert_eq!(
        foretold["leaders"],
        json!({"broker": busiest, "value": leaders, "utilisation": null})
    );
    assert_eq!((busiest, leaders), (Some(4), 5));

    // Broker 1 is the only other running replica of two of those, and both name a dead broker.
    let demotion = kafka.rackplan("plan").args(["--demote-broker=4", "--out=demote"]).finish();
    assert_eq!(demotion.code, Some(4), "{demotion}");
    let lists = kafka.lists_of("demote/reassignment.json");
    assert_eq!(lists.values().collect_vec(), [&[1, 3, 4], &[1, 2, 4]]);
    let by_hand = ["--execute", "--reassignment-json-file", "demote/batches/0001.json"];
    let refused = kafka.tool("kafka-reassign-partitions").args(by_hand).finish();
    assert!(refused.to_string().contains("Unknown broker id"), "{refused}");
}

#[test]
fn leaders_are_evened_while_a_rack_is_stopped() {
    let mut kafka = Kafka::start(&["a", "b", "c"]);
    let lists = [&[3, 1, 2][..], &[1, 2, 3], &[2, 3, 1]].repeat(4);
    kafka.create_topic("orders", &lists, &[("min.insync.replicas", "2")]);
    kafka.await_preferred_leaders();
    let writer = kafka.keep_writing("orders", 1000);
    kafka.kill(3);
    let await_leaders = |expected: [usize; 2]| {
        kafka.await_partitions(&format!("the survivors lead {expected:?}"), |all| {
            let led = |id| all.values().filter(|placement| placement.leader == Some(id)).count();
            [led(1), led(2)] == expected && all.values().all(|placement| placement.isr == [1, 2])
        })
    };
    await_leaders([8, 4]);

    let checked = kafka.rackplan("check").arg("--fail-on=critical").finish();
    assert!(checked.code == Some(3) && checked.stdout.contains("broker 1 has 8"), "{checked}");
    kafka.rackplan("plan").args(["--leaders-only", "--out=even"]).success();
    kafka.rackplan("apply").arg("--plan=even").success();
    await_leaders([6, 6]);
    kafka.assert_holds(&writer.stop());
}
