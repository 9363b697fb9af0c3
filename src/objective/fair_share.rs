//! What each broker would hold if load could be split freely under the rack rule.
//!
//! With RF 3 on three racks every rack holds one copy of everything, so the brokers of a small rack
//! must hold more than the mean. Partitions of one RF pour their load over the racks like water,
//! each rack taking between the least and the most that a best spread allows it.

use std::collections::BTreeMap;

use super::best_spread;

/// Pouring one RF at a time converges geometrically; this is well past visible change.
const ROUNDS: usize = 30;

/// `load_by_rf` is the load of one copy of all partitions with each RF. Returns a share for each
/// broker; a broker of weight 0 has none.
pub fn under_rack_rule(
    load_by_rf: &BTreeMap<usize, f64>,
    rack_of: &[usize],
    weights: &[f64],
) -> Vec<f64> {
    let racks = rack_of.iter().max().map_or(0, |last| last + 1);
    let (mut sizes, mut rack_weights) = (vec![0; racks], vec![0.0; racks]);
    for (&rack, &weight) in rack_of.iter().zip(weights) {
        sizes[rack] += usize::from(weight > 0.0);
        rack_weights[rack] += weight;
    }
    let mut poured = vec![vec![0.0; racks]; load_by_rf.len()];
    let mut totals = vec![0.0; racks];
    for _ in 0..if load_by_rf.len() > 1 { ROUNDS } else { 1 } {
        for ((&rf, &load), own) in load_by_rf.iter().zip(&mut poured) {
            let spread = best_spread(rf, &sizes);
            let others: Vec<f64> = totals.iter().zip(&*own).map(|(all, own)| all - own).collect();
            let taken = |rack: usize, level: f64| {
                let (least, most) = spread[rack];
                (level * rack_weights[rack] - others[rack])
                    .clamp(least as f64 * load, most as f64 * load)
            };
            let all = others.iter().sum::<f64>() + rf as f64 * load;
            let lightest = rack_weights.iter().copied().filter(|&w| w > 0.0).fold(1.0, f64::min);
            let (mut low, mut high) = (0.0, all / lightest);
            for _ in 0..80 {
                let level = (low + high) / 2.0;
                if (0..racks).map(|rack| taken(rack, level)).sum::<f64>() < rf as f64 * load {
                    low = level;
                } else {
                    high = level;
                }
            }
            for rack in 0..racks {
                own[rack] = taken(rack, high);
                totals[rack] = others[rack] + own[rack];
            }
        }
    }
    let share = |(&rack, &weight): (&usize, &f64)| {
        if weight > 0.0 { totals[rack] * weight / rack_weights[rack] } else { 0.0 }
    };
    rack_of.iter().zip(weights).map(share).collect()
}

/// Splits `total` in proportion to the weights.
pub fn by_weight(total: f64, weights: &[f64]) -> Vec<f64> {
    let sum = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    weights.iter().map(|weight| total * (weight / sum)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(load_by_rf: &[(usize, f64)], rack_of: &[usize]) -> Vec<i64> {
        let load = load_by_rf.iter().copied().collect();
        let shares = under_rack_rule(&load, rack_of, &vec![1.0; rack_of.len()]);
        shares.iter().map(|share| share.round() as i64).collect()
    }

    #[test]
    fn a_small_rack_carries_more_for_each_broker() {
        assert_eq!(shares(&[(2, 90.0)], &[0, 0, 0, 1]), [30, 30, 30, 90]);
    }

    #[test]
    fn partitions_with_a_choice_fill_the_emptier_rack() {
        assert_eq!(shares(&[(1, 180.0), (2, 90.0)], &[0, 0, 0, 1]), [90; 4]);
    }
}
