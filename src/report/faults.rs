//! The findings of `check`: what is wrong with the cluster as it is.

use itertools::Itertools;

use super::{
    Finding, Subject, disk,
    finding::Kind,
    say::{self, amount, capital, count, number, verb},
};
use crate::{
    model::{
        cluster::{Broker, Cluster, Partition},
        goal::Goal,
    },
    report::stats::{self, Audit, Balance, Loss, Partitions, Places},
    text,
};

/// The most urgent first.
pub fn find(subject: Subject, places: &Places, now: &Audit) -> Vec<Finding> {
    let Subject { cluster, request, .. } = subject;
    let overfull = disk::held(now).and_then(|bytes| disk::over_limit(subject, &bytes, None));
    let overfull = overfull.map(|brokers| {
        let limit = request.fill_limit();
        Kind::OverfullDisk.saying(format!("Disk use is above {limit} on {brokers}."))
    });
    let assumed = cluster.topics.iter().any(|topic| topic.min_isr.is_none());
    let min_isr = if assumed { "the assumed min ISR" } else { "min ISR" };
    let findings = [
        health(cluster, now, min_isr),
        overfull.into_iter().collect(),
        labels(cluster, places),
        placement(now, min_isr),
        skew(&now.balance),
    ];
    findings.concat()
}

/// `3 partitions are STATE: their names.`, if `test` picks any.
fn partitions_that(
    cluster: &Cluster,
    state: &str,
    test: impl Fn(&Partition) -> bool,
) -> Option<String> {
    let found = Partitions::of(cluster, cluster.partitions.iter().positions(test));
    let (who, are) = (count(found.count, "partition"), verb(found.count, "is", "are"));
    (found.count > 0).then(|| format!("{who} {are} {state}: {}.", say::names(&found)))
}

/// `Brokers 1, 2 have STATE`, if `test` picks any. `forms` is for one broker and for several.
fn brokers_that(
    cluster: &Cluster,
    forms: [&'static str; 2],
    test: fn(&Broker) -> bool,
) -> Option<String> {
    let ids = cluster.brokers.iter().filter(|b| test(b)).map(|b| b.id).collect_vec();
    let state = verb(ids.len() as u64, forms[0], forms[1]);
    (!ids.is_empty()).then(|| format!("{} {state}", capital(&say::brokers(&ids))))
}

fn health(cluster: &Cluster, now: &Audit, min_isr: &str) -> Vec<Finding> {
    let down =
        brokers_that(cluster, ["is down or fenced.", "are down or fenced."], |b| !b.state.is_up());
    let failed = ["has a failed log directory.", "have a failed log directory."];
    let failed = brokers_that(cluster, failed, Broker::has_failed_log_dir);
    let stopped: Vec<_> =
        cluster.brokers.iter().filter(|b| !b.state.is_up()).map(|b| b.id).collect();
    let out = |p: &Partition, id| p.is_lagging(id) || stopped.binary_search(&id).is_ok();
    let is_offline =
        |p: &Partition| p.leader == Some(None) || p.replicas.iter().all(|&id| out(p, id));
    let lacks_a_copy = |p: &Partition| {
        let adding = |id| p.moving.as_ref().is_some_and(|moving| moving.adding.contains(&id));
        p.replicas.iter().any(|&id| out(p, id) && !adding(id)) && !is_offline(p)
    };
    let behind =
        partitions_that(cluster, "under-replicated", lacks_a_copy).map(|message| {
            match now.losses.nothing.below_min_isr as u64 {
                0 => message,
                below => format!("{message} Below {min_isr}: {}.", number(below)),
            }
        });
    let found = [
        (Kind::BrokerDown, down),
        (Kind::FailedLogDir, failed),
        (Kind::Offline, partitions_that(cluster, "offline", is_offline)),
        (Kind::UnderReplicated, behind),
    ];
    found.into_iter().filter_map(|(kind, message)| Some(kind.saying(message?))).collect()
}

/// Where the cluster, just now, is not as its replica lists say.
pub fn in_flux(cluster: &Cluster) -> impl Iterator<Item = String> {
    let stand_in = |p: &Partition| p.leader.flatten().is_some_and(|leader| leader != p.replicas[0]);
    let moving =
        partitions_that(cluster, "moving, and counted at the target", |p| p.moving.is_some());
    let led = partitions_that(
        cluster,
        "not led by the preferred leader, which the figures count",
        stand_in,
    );
    moving.into_iter().chain(led)
}

fn labels(cluster: &Cluster, places: &Places) -> Vec<Finding> {
    let quoted = |groups: Vec<Vec<&str>>| {
        let group = |labels: &Vec<&str>| text::list(labels.iter().map(|l| format!("\"{l}\"")));
        (!groups.is_empty()).then(|| groups.iter().take(3).map(group).join("; "))
    };
    let unlabelled = |broker: &Broker| broker.rack.is_none() && broker.state.is_up();
    let missing = brokers_that(cluster, ["has no rack", "have no rack"], unlabelled);
    let missing = missing.filter(|_| places.has_racks()).map(|brokers| {
        Kind::MissingLabel.saying(format!(
            "{brokers}, though others do, so the rack figures are incomplete. Set broker.rack, or \
             supply it with --racks."
        ))
    });
    let alike = quoted(stats::alike_labels(&places.racks)).map(|labels| {
        Kind::AlikeLabels.saying(format!(
            "Some labels differ only in case or spacing, and count as different racks: {labels}."
        ))
    });
    let zoned = cluster.brokers.iter().any(|broker| broker.zone.is_some());
    let composite = quoted(stats::composite_labels(&places.racks)).filter(|_| !zoned);
    let composite = composite.map(|labels| {
        Kind::CompositeLabels.saying(format!(
            "Some labels seem to share a zone, but Kafka treats them as unrelated racks and may \
             put all of a partition's replicas there: {labels}. --zone-pattern spreads over zones."
        ))
    });
    [missing, alike, composite].into_iter().flatten().collect()
}

fn placement(now: &Audit, min_isr: &str) -> Vec<Finding> {
    let short = now.coverage.iter().map(|c| &c.violations).filter(|short| short.count > 0);
    let violations = short.map(|short| {
        Kind::RackViolation.saying(format!(
            "{} could be spread better over the racks: {}.",
            count(short.count, "partition"),
            say::names(short)
        ))
    });
    let worst = |place: &str, losses: &[Loss]| {
        let harmful = losses.iter().filter(|loss| {
            let today = now.losses.nothing;
            loss.leaves.writable < today.writable || loss.leaves.offline > today.offline
        });
        let Loss { name, leaves } = harmful.clone().rev().max_by_key(|loss| loss.leaves.harm())?;
        let all = leaves.offline + leaves.below_min_isr + leaves.writable;
        let some =
            |n: i64| if n == all { "every partition".into() } else { count(n as u64, "partition") };
        let offline = (leaves.offline > 0).then(|| format!("{} offline", some(leaves.offline)));
        let below = (leaves.below_min_isr > 0).then(|| {
            let single = leaves.below_min_isr == leaves.one_copy && leaves.writable == 0;
            let copies = if single { "with one copy, " } else { "" };
            format!(
                "{} {copies}below {min_isr}, so acks=all writes stop",
                some(leaves.below_min_isr)
            )
        });
        let others = harmful.map(|loss| &loss.name).filter(|&other| other != name).collect_vec();
        let also = match others.is_empty() {
            true => String::new(),
            false => format!(
                " Some writes also stop without {}.",
                text::list(others.iter().map(|name| say::place(place, name)))
            ),
        };
        let effects = offline.into_iter().chain(below).join(" and ");
        let lost = say::place(place, name);
        Some(Kind::RackLoss.saying(format!("Losing {lost} leaves {effects}.{also}")))
    };
    violations
        .chain(worst("zone", &now.losses.zones))
        .chain(worst("rack", &now.losses.racks))
        .collect()
}

fn skew(balance: &Balance) -> Vec<Finding> {
    let uneven = |(goal, kind, what): (Goal, Kind, &str)| {
        let spread = balance.spread(goal)?;
        let broker = balance.brokers.iter().find(|broker| Some(broker.id) == spread.furthest)?;
        let load = broker.load(goal)?;
        let fair = match goal {
            Goal::Leaders | Goal::Replicas if load.fair_share < 100.0 => {
                load.fair_share.to_string()
            }
            _ => amount(goal, load.fair_share.round() as u64),
        };
        Some(kind.saying(format!(
            "{what} uneven: broker {} has {}, which is {} {} its fair share of {fair}.",
            broker.id,
            amount(goal, load.value),
            say::share(spread.skew),
            if load.value as f64 > load.fair_share { "above" } else { "below" },
        )))
    };
    let loads = [
        (Goal::Leaders, Kind::LeaderSkew, "Preferred leaders are"),
        (Goal::Replicas, Kind::ReplicaSkew, "Replicas are"),
        (Goal::DISK, Kind::DiskSkew, "Disk use is"),
        (Goal::TRAFFIC, Kind::TrafficSkew, "Leader traffic is"),
    ];
    loads.into_iter().filter_map(uneven).collect()
}
