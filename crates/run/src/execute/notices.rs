//! What a run waits for and warns of: each kind, its severity and its wording.

use std::{fmt, time::Duration};

use serde::{Serialize, Serializer};

use crate::{
    formats::throttle_settings::Entity,
    model::{cluster::BrokerId, severity::Severity, warning::Warning},
    text::{self, list},
};

/// Why a plan cannot go on as the cluster is. A `String` holds whole sentences.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Changed(String),
    /// The reading shows less progress than an earlier one.
    Undone,
    BrokerDown(String),
    UnacceptedRisks(String),
    DisksUnread(String),
    DisksFull(String),
}

/// Why no move starts for now.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// With the process that holds the cluster, and how long its hold lasts unless it is renewed.
    OtherRun(String, Duration),
    /// With the partitions' names.
    EarlierMoves(Vec<String>),
    /// The run fails if it lasts.
    MayPass(Obstacle),
    /// The run fails as soon as nothing is moving.
    Lasting(Obstacle),
    /// With sentences on what is wrong.
    Unhealthy(Vec<String>),
    /// The same in a dry run.
    WouldBeUnhealthy(Vec<String>),
    NotInSync,
    /// With how long the run waits, and sentences on the cause.
    FewerWrites(Duration, String),
    /// With the time, as it is shown.
    ChangeWindow(String),
    /// The rest are a rollback's.
    LogDirMoves,
    BrokersToReturn(Vec<BrokerId>),
    FreedSpace,
}

/// What a run says and goes on from.
#[derive(Clone, Debug, PartialEq)]
pub enum RunWarning {
    /// From the reading of the cluster.
    Reading(Warning),
    /// With the error, as a sentence.
    Retrying(String),
    /// With the error.
    ThrottlesUnread(String),
    /// With sentences on where they are.
    LeftOverThrottles(String),
    ThrottleChanged(Vec<Entity>),
    Stalled {
        partitions: Vec<String>,
        after: Duration,
        has_sizes: bool,
        flag: &'static str,
    },
    /// With the partitions' names.
    CopiesNotCancelled(Vec<String>),
    LogDirMovesNotCancelled(Vec<String>),
}

impl Wait {
    fn kind(&self) -> (&'static str, Severity) {
        match self {
            Self::OtherRun(..) => ("other_run", Severity::Info),
            Self::EarlierMoves(_) => ("earlier_moves", Severity::Info),
            Self::MayPass(obstacle) | Self::Lasting(obstacle) => {
                (obstacle.kind(), Severity::Warning)
            }
            Self::Unhealthy(_) | Self::WouldBeUnhealthy(_) | Self::NotInSync => {
                ("unhealthy", Severity::Warning)
            }
            Self::FewerWrites(..) => ("too_busy", Severity::Warning),
            Self::ChangeWindow(_) => ("change_window", Severity::Info),
            Self::LogDirMoves => ("log_dir_moves", Severity::Info),
            Self::BrokersToReturn(_) => ("broker_down", Severity::Warning),
            Self::FreedSpace => ("disk_full", Severity::Info),
        }
    }
}

impl Obstacle {
    fn kind(&self) -> &'static str {
        match self {
            Self::Changed(_) => "stale",
            Self::Undone => "move_undone",
            Self::BrokerDown(_) => "broker_down",
            Self::UnacceptedRisks(_) => "unaccepted_risk",
            Self::DisksUnread(_) => "disk_unread",
            Self::DisksFull(_) => "disk_full",
        }
    }
}

impl RunWarning {
    fn kind(&self) -> (&'static str, Severity) {
        match self {
            Self::Reading(warning) => ("reading", warning.severity()),
            Self::Retrying(_) => ("retrying", Severity::Warning),
            Self::ThrottlesUnread(_) => ("throttles_unread", Severity::Warning),
            Self::LeftOverThrottles(_) => ("left_over_throttles", Severity::Warning),
            Self::ThrottleChanged(_) => ("throttle_changed", Severity::Warning),
            Self::Stalled { .. } => ("stalled", Severity::Warning),
            Self::CopiesNotCancelled(_) => ("not_cancelled", Severity::Critical),
            Self::LogDirMovesNotCancelled(_) => ("not_cancelled", Severity::Warning),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (reasons, way_out) = match self {
            Self::Changed(reasons) => (reasons, "Plan again."),
            Self::BrokerDown(reasons) => (reasons, "Start it, or plan again."),
            Self::DisksFull(reasons) => {
                (reasons, "Free space, give --max-disk-fill, or plan again.")
            }
            Self::UnacceptedRisks(said) | Self::DisksUnread(said) => return f.write_str(said),
            Self::Undone => {
                return f.write_str(
                    "Something else cancelled or undid a move of this plan. Pause any other \
                     balancer, or an operator such as Strimzi's.",
                );
            }
        };
        write!(f, "The plan is stale. {reasons} {way_out}")
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherRun(process, lease) => write!(
                f,
                "A run by {process} has not released the cluster. Waiting up to {} to see whether \
                 it is alive.",
                text::duration(lease.as_secs())
            ),
            Self::EarlierMoves(names) => write!(
                f,
                "Waiting for an earlier run's moves of {}. To cancel them, stop this run and give \
                 `rackplan apply --abort` without --plan.",
                list(names)
            ),
            Self::MayPass(obstacle) => write!(f, "Waiting to see whether this passes: {obstacle}"),
            Self::Lasting(obstacle) => {
                write!(f, "No further move starts, and --abort cancels those under way. {obstacle}")
            }
            Self::Unhealthy(causes) => {
                write!(f, "Waiting for a healthy cluster. {}", causes.join(" "))
            }
            Self::WouldBeUnhealthy(causes) => {
                write!(f, "Would wait for a healthy cluster. {}", causes.join(" "))
            }
            Self::NotInSync => {
                f.write_str("Waiting for planned partitions to have a leader and to be in sync.")
            }
            Self::FewerWrites(patience, cause) => {
                write!(
                    f,
                    "Waiting up to {} for fewer writes. {cause}",
                    text::duration(patience.as_secs())
                )
            }
            Self::ChangeWindow(time) => {
                write!(f, "Sleeping until the next change window, at {time}.")
            }
            Self::LogDirMoves => f.write_str(
                "Waiting for the moves between log directories that cannot be cancelled safely.",
            ),
            Self::BrokersToReturn(ids) => {
                write!(f, "Waiting to see whether broker {} comes back.", list(ids))
            }
            Self::FreedSpace => f.write_str(
                "Waiting to see whether Kafka frees the disk space that the way back needs.",
            ),
        }
    }
}

impl fmt::Display for RunWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clear =
            "Once they have ended, `rackplan apply --clear-throttles` removes their throttles.";
        match self {
            Self::Reading(warning) => warning.fmt(f),
            Self::LeftOverThrottles(said) => f.write_str(said),
            Self::Retrying(error) => write!(f, "{error} Reading the cluster again."),
            Self::ThrottlesUnread(error) => {
                write!(
                    f,
                    "Other topics' throttle lists were NOT read, and may slow the moves: {error}."
                )
            }
            Self::ThrottleChanged(entities) => write!(
                f,
                "Something else changed the throttle of {}. rackplan sets it again within seconds \
                 each time, and copies may run unthrottled until then. {}",
                list(entities),
                match entities.iter().any(|entity| matches!(entity, Entity::Topic(_))) {
                    true => "Strimzi's Topic Operator does this: pause it for these topics.",
                    false =>
                        "To change the rate, stop this run and start it again with --throttle.",
                }
            ),
            Self::Stalled { partitions, after, has_sizes, flag } => write!(
                f,
                "{} for {} on {}. If live writes use up the throttle, run again with a higher \
                 {flag}; --abort cancels.",
                if *has_sizes {
                    "Stalled: no progress"
                } else {
                    "Sizes are unknown, and no move has ended"
                },
                text::duration(after.as_secs()),
                list(partitions)
            ),
            Self::CopiesNotCancelled(names) => write!(
                f,
                "The moves of {} go on, throttled: too few of their old replicas are in sync, so a \
                 cancel could lose records or stop writes. Abort again when more are. {clear}",
                list(names)
            ),
            Self::LogDirMovesNotCancelled(names) => write!(
                f,
                "The moves of {} between log directories go on, throttled: before Kafka 4.3, a cancel \
                 can stop a log's retention until the broker restarts (KAFKA-19458). {clear}",
                list(names)
            ),
        }
    }
}

/// As an event gives either.
#[derive(Serialize)]
struct Notice {
    kind: &'static str,
    severity: Severity,
    message: String,
}

impl Serialize for Wait {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (kind, severity) = self.kind();
        Notice { kind, severity, message: self.to_string() }.serialize(serializer)
    }
}

impl Serialize for RunWarning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (kind, severity) = self.kind();
        Notice { kind, severity, message: self.to_string() }.serialize(serializer)
    }
}
