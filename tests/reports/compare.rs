//! `rackplan compare`.

use serde_json::{Value, json};

use crate::support::*;

const COMPARE: &str = "compare cluster.json --plan plan.json";

fn desk(cluster: &Value, plan: &[&[u32]]) -> Desk {
    let desk = Desk::new(cluster);
    desk.write("plan.json", reassignment(plan));
    desk
}

fn six_brokers() -> Value {
    cluster(&["a", "b", "c", "a", "b", "c"], &[&[1, 2, 3], &[5, 6, 4], &[3, 1, 2], &[4, 5, 6]])
}

#[test]
fn every_entry_that_kafka_would_reject_is_named() {
    let mut cluster = six_brokers();
    cluster["brokers"][5]["state"] = json!("cordoned");
    cluster["partitions"][3]["replicas"] = json!([4, 5, 9]);
    let mut plan = reassignment(&[&[1, 1, 2], &[], &[8, 6], &[9, 4], &[1], &[2], &[2]]);
    plan["partitions"][5]["partition"] = json!(0);
    plan["partitions"][6] =
        json!({"topic": "odres", "partition": -1, "replicas": [-1], "log_dirs": []});
    let desk = desk(&cluster, &[]);
    desk.write("bad.json", plan);
    let ran = desk.run("compare cluster.json --plan bad.json plan.json --exit-code").exits(1);
    assert_says(
        &ran.stderr,
        &[
            "orders-0: broker 1 is listed twice",
            "orders-1: the replica list is empty",
            "orders-2: broker 8 is unknown; broker 6 is cordoned",
            "orders-3: broker 9 is down",
            "orders-4: the cluster has no such partition",
            "orders-0: the partition is listed twice",
            "odres--1: broker -1 is unknown; log_dirs is not as long as replicas",
            "plan.json: its list of partitions is empty",
        ],
    );
    assert_eq!(ran.stdout, "");
}

#[test]
fn moving_a_partition_that_has_no_live_copy_is_a_finding_and_repairs_nothing() {
    let desk = desk(&cluster(&["a", "b"], &[&[9], &[1]]), &[&[2]]);
    let ran = desk.run(&format!("{COMPARE} --exit-code")).exits(3);
    assert_says(&flat(&ran.stdout), &["would never end: orders-0"]);
    assert!(!desk.text(COMPARE).contains("not writable"));
}

#[test]
fn findings_gate_a_plan_and_a_harmless_one_passes() {
    let findings = |plan: &[&[u32]], code| {
        let desk = desk(&with_room(six_brokers()), plan);
        desk.run(&format!("{COMPARE} --exit-code")).exits(code);
        kinds(&desk.json(COMPARE)["plans"][0]["findings"]).join(" ")
    };
    assert_eq!(findings(&[&[2, 4, 3]], 0), "");
    assert_eq!(findings(&[&[1, 4, 3]], 3), "rack_loss lost_coverage");
    assert_eq!(findings(&[&[1, 2, 3, 4]], 3), "replication_factor_change");
    assert_eq!(findings(&[&[1, 2]], 3), "rack_loss lost_coverage replication_factor_change");
    assert_eq!(findings(&[&[1, 2, 3], &[1, 5, 6], &[1, 3, 2]], 3), "overloaded_broker");
}

#[test]
fn a_less_even_spread_over_as_many_racks_is_lost_coverage() {
    let desk = desk(&cluster(&["a", "a", "a", "b", "b"], &[&[1, 2, 4, 5]]), &[&[1, 2, 3, 4]]);
    assert!(kinds(&desk.json(COMPARE)["plans"][0]["findings"]).contains(&"lost_coverage"));
}

#[test]
fn a_disk_is_judged_at_the_end_and_on_the_way() {
    let sized = with(cluster(&["a", "a", "a"], &[&[1], &[2]]), "partitions", "size_bytes", 60 * GB);
    let line = format!("{COMPARE} --capacity 100GB");
    assert_says(
        &desk(&sized, &[&[2]]).text(&line),
        &["Disk use ends above 85% on broker 2 (120%)"],
    );
    let in_one_go = desk(&sized, &[&[2], &[3]]).text(&line);
    assert_says(&in_one_go, &["Run in one go, it takes disk use above 85% on broker 2 (120%)"]);
    assert_says(&desk(&sized, &[&[3]]).text(&line), &["No findings", "60% on broker"]);
    assert_says(&desk(&sized, &[&[2]]).text(COMPARE), &["disk was NOT checked"]);
}

#[test]
fn without_racks_a_plan_is_refused_or_said_to_be_unchecked() {
    let desk = desk(&reassignment(&[&[1, 2], &[2, 3]]), &[&[1, 3]]);
    assert_says(&desk.run(COMPARE).exits(1).stderr, &["--racks", "--ignore-racks"]);
    assert_says(
        &desk.text(&format!("{COMPARE} --ignore-racks")),
        &["rack coverage there was NOT checked"],
    );
}

#[test]
fn its_own_plan_measures_the_same_from_a_file() {
    let desk = Desk::new(&grown(12, 120));
    let goals = "--goals racks,leaders,replicas";
    desk.run(&format!("plan cluster.json {goals} --out out")).exits(0);
    let line = format!("compare cluster.json --plan out --with-optimal {goals}");
    let report = desk.json(&line);
    for figure in ["after", "duration_seconds"] {
        assert!(!report["own_plan"][figure].is_null());
        assert_eq!(report["plans"][0][figure], report["own_plan"][figure]);
    }
    assert_says(&desk.text(&line), &["Now out rackplan", "all writable"]);
}

#[test]
fn payback_weighs_the_copying_against_the_saving() {
    // One 1 MB/s link stops crossing, which saves 2,592 GB a month; one copy crosses to do it.
    let cluster = with(cluster(&["a", "b", "b"], &[&[1, 2]]), "partitions", "size_bytes", 864 * GB);
    let desk = desk(&with(cluster, "partitions", "write_bytes_per_sec", 1_000_000), &[&[3, 2]]);
    let text = desk.text(&format!("{COMPARE} --cross-rack-price 0.5"));
    assert_says(
        &text,
        &[
            "monthly cost 1,296.00 0.00",
            "with clients 1,944.00 648.00",
            "one-off cost 432.00",
            "payback 10 d",
        ],
    );
}

#[test]
fn the_diff_leaves_out_entries_that_change_nothing() {
    let desk = desk(&six_brokers(), &[&[1, 2, 3], &[2, 6, 4]]);
    let diff = desk.run(&format!("{COMPARE} --format diff")).exits(0).stdout;
    assert_eq!(diff, "orders-1\t[5b 6c 4a] -> [2b 6c 4a]\t+2 -5\t5 -> 2\t\t\n");
}

#[test]
fn a_loss_is_a_finding_only_if_the_worst_one_gets_worse() {
    let two_racks =
        cluster(&["a", "a", "b", "b"], &[&[1, 2, 3], &[2, 1, 4], &[1, 2, 4], &[3, 4, 1]]);
    let findings = |plan: &[&[u32]]| {
        kinds(&desk(&with_room(two_racks.clone()), plan).json(COMPARE)["plans"][0]["findings"])
            .join(" ")
    };
    assert_eq!(findings(&[&[1, 4, 3]]), "");
    assert_eq!(findings(&[&[1, 2, 3], &[2, 1, 4], &[1, 2, 4], &[3, 2, 1]]), "rack_loss");
}

#[test]
fn a_replica_that_is_being_removed_counts_only_where_the_plan_adds_more() {
    let mut moving = with(cluster(&["a"; 4], &[&[2, 1], &[3]]), "partitions", "size_bytes", GB);
    moving["partitions"][0]["size_bytes"] = json!(90 * GB);
    moving["partitions"][0]["adding_replicas"] = json!([2]);
    moving["partitions"][0]["removing_replicas"] = json!([1]);
    let desk = desk(&moving, &[]);
    for (to, overfills) in [(4, false), (1, true)] {
        desk.write(
            "plan.json",
            json!({"partitions": [{"topic": "orders", "partition": 1, "replicas": [to]}]}),
        );
        let findings = &desk.json(&format!("{COMPARE} --capacity 100GB"))["plans"][0]["findings"];
        assert_eq!(kinds(findings).contains(&"overfull_disk"), overfills, "{findings}");
    }
}

#[test]
fn an_overload_is_judged_by_the_size_of_the_broker() {
    let mut unequal = with(cluster(&["a"; 3], &[&[2][..]; 4]), "partitions", "size_bytes", 10 * GB);
    for (at, size) in [100, 1000, 1000].into_iter().enumerate() {
        unequal["brokers"][at]["capacity_bytes"] = json!(size * GB);
    }
    assert_says(
        &desk(&unequal, &[&[1]]).text(COMPARE),
        &["over twice the mean disk use for a broker of that size"],
    );
}

#[test]
fn a_dead_brokers_rack_is_lost_only_if_another_broker_there_could_keep_it() {
    for (racks, is_lost) in [(["a", "b", "c", "b", "a"], true), (["a", "b", "c", "b", "c"], false)]
    {
        let mut cluster = with_room(cluster(&racks, &[&[2, 3, 1]]));
        cluster["brokers"][0]["state"] = json!("down");
        let report = desk(&cluster, &[&[2, 3, 4]]).json(COMPARE);
        assert_eq!(kinds(&report["plans"][0]["findings"]).contains(&"lost_coverage"), is_lost);
    }
}
