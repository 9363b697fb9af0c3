//! Producers that write with chosen timestamps, and the rates that rackplan finds from them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;

use super::WRITES;
use crate::harness::{Kafka, Run};

pub const HOUR: i64 = 3_600_000;
pub const RECORD_BYTES: usize = 1000;
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

pub fn producer(kafka: &Kafka, settings: &[(&str, &str)]) -> BaseProducer {
    let mut config = kafka.client_config(1);
    config.set("enable.idempotence", "true").set("batch.size", "16384");
    config.extend(settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
    config.create().unwrap()
}

pub fn send(producer: &BaseProducer, (topic, partition): (&str, i32), key: u64, time: i64) {
    let (key, payload) = (key.to_be_bytes(), [b'x'; RECORD_BYTES]);
    let mut record =
        BaseRecord::to(topic).partition(partition).key(&key).payload(&payload).timestamp(time);
    while let Err((_queue_full, unsent)) = producer.send(record) {
        producer.poll(Duration::from_millis(20));
        record = unsent;
    }
}

/// Writes the last `hours` into a partition. `rate` gives the bytes a second at a time.
pub fn write_past(producer: &BaseProducer, to: (&str, i32), hours: i64, rate: impl Fn(i64) -> i64) {
    let (end, mut time) = (now(), now() - hours * HOUR);
    while time < end {
        send(producer, to, time as u64, time);
        time += RECORD_BYTES as i64 * 1000 / rate(time);
    }
    producer.flush(PATIENCE).unwrap();
}

/// What `snapshot` printed.
pub struct Found {
    pub snapshot: Value,
    pub warnings: String,
}

impl Found {
    pub fn read(kafka: &Kafka, flags: &str) -> Self {
        let finished = kafka.rackplan("snapshot").args(flags.split_whitespace()).finish();
        let warnings = finished.stderr.clone();
        Self { snapshot: serde_json::from_str(&finished.success()).unwrap(), warnings }
    }

    pub fn partition(&self, topic: &str, number: u32) -> &Value {
        let mut all = self.snapshot["partitions"].as_array().unwrap().iter();
        all.find(|own| own["topic"] == topic && own["partition"] == number).unwrap()
    }

    pub fn clients(&self, topic: &str) -> &Value {
        let mut all = self.snapshot["topics"].as_array().unwrap().iter();
        &all.find(|own| own["topic"] == topic).unwrap()["clients"]
    }

    /// To within 10%.
    #[track_caller]
    pub fn assert_writes(&self, topic: &str, number: u32, sent: f64) {
        let found = self.partition(topic, number)[WRITES].as_f64();
        println!("{topic}-{number}: sent {sent:.0} B/s, found {found:?}");
        let is_near = found.is_some_and(|found| (found - sent).abs() <= sent / 10.0);
        assert!(is_near, "{topic}-{number}: {found:?} for {sent}\n{}", self.warnings);
    }

    #[track_caller]
    pub fn assert_unknown(&self, topic: &str, cause: &str) {
        assert_eq!(self.partition(topic, 0)[WRITES], Value::Null, "{topic}");
        let says = |line: &str| line.contains(topic) && line.contains(cause);
        assert!(self.warnings.lines().any(says), "{topic}: {}", self.warnings);
    }
}
