//! What a budget can buy at most. Each bound is 0 where there is no budget.

use itertools::Itertools;

use crate::{
    model::goal::Goal,
    objective::{Band, Role},
    optimise::{
        Cancellation,
        curve::{Curve, min_cost},
        flow::replicas::ReplicaFlow,
        score::Score,
    },
    problem::{Broker, Problem},
};

/// A copy lowers `racks` by at most what the partition's worst placed replica adds to it. So taking
/// the best gains first, with a fraction of the last, overstates what the budget buys.
pub fn racks(problem: &Problem, cancel: &Cancellation) -> i64 {
    if !problem.has_budget() {
        return 0;
    }
    let solve = |goals| ReplicaFlow::solve(problem, goals, problem.current_lists(), false, cancel);
    let (start, best) = (solve(&[Goal::Moves, Goal::Racks]).lists, solve(&[Goal::Racks]).lists);
    let mut gains = Vec::new();
    let (mut replicas, mut bytes) = (problem.budget.replicas, problem.budget.bytes);
    for (partition, (start, best)) in start.iter().zip(&best).enumerate() {
        let forced = problem.new_replicas(partition, start);
        (replicas, bytes) = (replicas - forced, bytes - forced * problem.size(partition));
        let mut left = problem.violations(start) - problem.violations(best);
        let added = |&b: &Broker| problem.violations_beside(start, Some(b), problem.rack(b));
        let step = start.iter().map(added).max().unwrap_or(0).max(1);
        while left > 0 {
            gains.push((left.min(step), problem.size(partition)));
            left -= step;
        }
    }
    gains.sort_unstable_by_key(|&(gain, _)| -gain);
    let by_replicas: i64 = gains.iter().take(replicas.max(0) as usize).map(|&(gain, _)| gain).sum();
    gains.sort_by(|a, b| {
        (i128::from(b.0) * i128::from(a.1)).cmp(&(i128::from(a.0) * i128::from(b.1)))
    });
    let mut by_bytes = 0;
    for (gain, size) in gains {
        if size > bytes {
            by_bytes +=
                (i128::from(gain) * i128::from(bytes.max(0)) / i128::from(size.max(1))) as i64;
            break;
        }
        (by_bytes, bytes) = (by_bytes + gain, bytes - size);
    }
    Score::of_plan(problem, &start).0.goals[Goal::Racks] - by_replicas.min(by_bytes)
}

/// Each copy adds one replica to one broker.
pub fn replicas(problem: &Problem) -> i64 {
    within_budget(problem, Role::Replica, all_replicas(problem))
}

/// A broker leads at most what it holds, and each copy lets it lead one more.
pub fn leaders(problem: &Problem) -> i64 {
    within_budget(problem, Role::Leader, problem.partitions.len() as i64)
}

fn all_replicas(problem: &Problem) -> i64 {
    problem.partitions.iter().map(|constraints| i64::from(constraints.rf)).sum()
}

/// The least cost of counts that add up to `total`, if units can be taken freely from what brokers
/// hold now but added only by copying. Adding and taking are costed apart, which can only
/// understate the cost.
fn within_budget(problem: &Problem, role: Role, total: i64) -> i64 {
    if !problem.has_budget() {
        return 0;
    }
    let (curves, max_copies) = (Curve::all(problem, role), max_copies(problem));
    let mut start = vec![0; problem.brokers()];
    let current = problem.partitions.iter().flat_map(|constraints| &constraints.current);
    current.for_each(|&broker| start[usize::from(broker)] += 1);
    let held: i64 = start.iter().sum();
    let at_start: i64 = curves.iter().zip(&start).map(|(curve, &count)| curve.cost(count)).sum();
    let split = |limits: &dyn Fn(i64) -> Band, total: i64| {
        min_cost(curves.iter().copied().zip(start.iter().map(|&count| limits(count))), total)
    };
    let cost = |copies: i64| {
        split(&|count| Band::new(0, count), total - copies)
            + split(&|count| Band::new(count, count + max_copies), held + copies)
            - at_start
    };
    // The cost is convex in how many copies are made.
    let (mut low, mut high) = ((total - held).max(0), max_copies.min(total));
    while low < high {
        let middle = (low + high) / 2;
        if cost(middle + 1) < cost(middle) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    cost(low)
}

/// The most new replicas that the budget can pay for.
fn max_copies(problem: &Problem) -> i64 {
    let open = problem.partitions.iter().enumerate().filter(|(_, constraints)| constraints.may_add);
    let sizes = open.flat_map(|(partition, constraints)| {
        std::iter::repeat_n(problem.size(partition), constraints.rf.into())
    });
    let mut left = problem.budget.bytes;
    let affordable = sizes.sorted_unstable().take_while(|size| {
        left -= size;
        left >= 0
    });
    problem.budget.replicas.min(affordable.count() as i64)
}
