//! Writing numbered records at acks=all, and proving that each acknowledged one is still there.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use itertools::Itertools;
use rdkafka::{
    ClientContext, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::RDKafkaErrorCode::{NotEnoughReplicas, NotEnoughReplicasAfterAppend},
    producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext},
};

use super::{Kafka, PATIENCE};

/// Acknowledged records: topic, partition and the record's own number, which is its key.
pub type Records = BTreeSet<(String, i32, u64)>;

fn identify(message: &impl Message) -> (String, i32, u64) {
    let number = u64::from_be_bytes(message.key().unwrap().try_into().unwrap());
    (message.topic().to_owned(), message.partition(), number)
}

#[derive(Default)]
struct Acknowledged {
    records: Mutex<Records>,
    /// The writes that failed for want of in-sync replicas.
    refused: Arc<AtomicUsize>,
}

impl ClientContext for Acknowledged {}

impl ProducerContext for Acknowledged {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        match result.as_ref().map_err(|(error, _)| error.rdkafka_error_code()) {
            Ok(message) => drop(self.records.lock().unwrap().insert(identify(message))),
            Err(Some(NotEnoughReplicas | NotEnoughReplicasAfterAppend)) => {
                self.refused.fetch_add(1, Ordering::Relaxed);
            }
            Err(_) => {}
        }
    }
}

struct Pen {
    producer: BaseProducer<Acknowledged>,
    topic: String,
    partitions: i32,
    payload: Vec<u8>,
}

impl Pen {
    fn new(kafka: &Kafka, topic: &str, record_bytes: usize, retries: bool) -> Self {
        let mut config = kafka.client_config(1);
        config.set("acks", "all").set("batch.size", "65536");
        match retries {
            true => config.set("enable.idempotence", "true"),
            false => config.set("retries", "0"),
        };
        let producer: BaseProducer<_> =
            config.create_with_context(Acknowledged::default()).unwrap();
        let names = kafka.partitions().into_keys();
        let partitions = names.filter(|name| name.rsplit_once('-').unwrap().0 == topic).count();
        let payload = vec![b'x'; record_bytes];
        Self { producer, topic: topic.to_owned(), partitions: partitions as i32, payload }
    }

    fn write_to_each_partition(&self) {
        for partition in 0..self.partitions {
            let key = fastrand::u64(..).to_be_bytes();
            let mut record =
                BaseRecord::to(&self.topic).partition(partition).key(&key).payload(&self.payload);
            while let Err((_queue_full, unsent)) = self.producer.send(record) {
                self.producer.poll(Duration::from_millis(50));
                record = unsent;
            }
        }
        self.producer.poll(Duration::ZERO);
    }

    fn finish(self) -> Records {
        self.producer.flush(PATIENCE).unwrap();
        std::mem::take(&mut self.producer.context().records.lock().unwrap())
    }
}

/// A producer that keeps writing to every partition of a topic until it is stopped or dropped.
pub struct Writer {
    stop: Arc<AtomicBool>,
    refused: Arc<AtomicUsize>,
    thread: Option<JoinHandle<Records>>,
}

impl Writer {
    fn start(pen: Pen) -> Self {
        let refused = Arc::clone(&pen.producer.context().refused);
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let thread = thread::spawn(move || {
            let mut next = Instant::now();
            while !stopped.load(Ordering::Relaxed) {
                pen.write_to_each_partition();
                next += Duration::from_millis(250);
                thread::sleep(next.saturating_duration_since(Instant::now()));
            }
            pen.finish()
        });
        Self { stop, refused, thread: Some(thread) }
    }

    /// How many writes have failed for want of in-sync replicas.
    pub fn refused(&self) -> usize {
        self.refused.load(Ordering::Relaxed)
    }

    /// Returns what was acknowledged.
    pub fn stop(mut self) -> Records {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

impl Kafka {
    /// Writes about `kilobytes` to each partition of a topic, in records of 1,000 bytes.
    pub fn fill(&self, topic: &str, kilobytes: usize) -> Records {
        let pen = Pen::new(self, topic, 1000, true);
        (0..kilobytes).for_each(|_| pen.write_to_each_partition());
        let expected = kilobytes * pen.partitions as usize;
        let records = pen.finish();
        assert_eq!(records.len(), expected, "some writes to {topic} failed");
        records
    }

    /// Writes four records a second to each partition, which add up to about `bytes_per_sec`.
    pub fn keep_writing(&self, topic: &str, bytes_per_sec: usize) -> Writer {
        Writer::start(Pen::new(self, topic, bytes_per_sec / 4, true))
    }

    /// The same with small records and no retries, which would hide a refusal.
    pub fn keep_writing_without_retries(&self, topic: &str) -> Writer {
        Writer::start(Pen::new(self, topic, 100, false))
    }

    /// Reads the partitions from their start until every one of `records` has been seen.
    #[track_caller]
    pub fn assert_holds(&self, records: &Records) {
        assert!(!records.is_empty(), "nothing was acknowledged");
        let mut config = self.client_config(1);
        config.set("group.id", "unused").set("enable.auto.commit", "false");
        let consumer: BaseConsumer = config.create().unwrap();
        let mut partitions = TopicPartitionList::new();
        for (topic, partition) in records.iter().map(|r| (&r.0, r.1)).dedup() {
            partitions.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&partitions).unwrap();
        let (mut missing, began) = (records.clone(), Instant::now());
        while let Some(first) = missing.first() {
            assert!(
                began.elapsed() < PATIENCE,
                "lost {} records, such as {first:?}",
                missing.len()
            );
            if let Some(Ok(message)) = consumer.poll(Duration::from_millis(200)) {
                missing.remove(&identify(&message));
            }
        }
    }
}
