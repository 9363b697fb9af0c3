//! What a run reports as it goes. `apply --format json` prints each event as one line.

use std::{fmt, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

use super::notices::{RunWarning, Wait};
use crate::{
    formats::{
        reassignment::TopicPartition,
        run_records::{DirChange, Reassignment},
        throttle_settings::Entity,
    },
    model::{
        cluster::BrokerId,
        units::{Bytes, BytesPerSec},
    },
    text,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Note {
        message: String,
    },
    Warning(RunWarning),
    /// No move starts until this has passed.
    Waiting(Wait),
    Throttle {
        bytes_per_sec: BytesPerSec,
    },
    Progress(Totals),
    MoveStarted(Reassignment),
    MoveFinished(Reassignment),
    MoveCancelled(Reassignment),
    LogDirMoveStarted(DirChange),
    LogDirMoveFinished(DirChange),
    LogDirMoveCancelled(DirChange),
    Elected(Election),
    ThrottleCleared(Clearing),
    WouldClearThrottle(Clearing),
    WouldConfigure {
        entity: Entity,
        key: String,
        value: String,
    },
    WouldReassign(Reassignment),
    WouldCancel(Reassignment),
    /// For a new replica, or for one that changes directory.
    WouldSetLogDir(DirChange),
    WouldCancelLogDirMove(DirChange),
    WouldElect(Election),
    /// Always the last.
    Ended(Outcome),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Clearing {
    pub entity: Entity,
    pub key: &'static str,
    pub value: String,
    /// The part of a list that a move still needs, or the operator's own rate.
    pub left: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Election {
    #[serde(flatten)]
    pub name: TopicPartition,
    pub leader: BrokerId,
}

/// How far the run is. Bytes and times are `None` without sizes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, schemars::JsonSchema)]
pub struct Totals {
    pub partitions: usize,
    pub partitions_done: usize,
    pub partitions_moving: usize,
    pub bytes: Option<u64>,
    pub bytes_left: Option<u64>,
    /// Measured, over all brokers together.
    pub bytes_per_sec: Option<BytesPerSec>,
    pub seconds_left: Option<u64>,
    pub waiting_for: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    pub result: Ending,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Done,
    /// Early, as `--until` or `--stop-after-batch` asked.
    Stopped,
    /// Something is left undone, such as a move that cannot be cancelled or a dead broker's throttle.
    Incomplete,
    Interrupted,
    Failed,
}

impl Totals {
    /// From 0 to 1: by bytes where there are any, and otherwise by partitions.
    pub fn share_done(&self) -> f64 {
        match self.bytes.zip(self.bytes_left) {
            Some((all @ 1.., left)) => 1.0 - left as f64 / all as f64,
            _ => self.partitions_done as f64 / self.partitions.max(1) as f64,
        }
    }
}

impl Ending {
    pub fn saying(self, message: impl Into<String>) -> Outcome {
        Outcome { result: self, message: message.into() }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Note { message } => f.write_str(message),
            Self::Waiting(wait) => wait.fmt(f),
            Self::Warning(warning) => write!(f, "warning: {warning}"),
            Self::Throttle { bytes_per_sec } => write!(f, "The throttle is {bytes_per_sec}."),
            Self::Progress(totals) => totals.fmt(f),
            Self::MoveStarted(step) => write!(f, "Moving {step}"),
            Self::MoveFinished(step) => write!(f, "Moved {step}"),
            Self::MoveCancelled(step) => write!(f, "Cancelled {step}"),
            Self::LogDirMoveStarted(change) => write!(f, "Moving {change}"),
            Self::LogDirMoveFinished(change) => write!(f, "Moved {change}"),
            Self::LogDirMoveCancelled(change) => write!(f, "Cancelled the move of {change}"),
            Self::WouldSetLogDir(change) => write!(f, "Would assign {change}"),
            Self::WouldCancelLogDirMove(change) => write!(f, "Would cancel the move of {change}"),
            Self::Elected(Election { name, leader }) => write!(f, "Elected {leader} for {name}"),
            Self::ThrottleCleared(setting) => write!(f, "Cleared {setting}"),
            Self::WouldClearThrottle(setting) => write!(f, "Would clear {setting}"),
            Self::WouldConfigure { entity, key, value } => {
                write!(f, "Would set {key}={value} on {entity}")
            }
            Self::WouldReassign(step) => write!(f, "Would reassign {step}"),
            Self::WouldCancel(step) => write!(f, "Would cancel {step}"),
            Self::WouldElect(Election { name, leader }) => {
                write!(f, "Would elect {leader} for {name}")
            }
            Self::Ended(Outcome { result: Ending::Failed, message }) => {
                write!(f, "error: {message}")
            }
            Self::Ended(Outcome { message, .. }) => f.write_str(message),
        }
    }
}

impl fmt::Display for Clearing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={} on {}", self.key, self.value, self.entity)?;
        self.left.iter().try_for_each(|left| write!(f, ", leaving {left:?}"))
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = text::count(self.partitions, "partition");
        write!(f, "{} of {all} done, {} moving", self.partitions_done, self.partitions_moving)?;
        if let Some(left) = self.bytes_left.filter(|&left| left > 0) {
            write!(f, "; {} left", Bytes(left))?;
            self.bytes_per_sec.iter().try_for_each(|rate| write!(f, " at {rate}"))?;
            self.seconds_left
                .iter()
                .try_for_each(|&seconds| write!(f, ", about {}", text::duration(seconds)))?;
        }
        f.write_str(if self.waiting_for.is_some() { "; waiting." } else { "." })
    }
}

/// A moment, given since the Unix epoch, as the local clock shows it.
pub fn local_time(moment: Duration) -> String {
    let moment = Timestamp::from_second(moment.as_secs() as i64).unwrap_or_default();
    moment.to_zoned_datetime(TimeZone::system()).strftime("%a %H:%M %Z").to_string()
}
