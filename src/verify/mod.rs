//! Checks a finished plan against the cluster and the request, sharing no logic with the optimiser.
//!
//! It works from broker ids and whole numbers, restates each rule from what the operator was
//! promised, and measures every goal again. It runs in release builds, before anything is written.

pub mod batches;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, fmt};

use crate::{
    model::{
        cluster::{Broker, BrokerId, BrokerPositions, BrokerState, Cluster, Partition},
        goal::Goal,
        request::Request,
    },
    parallel::both,
    plan::Plan,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// A partition, broker or goal.
    pub subject: String,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    MalformedList,
    ChangeListIsWrong,
    PinnedPartitionChanged,
    NamesUnusableBroker,
    CopiesToBarredBroker,
    WrongReplicationFactor,
    FollowersReordered,
    DropsInSyncKeepsLagging,
    NeedlessChange,
    NeedlessCopy,
    ReplacementMisplaced,
    RequestSilentlyUnmet,
    OverBudget,
    OverfillsDisk,
    WrongValue,
    BoundAboveValue,
    WorseThanDoingNothing,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.subject, self.rule)
    }
}

struct Verifier<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    positions: BrokerPositions,
    is_targeted: bool,
    /// By broker position.
    leaving: Vec<bool>,
    demoted: Vec<bool>,
    barred: Vec<bool>,
}

pub fn verify(cluster: &Cluster, request: &Request, plan: &Plan) -> Vec<Violation> {
    let violation = |subject: String, rule| Violation { subject, rule };
    let known: rustc_hash::FxHashSet<BrokerId> =
        cluster.brokers.iter().map(|broker| broker.id).collect();
    let is_sound = |list: &[BrokerId]| {
        !list.is_empty()
            && list.iter().enumerate().all(|(i, id)| known.contains(id) && !list[..i].contains(id))
    };
    if let Some(index) = (0..cluster.partitions.len())
        .find(|&index| !plan.after.get(index).is_some_and(|list| is_sound(list)))
    {
        return vec![violation(cluster.partition_name(index), Rule::MalformedList)];
    }
    let verifier = Verifier::new(cluster, request);
    let measure = || (plan.objective.score(cluster, &plan.after), verifier.check_totals(plan));
    let ((mut violations, is_forced), (scores, totals)) =
        both(|| verifier.check_lists(plan), measure);
    violations.extend(totals);
    for goal in &plan.goals {
        if goal.value != scores[goal.name] || goal.proven != (goal.value == goal.bound) {
            violations.push(violation(goal.name.to_string(), Rule::WrongValue));
        } else if goal.bound > goal.value {
            violations.push(violation(goal.name.to_string(), Rule::BoundAboveValue));
        }
    }
    if let Some(first) = plan
        .goals
        .iter()
        .find(|goal| goal.value != goal.before)
        .filter(|goal| goal.value > goal.before && !is_forced)
    {
        violations.push(violation(Goal::to_string(&first.name), Rule::WorseThanDoingNothing));
    }
    violations
}

impl<'a> Verifier<'a> {
    fn new(cluster: &'a Cluster, request: &'a Request) -> Self {
        let each = |test: &dyn Fn(&Broker) -> bool| cluster.brokers.iter().map(test).collect();
        let is_left_out = |id| {
            request.exclude_broker.contains(&id)
                || !(request.only_to.is_empty() || request.only_to.contains(&id))
        };
        Self {
            cluster,
            request,
            positions: cluster.broker_positions(),
            is_targeted: request.is_targeted(),
            leaving: each(&|broker| request.is_leaving(broker.id)),
            demoted: each(&|broker| request.demotes(broker)),
            barred: each(&|broker| is_left_out(broker.id) || broker.has_failed_log_dir()),
        }
    }

    fn is_leaving(&self, id: BrokerId) -> bool {
        self.leaving[self.positions.of(id)]
    }

    fn meets_request(&self, list: &[BrokerId], rf: usize) -> bool {
        list.len() == rf
            && !self.demoted[self.positions.of(list[0])]
            && !list.iter().any(|&id| self.is_leaving(id))
    }

    /// What the lists break, and whether the request forces any of them to change.
    fn check_lists(&self, plan: &Plan) -> (Vec<Violation>, bool) {
        let (cluster, request) = (self.cluster, self.request);
        let selected: Vec<bool> =
            cluster.topics.iter().map(|topic| request.selects(&topic.name)).collect();
        let excused: BTreeSet<&String> =
            plan.unmet.iter().flat_map(|unmet| &unmet.partitions).collect();
        let mut listed = plan.changes.iter().map(|change| change.partition).peekable();
        let mut violations = Vec::new();
        let mut is_forced = false;
        for (index, (partition, after)) in cluster.partitions.iter().zip(&plan.after).enumerate() {
            let (before, is_selected) = (partition.target(), selected[partition.topic as usize]);
            let rf = request
                .replication_factor
                .filter(|_| is_selected)
                .map_or(before.len(), usize::from);
            let must_change = !self.meets_request(&before, rf);
            is_forced |= must_change;
            let broken = if listed.next_if_eq(&index).is_some() != (before != *after) {
                Some(Rule::ChangeListIsWrong)
            } else if !self.meets_request(after, rf)
                && !excused.contains(&cluster.partition_name(index))
            {
                Some(Rule::RequestSilentlyUnmet)
            } else if before == *after {
                None
            } else if !is_selected {
                Some(Rule::PinnedPartitionChanged)
            } else if self.is_targeted && !must_change {
                Some(Rule::NeedlessChange)
            } else {
                self.check_change(partition, after, rf)
            };
            violations.extend(
                broken.map(|rule| Violation { subject: cluster.partition_name(index), rule }),
            );
        }
        (violations, is_forced)
    }

    /// The first rule that a changed list breaks.
    fn check_change(&self, partition: &Partition, after: &[BrokerId], rf: usize) -> Option<Rule> {
        let (before, topic) = (&partition.replicas, self.cluster.topic_of(partition));
        let state = |id: &BrokerId| self.cluster.brokers[self.positions.of(*id)].state;
        let has_source =
            partition.leader != Some(None) && before.iter().any(|id| state(id).is_up());
        let names_unusable = |list: &[BrokerId]| {
            list.iter().any(|id| state(id) != BrokerState::Live && !self.is_leaving(*id))
        };
        let added = || after.iter().filter(|id| !before.contains(id));
        let dropped_by_choice =
            || before.iter().filter(|&&id| !after.contains(&id) && !self.is_leaving(id));
        let kept_followers = || after[1..].iter().filter(|id| before.contains(id));
        let successors =
            || self.request.replace_broker.iter().filter(|pair| before.contains(&pair.broker));
        let is_successor = |id: &BrokerId| successors().any(|pair| pair.value == *id);
        let is_like_for_like = self.is_targeted
            && rf == before.len()
            && !self.demoted.contains(&true)
            && before.iter().filter(|&&id| self.is_leaving(id)).count()
                == added().filter(|id| is_successor(id)).count();
        let keeps_places = || {
            before.iter().zip(after).all(|(old, new)| {
                old == new || successors().any(|pair| (pair.broker, pair.value) == (*old, *new))
            })
        };

        if partition.moving.is_some()
            || topic.constrained
            || topic.deleting
            || !has_source
            || names_unusable(before)
        {
            Some(Rule::PinnedPartitionChanged)
        } else if names_unusable(after) || after.iter().any(|&id| self.is_leaving(id)) {
            Some(Rule::NamesUnusableBroker)
        } else if after.len() != rf {
            Some(Rule::WrongReplicationFactor)
        } else if added().any(|&id| self.request.leaders_only || self.barred[self.positions.of(id)])
        {
            Some(Rule::CopiesToBarredBroker)
        } else if !kept_followers().eq(before.iter().filter(|id| after[1..].contains(id))) {
            Some(Rule::FollowersReordered)
        } else if before.iter().any(|id| !after.contains(id) && !partition.is_lagging(*id))
            && after.iter().any(|&id| before.contains(&id) && partition.is_lagging(id))
        {
            Some(Rule::DropsInSyncKeepsLagging)
        } else if self.is_targeted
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

    fn check_totals(&self, plan: &Plan) -> Vec<Violation> {
        let (cluster, request) = (self.cluster, self.request);
        let sizes = cluster.sizes();
        let size = |index: usize| sizes.as_ref().map_or(0, |sizes| sizes[index]);
        // By broker: bytes held before, held after, and received.
        let mut disks = vec![[0; 3]; cluster.brokers.len()];
        let mut copies = 0;
        for (index, (partition, after)) in cluster.partitions.iter().zip(&plan.after).enumerate() {
            let before = partition.target();
            copies += after.iter().filter(|id| !before.contains(id)).count() as u64;
            if sizes.is_some() {
                before.iter().for_each(|&id| disks[self.positions.of(id)][0] += size(index));
                for id in after {
                    disks[self.positions.of(*id)][1] += size(index);
                    disks[self.positions.of(*id)][2] +=
                        if before.contains(id) { 0 } else { size(index) };
                }
            }
        }
        let copied: u64 = disks.iter().map(|disk| disk[2]).sum();
        let is_over = request.max_moves.is_some_and(|most| copies > most)
            || request.max_bytes.is_some_and(|most| copied > most.0);
        let overfilled =
            cluster.brokers.iter().zip(disks).filter(|(broker, [before, after, received])| {
                *received > 0
                    && request.disk_limit(broker).is_some_and(|limit| *before.max(after) > limit)
            });
        let overfilled = overfilled.map(|(broker, _)| Violation {
            subject: format!("broker {}", broker.id),
            rule: Rule::OverfillsDisk,
        });
        overfilled
            .chain(
                is_over.then(|| Violation { subject: "the plan".into(), rule: Rule::OverBudget }),
            )
            .collect()
    }
}
