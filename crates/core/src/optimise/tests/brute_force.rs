//! Tries every plan. The rules are restated from the manual, so a slip in the planner's own shows as
//! a difference.

use itertools::Itertools;

use super::cases::Case;
use crate::{
    model::{
        cluster::{Assignment, Broker, BrokerId, BrokerState, Partition, Replicas},
        goal::{Goal, Scores},
        resource::Resource,
    },
    objective::Objective,
};

/// The best value of each goal in rank order, or `None` if the request allows no plan.
pub fn optimum(case: &Case) -> Option<Scores> {
    let best = optimum_as_asked(case)?;
    let relaxed = case.request.with_replacing_relaxed().map(|request| case.with_request(request));
    let goals = Objective::new(
        &case.cluster,
        &case.request,
        case.cluster.partitions.iter().map(|p| p.replicas.len()),
    )
    .goals;
    let above_moves = |scores: &Scores| {
        goals
            .iter()
            .take_while(|&&goal| goal != Goal::Moves)
            .map(|&goal| scores[goal])
            .collect_vec()
    };
    [best].into_iter().chain(relaxed.as_ref().and_then(optimum_as_asked)).min_by_key(above_moves)
}

/// The same, with every replacement like for like.
fn optimum_as_asked(case: &Case) -> Option<Scores> {
    best_plans(case).map(|(best, _)| best)
}

/// The same, where peaks may rise.
pub fn optimum_at_any_peak(case: &Case) -> Option<Scores> {
    search(case, false).map(|(best, _)| best)
}

/// Those values, and every plan that has them. Followers are in no particular order, so `failover` is
/// left out.
pub fn best_plans(case: &Case) -> Option<(Scores, Vec<Assignment>)> {
    search(case, true)
}

fn search(case: &Case, guards_peaks: bool) -> Option<(Scores, Vec<Assignment>)> {
    let Case { cluster, request, .. } = case;
    let staying = cluster
        .brokers
        .iter()
        .filter(|b| b.state.is_up() && !request.is_leaving(b.id))
        .collect_vec();
    if staying.len() < request.replication_factor.map_or(1, usize::from)
        || staying.iter().all(|broker| request.demotes(broker))
        || request
            .replace_broker
            .iter()
            .any(|pair| !receives(case, cluster.broker(pair.value).unwrap()))
        || !policy_can_be_met(case)
    {
        return None;
    }
    let mut options =
        cluster.partitions.iter().map(|partition| lists(case, partition, true)).collect_vec();
    let objective = Objective::new(cluster, request, options.iter().map(|lists| lists[0].len()));
    for &index in &objective.hot_spots {
        options[index] = vec![Replicas::from_slice(&cluster.partitions[index].target())];
    }
    let caps = cluster.brokers.iter().map(|b| replica_cap(case, b.id)).collect_vec();
    let is_under_caps = |plan: &Assignment| {
        let held = |broker: &Broker| plan.iter().filter(|list| list.contains(&broker.id)).count();
        cluster.brokers.iter().zip(&caps).all(|(broker, &cap)| held(broker) <= cap)
    };
    if !objective.goals.contains(&Goal::Racks) {
        for (lists, partition) in options.iter_mut().zip(&cluster.partitions) {
            let cost = |list: &Replicas| (copies(partition, list), shared_racks(case, list));
            let max = lists.iter().map(cost).min()?.1;
            lists.retain(|list| shared_racks(case, list) <= max);
        }
    }
    let plans = options.into_iter().multi_cartesian_product();
    let plans = plans.filter(|plan| is_under_caps(plan) && is_within_limits(case, plan));
    let scores = plans.map(|plan| (objective.score(cluster, &plan), plan)).collect_vec();
    let keeps_peaks = keeps_peaks(case, &objective);
    let held = scores.iter().filter(|(_, plan)| keeps_peaks(plan)).cloned().collect();
    let (held, free) = (best_of(&objective, held), best_of(&objective, scores)?);
    let mends_as_much = |(held, _): &(Scores, _)| {
        [Goal::Racks, Goal::Fill].into_iter().all(|goal| held[goal] <= free.0[goal])
    };
    Some(held.filter(|held| guards_peaks && mends_as_much(held)).unwrap_or(free))
}

/// Whether a plan leaves each broker within its band, or no further above it than any is today.
fn keeps_peaks<'a>(case: &'a Case, objective: &'a Objective) -> impl Fn(&Assignment) -> bool + 'a {
    let today = objective.measure(&case.cluster, &case.cluster.assignment()).loads;
    let ranked = objective.goals.iter().take_while(|&&goal| goal != Goal::Moves).collect_vec();
    move |plan| {
        let loads = objective.measure(&case.cluster, plan).loads;
        itertools::izip!(&objective.resources, &today, loads).all(|(known, today, loads)| {
            let (top, brokers) = (|b: usize| known.shares.bands[b].high as f64, 0..loads.len());
            let sharing = brokers.clone().filter(|&b| known.shares.fair[b] >= 1.0);
            let peak = sharing.map(|b| today[b] as f64 / top(b)).fold(1.0, f64::max);
            let is_within = |b: usize| loads[b] <= today[b].max((peak * top(b)).round() as i64);
            case.request.is_targeted()
                || ![Resource::DISK, Resource::INGRESS, Resource::EGRESS].contains(&known.resource)
                || !ranked.contains(&&Goal::Load(known.resource))
                || brokers.filter(|&b| objective.staying[b]).all(is_within)
        })
    }
}

fn best_of(
    objective: &Objective,
    mut scores: Vec<(Scores, Assignment)>,
) -> Option<(Scores, Vec<Assignment>)> {
    let mut best = Scores::default();
    for &goal in objective.goals.iter().filter(|&&goal| goal != Goal::Failover) {
        for goal in [goal].into_iter().chain((goal == Goal::Moves).then_some(Goal::Copies)) {
            best[goal] = scores.iter().map(|(scores, _)| scores[goal]).min()?;
            scores.retain(|(scores, _)| scores[goal] <= objective.tie(goal, best[goal]));
        }
    }
    Some((best, scores.into_iter().map(|(_, plan)| plan).collect()))
}

fn replication_factor(case: &Case, partition: &Partition) -> usize {
    let topic = case.cluster.topic_of(partition);
    let asked = case.request.replication_factor.filter(|_| case.request.selects(topic));
    let ruled = case.request.rule_of(topic).and_then(|rule| rule.replication_factor);
    asked.or(ruled).map_or(partition.target().len(), usize::from)
}

/// Whether some assignment on the staying brokers keeps every rule, whatever it would take to get there.
fn policy_can_be_met(case: &Case) -> bool {
    let Case { cluster, request, .. } = case;
    let mut options = Vec::new();
    for partition in &cluster.partitions {
        let (topic, rf) = (cluster.topic_of(partition), replication_factor(case, partition));
        let holders = cluster.brokers.iter().filter(|broker| {
            !request.is_leaving(broker.id)
                && topic.pool.iter().all(|p| p.holders.contains(&broker.id))
        });
        let leads = |broker: &&Broker| {
            !request.demotes(broker) && topic.pool.iter().all(|p| p.leaders.contains(&broker.id))
        };
        let holders = holders.collect_vec();
        let has_leader = holders.iter().any(leads);
        if let Some(rule) = request.rule_of(topic).filter(|_| request.selects(topic)) {
            let limits_count = rule.pool.is_some() || rule.replication_factor.is_some();
            if (limits_count && rf > holders.len())
                || !has_leader
                || rule.replication_factor.is_some_and(|ruled| usize::from(ruled) != rf)
            {
                return false;
            }
        }
        let sets = holders.iter().copied().combinations(rf.min(holders.len()));
        options.push(sets.filter(|set| !has_leader || set.iter().any(leads)).collect_vec());
    }
    request.replica_cap().is_none_or(|cap| {
        options.into_iter().multi_cartesian_product().any(|sets| {
            sets.iter().flatten().counts_by(|broker| broker.id).values().all(|&n| n <= cap as usize)
        })
    })
}

/// The cap, or more for a broker that a targeted request does not relieve, or that has more
/// replicas that may not leave it.
fn replica_cap(case: &Case, broker: BrokerId) -> usize {
    let Some(cap) = case.request.replica_cap() else { return usize::MAX };
    let stays = |partition: &&Partition| {
        let may_leave = || lists(case, partition, false).iter().any(|list| !list.contains(&broker));
        partition.target().contains(&broker) && (case.request.is_targeted() || !may_leave())
    };
    case.cluster.partitions.iter().filter(stays).count().max(cap as usize)
}

fn copies(partition: &Partition, list: &[BrokerId]) -> usize {
    list.iter().filter(|id| !partition.replicas.contains(id)).count()
}

/// Pairs in one zone, then pairs in one rack.
fn shared_racks(case: &Case, list: &[BrokerId]) -> i64 {
    let has_zones = case.cluster.brokers.iter().any(|broker| broker.zone.is_some());
    let brokers = list.iter().map(|&id| case.cluster.broker(id).unwrap());
    let cost = |[a, b]: [&Broker; 2]| {
        i64::from(a.rack == b.rack) + 1000 * i64::from(has_zones && a.zone == b.zone)
    };
    brokers.array_combinations().map(cost).sum()
}

fn bytes_on(case: &Case, assignment: &Assignment, broker: BrokerId) -> u64 {
    let held =
        case.cluster.partitions.iter().zip(assignment).filter(|(_, list)| list.contains(&broker));
    held.map(|(partition, _)| partition.size_on(broker).unwrap_or(0)).sum()
}

fn receives(case: &Case, broker: &Broker) -> bool {
    let Case { cluster, request, .. } = case;
    let is_full = request
        .disk_limit(broker)
        .is_some_and(|limit| bytes_on(case, &cluster.assignment(), broker.id) > limit);
    broker.state == BrokerState::Live
        && !(request.is_leaving(broker.id) || request.exclude_broker.contains(&broker.id))
        && (request.only_to.is_empty() || request.only_to.contains(&broker.id))
        && !(is_full && request.is_targeted())
}

/// Every list that one partition may end with.
pub fn lists(case: &Case, partition: &Partition, heeds_leaders: bool) -> Vec<Replicas> {
    let Case { cluster, request, .. } = case;
    let (before, topic) = (Replicas::from_slice(&partition.target()), cluster.topic_of(partition));
    let broker = |id: &BrokerId| cluster.broker(*id).unwrap();
    let may_hold = |id: &BrokerId| {
        !request.is_leaving(*id) && topic.pool.iter().all(|p| p.holders.contains(id))
    };
    let may_lead = |id: &BrokerId| {
        !request.demotes(broker(id)) && topic.pool.iter().all(|p| p.leaders.contains(id))
    };
    let lags = |id: &BrokerId| before.contains(id) && partition.is_lagging(*id);
    let rf = replication_factor(case, partition);
    let stays_down = |id: &BrokerId| !broker(id).state.is_up() && !request.is_leaving(*id);
    let has_down = before.iter().any(stays_down);
    let stand_in = partition.replicas.iter().find(|id| broker(id).state.is_up());
    let needs_other_set = !before.iter().all(may_hold) || rf != before.len();
    let must_change = needs_other_set
        || !may_lead(&before[0])
        || (stays_down(&before[0]) && stand_in.is_some_and(|id| request.demotes(broker(id))));

    let successor = |id: &BrokerId| {
        let pair = request.replace_broker.iter().find(|pair| pair.broker == *id);
        pair.map(|pair| pair.value).filter(|new| !before.contains(new) && may_hold(new))
    };
    let start = before.iter().map(|id| successor(id).unwrap_or(*id)).collect_vec();
    let survivors = start.iter().copied().filter(may_hold).collect_vec();
    let in_sync = survivors.iter().copied().filter(|id| !lags(id)).collect_vec();
    let has_laggard = in_sync.len() < survivors.len();
    if !request.selects(topic)
        || (request.is_targeted() && !must_change)
        || (request.leaders_only && rf != before.len())
        || partition.moving.is_some()
        || !before.iter().any(|id| broker(id).state.is_up())
        || before
            .iter()
            .any(|id| broker(id).state == BrokerState::Cordoned && !request.is_leaving(*id))
        || (has_down && needs_other_set)
        || (stays_down(&before[0]) && !must_change)
        || (has_laggard && in_sync.len() < rf && before.iter().any(|id| !may_hold(id) && !lags(id)))
    {
        return vec![before];
    }

    let is_usable =
        |id: &BrokerId| survivors.contains(id) || (may_hold(id) && receives(case, broker(id)));
    let added = |set: &[BrokerId]| set.iter().filter(|id| !survivors.contains(id)).count();
    let is_allowed = |set: &Vec<BrokerId>| {
        let keeps_in_sync = match in_sync.len() >= rf {
            true => set.iter().all(|id| in_sync.contains(id)),
            false => in_sync.iter().all(|id| set.contains(id)),
        };
        before.iter().filter_map(successor).all(|new| set.contains(&new))
            && (keeps_in_sync || !has_laggard)
            && (added(set) == 0 || !(request.leaders_only || has_down))
            && (added(set) == rf.saturating_sub(survivors.len()) || !request.is_targeted())
    };
    let sets = cluster
        .brokers
        .iter()
        .map(|b| b.id)
        .filter(is_usable)
        .combinations(rf)
        .filter(is_allowed)
        .collect_vec();
    let rotations = |set: &Vec<BrokerId>| {
        (0..rf)
            .map(|first| set.iter().copied().cycle().skip(first).take(rf).collect::<Replicas>())
            .collect_vec()
    };
    let mut lists = sets
        .iter()
        .flat_map(rotations)
        .filter(|list| (list[0] == start[0] || !lags(&list[0])) && !stays_down(&list[0]))
        .collect_vec();
    let has_leader = lists.iter().any(|list| may_lead(&list[0]));
    let is_fixed = sets.len() == 1 && added(&sets[0]) == 0 && sets[0].contains(&start[0]);
    let is_like_for_like = request.is_targeted()
        && start != before.to_vec()
        && survivors.len() == rf
        && start.len() == rf;
    let keeps_leader = if has_leader { is_like_for_like && may_lead(&start[0]) } else { is_fixed };
    let is_led = |list: &Replicas| {
        if keeps_leader { list[0] == start[0] } else { may_lead(&list[0]) || !has_leader }
    };
    lists.retain(|list| !heeds_leaders || is_led(list));
    if lists.is_empty() { vec![before] } else { lists }
}

fn is_within_limits(case: &Case, plan: &Assignment) -> bool {
    let Case { cluster, request, .. } = case;
    let added = || cluster.partitions.iter().zip(plan).map(|(p, list)| (p, copies(p, list) as u64));
    let fetched =
        |p: &Partition| p.copy_bytes().unwrap_or(0).min(p.unuploaded_bytes.unwrap_or(u64::MAX));
    let bytes = || added().map(|(p, copies)| copies * fetched(p)).sum::<u64>();
    let fits = |broker: &Broker| {
        let held = |assignment| bytes_on(case, assignment, broker.id);
        request.disk_limit(broker).is_none_or(|limit| {
            held(plan) <= limit.max(bytes_on(case, &cluster.assignment(), broker.id))
        })
    };
    request.max_moves.is_none_or(|max| added().map(|added| added.1).sum::<u64>() <= max)
        && request.max_bytes.is_none_or(|max| bytes() <= max.0)
        && cluster.brokers.iter().all(fits)
}
