//! Leaders chosen among the brokers that could hold a partition, and not only those that do.
//!
//! If every such broker is a candidate, the best `leaders` value here is a lower bound for any plan.
//! Either way the result says where replicas must go for leaders to be more even.

use super::{LeaderFlow, electable};
use crate::{
    optimise::{flow::replicas::ReplicaFlow, tuning::leader_flow::RELAXED_CANDIDATES},
    problem::{Broker, Constraints, Problem},
};

/// The flow, and whether its candidates include every possible leader. `replicas` holds the goals
/// to be kept. `by_deficit` lists the brokers, largest leader deficit first.
pub fn flow<'a>(
    problem: &'a Problem,
    replicas: &ReplicaFlow,
    by_deficit: &[Broker],
) -> (LeaderFlow<'a>, bool) {
    let is_open =
        |constraints: &Constraints| !constraints.has_fixed_set() && !constraints.leader_fixed;
    let open = problem.partitions.iter().filter(|constraints| is_open(constraints)).count();
    let each = (RELAXED_CANDIDATES / open.max(1)).max(2);
    let is_complete = each >= by_deficit.len() || open == 0;
    let flow = LeaderFlow::new(problem, |partition, candidates| {
        let constraints = &problem.partitions[partition];
        candidates.extend(electable(problem, partition, &replicas.lists[partition]));
        if !is_open(constraints) {
            return;
        }
        let held = candidates.len();
        let others: Vec<Broker> = match is_complete {
            true => (0..problem.brokers() as Broker).collect(),
            // A sample that favours the largest deficits, and differs for each partition.
            false => (0..each)
                .map(|i| by_deficit[skewed(partition * each + i, by_deficit.len())])
                .chain(constraints.current.iter().copied())
                .collect(),
        };
        for broker in replicas.alternatives(partition, others.into_iter()) {
            if problem.may_lead(partition, broker) && (is_complete || !candidates.contains(&broker))
            {
                candidates.push(broker);
            }
        }
        if candidates.len() > held && !problem.may_lead(partition, candidates[0]) {
            candidates.swap_remove(0);
        }
    });
    (flow, is_complete)
}

fn skewed(seed: usize, len: usize) -> usize {
    (fastrand::Rng::with_seed(seed as u64).f64().powi(2) * len as f64) as usize
}
