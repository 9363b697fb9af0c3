//! What `apply.sh` is told to do: one verb a line, with tabs between its arguments.
//!
//! A bundle's script may be older than the rackplan that it calls, so version 1 must not change.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    model::{cluster::BrokerId, units::BytesPerSec},
    text::printable,
};

/// What a setting belongs to. Brokers sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entity {
    Broker(BrokerId),
    Topic(String),
}

/// The partitions of the orders that take a file are in [`PARTITIONS_FILE`].
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Say(String),
    /// Sleep for one poll.
    Wait,
    Execute {
        throttle: Option<BytesPerSec>,
        additional: bool,
    },
    Cancel,
    /// Deletes the throttle rates of every live broker and the lists of the file's topics.
    ClearThrottles,
    /// A setting without a value is deleted.
    Configure(Entity, Vec<(&'static str, Option<String>)>),
    Elect,
    /// Print `rackplan status`.
    Report,
    Exit(u8),
}

/// Relative to the bundle.
pub const PARTITIONS_FILE: &str = "run/step.json";

impl Order {
    pub fn changes_the_cluster(&self) -> bool {
        !matches!(self, Self::Say(_) | Self::Wait | Self::Report | Self::Exit(_))
    }

    fn words(&self) -> Vec<String> {
        let plain = |words: &[&str]| words.iter().map(|word| word.to_string()).collect_vec();
        match self {
            Self::Say(text) => plain(&["say", text]),
            Self::Wait => plain(&["wait"]),
            Self::Execute { throttle, additional } => {
                let mut words = plain(&["reassign", PARTITIONS_FILE, "--execute"]);
                words.extend(throttle.map(|rate| format!("--throttle={}", rate.0)));
                words.extend(additional.then(|| "--additional".into()));
                words
            }
            Self::Cancel => {
                plain(&["reassign", PARTITIONS_FILE, "--cancel", "--preserve-throttles"])
            }
            Self::ClearThrottles => plain(&["reassign", PARTITIONS_FILE, "--verify"]),
            Self::Configure(entity, settings) => {
                let (kind, name) = match entity {
                    Entity::Broker(id) => ("brokers", id.to_string()),
                    Entity::Topic(name) => ("topics", name.clone()),
                };
                // Joined by =, so that a name that starts with a dash is not taken for an option.
                let mut words = plain(&[
                    "configure",
                    &format!("--entity-type={kind}"),
                    &format!("--entity-name={name}"),
                ]);
                // Brackets keep a list's commas from separating settings.
                let set = settings
                    .iter()
                    .filter_map(|(key, value)| Some(format!("{key}=[{}]", value.as_ref()?)))
                    .join(",");
                let deleted = settings
                    .iter()
                    .filter(|(_, value)| value.is_none())
                    .map(|(key, _)| key)
                    .join(",");
                words.extend((!set.is_empty()).then(|| format!("--add-config={set}")));
                words.extend((!deleted.is_empty()).then(|| format!("--delete-config={deleted}")));
                words
            }
            Self::Elect => plain(&["elect", PARTITIONS_FILE]),
            Self::Report => plain(&["report"]),
            Self::Exit(status) => plain(&["exit", &status.to_string()]),
        }
    }
}

impl fmt::Display for Order {
    /// No text can add an argument or a line: tabs and line breaks in it are spelled out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.words().into_iter().map(|word| printable(&word).replace('\n', "\\n"));
        write!(f, "{}", words.format("\t"))
    }
}
