//! Turns the gathered facts into one checked cluster, whatever order they came in.

mod brokers;
mod disks;
mod partitions;
mod replica_dirs;

use std::collections::BTreeMap;

use anyhow::ensure;
use itertools::Itertools;

use crate::{
    formats::{
        cluster::{facts::Facts, warnings::warnings_about},
        limits::{MAX_DATA_BYTES, MAX_DISK_BYTES, MAX_NETWORK_BYTES_PER_SEC, MAX_RATE},
    },
    model::{
        cluster::{BrokerId, Cluster},
        units::{Bytes, BytesPerSec},
        warning::Warning,
    },
};

/// `racks` are the operator's own, which override what the inputs say.
pub fn assemble(mut facts: Facts, racks: &BTreeMap<BrokerId, String>) -> anyhow::Result<Cluster> {
    let mut cluster = Cluster::default();
    let positions = partitions::merge(&mut facts, &mut cluster)?;
    brokers::merge(&mut facts, racks, &mut cluster)?;
    if cluster.brokers.is_empty() {
        return Err(facts.error(Default::default(), "this shows no broker and no partition"));
    }
    replica_dirs::resolve_paths(&facts, &mut cluster)?;
    disks::merge(&mut facts, &positions, &mut cluster);
    for broker in &mut cluster.brokers {
        broker.disks_unread &= broker.log_dirs.is_none();
        let capacity = broker.capacity_bytes.or(broker.sum_of_volumes());
        broker.capacity_bytes = capacity.filter(|_| !broker.disks_unread);
    }
    cluster.quorum_voters = facts.quorum_voters.take();
    cluster.active_controller = facts.active_controllers.iter().copied().all_equal_value().ok();
    cluster.id = facts.cluster_id.take();
    cluster.rate_source = facts.rate_source.take();
    cluster.partial = facts.partial;
    cluster.warnings = facts.warnings;
    Ok(cluster)
}

/// Checks the totals and adds the warnings that follow from the figures, once all are in.
pub fn finish(mut cluster: Cluster) -> anyhow::Result<Cluster> {
    check_totals(&cluster)?;
    let derived = warnings_about(&cluster);
    cluster.warnings.retain(|warning| !derived.contains(warning));
    cluster.warnings.sort_by_cached_key(Warning::to_string);
    cluster.warnings.dedup();
    cluster.warnings.extend(derived);
    Ok(cluster)
}

/// Lets everything downstream add figures up without checking for overflow.
fn check_totals(cluster: &Cluster) -> anyhow::Result<()> {
    fn total(figures: impl IntoIterator<Item = u64>) -> u64 {
        figures.into_iter().fold(0, u64::saturating_add)
    }
    let Totals { estimated: [sizes, writes, reads, messages], copied } = Totals::of(cluster);
    ensure!(
        sizes <= MAX_DATA_BYTES && copied <= MAX_DATA_BYTES,
        "the partition sizes add up to more than the limit of {}",
        Bytes(MAX_DATA_BYTES)
    );
    for (total, what) in [(writes, "write"), (reads, "read")] {
        let limit = BytesPerSec(MAX_RATE);
        ensure!(total <= MAX_RATE, "the {what} rates add up to more than the limit of {limit}");
    }
    ensure!(
        messages <= MAX_RATE,
        "the message rates add up to more than the limit of {MAX_RATE} a second"
    );
    ensure!(
        total(cluster.brokers.iter().filter_map(|b| b.network_bytes_per_sec))
            <= MAX_NETWORK_BYTES_PER_SEC,
        "the brokers' network capacities add up to more than the limit of {}",
        BytesPerSec(MAX_NETWORK_BYTES_PER_SEC)
    );
    let dirs = || cluster.brokers.iter().flat_map(|b| b.log_dirs.iter().flatten());
    let disk_totals = [
        total(cluster.brokers.iter().filter_map(|b| b.capacity_bytes)),
        total(dirs().filter_map(|dir| dir.total_bytes)),
        total(dirs().flat_map(|dir| [dir.log_bytes, dir.other_bytes, dir.logs])),
    ];
    ensure!(
        disk_totals.iter().all(|&total| total <= MAX_DISK_BYTES),
        "the brokers' disks add up to more than the limit of {}",
        Bytes(MAX_DISK_BYTES)
    );
    Ok(())
}

struct Totals {
    /// Sizes, writes, reads and messages. An unknown figure counts as its topic's mean, or else the
    /// cluster's, as it will in a plan.
    estimated: [u64; 4],
    /// By the moves under way.
    copied: u64,
}

impl Totals {
    fn of(cluster: &Cluster) -> Self {
        #[derive(Clone, Copy, Default)]
        struct Sum {
            known: u128,
            known_count: u128,
            estimated: u128,
            without_estimate: u128,
        }
        let (mut sums, mut copied) = ([Sum::default(); 4], 0u64);
        for topic in cluster.partitions.chunk_by(|a, b| a.topic == b.topic) {
            let mut own = [(0u128, 0u128); 4];
            for p in topic {
                for &(_, bytes) in p.moving.iter().flat_map(|moving| &moving.copied_bytes) {
                    copied = copied.saturating_add(bytes);
                }
                let figures =
                    [p.size_bytes, p.write_bytes_per_sec, p.read_bytes_per_sec, p.messages_per_sec];
                for ((sum, count), figure) in own.iter_mut().zip(figures) {
                    *sum += u128::from(figure.unwrap_or(0));
                    *count += u128::from(figure.is_some());
                }
            }
            for (sum, (known, count)) in sums.iter_mut().zip(own) {
                let unknown = topic.len() as u128 - count;
                sum.known += known;
                sum.known_count += count;
                match known.checked_div(count) {
                    Some(mean) => sum.estimated += mean * unknown,
                    None => sum.without_estimate += unknown,
                }
            }
        }
        let estimated = sums.map(|sum| {
            let mean = sum.known.checked_div(sum.known_count).unwrap_or(0);
            (sum.known + sum.estimated + mean * sum.without_estimate).try_into().unwrap_or(u64::MAX)
        });
        Self { estimated, copied }
    }
}
