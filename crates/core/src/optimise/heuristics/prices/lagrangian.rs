//! The augmented Lagrangian: each broker's loads and multipliers, and the cost of one more replica.
//!
//! A row's cost is a quadratic penalty on the load's distance from the band, with the band shifted
//! by the multiplier. So the multiplier is the slope of the cost at the band's edge.

use std::array::from_fn;

use super::{
    costs::{Costs, DISK, FILL, LEADERS, ROWS, Vector},
    vector::{max, min, sum},
};
use crate::{optimise::tuning::prices::*, problem::List};

/// One broker's distances from its bands: all that a sweep reads of the broker.
#[derive(Clone, Copy, Default)]
pub struct BandViolations {
    /// How far the load is above the shifted band, and below it. At most one is positive.
    above: Vector,
    below: Vector,
    max_multiplier: Vector,
}

impl BandViolations {
    fn add(&mut self, weight: &Vector, times: f32) {
        for (row, weight) in weight.iter().enumerate() {
            self.above[row] += times * weight;
            self.below[row] -= times * weight;
        }
    }
}

#[derive(Clone)]
pub struct Lagrangian<'a> {
    costs: &'a Costs<'a>,
    loads: Vec<[f64; ROWS]>,
    multipliers: Vec<Vector>,
    /// By broker: the margin by which its bands are tightened.
    margins: Vec<Vector>,
    violations: Vec<BandViolations>,
    /// By row: see [`Costs::typical_weights`].
    typical: Vector,
    /// By row: the magnitude of the multipliers, and its floor.
    scale: Vector,
    min_scale: Vector,
    /// The penalty weight relative to `scale`, and the resulting weight of each row.
    penalty: f32,
    weights: Vector,
    /// While a thread sweeps part of the cluster: the loads at the start of the sweep, and the
    /// fraction of each broker's violation that this part must remove.
    part: Option<(Vec<[f64; ROWS]>, f64)>,
    /// The multipliers' step size for one sweep.
    pub multiplier_step: f32,
}

impl<'a> Lagrangian<'a> {
    pub fn new(costs: &'a Costs, lists: &[List], change_cost: f32) -> Self {
        let brokers = costs.limits.len();
        let zeros = vec![[0.0; ROWS]; brokers];
        let mut lagrangian = Self {
            costs,
            loads: vec![[0.0; ROWS]; brokers],
            multipliers: zeros.clone(),
            margins: zeros,
            violations: vec![BandViolations::default(); brokers],
            typical: [1.0; ROWS],
            scale: [0.0; ROWS],
            min_scale: [0.0; ROWS],
            penalty: 1.0,
            weights: [1.0; ROWS],
            part: None,
            multiplier_step: MULTIPLIER_STEP,
        };
        lagrangian.restart(lists, &[], change_cost);
        // Freeing a byte costs at least a byte copied, so violated disk rows need multipliers near
        // 1.
        for row in [FILL, DISK] {
            if (0..brokers).any(|broker| lagrangian.distance(broker, row) > 0.0) {
                lagrangian.scale[row] = 1.0;
            }
        }
        lagrangian
    }

    /// Starts a round from these lists, keeping the multipliers.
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

    /// From here on the sweep sees only its own changes, and `share` of each broker's violation.
    pub fn set_share(&mut self, share: f64) {
        self.part.get_or_insert_with(|| (self.loads.clone(), share)).1 = share;
        self.refresh();
    }

    /// Adds up the load changes of two sweeps that both started from `self`, and averages their
    /// multipliers.
    pub fn merge(&mut self, one: Self, other: &Self) {
        for broker in 0..self.loads.len() {
            let (start, loads) = (self.loads[broker], [one.loads[broker], other.loads[broker]]);
            self.loads[broker] = from_fn(|row| loads[0][row] + loads[1][row] - start[row]);
            self.multipliers[broker] = from_fn(|row| {
                (one.multipliers[broker][row] + other.multipliers[broker][row]) / 2.0
            });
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
                let shift = self.multipliers[broker][row] / self.weights[row];
                (load[row] - start[row] + share * (start[row] - edge)) as f32 + shift
            };
            let margins = &self.margins[broker];
            self.violations[broker] = BandViolations {
                above: from_fn(|row| beyond(row, limits.high[row] - f64::from(margins[row]))),
                below: from_fn(|row| -beyond(row, limits.low[row] + f64::from(margins[row]))),
                max_multiplier: limits.max_multiplier,
            };
        }
    }

    /// By row: the marginal cost of load on the broker.
    pub fn slopes(&self, broker: usize) -> Vector {
        let BandViolations { above, below, max_multiplier } = &self.violations[broker];
        from_fn(|row| {
            let distance = above[row].max(0.0) - below[row].max(0.0);
            (self.weights[row] * distance).clamp(-max_multiplier[row], max_multiplier[row])
        })
    }

    /// The multiplier update, after the fraction `swept` of a sweep.
    pub fn update_multipliers(&mut self, swept: f32) {
        let step = (swept * self.multiplier_step).min(1.0);
        let mut highest = self.min_scale;
        for broker in 0..self.multipliers.len() {
            let (slopes, multipliers) = (self.slopes(broker), &mut self.multipliers[broker]);
            *multipliers =
                from_fn(|row| multipliers[row] + step * (slopes[row] - multipliers[row]));
            highest = from_fn(|row| highest[row].max(multipliers[row].abs()));
        }
        self.scale = from_fn(|row| {
            highest[row].min(MAX_SCALE).max(self.scale[row] * (1.0 - step * SCALE_DECAY))
        });
        self.refresh();
    }

    /// The broker's violations without a replica of this weight.
    pub fn without(&self, broker: usize, weight: &Vector) -> BandViolations {
        let mut violations = self.violations[broker];
        violations.add(weight, -1.0);
        violations
    }

    pub fn violations(&self, broker: usize) -> &BandViolations {
        &self.violations[broker]
    }

    /// The cost of adding `weight`: the part that lies outside the band, times the mean slope
    /// there. A difference of two squares would lose a small replica in rounding.
    pub fn cost(&self, violations: &BandViolations, weight: &Vector) -> f32 {
        let mut costs = [0.0; ROWS];
        for (row, cost) in costs.iter_mut().enumerate() {
            let (above, below, weight) =
                (violations.above[row], violations.below[row], weight[row]);
            let (added, filled) =
                (min(max(above + weight, 0.0), weight), min(max(below, 0.0), weight));
            let depths = (max(above, 0.0) + 0.5 * added, max(below, 0.0) - 0.5 * filled);
            *cost = added * min(self.weights[row] * depths.0, violations.max_multiplier[row])
                - filled * min(self.weights[row] * depths.1, violations.max_multiplier[row]);
        }
        sum(&costs)
    }

    /// The cost of the part of `weight` that lies above the broker's peak limits, once `old` has left.
    pub fn cost_above_peaks(&self, broker: usize, old: Option<&Vector>, weight: &Vector) -> f32 {
        let Some(peaks) = self.costs.peaks.get(broker) else { return 0.0 };
        let above = from_fn(|row| {
            let rest = self.loads[broker][row] - old.map_or(0.0, |old| f64::from(old[row]));
            min(max((rest - peaks[row]) as f32 + weight[row], 0.0), weight[row])
        });
        sum(&above) * self.costs.hard_limit
    }

    /// The cost of replacing a replica of weight `old` on the broker with one of weight `new`.
    pub fn cost_of_exchange(&self, broker: usize, old: &Vector, new: &Vector) -> f32 {
        let violations = self.without(broker, old);
        let cost =
            |own| self.cost(&violations, own) + self.cost_above_peaks(broker, Some(old), own);
        cost(new) - cost(old)
    }

    pub fn add(&mut self, broker: usize, weight: &Vector, times: f32) {
        self.loads[broker]
            .iter_mut()
            .zip(weight)
            .for_each(|(load, w)| *load += f64::from(times * w));
        self.violations[broker].add(weight, times);
    }

    fn distance(&self, broker: usize, row: usize) -> f64 {
        let (load, limits) = (self.loads[broker][row], &self.costs.limits[broker]);
        (load - limits.high[row]).max(limits.low[row] - load).max(0.0)
    }

    /// Whether every broker is inside every band.
    pub fn are_met(&self) -> bool {
        (0..self.loads.len()).all(|broker| (0..ROWS).all(|row| self.distance(broker, row) == 0.0))
    }

    /// Raises the penalty of each violated row, and tightens the violated bands. Otherwise a very
    /// small violation would never justify the fixed cost of a change.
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
