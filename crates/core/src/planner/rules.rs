//! What the request lets happen to one partition. Every proof ranges over what these rules allow.

use itertools::Itertools;

use crate::{
    model::{
        cluster::{BrokerId, BrokerPositions, BrokerState, Cluster, Partition},
        request::Request,
    },
    objective::Class,
    plan::{Reason, Restrictions},
    problem::{Broker, Constraints, List, promote},
};

/// Why a partition stays as it is, or keeps a leader that it should not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    NoLiveCopy,
    TooFewBrokers,
    /// The policy calls for other replicas, and the request allows only a new order.
    MoreThanReorder,
    NoOtherLeader,
    /// The only replicas that could take over as leader are out of sync.
    LeaderLags,
    /// Only a replica that is in sync could go, while one that lags stayed.
    Lagging,
    Filtered,
    Frozen,
    Moving,
    Constrained,
    Deleting,
    /// The broker is cordoned, and no new list may name it. Or it is down, and may stay in a list
    /// only through a change of order.
    Unusable(BrokerId),
}

impl SkipReason {
    pub fn cause(self, cluster: &Cluster) -> String {
        match self {
            Self::NoLiveCopy => "No live copy exists to copy from. Bring back a broker that holds one, or recreate the topic.".into(),
            Self::TooFewBrokers => "Too few brokers are left to hold every replica. Add a broker, let more of them receive, or lower \
                the RF with --replication-factor."
                .into(),
            Self::MoreThanReorder => "Keeping to the policy takes more than a new order. Leave out --leaders-only.".into(),
            Self::NoOtherLeader => "Every replica of these partitions is on a broker that is demoted or outside the policy's \
                leader racks. For another leader, allow copies with --rebalance and let a broker that may lead receive."
                .into(),
            Self::LeaderLags => "The only replicas that could lead these partitions are out of sync. Plan again once those have caught up.".into(),
            Self::Lagging => "A replica is out of sync, and an in-sync one would be dropped while it stayed. Plan again \
                once it has caught up, or remove its broker too."
                .into(),
            Self::Filtered => "--topics or --exclude-topics leaves these partitions out.".into(),
            Self::Frozen => "The policy freezes these partitions' topics. Take `frozen` out of the rule to let them move.".into(),
            Self::Moving => "These partitions are being reassigned already, and count at their targets. Plan again when that has ended.".into(),
            Self::Constrained => "These partitions' topics have observers or placement constraints, which a plain replica list would break.".into(),
            Self::Deleting => "These partitions' topics are being deleted.".into(),
            Self::Unusable(id) => {
                let state = cluster.broker(id).map(|broker| broker.state);
                let obstacle = match state {
                    Some(BrokerState::Cordoned) => "cordoned, and Kafka rejects any list that names it. Lift the cordon",
                    Some(BrokerState::Fenced) => "fenced, and a move that keeps it may never end. Bring it back",
                    _ => "down, and a move that keeps it may never end. Bring it back",
                };
                format!("Broker {id} is {obstacle}, or pass --remove-broker {id} or --replace-broker {id}=NEW.")
            }
        }
    }
}

/// The rules for the topics of one constraint class.
pub struct Rules<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    restrictions: &'a Restrictions,
    positions: BrokerPositions,
    is_targeted: bool,
    class: u16,
    /// By broker: whether its replicas must go, whether its lost ones must, and whether it may lead
    /// or get new replicas.
    loses_replicas: Vec<bool>,
    replaces_lost: Vec<bool>,
    leads: &'a [bool],
    pub receives: Vec<bool>,
    /// How many brokers may get new replicas, and how many of those may lead.
    receivers: usize,
    leading_receivers: usize,
}

impl<'a> Rules<'a> {
    /// `receives` says, by broker, who may get new replicas of any topic.
    pub fn new(
        cluster: &'a Cluster,
        request: &'a Request,
        restrictions: &'a Restrictions,
        id: u16,
        class: &'a Class,
        receives: &[bool],
    ) -> Self {
        let receives = receives.iter().zip(&class.holds).map(|(&a, &b)| a && b).collect_vec();
        let loses = |(at, broker): (usize, &crate::model::cluster::Broker)| {
            request.is_leaving(broker.id) || !class.in_pool[at]
        };
        Self {
            cluster,
            request,
            restrictions,
            replaces_lost: cluster.brokers.iter().map(|b| request.replaces_lost(b)).collect(),
            positions: cluster.broker_positions(),
            is_targeted: request.is_targeted(),
            class: id,
            loses_replicas: cluster.brokers.iter().enumerate().map(loses).collect(),
            leads: &class.leads,
            receivers: receives.iter().filter(|&&receives| receives).count(),
            leading_receivers: receives
                .iter()
                .zip(&class.leads)
                .filter(|(a, b)| **a && **b)
                .count(),
            receives,
        }
    }

    fn id(&self, broker: Broker) -> BrokerId {
        self.cluster.brokers[usize::from(broker)].id
    }

    fn must_go(&self, broker: Broker) -> bool {
        self.loses_replicas[usize::from(broker)]
    }

    /// Whether the partition's replica on this broker must go for its log directory's sake.
    fn is_displaced(&self, partition: &Partition, broker: Broker) -> bool {
        (self.replaces_lost[usize::from(broker)] && partition.is_lost(self.id(broker)))
            || self.restrictions.evicts(partition, self.id(broker))
    }

    fn leads(&self, broker: Broker) -> bool {
        self.leads[usize::from(broker)]
    }

    fn stays_down(&self, broker: Broker) -> bool {
        !self.cluster.brokers[usize::from(broker)].state.is_up()
            && !self.request.is_leaving(self.id(broker))
    }

    /// Whether a demoted broker leads in place of a preferred leader that is down.
    fn has_demoted_stand_in(&self, partition: &Partition, preferred: Broker) -> bool {
        let broker = |id: BrokerId| &self.cluster.brokers[self.positions.of(id)];
        let first_up = || partition.replicas.iter().copied().find(|&id| broker(id).state.is_up());
        self.stays_down(preferred)
            && (partition.leader.unwrap_or_else(first_up))
                .is_some_and(|id| self.request.demotes(broker(id)))
    }

    /// What the request itself demands of a partition, if anything.
    pub fn demand(&self, partition: &Partition, before: &List, rf: usize) -> Option<Reason> {
        let request = self.request;
        // A move can be cancelled, so a broker that it is leaving is not empty yet.
        let mut removing = partition.moving.iter().flat_map(|moving| &moving.removing);
        if let Some(id) = before.iter().find(|&&broker| self.must_go(broker)).map(|&b| self.id(b)) {
            let topic = self.cluster.topic_of(partition);
            let is_down = self.cluster.broker(id).is_some_and(|broker| !broker.state.is_up());
            Some(if request.remove_broker.contains(&id) && request.repair && is_down {
                Reason::Repair
            } else if request.remove_broker.contains(&id) {
                Reason::Drain
            } else if request.drop_broker.contains(&id) {
                Reason::Drop
            } else if request.is_leaving(id) {
                Reason::Replace
            } else if !request.move_to.is_empty() && request.selects(topic) {
                Reason::MoveTo
            } else {
                Reason::Policy
            })
        } else if before.iter().any(|&broker| self.is_displaced(partition, broker)) {
            let is_repair = request.repair && partition.has_lost_replica();
            Some(if is_repair { Reason::Repair } else { Reason::RemoveLogDir })
        } else if rf != before.len() {
            let is_asked = request.replication_factor.is_some_and(|asked| usize::from(asked) == rf);
            Some(if is_asked { Reason::ReplicationFactor } else { Reason::Policy })
        } else if !self.leads(before[0]) {
            let is_demoted = request.demotes(&self.cluster.brokers[usize::from(before[0])]);
            Some(if is_demoted { Reason::Demote } else { Reason::Policy })
        } else if self.has_demoted_stand_in(partition, before[0]) {
            Some(Reason::Demote)
        } else {
            removing.any(|&id| request.is_leaving(id)).then_some(Reason::Drain)
        }
    }

    /// The list with each replaced broker's successor in its place, if that changes it. Where the
    /// successor is in the list already, or outside the pool, the replica is drained like any other.
    pub fn replace(&self, before: &List) -> Option<List> {
        let mut replaced = None;
        for pair in &self.request.replace_broker {
            let [old, new] = [pair.broker, pair.value].map(|id| self.positions.of(id) as Broker);
            let list: &List = replaced.as_ref().unwrap_or(before);
            if list.contains(&old) && !list.contains(&new) && !self.must_go(new) {
                replaced = Some(list.iter().map(|&b| if b == old { new } else { b }).collect());
            }
        }
        replaced
    }

    /// Why the partition must not be reassigned at all, if there is such a reason.
    pub fn skip_reason(
        &self,
        partition: &Partition,
        before: &List,
        is_selected: bool,
    ) -> Option<SkipReason> {
        let topic = self.cluster.topic_of(partition);
        let is_cordoned = |&&broker: &&Broker| {
            self.cluster.brokers[usize::from(broker)].state == BrokerState::Cordoned
                && !self.request.is_leaving(self.id(broker))
        };
        let reasons = [
            (self.request.freezes(topic), SkipReason::Frozen),
            (!is_selected, SkipReason::Filtered),
            (topic.deleting, SkipReason::Deleting),
            (partition.moving.is_some(), SkipReason::Moving),
            (topic.constrained, SkipReason::Constrained),
            (!self.cluster.has_live_copy(partition), SkipReason::NoLiveCopy),
        ];
        let skip_reason =
            reasons.into_iter().find_map(|(applies, skip_reason)| applies.then_some(skip_reason));
        skip_reason.or_else(|| {
            before.iter().find(is_cordoned).map(|&broker| SkipReason::Unusable(self.id(broker)))
        })
    }

    /// The constraints of a partition that is not skipped, with the reason if no allowed broker can
    /// lead it. `replaced` is its list after [`Self::replace`]. With `is_open`, the partition may
    /// change as in a rebalance even under a targeted request.
    pub fn constraints(
        &self,
        partition: &Partition,
        before: &List,
        replaced: Option<&List>,
        rf: usize,
        is_open: bool,
    ) -> Result<(Constraints, Option<SkipReason>), SkipReason> {
        let is_targeted = self.is_targeted && !is_open;
        let must_go = |broker: Broker| self.must_go(broker) || self.is_displaced(partition, broker);
        // Up to Kafka 4.2, a move that adds or drops replicas ends only once all of its target is in
        // sync. A new order takes effect at once, whoever is down.
        let down = before.iter().copied().find(|&broker| self.stays_down(broker));
        if let Some(down) = down
            && (rf != before.len() || before.iter().any(|&broker| must_go(broker)))
        {
            return Err(SkipReason::Unusable(self.id(down)));
        }
        // Keep the preferred leadership of a broker that may only be restarting.
        if self.stays_down(before[0]) && self.demand(partition, before, rf).is_none() {
            return Ok((Constraints::pinned(List::from_slice(before), self.class), None));
        }
        let start = replaced.unwrap_or(before);
        let is_successor = |broker: &Broker| !before.contains(broker);
        let is_down = |broker: &Broker| down.is_some() && self.stays_down(*broker);
        let lags = |broker: &Broker| {
            is_down(broker) || (!is_successor(broker) && partition.is_lagging(self.id(*broker)))
        };
        let mut current: List = start.iter().copied().filter(|&b| !must_go(b)).collect();
        let is_like_for_like = replaced.is_some() && current.len() == rf && start.len() == rf;

        // An in-sync replica is never given up while a lagging one is kept. If there are enough in
        // sync, the RF is being lowered, and the lagging ones simply go.
        let in_sync = current.iter().filter(|broker| !lags(broker)).count();
        let drops_lagging = in_sync < current.len() && in_sync >= rf;
        let may_keep_lagging = in_sync < current.len() && !drops_lagging;
        if drops_lagging {
            current.retain(|broker| !lags(broker));
        } else if may_keep_lagging && before.iter().any(|b| must_go(*b) && !lags(b)) {
            return Err(SkipReason::Lagging);
        }

        // Required replicas go first in `current`, and those that cannot be elected last.
        let keeps_all =
            self.request.leaders_only || down.is_some() || (is_targeted && current.len() <= rf);
        let is_required =
            |b: &Broker| keeps_all || is_successor(b) || (may_keep_lagging && !lags(b));
        let is_unelectable =
            |broker: &Broker| is_down(broker) || (lags(broker) && *broker != start[0]);
        let required = current.iter().filter(|broker| is_required(broker)).count();
        if required > 0 || may_keep_lagging {
            current.sort_by_key(|broker| (!is_required(broker), is_unelectable(broker)));
        }

        // A targeted request copies only to make up the RF.
        let has_copy = || current.iter().copied().filter(|&b| self.receives[usize::from(b)]);
        let new_brokers = self.receivers - has_copy().count();
        let new_leaders = self.leading_receivers - has_copy().filter(|&b| self.leads(b)).count();
        let may_add = required < rf
            && new_brokers > 0
            && !drops_lagging
            && !self.request.leaders_only
            && (!is_targeted || current.len() < rf);
        if self.request.leaders_only && (current.len() != rf || before.len() != rf) {
            return Err(SkipReason::MoreThanReorder);
        } else if required > rf || current.len() + usize::from(may_add) * new_brokers < rf {
            return Err(SkipReason::TooFewBrokers);
        }
        if required == rf {
            current.truncate(rf);
        }

        let electable = || current.iter().copied().filter(|broker| !is_unelectable(broker));
        if !may_add && electable().next().is_none() {
            return Err(SkipReason::LeaderLags);
        }
        let has_leader =
            electable().any(|broker| self.leads(broker)) || (may_add && new_leaders > 0);
        let obstacle = (!has_leader).then(|| match current.iter().any(|&b| self.leads(b)) {
            true => SkipReason::LeaderLags,
            false => SkipReason::NoOtherLeader,
        });
        // `--drop-broker` keeps the other replicas in order, so the first of them leads.
        let is_dropped = |&broker: &Broker| self.request.drop_broker.contains(&self.id(broker));
        let has_dropped_broker = before.iter().any(is_dropped) && current.len() == rf;
        let first = start.iter().copied().find(|broker| !is_dropped(broker));
        let mut constraints = Constraints {
            required: required as u8,
            lagging: (current.len() - electable().count()) as u8,
            rf: rf as u8,
            class: self.class,
            may_add,
            leader_fixed: is_targeted
                && (is_like_for_like || has_dropped_broker)
                && electable().next().is_some_and(|b| Some(b) == first && self.leads(b)),
            leader_rule_waived: !has_leader,
            old_leader: before[0],
            current,
        };
        if constraints.has_fixed_set() {
            constraints.required = constraints.rf;
            // No replica is an allowed leader, so keep the present one.
            if !has_leader && constraints.is_on(start[0]) {
                promote(&mut constraints.current, start[0]);
                constraints.leader_fixed = true;
            }
        }
        Ok((constraints, obstacle))
    }
}
