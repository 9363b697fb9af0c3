//! How long a batch takes at a given throttle.
//!
//! Kafka's throttle is a rate for each broker and direction. A new replica copies from the leader
//! alone. Live writes to the listed partitions count against the throttle: at the leader once for
//! each in-sync follower and each new replica, at the receiver once. A batch lasts as long as its
//! slowest broker.

use std::fmt;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    admission::{Footprint, InFlight},
    link,
    steps::Step,
};
use crate::formats::throttle_settings::SENDING;
use crate::model::{
    cluster::{BrokerId, BrokerPositions, Cluster, Partition},
    transfer::{RateLimit, Transfer},
    units::BytesPerSec,
};

/// Even with nothing to copy, new replicas take about this long to join the ISR.
pub const MIN_BATCH_SECONDS: u64 = 1;

/// Kafka averages a throttle over 11 s, and lets each such span's bytes through at its beginning. So a
/// run is ahead of the rate by up to 11 s, and by half of that on average.
const HEAD_START_SECONDS: u64 = 5;

/// The broker that a new replica would copy from. `None` if all replicas are down.
pub fn leader(
    cluster: &Cluster,
    positions: &BrokerPositions,
    partition: &Partition,
) -> Option<BrokerId> {
    let is_up = |broker: &BrokerId| cluster.brokers[positions.of(*broker)].state.is_up();
    let known = partition.leader.flatten().filter(|broker| partition.replicas.contains(broker));
    known.or_else(|| partition.replicas.iter().copied().find(is_up))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Bottleneck {
    pub broker: BrokerId,
    pub direction: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// As the leader that new replicas copy from.
    Sending,
    Receiving,
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sending => "sending",
            Self::Receiving => "receiving",
        })
    }
}

/// One broker's work in one direction during one batch.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub at: Bottleneck,
    /// Without sizes, its bytes are the number of copies.
    pub transfer: Transfer,
    /// What the network leaves for copying, in bytes a second.
    pub spare: u64,
}

/// The loads of one batch of moves between log directories.
pub fn inside_brokers(moves: impl Iterator<Item = (BrokerId, Transfer)>) -> Vec<Load> {
    let by_broker = moves.into_grouping_map().reduce(|sum, _, more| sum.plus(more));
    let load = |(broker, transfer)| Load {
        at: Bottleneck { broker, direction: Direction::Receiving },
        transfer,
        spare: u64::MAX,
    };
    by_broker.into_iter().map(load).collect()
}

/// The broker that a batch waits for, and for how long. `None` if it copies nothing.
pub fn slowest(batch: &[Load], throttle: u64) -> Option<(Bottleneck, f64)> {
    let times = batch.iter().map(|&Load { at, transfer, spare }| {
        match (RateLimit { throttle, spare }).copy_rate(transfer.writes_per_sec) {
            0 => (at, f64::INFINITY),
            rate => (at, transfer.bytes as f64 / rate as f64),
        }
    });
    times.max_by(|a, b| a.1.total_cmp(&b.1))
}

/// `None` if the batch never ends.
pub fn batch_seconds(batch: &[Load], throttle: u64) -> Option<u64> {
    let copying = slowest(batch, throttle).map_or(0.0, |(_, seconds)| seconds);
    copying.is_finite().then(|| (copying.ceil() as u64).max(MIN_BATCH_SECONDS))
}

/// Each batch's time, for a run that begins with none of the throttle used.
pub fn from_the_start(batches: &[Vec<Load>], throttle: u64) -> Vec<Option<u64>> {
    let mut times = batches.iter().map(|batch| batch_seconds(batch, throttle)).collect_vec();
    let first_copying = batches.iter().position(|batch| !batch.is_empty());
    if let Some(seconds) = first_copying.and_then(|first| times[first].as_mut()) {
        *seconds = seconds.saturating_sub(HEAD_START_SECONDS).max(MIN_BATCH_SECONDS);
    }
    times
}

pub fn total_seconds(batches: &[Vec<Load>], throttle: u64) -> Option<u64> {
    batches.iter().try_fold(0u64, |sum, b| Some(sum.saturating_add(batch_seconds(b, throttle)?)))
}

pub fn bytes_received(batches: &[Vec<Load>]) -> u64 {
    let received =
        batches.iter().flatten().filter(|load| load.at.direction == Direction::Receiving);
    received.fold(0, |sum, load| sum.saturating_add(load.transfer.bytes))
}

/// Each partition's write rate: as measured, scaled to `total` if that is given too. A total alone
/// is shared out by size, since under one retention time the two go together.
pub fn write_rates(
    cluster: &Cluster,
    sizes: Option<&[u64]>,
    total: Option<BytesPerSec>,
) -> Option<Vec<u64>> {
    let measured = cluster.write_rates();
    let Some(BytesPerSec(total)) = total else { return measured };
    let even = vec![1; cluster.partitions.len()];
    let mut shares = [measured.as_deref(), sizes].into_iter().flatten();
    let shares = shares.find(|shares| shares.iter().any(|&share| share > 0)).unwrap_or(&even);
    let scale = total as f64 / shares.iter().map(|&share| share as f64).sum::<f64>();
    Some(shares.iter().map(|&share| (share as f64 * scale).round() as u64).collect())
}

/// Works out the loads of batches, in running order.
pub struct LoadEstimator<'a> {
    cluster: &'a Cluster,
    positions: &'a BrokerPositions,
    writes: Option<&'a [u64]>,
    /// By link, if known.
    spare: Option<&'a [u64]>,
    /// By partition.
    leaders: Vec<Option<BrokerId>>,
}

impl<'a> LoadEstimator<'a> {
    pub fn new(
        cluster: &'a Cluster,
        positions: &'a BrokerPositions,
        writes: Option<&'a [u64]>,
        spare: Option<&'a [u64]>,
    ) -> Self {
        let leaders = cluster.partitions.iter().map(|p| leader(cluster, positions, p)).collect();
        Self { cluster, positions, writes, spare, leaders }
    }

    pub fn elect(&mut self, partition: usize, leader: BrokerId) {
        self.leaders[partition] = Some(leader);
    }

    /// `to_copy` gives the bytes that a step still has to copy to one new replica.
    pub fn loads<'s>(
        &mut self,
        batch: impl IntoIterator<Item = &'s Step>,
        to_copy: impl Fn(&Step, BrokerId) -> u64,
    ) -> Vec<Load> {
        let Self { cluster, positions, .. } = *self;
        let mut moving = InFlight::new(cluster);
        for step in batch {
            let leader = &mut self.leaders[step.partition];
            if let Some((leader, bytes)) =
                leader.zip(step.added().map(|id| to_copy(step, id)).max())
            {
                let writes_per_sec = self.writes.map_or(0, |writes| writes[step.partition]);
                let copy = Transfer { bytes, writes_per_sec };
                moving.add(&Footprint::of_step(cluster, positions, step, leader, copy), bytes);
            }
            *leader = Some(leader.map_or(step.to[0], |leader| step.leader_after(leader)));
        }
        let used = moving.links.iter().enumerate().filter(|(_, load)| load.slots > 0);
        used.map(|(at, load)| {
            let direction =
                if link::kind(at) == SENDING { Direction::Sending } else { Direction::Receiving };
            Load {
                at: Bottleneck { broker: cluster.brokers[link::position(at)].id, direction },
                transfer: load.transfer,
                spare: self.spare.map_or(u64::MAX, |spare| spare[at]),
            }
        })
        .collect()
    }
}
