//! What the operator asks for. The flags are its definition, so help, config and reports agree.

mod prepare;
mod values;

use schemars::JsonSchema;
use serde::Serialize;

pub use prepare::WEIGHTS;
pub use values::{ForBroker, NewBroker, Pattern};

use crate::model::{
    cluster::{Broker, BrokerId},
    goal::Goal,
    units::{Bytes, BytesPerSec, Fraction},
};

const CHANGES: &str = "Targeted changes (only the partitions that must change do)";
const LIMITS: &str = "Limits";
const FAIRNESS: &str = "What counts as best";

#[derive(Clone, Debug, Default, clap::Args, Serialize, JsonSchema)]
pub struct Request {
    /// Empty these brokers, live or dead
    #[arg(long, value_name = "IDS", value_delimiter = ',', help_heading = CHANGES)]
    pub remove_broker: Vec<BrokerId>,
    /// Put NEW wherever OLD is, in the same place in each list
    #[arg(long, value_name = "OLD=NEW", value_delimiter = ',', help_heading = CHANGES)]
    pub replace_broker: Vec<ForBroker<BrokerId>>,
    /// Leave these brokers no preferred leaders
    #[arg(long, value_name = "IDS", value_delimiter = ',', help_heading = CHANGES)]
    pub demote_broker: Vec<BrokerId>,
    /// Leave this rack no preferred leaders
    #[arg(long, value_name = "RACK", help_heading = CHANGES)]
    pub demote_rack: Vec<String>,
    /// Give the selected topics this many replicas
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_REPLICAS as i64), help_heading = CHANGES)]
    pub replication_factor: Option<u16>,
    /// Optimise the whole cluster as well
    #[arg(long, help_heading = CHANGES)]
    pub rebalance: bool,

    /// Plan as if this broker had joined
    #[arg(long, value_name = "ID=RACK", value_delimiter = ',', help_heading = LIMITS)]
    pub add_broker: Vec<NewBroker>,
    /// Give these brokers no new replicas
    #[arg(long, value_name = "IDS", value_delimiter = ',', help_heading = LIMITS)]
    pub exclude_broker: Vec<BrokerId>,
    /// Give new replicas to these brokers alone
    #[arg(long, value_name = "IDS", value_delimiter = ',', help_heading = LIMITS)]
    pub only_to: Vec<BrokerId>,
    /// Change only topics whose whole name matches; the others still count as load
    #[arg(long, value_name = "REGEX", value_parser = Pattern::whole, help_heading = LIMITS)]
    pub topics: Option<Pattern>,
    /// Leave topics whose whole name matches where they are
    #[arg(long, value_name = "REGEX", value_parser = Pattern::whole, help_heading = LIMITS)]
    pub exclude_topics: Option<Pattern>,
    /// Reorder replica lists and copy nothing
    #[arg(long, conflicts_with_all = ["remove_broker", "replace_broker", "replication_factor"], help_heading = LIMITS)]
    pub leaders_only: bool,
    /// Create at most this many new replicas
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    pub max_moves: Option<u64>,
    /// Copy at most this much, such as 500GB
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    pub max_bytes: Option<Bytes>,
    /// Take no broker's disk above this fill [default: 85%]
    #[arg(long, value_name = "PERCENT", help_heading = LIMITS)]
    pub max_disk_fill: Option<Fraction>,
    /// Disk size of each broker whose own is unknown, such as 2TB
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    pub capacity: Option<Bytes>,

    /// Goals, most important first [default: racks,leaders,disk,replicas,traffic,links,moves,topics,elections]
    #[arg(long, value_name = "GOALS", value_delimiter = ',', hide_possible_values = true, help_heading = FAIRNESS)]
    pub goals: Vec<Goal>,
    /// Leader and replica counts this close to the fair share count as even [default: 0]
    #[arg(long, value_name = "PERCENT", help_heading = FAIRNESS)]
    pub tolerance: Option<Fraction>,
    /// Disk use this close to the fair share counts as even [default: 10%]
    #[arg(long, value_name = "PERCENT", help_heading = FAIRNESS)]
    pub disk_tolerance: Option<Fraction>,
    /// Network load this close to the fair share counts as even [default: 10%]
    #[arg(long, value_name = "PERCENT", help_heading = FAIRNESS)]
    pub load_tolerance: Option<Fraction>,
    /// A topic within this many replicas or leaders of even on each broker counts as even [default: 0]
    #[arg(long, value_name = "N", help_heading = FAIRNESS)]
    pub topic_tolerance: Option<u32>,
    /// Consumers fetch from followers too, so reads fall equally on all replicas
    #[arg(long, help_heading = FAIRNESS)]
    pub follower_fetch: bool,
    /// Where reads are unknown, take them to be this many times the writes
    #[arg(long, value_name = "N", help_heading = FAIRNESS)]
    pub fan_out: Option<f64>,
    /// The network capacity of each broker whose own is unknown
    #[arg(skip)]
    pub bandwidth: Option<BytesPerSec>,
    /// Give a broker a larger or smaller share than the usual 1
    #[arg(long, value_name = "ID=WEIGHT", value_delimiter = ',', help_heading = FAIRNESS)]
    pub broker_weight: Vec<ForBroker<f64>>,
    /// Spread over zones, then racks; the first group picks the zone out of a rack label
    #[arg(long, value_name = "REGEX", value_parser = Pattern::capturing, help_heading = FAIRNESS)]
    pub zone_pattern: Option<Pattern>,
    /// Plan as if all brokers were in one rack
    #[arg(long, conflicts_with = "zone_pattern", help_heading = FAIRNESS)]
    pub ignore_racks: bool,
}

/// The longest replica list that rackplan reads or plans.
pub const MAX_REPLICAS: usize = 64;

impl Request {
    /// Whether only the partitions that must change may change.
    pub fn is_targeted(&self) -> bool {
        let has_target = self.leaving().next().is_some()
            || !self.demote_broker.is_empty()
            || !self.demote_rack.is_empty()
            || self.replication_factor.is_some();
        has_target && !self.rebalance
    }

    /// The brokers to be emptied: those removed and those replaced.
    pub fn leaving(&self) -> impl Iterator<Item = BrokerId> + '_ {
        let replaced = self.replace_broker.iter().map(|pair| pair.broker);
        self.remove_broker.iter().copied().chain(replaced)
    }

    pub fn is_leaving(&self, broker: BrokerId) -> bool {
        self.leaving().any(|id| id == broker)
    }

    pub fn demotes(&self, broker: &Broker) -> bool {
        let in_rack = |rack: &String| self.demote_rack.contains(rack);
        self.demote_broker.contains(&broker.id) || broker.rack.as_ref().is_some_and(in_rack)
    }

    pub fn selects(&self, topic: &str) -> bool {
        self.topics.as_ref().is_none_or(|p| p.matches(topic))
            && !self.exclude_topics.as_ref().is_some_and(|p| p.matches(topic))
    }

    pub fn fill_limit(&self) -> Fraction {
        self.max_disk_fill.unwrap_or(Fraction(0.85))
    }

    /// The most bytes of replicas that a plan may bring this broker to, if its disk size is known.
    pub fn disk_limit(&self, broker: &Broker) -> Option<u64> {
        let allowed = (broker.capacity_bytes? as f64 * self.fill_limit().0) as u64;
        Some(allowed.saturating_sub(broker.other_bytes()))
    }
}
