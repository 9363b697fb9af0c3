//! Clusters that answer in ways that a real Apache Kafka cannot be made to.

#[path = "../../mocks/broker.rs"]
mod mock;

use kafka_protocol::ResponseError::{NotController, RequestTimedOut, UnknownServerError};
use serde_json::json;

use self::mock::{MockCluster, State};
use super::connect;
use crate::{Outcome, assert_mentions, column};

fn read(state: State) -> Outcome {
    connect(&MockCluster::start(state).address(), "")
}

fn moving_from_2_to_3() -> State {
    State {
        replicas: vec![1, 3, 2],
        isr: vec![1, 2],
        moving: Some([vec![1, 3, 2], vec![3], vec![2]]),
        ..State::default()
    }
}

#[test]
fn moves_are_asked_for_again_through_a_change_of_controller() {
    let move_faults = vec![Some(NotController.code()), None, Some(RequestTimedOut.code())];
    let cluster = MockCluster::start(State { move_faults, ..moving_from_2_to_3() });
    let snapshot = connect(&cluster.address(), "").snapshot();
    assert_eq!(snapshot["partitions"][0]["adding_replicas"], json!([3]));
    assert_eq!(cluster.state().move_faults, []);
}

#[test]
fn a_cluster_that_keeps_failing_to_list_moves_is_not_read_as_idle() {
    for (fault, cause) in [
        (Some(NotController.code()), "NotController"),
        (Some(UnknownServerError.code()), "UnknownServerError"),
        (None, "the connection was closed"),
    ] {
        let cluster =
            MockCluster::start(State { move_faults: vec![fault; 1000], ..moving_from_2_to_3() });
        connect(&cluster.address(), "request.timeout.ms=3000")
            .assert_error(&["cannot tell which partitions are moving", cause]);
    }
}

#[test]
fn with_zookeeper_the_isr_and_the_leader_may_outlast_a_replica() {
    let snapshot = read(State { replicas: vec![1, 3], ..State::default() }).snapshot();
    assert_eq!(snapshot["partitions"][0]["isr"], json!([1, 3]));
    let snapshot = read(State { replicas: vec![2, 3], ..State::default() }).snapshot();
    assert_eq!(column(&snapshot["partitions"], "leader"), json!([null]));
}

#[test]
fn redpanda_is_recognised_and_its_moves_and_sizes_are_read_rightly() {
    let outcome = read(State {
        cluster_id: "redpanda.test",
        replicas: vec![1, 3],
        isr: vec![1, 3],
        moving: Some([vec![1, 3], vec![3], vec![2]]),
        dirs: vec![("/data", Some(100)), ("remote://bucket", Some(9000))],
        ..State::default()
    });
    assert_mentions(&outcome.stderr, &["This cluster is Redpanda"]);
    let snapshot = outcome.snapshot();
    let row = &snapshot["partitions"][0];
    assert_eq!(
        json!([row["replicas"], row["removing_replicas"], row["isr"], row["size_bytes"]]),
        json!([[1, 3, 2], [2], null, 100])
    );
    assert_eq!(column(&snapshot["brokers"][0]["log_dirs"], "path"), json!(["/data"]));
}

#[test]
fn a_plan_is_not_run_on_redpanda() {
    let redpanda = MockCluster::start(State { cluster_id: "redpanda.test", ..State::default() });
    let record = json!({
        "version": 1, "brokers": [], "ignore_racks": false, "max_disk_fill": 0.85,
        "other_partitions": "", "batches": 0, "batch_size": 1, "elections": 0,
        "risks": [], "throttle_risks": [], "unrestorable": [],
    });
    let arguments = format!("apply --bootstrap-server {} --plan .", redpanda.address());
    crate::run(&arguments, &[("rollout.json", &record.to_string())])
        .assert_error(&["this is Redpanda"]);
}

#[test]
fn redpanda_s_silent_refusal_is_not_read_as_empty_disks() {
    let dirs = vec![("/data", None), ("remote://", None)];
    let outcome = read(State { cluster_id: "redpanda.test", dirs, ..State::default() });
    assert_mentions(&outcome.stderr, &["Sizes and disks are unknown", "lacks the Describe right"]);
    assert_eq!(outcome.snapshot()["partial"], true);
}

#[test]
fn log_directories_are_asked_for_again() {
    let dir_faults = vec![UnknownServerError.code(); 4];
    let snapshot = read(State { dir_faults, ..State::default() }).snapshot();
    assert_eq!(column(&snapshot["brokers"], "capacity_bytes"), json!(vec![1u64 << 40; 3]));
}

#[test]
fn a_directory_that_cannot_be_read_is_neither_failed_nor_empty() {
    let dir_faults = vec![UnknownServerError.code(); 1000];
    let snapshot = read(State { dir_faults, ..State::default() }).snapshot();
    assert_eq!(column(&snapshot["brokers"], "disks_unread"), json!([true, true, true]));
    assert_eq!(column(&snapshot["brokers"], "log_dirs"), json!([null, null, null]));
}

#[test]
fn only_zookeeper_counts_as_having_no_quorum() {
    assert_eq!(read(State::default()).snapshot()["quorum_voters"], json!([]));
    let redpanda = State { cluster_id: "redpanda.test", ..State::default() };
    assert_eq!(read(redpanda).snapshot()["quorum_voters"], json!(null));
    for fault in [UnknownServerError.code(), 0] {
        let outcome = read(State { quorum_fault: Some(fault), ..State::default() });
        assert_eq!(outcome.snapshot()["quorum_voters"], json!(null));
        assert_mentions(&outcome.stderr, &["no broker counts as safe to stop"]);
    }
}
