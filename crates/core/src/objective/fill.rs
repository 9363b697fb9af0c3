//! What the `fill` goal aims at where the disks cannot all be brought under the limit.
//!
//! A byte off any full disk gains that goal as much as any other, so it could relieve a disk at 86%
//! and leave one at 94%. Aiming at the lowest level that they can all reach puts the fullest first.

use itertools::Itertools;

use super::{Objective, fair_share::level_for};
use crate::model::{
    cluster::{Cluster, Replicas},
    goal::Goal,
    resource::Resource,
};

/// Aiming a little lower than can be reached makes the goal use up all the room that there is.
const BELOW_LEVEL: f64 = 0.002;

impl Objective {
    /// By broker position. All 0 without sizes.
    pub fn bytes_held(&self, cluster: &Cluster, lists: &[Replicas]) -> Vec<i64> {
        let disk = self.resource(Resource::DISK);
        disk.map_or(vec![0; cluster.brokers.len()], |disk| disk.by_broker(cluster, lists))
    }

    /// Raises the limits of full brokers that the others have too little room to relieve.
    pub(super) fn aim_at_the_fullest(&mut self, cluster: &Cluster, replication_factors: &[u8]) {
        let Some(fair) = self.shares(Goal::DISK).map(|shares| shares.fair.clone()) else { return };
        let is_short =
            |(limit, &fair): (&Option<i64>, &f64)| limit.is_some_and(|l| fair > l as f64);
        if !self.fill_limits.iter().zip(&fair).any(is_short) {
            return;
        }
        let held = self.bytes_held(cluster, &cluster.assignment());
        let zone_of = |&broker: &usize| self.topology.zone_of_broker(broker);
        let staying = self.staying.iter().positions(|&stays| stays).collect_vec();
        // With one replica of everything in each zone, only a broker's own zone can relieve it.
        let zones = staying.iter().map(zone_of).unique().count();
        let stays_in_zone = self.goals[0] == Goal::Racks
            && replication_factors.iter().all(|&rf| usize::from(rf) == zones);
        let groups =
            staying.iter().copied().into_group_map_by(|b| stays_in_zone.then(|| zone_of(b)));
        for brokers in groups.into_values() {
            let aim = |at: usize, level: f64| {
                let (broker, limit) = (&cluster.brokers[at], self.fill_limits[at]?);
                let at_level = level * broker.capacity_bytes? as f64 - broker.other_bytes() as f64;
                Some((at_level as i64).min(held[at]).max(limit))
            };
            let room = |level| -> f64 {
                brokers.iter().map(|&at| aim(at, level).map_or(f64::INFINITY, |b| b as f64)).sum()
            };
            // A hair less, so that where every disk is full the level is the fullest one's.
            let needed = brokers.iter().map(|&at| fair[at]).sum::<f64>() * (1.0 - 1e-12);
            let level = level_for(needed, 1.0, room);
            let aims = brokers.iter().map(|&at| (at, aim(at, level - BELOW_LEVEL))).collect_vec();
            aims.into_iter().for_each(|(at, aim)| self.fill_limits[at] = aim);
        }
    }
}
