//! A broker.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LogDir;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct BrokerId(pub u32);

impl fmt::Display for BrokerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for BrokerId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = text.trim().parse::<i32>().ok();
        id.and_then(|id| u32::try_from(id).ok())
            .map(Self)
            .ok_or_else(|| format!("expected a broker id from 0 to {}", i32::MAX))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BrokerState {
    #[default]
    Live,
    /// Running, but Kafka rejects any new replica list that names it.
    Cordoned,
    /// Registered, but cut off by the controller.
    Fenced,
    /// Holds replicas, is in no broker listing, and is not seen leading or in sync.
    Down,
}

impl BrokerState {
    /// Whether its replicas can be read.
    pub fn is_up(self) -> bool {
        matches!(self, Self::Live | Self::Cordoned)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Broker {
    pub id: BrokerId,
    pub rack: Option<String>,
    /// The part of the rack label that `--zone-pattern` picks out.
    pub zone: Option<String>,
    pub state: BrokerState,
    /// Its share of the load, relative to the others. Positive; 1 unless told otherwise.
    pub weight: f64,
    pub capacity_bytes: Option<u64>,
    /// Its network capacity in each direction.
    pub network_bytes_per_sec: Option<u64>,
    /// `None` when its log directories were not seen.
    pub log_dirs: Option<Vec<LogDir>>,
    /// It was asked for its log directories and gave none, so its disks may be full. It then has
    /// neither `log_dirs` nor a capacity.
    pub disks_unread: bool,
}

impl Broker {
    /// A live broker about which nothing else is known.
    pub fn new(id: BrokerId) -> Self {
        Self {
            id,
            rack: None,
            zone: None,
            state: BrokerState::Live,
            weight: 1.0,
            capacity_bytes: None,
            network_bytes_per_sec: None,
            log_dirs: None,
            disks_unread: false,
        }
    }

    /// Whether `name` is its rack or its zone.
    pub fn is_in(&self, name: &str) -> bool {
        [&self.rack, &self.zone].iter().any(|place| place.as_deref() == Some(name))
    }
}
