//! The metrics file.

use std::{collections::BTreeMap, fs, process::Command};

use serde_json::json;

use crate::{
    assert_has,
    process::Run,
    site::{GB, Site},
};

pub fn samples(page: &str) -> BTreeMap<String, f64> {
    let lines = page.lines().filter(|line| !line.starts_with('#'));
    let pairs = lines.map(|line| line.rsplit_once(' ').unwrap());
    pairs.map(|(name, value)| (name.into(), value.parse().unwrap())).collect()
}

#[test]
fn they_follow_a_proposal_from_made_to_applied() {
    let site = Site::balanced("metrics-file = 'rackplan.prom'");
    site.add_broker(json!({"id": 4, "rack": "a"}));
    site.add_topic("narrow", 4, &[&[1, 4]]);
    site.edit_partitions(|partition| partition["size_bytes"] = json!(GB));
    site.expect_new();
    let made = samples(&site.read("rackplan.prom"));
    let report: serde_json::Value =
        serde_json::from_str(&site.read("proposals/latest/report.json")).unwrap();
    assert_eq!(made["rackplan_rack_violations"], 4.0);
    assert_eq!(made[r#"rackplan_skew_ratio{load="leaders"}"#], 1.0);
    assert_eq!(made["rackplan_cross_rack_links_ratio"], 24.0 / 28.0);
    assert_eq!(Some(made["rackplan_pending_bytes"]), report["changes"]["bytes"].as_f64());
    assert!(made["rackplan_pending_bytes"] >= 4e9);
    let created = made["rackplan_proposal_created_timestamp_seconds"];
    assert!(made["rackplan_last_success_timestamp_seconds"] >= created);

    site.expect("unchanged");
    let kept = samples(&site.read("rackplan.prom"));
    for name in ["rackplan_pending_bytes", "rackplan_pending_partitions"] {
        assert_eq!(kept[name], made[name]);
    }

    site.apply_latest();
    site.expect("quiet");
    let applied = samples(&site.read("rackplan.prom"));
    for name in ["rackplan_rack_violations", "rackplan_pending_bytes", "rackplan_held_back"] {
        assert_eq!(applied[name], 0.0, "{name}");
    }
}

#[test]
fn a_failure_keeps_the_last_success_and_claims_nothing_else() {
    let site = Site::skewed("metrics-file = 'rackplan.prom'");
    site.expect_new();
    let before = samples(&site.read("rackplan.prom"));
    assert!(!before.contains_key("rackplan_pending_bytes"), "sizes are unknown");
    fs::remove_file(site.path("cluster.json")).unwrap();
    site.expect_error();
    let last = "rackplan_last_success_timestamp_seconds";
    let expected = [("rackplan_last_run_success".into(), 0.0), (last.into(), before[last])];
    assert_eq!(samples(&site.read("rackplan.prom")), BTreeMap::from(expected));
}

#[test]
fn a_metrics_file_that_cannot_be_written_costs_no_proposal() {
    let site = Site::skewed("metrics-file = 'absent/rackplan.prom'");
    assert_has(&site.expect_error(), "absent/rackplan.prom");
    assert_eq!(site.entries("reassignment.json").len(), 4);
}

#[test]
fn real_prometheus_accepts_them_whatever_the_cluster_is_called() {
    let site = Site::skewed(
        r#"metrics-file = 'rackplan.prom'
           name = "eu\"} 1\nup{a=\"\\""#,
    );
    site.edit_partitions(|partition| partition["size_bytes"] = json!(GB));
    site.expect_new();
    let page = site.read("rackplan.prom");
    assert_has(&page, r#"rackplan_held_back{kafka_cluster="eu\"} 1\\nup{a=\"\\"} 0"#);
    let mut check = Command::new("bash");
    check.args(["-c", "promtool check metrics < rackplan.prom"]).current_dir(site.path(""));
    check.success();
}
