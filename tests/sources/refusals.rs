//! What cannot be trusted is refused with its file, line and cause.

use crate::{assert_refused, fixture};

const HEADER: &str = "Topic: t PartitionCount: 1 ReplicationFactor: 3 Configs:\n";

#[test]
fn kinds_that_cannot_give_a_right_plan_say_what_to_run() {
    let cases = [
        (
            "describe-truncated.txt",
            3,
            "__consumer_offsets has 50 partitions, but the input shows 3",
        ),
        ("describe-joined-on-one-line.txt", 1, "foghorn has 1 partition, but the input shows 0"),
        ("json-hard-wrapped.txt", 3, "breaks inside a JSON string"),
        ("topics-to-move.json", 1, "input of --generate"),
        ("rpk-describe-summary.txt", 9, "hides the preferred leader"),
        ("rpk-describe-no-topic.txt", 1, "kafka-topics --describe"),
        ("rpk-cluster-info.txt", 7, "kafka-broker-api-versions"),
        ("ccloud-table.txt", 3, "Confluent CLI"),
        ("list-topic-0.8.0.txt", 1, "Kafka 0.8"),
        ("aws-list-nodes.json", 1, "subnets"),
        ("zk-broker-json.txt", 9, "ZooKeeper"),
        ("zk-topic-znode.txt", 2, "ZooKeeper"),
    ];
    for (file, line, cause) in cases {
        assert_refused(fixture(file), &[&format!("in.txt, line {line}:"), cause]);
    }
}

#[test]
fn a_partition_line_wrapped_at_any_column_is_never_misread() {
    let row = "Topic: t Partition: 0 Leader: 11 Replicas: 14,1,11 Isr: 1,11 \
               Adding Replicas: 14 Removing Replicas: 11 Elr:  LastKnownElr: ";
    let whole = crate::read(format!("{HEADER}{row}"));
    for column in 1..row.len() {
        let wrapped = format!("{HEADER}{}\n{}", &row[..column], &row[column..]);
        match rackplan::Snapshot::from_bytes("in.txt", wrapped.as_bytes()) {
            Ok(_) => assert_eq!(crate::read(&wrapped), whole, "{wrapped}"),
            Err(error) => crate::assert_mentions(&error.to_string(), &["in.txt, line "]),
        }
    }
}

#[test]
fn a_partition_that_kafka_could_not_have_shown_is_refused() {
    let cases = [
        ("Leader: 1 Replicas: 1,2", "expected Isr"),
        ("Leader: 1 Replicas: 1,2,1 Isr: 1", "broker 1 twice in its replicas"),
        ("Leader: 1 Replicas: Isr:", "has no replicas"),
        ("Leader: 3 Replicas: 1,2 Isr: 1", "broker 3 as leader"),
        ("Leader: 1 Replicas: 1,2 Isr: 1,3", "broker 3 in its ISR"),
        ("Leader: 1 Replicas: 1;2 Isr: 1", r#"found "1;2""#),
        ("Leader: 1 Replicas: 1,2147483648 Isr: 1", "ids end at 2147483647"),
        (
            "Leader: 1 Replicas: 1 Isr: 1 Adding Replicas: Removing Replicas: 1",
            "could not be making",
        ),
        ("Leader: 1 Replicas: 1 Isr: 1 Topic: t Partition: 1", "Topic comes twice"),
    ];
    for (fields, cause) in cases {
        assert_refused(format!("{HEADER}Topic: t Partition: 0 {fields}"), &["line 2:", cause]);
    }
    assert_refused(format!("{HEADER}Partition: 1 Replicas: 1"), &["line 1:", "shows partition 1"]);
    assert_refused("Partition: 0 Replicas: 1", &["line 1:", "no topic is named"]);
}

#[test]
fn json_faults_have_their_line() {
    let cases = [
        (r#"{"topic": "a b", "partition": 0, "replicas": [1]}"#, r#""a b" is not a topic name"#),
        (r#"{"topic": "..", "partition": 0, "replicas": [1]}"#, "not a topic name"),
        (r#"{"topic": "t", "partition": "0", "replicas": [1]}"#, "expected a whole number"),
        (r#"{"topic": "t", "partition": 0, "replicas": [-1]}"#, "expected a whole number"),
        (r#"{"topic": "t", "partition": 0}"#, "missing field `replicas`"),
        (r#"{"topic": "t", "partition": 0, "replicas": [1], "size_bytes": -1}"#, "negative"),
        (r#"{"topic": "t", "partition": 0, "replicas": [1],}"#, "trailing comma"),
        (r#"["t", 0, [1]]"#, "expected an object"),
    ];
    for (row, cause) in cases {
        let text = format!("$ cat plan.json\r\n{{\"partitions\": [\r\n{row}\r\n]}}");
        assert_refused(text, &["in.txt, line 3", cause]);
    }
    assert_refused(r#"{"version": 2, "partitions": []}"#, &["this is version 2"]);
    assert_refused(r#"{"partitions": [], "partitions": []}"#, &["comes twice"]);
    assert_refused("{'partitions': []}", &["line 1", "not valid JSON"]);
    assert_refused(r#"{"brokers": [{"id": 1}, {"id": 1}]}"#, &["broker 1 is listed twice"]);
    assert_refused(r#"{"brokers": [{"id": 1, "weight": 0}]}"#, &["weight of broker 1"]);
}

#[test]
fn json_without_its_start_or_end_is_refused() {
    let rows = "{\"topic\": \"t\", \"partition\": 0, \"replicas\": [1]}\n]}";
    assert_refused(rows, &["line 1", "outside any"]);
    assert_refused(&rows[9..], &["line 1", "JSON without its start"]);
    assert_refused(&fixture("log-dirs-classic.txt")[..400], &["line 4", "stops short"]);
    assert_refused("Received log directory information from brokers 1\n", &["no JSON follows"]);
}

#[test]
fn a_proposal_alone_is_not_the_cluster() {
    let generated = fixture("generate-current-and-proposed.txt");
    assert_refused(
        &generated[generated.find("Proposed").unwrap()..],
        &["line 2", "compare --plan"],
    );
    let documents = generated.lines().filter(|line| line.starts_with('{'));
    assert_refused(documents.collect::<Vec<_>>().join("\n"), &["line 2", "disagrees with"]);
}

#[test]
fn a_listing_that_was_cut_or_joined_is_refused() {
    let listing = fixture("api-versions-full.txt");
    let lines = |n| listing.split_inclusive('\n').take(n).collect::<String>();
    assert_refused(lines(4), &["line 2", "other brokers may be missing"]);
    assert_refused(lines(10), &["line 9", "other brokers may be missing"]);
    assert_refused("b1:9092 (id: 1 rack: use1-a", &["line 1", "expected HOST:PORT"]);
    assert_refused(listing.replace('\n', " "), &["line 1", "line breaks lost"]);
    assert_refused("b1:9092 (id: 1 rack: a) -> ( Fetch(1): 0 )", &["line breaks lost"]);
    let endpoints = fixture("cluster-list-endpoints.txt");
    assert_refused(&endpoints[..endpoints.len() - 25], &["line 4", "expected ID HOST"]);
    assert_refused(endpoints.replace("\n2", " 2"), &["line 2", "line breaks lost"]);
    assert_refused("ID HOST PORT RACK ENDPOINT_TYPE\n1 c1 9093 a controller", &["controllers"]);
    let kcat = fixture("kcat-L-text.txt");
    assert_refused(&kcat[..kcat.find("  topic \"swell").unwrap()], &["2 topics and shows 1"]);
}

#[test]
fn a_setting_without_its_owner_is_refused() {
    assert_refused("  broker.rack=a sensitive=false synonyms={}", &["line 1", "whose broker.rack"]);
}

#[test]
fn a_rack_that_is_not_utf8_is_refused() {
    assert_refused(b"b1:9092 (id: 1 rack: Z\xfcrich) -> (", &["line 1", "Save the file as UTF-8"]);
}

#[test]
fn an_empty_or_unknown_file_is_no_cluster() {
    assert_refused(" \n", &["in.txt is empty"]);
    assert_refused("\n\nhello\n", &["in.txt, line 3", "expected a snapshot"]);
    assert_refused("T\0o\0p\0i\0c\0:\0", &["nor UTF-16 with a byte order mark"]);
    assert_refused(r#"{"version": 1, "partitions": []}"#, &["no replica assignment is in in.txt"]);
    assert_refused(fixture("api-versions-full.txt"), &["Add the output of kafka-topics"]);
}
