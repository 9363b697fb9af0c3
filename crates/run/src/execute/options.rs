//! What the operator asks of a run.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    formats::rollout::Record,
    model::{
        change_window::ChangeWindow,
        cluster::BrokerId,
        risk::RiskKind,
        units::{BytesPerSec, Fraction},
    },
    rollout::{batches::MAX_PARTITIONS, dir_moves::DEFAULT_THROTTLE},
};

/// With ZooKeeper a request blocks the controller for as long as its partitions take, and each
/// election moves clients to another broker, so both go in small groups.
const PARTITIONS_PER_REQUEST: usize = 500;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub action: Action,
    pub dry_run: bool,
    /// Take the stored run's limits and direction, although there is a bundle.
    pub resume: bool,
    /// Brokers that have gone for good, whose records a clearing of throttles drops.
    pub forget_brokers: Vec<BrokerId>,
    pub limits: Limits,
    /// `Some(None)` is the next unfinished batch. Batches are counted from 1.
    pub stop_after_batch: Option<Option<usize>>,
    /// Since the Unix epoch.
    pub until: Option<Duration>,
    /// Once another thread sets this, the run starts nothing more, and stops when its moves have ended.
    pub stop: Arc<AtomicBool>,
    /// The longest pause between two polls.
    pub poll: Option<Duration>,
    /// How other operators see this process, such as `ana@ops-1, process 4242`.
    pub process: String,
}

/// The options that a resume inherits. Each replaces the plan's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub accepted_risks: Vec<RiskKind>,
    pub throttle: Option<Throttle>,
    /// For moves between log directories.
    pub log_dir_throttle: Option<BytesPerSec>,
    pub max_disk_fill: Option<Fraction>,
    pub max_partitions: Option<usize>,
    /// Empty means at any time.
    pub during: Vec<ChangeWindow>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Run,
    Abort,
    Rollback,
    /// With `all`, the brokers' standing rates go too.
    ClearThrottles {
        all: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Throttle {
    Fixed(BytesPerSec),
    Auto,
}

/// A throttle rate, and whether the user chose it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rate {
    pub bytes_per_sec: u64,
    pub is_given: bool,
    /// Whether the user also accepted that it is too low.
    pub may_stall: bool,
}

impl Rate {
    /// What a broker gets if the operator has already set `cap` for it. Only a given rate may exceed that.
    pub fn under(self, cap: Option<u64>) -> u64 {
        cap.filter(|_| !self.is_given).map_or(self.bytes_per_sec, |cap| cap.min(self.bytes_per_sec))
    }
}

impl Options {
    /// When the run must have stopped, since the Unix epoch. Zero once it has been asked to stop.
    pub(super) fn deadline(&self) -> Option<Duration> {
        self.stop.load(Ordering::Relaxed).then_some(Duration::ZERO).or(self.until)
    }

    pub(super) fn max_moving(&self) -> usize {
        self.limits.max_partitions.unwrap_or(MAX_PARTITIONS)
    }

    pub(super) fn per_request(&self) -> usize {
        self.max_moving().min(PARTITIONS_PER_REQUEST)
    }

    pub(super) fn poll(&self) -> Duration {
        self.poll.unwrap_or(Duration::from_secs(1))
    }
}

impl Limits {
    /// These, with `earlier` filling in what was not given.
    pub(super) fn or(self, earlier: Self) -> Self {
        Self {
            accepted_risks: [self.accepted_risks, earlier.accepted_risks].concat(),
            throttle: self.throttle.or(earlier.throttle),
            log_dir_throttle: self.log_dir_throttle.or(earlier.log_dir_throttle),
            max_disk_fill: self.max_disk_fill.or(earlier.max_disk_fill),
            max_partitions: self.max_partitions.or(earlier.max_partitions),
            during: if self.during.is_empty() { earlier.during } else { self.during },
        }
    }

    pub(super) fn accepts(&self, risk: RiskKind) -> bool {
        self.accepted_risks.contains(&risk)
    }

    pub fn fixed_rate(&self) -> Option<BytesPerSec> {
        match self.throttle? {
            Throttle::Fixed(rate) => Some(rate),
            Throttle::Auto => None,
        }
    }

    /// The rate of copies between brokers, or where an automatic one starts.
    pub(super) fn copy_rate(&self, record: &Record) -> Rate {
        let rate = self.fixed_rate().or(record.throttle_bytes_per_sec).unwrap_or_default();
        let is_given = self.throttle.map_or(record.throttle_given, |t| t != Throttle::Auto);
        let may_stall = is_given && self.accepts(RiskKind::ThrottleTooLow);
        Rate { bytes_per_sec: rate.0, is_given, may_stall }
    }

    pub(super) fn dir_rate(&self, record: &Record) -> Rate {
        let rate = self.log_dir_throttle.or(record.log_dir_throttle_bytes_per_sec);
        let rate = rate.unwrap_or(DEFAULT_THROTTLE);
        let is_given = self.log_dir_throttle.is_some() || record.log_dir_throttle_given;
        let may_stall = is_given && self.accepts(RiskKind::LogDirThrottleTooLow);
        Rate { bytes_per_sec: rate.0, is_given, may_stall }
    }
}
