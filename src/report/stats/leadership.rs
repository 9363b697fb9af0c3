//! Who leads just now. After a restart that is far from what the replica lists prefer.

use schemars::JsonSchema;
use serde::Serialize;

use super::Partitions;
use crate::model::{
    cluster::{BrokerId, Cluster},
    units::Fraction,
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Leadership {
    /// In order of id.
    pub brokers: Vec<ActualLeaders>,
    /// Partitions whose preferred leader is in sync and not leading, so an election would move them.
    pub awaiting_election: Partitions,
    /// The most that those elections would change a broker's leaders, as a part of what it leads
    /// before or after them, whichever is more.
    pub skew: Fraction,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct ActualLeaders {
    pub id: BrokerId,
    pub leaders: u64,
}

impl Leadership {
    /// `None` unless the input shows every partition's leader.
    pub fn of(cluster: &Cluster) -> Option<Self> {
        let positions = cluster.broker_positions();
        let mut now = vec![0u64; cluster.brokers.len()];
        let mut elected = now.clone();
        let mut awaiting_election = Partitions::default();
        for (index, partition) in cluster.partitions.iter().enumerate() {
            let Some(leader) = partition.leader?.and_then(|id| cluster.broker_index(id)) else {
                continue;
            };
            let preferred = positions.of(partition.replicas[0]);
            let awaits = leader != preferred
                && cluster.brokers[preferred].state.is_up()
                && !partition.is_lagging(partition.replicas[0])
                && partition.moving.is_none();
            if awaits {
                awaiting_election.add(cluster, index);
            }
            now[leader] += 1;
            elected[if awaits { preferred } else { leader }] += 1;
        }
        let change = |(&a, &b): (&u64, &u64)| a.abs_diff(b) as f64 / a.max(b).max(1) as f64;
        let skew = Fraction(now.iter().zip(&elected).map(change).fold(0.0, f64::max));
        let brokers = cluster.brokers.iter().zip(now);
        let brokers = brokers.map(|(broker, leaders)| ActualLeaders { id: broker.id, leaders });
        Some(Self { brokers: brokers.collect(), awaiting_election, skew })
    }
}
