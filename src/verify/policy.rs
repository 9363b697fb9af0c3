//! Checks a plan against the policy as it was written, not the pools that were derived from it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Rule, Violation};
use crate::{
    model::{
        cluster::{BrokerId, Cluster},
        policy::{Policy, TopicRule},
    },
    plan::Plan,
};

pub fn check(cluster: &Cluster, policy: &Policy, plan: &Plan) -> Vec<Violation> {
    let admitted: BTreeSet<&String> = plan.unmet.iter().flat_map(|u| &u.partitions).collect();
    let rule_of = |name: &str| policy.topics.iter().find(|rule| rule.pattern.matches(name));
    let rules: Vec<_> = cluster.topics.iter().map(|topic| rule_of(&topic.name)).collect();
    let keeps = |rule: &TopicRule, list: &[BrokerId]| {
        let pool = rule.pool.as_ref().map(|name| &policy.pools[name].brokers);
        let places = cluster.broker(list[0]).into_iter().flat_map(|b| [&b.rack, &b.zone]).flatten();
        pool.is_none_or(|pool| list.iter().all(|id| pool.contains(id)))
            && rule.replication_factor.is_none_or(|rf| list.len() == usize::from(rf))
            && (rule.leader_racks.is_empty()
                || places.into_iter().any(|place| rule.leader_racks.contains(place)))
    };
    let mut violations = Vec::new();
    for (index, (partition, list)) in cluster.partitions.iter().zip(&plan.after).enumerate() {
        if rules[partition.topic as usize].is_some_and(|rule| !keeps(rule, list)) {
            let subject = cluster.partition_name(index);
            if !admitted.contains(&subject) {
                violations.push(Violation { subject, rule: Rule::BreaksPolicy });
            }
        }
    }
    violations.extend(policy.max_replicas_per_broker.iter().flat_map(|&cap| {
        let mut counts = BTreeMap::<BrokerId, [u32; 2]>::new();
        for (partition, after) in cluster.partitions.iter().zip(&plan.after) {
            for (when, list) in [&*partition.target(), after].into_iter().enumerate() {
                list.iter().for_each(|&id| counts.entry(id).or_default()[when] += 1);
            }
        }
        // A plan may leave a broker above the cap only if it says so, and never add to it.
        let is_admitted = plan.unmet.iter().any(|unmet| unmet.partitions.is_empty());
        let over = counts
            .into_iter()
            .filter(move |&(_, [before, after])| after > cap && (after > before || !is_admitted));
        over.map(|(id, _)| Violation { subject: format!("broker {id}"), rule: Rule::BreaksPolicy })
    }));
    violations
}
