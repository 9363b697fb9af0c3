//! The limits in `docs/limits.md` that a test can reach cheaply.

use std::fs::File;

use itertools::Itertools;
use serde_json::json;

use crate::{assert_mentions, assert_refused, rackplan, read};

fn rows(rows: impl Iterator<Item = serde_json::Value>) -> String {
    json!({"partitions": rows.collect_vec()}).to_string()
}

#[test]
fn a_huge_file_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    File::set_len(file.as_file(), 1 << 40).unwrap();
    let output = rackplan().arg("snapshot").arg(file.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["over the limit of 1 GiB"]);
}

#[test]
fn endless_lines_and_noise_are_refused() {
    assert_refused("x".repeat(9 << 20), &["line 1", "over the limit of 8 MiB"]);
    assert_refused("noise\n".repeat(200_000), &["line 100001", "lines in a row"]);
    assert_refused(r#"{"a":1}"#.repeat(200_000), &["line 1", "lines in a row"]);
}

#[test]
fn deep_nesting_uses_no_stack() {
    let deep = "[".repeat(1 << 20) + &"]".repeat(1 << 20);
    assert_refused(format!(r#"{{"partitions": {deep}}}"#), &["line 1", "expected an object"]);
    let partitions = r#""partitions": [{"topic": "t", "partition": 0, "replicas": [1]}]"#;
    assert_eq!(
        read(format!(r#"{{"note": {deep}, {partitions}}}"#)),
        read(format!("{{{partitions}}}"))
    );
}

#[test]
fn brokers_and_replicas_are_counted() {
    let spread = |n| rows((0..n).map(|p| json!({"topic": "t", "partition": p, "replicas": [p]})));
    assert_eq!(read(spread(10_000))["brokers"][9999]["id"], 9999);
    assert_refused(spread(10_001), &["more brokers than the limit of 10000"]);
    let listing = (0..10_001).map(|id| format!("b:1 (id: {id} rack: a) -> (")).join("\n");
    assert_refused(listing, &["line 10001", "more brokers than the limit"]);
    let wide = |n| format!("Topic: t Partition: 0 Replicas: {}", (0..n).join(","));
    assert_eq!(read(wide(64))["partitions"][0]["replicas"][63], 63);
    assert_refused(wide(65), &["more replicas than the limit of 64"]);
}

#[test]
fn names_have_a_length() {
    let named = |n| format!("Topic: {} Partition: 0 Replicas: 1", "t".repeat(n));
    assert_eq!(read(named(249))["brokers"][0]["id"], 1);
    assert_refused(named(250), &["not a topic name"]);
    assert_refused(format!("b:1 (id: 1 rack: {}) -> (", "r".repeat(256)), &["255 bytes"]);
}

#[test]
fn figures_that_could_overflow_a_sum_are_refused() {
    // The second partition is estimated from the first, which doubles the sum.
    let with = |field: &str, figure: u64| {
        let row = |p, figure| json!({"topic": "t", "partition": p, "replicas": [1], field: figure});
        rows([row(0, Some(figure)), row(1, None)].into_iter())
    };
    assert_refused(with("size_bytes", 60_000_000_000_000_000), &["sizes add up", "100.0 PB"]);
    assert_refused(with("size_bytes", u64::MAX), &["sizes add up"]);
    assert_refused(with("write_bytes_per_sec", u64::MAX), &["write rates add up"]);
    let brokers = json!({"brokers": [{"id": 1, "capacity_bytes": u64::MAX}], "partitions": []});
    assert_refused(brokers.to_string(), &["disks add up"]);
}
