//! `apply` and `status` on a cluster that is being written to throughout.
//!
//! Starting brokers is most of the cost, so one cluster of each release goes through every scenario.

mod benchmark;
mod brokers;
mod handover;
mod interruptions;
mod old_bundle;
mod rights;
mod throttles;

use std::{collections::BTreeSet, process::Command};

use serde_json::Value;

use crate::harness::{ANY_DISK, Kafka, Leashed, Release, Run, Setup, scenarios, wait_until};

const MIN_ISR_2: [(&str, &str); 1] = [("min.insync.replicas", "2")];
/// Kafka allows this name, which a careless command line takes for an option.
const DASHED: &str = "--delete";
/// At this rate a copy lasts far longer than a test waits for anything.
const CRAWL: [&str; 2] = ["--throttle", "2000"];

#[test]
fn plans_run_on_the_newest_kafka() {
    run_scenarios(Release::Newest);
}

#[test]
fn plans_run_on_kafka_3_9() {
    run_scenarios(Release::V3_9);
}

fn run_scenarios(release: Release) {
    let mut setup =
        rights::setup(Setup { release, racks: vec!["a", "b", "c"], ..Setup::default() });
    // A throttled follower still makes one fetch in each quota window, so fetches must be small.
    setup.properties.push("replica.fetch.max.bytes=65536".into());
    let mut kafka = Kafka::start_with(setup);
    kafka.create_topic("orders", &[&[1, 2, 3][..]; 4], &MIN_ISR_2);
    kafka.create_topic(DASHED, &[&[2, 3, 1][..]; 4], &MIN_ISR_2);
    let mut records = kafka.fill("orders", 2000);
    records.extend(kafka.fill(DASHED, 200));
    let writers = ["orders", DASHED].map(|topic| kafka.keep_writing(topic, 1000));

    scenarios!(&mut kafka;
        brokers::add_a_broker,
        brokers::drain_a_broker,
        brokers::restart_the_receiver_and_the_controller,
        brokers::replace_a_dead_broker,
        brokers::move_leaders_and_abort_beside_a_dead_broker,
        brokers::repair_beside_a_hung_broker,
        interruptions::stop_abort_kill_and_roll_back,
        handover::abort_and_resume_without_the_bundle,
        handover::plan_again_after_a_stop,
        handover::skip_a_deleted_topic,
        throttles::keep_to_the_operators_limits,
        throttles::start_nothing_that_live_writes_would_stall,
        throttles::relieve_a_broker_whose_writes_crowd_its_throttle,
        throttles::clear_what_kafkas_tool_left,
        old_bundle::finish_a_half_run_bundle,
        rights::change_a_replication_factor_with_the_listed_rights,
    );

    for writer in writers {
        let written = writer.stop();
        assert!(!written.is_empty());
        records.extend(written);
    }
    kafka.assert_holds(&records);
}

/// Exit status 4 says that topics outside the request stay on a broker.
#[track_caller]
fn plan(kafka: &Kafka, bundle: &str, request: &[&str]) {
    let planned =
        kafka.rackplan("plan").args(ANY_DISK).args(["--out", bundle]).args(request).finish();
    assert!(matches!(planned.code, Some(0 | 4)), "{planned}");
}

fn apply(kafka: &Kafka, bundle: &str) -> Command {
    let mut apply = kafka.rackplan("apply");
    apply.args(["--plan", bundle]);
    apply
}

/// The events of one kind in the output of `--format json`. The last line may be incomplete.
fn events(output: &str, kind: &str) -> Vec<Value> {
    let lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let events = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["event"] == kind).collect()
}

/// Starts a run with `--format json`, and returns once it has moves under way.
#[track_caller]
fn start(apply: &mut Command) -> Leashed {
    let mut run = Leashed::spawn(apply.args(["--accept-risk", "--format", "json"]));
    wait_until("something is moving", || {
        if let Some(ended) = run.try_finish() {
            panic!("the run ended: {ended}");
        }
        events(&run.printed().stdout, "progress")
            .iter()
            .any(|event| event["partitions_moving"] != 0)
    });
    run
}

#[track_caller]
fn await_throttles(kafka: &Kafka, expected: &BTreeSet<String>) {
    wait_until(&format!("the throttles are {expected:?}"), || {
        kafka.throttle_settings() == *expected
    });
}

/// The throttles are the operator's own, and no run has left a record.
#[track_caller]
fn await_nothing_of_ours(kafka: &Kafka, throttles: &BTreeSet<String>) {
    await_throttles(kafka, throttles);
    let quotas =
        kafka.tool("kafka-configs").args(["--describe", "--entity-type=clients"]).success();
    assert!(!quotas.contains("rackplan"), "{quotas}");
}

#[track_caller]
fn configure(kafka: &Kafka, kind: &str, name: &str, change: [&str; 2]) {
    let entity = ["--entity-type", kind, "--entity-name", name];
    kafka.tool("kafka-configs").arg("--alter").args(entity).args(change).success();
}

/// The plan's lists are in place, its leaders lead, and `status` agrees.
#[track_caller]
fn assert_applied(kafka: &Kafka, bundle: &str) {
    kafka.await_lists_of(&format!("{bundle}/reassignment.json"));
    let status = kafka.status(bundle);
    assert!(status["state"] == "done" && status["elections_left"] == 0, "{status}");
}
