//! Outcomes of a plan that the operator may not have meant.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    Changes, Subject, disk,
    format::{self, count, number, verb},
    survivors,
};
use crate::{
    model::{
        cluster::{Broker, BrokerId},
        goal::Goal,
        resource::Unit,
        risk::{Risk, RiskKind},
    },
    report::stats::{Audit, Load, Loss},
    text,
};

pub fn find(subject: Subject, before: &Audit, after: &Audit, changes: &Changes) -> Vec<Risk> {
    let narrower = &changes.lost_coverage;
    let lost_coverage = (narrower.count > 0).then(|| {
        RiskKind::LostCoverage.with_message(format!(
            "{} {} rack coverage: {}.{}",
            count(narrower.count, "partition"),
            verb(narrower.count, "loses", "lose"),
            format::names(narrower),
            coverage_causes(subject, after, changes)
        ))
    });
    let lowered = &changes.lowered_rf;
    let lower_rf = (lowered.count > 0).then(|| {
        RiskKind::ReplicationFactorChange.with_message(format!(
            "The replication factor falls for {}: {}.",
            count(lowered.count, "partition"),
            format::names(lowered)
        ))
    });
    let (was, is) = (&before.losses, &after.losses);
    let losses =
        [worse_loss("zone", &was.zones, &is.zones), worse_loss("rack", &was.racks, &is.racks)];
    let overloads = overloads(subject, before, after, true);
    let overloads =
        overloads.into_iter().map(|message| RiskKind::OverloadedBroker.with_message(message));
    let survivor = survivors::overload_after(before, after, true);
    losses
        .into_iter()
        .chain([lost_coverage, lower_rf, survivor])
        .flatten()
        .chain(overloads)
        .collect()
}

/// Overloads that the plan leaves but does not add to. They are no reason to hold it back.
pub fn standing_overloads(subject: Subject, before: &Audit, after: &Audit) -> Vec<String> {
    let survivor = survivors::overload_after(before, after, false).map(|found| found.message);
    overloads(subject, before, after, false).into_iter().chain(survivor).collect()
}

/// A risk only if the worst loss gets worse: one rack's loss may rise to where another's is today.
fn worse_loss(place: &str, before: &[Loss], after: &[Loss]) -> Option<Risk> {
    let min_writable = before.iter().map(|loss| loss.leaves.writable).min()?;
    let max_offline = before.iter().map(|loss| loss.leaves.offline).max()?;
    let harm = |(_, is): &(&Loss, &Loss)| {
        (min_writable - is.leaves.writable).max(is.leaves.offline - max_offline)
    };
    let worse = before.iter().zip(after).filter(|pair| harm(pair) > 0).collect_vec();
    let (was, is) = worse.iter().rev().max_by_key(|pair| harm(pair))?;
    let mut message = format!(
        "Losing {} would leave {} writable and {} offline; today it leaves {} and {}.",
        format::place(place, &is.name),
        count(is.leaves.writable as u64, "partition"),
        number(is.leaves.offline as u64),
        number(was.leaves.writable as u64),
        number(was.leaves.offline as u64),
    );
    if worse.len() > 1 {
        let others = worse.iter().map(|pair| &pair.1.name).filter(|&name| *name != is.name);
        message += &format!(" It gets worse too for {}.", text::list(others));
    }
    Some(RiskKind::RackLoss.with_message(message))
}

/// Brokers with over twice the mean load for their weight, whose load the plan `raised` or did not.
fn overloads(subject: Subject, before: &Audit, after: &Audit, raised: bool) -> Vec<String> {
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
            Goal::Load(resource) if broker.weight == 1.0 => (resource.row().capacity)(broker),
            _ => None,
        };
        let by_capacity = sharing().all(|broker| capacity(broker).is_some());
        let weight =
            |b: &Broker| capacity(b).filter(|_| by_capacity).map_or(b.weight, |c| c as f64);
        let total_weight: f64 = sharing().map(weight).sum();
        let total: f64 = is.iter().map(|load| load.value as f64).sum();
        let over = brokers().zip(&was).filter(|((broker, is), was)| {
            let (load, mean) = (is.value as f64, total * weight(broker) / total_weight);
            load > 2.0 * mean && load - mean >= min_gap(goal) && (is.value > was.value) == raised
        });
        let over = over
            .map(|((b, is), _)| match goal {
                Goal::Load(_) => format!("{} ({})", b.id, format::amount(goal, is.value)),
                _ => format!("{} ({} {})", b.id, number(is.value), format::load_name(goal)),
            })
            .collect_vec();
        let n = over.len() as u64;
        (n > 0).then(|| {
            format!(
                "{} {} {} with over twice the mean {}.",
                verb(n, "Broker", "Brokers"),
                text::list(over),
                if raised { verb(n, "ends up", "end up") } else { verb(n, "stays", "stay") },
                format::load_name(goal),
            )
        })
    };
    Goal::balancing().filter_map(overload).collect()
}

/// Twice next to nothing is still next to nothing.
fn min_gap(goal: Goal) -> f64 {
    let Goal::Load(resource) = goal else { return 1.0 };
    match resource.row().unit {
        Unit::BytesPerSec => 1e6,
        unit if unit.is_rate() => 1e3,
        _ => resource.row().min_tolerance as f64,
    }
}

/// Why the racks that partitions leave cannot keep them, where the brokers there show a cause.
fn coverage_causes(
    Subject { cluster, request, .. }: Subject,
    after: &Audit,
    changes: &Changes,
) -> String {
    let rack = |&id: &BrokerId| cluster.broker(id)?.rack.as_deref();
    let held = disk::held(after);
    let (mut emptied, mut full) = (BTreeSet::new(), BTreeSet::new());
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
                emptied.insert(label);
            } else if staying.into_iter().all(|broker| is_full(broker) == Some(true)) {
                full.insert(label);
            }
        }
    }
    let racks = |labels: BTreeSet<&str>| {
        (!labels.is_empty())
            .then(|| text::list(labels.iter().map(|label| format::place("rack", label))))
    };
    let emptied = racks(emptied).map(|racks| {
        format!(" No running broker stays in {racks}; adding one there would avoid this.")
    });
    let full = racks(full).map(|racks| {
        format!(
            " The brokers in {racks} have no room under the fill limit of {}; add a broker or disk \
             space there, or raise --max-disk-fill.",
            request.fill_limit()
        )
    });
    emptied.into_iter().chain(full).collect()
}
