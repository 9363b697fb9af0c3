//! One resource in one cluster: each partition's load, and each broker's share of them all.

use itertools::Itertools;
use smallvec::SmallVec;

use super::{
    fair_share::fair_shares,
    groups::Groups,
    shares::{Band, Shares},
};
use crate::model::{
    cluster::{Cluster, Partition, Replicas},
    request::Request,
    resource::{Load, Resource},
};

/// Oversized partitions fill at most half of the brokers, so each round at least halves the error
/// in the shares.
const SHARE_ROUNDS: usize = 8;

#[derive(Clone, Debug)]
pub struct ResourceLoads {
    pub resource: Resource,
    /// By partition.
    pub loads: Vec<Load>,
    /// By partition: each existing replica whose own load differs, by broker position. Empty if
    /// there is none in the cluster.
    pub measured: Vec<SmallVec<[(u16, u64); 2]>>,
    pub shares: Shares,
    /// The partitions that alone exceed every broker's band. Each counts as one broker's share, so
    /// the rest of its load is not expected of the other brokers.
    pub oversized: Vec<usize>,
    /// That one broker's share.
    largest_share: u64,
    /// By broker position: what its share is in proportion to.
    weights: Vec<f64>,
    /// For a later peak of the day: the fair shares at the highest.
    first_shares: Option<Vec<f64>>,
}

impl ResourceLoads {
    /// For a later peak of the day, `first` is the same load at the highest.
    pub(super) fn new(
        (resource, loads): (Resource, Vec<Load>),
        first: Option<&Self>,
        cluster: &Cluster,
        request: &Request,
        groups: &Groups,
        staying: &[bool],
    ) -> Self {
        let row = resource.row();
        let mut measured = Vec::new();
        if let Some(own_load) = row.measured {
            let positions = cluster.broker_positions();
            for (index, partition) in cluster.partitions.iter().enumerate() {
                for &id in &partition.replicas {
                    let own = own_load(partition, id).filter(|&own| own != loads[index].follower);
                    if let Some(own) = own {
                        measured.resize(loads.len(), SmallVec::new());
                        measured[index].push((positions.of(id) as u16, own));
                    }
                }
            }
        }
        // The operator's weights take precedence over capacities.
        let brokers = cluster.brokers.iter().zip(staying);
        let sizes = brokers.map(|(broker, &stays)| match stays {
            true => row.broker_size(broker).filter(|&size| size > 0).map(|size| size as f64),
            false => Some(0.0),
        });
        let weights = (sizes.collect::<Option<Vec<f64>>>())
            .filter(|_| cluster.brokers.iter().all(|broker| broker.weight == 1.0))
            .unwrap_or_else(|| cluster.brokers.iter().map(|broker| broker.weight).collect());
        let shares = Shares::of_load(Vec::new(), request.tolerance_of(resource).0, 0.0);
        let (oversized, largest_share) = Default::default();
        let first_shares = first.map(|first| first.shares.fair.clone());
        let mut known = Self {
            resource,
            loads,
            measured,
            shares,
            oversized,
            largest_share,
            weights,
            first_shares,
        };
        known.shares = known.shares_of(known.fair_shares(cluster, groups, &[]));
        for _ in 0..SHARE_ROUNDS {
            let top = known.shares.bands.iter().map(|band| band.high as u64).max().unwrap_or(0);
            let load = |index: usize| known.mean_load(cluster, index);
            let over = (0..groups.copies.len()).filter(|&index| load(index).leader > top);
            let over = over.collect_vec();
            let filled = over.iter().map(|&index| match load(index).follower > top {
                true => usize::from(groups.copies[index]),
                false => 1,
            });
            let brokers = staying.iter().filter(|&&stays| stays).count();
            // Where they would fill most brokers, such partitions are no exception but the rule.
            if over.is_empty() || 2 * filled.sum::<usize>() > brokers {
                break;
            }
            known.oversized = over;
            known.largest_share = known.shares.fair.iter().copied().fold(0.0, f64::max) as u64;
            known.shares = known.shares_of(known.fair_shares(cluster, groups, &[]));
        }
        known
    }

    /// Widens the bands, so that the brokers of a hot spot may keep it on top of their share of the
    /// rest. Where it is more than a share by itself, they are to carry little else.
    pub(super) fn allow_for(
        &mut self,
        hot_spots: &[usize],
        cluster: &Cluster,
        lists: &[Replicas],
        groups: &Groups,
    ) {
        let (large, others): (Vec<usize>, Vec<usize>) =
            hot_spots.iter().partition(|index| self.oversized.contains(index));
        let (positions, mut fair) =
            (cluster.broker_positions(), self.fair_shares(cluster, groups, &others));
        for index in hot_spots {
            for (place, broker) in lists[*index].iter().map(|&id| positions.of(id)).enumerate() {
                let load = self.on(*index, broker, place == 0) as f64;
                fair[broker] = if large.contains(index) {
                    fair[broker].max(load)
                } else {
                    fair[broker] + load
                };
            }
        }
        let (beside, now) = (self.shares_of(fair).bands, self.by_broker(cluster, lists));
        for ((band, beside), now) in self.shares.bands.iter_mut().zip(beside).zip(now) {
            *band = Band::new(band.low.min(beside.low), band.high.max(beside.high.min(now)));
        }
    }

    /// What these lists put on each broker.
    pub(super) fn by_broker(&self, cluster: &Cluster, lists: &[Replicas]) -> Vec<i64> {
        let (positions, mut loads) = (cluster.broker_positions(), vec![0; cluster.brokers.len()]);
        for (index, list) in cluster.with_acting_leaders(lists).iter().enumerate() {
            for (place, broker) in list.iter().map(|&id| positions.of(id)).enumerate() {
                loads[broker] += self.on(index, broker, place == 0) as i64;
            }
        }
        loads
    }

    fn shares_of(&self, mut fair: Vec<f64>) -> Shares {
        // A later peak matters only where it would be a broker's busiest hour.
        let first = self.first_shares.iter().flatten();
        fair.iter_mut().zip(first).for_each(|(own, first)| *own = own.max(*first));
        let mut shares =
            Shares::of_load(fair, self.shares.tolerance, self.resource.row().min_tolerance as f64);
        if self.first_shares.is_some() {
            shares.bands.iter_mut().for_each(|band| band.low = 0);
        }
        shares
    }

    /// Of all partitions but those `left_out`, which are sorted.
    fn fair_shares(&self, cluster: &Cluster, groups: &Groups, left_out: &[usize]) -> Vec<f64> {
        let counted = |index: usize| match self.mean_load(cluster, index) {
            _ if left_out.binary_search(&index).is_ok() => Load::default(),
            Load { follower, .. } if self.oversized.binary_search(&index).is_ok() => {
                Load { leader: self.largest_share, follower: follower.min(self.largest_share) }
            }
            load => load,
        };
        fair_shares(&groups.demands(counted), &self.weights)
    }

    fn mean_load(&self, cluster: &Cluster, index: usize) -> Load {
        match self.measured.get(index) {
            Some(own) if !own.is_empty() => {
                mean(&cluster.partitions[index], self.loads[index], own)
            }
            _ => self.loads[index],
        }
    }

    /// What one replica of a partition puts on the broker at this position.
    #[inline]
    pub fn on(&self, partition: usize, broker: usize, is_leader: bool) -> u64 {
        let mut measured = self.measured.get(partition).into_iter().flatten();
        let own = measured.find(|own| usize::from(own.0) == broker);
        own.map_or(self.loads[partition].on(is_leader), |own| own.1)
    }
}

/// The mean load of a partition's replicas, of which `own` differ from `usual`.
fn mean(partition: &Partition, usual: Load, own: &[(u16, u64)]) -> Load {
    let (replicas, others) = (partition.replicas.len(), partition.replicas.len() - own.len());
    let sum = own.iter().map(|own| own.1).sum::<u64>() + usual.follower * others as u64;
    Load { leader: sum / replicas as u64, follower: sum / replicas as u64 }
}
