//! `--abort` and `--rollback`.

use super::*;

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
    let request = Request::default().with(|spec| spec.remove_broker = ids(&[1, 2]).to_vec());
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
fn an_abort_does_not_take_a_partition_below_its_min_isr() {
    for (min_isr, isr, is_cancelled) in [
        (Some(2), &[1, 4][..], false),
        (None, &[1, 2, 4], false),
        (Some(1), &[1, 4], true),
        (Some(2), &[1, 2, 4], true),
        // The cancel takes nothing from the ISR.
        (Some(2), &[1], true),
    ] {
        let mut cluster = sized(cluster("abcc", &[&[1, 2, 3]]), &[GB]);
        cluster.topics[0].min_isr = min_isr;
        let mut site = Site::new(cluster, &Request::default(), &[&[1, 2, 4]]);
        site.begin_and_die();
        site.kafka.cluster.partitions[0].isr = Some(ids(isr));
        let ending = if is_cancelled { Ending::Done } else { Ending::Incomplete };
        site.assert_ends(&abort(), ending, "");
        assert_eq!(site.kafka.moving().is_empty(), is_cancelled);
        assert_eq!(site.kafka.configs.is_empty(), is_cancelled);
    }
}

#[test]
fn an_abort_restores_an_order_that_names_a_dead_broker_if_kafka_takes_it() {
    for (refuses, list) in [(false, [1, 2, 5]), (true, [2, 5, 1])] {
        let cluster = sized(cluster("aaaaa", &[&[1, 2, 5]]), &[GB]);
        let mut site = Site::new(cluster, &Request::default(), &[&[3, 2, 5]]);
        site.begin_and_die();
        site.kafka.stop_broker(5);
        site.kafka.faults.refuses_dead_brokers = refuses;
        let outcome = site.apply(&abort());
        assert_eq!(site.kafka.lists(), [list]);
        assert_eq!(outcome.result, Ending::Incomplete);
        assert_eq!(outcome.message.contains("is not restored"), refuses);
        assert!(
            outcome.message.contains("Broker 5 went down")
                && !outcome.message.contains("may still")
        );
    }
}

#[test]
fn a_rollback_waits_for_a_broker_that_is_starting() {
    let cluster = sized(cluster("aa", &[&[1]]), &[GB]);
    let request = Request::default().with(|spec| spec.remove_broker = ids(&[1]).to_vec());
    let mut site = Site::new(cluster, &request, &[&[2]]);
    site.apply(&run());
    site.kafka.stop_broker(1);
    let back_at = site.kafka.now + seconds(15);
    site.kafka.meanwhile = Some(Box::new(move |kafka| {
        if kafka.now > back_at {
            kafka.start_broker(1);
        }
    }));
    site.assert_ends(&rollback(), Ending::Done, "Rolled back.");
    assert_eq!(site.kafka.lists(), [[1]]);
}

#[test]
fn a_rollback_that_is_refused_does_not_bar_the_way_forward() {
    let mut site = Site::mixed();
    site.assert_ends(&Options { stop_after_batch: Some(None), ..run() }, Ending::Stopped, "");
    let too_fast = throttled(Throttle::Fixed(BytesPerSec(9 * RATE)));
    site.assert_ends(&Options { action: Action::Rollback, ..too_fast }, Ending::Failed, "risks");
    site.assert_ends_on(&run(), END);
}
