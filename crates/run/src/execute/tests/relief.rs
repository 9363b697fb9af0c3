//! Runs that put relief first: leaders off a strained broker, and copies off a full disk.

use super::*;

const MB: u64 = 1_000_000;
const RELIEVED: [&[u32]; 4] = [&[4, 2, 3], &[4, 3, 2], &[2, 1, 3], &[1, 2, 5]];

/// Broker 1 leads everything, and has no network to spare for a copy.
fn strained() -> Site {
    let mut cluster = sized(cluster("abcac", &[&[1, 2, 3][..]; 4]), &[GB]);
    for (partition, writes) in cluster.partitions.iter_mut().zip([20, 20, 20, 1]) {
        partition.write_bytes_per_sec = Some(writes * MB);
        partition.read_bytes_per_sec = Some(2 * writes * MB);
    }
    let settings = Settings { bandwidth: Some(BytesPerSec(300 * MB)), ..Settings::default() };
    let site = Site::plan(cluster, &Request::default(), &lists(&RELIEVED), &settings, &[]).unwrap();
    assert_eq!(read_bundle(site.bundle.path()).plan.record.leader_batches, 1);
    site
}

#[test]
fn no_copy_starts_until_the_new_leaders_lead_wherever_the_run_is_killed() {
    for calls in (1..).step_by(3) {
        let mut site = strained();
        site.kafka.meanwhile = Some(Box::new(|kafka| {
            let mut busy = kafka.cluster.partitions[..2].iter();
            let is_copying = !kafka.moving().is_empty();
            assert!(!is_copying || busy.all(|p| p.leader != Some(Some(BrokerId(1)))));
        }));
        let has_ended = site.apply_for(calls, &run());
        site.assert_ends_on(&run(), RELIEVED);
        if has_ended {
            return assert!(calls > 20);
        }
    }
}

#[test]
fn the_leader_batch_can_be_run_alone_and_rolled_back() {
    let mut site = strained();
    site.assert_ends(&Options { stop_after_batch: Some(Some(1)), ..run() }, Ending::Stopped, "");
    assert_ne!(site.kafka.cluster.partitions[0].leader, Some(Some(BrokerId(1))));
    site.assert_ends_on(&rollback(), [&[1, 2, 3]; 4]);
}

#[test]
fn the_fullest_disk_is_relieved_before_larger_copies_start() {
    // Brokers 1, 2 and 3 are 50%, 88% and 96% full, and all send to broker 4.
    let mut cluster = sized(cluster("aaaa", &[&[1], &[2], &[3]]), &[5 * GB, 4400 * MB, 960 * MB]);
    for (broker, capacity) in cluster.brokers.iter_mut().zip([10, 5, 1, 100]) {
        broker.capacity_bytes = Some(capacity * GB);
    }
    let (request, after) = (Request::default(), lists(&[&[4][..]; 3]));
    let advice = Rollout::new(&cluster, &request, &after, &DirPlan::default(), &one_at_a_time())
        .unwrap()
        .advice;
    assert_eq!((advice.relief.full_disks, advice.duration_seconds), (Some(49), Some(99)));

    let mut site = Site::plan(cluster, &request, &after, &one_at_a_time(), &[]).unwrap();
    site.assert_ends(&run(), Ending::Done, "");
    let started = site.events.iter().filter_map(|(_, event)| match event {
        Event::MoveStarted(step) => Some(step.name.number),
        _ => None,
    });
    assert_eq!(started.collect_vec(), [2, 1, 0]);
}

#[test]
fn a_dry_run_shows_the_elections_before_the_copies() {
    let mut site = strained();
    site.assert_ends(&Options { dry_run: true, ..run() }, Ending::Done, "Dry run");
    let first = |test: fn(&Event) -> bool| site.events.iter().position(|(_, event)| test(event));
    let copy = first(
        |event| matches!(event, Event::WouldReassign(step) if step.to.contains(&BrokerId(4))),
    );
    let election = first(|event| matches!(event, Event::WouldElect(_)));
    assert!(election.unwrap() < copy.unwrap(), "{}", site.said());
}

#[test]
fn status_counts_on_the_elections_that_come_first() {
    use crate::rollout::{Overrides, Status};
    let mut site = strained();
    let seconds_left = |site: &Site| {
        let cluster = sized(site.kafka.cluster.clone(), &[GB]);
        Status::new(site.bundle.path(), cluster, true, Overrides::default()).unwrap().seconds_left
    };
    let before = seconds_left(&site).unwrap();
    site.assert_ends(&Options { stop_after_batch: Some(Some(1)), ..run() }, Ending::Stopped, "");
    assert_eq!(Some(before - 1), seconds_left(&site));
}
