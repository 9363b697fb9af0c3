//! How much of each tiered partition a new replica would fetch.
//!
//! By default that is the leader's whole local log. With the setting below, from KIP-1023, it is
//! only what is not yet in remote storage. Whatever cannot be read leaves the larger figure.

use itertools::Itertools;

use crate::{
    kafka::{Client, Wanted},
    model::cluster::{BrokerId, Cluster},
    threads::side_by_side,
};

const SETTING: &str = "follower.fetch.last.tiered.offset.enable";
const BROKERS_AT_ONCE: usize = 32;

pub fn note_unuploaded(client: &Client, cluster: &mut Cluster) {
    let tiered = cluster.partitions.iter().enumerate().filter(|(_, p)| cluster.topic_of(p).tiered);
    let led = tiered.filter_map(|(index, p)| Some((p.leader??, index))).into_group_map();
    // A sick broker is not waited for again.
    let is_any_silent = cluster.brokers.iter().any(|broker| broker.disks_unread);
    if led.is_empty() || is_any_silent || !every_broker_skips_uploaded(client) {
        return;
    }
    let found =
        side_by_side(&led.into_iter().collect_vec(), BROKERS_AT_ONCE, |(leader, partitions)| {
            unuploaded(client, cluster, *leader, partitions).unwrap_or_default()
        });
    for (index, bytes) in found.into_iter().flatten() {
        cluster.partitions[index].unuploaded_bytes = Some(bytes);
    }
}

/// It is the receiver's setting that counts, and any broker may receive.
fn every_broker_skips_uploaded(client: &Client) -> bool {
    let running = client.listing().running().map(|broker| broker.id).collect_vec();
    let value = |&id: &BrokerId| client.broker_configs(id, &[SETTING]).ok()?.remove(SETTING)?.value;
    side_by_side(&running, BROKERS_AT_ONCE, value)
        .iter()
        .all(|value| value.as_deref() == Some("true"))
}

/// The local size, in proportion to the offsets. None of these three is read from a disk.
fn unuploaded(
    client: &Client,
    cluster: &Cluster,
    leader: BrokerId,
    partitions: &[usize],
) -> Option<Vec<(usize, u64)>> {
    let ask = |wanted| {
        let named = partitions.iter().map(|&index| &cluster.partitions[index]);
        let named = named.map(|p| (cluster.topic_of(p).name.as_str(), p.number, wanted));
        let answers = client.list_offsets(leader, &named.collect_vec()).ok()?;
        Some(answers.into_iter().map(|answer| Some(answer.ok()??.offset)))
    };
    let all = itertools::izip!(
        partitions,
        ask(Wanted::LocalStart)?,
        ask(Wanted::LastUploaded)?,
        ask(Wanted::End)?
    );
    let each = all.filter_map(|(&index, start, uploaded, end)| {
        let (start, end) = (start?, end?);
        let part = end.checked_sub(start.max(uploaded? + 1))? as f64
            / end.checked_sub(start)?.max(1) as f64;
        Some((index, (cluster.partitions[index].copy_bytes()? as f64 * part) as u64))
    });
    Some(each.collect())
}
