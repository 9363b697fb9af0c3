//! Seeded clusters with heavy-tailed sizes and rates, and what the tests do with them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{cluster, plan, run};

/// Three racks of `each` brokers with RF 3. The last `empty` of each rack hold nothing yet. Broker
/// `n` is in rack `(n - 1) % 3`.
pub fn loaded(each: usize, empty: usize, partitions: usize, seed: u64) -> Value {
    let random = &mut fastrand::Rng::with_seed(seed);
    let mut rows = Vec::new();
    for topic in 0.. {
        let count = [2, 4, 8, 16, 30][random.usize(..5)].min(partitions - rows.len());
        if count == 0 {
            break;
        }
        let typical = if random.u8(..4) == 0 { 0.0 } else { 1e3 * 300f64.powf(random.f64()) };
        let (hours, readers) = ([2.0, 24.0, 96.0][random.usize(..3)], random.u64(..5));
        let mut places = [(); 3].map(|()| random.usize(..each));
        for number in 0..count {
            places.iter_mut().for_each(|place| *place += 1 + usize::from(random.u8(..5) == 0));
            let broker = |rack: usize| 1 + rack + 3 * (places[rack] % (each - empty));
            let writes = typical * (0.5 + random.f64());
            rows.push(json!({
                "topic": format!("t{topic}"),
                "partition": number,
                "replicas": (0..3).map(|at| broker((topic + number + at) % 3)).collect::<Value>(),
                "size_bytes": (writes * 3600.0 * hours) as u64,
                "write_bytes_per_sec": writes as u64,
                "read_bytes_per_sec": writes as u64 * readers,
                "messages_per_sec": writes as u64 / (200 + 100 * readers),
            }));
        }
    }
    let mut cluster = cluster(&["a", "b", "c"].repeat(each), &[]);
    cluster["partitions"] = rows.into();
    cluster
}

/// The same cluster with only these figures known.
pub fn knowing(mut cluster: Value, figures: &[&str]) -> Value {
    for partition in cluster["partitions"].as_array_mut().unwrap() {
        let is_kept = |key: &str| !key.contains('_') || figures.contains(&key);
        partition.as_object_mut().unwrap().retain(|key, _| is_kept(key));
    }
    cluster
}

/// The cluster once the plan for these flags has run.
pub fn after(cluster: &Value, flags: &str) -> Value {
    let planned = plan(cluster, flags);
    let plan: Value =
        serde_json::from_str(&planned.stdout).unwrap_or_else(|_| panic!("{}", planned.stderr));
    let key = |row: &Value| format!("{}{}", row["topic"], row["partition"]);
    let lists: BTreeMap<_, _> = plan["partitions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (key(row), &row["replicas"]))
        .collect();
    let mut cluster = cluster.clone();
    for row in cluster["partitions"].as_array_mut().unwrap() {
        if let Some(&list) = lists.get(&key(row)) {
            row["replicas"] = list.clone();
        }
    }
    cluster
}

/// The cluster with one more topic, whose partitions all have this size, write rate and read rate.
pub fn with_topic(mut cluster: Value, topic: &str, lists: &[[u32; 3]], figures: [u64; 3]) -> Value {
    let [size, writes, reads] = figures;
    let rows = lists.iter().enumerate().map(|(number, list)| {
        json!({
            "topic": topic, "partition": number, "replicas": list, "size_bytes": size,
            "write_bytes_per_sec": writes, "read_bytes_per_sec": reads, "messages_per_sec": 1,
        })
    });
    cluster["partitions"].as_array_mut().unwrap().extend(rows);
    cluster
}

/// Sets a field of each broker, from its id.
pub fn with_each(mut cluster: Value, field: &str, value: impl Fn(u64) -> u64) -> Value {
    for broker in cluster["brokers"].as_array_mut().unwrap() {
        broker[field] = value(broker["id"].as_u64().unwrap()).into();
    }
    cluster
}

/// By broker id: the bytes that it holds.
pub fn disks(cluster: &Value) -> BTreeMap<u64, u64> {
    let mut disks = BTreeMap::new();
    for row in cluster["partitions"].as_array().unwrap() {
        for broker in row["replicas"].as_array().unwrap() {
            *disks.entry(broker.as_u64().unwrap()).or_default() +=
                row["size_bytes"].as_u64().unwrap();
        }
    }
    disks
}

/// A plan's `report.json`.
pub struct Report(pub Value);

impl Report {
    pub fn of(cluster: &Value, flags: &str) -> Self {
        let planned = run(cluster, flags, "json");
        Self(serde_json::from_str(&planned.stdout).unwrap_or_else(|_| panic!("{}", planned.stderr)))
    }

    fn goals(&self) -> impl Iterator<Item = &Value> {
        self.0["goals"].as_array().unwrap().iter()
    }

    pub fn goal(&self, name: &str) -> &Value {
        self.goals().find(|goal| goal["name"] == name).unwrap_or_else(|| panic!("no goal {name}"))
    }

    pub fn value(&self, goal: &str) -> u64 {
        self.goal(goal)["value"].as_u64().unwrap()
    }

    /// The goal's value over its bound.
    pub fn ratio(&self, goal: &str) -> f64 {
        self.value(goal) as f64 / self.goal(goal)["bound"].as_f64().unwrap()
    }

    pub fn copies(&self) -> u64 {
        self.0["changes"]["copies"].as_u64().unwrap()
    }

    pub fn ranks(&self) -> String {
        self.goals().map(|goal| goal["name"].as_str().unwrap()).collect::<Vec<_>>().join(",")
    }

    /// The values of the goals above `moves`.
    pub fn balance(&self) -> Vec<u64> {
        self.goals()
            .take_while(|goal| goal["name"] != "moves")
            .map(|goal| goal["value"].as_u64().unwrap())
            .collect()
    }

    #[track_caller]
    pub fn is_balanced(&self) -> &Self {
        for goal in self.goals().take_while(|goal| goal["name"] != "moves") {
            assert_eq!(goal["proven"], true, "{goal}");
        }
        self
    }
}
