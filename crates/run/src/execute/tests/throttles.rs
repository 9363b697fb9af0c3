//! The operator's own limits, live writes, and throttles that are left over.

use super::*;
use crate::execute::throttles::leftovers::State;

const MB: u64 = 1_000_000;

/// One copy of 1 GB from broker 1 to broker 3, planned with no rates and no throttle.
fn one_copy() -> Site {
    let cluster = sized(cluster("aaaa", &[&[1, 2], &[1, 4]]), &[GB]);
    let after = lists(&[&[1, 3], &[1, 4]]);
    Site::plan(cluster, &Request::default(), &after, &Settings::default(), &[]).unwrap()
}

#[test]
fn a_rate_in_force_is_the_ceiling_unless_the_user_gives_one() {
    let given = throttled(Throttle::Fixed(BytesPerSec(50 * MB)));
    for (options, expected) in [(run(), 100), (throttled(Throttle::Auto), 100), (given, 20)] {
        for is_default in [false, true] {
            let mut site = one_copy();
            match is_default {
                true => _ = site.kafka.default_rates.insert(RATES[1].into(), "10000000".into()),
                false => site.set(broker(1), RATES[0], "10000000"),
            }
            let configs = site.kafka.configs.clone();
            site.assert_ends(&options, Ending::Done, "");
            let taken = site.kafka.now.as_secs();
            assert!((expected..expected + 10).contains(&taken), "{}", site.said());
            assert_eq!(site.said().contains("Keeping to the"), expected == 100, "{}", site.said());
            assert_eq!(site.kafka.configs, configs);
        }
    }
}

#[test]
fn a_rate_that_the_operator_sets_during_a_run_is_kept() {
    let mut site = one_copy();
    let mut is_set = false;
    site.kafka.meanwhile = Some(Box::new(move |kafka| {
        if !kafka.moving().is_empty() && !std::mem::replace(&mut is_set, true) {
            kafka.configs.get_mut(&broker(3)).unwrap().insert(RATES[1].into(), "10000000".into());
        }
    }));
    site.assert_ends(&run(), Ending::Done, "");
    assert!(site.kafka.now > seconds(90), "{}", site.said());
    assert_eq!(
        site.kafka.configs,
        [(broker(3), [(RATES[1].into(), "10000000".into())].into())].into()
    );
}

#[test]
fn a_given_rate_is_judged_as_the_plan_judges_it() {
    // Writes set a floor of 20 MB/s, and the network a ceiling of 190 MB/s.
    let mut cluster = sized(cluster("aaa", &[&[1, 2]]), &[GB]);
    cluster.partitions[0].write_bytes_per_sec = Some(10 * MB);
    let settings = Settings { bandwidth: Some(BytesPerSec(262_500_000)), ..Settings::default() };
    let after = lists(&[&[1, 3]]);
    let mut site = Site::plan(cluster, &Request::default(), &after, &settings, &[]).unwrap();
    let at = |rate| throttled(Throttle::Fixed(BytesPerSec(rate * MB)));
    site.assert_ends(&at(900), Ending::Failed, "--accept-risk=throttle-too-high");
    site.assert_ends(&at(1), Ending::Failed, "--accept-risk=throttle-too-low");
    assert_eq!(site.kafka.seen.writes, 0);
    site.assert_ends(&at(100), Ending::Done, "");
    let fast = Options { action: Action::Rollback, ..at(900) };
    site.assert_ends(&fast, Ending::Failed, "--accept-risk=throttle-too-high");
}

#[test]
fn a_copy_that_live_writes_would_stall_is_not_started() {
    for dry_run in [true, false] {
        let mut site = one_copy();
        site.kafka.writes.insert(0, 25 * MB);
        let cause =
            "to move t-0: they take 50.0 MB/s of 50.0 MB/s. Run again with --throttle 100MB/s";
        site.assert_ends(&Options { dry_run, ..run() }, Ending::Failed, cause);
        assert!(site.kafka.seen.writes == 0 && site.kafka.now < seconds(60));
        site.assert_ends(&throttled(Throttle::Fixed(BytesPerSec(100 * MB))), Ending::Done, "");
    }
}

#[test]
fn the_automatic_throttle_rises_above_writes_that_the_plan_did_not_know() {
    for begins_at in [0, 10] {
        let mut site = one_copy();
        site.kafka.meanwhile = Some(Box::new(move |kafka| {
            kafka.writes.extend((kafka.now >= seconds(begins_at)).then_some((0, 30 * MB)));
        }));
        site.assert_ends(&throttled(Throttle::Auto), Ending::Done, "");
        assert!(site.kafka.now < seconds(200), "{}", site.said());
    }
}

#[test]
fn copies_that_fit_only_one_at_a_time_go_one_at_a_time() {
    let cluster = sized(cluster("aaa", &[&[1, 2][..]; 4]), &[GB]);
    let after = lists(&[&[1, 3][..]; 4]);
    let mut site =
        Site::plan(cluster, &Request::default(), &after, &Settings::default(), &[]).unwrap();
    site.kafka.writes = (0..4).map(|index| (index, 12 * MB)).collect();
    site.assert_ends(&run(), Ending::Done, "");
    assert_eq!(site.kafka.seen.most_moving, 1);
}

#[test]
fn writes_to_other_listed_partitions_count_against_the_rate() {
    for list in ["*", "1:1"] {
        let mut site = one_copy();
        site.kafka.writes.insert(1, 45 * MB);
        site.set(topic("t"), LISTS[0], list);
        site.assert_ends(
            &run(),
            Ending::Failed,
            "45.0 MB/s goes to throttle lists that are not this run's",
        );
        site.kafka.configs.clear();
        site.assert_ends(&run(), Ending::Done, "");
    }
}

#[test]
fn what_kafkas_tool_left_is_shown_and_cleared_and_standing_limits_stay() {
    let mut site = one_copy();
    site.set(broker(4), RATES[0], "7");
    site.set(topic("t"), LISTS[1], "*");
    let standing = site.kafka.configs.clone();
    assert!(site.overview().is_calm());
    for (id, key) in [1, 2].into_iter().cartesian_product(&RATES[..2]) {
        site.set(broker(id), key, "5000");
    }
    site.set(topic("t"), LISTS[0], "0:1,0:2");
    let left_over = site.overview().left_over().unwrap();
    assert!(left_over.contains("broker 1, broker 2, topic t"), "{left_over}");

    let before = site.kafka.configs.clone();
    site.assert_ends_alone(
        &Options { dry_run: true, ..clear() },
        Ending::Done,
        "5 throttle settings would",
    );
    assert_eq!(site.kafka.configs, before);
    site.assert_ends_alone(&clear(), Ending::Done, "The rates of broker 4 look like your own");
    assert_eq!(site.kafka.configs, standing);
    let all = Options { action: Action::ClearThrottles { all: true }, ..run() };
    site.assert_ends_alone(&all, Ending::Done, "Cleared 1 throttle setting.");
    assert_eq!(site.kafka.configs.keys().collect_vec(), [&topic("t")]);
}

#[test]
fn a_dead_runs_throttles_are_cleared_once_its_moves_have_ended() {
    let mut site = Site::mixed().with_earlier_throttles();
    site.kafka.configs.remove(&topic("t"));
    let configs = site.kafka.configs.clone();
    site.begin_and_die();
    let during = site.kafka.configs.clone();
    site.assert_ends_alone(&clear(), Ending::Done, "Moves under way still need");
    assert_eq!(site.kafka.configs, during);

    site.kafka.faults.copies_stall = false;
    site.wait(seconds(60));
    let settings = site.overview().throttles.unwrap();
    assert!(settings.iter().all(|s| s.by_rackplan == (s.state == State::LeftOver)), "{settings:?}");
    site.assert_ends_alone(&clear(), Ending::Done, "A stopped run's plan is still stored");
    assert_eq!(site.kafka.configs, configs);
    site.assert_ends_alone(&run(), Ending::Done, "Finished.");
    assert!(site.kafka.configs == configs && site.kafka.records.0.is_empty());
}

#[test]
fn a_run_of_version_0_1_is_finished_from_its_folder() {
    let mut site = Site::mixed().with_earlier_throttles();
    let configs = site.kafka.configs.clone();
    site.begin_and_die();
    site.kafka.records = Default::default();
    site.kafka.faults.copies_stall = false;
    // Kafka's tool, which the first release ran, overwrites the lists.
    let list = site.kafka.configs.get_mut(&topic("t")).unwrap().get_mut(LISTS[0]).unwrap();
    *list = list.replace(",9:1", "");
    let entities = site.kafka.configs.keys();
    let before = entities.map(|e| (e, configs.get(e).cloned().unwrap_or_default())).collect_vec();
    let saved = serde_json::json!({"version": 1, "cluster_id": "test", "before": before, "touched": [1, 2, 3, 4]});
    fs::write(site.bundle.path().join("run/throttles-before.json"), saved.to_string()).unwrap();
    site.assert_ends_on(&run(), END);
    assert_eq!(site.kafka.configs, configs);
}

#[test]
fn a_broker_that_dies_throttled_is_put_right_once_it_is_back() {
    let mut site = Site::mixed();
    site.begin_and_die();
    site.kafka.stop_broker(3);
    site.assert_ends(
        &abort(),
        Ending::Incomplete,
        "Broker 3 went down with rackplan's throttle set",
    );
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
        None if kafka.moving().is_empty() => {}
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

#[test]
fn a_dead_brokers_record_stays_until_it_is_forgotten_by_name() {
    let mut site = Site::mixed().with_earlier_throttles();
    site.begin_and_die();
    site.kafka.stop_broker(3);
    site.assert_ends(&abort(), Ending::Incomplete, "add --forget-broker 3.");
    site.assert_ends_alone(&clear(), Ending::Incomplete, "Broker 3 went down");
    assert!(site.overview().findings().exactly_one().is_ok());
    site.assert_ends_alone(
        &Options { forget_brokers: vec![BrokerId(3)], ..clear() },
        Ending::Done,
        "",
    );
    assert!(site.overview().is_calm() && site.kafka.configs.contains_key(&broker(2)));
}
