//! The files of a bundle that say what to run: Kafka's JSON, the batches and `rollout.json`.

mod read;
mod record;

pub use read::{PlanFiles, PlannedPartition};
pub use record::{Record, RecordedBroker, RecordedDir, VERSION};

pub const REASSIGNMENT: &str = "reassignment.json";
pub const ROLLBACK: &str = "rollback.json";
pub const ELECTION: &str = "election.json";
pub const RECORD: &str = "rollout.json";
pub const SCRIPT: &str = "apply.sh";
pub const SCRIPT_CONTENT: &[u8] = include_bytes!("apply.sh");

/// All names have one width, so that they sort in running order.
pub fn batch_path(index: usize, batches: usize) -> String {
    let width = batches.to_string().len().max(4);
    format!("batches/{:0width$}.json", index + 1)
}
