//! Fair shares, against examples and against an oracle that knows nothing of water levels.

use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;

use super::Objective;
use crate::model::{
    cluster::{Broker, BrokerId, Cluster, Partition, Pool, Topic},
    goal::Goal,
    request::Request,
    resource::Resource,
};

/// Brokers are numbered from 0. Each partition, given as its RF and size, is a topic of its own.
fn cluster(racks: &[u32], partitions: &[(u32, u64)]) -> Cluster {
    let broker = |(id, rack): (u32, &u32)| Broker {
        rack: Some(rack.to_string()),
        ..Broker::new(BrokerId(id))
    };
    let partition = |(topic, &(rf, size)): (u32, &(u32, u64))| Partition {
        topic,
        replicas: (0..rf).map(BrokerId).collect(),
        size_bytes: Some(size),
        ..Partition::default()
    };
    Cluster {
        brokers: (0..).zip(racks).map(broker).collect(),
        topics: vec![Topic::default(); partitions.len()],
        partitions: (0..).zip(partitions).map(partition).collect(),
        ..Cluster::default()
    }
}

fn objective(cluster: &Cluster, request: &Request) -> Objective {
    Objective::new(cluster, request, cluster.partitions.iter().map(|p| p.replicas.len()))
}

fn disk_shares(cluster: &Cluster) -> Vec<i64> {
    let objective = objective(cluster, &Request::default());
    objective.shares(Goal::DISK).unwrap().fair.iter().map(|share| share.round() as i64).collect()
}

#[test]
fn a_small_rack_carries_more_for_each_broker() {
    assert_eq!(disk_shares(&cluster(&[0, 0, 0, 1], &[(2, 90)])), [30, 30, 30, 90]);
}

#[test]
fn partitions_with_a_choice_fill_the_emptier_rack() {
    assert_eq!(disk_shares(&cluster(&[0, 0, 0, 1], &[(1, 180), (2, 90)])), [90; 4]);
}

#[test]
fn disk_shares_follow_capacity_unless_weights_are_given() {
    let mut cluster = cluster(&[0, 0], &[(1, 120)]);
    cluster.brokers[0].capacity_bytes = Some(1000);
    assert_eq!(disk_shares(&cluster), [60, 60], "one capacity is unknown");
    cluster.brokers[1].capacity_bytes = Some(3000);
    assert_eq!(disk_shares(&cluster), [30, 90]);
    cluster.brokers[0].weight = 2.0;
    assert_eq!(disk_shares(&cluster), [80, 40]);
}

#[test]
fn each_replica_counts_at_its_own_size() {
    let mut cluster = cluster(&[0, 1, 1], &[(2, 800)]);
    cluster.partitions[0].replica_bytes = Some([200, 800].into());
    let objective = objective(&cluster, &Request::default());
    let disk = objective.resource(Resource::DISK).unwrap();
    assert_eq!([0, 1, 2].map(|broker| disk.on(0, broker, false)), [200, 800, 200]);
    assert_eq!(disk_shares(&cluster), [500, 250, 250]);
}

/// Every set of the topic's pool that has the fewest pairs in one rack.
fn best_sets(cluster: &Cluster, partition: &Partition) -> Vec<Vec<usize>> {
    let pool = cluster.topic_of(partition).pool.as_ref();
    let brokers = (0..cluster.brokers.len())
        .filter(|&b| pool.is_none_or(|pool| pool.holders.contains(&BrokerId(b as u32))));
    let pairs = |set: &Vec<usize>| {
        set.iter()
            .map(|&b| &cluster.brokers[b].rack)
            .counts()
            .values()
            .map(|n| n * n)
            .sum::<usize>()
    };
    brokers.combinations(partition.replicas.len()).min_set_by_key(pairs)
}

/// Splits each partition over its best sets, and shifts load from its fullest set to its emptiest
/// until no shift lowers the sum of `load² / weight`.
fn oracle(cluster: &Cluster) -> Vec<f64> {
    let weight = |broker: usize| cluster.brokers[broker].weight;
    let mut loads = vec![0.0; cluster.brokers.len()];
    let mut splits = Vec::new();
    for partition in &cluster.partitions {
        let sets = best_sets(cluster, partition);
        let mut parts = vec![0.0; sets.len()];
        parts[0] = partition.size_bytes.unwrap() as f64;
        sets[0].iter().for_each(|&broker| loads[broker] += parts[0]);
        splits.push((sets, parts));
    }
    for _ in 0..500 {
        for (sets, parts) in &mut splits {
            let level = |set: usize| sets[set].iter().map(|&b| loads[b] / weight(b)).sum::<f64>();
            let by_level = |a: &usize, b: &usize| level(*a).total_cmp(&level(*b));
            let from = (0..sets.len()).filter(|&set| parts[set] > 0.0).max_by(by_level).unwrap();
            let to = (0..sets.len()).min_by(by_level).unwrap();
            let apart = (0..loads.len()).filter(|b| sets[from].contains(b) != sets[to].contains(b));
            let curvature: f64 = apart.map(|broker| 1.0 / weight(broker)).sum();
            let shift = ((level(from) - level(to)) / curvature.max(1e-9)).min(parts[from]);
            for (set, shift) in [(from, -shift), (to, shift)] {
                parts[set] += shift;
                sets[set].iter().for_each(|&broker| loads[broker] += shift);
            }
        }
    }
    loads
}

#[test]
fn fair_shares_equal_the_oracles_with_uneven_racks_weights_and_overlapping_pools() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let brokers = random.u32(2..8);
        let racks = (0..brokers).map(|_| random.u32(..3)).collect_vec();
        let partitions = (0..random.usize(1..6))
            .map(|_| (random.u32(1..=brokers.min(4)), random.u64(1000..100_000)))
            .collect_vec();
        let mut cluster = cluster(&racks, &partitions);
        for broker in &mut cluster.brokers {
            broker.weight = [1.0, 1.0, 0.5, 3.0][random.usize(..4)];
        }
        for (topic, &(rf, _)) in cluster.topics.iter_mut().zip(&partitions) {
            let size = random.u32(rf..=brokers) as usize;
            let holders = random.choose_multiple((0..brokers).map(BrokerId), size);
            topic.pool =
                random.bool().then(|| Arc::new(Pool { leaders: holders.clone(), holders }));
        }
        for (share, expected) in disk_shares(&cluster).into_iter().zip(oracle(&cluster)) {
            assert!((share as f64 - expected).abs() < 2.0, "seed {seed}: {share} for {expected}");
        }
    }
}
