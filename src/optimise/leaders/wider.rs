//! Leaders chosen among brokers that could hold a partition, and not only those that do.
//!
//! If every such broker is a candidate, the best `leaders` value here is a lower bound for any plan.
//! Either way the result says where replicas must go for leaders to be more even.

use super::{Tree, electable};
use crate::optimise::{
    placement::Placement,
    problem::{Broker, Problem},
};

/// How many candidates outside the lists all partitions together may have.
const CANDIDATES: usize = 600_000;

/// The tree, and whether it has every possible leader. `placement` holds the goals to be kept.
/// `neediest` lists the brokers that may lead, those that most lack leaders first.
pub fn tree<'a>(
    problem: &'a Problem,
    placement: &Placement,
    neediest: &[Broker],
) -> (Tree<'a>, bool) {
    let open = problem
        .partitions
        .iter()
        .filter(|freedom| !freedom.is_rigid() && !freedom.leader_fixed)
        .count();
    let each = (CANDIDATES / open.max(1)).max(2);
    let is_complete = each >= neediest.len() || open == 0;
    let tree = Tree::new(problem, |partition, candidates| {
        let (freedom, list) = (&problem.partitions[partition], &placement.lists[partition]);
        candidates.extend(electable(problem, partition, list));
        if freedom.is_rigid() || freedom.leader_fixed {
            return;
        }
        let held = candidates.len();
        let others: Vec<Broker> = match is_complete {
            true => (0..problem.brokers() as Broker).collect(),
            // Skewed toward the neediest, and different for each partition.
            false => (0..each)
                .map(|i| neediest[skewed(partition * each + i, neediest.len())])
                .chain(freedom.holders.iter().copied())
                .collect(),
        };
        for broker in placement.alternatives(partition, others.into_iter()) {
            if problem.may_lead(partition, broker) && (is_complete || !candidates.contains(&broker))
            {
                candidates.push(broker);
            }
        }
        if candidates.len() > held && !problem.may_lead(partition, candidates[0]) {
            candidates.swap_remove(0);
        }
    });
    (tree, is_complete)
}

fn skewed(seed: usize, len: usize) -> usize {
    (fastrand::Rng::with_seed(seed as u64).f64().powi(2) * len as f64) as usize
}
