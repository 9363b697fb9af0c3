//! What reading the logs' history costs on real brokers, and how near its rates come.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, anyhow, ensure};
use futures_executor::block_on;
use itertools::Itertools;
use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    producer::{BaseProducer, BaseRecord, Producer},
};
use serde_json::Value;

use crate::{Bench, number, print_header, seconds};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/harness/kafka.sh");
const PORT: u16 = 19191;
const BROKERS: usize = 4;
const SIZES: [usize; 3] = [5_000, 20_000, 50_000];
const TOPIC_PARTITIONS: usize = 100;
/// Of the first topic. Every other partition gets one small record a day.
const BUSY_PARTITIONS: usize = 12;
const HOUR: i64 = 3_600_000;
const PATIENCE: Duration = Duration::from_secs(900);

/// Running brokers, which stop when it is dropped.
struct Brokers {
    folder: PathBuf,
}

impl Bench {
    pub fn history(&self, largest: usize) -> Result<()> {
        let brokers = Brokers { folder: self.path("kafka") };
        brokers.script(&["up", "a", "b", "c", "a"])?;
        print_header(
            "Partitions|Without history|With|Added|Worst broker's error|Write latency, median and p99|The same meanwhile",
        );
        let (mut topics, mut sent) = (0, BTreeMap::new());
        for size in SIZES.into_iter().filter(|&size| size <= largest) {
            for first in (topics..size / TOPIC_PARTITIONS).step_by(10) {
                fill(first..first + 10, &mut sent)?;
            }
            topics = size / TOPIC_PARTITIONS;
            let snapshot = |flags: &str| {
                let line = format!("snapshot --bootstrap-server 127.0.0.1:{PORT} {flags}");
                let words = line.split_whitespace().map(OsStr::new);
                self.measure(&[self.rackplan.as_os_str()].into_iter().chain(words).collect_vec())
            };
            let (without, with) = (snapshot("--no-history")?.seconds, snapshot("")?.seconds);
            let error =
                worst_error(&serde_json::from_slice(&fs::read(self.path("stdout"))?)?, &sent)?;
            let quiet = latency_during(|| thread::sleep(Duration::from_secs(10)))?;
            let meanwhile = latency_during(|| drop(snapshot("")))?;
            let times = [without, with, with - without].map(seconds).join(" | ");
            println!(
                "| {} | {times} | {:.1}% | {quiet} | {meanwhile} |",
                number(size),
                error * 100.0
            );
        }
        println!();
        Ok(())
    }
}

impl Brokers {
    fn script(&self, arguments: &[&str]) -> Result<()> {
        let mut script = Command::new(SCRIPT);
        script.env("RACKPLAN_KAFKA_DIR", &self.folder).env("KAFKA_PORT", PORT.to_string());
        script.env("_JAVA_OPTIONS", "-Xmx2g").args(arguments).stdout(Stdio::null());
        ensure!(script.status()?.success(), "kafka.sh failed. It needs a JDK and Maven");
        Ok(())
    }
}

impl Drop for Brokers {
    fn drop(&mut self) {
        let _ = self.script(&["down"]);
    }
}

fn config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", format!("127.0.0.1:{PORT}"));
    config
}

fn now() -> Result<i64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64)
}

/// Creates these topics with a week of records, and adds each broker's bytes a second to `sent`.
fn fill(topics: std::ops::Range<usize>, sent: &mut BTreeMap<u64, f64>) -> Result<()> {
    let leaders = (0..TOPIC_PARTITIONS).map(|at| [1 + (at % BROKERS) as i32]).collect_vec();
    let lists = leaders.iter().map(|list| &list[..]).collect_vec();
    let names = topics.map(|topic| format!("topic-{topic}")).collect_vec();
    let new = names.iter().map(|name| {
        NewTopic::new(name, lists.len() as i32, TopicReplication::Variable(&lists))
            .set("retention.ms", "-1")
            .set("segment.ms", "999999999999")
    });
    let admin: AdminClient<_> = config().create()?;
    let options =
        AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE));
    for created in block_on(admin.create_topics(&new.collect_vec(), &options))? {
        created.map_err(|(topic, error)| anyhow!("{topic}: {error}"))?;
    }
    let producer: BaseProducer = config()
        .set("enable.idempotence", "true")
        .set("message.timeout.ms", "0")
        .set("batch.size", "16384")
        .create()?;
    let (end, payload) = (now()?, [b'x'; 1000]);
    for (name, partition) in names.iter().cartesian_product(0..TOPIC_PARTITIONS) {
        let (bytes, step) = match name == "topic-0" && partition < BUSY_PARTITIONS {
            true => (payload.len(), 10_000 * (1 + partition)),
            false => (10, 24 * HOUR as usize),
        };
        *sent.entry(leaders[partition][0] as u64).or_default() += bytes as f64 * 1e3 / step as f64;
        for time in (end - 168 * HOUR..end).step_by(step) {
            let record = BaseRecord::<(), _>::to(name).payload(&payload[..bytes]);
            let mut record = record.partition(partition as i32).timestamp(time);
            while let Err((_queue_full, unsent)) = producer.send(record) {
                producer.poll(Duration::from_millis(20));
                record = unsent;
            }
        }
    }
    Ok(producer.flush(PATIENCE)?)
}

fn worst_error(snapshot: &Value, sent: &BTreeMap<u64, f64>) -> Result<f64> {
    let partitions = snapshot["partitions"].as_array().context("the snapshot has no partitions")?;
    let rates = partitions
        .iter()
        .map(|own| Some((own["leader"].as_u64()?, own["write_bytes_per_sec"].as_f64()?)));
    let rates: Vec<_> = rates.collect::<Option<_>>().context("some rates are unknown")?;
    let found = rates.into_iter().into_grouping_map().sum();
    Ok(sent.iter().map(|(broker, sent)| (found[broker] / sent - 1.0).abs()).fold(0.0, f64::max))
}

/// Of writes to one broker, one at a time, until `work` ends.
fn latency_during(work: impl FnOnce() + Send) -> Result<String> {
    let producer: BaseProducer = config().set("linger.ms", "0").create()?;
    let write = || {
        let (began, record) =
            (Instant::now(), BaseRecord::<(), _>::to("topic-0").partition(99).payload("x"));
        producer.send(record).map_err(|(error, _)| error)?;
        while producer.in_flight_count() > 0 {
            producer.poll(Duration::ZERO);
            thread::sleep(Duration::from_micros(100));
        }
        Ok(began.elapsed().as_secs_f64() * 1e3)
    };
    write()?;
    let mut times = thread::scope(|scope| {
        let working = scope.spawn(work);
        let pace = || (!working.is_finished()).then(|| thread::sleep(Duration::from_millis(20)));
        std::iter::from_fn(pace).map(|()| write()).collect::<Result<Vec<_>>>()
    })?;
    times.sort_by(f64::total_cmp);
    Ok(format!("{:.1} ms, {:.1} ms", times[times.len() / 2], times[times.len() * 99 / 100]))
}
