//! Splits brokers into the fewest groups, where each limit lets a group have only so many of its brokers.
//!
//! **Method.** This is graph colouring. Racks give the first answer. A backtracking search then tries
//! for one group fewer at a time, and always places next the broker that is barred from the most
//! groups (DSATUR). Brokers that all exclude one another give the lower bound, and a search that
//! runs to its end without an answer raises that.
//!
//! **Example.** Lists [1, 2, 3] and [1, 4, 5] with min ISR 2 allow one of each list in a group.
//! Brokers 1, 2 and 3 need three groups, and 4 and 5 can join 2 and 3.
//!
//! **Weak spot.** Where many brokers share partitions without regard to racks, the search meets its
//! work limit, and the bound stays below the answer.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

/// How many limits and brokers the search, and the bound, may each look at.
const MAX_WORK: usize = 10_000_000;

/// A group may have `max` of these brokers.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Limit {
    brokers: SmallVec<[u16; 8]>,
    max: u16,
}

/// Brokers are positions in the cluster's.
pub struct Limits {
    brokers: usize,
    all: Vec<Limit>,
    /// By broker: positions in `all`.
    of_broker: Vec<Vec<u32>>,
    /// By pair of brokers: whether they may not share a group. Most limits are such pairs.
    are_apart: Vec<bool>,
    /// The limits that allow more than one.
    wider: FxHashSet<Limit>,
}

impl Limits {
    pub fn new(brokers: usize) -> Self {
        let (of_broker, are_apart) = (vec![Vec::new(); brokers], vec![false; brokers * brokers]);
        Self { brokers, all: Vec::new(), of_broker, are_apart, wider: FxHashSet::default() }
    }

    /// Lets a group have `max` of `brokers`. That is at least 1, unless there are none.
    pub fn add(&mut self, brokers: impl Iterator<Item = usize>, max: usize) {
        let mut brokers: SmallVec<[u16; 8]> = brokers.map(|broker| broker as u16).collect();
        brokers.sort_unstable();
        if max == 1 {
            for [a, b] in brokers.iter().copied().array_combinations() {
                let pair = usize::from(a) * self.brokers + usize::from(b);
                if !std::mem::replace(&mut self.are_apart[pair], true) {
                    self.push(Limit { brokers: smallvec![a, b], max: 1 });
                }
            }
        } else if brokers.len() > max {
            let limit = Limit { brokers, max: max as u16 };
            if self.wider.insert(limit.clone()) {
                self.push(limit);
            }
        }
    }

    fn push(&mut self, limit: Limit) {
        for &broker in &limit.brokers {
            self.of_broker[usize::from(broker)].push(self.all.len() as u32);
        }
        self.all.push(limit);
    }

    /// Groups of at most `max_size` for the brokers of `racks`, and a number that no answer is below.
    pub fn fewest_groups(&self, racks: &[Vec<usize>], max_size: usize) -> (Vec<Vec<usize>>, usize) {
        let brokers = racks.concat();
        let mut best = Grouping::new(self, max_size).by_rack(racks);
        let sizes = self.all.iter().map(|limit| limit.brokers.len().div_ceil(limit.max.into()));
        let mut bound = sizes.fold(brokers.len().div_ceil(max_size), usize::max);
        if bound < best.len() {
            bound = bound.max(self.most_apart(&brokers));
        }
        let mut work = 0;
        while bound < best.len() && work < MAX_WORK {
            let mut grouping = Grouping { work, ..Grouping::new(self, max_size) };
            if grouping.complete(&brokers, best.len() - 1) {
                best = grouping.groups;
            } else if grouping.work < MAX_WORK {
                bound = best.len();
            }
            work = grouping.work;
        }
        (best, bound)
    }

    /// The size of a large set of brokers of which no two may share a group.
    fn most_apart(&self, brokers: &[usize]) -> usize {
        let by_limits =
            brokers.iter().copied().sorted_by_key(|&b| Reverse(self.of_broker[b].len()));
        let by_limits = by_limits.collect_vec();
        let grown_from = |&first: &usize| {
            let mut apart = vec![first];
            for &a in &by_limits {
                if apart.iter().all(|&b| self.are_apart[a.min(b) * self.brokers + a.max(b)]) {
                    apart.push(a);
                }
            }
            apart.len()
        };
        let tries = MAX_WORK.div_ceil(brokers.len().pow(2));
        by_limits.iter().take(tries).map(grown_from).max().unwrap_or(0)
    }
}

/// Some brokers in their groups.
struct Grouping<'a> {
    limits: &'a Limits,
    max_size: usize,
    groups: Vec<Vec<usize>>,
    group_of: Vec<Option<usize>>,
    /// By group, then broker.
    is_barred: Vec<Vec<bool>>,
    /// By broker: how many groups it is barred from.
    bars: Vec<usize>,
    work: usize,
}

impl<'a> Grouping<'a> {
    fn new(limits: &'a Limits, max_size: usize) -> Self {
        let (group_of, bars) = (vec![None; limits.brokers], vec![0; limits.brokers]);
        Self {
            limits,
            max_size,
            groups: Vec::new(),
            group_of,
            is_barred: Vec::new(),
            bars,
            work: 0,
        }
    }

    /// A group for each rack, and more for the brokers that do not fit in their rack's.
    fn by_rack(mut self, racks: &[Vec<usize>]) -> Vec<Vec<usize>> {
        for rack in racks {
            let first = self.groups.len();
            for &broker in rack {
                let group = (first..).find(|&group| self.takes(group, broker));
                self.put(broker, group.expect("a new group takes any broker"));
            }
        }
        self.groups
    }

    /// Places the rest of `brokers` within `max_groups`, or else leaves all as it was.
    fn complete(&mut self, brokers: &[usize], max_groups: usize) -> bool {
        self.work += brokers.len();
        let waiting = brokers.iter().copied().filter(|&broker| self.group_of[broker].is_none());
        let hardest =
            waiting.min_by_key(|&b| Reverse((self.bars[b], self.limits.of_broker[b].len())));
        let Some(broker) = hardest else { return true };
        // Empty groups are all alike, so only one is tried.
        for group in 0..max_groups.min(self.groups.len() + 1) {
            if self.work < MAX_WORK && self.takes(group, broker) {
                let barred = self.put(broker, group);
                if self.complete(brokers, max_groups) {
                    return true;
                }
                self.take_back(broker, group, &barred);
            }
        }
        false
    }

    fn takes(&self, group: usize, broker: usize) -> bool {
        group == self.groups.len()
            || (self.groups[group].len() < self.max_size && !self.is_barred[group][broker])
    }

    /// Returns the brokers that this bars from the group.
    fn put(&mut self, broker: usize, group: usize) -> Vec<usize> {
        if group == self.groups.len() {
            self.groups.push(Vec::new());
            self.is_barred.push(vec![false; self.limits.brokers]);
        }
        self.groups[group].push(broker);
        self.group_of[broker] = Some(group);
        let mut barred = Vec::new();
        for &at in &self.limits.of_broker[broker] {
            let Limit { brokers, max } = &self.limits.all[at as usize];
            let brokers = brokers.iter().map(|&other| usize::from(other));
            let inside = brokers.clone().filter(|&other| self.group_of[other] == Some(group));
            if inside.count() == usize::from(*max) {
                for other in brokers.filter(|&other| self.group_of[other].is_none()) {
                    if !std::mem::replace(&mut self.is_barred[group][other], true) {
                        self.bars[other] += 1;
                        barred.push(other);
                    }
                }
            }
        }
        self.work += self.limits.of_broker[broker].len();
        barred
    }

    fn take_back(&mut self, broker: usize, group: usize, barred: &[usize]) {
        for &other in barred {
            self.is_barred[group][other] = false;
            self.bars[other] -= 1;
        }
        self.group_of[broker] = None;
        self.groups[group].pop();
        if self.groups[group].is_empty() {
            self.groups.pop();
            self.is_barred.pop();
        }
    }
}
