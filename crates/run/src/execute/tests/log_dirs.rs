//! Plans that name log directories: new replicas, moves inside brokers, and the ways back.

use std::collections::BTreeMap;

use super::*;
use crate::{
    formats::throttle_settings::INTRA_BROKER,
    model::{
        cluster::DirIndex,
        dir_plan::{DirMove, Placement},
        units::Fraction,
    },
    planner::{self, Control},
    rollout::fixtures::{random_disks, with_dirs},
};

const LOG_DIR_RATE: &str = RATES[INTRA_BROKER];

type Places = BTreeMap<(usize, BrokerId), DirIndex>;

/// Each broker has two disks of 10 GB. t-0 is copied from broker 1 into the second directory of broker
/// 3, where Kafka would take the first. Then t-1 and t-2 change directory on broker 1.
fn site() -> Site {
    let cluster = sized(cluster("aba", &[&[1, 2], &[1, 2], &[1, 2]]), &[GB]);
    let cluster = with_dirs(cluster, &[10 * GB; 2], &[&[0, 0], &[0, 1], &[0, 0]]);
    let moved = |partition| DirMove { partition, broker: BrokerId(1), from: 0, to: 1 };
    let dirs = DirPlan {
        new_replicas: vec![Placement { partition: 0, broker: BrokerId(3), dir: 1 }],
        moves: vec![moved(1), moved(2)],
    };
    let after = lists(&[&[3, 2], &[1, 2], &[1, 2]]);
    let mut site =
        Site::with_dirs(cluster, &Request::default(), (&after, &dirs), &one_at_a_time(), &[])
            .unwrap();
    site.set(broker(1), LOG_DIR_RATE, "70000000");
    site
}

fn places(lists: [[(u32, DirIndex); 2]; 3]) -> Places {
    let all = lists.into_iter().enumerate();
    all.flat_map(|(index, list)| list.map(|(id, dir)| ((index, BrokerId(id)), dir))).collect()
}

fn start() -> Places {
    places([[(1, 0), (2, 0)], [(1, 0), (2, 1)], [(1, 0), (2, 0)]])
}

fn end() -> Places {
    places([[(3, 1), (2, 0)], [(1, 1), (2, 1)], [(1, 1), (2, 0)]])
}

impl Site {
    #[track_caller]
    fn assert_ends_in(&mut self, options: &Options, places: &Places) {
        self.assert_ends(options, Ending::Done, "");
        assert_eq!(self.kafka.dirs.current, *places, "{}", self.said());
        assert!(self.kafka.dirs.future.is_empty() && !is_unfinished(self.bundle.path()));
        assert_eq!(self.kafka.configs, site().kafka.configs);
    }

    /// Leaves the first move inside broker 1 under way, with no run watching it.
    fn die_inside(&mut self) {
        self.kafka.meanwhile = Some(Box::new(|kafka| {
            kafka.faults.calls_left = (!kafka.dirs.future.is_empty()).then_some(0);
        }));
        assert_eq!(self.apply(&run()).result, Ending::Interrupted);
        (self.kafka.meanwhile, self.kafka.faults.calls_left) = (None, None);
    }
}

#[test]
fn a_new_replica_is_made_in_its_directory_and_never_copied_twice() {
    let mut site = site();
    site.assert_ends_in(&run(), &end());
    assert_eq!(site.kafka.dirs.moves_started, 2);
}

#[test]
fn a_run_killed_at_any_call_can_be_finished_or_rolled_back() {
    for calls in (0..).step_by(3) {
        let [mut on, mut back] = [site(), site()];
        let has_ended = on.apply_for(calls, &run());
        on.assert_ends_in(&run(), &end());
        assert_eq!(on.kafka.dirs.moves_started, 2);
        back.apply_for(calls, &run());
        back.apply_for(calls, &rollback());
        back.assert_ends_in(&rollback(), &start());
        if has_ended {
            break;
        }
    }
}

#[test]
fn an_interrupted_move_keeps_its_throttle_until_it_is_aborted() {
    let mut site = site();
    site.kafka.meanwhile =
        Some(Box::new(|kafka| kafka.faults.is_interrupted = !kafka.dirs.future.is_empty()));
    site.assert_ends(&run(), Ending::Interrupted, "may still be running, throttled");
    assert_eq!(site.kafka.configs[&Entity::Broker(BrokerId(1))][LOG_DIR_RATE], "50000000");
    (site.kafka.meanwhile, site.kafka.faults.is_interrupted) = (None, false);
    site.assert_ends_in(&abort(), &places([[(3, 1), (2, 0)], [(1, 0), (2, 1)], [(1, 0), (2, 0)]]));
    assert!(site.said().contains("Cancelled the move of t-1 to 1:/d1"));
}

#[test]
fn a_move_is_left_to_end_where_a_cancel_would_stop_retention() {
    for has_bundle in [true, false] {
        let mut site = site();
        site.kafka.faults.breaks_retention_on_cancel = true;
        site.die_inside();
        site.kafka.faults.copies_stall = true;
        let folder = has_bundle.then(|| site.bundle.path().to_owned());
        let aborted = site.apply_from(folder.as_deref(), &abort());
        assert!(aborted.result == Ending::Incomplete && aborted.message.contains("KAFKA-19458"));
        site.kafka.faults.copies_stall = false;
        site.assert_ends_in(&rollback(), &start());
    }
}

#[test]
fn a_move_that_live_writes_would_stall_is_not_started() {
    let mut site = site();
    site.kafka.writes.insert(1, 45_000_000);
    site.kafka.cluster.brokers.iter_mut().for_each(|broker| {
        broker.capacity_bytes = Some(2000 * GB);
        broker.log_dirs.iter_mut().flatten().for_each(|dir| dir.total_bytes = Some(1000 * GB));
    });
    site.assert_ends(&run(), Ending::Failed, "Run again with --log-dir-throttle 90MB/s");
    assert_eq!(site.kafka.dirs.moves_started, 1);
}

#[test]
fn a_move_whose_paused_retention_could_fill_a_disk_is_not_started() {
    // The move takes 2,000 s, in which the log grows by 20 GB on a disk that has 20 GB free.
    let cluster =
        with_dirs(sized(cluster("a", &[&[1]]), &[80 * GB]), &[100 * GB, 900 * GB], &[&[0]]);
    let moves = vec![DirMove { partition: 0, broker: BrokerId(1), from: 0, to: 1 }];
    let plan = (&cluster.assignment()[..], &DirPlan { moves, ..DirPlan::default() });
    let mut site =
        Site::with_dirs(cluster, &Request::default(), plan, &one_at_a_time(), &[]).unwrap();
    site.kafka.writes.insert(0, 10_000_000);
    site.assert_ends(&run(), Ending::Failed, "Kafka pauses retention while t-0 changes");
    assert_eq!(site.kafka.seen.writes, 0);
    let faster = Limits { log_dir_throttle: Some(BytesPerSec(100_000_000)), ..Limits::default() };
    site.assert_ends(&with(faster), Ending::Done, "");
}

/// One broker with two disks of this size, and a plan that moves each log to the second.
fn moving_over(cluster: Cluster, disk: u64, settings: &Settings) -> Site {
    let count = cluster.partitions.len();
    let cluster = with_dirs(cluster, &[disk; 2], &vec![&[0][..]; count]);
    let moved = |partition| DirMove { partition, broker: BrokerId(1), from: 0, to: 1 };
    let dirs = DirPlan { moves: (0..count).map(moved).collect(), ..DirPlan::default() };
    let after = cluster.assignment();
    Site::with_dirs(cluster, &Request::default(), (&after, &dirs), settings, &[]).unwrap()
}

#[test]
fn a_run_allows_the_growth_that_its_plan_did() {
    // The log doubles during the move: past half of the free space, yet under the fill limit.
    let mut cluster = sized(cluster("a", &[&[1]]), &[40 * GB]);
    cluster.partitions[0].write_bytes_per_sec = Some(30_000_000);
    moving_over(cluster, 100 * GB, &one_at_a_time()).assert_ends(&run(), Ending::Done, "");
}

#[test]
fn no_move_slows_another_until_that_fills_its_disks() {
    // Beside the idle t-1, the busy t-0 would grow by more than its two small disks have free.
    let mut cluster = sized(cluster("a", &[&[1], &[1]]), &[40 * GB, 100 * GB]);
    for (partition, writes) in cluster.partitions.iter_mut().zip([30_000_000, 0]) {
        partition.write_bytes_per_sec = Some(writes);
    }
    let cluster = with_dirs(cluster, &[100 * GB, 100 * GB, 1000 * GB, 1000 * GB], &[&[0], &[2]]);
    let moved = |partition, from| DirMove { partition, broker: BrokerId(1), from, to: from + 1 };
    let dirs = DirPlan { moves: vec![moved(0, 0), moved(1, 2)], ..DirPlan::default() };
    let plan = (&cluster.assignment()[..], &dirs);
    let mut site =
        Site::with_dirs(cluster, &Request::default(), plan, &Settings::default(), &[]).unwrap();
    site.kafka.meanwhile = Some(Box::new(|kafka| assert!(kafka.dirs.future.len() < 2)));
    site.assert_ends(&run(), Ending::Done, "");
}

#[test]
fn a_run_judges_its_throttle_by_the_bandwidth_that_its_plan_was_given() {
    let at = |rate| with(Limits { log_dir_throttle: Some(BytesPerSec(rate)), ..Limits::default() });
    let settings = Settings { bandwidth: Some(BytesPerSec(GB)), ..one_at_a_time() };
    let mut site = moving_over(sized(cluster("a", &[&[1]]), &[GB]), 100 * GB, &settings);
    site.assert_ends(&at(500_000_000), Ending::Failed, "more than the 400.0 MB/s");
    site.assert_ends(&at(300_000_000), Ending::Done, "");
}

#[test]
fn status_sees_the_throttle_in_use() {
    let mut site = site();
    site.die_inside();
    assert_eq!(site.overview().rates_in_use[1], Some(BytesPerSec(50_000_000)));
}

#[test]
fn plan_and_status_give_one_time() {
    use crate::rollout::{Overrides, Status};
    // Each broker is the slower in one of the two batches.
    let cluster = sized(cluster("aa", &[&[1], &[1], &[2], &[2]]), &[3 * GB, GB, GB, 3 * GB]);
    let cluster = with_dirs(cluster, &[100 * GB; 2], &[&[0][..]; 4]);
    let moved =
        |at: usize| DirMove { partition: at, broker: BrokerId(1 + at as u32 / 2), from: 0, to: 1 };
    let dirs = DirPlan { moves: (0..4).map(moved).collect(), ..DirPlan::default() };
    let (request, after, settings) = (Request::default(), cluster.assignment(), one_at_a_time());
    let planned = Rollout::new(&cluster, &request, &after, &dirs, &settings).unwrap().advice;
    let bundle = write_bundle(&cluster, &request, (&after, &dirs), &settings, &[]).unwrap();
    let status = Status::new(bundle.path(), cluster, true, Overrides::default()).unwrap();
    assert_eq!([planned.duration_seconds, status.log_dir_seconds_left], [Some(120); 2]);
}

#[test]
fn a_replica_that_a_forgetful_broker_misplaces_is_moved_at_the_end() {
    let mut site = site();
    site.kafka.faults.forgets_dirs = true;
    site.assert_ends_in(&run(), &end());
    assert_eq!(site.kafka.dirs.moves_started, 3);
}

#[test]
fn a_directory_that_fails_or_fills_makes_the_plan_stale() {
    fn second_dir(site: &mut Site, broker: usize) -> &mut crate::model::cluster::LogDir {
        &mut site.kafka.cluster.brokers[broker].log_dirs.as_mut().unwrap()[1]
    }
    let mut failed = site();
    second_dir(&mut failed, 0).failed = true;
    failed.assert_ends(&run(), Ending::Failed, "Log directory 1:/d1 has failed");
    for (broker, words) in
        [(0, "Log directory 1:/d1 would go"), (2, "Log directory 3:/d1 would go")]
    {
        let mut small = site();
        second_dir(&mut small, broker).total_bytes = Some(GB);
        small.assert_ends(&Options { dry_run: true, ..run() }, Ending::Failed, "Free space");
        small.assert_ends(&run(), Ending::Failed, words);
        assert_eq!(small.kafka.seen.writes, 0);
    }
}

#[test]
fn a_move_goes_on_throttled_after_its_broker_restarts() {
    let mut site = site();
    site.die_inside();
    let began = site.kafka.now;
    site.kafka.meanwhile = Some(Box::new(move |kafka| match (kafka.now - began).as_secs() {
        ..20 => kafka.faults.copies_stall = true,
        20..60 => kafka.stop_broker(1),
        60..70 => kafka.start_broker(1),
        _ => kafka.faults.copies_stall = false,
    }));
    site.assert_ends_in(&run(), &end());
    assert!(site.said().contains("Broker 1 is down"), "{}", site.said());
}

#[test]
fn stops_and_dry_runs_cover_the_moves_inside_brokers() {
    let mut site = site();
    site.assert_ends(&Options { dry_run: true, ..run() }, Ending::Done, "Dry run");
    for words in ["Would assign t-0 to 3:/d1", "Would assign t-2 to 1:/d1"] {
        assert!(site.said().contains(words), "{}", site.said());
    }
    assert_eq!(site.kafka.seen.writes, 0);
    site.assert_ends(
        &Options { stop_after_batch: Some(Some(2)), ..run() },
        Ending::Stopped,
        "2 of 3",
    );
    assert_eq!(site.kafka.dirs.moves_started, 1);
    site.apply(&Options { dry_run: true, ..run() });
    assert!(site.said().contains(&format!("Would set {LOG_DIR_RATE}=50000000")), "{}", site.said());
    // The last move takes 20 s at the plan's throttle, and 10 s at this one.
    let soon = Options { until: Some(site.kafka.now + seconds(19)), ..run() };
    site.assert_ends(&soon, Ending::Stopped, "would not end by");
    site.assert_ends_in(
        &Options {
            until: soon.until,
            ..with(Limits { log_dir_throttle: Some(BytesPerSec(100_000_000)), ..Limits::default() })
        },
        &end(),
    );
}

#[test]
fn planned_directories_are_reached_on_a_flaky_cluster_and_none_overfills() {
    let (mut moved, mut placed) = (0, 0);
    for seed in 0..15 {
        let cluster = random_disks(&mut fastrand::Rng::with_seed(seed));
        let request = Request::default().with(|spec| {
            spec.balance_log_dirs = true;
            spec.rebalance = true;
        });
        let Ok(plan) = planner::make(&cluster, &request, &Control::default()) else { continue };
        let settings = Settings { batch_size: Some(3), ..one_at_a_time() };
        let Ok(mut site) =
            Site::with_dirs(cluster, &request, (&plan.after, &plan.dirs), &settings, &[])
        else {
            continue;
        };
        let (before, options) = (
            site.kafka.dirs.current.clone(),
            Options { poll: Some(seconds(5)), ..accepting(&RiskKind::ALL) },
        );
        (site.kafka.faults.flakiness, site.kafka.faults.random) =
            (3, fastrand::Rng::with_seed(seed));
        while site.apply(&options).message.contains("timed out") {}
        site.kafka.faults.flakiness = 0;
        site.assert_ends(&options, Ending::Done, "");
        let dirs = &site.kafka.dirs;
        assert!(
            plan.dirs
                .moves
                .iter()
                .all(|step| dirs.current[&(step.partition, step.broker)] == step.to)
        );
        assert!(
            plan.dirs
                .new_replicas
                .iter()
                .all(|new| dirs.current[&(new.partition, new.broker)] == new.dir)
        );
        assert!(dirs.peak_fill <= 0.85, "seed {seed}: {}", dirs.peak_fill);
        assert_eq!(dirs.moves_started, plan.dirs.moves.len(), "seed {seed}");
        (moved, placed) = (moved + plan.dirs.moves.len(), placed + plan.dirs.new_replicas.len());

        site.assert_ends(
            &Options {
                action: Action::Rollback,
                ..with(Limits { max_disk_fill: Some(Fraction(1.0)), ..Limits::default() })
            },
            Ending::Done,
            "Rolled back",
        );
        assert_eq!(site.kafka.dirs.current, before, "seed {seed}");
    }
    assert!(moved > 20 && placed > 20, "{moved} {placed}");
}
