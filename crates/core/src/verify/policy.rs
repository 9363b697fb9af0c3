//! Checks a plan against the policy as it was written, not the pools that were derived from it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Rule, Violation};
use crate::{
    model::{
        cluster::{BrokerId, Cluster},
        policy::{Policy, TopicRule},
    },
    plan::Plan,
};

pub fn check(cluster: &Cluster, policy: &Policy, plan: &Plan) -> Vec<Violation> {
    let mut subjects = misplaced_partitions(cluster, policy, plan);
    if let Some(cap) = policy.max_replicas_per_broker {
        subjects.extend(brokers_above(cap, cluster, plan));
    }
    subjects.into_iter().map(|subject| Violation { subject, rule: Rule::BreaksPolicy }).collect()
}

/// The partitions that break their topic's rule, and that the plan does not report as unmet.
fn misplaced_partitions(cluster: &Cluster, policy: &Policy, plan: &Plan) -> Vec<String> {
    let reported: BTreeSet<&String> = plan.unmet.iter().flat_map(|u| &u.partitions).collect();
    let rule_of = |name: &str| policy.topics.iter().find(|rule| rule.pattern.matches(name));
    let rules: Vec<_> = cluster.topics.iter().map(|topic| rule_of(&topic.name)).collect();
    let mut names = Vec::new();
    for (index, (partition, list)) in cluster.partitions.iter().zip(&plan.after).enumerate() {
        if let Some(rule) = rules[partition.topic as usize]
            && !rule.frozen
            && !follows(rule, cluster, policy, list)
            && !reported.contains(&cluster.partition_name(index))
        {
            names.push(cluster.partition_name(index));
        }
    }
    names
}

fn follows(rule: &TopicRule, cluster: &Cluster, policy: &Policy, list: &[BrokerId]) -> bool {
    let pool = rule.pool.as_ref().map(|name| &policy.pools[name].brokers);
    let leader = cluster.broker(list[0]);
    let mut leader_labels = leader.into_iter().flat_map(|b| [&b.rack, &b.zone]).flatten();
    pool.is_none_or(|pool| list.iter().all(|id| pool.contains(id)))
        && rule.replication_factor.is_none_or(|rf| list.len() == usize::from(rf))
        && (rule.leader_racks.is_empty()
            || leader_labels.any(|label| rule.leader_racks.contains(label)))
}

/// A broker may end above the replica cap only if the plan reports that, and adds no replica to it.
fn brokers_above(cap: u32, cluster: &Cluster, plan: &Plan) -> Vec<String> {
    let before = cluster.assignment().into_iter().flatten().counts();
    let after = plan.after.iter().flatten().counts();
    let is_reported = plan.unmet.iter().any(|unmet| unmet.partitions.is_empty());
    let mut names = Vec::new();
    for (id, count) in after.into_iter().sorted() {
        let has_grown = count > before.get(id).copied().unwrap_or(0);
        if count > cap as usize && (has_grown || !is_reported) {
            names.push(format!("broker {id}"));
        }
    }
    names
}
