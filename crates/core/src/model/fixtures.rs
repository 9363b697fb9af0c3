//! Small clusters for tests.

use super::cluster::{
    Broker, BrokerId, Cluster, DirIndex, LogDir, Partition, ReplicaDir, Replicas, Topic,
};
use super::growth::Growth;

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

/// Gives each broker directories `/d0`, `/d1` and so on of these sizes. `dirs` matches the lists.
pub fn with_dirs(mut cluster: Cluster, volumes: &[u64], dirs: &[&[DirIndex]]) -> Cluster {
    let dir = |(at, &bytes)| LogDir {
        path: format!("/d{at}"),
        total_bytes: Some(bytes),
        ..LogDir::default()
    };
    for broker in &mut cluster.brokers {
        broker.log_dirs = Some(volumes.iter().enumerate().map(dir).collect());
        broker.capacity_bytes = Some(volumes.iter().sum());
    }
    for (partition, dirs) in cluster.partitions.iter_mut().zip(dirs) {
        partition.log_dirs = dirs.iter().copied().map(ReplicaDir::In).collect();
    }
    cluster
}

/// Six brokers in two racks, each with three disks of which the fullest in the cluster is 80% to 95% full.
pub fn random_disks(random: &mut fastrand::Rng) -> Cluster {
    let count = random.usize(12..36);
    let first = |random: &mut fastrand::Rng| random.u32(1..4).min(random.u32(1..5));
    let lists: Vec<_> = (0..count).map(|_| [first(random), random.u32(3..7).max(4)]).collect();
    let sizes: Vec<_> = (0..count).map(|_| random.u64(1..8).pow(2) * GB / 10).collect();
    let dirs: Vec<_> = (0..count).map(|_| [random.u16(..3), random.u16(..3)]).collect();
    let mut used = [[0; 3]; 7];
    for ((list, dirs), size) in lists.iter().zip(&dirs).zip(&sizes) {
        list.iter().zip(dirs).for_each(|(&id, &dir)| used[id as usize][usize::from(dir)] += size);
    }
    let volume = used.as_flattened().iter().max().unwrap() * 100 / random.u64(80..=95);
    let cluster = cluster("aaabbb", &lists.iter().map(|list| &list[..]).collect::<Vec<_>>());
    with_dirs(
        sized(cluster, &sizes),
        &[volume; 3],
        &dirs.iter().map(|d| &d[..]).collect::<Vec<_>>(),
    )
}

pub fn growth(sizes_each_second: &[u64]) -> Growth {
    let mut growth = Growth::default();
    for (&size, second) in sizes_each_second.iter().zip(0..) {
        growth.observe(size, std::time::Duration::from_secs(second));
    }
    growth
}
