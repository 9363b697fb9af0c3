//! A rebalance must be worth its cost, on clusters where not every band can be met.

use serde_json::Value;

use super::{
    loaded::{Report, after, disks, loaded, with_each, with_topic},
    plan,
};

const PEAKS: [&str; 3] = ["disk", "ingress", "egress"];

/// Few partitions, of which four are each a large part of a broker's share in one figure or all.
fn lumpy(seed: u64) -> Value {
    let random = &mut fastrand::Rng::with_seed(seed);
    let mut cluster = loaded(3, 0, random.usize(40..120), seed);
    let rows = cluster["partitions"].as_array_mut().unwrap();
    for figure in ["size_bytes", "write_bytes_per_sec", "read_bytes_per_sec"] {
        let share = rows.iter().map(|row| row[figure].as_u64().unwrap()).sum::<u64>() / 9;
        for row in &mut rows[..4] {
            row[figure] = (share * random.u64(2..14) / 10).into();
        }
    }
    cluster
}

/// The highest ratio of a broker's load to its fair share.
fn peak(audit: &Value, load: &str) -> f64 {
    let brokers = audit["brokers"].as_array().unwrap().iter().map(|broker| &broker[load]);
    let ratio = |own: &Value| own["value"].as_f64().unwrap() / own["fair_share"].as_f64().unwrap();
    brokers.map(ratio).fold(0.0, f64::max)
}

fn bytes(report: &Report) -> u64 {
    report.0["changes"]["bytes"].as_u64().unwrap()
}

#[test]
fn no_peak_rises_a_quarter_does_less_and_a_second_plan_copies_nothing() {
    let mut large = 0;
    // The last two have a hot spot on their busiest broker.
    for seed in (0..18).chain([23, 62]) {
        let cluster = match seed % 3 {
            0 => with_each(lumpy(seed), "network_bytes_per_sec", |id| (1 + id % 2) << 32),
            _ => lumpy(seed),
        };
        let report = Report::of(&cluster, "");
        let (was, is) = (&report.0["before"], &report.0["after"]);
        for load in PEAKS {
            assert!(peak(is, load) <= peak(was, load).max(1.1) + 1e-3, "{load}, seed {seed}");
        }
        if bytes(&report) > disks(&cluster).values().sum::<u64>() / 20 {
            let cheap = Report::of(&cluster, &format!("--max-bytes {}", bytes(&report) / 4));
            let is_lower = |load| peak(is, load) < 0.98 * peak(&cheap.0["after"], load);
            assert!(PEAKS.into_iter().any(is_lower), "seed {seed}");
            large += 1;
        }
        assert_eq!(Report::of(&after(&cluster, ""), "").copies(), 0, "seed {seed}");
    }
    assert!(large >= 6, "only {large} plans were large");
}

#[test]
fn a_hot_partition_stays_and_adds_little_to_the_plan() {
    let calm = loaded(4, 0, 1500, 5);
    let share = Report::of(&calm, "--leaders-only").0["before"]["egress"]["most"].as_u64().unwrap();
    let hot = with_topic(calm.clone(), "hot", &[[1, 2, 3]], [1 << 30, share / 2, 4 * share]);
    assert!(!plan(&hot, "").changes().iter().any(|change| change.starts_with("hot-")));
    let (report, stored) = (Report::of(&hot, ""), disks(&calm).values().sum::<u64>());
    assert!(bytes(&report) < bytes(&Report::of(&calm, "")) + stored / 50);
    let most = |when: &str| report.0[when]["egress"]["most"].as_u64().unwrap();
    assert!(most("after") < most("before"));
}

#[test]
fn on_unequal_brokers_no_two_goals_pull_apart() {
    let calm = loaded(4, 0, 1500, 6);
    let (room, size) = (disks(&calm).into_values().max().unwrap() * 2, |id: u64| 1 + id % 2);
    let disks = with_each(calm, "capacity_bytes", |id| room * size(id));
    let both = with_each(disks.clone(), "network_bytes_per_sec", |id| size(id) << 32);
    for cluster in [disks, both] {
        let lean = Report::of(&cluster, "--goals racks,fill,leaders,disk,replicas,ingress,egress");
        let usual = Report::of(&cluster, "");
        assert!(2 * usual.is_balanced().copies() <= 3 * lean.copies());
        assert!(2 * usual.value("elections") <= 3 * lean.value("elections"));
    }
}

#[test]
fn bands_too_narrow_to_meet_leave_nothing_for_a_second_plan() {
    let (cluster, flags) = (loaded(12, 0, 1500, 7), "--load-tolerance 1%");
    assert!(Report::of(&cluster, flags).value("egress") > 0);
    assert_eq!(Report::of(&after(&cluster, flags), flags).copies(), 0);
}
