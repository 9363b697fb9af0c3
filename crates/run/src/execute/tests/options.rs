//! What each option of `apply` does.

use super::*;

#[test]
fn risks_must_be_accepted() {
    let kinds = [RiskKind::RackLoss, RiskKind::ReplicationFactorChange];
    let risks =
        [kinds[0].with_message("Few racks.".into()), kinds[1].with_message("Lower RF.".into())];
    let mut site =
        Site::plan(two_topics(), &Request::default(), &lists(&END), &one_at_a_time(), &risks)
            .unwrap();
    let flag = "To run it anyway, give --accept-risk=rack-loss,replication-factor-change.";
    site.assert_ends(&run(), Ending::Failed, &format!("risks. Few racks. Lower RF. {flag}"));
    site.assert_ends(&accepting(&kinds[..1]), Ending::Failed, &format!("risks. Lower RF. {flag}"));
    assert!(site.kafka.seen.writes == 0 && site.kafka.records.0.is_empty());
    site.assert_ends_on(&accepting(&kinds), END);
}

#[test]
fn a_dry_run_shows_what_the_real_one_sends_and_changes_nothing() {
    for (options, end) in [(run(), END), (rollback(), START)] {
        let mut site = Site::mixed();
        if options.action == Action::Rollback {
            site.apply(&run());
            site.events.clear();
        }
        let writes = site.kafka.seen.writes;
        site.assert_ends(
            &Options { dry_run: true, ..options.clone() },
            Ending::Done,
            "nothing was changed",
        );
        assert!(site.kafka.seen.writes == writes && site.kafka.records.0.is_empty());
        site.assert_ends_on(&options, end);
        let steps = |prefix| {
            let lines = site.events.iter().map(|(_, event)| event.to_string());
            lines
                .filter_map(|line| Some(line.strip_prefix(prefix)?.to_owned()))
                .sorted()
                .collect_vec()
        };
        assert!(steps("Moving ").len() == 5 && steps("Would set ").len() >= 6, "{}", site.said());
        assert_eq!(steps("Would reassign "), steps("Moving "));
        assert!(steps("Elected ").iter().all(|election| steps("Would elect ").contains(election)));
    }
}

#[test]
fn a_run_stops_after_the_batch_asked_for() {
    let mut site = Site::mixed();
    let batches = PlanFiles::read(site.bundle.path()).unwrap().batches;
    for (batch, done) in [(None, 1), (Some(1), 1), (Some(2), 2)] {
        let options = Options { stop_after_batch: Some(batch), ..run() };
        site.assert_ends(&options, Ending::Stopped, &format!("Stopped with {done} of"));
        assert_eq!(
            site.kafka.seen.moves_started,
            batches[..done].iter().map(Vec::len).sum::<usize>()
        );
        assert_eq!(site.kafka.configs, [].into());
    }
}

#[test]
fn a_run_that_is_asked_to_stop_lets_its_move_end_and_leaves_nothing() {
    let (mut site, options) = (Site::mixed(), at_most(1));
    let bundle = Bundle {
        plan: PlanFiles::read(site.bundle.path()).unwrap(),
        path: site.bundle.path().into(),
    };
    let outcome = apply(Some(&bundle), &options, &mut site.kafka, &mut |event| {
        options
            .stop
            .fetch_or(matches!(event, Event::MoveStarted(_)), std::sync::atomic::Ordering::Relaxed);
    });
    assert!(
        outcome.result == Ending::Stopped && outcome.message.contains("as asked"),
        "{outcome:?}"
    );
    assert_eq!(site.kafka.seen.moves_started, 1);
    assert!(site.kafka.configs.is_empty() && site.kafka.records.0.is_empty());
    site.assert_ends_on(&run(), END);
}

#[test]
fn max_partitions_caps_the_moves_and_every_request() {
    let cluster = sized(cluster("aaaa", &[&[1, 2][..]; 40]), &[1000]);
    let after = [vec![ids(&[3, 2]); 10], vec![ids(&[1, 4]); 10], vec![ids(&[2, 1]); 20]].concat();
    for (max_partitions, most) in [(Some(3), 3..=3), (None, 10..=40)] {
        let mut site =
            Site::plan(cluster.clone(), &Request::default(), &after, &Settings::default(), &[])
                .unwrap();
        site.assert_ends(&max_partitions.map_or(run(), at_most), Ending::Done, "");
        let seen = &site.kafka.seen;
        assert!(most.contains(&seen.most_moving) && most.contains(&seen.largest_request));
    }
}

#[test]
fn a_broker_takes_its_batch_size_at_once_and_more_if_the_partitions_are_tiny() {
    for (batch_size, size, most_moving) in [(None, GB, 10), (None, 0, 60), (Some(2), 0, 2)] {
        let cluster = sized(cluster("aaa", &[&[1, 2][..]; 60]), &[size]);
        let (after, settings) =
            (vec![ids(&[1, 3]); 60], Settings { batch_size, ..Settings::default() });
        let mut site = Site::plan(cluster, &Request::default(), &after, &settings, &[]).unwrap();
        site.assert_ends(&run(), Ending::Done, "");
        assert_eq!(site.kafka.seen.most_moving, most_moving);
    }
}

#[test]
fn a_leader_is_elected_as_soon_as_its_partition_is_in_place() {
    let cluster = sized(cluster("aaaaaa", &[&[1, 2], &[4, 5]]), &[GB, 100 * GB]);
    let mut site = Site::new(cluster, &Request::default(), &[&[3, 1], &[4, 6]]);
    site.assert_ends(&run(), Ending::Done, "");
    let (time, _) =
        site.events.iter().find(|(_, event)| matches!(event, Event::Elected(_))).unwrap();
    assert!(*time < seconds(20) && site.kafka.now > seconds(1000), "{}", site.said());
}

#[test]
fn the_automatic_throttle_rises_to_the_ceiling_and_falls_to_the_floor() {
    // Writes set a floor of 20 MB/s, and the network a ceiling of 190 MB/s.
    let mut cluster = sized(cluster("aaaa", &[&[1, 2], &[3, 4]]), &[300 * GB]);
    cluster.partitions[0].write_bytes_per_sec = Some(10_000_000);
    cluster.partitions[1].write_bytes_per_sec = Some(0);
    let settings = Settings { bandwidth: Some(BytesPerSec(262_500_000)), ..Settings::default() };
    let mut site =
        Site::plan(cluster, &Request::default(), &lists(&[&[1, 3], &[3, 4]]), &settings, &[])
            .unwrap();
    site.kafka.meanwhile = Some(Box::new(|kafka| {
        let lags = (seconds(400)..seconds(600)).contains(&kafka.now);
        kafka.cluster.partitions[1].isr = Some(ids(if lags { &[3] } else { &[3, 4] }));
    }));
    site.assert_ends(&throttled(Throttle::Auto), Ending::Done, "");
    let rate_at = |time| {
        let mut earlier = site.events.iter().rev().filter(|(at, _)| *at <= seconds(time));
        earlier.find_map(|(_, event)| match event {
            Event::Throttle { bytes_per_sec } => Some(bytes_per_sec.0 / 1_000_000),
            _ => None,
        })
    };
    assert_eq!([5, 399, 599, 1200].map(rate_at), [95, 190, 25, 190].map(Some), "{}", site.said());
}
