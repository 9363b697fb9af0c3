//! Where an assignment breaks the policy.

use super::{
    Finding, Subject,
    finding::Breach,
    stats::{Audit, Partitions},
};
use crate::model::cluster::{BrokerId, Replicas};

/// One finding for each rule and way of breaking it, then one for the replica cap.
pub fn find(subject: Subject, assignment: &[Replicas], audit: &Audit) -> Vec<Finding> {
    let Subject { cluster, request, .. } = subject;
    let Some(policy) = &request.policy else { return Vec::new() };
    let mut found = vec![<[Partitions; 3]>::default(); policy.topics.len()];
    for (index, (partition, list)) in cluster.partitions.iter().zip(assignment).enumerate() {
        let Some(at) = cluster.topic_of(partition).rule.map(usize::from) else { continue };
        let rule = &policy.topics[at];
        if rule.frozen {
            continue;
        }
        let is_broken = [
            !list.iter().all(|&id| policy.lets_hold(rule, id)),
            !cluster.broker(list[0]).is_some_and(|leader| rule.lets_lead(leader)),
            rule.replication_factor.is_some_and(|rf| usize::from(rf) != list.len()),
        ];
        for (partitions, _) in found[at].iter_mut().zip(is_broken).filter(|(_, broken)| *broken) {
            partitions.add(cluster, index);
        }
    }
    let mut findings = Vec::new();
    for (rule, found) in policy.topics.iter().zip(found) {
        let breaches = [Breach::Pool, Breach::LeaderRacks, Breach::Rf];
        for (breach, all) in breaches.into_iter().zip(found).filter(|(_, all)| all.count > 0) {
            findings.push(Finding::BrokenRule { rule: rule.clone(), breach, all });
        }
    }
    findings.extend(request.replica_cap().and_then(|cap| {
        let replicas: Vec<_> = above_cap(audit, cap).collect();
        (!replicas.is_empty()).then_some(Finding::AboveReplicaCap { cap, replicas })
    }));
    findings
}

/// The brokers with more than `cap` replicas, and how many each has.
pub fn above_cap(audit: &Audit, cap: u32) -> impl Iterator<Item = (BrokerId, u64)> {
    let counts = audit.balance.brokers.iter().map(|broker| (broker.id, broker.replicas.value));
    counts.filter(move |&(_, replicas)| replicas > cap.into())
}
