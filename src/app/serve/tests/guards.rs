//! What keeps unattended jobs in bounds.

use super::{
    simulation::{START, ids},
    *,
};
use crate::model::cluster::{BrokerId, Move};

#[test]
fn by_default_nothing_changes_without_a_person() {
    let mut site = Site::new(Simulation::skewed(), "");
    let before = site.world().cluster.clone();
    site.run(DAY);
    assert!(
        site.world().cluster == before && site.count(EventKind::Proposed) == 1,
        "{}",
        site.story()
    );
    site.assert_recorded(EventKind::Waiting, "The rebalance proposal awaits approval.");
    site.world().stop(4);
    site.run(DAY);
    site.assert_recorded(EventKind::Waiting, "The repair proposal awaits approval.");
    assert_eq!(site.count(EventKind::Started), 0);
}

#[test]
fn elections_run_while_a_rebalance_awaits_approval() {
    let mut site = Site::new(Simulation::skewed(), "elections = 'auto'");
    site.run(3 * HOUR);
    site.world().stop(1);
    site.world().start(1);
    site.world().catch_up(1);
    site.run(3 * HOUR);
    let partitions = &site.world().cluster.partitions;
    assert!(partitions.iter().all(|p| p.leader == Some(Some(p.replicas[0]))), "{}", site.story());
    assert_eq!(site.service().snapshot(0).proposal.unwrap().kind, JobKind::Rebalance);
    site.assert_copied(false);
}

#[test]
fn no_day_copies_more_than_the_budget() {
    let mut site =
        Site::new(Simulation::skewed(), &format!("{ALL_AUTO}max-bytes-per-day = '100GB'"));
    site.run(DAY);
    let copied =
        |site: &mut Site| site.world().copies.iter().map(|copy| copy.bytes).sum::<u64>() / GB;
    assert_eq!(copied(&mut site), 100, "{}", site.story());
    site.assert_recorded(EventKind::Waiting, "of max-bytes-per-day is left");
    site.run(DAY / 4);
    assert_eq!(copied(&mut site), 200, "{}", site.story());
}

#[test]
fn a_repair_beyond_the_budget_alerts_and_waits_for_a_person() {
    let mut site =
        Site::new(Simulation::balanced(), &format!("{ALL_AUTO}max-bytes-per-day = '100GB'"));
    site.world().stop(4);
    site.run(2 * HOUR);
    site.assert_recorded(EventKind::Alert, "copies 240.0 GB, more than the 100.0 GB");
    site.assert_copied(false);
    site.approve();
    site.run_until(|site| site.world().held_by(4) == 0);
}

#[test]
fn a_drain_beyond_the_budget_waits_for_a_person_too() {
    let config = format!("{ALL_AUTO}max-bytes-per-day = '100GB'\n[request]\nremove-broker = 4");
    let mut site = Site::new(Simulation::balanced(), &config);
    site.run(HOUR);
    assert!(site.story().contains("more than the 100.0 GB"), "{}", site.story());
    site.assert_copied(false);
    site.approve();
    site.run_until(|site| site.world().held_by(4) == 0);
}

#[test]
fn holding_back_does_not_report_an_open_proposal_as_done() {
    let mut site = Site::new(Simulation::skewed(), "");
    site.run(HOUR);
    assert!(site.metrics.contains("rackplan_pending_partitions "), "{}", site.metrics);
    (1..=2).for_each(|id| site.world().stop(id));
    site.run(HOUR);
    assert!(site.metrics.contains("rackplan_held_back 1"), "{}", site.metrics);
    assert!(!site.metrics.contains("rackplan_pending_partitions 0"), "{}", site.metrics);
}

#[test]
fn the_cooldown_parts_two_jobs_of_a_kind() {
    let mut site = Site::new(
        Simulation::skewed(),
        "rebalance = 'auto'\ncooldown = '12h'\n[request]\nmax-moves = 2",
    );
    site.run(DAY);
    site.assert_recorded(EventKind::Waiting, "The cooldown");
    assert_eq!(site.count(EventKind::Started), 2, "{}", site.story());
}

#[test]
fn a_rebalance_copies_only_in_its_windows_and_a_repair_at_any_time() {
    let mut site =
        Site::new(Simulation::skewed(), &format!("{ALL_AUTO}during = '22:00-23:00 UTC'"));
    site.run(DAY + 12 * HOUR);
    site.assert_recorded(EventKind::Waiting, "next change window");
    assert!(site.world().recorded.is_none(), "the cluster is free between windows");
    site.run(DAY);
    let copies = site.world().copies.clone();
    assert_eq!(
        copies.iter().map(|copy| (copy.time - START) / DAY).dedup().collect_vec(),
        [0, 1],
        "{}",
        site.story()
    );
    assert!(
        copies.iter().all(|copy| [copy.began, copy.time]
            .iter()
            .all(|time| (time - START) % DAY / HOUR == 22))
    );
    site.world().stop(4);
    site.run(8 * HOUR);
    assert_eq!(site.world().held_by(4), 0, "{}", site.story());
}

#[test]
fn a_move_that_fits_no_window_fails_its_job() {
    let mut site =
        Site::new(Simulation::skewed(), "rebalance = 'auto'\nduring = '22:00-22:15 UTC'");
    site.run(3 * DAY);
    site.assert_recorded(EventKind::Failed, "No change window was long enough");
}

#[test]
fn what_a_person_has_moved_stays_for_a_week() {
    let mut site = Site::new(Simulation::balanced(), ALL_AUTO);
    site.round();
    let partitions = &mut site.world().cluster.partitions;
    partitions[12..].iter_mut().for_each(|partition| partition.reassign(&ids(&[1, 2, 3])));
    let moved = (13..24).filter(|index| *index != 18).collect_vec();
    site.restart(HOUR);
    let is_undone =
        |site: &mut Site| site.world().copies.iter().any(|copy| moved.contains(&copy.partition));
    for _ in 0..7 * 24 - 1 {
        site.round();
        site.world().pass(HOUR);
    }
    assert!(!is_undone(&mut site), "{}", site.story());
    site.assert_copied(true);
}

#[test]
fn relief_by_moving_the_same_partitions_again_needs_a_person() {
    let mut site = Site::new(Simulation::balanced(), ALL_AUTO);
    site.round();
    site.world().reassign_by_hand(|list| {
        list.iter_mut().for_each(|id| id.0 = [0, 4, 5, 6, 1, 2, 3][id.0 as usize])
    });
    site.world().set_fill(2, 0.95);
    site.run(2 * HOUR);
    site.assert_recorded(EventKind::Alert, "moves partitions that moved in the last week");
    site.assert_copied(false);
}

#[test]
fn a_drained_broker_is_not_refilled_even_after_kafka_gives_it_a_partition() {
    let mut site = Site::new(Simulation::balanced(), "");
    site.configure("fill-brokers = [4]", ALL_AUTO);
    site.restart(0);
    site.round();
    site.world()
        .reassign_by_hand(|list| list.iter_mut().filter(|id| id.0 == 4).for_each(|id| id.0 = 1));
    site.run(HOUR);
    site.world().cluster.partitions[0].reassign(&ids(&[2, 3, 4]));
    site.restart(8 * DAY);
    site.run(DAY / 2);
    assert!(site.world().held_by(4) <= 1, "{}", site.story());
    assert_eq!(site.service().snapshot(0).cluster.unwrap().drained, [BrokerId(4)].into());
}

#[test]
fn a_new_broker_is_filled_once_the_config_names_it() {
    let mut site = Site::new(Simulation::new(&[Simulation::ON_THREE; 2]), ALL_AUTO);
    site.run(2 * HOUR);
    site.assert_copied(false);
    site.configure("fill-brokers = ['4-6']", ALL_AUTO);
    site.restart(0);
    site.run(DAY);
    assert_eq!(
        [4, 5, 6].map(|id| (site.world().held_by(id), site.world().led_by(id))),
        [(12, 4); 3],
        "{}",
        site.story()
    );
}

#[test]
fn a_demotion_is_not_undone_by_any_job() {
    let mut site = Site::new(Simulation::skewed(), "");
    site.round();
    site.world().reassign_by_hand(|list| list.sort_by_key(|id| id.0 == 2));
    site.run(STEP);
    site.configure("", ALL_AUTO);
    site.restart(0);
    site.run(DAY);
    site.world().stop(1);
    site.run(DAY);
    assert_eq!((site.world().held_by(1), site.world().led_by(2)), (0, 0), "{}", site.story());
}

#[test]
fn it_stands_back_from_other_runs_and_moves() {
    let mut site = Site::new(Simulation::skewed(), ALL_AUTO);
    (site.world().recorded, site.world().is_person_running) =
        (Some("/home/ana/drain".into()), true);
    site.run(HOUR);
    site.assert_recorded(
        EventKind::Waiting,
        "Standing back. A run of /home/ana/drain is going on.",
    );
    site.world().is_person_running = false;
    site.run(HOUR);
    site.world().recorded = None;
    let partition = &mut site.world().cluster.partitions[0];
    partition.replicas = ids(&[4, 2, 3, 1]);
    partition.moving =
        Some(Move { adding: ids(&[4]), removing: ids(&[1]), copied_bytes: Vec::new() }.into());
    site.run(HOUR);
    assert_eq!(site.count(EventKind::Proposed), 0, "{}", site.story());
    assert!(site.status().waits[0].message.contains("Partitions are moving: t0-0."));
}

#[test]
fn a_pause_lets_moves_end_survives_a_restart_and_expires() {
    let mut site = Site::new(Simulation::skewed(), ALL_AUTO);
    site.run_until(Site::is_copying);
    site.pause(6 * HOUR);
    site.run(2 * HOUR);
    site.restart(0);
    site.run(4 * HOUR - STEP);
    assert!(site.world().copies.len() == 1 && !site.is_copying(), "{}", site.story());
    site.run_until(|site| site.count(EventKind::Finished) == 1);
    site.assert_recorded(EventKind::Resumed, "expired");
    assert_eq!(site.count(EventKind::Proposed), 1);
}

#[test]
fn a_damaged_state_file_pauses_the_service() {
    let mut site = Site::new(Simulation::skewed(), ALL_AUTO);
    fs::write(site.home.path().join("proposals/.rackplan-serve.json"), "{\"version\": 1, \"bro")
        .unwrap();
    site.restart(0);
    site.run(2 * HOUR);
    site.assert_recorded(EventKind::Alert, "Paused for a day. A damaged file");
    site.assert_copied(false);
}

#[test]
fn a_job_ends_as_planned_however_often_the_service_is_killed() {
    let mut calm = Site::new(Simulation::skewed(), ALL_AUTO);
    calm.run(DAY / 2);
    let mut site = Site::new(Simulation::skewed(), ALL_AUTO);
    for step in 0..DAY / 2 / STEP {
        site.round();
        // Before the run has reached the cluster, or after.
        site.world().pass(step % 2 * 300);
        site.restart(STEP);
    }
    assert!(
        site.world().cluster == calm.world().cluster && site.world().recorded.is_none(),
        "{}",
        site.story()
    );
    assert_eq!(
        [EventKind::Proposed, EventKind::Finished].map(|kind| site.count(kind)),
        [1, 1],
        "{}",
        site.story()
    );
}

#[test]
fn a_run_that_a_person_aborted_while_the_service_was_down_is_not_resumed() {
    let mut site = Site::new(Simulation::skewed(), "");
    site.round();
    site.approve();
    site.run(2 * STEP);
    site.restart(HOUR);
    site.world().recorded = None;
    let copied = site.world().copies.len();
    site.run(2 * HOUR);
    site.assert_recorded(EventKind::Cancelled, "Someone else ended");
    assert_eq!(site.world().copies.len(), copied);
}
