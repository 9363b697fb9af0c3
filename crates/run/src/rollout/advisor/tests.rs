use crate::{
    model::{
        cluster::{BrokerId, Cluster, Pool},
        risk::RiskKind,
        units::BytesPerSec,
    },
    rollout::{
        Advice, Settings,
        fixtures::{GB, cluster, rollout, sized},
        load::{Bottleneck, Direction},
    },
};

const MB: u64 = 1_000_000;

fn rate(megabytes: u64) -> Option<BytesPerSec> {
    Some(BytesPerSec(megabytes * MB))
}

/// Broker 1 leads two partitions of 10 GB with two followers each, and no other broker may.
fn two_partitions(writes_each: Option<u64>) -> Cluster {
    let mut cluster = sized(cluster("aaaaa", &[&[1, 2, 3], &[1, 2, 3]]), &[10 * GB]);
    cluster.partitions.iter_mut().for_each(|p| p.write_bytes_per_sec = writes_each);
    let pool = Pool { holders: (1..=5).map(BrokerId).collect(), leaders: vec![BrokerId(1)] };
    cluster.topics[0].pool = Some(pool.into());
    cluster
}

/// Broker 3 is drained to brokers 4 and 5.
fn advice(writes_each: Option<u64>, settings: Settings) -> Advice {
    rollout(&two_partitions(writes_each), &[&[1, 2, 4], &[1, 2, 5]], &settings).advice
}

/// Kafka's opening burst, in seconds.
const HEAD_START: u64 = 5;

#[test]
fn draining_a_follower_loads_the_leader() {
    let advice = advice(None, Settings { throttle: rate(10), ..Settings::default() });
    assert_eq!(
        advice.limiting_broker,
        Some(Bottleneck { broker: BrokerId(1), direction: Direction::Sending })
    );
    assert_eq!(advice.batch_seconds, [Some(2000 - HEAD_START)]);
    assert_eq!(advice.floor_bytes_per_sec, None);
    assert!(
        advice
            .summary
            .starts_with("Use --throttle 10000000 (10.0 MB/s). That takes about 33 min 15 s"),
        "{}",
        advice.summary
    );
}

#[test]
fn writes_count_once_for_each_follower_and_new_replica() {
    let advice = advice(Some(MB), Settings { throttle: rate(10), ..Settings::default() });
    assert_eq!((advice.floor_bytes_per_sec, advice.floor_broker), (rate(2 * 3), Some(BrokerId(1))));
    assert_eq!(advice.duration_seconds, Some(20_000 / (10 - 6) - HEAD_START));
    assert_eq!(advice.warnings, []);
}

#[test]
fn a_total_write_rate_is_shared_out() {
    let advice = advice(None, Settings { write_rate: rate(40), ..Settings::default() });
    assert_eq!((advice.floor_bytes_per_sec, advice.throttle_bytes_per_sec), (rate(60), rate(100)));
}

fn risks(advice: &Advice) -> Vec<RiskKind> {
    advice.risks().map(|risk| risk.kind).collect()
}

/// Broker 1 leads twelve partitions. Their third replicas go to `receivers` new brokers.
fn busy_leader(writes_each: u64, receivers: u32) -> Advice {
    let mut cluster = sized(cluster(&"a".repeat(15), &[&[1, 2, 3][..]; 12]), &[200 * GB]);
    cluster.partitions.iter_mut().for_each(|p| p.write_bytes_per_sec = Some(writes_each * MB));
    let after: Vec<_> = (0..12).map(|number| [1, 2, 4 + number % receivers]).collect();
    let after: Vec<_> = after.iter().map(|list| &list[..]).collect();
    rollout(&cluster, &after, &Settings::default()).advice
}

#[test]
fn without_a_bandwidth_fewer_copies_run_at_once_before_the_rate_passes_100_megabytes() {
    for receivers in [1, 12] {
        let advice = busy_leader(10, receivers);
        assert!(advice.throttle_bytes_per_sec <= rate(100), "{advice:?}");
        assert!(advice.duration_seconds.is_some());
        assert_eq!(risks(&advice), []);
    }
}

#[test]
fn a_partition_that_alone_needs_over_100_megabytes_is_a_risk() {
    let advice = busy_leader(40, 12);
    assert_eq!((advice.floor_bytes_per_sec, advice.throttle_bytes_per_sec), (rate(120), rate(150)));
    assert_eq!(risks(&advice), [RiskKind::ThrottleTooHigh]);
}

#[test]
fn a_given_rate_over_100_megabytes_is_a_risk_unless_the_bandwidth_allows_it() {
    let given = Settings { throttle: rate(101), ..Settings::default() };
    assert_eq!(risks(&advice(None, given.clone())), [RiskKind::ThrottleTooHigh]);
    assert_eq!(risks(&advice(None, Settings { bandwidth: rate(1000), ..given })), []);
}

#[test]
fn one_brokers_large_network_says_nothing_of_the_others() {
    let mut cluster = two_partitions(None);
    cluster.brokers[0].network_bytes_per_sec = Some(3000 * MB);
    let advice = rollout(&cluster, &[&[1, 2, 4], &[1, 2, 5]], &Settings::default()).advice;
    assert_eq!(advice.ceiling_bytes_per_sec, rate(100));
}

#[test]
fn a_throttle_at_the_floor_never_ends() {
    let advice = advice(Some(MB), Settings { throttle: rate(6), ..Settings::default() });
    assert_eq!(advice.duration_seconds, None);
    assert!(advice.warnings[0].to_string().contains("never ends"), "{:?}", advice.warnings);
}

#[test]
fn once_the_leader_is_dropped_its_heir_sends() {
    let mut cluster = sized(cluster("aaaaa", &[&[1, 2], &[1]]), &[10 * GB, 9 * GB]);
    cluster.partitions[0].leader = Some(Some(BrokerId(2)));
    let settings = Settings { throttle: rate(1), batch_size: Some(1), ..Settings::default() };
    // Broker 2 sends the first copy of t-0 and is dropped. Broker 1 then sends for both partitions.
    let advice = rollout(&cluster, &[&[3, 4], &[3]], &settings).advice;
    assert_eq!(advice.batch_seconds, [Some(10_000 - HEAD_START), Some(19_000)]);
}

#[test]
fn a_deadline_gives_the_least_rate_that_meets_it() {
    let advice = advice(Some(MB), Settings { deadline: Some(1000), ..Settings::default() });
    let deadline = advice.deadline.unwrap();
    assert_eq!((deadline.needed_bytes_per_sec, deadline.met), (rate(20 + 6), Some(true)));
    assert_eq!(advice.throttle_bytes_per_sec, rate(33));
}

#[test]
fn a_deadline_beyond_the_bandwidth_is_refused() {
    let settings = Settings { deadline: Some(100), bandwidth: rate(125), ..Settings::default() };
    let advice = advice(Some(MB), settings);
    let deadline = advice.deadline.unwrap();
    assert_eq!((deadline.needed_bytes_per_sec, deadline.met), (rate(206), Some(false)));
    assert!(deadline.verdict.contains("No safe throttle"), "{}", deadline.verdict);
    assert_eq!(advice.throttle_bytes_per_sec, rate(100 - 6));
}

#[test]
fn a_deadline_does_not_raise_the_rate_past_what_is_known_to_be_safe() {
    let advice = advice(None, Settings { deadline: Some(20), ..Settings::default() });
    assert_eq!(advice.throttle_bytes_per_sec, rate(100));
    assert!(advice.deadline.unwrap().verdict.contains("--bandwidth"));
}

#[test]
fn a_reorder_needs_no_throttle() {
    let advice =
        rollout(&two_partitions(None), &[&[2, 1, 3], &[1, 2, 3]], &Settings::default()).advice;
    assert_eq!(advice.throttle_bytes_per_sec, None);
    assert!(advice.commands.iter().all(|command| !command.line.contains("--throttle")));
}

#[test]
fn consumers_and_each_brokers_own_network_set_the_ceiling_and_the_speed() {
    // Broker 1 sends 2 × 108 MB/s to consumers and 4 MB/s to followers, of its 250.
    let mut cluster = two_partitions(Some(MB));
    cluster.partitions.iter_mut().for_each(|p| p.read_bytes_per_sec = Some(108 * MB));
    cluster.brokers[0].network_bytes_per_sec = Some(250 * MB);
    let after: &[&[u32]] = &[&[1, 2, 4], &[1, 2, 5]];
    let roomy_others = Settings { bandwidth: rate(1000), ..Settings::default() };
    let advice = rollout(&cluster, after, &roomy_others).advice;
    assert_eq!(advice.ceiling_bytes_per_sec, rate(0));
    assert!(risks(&advice).contains(&RiskKind::ThrottleTooHigh), "{advice:?}");
    assert!(advice.assumptions.iter().any(|a| a.starts_with("Broker 1 has the least to spare")));

    let forced = rollout(&cluster, after, &Settings { throttle: rate(83), ..roomy_others }).advice;
    assert_eq!(forced.duration_seconds, Some(20_000u64.div_ceil(250 - 220) - HEAD_START));
}

#[test]
fn a_broker_that_takes_no_part_does_not_lower_the_ceiling() {
    let mut cluster = two_partitions(None);
    cluster.brokers[4].network_bytes_per_sec = Some(10 * MB);
    let settings = Settings { bandwidth: rate(1000), ..Settings::default() };
    let ceiling =
        |list| rollout(&cluster, &[&[1, 2, 4], list], &settings).advice.ceiling_bytes_per_sec;
    assert_eq!((ceiling(&[1, 2, 4]), ceiling(&[1, 2, 5])), (rate(400), rate(4)));
}
