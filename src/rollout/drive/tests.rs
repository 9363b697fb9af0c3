use super::{
    Choices, is_unfinished,
    orders::{Entity, Order},
    simulation::{LISTS, RATES, Simulation},
};
use crate::{
    model::{
        cluster::{BrokerId, BrokerState, Cluster, Topic},
        request::Request,
    },
    rollout::fixtures::{GB, cluster, ids, sized},
};

const START: [&[u32]; 4] = [&[1, 2], &[2, 1], &[1, 2], &[1, 2]];
const END: [&[u32]; 4] = [&[3, 4], &[2, 3], &[2, 1], &[4, 1]];

fn two_topics() -> Cluster {
    let mut cluster = sized(cluster("ababa", &START), &[GB]);
    cluster.topics.push(Topic { name: "u".into(), ..Topic::default() });
    (cluster.partitions[3].topic, cluster.partitions[3].number) = (1, 0);
    cluster
}

fn simulation() -> Simulation {
    Simulation::new(two_topics(), &Request::default(), &END, &[])
}

fn with_earlier_throttles(mut simulation: Simulation) -> Simulation {
    simulation.configs.extend([
        ((Entity::Broker(BrokerId(2)), RATES[0].into()), "77".into()),
        ((Entity::Broker(BrokerId(5)), RATES[1].into()), "88".into()),
        ((Entity::Topic("u".into()), LISTS[1].into()), "*".into()),
    ]);
    simulation
}

/// Broker 1 is dead, and the plan replaces it by 3 and 5.
fn repair() -> Simulation {
    let mut dead = simulation();
    dead.kill(1);
    let request = Request { remove_broker: vec![BrokerId(1)], ..Request::default() };
    Simulation::new(dead.cluster, &request, &[&[3, 2], &[2, 3], &[5, 2], &[3, 4]], &[])
}

fn run() -> Choices {
    Choices::default()
}

fn abort() -> Choices {
    Choices { abort: true, ..run() }
}

fn rollback() -> Choices {
    Choices { rollback: true, ..run() }
}

/// Calls `check` after killing a run at each of its orders in turn.
fn killed_at_every_point(
    make: impl Fn() -> Simulation,
    choices: &Choices,
    check: impl Fn(&mut Simulation),
) {
    for orders in 0.. {
        let mut simulation = make();
        let configs = simulation.configs.clone();
        let ended = simulation.run_for(orders, choices);
        check(&mut simulation);
        assert_eq!(
            simulation.configs, configs,
            "killed after {orders} orders:\n{}",
            simulation.said
        );
        assert!(!is_unfinished(simulation.bundle.path()));
        if ended.is_some() {
            return assert!(orders > 15);
        }
    }
}

#[track_caller]
fn assert_ends_on(simulation: &mut Simulation, choices: &Choices, lists: [&[u32]; 4]) {
    assert_eq!(simulation.run(choices), 0, "{}", simulation.said);
    assert_eq!(simulation.lists(), lists);
    assert!(simulation.cluster.partitions.iter().all(|p| p.leader == Some(Some(p.replicas[0]))));
}

#[track_caller]
fn assert_fails(simulation: &mut Simulation, choices: &Choices, words: &str) {
    assert_eq!(simulation.run(choices), 1, "{}", simulation.said);
    assert!(simulation.said.contains(words), "{}", simulation.said);
}

#[test]
fn a_run_killed_anywhere_finishes_when_run_again() {
    killed_at_every_point(simulation, &run(), |s| assert_ends_on(s, &run(), END));
    killed_at_every_point(
        || with_earlier_throttles(simulation()),
        &run(),
        |s| assert_ends_on(s, &run(), END),
    );
}

#[test]
fn a_repair_killed_anywhere_finishes_when_run_again() {
    let end: [&[u32]; 4] = [&[3, 2], &[2, 3], &[5, 2], &[3, 4]];
    killed_at_every_point(
        || with_earlier_throttles(repair()),
        &run(),
        |s| assert_ends_on(s, &run(), end),
    );
}

#[test]
fn a_run_killed_anywhere_can_be_rolled_back() {
    let make = || with_earlier_throttles(simulation());
    killed_at_every_point(make, &run(), |s| assert_ends_on(s, &rollback(), START));
}

#[test]
fn a_rollback_killed_anywhere_finishes_when_run_again() {
    let applied = || {
        let mut simulation = with_earlier_throttles(simulation());
        simulation.run(&run());
        simulation
    };
    killed_at_every_point(applied, &rollback(), |s| assert_ends_on(s, &rollback(), START));
}

#[test]
fn an_abort_killed_anywhere_restores_the_order() {
    for orders in 0..12 {
        let mut simulation = simulation();
        simulation.moves_end = false;
        assert_eq!(simulation.run_for(10, &run()), None);
        assert_ne!(simulation.lists(), START);
        simulation.run_for(orders, &abort());
        assert_ends_on(&mut simulation, &abort(), START);
        assert_eq!(simulation.configs, [].into());
    }
}

#[test]
fn a_rollback_leaves_out_lists_that_name_a_dead_broker() {
    let mut simulation = repair();
    simulation.run(&run());
    let repaired = simulation.lists();
    assert_eq!(simulation.run(&rollback()), 4);
    assert_eq!(simulation.lists(), repaired);
    assert!(simulation.said.contains("except t-0, t-1, t-2, u-0"), "{}", simulation.said);
}

#[test]
fn a_rollback_does_not_overwrite_someone_elses_change() {
    let mut simulation = simulation();
    simulation.run(&run());
    simulation.cluster.partitions[1].replicas = ids(&[2, 5]);
    assert_fails(&mut simulation, &rollback(), "something else changed t-1");
}

#[test]
fn a_rollback_that_no_disk_has_room_for_changes_nothing() {
    let mut simulation = simulation();
    simulation.run(&run());
    simulation.cluster.brokers[0].capacity_bytes = Some(3 * GB);
    assert_fails(&mut simulation, &rollback(), "Broker 1 would go");
    assert_ends_on(&mut simulation, &run(), END);
}

#[test]
fn risks_must_be_accepted() {
    let mut simulation =
        Simulation::new(two_topics(), &Request::default(), &END, &["Lower RF.".into()]);
    assert_fails(&mut simulation, &run(), "Lower RF. To run it anyway, give --accept-risk");
    assert_eq!(simulation.executions, 0);
    assert_ends_on(&mut simulation, &Choices { accept_risk: true, ..run() }, END);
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
        let mut simulation = simulation();
        change(&mut simulation.cluster);
        assert_fails(&mut simulation, &run(), words);
        assert!(simulation.executions == 0 && simulation.configs.is_empty());
    }
}

#[test]
fn nothing_starts_while_a_replica_is_out_of_sync() {
    let mut simulation = simulation();
    simulation.cluster.partitions[2].isr = Some(ids(&[1]));
    let mut waits = 0;
    let ended = simulation.run_with(1000, &run(), |simulation| {
        waits += 1;
        if waits == 20 {
            assert_eq!(simulation.executions, 0);
            simulation.cluster.partitions[2].isr = Some(ids(&[1, 2]));
        }
    });
    assert!(ended == Some(0) && waits > 20);
    assert!(simulation.said.contains("Under-replicated: t-2."), "{}", simulation.said);
}

#[test]
fn a_move_that_someone_cancels_is_not_started_again() {
    let mut simulation = simulation();
    let ended = simulation.run_with(1000, &run(), |s| (0..4).for_each(|index| s.cancel(index)));
    assert_eq!((ended, simulation.executions), (Some(1), 1));
    assert!(simulation.said.contains("cancelled or undid") && simulation.configs.is_empty());
}

#[test]
fn a_move_without_progress_is_called_stalled_after_five_minutes() {
    let mut simulation = simulation();
    simulation.moves_end = false;
    simulation.run_for(25, &run());
    assert!(!simulation.said.contains("stalled"), "{}", simulation.said);
    simulation.run_for(50, &run());
    assert!(
        simulation.said.contains("stalled: no progress for 5 min on t-0"),
        "{}",
        simulation.said
    );
}

#[test]
fn tools_that_keep_failing_end_the_run() {
    let mut simulation = simulation();
    simulation.tools_fail = true;
    assert_fails(&mut simulation, &run(), "no effect in 4 tries");
    assert!(!is_unfinished(simulation.bundle.path()));
}

#[test]
fn a_broker_that_dies_throttled_is_put_right_once_it_is_back() {
    let mut simulation = simulation();
    simulation.moves_end = false;
    simulation.run_for(10, &run());
    simulation.kill(3);
    assert_fails(&mut simulation, &abort(), "broker 3 went down with this plan's throttle set");
    assert_eq!(simulation.configs.len(), 2);
    simulation.cluster.brokers[2].state = BrokerState::Live;
    assert_ends_on(&mut simulation, &abort(), START);
    assert_eq!(simulation.configs, [].into());
}

#[test]
fn a_run_stops_after_the_batch_asked_for() {
    let mut simulation = simulation();
    for (batch, executions) in [(None, 1), (Some(1), 1), (Some(2), 2)] {
        assert_eq!(simulation.run(&Choices { stop_after_batch: Some(batch), ..run() }), 0);
        assert_eq!((simulation.executions, simulation.configs.len()), (executions, 0));
    }
}

#[test]
fn no_batch_starts_that_would_outlast_the_window() {
    // It is 22:00, and the first batch needs over an hour.
    for (until, starts) in [("23:00", false), ("06:00", true)] {
        let mut simulation =
            Simulation::new(sized(two_topics(), &[200 * GB]), &Request::default(), &END, &[]);
        assert_eq!(simulation.run(&Choices { until: super::parse_time(until).ok(), ..run() }), 0);
        assert_eq!(simulation.executions > 0, starts, "{}", simulation.said);
    }
}

#[test]
fn text_cannot_add_an_order_or_an_argument() {
    assert_eq!(Order::Say("a\tb\nexit\t0\x1b".into()).to_string(), "say\ta\\tb\\nexit\\t0\\u{1b}");
}
