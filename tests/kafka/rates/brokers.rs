//! Real brokers under known traffic, read through the JMX exporter and Prometheus, and sampled.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    MESSAGES, READS, WRITES, column,
    prometheus::Prometheus,
    traffic::{Counts, Traffic},
};
use crate::harness::{Finished, Kafka, Port, Run, Setup, fetch_jar, wait_until};

const JMX_EXPORTER: &str = "io.prometheus.jmx:jmx_prometheus_javaagent:1.0.1";
/// Its quarters are whole scrapes. Otherwise samples of an offset differ in age, which tilts its trend.
const WINDOW: Duration = Duration::from_secs(24);
const SCRAPE: Duration = Duration::from_secs(2);
/// Kafka counts each record's framing too: at most 70 bytes, on records of 2,000 or more.
const FRAMING: f64 = 0.05;

#[test]
fn prometheus_and_a_sample_find_what_clients_sent_and_read() {
    let dir = TempDir::new().unwrap();
    let ports = [(); 3].map(|()| Port::reserve());
    let targets = ports.iter().map(|port| format!("127.0.0.1:{}", port.number)).collect_vec();
    let mut kafka = Kafka::start_with(Setup {
        racks: vec!["a", "b", "c"],
        properties: ["offsets.topic.replication.factor=2", "offsets.topic.num.partitions=3"]
            .map(Into::into)
            .into(),
        java_options: jmx_exporters(dir.path(), &targets),
        ..Setup::default()
    });
    kafka.create_topic("idle", &[&[1, 2]], &[]);
    kafka.create_topic("orders", &[&[1, 2], &[1, 3], &[3, 2]], &[]);
    kafka.create_topic("page.views", &[&[2, 1], &[3, 1]], &[]);
    let pods = (1..).zip(&targets).map(
        |(id, target)| json!({"targets": [target], "labels": {"pod": format!("main-kafka-{id}")}}),
    );
    let job = json!({"job_name": "kafka", "scrape_interval": seconds(SCRAPE), "static_configs": pods.collect_vec()});
    let prometheus = Prometheus::start(dir.path(), &json!({"scrape_configs": [job]}));
    let mut traffic = Traffic::produce(&kafka.bootstrap());

    without_a_consumer_group_sampled_reads_are_unknown(&kafka);
    traffic.consume("billing", "classic");
    traffic.consume("audit", if kafka.release() >= (4, 0) { "consumer" } else { "classic" });
    both_sources_agree_with_the_clients(&kafka, &prometheus, &traffic);
    kafka.kill(3);
    a_dead_broker_does_not_stop_a_sample(&kafka, &traffic);
    kafka.restart(3);
    wait_until("the restart is reported", || {
        let finished = prometheus.feed(kafka.rackplan("check").args(["--window", "10m"]));
        finished.to_string().contains("main-kafka-3") && finished.to_string().contains("reset")
    });
}

/// The JVM option that makes each broker serve its metrics at its target.
fn jmx_exporters(dir: &Path, targets: &[String]) -> Vec<String> {
    fetch_jar(dir, JMX_EXPORTER);
    let counter = |tags: &str, labels: Value| {
        let pattern = format!(r"kafka.server<type=(\w+), name=(\w+)PerSec{tags}><>Count");
        json!({"pattern": pattern, "name": "kafka_server_$1_$2_total", "type": "COUNTER", "labels": labels})
    };
    let config = json!({
        "lowercaseOutputName": true,
        "includeObjectNames": ["kafka.server:type=BrokerTopicMetrics,*", "kafka.log:type=Log,*"],
        "rules": [
            counter(", topic=(.+)", json!({"topic": "$3"})),
            counter("", json!({})),
            {"pattern": r"kafka.log<type=Log, name=(\w+), topic=(.+), partition=(\d+)><>Value",
             "name": "kafka_log_log_$1", "labels": {"topic": "$2", "partition": "$3"}},
        ],
    });
    fs::write(dir.join("jmx.yml"), config.to_string()).unwrap();
    let dir = dir.display();
    let option =
        |target| format!("-javaagent:{dir}/jmx_prometheus_javaagent.jar={target}:{dir}/jmx.yml");
    targets.iter().map(option).collect()
}

/// The snapshot, without Kafka's own topics.
fn snapshot(finished: &Finished) -> Option<Value> {
    let mut snapshot: Value = serde_json::from_str(&finished.stdout).ok()?;
    snapshot["partitions"].as_array_mut()?.retain(|row| row["topic"] != "__consumer_offsets");
    Some(snapshot)
}

fn seconds(time: Duration) -> String {
    format!("{}s", time.as_secs())
}

fn sample(kafka: &Kafka, time: Duration) -> Finished {
    let finished = kafka.rackplan("snapshot").args(["--sample", &seconds(time)]).finish();
    assert_eq!(finished.code, Some(0), "{finished}");
    finished
}

/// Whether every rate is known, and within the range that the clients themselves counted.
fn agrees(source: &str, finished: &Finished, counted: [Counts; 2]) -> bool {
    println!("{source}: {}", finished.stderr);
    let Some(snapshot) = snapshot(finished) else { return false };
    let mut is_within = true;
    for (index, field) in [WRITES, READS, MESSAGES].into_iter().enumerate() {
        let found = column(&snapshot, field);
        let [low, high] = counted.map(|counts| counts.map(|row| row[index]));
        println!("{field}: found {found}, counted {low:.0?} to {high:.0?}");
        is_within &= (0..low.len()).all(|at| {
            let range = low[at].floor()..=(high[at] * (1.0 + FRAMING)).ceil();
            found[at].as_f64().is_some_and(|rate| range.contains(&rate))
        });
    }
    is_within
}

/// A sample's rate is a mean, so it lies between those of the parts of the sample.
fn sample_agrees(kafka: &Kafka, traffic: &Traffic, length: Duration) -> bool {
    let began = Instant::now();
    let finished = sample(kafka, length);
    agrees("--sample", &finished, traffic.range(began, length / 4))
}

fn without_a_consumer_group_sampled_reads_are_unknown(kafka: &Kafka) {
    wait_until("a sample finds messages", || {
        let finished = sample(kafka, Duration::from_secs(2));
        let snapshot = snapshot(&finished).unwrap();
        assert_eq!(column(&snapshot, READS), json!([null, null, null, null, null, null]));
        assert_eq!(snapshot["rates"]["source"], "sample");
        column(&snapshot, MESSAGES)[1].as_u64() > Some(0)
            && finished.stderr.contains("No consumer group")
    });
}

/// Brokers and commits trail the clients' counts by a moment, so each source may try again.
fn both_sources_agree_with_the_clients(kafka: &Kafka, prometheus: &Prometheus, traffic: &Traffic) {
    wait_until("both groups read", || {
        let [low, _] = traffic.range(Instant::now() - 2 * SCRAPE, SCRAPE);
        low[1..4].iter().all(|[written, read, _]| *read > 1.5 * written)
    });
    let (mut sampled, mut scraped) = (false, false);
    wait_until("both sources agree with the clients", || {
        let began = Instant::now();
        sampled |= sample_agrees(kafka, traffic, WINDOW);
        let mut command = kafka.rackplan("snapshot");
        let finished =
            prometheus.feed(command.args(["--window", &seconds(WINDOW), "--percentile", "50"]));
        scraped |= agrees("--prometheus", &finished, traffic.range(began, SCRAPE));
        sampled && scraped
    });
}

fn a_dead_broker_does_not_stop_a_sample(kafka: &Kafka, traffic: &Traffic) {
    // Traffic stalls until the leaders have moved, which would make the range too wide to mean much.
    kafka.await_partitions("the dead broker leads nothing", |all| {
        all.values().all(|partition| partition.leader.is_some_and(|id| id != 3))
    });
    wait_until("a sample agrees with the clients while a broker is down", || {
        sample_agrees(kafka, traffic, WINDOW / 2)
    });
}
