//! Evens out each topic's replicas using tight steps alone, so the flow's goals lose nothing.
//!
//! **Method.** With every broker at its quota no single step is possible, and searching for cycles
//! of steps is slow. So the quotas become a quadratic penalty: a broker that takes a replica costs
//! a little more, and one that gives a replica a little less. Topics are visited in turn, each
//! taking the steps that help it, and later topics offset those steps. The penalty weight grows
//! from pass to pass (an augmented Lagrangian), and balancing fixes the few replicas that are left
//! over. In a large cluster of many topics, each of two threads does this for every other topic.
//!
//! **Example.** Rack a gains broker 4 beside broker 1, and the flow sends it both replicas of topic
//! x and none of y. Moving one x back and one y over is two tight steps, and evens both topics.
//!
//! **Weak spots.** This is a heuristic, so `topics` is reported with its gap. It ignores
//! `--topic-tolerance`.

use std::ops::Range;

use super::{
    ReplicaFlow,
    receivers::{Receivers, rotation},
};
use crate::{
    optimise::{
        Cancellation,
        tuning::topic_spread::{
            AVOID_COPY, BROKERS_PER_PARTITION, BUCKETS_SEEN, KEEP_LEADER, MIN_PARTITIONS_TO_SPLIT,
            MIN_PASSES, MIN_TOPICS_TO_SPLIT, PENALTY_WEIGHTS, SIBLINGS_SEEN, VISITS,
        },
    },
    parallel::both,
    problem::{Broker, List, has},
};

struct Penalties {
    weight: f32,
    inverse_weights: Vec<f32>,
    /// By broker: what one more replica of the current topic costs there, penalties included.
    costs: Vec<f32>,
    /// A lower bound on `costs`.
    floor: f32,
    /// See [`ReplicaFlow::may_have_tight_copy`].
    may_have_tight_copy: Vec<bool>,
    /// By group and bucket: the broker that costs least, if known.
    cheapest: Vec<Option<Broker>>,
    bucket_of: Vec<usize>,
}

impl Penalties {
    #[inline]
    fn shift(&mut self, broker: Broker, by: f32) {
        let index = usize::from(broker);
        self.costs[index] += by;
        self.floor = self.floor.min(self.costs[index]);
        let Some(cheapest) = self.cheapest.get_mut(self.bucket_of[index]) else { return };
        match *cheapest {
            Some(best) if best == broker && by > 0.0 => *cheapest = None,
            Some(best) if self.costs[index] < self.costs[usize::from(best)] => {
                *cheapest = Some(broker)
            }
            _ => {}
        }
    }

    fn topic_step(&self, broker: Broker) -> f32 {
        2.0 * self.inverse_weights[usize::from(broker)]
    }

    fn cheapest_of(&self, brokers: impl Iterator<Item = Broker>) -> Option<Broker> {
        brokers.min_by(|&a, &b| self.costs[usize::from(a)].total_cmp(&self.costs[usize::from(b)]))
    }
}

impl ReplicaFlow<'_> {
    pub fn spread_topics(&mut self, cancel: &Cancellation) {
        let (topics, partitions) = (self.problem.topics, self.lists.len());
        let largest = topics.iter().map(Range::len).max().unwrap_or(0);
        if partitions >= MIN_PARTITIONS_TO_SPLIT && largest * MIN_TOPICS_TO_SPLIT <= partitions {
            let every_other = |first: usize| topics[first..].iter().step_by(2);
            let mut other = self.clone();
            let spread = |flow: &mut Self, first| {
                flow.run_passes(every_other(first), cancel);
                every_other(first).for_each(|topic| flow.restore_old_leaders(topic.clone()));
            };
            // Two threads take 4 to 9% off a plan of 100,000 partitions or more.
            both(|| spread(self, 0), || spread(&mut other, 1));
            for partition in every_other(1).cloned().flatten() {
                self.swap_list(partition, &mut other.lists[partition]);
            }
            self.restore_quotas(cancel);
        } else {
            self.run_passes(topics.iter(), cancel);
            self.restore_quotas(cancel);
            topics.iter().for_each(|topic| self.restore_old_leaders(topic.clone()));
        }
    }

    fn restore_quotas(&mut self, cancel: &Cancellation) {
        for group in 0..self.groups.len() {
            self.refit_quotas(group);
        }
        self.balance(cancel);
    }

    fn swap_list(&mut self, partition: usize, list: &mut List) {
        list.iter().for_each(|&broker| self.counts[usize::from(broker)] += 1);
        std::mem::swap(&mut self.lists[partition], list);
        list.iter().for_each(|&broker| self.counts[usize::from(broker)] -= 1);
    }

    /// Evens out these topics, and leaves each broker near the count that it had.
    fn run_passes<'t>(
        &mut self,
        topics: impl Iterator<Item = &'t Range<usize>> + Clone,
        cancel: &Cancellation,
    ) {
        let receivers = self.receivers_by_group();
        let min_inverse =
            self.problem.objective.inverse_weights.iter().min().map_or(1.0, |&s| s as f32);
        let inverse_weights: Vec<f32> = self
            .problem
            .objective
            .inverse_weights
            .iter()
            .map(|&s| s as f32 / min_inverse)
            .collect();
        let mut penalties = Penalties {
            weight: 0.0,
            costs: inverse_weights.clone(),
            inverse_weights,
            floor: 0.0,
            may_have_tight_copy: self.may_have_tight_copy(&receivers),
            cheapest: Vec::new(),
            bucket_of: vec![usize::MAX; self.counts.len()],
        };
        for bucket in receivers.iter().flat_map(|group| &group.buckets) {
            bucket
                .brokers
                .iter()
                .for_each(|&b| penalties.bucket_of[usize::from(b)] = penalties.cheapest.len());
            penalties.cheapest.push(None);
        }
        let passes = (VISITS / self.counts.iter().sum::<i64>().max(1) as usize)
            .clamp(MIN_PASSES, PENALTY_WEIGHTS.len());
        for pass in 0..passes {
            penalties.weight = PENALTY_WEIGHTS[pass * (PENALTY_WEIGHTS.len() - 1) / (passes - 1)];
            // The multiplier update: each broker's remaining violation is added to its cost.
            for broker in 0..self.counts.len() as Broker {
                penalties.shift(broker, penalties.weight * self.beyond_range(broker, 0) as f32);
            }
            let mut steps = 0;
            for topic in topics.clone().take_while(|_| !cancel.should_stop()) {
                steps += self.spread_topic(topic.clone(), &receivers, &mut penalties);
            }
            if steps == 0 && pass == 0 {
                break;
            }
        }
    }

    /// Where a partition has lost its old leader, looks for a sibling that can leave that broker
    /// instead. The two swap places, so no count changes and an election may be saved.
    fn restore_old_leaders(&mut self, topic: Range<usize>) {
        for partition in topic.clone() {
            let leader = self.problem.partitions[partition].old_leader;
            if has(&self.lists[partition], leader)
                || !self.problem.partitions[partition].is_on(leader)
            {
                continue;
            }
            let is_tight = |p: usize, from, to| {
                self.movable(p, from).and_then(|replica| replica.reduced_cost_on(to)) == Some(0)
            };
            let mut spare = self.lists[partition]
                .iter()
                .copied()
                .filter(|&from| is_tight(partition, from, leader));
            let siblings =
                || (partition + 1..topic.end).chain(topic.start..partition).take(SIBLINGS_SEEN);
            let swap = spare.find_map(|other| {
                let follows = |&p: &usize| {
                    has(&self.lists[p], leader) && self.problem.partitions[p].old_leader != leader
                };
                Some((
                    siblings().filter(follows).find(|&sibling| is_tight(sibling, leader, other))?,
                    other,
                ))
            });
            if let Some((sibling, other)) = swap {
                self.step(partition, other, leader);
                self.step(sibling, leader, other);
            }
        }
    }

    /// How far from its quota the broker would be with `change` more replicas. A broker whose
    /// potential is its group's may be anywhere in its range.
    fn beyond_range(&self, broker: Broker, change: i64) -> i64 {
        let index = usize::from(broker);
        if self.potentials[index] != self.groups[self.group_of[index]].potential {
            return self.excess(broker) + change;
        }
        let count = self.counts[index] + change;
        count - self.ranges[index].clamp(count)
    }

    fn refit_quotas(&mut self, group: usize) {
        for index in 0..self.groups[group].brokers.len() {
            let broker = self.groups[group].brokers[index];
            let change = self.excess(broker) - self.beyond_range(broker, 0);
            self.quotas[usize::from(broker)] += change;
            self.groups[group].excess += change;
        }
    }

    fn spread_topic(
        &mut self,
        topic: Range<usize>,
        receivers: &[Receivers],
        penalties: &mut Penalties,
    ) -> usize {
        for &broker in self.lists[topic.clone()].iter().flatten() {
            penalties.shift(broker, penalties.topic_step(broker));
        }
        if topic.len() * BROKERS_PER_PARTITION >= penalties.costs.len() {
            penalties.floor = penalties.costs.iter().copied().fold(f32::INFINITY, f32::min);
        }
        let mut steps = 0;
        for partition in topic.clone().filter(|&p| !self.problem.partitions[p].has_fixed_set()) {
            for place in 0..self.lists[partition].len() {
                let from = self.lists[partition][place];
                let receivers = &receivers[self.group_of[usize::from(from)]];
                let Some(to) = self.better_place(partition, from, receivers, penalties) else {
                    continue;
                };
                for (broker, change) in [(from, -1), (to, 1)] {
                    let violation =
                        self.beyond_range(broker, change) - self.beyond_range(broker, 0);
                    penalties.shift(
                        broker,
                        change as f32 * penalties.topic_step(broker)
                            + violation as f32 * penalties.weight,
                    );
                }
                self.step(partition, from, to);
                steps += 1;
            }
        }
        for &broker in self.lists[topic].iter().flatten() {
            penalties.shift(broker, -penalties.topic_step(broker));
        }
        steps
    }

    fn better_place(
        &self,
        partition: usize,
        from: Broker,
        receivers: &Receivers,
        penalties: &mut Penalties,
    ) -> Option<Broker> {
        let constraints = &self.problem.partitions[partition];
        // The tie-breaking bonus of a broker that already has the data.
        let bonus = |broker: Broker| {
            if broker == constraints.old_leader { KEEP_LEADER + AVOID_COPY } else { AVOID_COPY }
        };
        let has_data = constraints.is_on(from);
        let mut to_beat = penalties.costs[usize::from(from)]
            - penalties.topic_step(from)
            - if has_data { bonus(from) } else { 0.0 }
            - penalties.weight;
        let may_copy = penalties.may_have_tight_copy[usize::from(from)] || !has_data;
        let list = self.lists[partition].as_slice();
        let is_cheaper = |to: Broker| penalties.costs[usize::from(to)] - bonus(to) < to_beat;
        let may_return = constraints.current.iter().any(|&to| !has(list, to) && is_cheaper(to));
        let may_gain = (may_copy && penalties.floor < to_beat) || may_return;
        let replica = &may_gain.then(|| self.movable(partition, from))??;
        let mut best = None;
        for &to in constraints.current.iter().filter(|_| may_return) {
            let cost = penalties.costs[usize::from(to)] - bonus(to);
            if cost < to_beat && replica.reduced_cost_on(to) == Some(0) {
                (best, to_beat) = (Some(to), cost);
            }
        }
        let reach = receivers.within_reach(replica, 1);
        for index in
            rotation(reach, if reach > BUCKETS_SEEN { partition } else { 0 }).take(BUCKETS_SEEN)
        {
            let bucket = &receivers.buckets[index];
            let id = penalties.bucket_of[usize::from(bucket.brokers[0])];
            let beats = |broker: Broker| penalties.costs[usize::from(broker)] < to_beat;
            if penalties.cheapest[id].is_some_and(|cheapest| !beats(cheapest))
                || bucket.reduced_cost(replica) != Some(0)
            {
                continue;
            }
            let cheapest = penalties.cheapest[id]
                .or_else(|| penalties.cheapest_of(bucket.brokers.iter().copied()));
            let receiver = match cheapest.filter(|&to| beats(to)) {
                Some(to) if !replica.needs_copy(to) => penalties.cheapest_of(
                    bucket
                        .brokers
                        .iter()
                        .copied()
                        .filter(|&to| beats(to) && replica.needs_copy(to)),
                ),
                other => other,
            };
            penalties.cheapest[id] = cheapest;
            if let Some(to) = receiver {
                (best, to_beat) = (Some(to), penalties.costs[usize::from(to)]);
            }
        }
        best
    }
}
