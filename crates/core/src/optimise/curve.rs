//! The convex cost of a count on a broker, and the most even way to share a total.
//!
//! Every count goal is a sum of such curves. Given a price (a Lagrange multiplier), a broker takes
//! every unit whose marginal cost is below the price. So one price, the *water level*, describes
//! all the optimal ways to share a total: 10 leaders on 3 brokers have level 7, the cost of going
//! from 3 to 4.

use crate::{
    objective::{Band, Role},
    problem::Problem,
};

/// `weight × (distance from the band)²`.
#[derive(Clone, Copy, Debug)]
pub struct Curve {
    pub weight: i64,
    pub band: Band,
}

impl Curve {
    /// The cost of all a broker's replicas, or all its leaders.
    #[inline]
    pub fn of(problem: &Problem, role: Role, broker: usize) -> Self {
        let objective = problem.objective;
        let shares = if role == Role::Leader { &objective.leaders } else { &objective.replicas };
        Self { weight: objective.inverse_weights[broker], band: shares.bands[broker] }
    }

    /// One for each broker.
    pub fn all(problem: &Problem, role: Role) -> Vec<Self> {
        (0..problem.brokers()).map(|broker| Self::of(problem, role, broker)).collect()
    }

    #[inline]
    pub fn cost(self, count: i64) -> i64 {
        self.weight * self.band.distance(count).pow(2)
    }

    /// The cost of going from `count` to one more.
    #[inline]
    pub fn marginal(self, count: i64) -> i64 {
        self.cost(count + 1) - self.cost(count)
    }

    /// How many units cost no more than `price` each.
    #[inline]
    pub fn affordable(self, price: i64) -> i64 {
        let price = if self.weight == 1 { price } else { price.div_euclid(self.weight) };
        if price >= 0 {
            self.band.high + (price + 1) / 2
        } else {
            (self.band.low - (2 - price) / 2 + 1).max(0)
        }
    }

    /// The counts within `limits` that are best at this price.
    #[inline]
    pub fn best_counts(self, price: i64, limits: Band) -> Band {
        Band::new(limits.clamp(self.affordable(price - 1)), limits.clamp(self.affordable(price)))
    }
}

/// The lowest price at which the brokers, each within its limits, take `total` between them.
pub fn water_level(brokers: impl Iterator<Item = (Curve, Band)> + Clone, total: i64) -> i64 {
    let (mut low, mut high) = (0, 0);
    for (curve, limits) in brokers.clone() {
        low = low.min(curve.marginal(limits.low));
        high = high.max(curve.marginal(limits.high.min(total)));
    }
    while low < high {
        let price = (low + high) >> 1;
        let taken = brokers.clone().map(|(curve, limits)| limits.clamp(curve.affordable(price)));
        if taken.sum::<i64>() < total {
            low = price + 1;
        } else {
            high = price;
        }
    }
    low
}

/// The least total cost of sharing `total` among the brokers.
pub fn min_cost(brokers: impl Iterator<Item = (Curve, Band)> + Clone, total: i64) -> i64 {
    let level = water_level(brokers.clone(), total);
    let surplus = |(curve, limits): (Curve, Band)| {
        let count = curve.best_counts(level, limits).low;
        curve.cost(count) - level * count
    };
    brokers.map(surplus).sum::<i64>() + level * total
}

/// Each broker's counts when `total` is shared at the least cost.
pub fn even_ranges(curves: &[Curve], limits: &[Band], total: i64) -> Vec<Band> {
    let brokers = curves.iter().copied().zip(limits.iter().copied());
    let level = water_level(brokers.clone(), total);
    brokers.map(|(curve, limits)| curve.best_counts(level, limits)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn affordable_counts_the_marginals_under_the_price() {
        for (weight, low, high) in [(1, 0, 0), (3, 0, 0), (1, 4, 6), (2, 5, 5)] {
            let curve = Curve { weight, band: Band { low, high } };
            for price in -30..30 {
                let counted = (0..100).filter(|&n| curve.marginal(n) <= price).count();
                assert_eq!(curve.affordable(price), counted as i64, "{curve:?} at {price}");
            }
        }
    }

    #[test]
    fn a_full_broker_pushes_its_share_onto_the_others() {
        let square = Curve { weight: 1, band: Band::default() };
        let brokers = [1, 10, 10].map(|max| (square, Band::new(0, max)));
        assert_eq!(min_cost(brokers.into_iter(), 10), 1 + 16 + 25);
    }
}
