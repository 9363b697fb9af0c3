//! A real Prometheus, loaded with days of made-up series whose right answers are known exactly.
//!
//! Each situation has its own `cluster` label. All describe [`CLUSTER`].

use std::{
    fmt::Write,
    fs,
    process::Command,
    time::{SystemTime, UNIX_EPOCH},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{MESSAGES, READS, WRITES, column, prometheus::Prometheus};
use crate::harness::{Finished, Run, rackplan, scenarios};

const CLUSTER: &str = r#"{"partitions": [
    {"topic": "idle", "partition": 0, "replicas": [1, 2], "size_bytes": 400},
    {"topic": "orders", "partition": 0, "replicas": [1, 2], "size_bytes": 100},
    {"topic": "orders", "partition": 1, "replicas": [2, 3], "size_bytes": 100},
    {"topic": "orders", "partition": 2, "replicas": [3, 1], "size_bytes": 100},
    {"topic": "page.views", "partition": 0, "replicas": [1, 2], "size_bytes": 100},
    {"topic": "page.views", "partition": 1, "replicas": [1, 3], "size_bytes": 100},
    {"topic": "page.views", "partition": 2, "replicas": [3, 2], "leader": 2, "size_bytes": 100}]}"#;

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
const SCRAPE_SECONDS: usize = 120;

/// Writes, reads, messages and end offsets, each up to its further labels.
type Names = [&'static str; 4];
const JMX: Names = [
    "kafka_server_brokertopicmetrics_bytesin_total{",
    "kafka_server_brokertopicmetrics_bytesout_total{",
    "kafka_server_brokertopicmetrics_messagesin_total{",
    "kafka_log_log_logendoffset{",
];
const REPORTER: Names = [
    "kafka_server_brokertopicmetrics_bytesinpersec_total{",
    "kafka_server_brokertopicmetrics_bytesoutpersec_total{",
    "kafka_server_brokertopicmetrics_messagesinpersec_total{",
    "kafka_topic_partition_current_offset{",
];
const MSK: Names = [
    r#"kafka_server_BrokerTopicMetrics_Count{name="BytesInPerSec","#,
    r#"kafka_server_BrokerTopicMetrics_Count{name="BytesOutPerSec","#,
    r#"kafka_server_BrokerTopicMetrics_Count{name="MessagesInPerSec","#,
    r#"kafka_log_Log_Value{name="LogEndOffset","#,
];
const BITNAMI: Names = [
    "kafka_server_brokertopicmetrics_bytesinpersec_count{",
    "kafka_server_brokertopicmetrics_bytesoutpersec_count{",
    "kafka_server_brokertopicmetrics_messagesinpersec_count{",
    "kafka_log_log_logendoffset_value{",
];
const BARE: Names = [
    "kafka_server_brokertopicmetrics_bytesinpersec{",
    "kafka_server_brokertopicmetrics_bytesoutpersec{",
    "kafka_server_brokertopicmetrics_messagesinpersec{",
    JMX[3],
];
const HOME_MADE: Names = [
    "acme_kafka_topic_bytes_in_total{",
    "acme_kafka_topic_bytes_out_total{",
    "acme_kafka_topic_messages_in_total{",
    "acme_kafka_log_end_offset{",
];
const OFFSETS_ALONE: Names = ["a{", "b{", "c{", REPORTER[3]];

/// Brokers 1, 2 and 3 take 4000, 1000 and 1000 B/s for `orders`, and 600, 100 and none for
/// `page.views`, which has no offsets. Reads are twice the writes, and a message is 10 bytes.
#[derive(Clone, Copy)]
struct Situation {
    cluster: &'static str,
    names: Names,
    /// A part of those names, and what replaces it in a broker's totals.
    totals: [&'static str; 2],
    /// What the offsets were when the series began.
    first_offset: u64,
    /// The series of bytes and messages are rates that wobble, and not counters.
    gauges: bool,
    /// With `N` for the broker's id.
    target: &'static str,
    /// For how many hours, up to now, each broker was scraped.
    hours: [u64; 3],
    /// How many hours ago broker 3 was last scraped.
    lapse: u64,
    /// A topic that the exporter leaves out.
    hidden: &'static str,
    /// Broker 2 restarted five hours ago.
    restart: bool,
    /// `orders` is five times as busy for three hours a day, and broker 3 led its busiest
    /// partition until three days ago.
    peaks: bool,
}

const PLAIN: Situation = Situation {
    cluster: "plain",
    names: JMX,
    totals: ["", ""],
    first_offset: 0,
    gauges: false,
    target: r#"instance="kafka-N.example.test:9404""#,
    hours: [25; 3],
    lapse: 0,
    hidden: "none",
    restart: false,
    peaks: false,
};
const ADDRESSES: &str = r#"instance="192.0.2.N:9404",node="nN""#;
const SITUATIONS: [Situation; 20] = [
    PLAIN,
    Situation { cluster: "week", hours: [170; 3], peaks: true, ..PLAIN },
    Situation { cluster: "strimzi", names: REPORTER, target: r#"pod="main-pool-N""#, ..PLAIN },
    Situation { cluster: "msk", names: MSK, target: r#"instance="b-N.example.test:1""#, ..PLAIN },
    Situation { cluster: "addresses", target: ADDRESSES, ..PLAIN },
    Situation { cluster: "few-addresses", target: ADDRESSES, hours: [25, 25, 0], ..PLAIN },
    Situation { cluster: "unscraped", hours: [25, 25, 0], ..PLAIN },
    Situation { cluster: "lapsed", lapse: 1, ..PLAIN },
    Situation { cluster: "hidden", hidden: "page.views", ..PLAIN },
    Situation { cluster: "restart", restart: true, ..PLAIN },
    Situation { cluster: "offsets", names: ["in{", "out{", "records{", REPORTER[3]], ..PLAIN },
    Situation { cluster: "other-offsets", names: OFFSETS_ALONE, first_offset: 1 << 30, ..PLAIN },
    // A second kafka_exporter of the first cluster, whose scrapes come a little later.
    Situation { cluster: "offsets-copy", names: OFFSETS_ALONE, first_offset: 3000, ..PLAIN },
    Situation { cluster: "bitnami", names: BITNAMI, totals: ["metrics", "metrics_total"], ..PLAIN },
    Situation { cluster: "confluent", names: BITNAMI, totals: ["{", "_alltopics{"], ..PLAIN },
    Situation { cluster: "bare", names: BARE, restart: true, ..PLAIN },
    Situation { cluster: "home-made", names: HOME_MADE, ..PLAIN },
    Situation { cluster: "gauges", names: BARE, gauges: true, ..PLAIN },
    Situation { cluster: "both", names: BARE, gauges: true, ..PLAIN },
    Situation { cluster: "both", names: HOME_MADE, ..PLAIN },
];

impl Situation {
    /// The empty topic is the broker's total. `age` is in seconds.
    fn writes(&self, broker: usize, topic: &str, age: u64) -> u64 {
        let busiest = if self.peaks && age > 3 * DAY { 3 } else { 1 };
        let peak = if self.peaks && (5..8).contains(&(age % DAY / HOUR)) { 5 } else { 1 };
        match topic {
            "orders" => peak * if broker == busiest { 4000 } else { 1000 },
            "page.views" => [600, 100, 0][broker - 1],
            _ => self.writes(broker, "orders", age) + self.writes(broker, "page.views", age),
        }
    }

    /// As OpenMetrics. The series run on for an hour, so that a slow test still finds them fresh.
    fn write(&self, now: u64, out: &mut String) {
        for (broker, hours) in (1..).zip(self.hours).filter(|&(_, hours)| hours > 0) {
            let target = self.target.replace('N', &broker.to_string());
            let end =
                if broker == 3 && self.lapse > 0 { now - self.lapse * HOUR } else { now + HOUR };
            let mut series = |name: &str, labels: &str, resets, rate: &dyn Fn(u64) -> u64| {
                let is_offset = name == self.names[3];
                let mut total = if is_offset { self.first_offset } else { 0 };
                for time in (now - hours * HOUR..end).step_by(SCRAPE_SECONDS) {
                    let age = now.saturating_sub(time);
                    total = if resets && age == 5 * HOUR { 0 } else { total };
                    total += rate(age) * SCRAPE_SECONDS as u64;
                    if self.gauges && !is_offset {
                        total = rate(age) + age % 7;
                    }
                    let cluster = self.cluster;
                    writeln!(out, "{name}{labels}{target},cluster=\"{cluster}\"}} {total} {time}")
                        .unwrap();
                }
            };
            for topic in ["", "orders", "page.views"] {
                if topic == self.hidden || self.writes(broker, topic, 0) == 0 {
                    continue;
                }
                let labels =
                    if topic.is_empty() { "".into() } else { format!("topic=\"{topic}\",") };
                for (name, tenths) in self.names.iter().zip([10, 20, 1]) {
                    let rate = |age| self.writes(broker, topic, age) * tenths / 10;
                    let [part, in_totals] = if topic.is_empty() { self.totals } else { ["", ""] };
                    series(
                        &name.replace(part, in_totals),
                        &labels,
                        self.restart && broker == 2,
                        &rate,
                    );
                }
            }
            for partition in [broker - 1, (broker + 1) % 3] {
                let labels = format!("topic=\"orders\",partition=\"{partition}\",");
                series(self.names[3], &labels, false, &|_| [400, 100, 100][partition]);
            }
        }
    }
}

struct History {
    prometheus: Prometheus,
    dir: TempDir,
    now: u64,
}

impl History {
    fn load() -> Self {
        let dir = TempDir::new().unwrap();
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        let mut series = String::new();
        SITUATIONS.iter().for_each(|situation| situation.write(now, &mut series));
        fs::write(dir.path().join("series"), series + "# EOF\n").unwrap();
        fs::write(dir.path().join("cluster.json"), CLUSTER).unwrap();
        let import = "tsdb create-blocks-from --max-block-duration=200h openmetrics series data";
        Command::new("promtool").current_dir(&dir).args(import.split(' ')).success();
        Self { prometheus: Prometheus::start(dir.path(), &json!({})), dir, now }
    }

    fn rackplan(&self, arguments: &str) -> Command {
        let mut command = rackplan();
        command.current_dir(&self.dir).args(arguments.split_whitespace());
        command
    }

    fn run(&self, flags: &str) -> Finished {
        self.prometheus.feed(&mut self.rackplan(&format!("snapshot cluster.json {flags}")))
    }

    /// The last day of one situation, which gives a warning with each of `warnings` and no other.
    #[track_caller]
    fn day(&self, cluster: &str, flags: &str, warnings: &[&str]) -> Value {
        let flags = format!("--window 1d --prometheus-filter cluster=\"{cluster}\" {flags}");
        self.read(&flags, warnings)
    }

    #[track_caller]
    fn read(&self, flags: &str, warnings: &[&str]) -> Value {
        let finished = self.run(flags);
        assert_eq!(finished.stderr.matches("warning: ").count(), warnings.len(), "{finished}");
        assert!(warnings.iter().all(|words| finished.stderr.contains(words)), "{finished}");
        serde_json::from_str(&finished.success()).unwrap()
    }
}

#[track_caller]
fn assert_refused(finished: Finished, words: &str) {
    assert!(finished.code == Some(1) && finished.stderr.contains(words), "{finished}");
}

#[test]
fn days_of_history_give_each_partition_its_rates_or_a_reason() {
    let history = History::load();
    scenarios!(&history;
        a_percentile_of_the_week_is_saved,
        check_and_propose_see_the_same_load,
        every_exporter_gives_the_same_rates,
        brokers_are_matched_to_ids,
        what_is_missing_is_unknown,
        own_queries_replace_the_usual_ones,
        a_wrong_login_or_cluster_is_refused,
        a_rate_is_not_taken_for_a_counter,
        kafka_exporters_of_two_clusters_are_not_merged,
        another_cluster_with_some_of_the_same_topics_is_refused,
    );
}

fn usual_writes() -> Value {
    json!([0, 4000, 1000, 1000, 300, 300, 100])
}

fn a_percentile_of_the_week_is_saved(history: &History) {
    let week = r#"--prometheus-filter {cluster="week"}"#;
    let snapshot = history.read(week, &[]);
    assert_eq!(column(&snapshot, WRITES), json!([0, 20_000, 5000, 5000, 300, 300, 100]));
    let source = json!({"source": "prometheus", "url": history.prometheus.url,
                        "window_seconds": 7 * DAY, "percentile": 95.0, "coverage": 1.0});
    assert_eq!(snapshot["rates"], source);
    fs::write(history.dir.path().join("saved.json"), snapshot.to_string()).unwrap();
    let again = history.rackplan("snapshot saved.json").success();
    assert_eq!(serde_json::from_str::<Value>(&again).unwrap(), snapshot);

    // `orders` is five times as busy for three hours a day, which need not begin on the hour.
    let orders = snapshot["topics"].as_array().unwrap().iter().find(|own| own["topic"] == "orders");
    let day = orders.unwrap()["clients"]["writes_by_hour"].as_array().unwrap();
    let hours =
        |near: f64| day.iter().filter(|part| (part.as_f64().unwrap() - near).abs() < 0.05).count();
    assert!((2..=4).contains(&hours(1.0)) && hours(0.2) >= 19, "{day:?}");
    let busiest = (history.now - 13 * HOUR / 2) % DAY / HOUR;
    assert!(day[busiest as usize].as_f64() > Some(0.95), "{busiest}: {day:?}");

    let median = history.read(&format!("{week} --percentile 50"), &[]);
    assert_eq!(column(&median, WRITES), usual_writes());
    history.read(r#"--prometheus-filter cluster="plain""#, &["rates for only 1day"]);
}

fn check_and_propose_see_the_same_load(history: &History) {
    let run = |command: &str| {
        // Every topic is as busy. The real rates have an oversized partition, which is no skew.
        let query = format!(r#"writes=max({}cluster="week"}}*0+1000)by(topic)"#, JMX[0]);
        let line = format!("{command} cluster.json --racks 1=a,2=b,3=c --prometheus-query {query}");
        history.prometheus.feed(&mut history.rackplan(&line)).success()
    };
    let report: Value = serde_json::from_str(&run("check --format json")).unwrap();
    assert_eq!(report["cluster"]["rates"]["origin"]["url"], history.prometheus.url);
    let skew = report["now"]["traffic"]["skew"].as_f64().unwrap();
    assert!(skew > 0.1);

    let config = "folder = 'proposals'\nmetrics-file = 'rackplan.prom'";
    fs::write(history.dir.path().join("rackplan.toml"), config).unwrap();
    run("propose --config rackplan.toml");
    let metrics = fs::read_to_string(history.dir.path().join("rackplan.prom")).unwrap();
    assert!(metrics.contains(&format!("{{load=\"traffic\"}} {skew:?}\n")), "{metrics}");
}

fn every_exporter_gives_the_same_rates(history: &History) {
    let reset = "1 counter reset, as after a restart, on kafka-2.example.test:9404";
    for (cluster, warnings) in [
        ("plain", &[][..]),
        ("strimzi", &[]),
        ("msk", &[]),
        ("bitnami", &[]),
        ("confluent", &[]),
        ("bare", &[reset]),
        ("home-made", &[]),
        ("both", &[]),
        ("restart", &[reset]),
        ("lapsed", &["no longer scrapes broker 3"]),
    ] {
        let snapshot = history.day(cluster, "", warnings);
        assert_eq!(column(&snapshot, WRITES), usual_writes(), "{cluster}");
        assert_eq!(column(&snapshot, READS), json!([0, 8000, 2000, 2000, 600, 600, 200]));
        assert_eq!(column(&snapshot, MESSAGES), json!([0, 400, 100, 100, 30, 30, 10]));
    }
}

fn brokers_are_matched_to_ids(history: &History) {
    let unmatched = history.day("addresses", "", &["192.0.2.3:9404, which cannot be matched"]);
    assert_eq!(column(&unmatched, WRITES), json!([0, 4000, 1000, 1000, 233, 233, 233]));
    for flags in [
        "--prometheus-broker-label node",
        "--prometheus-broker 1=192.0.2.1:9404,2=192.0.2.2:9404,3=192.0.2.3:9404",
    ] {
        assert_eq!(column(&history.day("addresses", flags, &[]), WRITES), usual_writes());
    }
    let too_few = history.run(r#"--prometheus-filter cluster="few-addresses""#);
    assert_refused(too_few, "cannot be matched to a broker id, and are too few for broker 1, 2, 3");
}

fn what_is_missing_is_unknown(history: &History) {
    let unscraped = history.day("unscraped", "", &["no series for broker 3", "(orders-2)"]);
    assert_eq!(column(&unscraped, WRITES), json!([0, 4000, 1000, null, 300, 300, 100]));
    assert_eq!(unscraped["rates"]["coverage"], 0.9);

    // Fresh rates replace the saved ones, and what was said of them.
    fs::write(history.dir.path().join("unscraped.json"), unscraped.to_string()).unwrap();
    let again = r#"snapshot unscraped.json --window 1d --prometheus-filter cluster="plain""#;
    let finished = history.prometheus.feed(&mut history.rackplan(again));
    assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));

    // With a topic hidden, nothing shows that another is idle.
    let warnings = ["only 89.6% of the brokers' writes", "reads", "messages", "for 4 partitions"];
    let hidden = history.day("hidden", "", &warnings);
    assert_eq!(column(&hidden, WRITES), json!([null, 4000, 1000, 1000, null, null, null]));

    let offsets = history.day("offsets", "", &["writes and reads are unknown", "No message rate"]);
    assert_eq!(column(&offsets, MESSAGES), json!([null, 400, 100, 100, null, null, null]));
    assert_eq!(column(&offsets, WRITES), json!([null, null, null, null, null, null, null]));

    let nothing = history.run(r#"--prometheus-filter cluster="absent""#);
    assert_refused(nothing, "no counter of Kafka's BytesInPerSec");
}

fn own_queries_replace_the_usual_ones(history: &History) {
    let flags = r#"--window 1d --prometheus-query writes=rate(in[10m]) --prometheus-query
        messages=rate(kafka_topic_partition_current_offset{cluster="offsets"}[10m])/2"#;
    let snapshot = history.read(flags, &["No write rate", "No message rate"]);
    assert_eq!(column(&snapshot, WRITES), json!([null, 2000, 2000, 2000, 233, 233, 233]));
    assert_eq!(column(&snapshot, MESSAGES), json!([null, 400, 100, 100, null, null, null]));
    assert_refused(history.run("--prometheus-query reads=rate(out"), "it rejected a query");
    assert_refused(history.run("--prometheus-query reads=absent_series"), "it gives no rate");
    assert_refused(history.run("--prometheus-query reads=sum(out)"), "need a topic label");
}

fn a_wrong_login_or_cluster_is_refused(history: &History) {
    let two = history.run(r#"--prometheus-filter cluster=~"plain|strimzi""#);
    assert_refused(
        two,
        "writes from different brokers in kafka_server_brokertopicmetrics_bytesin_",
    );
    let two = history.run(r#"--prometheus-filter cluster=~"plain|restart""#);
    assert_refused(two, "more brokers than the cluster has");

    let other = CLUSTER.replace("orders", "parcels").replace("page.views", "clicks");
    fs::write(history.dir.path().join("other.json"), other).unwrap();
    let mut command =
        history.rackplan(r#"snapshot other.json --prometheus-filter cluster="plain""#);
    assert_refused(history.prometheus.feed(&mut command), "watching another cluster");

    let mut command = history.rackplan("snapshot cluster.json --prometheus");
    command.arg(&history.prometheus.url).env("NO_PROXY", "*");
    assert_refused(command.finish(), "it wants a login (401");
    command.args(["--prometheus-user", "reader"]).env("RACKPLAN_PROMETHEUS_PASSWORD", "wrong");
    assert_refused(command.finish(), "it refused the user and password (401");
}

fn a_rate_is_not_taken_for_a_counter(history: &History) {
    let gauges = history.run(r#"--prometheus-filter cluster="gauges""#);
    assert_refused(
        gauges,
        "--prometheus-query 'writes=kafka_server_brokertopicmetrics_bytesinpersec'",
    );
}

fn kafka_exporters_of_two_clusters_are_not_merged(history: &History) {
    for clusters in ["offsets|other-offsets", "plain|offsets|other-offsets"] {
        let two = history.run(&format!(r#"--prometheus-filter cluster=~"{clusters}""#));
        assert_refused(two, "kafka_exporter shows more than one cluster, each with its own orders");
    }
    let flags = r#"--window 1d --prometheus-filter cluster=~"offsets|offsets-copy""#;
    let copies = history.read(flags, &["writes and reads are unknown", "No message rate"]);
    assert_eq!(column(&copies, MESSAGES), json!([null, 400, 100, 100, null, null, null]));
}

fn another_cluster_with_some_of_the_same_topics_is_refused(history: &History) {
    let mut other: Value = serde_json::from_str(&CLUSTER.replace("orders", "parcels")).unwrap();
    other["brokers"] = (1..=3).map(|id| json!({"id": id, "log_dirs": [{"path": "/d"}]})).collect();
    fs::write(history.dir.path().join("whole.json"), other.to_string()).unwrap();
    let mut command =
        history.rackplan(r#"snapshot whole.json --prometheus-filter cluster="plain""#);
    assert_refused(
        history.prometheus.feed(&mut command),
        "topics that this cluster lacks (orders)",
    );
}
