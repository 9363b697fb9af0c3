//! Orders the followers of each list, leader by leader.

use smallvec::SmallVec;

use super::{
    Takeovers, is_changed,
    spread::{self, Item},
};
use crate::{
    objective::Reordering,
    optimise::tuning::failover::MAX_PARTITIONS_FOR_PATHS,
    problem::{Broker, List, Problem, has},
};

/// Puts every list in Kafka's order, with the best next leaders. Returns the value of `failover`.
pub fn order_followers(problem: &Problem, lists: &mut [List]) -> i64 {
    for (partition, list) in lists.iter_mut().enumerate() {
        if *list != problem.today[partition] {
            *list = least_reordered(problem, partition, list);
        }
    }
    let failover = &problem.objective.failover;
    let reorders_all = failover.reordering == Reordering::All;
    // With `failover` in `--goals` the optimum is needed at any size, or a second plan would not be
    // empty.
    let is_exact =
        !failover.is_weighted() && (reorders_all || lists.len() <= MAX_PARTITIONS_FOR_PATHS);
    let mut takeovers = Takeovers::of(problem, lists, problem.all());
    let mut by_leader: Vec<Choices> = (0..problem.brokers()).map(|_| Choices::default()).collect();
    // Lists that change anyway choose first, so that as few of the others as possible join the diff.
    for changed in [true].into_iter().chain(reorders_all.then_some(false)) {
        for (partition, list) in lists.iter().enumerate() {
            if list.len() > 2 && is_changed(problem, partition, list) == changed {
                by_leader[usize::from(list[0])].add(problem, partition, list);
            }
        }
        loop {
            let leaders = (0..).zip(&mut by_leader);
            let moved = leaders.map(|(at, own)| own.spread(problem, at, &mut takeovers, is_exact));
            // Where zones count, one leader's choice changes what is best for its neighbours.
            if !(moved.max() == Some(true) && failover.weighs_zones) {
                break;
            }
        }
    }
    for Choices { partitions, items } in by_leader {
        for (partition, item) in partitions.into_iter().zip(items) {
            set_next_leader(&mut lists[partition], item.bin as Broker);
        }
    }
    takeovers.value
}

/// The partitions of one leader that have a choice of next leader.
#[derive(Default)]
struct Choices {
    partitions: Vec<usize>,
    items: Vec<Item>,
}

impl Choices {
    fn add(&mut self, problem: &Problem, partition: usize, list: &[Broker]) {
        let options = next_leaders(problem, partition, list).into_iter().map(u32::from);
        let options: SmallVec<_> = options.collect();
        if options.len() > 1 {
            let weight = Takeovers::weight(problem, partition);
            self.partitions.push(partition);
            self.items.push(Item { weight, bin: options[0], options });
        }
    }

    /// Returns whether any partition got another next leader.
    fn spread(
        &mut self,
        problem: &Problem,
        leader: Broker,
        takeovers: &mut Takeovers,
        is_exact: bool,
    ) -> bool {
        if self.items.is_empty() {
            return false;
        }
        let load = |next_leader| takeovers.load(problem, leader, next_leader);
        let mut loads: Vec<i64> = (0..problem.brokers() as Broker).map(load).collect();
        let before: Vec<u32> = self.items.iter().map(|item| item.bin).collect();
        spread::by_single_moves(&mut loads, &mut self.items);
        if is_exact {
            spread::by_augmenting_paths(&mut loads, &mut self.items);
        }
        let mut has_moved = false;
        for ((&partition, item), before) in self.partitions.iter().zip(&self.items).zip(before) {
            if item.bin != before {
                takeovers.add(problem, partition, &[leader, before as Broker], -1);
                takeovers.add(problem, partition, &[leader, item.bin as Broker], 1);
                has_moved = true;
            }
        }
        has_moved
    }
}

/// `chosen` in the order nearest to the one that the partition has. In a list that changes anyway,
/// demoted followers go last, so that a failure does not make them lead again.
pub(super) fn least_reordered(problem: &Problem, partition: usize, chosen: &[Broker]) -> List {
    let mut list = ordered(problem.start(partition), chosen);
    if is_changed(problem, partition, &list) {
        list[1..].sort_by_key(|&broker| problem.objective.demoted[usize::from(broker)]);
    }
    list
}

/// `chosen`'s brokers with its leader first. Kept followers keep their order from `before`, and a
/// new replica takes the place of one that goes.
fn ordered(before: &[Broker], chosen: &[Broker]) -> List {
    let mut added = chosen.iter().copied().filter(|&broker| !has(before, broker));
    let keep = |&broker: &Broker| if has(chosen, broker) { Some(broker) } else { added.next() };
    let mut list: List = before.iter().filter_map(keep).collect();
    list.extend(added);
    if let Some(place) = list.iter().position(|&broker| broker == chosen[0]) {
        list[..=place].rotate_right(1);
    }
    list
}

/// The followers that may be the next leader, the present one first. A lagging replica is never
/// moved up, nor one that may not lead while another may. Where followers keep their order, new
/// replicas may still trade places.
pub(super) fn next_leaders(problem: &Problem, partition: usize, list: &[Broker]) -> List {
    let constraints = &problem.partitions[partition];
    let mut next_leaders = List::new();
    next_leaders.push(list[1]);
    let is_new = |broker: Broker| !has(problem.start(partition), broker);
    let may_reorder = problem.objective.failover.reordering != Reordering::None;
    if (may_reorder || is_new(list[1])) && !constraints.is_pinned() {
        let leads = |&broker: &Broker| problem.leads(constraints.class, broker);
        let none_leads = !list[1..].iter().any(leads);
        let is_fit = |b: &Broker| {
            (may_reorder || is_new(*b))
                && !constraints.is_lagging_on(*b)
                && (none_leads || leads(b))
        };
        next_leaders.extend(list[2..].iter().copied().filter(is_fit));
    }
    next_leaders
}

pub(super) fn set_next_leader(list: &mut List, next_leader: Broker) {
    if let Some(place) = list.iter().position(|&broker| broker == next_leader) {
        list[1..=place].rotate_right(1);
    }
}

#[cfg(test)]
mod tests {
    use super::ordered;

    #[test]
    fn followers_keep_their_order_and_a_copy_takes_the_empty_place() {
        assert_eq!(ordered(&[1, 2, 3], &[3, 2, 1])[..], [3, 1, 2]);
        assert_eq!(ordered(&[1, 2, 3], &[1, 3, 7])[..], [1, 7, 3]);
        assert_eq!(ordered(&[1, 2], &[7, 2, 1])[..], [7, 1, 2]);
        assert_eq!(ordered(&[1, 2, 3], &[3, 1])[..], [3, 1]);
    }
}
