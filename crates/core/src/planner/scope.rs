//! Applies the rules to every partition, and gathers what cannot be done.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    log_dirs::Room,
    rules::{Rules, SkipReason},
};
use crate::{
    model::{
        cluster::{Cluster, Replicas},
        request::Request,
        warning::Warning,
    },
    objective::Class,
    plan::{Reason, Unmet},
    problem::{Constraints, List},
    text,
};

/// Skipped partitions, by whether skipping leaves the request unmet, and by reason.
type Skipped = BTreeMap<(bool, SkipReason), Vec<usize>>;

#[derive(Default)]
pub struct Scope {
    pub partitions: Vec<Constraints>,
    /// By partition: what the request itself demands of it.
    pub demands: Vec<Option<Reason>>,
    /// The partitions that `--replace-broker` changes, with their lists after it.
    pub replaced: BTreeMap<usize, Replicas>,
    /// By constraint class, then broker: whether it may get new replicas.
    pub receivers: Vec<Vec<bool>>,
    pub unmet: Vec<Unmet>,
    pub warnings: Vec<Warning>,
}

impl Scope {
    /// `today` has each partition's list. `receives` says, by broker, who may get new replicas.
    /// `open` is empty, or says by partition which `--repair` may change beside those that it must.
    pub fn new(
        cluster: &Cluster,
        request: &Request,
        room: &Room,
        today: &[List],
        receives: &[bool],
        open: &[bool],
    ) -> Self {
        let (classes, class_of_topic) = Class::all(cluster, request);
        let rules = (0..).zip(&classes).map(|(id, class)| {
            Rules::new(cluster, request, &room.restrictions, id, class, receives)
        });
        let rules = rules.collect_vec();
        let selected = cluster.topics.iter().map(|topic| request.selects(topic)).collect_vec();
        let is_targeted = request.is_targeted();
        let (mut scope, mut skipped) = (Self::default(), Skipped::new());
        for (index, (partition, before)) in cluster.partitions.iter().zip(today).enumerate() {
            let (class, is_selected) =
                (class_of_topic[partition.topic as usize], selected[partition.topic as usize]);
            let rules = &rules[usize::from(class)];
            let rf = request.replicas_wanted(cluster.topic_of(partition), &partition.target());
            let demand = rules.demand(partition, before, rf);
            scope.demands.push(demand);
            let pinned = || Constraints::pinned(List::from_slice(before), class);
            let is_open = is_selected && open.get(index) == Some(&true);
            if demand.is_none() && ((is_targeted && !is_open) || !is_selected) {
                scope.partitions.push(pinned());
                continue;
            }
            let replaced = rules.replace(before);
            let allowed = match rules.skip_reason(partition, before, is_selected) {
                None => rules.constraints(partition, before, replaced.as_ref(), rf, is_open),
                Some(reason) => Err(reason),
            };
            let (mut constraints, obstacle) = match allowed {
                Ok(allowed) => {
                    let ids = |list: List| {
                        list.iter().map(|&b| cluster.brokers[usize::from(b)].id).collect()
                    };
                    scope.replaced.extend(replaced.map(|list| (index, ids(list))));
                    allowed
                }
                Err(reason) => (pinned(), Some(reason)),
            };
            if demand.is_none() && room.immovable.contains(&index) {
                constraints.keep_brokers();
            }
            if let Some(reason) = obstacle {
                skipped
                    .entry((demand.is_some() || reason == SkipReason::NoLiveCopy, reason))
                    .or_default()
                    .push(index);
            }
            scope.partitions.push(constraints);
        }
        for ((is_unmet, reason), indices) in skipped {
            let names = indices.iter().map(|&index| cluster.partition_name(index));
            let cause = reason.cause(cluster);
            if is_unmet {
                scope.unmet.push(Unmet { cause, partitions: names.collect() });
            } else if reason != SkipReason::Moving {
                let (count, names) = (text::count(indices.len(), "partition"), text::list(names));
                scope.warnings.push(Warning::StayPut { count, names, cause });
            }
        }
        scope.receivers = rules.into_iter().map(|rules| rules.receives).collect();
        scope
    }
}
