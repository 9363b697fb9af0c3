//! When it proposes, stays quiet and holds back.

use std::fs;

use serde_json::json;

use crate::{
    assert_has,
    process::Run,
    site::{GB, Site},
};

#[test]
fn a_balanced_cluster_prints_nothing() {
    let site = Site::balanced("");
    let run = site.command().arg("--exit-code").finish();
    assert_eq!((run.code, run.stdout.as_str(), run.stderr.as_str()), (Some(0), "", ""));
    assert!(site.listing().is_empty());
}

#[test]
fn a_cluster_without_topics_is_quiet() {
    let site = Site::balanced("");
    site.edit(|cluster| cluster["partitions"] = json!([]));
    site.expect("quiet");
}

#[test]
fn skew_is_proposed_once_and_is_quiet_when_applied() {
    let site = Site::skewed("");
    let cluster = site.read("cluster.json");
    let printed = site.command().success();
    let id = site.latest();
    assert_has(&printed, &format!("Proposed: {}\n", site.path("proposals").join(&id).display()));
    assert_has(
        &printed,
        "Leader skew: 66.7% on broker 1 now, within the tolerance after the plan.",
    );
    assert_has(&printed, "It changes 4 partitions and 4 preferred leaders, and copies nothing.");
    assert_eq!(site.read("cluster.json"), cluster);

    let again = site.command().arg("--exit-code").finish();
    assert_eq!((again.code, again.stdout.as_str(), again.stderr.as_str()), (Some(3), "", ""));
    assert_eq!(site.listing(), [&id, "latest"]);

    site.apply_latest();
    assert_eq!(site.expect("quiet")["closed"][0]["state"], "applied");
    assert!(site.mark(&id, "APPLIED").is_some() && site.mark(&id, "OUTDATED").is_none());
    assert_eq!(site.expect("quiet")["closed"], json!([]));
}

#[test]
fn one_small_topic_is_within_the_default_tolerance() {
    let site = Site::balanced("");
    site.add_topic("large", 288, &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]]);
    site.add_topic("new", 6, &[&[1, 2, 3]]);
    site.expect("quiet");
    site.configure("request.tolerance = 0");
    site.expect_new();
}

#[test]
fn skew_must_pass_its_threshold() {
    for (threshold, outcome) in [("'70%'", "quiet"), ("false", "quiet"), ("'60%'", "proposed")] {
        Site::skewed(&format!("triggers.leader-skew = {threshold}")).expect(outcome);
    }
}

#[test]
fn a_rack_violation_is_a_trigger_of_its_own() {
    let skews_off = "[triggers]\nleader-skew = false\nreplica-skew = false\nleast-gain = '100%'";
    let site = Site::balanced(&format!("{skews_off}\nrack-violations = false"));
    site.add_broker(json!({"id": 4, "rack": "a"}));
    site.add_topic("narrow", 2, &[&[1, 4]]);
    site.expect("quiet");
    site.configure(&format!("request.max-moves = 1\n{skews_off}"));
    let reasons = &site.expect("proposed")["reasons"];
    assert_eq!(*reasons, json!(["Rack violations: 2 partitions now, 1 after the plan."]));
}

/// Counts are even, but broker 1 has all the large partitions.
fn lopsided(config: &str) -> Site {
    let site = Site::balanced(config);
    site.add_topic("logs", 18, &[&[1], &[2], &[3]]);
    site.edit_partitions(|p| {
        p["size_bytes"] = json!(if p["replicas"] == json!([1]) { 100 * GB } else { GB });
    });
    site
}

#[test]
fn a_budget_that_buys_too_little_is_not_proposed() {
    let site = lopsided("request.max-bytes = '150GB'\ntriggers.least-gain = '50%'");
    assert_has(&site.expect("quiet")["reasons"].to_string(), "gains too little");
    site.configure("request.max-bytes = '150GB'\ntriggers.least-gain = '20%'");
    let outcome = site.expect("proposed");
    assert_has(&outcome["reasons"].to_string(), "Disk skew");
    let bytes = outcome["proposal"]["pending_bytes"].as_u64().unwrap();
    assert!((100 * GB..=150 * GB).contains(&bytes), "{bytes}");
}

#[test]
fn drifting_sizes_do_not_repeat_a_proposal() {
    let site = lopsided("");
    let id = site.expect_new();
    for step in 1..4 {
        site.edit_partitions(|p| {
            let growth = (p["partition"].as_u64().unwrap() * step * 7 % 11) * GB / 20;
            p["size_bytes"] = json!(p["size_bytes"].as_u64().unwrap() + growth);
        });
        assert_eq!(site.expect("unchanged")["proposal"]["id"], id);
    }
}

#[test]
fn a_new_topic_replaces_a_proposal_only_if_it_matters() {
    let site = Site::skewed("");
    let first = site.expect_new();
    site.add_topic("even", 3, &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]]);
    site.expect("unchanged");
    site.add_topic("hotter", 9, &[&[1, 2, 3]]);
    let second = site.expect_new();
    assert_eq!(site.latest(), second);
    assert_has(&site.mark(&first, "OUTDATED").unwrap(), "a newer proposal");
    assert_eq!(site.mark(&second, "OUTDATED"), None);
}

#[test]
fn a_proposal_whose_partitions_have_changed_is_marked_with_the_cause() {
    let site = Site::skewed("");
    let first = site.expect_new();
    let mut entry = site.entries("rollback.json").remove(0);
    entry["replicas"] = json!([1, 3, 2]);
    site.reassign(std::slice::from_ref(&entry));
    site.expect_new();
    let name = format!("{}-{}", entry["topic"].as_str().unwrap(), entry["partition"]);
    assert_has(&site.mark(&first, "OUTDATED").unwrap(), &name);
}

#[test]
fn a_changed_request_outdates_the_proposal() {
    let site = Site::skewed("");
    let first = site.expect_new();
    site.configure("request.topics = 'hot'");
    site.expect_new();
    assert_has(
        &site.mark(&first, "OUTDATED").unwrap(),
        "request in the config, or its policy, has changed",
    );
}

#[test]
fn the_same_need_reopens_the_same_proposal() {
    let site = Site::skewed("");
    let skewed = site.read("cluster.json");
    let first = site.expect_new();
    site.add_topic("counterweight", 12, &[&[2, 3, 1], &[3, 1, 2]]);
    site.expect("quiet");
    assert_has(&site.mark(&first, "OUTDATED").unwrap(), "No trigger fires");
    site.add_topic("hotter", 30, &[&[2, 3, 1]]);
    let second = site.expect_new();

    site.write("cluster.json", skewed);
    assert_eq!(site.expect("unchanged")["proposal"]["id"], first);
    assert_eq!((site.latest(), site.mark(&first, "OUTDATED")), (first, None));
    assert!(site.mark(&second, "OUTDATED").is_some());
}

#[test]
fn it_holds_back_while_a_broker_is_down() {
    let site = Site::skewed("");
    site.edit(|cluster| cluster["brokers"][2]["state"] = json!("fenced"));
    assert_has(&site.command().finish().stderr, "alert: Critical: Broker 3 is down");
    let run = site.command().finish();
    assert_eq!((run.code, run.stderr.as_str()), (Some(0), "holding back: Broker 3 is down.\n"));
    assert!(site.listing().is_empty());
}

#[test]
fn a_hold_leaves_the_open_proposal_alone() {
    let site = Site::skewed("");
    let (id, healthy) = (site.expect_new(), site.read("cluster.json"));
    site.edit(|cluster| _ = cluster["brokers"].as_array_mut().unwrap().pop());
    assert_eq!(site.expect("held_back")["proposal"]["id"], id);
    assert_eq!(site.mark(&id, "OUTDATED"), None);
    site.write("cluster.json", healthy);
    site.expect("unchanged");
}

#[test]
fn a_stopped_empty_broker_holds_nothing_back() {
    let site = Site::skewed("");
    site.add_broker(json!({"id": 4, "rack": "a", "state": "fenced"}));
    site.expect_new();
}

#[test]
fn a_dead_broker_that_the_request_replaces_holds_nothing_back() {
    let site = Site::balanced("request.replace-broker = { 3 = 4 }");
    site.edit(|cluster| cluster["brokers"][2]["state"] = json!("fenced"));
    site.add_broker(json!({"id": 4, "rack": "c"}));
    assert_has(&site.expect("proposed")["reasons"].to_string(), "requested: 12 partitions now, 0");
    site.apply_latest();
    site.expect("quiet");
}

#[test]
fn a_request_that_cannot_all_be_met_exits_4() {
    let site = Site::balanced("request.remove-broker = 3");
    site.add_topic("single", 2, &[&[3]]);
    let run = site.command().finish();
    assert_eq!(run.code, Some(4), "{run}");
    assert_has(&run.stdout, "Not met: Too few brokers");
}

#[test]
fn it_holds_back_while_partitions_move() {
    let site = Site::skewed("");
    site.edit(|cluster| cluster["partitions"][0]["adding_replicas"] = json!([3]));
    assert_eq!(site.expect("held_back")["reasons"], json!(["Partitions are moving: base-0."]));
}

#[test]
fn it_holds_back_between_the_batches_of_its_own_proposal() {
    let site = Site::skewed("");
    let id = site.expect_new();
    site.reassign(&site.entries("reassignment.json")[..1]);
    let outcome = site.expect("held_back");
    assert_has(&outcome["reasons"].to_string(), "partly applied: 1 of 4 partitions");
    assert_eq!(outcome["proposal"]["pending_partitions"], 3);

    fs::rename(site.path("proposals").join(id), site.path("proposals/abandoned")).unwrap();
    site.expect_new();
}

#[test]
fn it_holds_back_until_apply_has_put_the_throttles_back() {
    let site = Site::skewed("");
    site.expect_new();
    site.apply_latest();
    fs::create_dir(site.path("proposals/latest/run")).unwrap();
    site.write("proposals/latest/run/throttles-before.json", "{}");
    assert_has(&site.expect("held_back")["reasons"].to_string(), "`rackplan apply` has begun");
}

#[test]
fn an_empty_broker_is_filled_only_when_named() {
    let uses_it = |site: &Site| {
        let entries = site.entries("reassignment.json");
        entries.iter().any(|entry| entry["replicas"].as_array().unwrap().contains(&json!(4)))
    };
    let site = Site::balanced("metrics-file = 'rackplan.prom'");
    site.add_broker(json!({"id": 4, "rack": "a"}));
    site.expect("quiet");
    assert_has(&site.read("rackplan.prom"), "\nrackplan_brokers_left_empty 1\n");
    site.add_topic("hot", 6, &[&[1, 2, 3]]);
    assert_has(&site.expect("proposed")["warnings"].to_string(), "figures: broker 4");
    assert!(!uses_it(&site));

    site.configure("fill-brokers = [4]");
    let filling = site.expect_new();
    assert!(uses_it(&site));
    site.configure("");
    site.expect("unchanged");
    assert!(!uses_it(&site) && site.mark(&filling, "OUTDATED").is_some());
}

#[test]
fn what_cannot_be_checked_is_not_passed_over_in_silence() {
    let site = Site::balanced("triggers.disk-skew = '20%'");
    assert_has(&site.command().finish().stderr, "`disk-skew` was NOT checked");
    site.edit(|cluster| cluster["brokers"][0]["rack"] = json!(null));
    assert_has(&site.expect_error(), "some brokers have a rack, but these do not: 1");
}

#[test]
fn a_rollback_reopens_the_proposal_that_was_applied() {
    let site = Site::skewed("");
    let id = site.expect_new();
    site.apply_latest();
    site.expect("quiet");
    site.reassign(&site.entries("rollback.json"));
    assert_eq!(site.expect("unchanged")["proposal"]["id"], id);
    assert_eq!(site.mark(&id, "APPLIED"), None);
}

#[test]
fn a_proposal_that_would_fill_a_broker_since_drained_is_outdated() {
    let site = Site::balanced("");
    site.add_broker(json!({"id": 4, "rack": "a"}));
    site.add_topic("hot", 6, &[&[1, 2, 3]]);
    site.add_topic("last", 1, &[&[4]]);
    let first = site.expect_new();
    site.reassign(&[json!({"topic": "last", "partition": 0, "replicas": [2]})]);
    site.expect_new();
    assert!(site.mark(&first, "OUTDATED").is_some());
    let entries = site.entries("reassignment.json");
    assert!(entries.iter().all(|entry| !entry["replicas"].to_string().contains('4')));
}

#[test]
fn a_breach_of_the_policy_is_proposed_and_a_changed_policy_replaces_the_proposal() {
    let site = Site::balanced("[request]\npolicy = 'policy.toml'");
    let lead_in = |racks: &str| format!("[[topics]]\nmatch = 'base'\nleader_racks = [{racks}]\n");
    site.write("policy.toml", lead_in("'a', 'b'"));
    site.expect("proposed");
    site.write("policy.toml", format!("# Near the clients.\n{}", lead_in("'a', 'b'")));
    site.expect("unchanged");
    site.write("policy.toml", lead_in("'c'"));
    assert_eq!(site.expect("proposed")["closed"][0]["state"], "outdated");
    site.apply_latest();
    site.expect("quiet");
}

/// Broker 1 has two volumes of 100 GB, with all of its 12 replicas in the first.
fn with_two_volumes(gigabytes: u64) -> Site {
    let site = Site::balanced("metrics-file = 'rackplan.prom'");
    let dir = |path| json!({"path": path, "total_bytes": 100 * GB});
    site.edit(|cluster| {
        for broker in cluster["brokers"].as_array_mut().unwrap() {
            broker["log_dirs"] = json!([dir("/a"), dir("/b")]);
        }
    });
    site.edit_partitions(|partition| {
        let usual = ["/a", "/b"][partition["partition"].as_u64().unwrap() as usize % 2];
        let lists = partition["replicas"].as_array().unwrap().iter();
        partition["log_dirs"] = lists.map(|id| if id == 1 { "/a" } else { usual }).collect();
        partition["size_bytes"] = (gigabytes * GB).into();
    });
    site
}

#[test]
fn a_full_volume_gets_a_proposal_that_outlasts_a_failure_to_read_it() {
    with_two_volumes(7).expect("quiet");
    let site = with_two_volumes(8);
    let first = site.expect("proposed");
    assert_has(&first["reasons"].to_string(), "log directory 1:/a (96%)");
    assert!(!first.to_string().contains("copies nothing"), "{first}");
    site.expect("unchanged");

    let whole = site.read("cluster.json");
    site.edit(|cluster| {
        cluster["brokers"][0] = json!({"id": 1, "rack": "a", "disks_unread": true})
    });
    site.edit_partitions(|partition| _ = partition.as_object_mut().unwrap().remove("log_dirs"));
    assert_has(&site.expect("held_back")["reasons"].to_string(), "disks of broker 1");
    let metrics = site.read("rackplan.prom");
    assert_has(&metrics, r#"rackplan_critical_finding{kind="overfull_disk"} 1"#);
    assert!(!metrics.contains("disk_fill_ratio"), "{metrics}");
    site.write("cluster.json", whole);
    site.expect("unchanged");
}

#[test]
fn a_part_of_the_cluster_does_not_show_that_a_finding_has_cleared() {
    let site = with_two_volumes(8);
    site.expect("proposed");
    site.edit(|cluster| {
        cluster["partial"] = true.into();
        cluster["partitions"].as_array_mut().unwrap().truncate(3);
    });
    assert_has(&site.command().finish().stderr, "No longer seen, but the input shows only part");
}

#[test]
fn a_filling_disk_clears_only_once_it_is_seen_to_stop() {
    let site = Site::balanced("");
    site.edit(|cluster| {
        let brokers = cluster["brokers"].as_array_mut().unwrap().iter_mut();
        brokers.for_each(|broker| broker["capacity_bytes"] = (100 * GB).into());
    });
    site.edit_partitions(|partition| partition["size_bytes"] = GB.into());
    site.edit_partitions(|partition| partition["write_bytes_per_sec"] = 1_000_000.into());
    let news_with = |retention_ms: Option<i64>| {
        site.edit(|all| all["topics"] = json!([{"topic": "base", "retention_ms": retention_ms}]));
        site.command().finish().stderr
    };
    assert_has(&news_with(Some(-1)), "Critical:");
    let unread = news_with(None);
    assert!(!unread.contains("No longer"), "{unread}");
    assert_has(&news_with(Some(3_600_000)), "No longer critical: filling_disk on broker 1");

    assert_has(&news_with(Some(-1)), "Critical:");
    site.edit_partitions(|partition| {
        partition["write_bytes_per_sec"] = (partition["partition"] == 0).then_some(1).into();
    });
    assert_has(&news_with(Some(-1)), "No longer seen, but some write rates are unknown");
}

#[test]
fn replicas_lost_with_a_log_directory_are_replaced_first() {
    let site = with_two_volumes(1);
    site.add_broker(
        json!({"id": 4, "rack": "b", "log_dirs": [{"path": "/a", "total_bytes": 100 * GB}]}),
    );
    site.configure("fill-brokers = [4]");
    site.edit(|cluster| cluster["brokers"][1]["log_dirs"][1]["failed"] = true.into());
    assert_has(&site.expect("proposed")["reasons"].to_string(), "A log directory has failed");
    let moved = site.entries("reassignment.json");
    assert!(moved.len() == 6 && moved.iter().all(|e| e["partition"].as_u64().unwrap() % 2 == 1));
}
