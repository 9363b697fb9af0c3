//! One run at a time, whatever the folder or machine, and nothing left behind by any of them.

use std::{cell::RefCell, rc::Rc};

use fastrand::Rng;

use super::*;
use crate::execute::admin::Admin;

/// As `cp -r` would, or a fresh checkout if `with_run` is false.
fn copy_of(folder: &Path, with_run: bool) -> TempDir {
    fn copy(from: &Path, to: &Path, with_run: bool) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            match entry.path().is_dir() {
                true if entry.file_name() == "run" && !with_run => {}
                true => copy(&entry.path(), &to.join(entry.file_name()), with_run),
                false => _ = fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
            }
        }
    }
    let bundle = empty_bundle();
    copy(folder, bundle.path(), with_run);
    bundle
}

/// A plan from the cluster as it is. Like the planner, it leaves moving partitions alone.
fn plan_again(kafka: &mut Kafka, mut list: impl FnMut(usize) -> Replicas) -> TempDir {
    let cluster = kafka.read_cluster().unwrap();
    let mut after = cluster.assignment();
    for index in (0..after.len()).filter(|&index| cluster.partitions[index].moving.is_none()) {
        after[index] = list(index);
    }
    let plan = (&after[..], &DirPlan::default());
    write_bundle(&cluster, &Request::default(), plan, &one_at_a_time(), &[]).unwrap()
}

/// Runs another process while the present one stands still, alive or `frozen`.
fn intrude(kafka: &mut Kafka, folder: Option<&Path>, options: &Options, frozen: bool) -> Outcome {
    let own = std::mem::take(&mut kafka.process);
    let calls_left = kafka.faults.calls_left.take();
    kafka.process.heartbeat = own.heartbeat.clone().filter(|_| !frozen);
    let outcome = apply(folder.map(read_bundle).as_ref(), options, kafka, &mut drop);
    (kafka.process, kafka.faults.calls_left) = (own, calls_left);
    outcome
}

#[test]
fn a_plan_made_after_a_stop_waits_for_the_moves_and_leaves_no_throttle() {
    let mut site = Site::mixed().with_earlier_throttles();
    let configs = site.kafka.configs.clone();
    site.begin_and_die();
    site.kafka.meanwhile =
        Some(Box::new(|kafka| kafka.faults.copies_stall = kafka.now < seconds(60)));
    site.bundle = plan_again(&mut site.kafka, |_| ids(&[5, 4]));
    site.assert_ends(&run(), Ending::Done, "Finished.");
    assert!(site.said().contains("Waiting for an earlier run's moves"), "{}", site.said());
    assert!(site.kafka.configs == configs && site.kafka.records.0.is_empty());
}

#[test]
fn aborting_two_stopped_runs_puts_back_neither_ones_throttles() {
    let mut site = Site::mixed().with_earlier_throttles();
    let configs = site.kafka.configs.clone();
    site.begin_and_die();
    site.kafka.faults.copies_stall = false;
    let second = plan_again(&mut site.kafka, |_| ids(&[5, 4]));
    site.begin_and_die_in(second.path(), &run());
    site.assert_ends(&abort(), Ending::Done, "Another plan's moves of");
    assert!(!site.kafka.moving().is_empty());
    assert_eq!(site.apply_from(Some(second.path()), &abort()).result, Ending::Done);
    assert!(site.kafka.configs == configs && site.kafka.records.0.is_empty());
}

#[test]
fn a_colleague_without_the_bundle_sees_the_run_and_can_end_it_in_any_way() {
    for (options, end) in [(run(), END), (abort(), START), (rollback(), START)] {
        let mut site = Site::mixed().with_earlier_throttles();
        let (configs, folder) = (site.kafka.configs.clone(), site.bundle.path().to_owned());
        site.begin_and_die_in(&folder, &Options { process: "ana@ops".into(), ..at_most(1) });
        site.wait(seconds(20));
        let shown = site.overview().to_string();
        for words in ["by ana@ops has shown no sign of life", "1 move under way", "(rackplan's)"] {
            assert!(shown.contains(words), "{shown}");
        }
        site.kafka.faults.copies_stall = options.action == Action::Abort;
        site.assert_ends_alone(&options, Ending::Done, "");
        assert_eq!(site.kafka.lists(), end);
        assert_eq!(site.kafka.seen.most_moving, 1, "the first run's limits still hold");
        assert!(site.kafka.configs == configs && site.kafka.records.0.is_empty());
        site.assert_ends_alone(&run(), Ending::Failed, "No unfinished run is recorded");
    }
}

#[test]
fn a_resume_stops_where_the_first_run_would_have_and_then_goes_on() {
    for has_bundle in [false, true] {
        let mut site = Site::mixed();
        let folder = site.bundle.path().to_owned();
        site.begin_and_die_in(&folder, &Options { stop_after_batch: Some(None), ..at_most(1) });
        site.kafka.faults.copies_stall = false;
        let (folder, resume) = (has_bundle.then_some(&*folder), Options { resume: true, ..run() });
        let stopped = site.apply_from(folder, &resume);
        assert!(stopped.message.starts_with("Stopped with 1 of"), "{}", site.said());
        assert_eq!(stopped.message.contains("--resume"), !has_bundle);
        assert_eq!(site.kafka.seen.most_moving, 1);
        assert_eq!(site.apply_from(folder, &resume).result, Ending::Done);
    }
}

#[test]
fn a_rollback_is_not_run_forward_from_a_copy_or_by_a_resume() {
    let mut site = Site::mixed();
    let (folder, copy) = (site.bundle.path().to_owned(), copy_of(site.bundle.path(), false));
    site.assert_ends_on(&run(), END);
    site.begin_and_die_in(&folder, &rollback());
    site.kafka.faults.copies_stall = false;
    assert!(site.overview().rollback_of(&read_bundle(copy.path()).plan.id).is_some());
    let forward = site.apply_from(Some(copy.path()), &run());
    assert!(forward.message.contains("is being rolled back"), "{forward:?}");
    site.assert_ends_alone(&run(), Ending::Done, "Rolled back.");
    assert_eq!(site.kafka.lists(), START);
}

#[test]
fn a_second_run_at_any_moment_never_writes_beside_the_first() {
    let mut refusals = 0;
    for calls in (0..150).step_by(2) {
        let mut site = Site::mixed().with_earlier_throttles();
        let (configs, copy) = (site.kafka.configs.clone(), copy_of(site.bundle.path(), false));
        let second = Rc::new(RefCell::new(None));
        let seen = Rc::clone(&second);
        site.kafka.at_call = Some((
            calls,
            Box::new(move |kafka| {
                *seen.borrow_mut() = Some(intrude(kafka, Some(copy.path()), &run(), false))
            }),
        ));
        site.apply(&run());
        let second = second.take().unwrap();
        refusals += usize::from(second.message.contains("Another `rackplan apply` is running"));
        assert_eq!(site.kafka.lists(), END, "after {calls} calls: {}", site.said());
        assert!(site.kafka.configs == configs && site.kafka.records.0.is_empty());
    }
    assert!(refusals > 70, "{refusals}");
}

#[test]
fn of_two_that_find_the_cluster_free_the_later_gives_way() {
    let mut site = Site::mixed();
    site.begin_and_die();
    let (rival, writes) = (std::mem::take(&mut site.kafka.records), site.kafka.seen.writes);
    let records = rival.clone();
    site.kafka.at_call = Some((1, Box::new(move |kafka| kafka.records = records.clone())));
    site.assert_ends(&run(), Ending::Failed, "Another `rackplan apply` is running");
    assert!(site.kafka.records == rival && site.kafka.seen.writes == writes);
}

#[test]
fn a_run_that_was_frozen_and_taken_over_writes_nothing_more() {
    let mut site = Site::mixed();
    let mut has_woken = false;
    site.kafka.meanwhile = Some(Box::new(move |kafka| {
        if !kafka.moving().is_empty() && !std::mem::replace(&mut has_woken, true) {
            kafka.faults.copies_stall = true;
            assert_eq!(intrude(kafka, None, &abort(), true).result, Ending::Done);
        }
    }));
    site.assert_ends(&run(), Ending::Failed, "took over the cluster");
    assert_eq!(site.kafka.lists(), START);
    assert!(site.kafka.configs.is_empty() && site.kafka.records.0.is_empty());
}

/// The simulated cluster itself fails a write without the lock, an unthrottled copy, and the copies
/// of two plans at once.
#[test]
fn no_sequence_of_starts_kills_copies_plans_and_aborts_leaves_anything_behind() {
    let mut moves = 0;
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let mut site = Site::mixed().with_earlier_throttles();
        // An item for no move would rightly be cleared as left over.
        site.set(topic("t"), LISTS[0], "*");
        let configs = site.kafka.configs.clone();
        let mut folders = vec![copy_of(site.bundle.path(), false)];
        for _ in 0..random.usize(3..12) {
            let folder = folders[random.usize(..folders.len())].path().to_owned();
            match random.u8(..10) {
                0 => folders.push(copy_of(&folder, random.bool())),
                1 | 2 => folders
                    .push(plan_again(&mut site.kafka, |_| ids(&random.choose_multiple(1..=5, 2)))),
                3 => site.wait(seconds(random.u64(..30))),
                _ => run_until_stopped(&mut site, &folder, random),
            }
        }
        let last = folders[random.usize(..folders.len())].path();
        match random.u8(..3) {
            0 => site.assert_ends_alone(&abort(), Ending::Done, ""),
            1 => {
                site.wait(seconds(100));
                site.assert_ends_alone(&clear(), Ending::Done, "");
                assert_eq!(site.kafka.configs, configs, "seed {seed}:\n{}", site.said());
                site.assert_ends_alone(&abort(), Ending::Done, "");
            }
            _ => {
                let fresh = plan_again(&mut site.kafka, |_| ids(&[1, 2]));
                let outcome = site.apply_from(Some(fresh.path()), &run());
                assert_eq!(outcome.result, Ending::Done, "seed {seed}:\n{}", site.said());
                site.apply_from(Some(last), &abort());
            }
        }
        assert_eq!(site.kafka.configs, configs, "seed {seed}:\n{}", site.said());
        assert_eq!(site.kafka.records, Default::default(), "seed {seed}:\n{}", site.said());
        moves += site.kafka.seen.moves_started;
    }
    assert!(moves > 1000, "{moves}");
}

/// Any action, with or without the folder. It is killed, interrupted, or has a rival at some point.
fn run_until_stopped(site: &mut Site, folder: &Path, random: &mut Rng) {
    let mut action = || random.choice([run(), run(), run(), abort(), rollback(), clear()]).unwrap();
    let (options, rival) = (action(), action());
    let has_folder = |options: &Options, random: &mut Rng| {
        !matches!(options.action, Action::ClearThrottles { .. }) && random.u8(..4) > 0
    };
    let rivals_folder = has_folder(&rival, random).then(|| folder.to_owned());
    let (at, event) = (site.kafka.now + seconds(random.u64(..45)), random.u8(..4));
    let mut is_due = true;
    site.kafka.meanwhile = Some(Box::new(move |kafka| {
        if kafka.now >= at && std::mem::take(&mut is_due) {
            match event {
                0 | 1 => _ = intrude(kafka, rivals_folder.as_deref(), &rival, event == 0),
                _ => kafka.faults.is_interrupted = true,
            }
        }
    }));
    site.kafka.faults.calls_left = random.bool().then(|| random.usize(..150));
    site.apply_from(has_folder(&options, random).then_some(folder), &options);
    site.kafka.meanwhile = None;
    site.kafka.faults = Default::default();
}
