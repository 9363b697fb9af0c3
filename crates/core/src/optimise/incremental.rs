//! Lists with their score kept up to date, so that one partition's change can be scored at once.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    candidate::Candidate,
    score::{OnBroker, Score, TopicCounts, TopicSize, Totals},
};
use crate::{
    model::goal::Goal,
    problem::{Broker, List, Problem},
};

/// Each broker whose totals a change shifts, and by how much.
pub type Shifts = SmallVec<[(Broker, Totals); 3]>;

pub struct IncrementalScore<'a> {
    pub problem: &'a Problem<'a>,
    pub lists: Vec<List>,
    pub totals: Vec<Totals>,
    pub score: Score,
    /// By topic, once it has been counted. Most searches touch few of a large cluster's topics.
    sizes: Vec<Option<TopicSize>>,
    topic_counts: FxHashMap<(u32, Broker), OnBroker>,
    scratch: TopicCounts,
}

impl<'a> IncrementalScore<'a> {
    pub fn new(problem: &'a Problem, plan: &Candidate) -> Self {
        Self {
            problem,
            lists: plan.lists.clone(),
            totals: plan.totals.clone(),
            score: plan.score,
            sizes: vec![None; problem.topics.len()],
            topic_counts: FxHashMap::default(),
            scratch: TopicCounts::new(problem),
        }
    }

    pub fn into_candidate(self) -> Candidate {
        Candidate::scored(self.lists, self.score, self.totals)
    }

    /// The partition's topic, whose counts are then in the map.
    fn counted_topic(&mut self, partition: usize) -> TopicSize {
        let topic = self.problem.topic_of(partition);
        *self.sizes[topic].get_or_insert_with(|| {
            let counts = self.scratch.read(self.problem, topic, &self.lists);
            let entry = |&broker: &Broker| ((topic as u32, broker), counts.on[usize::from(broker)]);
            self.topic_counts.extend(counts.brokers().iter().map(entry));
            counts.size
        })
    }

    /// Each copy on a broker that has too many of its topic, as its partition and that broker.
    pub fn piled_copies(&mut self) -> Vec<(usize, Broker)> {
        let (problem, mut piled) = (self.problem, Vec::new());
        for (topic, partitions) in
            problem.topics.iter().enumerate().filter(|_| self.score.goals[Goal::Piles] > 0)
        {
            let counts = self.scratch.read(problem, topic, &self.lists);
            let is_piled = |b: usize| counts.size.costs(problem, b, counts.on[b]).1 > 0;
            for partition in partitions.clone() {
                let copies = self.lists[partition]
                    .iter()
                    .filter(|&&b| !problem.partitions[partition].is_on(b));
                piled.extend(
                    copies
                        .filter(|&&broker| is_piled(broker.into()))
                        .map(|&broker| (partition, broker)),
                );
            }
        }
        piled
    }

    pub fn shifts(&self, partition: usize, new: &[Broker]) -> Shifts {
        let old = &self.lists[partition];
        let place = |list: &[Broker], broker| list.iter().position(|&other| other == broker);
        let totals = |broker, place: Option<usize>| {
            place.map_or(Totals::default(), |at| {
                Totals::of(self.problem, partition, broker, at == 0)
            })
        };
        let mut shifts = Shifts::new();
        for &broker in old.iter().chain(new.iter().filter(|broker| !old.contains(broker))) {
            let (was, is) = (place(old, broker), place(new, broker));
            if was.map(|at| at == 0) != is.map(|at| at == 0) {
                shifts.push((broker, totals(broker, is).plus(totals(broker, was), -1)));
            }
        }
        shifts
    }

    /// What a new list changes, apart from the goals that depend on brokers' totals.
    pub fn own_change(&mut self, partition: usize, new: &[Broker], shifts: &Shifts) -> Score {
        let (problem, size) = (self.problem, self.counted_topic(partition));
        let mut change = Score::of_list(problem, partition, new)
            - Score::of_list(problem, partition, &self.lists[partition]);
        for (broker, shift) in shifts {
            let was = self.topic_counts.get(&(size.topic as u32, *broker)).copied();
            let was = was.unwrap_or_default();
            let [before, after] =
                [was, shifted(was, shift)].map(|on| size.costs(problem, (*broker).into(), on));
            change.goals[Goal::Topics] += after.0 - before.0;
            change.goals[Goal::Piles] += after.1 - before.1;
        }
        change
    }

    /// What shifting one broker's totals changes.
    pub fn broker_change(&self, broker: Broker, shift: Totals) -> Score {
        let (broker, now) = (usize::from(broker), self.totals[usize::from(broker)]);
        Score::of_broker(self.problem, broker, now.plus(shift, 1))
            - Score::of_broker(self.problem, broker, now)
    }

    /// Everything that a new list changes.
    pub fn change(&mut self, partition: usize, new: &[Broker]) -> Score {
        let shifts = self.shifts(partition, new);
        let own = self.own_change(partition, new, &shifts);
        shifts.iter().fold(own, |sum, &(broker, shift)| sum + self.broker_change(broker, shift))
    }

    /// Gives the partition a new list and returns its old one.
    pub fn replace(&mut self, partition: usize, new: List) -> List {
        self.score = self.score + self.change(partition, &new);
        let topic = self.counted_topic(partition).topic as u32;
        for (broker, shift) in self.shifts(partition, &new) {
            let totals = &mut self.totals[usize::from(broker)];
            *totals = totals.plus(shift, 1);
            let on = self.topic_counts.entry((topic, broker)).or_default();
            *on = shifted(*on, &shift);
        }
        std::mem::replace(&mut self.lists[partition], new)
    }
}

fn shifted(on: OnBroker, shift: &Totals) -> OnBroker {
    OnBroker {
        replicas: on.replicas + shift.replicas as i32,
        leaders: on.leaders + shift.leaders as i32,
        ..on
    }
}
