//! What the survivors of a loss carry.

use serde_json::{Value, json};

use crate::support::*;

const MB: u64 = 1_000_000;

/// Each partition takes 10 MB/s of writes and 30 MB/s of reads.
fn busy(racks: &[&str], lists: &[&[u32]]) -> Value {
    let cluster = with(cluster(racks, lists), "partitions", "write_bytes_per_sec", 10 * MB);
    with(cluster, "partitions", "read_bytes_per_sec", 30 * MB)
}

/// Every broker has one heir, so each sends 100 MB/s, and 160 MB/s after a loss.
pub fn mirrored() -> Value {
    busy(&["a", "b", "c"], &[&[1, 2, 3][..], &[2, 3, 1], &[3, 1, 2]].repeat(2))
}

/// The busiest survivor's id and load.
fn busiest(loss: &Value, load: &str) -> (u64, u64) {
    (loss[load]["broker"].as_u64().unwrap(), loss[load]["value"].as_u64().unwrap())
}

#[test]
fn leaders_pass_to_the_first_replica_that_is_left_and_in_sync() {
    let mut cluster =
        busy(&["a", "a", "b", "c"], &[&[1, 2, 3], &[1, 4, 3], &[2, 3, 4], &[4, 1, 3]]);
    cluster["partitions"][1]["isr"] = json!([1, 3]);
    let failover = &Desk::new(&cluster).json("check cluster.json")["now"]["failover"];
    let rack_a = &failover["racks"][0];
    assert_eq!((&rack_a["lost"], busiest(rack_a, "leaders")), (&json!("a"), (3, 3)));
    // Three partitions' reads, and writes to the one follower that is left in sync.
    assert_eq!(busiest(rack_a, "egress"), (3, 100 * MB));
    assert_eq!(
        (busiest(rack_a, "traffic"), busiest(rack_a, "ingress")),
        ((3, 30 * MB), (3, 40 * MB))
    );
    assert_eq!(failover["worst_broker"]["lost"], "4");
    assert_eq!(busiest(&failover["worst_broker"], "egress"), (1, 130 * MB));
    assert_eq!(failover["largest_handover"], json!({"from": 1, "to": 2, "leaders": 1, "of": 2}));
}

#[test]
fn reads_from_followers_fall_on_those_that_are_left() {
    let report = Desk::new(&mirrored()).json("check cluster.json --follower-fetch");
    // Half of six partitions' reads, and the writes of four.
    assert_eq!(busiest(&report["now"]["failover"]["racks"][0], "egress"), (2, 130 * MB));
}

#[test]
fn a_survivor_past_its_capacity_is_a_finding() {
    let desk = Desk::new(&mirrored());
    let findings = |flags| desk.json(&format!("check cluster.json {flags}"))["findings"].clone();
    assert_eq!((findings(""), findings("--bandwidth 160MB/s")), (json!([]), json!([])));
    assert_eq!(kinds(&findings("--bandwidth 125MB/s")), ["overloaded_survivor"]);
    assert_says(
        &desk.text("check cluster.json --bandwidth 125MB/s --details"),
        &["Losing rack a leaves broker 2 with 160.0 MB/s of network out", "160.0 MB/s (128%)"],
    );
}

#[test]
fn a_plan_that_causes_an_overload_is_a_risk_and_one_that_leaves_it_warns() {
    let desk = Desk::new(&mirrored());
    let plan = desk.json("plan cluster.json --bandwidth 125MB/s");
    assert_eq!(plan["risks"], json!([]));
    assert_says(&plan["warnings"].to_string(), &["Losing rack a leaves broker 2"]);
    let spread = desk.json("plan cluster.json --bandwidth 125MB/s --goals failover");
    assert_eq!(busiest(&spread["after"]["failover"]["racks"][0], "egress").1, 120 * MB);
    assert!(!spread["warnings"].to_string().contains("Losing"));

    desk.write("piled.json", reassignment(&[&[1, 2, 3], &[1, 2, 3], &[1, 2, 3]]));
    let compared = desk.json("compare cluster.json --plan piled.json --bandwidth 170MB/s");
    assert!(kinds(&compared["plans"][0]["findings"]).contains(&"overloaded_survivor"));
}

#[test]
fn the_summary_takes_each_figure_from_the_loss_that_is_worst_for_it() {
    // Without rack a, broker 2 sends most. Without rack c, broker 1 leads most.
    let mut cluster = busy(&["a", "b", "c"], &[&[1, 2, 3], &[3, 1, 2], &[3, 1, 2], &[2, 1, 3]]);
    cluster["partitions"][0]["read_bytes_per_sec"] = (100 * MB).into();
    cluster["partitions"][3]["read_bytes_per_sec"] = (200 * MB).into();
    let said = "Losing a rack leaves a survivor with up to 3 leaders and 320.0 MB/s going out.";
    assert_says(&Desk::new(&cluster).text("check cluster.json"), &[said]);
}
