//! How long a batch takes at a given throttle.
//!
//! Kafka's throttle is a rate for each broker and direction. A new replica copies from the leader
//! alone. Live writes to the listed partitions count against the throttle: at the leader once for
//! each in-sync follower and each new replica, at the receiver once. Only the rest copies old
//! data. So a broker with B bytes to move and W of such writes takes B / (throttle − W), never
//! finishes if the throttle is W or less, and a batch lasts as long as its slowest broker.

use itertools::Itertools;

use super::{
    advice::{Bottleneck, Direction},
    steps::Step,
};
use crate::model::{
    cluster::{BrokerId, BrokerPositions, Cluster},
    units::BytesPerSec,
};

/// Starting Kafka's tools, and noticing that a batch has ended.
pub const SECONDS_BETWEEN_BATCHES: u64 = 10;

/// One broker's work in one direction during one batch.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub at: Bottleneck,
    /// Without sizes, the number of copies.
    pub bytes: u64,
    pub writes_per_sec: u64,
}

impl Load {
    /// Infinite if writes leave nothing of the throttle.
    pub fn seconds(&self, throttle: u64) -> f64 {
        match throttle.saturating_sub(self.writes_per_sec) {
            0 => f64::INFINITY,
            spare => self.bytes as f64 / spare as f64,
        }
    }
}

/// The broker that a batch waits for, and for how long. `None` if it copies nothing.
pub fn slowest(batch: &[Load], throttle: u64) -> Option<(Bottleneck, f64)> {
    let times = batch.iter().map(|load| (load.at, load.seconds(throttle)));
    times.max_by(|a, b| a.1.total_cmp(&b.1))
}

/// `None` if the batch never ends.
pub fn batch_seconds(batch: &[Load], throttle: u64) -> Option<u64> {
    let copying = slowest(batch, throttle).map_or(0.0, |(_, seconds)| seconds);
    copying.is_finite().then(|| (copying.ceil() as u64).saturating_add(SECONDS_BETWEEN_BATCHES))
}

pub fn total_seconds(batches: &[Vec<Load>], throttle: u64) -> Option<u64> {
    batches.iter().try_fold(0u64, |sum, b| Some(sum.saturating_add(batch_seconds(b, throttle)?)))
}

pub fn bytes_received(batches: &[Vec<Load>]) -> u64 {
    let received =
        batches.iter().flatten().filter(|load| load.at.direction == Direction::Receiving);
    received.fold(0, |sum, load| sum.saturating_add(load.bytes))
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
pub struct Meter<'a> {
    cluster: &'a Cluster,
    positions: &'a BrokerPositions,
    writes: Option<&'a [u64]>,
    /// By partition. A move changes the leader only by dropping it.
    leaders: Vec<Option<BrokerId>>,
}

impl<'a> Meter<'a> {
    pub fn new(
        cluster: &'a Cluster,
        positions: &'a BrokerPositions,
        writes: Option<&'a [u64]>,
    ) -> Self {
        let is_up = |broker: &BrokerId| cluster.brokers[positions.of(*broker)].state.is_up();
        let leaders = cluster.partitions.iter().map(|partition| {
            let known = partition.leader.flatten().filter(|b| partition.replicas.contains(b));
            known.or_else(|| partition.replicas.iter().copied().find(is_up))
        });
        Self { cluster, positions, writes, leaders: leaders.collect() }
    }

    /// `to_copy` gives the bytes that a step still has to copy to one new replica.
    pub fn loads<'s>(
        &mut self,
        batch: impl IntoIterator<Item = &'s Step>,
        to_copy: impl Fn(&Step, BrokerId) -> u64,
    ) -> Vec<Load> {
        let brokers = &self.cluster.brokers;
        let mut sums = vec![[None; 2]; brokers.len()];
        let mut charge = |broker, direction: Direction, bytes: u64, writes: u64| {
            let at = Bottleneck { broker, direction };
            let sum = sums[self.positions.of(broker)][direction as usize].get_or_insert(Load {
                at,
                bytes: 0,
                writes_per_sec: 0,
            });
            sum.bytes = sum.bytes.saturating_add(bytes);
            sum.writes_per_sec = sum.writes_per_sec.saturating_add(writes);
        };
        for step in batch {
            let leader = &mut self.leaders[step.partition];
            if let Some(leader) = leader.filter(|_| step.copies()) {
                let writes = self.writes.map_or(0, |writes| writes[step.partition]);
                for receiver in step.added() {
                    let bytes = to_copy(step, receiver);
                    charge(leader, Direction::Sending, bytes, writes);
                    charge(receiver, Direction::Receiving, bytes, writes);
                }
                if writes > 0 {
                    let is_up = |b: &&BrokerId| brokers[self.positions.of(**b)].state.is_up();
                    let followers = step.from.iter().filter(is_up).count().saturating_sub(1);
                    charge(leader, Direction::Sending, 0, writes.saturating_mul(followers as u64));
                }
            }
            if !leader.is_some_and(|leader| step.to.contains(&leader)) {
                *leader = Some(step.to[0]);
            }
        }
        sums.into_iter().flatten().flatten().collect_vec()
    }
}

/// The most that any broker sends or receives in ordinary work under `lists`, with one consumer
/// reading everything.
pub fn busiest_traffic<'a>(
    positions: &BrokerPositions,
    brokers: usize,
    lists: impl Iterator<Item = &'a [BrokerId]>,
    writes: &[u64],
) -> u64 {
    let (mut sent, mut received) = (vec![0.0; brokers], vec![0.0; brokers]);
    for (list, &writes) in lists.zip(writes) {
        sent[positions.of(list[0])] += writes as f64 * list.len() as f64;
        list.iter().for_each(|&broker| received[positions.of(broker)] += writes as f64);
    }
    sent.into_iter().chain(received).fold(0.0, f64::max) as u64
}
