use serde_json::{Value, json};

use super::{cluster, goals, plan};

/// Twelve partitions of 100 GB on broker 1, and two empty brokers.
fn one_full_broker() -> Value {
    let mut cluster = cluster(&["a"; 3], &[("t", &[&[1][..]; 12])]);
    for partition in cluster["partitions"].as_array_mut().unwrap() {
        partition["size_bytes"] = json!(100_000_000_000u64);
    }
    cluster
}

/// How many partitions the plan gives brokers 2 and 3.
fn received(cluster: &Value, flags: &str) -> [usize; 2] {
    // With so little capacity, broker 1 stays above the fill limit.
    let status = if flags.contains("--capacity") { 4 } else { 0 };
    let changes = plan(cluster, flags).ends(status, &[]).changes();
    ["[2]", "[3]"].map(|list| changes.iter().filter(|change| change.ends_with(list)).count())
}

#[test]
fn limits_decide_who_receives_and_how_much() {
    for (flags, expected) in [
        ("", [4, 4]),
        ("--exclude-broker 2", [0, 6]),
        ("--only-to 2", [6, 0]),
        ("--leaders-only", [0, 0]),
        ("--max-moves 4", [2, 2]),
        ("--max-bytes 250GB", [1, 1]),
        ("--broker-weight 3=2", [3, 6]),
        ("--tolerance 25% --disk-tolerance 50%", [3, 4]),
        ("--capacity 300GB", [2, 2]),
        ("--capacity 300GB --max-disk-fill 100%", [3, 3]),
    ] {
        let mut got = received(&one_full_broker(), flags);
        got[..if flags.contains("tolerance") { 2 } else { 0 }].sort_unstable();
        assert_eq!(got, expected, "{flags}");
    }
}

#[test]
fn a_drain_that_cannot_fit_is_refused() {
    plan(&one_full_broker(), "--remove-broker 1 --capacity 600GB")
        .ends(1, &["overfills broker", "--max-disk-fill"]);
}

#[test]
fn write_rates_even_out_traffic_without_copying() {
    let mut busy = cluster(&["a", "a"], &[("t", &[&[1, 2], &[1, 2], &[2, 1], &[2, 1]])]);
    for (index, rate) in [900, 1000, 100, 100].into_iter().enumerate() {
        busy["partitions"][index]["write_bytes_per_sec"] = json!(rate);
    }
    let goals = goals(&busy, "");
    assert_eq!(
        [goals["traffic"], goals["moves"], goals["elections"]],
        [(0, true), (0, true), (2, true)]
    );
}
