//! The order of a rolling restart: the fewest groups of brokers that can each stop together.

use itertools::Itertools;

use super::{
    Members, Situation, Survivor, Unavoidable,
    grouping::Limits,
    stop::{Unknown, unknowns},
};
use crate::{
    model::{cluster::BrokerId, topology::Topology},
    objective::Objective,
};

/// Partitions are positions in the cluster's.
#[derive(Clone, Debug, Default)]
pub struct Order {
    /// Every running broker, with the active controller at the very end.
    pub groups: Vec<Vec<BrokerId>>,
    /// No order has fewer groups.
    pub bound: usize,
    /// The partitions that keep whole racks from being the groups, if that would make fewer.
    pub forcing: Vec<usize>,
    /// How many of those a plan could spread over more racks.
    pub mendable: usize,
    /// The partitions that are moving, or have no in-sync replica to spare just now. The order is
    /// for when they have recovered.
    pub not_ready: Vec<usize>,
    pub is_quorum_ready: bool,
    pub unavoidable: Unavoidable,
    pub unknowns: Vec<Unknown>,
    pub is_load_known: bool,
    /// Whether there are more groups so that the survivors can carry the load.
    pub is_split_for_load: bool,
    /// Over all groups. It is overloaded only if a single broker's stop does that.
    pub busiest: Option<Survivor>,
}

/// The cluster must have a running broker.
pub fn find(situation: Situation, max_at_once: Option<usize>) -> Order {
    let cluster = situation.cluster;
    let place = |&at: &usize| (&cluster.brokers[at].zone, &cluster.brokers[at].rack);
    let running = cluster.brokers.iter().positions(|broker| broker.state.is_up());
    let running = running.sorted_by_key(place).collect_vec();
    let zone =
        |&at: &usize| cluster.brokers[at].zone.as_ref().or(cluster.brokers[at].rack.as_ref());
    let racks = running.chunk_by(|a, b| zone(a) == zone(b)).map(<[_]>::to_vec).collect_vec();

    let mut order = Order::default();
    let limits = limits(situation, &mut order);
    let max_size = max_at_once.unwrap_or(usize::MAX).min(running.len());
    let fewest_for_size = running.len().div_ceil(max_size);
    let (mut groups, bound) = limits.fewest_groups(&racks, max_size);
    if racks.len() > 1 && groups.len() > racks.len().max(fewest_for_size) {
        find_forcing(situation, &mut order);
    }
    split_for_load(situation, &mut groups, &mut order);

    let is_controller = |id: &BrokerId| cluster.active_controller == Some(*id);
    let ids = |group: Vec<usize>| {
        let ids = group.into_iter().map(|at| cluster.brokers[at].id);
        ids.sorted_by_key(|id| (is_controller(id), *id)).collect_vec()
    };
    let groups = groups.into_iter().map(ids);
    order.groups = groups.sorted_by_key(|own| (own.iter().any(is_controller), own[0])).collect();
    Order { bound, unknowns: unknowns(situation, cluster.partitions.iter()), ..order }
}

/// Halves each group whose stop would overload a survivor, until none would or it is one broker.
fn split_for_load(situation: Situation, groups: &mut Vec<Vec<usize>>, order: &mut Order) {
    while let Some(busiest) = situation.busiest_survivors(groups) {
        let all = busiest.iter().flatten().copied();
        order.busiest = all.max_by(|a, b| a.utilisation().total_cmp(&b.utilisation()));
        order.is_load_known = true;
        let is_too_large = |(group, busiest): (&Vec<usize>, &Option<Survivor>)| {
            group.len() > 1 && busiest.is_some_and(Survivor::is_overloaded)
        };
        let too_large = groups.iter().zip(&busiest).positions(is_too_large).collect_vec();
        if too_large.is_empty() {
            return;
        }
        for at in too_large {
            let half = groups[at].len() / 2;
            let rest = groups[at].split_off(half);
            groups.push(rest);
        }
        order.is_split_for_load = true;
    }
}

/// One limit for each partition and one for the quorum. Notes in `order` what is short of members.
fn limits(situation: Situation, order: &mut Order) -> Limits {
    let cluster = situation.cluster;
    let mut limits = Limits::new(cluster.brokers.len());
    let mut add = |members: &Members| {
        let is_ready = members.in_sync.len() > members.needed();
        let counted = if is_ready { &members.in_sync } else { &members.all };
        let running = counted.iter().filter_map(|&id| cluster.broker_index(id));
        let running = running.filter(|&at| cluster.brokers[at].state.is_up());
        limits.add(running, counted.len() - members.needed());
        is_ready || members.all.len() <= 1
    };
    for (index, partition) in cluster.partitions.iter().enumerate() {
        let replicas = situation.replicas(partition);
        order.unavoidable.note(index, &replicas);
        if !add(&replicas) || partition.moving.is_some() {
            order.not_ready.push(index);
        }
    }
    let voters = situation.voters();
    let has_brokers = voters.all.iter().any(|&id| cluster.broker(id).is_some());
    order.is_quorum_ready = add(&voters) || !has_brokers;
    order.unavoidable.controller = has_brokers && voters.has_none_to_spare();
    limits
}

fn find_forcing(situation: Situation, order: &mut Order) {
    let Situation { cluster, request, .. } = situation;
    let (topology, positions) = (Topology::as_labelled(cluster), cluster.broker_positions());
    let today = cluster.assignment();
    let is_best_spread =
        Objective::of(cluster, request, &today).is_best_spread(cluster, &topology, &today);
    for (index, partition) in cluster.partitions.iter().enumerate() {
        let replicas = situation.replicas(partition);
        let zones = replicas.all.iter().filter_map(|&id| topology.named_zone(positions.of(id)));
        let together = zones.clone().map(|zone| zones.clone().filter(|&z| z == zone).count()).max();
        if together > Some(replicas.all.len() - replicas.needed()) {
            order.forcing.push(index);
            let may_move = request.selects(cluster.topic_of(partition));
            order.mendable += usize::from(may_move && is_best_spread[index] == Some(false));
        }
    }
}
