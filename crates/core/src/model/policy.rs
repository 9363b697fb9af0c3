//! Standing rules: where each topic may live, and how many replicas a broker may hold.

use std::{collections::BTreeMap, fmt};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    cluster::{Broker, BrokerId},
    pattern::Pattern,
};

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Policy {
    /// The file's name, for messages.
    #[serde(skip)]
    pub file: String,
    pub max_replicas_per_broker: Option<u32>,
    pub pools: BTreeMap<String, NamedPool>,
    /// The first rule that matches a topic's whole name applies to it.
    pub topics: Vec<TopicRule>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct NamedPool {
    /// Its line in the file.
    pub line: usize,
    pub brokers: Vec<BrokerId>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TopicRule {
    /// The line of its `match` in the file.
    pub line: usize,
    #[serde(rename = "match")]
    pub pattern: Pattern,
    /// The only brokers that may hold replicas. Null for all.
    pub pool: Option<String>,
    /// The only racks, or zones, that may hold preferred leaders. Empty for all.
    pub leader_racks: Vec<String>,
    /// The line of `leader_racks`, for messages.
    #[serde(skip)]
    pub leader_racks_line: usize,
    pub replication_factor: Option<u16>,
    /// The racks or zones that its topics' producers are in, in equal parts. Empty if unknown.
    pub producer_racks: Vec<String>,
    /// The same for consumers, in place of what their groups say.
    pub consumer_racks: Vec<String>,
    /// Its topics stay where they are, whatever the rest of the rule says.
    pub frozen: bool,
}

impl Policy {
    /// The position of the rule that applies to a topic.
    pub fn rule_of(&self, topic: &str) -> Option<usize> {
        self.topics.iter().position(|rule| rule.pattern.matches(topic))
    }

    pub fn lets_hold(&self, rule: &TopicRule, broker: BrokerId) -> bool {
        rule.pool.as_ref().is_none_or(|pool| self.pools[pool].brokers.contains(&broker))
    }

    /// What it says, whatever its layout and comments, so that a proposal can tell when it changes.
    pub fn as_recorded(&self) -> Vec<String> {
        let cap = self.max_replicas_per_broker.map(|cap| format!("policy: cap {cap}"));
        let pools = self
            .pools
            .iter()
            .map(|(name, pool)| format!("policy: pool {name} = {}", pool.brokers.iter().join(",")));
        let rules = self.topics.iter().map(|rule| {
            let (pool, rf) = (rule.pool.iter().join(""), rule.replication_factor.iter().join(""));
            let racks = rule.leader_racks.join(",");
            let frozen = if rule.frozen { " frozen" } else { "" };
            let clients =
                [("producers", &rule.producer_racks), ("consumers", &rule.consumer_racks)];
            let clients = clients.iter().filter(|own| !own.1.is_empty());
            let clients =
                clients.map(|(kind, racks)| format!(" {kind}={}", racks.join(","))).join("");
            format!(
                "policy: {} pool={pool} leaders={racks} rf={rf}{frozen}{clients}",
                rule.pattern.as_str()
            )
        });
        cap.into_iter().chain(pools).chain(rules).collect()
    }

    /// Whether some pool has the broker.
    pub fn names(&self, broker: BrokerId) -> bool {
        self.pools.values().any(|pool| pool.brokers.contains(&broker))
    }
}

impl TopicRule {
    /// Whether the broker's rack may lead, whatever the pool says.
    pub fn lets_lead(&self, broker: &Broker) -> bool {
        self.leader_racks.is_empty() || self.leader_racks.iter().any(|name| broker.is_in(name))
    }
}

impl fmt::Display for TopicRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the rule for '{}' (line {})", self.pattern.as_str(), self.line)
    }
}
