//! Dead brokers, outages and full disks.

use super::{simulation::ids, *};

fn with_broker_4_down(autopilot: &str) -> Site {
    let mut site = Site::new(Simulation::balanced(), autopilot);
    site.round();
    site.world().stop(4);
    site
}

#[test]
fn a_dead_broker_is_replaced_after_its_grace_time_and_nothing_else_moves() {
    let mut world = Simulation::skewed();
    world.stop(4);
    let mut site = Site::new(world, "repair = 'auto'\nbroker-down-after = '1h'");
    site.run(HOUR - STEP);
    assert_eq!(site.count(EventKind::Proposed), 0);
    site.assert_recorded(EventKind::Waiting, "Broker 4 is down. That may be a restart");
    assert!(
        site.metrics.contains("rackplan_broker_down_seconds{broker=\"4\"} 3000"),
        "{}",
        site.metrics
    );
    site.run_until(|site| site.count(EventKind::Finished) == 1);
    site.assert_recorded(
        EventKind::Started,
        "as `repair = \"auto\"` allows. Broker 4 is still down",
    );
    assert_eq!((site.world().held_by(4), site.world().copies.len()), (0, 6));
    assert!(site.metrics.contains("rackplan_job_event_timestamp_seconds{event=\"finished\"}"));
}

#[test]
fn a_restart_within_the_grace_time_moves_nothing_and_starts_it_afresh() {
    let mut site = with_broker_4_down("repair = 'auto'");
    for _ in 0..3 {
        site.run(2 * STEP);
        site.world().start(4);
        site.world().catch_up(4);
        site.run(STEP);
        site.world().stop(4);
    }
    site.assert_copied(false);
}

#[test]
fn time_down_survives_a_restart_and_no_gap_in_sight_counts() {
    let mut site = with_broker_4_down("repair = 'auto'\nbroker-down-after = '1h'");
    site.run(2 * STEP);
    site.restart(DAY);
    site.run(STEP);
    site.world().is_unreachable = true;
    site.run(DAY);
    site.assert_recorded(EventKind::Alert, "The cluster cannot be read: no broker answers");
    assert!(site.status().is_old);
    site.world().is_unreachable = false;
    site.run(STEP);
    // As when the machine sleeps.
    site.world().pass(DAY);
    site.run(STEP);
    assert_eq!(site.count(EventKind::Started), 0, "five of the six steps have been seen");
    site.run(STEP);
    assert_eq!(site.count(EventKind::Started), 1);
}

#[test]
fn a_repair_is_cancelled_once_its_broker_is_back_in_sync() {
    for catches_up in [true, false] {
        let mut site = with_broker_4_down("repair = 'auto'");
        site.run_until(Site::is_copying);
        site.world().start(4);
        if catches_up {
            site.world().catch_up(4);
        }
        site.round();
        site.world().pass(1);
        site.run(3 * HOUR);
        site.assert_recorded(EventKind::Cancelled, "Broker 4 is back");
        // While it lags, the copy under way is the quicker way back to three replicas.
        assert_eq!(site.world().copies.len(), usize::from(!catches_up), "{}", site.story());
        assert!(!site.is_copying() && site.count(EventKind::Failed) == 0);
    }
}

#[test]
fn an_outage_gets_one_alert_and_no_copy() {
    type Break = fn(&mut Simulation);
    let cases: [(Break, &str, &str); 4] = [
        (|world| world.stop(5), "", "Brokers 4, 5 are down, more than max-brokers-down = 1"),
        (|world| world.stop(1), "max-brokers-down = 2", "All of rack a is down"),
        (
            |world| world.lagging_voters = ids(&[101, 102]).to_vec(),
            "",
            "quorum is in doubt (2 of its 3",
        ),
        // Before 4.0 Kafka does not give a dead broker's rack, so it has to be remembered.
        (
            |world| {
                world.stop(1);
                [0, 3].into_iter().for_each(|at| world.cluster.brokers[at].rack = None);
            },
            "max-brokers-down = 2",
            "All of rack a is down",
        ),
    ];
    for (harm, limit, alert) in cases {
        let mut site = with_broker_4_down(&format!("{ALL_AUTO}{limit}"));
        harm(site.world());
        site.run(6 * HOUR);
        site.assert_recorded(EventKind::Alert, alert);
        assert_eq!(
            (site.count(EventKind::Alert), site.count(EventKind::Proposed)),
            (1, 0),
            "{}",
            site.story()
        );
        assert!(site.metrics.contains("rackplan_waiting{reason=\"outage\"} 1"));
    }
}

#[test]
fn a_dead_broker_whose_rack_was_never_seen_is_not_repaired() {
    let mut world = Simulation::balanced();
    world.stop(4);
    world.cluster.brokers[3].rack = None;
    let mut site = Site::new(world, ALL_AUTO);
    site.run(2 * HOUR);
    site.assert_recorded(EventKind::Alert, "with no known rack");
    site.assert_copied(false);
}

#[test]
fn an_outage_stops_a_running_job() {
    let mut site = Site::new(Simulation::skewed(), ALL_AUTO);
    site.run_until(Site::is_copying);
    site.world().lagging_voters = ids(&[101, 102]).to_vec();
    site.run(DAY);
    assert!(site.world().copies.len() == 1 && !site.is_copying(), "{}", site.story());
}

#[test]
fn a_repair_needs_no_rates_and_a_rebalance_does() {
    let mut world = Simulation::skewed();
    world.rates_error = Some("Prometheus is down".into());
    let mut site = Site::new(world, ALL_AUTO);
    site.run(HOUR);
    site.assert_recorded(EventKind::Waiting, "without rates: Prometheus is down");
    site.assert_copied(false);
    site.world().stop(4);
    site.run_until(|site| site.world().held_by(4) == 0);
}

#[test]
fn repair_and_relief_go_ahead_of_a_running_rebalance() {
    let cases: [(fn(&mut Simulation), _); 2] = [
        (|world| world.stop(2), JobKind::Repair),
        (|world| world.set_fill(2, 0.95), JobKind::Relief),
    ];
    for (harm, kind) in cases {
        let mut site = Site::new(
            Simulation::new(&[Simulation::EVEN, Simulation::ON_THREE, Simulation::ON_THREE]),
            ALL_AUTO,
        );
        site.run_until(Site::is_copying);
        harm(site.world());
        let harmed = site.world().now;
        site.run_until(|site| site.status().job.is_some_and(|job| job.kind == kind));
        site.assert_recorded(EventKind::Cancelled, &format!("since a {kind} goes first"));
        assert!(
            site.world().now - harmed < 90 * 60,
            "it waited for the cooldown:\n{}",
            site.story()
        );
    }
}

#[test]
fn relief_leaves_headroom_and_touches_only_the_full_broker() {
    let mut world = Simulation::new(&[Simulation::EVEN; 4]);
    world.set_fill(2, 0.88);
    world.set_fill(3, 0.83);
    let mut site = Site::new(world, "relief = 'auto'\nrebalance = 'off'");
    site.run_until(|site| site.count(EventKind::Finished) == 1);
    assert!((0.75..=0.80).contains(&site.world().fill_of(2)), "{}", site.world().fill_of(2));
    assert!(site.world().copies.iter().all(|copy| copy.from.contains(&ids(&[2])[0])));
}

#[test]
fn a_growing_disk_is_relieved_before_it_passes_the_limit() {
    let mut world = Simulation::new(&[Simulation::EVEN; 4]);
    world.set_fill(2, 0.70);
    let mut site = Site::new(world, "relief = 'auto'\nrebalance = 'off'");
    while site.count(EventKind::Started) == 0 {
        assert!(site.world().fill_of(2) < 0.85, "{}", site.story());
        site.world()
            .cluster
            .partitions
            .iter_mut()
            .for_each(|p| *p.size_bytes.as_mut().unwrap() += GB / 20);
        site.world().pass(HOUR);
        site.round();
    }
    site.assert_recorded(EventKind::Started, "gains 4.2% a day, so it is about to pass the limit");
    let disk = site.service().snapshot(0).cluster.unwrap().disks[1].clone();
    let days = disk.seconds_to_full.unwrap() as f64 / DAY as f64;
    assert!((days - (1.0 - disk.fill.0) / 0.042).abs() < 0.05, "{disk:?}");
}

#[test]
fn each_mode_allows_its_own_kind_alone() {
    for (modes, mends_racks, relieves) in [
        ("repair = 'auto'\nrelief = 'off'", true, false),
        ("repair = 'off'\nrelief = 'auto'", false, true),
        ("rebalance = 'auto'", false, false),
    ] {
        let mut world =
            Simulation::new(&[Simulation::EVEN, Simulation::EVEN, &[[1, 4, 2], [5, 2, 6]]]);
        world.set_fill(3, 0.9);
        let mut site = Site::new(world, modes);
        site.run(DAY / 2);
        let check = site.service().snapshot(0).cluster.unwrap().check.clone();
        let violations = check.now.coverage.unwrap().violations.count;
        assert_eq!(
            (violations == 0, site.world().fill_of(3) <= 0.85),
            (mends_racks, relieves),
            "{modes}\n{}",
            site.story()
        );
        assert!(mends_racks || violations == 12);
    }
}

#[test]
fn a_repair_leaves_the_changes_that_the_config_asks_for_to_a_rebalance() {
    let mut site = with_broker_4_down("repair = 'auto'\n[request]\nremove-broker = 5");
    site.run_until(|site| site.count(EventKind::Finished) == 1 && site.status().proposal.is_some());
    assert_eq!([4, 5].map(|id| site.world().held_by(id)), [0, 12]);
    assert_eq!(site.service().snapshot(0).proposal.unwrap().kind, JobKind::Rebalance);
}
