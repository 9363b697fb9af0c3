//! Where one replica could go, and the *slack* of going there: what the step costs in goals beyond
//! what the prices give back. A step with no slack is tight.

use super::{Cost, Placement, receivers::Receivers};
use crate::optimise::problem::{Broker, has};

/// One replica, lifted off its broker.
pub struct Lifted<'a> {
    pub placement: &'a Placement<'a>,
    pub partition: usize,
    pub list: &'a [Broker],
    pub holders: &'a [Broker],
    pub may_add: bool,
    pub from: Broker,
    /// What it cost where it was, with the price in the soft part.
    pub(super) paid: Cost,
}

impl Lifted<'_> {
    #[inline(always)]
    pub(super) fn cost_in(&self, rack: usize, is_copy: bool) -> Cost {
        self.placement.cost(self.list, Some(self.from), rack, is_copy)
    }

    #[inline(always)]
    pub(super) fn cost_on(&self, to: Broker) -> Cost {
        self.cost_in(self.placement.problem.rack(to), !has(self.holders, to))
    }

    /// The slack of landing at this cost and price, or `None` if a hard goal forbids it.
    #[inline(always)]
    pub(super) fn slack(&self, cost: Cost, price: i64) -> Option<i64> {
        (cost.hard <= self.paid.hard).then_some(cost.soft + price - self.paid.soft)
    }

    /// The slack of a step to any broker, or `None` if the step is not allowed.
    #[inline(always)]
    pub fn slack_on(&self, to: Broker) -> Option<i64> {
        let (placement, index) = (self.placement, usize::from(to));
        if has(self.list, to)
            || placement.group_of[index] != placement.group_of[usize::from(self.from)]
            || !((self.may_add && placement.problem.receives[index]) || has(self.holders, to))
        {
            return None;
        }
        self.slack(self.cost_on(to), placement.prices[index])
    }

    /// The first step back to a broker that already has the data for which `accept(broker, slack)`.
    #[inline(always)]
    pub fn find_return(&self, mut accept: impl FnMut(Broker, i64) -> bool) -> Option<Broker> {
        self.holders
            .iter()
            .copied()
            .find(|&to| self.slack_on(to).is_some_and(|slack| accept(to, slack)))
    }

    #[inline(always)]
    pub fn has_step_under(&self, limit: i64, receivers: &Receivers) -> bool {
        self.find_return(|_, slack| slack < limit).is_some()
            || receivers.slack_under(self, limit).is_some()
    }

    /// Whether the broker would need a copy: it is neither in the list nor a holder.
    #[inline(always)]
    pub fn is_stranger(&self, broker: Broker) -> bool {
        !has(self.list, broker) && !has(self.holders, broker)
    }
}
