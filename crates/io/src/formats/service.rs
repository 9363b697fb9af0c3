//! What `serve` remembers, in three files of the folder of proposals, version 1.
//!
//! Times are seconds since 1970.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    disk::{self, Busy, Lock},
    proposals::{Fault, JobKind, Purpose},
    versioned::{VERSION, read_versioned},
};
use crate::model::{
    cluster::{BrokerId, Replicas},
    risk::RiskKind,
    units::{Bytes, Fraction},
    warning::Warning,
};

const LOCK: &str = ".rackplan-serve-lock";

/// The files of the one service that uses a folder.
pub struct ServiceFiles {
    folder: PathBuf,
    _lock: Lock,
}

/// The content of one of those files.
pub trait Stored: Default + Serialize + DeserializeOwned {
    const FILE: &str;
}

impl ServiceFiles {
    pub fn open(folder: &Path) -> Result<Self> {
        let lock = fs::create_dir_all(folder).map_err(Into::into);
        let lock = lock.and_then(|()| Lock::take(&folder.join(LOCK)));
        let _lock = lock.with_context(|| format!("cannot use {}", folder.display()))?;
        Ok(Self { folder: folder.into(), _lock })
    }

    pub fn is_in_use(folder: &Path) -> bool {
        let lock = folder.join(LOCK);
        lock.exists() && Lock::take(&lock).is_err_and(|error| error.is::<Busy>())
    }

    /// A damaged file is set aside, with a warning.
    pub fn read<T: Stored>(&self, warnings: &mut Vec<Warning>) -> Result<T> {
        Ok(read_versioned(&self.folder.join(T::FILE), warnings)?.unwrap_or_default())
    }

    pub fn write<T: Stored>(&self, content: &T) -> Result<()> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            version: u64,
            #[serde(flatten)]
            content: &'a T,
        }
        let json = serde_json::to_vec(&Versioned { version: VERSION, content })?;
        disk::write(&self.folder.join(T::FILE), &json)
    }
}

/// One file, so that an action and its record arrive together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    pub brokers: BTreeMap<BrokerId, KnownBroker>,
    pub pause: Option<Pause>,
    pub dismissals: Vec<Dismissal>,
    pub job: Option<Job>,
    /// The jobs that the budget and the cooldown still count.
    pub ended: Vec<EndedJob>,
    /// From a job's start until no throttle of rackplan's is seen.
    pub may_have_throttles: bool,
    /// Oldest first.
    pub events: VecDeque<Event>,
}

impl Stored for State {
    const FILE: &str = ".rackplan-serve.json";
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KnownBroker {
    /// Before 4.0, Kafka forgets the rack of a broker that is down.
    pub rack: Option<String>,
    pub absence: Option<Absence>,
    pub replicas: Holding,
    pub leaders: Holding,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Absence {
    pub since: i64,
    /// Less the time in which the service could not see the cluster.
    pub seconds_seen: u64,
}

/// Whether a broker has replicas, or preferred leaders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holding {
    Some,
    /// It was found without any, or lost them to a job of the service.
    #[default]
    None,
    /// Someone else took them away while it was running.
    TakenAway,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    pub reason: String,
    pub by: String,
    /// Seconds since 1970.
    pub until: i64,
}

/// A person's no to a kind of job. A fault that they had not seen overrides it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dismissal {
    pub proposal: String,
    pub kind: JobKind,
    pub faults: BTreeSet<Fault>,
    pub by: String,
    pub until: i64,
}

/// A proposal that is to run, from its approval to its end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub proposal: String,
    pub summary: Vec<String>,
    /// The fingerprint of the plan's files when it was approved.
    pub plan_id: String,
    pub purpose: Purpose,
    /// Every fault that the cluster had then.
    pub known_faults: BTreeSet<Fault>,
    /// `None` if the config allowed it.
    pub approved_by: Option<String>,
    pub accepted_risks: Vec<RiskKind>,
    pub bytes: Bytes,
    pub started: Option<i64>,
    /// Whether its run has been seen in the cluster's records, and has not ended since.
    pub is_on_cluster: bool,
    /// The end of the last change window that it used.
    pub not_before: i64,
    /// Change windows in a row in which it could start nothing.
    pub windows_missed: u32,
    /// Set once its moves are to be cancelled. The event is recorded when they have been.
    pub ending: Option<Event>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EndedJob {
    pub kind: JobKind,
    pub time: i64,
    pub bytes: Bytes,
}

/// An action, or a decision not to act.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Seconds since 1970.
    pub time: i64,
    pub kind: EventKind,
    /// The name of the token that ordered or approved it. Null for the service's own doing.
    pub by: Option<String>,
    pub proposal: Option<String>,
    /// For people; its wording may change.
    pub message: String,
    /// Whether it has yet to reach the webhook.
    pub is_unsent: bool,
}

impl Event {
    #[must_use]
    pub fn about(self, proposal: &str) -> Self {
        Self { proposal: Some(proposal.into()), ..self }
    }

    #[must_use]
    pub fn by(self, name: Option<&str>) -> Self {
        Self { by: name.map(String::from), ..self }
    }
}

/// Later versions may add kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Finding,
    Alert,
    Waiting,
    Proposed,
    Withdrawn,
    Approved,
    Dismissed,
    Paused,
    Resumed,
    Started,
    Stopping,
    Finished,
    Cancelled,
    Failed,
    ThrottlesCleared,
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where each partition was last seen at rest, to tell when it has moved.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Placements {
    /// In order of number.
    pub topics: BTreeMap<String, Vec<Placement>>,
}

/// A partition's number, its brokers in order of id, and when those last changed, if ever.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Placement(pub u32, pub Replicas, pub Option<i64>);

impl Stored for Placements {
    const FILE: &str = ".rackplan-placements.json";
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Samples {
    /// Oldest first.
    pub samples: VecDeque<Sample>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// Seconds since 1970.
    pub time: i64,
    /// How full each running broker's disk was, where that is known.
    pub disk_fill: BTreeMap<BrokerId, Fraction>,
    /// By the name of the goal that evens the load out.
    pub skew: BTreeMap<String, Fraction>,
    /// Whether replicas moved since the sample before, so that a change of fill is not growth.
    pub had_moves: bool,
}

impl Stored for Samples {
    const FILE: &str = ".rackplan-history.json";
}
