//! Where an assignment breaks the policy.

use itertools::Itertools;

use super::{
    Finding, Subject,
    finding::Kind,
    format::{self, capital, count, number, verb},
    stats::{Audit, Partitions},
};
use crate::{
    model::cluster::{BrokerId, Replicas},
    text,
};

/// One finding for each rule and way of breaking it, then one for the replica cap.
pub fn find(subject: Subject, assignment: &[Replicas], audit: &Audit) -> Vec<Finding> {
    let Subject { cluster, request, .. } = subject;
    let Some(policy) = &request.policy else { return Vec::new() };
    let mut found = vec![<[Partitions; 3]>::default(); policy.topics.len()];
    for (index, (partition, list)) in cluster.partitions.iter().zip(assignment).enumerate() {
        let Some(at) = cluster.topic_of(partition).rule.map(usize::from) else { continue };
        let rule = &policy.topics[at];
        let is_broken = [
            !list.iter().all(|&id| policy.lets_hold(rule, id)),
            !cluster.broker(list[0]).is_some_and(|leader| rule.lets_lead(leader)),
            rule.replication_factor.is_some_and(|rf| usize::from(rf) != list.len()),
        ];
        for (partitions, _) in found[at].iter_mut().zip(is_broken).filter(|(_, broken)| *broken) {
            partitions.add(cluster, index);
        }
    }
    let mut messages = Vec::new();
    for (rule, found) in policy.topics.iter().zip(found) {
        let faults = [
            format!("a replica outside pool {}", rule.pool.as_deref().unwrap_or_default()),
            format!("the preferred leader outside {}", rule.leader_racks.join(" and ")),
            format!("an RF other than {}", rule.replication_factor.unwrap_or_default()),
        ];
        for (partitions, fault) in found.iter().zip(faults).filter(|(found, _)| found.count > 0) {
            messages.push(format!(
                "{} {} {fault}, against {rule}: {}.",
                count(partitions.count, "partition"),
                verb(partitions.count, "has", "have"),
                format::names(partitions)
            ));
        }
    }
    let over =
        request.replica_cap().into_iter().flat_map(|cap| above_cap(audit, cap)).collect_vec();
    messages.extend(request.replica_cap().filter(|_| !over.is_empty()).map(|cap| {
        let ids = over.iter().map(|over| over.0).collect_vec();
        format!(
            "{} {} more than the policy's {}: {}.",
            capital(&format::brokers(&ids)),
            verb(ids.len() as u64, "has", "have"),
            count(cap, "replica"),
            text::list(over.iter().map(|over| number(over.1)))
        )
    }));
    messages.into_iter().map(|message| Kind::PolicyBreach.with_message(message)).collect()
}

/// The brokers with more than `cap` replicas, and how many each has.
pub fn above_cap(audit: &Audit, cap: u32) -> impl Iterator<Item = (BrokerId, u64)> {
    let counts = audit.balance.brokers.iter().map(|broker| (broker.id, broker.replicas.value));
    counts.filter(move |&(_, replicas)| replicas > cap.into())
}
