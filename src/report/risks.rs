//! Outcomes of a plan that the operator may not have meant.

use itertools::Itertools;

use super::{
    Changes, Finding, Subject,
    finding::Kind,
    say::{self, count, number, verb},
};
use crate::{
    model::goal::Goal,
    report::stats::{Audit, Loss},
    text,
};

/// Twice next to nothing is still next to nothing.
const MIN_BYTES_GAP: f64 = (1u64 << 30) as f64;
const MIN_RATE_GAP: f64 = 1e6;

pub fn find(subject: Subject, before: &Audit, after: &Audit, changes: &Changes) -> Vec<Finding> {
    let narrower = &changes.lost_coverage;
    let lost_coverage = (narrower.count > 0).then(|| {
        Kind::LostCoverage.saying(format!(
            "{} {} rack coverage: {}.",
            count(narrower.count, "partition"),
            verb(narrower.count, "loses", "lose"),
            say::names(narrower)
        ))
    });
    let lowered = &changes.lowered_rf;
    let lower_rf = (lowered.count > 0).then(|| {
        Kind::ReplicationFactorChange.saying(format!(
            "The replication factor falls for {}: {}.",
            count(lowered.count, "partition"),
            say::names(lowered)
        ))
    });
    let (was, is) = (&before.losses, &after.losses);
    let losses =
        [worse_loss("zone", &was.zones, &is.zones), worse_loss("rack", &was.racks, &is.racks)];
    let overloads = overloads(subject, before, after, true);
    let overloads = overloads.into_iter().map(|message| Kind::OverloadedBroker.saying(message));
    losses.into_iter().chain([lost_coverage, lower_rf]).flatten().chain(overloads).collect()
}

/// Overloads that the plan leaves but does not add to. They are no reason to hold it back.
pub fn standing_overloads(subject: Subject, before: &Audit, after: &Audit) -> Vec<String> {
    overloads(subject, before, after, false)
}

fn worse_loss(place: &str, before: &[Loss], after: &[Loss]) -> Option<Finding> {
    let harm = |(was, is): &(&Loss, &Loss)| {
        (was.leaves.writable - is.leaves.writable).max(is.leaves.offline - was.leaves.offline)
    };
    let worse = before.iter().zip(after).filter(|pair| harm(pair) > 0).collect_vec();
    let (was, is) = worse.iter().rev().max_by_key(|pair| harm(pair))?;
    let mut message = format!(
        "Losing {} would leave {} writable and {} offline; today it leaves {} and {}.",
        say::place(place, &is.name),
        count(is.leaves.writable as u64, "partition"),
        number(is.leaves.offline as u64),
        number(was.leaves.writable as u64),
        number(was.leaves.offline as u64),
    );
    if worse.len() > 1 {
        let others = worse.iter().map(|pair| &pair.1.name).filter(|&name| *name != is.name);
        message += &format!(" It gets worse too for {}.", text::list(others));
    }
    Some(Kind::RackLoss.saying(message))
}

/// Brokers with over twice the mean load for their weight, whose load the plan `raised` or did not.
fn overloads(subject: Subject, before: &Audit, after: &Audit, raised: bool) -> Vec<String> {
    let measures = [
        (Goal::Leaders, "leaders", 1.0),
        (Goal::Replicas, "replicas", 1.0),
        (Goal::DISK, "disk use", MIN_BYTES_GAP),
        (Goal::TRAFFIC, "leader traffic", MIN_RATE_GAP),
    ];
    let overload = |(goal, what, least_gap): (Goal, &str, f64)| {
        let loads = |audit: &Audit| {
            audit.balance.brokers.iter().map(|b| b.load(goal)).collect::<Option<Vec<_>>>()
        };
        let (was, is) = (loads(before)?, loads(after)?);
        let brokers = || subject.cluster.brokers.iter().zip(&is);
        let sharing = brokers().filter(|(_, load)| load.fair_share > 0.0 || load.value > 0);
        let weight: f64 = sharing.map(|(broker, _)| broker.weight).sum();
        let total: f64 = is.iter().map(|load| load.value as f64).sum();
        let over = brokers().zip(&was).filter(|((broker, is), was)| {
            let (load, mean) = (is.value as f64, total * broker.weight / weight);
            load > 2.0 * mean && load - mean >= least_gap && (is.value > was.value) == raised
        });
        let over = over
            .map(|((b, is), _)| format!("{} ({})", b.id, say::amount(goal, is.value)))
            .collect_vec();
        let n = over.len() as u64;
        (n > 0).then(|| {
            format!(
                "{} {} {} with over twice the mean {what}.",
                verb(n, "Broker", "Brokers"),
                text::list(over),
                if raised { verb(n, "ends up", "end up") } else { verb(n, "stays", "stay") },
            )
        })
    };
    measures.into_iter().filter_map(overload).collect()
}
