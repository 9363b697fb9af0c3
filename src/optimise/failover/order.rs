//! Orders the followers of each list. Each leader's partitions are a problem of their own.

use smallvec::SmallVec;

use super::{
    is_changed,
    spread::{self, Item},
};
use crate::{
    objective::Reordering,
    optimise::tuning::failover::MAX_PARTITIONS_FOR_CHAINS,
    problem::{Broker, List, Problem, has},
};

/// Puts every list in Kafka's order, with the best heirs. Returns the value of `failover`.
pub fn order_followers(problem: &Problem, lists: &mut [List]) -> i64 {
    let failover = &problem.objective.failover;
    let mut led = vec![Vec::new(); problem.brokers()];
    for (partition, list) in lists.iter_mut().enumerate() {
        if *list != problem.today[partition] {
            *list = least_reordered(problem, partition, list);
        }
        led[usize::from(list[0])].extend((list.len() > 1).then_some(partition));
    }
    // A named goal must reach its optimum at any size, or a second plan would go on from here.
    let is_exact = !failover.is_weighted()
        && (failover.reordering == Reordering::All || lists.len() <= MAX_PARTITIONS_FOR_CHAINS);
    let mut value = 0;
    for partitions in led.iter().filter(|partitions| !partitions.is_empty()) {
        let mut loads = vec![0; problem.brokers()];
        partitions.iter().for_each(|&p| loads[usize::from(lists[p][1])] += failover.weight(p));
        let (mut free, mut items) = (Vec::new(), Vec::new());
        // Lists that change anyway go first, so that as few others as possible join the diff.
        for changed in [true, false] {
            let known = items.len();
            for &partition in partitions {
                let list = &lists[partition];
                if is_changed(problem, partition, list) == changed {
                    let options: SmallVec<_> =
                        heirs(problem, partition, list).into_iter().map(u32::from).collect();
                    if options.len() > 1 {
                        let weight = failover.weight(partition);
                        free.push(partition);
                        items.push(Item { weight, bin: options[0], options });
                    }
                }
            }
            if items.len() > known {
                spread::by_single_moves(&mut loads, &mut items);
                if is_exact {
                    spread::by_chains(&mut loads, &mut items);
                }
            }
            if failover.reordering != Reordering::All {
                break;
            }
        }
        for (partition, item) in free.into_iter().zip(items) {
            make_heir(&mut lists[partition], item.bin as Broker);
        }
        value += loads.iter().map(|load| load * load).sum::<i64>();
    }
    value
}

/// `chosen` in the order nearest to the one that the partition has.
pub(super) fn least_reordered(problem: &Problem, partition: usize, chosen: &[Broker]) -> List {
    ordered(problem.start(partition), chosen)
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

/// The followers that may be the heir, the present one first. A lagging replica is never moved up,
/// nor one that may not lead while another may.
pub(super) fn heirs(problem: &Problem, partition: usize, list: &[Broker]) -> List {
    let constraints = &problem.partitions[partition];
    let mut heirs = List::from_slice(&list[1..2]);
    if problem.objective.failover.reordering != Reordering::None && !constraints.is_pinned() {
        let leads = |&broker: &Broker| problem.leads(constraints.class, broker);
        let none_leads = !list[1..].iter().any(leads);
        let is_fit = |b: &Broker| !constraints.is_lagging_on(*b) && (none_leads || leads(b));
        heirs.extend(list[2..].iter().copied().filter(is_fit));
    }
    heirs
}

pub(super) fn make_heir(list: &mut List, heir: Broker) {
    if let Some(place) = list.iter().position(|&broker| broker == heir) {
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
