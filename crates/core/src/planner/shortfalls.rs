//! What a finished plan leaves undone, beyond the partitions that could not change at all.

use itertools::Itertools;

use super::log_dirs::Room;
use crate::{
    model::{
        cluster::{BrokerId, Cluster, Replicas},
        goal::Goal,
        request::Request,
        units::Bytes,
        warning::Warning,
    },
    objective::Objective,
    optimise::Optimised,
    plan::Unmet,
    problem::{List, Problem},
    text,
};

/// Replicas that a broker being emptied has on disk but that the assignment does not show.
pub fn strays_left_behind(cluster: &Cluster, request: &Request) -> Vec<Unmet> {
    let leaving = cluster.brokers.iter().filter(|broker| request.is_leaving(broker.id));
    let unmet = leaving.map(|broker| {
        let strays = broker.log_dirs.iter().flatten().flat_map(|dir| dir.strays.iter().cloned());
        let cause = format!(
            "Broker {} has these partitions in its log directories, but the assignment does not put them there, \
             so the plan cannot move them. Read the whole cluster, with rights to describe every topic.",
            broker.id
        );
        Unmet { cause, partitions: strays.sorted().dedup().collect() }
    });
    unmet.filter(|unmet| !unmet.partitions.is_empty()).collect()
}

/// Partitions that a demoted broker leads in place of a preferred leader that is out of sync.
pub fn acting_leaders(cluster: &Cluster, request: &Request, after: &[Replicas]) -> Option<Unmet> {
    let demoted = cluster.brokers.iter().filter(|b| request.demotes(b)).map(|b| b.id).collect_vec();
    let is_up = |id: BrokerId| cluster.is_up(id);
    let stuck = cluster.partitions.iter().zip(after).positions(|(partition, list)| {
        partition
            .leader
            .flatten()
            .is_some_and(|id| demoted.contains(&id) && list[1..].contains(&id))
            && partition.replicas.contains(&list[0])
            && partition.is_lagging(list[0])
            && is_up(list[0])
    });
    let partitions = stuck.map(|index| cluster.partition_name(index)).collect_vec();
    let cause = "A demoted broker leads these partitions in place of a preferred leader that is out of sync, \
        so no election can take them off it. Plan again once that replica has caught up.";
    (!partitions.is_empty()).then(|| Unmet { cause: cause.into(), partitions })
}

/// The brokers that a plan which may move only some replicas leaves above the policy's cap.
pub fn above_cap(cluster: &Cluster, request: &Request, optimised: &Optimised) -> Option<Unmet> {
    let cap = request.replica_cap()?;
    let over = cluster.brokers.iter().zip(&optimised.totals);
    let over = over.filter(|(_, totals)| totals.replicas > cap.into());
    let over =
        text::list(over.map(|(b, totals)| format!("broker {} has {}", b.id, totals.replicas)));
    let way_out = if request.leaders_only {
        "Leave out --leaders-only"
    } else if request.is_targeted() {
        "Add --rebalance"
    } else {
        "Let more of its partitions move"
    };
    let cause = format!("The policy allows {cap} replicas on a broker, but {over}. {way_out}.");
    (!over.is_empty()).then_some(Unmet { cause, partitions: Vec::new() })
}

/// The disks that the plan leaves above the fill limit, as a sentence with the way out.
pub fn full_disks(
    cluster: &Cluster,
    request: &Request,
    objective: &Objective,
    optimised: &Optimised,
    room: &Room,
) -> Option<String> {
    let over = cluster.brokers.iter().enumerate().filter_map(|(at, broker)| {
        let limit = objective.fill_limits[at].and(request.disk_limit(broker))?;
        let over = optimised.totals[at].disk() - limit as i64;
        (over > 0).then_some((broker.id, Bytes(over as u64)))
    });
    let over = Some(over.collect_vec()).filter(|over| !over.is_empty())?;
    let on_them =
        cluster.partitions.iter().filter(|p| over.iter().any(|own| p.replicas.contains(&own.0)));
    let held_back = on_them.map(|p| cluster.topic_of(p)).filter(|topic| !request.selects(topic));
    let held_back = match text::list(held_back.map(|topic| &topic.name).dedup()).as_str() {
        "" => String::new(),
        names => {
            format!(" It holds {names}, which the policy freezes or the topic flags leave out.")
        }
    };
    let over = text::list(over.iter().map(|(id, bytes)| format!("broker {id} by {bytes}")));
    let way_out = if request.is_targeted() && !request.repair {
        "Add --repair or --rebalance to relieve it"
    } else if request.leaders_only {
        "Leave out --leaders-only to relieve it"
    } else if !objective.goals.contains(&Goal::Fill) {
        "Add fill to --goals to relieve it"
    } else if request.max_moves.is_some() || request.max_bytes.is_some() {
        "Raise the budget, or plan again once this plan has run"
    } else if !held_back.is_empty() {
        "Let more topics move, free some space, or add a broker"
    } else if room.is_tightened() && optimised.scores[Goal::Moves] > 0 {
        "Plan again once this plan has run, since other log directories may then have room, or add a broker"
    } else {
        "Add a broker, free some space, or raise --max-disk-fill"
    };
    let limit = request.fill_limit();
    Some(format!("A disk stays above the fill limit of {limit}: {over}.{held_back} {way_out}."))
}

/// The partitions that a targeted request copies, and that a rebalance could spread over more racks.
pub fn badly_spread(
    cluster: &Cluster,
    request: &Request,
    problem: &Problem,
    lists: &[List],
) -> Option<Warning> {
    if !request.is_targeted() || request.repair {
        return None;
    }
    let partitions = problem.all().filter(|&index| {
        let kept = &problem.partitions[index].current;
        // Where the replicas that stay are well spread, the report's risks speak for the new ones.
        problem.new_replicas(index, &lists[index]) > 0
            && problem.violations(&lists[index]) > problem.min_violations(index)
            && problem.violations(kept) > problem.min_violations(index)
    });
    let names = partitions.map(|index| cluster.partition_name(index)).collect_vec();
    (!names.is_empty()).then(|| Warning::StillBadlySpread {
        count: text::count(names.len(), "partition"),
        names: text::list(&names),
    })
}

/// Says that more copying was found to buy too little, and how to have it anyway.
pub fn forgone(optimised: &Optimised) -> Option<Warning> {
    (optimised.forgone_bytes > 0)
        .then(|| Warning::Forgone(Bytes(optimised.forgone_bytes as u64).to_string()))
}
