//! Runs that are killed, and clusters that change or fail under a run.

use super::*;
use crate::model::cluster::BrokerState;

/// Kills a run at each of its calls in turn, and then has `finish` end it.
fn killed_at_every_point(make: impl Fn() -> Site, options: &Options, finish: impl Fn(&mut Site)) {
    let options = Options { poll: Some(seconds(5)), ..options.clone() };
    for calls in 0.. {
        let mut site = make();
        let configs = site.kafka.configs.clone();
        let has_ended = site.apply_for(calls, &options);
        finish(&mut site);
        assert_eq!(site.kafka.configs, configs, "killed after {calls} calls:\n{}", site.said());
        if has_ended {
            return assert!(calls > 50, "{}", site.said());
        }
    }
}

#[test]
fn a_run_killed_anywhere_finishes_when_run_again() {
    let make = || Site::mixed().with_earlier_throttles();
    killed_at_every_point(make, &run(), |site| site.assert_ends_on(&run(), END));
}

#[test]
fn a_repair_killed_anywhere_finishes_when_run_again() {
    let end: [&[u32]; 4] = [&[3, 2], &[2, 3], &[5, 2], &[3, 4]];
    let make = || Site::repair().with_earlier_throttles();
    killed_at_every_point(make, &run(), |site| site.assert_ends_on(&run(), end));
}

#[test]
fn a_run_killed_anywhere_can_be_rolled_back() {
    let make = || Site::mixed().with_earlier_throttles();
    killed_at_every_point(make, &run(), |site| site.assert_ends_on(&rollback(), START));
}

#[test]
fn a_rollback_killed_anywhere_finishes_when_run_again() {
    let applied = || {
        let mut site = Site::mixed().with_earlier_throttles();
        site.assert_ends_on(&run(), END);
        site
    };
    killed_at_every_point(applied, &rollback(), |site| site.assert_ends_on(&rollback(), START));
}

#[test]
fn a_stale_plan_is_refused_before_anything_changes() {
    type Change = fn(&mut Cluster);
    let changes: [(Change, &str); 6] = [
        (|c| c.id = Some("other".into()), "This is cluster other"),
        (|c| c.partitions[1].replicas = ids(&[1, 2]), "t-1 is on [1,2]"),
        (|c| c.brokers[2].state = BrokerState::Fenced, "Broker 3 is down"),
        (|c| c.brokers[2].state = BrokerState::Cordoned, "Broker 3 is cordoned"),
        (|c| c.brokers[3].rack = Some("a".into()), r#"Broker 4 has rack "a""#),
        (|c| c.brokers[2].capacity_bytes = Some(2 * GB), "Broker 3 would go 300.0 MB over the 85%"),
    ];
    for (change, words) in changes {
        for dry_run in [false, true] {
            let mut site = Site::mixed();
            change(&mut site.kafka.cluster);
            site.assert_ends(&Options { dry_run, ..run() }, Ending::Failed, words);
            assert!(site.kafka.seen.writes == 0 && site.kafka.now < seconds(1));
            assert_eq!(site.kafka.records, Default::default());
        }
    }
}

#[test]
fn a_missing_right_is_found_before_anything_changes() {
    let mut site = Site::mixed();
    site.kafka.faults.denies_configs = true;
    site.assert_ends(&run(), Ending::Failed, "lacks the AlterConfigs right");
    assert_eq!(site.kafka.seen.writes, 0);
}

#[test]
fn nothing_starts_while_a_replica_is_out_of_sync() {
    let mut site = Site::mixed();
    site.kafka.cluster.partitions[2].isr = Some(ids(&[1]));
    site.kafka.meanwhile = Some(Box::new(|kafka| match kafka.now < seconds(1000) {
        true => assert_eq!(kafka.seen.writes, 0),
        false => kafka.cluster.partitions[2].isr = Some(ids(&[1, 2])),
    }));
    site.assert_ends_on(&run(), END);
    assert_eq!(site.said().matches("Under-replicated: t-2.").count(), 1, "{}", site.said());
}

#[test]
fn a_move_that_someone_cancels_is_not_started_again() {
    let mut site = Site::mixed();
    site.kafka.meanwhile = Some(Box::new(|kafka| (0..4).for_each(|index| kafka.cancel(index))));
    site.assert_ends(&run(), Ending::Failed, "cancelled or undid");
    assert_eq!(site.kafka.seen.moves_started, site.kafka.seen.most_moving);
    assert_eq!(site.kafka.configs, [].into());
}

#[test]
fn a_topic_that_a_restarting_broker_briefly_omits_does_not_end_the_run() {
    let mut site = Site::mixed();
    let mut omitted = None;
    site.kafka.meanwhile = Some(Box::new(move |kafka| {
        let is_hidden = (seconds(5)..seconds(9)).contains(&kafka.now);
        match omitted.take() {
            Some(partition) if !is_hidden => kafka.cluster.partitions.push(partition),
            None if is_hidden => omitted = kafka.cluster.partitions.pop(),
            unchanged => omitted = unchanged,
        }
        // A broker that comes and goes calls for a reading of the whole cluster.
        if is_hidden { kafka.stop_broker(5) } else { kafka.start_broker(5) }
    }));
    site.assert_ends_on(&at_most(1), END);
    assert!(site.said().contains("left u-0 out of its metadata"), "{}", site.said());
}

#[test]
fn a_topic_that_is_deleted_at_any_time_is_skipped() {
    for deleted_at in (0..40).step_by(3) {
        let mut site = Site::mixed();
        site.kafka.meanwhile = Some(Box::new(move |kafka| {
            if kafka.now >= seconds(deleted_at) && kafka.cluster.topics.len() == 2 {
                kafka.delete_last_topic();
            }
        }));
        site.assert_ends(
            &at_most(1),
            Ending::Done,
            "Finished, less 1 partition of deleted topics.",
        );
        assert_eq!(site.kafka.lists(), END[..3]);
        assert_eq!(site.said().matches("Skipping the partitions of deleted topics: u.").count(), 1);
        assert!(
            site.kafka.configs.is_empty() && site.kafka.records.0.is_empty(),
            "{}",
            site.said()
        );
    }
}

#[test]
fn a_new_topic_with_a_deleted_ones_name_is_left_alone() {
    let mut site = Site::mixed();
    let mut again = site.kafka.cluster.clone();
    again.partitions[3].replicas = ids(&[2, 1]);
    // Both happen between two readings.
    site.kafka.meanwhile = Some(Box::new(move |kafka| {
        if kafka.now > seconds(5) && kafka.cluster.partitions[3].replicas == ids(&[1, 2]) {
            kafka.delete_last_topic();
            kafka.cluster.topics.push(again.topics[1].clone());
            kafka.cluster.partitions.push(again.partitions[3].clone());
        }
    }));
    site.assert_ends(&at_most(1), Ending::Done, "Finished, less 1 partition");
    assert_eq!(site.kafka.lists()[3], [2, 1]);
}

#[test]
fn a_cluster_with_no_id_and_none_of_the_planned_topics_is_another_cluster() {
    let mut cluster = sized(cluster("aa", &[&[1]]), &[GB]);
    cluster.id = None;
    let mut site = Site::new(cluster, &Request::default(), &[&[2]]);
    site.kafka.cluster.topics[0].name = "other".into();
    site.assert_ends(&run(), Ending::Failed, "not in this input: t-0");
}

#[test]
fn no_copy_starts_to_a_disk_that_was_not_read() {
    for (back_at, ending, words) in
        [(200, Ending::Done, "Finished"), (9000, Ending::Failed, "Broker 3 did not report its log")]
    {
        let mut site = Site::mixed();
        site.kafka.faults.hides_disks = vec![BrokerId(3)];
        site.kafka.meanwhile = Some(Box::new(move |kafka| match kafka.now < seconds(back_at) {
            true => assert_eq!(kafka.seen.writes, 0),
            false => kafka.faults.hides_disks.clear(),
        }));
        site.assert_ends(&accepting(&RiskKind::ALL), ending, words);
    }
}

#[test]
fn copying_to_a_disk_of_unknown_size_is_a_risk() {
    let mut site = Site::mixed();
    site.kafka.faults.hides_capacity = true;
    for dry_run in [true, false] {
        let options = Options { dry_run, ..run() };
        site.assert_ends(&options, Ending::Failed, "give --accept-risk=unchecked-disk.");
    }
    assert_eq!(site.kafka.seen.writes, 0);
    site.assert_ends_on(&accepting(&[RiskKind::UncheckedDisk]), END);
}

#[test]
fn a_local_write_error_ends_the_run_at_once() {
    let mut site = Site::mixed();
    fs::create_dir(site.bundle.path().join("run/disks-before.json")).unwrap();
    site.assert_ends(&run(), Ending::Failed, "cannot write");
    assert_eq!(site.said().matches("cannot write").count(), 1, "{}", site.said());
    assert!(site.kafka.now < seconds(1));
}

#[test]
fn leaders_move_while_a_broker_in_their_lists_is_dead() {
    let mut dead = Kafka::new(sized(cluster("abc", &[&[1, 2, 3][..]; 2]), &[GB]));
    dead.stop_broker(2);
    let mut site = Site::new(dead.cluster, &Request::default(), &[&[3, 2, 1][..]; 2]);
    site.assert_ends(&run(), Ending::Done, "Finished");
    assert!(site.kafka.cluster.partitions.iter().all(|p| p.leader == Some(Some(BrokerId(3)))));
}

#[test]
fn a_move_without_progress_is_called_stalled_after_five_minutes() {
    let mut site = Site::mixed();
    site.kafka.faults.copies_stall = true;
    site.kafka.meanwhile =
        Some(Box::new(|kafka| kafka.faults.copies_stall = kafka.now < seconds(400)));
    site.assert_ends_on(&run(), END);
    let warnings = site.events.iter().filter(|(_, event)| event.to_string().contains("Stalled"));
    let (time, _) = warnings.exactly_one().ok().unwrap();
    assert!((seconds(300)..seconds(400)).contains(time), "{}", site.said());
}

#[test]
fn a_request_that_kafka_keeps_refusing_ends_the_run_with_the_throttles_restored() {
    let mut site = Site::mixed();
    site.kafka.faults.refuses_moves = true;
    site.assert_ends(&run(), Ending::Failed, "gave up after 4 tries: the broker answered Invalid");
    assert!(site.kafka.configs.is_empty() && !site.said().contains("may still"), "{}", site.said());
}

#[test]
fn a_short_outage_is_sat_out_and_a_long_one_ends_the_run() {
    for (length, ending, words) in
        [(200, Ending::Done, "Finished"), (900, Ending::Failed, "may still be running")]
    {
        let mut site = Site::mixed();
        site.kafka.meanwhile = Some(Box::new(move |kafka| {
            kafka.faults.unreachable_until =
                seconds(length * kafka.seen.moves_started.min(1) as u64);
        }));
        site.assert_ends(&run(), ending, words);
    }
}

#[test]
fn a_restarting_broker_is_waited_for_and_a_dead_one_makes_the_plan_stale() {
    for (back_at, ending, words) in
        [(200, Ending::Done, "Finished"), (9000, Ending::Failed, "Broker 4 is down")]
    {
        // Broker 4 takes no part in the first copy.
        let cluster = sized(cluster("aaaa", &[&[1], &[1]]), &[2 * GB, GB]);
        let mut site = Site::new(cluster, &Request::default(), &[&[2], &[4]]);
        site.kafka.meanwhile = Some(Box::new(move |kafka| match kafka.now < seconds(back_at) {
            true if kafka.seen.moves_started == 0 => {}
            true => kafka.stop_broker(4),
            false => kafka.start_broker(4),
        }));
        site.assert_ends(&at_most(1), ending, words);
        assert_eq!(site.kafka.configs, [].into());
    }
}
