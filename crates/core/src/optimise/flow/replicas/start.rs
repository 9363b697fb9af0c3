//! Puts each partition on brokers that are best for it alone, before any broker has a potential.
//!
//! A partition's cost is convex over nested sets (zones, racks, brokers), so a list that no single
//! step improves is a best list. Ties go to emptier brokers, which leaves less for balancing.

use smallvec::SmallVec;

use super::{
    Cost, ReplicaFlow,
    receivers::{Receivers, rotation},
};
use crate::{
    optimise::tuning::replica_flow::TIE_SAMPLE,
    problem::{Broker, Constraints, has},
};

impl ReplicaFlow<'_> {
    pub(super) fn start(&mut self) {
        let of_class = |class: usize| Receivers::new(self, self.problem.receivers_of(class as u16));
        let mut by_class: Vec<_> = (0..self.problem.receivers.len()).map(of_class).collect();
        for partition in 0..self.lists.len() {
            let Constraints { rf, class, .. } = self.problem.partitions[partition];
            let (rf, receivers) = (usize::from(rf), &mut by_class[usize::from(class)]);
            while self.lists[partition].len() > rf {
                let movable =
                    self.lists[partition].iter().filter_map(|&from| self.movable(partition, from));
                let costliest = movable.max_by_key(|replica| {
                    (replica.present_cost, self.drop_order(partition, replica.from))
                });
                let from = costliest.expect("no more replicas are required than the RF").from;
                self.lists[partition].retain(|broker| *broker != from);
                self.counts[usize::from(from)] -= 1;
            }
            while self.lists[partition].len() < rf {
                let cheapest = self.cheapest_place(partition, None, receivers);
                let to = cheapest.expect("a partition with too few brokers is pinned");
                self.lists[partition].push(to);
                self.counts[usize::from(to)] += 1;
            }
            while let Some((from, to)) = self.better_step(partition, receivers) {
                self.step(partition, from, to);
            }
        }
    }

    /// Among replicas that are equally good to give up, followers go first, then fuller brokers.
    fn drop_order(&self, partition: usize, from: Broker) -> (bool, i64) {
        (from != self.problem.partitions[partition].old_leader, self.excess(from))
    }

    /// A step that makes the list cheaper, taken by the costliest replica that has one.
    fn better_step(&self, partition: usize, receivers: &mut Receivers) -> Option<(Broker, Broker)> {
        let mut costly = SmallVec::<[_; 8]>::new();
        for &from in &self.lists[partition] {
            match self.movable(partition, from) {
                Some(replica) if replica.present_cost > Cost::default() => {
                    costly.push((replica.present_cost, self.drop_order(partition, from), from))
                }
                _ => {}
            }
        }
        costly.sort_unstable();
        costly.iter().rev().find_map(|&(present_cost, _, from)| {
            Some((from, self.cheapest_place(partition, Some((from, present_cost)), receivers)?))
        })
    }

    /// The cheapest broker outside the list for a new replica. With `moving`, a replica's present
    /// broker and cost, only a cheaper broker is returned. `receivers` are those of the partition's
    /// class.
    fn cheapest_place(
        &self,
        partition: usize,
        moving: Option<(Broker, Cost)>,
        receivers: &mut Receivers,
    ) -> Option<Broker> {
        let (constraints, list) =
            (&self.problem.partitions[partition], self.lists[partition].as_slice());
        let from = moving.map(|(from, _)| from);
        let mut best = None;
        let mut to_beat = (
            moving.map_or(Cost { hard: i64::MAX, soft: 0 }, |(_, present_cost)| present_cost),
            i64::MIN,
        );
        for &to in constraints.current.iter().filter(|&&to| !has(list, to)) {
            let offer = (self.cost(list, from, self.problem.rack(to), false), self.excess(to));
            if offer < to_beat {
                (best, to_beat) = (Some(to), offer);
            }
        }
        let bare_copy = Cost { hard: self.hard.copy, soft: self.soft.copy };
        if !constraints.may_add || (bare_copy, i64::MIN) >= to_beat {
            return best;
        }
        let mut unbeatable_racks = 0;
        for index in rotation(receivers.buckets.len(), partition) {
            let bucket = &mut receivers.buckets[index];
            let cost = self.cost(list, from, bucket.rack, true);
            if (cost, i64::MIN) >= to_beat {
                continue;
            }
            let mut seen = 0;
            for index in rotation(bucket.brokers.len(), bucket.turn) {
                let to = bucket.brokers[index];
                bucket.turn = index + 1;
                if !has(list, to) && !constraints.is_on(to) {
                    if (cost, self.excess(to)) < to_beat {
                        (best, to_beat) = (Some(to), (cost, self.excess(to)));
                    }
                    seen += 1;
                    if seen == TIE_SAMPLE {
                        break;
                    }
                }
            }
            unbeatable_racks += usize::from(cost == bare_copy && seen > 0);
            if unbeatable_racks == TIE_SAMPLE {
                break;
            }
        }
        best
    }
}
