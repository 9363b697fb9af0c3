//! Tries every plan. The rules are restated here, so a slip in the planner's own shows as a difference.

use itertools::Itertools;

use super::cases::Case;
use crate::{
    model::{
        cluster::{Assignment, BrokerId, Replicas},
        goal::Scores,
    },
    objective::Objective,
};

/// The best value of each goal in rank order, or `None` if the request allows no plan.
pub fn optimum(case: &Case) -> Option<Scores> {
    let Case { cluster, request, .. } = case;
    let staying =
        cluster.brokers.iter().filter(|broker| !request.is_leaving(broker.id)).collect_vec();
    if staying.len() < request.replication_factor.map_or(1, usize::from)
        || staying.iter().all(|broker| request.demotes(broker))
    {
        return None;
    }
    let options = (0..cluster.partitions.len()).map(|index| lists(case, index)).collect_vec();
    let objective = Objective::new(cluster, request, options.iter().map(|lists| lists[0].len()));
    let plans =
        options.into_iter().multi_cartesian_product().filter(|plan| is_within_limits(case, plan));
    let mut scores = plans.map(|plan| objective.score(cluster, &plan)).collect_vec();
    let mut best = Scores::default();
    for &goal in &objective.goals {
        best[goal] = scores.iter().map(|scores| scores[goal]).min()?;
        scores.retain(|scores| scores[goal] <= objective.tie(goal, best[goal]));
    }
    Some(best)
}

fn bytes_on(case: &Case, assignment: &Assignment, broker: BrokerId) -> u64 {
    let held =
        case.cluster.partitions.iter().zip(assignment).filter(|(_, list)| list.contains(&broker));
    held.map(|(partition, _)| partition.size_bytes.unwrap_or(0)).sum()
}

/// Every list that one partition may end with.
fn lists(case: &Case, index: usize) -> Vec<Replicas> {
    let Case { cluster, request, .. } = case;
    let partition = &cluster.partitions[index];
    let before = &partition.replicas;
    let rf = request.replication_factor.map_or(before.len(), usize::from);
    let is_demoted = |id: &BrokerId| request.demote_broker.contains(id);
    let survivors = before.iter().filter(|&&id| !request.is_leaving(id)).count();
    let must_change = survivors < before.len() || rf != before.len() || is_demoted(&before[0]);
    if !request.selects(&cluster.topic_of(partition).name)
        || (request.is_targeted() && !must_change)
    {
        return vec![before.clone()];
    }
    let usable = cluster.brokers.iter().filter(|broker| {
        let is_full = request
            .disk_limit(broker)
            .is_some_and(|limit| bytes_on(case, &cluster.assignment(), broker.id) > limit);
        let receives =
            !(request.leaders_only || is_full || request.exclude_broker.contains(&broker.id));
        !request.is_leaving(broker.id) && (receives || before.contains(&broker.id))
    });
    let copies = |set: &Vec<BrokerId>| set.iter().filter(|id| !before.contains(id)).count();
    let sets = usable
        .map(|broker| broker.id)
        .combinations(rf)
        .filter(|set| !request.is_targeted() || copies(set) == rf.saturating_sub(survivors));
    let led = sets.flat_map(|set| {
        (0..rf).map(move |first| {
            set.iter().copied().cycle().skip(first).take(rf).collect::<Replicas>()
        })
    });
    let allowed = led.filter(|list| !is_demoted(&list[0])).collect_vec();
    if allowed.is_empty() { vec![before.clone()] } else { allowed }
}

fn is_within_limits(case: &Case, plan: &Assignment) -> bool {
    let Case { cluster, request, .. } = case;
    let added = cluster.partitions.iter().zip(plan).flat_map(|(partition, list)| {
        list.iter()
            .filter(|id| !partition.replicas.contains(id))
            .map(|_| partition.size_bytes.unwrap_or(0))
    });
    request.max_moves.is_none_or(|most| added.clone().count() as u64 <= most)
        && request.max_bytes.is_none_or(|most| added.sum::<u64>() <= most.0)
        && cluster.brokers.iter().all(|broker| {
            let limit = request.disk_limit(broker);
            limit.is_none_or(|limit| {
                bytes_on(case, plan, broker.id)
                    <= limit.max(bytes_on(case, &cluster.assignment(), broker.id))
            })
        })
}
