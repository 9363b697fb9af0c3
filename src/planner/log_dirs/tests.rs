//! Seeded properties. Every plan and its batches also pass through the verifier.

use itertools::Itertools;

use super::balancing::{Disk, shifts};
use crate::{
    model::{
        cluster::{BrokerId, ReplicaDir},
        request::{BrokerDir, RequestSpec},
    },
    planner::{self, Control},
    rollout::{NoSafeOrder, Rollout, Settings, fixtures::random_disks},
    verify::Rejected,
};

/// Disks of 100 with a band of 10 round their mean.
fn disks(replicas: &[Vec<u64>]) -> Vec<Disk> {
    let mean = replicas.iter().flatten().sum::<u64>() / replicas.len() as u64;
    let mut partitions = 0..;
    let disk = |sizes: &Vec<u64>| Disk {
        used: sizes.iter().sum(),
        band: (mean.saturating_sub(10), mean + 10),
        limit: 100,
        movable: sizes.iter().copied().zip(&mut partitions).collect(),
        ..Disk::default()
    };
    replicas.iter().map(disk).collect()
}

fn moved(replicas: &[Vec<u64>]) -> Vec<u64> {
    shifts(&disks(replicas), u64::MAX).iter().map(|shift| shift.size).collect()
}

#[test]
fn the_replica_that_fits_the_gap_moves() {
    assert_eq!(moved(&[vec![45, 22, 13], vec![50], vec![20]]), [22]);
    assert_eq!(moved(&[vec![55], vec![45]]), [0; 0]);
}

#[test]
fn a_small_move_is_taken_back_once_a_large_one_does_the_job_alone() {
    assert_eq!(moved(&[vec![2, 35, 43], vec![20]]), [35]);
}

#[test]
fn a_large_replica_moves_only_where_small_ones_cannot_do_the_job() {
    let with_small = |large: &[u64], small: usize| [large, &vec![1; small]].concat();
    let beside = |first: Vec<u64>| moved(&[first, with_small(&[], 50), with_small(&[], 50)]);
    assert_eq!(beside(with_small(&[22; 3], 14)), [1; 10]);
    // The large one takes its new disk 6 above the band, and small ones make way.
    let moves = beside(with_small(&[26; 3], 2));
    assert_eq!(moves.into_iter().sorted().collect_vec(), [1, 1, 1, 1, 1, 1, 26]);
}

/// The fewest bytes that bring every disk into its band, by trying every placement.
fn least_bytes(disks: &[Disk]) -> Option<u64> {
    let replicas =
        disks.iter().enumerate().flat_map(|(home, d)| d.movable.iter().map(move |r| (home, r.0)));
    let replicas = replicas.collect_vec();
    let placements = replicas.iter().map(|_| 0..disks.len()).multi_cartesian_product();
    let costs = placements.filter_map(|places| {
        let (mut used, mut cost) = (vec![0; disks.len()], 0);
        for (&(home, size), place) in replicas.iter().zip(places) {
            used[place] += size;
            cost += if place == home { 0 } else { size };
        }
        disks
            .iter()
            .zip(used)
            .all(|(disk, used)| (disk.band.0..=disk.band.1).contains(&used))
            .then_some(cost)
    });
    costs.min()
}

#[test]
fn balancing_comes_close_to_the_fewest_bytes() {
    let (mut possible, mut reached, mut bytes, mut least) = (0, 0, 0, 0);
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let replicas = [4, 2, 1].map(|count| (0..count).map(|_| random.u64(1..25)).collect_vec());
        let mut disks = disks(&replicas);
        let Some(best) = least_bytes(&disks) else { continue };
        let shifts = shifts(&disks, u64::MAX);
        for shift in &shifts {
            disks[shift.from].used -= shift.size;
            disks[shift.to].used += shift.size;
        }
        possible += 1;
        if disks.iter().all(|disk| (disk.band.0..=disk.band.1).contains(&disk.used)) {
            reached += 1;
            bytes += shifts.iter().map(|shift| shift.size).sum::<u64>();
            least += best;
        }
    }
    println!("{reached} of {possible} reached, with {bytes} bytes against {least}");
    assert!(possible > 100 && reached * 100 >= possible * 97 && bytes * 100 <= least * 110);
}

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
