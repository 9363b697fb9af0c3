//! The `run` folder inside a bundle: the little that `apply` cannot read back from the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    disk::{self, Busy, Lock, StagedFolder},
    rollout::PlanFiles,
};
use crate::model::{cluster::BrokerId, units::BytesPerSec};

/// What a setting belongs to. Brokers sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entity {
    Broker(BrokerId),
    Topic(String),
}

impl Entity {
    pub fn broker(&self) -> Option<BrokerId> {
        match self {
            Self::Broker(id) => Some(*id),
            Self::Topic(_) => None,
        }
    }

    pub fn topic(&self) -> Option<&str> {
        match self {
            Self::Broker(_) => None,
            Self::Topic(name) => Some(name),
        }
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::Topic(name) => write!(f, "topic {name}"),
        }
    }
}

/// Throttle settings, by entity and then by key.
pub type ThrottleConfigs = BTreeMap<Entity, BTreeMap<String, String>>;

/// `throttles-before.json`. It exists from before the first throttle is set until the last is restored.
#[derive(Serialize, Deserialize)]
struct SavedThrottles {
    version: u32,
    cluster_id: Option<String>,
    before: Vec<(Entity, BTreeMap<String, String>)>,
    /// The brokers in `before` whose settings may have been changed.
    touched: BTreeSet<BrokerId>,
}

/// `memory.json`, from which `status` learns the rate of a run.
#[derive(Serialize, Deserialize)]
struct RunState {
    throttle: Option<BytesPerSec>,
}

const THROTTLES: &str = "throttles-before.json";
const STATE: &str = "memory.json";
const DISKS: &str = "disks-before.json";
const ROLLBACK: &str = "undo";

pub struct RunFolder {
    path: PathBuf,
}

impl RunFolder {
    pub fn of(bundle: &Path) -> Self {
        Self { path: bundle.join("run") }
    }

    /// Creates the folder, and keeps other runs of this bundle out.
    pub fn lock(&self) -> Result<Lock> {
        let path = self.path.join("lock");
        let lock =
            fs::create_dir_all(&self.path).map_err(Into::into).and_then(|()| Lock::take(&path));
        lock.map_err(|error| match error.is::<Busy>() {
            true => anyhow::anyhow!("another `rackplan apply` is running this plan; stop it first"),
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

    /// The earlier settings of each entity that a run has changed and not yet restored.
    pub fn saved_throttles(&self, cluster_id: Option<&str>) -> Result<ThrottleConfigs> {
        if !self.has_saved_throttles() {
            return Ok(ThrottleConfigs::new());
        }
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

    /// With nothing to save, removes the file.
    pub fn save_throttles(&self, cluster_id: Option<&str>, before: &ThrottleConfigs) -> Result<()> {
        if before.is_empty() {
            return disk::remove(&self.path.join(THROTTLES));
        }
        let saved = SavedThrottles {
            version: 1,
            cluster_id: cluster_id.map(Into::into),
            before: before.clone().into_iter().collect(),
            touched: before.keys().filter_map(Entity::broker).collect(),
        };
        disk::write(&self.path.join(THROTTLES), &serde_json::to_vec_pretty(&saved)?)
    }

    /// The rate that an unfinished run last set.
    pub fn throttle_in_use(&self) -> Option<BytesPerSec> {
        self.read::<RunState>(STATE).ok()?.throttle.filter(|_| self.has_saved_throttles())
    }

    pub fn save_throttle_in_use(&self, rate: BytesPerSec) -> Result<()> {
        let state = RunState { throttle: Some(rate) };
        disk::write(&self.path.join(STATE), &serde_json::to_vec(&state)?)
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

    /// Saves a rollback's files, by path inside its bundle, in place of any earlier one's.
    pub fn save_rollback(&self, files: &BTreeMap<String, Vec<u8>>) -> Result<()> {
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

/// Whether `apply` has begun something from this bundle that only the bundle can finish.
pub fn is_unfinished(bundle: &Path) -> bool {
    let run = RunFolder::of(bundle);
    run.has_saved_throttles() || run.path.join(ROLLBACK).exists()
}
