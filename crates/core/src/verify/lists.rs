//! Checks a plan's lists and figures against the cluster and the request.
//!
//! The check works from broker ids and integers, restates each rule from what the operator was
//! promised, and measures every goal again.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;

use super::{Rule, Violation, policy, repair};
use crate::{
    model::{
        cluster::{Broker, BrokerId, BrokerPositions, BrokerState, Cluster, Partition},
        goal::Goal,
        request::Request,
    },
    plan::Plan,
};

struct Verifier<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    plan: &'a Plan,
    positions: BrokerPositions,
    is_targeted: bool,
    repairable: repair::Faults<'a>,
    /// By topic: whether the request's filters select it.
    selected: Vec<bool>,
    /// The partitions that the plan reports as unmet.
    reported: BTreeSet<&'a String>,
    /// By broker position.
    leaving: Vec<bool>,
    replaces_lost: Vec<bool>,
    demoted: Vec<bool>,
    barred: Vec<bool>,
    /// By topic, then broker position.
    pools: Vec<Option<Arc<[Allowed]>>>,
}

/// What a topic's pool lets one broker do.
struct Allowed {
    holds: bool,
    leads: bool,
}

pub fn plan(cluster: &Cluster, request: &Request, plan: &Plan) -> Vec<Violation> {
    if let Some(index) = first_malformed_list(cluster, plan) {
        return vec![Violation {
            subject: cluster.partition_name(index),
            rule: Rule::MalformedList,
        }];
    }
    let verifier = Verifier::new(cluster, request, plan);
    let mut violations = verifier.check_lists();
    violations.extend(verifier.check_totals());
    if let Some(policy) = &request.policy {
        violations.extend(policy::check(cluster, policy, plan));
    }
    violations.extend(verifier.check_goals());
    violations
}

/// The first partition whose list is missing or empty, or names a broker that is unknown or repeated.
fn first_malformed_list(cluster: &Cluster, plan: &Plan) -> Option<usize> {
    let known: rustc_hash::FxHashSet<BrokerId> =
        cluster.brokers.iter().map(|broker| broker.id).collect();
    let is_sound = |list: &[BrokerId]| {
        !list.is_empty()
            && list.iter().enumerate().all(|(i, id)| known.contains(id) && !list[..i].contains(id))
    };
    (0..cluster.partitions.len())
        .find(|&index| !plan.after.get(index).is_some_and(|list| is_sound(list)))
}

impl<'a> Verifier<'a> {
    fn new(cluster: &'a Cluster, request: &'a Request, plan: &'a Plan) -> Self {
        let each = |test: &dyn Fn(&Broker) -> bool| cluster.brokers.iter().map(test).collect();
        let is_left_out = |id| {
            request.exclude_broker.contains(&id)
                || plan.restrictions.closed.contains(&id)
                || !(request.only_to.is_empty() || request.only_to.contains(&id))
        };
        let mut tables = rustc_hash::FxHashMap::default();
        let pools = cluster.topics.iter().map(|topic| {
            let pool = topic.pool.as_ref()?;
            let roles = |b: &Broker| Allowed {
                holds: pool.holders.contains(&b.id),
                leads: pool.leaders.contains(&b.id),
            };
            let table = || cluster.brokers.iter().map(roles).collect();
            Some(Arc::clone(tables.entry(Arc::as_ptr(pool)).or_insert_with(table)))
        });
        Self {
            pools: pools.collect(),
            cluster,
            request,
            plan,
            repairable: repair::Faults::new(cluster, request, &plan.objective),
            selected: cluster.topics.iter().map(|topic| request.selects(topic)).collect(),
            reported: plan.unmet.iter().flat_map(|unmet| &unmet.partitions).collect(),
            positions: cluster.broker_positions(),
            replaces_lost: each(&|broker| request.replaces_lost(broker)),
            is_targeted: request.is_targeted(),
            leaving: each(&|broker| request.is_leaving(broker.id)),
            demoted: each(&|broker| request.demotes(broker)),
            barred: each(&|broker| {
                is_left_out(broker.id)
                    || broker.has_failed_log_dir()
                    || cluster.has_missed_disks_of(broker)
            }),
        }
    }

    /// Whether doing nothing would leave the request unmet.
    fn request_forces_change(&self) -> bool {
        let must_change = |partition: &Partition| {
            !self.meets_request(partition, &partition.target(), self.wanted_rf(partition))
        };
        self.cluster.partitions.iter().any(must_change) || self.starts_above_cap()
    }

    fn starts_above_cap(&self) -> bool {
        self.request.replica_cap().is_some_and(|cap| {
            let counts = self.cluster.assignment().into_iter().flatten().counts();
            counts.into_values().any(|count| count > cap as usize)
        })
    }

    fn is_leaving(&self, id: BrokerId) -> bool {
        self.leaving[self.positions.of(id)]
    }

    fn must_go(&self, partition: &Partition, id: BrokerId) -> bool {
        let (pool, at) = (&self.pools[partition.topic as usize], self.positions.of(id));
        self.leaving[at]
            || pool.as_ref().is_some_and(|pool| !pool[at].holds)
            || (self.replaces_lost[at] && partition.is_lost(id))
            || self.plan.restrictions.evicts(partition, id)
    }

    fn may_lead(&self, partition: &Partition, id: BrokerId) -> bool {
        let (pool, at) = (&self.pools[partition.topic as usize], self.positions.of(id));
        !self.demoted[at] && pool.as_ref().is_none_or(|pool| pool[at].leads)
    }

    fn state(&self, id: BrokerId) -> BrokerState {
        self.cluster.brokers[self.positions.of(id)].state
    }

    fn keeps_cordoned(&self, list: &[BrokerId]) -> bool {
        list.iter().any(|&id| self.state(id) == BrokerState::Cordoned && !self.is_leaving(id))
    }

    fn keeps_down(&self, list: &[BrokerId]) -> bool {
        list.iter().any(|&id| !self.state(id).is_up() && !self.is_leaving(id))
    }

    fn is_out_of_sync(&self, partition: &Partition, id: BrokerId) -> bool {
        partition.is_lagging(id) || !self.state(id).is_up()
    }

    fn meets_request(&self, partition: &Partition, list: &[BrokerId], rf: usize) -> bool {
        // No election can take a partition off a demoted broker while its first replica is down.
        let is_led_by_demoted = || {
            let running = partition.replicas.iter().copied().find(|&id| self.state(id).is_up());
            partition
                .leader
                .unwrap_or(running)
                .is_some_and(|id| self.demoted[self.positions.of(id)])
        };
        list.len() == rf
            && self.may_lead(partition, list[0])
            && !list.iter().any(|&id| self.must_go(partition, id))
            && (self.state(list[0]).is_up() || !is_led_by_demoted())
    }

    /// Whether the partition must not be reassigned at all.
    fn is_pinned(&self, partition: &Partition) -> bool {
        let topic = self.cluster.topic_of(partition);
        let has_source = partition.leader != Some(None)
            && partition
                .replicas
                .iter()
                .any(|&id| self.state(id).is_up() && !partition.is_lost(id));
        partition.moving.is_some()
            || topic.constrained
            || topic.deleting
            || !has_source
            || self.keeps_cordoned(&partition.replicas)
    }

    /// Whether the plan has a valid reason to leave the request unmet for this partition.
    fn has_obstacle(&self, partition: &Partition, rf: usize) -> bool {
        let (request, before) = (self.request, &partition.replicas);
        if self.keeps_down(before) && !self.is_pinned(partition) {
            let could_lead = |&id: &BrokerId| {
                self.may_lead(partition, id) && !self.is_out_of_sync(partition, id)
            };
            return before.len() != rf
                || before.iter().any(|&id| self.must_go(partition, id))
                || !before.iter().any(could_lead);
        }
        let usable =
            |id: &BrokerId| self.state(*id) == BrokerState::Live && !self.must_go(partition, *id);
        let kept: Vec<BrokerId> = before.iter().copied().filter(usable).collect();
        let is_successor = |id: BrokerId| {
            request.replace_broker.iter().any(|p| p.value == id && before.contains(&p.broker))
        };
        let may_copy = !request.leaders_only && (!self.is_targeted || kept.len() < rf);
        // Only the optimiser knows whether a disk has room, so a broker that may be full is left out.
        let may_receive = |broker: &&Broker| {
            may_copy
                && usable(&broker.id)
                && !before.contains(&broker.id)
                && !self.barred[self.positions.of(broker.id)]
                && !(self.is_targeted && broker.capacity_bytes.is_some())
        };
        let new = || self.cluster.brokers.iter().filter(may_receive).map(|broker| broker.id);
        self.is_pinned(partition)
            || (request.leaders_only && before.len() != rf)
            || before.iter().any(|&id| partition.is_lagging(id) && !self.must_go(partition, id))
            || kept.len() + new().count() < rf
            || new().any(is_successor)
            || !kept.iter().copied().chain(new()).any(|id| self.may_lead(partition, id))
    }

    /// The pairs of `list` that share a rack, with a weight for those that share a zone.
    fn rack_violations(&self, list: &[BrokerId]) -> i64 {
        let topology = &self.plan.objective.topology;
        let rack = |id: &BrokerId| topology.rack_of[self.positions.of(*id)];
        let cost = |[a, b]: [usize; 2]| {
            i64::from(a == b)
                + i64::from(topology.zone_of[a] == topology.zone_of[b]) * topology.zone_pair_cost
        };
        list.iter().map(rack).array_combinations().map(cost).sum()
    }

    fn wanted_rf(&self, partition: &Partition) -> usize {
        let (request, topic) = (self.request, self.cluster.topic_of(partition));
        // A coordinator topic's RF changes only if `--topics` names the topic.
        let is_named = !topic.is_coordinator() || request.topics.is_some();
        let is_selected = self.selected[partition.topic as usize];
        let asked = request.replication_factor.filter(|_| is_selected && is_named);
        match asked.or(topic.replication_factor) {
            Some(rf) => usize::from(rf),
            None => {
                partition.target().iter().filter(|id| !request.drop_broker.contains(id)).count()
            }
        }
    }

    fn check_lists(&self) -> Vec<Violation> {
        let mut listed = self.plan.changes.iter().map(|change| change.partition).peekable();
        let mut violations = Vec::new();
        for index in 0..self.cluster.partitions.len() {
            let is_listed = listed.next_if_eq(&index).is_some();
            if let Some(rule) = self.check_partition(index, is_listed) {
                violations.push(Violation { subject: self.cluster.partition_name(index), rule });
            }
        }
        violations
    }

    /// The first rule that a partition breaks. `is_listed` says whether the plan lists it as changed.
    fn check_partition(&self, index: usize, is_listed: bool) -> Option<Rule> {
        let partition = &self.cluster.partitions[index];
        let (before, after) = (&*partition.target(), &self.plan.after[index][..]);
        let is_selected = self.selected[partition.topic as usize];
        let rf = self.wanted_rf(partition);

        if is_listed != (before != after) {
            return Some(Rule::ChangeListIsWrong);
        }
        if !self.meets_request(partition, after, rf) {
            if !self.reported.contains(&self.cluster.partition_name(index)) {
                return Some(Rule::RequestSilentlyUnmet);
            }
            if is_selected && !self.has_obstacle(partition, rf) {
                return Some(Rule::UnmetWithoutCause);
            }
        }
        if before == after {
            return None;
        }
        if !is_selected {
            return Some(Rule::PinnedPartitionChanged);
        }
        let is_targeted =
            self.is_targeted && !self.repairable.affect(partition, self.rack_violations(before));
        if is_targeted && self.meets_request(partition, before, rf) {
            return Some(Rule::NeedlessChange);
        }
        self.check_change(partition, after, rf, is_targeted)
            .or_else(|| self.check_order(partition, after))
            .or_else(|| self.check_coverage(partition, after, rf))
    }

    /// Without `racks` among the goals, only a forced change may worsen a partition's rack spread.
    fn check_coverage(&self, partition: &Partition, after: &[BrokerId], rf: usize) -> Option<Rule> {
        if self.plan.objective.goals.contains(&Goal::Racks) {
            return None;
        }
        let before = partition.target();
        let is_forced = before.len() != rf || before.iter().any(|&id| self.must_go(partition, id));
        let is_worse = self.rack_violations(after) > self.rack_violations(&before);
        (is_worse && !is_forced).then_some(Rule::LosesCoverage)
    }

    /// The first rule that a changed list breaks.
    fn check_change(
        &self,
        partition: &Partition,
        after: &[BrokerId],
        rf: usize,
        is_targeted: bool,
    ) -> Option<Rule> {
        let before = &partition.replicas;
        let added = || after.iter().filter(|id| !before.contains(id));
        let dropped_by_choice =
            || before.iter().filter(|&&id| !after.contains(&id) && !self.must_go(partition, id));
        let successors = || {
            self.request.replace_broker.iter().filter(|pair| {
                before.contains(&pair.broker) && !self.must_go(partition, pair.value)
            })
        };
        let is_successor = |id: &BrokerId| successors().any(|pair| pair.value == *id);
        let is_like_for_like = is_targeted
            && rf == before.len()
            && after.iter().chain(before).all(|&id| self.may_lead(partition, id))
            && before.iter().filter(|&&id| self.must_go(partition, id)).count()
                == added().filter(|id| is_successor(id)).count();
        let keeps_places = || {
            before.iter().zip(after).all(|(old, new)| {
                old == new || successors().any(|pair| (pair.broker, pair.value) == (*old, *new))
            })
        };

        let only_reorders = after.len() == before.len() && added().next().is_none();

        if self.is_pinned(partition) || (self.keeps_down(before) && !only_reorders) {
            Some(Rule::PinnedPartitionChanged)
        } else if added().any(|&id| self.state(id) != BrokerState::Live)
            || after.iter().any(|&id| self.must_go(partition, id))
        {
            Some(Rule::NamesUnusableBroker)
        } else if after.len() != rf {
            Some(Rule::WrongReplicationFactor)
        } else if added().any(|&id| self.request.leaders_only || self.barred[self.positions.of(id)])
        {
            Some(Rule::CopiesToBarredBroker)
        } else if before.iter().any(|id| !after.contains(id) && !partition.is_lagging(*id))
            && after.iter().any(|&id| before.contains(&id) && partition.is_lagging(id))
        {
            Some(Rule::DropsInSyncKeepsLagging)
        } else if after[0] != before[0]
            && before.contains(&after[0])
            && self.is_out_of_sync(partition, after[0])
        {
            Some(Rule::LaggingLeader)
        } else if is_targeted
            && dropped_by_choice().next().is_some()
            && added().any(|id| !is_successor(id))
        {
            Some(Rule::NeedlessCopy)
        } else if successors()
            .any(|pair| !before.contains(&pair.value) && !after.contains(&pair.value))
            || (is_like_for_like && !keeps_places())
        {
            Some(Rule::ReplacementMisplaced)
        } else {
            None
        }
    }

    /// Followers keep their order, except that `failover` may move one up to second place, and that
    /// a demoted broker may go last.
    fn check_order(&self, partition: &Partition, after: &[BrokerId]) -> Option<Rule> {
        let (before, goals) = (&partition.replicas, &self.request.goals);
        let keep_order = |followers: &[BrokerId]| {
            let counts = |id: &&BrokerId| !self.demoted[self.positions.of(**id)];
            let kept = followers.iter().filter(|id| before.contains(id)).filter(counts);
            kept.eq(before.iter().filter(|id| followers.contains(id)).filter(counts))
        };
        let changes_anyway = after[0] != before[0]
            || after.len() != before.len()
            || after.iter().any(|id| !before.contains(id));
        let may_choose_next_leader = goals.contains(&Goal::Failover)
            || (goals.is_empty() && !self.is_targeted && changes_anyway);
        let is_allowed = keep_order(&after[1..])
            || (may_choose_next_leader
                && !(before.contains(&after[1]) && self.is_out_of_sync(partition, after[1]))
                && keep_order(&after[2..]));
        (!is_allowed).then_some(Rule::FollowersReordered)
    }

    /// Checks the budget, and each broker's fill limit.
    fn check_totals(&self) -> Vec<Violation> {
        let Self { cluster, request, plan, .. } = *self;
        let sizes = cluster.sizes().unwrap_or_default();
        // By broker: bytes held before, and after.
        let mut disks = vec![[0; 2]; cluster.brokers.len()];
        let (mut copies, mut copied) = (0, 0);
        for (index, (partition, after)) in cluster.partitions.iter().zip(&plan.after).enumerate() {
            let before = partition.target();
            let added = after.iter().filter(|id| !before.contains(id)).count() as u64;
            copies += added;
            let Some(&size) = sizes.get(index) else { continue };
            copied += added * size.min(partition.unuploaded_bytes.unwrap_or(size));
            for (when, list) in [&*before, after].into_iter().enumerate() {
                for &id in list {
                    disks[self.positions.of(id)][when] += partition.size_on(id).unwrap_or(size);
                }
            }
        }
        let mut violations = Vec::new();
        for (broker, [before, after]) in cluster.brokers.iter().zip(disks) {
            if request.disk_limit(broker).is_some_and(|limit| after > limit.max(before)) {
                let subject = format!("broker {}", broker.id);
                violations.push(Violation { subject, rule: Rule::OverfillsDisk });
            }
        }
        if request.max_moves.is_some_and(|most| copies > most)
            || request.max_bytes.is_some_and(|most| copied > most.0)
        {
            violations.push(Violation { subject: "the plan".into(), rule: Rule::OverBudget });
        }
        violations
    }

    /// Measures every goal again, and checks what the plan claims of each.
    fn check_goals(&self) -> Vec<Violation> {
        let scores = self.plan.objective.score(self.cluster, &self.plan.after);
        let violation = |goal: Goal, rule| Violation { subject: goal.to_string(), rule };
        let mut violations = Vec::new();
        for goal in &self.plan.goals {
            if goal.value != scores[goal.name] || goal.proven != (goal.value == goal.bound) {
                violations.push(violation(goal.name, Rule::WrongValue));
            } else if goal.bound > goal.value {
                violations.push(violation(goal.name, Rule::BoundAboveValue));
            }
        }
        if let Some(first) = self.plan.goals.iter().find(|goal| goal.value != goal.before)
            && first.value > first.before
            && !self.request_forces_change()
        {
            violations.push(violation(first.name, Rule::WorseThanDoingNothing));
        }
        violations
    }
}
