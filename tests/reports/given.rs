//! `rackplan plan --from`.

use serde_json::{Value, json};

use crate::support::*;

fn desk_with(cluster: &Value, lists: &[&[u32]]) -> Desk {
    let desk = Desk::new(cluster);
    desk.write("moves.json", reassignment(lists));
    desk
}

fn sound() -> Value {
    healthy(&["a", "b", "c", "a"], &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]])
}

#[test]
fn the_bundle_has_the_files_lists_and_a_rollback_and_claims_no_proof() {
    let desk = desk_with(&sound(), &[&[4, 2, 3], &[2, 3, 1], &[1, 2, 3]]);
    let report = desk.json("plan cluster.json --from moves.json --out bundle");
    assert_eq!((&report["from"], &report["goals"]), (&json!("moves.json"), &json!([])));
    let lists = |file: &str| {
        let json: Value = serde_json::from_str(&desk.read(file)).unwrap();
        json["partitions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|p| p["replicas"].clone())
            .collect::<Value>()
    };
    assert_eq!(lists("bundle/reassignment.json"), json!([[4, 2, 3], [1, 2, 3]]));
    assert_eq!(lists("bundle/rollback.json"), json!([[1, 2, 3], [3, 1, 2]]));
    assert_eq!(
        report["after"],
        desk.json("compare cluster.json --plan moves.json")["plans"][0]["after"]
    );
    assert_eq!(desk.json("status cluster.json --plan bundle")["partitions"], 2);
    for text in [desk.text("plan cluster.json --from moves.json"), desk.read("bundle/report.md")] {
        assert!(text.contains("a better plan may exist") && !text.contains("optimal"), "{text}");
    }
}

#[test]
fn each_finding_of_compare_is_a_risk() {
    let mut cluster = with(sound(), "partitions", "size_bytes", GB / 5);
    cluster["brokers"][3]["capacity_bytes"] = json!(GB * 2 / 5);
    let desk = desk_with(&cluster, &[&[1, 4, 3], &[2, 3, 1, 4]]);
    desk.write("policy.toml", "[pools]\nold = ['1-3']\n[[topics]]\nmatch = '.*'\npool = 'old'");
    let risks = desk.json("plan cluster.json --from moves.json --policy policy.toml --out bundle")
        ["risks"]
        .take();
    let compared = desk.json("compare cluster.json --plan moves.json --policy policy.toml");
    let [mut risks, mut findings] = [&risks, &compared["plans"][0]["findings"]].map(kinds);
    [&mut risks, &mut findings].into_iter().for_each(|kinds| kinds.sort_unstable());
    assert_eq!(risks, findings);
    for kind in ["lost_coverage", "overfull_disk", "policy_breach", "replication_factor_change"] {
        assert!(risks.contains(&kind), "{kind}: {risks:?}");
        assert_says(&desk.read("bundle/rollout.json"), &[&kind.replace('_', "-")]);
    }
}

#[test]
fn what_cannot_run_or_is_ruled_out_gets_no_bundle() {
    let mut moving = sound();
    moving["partitions"][0]["adding_replicas"] = json!([3]);
    for (cluster, list, flags, words) in [
        (sound(), [9, 2, 3], "", "broker 9 is unknown"),
        (moving, [4, 2, 3], "", "being reassigned already"),
        (sound(), [4, 2, 3], "--exclude-topics orders", "left out by --topics"),
        (sound(), [4, 2, 3], "--exclude-broker 4", "copied against --exclude-broker"),
        (sound(), [4, 2, 3], "--max-moves 0", "over --max-moves"),
        (sound(), [4, 2, 3], "--max-bytes 999B", "over --max-bytes"),
    ] {
        let desk = desk_with(&cluster, &[&list]);
        let ran = desk.run(&format!("plan cluster.json --from moves.json --out bundle {flags}"));
        assert_says(&ran.exits(1).stderr, &[words]);
        assert!(!desk.path("bundle").exists());
    }
    let too_few = desk_with(&sound(), &[&[1]]).run("plan cluster.json --from moves.json").exits(1);
    assert_says(&too_few.stderr, &["fewer replicas than min.insync.replicas"]);
    let desk = desk_with(&sound(), &[&[4, 2, 3]]);
    desk.run("plan cluster.json --from moves.json --repair").exits(2);
    let unfinished = desk.run("plan cluster.json --from moves.json --remove-broker 1").exits(4);
    assert_says(&unfinished.stderr, &["orders-1, orders-2"]);

    let mut with_dirs = reassignment(&[&[4, 2, 3]]);
    with_dirs["partitions"][0]["log_dirs"] = json!(["/data/2", "any", "any"]);
    desk.write("moves.json", with_dirs);
    assert_says(
        &desk.run("plan cluster.json --from moves.json").exits(1).stderr,
        &["names log directories"],
    );
}

#[test]
fn a_volume_is_judged_in_the_batches_and_not_in_one_go() {
    // t-1 has room in /b only once t-0 has left it.
    let mut cluster = with(healthy(&["a"], &[&[1], &[1]]), "partitions", "size_bytes", 60 * GB);
    let dir = |path| json!({"path": path, "total_bytes": 100 * GB});
    cluster["brokers"][0] =
        json!({"id": 1, "rack": "a", "log_dirs": [dir("/a"), dir("/b"), dir("/c")]});
    let mut moves = reassignment(&[&[1], &[1]]);
    for (at, [from, to]) in [["/b", "/c"], ["/a", "/b"]].into_iter().enumerate() {
        cluster["partitions"][at]["log_dirs"] = json!([from]);
        moves["partitions"][at]["log_dirs"] = json!([to]);
    }
    let desk = Desk::new(&cluster);
    desk.write("moves.json", moves);
    let compared = desk.json("compare cluster.json --plan moves.json");
    assert!(kinds(&compared["plans"][0]["findings"]).contains(&"overfull_disk"));
    assert_eq!(desk.json("plan cluster.json --from moves.json")["risks"], json!([]));
}
