//! The files of a bundle that say what to run: Kafka's JSON, the batches and `rollout.json`.

mod read;
mod record;

pub use read::{MAX_SHARED_BYTES, PlanFiles, PlannedPartition, Texts};
pub use record::{Record, RecordedBroker, RecordedDir, VERSION};

pub const REASSIGNMENT: &str = "reassignment.json";
pub const ROLLBACK: &str = "rollback.json";
pub const ELECTION: &str = "election.json";
pub const RECORD: &str = "rollout.json";
pub const SCRIPT: &str = "apply.sh";
pub const SCRIPT_CONTENT: &[u8] = include_bytes!("apply.sh");

pub fn batch_path(index: usize, batches: usize) -> String {
    numbered("batches", index, batches)
}

/// One of the parts of [`ELECTION`], which has parts only if it is too much to run at once.
pub fn election_path(index: usize, parts: usize) -> String {
    if parts == 1 { ELECTION.into() } else { numbered("elections", index, parts) }
}

/// All names have one width, so that they sort in running order.
fn numbered(folder: &str, index: usize, files: usize) -> String {
    let width = files.to_string().len().max(4);
    format!("{folder}/{:0width$}.json", index + 1)
}
