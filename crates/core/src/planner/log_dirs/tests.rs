//! Seeded properties. Every plan and its batches also pass through the verifier.

use itertools::Itertools;

use super::balancing::{Disk, shifts};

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
