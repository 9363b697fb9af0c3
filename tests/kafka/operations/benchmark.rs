//! Runs against the clock. They measure time, so they run only when asked for.

use std::time::Instant;

use serde_json::Value;

use super::assert_applied;
use crate::harness::{ANY_DISK, Kafka, Run, attempt};

const THROTTLE: usize = 2_000_000;

struct Job {
    topic: &'static str,
    lists: &'static [&'static [i32]],
    request: &'static str,
    /// Each partition's size in kB, and its writes in bytes a second.
    kilobytes: usize,
    writes: usize,
    /// How many partitions the busiest broker sends or receives.
    busiest: usize,
}

const JOBS: [Job; 3] = [
    Job {
        topic: "empty",
        lists: &[ONE_LEADER; 60],
        request: "--replace-broker=2=4",
        kilobytes: 0,
        writes: 0,
        busiest: 60,
    },
    // Two leaders feed one broker.
    Job {
        topic: "quiet",
        lists: &TWO_LEADERS,
        request: "--replace-broker=3=4",
        kilobytes: 8000,
        writes: 0,
        busiest: 24,
    },
    // One leader feeds two brokers while producers write.
    Job {
        topic: "busy",
        lists: &[ONE_LEADER; 12],
        request: "--remove-broker=2",
        kilobytes: 15_000,
        writes: 8000,
        busiest: 12,
    },
];

const ONE_LEADER: &[i32] = &[1, 2];
const TWO_LEADERS: [&[i32]; 24] = {
    let mut lists: [&[i32]; 24] = [&[1, 3]; 24];
    let mut index = 0;
    while index < 12 {
        lists[index] = &[2, 3];
        index += 1;
    }
    lists
};

#[test]
#[ignore = "a benchmark of about five minutes"]
fn a_plan_takes_as_long_as_its_busiest_broker_needs() {
    let kafka = Kafka::start(&["a", "a", "a", "a"]);
    let failed: Vec<_> =
        JOBS.iter().filter_map(|job| attempt(job.topic, || measure(&kafka, job))).collect();
    assert!(failed.is_empty(), "these missed a target: {failed:?}");
}

fn measure(kafka: &Kafka, job: &Job) {
    let Job { topic, request, .. } = *job;
    kafka.create_topic(topic, job.lists, &[]);
    kafka.fill(topic, job.kilobytes);
    let _writer = (job.writes > 0).then(|| kafka.keep_writing(topic, job.writes));
    let mut plan = kafka.rackplan("plan");
    plan.args(ANY_DISK);
    plan.args([request, "--topics", topic, "--throttle", &THROTTLE.to_string()]);
    plan.args((job.writes > 0).then_some("--sample=10s"));
    let report = plan.args(["--format", "json", "--out", topic]).finish();
    assert!(matches!(report.code, Some(0 | 4)), "{report}");
    let advice = &serde_json::from_str::<Value>(&report.stdout).unwrap()["throttle"];
    let predicted = advice["duration_seconds"].as_f64().unwrap();

    let mut run = kafka.script(topic);
    let began = Instant::now();
    run.arg("--accept-risk").success();
    let measured = began.elapsed().as_secs_f64();
    assert_applied(kafka, topic);
    let ideal = (job.busiest * job.kilobytes * 1000) as f64 / THROTTLE as f64;
    println!(
        "{topic}: bytes over throttle {ideal:.0} s, predicted {predicted:.0} s, measured {measured:.1} s"
    );
    match job.kilobytes {
        0 => assert!(measured < 10.0),
        _ => assert!(measured <= 1.2 * ideal && (predicted / measured - 1.0).abs() <= 0.15),
    }
}
