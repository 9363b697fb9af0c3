//! Where one replica could go, and the reduced cost of going there.

use super::{Cost, ReplicaFlow, receivers::Receivers};
use crate::problem::{Broker, has};

/// One replica that may leave its broker.
pub struct MoveCandidate<'a> {
    pub(super) flow: &'a ReplicaFlow<'a>,
    pub(super) list: &'a [Broker],
    pub(super) current: &'a [Broker],
    /// By broker: whether it may get a copy of the partition. `None` if no broker may.
    pub(super) receivers: Option<&'a [bool]>,
    pub(super) from: Broker,
    /// The replica's cost on `from`, with that broker's potential in the soft part.
    pub(super) present_cost: Cost,
}

impl MoveCandidate<'_> {
    #[inline(always)]
    pub(super) fn cost_in(&self, rack: usize, is_copy: bool) -> Cost {
        self.flow.cost(self.list, Some(self.from), rack, is_copy)
    }

    /// The reduced cost of a step to a broker with this cost and potential. `None` if the step
    /// worsens a hard goal.
    #[inline(always)]
    pub(super) fn reduced_cost(&self, cost: Cost, potential: i64) -> Option<i64> {
        (cost.hard <= self.present_cost.hard)
            .then_some(cost.soft + potential - self.present_cost.soft)
    }

    #[inline(always)]
    pub(super) fn may_copy_to(&self, broker: Broker) -> bool {
        self.receivers.is_some_and(|receivers| receivers[usize::from(broker)])
    }

    /// The reduced cost of a step to any broker, or `None` if the step is not allowed.
    #[inline(always)]
    pub fn reduced_cost_anywhere(&self, to: Broker) -> Option<i64> {
        let is_copy = !has(self.current, to);
        if has(self.list, to) || (is_copy && !self.may_copy_to(to)) {
            return None;
        }
        let cost = self.cost_in(self.flow.problem.rack(to), is_copy);
        self.reduced_cost(cost, self.flow.potentials[usize::from(to)])
    }

    /// The same, for steps inside the replica's group.
    #[inline(always)]
    pub(super) fn reduced_cost_on(&self, to: Broker) -> Option<i64> {
        let group = |broker: Broker| self.flow.group_of[usize::from(broker)];
        if group(to) == group(self.from) { self.reduced_cost_anywhere(to) } else { None }
    }

    /// Each step back to a broker that already has the data, with its reduced cost. `is_wanted` is
    /// asked first, since the cost takes longer.
    #[inline(always)]
    pub(super) fn returns(
        &self,
        is_wanted: impl Fn(Broker) -> bool,
    ) -> impl Iterator<Item = (Broker, i64)> {
        let wanted = self.current.iter().copied().filter(move |&to| is_wanted(to));
        wanted.filter_map(|to| Some((to, self.reduced_cost_on(to)?)))
    }

    #[inline(always)]
    pub(super) fn has_step_under(&self, limit: i64, receivers: &Receivers) -> bool {
        self.returns(|_| true).any(|(_, cost)| cost < limit)
            || receivers.reduced_cost_under(self, limit).is_some()
    }

    /// Whether the broker is neither in the list nor has the data.
    #[inline(always)]
    pub(super) fn needs_copy(&self, broker: Broker) -> bool {
        !has(self.list, broker) && !has(self.current, broker)
    }
}
