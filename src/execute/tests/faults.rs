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
fn an_abort_killed_anywhere_restores_the_order() {
    for calls in 0.. {
        let mut site = Site::mixed();
        site.begin_and_die();
        let has_ended = site.apply_for(calls, &abort());
        site.assert_ends_on(&abort(), START);
        assert_eq!(site.kafka.configs, [].into());
        if has_ended {
            return assert!(calls > 10);
        }
    }
}

#[test]
fn a_move_whose_old_replicas_all_lag_is_not_cancelled() {
    let mut site = Site::mixed();
    site.begin_and_die();
    let at_risk = site.kafka.moving()[0];
    let partition = &mut site.kafka.cluster.partitions[at_risk];
    partition.isr = Some(partition.moving.as_ref().unwrap().adding.clone());
    for options in [abort(), rollback()] {
        site.assert_ends(&options, Ending::Incomplete, "a cancel could lose records");
        assert_eq!(site.kafka.moving(), [at_risk]);
        assert!(!site.kafka.configs.is_empty());
    }
}

#[test]
fn a_rollback_says_so_when_every_old_list_names_a_dead_broker() {
    let mut site = Site::repair();
    site.apply(&run());
    let repaired = site.kafka.lists();
    site.assert_ends(
        &rollback(),
        Ending::Incomplete,
        "Nothing could be rolled back. Each of t-0, t-1",
    );
    assert_eq!(site.kafka.lists(), repaired);
}

#[test]
fn a_rollback_names_the_lists_that_it_leaves_out() {
    let cluster = sized(cluster("aaaa", &[&[1], &[2]]), &[GB]);
    let request = Request { remove_broker: ids(&[1, 2]).to_vec(), ..Request::default() };
    let mut site = Site::new(cluster, &request, &[&[3], &[4]]);
    site.apply(&run());
    site.kafka.stop_broker(1);
    site.assert_ends(&rollback(), Ending::Incomplete, "Rolled back, except t-0:");
    assert_eq!(site.kafka.lists(), [[3], [2]]);
}

#[test]
fn a_rollback_does_not_overwrite_someone_elses_change() {
    let mut site = Site::mixed();
    site.apply(&run());
    site.kafka.cluster.partitions[1].replicas = ids(&[2, 5]);
    site.assert_ends(&rollback(), Ending::Failed, "something else changed t-1");
}

#[test]
fn a_rollback_that_no_disk_has_room_for_changes_nothing() {
    let mut site = Site::mixed();
    site.apply(&run());
    site.kafka.cluster.brokers[0].capacity_bytes = Some(3 * GB);
    site.assert_ends(&rollback(), Ending::Failed, "Broker 1 would go");
    site.assert_ends_on(&run(), END);
}

#[test]
fn a_stale_plan_is_refused_before_anything_changes() {
    type Change = fn(&mut Cluster);
    let changes: [(Change, &str); 7] = [
        (|c| c.id = Some("other".into()), "This is cluster other"),
        (|c| c.partitions[1].replicas = ids(&[1, 2]), "t-1 is on [1,2]"),
        (|c| _ = c.partitions.pop(), "not in this input: u-0"),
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
        let is_hidden = (seconds(1)..seconds(4)).contains(&kafka.now);
        match omitted.take() {
            Some(partition) if !is_hidden => kafka.cluster.partitions.push(partition),
            None if is_hidden => omitted = kafka.cluster.partitions.pop(),
            unchanged => omitted = unchanged,
        }
        // A broker that comes and goes calls for a reading of the whole cluster.
        if is_hidden { kafka.stop_broker(5) } else { kafka.start_broker(5) }
    }));
    site.assert_ends_on(&Options { max_partitions: Some(1), ..run() }, END);
    assert!(site.said().contains("not in this input: u-0"), "{}", site.said());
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
    assert!(site.kafka.configs.is_empty() && !is_unfinished(site.bundle.path()));
}

#[test]
fn a_short_outage_is_sat_out_and_a_long_one_ends_the_run() {
    for (length, ending, words) in
        [(200, Ending::Done, "Finished"), (900, Ending::Failed, "may still be set")]
    {
        let mut site = Site::mixed();
        site.kafka.meanwhile =
            Some(Box::new(move |kafka| kafka.faults.unreachable_until = seconds(length)));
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
            true => kafka.stop_broker(4),
            false => kafka.start_broker(4),
        }));
        site.assert_ends(&Options { max_partitions: Some(1), ..run() }, ending, words);
        assert_eq!(site.kafka.configs, [].into());
    }
}

#[test]
fn a_broker_that_dies_throttled_is_put_right_once_it_is_back() {
    let mut site = Site::mixed();
    site.begin_and_die();
    site.kafka.stop_broker(3);
    site.assert_ends(&abort(), Ending::Failed, "Broker 3 went down with this plan's throttle set");
    assert_eq!(site.kafka.configs.keys().collect_vec(), [&Entity::Broker(BrokerId(3))]);
    site.kafka.start_broker(3);
    site.assert_ends_on(&abort(), START);
    assert_eq!(site.kafka.configs, [].into());
}

#[test]
fn lists_that_an_operator_deletes_are_set_again_within_seconds() {
    let mut site = Site::mixed();
    site.kafka.faults.loses_throttles = true;
    let mut deleted_at = None;
    site.kafka.meanwhile = Some(Box::new(move |kafka| match deleted_at {
        None => {
            kafka.configs.retain(|entity, _| entity.broker().is_some());
            deleted_at = Some(kafka.now);
        }
        Some(at) => kafka.faults.loses_throttles = kafka.now - at < seconds(3),
    }));
    site.assert_ends_on(&run(), END);
    assert!(site.said().contains("Strimzi"), "{}", site.said());
}

#[test]
fn an_item_that_someone_adds_to_a_list_during_the_run_stays() {
    let (mut site, topic) = (Site::mixed(), Entity::Topic("t".into()));
    let (listed, mut is_added) = (topic.clone(), false);
    site.kafka.meanwhile = Some(Box::new(move |kafka| {
        if let Some(values) = kafka.configs.get_mut(&listed).filter(|_| !is_added) {
            *values.get_mut(LISTS[0]).unwrap() += ",7:5";
            is_added = true;
        }
    }));
    site.assert_ends_on(&run(), END);
    assert_eq!(site.kafka.configs, [(topic, [(LISTS[0].into(), "7:5".into())].into())].into());
}
