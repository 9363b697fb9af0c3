//! Kafka's throttle settings, as DescribeConfigs gives them.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::model::cluster::BrokerId;

/// A broker's rates: for sending, for receiving, and for moves between its log directories.
pub const RATES: [&str; 3] = [
    "leader.replication.throttled.rate",
    "follower.replication.throttled.rate",
    "replica.alter.log.dirs.io.max.bytes.per.second",
];
/// A topic's lists of the replicas that the first two rates apply to.
pub const LISTS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
pub const KEYS: [&str; 5] = [RATES[0], RATES[1], RATES[2], LISTS[0], LISTS[1]];

/// Positions in [`RATES`] and [`LISTS`].
pub const SENDING: usize = 0;
pub const RECEIVING: usize = 1;
pub const INTRA_BROKER: usize = 2;

/// The list that covers every replica. It is valid only on its own.
pub const EVERY_REPLICA: &str = "*";

/// What a setting belongs to. Brokers sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entity {
    Broker(BrokerId),
    Topic(String),
}

/// One entity's throttle settings, by key.
pub type Values = BTreeMap<String, String>;
pub type ThrottleConfigs = BTreeMap<Entity, Values>;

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

/// The items of a throttle list.
pub fn items(list: Option<&String>) -> impl Iterator<Item = &str> {
    list.into_iter().flat_map(|list| list.split(',')).filter(|item| !item.is_empty())
}

/// The partition number and broker of a `partition:broker` item.
pub fn parse_item(item: &str) -> Option<(u32, BrokerId)> {
    let (number, broker) = item.split_once(':')?;
    Some((number.parse().ok()?, broker.parse().ok()?))
}
