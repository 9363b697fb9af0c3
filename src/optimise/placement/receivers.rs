//! Brokers that may get copies, bunched so that a replica can judge many at once.
//!
//! To a replica, all strangers with the same rack and price are alike. Judging each *run* of them
//! once is what keeps a pass over the partitions from costing partitions × brokers.

use itertools::Itertools;

use super::{Lifted, Placement};
use crate::optimise::problem::Broker;

pub struct Run {
    pub rack: usize,
    pub price: i64,
    pub brokers: Vec<Broker>,
    /// Where the next search starts, so that the brokers take turns.
    pub turn: usize,
}

/// Runs, cheapest first. None is empty.
#[derive(Default)]
pub struct Receivers {
    pub runs: Vec<Run>,
}

impl Receivers {
    pub fn new(placement: &Placement, brokers: impl Iterator<Item = Broker>) -> Self {
        let receiving = brokers.filter(|&broker| placement.problem.receives[usize::from(broker)]);
        let key = |&broker: &Broker| {
            (placement.prices[usize::from(broker)], placement.problem.rack(broker))
        };
        let bunches = receiving.sorted_by_key(key).chunk_by(key);
        let runs = bunches.into_iter().map(|((price, rack), run)| Run {
            rack,
            price,
            brokers: run.collect(),
            turn: 0,
        });
        Self { runs: runs.collect() }
    }

    pub fn remove(&mut self, broker: Broker) {
        self.runs.retain_mut(|run| {
            run.brokers.retain(|&other| other != broker);
            !run.brokers.is_empty()
        });
    }

    /// How many runs, from the cheapest, might offer the replica a slack under `limit`.
    #[inline(always)]
    pub fn within_reach(&self, lifted: &Lifted, limit: i64) -> usize {
        let placement = lifted.placement;
        let is_in_reach = |run: &Run| placement.soft.copy + run.price - lifted.paid.soft < limit;
        match self.runs.first() {
            Some(cheapest)
                if lifted.may_add
                    && placement.hard.copy <= lifted.paid.hard
                    && is_in_reach(cheapest) =>
            {
                self.runs.partition_point(is_in_reach)
            }
            _ => 0,
        }
    }

    /// The slack of some copy to one of these brokers, if there is one under `limit`.
    #[inline(always)]
    pub fn slack_under(&self, lifted: &Lifted, limit: i64) -> Option<i64> {
        for run in &self.runs[..self.within_reach(lifted, limit)] {
            let slack = run.slack(lifted).filter(|&slack| slack < limit);
            if slack.is_some() && run.brokers.iter().any(|&broker| lifted.is_stranger(broker)) {
                return slack;
            }
        }
        None
    }

    /// A broker that the replica can be copied to by a tight step. `turn` varies the rack.
    #[inline]
    pub fn find_tight(&mut self, lifted: &Lifted, turn: usize) -> Option<Broker> {
        let reach = self.within_reach(lifted, 1);
        for index in rotation(reach, turn) {
            let run = &mut self.runs[index];
            if run.slack(lifted) == Some(0)
                && let Some(place) = rotation(run.brokers.len(), run.turn)
                    .find(|&i| lifted.is_stranger(run.brokers[i]))
            {
                run.turn = place + 1;
                return Some(run.brokers[place]);
            }
        }
        None
    }
}

impl Run {
    #[inline(always)]
    pub fn slack(&self, lifted: &Lifted) -> Option<i64> {
        lifted.slack(lifted.cost_in(self.rack, true), self.price)
    }
}

/// `0..len`, starting from `turn` and wrapping round.
#[inline(always)]
pub fn rotation(len: usize, turn: usize) -> impl Iterator<Item = usize> {
    let first = if turn < len || len == 0 { turn } else { (turn as u32 % len as u32) as usize };
    (first..first + len).map(move |index| if index < len { index } else { index - len })
}
