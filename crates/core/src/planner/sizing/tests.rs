//! Counting must never rule out brokers on which some assignment does fit.

use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;

use super::{Limit, Question, Survive, Usage, candidates::SizeCandidates, demand::Demand};
use crate::{
    model::{
        cluster::{Broker, BrokerId, Cluster, Partition, Pool, Topic},
        dir_plan::DirPlan,
        goal::Goal,
        request::Request,
        units::Fraction,
    },
    objective::Objective,
};

/// Two topics on uneven racks, one of them in a pool, each partition spread as well as it can be.
fn random_cluster(random: &mut Rng) -> Cluster {
    let (brokers, racks) = (random.u32(2..9), random.u32(1..5));
    let broker =
        |id| Broker { rack: Some(random.u32(..racks).to_string()), ..Broker::new(BrokerId(id)) };
    let mut cluster = Cluster { brokers: (0..brokers).map(broker).collect(), ..Cluster::default() };
    for (topic, holders) in (0..).zip([brokers, random.u32(1..=brokers)]) {
        let ids = (0..holders).map(BrokerId).collect_vec();
        let pool = Arc::new(Pool { holders: ids.clone(), leaders: ids.clone() });
        cluster.topics.push(Topic {
            name: topic.to_string(),
            pool: Some(pool),
            ..Topic::default()
        });
        let rf = random.usize(1..=ids.len().min(4));
        for number in 0..random.u32(1..30) {
            let (mut free, mut partition) =
                (ids.clone(), Partition { topic, number, ..Partition::default() });
            random.shuffle(&mut free);
            for _ in 0..rf {
                let rack = |id: &BrokerId| &cluster.brokers[id.0 as usize].rack;
                let mates = |id: &BrokerId| {
                    partition.replicas.iter().filter(|own| rack(own) == rack(id)).count()
                };
                let next = free.remove(free.iter().position_min_by_key(mates).unwrap());
                partition.replicas.push(next);
            }
            let [size, writes, reads] = [(); 3].map(|()| Some(random.u64(1..4) * 12_000));
            (partition.size_bytes, partition.write_bytes_per_sec) = (size, writes);
            cluster.partitions.push(Partition { read_bytes_per_sec: reads, ..partition });
        }
    }
    cluster
}

#[test]
fn brokers_with_just_the_room_that_an_assignment_uses_are_not_ruled_out() {
    let mut ruled_out_with_less = 0;
    for seed in 0..1500 {
        let random = &mut Rng::with_seed(seed);
        let mut cluster = random_cluster(random);
        let survive = [Survive::None, Survive::Broker, Survive::Rack][random.usize(..3)];
        let asked = Question { growth: Fraction(0.0), survive };
        let request = Request::default().with(|spec| {
            spec.follower_fetch = random.bool();
            spec.max_disk_fill = Some(Fraction(1.0));
        });
        let (today, limit) = (cluster.assignment(), Limit::ALL[random.usize(..3)]);
        let rfs = today.iter().map(|list| list.len()).collect_vec();
        let objective = Objective::new(&cluster, &request, rfs.iter().copied());
        assert_eq!(objective.score(&cluster, &today)[Goal::Racks], 0);
        let units = cluster.brokers.iter().map(|_| random.u64(1..=1 + seed % 2)).collect_vec();
        let set_limits = |cluster: &mut Cluster, scale: u64| {
            for (broker, units) in cluster.brokers.iter_mut().zip(&units) {
                (broker.capacity_bytes, broker.network_bytes_per_sec) =
                    (Some(units * scale), Some(units * scale));
            }
        };
        set_limits(&mut cluster, 1);
        let used = Usage::all(
            &cluster,
            &request,
            &objective,
            (&today, &DirPlan::default()),
            &[limit],
            asked,
        )[0]
        .peak(asked)
        .share;
        let mut is_ruled_out = |scale: f64| {
            set_limits(&mut cluster, scale.ceil() as u64);
            let demand = Demand::new(&cluster, &objective, &rfs, asked);
            SizeCandidates::new(&cluster, &request, &demand, &[limit], &units, asked)
                .is_ruled_out(0)
        };
        assert!(!is_ruled_out(used), "seed {seed}");
        ruled_out_with_less += usize::from(is_ruled_out(used * 0.7));
    }
    assert!(ruled_out_with_less > 500, "{ruled_out_with_less}");
}
