//! Where an assignment breaks the policy.

use itertools::Itertools;

use super::{
    Finding,
    finding::Kind,
    format::{self, capital, count, number, verb},
    stats::Partitions,
};
use crate::{
    model::{
        cluster::{BrokerId, Cluster, Replicas},
        request::Request,
    },
    text,
};

/// One finding for each rule and way of breaking it, then one for the replica cap.
pub fn find(cluster: &Cluster, request: &Request, assignment: &[Replicas]) -> Vec<Finding> {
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
    let over = above_cap(cluster, request, assignment);
    messages.extend(request.replica_cap().filter(|_| !over.is_empty()).map(|cap| {
        let ids = over.iter().map(|over| over.0).collect_vec();
        format!(
            "{} {} more than the policy's {}: {}.",
            capital(&format::brokers(&ids)),
            verb(ids.len() as u64, "has", "have"),
            count(cap, "replica"),
            text::list(over.iter().map(|over| number(u64::from(cap) + over.1)))
        )
    }));
    messages.into_iter().map(|message| Kind::PolicyBreach.with_message(message)).collect()
}

/// The brokers above the replica cap, and by how many.
pub fn above_cap(
    cluster: &Cluster,
    request: &Request,
    assignment: &[Replicas],
) -> Vec<(BrokerId, u64)> {
    let Some(cap) = request.replica_cap().map(u64::from) else { return Vec::new() };
    let (positions, mut counts) = (cluster.broker_positions(), vec![0; cluster.brokers.len()]);
    assignment.iter().flatten().for_each(|&id| counts[positions.of(id)] += 1);
    let over = cluster.brokers.iter().zip(counts).filter(|&(_, count)| count > cap);
    over.map(|(broker, count)| (broker.id, count - cap)).collect()
}
