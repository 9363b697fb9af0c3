//! Random clusters, printed as each of Kafka's tools would print them.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

pub struct Model {
    /// Ids and racks, sorted.
    pub brokers: Vec<(u32, Option<&'static str>)>,
    /// Sorted by name.
    pub topics: Vec<Topic>,
}

pub struct Topic {
    pub name: String,
    pub min_isr: u32,
    pub partitions: Vec<Partition>,
}

pub struct Partition {
    pub replicas: Vec<u32>,
    /// The first of them leads.
    pub isr: Vec<u32>,
    pub size: u64,
    /// The first replica is being added, and the last removed.
    pub moving: bool,
}

impl Model {
    pub fn random(rng: &mut Rng) -> Self {
        const RACKS: [Option<&str>; 5] =
            [None, Some("a"), Some("use1-az2"), Some("row 4 (west)"), Some("Zürich/1")];
        // Names that look like the syntax around them.
        const NAMES: [&str; 9] =
            ["orders", "a-1", "-", "2024", "__x.y", "Topic", "Adding", "Configs", "none"];
        let ids = [0, 1, 2, 3, 10, 11, 1001, i32::MAX as u32];
        let count = rng.usize(3..=ids.len());
        let ids = rng.choose_multiple(ids, count).into_iter().sorted().collect_vec();
        let count = rng.usize(1..5);
        let names = rng.choose_multiple(NAMES, count).into_iter().sorted();
        let topics = names.map(|name| {
            let factor = rng.usize(1..=3);
            let partitions = (0..rng.usize(1..13)).map(|_| Partition::random(rng, &ids, factor));
            let partitions = partitions.collect();
            Topic { name: name.into(), min_isr: rng.u32(1..4), partitions }
        });
        let topics = topics.collect();
        Self { brokers: ids.iter().map(|&id| (id, rng.choice(RACKS).unwrap())).collect(), topics }
    }

    fn partitions(&self) -> impl Iterator<Item = (&str, usize, &Partition)> {
        self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().enumerate().map(|(n, partition)| (&*topic.name, n, partition))
        })
    }

    /// The snapshot's partition rows, with only `fields` beside the three that all have.
    pub fn rows(&self, fields: &[&str]) -> Value {
        let rows = self.partitions().map(|(topic, number, p)| {
            let mut row = json!({
                "topic": topic, "partition": number, "replicas": p.replicas, "leader": p.leader(),
                "isr": p.isr.iter().sorted().collect_vec(), "size_bytes": p.size,
                "replica_bytes": (p.replicas.len() > 1).then(|| p.replica_bytes()),
                "log_dirs": vec!["/d"; p.replicas.len()],
                "adding_replicas": p.moving.then(|| [p.replicas[0]]),
                "removing_replicas": p.moving.then(|| [p.replicas.last()]),
            });
            let wanted = [&["topic", "partition", "replicas"], fields].concat();
            row.as_object_mut().unwrap().retain(|key, v| wanted.contains(&&**key) && !v.is_null());
            row
        });
        rows.collect()
    }

    pub fn describe(&self, rng: &mut Rng) -> String {
        let (gap, id, tail) = rng
            .choice([
                ("", "", ""),
                (" ", "\tTopicId: q1w2E3r4T5y6U7i8O9p-_A", "\tElr: N/A\tLastKnownElr: N/A"),
                (" ", "", "\tOffline: "),
            ])
            .unwrap();
        let topics = self.topics.iter().map(|Topic { name, min_isr, partitions }| {
            let rows = partitions.iter().enumerate().map(|(number, p)| {
                let leader = p.isr.first().map_or("none".into(), u32::to_string);
                let (first, last) = (p.replicas[0], p.replicas[p.replicas.len() - 1]);
                let moving = format!("\tAdding Replicas: {first}\tRemoving Replicas: {last}");
                format!(
                    "\tTopic: {name}\tPartition: {number}\tLeader: {leader}\tReplicas: {}\tIsr: {}{}{tail}\n",
                    p.replicas.iter().join(","),
                    p.isr.iter().join(","),
                    if p.moving { &moving } else { "" }
                )
            });
            format!(
                "Topic:{gap}{name}{id}\tPartitionCount:{gap}{}\tReplicationFactor:{gap}3\t\
                 Configs:{gap}cleanup.policy=compact,delete,min.insync.replicas={min_isr}\n{}",
                partitions.len(),
                rows.format("")
            )
        });
        shuffled(topics, rng).concat()
    }

    pub fn reassignment(&self, rng: &mut Rng) -> String {
        let rows = shuffled(self.rows(&[]).as_array().unwrap().iter().cloned(), rng);
        pretty_or_not(&json!({"version": 1, "partitions": rows}), rng)
    }

    pub fn kcat_text(&self) -> String {
        let brokers = self.brokers.iter().map(|(id, _)| format!("  broker {id} at b:9092\n"));
        let topics = self.topics.iter().map(|Topic { name, partitions, .. }| {
            let rows = partitions.iter().enumerate().map(|(number, p)| {
                let (replicas, isr) = (p.replicas.iter().join(","), p.isr.iter().join(","));
                let error = if p.isr.is_empty() { ", Broker: Leader not available" } else { "" };
                let leader = p.leader();
                format!("    partition {number}, leader {leader}, replicas: {replicas}, isrs: {isr}{error}\n")
            });
            format!("  topic \"{name}\" with {} partitions:\n{}", partitions.len(), rows.format(""))
        });
        format!(
            "Metadata for all topics (from broker 1: b:9092/1):\n {} brokers:\n{} {} topics:\n{}",
            self.brokers.len(),
            brokers.format(""),
            self.topics.len(),
            topics.format("")
        )
    }

    pub fn kcat_json(&self, rng: &mut Rng) -> String {
        let nodes = |ids: &[u32]| ids.iter().map(|id| json!({"id": id})).collect_vec();
        let topics = self.topics.iter().map(|topic| {
            let rows = topic.partitions.iter().enumerate().map(|(number, p)| {
                let (replicas, isrs) = (nodes(&p.replicas), nodes(&p.isr));
                json!({"partition": number, "leader": p.leader(), "replicas": replicas, "isrs": isrs})
            });
            json!({"topic": topic.name, "partitions": rows.collect_vec()})
        });
        let brokers = nodes(&self.brokers.iter().map(|&(id, _)| id).collect_vec());
        let all = json!({"controllerid": 1, "brokers": brokers, "topics": topics.collect_vec()});
        pretty_or_not(&all, rng)
    }

    pub fn moves(&self) -> String {
        let rows = self.partitions().filter(|(.., p)| p.moving).map(|(topic, number, p)| {
            let (first, last) = (p.replicas[0], p.replicas[p.replicas.len() - 1]);
            let replicas = p.replicas.iter().join(",");
            format!("{topic}-{number}: replicas: {replicas}. adding: {first}. removing: {last}.\n")
        });
        format!("Current partition reassignments:\n{}", rows.format(""))
    }

    /// By any of the three tools that show racks.
    pub fn racks(&self, rng: &mut Rng) -> String {
        let form = rng.usize(..4);
        let rows = self.brokers.iter().map(|(id, rack)| {
            let rack = rack.unwrap_or("null");
            match form {
                0 => format!("b:9092 (id: {id} rack: {rack}) -> (\n\tFetch(1): 0 [usable: 0]\n)\n"),
                1 => format!("b:9092 (id: {id} rack: {rack} isFenced: false) -> (\n"),
                2 => format!("{id}   b 9092   {rack} unfenced   broker   \n"),
                _ => format!(
                    "All configs for broker {id} are:\n  broker.rack={rack} sensitive=false synonyms={{}}\n"
                ),
            }
        });
        shuffled(rows, rng).concat()
    }

    /// The last replica is the largest.
    pub fn log_dirs(&self, rng: &mut Rng) -> String {
        let brokers = self.brokers.iter().map(|(id, _)| {
            let held = self.partitions().filter(|(.., p)| p.replicas.contains(id));
            let logs = held.map(|(topic, number, p)| {
                let size = if p.replicas.last() == Some(id) { p.size } else { p.size / 2 };
                json!({"partition": format!("{topic}-{number}"), "size": size, "isFuture": false})
            });
            let dir = json!({"logDir": "/d", "error": null, "partitions": logs.collect_vec()});
            json!({"broker": id, "logDirs": [dir]})
        });
        let document = pretty_or_not(&json!({"version": 1, "brokers": brokers.collect_vec()}), rng);
        format!("Received log directory information from brokers 1\n{document}")
    }
}

impl Partition {
    fn random(rng: &mut Rng, brokers: &[u32], factor: usize) -> Self {
        let replicas = shuffled(brokers.iter().copied(), rng)[..factor].to_vec();
        let in_sync = rng.usize(..=factor);
        let isr = shuffled(replicas.iter().copied(), rng)[..in_sync].to_vec();
        Self { replicas, isr, size: rng.u64(..1 << 40), moving: factor > 1 && rng.u8(..8) == 0 }
    }

    fn replica_bytes(&self) -> Vec<u64> {
        [vec![self.size / 2; self.replicas.len() - 1], vec![self.size]].concat()
    }

    fn leader(&self) -> i64 {
        self.isr.first().map_or(-1, |&id| id.into())
    }
}

pub fn shuffled<T>(items: impl IntoIterator<Item = T>, rng: &mut Rng) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    rng.shuffle(&mut items);
    items
}

fn pretty_or_not(document: &Value, rng: &mut Rng) -> String {
    if rng.bool() { format!("{document:#}\n") } else { format!("{document}\n") }
}
