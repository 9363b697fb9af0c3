//! The dual value of a replica flow's certificate.
//!
//! Tiers are compared lexicographically. Each partition takes the replica set with the lowest cost
//! plus potentials. Each broker takes the count with the lowest cost less potential times count. The
//! sum is a lower bound on any plan's goals, in that order.

use std::array::from_fn;

use itertools::Itertools;

use super::{
    convex::{minimise, squared},
    upper_bounds::UpperBounds,
};
use crate::{
    model::goal::Goal,
    objective::Band,
    problem::{Broker, List, Problem, ReplicaTier},
};

/// One for each of the flow's goals.
const MAX_TIERS: usize = 3;

/// By tier.
type Cost = [i64; MAX_TIERS];

/// Finds each partition's cheapest replica set at the certificate's potentials.
struct Chooser<'a> {
    problem: &'a Problem<'a>,
    per_violation: Cost,
    per_byte_copied: Cost,
    /// By broker.
    potentials: Vec<Cost>,
    /// By class: each rack's receivers. Brokers and racks are both sorted, the lowest potential first.
    receivers: Vec<Vec<Vec<Broker>>>,
}

impl<'a> Chooser<'a> {
    /// `None` if the tiers are malformed.
    fn new(problem: &'a Problem, tiers: &[ReplicaTier]) -> Option<Self> {
        let is_sound = |tier: &ReplicaTier| {
            tier.potentials.len() == problem.brokers()
                && tier.weights.iter().all(|&(goal, weight)| {
                    weight > 0 && [Goal::Racks, Goal::Replicas, Goal::Moves].contains(&goal)
                })
        };
        if tiers.len() > MAX_TIERS || !tiers.iter().all(is_sound) {
            return None;
        }
        let by_tier =
            |value: &dyn Fn(&ReplicaTier) -> i64| from_fn(|at| tiers.get(at).map_or(0, value));
        let potentials: Vec<Cost> =
            (0..problem.brokers()).map(|b| by_tier(&|t| t.potentials[b])).collect();
        let potential = |&broker: &Broker| potentials[usize::from(broker)];
        let racks = |class: usize| {
            let brokers = problem.receivers_of(class as u16).sorted_by_key(potential);
            let racks = brokers.into_group_map_by(|&broker| problem.rack(broker)).into_values();
            racks.sorted_by_key(|rack| (potential(&rack[0]), rack[0])).collect()
        };
        Some(Self {
            problem,
            per_violation: by_tier(&|tier| weight(tier, Goal::Racks)),
            per_byte_copied: by_tier(&|tier| weight(tier, Goal::Moves)),
            receivers: (0..problem.receivers.len()).map(racks).collect(),
            potentials,
        })
    }

    /// The cheapest list that includes `chosen`. The cost is convex over zones and the racks inside
    /// them, so adding the cheapest broker each time gives it.
    fn cheapest(&self, partition: usize, mut chosen: List) -> Option<List> {
        let rf = usize::from(self.problem.partitions[partition].rf);
        while chosen.len() < rf {
            chosen.push(self.cheapest_addition(partition, &chosen)?);
        }
        (chosen.len() == rf).then_some(chosen)
    }

    fn cheapest_addition(&self, partition: usize, list: &[Broker]) -> Option<Broker> {
        let (problem, constraints) = (self.problem, &self.problem.partitions[partition]);
        let violations = |broker| problem.violations_beside(list, None, problem.rack(broker));
        let kept = constraints.current.iter().filter(|broker| !list.contains(broker));
        let mut best = kept.map(|&broker| (self.cost(broker, violations(broker), 0), broker)).min();
        if constraints.may_add {
            let copied = problem.objective.copy_cost(partition);
            let is_new = |broker: &&Broker| !list.contains(broker) && !constraints.is_on(**broker);
            for rack in &self.receivers[usize::from(constraints.class)] {
                // Racks are sorted by potential, so no later one can be cheaper either.
                if best.is_some_and(|(cost, _)| cost <= self.cost(rack[0], 0, copied)) {
                    break;
                }
                if let Some(&broker) = rack.iter().find(is_new) {
                    let offer = (self.cost(broker, violations(broker), copied), broker);
                    best = Some(best.map_or(offer, |best| best.min(offer)));
                }
            }
        }
        best.map(|(_, broker)| broker)
    }

    /// The cost of a replica on `broker` that adds these rack `violations` and bytes `copied`.
    fn cost(&self, broker: Broker, violations: i64, copied: i64) -> Cost {
        let potentials = &self.potentials[usize::from(broker)];
        from_fn(|tier| {
            let copy = self.per_byte_copied[tier].saturating_mul(copied);
            copy.saturating_add(potentials[tier] + self.per_violation[tier] * violations)
        })
    }

    /// What a list adds to `racks` and to `moves`.
    fn goals(&self, partition: usize, list: &[Broker]) -> [i64; 2] {
        let problem = self.problem;
        let violations = (problem.violations(list) - problem.min_violations(partition)).max(0);
        [violations, problem.new_replicas(partition, list) * problem.objective.copy_cost(partition)]
    }
}

fn weight(tier: &ReplicaTier, goal: Goal) -> i64 {
    tier.weights.iter().filter(|weight| weight.0 == goal).map(|weight| weight.1).sum()
}

/// Each tier's dual value, or `None` if the tiers are malformed.
pub fn duals(problem: &Problem, tiers: &[ReplicaTier]) -> Option<Vec<i128>> {
    let chooser = Chooser::new(problem, tiers)?;
    let (mut racks, mut moves) = (0, problem.dictated_moves);
    let mut counts = vec![0; problem.brokers()];
    for (partition, constraints) in problem.partitions.iter().enumerate() {
        let list = chooser.cheapest(partition, List::from_slice(constraints.must_keep()))?;
        let [violations, copied] = chooser.goals(partition, &list);
        racks += violations;
        moves += copied;
        for broker in list {
            counts[usize::from(broker)] += 1;
        }
    }

    let mut ranges = count_ranges(problem);
    let mut duals = Vec::new();
    for tier in tiers {
        let weight = |goal| i128::from(weight(tier, goal));
        let mut dual =
            weight(Goal::Racks) * i128::from(racks) + weight(Goal::Moves) * i128::from(moves);
        for (broker, range) in ranges.iter_mut().enumerate() {
            let potential = i128::from(tier.potentials[broker]);
            let band = problem.objective.replicas.bands[broker];
            let cost = |count| {
                weight(Goal::Replicas) * squared(problem, broker, band, count)
                    - potential * i128::from(count)
            };
            let (least, best) = minimise(*range, cost);
            dual += least + potential * counts[broker];
            // Later tiers choose among the counts that are optimal for this one.
            *range = best;
        }
        duals.push(dual);
    }
    Some(duals)
}

/// By broker: the fewest and the most replicas that any plan can give it.
fn count_ranges(problem: &Problem) -> Vec<Band> {
    let mut ranges = vec![Band::default(); problem.brokers()];
    // By class: the partitions that any of its receivers could get.
    let mut open = vec![0; problem.receivers.len()];
    for (partition, constraints) in problem.partitions.iter().enumerate() {
        open[usize::from(constraints.class)] += i64::from(constraints.may_add);
        for &broker in &constraints.current {
            let (is_kept, is_open) =
                (constraints.must_keep().contains(&broker), problem.may_receive(partition, broker));
            ranges[usize::from(broker)] += Band::new(is_kept.into(), (!is_open).into());
        }
    }
    for (class, count) in (0..).zip(open) {
        problem.receivers_of(class).for_each(|broker| ranges[usize::from(broker)].high += count);
    }
    for (range, &cap) in ranges.iter_mut().zip(&problem.replica_caps) {
        range.high = range.clamp(cap);
    }
    ranges
}

/// The lower bound on `goal`. `None` unless each tier before the goal's own meets its upper bound.
pub fn bound(
    tiers: &[ReplicaTier],
    duals: &[i128],
    assumed: &UpperBounds,
    goal: Goal,
) -> Option<i128> {
    let upper_bound = |weights: &[(Goal, i64)]| -> Option<i128> {
        weights.iter().map(|&(goal, weight)| Some(assumed.on(goal)? * i128::from(weight))).sum()
    };
    for (tier, &dual) in tiers.iter().zip(duals) {
        let (&(last, weight), others) = tier.weights.split_last()?;
        if last == goal {
            // The rest of the dual value, divided by the goal's weight and rounded up.
            return Some(-(upper_bound(others)? - dual).div_euclid(weight.into()));
        }
        if upper_bound(&tier.weights)? != dual {
            return None;
        }
    }
    None
}

/// By partition: the brokers that could lead it in a plan within the upper bounds. `None` unless
/// those bounds hold every partition to its own optimum on the `kept` goals.
pub fn possible_leaders(
    problem: &Problem,
    kept: &[Goal],
    assumed: &UpperBounds,
) -> Option<Vec<List>> {
    let tier = |&goal: &Goal| ReplicaTier {
        weights: vec![(goal, 1)],
        potentials: vec![0; problem.brokers()],
    };
    let tiers = kept.iter().map(tier).collect_vec();
    let duals = duals(problem, &tiers)?;
    if kept.iter().zip(duals).any(|(&goal, dual)| assumed.on(goal) != Some(dual)) {
        return None;
    }
    let chooser = Chooser::new(problem, &tiers)?;
    let mut leaders = Vec::new();
    for (partition, constraints) in problem.partitions.iter().enumerate() {
        // The partition's optimum on the kept goals, if its list must include `broker`.
        let optimum_with = |broker: Option<Broker>| {
            let chosen = constraints.must_keep().iter().copied().chain(broker).unique().collect();
            let [racks, moves] = chooser.goals(partition, &chooser.cheapest(partition, chosen)?);
            let if_kept = |goal, value| kept.contains(&goal).then_some(value);
            Some((if_kept(Goal::Racks, racks), if_kept(Goal::Moves, moves)))
        };
        let optimum = optimum_with(None);
        let mut brokers: List = if constraints.has_fixed_set() || constraints.leader_fixed {
            constraints.current.clone()
        } else {
            (0..problem.brokers() as Broker).filter(|&b| problem.may_hold(partition, b)).collect()
        };
        brokers.retain(|b| problem.may_lead(partition, *b) && optimum_with(Some(*b)) == optimum);
        leaders.push(brokers);
    }
    Some(leaders)
}
