//! The `run` folder inside a bundle: the little that the cluster itself cannot tell a run.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::orders::PARTITIONS_FILE;
use crate::{model::units::BytesPerSec, rollout::saved::read_json};

pub struct RunFolder {
    bundle: PathBuf,
}

/// What one run of `apply.sh` remembers between two looks. Each run starts afresh. Times are Unix seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub throttle: Option<BytesPerSec>,
    pub until: Option<i64>,
    /// The last batch to run, counted from 1.
    pub last_batch: Option<usize>,
    /// The fewest steps that were ever seen not begun.
    pub least_not_begun: Option<usize>,
    /// Since when the plan has looked stale.
    pub doubted_since: Option<i64>,
    /// The least work that the running batch was seen to have left, and when.
    pub least_left: Option<(u64, i64)>,
    /// A hash of the last orders, and how often in a row they were given.
    pub last_orders: (Vec<u8>, u32),
    /// Why the run ends, once the throttles are back.
    pub failure: Option<String>,
    pub last_said: (String, i64),
}

impl RunFolder {
    pub fn of(bundle: &Path) -> Self {
        Self { bundle: bundle.into() }
    }

    /// Exists from before the first throttle is set until the last is put back.
    pub fn saved_throttles(&self) -> PathBuf {
        self.bundle.join("run/throttles-before.json")
    }

    /// The bundle of a rollback, until that is finished.
    pub fn undo(&self) -> PathBuf {
        self.bundle.join("run/undo")
    }

    pub fn partitions(&self) -> PathBuf {
        self.bundle.join(PARTITIONS_FILE)
    }

    pub fn memory(&self) -> PathBuf {
        self.bundle.join("run/memory.json")
    }

    /// The rate that an unfinished run last set.
    pub fn throttle_in_use(&self) -> Option<BytesPerSec> {
        let memory: Memory = read_json(&self.memory()).ok()?;
        memory.throttle.filter(|_| self.saved_throttles().exists())
    }
}

/// Whether `apply.sh` has begun something from this bundle that only the bundle can finish.
pub fn is_unfinished(bundle: &Path) -> bool {
    let run = RunFolder::of(bundle);
    run.saved_throttles().exists() || run.undo().exists()
}

/// For files that no later run needs.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    let written =
        fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, content));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// After a crash the file holds its old content or the new, never a part.
pub fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder)?;
        let partial = path.with_extension("partial");
        let mut file = File::create(&partial)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(partial, path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a file or a folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot remove {}", path.display())),
    }
}
