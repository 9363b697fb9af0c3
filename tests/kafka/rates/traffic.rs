//! A producer and consumers that run until dropped, and count what they send and get.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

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
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Traffic {
    pub fn produce(bootstrap: &str) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", bootstrap);
        let producer: BaseProducer = config.create().unwrap();
        let mut traffic =
            Self { config, counts: Arc::default(), stop: Arc::default(), threads: Vec::new() };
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

    /// What `work` gives, and the counts for each second that it ran.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> (T, Counts) {
        let (before, began) = (*self.counts.lock().unwrap(), Instant::now());
        let result = work();
        let (mut rates, seconds) = (*self.counts.lock().unwrap(), began.elapsed().as_secs_f64());
        for (rate, before) in rates.as_flattened_mut().iter_mut().zip(before.as_flattened()) {
            *rate = (*rate - before) / seconds;
        }
        (result, rates)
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
