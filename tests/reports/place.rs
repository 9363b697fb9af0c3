//! `rackplan place`.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::*;

fn lists(report: &Value) -> Vec<Vec<u32>> {
    let list = |own: &Value| serde_json::from_value(own["replicas"].clone()).unwrap();
    report["partitions"].as_array().unwrap().iter().map(list).collect()
}

fn shares(report: &Value, role: &str) -> Vec<u64> {
    report["brokers"].as_array().unwrap().iter().map(|own| own[role].as_u64().unwrap()).collect()
}

/// The cluster once the partitions exist and have reached their expected size and rate.
fn created(cluster: &Value, report: &Value) -> Value {
    let mut cluster = cluster.clone();
    for mut partition in report["partitions"].as_array().unwrap().iter().cloned() {
        for field in ["topic", "size_bytes", "write_bytes_per_sec"] {
            partition[field] = report[field].clone();
        }
        cluster["partitions"].as_array_mut().unwrap().push(partition);
    }
    cluster
}

/// The cluster after rackplan's own plan.
fn balanced(mut cluster: Value) -> Value {
    let plan = Desk::new(&cluster).json("plan cluster.json");
    for change in plan["changes"]["listed"].as_array().unwrap() {
        let rows = cluster["partitions"].as_array_mut().unwrap().iter_mut();
        for row in
            rows.filter(|row| ["topic", "partition"].iter().all(|key| row[key] == change[key]))
        {
            row["replicas"] = change["after"].clone();
        }
    }
    cluster
}

#[test]
fn a_new_topic_is_even_in_itself_even_on_an_uneven_cluster() {
    let desk = Desk::new(&two_racks());
    let report =
        desk.json("place cluster.json --topic clicks --partitions 12 --replication-factor 2");
    assert_eq!([shares(&report, "leaders"), shares(&report, "replicas")], [[4, 4, 4], [6, 6, 12]]);

    let report = Desk::new(&grown(18, 300))
        .json("place cluster.json --topic new --partitions 36 --size 5GB");
    assert_eq!([shares(&report, "leaders"), shares(&report, "replicas")], [[2; 18], [6; 18]]);
    assert!(lists(&report).iter().all(|list| list.iter().map(|id| id % 3).all_unique()));
}

#[test]
fn a_balanced_cluster_needs_no_plan_afterwards() {
    for (brokers, partitions) in [(6, 100), (9, 203), (12, 402)] {
        let loaded = grown(brokers, partitions);
        let bare = with(loaded.clone(), "partitions", "size_bytes", ());
        for mut cluster in
            [loaded, with(bare, "partitions", "write_bytes_per_sec", ())].map(balanced)
        {
            let more = format!("orders --partitions {}", partitions / 4 + 8);
            for flags in
                ["new --partitions 7", "x --partitions 1", "y --partitions 20 --size 9GB", &more]
            {
                let placed =
                    Desk::new(&cluster).json(&format!("place cluster.json --topic {flags}"));
                cluster = created(&cluster, &placed);
                let changes = &Desk::new(&cluster).json("plan cluster.json")["changes"];
                // An old topic can lack leaders on just the brokers that have most in all.
                let figure = if flags == more { "copies" } else { "partitions" };
                assert_eq!(changes[figure], 0, "{brokers} brokers, {flags}: {changes}");
            }
        }
    }
}

#[test]
fn more_partitions_take_after_the_old_ones_and_even_the_topic_out() {
    let mut cluster =
        with(healthy(&["a", "b", "c"], &[&[1, 2], &[1, 2]]), "partitions", "topic", "a.b");
    cluster["partitions"][1]["size_bytes"] = json!(3000);
    let desk = Desk::new(&cluster);
    let report = desk.json("place cluster.json --topic a.b --partitions 6");
    assert_eq!([shares(&report, "leaders"), shares(&report, "replicas")], [[2; 3], [4; 3]]);
    assert_eq!(
        (&report["size_bytes"], &report["partitions"][0]["partition"]),
        (&json!(2000), &json!(2))
    );
    let assignment =
        desk.summary("place cluster.json --topic a.b --partitions 6 --format assignment");
    assert_eq!(
        assignment,
        format!("1:2,1:2,{}\n", lists(&report).iter().map(|l| l.iter().join(":")).join(","))
    );
    let command = format!(
        "--alter --topic 'a[.]b' --partitions 6 --replica-assignment {}",
        assignment.trim()
    );
    assert_says(
        &desk.text("place cluster.json --topic a.b --partitions 6").replace("\\ ", ""),
        &[&command],
    );
    assert_says(
        &desk.text("place cluster.json --topic a.b --partitions 600"),
        &["\"$(rackplan place cluster.json"],
    );
}

/// Broker 1 has 200 MB left under the fill limit, and the others 850 MB.
fn one_nearly_full(racks: &[&str]) -> Desk {
    Desk::new(&with(healthy(racks, &[&[1]]), "partitions", "size_bytes", 650_000_000))
}

#[test]
fn it_goes_where_there_is_room_or_says_why_it_does_not_fit() {
    let flags = "place cluster.json --topic new --partitions 4 --replication-factor 3";
    let report = one_nearly_full(&["a", "b", "c", "a"]).json(&format!("{flags} --size 150MB"));
    assert_eq!(shares(&report, "replicas"), [1, 4, 4, 3]);

    let desk = one_nearly_full(&["a", "b", "c", "c"]);
    for (more, cause) in [
        ("--size 150MB", "on fewer racks than is possible"),
        ("--size 500MB", "under 85%"),
        ("--max-disk-fill 50%", "Broker 1 is already above the disk fill limit"),
        ("--only-to 1,2", "it needs 3 brokers, and 2 may take it"),
    ] {
        let ran = desk.run(&format!("{flags} {more} --format assignment")).exits(4);
        assert_says(&ran.stderr, &["new does not fit", cause]);
        assert_eq!(ran.stdout, "");
    }
    assert_eq!(shares(&desk.json(&format!("{flags} --exclude-broker 1")), "replicas"), [4; 3]);
}

#[test]
fn it_keeps_to_the_policy_and_moves_nothing_that_breaks_it() {
    let desk = Desk::new(&healthy(&["a", "b", "c", "a", "b"], &[&[1, 2], &[2, 3]]));
    let rule = "pool = 'new'\nleader_racks = ['b']\nreplication_factor = 2";
    desk.write(
        "policy.toml",
        format!("[pools]\nnew = [3, 4, 5]\n[[topics]]\nmatch = '.*'\n{rule}"),
    );
    for topic in ["orders", "new"] {
        let report = desk.json(&format!(
            "place cluster.json --policy policy.toml --partitions 6 --topic {topic}"
        ));
        assert!(lists(&report).iter().all(|list| matches!(list[..], [5, 3 | 4])), "{report}");
        assert_eq!(
            report["assignment"].as_str().unwrap().starts_with("1:2,2:3,"),
            topic == "orders"
        );
    }
    let ran = desk.run(
        "place cluster.json --policy policy.toml --topic new --partitions 6 --replication-factor 3",
    );
    assert_says(&ran.exits(1).stderr, &["the policy asks for 2"]);
    desk.write("policy.toml", "max_replicas_per_broker = 2");
    let ran = desk.run("place cluster.json --policy policy.toml --topic new --partitions 4");
    assert!(ran.code > Some(0) && ran.stderr.contains("max_replicas_per_broker"), "{}", ran.stderr);
}

#[test]
fn mistakes_are_named() {
    let desk = Desk::new(&two_racks());
    for (flags, code, words) in [
        ("--topic a;b --partitions 1", 2, "is not a topic name"),
        ("--topic new --partitions 0", 2, "--partitions"),
        ("--topic orders --partitions 4", 1, "has 12 partitions already"),
        ("--topic orders --partitions 14 --replication-factor 2", 1, "its partitions have 3"),
        ("--topic new --partitions 9000 --size 900TB", 1, "more than the limit"),
        ("--topic new --partitions 1 --size 1GB", 0, "--size counts for nothing"),
    ] {
        assert_says(&desk.run(&format!("place cluster.json {flags}")).exits(code).stderr, &[words]);
    }
}

#[test]
fn no_replica_goes_where_room_is_yet_to_be_freed_or_kafka_might_choose_a_full_volume() {
    let start = with(healthy(&["a"; 3], &[&[1], &[3]]), "brokers", "capacity_bytes", 100 * GB);
    let mut moving = start.clone();
    moving["partitions"][0] = json!({"topic": "orders", "partition": 0, "replicas": [2, 1],
        "adding_replicas": [2], "removing_replicas": [1], "size_bytes": 80 * GB});
    let mut uneven = with(start, "partitions", "size_bytes", 40 * GB);
    let dir = |path, size: u64| json!({"path": path, "total_bytes": size * GB});
    uneven["brokers"][0] =
        json!({"id": 1, "rack": "a", "log_dirs": [dir("/a", 50), dir("/b", 500)]});
    uneven["partitions"][0]["log_dirs"] = json!(["/a"]);
    for cluster in [moving, uneven] {
        let report =
            Desk::new(&cluster).json("place cluster.json --topic new --partitions 4 --size 10GB");
        assert!(!lists(&report).concat().contains(&1), "{}", report["assignment"]);
    }
}
