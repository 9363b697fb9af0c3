//! Where rates come from: a real Prometheus, and the logs and a sample of real brokers.

mod brokers;
mod history;
mod logs;
mod prometheus;
mod tiered;
mod timestamps;
mod traffic;

use serde_json::Value;

const WRITES: &str = "write_bytes_per_sec";
const READS: &str = "read_bytes_per_sec";
const MESSAGES: &str = "messages_per_sec";

/// One field of each of a snapshot's partitions.
fn column(snapshot: &Value, field: &str) -> Value {
    snapshot["partitions"].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}
