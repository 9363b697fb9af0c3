//! The throttle model against the clock. It measures time, so it runs only when asked for.

use std::time::Instant;

use serde_json::Value;

use super::assert_applied;
use crate::harness::{ANY_DISK, Kafka, Run, Tools};

const THROTTLE: &str = "2MB/s";
const MEGABYTES_EACH: usize = 50;
const WRITES_EACH: usize = 50_000;

#[test]
#[ignore = "a benchmark of about seven minutes"]
fn a_throttled_move_takes_as_long_as_predicted() {
    let kafka = Kafka::start(&["a", "a", "a", "a"]);
    let mut errors = Vec::new();
    // One leader feeds the others while producers write; then two leaders feed one broker.
    let jobs: [(&str, [&[i32]; 4], &str, usize); 2] = [
        ("busy", [&[1, 2]; 4], "--remove-broker=2", WRITES_EACH),
        ("quiet", [&[1, 3], &[1, 3], &[2, 3], &[2, 3]], "--replace-broker=3=4", 0),
    ];
    for (topic, lists, request, writes) in jobs {
        kafka.create_topic(topic, &lists, &[]);
        kafka.fill(topic, MEGABYTES_EACH * 1000);
        let writer = (writes > 0).then(|| kafka.keep_writing(topic, writes));
        let mut plan = kafka.rackplan("plan");
        plan.args(ANY_DISK).args([request, "--topics", topic, "--throttle", THROTTLE]);
        // Exit status 4 says that the other job's topic stays on the broker.
        let report = plan.args(["--sample", "10s", "--format", "json", "--out", topic]).finish();
        assert!(matches!(report.code, Some(0 | 4)), "{report}");
        let advice = &serde_json::from_str::<Value>(&report.stdout).unwrap()["throttle"];
        let predicted = advice["duration_seconds"].as_f64().unwrap();

        let began = Instant::now();
        kafka.apply(topic, Tools::WithSh).arg("--accept-risk").success();
        let measured = began.elapsed().as_secs_f64();
        drop(writer);
        assert_applied(&kafka, topic);
        let error = predicted / measured - 1.0;
        println!(
            "{topic}: floor {} B/s, limited by {}, predicted {predicted:.0} s, measured {measured:.0} s, {:+.0}%",
            advice["floor_bytes_per_sec"],
            advice["limiting_broker"],
            100.0 * error
        );
        errors.push(error);
    }
    assert!(errors.iter().all(|error| error.abs() <= 0.25), "off by more than 25%: {errors:?}");
}
