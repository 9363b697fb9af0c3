//! Why the service is not doing something.

use std::fmt;

use itertools::Itertools;

use crate::{
    formats::proposals::JobKind,
    model::{cluster::BrokerId, risk::RiskKind, units::Bytes},
    report::format::{self, duration, moment},
};

/// A `String` holds whole sentences, unless it says otherwise. An `i64` is the time when the wait ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// With the error, and whether it has lasted.
    CannotRead(String, bool),
    Outage(Outage),
    /// With the seconds of grace that are left.
    BrokerDown(Vec<BrokerId>, u64),
    SomeoneElse(String),
    Unhealthy(String),
    /// With the error.
    NoRates(String),
    Off(JobKind),
    /// With who dismissed it.
    Dismissed(JobKind, String, i64),
    NoPlan(JobKind, String),
    NothingToDo(String),
    Approval(JobKind),
    NotLive,
    Risks(Vec<RiskKind>),
    MovesAgain,
    /// With what the job copies, if that is known, and the budget.
    OverBudget(Option<Bytes>, Bytes),
    BudgetUsed(Bytes),
    Cooldown(i64),
    Window(i64),
    Paused,
}

/// A failure so large that copying could do more harm than good.
#[derive(Clone, Debug, PartialEq)]
pub enum Outage {
    /// With the limit.
    TooManyDown(Vec<BrokerId>, usize),
    RackDown(Vec<String>),
    RackUnknown(Vec<BrokerId>),
    /// With the cause.
    Quorum(String),
}

impl Wait {
    /// For the API and the metrics.
    pub fn name(&self) -> &'static str {
        match self {
            Self::CannotRead(..) => "cannot_read",
            Self::Outage(_) => "outage",
            Self::BrokerDown(..) => "broker_down",
            Self::SomeoneElse(_) => "someone_else",
            Self::Unhealthy(_) => "unhealthy",
            Self::NoRates(_) => "no_rates",
            Self::Off(_) => "off",
            Self::Dismissed(..) => "dismissed",
            Self::NoPlan(..) => "no_plan",
            Self::NothingToDo(_) => "nothing_to_do",
            Self::Approval(_) | Self::Risks(_) | Self::MovesAgain | Self::OverBudget(..) => {
                "approval"
            }
            Self::NotLive => "not_live",
            Self::BudgetUsed(_) => "budget",
            Self::Cooldown(_) => "cooldown",
            Self::Window(_) => "window",
            Self::Paused => "paused",
        }
    }

    /// Whether this only goes on from `earlier`, with other figures, and so needs no new record.
    pub fn continues(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::CannotRead(_, one), Self::CannotRead(_, other)) => one == other,
            (Self::BrokerDown(one, _), Self::BrokerDown(other, _)) => one == other,
            (Self::NoPlan(one, _), Self::NoPlan(other, _)) => one == other,
            (Self::Outage(Outage::Quorum(_)), Self::Outage(Outage::Quorum(_))) => true,
            (Self::Outage(_) | Self::Off(_) | Self::Dismissed(..) | Self::Approval(_), _) => {
                self == earlier
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(earlier),
        }
    }

    /// Whether a person must hear of it. `is_urgent` says that replicas are lost or a disk is full.
    pub fn is_alert(&self, is_urgent: bool) -> bool {
        match self {
            Self::CannotRead(_, has_lasted) => *has_lasted,
            Self::Outage(_) => true,
            // A person has chosen these, or hears of them in another way.
            Self::Off(_)
            | Self::Dismissed(..)
            | Self::Paused
            | Self::Approval(_)
            | Self::NotLive => false,
            Self::BrokerDown(..) | Self::NoRates(_) | Self::NothingToDo(_) | Self::Window(_) => {
                false
            }
            _ => is_urgent,
        }
    }
}

fn are_down(ids: &[BrokerId]) -> String {
    let verb = format::verb(ids.len() as u64, "is", "are");
    format!("{} {verb} down", format::capital(&format::brokers(ids)))
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PERSON: &str = "so it needs a person's approval.";
        match self {
            Self::CannotRead(error, _) => write!(f, "The cluster cannot be read: {error}."),
            Self::Outage(outage) => write!(
                f,
                "{outage}, so nothing is copied. Bring back what is down, or plan by hand."
            ),
            Self::BrokerDown(ids, 0) => write!(f, "{}, and only a repair can run.", are_down(ids)),
            Self::BrokerDown(ids, left) => write!(
                f,
                "{}. That may be a restart, so nothing is done for another {}.",
                are_down(ids),
                duration(*left)
            ),
            Self::SomeoneElse(what) => write!(f, "Standing back. {what}"),
            Self::Unhealthy(what) => write!(f, "Waiting for a healthy cluster. {what}"),
            Self::NoRates(error) => {
                write!(f, "Only repair and relief are planned without rates: {error}.")
            }
            Self::Off(kind) => write!(f, "The cluster needs {kind}, which the config turns off."),
            Self::Dismissed(kind, by, until) => {
                write!(f, "No {kind} job is proposed until {}, as {by} decided.", moment(*until))
            }
            Self::NoPlan(kind, why) => write!(f, "No {kind} plan helps. {why}"),
            Self::NothingToDo(why) => write!(f, "Nothing is worth doing. {why}"),
            Self::Approval(kind) => write!(f, "The {kind} proposal awaits approval."),
            Self::NotLive => f.write_str("The cluster is read from files, so nothing can be run."),
            Self::Risks(kinds) => {
                write!(f, "The proposal has risks ({}), {PERSON}", kinds.iter().unique().join(", "))
            }
            Self::MovesAgain => {
                write!(f, "The proposal moves partitions that moved in the last week, {PERSON}")
            }
            Self::OverBudget(None, _) => {
                write!(f, "How much the proposal copies is unknown, {PERSON}")
            }
            Self::OverBudget(Some(bytes), budget) => {
                write!(
                    f,
                    "The proposal copies {bytes}, more than the {budget} of max-bytes-per-day, {PERSON}"
                )
            }
            Self::BudgetUsed(left) => {
                write!(
                    f,
                    "Only {left} of max-bytes-per-day is left, so the proposal waits unless it is approved."
                )
            }
            Self::Cooldown(until) => {
                write!(f, "The cooldown after the last job lasts until {}.", moment(*until))
            }
            Self::Window(opens) => {
                write!(f, "The rebalance waits for the next change window, at {}.", moment(*opens))
            }
            Self::Paused => f.write_str("No move starts while the service is paused."),
        }
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooManyDown(ids, max) => {
                write!(f, "{}, more than max-brokers-down = {max}", are_down(ids))
            }
            Self::RackDown(racks) => {
                let racks = racks.iter().map(|rack| format::place("rack", rack));
                write!(f, "All of {} is down", racks.format(" and "))
            }
            Self::RackUnknown(ids) => {
                write!(f, "{} with no known rack, which may be a whole rack", are_down(ids))
            }
            Self::Quorum(cause) => write!(f, "The controller quorum is in doubt ({cause})"),
        }
    }
}
