//! A bound on the bytes copied, from prices on the brokers' limits (Lagrangian relaxation).
//!
//! Let every partition go wherever it pays least in bytes copied plus prices, and hand back the
//! most that a plan inside the limits could have paid in prices. What remains is at most any such
//! plan's bytes, whatever the prices were. Good prices only make it tighter.

use crate::optimise::{
    Watch,
    curve::Span,
    placement::{Placement, weigh::Prices},
    problem::Problem,
};

/// How many partition and broker pairs may be priced in all, past the first few tries.
const WORK: usize = 3_000_000;

/// The limits that every plan worth considering keeps. `None` where nothing is known.
pub struct Limits {
    pub counts: Option<Vec<Span>>,
    /// The disk bands, and how many bytes may be outside them in all.
    pub bytes: Option<(Vec<Span>, i64)>,
}

/// `placement` holds the hard goals. `reached` is a known plan's bytes, which sizes the steps.
pub fn bound(
    problem: &Problem,
    mut placement: Placement,
    limits: &Limits,
    found: &Prices,
    reached: i64,
    watch: &Watch,
) -> i64 {
    let scaled = |replica: f64, byte: &dyn Fn(f64) -> f64| Prices {
        replica: found
            .replica
            .iter()
            .map(|price| if limits.counts.is_some() { price * replica } else { 0.0 })
            .collect(),
        byte: found
            .byte
            .iter()
            .map(|&price| if limits.bytes.is_some() { byte(price) } else { 0.0 })
            .collect(),
    };
    // Without the counts, bytes split like a flow, whose best prices are whole numbers.
    let tries =
        [scaled(0.0, &f64::round), scaled(0.9, &|price| price * 0.97), scaled(1.0, &|price| price)];
    let mut best: Option<(f64, Prices)> = None;
    for prices in tries {
        let value = evaluate(problem, &mut placement, limits, &prices).0;
        best = best.filter(|best| best.0 >= value).or(Some((value, prices)));
        if watch.should_stop() || best.as_ref().is_some_and(|best| best.0 >= 0.99 * reached as f64)
        {
            break;
        }
    }
    let (mut most, mut prices) = best.expect("there was a first try");
    let mean_size =
        (0..problem.partitions.len()).map(|p| problem.objective.copy_cost(p) as f64).sum::<f64>()
            / problem.partitions.len() as f64;
    let steps = (WORK / (problem.partitions.len() * problem.brokers())).min(300);
    for step in (0..steps).take_while(|_| !watch.should_stop()) {
        let (value, [counts, bytes]) = evaluate(problem, &mut placement, limits, &prices);
        most = most.max(value);
        let norm: f64 =
            counts.iter().map(|c| (c * mean_size).powi(2)).chain(bytes.iter().map(|b| b * b)).sum();
        if norm == 0.0 {
            break;
        }
        // Polyak's step, shrinking because `reached` is above the best bound.
        let length = (reached as f64 - value) / norm * (1.0 - step as f64 / steps as f64).powi(2);
        prices
            .replica
            .iter_mut()
            .zip(counts)
            .for_each(|(price, slope)| *price += length * slope * mean_size * mean_size);
        prices.byte.iter_mut().zip(bytes).for_each(|(price, slope)| *price += length * slope);
    }
    most.max(0.0) as i64
}

/// The bound at these prices, and how it changes with each replica price and each byte price.
fn evaluate(
    problem: &Problem,
    placement: &mut Placement,
    limits: &Limits,
    prices: &Prices,
) -> (f64, [Vec<f64>; 2]) {
    let mut value = placement.least_bytes(prices);
    let mut slopes = [vec![0.0; problem.brokers()], vec![0.0; problem.brokers()]];
    for (partition, list) in placement.lists.iter().enumerate() {
        for &broker in list {
            slopes[0][usize::from(broker)] += 1.0;
            slopes[1][usize::from(broker)] += problem.size(partition) as f64;
        }
    }
    let mut magnitude = value.abs();
    let spans = [limits.counts.as_ref(), limits.bytes.as_ref().map(|bytes| &bytes.0)];
    for ((slopes, prices), spans) in
        slopes.iter_mut().zip([&prices.replica, &prices.byte]).zip(spans)
    {
        for (broker, (slope, &price)) in slopes.iter_mut().zip(prices).enumerate() {
            let (least, most) = spans
                .map_or((*slope, *slope), |spans| (spans[broker].0 as f64, spans[broker].1 as f64));
            let load = if price > 0.0 {
                most
            } else if price < 0.0 {
                least
            } else {
                slope.clamp(least, most)
            };
            value -= price * load;
            magnitude += price.abs() * (load + *slope);
            *slope -= load;
        }
    }
    let outside = limits.bytes.as_ref().map_or(0, |bytes| bytes.1);
    value -=
        outside as f64 * prices.byte.iter().fold(0.0, |most: f64, price| most.max(price.abs()));
    // Far more than rounding can have added over a few million terms.
    (value - 1e-8 * magnitude, slopes)
}
