//! `--shrink`, against draining every choice of brokers.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{cluster, loaded::Report, plan, run};

const GB: u64 = 1_000_000_000;
const RACKS: [&str; 3] = ["a", "b", "c"];

/// Uneven racks with a replica of each partition in each. Some disks are too small to take much more.
fn random_cluster(random: &mut Rng) -> Value {
    let racks = RACKS.iter().flat_map(|&rack| vec![rack; random.usize(1..=3)]).collect_vec();
    let mut cluster = cluster(&racks, &[]);
    let mut held = vec![0; racks.len()];
    let mut partition = |number: usize| {
        let size = random.u64(1..100) * GB;
        let mut member =
            |rack| *random.choice(&racks.iter().positions(|&r| r == rack).collect_vec()).unwrap();
        let members = RACKS.map(&mut member);
        members.iter().for_each(|&at| held[at] += size);
        let replicas = members.map(|at| at + 1);
        json!({"topic": "t", "partition": number, "replicas": replicas, "size_bytes": size})
    };
    cluster["partitions"] = (0..8).map(&mut partition).collect();
    for (broker, held) in cluster["brokers"].as_array_mut().unwrap().iter_mut().zip(held) {
        let spare = [GB, 1000 * GB, 1000 * GB][random.usize(..3)];
        broker["capacity_bytes"] = ((held + spare) * 100 / 85 + GB).into();
    }
    cluster
}

/// How unequal the racks end, then the bytes. `None` if the drain fails or loses rack coverage.
fn cost(cluster: &Value, flags: &str) -> Option<(usize, u64)> {
    let report: Value = serde_json::from_str(&run(cluster, flags, "json").stdout).ok()?;
    let removed = report["request"]["remove_broker"].as_array().unwrap();
    let left =
        cluster["brokers"].as_array().unwrap().iter().filter(|b| !removed.contains(&b["id"]));
    let sizes = left.counts_by(|broker| broker["rack"].as_str());
    let is_clean = report["unmet"] == json!([]) && report["changes"]["lost_coverage"]["count"] == 0;
    let bytes = report["changes"]["bytes"].as_u64().unwrap_or(0);
    is_clean.then(|| (sizes.values().map(|size| size * size).sum(), bytes))
}

#[test]
fn no_other_choice_leaves_racks_more_equal_or_copies_less() {
    let (mut compared, mut passed_over) = (0, 0);
    for seed in 0..24 {
        let random = &mut Rng::with_seed(seed);
        let (cluster, count) = (random_cluster(random), random.usize(1..=2));
        let choices = (1..=cluster["brokers"].as_array().unwrap().len()).combinations(count);
        let drain =
            |ids: Vec<usize>| cost(&cluster, &format!("--remove-broker {}", ids.iter().join(",")));
        let (best, flags) = (choices.filter_map(drain).min(), format!("--shrink {count}"));
        assert_eq!(cost(&cluster, &flags), best, "seed {seed}");
        compared += usize::from(best.is_some());
        passed_over +=
            usize::from(run(&cluster, &flags, "json").stdout.contains("best that can be"));
    }
    assert!(compared >= 12 && passed_over >= 1, "{compared} compared, {passed_over} passed over");
}

/// Racks of 2, 2 and 1 brokers, of which broker 2 holds least.
fn five() -> Value {
    let lists = [&[1, 3, 5][..], &[4, 5, 1], &[5, 1, 3], &[2, 4, 5]];
    cluster(&["a", "a", "b", "b", "c"], &[("orders", &lists)])
}

#[test]
fn the_report_says_which_and_why() {
    let report = Report::of(&five(), "--shrink 1").0;
    assert_eq!(report["shrink"]["brokers"], json!([2]));
    assert_eq!(report["request"]["remove_broker"], json!([2]));
    assert_eq!(
        report["shrink"]["reason"],
        "This choice leaves racks of 1, 2, 1 brokers, and has 1 replica to move. No choice with racks \
         as equal has less; the worst has 3 replicas."
    );
    assert!(run(&five(), "--shrink 1", "text").stdout.contains("Broker 2. This choice"));
    let besides = Report::of(&five(), "--shrink 1 --remove-broker 1").0;
    assert_eq!(besides["request"]["remove_broker"], json!([1, 4]));
}

#[test]
fn a_pool_keeps_the_brokers_that_it_needs() {
    let policy = tempfile::NamedTempFile::new().unwrap();
    let rules = "version = 1\n[pools]\nssd = [2, 4, 5]\n[[topics]]\nmatch = 'fast'\npool = 'ssd'\n";
    std::fs::write(&policy, rules).unwrap();
    let orders = [&[1, 3, 5][..], &[3, 5, 1]];
    let pooled =
        cluster(&["a", "a", "b", "b", "c"], &[("fast", &[&[2, 4, 5]]), ("orders", &orders)]);
    let shrink = Report::of(&pooled, &format!("--shrink 2 --policy {}", policy.path().display())).0;
    assert_eq!(shrink["shrink"]["brokers"], json!([1, 3]));
    assert!(shrink["shrink"]["reason"].as_str().unwrap().contains("that may hold fast"));
}

#[test]
fn what_cannot_be_done_is_refused_with_the_way_out() {
    plan(&five(), "--shrink 3").ends(1, &["replication factor is up to 3", "at most 2"]);
    plan(&five(), "--shrink 9").ends(1, &["would leave 0 of 5 brokers"]);
    plan(&five(), "--shrink 0").ends(2, &[]);
    plan(&five(), "--shrink 1 --leaders-only").ends(2, &[]);
    plan(&five(), "--shrink 3 --replication-factor 2").ends(0, &[]);
    let mut full = five();
    full["partitions"].as_array_mut().unwrap().iter_mut().for_each(|p| p["size_bytes"] = GB.into());
    plan(&full, "--shrink 2 --capacity 4GB")
        .ends(1, &["would need 12.0 GB of disk", "Shrink by fewer"]);
    let mut dead = five();
    dead["brokers"].as_array_mut().unwrap().remove(0);
    plan(&dead, "--shrink 1").ends(1, &["--remove-broker 1"]);
}

#[test]
fn voters_of_the_controller_quorum_are_never_chosen() {
    let mut cluster = five();
    cluster["quorum_voters"] = json!([2, 4, 5]);
    assert_eq!(Report::of(&cluster, "--shrink 2").0["shrink"]["brokers"], json!([1, 3]));
    plan(&cluster, "--shrink 3 --replication-factor 2").ends(1, &["needs its voters (2, 4, 5)"]);
    plan(&cluster, "--remove-broker 2").ends(0, &["has broker 2 among its voters"]);
}

#[test]
fn one_partitions_gain_in_coverage_does_not_pay_for_anothers_loss() {
    // Without brokers 1 and 2, t-0 has no room in rack a, while t-1 and t-2 spread better.
    let lists: [&[u32]; 6] = [&[1, 3], &[2, 3], &[2, 3], &[4, 5], &[4, 3], &[6, 5]];
    let mut cluster = cluster(&["a", "b", "b", "a", "b", "a"], &[("t", &lists)]);
    for (at, size) in [20, 1, 1, 35, 35, 70].into_iter().enumerate() {
        cluster["partitions"][at]["size_bytes"] = json!(size * GB);
    }
    for (at, size) in [1000, 5000, 5000, 100, 5000, 100].into_iter().enumerate() {
        cluster["brokers"][at]["capacity_bytes"] = json!(size * GB);
    }
    // The same where rack a could never hold its part of t-2.
    for size in [GB, 900 * GB] {
        cluster["partitions"][2]["size_bytes"] = json!(size);
        cluster["partitions"][2]["replicas"] = json!(if size == GB { [2, 3] } else { [5, 3] });
        let report = Report::of(&cluster, "--shrink 2").0;
        assert_eq!(report["changes"]["lost_coverage"]["count"], 0, "{}", report["shrink"]);
    }
}
