//! The `run` folder inside a bundle: the log of its runs, and a rollback's plan.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{
    disk::{self, Busy, Lock, StagedFolder},
    rollout::{PlanFiles, Texts},
    throttle_settings::{Entity, ThrottleConfigs, Values},
};
use crate::model::{cluster::BrokerId, units::BytesPerSec};

/// `throttles-before.json`, in which version 0.1 kept the operator's settings during a run.
#[derive(Deserialize)]
struct SavedThrottles {
    version: u32,
    cluster_id: Option<String>,
    before: Vec<(Entity, Values)>,
    /// The brokers in `before` whose settings may have been changed.
    touched: BTreeSet<BrokerId>,
}

/// `memory.json`, in which version 0.1 kept the rate of a run.
#[derive(Deserialize)]
struct SavedRate {
    throttle: Option<BytesPerSec>,
}

const THROTTLES: &str = "throttles-before.json";
const RATE: &str = "memory.json";
const DISKS: &str = "disks-before.json";
const LOCK: &str = "lock";
const ROLLBACK: &str = "undo";

pub struct RunFolder {
    path: PathBuf,
}

impl RunFolder {
    pub fn of(bundle: &Path) -> Self {
        Self { path: bundle.join("run") }
    }

    /// Creates the folder, and keeps `plan --force` and `propose` from replacing the bundle.
    /// Fails with [`Busy`] if a run on this machine has it.
    pub fn lock(&self) -> Result<Lock> {
        let path = self.path.join(LOCK);
        let lock =
            fs::create_dir_all(&self.path).map_err(Into::into).and_then(|()| Lock::take(&path));
        lock.map_err(|error| match error.is::<Busy>() {
            true => error.context("another `rackplan apply` is running this plan; stop it first"),
            false => error.context(format!("cannot write {}", path.display())),
        })
    }

    /// The log of every run's events, to append to.
    pub fn open_log(&self) -> Result<File> {
        let path = self.path.join("events.log");
        let log = File::options().create(true).append(true).open(&path);
        log.with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn has_saved_throttles(&self) -> bool {
        self.path.join(THROTTLES).exists()
    }

    /// The earlier settings of each entity that a run of version 0.1 changed and did not restore.
    pub fn saved_throttles(&self, cluster_id: Option<&str>) -> Result<ThrottleConfigs> {
        let saved: SavedThrottles = self.read(THROTTLES)?;
        ensure!(saved.version == 1, "run/{THROTTLES} is from another version of rackplan");
        ensure!(
            saved.cluster_id.as_deref() == cluster_id,
            "this bundle has an unfinished run on cluster {}, which is not this one",
            saved.cluster_id.as_deref().unwrap_or("without an id")
        );
        let is_touched =
            |entity: &Entity| entity.broker().is_none_or(|id| saved.touched.contains(&id));
        Ok(saved.before.into_iter().filter(|(entity, _)| is_touched(entity)).collect())
    }

    pub fn remove_saved_throttles(&self) -> Result<()> {
        disk::remove(&self.path.join(THROTTLES))
    }

    /// The rate that an unfinished run of version 0.1 last set.
    pub fn saved_rate(&self) -> Option<BytesPerSec> {
        self.read::<SavedRate>(RATE).ok()?.throttle.filter(|_| self.has_saved_throttles())
    }

    /// What each broker's disks held besides replicas before the first move, if that was saved.
    pub fn other_bytes_before(&self) -> Option<BTreeMap<BrokerId, u64>> {
        self.read(DISKS).ok()
    }

    pub fn save_other_bytes_before(&self, bytes: &BTreeMap<BrokerId, u64>) -> Result<()> {
        disk::write(&self.path.join(DISKS), &serde_json::to_vec(bytes)?)
    }

    /// The plan of a rollback that has begun and not finished.
    pub fn rollback(&self) -> Result<Option<PlanFiles>> {
        let path = self.path.join(ROLLBACK);
        path.exists().then(|| PlanFiles::read(&path)).transpose()
    }

    /// Saves a rollback's files in place of any earlier one's.
    pub fn save_rollback(&self, files: &Texts) -> Result<()> {
        let path = self.path.join(ROLLBACK);
        let write = || {
            let stage = StagedFolder::new_in(&self.path)?;
            fs::create_dir(stage.path().join("batches"))?;
            files
                .iter()
                .try_for_each(|(name, content)| fs::write(stage.path().join(name), content))?;
            stage.flush()?;
            self.remove_rollback()?;
            anyhow::Ok(stage.commit(&path)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn remove_rollback(&self) -> Result<()> {
        let path = self.path.join(ROLLBACK);
        if path.exists() {
            // Moved out first, so that a kill cannot leave half of it to be read as damage.
            let bin = StagedFolder::new_in(&self.path)?;
            fs::rename(&path, bin.path().join(ROLLBACK))
                .with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(())
    }

    fn read<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.path.join(name);
        let context = || format!("cannot read {}", path.display());
        serde_json::from_slice(&fs::read(&path).with_context(context)?).with_context(context)
    }
}

/// Whether `apply` is running this bundle, or has left something in it that the next run needs.
pub fn is_unfinished(bundle: &Path) -> bool {
    let run = RunFolder::of(bundle);
    let lock = run.path.join(LOCK);
    let is_running = lock.exists() && Lock::take(&lock).is_err_and(|error| error.is::<Busy>());
    is_running || run.has_saved_throttles() || run.path.join(ROLLBACK).exists()
}
