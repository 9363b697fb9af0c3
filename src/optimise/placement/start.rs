//! Puts each partition on brokers that are best for it alone, before any broker has a price.
//!
//! A partition's cost is convex over nested sets (zones, racks, brokers), so a list that no single
//! step improves is a best list. Ties go to emptier brokers, which leaves less for balancing.

use super::{
    Cost, Placement,
    receivers::{Receivers, rotation},
};
use crate::optimise::{
    curve::Span,
    problem::{Broker, Problem},
};

/// How many equally good racks, and brokers in each, are looked at to break a tie.
const TIE_SAMPLE: usize = 8;

/// By broker: the fewest and the most replicas that the request allows.
pub fn limits(problem: &Problem) -> Vec<Span> {
    let mut limits = vec![(0, 0); problem.brokers()];
    let mut open_to_all = 0;
    for freedom in &problem.partitions {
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
                let (_, to) = cheapest.expect("a partition with too few brokers is pinned");
                self.lists[partition].push(to);
                self.counts[usize::from(to)] += 1;
            }
            while let Some((from, to)) = self.best_step(partition, &mut receivers) {
                self.step(partition, from, to);
            }
        }
    }

    /// Among replicas that are equally good to give up, followers go first, then fuller brokers.
    fn readiness(&self, partition: usize, from: Broker) -> (bool, i64) {
        (from != self.problem.partitions[partition].old_leader, self.excess(from))
    }

    fn best_step(&self, partition: usize, receivers: &mut Receivers) -> Option<(Broker, Broker)> {
        let mut best = None;
        for lifted in self.lists[partition].iter().filter_map(|&from| self.lift(partition, from)) {
            if lifted.paid == Cost::default() {
                continue;
            }
            if let Some((cost, to)) = self.cheapest_place(partition, Some(lifted.from), receivers)
                && cost < lifted.paid
            {
                let saving = (lifted.paid.hard - cost.hard, lifted.paid.soft - cost.soft);
                best = best.max(Some((
                    saving,
                    self.readiness(partition, lifted.from),
                    lifted.from,
                    to,
                )));
            }
        }
        best.map(|(_, _, from, to)| (from, to))
    }

    /// The cheapest broker outside the list for one more replica, in place of the one on `from`.
    fn cheapest_place(
        &self,
        partition: usize,
        from: Option<Broker>,
        receivers: &mut Receivers,
    ) -> Option<(Cost, Broker)> {
        let (freedom, list) = (&self.problem.partitions[partition], &self.lists[partition]);
        let offer = |to: Broker, is_copy| {
            (self.cost(partition, from, self.problem.rack(to), is_copy), self.excess(to), to)
        };
        let returns = freedom.holders.iter().filter(|to| !list.contains(to));
        let mut best = returns.map(|&to| offer(to, false)).min();
        let bare_copy = Cost { hard: self.hard.copy, soft: self.soft.copy };
        let mut unbeatable_racks = 0;
        for index in rotation(if freedom.may_add { receivers.runs.len() } else { 0 }, partition) {
            let run = &mut receivers.runs[index];
            let cost = self.cost(partition, from, run.rack, true);
            if best.is_some_and(|best| best.0 < cost) {
                continue;
            }
            let brokers = rotation(run.brokers.len(), run.turn).map(|i| run.brokers[i]);
            let strangers = brokers.filter(|&to| !list.contains(&to) && !freedom.holds(to));
            let Some(emptiest) =
                strangers.take(TIE_SAMPLE).map(|to| (cost, self.excess(to), to)).min()
            else {
                continue;
            };
            run.turn = (run.turn + TIE_SAMPLE + 1) % run.brokers.len();
            best = Some(best.map_or(emptiest, |best| best.min(emptiest)));
            unbeatable_racks += usize::from(cost == bare_copy);
            if unbeatable_racks == TIE_SAMPLE {
                break;
            }
        }
        best.map(|(cost, _, to)| (cost, to))
    }
}
