//! What is wrong with someone else's plan that rackplan's own planner would never do.

use itertools::Itertools;

use super::{Finding, Subject, finding::Kind};
use crate::{
    model::cluster::{BrokerId, Partition, Replicas},
    text,
};

pub fn find(Subject { cluster, request, .. }: Subject, after: &[Replicas]) -> Vec<Finding> {
    let finding = |kind: Kind, text: &str, has_fault: &dyn Fn(&Partition, &Replicas) -> bool| {
        let found = cluster.partitions.iter().zip(after).positions(|(p, list)| has_fault(p, list));
        let names = text::list(found.map(|index| cluster.partition_name(index)));
        (!names.is_empty()).then(|| kind.with_message(format!("{text}: {names}.")))
    };
    let changes = |partition: &Partition, list: &Replicas| *partition.target() != list[..];
    let is_down = |&id: &BrokerId| cluster.broker(id).is_some_and(|broker| !broker.state.is_up());
    let findings = [
        finding(
            Kind::Offline,
            "No live copy exists to copy from, so these moves would never end",
            &|p, list| !cluster.has_live_copy(p) && list.iter().any(|id| !p.replicas.contains(id)),
        ),
        finding(
            Kind::BrokerDown,
            "kafka-reassign-partitions refuses the whole file, because these lists name a broker \
             that is down. Kafka's API takes them, since they change only the order",
            &|p, list| changes(p, list) && list.iter().any(is_down),
        ),
        finding(
            Kind::UnsafeChange,
            "These are being reassigned already, and a new target can stall the move for good. Let it \
             end or cancel it first",
            &|p, list| changes(p, list) && p.moving.is_some(),
        ),
        finding(
            Kind::UnsafeChange,
            "These have observers or placement constraints, which a plain replica list breaks",
            &|p, list| changes(p, list) && cluster.topic_of(p).constrained,
        ),
        finding(
            Kind::RequestUnmet,
            "These keep a replica on a broker that is to be emptied",
            &|_, list| list.iter().any(|&id| request.is_leaving(id)),
        ),
        finding(
            Kind::RequestUnmet,
            "These keep their preferred leader on a demoted broker",
            &|_, list| cluster.broker(list[0]).is_some_and(|broker| request.demotes(broker)),
        ),
    ];
    findings.into_iter().flatten().collect()
}
