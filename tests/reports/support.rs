//! Small clusters, and a folder to run the binary in.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output},
};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const GB: u64 = 1_000_000_000;

/// Brokers are numbered from 1; an empty label is no rack. The one topic is `orders`.
pub fn cluster(racks: &[&str], lists: &[&[u32]]) -> Value {
    let broker =
        |(id, rack): (u32, &&str)| json!({"id": id, "rack": (!rack.is_empty()).then_some(rack)});
    let mut cluster = reassignment(lists);
    cluster["brokers"] = (1..).zip(racks).map(broker).collect();
    cluster
}

/// One entry for each list, from `orders-0` on.
pub fn reassignment(lists: &[&[u32]]) -> Value {
    let entry = |(number, list)| json!({"topic": "orders", "partition": number, "replicas": list});
    json!({"version": 1, "partitions": lists.iter().enumerate().map(entry).collect::<Value>()})
}

/// Sets `field` on every entry of the cluster's `list`.
pub fn with(mut cluster: Value, list: &str, field: &str, value: impl Into<Value> + Copy) -> Value {
    for entry in cluster[list].as_array_mut().unwrap() {
        entry[field] = value.into();
    }
    cluster
}

/// With small partitions, large disks and a min ISR of 2, so that none of those is unknown.
pub fn with_room(mut cluster: Value) -> Value {
    cluster["topics"] = json!([{"topic": "orders", "min_isr": 2}]);
    with(with(cluster, "partitions", "size_bytes", 1000), "brokers", "capacity_bytes", GB)
}

/// With every replica in sync, a min ISR of 2, and a controller quorum on other machines.
pub fn healthy(racks: &[&str], lists: &[&[u32]]) -> Value {
    let mut cluster = with_room(cluster(racks, lists));
    cluster["quorum_voters"] = json!([101, 102, 103]);
    for partition in cluster["partitions"].as_array_mut().unwrap() {
        partition["isr"] = partition["replicas"].clone();
    }
    cluster
}

/// Two brokers in one rack and a third in another, which leads 7 of 12 partitions.
pub fn two_racks() -> Value {
    let lists =
        [[&[3, 1, 2][..]; 7].as_slice(), &[&[1, 3, 2][..]; 3], &[&[2, 3, 1][..]; 2]].concat();
    cluster(&["rack-a", "rack-a", "rack-b"], &lists)
}

/// Three racks with a busy cluster's sizes and rates. The last sixth of the brokers, if there are
/// that many, are empty.
pub fn grown(brokers: u32, partitions: u32) -> Value {
    let mut random = fastrand::Rng::with_seed(7);
    let filled = (brokers - brokers / 6) / 3;
    let broker = |id: u32| {
        let rack = ["eu-west-1a", "eu-west-1b", "eu-west-1c"][(id as usize - 1) % 3];
        let capacity = u64::from(partitions / filled) * 40 * GB;
        json!({"id": id, "rack": rack, "capacity_bytes": capacity})
    };
    let partition = |number: u32| {
        let mut replicas: Vec<u32> = (1..=3).map(|rack| rack + 3 * random.u32(..filled)).collect();
        random.shuffle(&mut replicas);
        if number.is_multiple_of(9) {
            replicas[2] = (replicas[1] + 2) % (3 * filled) + 1;
            replicas.dedup();
        }
        let topic = ["orders", "payments", "clicks", "audit-log"][number as usize % 4];
        json!({
            "topic": topic, "partition": number / 4, "replicas": replicas,
            "size_bytes": random.u64(5..30) * GB, "write_bytes_per_sec": random.u64(50..150) * 1000,
        })
    };
    json!({
        "version": 1,
        "brokers": (1..=brokers).map(broker).collect::<Value>(),
        "partitions": (0..partitions).map(partition).collect::<Value>(),
    })
}

/// A working folder that holds `cluster.json`.
pub struct Desk(TempDir);

impl Desk {
    pub fn new(cluster: &Value) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("cluster.json", cluster);
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content.to_string()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// What the folder `name` holds, sorted.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// `line` is the arguments, with spaces between them.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rackplan"));
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command.env_remove("CLICOLOR_FORCE").env_remove("COLUMNS").env_remove("RACKPLAN_CONFIG");
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// What the command prints by default.
    #[track_caller]
    pub fn summary(&self, line: &str) -> String {
        self.run(line).exits(0).stdout
    }

    /// What it prints, on one line. A report of `check`, `plan` or `compare` has its details.
    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        let has_details = ["check ", "plan ", "compare "].iter().any(|c| line.starts_with(c));
        let has_details = has_details && !line.contains("--details");
        flat(&self.summary(&format!("{line} {}", if has_details { "--details" } else { "" })))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --format json")).exits(0).stdout).unwrap()
    }
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }
}

/// Undoes wrapping and alignment.
pub fn flat(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

/// The kinds in a list of findings.
pub fn kinds(findings: &Value) -> Vec<&str> {
    findings.as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}
