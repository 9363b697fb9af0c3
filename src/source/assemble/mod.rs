//! Turns the gathered facts into one checked cluster, whatever order they came in.

mod brokers;
mod disks;
mod partitions;
mod warnings;

use anyhow::ensure;

pub use self::warnings::warnings_about;
use super::{
    facts::Facts,
    limits::{MAX_DATA_BYTES, MAX_DISK_BYTES, MAX_WRITE_BYTES_PER_SEC},
};
use crate::model::{
    cluster::{BrokerId, Cluster},
    units::{Bytes, BytesPerSec},
};

/// `racks` are the operator's own, which override what the inputs say.
pub fn assemble(mut facts: Facts, racks: &[(BrokerId, &str)]) -> anyhow::Result<Cluster> {
    let mut cluster = Cluster::default();
    let positions = partitions::merge(&mut facts, &mut cluster)?;
    brokers::merge(&mut facts, racks, &mut cluster)?;
    if cluster.brokers.is_empty() {
        return Err(facts.error(Default::default(), "this shows no broker and no partition"));
    }
    disks::merge(&mut facts, &positions, &mut cluster);
    check_totals(&cluster)?;
    cluster.id = facts.cluster_id.take();
    cluster.partial = facts.partial;
    let derived = warnings_about(&cluster);
    cluster.warnings = facts.warnings.into_iter().filter(|w| !derived.contains(w)).collect();
    cluster.warnings.extend(derived);
    Ok(cluster)
}

/// Lets everything downstream add figures up without checking for overflow.
fn check_totals(cluster: &Cluster) -> anyhow::Result<()> {
    fn total(figures: impl IntoIterator<Item = u64>) -> u64 {
        figures.into_iter().fold(0, u64::saturating_add)
    }
    let copied = cluster.partitions.iter().flat_map(|p| &p.moving).flat_map(|m| &m.copied_bytes);
    ensure!(
        total(cluster.sizes().into_iter().flatten()) <= MAX_DATA_BYTES
            && total(copied.map(|&(_, bytes)| bytes)) <= MAX_DATA_BYTES,
        "the partition sizes add up to more than the limit of {}",
        Bytes(MAX_DATA_BYTES)
    );
    ensure!(
        total(cluster.write_rates().into_iter().flatten()) <= MAX_WRITE_BYTES_PER_SEC,
        "the write rates add up to more than the limit of {}",
        BytesPerSec(MAX_WRITE_BYTES_PER_SEC)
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
