//! Following a bundle on the cluster.

use std::{collections::BTreeMap, fs};

use serde_json::Value;

use super::{Kafka, Run, topics::Partitions};

/// The brokers report the disk that the tests run on, however full that is.
pub const ANY_DISK: [&str; 2] = ["--max-disk-fill", "100%"];

impl Kafka {
    /// `rackplan status` for a bundle in [`Kafka::dir`].
    #[track_caller]
    pub fn status(&self, bundle: &str) -> Value {
        let json = self.rackplan("status").args(["--plan", bundle, "--format", "json"]).success();
        serde_json::from_str(&json).unwrap()
    }

    /// The replica lists in a reassignment file, by partition name.
    pub fn lists_of(&self, file: &str) -> BTreeMap<String, Vec<u32>> {
        let json: Value =
            serde_json::from_slice(&fs::read(self.dir().join(file)).unwrap()).unwrap();
        let entries = json["partitions"].as_array().unwrap().iter().map(|entry| {
            let name = format!("{}-{}", entry["topic"].as_str().unwrap(), entry["partition"]);
            (name, serde_json::from_value(entry["replicas"].clone()).unwrap())
        });
        entries.collect()
    }

    /// Until every broker shows the lists of a reassignment file.
    #[track_caller]
    pub fn await_lists_of(&self, file: &str) -> Partitions {
        let lists = self.lists_of(file);
        self.await_partitions(&format!("the cluster matches {file}"), |all| {
            lists.iter().all(|(name, list)| all[name].replicas == *list)
        })
    }

    #[track_caller]
    pub fn await_preferred_leaders(&self) -> Partitions {
        self.await_partitions("each first replica leads", |all| {
            all.values().all(|partition| partition.leader == Some(partition.replicas[0]))
        })
    }
}
