//! The fewest and the most replicas, or leaders, that the constraints let each broker have.

mod leader_split;

use std::ops::Range;

pub use leader_split::LeaderSplit;

use crate::{objective::Band, problem::Problem};

/// By broker, for these partitions.
pub fn replica_limits(problem: &Problem, partitions: Range<usize>) -> Vec<Band> {
    let mut limits = vec![Band::default(); problem.brokers()];
    // By class: the partitions that any of its receivers could get.
    let mut open = vec![0; problem.receivers.len()];
    for partition in partitions {
        let constraints = &problem.partitions[partition];
        open[usize::from(constraints.class)] += i64::from(constraints.may_add);
        for (place, &broker) in constraints.current.iter().enumerate() {
            let limits = &mut limits[usize::from(broker)];
            limits.low += i64::from(place < usize::from(constraints.required));
            limits.high += i64::from(!problem.may_receive(partition, broker));
        }
    }
    for (class, count) in (0..).zip(open).filter(|&(_, count)| count > 0) {
        problem.receivers_of(class).for_each(|broker| limits[usize::from(broker)].high += count);
    }
    limits
}

/// By broker: how many of these partitions nobody else can lead, and how many it can lead at all.
pub fn leader_limits(problem: &Problem, partitions: Range<usize>) -> Vec<Band> {
    let mut limits = vec![Band::default(); problem.brokers()];
    // By class: the partitions that a new replica could lead, and those among them that any could.
    let mut open = vec![(0, 0); problem.receivers.len()];
    for partition in partitions {
        let constraints = &problem.partitions[partition];
        let is_open = constraints.may_add && !constraints.leader_fixed;
        let open = &mut open[usize::from(constraints.class)];
        open.0 += i64::from(is_open);
        open.1 += i64::from(is_open && constraints.leader_rule_waived);
        let electable = constraints.current.iter().filter(|&&b| problem.may_lead(partition, b));
        let is_sole = !is_open && electable.clone().count() == 1;
        for &broker in electable {
            let limits = &mut limits[usize::from(broker)];
            limits.low += i64::from(is_sole);
            limits.high += i64::from(!(is_open && problem.may_receive(partition, broker)));
        }
    }
    for (class, (count, waived)) in (0..).zip(open).filter(|(_, open)| open.0 > 0) {
        for broker in problem.receivers_of(class) {
            limits[usize::from(broker)].high +=
                if problem.leads(class, broker) { count } else { waived };
        }
    }
    limits
}
