//! Moves leadership off a strained broker before anything is copied.
//!
//! A new replica copies from the leader, so a leader whose network or throttle is taken up by live
//! traffic copies slowly or never. Another leader costs only an election.
//!
//! **Example.** Broker 1 leads `[1 5 9]`, sends all that it can, and is to be replaced by 2. The list
//! first becomes `[5 1 9]`, and broker 2 then copies from 5.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{link, load, network::NetworkInput, steps::Step};
use crate::model::cluster::{BrokerId, Cluster, Replicas};

/// A broker is strained if it sends this many times the mean, for its size.
const ABOVE_MEAN: f64 = 1.25;
/// Unless live writes crowd the throttle, it must also be using this part of its network.
const BUSY: f64 = 0.5;

/// The new orders, sorted by partition. Only partitions that the plan changes anyway get one.
pub fn find(input: &NetworkInput, is_throttle_crowded: bool) -> Vec<Step> {
    let NetworkInput { cluster, positions, request, changes, .. } = *input;
    let capacities: Option<Vec<u64>> = (input.capacities().into_iter().zip(&cluster.brokers))
        .map(|(capacity, broker)| capacity.or((!broker.state.is_up()).then_some(1)))
        .collect();
    let Some(writes) = input.writes.filter(|_| is_throttle_crowded || capacities.is_some()) else {
        return Vec::new();
    };
    let today = cluster.assignment();
    let (traffic, egress) = (input.traffic(&today, writes), input.egress(&today, writes));
    let size = |at: usize| capacities.as_ref().map_or(1.0, |all| all[at] as f64);
    let mut sent =
        (0..cluster.brokers.len()).map(|at| traffic[link::sending(at)] as f64).collect_vec();
    let running = (0..sent.len()).filter(|&at| cluster.brokers[at].state.is_up());
    let mean = running.clone().map(|at| sent[at]).sum::<f64>() / running.map(size).sum::<f64>();
    let strain = (ABOVE_MEAN * mean).max(if is_throttle_crowded { 0.0 } else { BUSY });
    let was_strained = (0..sent.len()).map(|at| sent[at] > strain * size(at)).collect_vec();

    // Leaders that change anyway go first, since they cost no further election.
    let leader_of =
        |change: &Step| load::leader(cluster, positions, &cluster.partitions[change.partition]);
    let led = |change: &Step| egress[change.partition].leader - egress[change.partition].follower;
    let order = |change: &&Step| (change.to[0] == change.from[0], Reverse(led(change)));
    let strained = changes.iter().filter(|change| was_strained[positions.of(change.from[0])]);
    let mut reorders = Vec::new();
    for change in strained.sorted_by_key(order) {
        let partition = &cluster.partitions[change.partition];
        let is_settled = partition.moving.is_none()
            && change.from.iter().all(|&id| cluster.is_up(id) && !partition.is_lagging(id));
        let from = positions.of(change.from[0]);
        if !is_settled
            || leader_of(change) != Some(change.from[0])
            || sent[from] <= strain * size(from)
        {
            continue;
        }
        let pool = cluster.topic_of(partition).pool.as_ref();
        let may_lead = |&id: &BrokerId| {
            !request.is_leaving(id)
                && (change.copies() || id == change.to[0])
                && !request.demotes(&cluster.brokers[positions.of(id)])
                && pool.is_none_or(|pool| pool.leaders.contains(&id))
        };
        let load = led(change) as f64;
        let then = |id: BrokerId| (sent[positions.of(id)] + load) / size(positions.of(id));
        let relieving = change.from[1..].iter().copied().filter(may_lead);
        let relieving = relieving.filter(|&id| then(id) < sent[from] / size(from));
        let rank = |id: BrokerId| (id != change.to[0], !change.to.contains(&id), then(id));
        let best =
            relieving.min_by(|&a, &b| rank(a).partial_cmp(&rank(b)).expect("loads are numbers"));
        let Some(leader) = best else { continue };
        (sent[from], sent[positions.of(leader)]) =
            (sent[from] - load, sent[positions.of(leader)] + load);
        let to: Replicas = match change.only_reorders() {
            true => change.to.clone(),
            false => [leader].into_iter().chain(change.from.iter().copied()).unique().collect(),
        };
        reorders.push(Step { partition: change.partition, from: change.from.clone(), to });
    }
    reorders.sort_by_key(|step| step.partition);
    reorders
}

/// The cluster once the new leaders have been elected.
pub fn applied(cluster: &Cluster, reorders: &[Step]) -> Cluster {
    let mut cluster = cluster.clone();
    reorders.iter().for_each(|step| cluster.partitions[step.partition].reassign(&step.to));
    cluster
}
