//! How good plans for mid-sized clusters are, against their own bounds. These hold the optimiser's
//! tuning: a change to a work limit or a weight that costs quality fails here.

use serde_json::{Value, json};

use super::{
    loaded::{Report, after, disks, knowing, loaded},
    plan,
};

#[test]
fn new_brokers_are_filled_with_the_fewest_bytes_and_hardly_a_spare_change() {
    // The last is large enough to be shared between two cores.
    for (partitions, seed) in [(1200, 1), (1200, 2), (24_000, 3)] {
        let report = Report::of(&loaded(4, 1, partitions, seed), "");
        assert!(
            report.is_balanced().ratio("moves") < 1.03,
            "seed {seed}: {}",
            report.goal("moves")
        );
        assert!(report.ratio("elections") < 1.15, "seed {seed}: {}", report.goal("elections"));
        assert!(
            report.copies() < partitions as u64 * 3 / 4 * 102 / 100,
            "seed {seed}: {}",
            report.copies()
        );
    }
}

#[test]
fn a_drain_with_a_rebalance_copies_little_more_than_it_must() {
    let report = Report::of(&loaded(5, 0, 1200, 4), "--remove-broker 1,2,3 --rebalance");
    assert!(report.is_balanced().ratio("moves") < 1.03, "{}", report.goal("moves"));
}

#[test]
fn drift_is_mended_with_few_changes_and_a_second_plan_is_empty() {
    for seed in 5..8 {
        let cluster = loaded(5, 0, 900, seed);
        let report = Report::of(&cluster, "");
        assert!(report.is_balanced().copies() + report.value("elections") < 150, "seed {seed}");
        assert_eq!(plan(&after(&cluster, ""), "").ends(0, &[]).changes(), [""; 0], "seed {seed}");
    }
}

#[test]
fn several_small_copies_replace_one_that_overshoots() {
    for seed in [2, 25] {
        let mut cluster = loaded(4, 0, 400, seed);
        for row in cluster["partitions"].as_array_mut().unwrap() {
            let gigabytes = row["size_bytes"].as_f64().unwrap() / 1e9;
            row["size_bytes"] = ((gigabytes.powf(1.5) * 1e9) as u64).into();
        }
        assert!(Report::of(&cluster, "").is_balanced().ratio("moves") < 1.1, "seed {seed}");
    }
}

#[test]
fn topics_stay_near_even_by_count_and_by_size() {
    for (figures, slack) in [(&[][..], 1.02), (&["size_bytes"], 1.05)] {
        let report = Report::of(&knowing(loaded(5, 1, 3000, 8), figures), "");
        assert!(report.is_balanced().ratio("moves") < 1.03, "{}", report.goal("moves"));
        assert!(report.ratio("topics") < slack, "{}", report.goal("topics"));
    }
}

/// So large that the flows share their work between two threads.
fn large_by_counts(empty: usize, seed: u64) -> Value {
    knowing(loaded(8, empty, 52_000, seed), &[])
}

#[test]
fn a_large_cluster_gets_the_fewest_copies_and_the_same_plan_each_time() {
    let cluster = large_by_counts(2, 17);
    let report = Report::of(&cluster, "");
    assert_eq!(report.is_balanced().ratio("moves"), 1.0);
    assert!(report.ratio("topics") < 1.02, "{}", report.goal("topics"));
    assert_eq!(Report::of(&cluster, "").0, report.0);
}

#[test]
fn a_large_clusters_leaders_are_proven_best_by_certificate() {
    for (seed, flags) in [(18, ""), (20, "--broker-weight 2=3")] {
        let report = Report::of(&large_by_counts(0, seed), &format!("--leaders-only {flags}"));
        let elections = report.goal("elections");
        assert!(report.value("elections") > 0 && elections["proven"] == true, "{elections}");
        assert_eq!(elections["rests_on"], "certificate", "{flags}");
    }
}

#[test]
fn a_tighter_limit_gives_no_plan_that_is_better_by_more_than_the_tie() {
    for (seed, empty, request, limit) in [
        (9, 1, "", "--only-to 10,11,12"),
        (10, 1, "", "--exclude-broker 1,2"),
        (11, 0, "--demote-broker 1 --rebalance", "--max-bytes 1GB"),
        (12, 0, "--demote-broker 2 --rebalance", "--max-moves 40"),
    ] {
        let cluster = loaded(4, empty, 600, seed);
        let (free, limited) =
            (Report::of(&cluster, request), Report::of(&cluster, &format!("{request} {limit}")));
        let rank = |report: &Report, tie: u64| {
            (report.balance(), report.value("moves") / 100 * (100 + tie))
        };
        assert!(
            rank(&free, 0) <= rank(&limited, 3),
            "{limit}: {:?} {:?}",
            rank(&free, 0),
            rank(&limited, 0)
        );
    }
}

#[test]
fn a_budget_goes_to_the_fullest_broker_and_nights_add_up_to_about_one_plan() {
    let (mut at_once, mut by_night) = (0, 0);
    for seed in 13..16 {
        let mut cluster = loaded(6, 1, 1800, seed);
        let whole = Report::of(&cluster, "");
        let budget = whole.value("moves") / 7;
        let flags = format!("--max-bytes {budget}");
        let fullest = |cluster| disks(cluster).into_values().max().unwrap();
        let first = after(&cluster, &flags);
        // Spread over all fifteen old brokers, it would take a fifteenth of the budget off each.
        assert!(fullest(&cluster) - fullest(&first) > budget / 6, "seed {seed}");
        at_once += whole.value("elections");
        for _ in 0..9 {
            by_night += Report::of(&cluster, &flags).value("elections");
            cluster = after(&cluster, &flags);
        }
        assert_eq!(Report::of(&cluster, "").is_balanced().copies(), 0, "seed {seed}");
        assert_eq!(plan(&cluster, "").ends(0, &[]).changes(), [""; 0], "seed {seed}");
    }
    assert!(by_night < at_once * 5 / 4, "{by_night} for {at_once}");
}

#[test]
fn a_tolerance_for_topics_lets_them_outrank_moves_cheaply() {
    // Counts are even, but each topic is on one broker of each rack.
    let mut cluster = knowing(loaded(2, 0, 1, 0), &[]);
    let row = |n: u64| {
        let list: Vec<u64> = (0..3).map(|at| 1 + (n + at) % 3 + 3 * (n / 30 % 2)).collect();
        json!({"topic": format!("t{}", n / 30), "partition": n % 30, "replicas": list})
    };
    cluster["partitions"] = (0..240).map(row).collect();
    let copies = |tolerance: u32| {
        let flags =
            format!("--goals racks,leaders,replicas,topics,moves --topic-tolerance {tolerance}");
        let report = Report::of(&cluster, &flags);
        assert!(tolerance == 0 || report.value("topics") == 0, "{}", report.goal("topics"));
        report.copies()
    };
    assert_eq!([0, 5, 15].map(copies), [360, 240, 0]);
}
