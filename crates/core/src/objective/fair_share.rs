//! What each broker would carry if load could be split freely under the placement rules.
//!
//! The shares minimise the sum of `load² / weight`. Partitions that follow the same rules form a
//! [`Demand`], and each demand in turn is poured over its brokers like water, on top of what the
//! others left there (block coordinate descent), until nothing changes.
//!
//! With RF 3 on racks of 2, 2 and 1 brokers, each rack holds one copy of everything. So 90 GB of
//! partitions give shares of 45, 45, 45, 45 and 90 GB, where the mean would say 54.
//!
//! Weak spot: with long chains of overlapping pools the descent is slow, and the shares may still be
//! slightly uneven when it stops.

/// Unconverged shares are still feasible, so stopping here costs only evenness.
const MAX_ROUNDS: usize = 200;

/// A round that shifts less than this part of the whole load ends the descent.
const CONVERGED: f64 = 1e-13;

/// A level is found once what it takes is this near, as a part of the total. The limit on steps is
/// that of bisection for an `f64`, and is seldom reached.
const PRECISION: f64 = 1e-15;
const MAX_STEPS: usize = 80;

/// Each round takes a fixed part off what is above the cap, so few are needed.
const CAP_ROUNDS: usize = 12;
const CAP_PRECISION: f64 = 0.01;

/// Load that follows one set of rules.
pub struct Demand {
    /// The load of one copy of all its partitions, which is also the most that a broker can take.
    pub load: f64,
    pub copies: usize,
    pub zones: Vec<Zone>,
}

/// The brokers that a demand may use in one zone.
pub struct Zone {
    pub brokers: Vec<usize>,
    /// The fewest and the most copies of each partition that the zone holds.
    pub copies: (usize, usize),
}

/// A share for each broker. Every broker that a demand names has a positive weight.
pub fn fair_shares(demands: &[Demand], weights: &[f64]) -> Vec<f64> {
    let whole: f64 = demands.iter().map(|demand| demand.load * demand.copies as f64).sum();
    let lightest = weights.iter().copied().filter(|&weight| weight > 0.0).fold(f64::MAX, f64::min);
    let mut totals = vec![0.0; weights.len()];
    let mut poured = vec![totals.clone(); demands.len()];
    for _ in 0..MAX_ROUNDS {
        let mut shifted = 0.0;
        for (demand, own) in demands.iter().zip(&mut poured) {
            let others: Vec<f64> = totals.iter().zip(&*own).map(|(all, own)| all - own).collect();
            for (broker, load) in demand.pour(&others, weights, whole / lightest) {
                shifted += (load - own[broker]).abs();
                (own[broker], totals[broker]) = (load, others[broker] + load);
            }
        }
        if demands.len() == 1 || shifted <= CONVERGED * whole {
            break;
        }
    }
    totals
}

/// The same, with no share above `cap`. A broker that would be above it has its weight lowered until
/// it is not, which hands the rest to the others. What the rules leave no room for is cut off.
pub fn capped_shares(demands: &[Demand], weights: &[f64], cap: f64) -> Vec<f64> {
    let mut weights = weights.to_vec();
    let mut shares = fair_shares(demands, &weights);
    for _ in 0..CAP_ROUNDS {
        if shares.iter().all(|&share| share <= cap + CAP_PRECISION) {
            break;
        }
        weights
            .iter_mut()
            .zip(&shares)
            .for_each(|(weight, share)| *weight /= (share / cap).max(1.0));
        shares = fair_shares(demands, &weights);
    }
    shares.into_iter().map(|share| share.min(cap)).collect()
}

impl Demand {
    /// What each broker takes on top of `others`. No level of load over weight exceeds `top`.
    fn pour(&self, others: &[f64], weights: &[f64], top: f64) -> Vec<(usize, f64)> {
        let taken = |b: usize, level: f64| (level * weights[b] - others[b]).clamp(0.0, self.load);
        let in_zone =
            |zone: &Zone, level: f64| zone.brokers.iter().map(|&b| taken(b, level)).sum::<f64>();
        let within_limits = |zone: &Zone, level: f64| {
            let (min, max) = zone.copies;
            in_zone(zone, level).clamp(min as f64 * self.load, max as f64 * self.load)
        };
        let level = level_for(self.copies as f64 * self.load, top, |level| {
            self.zones.iter().map(|zone| within_limits(zone, level)).sum()
        });
        let mut loads = Vec::new();
        for zone in &self.zones {
            let level = level_for(within_limits(zone, level), top, |level| in_zone(zone, level));
            loads.extend(zone.brokers.iter().map(|&broker| (broker, taken(broker, level))));
        }
        loads
    }
}

/// A level up to `top` at which `taken`, which never falls, reaches `total`.
///
/// `taken` is piecewise linear, so interpolating between the ends soon lands on it. Every third step
/// halves the interval instead, in case one end is stuck.
pub fn level_for(total: f64, top: f64, taken: impl Fn(f64) -> f64) -> f64 {
    let (mut low, mut high) = ((0.0, taken(0.0)), (top, taken(top)));
    if total <= low.1 || total > high.1 {
        return if total <= low.1 { 0.0 } else { top };
    }
    for step in 0..3 * MAX_STEPS {
        let part = if step % 3 == 2 { 0.5 } else { (total - low.1) / (high.1 - low.1) };
        let level = low.0 + part * (high.0 - low.0);
        let point = (level, taken(level));
        if (point.1 - total).abs() <= PRECISION * total || high.0 - low.0 <= PRECISION * high.0 {
            return level;
        }
        *if point.1 < total { &mut low } else { &mut high } = point;
    }
    high.0
}
