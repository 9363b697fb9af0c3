//! Turns a request into what may happen to each partition, and finds what cannot be done.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Reason, Unmet};
use crate::{
    model::{
        cluster::{BrokerId, BrokerPositions, BrokerState, Cluster, Partition, Replicas},
        request::Request,
    },
    optimise::problem::{Broker, Freedom, List},
    text,
};

/// Why a partition stays exactly as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Pin {
    NoLiveCopy,
    TooFewBrokers,
    NoOtherLeader,
    /// Only a replica that is in sync could go, while one that lags stayed.
    Lagging,
    Filtered,
    Moving,
    Constrained,
    Deleting,
    /// Kafka would reject any new list that names this broker.
    Unusable(BrokerId),
}

impl Pin {
    fn cause(self, cluster: &Cluster) -> String {
        match self {
            Self::NoLiveCopy => "No live copy exists to copy from. Bring back a broker that holds one, or recreate the topic.".into(),
            Self::TooFewBrokers => "Too few brokers are left to hold every replica. Add a broker, let more of them receive, or lower \
                the RF with --replication-factor."
                .into(),
            Self::NoOtherLeader => "Only demoted brokers can hold them. To give them another leader, allow copies with \
                --rebalance and let a broker that is not demoted receive."
                .into(),
            Self::Lagging => "A replica is out of sync, and an in-sync one would be dropped while it stayed. Plan again \
                once it has caught up, or remove its broker too."
                .into(),
            Self::Filtered => "--topics or --exclude-topics leaves them out.".into(),
            Self::Moving => "They are being reassigned already, and count at their targets. Plan again when that has ended.".into(),
            Self::Constrained => "Their topics have observers or placement constraints, which a plain replica list would break.".into(),
            Self::Deleting => "Their topics are being deleted.".into(),
            Self::Unusable(id) => {
                let state = match cluster.broker(id).map(|broker| broker.state) {
                    Some(BrokerState::Cordoned) => "cordoned",
                    Some(BrokerState::Fenced) => "fenced",
                    _ => "down",
                };
                format!(
                    "Broker {id} is {state}, and Kafka's tools reject a list that names it. Bring it back, or pass \
                     --remove-broker {id} or --replace-broker {id}=NEW."
                )
            }
        }
    }
}

pub struct Scope {
    pub partitions: Vec<Freedom>,
    /// By partition: what the request itself demands of it.
    pub demands: Vec<Option<Reason>>,
    /// The partitions that `--replace-broker` changes, with their lists after it.
    pub replaced: BTreeMap<usize, Replicas>,
    pub receives: Vec<bool>,
    pub leads: Vec<bool>,
    pub unmet: Vec<Unmet>,
    pub warnings: Vec<String>,
}

struct Rules<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    positions: BrokerPositions,
    is_targeted: bool,
    leaving: Vec<bool>,
    receives: &'a [bool],
    leads: &'a [bool],
    receivers: usize,
    some_receiver_leads: bool,
}

impl Scope {
    /// `today` has each partition's list. `receives` says, by broker, who may get new replicas.
    pub fn new(cluster: &Cluster, request: &Request, today: &[List], receives: Vec<bool>) -> Self {
        let leaving =
            cluster.brokers.iter().map(|broker| request.is_leaving(broker.id)).collect_vec();
        let leads = cluster.brokers.iter().map(|broker| !request.demotes(broker)).collect_vec();
        let rules = Rules {
            cluster,
            request,
            positions: cluster.broker_positions(),
            is_targeted: request.is_targeted(),
            leaving,
            receivers: receives.iter().filter(|&&receives| receives).count(),
            some_receiver_leads: receives
                .iter()
                .zip(&leads)
                .any(|(&receives, &leads)| receives && leads),
            receives: &receives,
            leads: &leads,
        };
        let selected =
            cluster.topics.iter().map(|topic| request.selects(&topic.name)).collect_vec();
        let (mut partitions, mut demands) = (
            Vec::with_capacity(cluster.partitions.len()),
            Vec::with_capacity(cluster.partitions.len()),
        );
        let mut replaced = BTreeMap::new();
        // Keyed by whether the request goes unmet, and why.
        let mut stuck = BTreeMap::<(bool, Pin), Vec<usize>>::new();
        for (index, partition) in cluster.partitions.iter().enumerate() {
            let before = List::from_slice(&today[index]);
            let is_selected = selected[partition.topic as usize];
            let rf = request
                .replication_factor
                .filter(|_| is_selected)
                .map_or(before.len(), usize::from);
            // A move can be cancelled, so a broker that it is leaving is not empty yet.
            let removing = partition.moving.iter().flat_map(|moving| &moving.removing);
            let demand = rules
                .demand(&before, rf)
                .or(removing.copied().any(|id| request.is_leaving(id)).then_some(Reason::Drain));
            demands.push(demand);
            if demand.is_none() && (rules.is_targeted || !is_selected) {
                partitions.push(Freedom::pinned(before));
                continue;
            }
            let after_replacing = rules.replace(&before);
            match rules.freedom(partition, &before, after_replacing.as_ref(), rf, is_selected) {
                Ok(freedom) => {
                    if freedom.demotion_waived {
                        stuck.entry((true, Pin::NoOtherLeader)).or_default().push(index);
                    }
                    replaced.extend(after_replacing.map(|list| {
                        (index, list.iter().map(|&b| cluster.brokers[usize::from(b)].id).collect())
                    }));
                    partitions.push(freedom);
                }
                Err(pin) => {
                    stuck
                        .entry((demand.is_some() || pin == Pin::NoLiveCopy, pin))
                        .or_default()
                        .push(index);
                    partitions.push(Freedom::pinned(before));
                }
            }
        }
        let (mut unmet, mut warnings) = (Vec::new(), Vec::new());
        for ((is_unmet, pin), indices) in stuck {
            let names = indices.iter().map(|&index| cluster.partition_name(index));
            if is_unmet {
                unmet.push(Unmet { cause: pin.cause(cluster), partitions: names.collect() });
            } else if pin != Pin::Moving {
                warnings.push(format!(
                    "{} will stay put: {}. {}",
                    text::count(indices.len(), "partition"),
                    text::list(names),
                    pin.cause(cluster)
                ));
            }
        }
        Self { partitions, demands, replaced, receives, leads, unmet, warnings }
    }
}

impl Rules<'_> {
    fn id(&self, broker: Broker) -> BrokerId {
        self.cluster.brokers[usize::from(broker)].id
    }

    fn is_in_sync(&self, partition: &Partition, broker: Broker) -> bool {
        partition.isr.as_ref().is_some_and(|isr| isr.contains(&self.id(broker)))
    }

    fn demand(&self, before: &List, rf: usize) -> Option<Reason> {
        if let Some(&leaving) = before.iter().find(|&&broker| self.leaving[usize::from(broker)]) {
            Some(if self.request.remove_broker.contains(&self.id(leaving)) {
                Reason::Drain
            } else {
                Reason::Replace
            })
        } else if rf != before.len() {
            Some(Reason::ReplicationFactor)
        } else {
            (!self.leads[usize::from(before[0])]).then_some(Reason::Demote)
        }
    }

    /// The list with each replaced broker's successor in its place, if that changes it. Where the
    /// successor is in the list already, the replica is drained like any other.
    fn replace(&self, before: &List) -> Option<List> {
        let mut replaced = None;
        for pair in &self.request.replace_broker {
            let (old, new) =
                (self.positions.of(pair.broker) as Broker, self.positions.of(pair.value) as Broker);
            let list: &List = replaced.as_ref().unwrap_or(before);
            if list.contains(&old) && !list.contains(&new) {
                replaced = Some(
                    list.iter().map(|&broker| if broker == old { new } else { broker }).collect(),
                );
            }
        }
        replaced
    }

    fn pin(&self, partition: &Partition, before: &List, is_selected: bool) -> Option<Pin> {
        let topic = self.cluster.topic_of(partition);
        let state = |broker: Broker| self.cluster.brokers[usize::from(broker)].state;
        let unusable = before.iter().find(|&&broker| {
            state(broker) != BrokerState::Live && !self.leaving[usize::from(broker)]
        });
        let pins = [
            (!is_selected, Pin::Filtered),
            (topic.deleting, Pin::Deleting),
            (partition.moving.is_some(), Pin::Moving),
            (topic.constrained, Pin::Constrained),
            (!self.cluster.has_live_copy(partition), Pin::NoLiveCopy),
        ];
        pins.into_iter()
            .find_map(|(applies, pin)| applies.then_some(pin))
            .or(unusable.map(|&broker| Pin::Unusable(self.id(broker))))
    }

    fn freedom(
        &self,
        partition: &Partition,
        before: &List,
        replaced: Option<&List>,
        rf: usize,
        is_selected: bool,
    ) -> Result<Freedom, Pin> {
        if let Some(pin) = self.pin(partition, before, is_selected) {
            return Err(pin);
        }
        let start = replaced.unwrap_or(before);
        let mut holders: List =
            start.iter().copied().filter(|&broker| !self.leaving[usize::from(broker)]).collect();
        let only_replaced =
            self.is_targeted && replaced.is_some() && holders.len() == rf && start.len() == rf;
        let is_successor = |broker: &Broker| !before.contains(broker);
        let is_lagging =
            |broker: &Broker| !is_successor(broker) && partition.is_lagging(self.id(*broker));

        // An in-sync replica is never given up while a lagging one is kept.
        let has_laggard = holders.iter().any(is_lagging);
        let is_only_shrinking =
            has_laggard && holders.iter().filter(|broker| !is_lagging(broker)).count() >= rf;
        let loses_in_sync = before.iter().any(|broker| {
            self.leaving[usize::from(*broker)] && self.is_in_sync(partition, *broker)
        });
        if is_only_shrinking {
            holders.retain(|broker| !is_lagging(broker));
        } else if has_laggard && loses_in_sync {
            return Err(Pin::Lagging);
        }
        let keeps_laggard = has_laggard && !is_only_shrinking;
        let keeps_all = self.request.leaders_only || (self.is_targeted && holders.len() <= rf);
        let is_required = |broker: &Broker| {
            keeps_all || is_successor(broker) || (keeps_laggard && !is_lagging(broker))
        };
        let is_unelectable = |broker: &Broker| is_lagging(broker) && *broker != start[0];
        let required = holders.iter().filter(|broker| is_required(broker)).count();
        if required > 0 || keeps_laggard {
            holders.sort_by_key(|broker| (!is_required(broker), is_unelectable(broker)));
        }

        let strangers = self.receivers
            - holders.iter().filter(|&&broker| self.receives[usize::from(broker)]).count();
        let may_add = required < rf
            && !is_only_shrinking
            && (!self.is_targeted || holders.len() < rf)
            && strangers > 0;
        if required > rf || holders.len() + if may_add { strangers } else { 0 } < rf {
            return Err(Pin::TooFewBrokers);
        }
        holders.truncate(if required == rf { rf } else { holders.len() });
        let leading = || holders.iter().filter(|&&broker| self.leads[usize::from(broker)]);
        let has_electable = leading().any(|broker| !is_unelectable(broker))
            || (may_add && self.some_receiver_leads);
        let can_lead = has_electable || leading().next().is_some();
        let mut freedom = Freedom {
            required: required as u8,
            lagging: if has_electable {
                holders.iter().filter(|b| is_unelectable(b)).count() as u8
            } else {
                0
            },
            rf: rf as u8,
            may_add,
            leader_fixed: only_replaced && self.leads[usize::from(holders[0])],
            demotion_waived: !can_lead,
            old_leader: before[0],
            holders,
        };
        if freedom.is_rigid() {
            freedom.required = freedom.rf;
            freedom.leader_fixed |= !can_lead && freedom.holders[0] == start[0];
        }
        Ok(freedom)
    }
}
