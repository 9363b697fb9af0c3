//! Each line of a plan's summary names its subject, and says one thing.

use serde_json::json;

use crate::support::*;

#[test]
fn topics_that_end_even_within_their_pools_do_not_get_worse() {
    let example = |name| format!("{}/plans/tenant-brokers/{name}", env!("CARGO_MANIFEST_DIR"));
    let desk = Desk::new(&json!({}));
    for name in ["cluster.json", "policy.toml"] {
        desk.write(name, std::fs::read_to_string(example(name)).unwrap());
    }
    let report = desk.json("plan cluster.json --policy policy.toml");
    assert_eq!(report["after"]["topic_excess"], 0);
}

#[test]
fn a_range_that_rises_is_not_shown_as_a_gain() {
    let lists = [&[1][..], &[1], &[2], &[3], &[3], &[3]];
    let desk = Desk::new(&with(cluster(&["a"; 3], &lists), "partitions", "size_bytes", 100 * GB));
    let text = flat(&desk.summary("plan cluster.json --remove-broker 2,3"));
    let (better, worse) = text.split_once("Gets worse").unwrap();
    assert_says(better, &["Disk use beyond a fair share"]);
    assert!(!better.contains("600.0 GB"), "{text}");
    assert_says(worse, &["Disk use on the busiest broker 300.0 GB → 600.0 GB"]);
}

#[test]
fn a_plan_for_failover_alone_says_what_it_gains() {
    let desk = Desk::new(&cluster(&["a", "b", "c"], &[&[1, 2, 3][..]; 4]));
    let text = desk.text("plan cluster.json --goals failover");
    assert_says(&text, &["A better next leader for 2 partitions"]);
}

#[test]
fn the_failover_line_gives_the_plans_figures_and_then_todays() {
    let desk = Desk::new(&cluster(&["a", "b", "c"], &[&[1, 2, 3][..]; 6]));
    let said = "Losing a rack will leave a survivor with up to 4 leaders. Today it is 6 leaders.";
    assert_says(&desk.text("plan cluster.json"), &[said]);
}
