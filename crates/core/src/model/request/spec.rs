//! A request as an operator writes it. Flags, the config and JSON all deserialise into this type.
//!
//! A new option needs a field here, and a line in `cli/flags/request.rs` to be a flag.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerDir, ForBroker, NewBroker, typed};
use crate::model::{
    cluster::BrokerId,
    goal::Goal,
    pattern::Pattern,
    policy::Policy,
    units::{Bytes, BytesPerSec, Fraction},
};

// Read under the flags' names and with their units. Written, in reports, as plain numbers.
// The policy is a file of its own, which the caller reads.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all(deserialize = "kebab-case"))]
#[schemars(rename = "Request", !default, !deny_unknown_fields)]
pub struct RequestSpec {
    /// Empty these brokers, live or dead.
    #[serde(deserialize_with = "typed::brokers")]
    pub remove_broker: Vec<BrokerId>,
    /// Empty every broker of these racks. They are listed in `remove_broker` too.
    #[serde(deserialize_with = "typed::many")]
    pub remove_rack: Vec<String>,
    /// Strike these brokers from their lists, and copy nothing in their place.
    #[serde(deserialize_with = "typed::brokers")]
    pub drop_broker: Vec<BrokerId>,
    /// Put the selected topics wholly on these brokers.
    #[serde(deserialize_with = "typed::brokers")]
    pub move_to: Vec<BrokerId>,
    /// Put the value wherever the broker is, in the same place in each list.
    #[serde(deserialize_with = "typed::brokers")]
    pub replace_broker: Vec<ForBroker<BrokerId>>,
    /// Leave these brokers no preferred leaders.
    #[serde(deserialize_with = "typed::brokers")]
    pub demote_broker: Vec<BrokerId>,
    /// Leave these racks no preferred leaders.
    #[serde(deserialize_with = "typed::many")]
    pub demote_rack: Vec<String>,
    /// Give the selected topics this many replicas.
    #[serde(deserialize_with = "typed::replication_factor")]
    pub replication_factor: Option<u16>,
    /// Replace the replicas on down brokers and failed log directories, mend rack violations, and
    /// bring disks under the fill limit. The down brokers are listed in `remove_broker` too.
    pub repair: bool,
    /// Bring each log directory within 10 points of its broker's fill.
    pub balance_log_dirs: bool,
    /// Empty these log directories into their brokers' others, or else onto other brokers.
    #[serde(deserialize_with = "typed::many")]
    pub remove_log_dir: Vec<BrokerDir>,
    /// Optimise the whole cluster as well.
    pub rebalance: bool,

    /// Standing rules, which every plan keeps.
    #[serde(skip_deserializing)]
    #[schemars(!skip_deserializing)]
    pub policy: Option<Policy>,
    /// Plan as if these brokers had joined.
    #[serde(deserialize_with = "typed::brokers")]
    pub add_broker: Vec<NewBroker>,
    /// Give these brokers no new replicas.
    #[serde(deserialize_with = "typed::brokers")]
    pub exclude_broker: Vec<BrokerId>,
    /// Give new replicas to these brokers alone.
    #[serde(deserialize_with = "typed::brokers")]
    pub only_to: Vec<BrokerId>,
    /// Change only topics whose whole name matches; the others still count as load.
    #[serde(deserialize_with = "typed::topic_pattern")]
    pub topics: Option<Pattern>,
    /// Leave topics whose whole name matches where they are.
    #[serde(deserialize_with = "typed::topic_pattern")]
    pub exclude_topics: Option<Pattern>,
    /// Reorder replica lists and copy nothing.
    pub leaders_only: bool,
    /// Create at most this many new replicas.
    #[serde(deserialize_with = "typed::one")]
    pub max_moves: Option<u64>,
    /// Copy at most this much.
    #[serde(deserialize_with = "typed::one")]
    pub max_bytes: Option<Bytes>,
    /// Take no broker's disk above this fill. Null for 85%.
    #[serde(deserialize_with = "typed::one")]
    pub max_disk_fill: Option<Fraction>,
    /// Disk size of each broker whose own is unknown.
    #[serde(deserialize_with = "typed::one")]
    pub capacity: Option<Bytes>,

    /// Goals, most important first. Empty for the default ranks.
    #[serde(deserialize_with = "typed::list")]
    pub goals: Vec<Goal>,
    /// Leader and replica counts this close to the fair share count as even. Null for 0.
    #[serde(deserialize_with = "typed::one")]
    pub tolerance: Option<Fraction>,
    /// Disk use this close to the fair share counts as even. Null for 10%.
    #[serde(deserialize_with = "typed::one")]
    pub disk_tolerance: Option<Fraction>,
    /// Network load this close to the fair share counts as even. Null for 10%.
    #[serde(deserialize_with = "typed::one")]
    pub load_tolerance: Option<Fraction>,
    /// A topic within this many replicas or leaders of even on each broker counts as even. Null for 0.
    #[serde(deserialize_with = "typed::one")]
    pub topic_tolerance: Option<u32>,
    /// Consumers fetch from followers too, so reads fall equally on all replicas.
    pub follower_fetch: bool,
    /// Where reads are unknown, take them to be this many times the writes.
    #[serde(deserialize_with = "typed::fan_out")]
    pub fan_out: Option<f64>,
    /// The network capacity of each broker whose own is unknown.
    #[serde(deserialize_with = "typed::rate_limit")]
    pub bandwidth: Option<BytesPerSec>,
    /// Give a broker a larger or smaller share than the usual 1.
    #[serde(deserialize_with = "typed::brokers")]
    pub broker_weight: Vec<ForBroker<f64>>,
    /// Spread over zones, then racks; the first group picks the zone out of a rack label.
    #[serde(deserialize_with = "typed::zone_pattern")]
    pub zone_pattern: Option<Pattern>,
    /// Plan as if all brokers were in one rack.
    pub ignore_racks: bool,
}

/// Two parts of a request that contradict each other.
#[derive(Debug, thiserror::Error)]
#[error("--{0} cannot be used with --{1}")]
pub struct Conflict(&'static str, &'static str);

impl RequestSpec {
    /// Whether the goal is named, or no goal is.
    pub fn pursues(&self, goal: Goal) -> bool {
        self.goals.is_empty() || self.goals.contains(&goal)
    }

    /// Refuses what no cluster could satisfy. [`RequestSpec::resolve`] checks the rest.
    pub fn check(&self) -> Result<(), Conflict> {
        let (drops, changes_rf) = (!self.drop_broker.is_empty(), self.replication_factor.is_some());
        let reordering = |is_given, flag| (self.leaders_only && is_given, "leaders-only", flag);
        let conflicts = [
            reordering(!self.remove_broker.is_empty(), "remove-broker"),
            reordering(!self.remove_rack.is_empty(), "remove-rack"),
            reordering(!self.replace_broker.is_empty(), "replace-broker"),
            reordering(!self.move_to.is_empty(), "move-to"),
            reordering(drops, "drop-broker"),
            reordering(changes_rf, "replication-factor"),
            reordering(self.repair, "repair"),
            reordering(self.balance_log_dirs, "balance-log-dirs"),
            reordering(!self.remove_log_dir.is_empty(), "remove-log-dir"),
            (drops && changes_rf, "drop-broker", "replication-factor"),
            (self.ignore_racks && self.zone_pattern.is_some(), "ignore-racks", "zone-pattern"),
        ];
        match conflicts.into_iter().find(|conflict| conflict.0) {
            Some((_, one, other)) => Err(Conflict(one, other)),
            None => Ok(()),
        }
    }
}
