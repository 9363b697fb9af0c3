//! Bundles, `status` and `apply.sh`, through the binary and without a cluster.

mod bundle;
mod by_hand;
mod script;
mod status;

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output},
};

use serde_json::{Value, json};
use tempfile::TempDir;

const GB: u64 = 1_000_000_000;

/// A folder with `cluster.json` and the bundle `plan`.
struct Planned {
    dir: TempDir,
    cluster: Value,
}

/// Brokers 1 and 2 in rack a, 3 and 4 in rack b; 4 is empty. Topic `other` stays off broker 3.
fn cluster() -> Value {
    let broker = |id, rack| json!({"id": id, "rack": rack, "capacity_bytes": 100 * GB});
    let partition = |topic, number, replicas: &[u32]| {
        json!({"topic": topic, "partition": number, "replicas": replicas, "isr": replicas,
               "leader": replicas[0], "size_bytes": GB})
    };
    json!({
        "version": 1,
        "cluster_id": "first",
        "brokers": [broker(1, "a"), broker(2, "a"), broker(3, "b"), broker(4, "b")],
        "partitions": [
            partition("orders", 0, &[3, 1]),
            partition("orders", 1, &[2, 3]),
            partition("other", 0, &[1]),
        ],
    })
}

impl Planned {
    /// Replaces broker 3 by 4, one partition a batch.
    fn replacement() -> Self {
        Self::new(cluster(), &["--replace-broker=3=4", "--batch-size=1", "--throttle=10MB/s"])
    }

    fn new(cluster: Value, request: &[&str]) -> Self {
        let planned = Self { dir: TempDir::new().unwrap(), cluster };
        let output = planned.rackplan(&[&["plan", "cluster.json", "--out=plan"], request].concat());
        assert!(output.status.success(), "{}", text(&output.stderr));
        planned
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn read(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// Saves the cluster as it now is, and runs the binary.
    fn rackplan(&self, args: &[&str]) -> Output {
        fs::write(self.path("cluster.json"), self.cluster.to_string()).unwrap();
        let mut rackplan = Command::new(env!("CARGO_BIN_EXE_rackplan"));
        rackplan.current_dir(self.dir.path()).args(args).output().unwrap()
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
