//! Requests and unsafe starting points, through the real binary.

mod bad_day;
mod failover;
mod hard_cases;
mod limits;
mod loaded;
mod loads;
mod log_dirs;
mod policy;
mod quality;
mod requests;
mod shrink;
mod unsafe_starts;
mod worth_it;

use std::{collections::BTreeMap, fs, process::Command};

use serde_json::{Value, json};

/// Brokers are numbered from 1. Each topic is its name and its partitions' lists.
fn cluster(racks: &[&str], topics: &[(&str, &[&[u32]])]) -> Value {
    let brokers = (1..).zip(racks).map(|(id, rack): (u32, _)| json!({"id": id, "rack": rack}));
    let partitions = topics.iter().flat_map(|(topic, lists)| {
        let entry =
            move |(number, list)| json!({"topic": topic, "partition": number, "replicas": list});
        lists.iter().enumerate().map(entry)
    });
    json!({"version": 1, "brokers": brokers.collect::<Value>(), "partitions": partitions.collect::<Value>()})
}

struct Planned {
    status: i32,
    stdout: String,
    stderr: String,
}

fn run(cluster: &Value, flags: &str, format: &str) -> Planned {
    run_on(&cluster.to_string(), flags, format)
}

fn run_on(input: &str, flags: &str, format: &str) -> Planned {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    rackplan(&format!("plan {} {flags} --format {format}", file.path().display()))
}

fn rackplan(arguments: &str) -> Planned {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rackplan"));
    command.args(arguments.split_whitespace());
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Planned {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn plan(cluster: &Value, flags: &str) -> Planned {
    run(cluster, flags, "reassignment")
}

/// By goal: its value and whether that is proven.
fn goals(cluster: &Value, flags: &str) -> BTreeMap<String, (i64, bool)> {
    let report: Value = serde_json::from_str(&run(cluster, flags, "json").stdout).unwrap();
    let entry = |goal: &Value| {
        (
            goal["name"].as_str().unwrap().into(),
            (goal["value"].as_i64().unwrap(), goal["proven"] == true),
        )
    };
    report["goals"].as_array().unwrap().iter().map(entry).collect()
}

impl Planned {
    /// As `orders-0 [1,2]`.
    fn changes(&self) -> Vec<String> {
        let plan: Value =
            serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}", self.stderr));
        let line = |entry: &Value| {
            format!(
                "{}-{} {}",
                entry["topic"].as_str().unwrap(),
                entry["partition"],
                entry["replicas"]
            )
        };
        plan["partitions"].as_array().unwrap().iter().map(line).collect()
    }

    #[track_caller]
    fn ends(&self, status: i32, saying: &[&str]) -> &Self {
        assert_eq!(self.status, status, "{}", self.stderr);
        for words in saying {
            assert!(self.stderr.contains(words), "{words:?} is not in: {}", self.stderr);
        }
        self
    }
}
