//! Finds what is wrong with the cluster as it is, for `check`.

use itertools::Itertools;

use super::{
    Finding, FindingKind, Subject, breaches, causes, disk,
    finding::{CRITICAL_FILL, Moment},
    format,
    log_dirs::DirAudit,
    risks,
    stats::{self, Audit, Balance, Leadership, Loss, Partitions},
};
use crate::{
    model::{
        cluster::{Broker, BrokerState, Cluster, Partition, Replicas},
        filling::Disk,
        goal::Goal,
        request::Request,
        topology::Topology,
        units::Fraction,
        warning::Warning,
    },
    objective::{Domain, Objective},
};

/// The worst first.
pub fn find(
    subject: Subject,
    objective: &Objective,
    today: &[Replicas],
    now: &Audit,
    dirs: &DirAudit,
    leadership: Option<&Leadership>,
) -> Vec<Finding> {
    let Subject { cluster, request, .. } = subject;
    let tolerance = request.tolerance.unwrap_or(Request::ALERT_TOLERANCE);
    let overfull = disk::held(now).map(|bytes| disk::over_limit(subject, &bytes, None));
    let unelected = leadership.filter(|actual| actual.skew > tolerance);

    let mut found = health(cluster, now);
    found.extend(Finding::overfull(request.fill_limit(), overfull.map(|all| (Moment::Now, all))));
    found.extend(dirs.faults());
    // A run may take a disk to the limit, so only a critical fill is news while moves relieve it.
    let critical = found.iter().filter(|own| own.kind() == FindingKind::OverfullDisk);
    let critical = critical.flat_map(Finding::critical_brokers).collect_vec();
    let brokers = dirs.broker_peaks().map(|bytes| disk::over_limit(subject, bytes, None));
    for mut disks in brokers.into_iter().chain(dirs.over_until_moves_end()) {
        disks.retain(|disk| disk.fill > Some(CRITICAL_FILL) && !critical.contains(&disk.broker));
        found.extend(Finding::overfull(request.fill_limit(), [(Moment::UntilMovesEnd, disks)]));
    }
    for finding in &mut found {
        if let Finding::OverfullDisks { disks, cause, .. } = finding {
            *cause = causes::of_full_disk(cluster, objective, &disks[0]);
        }
    }
    // A worst case is no ground for paging anyone, and a critical disk has its time in its own finding.
    let critical = found.iter().flat_map(Finding::critical_brokers).collect_vec();
    let mut filling = causes::filling_soon(subject, now, |_, _| false);
    filling.retain(|(broker, _)| !critical.contains(broker));
    found.extend((!filling.is_empty()).then_some(Finding::FillingDisks(filling)));
    found.extend(breaches::find(subject, today, now));
    found.extend(labels(cluster));
    found.extend(placement(subject, now));
    found.extend(risks::worst_overload(now).map(Finding::OverloadedSurvivor));
    found.extend(unelected.map(|all| Finding::AwaitingElection(all.awaiting_election.clone())));
    found.extend(causes::oversized(cluster, objective));
    let skew = |goal| skew(cluster, objective, &now.balance, goal, tolerance);
    found.extend(Goal::balancing().filter_map(skew));
    Finding::sort(&mut found);
    found
}

/// What is wrong with single partitions' lists. Frozen topics are not judged.
fn placement(subject @ Subject { cluster, request, .. }: Subject, now: &Audit) -> Vec<Finding> {
    let find = |cluster: &Cluster, audit: &Audit| {
        let badly_spread = audit.coverage.as_ref().and_then(|all| all.violations.clone().if_any());
        let badly_spread = badly_spread.map(Finding::BadlySpread).into_iter().collect();
        [badly_spread, rack_losses(cluster, audit), mixed_replication_factors(cluster)].concat()
    };
    if !cluster.topics.iter().any(|topic| request.freezes(topic)) {
        return find(cluster, now);
    }
    let mut rest = cluster.clone();
    rest.partitions.retain(|partition| !request.freezes(cluster.topic_of(partition)));
    let mut found = find(&rest, &Subject { cluster: &rest, ..subject }.audit(&rest.assignment()));
    for finding in &mut found {
        if let Finding::RackLoss { partitions, .. } = finding {
            *partitions = cluster.partitions.len() as i64;
        }
    }
    found
}

fn partitions_that(cluster: &Cluster, test: impl Fn(&Partition) -> bool) -> Partitions {
    Partitions::of(cluster, cluster.partitions.iter().positions(test))
}

fn is_min_isr_assumed(cluster: &Cluster) -> bool {
    cluster.topics.iter().any(|topic| topic.min_isr.is_none())
}

fn health(cluster: &Cluster, now: &Audit) -> Vec<Finding> {
    let stopped = cluster.brokers.iter().filter(|b| !b.state.is_up()).map(|b| b.id).collect_vec();
    let is_out = |p: &Partition, id| p.is_lagging(id) || stopped.binary_search(&id).is_ok();
    let in_sync = |p: &Partition| {
        let copies = p.replicas.iter().filter(|&&id| !is_out(p, id) && !p.is_observing(id));
        if p.leader == Some(None) { 0 } else { copies.count() }
    };
    let lacks_a_copy = |p: &Partition| {
        let is_new = |id| p.moving.as_ref().is_some_and(|moving| moving.adding.contains(&id));
        p.replicas.iter().any(|&id| is_out(p, id) && !is_new(id)) && in_sync(p) > 0
    };
    let under_replicated =
        partitions_that(cluster, lacks_a_copy).if_any().map(|all| Finding::UnderReplicated {
            all,
            below_min_isr: now.losses.nothing.below_min_isr as u64,
            with_one_copy: partitions_that(cluster, |p| lacks_a_copy(p) && in_sync(p) == 1).count,
            is_assumed: is_min_isr_assumed(cluster),
        });
    let offline = partitions_that(cluster, |p| in_sync(p) == 0).if_any().map(Finding::Offline);
    let found = [offline, down_brokers(cluster), failed_log_dirs(cluster), under_replicated];
    found.into_iter().flatten().collect()
}

fn down_brokers(cluster: &Cluster) -> Option<Finding> {
    let down = cluster.brokers.iter().filter(|b| !b.state.is_up() && !is_retired(cluster, b));
    let down = down.collect_vec();
    let is_rack_down = |rack: &String| {
        !cluster.brokers.iter().any(|b| b.state.is_up() && b.rack.as_ref() == Some(rack))
    };
    let racks = down.iter().filter_map(|broker| broker.rack.clone()).sorted().dedup();
    (!down.is_empty()).then(|| Finding::BrokersDown {
        ids: down.iter().map(|broker| broker.id).collect(),
        racks_down: racks.filter(is_rack_down).collect(),
        // Before 4.0, Kafka does not list a stopped broker, so its rack is unknown.
        is_rack_unknown: down.iter().any(|broker| broker.rack.is_none())
            && cluster.brokers.iter().any(|broker| broker.rack.is_some()),
    })
}

fn failed_log_dirs(cluster: &Cluster) -> Option<Finding> {
    let failed = cluster.brokers.iter().flat_map(|broker| {
        broker.dirs().iter().filter(|dir| dir.failed).map(|dir| (broker.id, dir.path.clone()))
    });
    let dirs = failed.collect_vec();
    let lost = || partitions_that(cluster, Partition::has_lost_replica);
    (!dirs.is_empty()).then(|| Finding::FailedLogDirs { dirs, lost: lost() })
}

/// Warnings for where the cluster, just now, is not as its replica lists say.
pub fn in_flux(cluster: &Cluster, findings: &[Finding]) -> impl Iterator<Item = Warning> + use<> {
    let is_reported = findings.iter().any(|found| matches!(found, Finding::AwaitingElection(_)));
    let has_other_leader = |p: &Partition| {
        !is_reported
            && p.leader.flatten().is_some_and(|id| id != p.replicas[0])
            && cluster.is_up(p.replicas[0])
    };
    let moving = partitions_that(cluster, |p| p.moving.is_some());
    let unelected = partitions_that(cluster, has_other_leader);
    let all = [
        (moving, "moving, and counted at the target"),
        (unelected, "not led by the preferred leader, which the figures count"),
    ];
    all.into_iter().filter_map(|(all, state)| {
        Some(Warning::Other(format::partitions_are(&all.if_any()?, state)))
    })
}

/// A replica that lags may be one that a move is adding, so its partition is not judged.
fn mixed_replication_factors(cluster: &Cluster) -> Vec<Finding> {
    let mut end = 0;
    let topics = cluster.partitions.chunk_by(|a, b| a.topic == b.topic).filter_map(|partitions| {
        let indexes = end..end + partitions.len();
        end = indexes.end;
        let (topic, rf) = (cluster.topic_of(&partitions[0]), |p: &Partition| p.target().len());
        if topic.replication_factor.is_some() || partitions.iter().map(rf).all_equal() {
            return None;
        }
        let (usual, _) =
            partitions.iter().counts_by(rf).into_iter().max_by_key(|&(rf, n)| (n, rf))?;
        let differs = |&index: &usize| {
            let partition = &cluster.partitions[index];
            rf(partition) != usual && !partition.replicas.iter().any(|&id| partition.is_lagging(id))
        };
        let all = Partitions::of(cluster, indexes.filter(differs)).if_any()?;
        Some(Finding::MixedRf { topic: topic.name.clone(), usual, all })
    });
    topics.take(3).collect()
}

fn labels(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let racks = Topology::as_labelled(cluster).rack_names;
    let unlabelled = cluster.brokers.iter().filter(|b| b.rack.is_none() && b.state.is_up());
    let missing = unlabelled.map(|broker| broker.id).collect_vec();
    let (alike, composite) = (stats::alike_labels(&racks), stats::composite_labels(&racks));
    let has_zones = cluster.brokers.iter().any(|broker| broker.zone.is_some());
    let found = [
        (!missing.is_empty() && !racks.is_empty()).then_some(Finding::MissingLabels(missing)),
        (!alike.is_empty()).then_some(Finding::AlikeLabels(alike)),
        (!composite.is_empty() && !has_zones).then_some(Finding::CompositeLabels(composite)),
    ];
    found.into_iter().flatten()
}

/// The zone and the rack whose loss would stop most writes, if any would.
pub fn rack_losses(cluster: &Cluster, now: &Audit) -> Vec<Finding> {
    let today = now.losses.nothing;
    let worst = |(domain, losses): (Domain, &Vec<Loss>)| {
        let harmful = losses.iter().filter(|loss| {
            loss.leaves.writable < today.writable || loss.leaves.offline > today.offline
        });
        let worst = harmful.clone().rev().max_by_key(|loss| loss.leaves.harm())?.clone();
        let others = harmful.filter(|&loss| *loss != worst).map(|loss| loss.name.clone()).collect();
        let (partitions, is_assumed) =
            (cluster.partitions.len() as i64, is_min_isr_assumed(cluster));
        Some(Finding::RackLoss { domain, worst, others, partitions, is_assumed })
    };
    let levels = [(Domain::Zone, &now.losses.zones), (Domain::Rack, &now.losses.racks)];
    levels.into_iter().filter_map(worst).collect()
}

fn skew(
    cluster: &Cluster,
    objective: &Objective,
    balance: &Balance,
    goal: Goal,
    tolerance: Fraction,
) -> Option<Finding> {
    let tolerance = match goal {
        // A short sample may not be typical.
        Goal::Load(load) if load.row().unit.is_rate() && cluster.has_sampled_rates() => {
            return None;
        }
        // A resource's bands already include its own tolerance.
        Goal::Load(_) => Fraction(0.0),
        _ => tolerance,
    };
    let spread = balance.spread(goal).filter(|spread| spread.skew > tolerance)?;
    let loads = || balance.brokers.iter().filter_map(|own| Some((own.id, own.load(goal)?)));
    let furthest = spread.furthest?;
    // The broker with too much is the one that an operator looks for, so it comes first.
    let above = spread.furthest_above.filter(|above| above.1 > tolerance);
    let (broker, skew) = above.unwrap_or((furthest, spread.skew));
    let load_of = |broker| loads().find(|&(id, _)| id == broker).map(|(_, load)| load);
    let running = loads().filter(|&(id, _)| cluster.is_up(id));
    let (busiest, most) = running.min_by_key(|(_, load)| std::cmp::Reverse(load.value))?;
    let (loaded, opposite) = match above {
        Some(_) => (broker, (furthest, load_of(furthest)?.value)),
        None => (busiest, (busiest, most.value)),
    };
    // With one topic, naming it says nothing.
    let topics = match cluster.topics.len() {
        ..=1 => Vec::new(),
        _ => causes::heaviest(cluster, objective, goal, Disk { broker: loaded, dir: None }),
    };
    // While a broker is down its partitions cannot be copied, so a broker with room is no news.
    if above.is_none() && down_brokers(cluster).is_some() {
        return None;
    }
    let opposite = Some(opposite).filter(|&(id, _)| id != broker);
    let is_above = above.is_some();
    Some(Finding::Skew { goal, broker, load: load_of(broker)?, skew, is_above, opposite, topics })
}

/// Kafka 4.0 and later list a broker that was drained and stopped as fenced, until it is unregistered.
pub fn is_retired(cluster: &Cluster, broker: &Broker) -> bool {
    broker.state == BrokerState::Fenced
        && !cluster.partial
        && !cluster.partitions.iter().any(|partition| partition.replicas.contains(&broker.id))
}

pub fn still_registered(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let retired = cluster.brokers.iter().filter(|broker| is_retired(cluster, broker));
    retired.take(10).map(|broker| Finding::StillRegistered(broker.id))
}
