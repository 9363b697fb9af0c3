//! Lists with their figures kept up to date, so that one partition's change can be priced at once.

use rustc_hash::FxHashMap;

use super::{
    problem::{Broker, List, Problem},
    standing::{Load, Standing},
};
use crate::model::goal::Goal;

pub struct Ledger<'a> {
    pub problem: &'a Problem<'a>,
    pub lists: Vec<List>,
    pub loads: Vec<Load>,
    pub standing: Standing,
    topic_of: Vec<u32>,
    /// By topic and broker: replicas held and partitions led.
    topic_loads: FxHashMap<(u32, Broker), [i32; 2]>,
}

impl<'a> Ledger<'a> {
    pub fn new(problem: &'a Problem, lists: Vec<List>) -> Self {
        let (standing, loads) = Standing::of_plan(problem, &lists);
        let topic_of: Vec<u32> = problem
            .topics
            .iter()
            .zip(0..)
            .flat_map(|(topic, id)| topic.clone().map(move |_| id))
            .collect();
        let mut topic_loads = FxHashMap::<_, [i32; 2]>::default();
        for (list, &topic) in lists.iter().zip(&topic_of) {
            for (place, &broker) in list.iter().enumerate() {
                let load = topic_loads.entry((topic, broker)).or_default();
                *load = [load[0] + 1, load[1] + i32::from(place == 0)];
            }
        }
        Self { problem, lists, loads, standing, topic_of, topic_loads }
    }

    /// Each broker whose load a new list changes, and by how much.
    fn shifts(&self, partition: usize, new: &[Broker]) -> smallvec::SmallVec<[(Broker, Load); 4]> {
        let old = &self.lists[partition];
        let load = |list: &[Broker], broker| match list.iter().position(|&other| other == broker) {
            Some(place) => Load::of(self.problem, partition, place == 0),
            None => Load::default(),
        };
        let brokers = old.iter().chain(new.iter().filter(|broker| !old.contains(broker)));
        let shifts = brokers.map(|&broker| (broker, load(new, broker).plus(load(old, broker), -1)));
        shifts.filter(|&(_, shift)| shift != Load::default()).collect()
    }

    /// What a new list changes, apart from the goals that depend on brokers' total loads.
    pub fn own_change(&self, partition: usize, new: &[Broker]) -> Standing {
        let problem = self.problem;
        let mut change = Standing::of_list(problem, partition, new)
            - Standing::of_list(problem, partition, &self.lists[partition]);
        for (broker, shift) in self.shifts(partition, new) {
            let now = self
                .topic_loads
                .get(&(self.topic_of[partition], broker))
                .copied()
                .unwrap_or_default();
            let curve = problem.topic_curve(broker.into());
            for (count, by) in
                [(i64::from(now[0]), shift.replicas), (i64::from(now[1]), shift.leaders)]
            {
                change.scores[Goal::Topics] += curve.cost(count + by) - curve.cost(count);
            }
        }
        change
    }

    /// Everything that a new list changes.
    pub fn change(&self, partition: usize, new: &[Broker]) -> Standing {
        self.shifts(partition, new).into_iter().fold(
            self.own_change(partition, new),
            |change, (broker, shift)| {
                let (broker, load) = (usize::from(broker), self.loads[usize::from(broker)]);
                change + Standing::of_load(self.problem, broker, load.plus(shift, 1))
                    - Standing::of_load(self.problem, broker, load)
            },
        )
    }

    /// Gives the partition a new list and returns its old one.
    pub fn replace(&mut self, partition: usize, new: List) -> List {
        self.standing = self.standing + self.change(partition, &new);
        for (broker, shift) in self.shifts(partition, &new) {
            let load = &mut self.loads[usize::from(broker)];
            *load = load.plus(shift, 1);
            let load = self.topic_loads.entry((self.topic_of[partition], broker)).or_default();
            *load = [load[0] + shift.replicas as i32, load[1] + shift.leaders as i32];
        }
        std::mem::replace(&mut self.lists[partition], new)
    }
}
