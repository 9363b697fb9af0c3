//! The convex costs of counts, for the checks of both flows.

use crate::{objective::Band, problem::Problem};

/// The minimum of a convex `cost` over a range, and the part of the range that reaches it.
pub fn minimise(range: Band, cost: impl Fn(i64) -> i128) -> (i128, Band) {
    // Binary search for the first count after which the cost rises by at least `slope`.
    let first_with_slope = |slope: i128| {
        let (mut low, mut high) = (range.low, range.high);
        while low < high {
            let middle = low + (high - low) / 2;
            if cost(middle + 1) - cost(middle) >= slope {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        low
    };
    let best = Band::new(first_with_slope(0), first_with_slope(1));
    (cost(best.low), best)
}

/// The cost of a broker's count, in a goal that sums squared distances from a band.
pub fn squared(problem: &Problem, broker: usize, band: Band, count: i64) -> i128 {
    i128::from(problem.objective.inverse_weights[broker]) * i128::from(band.distance(count)).pow(2)
}
