//! What each kind of output means.

use serde_json::{Value, json};

use crate::{assert_mentions, column, fixture, read};

const ONE_PARTITION: &str = r#"{"partitions": [{"topic": "t", "partition": 0, "replicas": [1]}]}"#;

fn brokers_of(listing: &str) -> Value {
    read(format!("{listing}\n{ONE_PARTITION}"))["brokers"].take()
}

#[test]
fn replica_lists_keep_their_order_in_every_form() {
    let cases = [
        ("describe-zk-leader-minus1.txt", json!([[1, 2], [2, 1], [3, 1], [3, 4], [4, 3]])),
        ("describe-3x-tabs-to-spaces.txt", json!([[1, 2, 3], [2, 3, 1], [3, 1, 2], [4], [5]])),
        ("describe-rows-without-topic.txt", json!([[3, 1, 2], [1, 2, 3], [2, 3, 1]])),
        ("describe-under-replicated-only.txt", json!([[3, 1], [1, 2], [1, 3]])),
        ("kcat-L-text.txt", json!([[4], [1, 2, 3], [2, 3, 1], [3, 1]])),
        ("kcat-L.json", json!([[1, 2]])),
        ("generate-current-and-proposed.txt", json!([[1, 2], [2, 3], [3, 1]])),
        ("execute-transcript.txt", json!([[1, 2], [2, 3], [3, 1]])),
        ("handwritten-version-last.json", json!([[2, 1], [1, 3], [3, 1]])),
    ];
    for (file, lists) in cases {
        assert_eq!(column(&read(fixture(file))["partitions"], "replicas"), lists, "{file}");
    }
}

#[test]
fn eligible_leaders_are_not_in_sync() {
    assert_eq!(
        read(fixture("describe-4x-elr-leader-none.txt"))["partitions"][0],
        json!({"topic": "lights.rf1", "partition": 0, "replicas": [3], "leader": -1, "isr": []})
    );
}

#[test]
fn a_move_and_min_isr_are_read_among_throttle_lists() {
    let snapshot = read(fixture("describe-mid-reassignment.txt"));
    assert_eq!(column(&snapshot["partitions"], "adding_replicas"), json!([[4], null, [5]]));
    assert_eq!(column(&snapshot["partitions"], "removing_replicas"), json!([[1], null, []]));
    assert_eq!(snapshot["topics"], json!([{"topic": "cargo", "min_isr": 2}]));
}

#[test]
fn an_unmarked_move_gets_a_warning_until_the_list_of_moves_is_added() {
    let describe = "Topic: t PartitionCount: 2 ReplicationFactor: 2 Configs:
        Topic: t Partition: 0 Leader: 1 Replicas: 1,2 Isr: 1,2
        Topic: t Partition: 1 Leader: 1 Replicas: 3,2,1 Isr: 1,2\n";
    assert_mentions(&read(describe)["warnings"].to_string(), &["of t have extra replicas"]);
    let list = "Current partition reassignments:\nt-1: replicas: 3,2,1. adding: 3. removing: 1.";
    let snapshot = read(format!("{list}\n{describe}"));
    assert_eq!(snapshot["warnings"], Value::Null);
    assert_eq!(snapshot["partitions"][1]["removing_replicas"], json!([1]));
}

#[test]
fn observers_placement_tiering_and_deletion_mark_the_topic() {
    assert_eq!(
        read(fixture("describe-confluent-observers.txt"))["topics"],
        json!([{"topic": "ledger.stretch", "min_isr": 3, "constrained": true}])
    );
    let snapshot = read(
        "Topic:a\tPartitionCount:1\tReplicationFactor:1\tConfigs:min.insync.replicas=1\tMarkedForDeletion:true
        Topic: a\tPartition: 0\tLeader: 1\tReplicas: 1\tIsr: 1
        Topic: b PartitionCount: 1 Configs: remote.storage.enable=true,confluent.placement.constraints=
        Topic: b\tPartition: 0\tLeader: 1\tReplicas: 1\tIsr: 1\tOffline: \tObservers:
        Topic: c\tPartition: 0\tLeader: 1\tReplicas: 1,2\tIsr: 1\tLiveObservers: 2",
    );
    assert_eq!(
        snapshot["topics"],
        json!([
            {"topic": "a", "min_isr": 1, "deleting": true},
            {"topic": "b", "tiered": true},
            {"topic": "c", "constrained": true}
        ])
    );
}

#[test]
fn a_wrapped_header_keeps_its_settings() {
    let snapshot = read(
        "Topic: t PartitionCount: 1 ReplicationFactor: 1\nConfigs: cleanup.policy=compact,min.ins\n\
         ync.replicas=2\n  Topic: t Partition: 0 Leader: 1 Replicas: 1 Isr: 1",
    );
    assert_eq!(snapshot["topics"][0]["min_isr"], 2);
}

#[test]
fn filtered_or_stale_output_is_marked_partial() {
    let whole = fixture("describe-mid-reassignment.txt");
    assert_eq!(read(&whole)["partial"], Value::Null);
    let kcat = fixture("kcat-L-text.txt");
    for partial in [
        fixture("describe-under-replicated-only.txt"),
        fixture("execute-transcript.txt"),
        whole.split_once('\n').unwrap().1.into(),
        format!("{whole}...\n"),
        format!("{whole}Error while executing topic command : Timed out\n"),
        kcat.replace("all topics", "wake"),
        kcat[kcat.find("topic \"wake").unwrap()..].into(),
    ] {
        assert_eq!(read(&partial)["partial"], true, "{partial}");
    }
}

#[test]
fn a_transcript_may_show_the_topics_to_move() {
    let generated = fixture("generate-current-and-proposed.txt");
    let shown = format!("$ cat t.json\n{}{generated}", fixture("topics-to-move.json"));
    assert_eq!(read(shown), read(&generated));
    assert_eq!(read(generated.replace("\n{", " {")), read(&generated));
}

#[test]
fn listings_give_racks_and_states() {
    assert_eq!(
        column(&brokers_of(&fixture("api-versions-full.txt")), "rack"),
        json!(["use1-az2", null, "use1-az6", "use1-az2"])
    );
    assert_eq!(
        brokers_of(&fixture("cluster-list-endpoints.txt")),
        json!([{"id": 1, "rack": "a"}, {"id": 2, "rack": null}, {"id": 3, "rack": "b", "state": "fenced"}])
    );
    assert_eq!(
        brokers_of("::1:9092 (id: 1 rack: row 4 (west) isFenced: false) -> ("),
        json!([{"id": 1, "rack": "row 4 (west)"}])
    );
}

#[test]
fn a_broker_that_did_not_answer_gets_a_warning() {
    let snapshot = read(fixture("api-versions-full.txt") + ONE_PARTITION);
    assert_mentions(&snapshot["warnings"].to_string(), &["Broker 4 is listed but did not answer"]);
}

#[test]
fn a_log_line_does_not_invent_a_broker() {
    let log = "[2026-02-10 11:02:09,431] WARN Error connecting to node b9:9092 (id: 9 rack: x)\n";
    let brokers = brokers_of(&(fixture("api-versions-4x-grep.txt") + log));
    assert_eq!(column(&brokers, "id"), json!([1, 3, 4]));
}

#[test]
fn configs_give_min_isr_and_racks_but_not_from_synonyms_or_defaults() {
    let snapshot = read(format!(
        "Dynamic configs for topic t are:
           min.insync.replicas=2 sensitive=false synonyms={{DEFAULT_CONFIG:min.insync.replicas=1}}
         All configs for broker 1 are:
           min.insync.replicas=3 sensitive=false synonyms={{}}
           broker.rack=az a sensitive=false synonyms={{STATIC_BROKER_CONFIG:broker.rack=az a}}
         Default configs for brokers in the cluster are:
           min.insync.replicas=4 sensitive=false synonyms={{}}
         {ONE_PARTITION}"
    ));
    assert_eq!(snapshot["topics"], json!([{"topic": "t", "min_isr": 2}]));
    assert_eq!(snapshot["brokers"], json!([{"id": 1, "rack": "az a"}]));
    for header in ["Configs for topic 't' are", "Configs for topics:t are"] {
        let old = format!("{header} message.downconversion=a,b,min.insync.replicas=2");
        assert_eq!(read(format!("{old}\n{ONE_PARTITION}"))["topics"], snapshot["topics"]);
    }
}

#[test]
fn kcat_shows_who_is_down_but_no_racks() {
    let snapshot = read(fixture("kcat-L-text.txt"));
    assert_eq!(column(&snapshot["brokers"], "state"), json!([null, null, null, "down"]));
    assert_eq!(snapshot["racks_known"], false);
}

#[test]
fn kcats_json_is_known_in_any_key_order() {
    let reordered = r#"{"topics": [{"partitions": [{"replicas": [{"id": 1}, {"id": 2}],
        "isrs": [{"id": 1}], "leader": 1, "partition": 0}], "topic": "t"}],
        "brokers": [{"id": 1}, {"id": 2}], "controllerid": 1}"#;
    assert_eq!(read(reordered), read(fixture("kcat-L.json")));
}

#[test]
fn figures_from_a_metrics_system_are_rounded_up() {
    let snapshot = read(
        r#"{"brokers": [{"id": 1, "capacity_bytes": 2e12}], "partitions": [{"topic": "t",
            "partition": 0, "replicas": [1], "size_bytes": null, "write_bytes_per_sec": 0.25}]}"#,
    );
    assert_eq!(snapshot["brokers"][0]["capacity_bytes"], 2_000_000_000_000_u64);
    assert_eq!(snapshot["partitions"][0]["write_bytes_per_sec"], 1);
}
