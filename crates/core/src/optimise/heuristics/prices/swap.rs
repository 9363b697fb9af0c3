//! Two partitions of one topic swapping brokers, where the limit on piles stops either moving alone.
//!
//! An underloaded broker that is at a large topic's pile limit can still trade a small partition of
//! the topic for a larger one. Single moves never find that trade, since the small partition gains
//! nothing by leaving.

use itertools::Itertools;

use super::{
    costs::Vector,
    visit::{Placement, Visitor},
};
use crate::{
    optimise::tuning::prices::SIBLINGS_SEEN,
    problem::{Broker, List, has},
};

impl Visitor<'_, '_> {
    /// If only the pile limit kept the partition just visited off a broker, tries a swap with a
    /// partition of the same topic on that broker. `lists` are the topic's, and start at partition
    /// `first`.
    pub(super) fn swap_past_pile(&mut self, first: usize, at: usize, lists: &mut [List]) {
        let (held, others) = self.placements.split_at(lists[at].len());
        let pairs = others.iter().filter(|to| to.pile > 0.0).cartesian_product(held);
        let gain = |(to, from): &(&Placement, &Placement)| from.follower - (to.follower - to.pile);
        let wanted = pairs.filter(|pair| pair.0.rack == pair.1.rack && gain(pair) > 0.0);
        let Some((to, from)) = wanted.max_by(|a, b| gain(a).total_cmp(&gain(b))) else { return };
        let (from, to) = (from.broker, to.broker);
        let Some((weight, cost)) = self.step(first + at, &lists[at], from, to) else { return };
        let change = |other: usize| {
            let (back, cost_back) = self.step(first + other, &lists[other], to, from)?;
            let loads = self.lagrangian.cost_of_exchange(from.into(), &weight[0], &back[1])
                + self.lagrangian.cost_of_exchange(to.into(), &back[0], &weight[1]);
            Some((cost + cost_back + loads, other))
        };
        let siblings = (at + 1..lists.len()).chain(0..at).take(SIBLINGS_SEEN);
        let best = siblings.filter_map(change).min_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, other)) = best.filter(|best| best.0 < 0.0) else { return };
        for (at, from, to) in [(at, from, to), (other, to, from)] {
            self.account(first + at, &lists[at], -1);
            lists[at].iter_mut().filter(|broker| **broker == from).for_each(|broker| *broker = to);
            self.account(first + at, &lists[at], 1);
        }
    }

    /// If the replica on `from` may move to `to`: its weight on each broker, and the added cost of
    /// copies and elections.
    fn step(
        &self,
        partition: usize,
        list: &[Broker],
        from: Broker,
        to: Broker,
    ) -> Option<([Vector; 2], f32)> {
        let (costs, problem) = (self.costs, self.costs.problem);
        let (constraints, leads) = (&problem.partitions[partition], list[0] == from);
        let is_allowed = has(list, from)
            && !has(list, to)
            && self.is_free(partition)
            && !constraints.must_keep().contains(&from)
            && problem.may_hold(partition, to)
            && (!leads || problem.may_lead(partition, to));
        let cost = |broker: Broker| {
            let copy = if constraints.is_on(broker) {
                0.0
            } else {
                costs.weights[partition].copy + self.copy_cost
            };
            copy + if leads && broker != constraints.old_leader { self.election_cost } else { 0.0 }
        };
        is_allowed.then(|| {
            ([from, to].map(|broker| costs.weight(partition, broker, leads)), cost(to) - cost(from))
        })
    }
}
