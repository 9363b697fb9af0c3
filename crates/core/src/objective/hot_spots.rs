//! Partitions that are too large for any broker, where a move would only move the hot spot.

use itertools::Itertools;

use super::Objective;
use crate::model::{
    cluster::{Cluster, Replicas},
    goal::Goal,
};

/// A broker whose share is at least this part of the largest is as good a place as any.
const LARGE_ENOUGH: f64 = 0.9;

impl Objective {
    /// The oversized partitions that are best left on `lists`. One must still move for the request
    /// or its racks, and may move off a full disk, away from another, or to a larger broker.
    pub(super) fn find_hot_spots(
        &self,
        cluster: &Cluster,
        lists: &[Replicas],
        replication_factors: &[u8],
    ) -> Vec<usize> {
        let pursued = self.resources.iter().filter(|known| {
            !known.oversized.is_empty() && self.goals.contains(&Goal::Load(known.resource))
        });
        let oversized =
            pursued.clone().flat_map(|known| &known.oversized).copied().sorted().dedup();
        let (oversized, positions) = (oversized.collect_vec(), cluster.broker_positions());
        let brokers_of = |index: usize| lists[index].iter().map(|&id| positions.of(id));
        // Two are in each other's way only where one broker carries the same oversized load of both.
        let crowded = pursued.clone().flat_map(|known| {
            let carriers = if known.resource.row().depends_on_leader { 1 } else { usize::MAX };
            let carried = known.oversized.iter().flat_map(|&index| {
                brokers_of(index).take(carriers).map(move |broker| (broker, index))
            });
            carried.into_group_map().into_values().filter(|together| together.len() > 1).flatten()
        });
        let crowded = crowded.collect_vec();
        let is_best_spread = self.is_best_spread(cluster, &self.topology, lists);
        let held = self.bytes_held(cluster, lists);

        let suits = |broker: usize| {
            let is_large = pursued.clone().all(|known| {
                let largest = self.largest_load_share(Goal::Load(known.resource));
                known.shares.fair[broker] >= LARGE_ENOUGH * largest
            });
            let has_room = self.fill_limits[broker].is_none_or(|limit| held[broker] <= limit);
            is_large && has_room
        };
        let may_stay = |&index: &usize| {
            let class = self.class_of(cluster.partitions[index].topic as usize);
            !crowded.contains(&index)
                && lists[index].len() == usize::from(replication_factors[index])
                && class.leads[positions.of(lists[index][0])]
                && is_best_spread[index] != Some(false)
                && brokers_of(index).all(|broker| class.holds[broker] && suits(broker))
        };
        oversized.into_iter().filter(may_stay).collect()
    }
}
