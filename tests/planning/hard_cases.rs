//! Small clusters on which a plan easily goes wrong.

use std::fs;

use serde_json::{Value, json};

use super::{
    cluster,
    loaded::{Report, after},
    plan, run_on,
};

pub fn text(name: &str) -> String {
    fs::read_to_string(format!("{}/tests/fixtures/planning/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

fn case(name: &str) -> Value {
    serde_json::from_str(&text(name)).unwrap()
}

#[test]
fn a_cluster_that_starts_overfull_loses_no_coverage_and_needs_one_plan() {
    let cluster = case("overfull-replan.json");
    assert_eq!(Report::of(&cluster, "").0["changes"]["lost_coverage"]["count"], 0);
    assert_eq!(plan(&after(&cluster, ""), "").changes(), [""; 0]);
}

#[test]
fn a_rebalance_relieves_a_broker_with_full_volumes_as_far_as_a_repair_or_a_budget_does() {
    let left = |flags: &str| {
        let planned =
            run_on(&text("overfill-grows.json"), &format!("--follower-fetch {flags}"), "json");
        Report(serde_json::from_str(&planned.stdout).unwrap()).value("fill")
    };
    let best = left("--repair").min(left("--max-bytes 400GB"));
    assert!(left("") < best + 1_000_000_000, "{} against {best}", left(""));
}

#[test]
fn a_drain_that_only_just_fits_keeps_full_coverage() {
    assert_eq!(Report::of(&case("tight-drain.json"), "--remove-broker 3").value("racks"), 0);
}

#[test]
fn a_demotion_that_needs_copies_onto_nearly_full_disks_is_planned() {
    let done = after(&case("demote-refused.json"), "--demote-broker 2 --rebalance");
    assert!(done["partitions"].as_array().unwrap().iter().all(|row| row["replicas"][0] != 2));
}

#[test]
fn a_demotion_never_promotes_a_lagging_replica() {
    let planned = plan(&case("demote-lagging.json"), "--demote-broker 1");
    assert_eq!(planned.ends(4, &["t-0", "out of sync"]).changes(), [""; 0]);
}

#[test]
fn a_demoted_broker_that_stands_in_for_a_dead_leader_hands_over() {
    let planned = run_on(&text("demote-acting-leader.txt"), "--demote-broker 3", "reassignment");
    assert_eq!(planned.ends(0, &[]).changes(), ["parcels-0 [5,1,3]"]);
}

#[test]
fn every_broker_can_be_new() {
    let flags = "--remove-broker 51,52,55,56,57 --add-broker 0=az-a,1=az-a,2=az-b";
    let report = Report::of(&case("all-brokers-new.json"), flags);
    assert_eq!(
        (report.copies(), report.value("racks"), report.value("leaders")),
        (16, 0, 9 + 9 + 4)
    );
}

#[test]
fn a_budget_with_a_tolerance_and_a_very_long_list_are_planned() {
    assert_eq!(
        Report::of(&case("budget-slow.json"), "--tolerance 5% --max-moves 65").value("racks"),
        21
    );
    Report::of(&case("rf64-slow.json"), "").is_balanced();
}

#[test]
fn a_rebalance_replaces_like_for_like_only_if_the_next_one_would_keep_that() {
    let even = cluster(&["a"; 3], &[("t", &[&[1], &[2]])]);
    assert_eq!(plan(&even, "--replace-broker 1=3 --rebalance").ends(0, &[]).changes(), ["t-0 [3]"]);
    let mut uneven = even;
    uneven["partitions"][1]["replicas"] = json!([1]);
    let flags = "--replace-broker 1=3 --rebalance";
    plan(&uneven, flags).ends(0, &["like for like"]);
    assert_eq!(plan(&after(&uneven, flags), flags).changes(), [""; 0]);
}
