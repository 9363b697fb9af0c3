//! What is wrong with someone else's plan that rackplan's own planner would never do.

use itertools::Itertools;

use super::{Finding, Subject, finding::Fault::*, stats::Partitions};
use crate::model::cluster::{BrokerId, Partition, Replicas};

pub fn find(Subject { cluster, request, .. }: Subject, after: &[Replicas]) -> Vec<Finding> {
    let is_down = |&id: &BrokerId| cluster.broker(id).is_some_and(|broker| !broker.state.is_up());
    let has = |fault, p: &Partition, list: &Replicas| {
        let changes = || *p.target() != list[..];
        let copies = || list.iter().any(|id| !p.replicas.contains(id));
        match fault {
            NoLiveCopy => copies() && !cluster.has_live_copy(p),
            NamesDownBroker => changes() && list.iter().any(is_down),
            AlreadyMoving => changes() && p.moving.is_some(),
            Constrained => changes() && cluster.topic_of(p).constrained,
            NotEmptied => list.iter().any(|&id| request.is_leaving(id)),
            NotDemoted => cluster.broker(list[0]).is_some_and(|broker| request.demotes(broker)),
        }
    };
    let finding = |fault| {
        let found = cluster.partitions.iter().zip(after).positions(|(p, list)| has(fault, p, list));
        Some(Finding::InPlan(fault, Partitions::of(cluster, found).if_any()?))
    };
    let faults = [NoLiveCopy, NamesDownBroker, AlreadyMoving, Constrained, NotEmptied, NotDemoted];
    faults.into_iter().filter_map(finding).collect()
}
