//! Each broker's loads and prices, and what one more replica costs there.
//!
//! A row's cost is a quadratic penalty on its distance from the band, with the band shifted by the
//! row's price. So the price is the slope of the cost at the band's edge.

use std::array::from_fn;

use super::{
    costs::{Costs, DISK, FILL, LEADERS, ROWS, Vector},
    vector::{max, min, sum},
};
use crate::{optimise::tuning::prices::*, problem::List};

/// What a sweep reads of one broker, kept together for the cache's sake.
#[derive(Clone, Copy, Default)]
pub struct Edges {
    /// How far the load is above the shifted band, and below it. At most one is positive.
    above: Vector,
    below: Vector,
    max_price: Vector,
}

impl Edges {
    #[inline(always)]
    fn add(&mut self, weight: &Vector, times: f32) {
        for (row, weight) in weight.iter().enumerate() {
            self.above[row] += times * weight;
            self.below[row] -= times * weight;
        }
    }
}

#[derive(Clone)]
pub struct Rows<'a> {
    costs: &'a Costs<'a>,
    loads: Vec<[f64; ROWS]>,
    prices: Vec<Vector>,
    /// By broker: how far its bands have been drawn in to get it over the edge.
    margins: Vec<Vector>,
    edges: Vec<Edges>,
    /// By row: the weight of the partitions that make up most of its load.
    typical: Vector,
    /// By row: the size of its prices, and the least that this is taken to be.
    scale: Vector,
    min_scale: Vector,
    /// The penalty weight relative to the scale, and by row what that comes to.
    penalty: f32,
    weights: Vector,
    /// While part of the cluster is swept: the loads at its start, and what share of each broker's
    /// need falls to that part.
    part: Option<(Vec<[f64; ROWS]>, f64)>,
    /// How far prices move toward the slopes in one sweep.
    pub price_step: f32,
}

impl<'a> Rows<'a> {
    pub fn new(costs: &'a Costs, lists: &[List], change_cost: f32) -> Self {
        let brokers = costs.limits.len();
        let zeros = vec![[0.0; ROWS]; brokers];
        let mut rows = Self {
            costs,
            loads: vec![[0.0; ROWS]; brokers],
            prices: zeros.clone(),
            margins: zeros,
            edges: vec![Edges::default(); brokers],
            typical: [1.0; ROWS],
            scale: [0.0; ROWS],
            min_scale: [0.0; ROWS],
            penalty: 1.0,
            weights: [1.0; ROWS],
            part: None,
            price_step: PRICE_STEP,
        };
        rows.restart(lists, &[], change_cost);
        // No byte is copied for less than a byte, so the price of disk space has far to go.
        for row in [FILL, DISK] {
            if (0..brokers).any(|broker| rows.distance(broker, row) > 0.0) {
                rows.scale[row] = 1.0;
            }
        }
        rows
    }

    /// Gets ready for a round from these lists, in which a change costs this much. Prices stay.
    pub fn restart(&mut self, lists: &[List], frozen: &[bool], change_cost: f32) {
        self.loads.fill([0.0; ROWS]);
        for (partition, list) in lists.iter().enumerate() {
            for (place, &broker) in list.iter().enumerate() {
                self.add(broker.into(), &self.costs.weight(partition, broker, place == 0), 1.0);
            }
        }
        self.typical = self.costs.typical_weights(frozen);
        self.min_scale = self.typical.map(|typical| change_cost / typical);
        self.margins.fill([0.0; ROWS]);
        self.scale = from_fn(|row| self.scale[row].max(self.min_scale[row]));
    }

    pub fn set_penalty(&mut self, penalty: f32) {
        self.penalty = penalty;
        self.refresh();
    }

    /// From here on the sweep sees only its own changes, and `share` of what each broker needs.
    pub fn set_share(&mut self, share: f64) {
        self.part.get_or_insert_with(|| (self.loads.clone(), share)).1 = share;
        self.refresh();
    }

    /// Takes on the changes of two sweeps that both started from these rows.
    pub fn merge(&mut self, one: Self, other: &Self) {
        for broker in 0..self.loads.len() {
            let (start, loads) = (self.loads[broker], [one.loads[broker], other.loads[broker]]);
            self.loads[broker] = from_fn(|row| loads[0][row] + loads[1][row] - start[row]);
            self.prices[broker] =
                from_fn(|row| (one.prices[broker][row] + other.prices[broker][row]) / 2.0);
        }
        self.scale = from_fn(|row| (one.scale[row] + other.scale[row]) / 2.0);
    }

    fn refresh(&mut self) {
        self.weights = from_fn(|row| self.penalty * self.scale[row] / self.typical[row]);
        for (broker, limits) in self.costs.limits.iter().enumerate() {
            let load = &self.loads[broker];
            let (start, share) =
                self.part.as_ref().map_or((load, 1.0), |part| (&part.0[broker], part.1));
            let beyond = |row: usize, edge: f64| {
                let shift = self.prices[broker][row] / self.weights[row];
                (load[row] - start[row] + share * (start[row] - edge)) as f32 + shift
            };
            let margins = &self.margins[broker];
            self.edges[broker] = Edges {
                above: from_fn(|row| beyond(row, limits.high[row] - f64::from(margins[row]))),
                below: from_fn(|row| -beyond(row, limits.low[row] + f64::from(margins[row]))),
                max_price: limits.max_price,
            };
        }
    }

    /// By row: what a very small replica costs on the broker, for each unit of its weight.
    pub fn slopes(&self, broker: usize) -> Vector {
        let Edges { above, below, max_price } = &self.edges[broker];
        from_fn(|row| {
            let distance = above[row].max(0.0) - below[row].max(0.0);
            (self.weights[row] * distance).clamp(-max_price[row], max_price[row])
        })
    }

    /// Moves the prices toward the slopes, after this part of a sweep.
    pub fn update_prices(&mut self, swept: f32) {
        let step = (swept * self.price_step).min(1.0);
        let mut highest = self.min_scale;
        for broker in 0..self.prices.len() {
            let (slopes, prices) = (self.slopes(broker), &mut self.prices[broker]);
            *prices = from_fn(|row| prices[row] + step * (slopes[row] - prices[row]));
            highest = from_fn(|row| highest[row].max(prices[row].abs()));
        }
        self.scale = from_fn(|row| {
            highest[row].min(MAX_SCALE).max(self.scale[row] * (1.0 - step * SCALE_DECAY))
        });
        self.refresh();
    }

    /// The broker as it would be without a replica of this weight.
    #[inline(always)]
    pub fn without(&self, broker: usize, weight: &Vector) -> Edges {
        let mut edges = self.edges[broker];
        edges.add(weight, -1.0);
        edges
    }

    #[inline(always)]
    pub fn edges(&self, broker: usize) -> &Edges {
        &self.edges[broker]
    }

    /// What adding `weight` costs: the part of it that lies outside the band, times the mean slope
    /// there. A difference of two squares would lose a small replica in rounding.
    #[inline(always)]
    pub fn cost(&self, edges: &Edges, weight: &Vector) -> f32 {
        let mut costs = [0.0; ROWS];
        for (row, cost) in costs.iter_mut().enumerate() {
            let (above, below, weight) = (edges.above[row], edges.below[row], weight[row]);
            let (added, filled) =
                (min(max(above + weight, 0.0), weight), min(max(below, 0.0), weight));
            let depths = (max(above, 0.0) + 0.5 * added, max(below, 0.0) - 0.5 * filled);
            *cost = added * min(self.weights[row] * depths.0, edges.max_price[row])
                - filled * min(self.weights[row] * depths.1, edges.max_price[row]);
        }
        sum(&costs)
    }

    /// What it costs to have a replica of weight `new` on the broker in place of one of weight `old`.
    pub fn cost_of_exchange(&self, broker: usize, old: &Vector, new: &Vector) -> f32 {
        let edges = self.without(broker, old);
        self.cost(&edges, new) - self.cost(&edges, old)
    }

    #[inline]
    pub fn add(&mut self, broker: usize, weight: &Vector, times: f32) {
        self.loads[broker]
            .iter_mut()
            .zip(weight)
            .for_each(|(load, w)| *load += f64::from(times * w));
        self.edges[broker].add(weight, times);
    }

    fn distance(&self, broker: usize, row: usize) -> f64 {
        let (load, limits) = (self.loads[broker][row], &self.costs.limits[broker]);
        (load - limits.high[row]).max(limits.low[row] - load).max(0.0)
    }

    /// Whether every broker is inside every band.
    pub fn are_met(&self) -> bool {
        (0..self.loads.len()).all(|broker| (0..ROWS).all(|row| self.distance(broker, row) == 0.0))
    }

    /// Presses harder wherever a load is outside its band. The band is drawn in, too: a load just
    /// over the edge gains too little by crossing it to pay for a change.
    pub fn tighten(&mut self) {
        for row in 0..ROWS {
            let mut is_violated = false;
            for (broker, limits) in self.costs.limits.iter().enumerate() {
                let distance = self.distance(broker, row) as f32;
                is_violated |= distance > 0.0;
                if distance > 0.0 && row > LEADERS {
                    let widest = (limits.high[row] - limits.low[row].max(0.0)) as f32 * MAX_MARGIN;
                    let margin = &mut self.margins[broker][row];
                    *margin = (2.0 * *margin + distance).max(self.min_scale[row]).min(widest);
                }
            }
            if is_violated {
                self.scale[row] =
                    (self.scale[row] * SCALE_GROWTH).min(MAX_SCALE).max(self.scale[row]);
            }
        }
    }
}
