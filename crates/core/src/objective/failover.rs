//! What the `failover` goal weighs, and which lists it may reorder.
//!
//! A partition's *next leader* is its second replica, which Kafka elects when the leader stops.

use rustc_hash::FxHashMap;

use super::{Objective, ResourceLoads};
use crate::model::{cluster::Replicas, goal::Goal, request::Request, resource::Resource};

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
}

impl Failover {
    pub(super) fn new(request: &Request, resources: &[ResourceLoads]) -> Self {
        let reordering = match request.goals.contains(&Goal::Failover) {
            true => Reordering::All,
            false if request.goals.is_empty() && !request.is_targeted() => Reordering::Changed,
            false => Reordering::None,
        };
        let known = |resource| resources.iter().find(|known| known.resource == resource);
        let loads = known(Resource::EGRESS).or(known(Resource::TRAFFIC)).map(|known| &known.loads);
        let led = || loads.into_iter().flatten().map(|l| u128::from(l.leader - l.follower));
        let (total, count) = (led().sum::<u128>(), led().count() as u128);
        let scale = (MEAN_LOAD_WEIGHT * count) as f64 / total.max(1) as f64;
        let weights = led().filter(|_| total > 0).map(|load| 1 + (load as f64 * scale) as i64);
        Self { reordering, weights: weights.collect() }
    }

    pub fn is_weighted(&self) -> bool {
        !self.weights.is_empty()
    }

    /// What the partition's next leader would take over.
    #[inline]
    pub fn weight(&self, partition: usize) -> i64 {
        self.weights.get(partition).copied().unwrap_or(1)
    }
}

impl Objective {
    /// The sum, over pairs of a leader and a next leader, of the square of the load handed over.
    pub(super) fn failover_score(&self, assignment: &[Replicas]) -> i64 {
        let mut pairs = FxHashMap::default();
        for (index, list) in assignment.iter().enumerate() {
            if let [leader, next_leader, ..] = list[..] {
                *pairs.entry((leader, next_leader)).or_insert(0) += self.failover.weight(index);
            }
        }
        pairs.values().map(|load| load * load).sum()
    }
}
