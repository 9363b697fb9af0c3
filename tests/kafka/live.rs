//! Reading a live cluster, and the real tools' output for the same cluster.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Kafka, Leashed, Release, Run, Setup, rackplan, scenarios, wait_until};

#[test]
fn the_newest_kafka_is_read_through_moves_and_failures() {
    read_through_moves_and_failures(Release::Newest);
}

#[test]
fn kafka_3_9_is_read_through_moves_and_failures() {
    read_through_moves_and_failures(Release::V3_9);
}

/// The scenarios that leave their mark on the cluster come last.
fn read_through_moves_and_failures(release: Release) {
    let racks = vec!["az-a", "rack (b) 2", "az-c"];
    let mut kafka = Kafka::start_with(Setup { release, racks, ..Setup::default() });
    assert_eq!(live(&kafka).snapshot["partitions"], json!([]));
    kafka.create_topic("orders", &[&[2, 1], &[3, 2], &[1, 3]], &[("min.insync.replicas", "2")]);
    kafka.create_topic("logs-7", &[&[3], &[1]], &[("cleanup.policy", "compact,delete")]);
    kafka.fill("orders", 4000);
    kafka.fill("logs-7", 10);
    scenarios!(&mut kafka;
        it_shows_racks_settings_and_sizes,
        the_tools_output_says_the_same,
        a_sample_finds_the_write_rate,
        a_move_shows_its_target_and_progress,
        a_cordoned_broker_is_marked,
        a_dead_broker_does_not_stop_the_reading,
    );
}

#[test]
fn directories_on_one_volume_count_once_and_a_failed_one_is_marked() {
    let properties = vec!["log.dirs={dir}/first,{dir}/second".into()];
    let kafka = Kafka::start_with(Setup { racks: vec![""], properties, ..Setup::default() });
    kafka.create_topic("t", &[&[1], &[1], &[1], &[1]], &[]);
    // Anything else on the machine may write between the broker's two looks at the volume.
    wait_until("the directories count as one volume", || {
        let Reading { snapshot, warnings } = live(&kafka);
        let broker = &snapshot["brokers"][0];
        let capacity = &broker["capacity_bytes"];
        warnings.contains("count as one volume")
            && column(&broker["log_dirs"], "total_bytes") == json!([capacity, capacity])
    });

    let second = kafka.dir().join("broker-1/second");
    fs::rename(&second, kafka.dir().join("unplugged")).unwrap();
    fs::write(&second, "").unwrap();
    let failed = |reading: Reading| column(&reading.snapshot["brokers"][0]["log_dirs"], "failed");
    wait_until("the directory has failed", || failed(live(&kafka)) == json!([false, true]));
    save(&kafka, "topics", "kafka-topics", "--describe");
    save(&kafka, "sizes", "kafka-log-dirs", "--describe");
    assert_eq!(failed(saved(&kafka, &["topics", "sizes"])), json!([false, true]));
}

fn it_shows_racks_settings_and_sizes(kafka: &Kafka) {
    let Reading { snapshot, warnings } = live(kafka);
    assert_eq!(warnings, "");
    assert!(snapshot["cluster_id"].as_str().unwrap().starts_with("rackplan"));
    assert_eq!(column(&snapshot["brokers"], "rack"), json!(["az-a", "rack (b) 2", "az-c"]));
    assert_eq!(column(&snapshot["topics"], "topic"), json!(["logs-7", "orders"]));
    assert_eq!(column(&snapshot["topics"], "min_isr"), json!([1, 2]));
    assert_eq!(column(&snapshot["topics"], "retention_ms"), json!([604_800_000, 604_800_000]));
    let partitions = &snapshot["partitions"];
    assert_eq!(column(partitions, "replicas"), json!([[3], [1], [2, 1], [3, 2], [1, 3]]));
    assert_eq!(column(partitions, "leader"), json!([3, 1, 2, 3, 1]));
    for (row, written) in partitions.as_array().unwrap().iter().zip([10, 10, 4000, 4000, 4000]) {
        let kilobytes = row["size_bytes"].as_u64().unwrap() / 1000;
        assert!((written..=written * 11 / 10).contains(&kilobytes), "{row}");
    }
    let broker = &snapshot["brokers"][1];
    let dir = &broker["log_dirs"][0];
    assert_eq!(dir["logs"], 2);
    let used = dir["log_bytes"].as_u64().unwrap() + dir["other_bytes"].as_u64().unwrap();
    assert!((8_000_000..=broker["capacity_bytes"].as_u64().unwrap()).contains(&used), "{broker}");
}

fn the_tools_output_says_the_same(kafka: &Kafka) {
    let expected = live(kafka).snapshot;
    let racks = column(&expected["brokers"], "rack");
    save(kafka, "topics", "kafka-topics", "--describe");
    save(kafka, "brokers", "kafka-broker-api-versions", "");
    save(kafka, "sizes", "kafka-log-dirs", "--describe");
    save(kafka, "topic-configs", "kafka-configs", "--describe --all --entity-type topics");
    let Reading { snapshot, warnings } =
        saved(kafka, &["sizes", "brokers", "topics", "topic-configs"]);
    assert_eq!(warnings, "");
    assert_eq!(snapshot["partitions"], expected["partitions"]);
    assert_eq!(snapshot["topics"], expected["topics"]);
    assert_eq!(column(&snapshot["brokers"], "rack"), racks);

    save(kafka, "broker-configs", "kafka-configs", "--describe --all --entity-type brokers");
    let brokers = &saved(kafka, &["topics", "broker-configs"]).snapshot["brokers"];
    assert_eq!(column(brokers, "rack"), racks);

    let topics = json!({"version": 1, "topics": [{"topic": "orders"}, {"topic": "logs-7"}]});
    fs::write(kafka.dir().join("to-move"), topics.to_string()).unwrap();
    let generate = "--generate --topics-to-move-json-file to-move --broker-list 1,2,3";
    save(kafka, "generated", "kafka-reassign-partitions", generate);
    assert_eq!(
        column(&saved(kafka, &["generated"]).snapshot["partitions"], "replicas"),
        column(&expected["partitions"], "replicas")
    );
}

fn a_sample_finds_the_write_rate(kafka: &Kafka) {
    let writer = kafka.keep_writing("logs-7", 100_000);
    // The writer's pace suffers on a busy machine, so one good sample is enough.
    wait_until("a sample finds the rate", || {
        let printed = kafka.rackplan("snapshot").args(["--sample", "3s"]).success();
        let snapshot: Value = serde_json::from_str(&printed).unwrap();
        let rates = column(&snapshot["partitions"], "write_bytes_per_sec");
        let rates: Vec<u64> = serde_json::from_value(rates).unwrap();
        assert_eq!(rates[2..], [0, 0, 0], "nothing writes to orders");
        rates[..2].iter().all(|rate| (80_000..120_000).contains(rate))
    });
    writer.stop();
}

fn a_move_shows_its_target_and_progress(kafka: &Kafka) {
    let plan = json!({"partitions": [{"topic": "orders", "partition": 0, "replicas": [3, 1]}]});
    fs::write(kafka.dir().join("plan"), plan.to_string()).unwrap();
    let size = live(kafka).snapshot["partitions"][2]["size_bytes"].clone();
    // The first fetch gets through, and the throttle then holds back the rest.
    let execute = "--execute --reassignment-json-file plan --throttle 1000";
    save(kafka, "executed", "kafka-reassign-partitions", execute);
    let mut row = Value::Null;
    wait_until("the new replica has a log", || {
        row = live(kafka).snapshot["partitions"][2].take();
        row["copied"][0]["broker"] == 3
    });
    let lists = |row: &Value| {
        json!([
            row["replicas"],
            row["adding_replicas"],
            row["removing_replicas"],
            row["size_bytes"]
        ])
    };
    assert_eq!(lists(&row), json!([[3, 1, 2], [3], [2], size]));
    assert!(row["copied"][0]["bytes"].as_u64() < size.as_u64(), "{row}");

    save(kafka, "topics", "kafka-topics", "--describe");
    save(kafka, "sizes", "kafka-log-dirs", "--describe");
    save(kafka, "moves", "kafka-reassign-partitions", "--list");
    let from_files = saved(kafka, &["topics", "sizes", "moves"]).snapshot;
    assert_eq!(lists(&from_files["partitions"][2]), lists(&row));
    assert!(saved(kafka, &["executed"]).warnings.contains("stale"));
    save(kafka, "cancelled", "kafka-reassign-partitions", "--cancel --reassignment-json-file plan");
}

fn a_cordoned_broker_is_marked(kafka: &Kafka) {
    if kafka.release() < (4, 3) {
        return;
    }
    let cordon = "--alter --entity-type brokers --entity-name 2 --add-config cordoned.log.dirs=*";
    save(kafka, "cordoned", "kafka-configs", cordon);
    wait_until("broker 2 is cordoned", || {
        column(&live(kafka).snapshot["brokers"], "state") == json!([null, "cordoned", null])
    });
}

fn a_dead_broker_does_not_stop_the_reading(kafka: &mut Kafka) {
    // This command's only bootstrap server dies under it.
    let mut sample = rackplan();
    sample.args(["snapshot", "-v", "--sample", "10s", "--bootstrap-server"]);
    let sample = Leashed::spawn(sample.arg(kafka.address(3, "PLAINTEXT")));
    wait_until("the sample has begun", || sample.printed().stderr.contains("sampling"));
    kafka.kill(3);
    let finished = sample.finish();
    assert!(finished.stderr.contains("Broker 3 is listed but cannot be reached"), "{finished}");
    assert!(finished.success().contains("orders"));

    let dead_first = format!("{},{}", kafka.address(3, "PLAINTEXT"), kafka.bootstrap());
    let Reading { snapshot, warnings } =
        Reading::of(rackplan().args(["snapshot", "--bootstrap-server", &dead_first]));
    let dead = match kafka.release() >= (4, 0) {
        true => json!({"id": 3, "rack": "az-c", "state": "fenced"}),
        false => json!({"id": 3, "rack": null, "state": "down"}),
    };
    assert_eq!(snapshot["brokers"][2], dead);
    let offline = &snapshot["partitions"][0];
    assert_eq!(json!([offline["leader"], offline["size_bytes"]]), json!([-1, null]));
    assert!(warnings.contains("Offline, with no leader: 1 partition (logs-7-0)"), "{warnings}");
    assert!(warnings.contains("No size is known for 1 partition (logs-7-0)"), "{warnings}");

    save(kafka, "topics", "kafka-topics", "--describe");
    save(kafka, "brokers", "kafka-broker-api-versions", "");
    assert_eq!(saved(kafka, &["topics", "brokers"]).snapshot["brokers"][2]["state"], "down");
    if kafka.release() >= (4, 0) {
        let mut list = kafka.tool("kafka-cluster");
        // Its command must come before the harness's own arguments.
        let mut endpoints = std::process::Command::new(list.get_program());
        endpoints.arg("list-endpoints").args(list.arg("--include-fenced-brokers").get_args());
        fs::write(kafka.dir().join("endpoints"), endpoints.success()).unwrap();
        assert_eq!(saved(kafka, &["topics", "brokers", "endpoints"]).snapshot["brokers"][2], dead);
    }
}

/// What `rackplan snapshot` printed.
pub struct Reading {
    pub snapshot: Value,
    pub warnings: String,
}

impl Reading {
    #[track_caller]
    pub fn of(command: &mut std::process::Command) -> Self {
        let finished = command.finish();
        let warnings = finished.stderr.clone();
        Self { snapshot: serde_json::from_str(&finished.success()).unwrap(), warnings }
    }
}

#[track_caller]
fn live(kafka: &Kafka) -> Reading {
    Reading::of(&mut kafka.rackplan("snapshot"))
}

#[track_caller]
fn saved(kafka: &Kafka, files: &[&str]) -> Reading {
    Reading::of(rackplan().current_dir(kafka.dir()).arg("snapshot").args(files))
}

/// Saves a tool's errors and output together, as `2>&1` would.
#[track_caller]
fn save(kafka: &Kafka, file: &str, tool: &str, arguments: &str) {
    let finished = kafka.tool(tool).args(arguments.split_whitespace()).finish();
    let errors = finished.stderr.clone();
    fs::write(kafka.dir().join(file), errors + &finished.success()).unwrap();
}

pub fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}
