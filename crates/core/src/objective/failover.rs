//! What the `failover` goal weighs, and which lists it may reorder.
//!
//! A partition's *next leader* is its second replica, which Kafka elects when the leader stops.
//! With rates, the goal also weighs the loss of each whole rack, or zone: leaders that each spread
//! their own partitions well can still hand their busiest to the same survivor. And what a next leader
//! takes over comes on top of its *surplus*, the load that it leads beyond its fair share.

use rustc_hash::FxHashMap;

use super::{Objective, ResourceLoads};
use crate::model::{
    cluster::{Cluster, Replicas},
    goal::Goal,
    request::Request,
    resource::Resource,
    topology::Topology,
};

/// With rates, a partition of mean load weighs this much more than an idle one, which weighs 1.
/// Finer steps would gain nothing, and at ten million partitions the squares still fit an `i64`.
const MEAN_LOAD_WEIGHT: u128 = 15;

/// The partitions that may be given another of their followers as next leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reordering {
    /// `failover` is not a goal, or a targeted request does not name it.
    None,
    /// Those that get a new replica or leader anyway.
    Changed,
    /// `--goals` names `failover`.
    All,
}

#[derive(Clone, Debug)]
pub struct Failover {
    pub reordering: Reordering,
    /// By partition. Empty without rates, when each weighs 1.
    weights: Vec<i64>,
    /// Whether the loss of a zone counts beside that of a broker.
    pub weighs_zones: bool,
    /// By broker position: its fair share of the weights. Empty without rates.
    shares: Vec<i64>,
}

impl Failover {
    pub(super) fn new(request: &Request, resources: &[ResourceLoads], topology: &Topology) -> Self {
        let reordering = match request.goals.contains(&Goal::Failover) {
            true => Reordering::All,
            false if request.goals.is_empty() && !request.is_targeted() => Reordering::Changed,
            false => Reordering::None,
        };
        let known = |resource| resources.iter().find(|known| known.resource == resource);
        let known = known(Resource::EGRESS).or(known(Resource::TRAFFIC));
        let loads = known.map(|known| &known.loads);
        let led = || loads.into_iter().flatten().map(|l| u128::from(l.leader - l.follower));
        let (total, count) = (led().sum::<u128>(), led().count() as u128);
        let scale = (MEAN_LOAD_WEIGHT * count) as f64 / total.max(1) as f64;
        let weights = led().filter(|_| total > 0).map(|load| 1 + (load as f64 * scale) as i64);
        let weighs_zones = total > 0 && (2..topology.rack_of.len()).contains(&topology.zones());
        let weights: Vec<i64> = weights.collect();
        let fair = known.filter(|_| total > 0).map_or(&[][..], |known| &known.shares.fair);
        let per_load = weights.iter().sum::<i64>() as f64 / fair.iter().sum::<f64>();
        let shares = fair.iter().map(|fair| (fair * per_load).ceil() as i64).collect();
        Self { reordering, weights, weighs_zones, shares }
    }

    pub fn is_weighted(&self) -> bool {
        !self.weights.is_empty()
    }

    /// By broker position, given each partition's leader.
    pub fn surpluses(&self, brokers: usize, leaders: impl Iterator<Item = usize>) -> Vec<i64> {
        let mut led = vec![0; brokers];
        leaders.zip(&self.weights).for_each(|(leader, weight)| led[leader] += weight);
        led.iter_mut().zip(&self.shares).for_each(|(led, share)| *led = (*led - share).max(0));
        led
    }

    /// What the partition's next leader would take over.
    #[inline]
    pub fn weight(&self, partition: usize) -> i64 {
        self.weights.get(partition).copied().unwrap_or(1)
    }
}

impl Objective {
    /// For each loss of a broker or zone, and each survivor: what taking over adds to the square of its surplus.
    pub(super) fn failover_score(&self, cluster: &Cluster, assignment: &[Replicas]) -> i64 {
        let (mut from_brokers, mut from_zones) = (FxHashMap::default(), FxHashMap::default());
        let positions = cluster.broker_positions();
        for (index, list) in assignment.iter().enumerate() {
            let [leader, next_leader, ..] = list[..] else { continue };
            let weight = self.failover.weight(index);
            *from_brokers.entry((leader, next_leader)).or_insert(0) += weight;
            if self.failover.weighs_zones {
                let zone = self.topology.zone_of_broker(positions.of(leader));
                *from_zones.entry((zone, next_leader)).or_insert(0) += weight;
            }
        }
        let leaders = assignment.iter().map(|list| positions.of(list[0]));
        let surpluses = self.failover.surpluses(cluster.brokers.len(), leaders);
        let taken = from_brokers.iter().map(|(key, load)| (key.1, load));
        let taken = taken.chain(from_zones.iter().map(|(key, load)| (key.1, load)));
        taken.map(|(id, load)| load * (load + 2 * surpluses[positions.of(id)])).sum()
    }
}
