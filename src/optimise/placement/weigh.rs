//! Places replicas by size: disks inside their bands and counts even, for the fewest bytes copied.
//!
//! Sizes make this a knapsack problem and not a flow, but each broker adds only two limits, so
//! prices nearly solve it. Each broker has a price for a replica and a price for a byte. Partitions
//! take turns to step to wherever they pay least, and after each pass a broker's prices move by how
//! far it is outside its limits (the method of multipliers). Swaps mend what is left over.
//!
//! Any prices also give a lower bound on the bytes copied: see [`Placement::least_bytes`].

use super::{
    Lifted, Placement,
    receivers::{Receivers, rotation},
};
use crate::optimise::{Watch, curve::Span, problem::Broker};

/// How hard a broker pushes back for each mean-sized partition's bytes outside its band, and for
/// each replica outside its span, in the first pass and the last. A soft start lets large
/// partitions move; a stiff end leaves little to mend.
const BYTE_STIFFNESS: (f64, f64) = (0.004, 0.04);
const COUNT_STIFFNESS: (f64, f64) = (0.0003, 0.01);

/// How many receivers one replica looks at in a pass.
const RECEIVERS_SEEN: usize = 16;

/// One limit of one broker, in replicas or in mean-sized partitions.
#[derive(Clone, Copy, Debug, Default)]
struct Limit {
    load: f64,
    least: f64,
    most: f64,
    price: f64,
}

impl Limit {
    /// How far outside the limit the load would be, counting the price as load.
    #[inline]
    fn strain(&self, added: f64, give: f64) -> f64 {
        let load = self.load + added + self.price * give;
        load - load.max(self.least).min(self.most)
    }

    #[inline]
    fn cost_of(&self, added: f64, stiffness: f64, give: f64) -> f64 {
        0.5 * stiffness * (self.strain(added, give).powi(2) - self.strain(0.0, give).powi(2))
    }
}

/// By broker: what it charges for a replica, in bytes, and for each byte.
#[derive(Clone, Debug)]
pub struct Prices {
    pub replica: Vec<f64>,
    pub byte: Vec<f64>,
}

#[derive(Clone)]
pub struct Scales<'a> {
    pub placement: Placement<'a>,
    mean_size: f64,
    /// By broker: its replicas, then its bytes.
    limits: Vec<[Limit; 2]>,
}

impl<'a> Scales<'a> {
    /// `placement` has been solved for its hard goals alone, which every step here keeps.
    pub fn new(placement: Placement<'a>, counts: &[Span], bytes: &[Span]) -> Self {
        let problem = placement.problem;
        let partitions = problem.partitions.len();
        let mean_size = (0..partitions).map(|p| problem.objective.copy_cost(p) as f64).sum::<f64>()
            / partitions as f64;
        let limit = |(least, most): Span, unit: f64| Limit {
            least: least as f64 / unit,
            most: most as f64 / unit,
            ..Limit::default()
        };
        let mut limits: Vec<_> =
            counts.iter().zip(bytes).map(|(&c, &b)| [limit(c, 1.0), limit(b, mean_size)]).collect();
        for (partition, list) in placement.lists.iter().enumerate() {
            for &broker in list {
                limits[usize::from(broker)][0].load += 1.0;
                limits[usize::from(broker)][1].load += problem.size(partition) as f64 / mean_size;
            }
        }
        Self { placement, mean_size, limits }
    }

    pub fn prices(&self) -> Prices {
        Prices {
            replica: self.limits.iter().map(|limits| limits[0].price * self.mean_size).collect(),
            byte: self.limits.iter().map(|limits| limits[1].price).collect(),
        }
    }

    /// `topic_worth` is how many mean-sized copies one unit of the `topics` goal is worth.
    pub fn settle(&mut self, passes: usize, topic_worth: f64, watch: &Watch) {
        let problem = self.placement.problem;
        let receivers = Receivers::new(&self.placement, problem.receivers());
        let mut topic_counts = vec![0.0; problem.brokers()];
        let mut order: Vec<_> = problem.topics.clone();
        for pass in (0..passes).take_while(|_| !watch.should_stop()) {
            let between = |(first, last): (f64, f64)| {
                first * (last / first).powf(pass as f64 / (passes - 1) as f64)
            };
            let stiffness = [
                between(COUNT_STIFFNESS).max(topic_worth * between((0.01, 0.5))),
                between(BYTE_STIFFNESS),
            ];
            self.placement.random.shuffle(&mut order);
            for topic in &order {
                self.placement.lists[topic.clone()]
                    .iter()
                    .flatten()
                    .for_each(|&b| topic_counts[usize::from(b)] += 1.0);
                for partition in topic.clone().filter(|&p| !problem.partitions[p].is_rigid()) {
                    self.visit(partition, &receivers, stiffness, topic_worth, &mut topic_counts);
                }
                self.placement.lists[topic.clone()]
                    .iter()
                    .flatten()
                    .for_each(|&b| topic_counts[usize::from(b)] = 0.0);
            }
            for (limit, stiffness) in
                self.limits.iter_mut().flat_map(|limits| limits.iter_mut().zip(stiffness))
            {
                limit.price = stiffness * limit.strain(0.0, 1.0 / stiffness);
            }
        }
    }

    fn visit(
        &mut self,
        partition: usize,
        receivers: &Receivers,
        stiffness: [f64; 2],
        topic_worth: f64,
        topic_counts: &mut [f64],
    ) {
        let problem = self.placement.problem;
        let size = problem.size(partition) as f64 / self.mean_size;
        let copy = problem.objective.copy_cost(partition) as f64 / self.mean_size;
        let give = stiffness.map(f64::recip);
        for place in 0..self.placement.lists[partition].len() {
            let from = self.placement.lists[partition][place];
            let turn = self.placement.random.u32(..) as usize;
            let Some(lifted) = self.placement.lift(partition, from) else { continue };
            let cost_of = |broker: Broker, sign: f64, is_copy: bool| {
                let [count, bytes] = &self.limits[usize::from(broker)];
                let topic = topic_worth * (2.0 * topic_counts[usize::from(broker)] + sign);
                count.cost_of(sign, stiffness[0], give[0])
                    + bytes.cost_of(sign * size, stiffness[1], give[1])
                    + sign * (topic + if is_copy { copy } else { 0.0 })
            };
            let leaving = cost_of(from, -1.0, !problem.partitions[partition].holds(from));
            let best =
                lifted.cheapest(receivers, turn, RECEIVERS_SEEN, -leaving - 1e-9, |to, is_copy| {
                    cost_of(to, 1.0, is_copy)
                });
            let Some((to, _)) = best else { continue };
            self.placement.step(partition, from, to);
            for (broker, sign) in [(usize::from(from), -1.0), (usize::from(to), 1.0)] {
                self.limits[broker][0].load += sign;
                self.limits[broker][1].load += sign * size;
                topic_counts[broker] += sign;
            }
        }
    }
}

impl Lifted<'_> {
    /// The broker that costs least, and under `to_beat`, among the holders and about `seen` strangers.
    #[inline]
    fn cheapest(
        &self,
        receivers: &Receivers,
        turn: usize,
        mut seen: usize,
        mut to_beat: f64,
        cost: impl Fn(Broker, bool) -> f64,
    ) -> Option<(Broker, f64)> {
        let mut best = None;
        self.find_return(|to, _| {
            if cost(to, false) < to_beat {
                (best, to_beat) = (Some(to), cost(to, false));
            }
            false
        });
        let runs =
            rotation(receivers.within_reach(self, 1), turn).map(|index| &receivers.runs[index]);
        for run in runs.filter(|run| run.slack(self).is_some()) {
            for to in
                rotation(run.brokers.len(), turn >> 8).take(seen).map(|index| run.brokers[index])
            {
                let asked = cost(to, true);
                if asked < to_beat && self.is_stranger(to) {
                    (best, to_beat) = (Some(to), asked);
                }
            }
            seen = seen.saturating_sub(run.brokers.len());
            if seen == 0 {
                break;
            }
        }
        best.map(|to| (to, to_beat))
    }
}

impl Placement<'_> {
    /// The least that the partitions can pay in bytes copied plus `prices`, keeping the hard goals.
    /// Leaves each on a list that pays its least.
    pub fn least_bytes(&mut self, prices: &Prices) -> f64 {
        let problem = self.problem;
        let receivers = Receivers::new(self, problem.receivers());
        let mut total = 0.0;
        for (partition, freedom) in problem.partitions.iter().enumerate() {
            let (size, copy) =
                (problem.size(partition) as f64, problem.objective.copy_cost(partition) as f64);
            let cost = |broker: Broker, is_copy: bool| {
                prices.replica[usize::from(broker)]
                    + prices.byte[usize::from(broker)] * size
                    + if is_copy { copy } else { 0.0 }
            };
            let paid = |broker: Broker| cost(broker, !freedom.holds(broker));
            while let Some((from, (to, _))) = self.lists[partition].iter().find_map(|&from| {
                Some((
                    from,
                    self.lift(partition, from)?.cheapest(
                        &receivers,
                        0,
                        usize::MAX,
                        paid(from),
                        cost,
                    )?,
                ))
            }) {
                self.step(partition, from, to);
            }
            total += self.lists[partition].iter().map(|&broker| paid(broker)).sum::<f64>();
        }
        total
    }
}
