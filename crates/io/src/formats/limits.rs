//! The most that rackplan reads. `docs/limits.md` lists the same figures.

pub use crate::model::request::{MAX_BROKERS, MAX_REPLICAS, WEIGHTS};

/// For all the files of one command together.
pub const MAX_INPUT_BYTES: u64 = 1 << 30;
/// For a line of text. JSON may be one line of any length.
pub const MAX_LINE_BYTES: usize = 8 << 20;
/// Lines in a row that are none of Kafka's, so that a wrong file is refused quickly.
pub const MAX_FOREIGN_LINES: usize = 100_000;
pub const MAX_PARTITIONS: usize = 10_000_000;
pub const MAX_TOPICS: usize = 2_000_000;
/// For the rules of a policy, and for its pools.
pub const MAX_POLICY_RULES: usize = 1000;
/// In one broker.
pub const MAX_LOG_DIRS: usize = 256;
pub const MAX_RACK_BYTES: usize = 255;
/// For one copy of every partition: [`MAX_REPLICAS`] copies still fit an `i64`.
pub const MAX_DATA_BYTES: u64 = 100_000_000_000_000_000;
/// For all the disks of the cluster together.
pub const MAX_DISK_BYTES: u64 = 1_000_000_000_000_000_000;
/// For each of writes, reads and messages, over all the partitions of the cluster.
pub const MAX_RATE: u64 = 10_000_000_000_000;
/// For all the brokers' network capacities together.
pub const MAX_NETWORK_BYTES_PER_SEC: u64 = 1_000_000_000_000_000_000;
/// For the client properties, and for each key store or certificate file that they name.
pub const MAX_SETTINGS_BYTES: u64 = 4 << 20;
/// For one answer from Prometheus.
pub const MAX_ANSWER_BYTES: u64 = 256 << 20;
