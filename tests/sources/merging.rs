//! Several files, and `--racks`, make one cluster.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{assert_mentions, column, run};

const TOPICS: &str = "Topic: a-1 PartitionCount: 2 ReplicationFactor: 2 Configs:
    Topic: a-1 Partition: 0 Leader: 1 Replicas: 1,2 Isr: 1,2
    Topic: a-1 Partition: 1 Leader: 2 Replicas: 2,3 Isr: 2
    Topic: b PartitionCount: 1 ReplicationFactor: 1 Configs:
    Topic: b Partition: 0 Leader: none Replicas: 4 Isr: 4\n";
const BROKERS: &str = "b1:9092 (id: 1 rack: x) -> (\nb5:9092 (id: 5 rack: y) -> (\n";

/// One directory on each broker, holding logs of these names and sizes.
pub fn log_dirs(brokers: &[(u32, &[(&str, u64)])]) -> String {
    let brokers = brokers.iter().map(|(id, logs)| {
        let logs = logs.iter().map(|(name, size)| {
            let future = name.ends_with('*');
            json!({"partition": name.trim_end_matches('*'), "size": size, "isFuture": future})
        });
        let dir = json!({"logDir": "/d", "error": null, "partitions": logs.collect_vec()});
        json!({"broker": id, "logDirs": [dir]})
    });
    json!({"version": 1, "brokers": brokers.collect_vec()}).to_string()
}

#[test]
fn the_order_of_files_and_repeats_change_nothing() {
    let sizes = log_dirs(&[(1, &[("a-1-0", 5)]), (2, &[("a-1-0", 7), ("a-1-1", 9)])]);
    let plain = r#"{"partitions": [{"topic": "b", "partition": 0, "replicas": [4]}]}"#;
    let files = [("t", TOPICS), ("b", BROKERS), ("s", &sizes), ("p", plain)];
    let expected = run("snapshot t b s", &files);
    assert_eq!(column(&expected.snapshot()["partitions"], "size_bytes"), json!([7, 9, null]));
    for order in ["t", "b", "s", "p"].iter().permutations(4) {
        let outcome = run(&format!("snapshot {} s t b", order.iter().join(" ")), &files);
        assert_eq!((outcome.stdout, &outcome.stderr), (expected.stdout.clone(), &expected.stderr));
    }
}

#[test]
fn only_a_listing_shows_that_a_broker_is_down() {
    let files = [("t", TOPICS), ("b", BROKERS)];
    let states = |arguments| column(&run(arguments, &files).snapshot()["brokers"], "state");
    // 2 is seen leading. 3 is out of sync, and 4 is in the ISR of an offline partition.
    assert_eq!(states("snapshot t b"), json!([null, null, "down", "down", null]));
    assert_eq!(states("snapshot t"), json!([null, null, null, null]));
    assert_eq!(states("snapshot t --racks 1=x"), json!([null, null, null, null]));
}

#[test]
fn a_snapshot_without_a_listing_does_not_become_one() {
    let saved = run("snapshot t", &[("t", TOPICS)]).stdout;
    let files = [("t", TOPICS), ("b", BROKERS), ("saved", &saved)];
    assert_eq!(run("snapshot saved b", &files).stdout, run("snapshot t b", &files).stdout);
}

#[test]
fn racks_are_supplied_and_overridden_with_a_warning() {
    let files = [("t", TOPICS), ("b", BROKERS)];
    let outcome = run("snapshot t b --racks 1=z,2=y,5=y,9=q", &files);
    assert_eq!(column(&outcome.snapshot()["brokers"], "rack"), json!(["z", "y", null, null, "y"]));
    assert_mentions(
        &outcome.stderr,
        &[r#"Broker 1 is labelled "x", but --racks says "z""#, "broker 9. The cluster has no such"],
    );
    assert!(!outcome.stderr.contains("Broker 5"));
    let outcome = run("snapshot t --racks 9=q", &files);
    assert_eq!(outcome.snapshot()["brokers"][4], json!({"id": 9, "rack": "q"}));
    assert_mentions(&outcome.stderr, &["broker 9", "running and empty"]);
    run("snapshot t --racks 1=a --racks 1=b", &files).assert_error(&["broker 1 two racks"]);
}

#[test]
fn files_that_disagree_are_both_named() {
    let cases = [
        ("\nTopic: a-1 Partition: 1 Replicas: 3,2", "t, line 3 about the replicas of a-1-1"),
        ("\nTopic: a-1 Partition: 0 Leader: 2 Replicas: 1,2 Isr: 2,1", "the leader of a-1-0"),
        ("\nTopic: b PartitionCount: 2", "t, line 4 about the partition count of b"),
        ("\nb5:9092 (id: 5 rack: null) -> (", "b, line 2 about the rack of broker 5"),
        ("\n5 b5 9092 y fenced broker", "b, line 2 about the state of broker 5"),
        ("\nb-0: replicas: 5,4. adding: 5.", "t, line 5 about the replicas of b-0"),
    ];
    for (other, about) in cases {
        run("snapshot t b other", &[("t", TOPICS), ("b", BROKERS), ("other", other)])
            .assert_error(&["other, line 2: this disagrees with", about]);
    }
    let kept = |ms| format!("Topic: b PartitionCount: 1 Configs: retention.ms={ms}");
    run("snapshot t x y", &[("t", TOPICS), ("x", &kept(5)), ("y", &kept(-1))])
        .assert_error(&["about the retention of b"]);
    let of = |id| json!({"cluster_id": id, "brokers": [{"id": 1}], "partitions": []}).to_string();
    run("snapshot x y", &[("x", &of("x")), ("y", &of("y"))]).assert_error(&["the cluster id"]);
}

#[test]
fn strays_and_second_copies_take_space_but_are_not_replicas() {
    let logs: &[_] = &[("a-1-0", 10), ("a-1-0*", 4), ("a-1-1", 20), ("gone-3", 100)];
    let outcome = run("snapshot t s", &[("t", TOPICS), ("s", &log_dirs(&[(1, logs)]))]);
    let snapshot = outcome.snapshot();
    assert_eq!(
        snapshot["brokers"][0]["log_dirs"],
        json!([{"path": "/d", "failed": false, "logs": 4, "log_bytes": 134,
                "future_logs": [{"topic": "a-1", "partition": 0, "bytes": 4}],
                "strays": ["a-1-1", "gone-3"], "other_bytes": 124}])
    );
    assert_eq!(snapshot["partial"], true);
    assert_mentions(&outcome.stderr, &["gone-3 on broker 1", "No size is known for 1 partition"]);
}

#[test]
fn a_copy_under_way_is_progress_and_not_the_size() {
    let moving = "Topic: m Partition: 0 Leader: 1 Replicas: 2,1 Isr: 1 \
                  Adding Replicas: 2 Removing Replicas: 1";
    let sizes = log_dirs(&[(2, &[("m-0", 30)])]);
    let snapshot = run("snapshot t s", &[("t", moving), ("s", &sizes)]).snapshot();
    assert_eq!(snapshot["partitions"][0]["copied"], json!([{"broker": 2, "bytes": 30}]));
    assert_eq!(snapshot["partitions"][0]["size_bytes"], Value::Null);
}

#[test]
fn filtered_or_withheld_log_directories_show_no_broker_as_empty() {
    let dirs_of_5 = |sizes: &str| {
        let outcome = run("snapshot t b s", &[("t", TOPICS), ("b", BROKERS), ("s", sizes)]);
        (outcome.snapshot()["brokers"][4]["log_dirs"][0]["logs"].clone(), outcome.stderr)
    };
    assert_eq!(dirs_of_5(&log_dirs(&[(1, &[("a-1-0", 1)]), (5, &[])])).0, 0);
    let (logs, warnings) = dirs_of_5(&log_dirs(&[(1, &[]), (4, &[("b-0", 1)]), (5, &[])]));
    assert_eq!(logs, Value::Null);
    assert_mentions(&warnings, &["leave out a-1"]);
    let (logs, warnings) = dirs_of_5(r#"{"brokers": [{"broker": 5, "logDirs": []}]}"#);
    assert_eq!(logs, Value::Null);
    assert_mentions(&warnings, &["no directory for broker 5"]);
}

#[test]
fn one_broker_cut_out_of_the_log_directories_is_refused() {
    let broker =
        json!({"broker": 5, "logDirs": [{"logDir": "/d", "error": null, "partitions": []}]});
    for excerpt in [format!("{broker:#}"), broker.to_string(), format!("{:#}", json!([broker]))] {
        let outcome = run("snapshot t b s", &[("t", TOPICS), ("b", BROKERS), ("s", &excerpt)]);
        assert_eq!(outcome.code, Some(1), "{excerpt}");
        assert_mentions(&outcome.stderr, &["Save the whole output"]);
    }
}

#[test]
fn a_failed_directory_is_kept() {
    let sizes = log_dirs(&[(1, &[])]).replace("null", "\"KafkaStorageException\"");
    let snapshot = run("snapshot t s", &[("t", TOPICS), ("s", &sizes)]).snapshot();
    assert_eq!(snapshot["brokers"][0]["log_dirs"][0]["failed"], true);
}

#[test]
fn without_a_listing_a_broker_that_is_in_no_isr_gets_no_replica() {
    let plan = |lists_with_3: usize| {
        let line = |number| {
            let (replicas, isr) = if number < lists_with_3 { ("1,3", "1") } else { ("1,2", "1,2") };
            format!("Topic: t Partition: {number} Leader: 1 Replicas: {replicas} Isr: {isr}\n")
        };
        let topics: String = (0..9).map(line).collect();
        run("plan t --racks 1=a,2=b,3=c --format diff", &[("t", &topics)])
    };
    let dead = plan(2);
    crate::assert_mentions(&dead.stderr, &["Broker 3 is in no ISR"]);
    assert!(dead.stdout.contains("->") && !dead.stdout.contains("+3"), "{}", dead.stdout);
    assert!(plan(1).stdout.contains("+3"));
}
