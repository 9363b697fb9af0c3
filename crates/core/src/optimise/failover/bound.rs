//! A lower bound on `failover`. `docs/internals/proofs.md` has the argument.
//!
//! A list that cannot change adds to a known pair of leader and next leader. Every other is *free*,
//! and may take any pair that its own constraints and the upper bounds allow, whatever that does to the
//! brokers.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    Takeovers, is_changed,
    spread::{self, Item},
};
use crate::{
    model::goal::Goal,
    objective::Reordering,
    optimise::{bounds::UpperBound, tuning::failover::MAX_PAIRS_LISTED},
    problem::{Bound, Broker, List, Method, Problem, has},
};

/// By leader and next leader: the load that would fail over from the first to the second.
type Pairs = FxHashMap<(Broker, Broker), i64>;

/// `lists` is the plan, in Kafka's order. Unless the goal is named, the bound is over the plans that
/// change the same partitions.
pub fn bound(problem: &Problem, lists: &[List], assumed: &[UpperBound]) -> Bound {
    let is_named = problem.objective.failover.reordering == Reordering::All;
    let is_free = |&p: &usize| {
        lists[p].len() > 1
            && !problem.partitions[p].is_pinned()
            && (is_named || is_changed(problem, p, &lists[p]))
    };
    let (free, fixed): (Vec<usize>, Vec<usize>) = problem.all().partition(is_free);
    let fixed = Takeovers::of(problem, lists, fixed.into_iter());
    let relaxed = Relaxed::new(problem, assumed, fixed.from_brokers);
    let of_brokers = relaxed.by_water_filling(&free).max(relaxed.by_assignment(&free).unwrap_or(0));
    let failover = &problem.objective.failover;
    let total: i64 =
        problem.all().filter(|&p| lists[p].len() > 1).map(|p| failover.weight(p)).sum();
    // A zone's loads are sums of its brokers', and at best all equal.
    let even = total * total / (problem.objective.topology.zones() * problem.brokers()) as i64;
    let of_zones = if failover.weighs_zones { of_brokers.max(even) } else { 0 };
    Bound::new(of_brokers + of_zones, Method::Counting)
}

struct Relaxed<'a> {
    problem: &'a Problem<'a>,
    fixed: Pairs,
    /// What the upper bounds say of every partition: it has a best spread, no copy beyond those that it
    /// must have, and its old leader if that may lead.
    has_best_spread: bool,
    has_fewest_copies: bool,
    keeps_leader: bool,
}

impl<'a> Relaxed<'a> {
    fn new(problem: &'a Problem, assumed: &[UpperBound], fixed: Pairs) -> Self {
        let has_upper_bound = |goal, value| assumed.contains(&(goal, value));
        let forced_elections = || problem.all().filter(|&p| !may_keep_leader(problem, p)).count();
        let forced_copies = problem.forced_copies();
        Self {
            problem,
            fixed,
            has_best_spread: has_upper_bound(Goal::Racks, 0),
            has_fewest_copies: match problem.objective.sizes {
                Some(_) => has_upper_bound(Goal::Copies, forced_copies),
                None => has_upper_bound(Goal::Moves, problem.dictated_moves + forced_copies),
            },
            keeps_leader: has_upper_bound(Goal::Elections, forced_elections() as i64),
        }
    }

    /// Whether no two of the partition's replicas can share a rack.
    fn spans_racks(&self, partition: usize) -> bool {
        self.has_best_spread && self.problem.min_violations(partition) == 0
    }

    /// A water-filling bound: spreads the free weight, as if divisible, over every pair that any
    /// free list may take.
    fn by_water_filling(&self, free: &[usize]) -> i64 {
        let problem = self.problem;
        let mut holds = vec![false; problem.brokers()];
        let held = free.iter().flat_map(|&p| &problem.partitions[p].current).copied();
        held.chain(problem.all_receivers()).for_each(|broker| holds[usize::from(broker)] = true);
        let spans_racks = free.iter().all(|&partition| self.spans_racks(partition));
        // Two brokers of one group cannot be a pair.
        let group = |b: Broker| if spans_racks { problem.rack(b) } else { b.into() };
        let sizes = holds.iter().positions(|&holds| holds).counts_by(|b| group(b as Broker));
        let count =
            sizes.values().sum::<usize>().pow(2) - sizes.values().map(|n| n * n).sum::<usize>();

        let (mut open, mut value) = (Vec::new(), 0);
        for (&(leader, next_leader), &load) in &self.fixed {
            let both_hold = holds[usize::from(leader)] && holds[usize::from(next_leader)];
            match both_hold && group(leader) != group(next_leader) {
                true => open.push(load),
                false => value += load * load,
            }
        }
        open.sort_unstable();
        // The pairs below the level share what they have, and the free weight, evenly.
        let mut count = count as i64;
        let mut total: i64 = free.iter().map(|&p| problem.objective.failover.weight(p)).sum();
        total += open.iter().sum::<i64>();
        while let Some(load) = open.pop_if(|load| *load > total / count) {
            (value, total, count) = (value + load * load, total - load, count - 1);
        }
        let level = total.checked_div(count).unwrap_or(0);
        value + count * level * level + (total - count * level) * (2 * level + 1)
    }

    /// An assignment bound: gives each free list one of its own pairs. `None` if there are too many
    /// to list.
    fn by_assignment(&self, free: &[usize]) -> Option<i64> {
        let failover = &self.problem.objective.failover;
        let mut bins: FxHashMap<(Broker, Broker), u32> = FxHashMap::default();
        let (mut loads, mut items, mut work) = (Vec::new(), Vec::new(), MAX_PAIRS_LISTED);
        for &partition in free {
            let mut bin = |pair| {
                *bins.entry(pair).or_insert_with(|| {
                    loads.push(self.fixed.get(&pair).copied().unwrap_or(0));
                    loads.len() as u32 - 1
                })
            };
            let pairs = self.pairs_of(partition, &mut work)?;
            let options: smallvec::SmallVec<_> = pairs.into_iter().map(&mut bin).collect();
            items.push(Item {
                weight: failover.weight(partition),
                bin: *options.first()?,
                options,
            });
        }
        let squares = |loads: &[i64]| loads.iter().map(|load| load * load).sum::<i64>();
        let fixed = self.fixed.values().map(|load| load * load).sum::<i64>();
        if failover.is_weighted() {
            // Each list takes its least loaded pair, ignoring the other free lists.
            let alone = |item: &Item| {
                let least = item.options.iter().map(|&bin| loads[bin as usize]).min().unwrap_or(0);
                item.weight * (item.weight + 2 * least)
            };
            return Some(fixed + items.iter().map(alone).sum::<i64>());
        }
        let before = squares(&loads);
        items.iter().for_each(|item| loads[item.bin as usize] += 1);
        spread::by_single_moves(&mut loads, &mut items);
        spread::by_augmenting_paths(&mut loads, &mut items);
        Some(fixed + squares(&loads) - before)
    }

    /// Every pair that the partition may take, or `None` if that is more `work` than is left.
    fn pairs_of(&self, partition: usize, work: &mut usize) -> Option<Vec<(Broker, Broker)>> {
        let (problem, constraints) = (self.problem, &self.problem.partitions[partition]);
        let max_new = match self.has_fewest_copies {
            true => constraints.forced_copies(),
            false => i64::from(constraints.rf - constraints.required),
        };
        // With no copy to spare, the replicas that it has all stay.
        let keeps_all =
            self.has_fewest_copies && constraints.current.len() <= constraints.rf.into();
        let kept = if keeps_all { &constraints.current[..] } else { constraints.must_keep() };
        let is_apart = |a: Broker, b: Broker| {
            a == b || !self.spans_racks(partition) || problem.rack(a) != problem.rack(b)
        };
        let mut holders = constraints.current.to_vec();
        if constraints.may_add && max_new > 0 {
            holders
                .extend(problem.receivers_of(constraints.class).filter(|&b| !constraints.is_on(b)));
        }
        *work = work.checked_sub(holders.len())?;
        holders.retain(|&broker| kept.iter().all(|&other| is_apart(broker, other)));
        let keeps_leader = self.keeps_leader && may_keep_leader(problem, partition);
        let leaders = holders.iter().copied().filter(|&leader| {
            problem.may_lead(partition, leader)
                && (!keeps_leader || leader == constraints.old_leader)
        });
        *work = work.checked_sub(leaders.clone().count() * holders.len())?;
        let pairs =
            leaders.cartesian_product(holders.iter().copied()).filter(|&(leader, next_leader)| {
                leader != next_leader
                    && is_apart(leader, next_leader)
                    && problem.new_replicas(partition, &[leader, next_leader]) <= max_new
                    && self.may_be_second(partition, kept, leader, next_leader)
            });
        Some(pairs.collect())
    }

    /// Where followers keep their order, no replica can pass the first follower that is `kept`.
    fn may_be_second(
        &self,
        partition: usize,
        kept: &[Broker],
        leader: Broker,
        next_leader: Broker,
    ) -> bool {
        let objective = self.problem.objective;
        let has_demoted = self
            .problem
            .start(partition)
            .iter()
            .chain([&next_leader])
            .any(|&b| objective.demoted[usize::from(b)]);
        if objective.failover.reordering != Reordering::None || has_demoted {
            return true;
        }
        let followers = || self.problem.start(partition).iter().filter(|&&b| b != leader);
        match followers().find_position(|&&broker| has(kept, broker)) {
            Some((place, &first)) => next_leader == first || (place > 0 && !has(kept, next_leader)),
            None => true,
        }
    }
}

fn may_keep_leader(problem: &Problem, partition: usize) -> bool {
    let leader = problem.partitions[partition].old_leader;
    problem.may_hold(partition, leader) && problem.may_lead(partition, leader)
}
