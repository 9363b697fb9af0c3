//! Plans for log directories, from the request to the batches.

use crate::{
    model::fixtures::random_disks,
    model::{
        cluster::{BrokerId, ReplicaDir},
        request::{BrokerDir, RequestSpec},
    },
    planner::{self, Control},
    rollout::{NoSafeOrder, Rollout, Settings},
    verify::Rejected,
};

#[test]
fn random_requests_on_tight_disks_are_planned_or_refused_and_never_rejected() {
    let (mut planned, mut moves, mut evictions) = (0, 0, 0);
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut cluster = random_disks(&mut random);
        if random.u8(..4) == 0 {
            cluster.brokers[1].log_dirs.as_mut().unwrap()[0].failed = true;
            for partition in &mut cluster.partitions {
                let places = partition.log_dirs.iter_mut().zip(&partition.replicas);
                places
                    .filter(|(dir, id)| **dir == ReplicaDir::In(0) && id.0 == 2)
                    .for_each(|(dir, _)| *dir = ReplicaDir::Lost(0));
            }
        } else if random.u8(..4) == 0 {
            cluster.brokers[0].log_dirs.as_mut().unwrap()[1].same_volume_as = Some("/d0".into());
            cluster.brokers[2].log_dirs.as_mut().unwrap()[1].cordoned = true;
        }
        for partition in cluster.partitions.iter_mut().filter(|_| seed % 2 == 1) {
            partition.write_bytes_per_sec = Some(u64::from(partition.number % 4) * 1_000_000);
        }
        let mut maybe = |odds: u8| random.u8(..odds) == 0;
        let removed = [1, 2].into_iter().filter(|_| maybe(3));
        let spec = RequestSpec {
            remove_log_dir: removed
                .map(|id| BrokerDir { broker: BrokerId(id), path: "/d0".into() })
                .collect(),
            remove_broker: maybe(4).then_some(BrokerId(4)).into_iter().collect(),
            balance_log_dirs: maybe(2),
            repair: maybe(3),
            rebalance: maybe(3),
            ..RequestSpec::default()
        };
        let (cluster, request) = spec.resolve(cluster).unwrap();
        let plan = match planner::make(&cluster, &request, &Control::default()) {
            Ok(plan) => plan,
            Err(error) => {
                assert!(!error.is::<Rejected>(), "seed {seed}: {error}");
                continue;
            }
        };
        match Rollout::new(&cluster, &request, &plan.after, &plan.dirs, &Settings::default()) {
            Ok(_) => planned += 1,
            Err(error) => assert!(
                error.is::<NoSafeOrder>() && !plan.changes.is_empty(),
                "seed {seed}: {error}"
            ),
        }
        moves += plan.dirs.moves.len();
        evictions += plan
            .changes
            .iter()
            .filter(|change| change.reason == crate::plan::Reason::RemoveLogDir)
            .count();
    }
    println!("{planned} planned, {moves} moves, {evictions} evictions");
    assert!(planned > 50 && moves > 100 && evictions > 5);
}
