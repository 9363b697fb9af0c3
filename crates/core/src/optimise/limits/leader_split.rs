//! The most even leader counts that pools allow, found by counting alone.
//!
//! **Method.** Brokers are sorted into tiers, from the highest fair share to the lowest. Each
//! partition is counted for the last tier that could lead it, and each tier shares its partitions
//! evenly. A tier that ends emptier than the next is merged with it (pool adjacent violators). The
//! water levels then fall from tier to tier, so no partition could be led more cheaply elsewhere,
//! and by weak duality no plan costs less.
//!
//! **Example.** Brokers 1 to 3, one in each rack, must lead a tenant's 30 partitions. Six others may
//! go anywhere, so they count for the tier of brokers 4 to 6. That gives 10 each and 2 each.
//!
//! **Weak spots.** Racks and budgets are ignored, and pinned partitions do not affect the tiers.

use itertools::Itertools;

use super::leader_limits;
use crate::{
    objective::{Band, Role},
    optimise::curve::{Curve, even_ranges, min_cost, water_level},
    problem::{Broker, Problem},
};

/// Fair shares are found by iteration, so those of one tier differ by up to this part.
const SAME_SHARE: f64 = 1e-5;

pub struct LeaderSplit {
    /// No plan has a lower value of `leaders`.
    pub cost: i64,
    /// By broker: the range of its leader count in any plan of that cost.
    pub ranges: Vec<Band>,
}

struct Tier {
    brokers: Vec<usize>,
    partitions: i64,
}

impl LeaderSplit {
    pub fn of(problem: &Problem) -> Self {
        let (curves, limits) =
            (Curve::all(problem, Role::Leader), leader_limits(problem, problem.all()));
        let members =
            |tier: &Tier| tier.brokers.iter().map(|&b| (curves[b], limits[b])).collect_vec();
        let level = |tier: &Tier| {
            let fits = tier.brokers.iter().map(|&b| limits[b].high).sum::<i64>() >= tier.partitions;
            if fits { water_level(members(tier).into_iter(), tier.partitions) } else { i64::MAX }
        };
        let mut merged: Vec<Tier> = Vec::new();
        for mut tier in tiers(problem) {
            while let Some(fuller) = merged.pop_if(|fuller| level(fuller) <= level(&tier)) {
                tier.brokers.extend(fuller.brokers);
                tier.partitions += fuller.partitions;
            }
            merged.push(tier);
        }
        let mut split = Self { cost: 0, ranges: limits.clone() };
        for tier in &merged {
            split.cost += min_cost(members(tier).into_iter(), tier.partitions);
            let (curves, limits): (Vec<_>, Vec<_>) = members(tier).into_iter().unzip();
            let ranges = even_ranges(&curves, &limits, tier.partitions);
            tier.brokers.iter().zip(ranges).for_each(|(&b, range)| split.ranges[b] = range);
        }
        split
    }
}

/// The tiers, highest fair share first.
fn tiers(problem: &Problem) -> Vec<Tier> {
    let (objective, brokers) = (problem.objective, 0..problem.brokers());
    if objective.classes.len() == 1 {
        return vec![Tier { brokers: brokers.collect(), partitions: problem.all().len() as i64 }];
    }
    let share = |b: usize| objective.leaders.fair[b] * objective.inverse_weights[b] as f64;
    let sorted = brokers.sorted_by(|&a, &b| share(b).total_cmp(&share(a))).collect_vec();
    let alike = sorted.chunk_by(|&a, &b| share(a) - share(b) <= SAME_SHARE * share(a));
    let mut tiers =
        alike.map(|alike| Tier { brokers: alike.to_vec(), partitions: 0 }).collect_vec();
    let mut tier_of = vec![0; problem.brokers()];
    for (at, tier) in tiers.iter().enumerate() {
        tier.brokers.iter().for_each(|&broker| tier_of[broker] = at);
    }
    let tier = |broker: Broker| tier_of[usize::from(broker)];
    // By class: the last tier in which a new replica could lead, without and with the rule waived.
    let last_new = |class: u16| {
        let leading = problem.receivers_of(class).filter(|&broker| problem.leads(class, broker));
        [leading.map(tier).max(), problem.receivers_of(class).map(tier).max()]
    };
    let last_new = (0..problem.receivers.len() as u16).map(last_new).collect_vec();
    for (partition, constraints) in problem.partitions.iter().enumerate() {
        let held = constraints.current.iter().filter(|&&b| problem.may_lead(partition, b));
        let new = last_new[usize::from(constraints.class)]
            [usize::from(constraints.leader_rule_waived)]
        .filter(|_| constraints.may_add && !constraints.leader_fixed);
        let last = held.map(|&broker| tier(broker)).max().max(new);
        tiers[last.unwrap_or(0)].partitions += 1;
    }
    tiers
}
