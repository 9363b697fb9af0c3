//! Spreads items over the bins that each may use, for the least sum of squared loads.
//!
//! Single moves come first. Where every item weighs 1, this is a convex min-cost flow, and augmenting
//! paths from the fullest bin to one with at least 2 less reach the optimum. Only strict gains are
//! taken, so a result that is spread again stays as it is.

use std::collections::VecDeque;

use smallvec::SmallVec;

pub struct Item {
    pub weight: i64,
    /// The bin that it is in, which is among its `options`.
    pub bin: u32,
    pub options: SmallVec<[u32; 4]>,
}

/// Moves single items while that gains. `loads` is by bin, and includes the items.
pub fn by_single_moves(loads: &mut [i64], items: &mut [Item]) {
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for item in &mut *items {
            let emptiest = item.options.iter().copied().min_by_key(|&bin| loads[bin as usize]);
            let to = emptiest.unwrap_or(item.bin);
            if loads[to as usize] + item.weight < loads[item.bin as usize] {
                shift(loads, item, to);
                has_moved = true;
            }
        }
    }
}

/// Reaches the optimum, by augmenting paths. Every item must weigh 1.
pub fn by_augmenting_paths(loads: &mut [i64], items: &mut [Item]) {
    let mut members = vec![Vec::new(); loads.len()];
    items.iter().enumerate().for_each(|(at, item)| members[item.bin as usize].push(at));
    // A failed search closes the bins that it reached: no later path can gain by passing them.
    let mut closed = vec![false; loads.len()];
    // By bin: the item that the search reached it by.
    let mut reached_by: Vec<Option<usize>> = vec![None; loads.len()];
    let used = items.iter().flat_map(|item| &item.options).map(|&bin| bin as usize);
    let mut open: Vec<usize> = itertools::Itertools::unique(used).collect();
    while let Some(source) = open.iter().copied().max_by_key(|&bin| loads[bin]) {
        let (mut seen, mut queue) = (vec![source], VecDeque::from([source]));
        let mut sink = None;
        'search: while let Some(from) = queue.pop_front() {
            for &at in &members[from] {
                for bin in items[at].options.iter().map(|&bin| bin as usize) {
                    if bin == source || closed[bin] || reached_by[bin].is_some() {
                        continue;
                    }
                    reached_by[bin] = Some(at);
                    seen.push(bin);
                    queue.push_back(bin);
                    if loads[bin] + 2 <= loads[source] {
                        sink = Some(bin);
                        break 'search;
                    }
                }
            }
        }
        match sink {
            Some(mut to) => {
                while let Some(at) = reached_by[to] {
                    let from = items[at].bin as usize;
                    members[from].retain(|&other| other != at);
                    members[to].push(at);
                    shift(loads, &mut items[at], to as u32);
                    to = from;
                }
            }
            None => {
                seen.iter().for_each(|&bin| closed[bin] = true);
                open.retain(|&bin| !closed[bin]);
            }
        }
        seen.into_iter().for_each(|bin| reached_by[bin] = None);
    }
}

fn shift(loads: &mut [i64], item: &mut Item, to: u32) {
    loads[item.bin as usize] -= item.weight;
    loads[to as usize] += item.weight;
    item.bin = to;
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn chains_reach_the_least_sum_of_squares() {
        let squares = |loads: &[i64]| loads.iter().map(|load| load * load).sum::<i64>();
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let fixed = (0..5).map(|_| random.i64(0..3)).collect_vec();
            let mut item = |_| {
                let options: SmallVec<_> = (0..2).map(|_| random.u32(0..5)).collect();
                Item { weight: 1, bin: options[0], options }
            };
            let mut items = (0..7).map(&mut item).collect_vec();
            let loads_with = |bins: Vec<u32>| {
                let mut loads = fixed.clone();
                bins.into_iter().for_each(|bin| loads[bin as usize] += 1);
                loads
            };
            let choices = items.iter().map(|item| item.options.clone()).multi_cartesian_product();
            let least = choices.map(|bins| squares(&loads_with(bins))).min();
            let mut loads = loads_with(items.iter().map(|item| item.bin).collect());
            by_augmenting_paths(&mut loads, &mut items);
            assert_eq!(loads, loads_with(items.iter().map(|item| item.bin).collect()));
            assert_eq!(Some(squares(&loads)), least, "seed {seed}");
        }
    }
}
