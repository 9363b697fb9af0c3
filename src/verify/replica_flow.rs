//! The dual value of a replica flow's certificate.
//!
//! Tiers are compared in order, like words in a dictionary. Each partition takes the set of brokers
//! that pays least in goals plus potentials, and each broker the count that costs least less what it
//! is paid. The sum is at most any plan's goals in that order.

use std::{array::from_fn, ops::Range};

use itertools::Itertools;

use super::caps::{Caps, minimise, squared};
use crate::{
    model::goal::Goal,
    objective::Band,
    parallel,
    problem::{Broker, List, Problem, ReplicaTier, has},
};

/// One for each of the flow's goals.
const MAX_TIERS: usize = 3;

/// By tier.
type Cost = [i64; MAX_TIERS];

/// What each partition would pay, and on which brokers it pays least.
struct Chooser<'a> {
    problem: &'a Problem<'a>,
    per_violation: Cost,
    per_byte_copied: Cost,
    /// By broker.
    potentials: Vec<Cost>,
    /// By class: each rack's receivers. Brokers and racks are both sorted, the lowest potential first.
    receivers: Vec<Vec<Vec<Broker>>>,
}

struct Chosen {
    racks: i64,
    moves: i64,
    /// Replicas, by broker.
    counts: Vec<i64>,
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
        (tiers.len() <= MAX_TIERS && tiers.iter().all(is_sound)).then_some(())?;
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
        let (problem, constraints) = (self.problem, &self.problem.partitions[partition]);
        let copy =
            self.per_byte_copied.map(|w| w.saturating_mul(problem.objective.copy_cost(partition)));
        // A tuple is compared in a few instructions, and an array in a loop.
        let cost = |broker: Broker, violations: i64, copy: Cost| -> (i64, i64, i64) {
            let potential = &self.potentials[usize::from(broker)];
            let by_tier: Cost = from_fn(|at| {
                copy[at].saturating_add(potential[at] + self.per_violation[at] * violations)
            });
            by_tier.into()
        };
        while chosen.len() < usize::from(constraints.rf) {
            let list = chosen.as_slice();
            let offer = |broker: Broker, copy: Cost| {
                let violations = problem.violations_beside(list, None, problem.rack(broker));
                (cost(broker, violations, copy), broker)
            };
            let mut best = None;
            for &kept in constraints.current.iter().filter(|&&broker| !has(list, broker)) {
                keep_least(&mut best, offer(kept, Cost::default()));
            }
            let racks = &self.receivers[usize::from(constraints.class)];
            for rack in racks.iter().filter(|_| constraints.may_add) {
                if best.is_some_and(|best| best.0 <= cost(rack[0], 0, copy)) {
                    break;
                }
                if let Some(&new) = rack.iter().find(|&&b| !has(list, b) && !constraints.is_on(b)) {
                    keep_least(&mut best, offer(new, copy));
                }
            }
            chosen.push(best?.1);
        }
        (chosen.len() == usize::from(constraints.rf)).then_some(chosen)
    }

    /// The totals when each of these partitions takes its cheapest list.
    fn choose(&self, partitions: Range<usize>) -> Option<Chosen> {
        let mut chosen = Chosen { racks: 0, moves: 0, counts: vec![0; self.problem.brokers()] };
        for partition in partitions {
            let kept = List::from_slice(self.problem.partitions[partition].must_keep());
            let list = self.cheapest(partition, kept)?;
            let [violations, copied] = self.goals(partition, &list);
            chosen.racks += violations;
            chosen.moves += copied;
            list.iter().for_each(|&broker| chosen.counts[usize::from(broker)] += 1);
        }
        Some(chosen)
    }

    /// What a list adds to `racks` and to `moves`.
    fn goals(&self, partition: usize, list: &[Broker]) -> [i64; 2] {
        let problem = self.problem;
        let violations = (problem.violations(list) - problem.min_violations(partition)).max(0);
        [violations, problem.new_replicas(partition, list) * problem.objective.copy_cost(partition)]
    }
}

#[inline(always)]
fn keep_least<T: PartialOrd>(least: &mut Option<T>, other: T) {
    if least.as_ref().is_none_or(|least| other < *least) {
        *least = Some(other);
    }
}

fn weight(tier: &ReplicaTier, goal: Goal) -> i64 {
    tier.weights.iter().filter(|weight| weight.0 == goal).map(|weight| weight.1).sum()
}

/// Each tier's dual value, or `None` if the tiers are malformed.
pub fn duals(problem: &Problem, tiers: &[ReplicaTier]) -> Option<Vec<i128>> {
    let chooser = Chooser::new(problem, tiers)?;
    let [front, back] = parallel::halves(problem.partitions.len(), |half| chooser.choose(half));
    let (front, back) = (front?, back?);
    let racks = front.racks + back.racks;
    let moves = problem.dictated_moves + front.moves + back.moves;
    // The fewest and the most replicas that each broker can have, and by class those open to all.
    let mut ranges = vec![Band::default(); problem.brokers()];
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

    let dual = |tier: &ReplicaTier| {
        let weight = |goal| i128::from(weight(tier, goal));
        let mut dual =
            weight(Goal::Racks) * i128::from(racks) + weight(Goal::Moves) * i128::from(moves);
        for (broker, range) in ranges.iter_mut().enumerate() {
            let (potential, band) =
                (i128::from(tier.potentials[broker]), problem.objective.replicas.bands[broker]);
            let cost = |count| {
                weight(Goal::Replicas) * squared(problem, broker, band, count)
                    - potential * i128::from(count)
            };
            // Later tiers choose among the counts that are best for this one.
            let (least, best) = minimise(*range, cost);
            let count = i128::from(front.counts[broker] + back.counts[broker]);
            (dual, *range) = (dual + least + potential * count, best);
        }
        dual
    };
    Some(tiers.iter().map(dual).collect())
}

/// The bound on `goal`, if the caps hold every plan to the dual values of the tiers before its own.
pub fn bound(tiers: &[ReplicaTier], duals: &[i128], caps: &Caps, goal: Goal) -> Option<i128> {
    let capped = |weights: &[(Goal, i64)]| -> Option<i128> {
        weights.iter().map(|&(goal, weight)| Some(caps.on(goal)? * i128::from(weight))).sum()
    };
    for (tier, &dual) in tiers.iter().zip(duals) {
        let (&(last, weight), others) = tier.weights.split_last()?;
        if last == goal {
            return Some(-(capped(others)? - dual).div_euclid(weight.into()));
        }
        (capped(&tier.weights)? == dual).then_some(())?;
    }
    None
}

/// By partition: the brokers that could lead it in a plan within the caps. `None` unless the caps
/// hold every partition to its own best on the `kept` goals.
pub fn possible_leaders(problem: &Problem, kept: &[Goal], caps: &Caps) -> Option<Vec<List>> {
    let tier = |&goal: &Goal| ReplicaTier {
        weights: vec![(goal, 1)],
        potentials: vec![0; problem.brokers()],
    };
    let tiers = kept.iter().map(tier).collect_vec();
    let duals = duals(problem, &tiers)?;
    kept.iter().zip(duals).all(|(&goal, dual)| caps.on(goal) == Some(dual)).then_some(())?;
    let chooser = Chooser::new(problem, &tiers)?;
    let leaders = |(partition, constraints): (usize, &crate::problem::Constraints)| {
        let best_with = |broker: Option<Broker>| {
            let chosen = constraints.must_keep().iter().copied().chain(broker).unique().collect();
            let [racks, moves] = chooser.goals(partition, &chooser.cheapest(partition, chosen)?);
            Some(
                [(Goal::Racks, racks), (Goal::Moves, moves)]
                    .map(|(goal, value)| kept.contains(&goal).then_some(value)),
            )
        };
        let best = best_with(None);
        let brokers: List = match constraints.has_fixed_set() || constraints.leader_fixed {
            true => constraints.current.clone(),
            false => (0..problem.brokers() as Broker)
                .filter(|&b| problem.may_hold(partition, b))
                .collect(),
        };
        brokers
            .into_iter()
            .filter(|&b| problem.may_lead(partition, b) && best_with(Some(b)) == best)
            .collect()
    };
    Some(problem.partitions.iter().enumerate().map(leaders).collect())
}
