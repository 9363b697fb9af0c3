//! Brokers that may get copies, in buckets of equal cost.
//!
//! Brokers with the same rack, potential and constraint classes have the same reduced cost for a
//! copy. Evaluating each bucket once keeps a pass from costing partitions × brokers.

use itertools::Itertools;

use super::{MoveCandidate, ReplicaFlow};
use crate::problem::{Broker, Problem};

/// The kind of a broker that may get no copy at all.
const RECEIVES_NOTHING: usize = usize::MAX;

/// By broker: a number that it shares with the brokers that receive the same classes.
pub fn kinds(problem: &Problem) -> Vec<usize> {
    let classes = |broker: usize| problem.receivers.iter().positions(|c| c[broker]).collect_vec();
    let mut known = rustc_hash::FxHashMap::from_iter([(Vec::new(), RECEIVES_NOTHING)]);
    (0..problem.brokers()).map(|broker| *known.entry(classes(broker)).or_insert(broker)).collect()
}

pub struct Bucket {
    pub rack: usize,
    pub potential: i64,
    pub brokers: Vec<Broker>,
    /// Where the next search starts, so that the brokers take turns.
    pub turn: usize,
}

/// Buckets, lowest potential first. None is empty.
#[derive(Default)]
pub struct Receivers {
    pub buckets: Vec<Bucket>,
}

impl Receivers {
    pub fn new(flow: &ReplicaFlow, brokers: impl Iterator<Item = Broker>) -> Self {
        let kind = |broker: Broker| flow.kinds[usize::from(broker)];
        let key = |&broker: &Broker| {
            (flow.potentials[usize::from(broker)], flow.problem.rack(broker), kind(broker))
        };
        let sorted = brokers.filter(|&broker| kind(broker) != RECEIVES_NOTHING).sorted_by_key(key);
        let alike = sorted.chunk_by(key);
        let buckets = alike.into_iter().map(|((potential, rack, _), bucket)| Bucket {
            rack,
            potential,
            brokers: bucket.collect(),
            turn: 0,
        });
        Self { buckets: buckets.collect() }
    }

    pub fn remove(&mut self, broker: Broker) {
        self.buckets.retain_mut(|bucket| {
            bucket.brokers.retain(|&other| other != broker);
            !bucket.brokers.is_empty()
        });
    }

    /// How many buckets, from the cheapest, might offer the replica a reduced cost under `limit`.
    #[inline(always)]
    pub fn within_reach(&self, replica: &MoveCandidate, limit: i64) -> usize {
        let flow = replica.flow;
        let is_in_reach =
            |bucket: &Bucket| flow.soft.copy + bucket.potential - replica.present_cost.soft < limit;
        match self.buckets.first() {
            Some(cheapest)
                if replica.receivers.is_some()
                    && flow.hard.copy <= replica.present_cost.hard
                    && is_in_reach(cheapest) =>
            {
                self.buckets.partition_point(is_in_reach)
            }
            _ => 0,
        }
    }

    /// The reduced cost of some copy to one of these brokers, if there is one under `limit`.
    #[inline(always)]
    pub fn reduced_cost_under(&self, replica: &MoveCandidate, limit: i64) -> Option<i64> {
        for bucket in &self.buckets[..self.within_reach(replica, limit)] {
            let reduced_cost =
                bucket.reduced_cost(replica).filter(|&reduced_cost| reduced_cost < limit);
            if reduced_cost.is_some()
                && bucket.brokers.iter().any(|&broker| replica.needs_copy(broker))
            {
                return reduced_cost;
            }
        }
        None
    }

    /// A broker that the replica can be copied to by a tight step. `turn` varies the rack.
    #[inline]
    pub fn find_tight(&mut self, replica: &MoveCandidate, turn: usize) -> Option<Broker> {
        let reach = self.within_reach(replica, 1);
        for index in rotation(reach, turn) {
            let bucket = &mut self.buckets[index];
            if bucket.reduced_cost(replica) == Some(0)
                && let Some(place) = rotation(bucket.brokers.len(), bucket.turn)
                    .find(|&i| replica.needs_copy(bucket.brokers[i]))
            {
                bucket.turn = place + 1;
                return Some(bucket.brokers[place]);
            }
        }
        None
    }
}

impl Bucket {
    #[inline(always)]
    pub fn reduced_cost(&self, replica: &MoveCandidate) -> Option<i64> {
        let cost =
            replica.may_copy_to(self.brokers[0]).then(|| replica.cost_in(self.rack, true))?;
        replica.reduced_cost(cost, self.potential)
    }
}

/// `0..len`, starting from `turn` and wrapping round.
#[inline(always)]
pub fn rotation(len: usize, turn: usize) -> impl Iterator<Item = usize> {
    let first = if turn < len || len == 0 { turn } else { (turn as u32 % len as u32) as usize };
    (first..first + len).map(move |index| if index < len { index } else { index - len })
}
