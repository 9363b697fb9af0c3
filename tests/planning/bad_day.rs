//! Plans for a full disk, a strained leader and a lost rack.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    cluster,
    loaded::{Report, after, disks, with_each, with_topic},
    plan, run,
};

const GB: u64 = 1_000_000_000;
const MB: u64 = 1_000_000;

fn lists(cluster: &Value) -> Vec<Vec<u64>> {
    let rows = cluster["partitions"].as_array().unwrap().iter();
    rows.map(|row| serde_json::from_value(row["replicas"].clone()).unwrap()).collect()
}

/// Brokers of 1 TB and 300 MB/s. Broker 1 leads four busy partitions, which have made it 96% full.
fn runaway(writes: u64) -> Value {
    let empty = cluster(&["a", "b", "c"].repeat(2), &[]);
    let lists = [[1, 2, 3], [1, 5, 6], [1, 2, 6], [1, 5, 3]];
    let filled = with_topic(empty, "runaway", &lists, [240 * GB, writes, 2 * writes]);
    let sized = with_each(filled, "capacity_bytes", |_| 1000 * GB);
    with_each(sized, "network_bytes_per_sec", |_| 300 * MB)
}

#[test]
fn leaders_leave_a_strained_broker_before_it_is_relieved() {
    let report = Report::of(&runaway(15 * MB), "--repair").0;
    let advice = &report["throttle"];
    assert_eq!((&advice["unloaded_first"], &report["risks"]), (&json!([1]), &json!([])));
    assert_eq!(report["batches"]["listed"][0]["copies"], 0);
    assert!(advice["relief_seconds"]["full_disks"].as_u64().unwrap() < 3600, "{advice}");
    plan(&runaway(15 * MB), "--repair").ends(0, &["may be full in 11 min", "retention of runaway"]);
    let text = run(&runaway(15 * MB), "--repair", "text").stdout;
    assert!(text.lines().any(|line| line.starts_with("CRITICAL") && line.contains("may be full")));
}

#[test]
fn a_plan_that_cannot_end_is_not_a_success() {
    plan(&runaway(15 * MB), "--repair --throttle 20MB/s").ends(4, &["never ends", "runaway-"]);
    plan(&runaway(60 * MB), "--remove-broker 1").ends(4, &["never ends"]);
    for (writes, flags) in [(15, "--repair --throttle 20MB/s"), (60, "--remove-broker 1")] {
        let cluster = runaway(writes * MB);
        let text = run(&cluster, flags, "text").stdout;
        let next = text
            .split("Next")
            .last()
            .unwrap()
            .split_whitespace()
            .skip_while(|word| !word.starts_with("--"));
        let again = plan(&cluster, &next.filter(|&word| word != "\\").join(" "));
        assert!(text.contains("outruns") && !again.stderr.contains("never ends"), "{text}");
        assert!([0, 4].contains(&again.status), "{}", again.stderr);
    }
}

#[test]
fn a_filling_disk_is_relieved_by_small_copies_side_by_side_and_not_by_one_slow_one() {
    let empty = cluster(&["a", "b", "c", "a", "a"], &[]);
    let huge = with_topic(empty, "huge", &[[1, 2, 3]], [120 * GB, 25 * MB, 0]);
    let lists = [[2, 1, 3], [3, 1, 2]].repeat(25);
    let all = with_topic(huge, "small", &lists, [17 * GB, 0, 0]);
    let all = with_each(all, "capacity_bytes", |id| if id == 1 { 1000 * GB } else { 4000 * GB });
    let planned = plan(&with_each(all, "network_bytes_per_sec", |_| 250 * MB), "--repair");
    let changes = planned.ends(0, &["Moving huge-0 would copy less"]).changes();
    assert!(changes.len() == 8 && changes.iter().all(|c| c.starts_with("small-")), "{changes:?}");
}

#[test]
fn a_partition_too_busy_to_copy_stays_while_others_relieve_the_disk() {
    let empty = cluster(&["a", "b", "c"].repeat(2), &[]);
    let busy = with_topic(empty, "busy", &[[1, 2, 3]], [100 * GB, 50 * MB, 0]);
    let all = with_topic(busy, "quiet", &[[1, 2, 3], [1, 5, 6], [1, 5, 3]], [280 * GB, 0, 0]);
    let all = with_each(all, "capacity_bytes", |_| 1000 * GB);
    let planned = plan(&with_each(all, "network_bytes_per_sec", |_| 200 * MB), "--repair");
    let changes = planned.ends(0, &["cannot be run", "busy-0"]).changes();
    assert!(changes.len() == 1 && changes[0].starts_with("quiet-"), "{changes:?}");
}

/// Brokers of 100 GB in one rack, each with partitions of one replica and these sizes.
fn holding(gigabytes: &[&[u64]]) -> Value {
    let held =
        (1..).zip(gigabytes).flat_map(|(id, sizes)| sizes.iter().map(move |size| (id, size)));
    let row = |(number, (id, size)): (usize, (u32, &u64))| json!({"topic": "t", "partition": number, "replicas": [id], "size_bytes": size * GB});
    let mut cluster = cluster(&vec!["a"; gigabytes.len()], &[]);
    cluster["partitions"] = held.enumerate().map(row).collect();
    with_each(cluster, "capacity_bytes", |_| 100 * GB)
}

#[test]
fn where_room_is_short_the_fullest_disk_gets_it() {
    // The cheapest copy that uses all the room would come off broker 1.
    let full = holding(&[&[84, 4], &[90, 2, 2], &[81]]);
    let done = disks(&after(&full, "--repair"));
    assert_eq!(done.into_values().map(|bytes| bytes / GB).collect_vec(), [88, 90, 85]);
}

#[test]
fn a_plan_with_no_safe_order_gives_way_to_one_that_has_one() {
    // Swapping 40 GB for 34 GB would relieve broker 1, but neither has room for the other's.
    let stuck = holding(&[&[40, 48, 2], &[34, 44]]);
    let changes = plan(&stuck, "--goals fill").ends(4, &["cannot be run"]).changes();
    assert_eq!(changes, ["t-2 [2]"]);
}

#[test]
fn with_a_rack_down_the_survivors_lead_evenly() {
    let lists: [&[u32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
    let mut cluster = cluster(&["a", "b", "c"], &[("t", &lists.repeat(4))]);
    cluster["brokers"][0]["state"] = json!("down");
    let report = Report::of(&cluster, "--leaders-only");
    let leaders =
        |when: &str| [1, 2].map(|at| report.0[when]["brokers"][at]["leaders"]["value"].clone());
    assert_eq!([leaders("before"), leaders("after")], [[8, 4], [6, 6]]);
    assert_eq!(report.0["changes"]["partitions"], 2);
}

#[test]
fn a_demoted_broker_goes_last() {
    let start = cluster(&["a", "b", "c"], &[("t", &[&[1, 2, 3], &[1, 3, 2], &[2, 3, 1]])]);
    for flags in ["--demote-broker 1", "--demote-rack a --rebalance"] {
        assert!(lists(&after(&start, flags)).iter().all(|list| list[2] == 1), "{flags}");
    }
}

#[test]
fn new_followers_share_each_leaders_failover() {
    let single: [&[u32]; 3] = [&[1], &[2], &[3]];
    let start = cluster(&["a", "b", "c"], &[("t", &single.repeat(4))]);
    let raised = lists(&after(&start, "--replication-factor 3"));
    let pairs = raised.iter().counts_by(|list| (list[0], list[1]));
    assert_eq!(pairs.into_values().collect_vec(), [2; 6]);
}

#[test]
fn selected_topics_end_even_themselves() {
    let lists: [&[u32]; 6] = [&[1, 2, 3]; 6];
    let start = cluster(&["a", "b", "c"], &[("chosen", &lists), ("other", &lists)]);
    let done = self::lists(&after(&start, "--topics chosen --leaders-only"));
    assert_eq!(done[..6].iter().counts_by(|list| list[0]).into_values().collect_vec(), [2; 3]);
}

#[test]
fn a_higher_rf_that_leaves_a_rack_unused_says_so() {
    let start = cluster(&["a", "a", "b", "c"], &[("t", &[&[1, 2]])]);
    plan(&start, "--replication-factor 3").ends(0, &["fewer racks", "t-0", "--repair"]);
    assert_eq!(Report::of(&start, "--replication-factor 3 --repair").value("racks"), 0);
}

#[test]
fn a_tiered_replica_may_fill_more_than_its_copy_costs() {
    let empty = cluster(&["a", "b", "c", "a"], &[]);
    let mut tiered = with_topic(empty, "t", &[[1, 2, 3], [2, 3, 1]], [100 * GB, 0, 0]);
    tiered["topics"] = json!([{"topic": "t", "tiered": true}]);
    (0..2).for_each(|at| tiered["partitions"][at]["unuploaded_bytes"] = json!(10 * GB));
    assert_eq!(plan(&tiered, "--remove-broker 1").ends(0, &[]).changes().len(), 2);
}
