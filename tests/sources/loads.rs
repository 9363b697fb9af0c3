//! Sizes and rates in snapshots and log directories.

use serde_json::{Value, json};

use crate::{assert_mentions, assert_refused, column, merging::log_dirs, read, run};

/// Partitions of one topic on brokers 1, 2 and 3, each with these further fields.
fn snapshot(fields: &[Value]) -> Value {
    let rows = fields.iter().enumerate().map(|(number, fields)| {
        let mut row = json!({"topic": "t", "partition": number, "replicas": [1, 2, 3]});
        row.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        row
    });
    json!({"partitions": rows.collect::<Value>()})
}

#[test]
fn fractions_are_rounded_up_and_null_is_unknown() {
    let given = json!({"messages_per_sec": 0.2, "read_bytes_per_sec": 1.5e3, "size_bytes": null});
    let row = &read(snapshot(&[given]).to_string())["partitions"][0];
    assert_eq!((&row["messages_per_sec"], &row["read_bytes_per_sec"]), (&json!(1), &json!(1500)));
    assert_eq!(row.get("size_bytes"), None);
}

#[test]
fn replica_sizes_give_the_partition_its_size_and_are_kept_only_where_they_differ() {
    let given = [json!({"replica_bytes": [5, 9, 7]}), json!({"replica_bytes": [4, 4, 4]})];
    let rows = &read(snapshot(&given).to_string())["partitions"];
    assert_eq!(column(rows, "size_bytes"), json!([9, 4]));
    assert_eq!(column(rows, "replica_bytes"), json!([[5, 9, 7], null]));
}

#[test]
fn impossible_loads_are_refused() {
    for (fields, cause) in [
        (json!({"replica_bytes": [1, 2]}), "t-0 needs one figure in replica_bytes for each"),
        (json!({"replica_bytes": [1, 2, 3], "size_bytes": 2}), "largest of its replica_bytes, 3"),
        (json!({"replica_bytes": [1, -2, 3]}), "cannot be negative"),
        (json!({"messages_per_sec": -0.5}), "cannot be negative"),
        (json!({"read_bytes_per_sec": 6e12}), "read rates add up to more than the limit"),
        (json!({"messages_per_sec": 6e12}), "message rates add up to more than the limit"),
    ] {
        // The second partition counts towards the totals at its topic's mean.
        assert_refused(snapshot(&[fields, json!({})]).to_string(), &[cause]);
    }
    let broker = json!({"brokers": [{"id": 1, "network_bytes_per_sec": 0}], "partitions": []});
    assert_refused(broker.to_string(), &["broker 1 has a network capacity of 0"]);
}

#[test]
fn log_directories_give_each_replica_its_own_size() {
    let saved = json!({"replica_bytes": [1, 2, 3]});
    let topics = snapshot(&[json!({}), saved.clone(), saved]).to_string();
    // Broker 3 did not answer, and broker 4 holds a stray that is larger than any replica.
    let sizes = log_dirs(&[
        (1, &[("t-0", 50), ("t-1", 8)]),
        (2, &[("t-0", 200), ("t-1", 8)]),
        (4, &[("t-0", 900)]),
    ]);
    let rows = &run("snapshot t s", &[("t", &topics), ("s", &sizes)]).snapshot()["partitions"];
    assert_eq!(column(rows, "size_bytes"), json!([200, 8, 3]));
    assert_eq!(column(rows, "replica_bytes"), json!([[50, 200, 200], null, [1, 2, 3]]));
}

#[test]
fn unknown_rates_are_named_and_coverage_is_by_stored_bytes() {
    let known = json!({"size_bytes": 30, "write_bytes_per_sec": 1, "read_bytes_per_sec": 1});
    let mut given = snapshot(&[known, json!({"size_bytes": 10})]);
    given["rates"] = json!({"source": "sample", "window_seconds": 60, "coverage": 1});
    let outcome = run("snapshot s", &[("s", &given.to_string())]);
    assert_mentions(
        &outcome.stderr,
        &["No write rate or read rate is known for 1 partition (t-1)"],
    );
    assert_eq!(outcome.snapshot()["rates"]["coverage"], 0.75);
}

#[test]
fn a_saved_sample_moves_nothing_unless_a_goal_names_the_load() {
    let row = |number: u32, rate: u32| {
        json!({"topic": "t", "partition": number, "replicas": [number / 2 + 1],
               "size_bytes": 1000, "write_bytes_per_sec": rate})
    };
    let mut given = json!({"partitions": [row(0, 9000), row(1, 9000), row(2, 10), row(3, 10)]});
    let copies = |given: &Value, flags: &str| {
        let command = format!("plan s --racks 1=a,2=a --format json{flags}");
        run(&command, &[("s", &given.to_string())]).snapshot()["changes"]["copies"].clone()
    };
    assert_eq!(copies(&given, ""), 2);
    given["rates"] = json!({"source": "sample", "window_seconds": 1});
    assert_eq!(copies(&given, ""), 0);
    assert_eq!(copies(&given, " --goals ingress,replicas"), 2);
}
