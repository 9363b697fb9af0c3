//! A producer and consumers that run until dropped, and count what they send and get.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use itertools::iproduct;
use rdkafka::{
    ClientConfig, Message,
    consumer::{BaseConsumer, Consumer},
    producer::{BaseProducer, BaseRecord},
};

/// In a snapshot's order: each partition, with the number and size of its records in each tick.
const PARTITIONS: [(&str, i32, usize, usize); 6] = [
    ("idle", 0, 0, 0),
    ("orders", 0, 6, 4000),
    ("orders", 1, 2, 4000),
    ("orders", 2, 1, 4000),
    ("page.views", 0, 3, 2000),
    ("page.views", 1, 0, 0),
];
const TICK: Duration = Duration::from_millis(100);

/// For each of [`PARTITIONS`]: bytes written, bytes read and messages written.
pub type Counts = [[f64; 3]; PARTITIONS.len()];

pub struct Traffic {
    config: ClientConfig,
    counts: Arc<Mutex<Counts>>,
    /// The counts at every tick.
    history: Arc<Mutex<Vec<(Instant, Counts)>>>,
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Traffic {
    pub fn produce(bootstrap: &str) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", bootstrap);
        let producer: BaseProducer = config.create().unwrap();
        let mut traffic = Self {
            config,
            counts: Arc::default(),
            history: Arc::default(),
            stop: Arc::default(),
            threads: Vec::new(),
        };
        let history = Arc::clone(&traffic.history);
        traffic.repeat(move |counts| {
            history.lock().unwrap().push((Instant::now(), *counts.lock().unwrap()));
            thread::sleep(TICK);
        });
        let mut next = Instant::now();
        traffic.repeat(move |counts| {
            for (index, (topic, partition, records, bytes)) in PARTITIONS.into_iter().enumerate() {
                let payload = vec![b'x'; bytes];
                for _ in 0..records {
                    let record =
                        BaseRecord::<(), _>::to(topic).partition(partition).payload(&payload);
                    if producer.send(record).is_ok() {
                        let [written, _, messages] = &mut counts.lock().unwrap()[index];
                        *written += bytes as f64;
                        *messages += 1.0;
                    }
                }
            }
            producer.poll(Duration::ZERO);
            next += TICK;
            thread::sleep(next.saturating_duration_since(Instant::now()));
        });
        traffic
    }

    /// Adds a group that reads `orders`. `protocol` is `classic` or `consumer`.
    pub fn consume(&mut self, group: &str, protocol: &str) {
        let mut config = self.config.clone();
        config.set("group.id", group).set("group.protocol", protocol);
        let consumer: BaseConsumer = config.set("auto.commit.interval.ms", "200").create().unwrap();
        consumer.subscribe(&["orders"]).unwrap();
        self.repeat(move |counts| {
            if let Some(Ok(message)) = consumer.poll(TICK) {
                let index =
                    PARTITIONS.iter().position(|p| (p.0, p.1) == ("orders", message.partition()));
                counts.lock().unwrap()[index.unwrap()][1] += message.payload_len() as f64;
            }
        });
    }

    /// The lowest and the highest rates a second over any `span` that began after `since`. They are
    /// close together if traffic was even, and further apart on a busy machine.
    pub fn range(&self, since: Instant, span: Duration) -> [Counts; 2] {
        let history = self.history.lock().unwrap();
        let [mut low, mut high] = [f64::MAX, 0.0].map(|rate| [[rate; 3]; PARTITIONS.len()]);
        for (began, before) in history.iter().filter(|(began, _)| *began + TICK >= since) {
            let end = history.partition_point(|(when, _)| *when < *began + span);
            let Some((ended, after)) = history.get(end) else { break };
            for (row, column) in iproduct!(0..PARTITIONS.len(), 0..3) {
                let rate =
                    (after[row][column] - before[row][column]) / (*ended - *began).as_secs_f64();
                low[row][column] = low[row][column].min(rate);
                high[row][column] = high[row][column].max(rate);
            }
        }
        [low, high]
    }

    fn repeat(&mut self, mut step: impl FnMut(&Mutex<Counts>) + Send + 'static) {
        let (counts, stop) = (Arc::clone(&self.counts), Arc::clone(&self.stop));
        self.threads.push(thread::spawn(move || {
            while !stop.load(Ordering::Relaxed) {
                step(&counts);
            }
        }));
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
