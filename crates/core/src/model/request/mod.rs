//! What the operator asks for: a [`RequestSpec`] as written, and the [`Request`] that it resolves to.

mod confine;
mod log_dirs;
mod resolve;
mod spec;
mod typed;
mod values;

pub use log_dirs::BrokerDir;
pub use resolve::WEIGHTS;
pub use spec::{Conflict, RequestSpec};
pub use values::{ForBroker, NewBroker, Ranged};

use crate::model::{
    cluster::{Broker, BrokerId, Topic},
    policy::TopicRule,
    resource::{Consumers, Resource},
    units::Fraction,
};

/// The longest replica list that rackplan reads or plans.
pub const MAX_REPLICAS: usize = 64;
pub const MAX_BROKERS: usize = 10_000;

/// A request that was checked against a cluster. It is read-only: [`Request::with`] makes a copy.
/// The default asks for a plain rebalance, which fits any cluster.
#[derive(Clone, Debug, Default, serde::Serialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Request(RequestSpec);

impl std::ops::Deref for Request {
    type Target = RequestSpec;

    fn deref(&self) -> &RequestSpec {
        &self.0
    }
}

impl Request {
    /// The tolerance on counts that `check` and `propose` assume, so that one new topic alerts nobody.
    pub const ALERT_TOLERANCE: Fraction = Fraction(0.05);

    /// A copy with other goals, limits or targets, such as a smaller budget. The copy is not
    /// resolved again, so a change to what describes the cluster (added brokers, weights,
    /// capacities, zones, pools, replication factors) does not reach the cluster.
    #[must_use]
    pub fn with(&self, change: impl FnOnce(&mut RequestSpec)) -> Self {
        let mut spec = self.0.clone();
        change(&mut spec);
        Self(spec)
    }

    /// For measuring today's cluster, where the brokers that it empties or demotes still have a share.
    #[must_use]
    pub fn as_is(&self) -> Self {
        self.with(|spec| {
            spec.remove_broker.clear();
            spec.drop_broker.clear();
            spec.replace_broker.clear();
            spec.demote_broker.clear();
            spec.demote_rack.clear();
        })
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
        let removed = || {
            self.with(|spec| {
                spec.remove_broker =
                    self.leaving().filter(|id| !self.drop_broker.contains(id)).collect();
                spec.replace_broker.clear();
            })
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

    /// Whether a plan may change the topic.
    pub fn selects(&self, topic: &Topic) -> bool {
        self.passes_filters(&topic.name) && !self.freezes(topic)
    }

    pub fn freezes(&self, topic: &Topic) -> bool {
        self.rule_of(topic).is_some_and(|rule| rule.frozen)
    }

    /// Whether `--topics` and `--exclude-topics` let the topic through.
    pub fn passes_filters(&self, topic: &str) -> bool {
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

    /// How far from its fair share of a resource a broker may be.
    pub fn tolerance_of(&self, resource: Resource) -> Fraction {
        let given =
            if resource.row().unit.is_rate() { self.load_tolerance } else { self.disk_tolerance };
        given.unwrap_or(Fraction(0.10))
    }

    /// A copy with another tolerance for this resource, and for all that share its flag.
    #[must_use]
    pub fn with_tolerance_of(&self, resource: Resource, tolerance: Fraction) -> Self {
        self.with(|spec| match resource.row().unit.is_rate() {
            true => spec.load_tolerance = Some(tolerance),
            false => spec.disk_tolerance = Some(tolerance),
        })
    }

    pub fn consumers(&self) -> Consumers {
        Consumers { fan_out: self.fan_out, follower_fetch: self.follower_fetch }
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
