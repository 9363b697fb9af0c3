//! Predicted times, change windows, and the pace of coordinators.

use super::*;
use crate::{
    execute::admin::Admin,
    rollout::{Overrides, Status},
};

const HOUR: u64 = 3600;

fn during(window: &str) -> Options {
    with(Limits { during: vec![window.parse().unwrap()], ..Limits::default() })
}

/// Each copy takes 40 minutes. The clock starts at midnight UTC on a Thursday.
fn long_copies(count: usize) -> Site {
    let cluster = sized(cluster("aa", &vec![&[1][..]; count]), &[240 * GB]);
    Site::new(cluster, &Request::default(), &vec![&[2][..]; count])
}

#[test]
fn plan_status_and_apply_predict_the_time_that_the_run_takes() {
    // The limit is the throttle, then live writes beside it, then the network.
    for (writes, bandwidth) in [(0, None), (5_000_000, None), (0, Some(20_000_000))] {
        let mut cluster = sized(cluster("aaa", &[&[1, 2][..]; 3]), &[20 * GB]);
        cluster.partitions.iter_mut().for_each(|p| p.write_bytes_per_sec = Some(writes));
        let after = lists(&[&[1, 3][..]; 3]);
        let bandwidth = bandwidth.map(BytesPerSec);
        let settings = Settings { bandwidth, batch_size: None, ..one_at_a_time() };
        let (request, dirs) = (Request::default(), DirPlan::default());
        let advice = Rollout::new(&cluster, &request, &after, &dirs, &settings).unwrap().advice;
        let mut site = Site::plan(cluster, &request, &after, &settings, &[]).unwrap();
        site.kafka.network_limit = bandwidth.map_or(f64::INFINITY, |rate| rate.0 as f64);
        let now = site.kafka.read_cluster().unwrap();
        let status = Status::new(site.bundle.path(), now, true, Overrides::default()).unwrap();

        let mut by_apply = None;
        let mut note = |event| match event {
            Event::Progress(totals) => by_apply = by_apply.or(totals.seconds_left),
            Event::Ended(outcome) => assert_eq!(outcome.result, Ending::Done, "{outcome:?}"),
            _ => {}
        };
        let bundle = read_bundle(site.bundle.path());
        apply(Some(&bundle), &accepting(&RiskKind::ALL), &mut site.kafka, &mut note);
        let taken = site.kafka.now.as_secs_f64();
        for predicted in [advice.duration_seconds, status.seconds_left, by_apply] {
            let ratio = predicted.unwrap() as f64 / taken;
            assert!((0.97..1.03).contains(&ratio), "{predicted:?} for {taken}");
        }
    }
}

#[test]
fn only_copies_that_end_in_time_are_started() {
    // They take 1,000 s, 100 s and 10 s, from one leader, by the throttle or by the network.
    for (is_networks, (until, started)) in
        [false, true].into_iter().cartesian_product([(5, 0), (60, 1), (200, 2), (1200, 3)])
    {
        let cluster = sized(cluster("aaaa", &[&[1], &[1], &[1]]), &[100 * GB, 10 * GB, GB]);
        let mut settings = one_at_a_time();
        if is_networks {
            (settings.bandwidth, settings.throttle) =
                (settings.throttle, Some(BytesPerSec(9 * RATE)));
        }
        let after = lists(&[&[2], &[2], &[3]]);
        let mut site = Site::plan(cluster, &Request::default(), &after, &settings, &[]).unwrap();
        site.kafka.network_limit = RATE as f64;
        let ending = if started == 3 { Ending::Done } else { Ending::Stopped };
        let options = Options { until: Some(seconds(until)), ..accepting(&RiskKind::ALL) };
        site.assert_ends(&options, ending, "");
        assert_eq!(site.kafka.seen.moves_started, started, "{}", site.said());
        assert!(site.kafka.now < seconds(until) && site.kafka.configs.is_empty());
    }
}

#[test]
fn a_time_that_has_passed_starts_nothing() {
    let mut site = Site::mixed();
    site.wait(seconds(120));
    site.assert_ends(&Options { until: Some(seconds(1)), ..run() }, Ending::Stopped, "it is past");
    assert_eq!(site.kafka.seen.writes, 0);
}

#[test]
fn between_change_windows_nothing_moves_and_no_throttle_is_set() {
    let mut site = long_copies(5);
    site.kafka.meanwhile = Some(Box::new(|kafka| {
        let (day, time) = (kafka.now.as_secs() / (24 * HOUR), kafka.now.as_secs() % (24 * HOUR));
        let is_open = day != 2 && day != 3 && (HOUR..5 * HOUR / 2).contains(&time);
        assert!(
            is_open || kafka.moving().is_empty() && kafka.configs.is_empty(),
            "{:?}",
            kafka.now
        );
    }));
    site.assert_ends(&during("Mon-Fri 01:00-02:30 UTC"), Ending::Done, "");
    assert_eq!(
        site.kafka.now.as_secs() / HOUR,
        4 * 24 + 1,
        "two on Thursday and Friday, then Monday"
    );
    assert_eq!(site.said().matches("Sleeping until").count(), 3, "{}", site.said());
}

#[test]
fn an_outage_between_windows_does_not_end_the_run() {
    let mut site = long_copies(1);
    site.kafka.meanwhile =
        Some(Box::new(|kafka| kafka.faults.unreachable_until = seconds(5 * HOUR)));
    site.assert_ends(&during("06:00-07:00 UTC"), Ending::Done, "");
}

#[test]
fn one_busy_night_does_not_end_the_run() {
    // The first rate makes the copy too long for the window, and the second does not fit the throttle.
    for rate in [60_000_000, 90_000_000] {
        let mut site = long_copies(1);
        site.kafka.meanwhile = Some(Box::new(move |kafka| {
            let is_busy = (seconds(HOUR)..seconds(HOUR + 600)).contains(&kafka.now);
            kafka.writes.insert(0, if is_busy { rate } else { 0 });
        }));
        site.assert_ends(&during("01:00-02:30 UTC"), Ending::Done, "");
    }
}

#[test]
fn a_copy_that_fits_no_window_is_named() {
    let mut site = long_copies(1);
    let cause = "t-0 needs 40 min, and the longest is 30 min";
    site.assert_ends(&during("00:00-00:30 UTC"), Ending::Failed, cause);
    assert_eq!(site.kafka.seen.writes, 0);
}

#[test]
fn coordinators_change_a_few_at_a_time() {
    // By a new order, by an election alone, and by dropping the leader.
    for (after, leader) in [([2, 1], 1), ([1, 2], 2), ([3, 2], 1)] {
        let mut cluster = sized(cluster("aaa", &[&[1, 2][..]; 23]), &[0]);
        cluster.topics[0].name = "__consumer_offsets".into();
        cluster.partitions.iter_mut().for_each(|p| p.leader = Some(Some(BrokerId(leader))));
        let after = lists(&[&after[..]; 23]);
        let mut site =
            Site::plan(cluster, &Request::default(), &after, &Settings::default(), &[]).unwrap();
        site.kafka.meanwhile = Some(Box::new(move |kafka| {
            let partitions = kafka.cluster.partitions.iter();
            let changed = partitions.filter(|p| p.leader != Some(Some(BrokerId(leader)))).count();
            assert!(
                changed as u64 <= 5 + kafka.now.as_secs() / 5 * 5,
                "{changed} at {:?}",
                kafka.now
            );
        }));
        site.assert_ends(&run(), Ending::Done, "");
        assert!((seconds(20)..seconds(30)).contains(&site.kafka.now), "{}", site.said());
        assert!(!site.said().contains("Waiting"), "{}", site.said());
    }
}

/// Its logs hold 40 GB, of which a new replica fetches 1 GB.
fn tiered(lists: &[&[u32]]) -> Cluster {
    let mut cluster = sized(cluster("aaa", lists), &[40 * GB]);
    cluster.topics[0].tiered = true;
    cluster.partitions.iter_mut().for_each(|partition| partition.unuploaded_bytes = Some(GB));
    cluster
}

#[test]
fn a_tiered_copy_takes_the_time_of_what_it_fetches() {
    let mut cluster = tiered(&[&[1][..]; 6]);
    cluster.partitions.iter_mut().for_each(|partition| partition.write_bytes_per_sec = Some(0));
    let settings = Settings { batch_size: None, batch_time: Some(30), ..one_at_a_time() };
    let (request, after) = (Request::default(), lists(&[&[2][..]; 6]));
    let rollout = Rollout::new(&cluster, &request, &after, &DirPlan::default(), &settings).unwrap();
    assert_eq!(rollout.batches.len(), 2);
}

#[test]
fn a_tiered_copy_takes_the_room_of_what_it_stores() {
    // Broker 2 has room for t-0 only once t-1 has left it.
    let mut cluster = tiered(&[&[1], &[2]]);
    cluster.brokers.iter_mut().for_each(|broker| broker.capacity_bytes = Some(60 * GB));
    let mut site = Site::new(cluster, &Request::default(), &[&[2], &[3]]);
    site.assert_ends(&run(), Ending::Done, "");
    assert_eq!(site.kafka.seen.most_moving, 1, "{}", site.said());
}
