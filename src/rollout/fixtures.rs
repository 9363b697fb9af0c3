//! Small clusters for the rollout's tests.

use super::{Rollout, Settings};
use crate::model::{
    cluster::{Broker, BrokerId, Cluster, Partition, Replicas, Topic},
    request::Request,
};

pub const GB: u64 = 1_000_000_000;

pub fn ids(list: &[u32]) -> Replicas {
    list.iter().copied().map(BrokerId).collect()
}

/// Brokers from 1, one for each letter of `racks`, and a healthy topic `t` with these lists.
pub fn cluster(racks: &str, lists: &[&[u32]]) -> Cluster {
    let broker =
        |(id, rack): (u32, char)| Broker { rack: Some(rack.into()), ..Broker::new(BrokerId(id)) };
    let partition = |(number, list): (u32, &&[u32])| {
        let mut isr = ids(list);
        isr.sort();
        let leader = Some(Some(BrokerId(list[0])));
        Partition { number, replicas: ids(list), leader, isr: Some(isr), ..Partition::default() }
    };
    Cluster {
        id: Some("test".into()),
        brokers: (1..).zip(racks.chars()).map(broker).collect(),
        topics: vec![Topic { name: "t".into(), ..Topic::default() }],
        partitions: (0..).zip(lists).map(partition).collect(),
        brokers_described: true,
        ..Cluster::default()
    }
}

pub fn sized(mut cluster: Cluster, sizes: &[u64]) -> Cluster {
    for (partition, &size) in cluster.partitions.iter_mut().zip(sizes.iter().cycle()) {
        partition.size_bytes = Some(size);
    }
    cluster
}

pub fn rollout(cluster: &Cluster, after: &[&[u32]], settings: &Settings) -> Rollout {
    let after: Vec<_> = after.iter().map(|list| ids(list)).collect();
    Rollout::new(cluster, &Request::default(), &after, settings).unwrap()
}
