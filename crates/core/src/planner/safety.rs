//! Refuses starting points and requests that no plan should be made for, and warns of the rest.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::{conflicts, replica_counts};
use crate::{
    model::goal::Goal,
    model::{
        cluster::{Broker, BrokerId, BrokerState, Cluster, Partition},
        request::Request,
        units::Bytes,
        warning::Warning,
    },
    objective::Objective,
    optimise::Impossible,
    problem::Copying,
    text,
};

/// Refuses to guess racks: a wrong guess can put every copy of a partition in one.
pub fn refuse_unknown_racks(cluster: &Cluster, request: &Request) -> Result<()> {
    if request.ignore_racks {
        return Ok(());
    }
    let staying = cluster
        .brokers
        .iter()
        .filter(|broker| broker.state.is_up() && !request.is_leaving(broker.id));
    let (labelled, bare): (Vec<&Broker>, Vec<&Broker>) =
        staying.partition(|broker| broker.rack.is_some());
    let example = bare
        .iter()
        .take(2)
        .zip(["a", "b"])
        .map(|(broker, rack)| format!("{}={rack}", broker.id))
        .join(",");
    let (names, way_out) = (
        text::list(bare.iter().map(|broker| broker.id)),
        format!("--racks {example}, or pass --ignore-racks to plan without them"),
    );
    ensure!(
        cluster.brokers_described || bare.is_empty(),
        "nothing in the input describes the brokers ({names}). Add the output of kafka-broker-api-versions, \
         give their racks with {way_out}"
    );
    ensure!(
        labelled.is_empty() || bare.is_empty(),
        "some brokers have a rack, but these do not: {names}. Give their racks with {way_out}"
    );
    Ok(())
}

/// By broker: whether it may get new replicas. `held` is the bytes that each holds now.
pub fn receivers(
    cluster: &Cluster,
    request: &Request,
    held: &[i64],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<bool>> {
    let (mut receives, mut unfit_brokers) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (index, broker) in cluster.brokers.iter().enumerate() {
        let id = broker.id;
        // A full broker can take small partitions only in exchange for large ones.
        let is_full = request.is_targeted()
            && request.disk_limit(broker).is_some_and(|limit| held[index] > limit as i64);
        let unfit = match broker.state {
            BrokerState::Down => Some("is down".into()),
            BrokerState::Fenced => Some("is fenced".into()),
            BrokerState::Cordoned => Some("is cordoned".into()),
            BrokerState::Live if broker.has_failed_log_dir() => {
                Some("has a failed log directory".into())
            }
            BrokerState::Live if cluster.has_missed_disks_of(broker) => {
                Some("did not report its disks, which may be full".into())
            }
            BrokerState::Live => is_full.then(|| {
                format!("is already above the disk fill limit of {}", request.fill_limit())
            }),
        };
        let barred = [
            (request.is_leaving(id), "is being emptied"),
            (request.exclude_broker.contains(&id), "is named by --exclude-broker"),
            (
                !request.only_to.is_empty() && !request.only_to.contains(&id),
                "is not named by --only-to",
            ),
        ];
        let barred = barred.into_iter().find_map(|(applies, why)| applies.then(|| why.to_owned()));
        if let (Some(why), None) = (&unfit, &barred)
            && !request.leaders_only
        {
            unfit_brokers.entry(why.clone()).or_default().push(id);
        }
        let obstacle = unfit.or(barred);
        if let (Some(why), Some(pair)) =
            (&obstacle, request.replace_broker.iter().find(|pair| pair.value == id))
        {
            bail!("broker {id} cannot replace broker {}: it {why}", pair.broker);
        }
        receives.push(obstacle.is_none());
    }
    warnings.extend(unfit_brokers.into_iter().map(|(why, ids)| match ids[..] {
        [id] => Warning::UnfitBroker { id: id.to_string(), why },
        _ => Warning::UnfitBrokers { ids: text::list(ids), why },
    }));
    Ok(receives)
}

/// Refuses what no plan could give.
pub fn check_request(
    cluster: &Cluster,
    request: &Request,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let staying = cluster
        .brokers
        .iter()
        .filter(|broker| broker.state.is_up() && !request.is_leaving(broker.id))
        .collect_vec();
    ensure!(
        !staying.is_empty(),
        "no live broker would be left. Keep one, or describe a new one with --add-broker"
    );
    ensure!(
        !staying.iter().all(|broker| request.demotes(broker)),
        "every broker would be demoted, so none could lead. Demote fewer"
    );
    if let Some(twice) = request
        .replace_broker
        .iter()
        .map(|pair| pair.broker)
        .chain(request.remove_broker.iter().copied().unique())
        .chain(request.drop_broker.iter().copied().unique())
        .duplicates()
        .next()
    {
        bail!(
            "broker {twice} is named twice by --replace-broker, --remove-broker and --drop-broker. Say once what should become of it"
        );
    }
    ensure!(
        request.max_bytes.is_none() || cluster.has_sizes(),
        "--max-bytes needs partition sizes. Add the output of kafka-log-dirs --describe, or use --max-moves"
    );
    if !cluster.topics.is_empty() && !cluster.topics.iter().any(|t| request.passes_filters(&t.name))
    {
        let names = text::list(cluster.topics.iter().map(|topic| &topic.name));
        warnings.push(Warning::NoTopicSelected(names));
    }
    if let Some(rf) = request.replication_factor {
        ensure!(
            usize::from(rf) <= staying.len(),
            "--replication-factor {rf} needs {rf} brokers, but only {} would be left. Ask for fewer replicas, or \
             describe new brokers with --add-broker",
            staying.len()
        );
    }
    conflicts::refuse(cluster, request)?;
    replica_counts::check(cluster, request, warnings)
}

/// Warnings about the assumptions that the plan rests on.
pub fn notices(cluster: &Cluster, request: &Request, objective: &Objective) -> Vec<Warning> {
    let mut notices = Vec::new();
    if !request.ignore_racks && cluster.brokers.iter().all(|broker| broker.rack.is_none()) {
        notices.push(Warning::NoRacks);
    }
    for goal in request.goals.iter().filter(|goal| !objective.goals.contains(goal)) {
        let needs = match goal {
            Goal::Load(resource) => resource.row().needs,
            Goal::Fill => "partition sizes and disk capacities",
            Goal::Piles => "partition sizes",
            Goal::Racks | Goal::Leaders | Goal::Replicas | Goal::Links => continue,
            Goal::Moves | Goal::Copies | Goal::Topics | Goal::Elections | Goal::Failover => {
                continue;
            }
        };
        notices.push(Warning::GoalLeftOut { goal: goal.to_string(), needs: needs.to_string() });
    }
    if request.goals.iter().rev().skip(1).contains(&Goal::Failover) {
        notices.push(Warning::FailoverRanksLast);
    }
    let unseen = request
        .leaving()
        .filter(|&id| cluster.broker(id).is_some_and(|broker| broker.log_dirs.is_none()))
        .collect_vec();
    if !unseen.is_empty() {
        notices.push(Warning::DrainCoversInput {
            topics: text::count(cluster.topics.len(), "topic"),
            ids: text::list(unseen),
        });
    }
    let voters = text::list(request.leaving().filter(|&id| cluster.is_voter(id)));
    if !voters.is_empty() {
        notices.push(Warning::DrainsVoter(voters));
    }
    let down = cluster.brokers.iter().filter(|b| !b.state.is_up() && !request.is_leaving(b.id));
    let holds_any = |id: &BrokerId| cluster.partitions.iter().any(|p| p.replicas.contains(id));
    let down = down.map(|broker| broker.id).filter(holds_any).collect_vec();
    notices.extend(match down[..] {
        [] => None,
        [id] => Some(Warning::BrokerDown(id.to_string())),
        _ => Some(Warning::BrokersDown { ids: text::list(&down), flag: down.iter().join(",") }),
    });
    let is_unsettled =
        |p: &Partition| p.moving.is_some() || p.replicas.iter().any(|&id| p.is_lagging(id));
    let unsettled = cluster.partitions.iter().positions(is_unsettled).collect_vec();
    let named = |test: &dyn Fn(&Partition) -> bool| {
        let found =
            unsettled.iter().filter(|&&index| test(&cluster.partitions[index])).collect_vec();
        (!found.is_empty())
            .then(|| text::list(found.iter().map(|&&index| cluster.partition_name(index))))
    };
    notices.extend(named(&|partition| partition.moving.is_some()).map(Warning::BeingReassigned));
    let lags = |partition: &Partition| {
        let is_up = |id| cluster.is_up(id);
        partition.moving.is_none()
            && partition
                .replicas
                .iter()
                .any(|&id| partition.is_lagging(id) && is_up(id) && !partition.is_lost(id))
    };
    let stays_lost = |partition: &Partition| {
        let is_replaced = |id| {
            request.is_leaving(id) || cluster.broker(id).is_some_and(|b| request.replaces_lost(b))
        };
        partition.replicas.iter().any(|&id| partition.is_lost(id) && !is_replaced(id))
    };
    notices.extend(named(&stays_lost).map(Warning::LostReplicas));
    notices.extend(named(&lags).map(Warning::OutOfSync));
    let new = text::list(request.add_broker.iter().map(|new| new.broker));
    notices.extend(match request.add_broker.len() {
        0 => None,
        1 => Some(Warning::BrokerNotJoined(new)),
        _ => Some(Warning::BrokersNotJoined(new)),
    });
    notices
}

/// The error message for a problem that has no plan.
pub fn explain(
    cluster: &Cluster,
    request: &Request,
    impossible: Impossible,
    dictated: Copying,
) -> anyhow::Error {
    match impossible {
        Impossible::OverBudget(needed) => {
            let replicas =
                text::count((needed.replicas + dictated.replicas) as usize, "new replica");
            let bytes = cluster
                .has_sizes()
                .then(|| format!(" ({})", Bytes((needed.bytes + dictated.bytes) as u64)));
            anyhow::anyhow!(
                "the request alone needs {replicas}{}, which is over the budget. Raise --max-moves or --max-bytes, or \
                 take some topics at a time with --topics",
                bytes.unwrap_or_default()
            )
        }
        Impossible::Overfull(brokers) => {
            let over = brokers.iter().map(|&(broker, bytes)| {
                format!(
                    "broker {} by {}",
                    cluster.brokers[usize::from(broker)].id,
                    Bytes(bytes as u64)
                )
            });
            let has_pools = request.policy.as_ref().is_some_and(|policy| !policy.pools.is_empty());
            let pools = if has_pools { " and every topic in its pool" } else { "" };
            anyhow::anyhow!(
                "no plan was found that keeps every disk under {}{pools}; the closest overfills {}. Add a broker, free some \
                 space, or raise --max-disk-fill",
                request.fill_limit(),
                text::list(over)
            )
        }
        Impossible::OverCap(brokers) => {
            let over = brokers.iter().map(|&(broker, replicas)| {
                format!("broker {} by {replicas}", cluster.brokers[usize::from(broker)].id)
            });
            let has_budget = request.max_moves.is_some() || request.max_bytes.is_some();
            anyhow::anyhow!(
                "no plan was found within the request's limits that keeps to max_replicas_per_broker = {}; the \
                 closest exceeds it on {}. {}, or raise the cap",
                request.replica_cap().unwrap_or_default(),
                text::list(over),
                if has_budget {
                    "Raise the budget"
                } else {
                    "Let more brokers receive or more topics move"
                }
            )
        }
        Impossible::LeadersStuck => anyhow::anyhow!(
            "some partitions are only on brokers that may not lead them, and no plan was found that copies them \
             elsewhere. {}, or leave out --rebalance to change the rest",
            if request.max_moves.or(request.max_bytes.map(|b| b.0)).is_some() {
                "Raise the budget"
            } else {
                "Free some disk space"
            }
        ),
        Impossible::LosesCoverage => anyhow::anyhow!(
            "no plan was found within the limits that keeps every partition on as many racks. Add racks to --goals \
             to lose as little as possible, or pass --ignore-racks"
        ),
    }
}
