//! Numbers the directory paths of a snapshot's partitions, so that a million rows share a few strings.
//!
//! The brokers may come after the partitions, or in another file. So until the cluster is
//! assembled, a partition's `log_dirs` hold these numbers and not positions in its brokers' lists.

use rustc_hash::FxHashMap;

use crate::{
    formats::input::Cause,
    model::cluster::{DirIndex, ReplicaDir},
};

/// What Kafka's JSON has in place of a path that is not given.
pub const ANY: &str = "any";

#[derive(Default)]
pub struct DirPaths {
    /// By number.
    pub paths: Vec<String>,
    numbers: FxHashMap<String, DirIndex>,
}

impl DirPaths {
    pub fn number(&mut self, path: &str) -> Result<ReplicaDir, Cause> {
        if path == ANY {
            return Ok(ReplicaDir::Unknown);
        }
        if let Some(&number) = self.numbers.get(path) {
            return Ok(ReplicaDir::In(number));
        }
        let number = DirIndex::try_from(self.paths.len()).map_err(|_| {
            format!(
                "there are more paths of log directories than the limit of {}",
                self.paths.len()
            )
        })?;
        self.paths.push(path.into());
        self.numbers.insert(path.into(), number);
        Ok(ReplicaDir::In(number))
    }
}
