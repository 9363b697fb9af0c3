//! Who inherits a stopped broker's leaders.

use itertools::Itertools;
use serde_json::Value;

use super::{
    cluster,
    loaded::{Report, after, knowing, loaded},
    plan,
};

const NAMED: &str = "--goals racks,leaders,replicas,links,moves,topics,elections,failover";

/// The most partitions that have the same first two replicas.
fn largest_inheritance(cluster: &Value) -> usize {
    let lists = cluster["partitions"].as_array().unwrap().iter().map(|row| &row["replicas"]);
    lists.counts_by(|list| (list[0].as_u64(), list[1].as_u64())).into_values().max().unwrap()
}

#[test]
fn after_doubling_a_cluster_no_next_leader_gets_much_more_than_its_quarter() {
    let mut one_topic = knowing(loaded(2, 1, 600, 1), &[]);
    for (number, row) in one_topic["partitions"].as_array_mut().unwrap().iter_mut().enumerate() {
        (row["topic"], row["partition"]) = ("orders".into(), number.into());
    }
    for grown in [one_topic, knowing(loaded(2, 1, 600, 2), &[])] {
        let planned = after(&grown, NAMED);
        assert!(largest_inheritance(&planned) <= 30, "{}", largest_inheritance(&planned));
        assert_eq!(Report::of(&grown, NAMED).is_balanced().copies(), 900);
        assert_eq!(plan(&planned, NAMED).changes(), [""; 0]);
    }
}

#[test]
fn only_a_named_goal_reorders_lists_that_would_not_change() {
    let lists = [&[1, 2, 3][..], &[2, 3, 1], &[3, 1, 2]].repeat(2);
    let mirrored = cluster(&["a", "b", "c"], &[("orders", &lists)]);
    assert_eq!(plan(&mirrored, "").changes(), [""; 0]);
    let reordered = ["orders-0 [1,3,2]", "orders-1 [2,1,3]", "orders-2 [3,2,1]"];
    assert_eq!(plan(&mirrored, NAMED).changes(), reordered);
    let report = Report::of(&mirrored, NAMED);
    assert_eq!((report.value("failover"), &report.goal("failover")["proven"]), (6, &true.into()));
    assert_eq!(report.0["changes"]["reasons"][0]["reason"], "failover");
    plan(&mirrored, "--goals failover,racks").ends(0, &["ranks last"]);
}

#[test]
fn with_rates_the_busy_partitions_get_different_next_leaders() {
    let lists = [&[1, 2, 3][..], &[1, 2, 3], &[1, 3, 2], &[1, 3, 2]];
    let mut busy = cluster(&["a", "b", "c"], &[("orders", &lists)]);
    for (row, rate) in busy["partitions"].as_array_mut().unwrap().iter_mut().zip([900, 900, 1, 1]) {
        row["write_bytes_per_sec"] = rate.into();
    }
    let planned = after(&busy, "--goals failover");
    let next_leader = |number: usize| &planned["partitions"][number]["replicas"][1];
    assert_ne!(next_leader(0), next_leader(1));
}

#[test]
fn with_rates_a_lost_racks_busy_partitions_pass_to_different_brokers() {
    let mut busy = cluster(&["a", "a", "b", "c"], &[("orders", &[&[1, 3, 4], &[2, 3, 4]])]);
    for row in busy["partitions"].as_array_mut().unwrap() {
        row["write_bytes_per_sec"] = 900.into();
    }
    assert_eq!(plan(&busy, "--goals failover").changes(), ["orders-0 [1,4,3]"]);
}

#[test]
fn with_rates_a_broker_that_leads_more_than_its_share_is_not_next_in_line() {
    let mut busy = cluster(&["a", "b", "c"], &[("orders", &[&[1, 2, 3], &[2, 3, 1]])]);
    for (row, rate) in busy["partitions"].as_array_mut().unwrap().iter_mut().zip([300, 900]) {
        row["write_bytes_per_sec"] = rate.into();
    }
    assert_eq!(plan(&busy, "--goals failover").changes(), ["orders-0 [1,3,2]"]);
}

#[test]
fn a_demoted_or_lagging_follower_does_not_move_up() {
    let mut same = cluster(&["a", "b", "c"], &[("orders", &[&[1, 2, 3][..]; 4])]);
    assert_eq!(plan(&same, "--goals failover").changes().len(), 2);
    assert_eq!(plan(&same, "--goals failover --demote-broker 3 --rebalance").changes(), [""; 0]);
    for row in same["partitions"].as_array_mut().unwrap() {
        row["isr"] = [1, 2].into();
    }
    assert_eq!(plan(&same, "--goals failover").changes(), [""; 0]);
}
