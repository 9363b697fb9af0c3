//! Puts each partition on brokers that are best for it alone, before any broker has a price.
//!
//! A partition's cost is convex over nested sets (zones, racks, brokers), so a list that no single
//! step improves is a best list. Ties go to emptier brokers, which leaves less for balancing.

use smallvec::SmallVec;

use super::{
    Cost, Placement,
    receivers::{Receivers, rotation},
};
use crate::optimise::{
    curve::Span,
    problem::{Broker, Problem, has},
};

/// How many equally good racks, and brokers in each, are looked at to break a tie.
const TIE_SAMPLE: usize = 7;

/// By broker: the fewest and the most of these partitions' replicas that the request allows.
pub fn limits(problem: &Problem, partitions: std::ops::Range<usize>) -> Vec<Span> {
    let mut limits = vec![(0, 0); problem.brokers()];
    let mut open_to_all = 0;
    for freedom in &problem.partitions[partitions] {
        open_to_all += i64::from(freedom.may_add);
        for (place, &broker) in freedom.holders.iter().enumerate() {
            let broker = usize::from(broker);
            limits[broker].0 += i64::from(place < usize::from(freedom.required));
            limits[broker].1 += i64::from(!(freedom.may_add && problem.receives[broker]));
        }
    }
    for broker in problem.receivers() {
        limits[usize::from(broker)].1 += open_to_all;
    }
    limits
}

impl Placement<'_> {
    pub(super) fn start(&mut self) {
        let mut receivers = Receivers::new(self, self.problem.receivers());
        for partition in 0..self.lists.len() {
            let rf = usize::from(self.problem.partitions[partition].rf);
            while self.lists[partition].len() > rf {
                let lifted =
                    self.lists[partition].iter().filter_map(|&from| self.lift(partition, from));
                let dearest = lifted
                    .max_by_key(|replica| (replica.paid, self.readiness(partition, replica.from)));
                let from = dearest.expect("no more replicas are required than the RF").from;
                self.lists[partition].retain(|broker| *broker != from);
                self.counts[usize::from(from)] -= 1;
            }
            while self.lists[partition].len() < rf {
                let cheapest = self.cheapest_place(partition, None, &mut receivers);
                let to = cheapest.expect("a partition with too few brokers is pinned");
                self.lists[partition].push(to);
                self.counts[usize::from(to)] += 1;
            }
            while let Some((from, to)) = self.better_step(partition, &mut receivers) {
                self.step(partition, from, to);
            }
        }
    }

    /// Among replicas that are equally good to give up, followers go first, then fuller brokers.
    fn readiness(&self, partition: usize, from: Broker) -> (bool, i64) {
        (from != self.problem.partitions[partition].old_leader, self.excess(from))
    }

    /// A step that makes the list cheaper, taken by the dearest replica that has one.
    fn better_step(&self, partition: usize, receivers: &mut Receivers) -> Option<(Broker, Broker)> {
        let mut dear = SmallVec::<[_; 8]>::new();
        for &from in &self.lists[partition] {
            match self.lift(partition, from) {
                Some(lifted) if lifted.paid > Cost::default() => {
                    dear.push((lifted.paid, self.readiness(partition, from), from))
                }
                _ => {}
            }
        }
        dear.sort_unstable();
        dear.iter().rev().find_map(|&(paid, _, from)| {
            Some((from, self.cheapest_place(partition, Some((from, paid)), receivers)?))
        })
    }

    /// The cheapest broker outside the list for one more replica, or for a replica that is on some
    /// broker at some cost, if that is a gain.
    fn cheapest_place(
        &self,
        partition: usize,
        moving: Option<(Broker, Cost)>,
        receivers: &mut Receivers,
    ) -> Option<Broker> {
        let (freedom, list) =
            (&self.problem.partitions[partition], self.lists[partition].as_slice());
        let from = moving.map(|(from, _)| from);
        let mut best = None;
        let mut to_beat =
            (moving.map_or(Cost { hard: i64::MAX, soft: 0 }, |(_, paid)| paid), i64::MIN);
        for &to in freedom.holders.iter().filter(|&&to| !has(list, to)) {
            let offer = (self.cost(list, from, self.problem.rack(to), false), self.excess(to));
            if offer < to_beat {
                (best, to_beat) = (Some(to), offer);
            }
        }
        let bare_copy = Cost { hard: self.hard.copy, soft: self.soft.copy };
        if !freedom.may_add || (bare_copy, i64::MIN) >= to_beat {
            return best;
        }
        let mut unbeatable_racks = 0;
        for index in rotation(receivers.runs.len(), partition) {
            let run = &mut receivers.runs[index];
            let cost = self.cost(list, from, run.rack, true);
            if (cost, i64::MIN) >= to_beat {
                continue;
            }
            let mut strangers = 0;
            for index in rotation(run.brokers.len(), run.turn) {
                let to = run.brokers[index];
                run.turn = index + 1;
                if !has(list, to) && !freedom.holds(to) {
                    if (cost, self.excess(to)) < to_beat {
                        (best, to_beat) = (Some(to), (cost, self.excess(to)));
                    }
                    strangers += 1;
                    if strangers == TIE_SAMPLE {
                        break;
                    }
                }
            }
            unbeatable_racks += usize::from(cost == bare_copy && strangers > 0);
            if unbeatable_racks == TIE_SAMPLE {
                break;
            }
        }
        best
    }
}
