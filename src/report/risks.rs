//! Outcomes of a plan that the operator may not have meant.

use itertools::Itertools;

use super::{
    Changes, Subject, disk,
    plan_risk::{Overload, PlanRisk},
    stats::{Audit, Load, Loss},
};
use crate::{
    model::{
        cluster::{Broker, BrokerId},
        goal::Goal,
        resource::{Resource, Unit},
        risk::Risk,
        warning::Warning,
    },
    objective::Domain,
};

/// A plan that adds less than this part of a capacity to an overload has not caused it.
const NEGLIGIBLE_RISE: f64 = 0.01;

pub fn find(subject: Subject, before: &Audit, after: &Audit, changes: &Changes) -> Vec<Risk> {
    let (was, is) = (&before.losses, &after.losses);
    let risks = [
        worse_loss(Domain::Zone, &was.zones, &is.zones),
        worse_loss(Domain::Rack, &was.racks, &is.racks),
        lost_coverage(subject, after, changes),
        changes.lowered_rf.clone().if_any().map(PlanRisk::LoweredRf),
        overloaded_survivor(before, after, true),
    ];
    let overloads = overloads(subject, before, after, true);
    risks.into_iter().flatten().chain(overloads).map(Risk::from).collect()
}

/// Warnings for overloads that the plan leaves but does not add to.
pub fn standing_overloads(subject: Subject, before: &Audit, after: &Audit) -> Vec<Warning> {
    let brokers = overloads(subject, before, after, false).into_iter();
    brokers
        .chain(overloaded_survivor(before, after, false))
        .map(|risk| Warning::Other(risk.to_string()))
        .collect()
}

/// The survivor that is furthest past its network capacity, in any loss.
pub fn worst_overload(audit: &Audit) -> Option<Overload> {
    let each = audit.failover.losses().flat_map(|loss| {
        let loads = [(Resource::EGRESS, loss.egress), (Resource::INGRESS, loss.ingress)];
        loads.into_iter().filter_map(move |(resource, busiest)| {
            let (busiest, utilisation) = (busiest?, busiest?.utilisation?);
            let (domain, lost) = (loss.domain, loss.lost.clone());
            Some(Overload { domain, lost, resource, busiest, utilisation })
        })
    });
    let worst = each.reduce(|a, b| if b.utilisation > a.utilisation { b } else { a });
    worst.filter(|worst| worst.utilisation.0 > 1.0)
}

/// `is_raised` selects an overload that the plan adds to, or else one that the plan only leaves.
fn overloaded_survivor(before: &Audit, after: &Audit, is_raised: bool) -> Option<PlanRisk> {
    let is = worst_overload(after)?;
    let has_risen = worst_overload(before)
        .is_none_or(|was| is.utilisation.0 > was.utilisation.0 + NEGLIGIBLE_RISE);
    (has_risen == is_raised).then_some(PlanRisk::OverloadedSurvivor(is))
}

/// A risk only if the worst loss gets worse: one rack's loss may rise to where another's is today.
fn worse_loss(domain: Domain, before: &[Loss], after: &[Loss]) -> Option<PlanRisk> {
    let min_writable = before.iter().map(|loss| loss.leaves.writable).min()?;
    let max_offline = before.iter().map(|loss| loss.leaves.offline).max()?;
    let harm = |(_, is): &(&Loss, &Loss)| {
        (min_writable - is.leaves.writable).max(is.leaves.offline - max_offline)
    };
    let worse = before.iter().zip(after).filter(|pair| harm(pair) > 0).collect_vec();
    let &(was, is) = worse.iter().rev().max_by_key(|pair| harm(pair))?;
    let others = worse.iter().map(|pair| pair.1.name.clone()).filter(|name| *name != is.name);
    let (before, after) = (was.leaves, is.clone());
    Some(PlanRisk::WorseRackLoss { domain, before, after, others: others.collect() })
}

/// Brokers with over twice the mean load for their weight. `is_raised` is as for survivors.
fn overloads(subject: Subject, before: &Audit, after: &Audit, is_raised: bool) -> Vec<PlanRisk> {
    let overload = |goal| {
        let loads = |audit: &Audit| {
            audit.balance.brokers.iter().map(|b| b.load(goal)).collect::<Option<Vec<_>>>()
        };
        let (was, is) = (loads(before)?, loads(after)?);
        let brokers = || subject.cluster.brokers.iter().zip(&is);
        let shares = |load: &Load| load.fair_share > 0.0 || load.value > 0;
        let sharing = || brokers().filter(|(_, load)| shares(load)).map(|(broker, _)| broker);
        // As for fair shares, capacities stand in for weights unless the operator gave any.
        let capacity = |broker: &Broker| match goal {
            Goal::Load(resource) if broker.weight == 1.0 => resource.row().broker_size(broker),
            _ => None,
        };
        let by_capacity = sharing().all(|broker| capacity(broker).is_some());
        let weight =
            |b: &Broker| capacity(b).filter(|_| by_capacity).map_or(b.weight, |c| c as f64);
        let total_weight: f64 = sharing().map(weight).sum();
        let total: f64 = is.iter().map(|load| load.value as f64).sum();
        let over = brokers().zip(&was).filter(|((broker, is), was)| {
            let (load, mean) = (is.value as f64, total * weight(broker) / total_weight);
            let has_risen = is.value > was.value;
            load > 2.0 * mean && load - mean >= min_gap(goal) && has_risen == is_raised
        });
        let loads = over.map(|((broker, is), _)| (broker.id, is.value)).collect_vec();
        let is_weighted = !sharing().map(weight).all_equal();
        (!loads.is_empty()).then_some(PlanRisk::OverloadedBrokers {
            goal,
            loads,
            is_raised,
            is_weighted,
        })
    };
    Goal::balancing().filter_map(overload).collect()
}

/// The least excess that counts, so that a nearly idle cluster has no overloads.
fn min_gap(goal: Goal) -> f64 {
    let Goal::Load(resource) = goal else { return 1.0 };
    match resource.row().unit {
        Unit::BytesPerSec => 1e6,
        unit if unit.is_rate() => 1e3,
        _ => resource.row().min_tolerance as f64,
    }
}

/// Also finds the racks that cannot keep their replicas, because they are emptied or full.
fn lost_coverage(subject: Subject, after: &Audit, changes: &Changes) -> Option<PlanRisk> {
    let Subject { cluster, request, .. } = subject;
    let all = changes.lost_coverage.clone().if_any()?;
    let rack = |&id: &BrokerId| cluster.broker(id)?.rack.as_deref();
    let held = disk::held(after);
    let (mut emptied, mut full) = (Vec::new(), Vec::new());
    for change in changes.listed.iter().filter(|change| change.after.len() == change.before.len()) {
        let is_left = |&label: &&str| !change.after.iter().any(|id| rack(id) == Some(label));
        for label in change.dropped().filter_map(rack).filter(is_left) {
            let staying = cluster.brokers.iter().enumerate().filter(|(_, broker)| {
                broker.rack.as_deref() == Some(label)
                    && broker.state.is_up()
                    && !request.is_leaving(broker.id)
            });
            let is_full = |(at, broker): (usize, &Broker)| {
                Some(held.as_ref()?[at] + change.size_bytes?.0 > request.disk_limit(broker)?)
            };
            if staying.clone().next().is_none() {
                emptied.push(label);
            } else if staying.into_iter().all(|broker| is_full(broker) == Some(true)) {
                full.push(label);
            }
        }
    }
    let [emptied, full] =
        [emptied, full].map(|racks| racks.into_iter().sorted().dedup().map(String::from).collect());
    Some(PlanRisk::LostCoverage { all, emptied, full, limit: request.fill_limit() })
}
