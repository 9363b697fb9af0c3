//! Chooses the replica lists of new partitions.

use anyhow::{Result, ensure};

use super::Options;
use crate::{
    formats::limits::{MAX_DATA_BYTES, MAX_RATE},
    model::{
        cluster::Cluster,
        goal::Goal,
        units::{Bytes, BytesPerSec},
    },
    planner::{
        Control,
        place::{NewPartitions, Placing},
    },
    report::{PlaceReport, stats::Audit},
};

/// The topic is made even in itself, unless that alone would unbalance a balanced cluster.
pub fn place(
    cluster: Cluster,
    options: &Options,
    asked: &NewPartitions,
    control: &Control,
) -> Result<PlaceReport> {
    // The same limits as for a cluster's own figures, so that no sum overflows.
    let total = |each: u64| each.saturating_mul(asked.partitions.into());
    ensure!(
        total(asked.size.map_or(0, |size| size.0)) <= MAX_DATA_BYTES
            && total(asked.write_rate.map_or(0, |rate| rate.0)) <= MAX_RATE,
        "the new partitions add up to more than the limit of {} or {}",
        Bytes(MAX_DATA_BYTES),
        BytesPerSec(MAX_RATE)
    );
    let placing = Placing::new(cluster, &options.request, asked)?;
    let audit = |cluster: &Cluster| {
        Audit::new(cluster, &placing.request, &cluster.assignment(), options.report.assume_min_isr)
    };
    let solve = |topic_first| placing.solve(topic_first, control).map(|own| (audit(&own), own));
    let (before, mut best) = (audit(&placing.cluster), solve(true)?);
    if is_balanced(&before) && !is_balanced(&best.0) {
        best = solve(false).ok().filter(|other| is_balanced(&other.0)).unwrap_or(best);
    }
    let (after, cluster) = best;
    let subject = options.subject(&cluster, &placing.request);
    Ok(PlaceReport::new(subject, &placing, asked, [before, after]))
}

fn is_balanced(audit: &Audit) -> bool {
    Goal::balancing().filter_map(|goal| audit.balance.spread(goal)).all(|own| own.excess == 0)
}
