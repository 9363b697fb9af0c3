//! Full disks and hot brokers.

use serde_json::{Value, json};

use super::{
    cluster,
    loaded::{Report, after, disks, knowing, loaded},
    plan,
};

/// Broker 1 is this full. The others have `room` times as much disk as it has.
fn with_full_broker(percent: u64, room: f64) -> Value {
    let mut cluster = knowing(loaded(3, 0, 400, 1), &["size_bytes"]);
    let capacity = disks(&cluster)[&1] * 100 / percent;
    for broker in cluster["brokers"].as_array_mut().unwrap() {
        broker["capacity_bytes"] =
            json!(if broker["id"] == 1 { capacity } else { (capacity as f64 * room) as u64 });
    }
    cluster
}

fn fill(cluster: &Value, broker: u64) -> f64 {
    disks(cluster)[&broker] as f64
        / cluster["brokers"][broker as usize - 1]["capacity_bytes"].as_f64().unwrap()
}

#[test]
fn the_default_ranks_follow_what_is_known() {
    let ranks =
        |figures| Report::of(&knowing(loaded(1, 0, 6, 1), figures), "--capacity 1PB").ranks();
    assert_eq!(ranks(&[]), "racks,leaders,replicas,links,moves,topics,elections,failover");
    assert_eq!(
        ranks(&["size_bytes"]),
        "racks,fill,leaders,disk,replicas,links,piles,moves,topics,elections,failover"
    );
    assert_eq!(
        ranks(&["write_bytes_per_sec"]),
        "racks,leaders,replicas,traffic,ingress,links,moves,elections,topics,failover"
    );
    assert_eq!(
        ranks(&["size_bytes", "write_bytes_per_sec", "read_bytes_per_sec", "messages_per_sec"]),
        "racks,fill,leaders,disk,replicas,traffic,ingress,egress,messages,links,piles,moves,elections,topics,failover"
    );
}

#[test]
fn a_full_disk_ends_under_the_limit_and_larger_disks_take_more() {
    let cluster = with_full_broker(93, 3.0);
    plan(&cluster, "").ends(0, &[]);
    let done = after(&cluster, "");
    assert!(fill(&done, 1) < 1.25 * fill(&done, 4), "{} beside {}", fill(&done, 1), fill(&done, 4));
    Report::of(&cluster, "").is_balanced();
}

#[test]
fn a_disk_that_cannot_get_under_the_limit_is_not_met() {
    let cluster = with_full_broker(93, 3.0);
    plan(&cluster, "--exclude-broker 4,7").ends(4, &["stays above the fill limit", "broker 1 by"]);
    plan(&cluster, "--leaders-only").ends(0, &["stays above the fill limit", "--leaders-only"]);
}

#[test]
fn a_disk_just_over_the_limit_sheds_a_few_large_partitions() {
    let cluster = with_full_broker(88, 3.0);
    let report = Report::of(&cluster, "--goals racks,fill");
    assert!(report.value("fill") == 0 && report.copies() <= 4, "{} copies", report.copies());
    let report = Report::of(
        &knowing(loaded(3, 0, 400, 1), &["size_bytes"]),
        "--goals racks,disk --disk-tolerance 3%",
    );
    assert!((1..=12).contains(&report.is_balanced().copies()), "{} copies", report.copies());
}

#[test]
fn a_broker_that_is_hot_from_reads_is_relieved_without_a_copy() {
    let lists: Vec<[u32; 3]> =
        (0..90).map(|n| [1 + n % 3, 1 + (n + 1) % 3, 1 + (n + 2) % 3]).collect();
    let lists: Vec<&[u32]> = lists.iter().map(|list| &list[..]).collect();
    let mut hot = cluster(&["a", "b", "c"], &[("t", &lists)]);
    for (n, row) in hot["partitions"].as_array_mut().unwrap().iter_mut().enumerate() {
        row["write_bytes_per_sec"] = json!(1000);
        row["read_bytes_per_sec"] = json!(if n % 3 == 0 && n < 18 { 100_000 } else { 0 });
    }
    // Four busy partitions leave broker 1, and four quiet ones come back.
    let report = Report::of(&hot, "");
    assert_eq!((report.is_balanced().value("egress"), report.value("elections")), (0, 8));
    assert_eq!(plan(&hot, "--follower-fetch").ends(0, &[]).changes(), [""; 0]);
}

#[test]
fn leaving_racks_out_repairs_nothing_and_breaks_nothing() {
    let mut cluster = knowing(loaded(4, 1, 600, 2), &[]);
    cluster["partitions"][0]["replicas"] = json!([1, 4, 7]);
    let report = Report::of(&cluster, "--goals leaders,replicas");
    assert_eq!(report.is_balanced().0["changes"]["lost_coverage"]["count"], 0);
    assert_eq!(report.copies(), 450);
}

#[test]
fn each_bound_says_how_it_was_got() {
    let report = Report::of(&knowing(loaded(4, 1, 600, 3), &[]), "");
    let how = |goal| format!("{} {}", report.goal(goal)["method"], report.goal(goal)["rests_on"]);
    assert_eq!(how("leaders"), r#""counting" "arithmetic""#);
    assert_eq!(how("moves"), r#""replica_flow" "certificate""#);
}
