//! The `failover` goal: its bound against brute force, and what it may not change.

use itertools::Itertools;

use super::{
    brute_force,
    cases::{Case, Size},
    for_seeds, plan,
};
use crate::{
    model::{
        cluster::{Assignment, BrokerId, Partition, Replicas},
        goal::Goal,
    },
    plan::Plan,
};

fn is_changed(partition: &Partition, list: &[BrokerId]) -> bool {
    let before = partition.target();
    list[0] != before[0] || !list.iter().sorted().eq(before.iter().sorted())
}

/// Every order that the manual allows for these brokers and this leader, and a few more: it does not
/// keep demoted or lagging followers from moving up.
fn orders(case: &Case, partition: &Partition, list: &Replicas) -> Vec<Replicas> {
    let (request, before) = (&case.request, partition.target());
    let successor = |&id: &BrokerId| {
        let pair = request.replace_broker.iter().find(|pair| pair.broker == id);
        pair.map(|pair| pair.value).filter(|new| list.contains(new) && !before.contains(new))
    };
    let start = before.iter().map(|id| successor(id).unwrap_or(*id)).collect_vec();
    let new = list.iter().copied().filter(|id| !start.contains(id)).collect_vec();
    let in_place = |new: Vec<BrokerId>| {
        let mut new = new.into_iter();
        let kept = |id: &BrokerId| if list.contains(id) { Some(*id) } else { new.next() };
        let by_assignment = start.iter().filter_map(kept).collect_vec();
        [list[0]].into_iter().chain(by_assignment).chain(new).unique().collect::<Replicas>()
    };
    let may_reorder = match request.goals.contains(&Goal::Failover) {
        true => brute_force::lists(case, partition, true).len() > 1,
        false => {
            !request.is_targeted()
                && is_changed(partition, list)
                && brute_force::lists(case, partition, true).len() > 1
        }
    };
    let with_next_leader = |&next_leader: &BrokerId| {
        [list[0], next_leader].iter().chain(list).copied().unique().collect()
    };
    match may_reorder && list.len() > 1 {
        true => list[1..].iter().map(with_next_leader).collect(),
        false => new.iter().copied().permutations(new.len()).map(in_place).collect(),
    }
}

fn least(case: &Case, plan: &Plan, lists: &Assignment) -> i64 {
    let each = case.cluster.partitions.iter().zip(lists).map(|(p, list)| orders(case, p, list));
    let score = |lists: Assignment| plan.objective.score(&case.cluster, &lists)[Goal::Failover];
    each.multi_cartesian_product().map(score).min().unwrap()
}

fn naming_failover(case: &Case) -> Case {
    let others =
        if case.request.goals.is_empty() { Goal::all() } else { case.request.goals.clone() };
    let goals = others.into_iter().chain([Goal::Failover]).unique().collect();
    case.with_request(case.request.with(|spec| spec.goals = goals))
}

#[test]
fn the_bound_is_never_above_the_brute_force_optimum() {
    let mut are_tight = Vec::new();
    for_seeds(1500, 0.6, |&seed| {
        let mut case = Case::random(seed, Size::Tiny, seed % 4 == 0);
        if seed % 3 == 0 {
            case = naming_failover(&case);
        }
        let plan = plan(&case).filter(|_| case.request.with_replacing_relaxed().is_none());
        let Some((plan, (_, mut best))) = plan.zip(brute_force::best_plans(&case)) else {
            return false;
        };
        let Some(goal) = plan.goals.iter().find(|goal| goal.name == Goal::Failover) else {
            return false;
        };
        let changed = |lists: &Assignment| {
            case.cluster.partitions.iter().zip(lists).map(|(p, l)| is_changed(p, l)).collect_vec()
        };
        let is_named = case.request.goals.contains(&Goal::Failover);
        best.retain(|lists| is_named || changed(lists) == changed(&plan.after));
        let optimum = best.iter().map(|lists| least(&case, &plan, lists)).min().unwrap();
        assert!(goal.bound <= optimum, "{goal:?}, best {optimum}\n{case}");
        are_tight.push(goal.bound == optimum);
        true
    });
    // A bound of zero would be valid too.
    assert!(are_tight.iter().filter(|&&is_tight| is_tight).count() * 4 > are_tight.len() * 3);
}

#[test]
fn by_default_it_changes_the_same_partitions_and_costs_no_goal_anything() {
    let mut gains = 0;
    for_seeds(40, 0.4, |&seed| {
        let case = Case::random(seed, Size::Medium, seed % 8 == 0);
        let Some(with) = plan(&case).filter(|_| case.request.goals.is_empty()) else {
            return false;
        };
        let goals = with.goals.iter().map(|goal| goal.name).filter(|&name| name != Goal::Failover);
        let request = case.request.with(|spec| spec.goals = goals.collect());
        let without = plan(&case.with_request(request)).unwrap();
        let changed =
            |plan: &Plan| plan.changes.iter().map(|change| change.partition).collect_vec();
        assert_eq!(changed(&with), changed(&without), "{case}");
        for (with, without) in with.goals.iter().zip(&without.goals) {
            assert!(with.value <= without.value, "{with:?} {without:?}\n{case}");
        }
        let failover =
            |plan: &Plan| with.objective.score(&case.cluster, &plan.after)[Goal::Failover];
        gains += usize::from(failover(&with) < failover(&without));
        true
    });
    assert!(gains >= 5, "only {gains} plans gained");
}

#[test]
fn once_named_a_second_plan_still_changes_nothing() {
    for_seeds(40, 0.25, |&seed| {
        let mut case = naming_failover(&Case::random(seed, Size::Medium, seed % 8 == 0));
        let Some(first) = plan(&case).filter(|first| super::plans::settles(&case, first)) else {
            return false;
        };
        let description = case.to_string();
        case.apply(&first);
        assert_eq!(plan(&case).map(|plan| plan.changes), Some(Vec::new()), "{description}");
        true
    });
}
