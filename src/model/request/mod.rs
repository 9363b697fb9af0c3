//! What the operator asks for. Flags and the config of `propose` both become one [`Request`].

mod confine;
mod log_dirs;
mod pattern;
mod prepare;
mod values;

use schemars::JsonSchema;
use serde::Serialize;

pub use log_dirs::BrokerDir;
pub use pattern::Pattern;
pub use prepare::WEIGHTS;
pub use values::{ForBroker, NewBroker, Ranged, parse_fan_out, parse_replication_factor};

use crate::model::{
    cluster::{Broker, BrokerId, Topic},
    goal::Goal,
    policy::{Policy, TopicRule},
    units::{Bytes, BytesPerSec, Fraction},
};

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Request {
    /// Empty these brokers, live or dead.
    pub remove_broker: Vec<BrokerId>,
    /// Empty every broker of these racks. They are listed in `remove_broker` too.
    pub remove_rack: Vec<String>,
    /// Strike these brokers from their lists, and copy nothing in their place.
    pub drop_broker: Vec<BrokerId>,
    /// Put the selected topics wholly on these brokers.
    pub move_to: Vec<BrokerId>,
    /// Put the value wherever the broker is, in the same place in each list.
    pub replace_broker: Vec<ForBroker<BrokerId>>,
    /// Leave these brokers no preferred leaders.
    pub demote_broker: Vec<BrokerId>,
    /// Leave these racks no preferred leaders.
    pub demote_rack: Vec<String>,
    /// Give the selected topics this many replicas.
    pub replication_factor: Option<u16>,
    /// Replace the replicas on down brokers and failed log directories, mend rack violations, and
    /// bring disks under the fill limit. The down brokers are listed in `remove_broker` too.
    pub repair: bool,
    /// Bring each log directory within 10 points of its broker's fill.
    pub balance_log_dirs: bool,
    /// Empty these log directories into their brokers' others, or else onto other brokers.
    pub remove_log_dir: Vec<BrokerDir>,
    /// Optimise the whole cluster as well.
    pub rebalance: bool,

    /// Standing rules, which every plan keeps.
    pub policy: Option<Policy>,
    /// Plan as if these brokers had joined.
    pub add_broker: Vec<NewBroker>,
    /// Give these brokers no new replicas.
    pub exclude_broker: Vec<BrokerId>,
    /// Give new replicas to these brokers alone.
    pub only_to: Vec<BrokerId>,
    /// Change only topics whose whole name matches; the others still count as load.
    pub topics: Option<Pattern>,
    /// Leave topics whose whole name matches where they are.
    pub exclude_topics: Option<Pattern>,
    /// Reorder replica lists and copy nothing.
    pub leaders_only: bool,
    /// Create at most this many new replicas.
    pub max_moves: Option<u64>,
    /// Copy at most this much.
    pub max_bytes: Option<Bytes>,
    /// Take no broker's disk above this fill. Null for 85%.
    pub max_disk_fill: Option<Fraction>,
    /// Disk size of each broker whose own is unknown.
    pub capacity: Option<Bytes>,

    /// Goals, most important first. Empty for the default ranks.
    pub goals: Vec<Goal>,
    /// Leader and replica counts this close to the fair share count as even. Null for 0.
    pub tolerance: Option<Fraction>,
    /// Disk use this close to the fair share counts as even. Null for 10%.
    pub disk_tolerance: Option<Fraction>,
    /// Network load this close to the fair share counts as even. Null for 10%.
    pub load_tolerance: Option<Fraction>,
    /// A topic within this many replicas or leaders of even on each broker counts as even. Null for 0.
    pub topic_tolerance: Option<u32>,
    /// Consumers fetch from followers too, so reads fall equally on all replicas.
    pub follower_fetch: bool,
    /// Where reads are unknown, take them to be this many times the writes.
    pub fan_out: Option<f64>,
    /// The network capacity of each broker whose own is unknown.
    pub bandwidth: Option<BytesPerSec>,
    /// Give a broker a larger or smaller share than the usual 1.
    pub broker_weight: Vec<ForBroker<f64>>,
    /// Spread over zones, then racks; the first group picks the zone out of a rack label.
    pub zone_pattern: Option<Pattern>,
    /// Plan as if all brokers were in one rack.
    pub ignore_racks: bool,
}

/// Two parts of a request that contradict each other.
#[derive(Debug, thiserror::Error)]
#[error("--{0} cannot be used with --{1}")]
pub struct Conflict(&'static str, &'static str);

/// The longest replica list that rackplan reads or plans.
pub const MAX_REPLICAS: usize = 64;
pub const MAX_BROKERS: usize = 10_000;

impl Request {
    /// The tolerance on counts that `check` and `propose` assume, so that one new topic alerts nobody.
    pub const ALERT_TOLERANCE: Fraction = Fraction(0.05);

    /// Refuses what no cluster could satisfy. [`Request::prepare`] checks the rest.
    pub fn checked(self) -> Result<Self, Conflict> {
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
            None => Ok(self),
        }
    }

    /// Whether only the partitions that must change may change.
    pub fn is_targeted(&self) -> bool {
        let has_target = self.leaving().next().is_some()
            || self.repair
            || self.balance_log_dirs
            || !self.remove_log_dir.is_empty()
            || !self.move_to.is_empty()
            || !self.demote_broker.is_empty()
            || !self.demote_rack.is_empty()
            || self.replication_factor.is_some();
        has_target && !self.rebalance
    }

    /// The brokers to be emptied: those removed, dropped and replaced.
    pub fn leaving(&self) -> impl Iterator<Item = BrokerId> + '_ {
        let replaced = self.replace_broker.iter().map(|pair| pair.broker);
        self.remove_broker.iter().chain(&self.drop_broker).copied().chain(replaced)
    }

    /// For a rebalance that replaces brokers: the same, with those brokers simply removed.
    pub fn with_replacing_relaxed(&self) -> Option<Self> {
        let removed = || Self {
            remove_broker: self.leaving().filter(|id| !self.drop_broker.contains(id)).collect(),
            replace_broker: Vec::new(),
            ..self.clone()
        };
        (self.rebalance && !self.replace_broker.is_empty()).then(removed)
    }

    pub fn is_leaving(&self, broker: BrokerId) -> bool {
        self.leaving().any(|id| id == broker)
    }

    pub fn demotes(&self, broker: &Broker) -> bool {
        self.demote_broker.contains(&broker.id)
            || self.demote_rack.iter().any(|name| broker.is_in(name))
    }

    pub fn selects(&self, topic: &str) -> bool {
        self.topics.as_ref().is_none_or(|p| p.matches(topic))
            && !self.exclude_topics.as_ref().is_some_and(|p| p.matches(topic))
    }

    /// How many replicas a partition of `topic` that is on `list` today is to end with.
    pub fn replicas_wanted(&self, topic: &Topic, list: &[BrokerId]) -> usize {
        let kept = || list.iter().filter(|id| !self.drop_broker.contains(id)).count();
        topic.replication_factor.map_or_else(kept, usize::from)
    }

    pub fn rule_of(&self, topic: &Topic) -> Option<&TopicRule> {
        self.policy.as_ref()?.topics.get(usize::from(topic.rule?))
    }

    /// The policy's limit on each broker's replicas.
    pub fn replica_cap(&self) -> Option<u32> {
        self.policy.as_ref()?.max_replicas_per_broker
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
