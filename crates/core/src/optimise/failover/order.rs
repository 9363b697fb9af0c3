//! Orders the followers of each list. Each leader's partitions are a problem of their own.

use smallvec::SmallVec;

use super::{
    is_changed,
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
    let mut by_leader: Vec<Leaderships> =
        (0..problem.brokers()).map(|_| Leaderships::default()).collect();
    for (partition, list) in lists.iter().enumerate() {
        let [leader, next_leader, ..] = list[..] else { continue };
        let led = &mut by_leader[usize::from(leader)];
        let weight = failover.weight(partition);
        led.next_leaders.push((next_leader, weight));
        let changed = is_changed(problem, partition, list);
        if changed || reorders_all {
            let options: SmallVec<_> = next_leaders(problem, partition, list)
                .iter()
                .map(|&next_leader| u32::from(next_leader))
                .collect();
            if options.len() > 1 {
                led.free[usize::from(!changed)]
                    .push((partition, Item { weight, bin: options[0], options }));
            }
        }
    }
    // With `failover` in `--goals` the optimum is needed at any size, or a second plan would not be
    // empty.
    let is_exact =
        !failover.is_weighted() && (reorders_all || lists.len() <= MAX_PARTITIONS_FOR_PATHS);
    let mut value = 0;
    for led in by_leader.into_iter().filter(|led| !led.next_leaders.is_empty()) {
        let mut loads = vec![0; problem.brokers()];
        led.next_leaders
            .iter()
            .for_each(|&(next_leader, weight)| loads[usize::from(next_leader)] += weight);
        let mut chosen: (Vec<usize>, Vec<Item>) = Default::default();
        for free in led.free.into_iter().filter(|free| !free.is_empty()) {
            chosen.extend(free);
            spread::by_single_moves(&mut loads, &mut chosen.1);
            if is_exact {
                spread::by_augmenting_paths(&mut loads, &mut chosen.1);
            }
        }
        for (partition, item) in chosen.0.into_iter().zip(chosen.1) {
            if item.bin != item.options[0] {
                set_next_leader(&mut lists[partition], item.bin as Broker);
            }
        }
        value += loads.iter().map(|load| load * load).sum::<i64>();
    }
    value
}

/// One broker's leaderships.
#[derive(Default)]
struct Leaderships {
    /// Each partition's present next leader, and its weight.
    next_leaders: Vec<(Broker, i64)>,
    /// The partitions with a choice of next leader. Those that change anyway go first, so that as
    /// few of the others as possible join the diff.
    free: [Vec<(usize, Item)>; 2],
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
