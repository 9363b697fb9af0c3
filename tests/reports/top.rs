//! `rackplan top`.

use serde_json::{Value, json};

use crate::support::{Desk, GB, assert_says, flat, two_racks};

/// `archive` is large and idle, `clicks` is written most and kept for ever, and `prices` is read most.
fn desk() -> Desk {
    let partition = |topic, number, replicas: [u32; 2], [size, writes, reads]: [u64; 3]| {
        json!({"topic": topic, "partition": number, "replicas": replicas, "size_bytes": size * GB,
               "write_bytes_per_sec": writes * 1000, "read_bytes_per_sec": reads * 1000})
    };
    Desk::new(&json!({
        "brokers": [{"id": 1, "rack": "a"}, {"id": 2, "rack": "b"}, {"id": 3, "rack": "c"}],
        "topics": [{"topic": "prices", "retention_ms": 3_600_000}, {"topic": "clicks", "retention_ms": -1}],
        "partitions": [
            partition("archive", 0, [1, 2], [70, 0, 0]),
            partition("clicks", 0, [1, 2], [5, 100, 0]),
            partition("clicks", 1, [2, 3], [15, 300, 0]),
            partition("prices", 0, [3, 1], [10, 200, 5000]),
        ],
    }))
}

fn listed(desk: &Desk, flags: &str) -> Value {
    let report = desk.json(&format!("top cluster.json {flags}"));
    let percent = |row: &Value| (row["share"].as_f64().unwrap() * 100.0).round() as u32;
    report["heaviest"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["name"], percent(row)]))
        .collect()
}

#[test]
fn each_measure_has_its_own_order() {
    let desk = desk();
    assert_eq!(listed(&desk, ""), json!([["archive", 70], ["clicks", 20], ["prices", 10]]));
    assert_eq!(listed(&desk, "--by in"), json!([["clicks", 67], ["prices", 33]]));
    assert_eq!(listed(&desk, "--by out --limit 1"), json!([["prices", 93]]));
    assert_eq!(listed(&desk, "--by growth"), json!([["clicks", 100]]));
    assert_eq!(
        listed(&desk, "--by in --broker 3 --partitions"),
        json!([["clicks-1", 60], ["prices-0", 40]])
    );
    assert_eq!(listed(&desk, "--by out --broker 1"), json!([["clicks", 100]]));
    assert_says(
        &flat(&desk.summary("top cluster.json --by in --broker 3")),
        &[
            "clicks is 60% of broker 3's network in",
            "Topic Share Disk use Network in Network out Daily growth",
        ],
    );
}

#[test]
fn what_is_unknown_is_refused_with_the_cause() {
    assert_says(&desk().run("top cluster.json --broker 9").exits(1).stderr, &["no broker 9"]);
    let bare = Desk::new(&two_racks());
    assert_says(
        &bare.run("top cluster.json").exits(1).stderr,
        &["--by disk needs partition sizes"],
    );
    assert_says(
        &bare.run("top cluster.json --by out").exits(1).stderr,
        &["read rates or --fan-out"],
    );
}
