//! Evens out each topic's replicas using tight steps alone, so the goals above lose nothing.
//!
//! With every broker at its quota no single step is possible, and searching for cycles of steps is
//! slow. So quotas are loosened into *pressure*: a broker that takes a replica becomes a little
//! less attractive, and one that gives a replica a little more. Topics are visited in turn, each
//! taking the steps that help it, and the others make up for them. Pressure stiffens from pass to
//! pass (the method of multipliers), and balancing mends the few replicas that are left over.
//!
//! This stage is a heuristic: `topics` is reported with its gap.

use super::{
    Lifted, Placement,
    receivers::{Receivers, rotation},
};
use crate::optimise::{
    Watch,
    problem::{Broker, has},
};

/// Pressure for each replica over quota, pass by pass, in units of the `topics` goal.
const STIFFNESS: [f32; 12] =
    [0.004, 0.008, 0.015, 0.03, 0.05, 0.08, 0.12, 0.18, 0.25, 0.35, 0.5, 0.7];

/// How many replicas all passes together may visit, if that allows at least `MIN_PASSES`.
const VISITS: usize = 900_000;
const MIN_PASSES: usize = 3;

/// Tie-breaks, well under the 2 that the smallest gain for a topic is worth.
const KEEP_LEADER: f32 = 0.3;
const AVOID_COPY: f32 = 0.2;

/// How many runs of receivers one replica looks at.
const RUNS_SEEN: usize = 12;
const SIBLINGS_SEEN: usize = 200;

struct Pressure {
    stiffness: f32,
    steepness: Vec<f32>,
    /// By broker: what one more replica of the current topic costs there, pressure included.
    asking: Vec<f32>,
    /// By group and run: the broker that asks least, if known.
    cheapest: Vec<Option<Broker>>,
    run_of: Vec<usize>,
}

impl Pressure {
    fn shift(&mut self, broker: Broker, by: f32) {
        let index = usize::from(broker);
        self.asking[index] += by;
        let Some(cheapest) = self.cheapest.get_mut(self.run_of[index]) else { return };
        match *cheapest {
            Some(best) if best == broker && by > 0.0 => *cheapest = None,
            Some(best) if self.asking[index] < self.asking[usize::from(best)] => {
                *cheapest = Some(broker)
            }
            _ => {}
        }
    }

    fn topic_step(&self, broker: Broker) -> f32 {
        2.0 * self.steepness[usize::from(broker)]
    }

    fn least(&self, brokers: impl Iterator<Item = Broker>) -> Option<Broker> {
        let (mut best, mut least) = (None, f32::INFINITY);
        for broker in brokers {
            if self.asking[usize::from(broker)] < least {
                (best, least) = (Some(broker), self.asking[usize::from(broker)]);
            }
        }
        best
    }
}

impl Placement<'_> {
    pub fn spread_topics(&mut self, watch: &Watch) {
        let receivers = self.receivers_by_group();
        let least_steep =
            self.problem.objective.inverse_weights.iter().min().map_or(1.0, |&s| s as f32);
        let steepness: Vec<f32> = self
            .problem
            .objective
            .inverse_weights
            .iter()
            .map(|&s| s as f32 / least_steep)
            .collect();
        let mut pressure = Pressure {
            stiffness: 0.0,
            asking: steepness.clone(),
            steepness,
            cheapest: Vec::new(),
            run_of: vec![usize::MAX; self.counts.len()],
        };
        for run in receivers.iter().flat_map(|group| &group.runs) {
            run.brokers
                .iter()
                .for_each(|&b| pressure.run_of[usize::from(b)] = pressure.cheapest.len());
            pressure.cheapest.push(None);
        }
        let passes = (VISITS / self.counts.iter().sum::<i64>().max(1) as usize)
            .clamp(MIN_PASSES, STIFFNESS.len());
        for pass in 0..passes {
            pressure.stiffness = STIFFNESS[pass * (STIFFNESS.len() - 1) / (passes - 1)];
            // Adding to what earlier passes left is what lets a lasting pressure need no excess.
            for broker in 0..self.counts.len() as Broker {
                pressure.shift(broker, pressure.stiffness * self.beyond_span(broker, 0) as f32);
            }
            let mut steps = 0;
            for topic in self.problem.topics.iter().take_while(|_| !watch.should_stop()) {
                steps += self.spread_topic(topic.clone(), &receivers, &mut pressure);
            }
            if steps == 0 && pass == 0 {
                break;
            }
        }
        for group in 0..self.groups.len() {
            self.refit_quotas(group);
        }
        self.balance(watch);
        for topic in &self.problem.topics {
            self.bring_leaders_back(topic.clone());
        }
    }

    /// Where a partition has lost its old leader, looks for a sibling that can leave that broker
    /// instead. The two swap places, so no count changes and an election may be saved.
    fn bring_leaders_back(&mut self, topic: std::ops::Range<usize>) {
        for partition in topic.clone() {
            let leader = self.problem.partitions[partition].old_leader;
            if has(&self.lists[partition], leader)
                || !self.problem.partitions[partition].holds(leader)
            {
                continue;
            }
            let is_tight = |p: usize, from, to| {
                self.lift(p, from).and_then(|lifted| lifted.slack_on(to)) == Some(0)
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

    /// How far from its quota the broker would be with `change` more replicas. A broker priced at
    /// its group's level may be anywhere in its span.
    fn beyond_span(&self, broker: Broker, change: i64) -> i64 {
        let index = usize::from(broker);
        if self.prices[index] != self.groups[self.group_of[index]].price {
            return self.excess(broker) + change;
        }
        let count = self.counts[index] + change;
        count - count.clamp(self.spans[index].0, self.spans[index].1)
    }

    fn refit_quotas(&mut self, group: usize) {
        for index in 0..self.groups[group].brokers.len() {
            let broker = self.groups[group].brokers[index];
            let change = self.excess(broker) - self.beyond_span(broker, 0);
            self.quotas[usize::from(broker)] += change;
            self.groups[group].excess += change;
        }
    }

    fn spread_topic(
        &mut self,
        topic: std::ops::Range<usize>,
        receivers: &[Receivers],
        pressure: &mut Pressure,
    ) -> usize {
        for &broker in self.lists[topic.clone()].iter().flatten() {
            pressure.shift(broker, pressure.topic_step(broker));
        }
        let mut steps = 0;
        for partition in topic.clone().filter(|&p| !self.problem.partitions[p].is_rigid()) {
            for place in 0..self.lists[partition].len() {
                let from = self.lists[partition][place];
                let receivers = &receivers[self.group_of[usize::from(from)]];
                let Some(to) = self
                    .lift(partition, from)
                    .and_then(|l| self.better_place(&l, receivers, pressure))
                else {
                    continue;
                };
                for (broker, change) in [(from, -1), (to, 1)] {
                    let strain = self.beyond_span(broker, change) - self.beyond_span(broker, 0);
                    pressure.shift(
                        broker,
                        change as f32 * pressure.topic_step(broker)
                            + strain as f32 * pressure.stiffness,
                    );
                }
                self.step(partition, from, to);
                steps += 1;
            }
        }
        for &broker in self.lists[topic].iter().flatten() {
            pressure.shift(broker, -pressure.topic_step(broker));
        }
        steps
    }

    fn better_place(
        &self,
        lifted: &Lifted,
        receivers: &Receivers,
        pressure: &mut Pressure,
    ) -> Option<Broker> {
        let freedom = &self.problem.partitions[lifted.partition];
        let liking = |broker: Broker| match freedom.holds(broker) {
            true if broker == freedom.old_leader => KEEP_LEADER + AVOID_COPY,
            true => AVOID_COPY,
            false => 0.0,
        };
        let from = lifted.from;
        let mut to_beat = pressure.asking[usize::from(from)]
            - pressure.topic_step(from)
            - liking(from)
            - pressure.stiffness;
        let mut best = None;
        for &to in &freedom.holders {
            let asked = pressure.asking[usize::from(to)] - liking(to);
            if asked < to_beat && lifted.slack_on(to) == Some(0) {
                (best, to_beat) = (Some(to), asked);
            }
        }
        let reach = receivers.within_reach(lifted, 1);
        for index in
            rotation(reach, if reach > RUNS_SEEN { lifted.partition } else { 0 }).take(RUNS_SEEN)
        {
            let run = &receivers.runs[index];
            let id = pressure.run_of[usize::from(run.brokers[0])];
            let beats = |broker: Broker| pressure.asking[usize::from(broker)] < to_beat;
            if pressure.cheapest[id].is_some_and(|cheapest| !beats(cheapest))
                || run.slack(lifted) != Some(0)
            {
                continue;
            }
            let cheapest =
                pressure.cheapest[id].or_else(|| pressure.least(run.brokers.iter().copied()));
            let stranger = match cheapest.filter(|&to| beats(to)) {
                Some(to) if !lifted.is_stranger(to) => pressure.least(
                    run.brokers.iter().copied().filter(|&to| beats(to) && lifted.is_stranger(to)),
                ),
                other => other,
            };
            pressure.cheapest[id] = cheapest;
            if let Some(to) = stranger {
                (best, to_beat) = (Some(to), pressure.asking[usize::from(to)]);
            }
        }
        best
    }
}
