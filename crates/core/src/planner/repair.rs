//! `--repair`: which partitions may change beside those that lack a replica, and what is left
//! unrepaired.
//!
//! A partition is *open* if it could be spread better over the racks, or is on a broker above the fill
//! limit. The optimiser may change those freely, so `moves` and `elections` are ranked straight after
//! `racks` and `fill`: the other goals then only choose among the smallest repairs.

use itertools::Itertools;

use crate::{
    model::{cluster::Cluster, goal::Goal, request::Request, topology::Topology},
    objective::Class,
    plan::Unmet,
    problem::{List, Problem},
};

/// By partition. Empty if none is open. `held` is the bytes that each broker holds now.
pub fn open_partitions(
    cluster: &Cluster,
    request: &Request,
    today: &[List],
    held: &[i64],
) -> Vec<bool> {
    if !request.repair || !request.is_targeted() {
        return Vec::new();
    }
    let brokers = &cluster.brokers;
    let staying =
        brokers.iter().map(|b| b.state.is_up() && !request.is_leaving(b.id)).collect_vec();
    let is_full = |at: usize| {
        staying[at] && request.disk_limit(&brokers[at]).is_some_and(|limit| held[at] > limit as i64)
    };
    let full = (0..brokers.len()).map(is_full).collect_vec();
    let topology = Topology::new(cluster, request, &staying);
    let (classes, class_of_topic) = Class::all(cluster, request);
    let longest = today.iter().map(|list| list.len()).max().unwrap_or(0);
    let least = classes.iter().map(|class| {
        let sizes = class.rack_sizes(&topology);
        (0..=longest).map(|rf| topology.min_violations_among(rf, &sizes)).collect_vec()
    });
    let least = least.collect_vec();
    let open = cluster.partitions.iter().zip(today).map(|(partition, list)| {
        let racks = list.iter().map(|&broker| topology.rack_of[usize::from(broker)]);
        let pair = |[a, b]: [usize; 2]| {
            i64::from(a == b)
                + i64::from(topology.zone_of[a] == topology.zone_of[b]) * topology.zone_pair_cost
        };
        let class = usize::from(class_of_topic[partition.topic as usize]);
        racks.array_combinations().map(pair).sum::<i64>() > least[class][list.len()]
            || list.iter().any(|&broker| full[usize::from(broker)])
    });
    Some(open.collect_vec()).filter(|open| open.contains(&true)).unwrap_or_default()
}

/// The ranks for a repair with open partitions.
pub fn rank_least_change_first(goals: &mut [Goal]) {
    let first = [Goal::Racks, Goal::Fill, Goal::Moves, Goal::Elections];
    goals.sort_by_key(|goal| first.iter().position(|other| other == goal).unwrap_or(first.len()));
}

/// The faults that `--repair` has left, apart from partitions that could not change at all.
pub fn unrepaired(
    cluster: &Cluster,
    request: &Request,
    problem: &Problem,
    lists: &[List],
) -> Vec<Unmet> {
    if !request.repair {
        return Vec::new();
    }
    let selected = cluster.topics.iter().map(|topic| request.selects(topic)).collect_vec();
    let violating = problem.all().filter(|&partition| {
        selected[cluster.partitions[partition].topic as usize]
            && problem.violations(&lists[partition]) > problem.min_violations(partition)
    });
    let partitions = violating.map(|index| cluster.partition_name(index)).collect_vec();
    let cause = "Some partitions could be spread better over the racks, but no plan within the limits does that. \
                 The warnings say which brokers cannot receive and which partitions cannot change.";
    let violating = (!partitions.is_empty()).then(|| Unmet { cause: cause.into(), partitions });

    let shows_dirs = cluster.partitions.iter().any(|partition| !partition.log_dirs.is_empty());
    let failed = cluster.brokers.iter().filter(|broker| !shows_dirs && broker.has_failed_log_dir());
    let unseen = failed.map(|broker| Unmet {
        cause: format!(
            "Broker {} has a failed log directory, but the input does not show which replicas it held. \
             Read the live cluster, or add the output of kafka-log-dirs --describe.",
            broker.id
        ),
        partitions: Vec::new(),
    });
    violating.into_iter().chain(unseen).collect()
}
