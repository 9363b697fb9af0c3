//! `rackplan check`.

use serde_json::{Value, json};

use crate::support::*;

fn healthy() -> Value {
    cluster(&["a", "b", "c"], &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]])
}

#[test]
fn two_uneven_racks_are_explained() {
    assert_says(
        &Desk::new(&two_racks()).text("check cluster.json"),
        &[
            "Preferred leaders 3/2/7",
            "19 of 24 links cross racks (79.2%): 1.58 MB across racks for each MB written",
            "12 partitions wait on such a link",
            "Losing rack-a leaves every partition with one copy, below the assumed min ISR, so \
             acks=all writes stop",
            "2a+1b: 12 partitions",
            "A third rack would fix that",
            "add 1 broker to rack-b",
            "Nothing verifies them, and changing one needs a restart",
            "disk was NOT checked",
        ],
    );
}

#[test]
fn only_findings_exit_3_and_only_when_asked() {
    Desk::new(&healthy()).run("check cluster.json --exit-code").exits(0);
    Desk::new(&two_racks()).run("check cluster.json").exits(0);
    Desk::new(&two_racks()).run("check cluster.json --exit-code").exits(3);
}

#[test]
fn a_skew_names_the_overloaded_broker_before_one_that_is_further_below() {
    let lists: [&[u32]; 9] = [&[1], &[1], &[1], &[1], &[1], &[2], &[2], &[2], &[2]];
    let report = Desk::new(&cluster(&["a", "a", "a"], &lists)).json("check cluster.json");
    let said =
        ["broker 1 has 5, which is 66.7% above its fair share of 3.", "Broker 3 has only 0."];
    assert_says(&report["findings"].to_string(), &said);
}

#[test]
fn skew_within_the_tolerance_is_no_finding() {
    let desk = Desk::new(&two_racks());
    assert_eq!(kinds(&desk.json("check cluster.json")["findings"]), ["rack_loss", "leader_skew"]);
    assert_eq!(kinds(&desk.json("check cluster.json --tolerance 75%")["findings"]), ["rack_loss"]);
}

#[test]
fn coverage_is_judged_against_what_the_racks_allow() {
    let lists: [&[u32]; 3] = [&[1, 2, 4, 5], &[1, 2, 3, 4], &[1, 2]];
    let report = Desk::new(&cluster(&["a", "a", "a", "b", "b"], &lists)).json("check cluster.json");
    assert_eq!(
        report["now"]["coverage"]["violations"]["examples"],
        json!(["orders-1", "orders-2"])
    );
}

#[test]
fn a_broker_without_a_rack_makes_figures_unknown_and_not_good() {
    let desk = Desk::new(&cluster(&["a", "b", ""], &[&[1, 2], &[2, 3], &[3, 1]]));
    let report = desk.json("check cluster.json");
    assert!(kinds(&report["findings"]).contains(&"missing_label"));
    assert_eq!(report["now"]["coverage"]["unknown"], 2);
    assert_eq!(report["now"]["links"]["unknown"], 2);
    assert_says(
        &desk.text("check cluster.json"),
        &["Broker 3 has no rack", "At least 1 of 3 links"],
    );
}

#[test]
fn input_that_describes_no_broker_is_refused_unless_racks_are_ignored() {
    let desk = Desk::new(&reassignment(&[&[1, 2], &[2, 1]]));
    assert_says(&desk.run("check cluster.json").exits(1).stderr, &["--racks", "--ignore-racks"]);
    assert_says(&desk.text("check cluster.json --ignore-racks"), &["with no known racks"]);
}

#[test]
fn unknown_figures_are_null() {
    let desk = Desk::new(&cluster(&["", ""], &[&[1, 2], &[2, 1]]));
    let report = desk.json("check cluster.json --cross-rack-price 0.02");
    for figure in ["coverage", "links", "disk", "traffic"] {
        assert_eq!(report["now"].get(figure), Some(&Value::Null), "{figure}");
    }
    assert_eq!(report.get("monthly_cost"), Some(&Value::Null));
    assert_eq!(kinds(&report["advice"]), ["no_racks"]);
}

#[test]
fn suspect_labels_are_pointed_out() {
    let found = |racks: &[&str], flags: &str| {
        let desk = Desk::new(&cluster(racks, &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]]));
        desk.text(&format!("check cluster.json {flags}"))
    };
    assert_says(&found(&["az-a", "AZ-a", "az-b"], ""), &["differ only in case or spacing"]);
    assert_says(&found(&["a", "b", "c"], "--racks 3=d"), &["but --racks says"]);
    let composite = ["az-1-rack-07", "az-1-rack-08", "az-2-rack-01"];
    assert_says(&found(&composite, ""), &["Kafka treats them as unrelated racks"]);
    let zoned = found(&composite, r"--zone-pattern ^(az-\d)");
    assert!(!zoned.contains("unrelated racks"));
    assert_says(&zoned, &["Losing zone az-1 leaves every partition", "4 of 6 links cross zones"]);
}

#[test]
fn a_lagging_replica_does_not_keep_a_partition_writable() {
    let mut cluster = healthy();
    cluster["topics"] = json!([{"topic": "orders", "min_isr": 2}]);
    cluster["partitions"][0]["isr"] = json!([1, 2]);
    let report = Desk::new(&cluster).json("check cluster.json");
    let racks = report["now"]["losses"]["racks"].as_array().unwrap();
    assert_eq!(racks.iter().map(|loss| &loss["writable"]).collect::<Vec<_>>(), [2, 2, 3]);
    assert_eq!(kinds(&report["findings"]), ["under_replicated", "rack_loss"]);
}

/// Counts each loss the slow way: strike out the brokers, then look at every partition.
#[test]
fn losses_match_a_direct_count() {
    for seed in 0..25 {
        let mut random = fastrand::Rng::with_seed(seed);
        let racks: Vec<&str> = (0..6).map(|_| ["a", "b", "c"][random.usize(..3)]).collect();
        let list = |_| {
            let mut brokers: Vec<u32> = (1..=7).collect();
            random.shuffle(&mut brokers);
            brokers[..random.usize(1..=5)].to_vec()
        };
        // Broker 7 is not listed, so it is down.
        let lists: Vec<Vec<u32>> = (0..20).map(list).collect();
        let desk =
            Desk::new(&cluster(&racks, &lists.iter().map(Vec::as_slice).collect::<Vec<_>>()));
        let report = desk.json("check cluster.json --assume-min-isr 2");
        for loss in report["now"]["losses"]["racks"].as_array().unwrap() {
            let survives = |&&b: &&u32| b != 7 && loss["name"] != racks[b as usize - 1];
            let left = lists.iter().map(|list| (list.iter().filter(survives).count(), list.len()));
            assert_eq!(loss["offline"], left.clone().filter(|&(n, _)| n == 0).count());
            assert_eq!(loss["writable"], left.filter(|&(n, rf)| n >= rf.min(2)).count());
        }
    }
}

#[test]
fn advice_names_the_cure_that_would_work() {
    let advice = |racks: &[&str], list: &[u32], min_isr: u32| {
        let desk = Desk::new(&cluster(racks, &[list]));
        desk.text(&format!("check cluster.json --assume-min-isr {min_isr}"))
    };
    assert_says(&advice(&["a", "b", "c"], &[1], 2), &["That takes RF 3"]);
    assert_says(&advice(&["a", "a", "a"], &[1, 2, 3], 2), &["2 more racks would fix that"]);
    assert_says(
        &advice(&["a", "a", "a", "b"], &[1, 2, 3, 4], 2),
        &["1 more broker in the smallest"],
    );
    assert!(!advice(&["a", "b", "c"], &[1, 2, 3], 2).contains("What no plan can fix"));
}

#[test]
fn cost_follows_the_write_rates() {
    // 19 links at 1 MB/s for 30 days carry 49,248 GB.
    let rated = with(two_racks(), "partitions", "write_bytes_per_sec", 1_000_000);
    let line = "check cluster.json --cross-rack-price 0.02";
    assert_says(&Desk::new(&rated).text(line), &["984.96 a month"]);
    let desk = Desk::new(&two_racks());
    assert_says(&desk.text(&format!("{line} --write-rate 12MB/s")), &["984.96 a month"]);
    assert_says(&desk.text(line), &["unknown without"]);
    desk.run("check cluster.json --cross-rack-price NaN").exits(2);
}

#[test]
fn full_disks_and_the_fullest_directory_are_named() {
    let mut cluster = with(healthy(), "partitions", "size_bytes", 30 * GB);
    cluster["brokers"][1]["capacity_bytes"] = json!(100 * GB);
    cluster["brokers"][0]["log_dirs"] = json!([
        {"path": "/big", "logs": 2, "log_bytes": 60 * GB, "total_bytes": 600 * GB},
        {"path": "/small", "logs": 1, "log_bytes": 30 * GB, "total_bytes": 40 * GB},
    ]);
    assert_says(
        &Desk::new(&cluster).text("check cluster.json"),
        &[
            "Disk use is above 85% on broker 2 (90%)",
            "The fullest is /small on broker 1, with 30.0 GB (75%)",
            "disk was NOT checked on broker",
        ],
    );
}

#[test]
fn counts_within_five_percent_are_no_finding_unless_the_tolerance_says_so() {
    let lists = [[&[1, 2][..]; 52].as_slice(), &[&[2, 1][..]; 48]].concat();
    let desk = Desk::new(&cluster(&["a", "b"], &lists));
    desk.run("check cluster.json --exit-code").exits(0);
    assert_eq!(kinds(&desk.json("check cluster.json --tolerance 0")["findings"]), ["leader_skew"]);
}

#[test]
fn after_a_restart_the_actual_leaders_are_shown() {
    let mut cluster = with(healthy(), "partitions", "isr", [1, 2, 3].as_slice());
    for (number, leader) in [1, 2, 1].into_iter().enumerate() {
        cluster["partitions"][number]["leader"] = json!(leader);
    }
    let desk = Desk::new(&cluster);
    assert_says(
        &desk.text("check cluster.json"),
        &["1/1/1 on brokers 1/2/3; actual leaders 2/1/0"],
    );
    assert_eq!(kinds(&desk.json("check cluster.json")["findings"]), ["not_preferred_leader"]);
}

#[test]
fn a_stopped_broker_gets_the_command_that_suits_it() {
    let mut cluster = cluster(&["a", "b", "c"], &[&[1, 2], &[2, 1]]);
    cluster["brokers"][2]["state"] = json!("fenced");
    let drained = Desk::new(&cluster).run("check cluster.json --exit-code").exits(0);
    assert_says(&flat(&drained.stdout), &["kafka-cluster.sh unregister", "--id 3"]);
    cluster["partitions"][0]["replicas"] = json!([1, 3]);
    let dead = Desk::new(&cluster).text("check cluster.json");
    assert!(dead.contains("rackplan plan --remove-broker 3") && !dead.contains("unregister"));
}
