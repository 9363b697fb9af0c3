//! The findings of `check`: what is wrong with the cluster as it is.

use itertools::Itertools;

use super::{
    Finding, Subject, disk,
    finding::{Kind, ResourceSkew},
    format::{self, amount, capital, count, number, verb},
    log_dirs::{self, DirAudit},
    survivors,
};
use crate::{
    model::{
        cluster::{Broker, BrokerState, Cluster, Partition},
        goal::Goal,
        request::Request,
        topology::Topology,
        units::Fraction,
    },
    report::stats::{self, Audit, Balance, Leadership, Loss, Partitions},
    text,
};

/// The most urgent first.
pub fn find(
    subject: Subject,
    now: &Audit,
    dirs: &DirAudit,
    leadership: Option<&Leadership>,
    breaches: Vec<Finding>,
) -> Vec<Finding> {
    let Subject { cluster, request, .. } = subject;
    let overfull = disk::held(now).and_then(|bytes| disk::over_limit(subject, &bytes, None));
    let overfull = overfull.map(|brokers| {
        let limit = request.fill_limit();
        Kind::OverfullDisk.with_message(format!("Disk use is above {limit} on {brokers}."))
    });
    let findings = [
        health(cluster, now),
        overfull.into_iter().collect(),
        dirs.faults(),
        breaches,
        labels(cluster),
        rack_violations(now).into_iter().collect(),
        rack_losses(cluster, now),
        survivors::overload(now).into_iter().collect(),
        leadership.and_then(|actual| awaiting_election(request, actual)).into_iter().collect(),
        skew(subject, &now.balance),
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
    (found.count > 0).then(|| format!("{who} {are} {state}: {}.", format::names(&found)))
}

/// `Brokers 1, 2 have STATE`, if `test` picks any. `forms` is for one broker and for several.
fn brokers_that(
    cluster: &Cluster,
    forms: [&'static str; 2],
    test: fn(&Broker) -> bool,
) -> Option<String> {
    let ids = cluster.brokers.iter().filter(|b| test(b)).map(|b| b.id).collect_vec();
    let state = verb(ids.len() as u64, forms[0], forms[1]);
    (!ids.is_empty()).then(|| format!("{} {state}", capital(&format::brokers(&ids))))
}

fn min_isr_name(cluster: &Cluster) -> &'static str {
    let is_assumed = cluster.topics.iter().any(|topic| topic.min_isr.is_none());
    if is_assumed { "the assumed min ISR" } else { "min ISR" }
}

fn health(cluster: &Cluster, now: &Audit) -> Vec<Finding> {
    let min_isr = min_isr_name(cluster);
    let down = down_brokers(cluster);
    let failed = log_dirs::failed(cluster);
    let stopped: Vec<_> =
        cluster.brokers.iter().filter(|b| !b.state.is_up()).map(|b| b.id).collect();
    let out = |p: &Partition, id| p.is_lagging(id) || stopped.binary_search(&id).is_ok();
    let is_offline = |p: &Partition| {
        p.leader == Some(None) || p.replicas.iter().all(|&id| out(p, id) || p.is_observing(id))
    };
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
    found.into_iter().filter_map(|(kind, message)| Some(kind.with_message(message?))).collect()
}

/// Where the cluster, just now, is not as its replica lists say.
pub fn in_flux(cluster: &Cluster, findings: &[Finding]) -> impl Iterator<Item = String> + use<> {
    let stand_in = |p: &Partition| p.leader.flatten().is_some_and(|leader| leader != p.replicas[0]);
    let moving =
        partitions_that(cluster, "moving, and counted at the target", |p| p.moving.is_some());
    let led = partitions_that(
        cluster,
        "not led by the preferred leader, which the figures count",
        stand_in,
    );
    let said = findings.iter().any(|finding| finding.kind == Kind::NotPreferredLeader);
    moving.into_iter().chain(led.filter(|_| !said))
}

fn labels(cluster: &Cluster) -> Vec<Finding> {
    let topology = Topology::as_labelled(cluster);
    let quoted = |groups: Vec<Vec<String>>| {
        let group = |labels: &Vec<String>| text::list(labels.iter().map(|l| format!("\"{l}\"")));
        (!groups.is_empty()).then(|| groups.iter().take(3).map(group).join("; "))
    };
    let unlabelled = |broker: &Broker| broker.rack.is_none() && broker.state.is_up();
    let missing = brokers_that(cluster, ["has no rack", "have no rack"], unlabelled);
    let missing = missing.filter(|_| topology.has_labels()).map(|brokers| {
        Kind::MissingLabel.with_message(format!(
            "{brokers}, though others do, so the rack figures are incomplete. Set broker.rack, or \
             supply it with --racks."
        ))
    });
    let alike = quoted(stats::alike_labels(&topology.rack_names)).map(|labels| {
        Kind::AlikeLabels.with_message(format!(
            "Some labels differ only in case or spacing, and count as different racks: {labels}."
        ))
    });
    let zoned = cluster.brokers.iter().any(|broker| broker.zone.is_some());
    let composite = quoted(stats::composite_labels(&topology.rack_names)).filter(|_| !zoned);
    let composite = composite.map(|labels| {
        Kind::CompositeLabels.with_message(format!(
            "Some labels seem to share a zone, but Kafka treats them as unrelated racks and may \
             put all of a partition's replicas there: {labels}. --zone-pattern spreads over zones."
        ))
    });
    [missing, alike, composite].into_iter().flatten().collect()
}

fn rack_violations(now: &Audit) -> Option<Finding> {
    let short = now.coverage.as_ref().map(|c| &c.violations).filter(|short| short.count > 0);
    short.map(|short| {
        Kind::RackViolation.with_message(format!(
            "{} could be spread better over the racks: {}.",
            count(short.count, "partition"),
            format::names(short)
        ))
    })
}

/// The zone and the rack whose loss would stop most writes, if any would.
pub fn rack_losses(cluster: &Cluster, now: &Audit) -> Vec<Finding> {
    let min_isr = min_isr_name(cluster);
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
                text::list(others.iter().map(|name| format::place(place, name)))
            ),
        };
        let effects = offline.into_iter().chain(below).join(" and ");
        let lost = format::place(place, name);
        Some(Kind::RackLoss.with_message(format!("Losing {lost} leaves {effects}.{also}")))
    };
    worst("zone", &now.losses.zones).into_iter().chain(worst("rack", &now.losses.racks)).collect()
}

fn skew(Subject { cluster, request, .. }: Subject, balance: &Balance) -> Vec<Finding> {
    let uneven = |goal| {
        let spread = balance.spread(goal)?;
        let broker = balance.brokers.iter().find(|broker| Some(broker.id) == spread.furthest)?;
        let load = broker.load(goal)?;
        let (kind, what) = match goal {
            // A short sample may not be typical.
            Goal::Load(resource) if resource.row().unit.is_rate() && cluster.rates_sampled => {
                return None;
            }
            Goal::Load(resource) => (Kind::Skew(ResourceSkew(resource)), resource.row().label),
            _ if spread.skew <= count_tolerance(request) => return None,
            Goal::Leaders => (Kind::LeaderSkew, "preferred leaders"),
            _ => (Kind::ReplicaSkew, "replicas"),
        };
        let fair = match goal {
            Goal::Leaders | Goal::Replicas if load.fair_share < 100.0 => {
                load.fair_share.to_string()
            }
            _ => amount(goal, load.fair_share.round() as u64),
        };
        // The broker with too much is the one that an operator looks for.
        let is_above = load.value as f64 > load.fair_share;
        let busiest = balance.brokers.iter().find(|broker| {
            !is_above && broker.load(goal).is_some_and(|load| load.value == spread.max)
        });
        let busiest = busiest.map_or(String::new(), |broker| {
            format!(" Broker {} has the most, {}.", broker.id, amount(goal, spread.max))
        });
        Some(kind.with_message(format!(
            "Uneven {what}: broker {} has {}, which is {} {} its fair share of {fair}.{busiest}",
            broker.id,
            amount(goal, load.value),
            format::share(spread.skew),
            if is_above { "above" } else { "below" },
        )))
    };
    Goal::balancing().filter_map(uneven).collect()
}

fn count_tolerance(request: &Request) -> Fraction {
    request.tolerance.unwrap_or(Request::ALERT_TOLERANCE)
}

fn awaiting_election(request: &Request, leadership: &Leadership) -> Option<Finding> {
    let waiting = &leadership.awaiting_election;
    (leadership.skew > count_tolerance(request)).then(|| {
        Kind::NotPreferredLeader.with_message(format!(
            "{} {} not led by the preferred leader, though it is in sync: {}. A preferred leader \
             election mends that, and every plan includes one.",
            count(waiting.count, "partition"),
            verb(waiting.count, "is", "are"),
            format::names(waiting)
        ))
    })
}

/// Kafka 4.0 and later list a broker that was drained and stopped as fenced, until told to forget it.
fn is_retired(cluster: &Cluster, broker: &Broker) -> bool {
    broker.state == BrokerState::Fenced
        && !cluster.partial
        && !cluster.partitions.iter().any(|partition| partition.replicas.contains(&broker.id))
}

pub fn still_registered(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    cluster.brokers.iter().filter(|broker| is_retired(cluster, broker)).take(10).map(|broker| {
        Kind::StillRegistered.with_message(format!(
            "Broker {0} is stopped and has no replica in the input. If it is retired, run \
             kafka-cluster.sh unregister --bootstrap-server HOST:PORT --id {0}",
            broker.id
        ))
    })
}

fn down_brokers(cluster: &Cluster) -> Option<String> {
    let down = cluster.brokers.iter().filter(|b| !b.state.is_up() && !is_retired(cluster, b));
    let ids = down.map(|broker| broker.id).collect_vec();
    (!ids.is_empty()).then(|| {
        format!(
            "{} {} down or fenced. If {} not coming back, run rackplan plan --remove-broker {}",
            capital(&format::brokers(&ids)),
            verb(ids.len() as u64, "is", "are"),
            verb(ids.len() as u64, "it is", "they are"),
            ids.iter().join(",")
        )
    })
}
