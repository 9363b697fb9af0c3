//! The convex cost of a count on a broker, and the most even way to share a total.
//!
//! Every count goal is a sum of such curves. At a price for one more unit, a broker wants every
//! unit whose marginal cost is below the price, so one price (a water level) describes all the
//! best ways to share a total.

use crate::objective::Band;

/// An inclusive range of counts.
pub type Span = (i64, i64);

/// `steepness × (distance from the band)²`.
#[derive(Clone, Copy, Debug)]
pub struct Curve {
    pub steepness: i64,
    pub band: Band,
}

impl Curve {
    #[inline]
    pub fn cost(self, count: i64) -> i64 {
        self.steepness * self.band.distance(count).pow(2)
    }

    /// The cost of going from `count` to one more.
    #[inline]
    pub fn marginal(self, count: i64) -> i64 {
        self.cost(count + 1) - self.cost(count)
    }

    /// How many units cost no more than `price` each.
    #[inline]
    pub fn affordable(self, price: i64) -> i64 {
        let price = if self.steepness == 1 { price } else { price.div_euclid(self.steepness) };
        if price >= 0 {
            self.band.high + (price + 1) / 2
        } else {
            (self.band.low - (2 - price) / 2 + 1).max(0)
        }
    }

    /// The counts within `limits` that are best at this price.
    #[inline]
    pub fn wanted(self, price: i64, (least, most): Span) -> Span {
        (self.affordable(price - 1).clamp(least, most), self.affordable(price).clamp(least, most))
    }
}

/// The lowest price at which the brokers, each within its limits, want `total` between them.
pub fn water_level(brokers: impl Iterator<Item = (Curve, Span)> + Clone, total: i64) -> i64 {
    let (mut low, mut high) = (0, 0);
    for (curve, (least, most)) in brokers.clone() {
        low = low.min(curve.marginal(least));
        high = high.max(curve.marginal(most.min(total)));
    }
    while low < high {
        let price = (low + high) >> 1;
        let taken = brokers
            .clone()
            .map(|(curve, (least, most))| curve.affordable(price).clamp(least, most));
        if taken.sum::<i64>() < total {
            low = price + 1;
        } else {
            high = price;
        }
    }
    low
}

/// The least total cost of sharing `total` among the brokers.
pub fn least_cost(brokers: impl Iterator<Item = (Curve, Span)> + Clone, total: i64) -> i64 {
    let level = water_level(brokers.clone(), total);
    let surplus = |(curve, limits): (Curve, Span)| {
        let count = curve.wanted(level, limits).0;
        curve.cost(count) - level * count
    };
    brokers.map(surplus).sum::<i64>() + level * total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn affordable_counts_the_marginals_under_the_price() {
        for (steepness, low, high) in [(1, 0, 0), (3, 0, 0), (1, 4, 6), (2, 5, 5)] {
            let curve = Curve { steepness, band: Band { low, high } };
            for price in -30..30 {
                let counted = (0..100).filter(|&n| curve.marginal(n) <= price).count();
                assert_eq!(curve.affordable(price), counted as i64, "{curve:?} at {price}");
            }
        }
    }

    #[test]
    fn a_full_broker_pushes_its_share_onto_the_others() {
        let square = Curve { steepness: 1, band: Band::default() };
        let brokers = [(square, (0, 1)), (square, (0, 10)), (square, (0, 10))];
        assert_eq!(least_cost(brokers.into_iter(), 10), 1 + 16 + 25);
    }
}
