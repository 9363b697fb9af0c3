//! `rackplan can-stop` on saved files. `tests/kafka/maintenance.rs` has the live cases.

use serde_json::{Value, json};

use crate::support::*;

/// The report, once its exit status is seen to agree with it.
#[track_caller]
pub fn ask(desk: &Desk, flags: &str) -> Value {
    let ran = desk.run(&format!("can-stop cluster.json --format json {flags}"));
    let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    ran.exits(if report["safe"] == true { 0 } else { 3 });
    report
}

#[track_caller]
fn assert_blocked(cluster: &Value, flags: &str, expected: &[&str]) -> String {
    let report = ask(&Desk::new(cluster), flags);
    assert_eq!(kinds(&report["blockers"]), expected, "{flags}");
    report["blockers"].to_string()
}

fn sound() -> Value {
    healthy(&["a", "b", "c", "a"], &[&[1, 2, 3], &[4, 2, 3]])
}

#[test]
fn it_goes_by_lists_and_not_by_rack_labels() {
    assert_blocked(&sound(), "--rack a", &[]);
    let said = assert_blocked(&sound(), "--broker 1,2", &["below_min_isr"]);
    assert_says(&said, &["1 partition would be below min ISR: orders-0", "Stop fewer brokers"]);
    assert_blocked(&sound(), "--broker 1-3", &["offline", "below_min_isr"]);
    assert_blocked(&healthy(&["a", "b", "c", "a"], &[&[1, 4, 3]]), "--rack a", &["below_min_isr"]);
}

#[test]
fn a_lagging_or_dead_follower_does_not_count() {
    let mut lagging = sound();
    lagging["partitions"][0]["isr"] = json!([1, 2]);
    let said = assert_blocked(&lagging, "--broker 2", &["below_min_isr"]);
    assert_says(&said, &["Wait until broker 3 has caught up"]);
    assert_blocked(&lagging, "--broker 3", &[]);
    // Already below min ISR, it needs the lagging broker to catch up.
    lagging["partitions"][0]["isr"] = json!([1]);
    assert_blocked(&lagging, "--broker 3", &["below_min_isr"]);

    let mut fenced = sound();
    fenced["brokers"][2]["state"] = json!("fenced");
    assert_blocked(&fenced, "--broker 1", &["below_min_isr"]);
}

#[test]
fn what_any_restart_harms_is_named_and_does_not_block() {
    let mut cluster = healthy(&["a", "b", "c"], &[&[1], &[1, 2], &[1, 2, 3]]);
    let desk = Desk::new(&cluster);
    let outages = &ask(&desk, "--broker 1")["outages"];
    let named = [&outages["offline"]["examples"], &outages["unwritable"]["examples"]];
    assert_eq!(named, [&json!(["orders-0"]), &json!(["orders-1"])]);
    assert_says(
        &desk.text("can-stop cluster.json --broker 1"),
        &["Yes", "with an outage", "OUTAGE"],
    );
    // Here waiting does help: the partition would stay readable.
    cluster["partitions"][1]["isr"] = json!([1]);
    assert_blocked(&cluster, "--broker 1", &["offline"]);
}

#[test]
fn a_move_blocks_its_own_brokers() {
    let mut cluster = healthy(&["a", "b", "c", "a", "b"], &[&[4, 2, 3, 1]]);
    let moving = &mut cluster["partitions"][0];
    (moving["adding_replicas"], moving["removing_replicas"]) = (json!([4]), json!([1]));
    moving["isr"] = json!([1, 2, 3]);
    assert_blocked(&cluster, "--broker 4", &["moving"]);
    assert_blocked(&cluster, "--broker 1", &["moving"]);
    assert_blocked(&cluster, "--broker 5", &[]);
}

#[test]
fn the_quorum_keeps_its_majority() {
    let mut cluster = sound();
    cluster["quorum_voters"] = json!([1, 4, 101]);
    assert_blocked(&cluster, "--broker 1", &[]);
    assert_blocked(&cluster, "--broker 101", &[]);
    assert_blocked(&cluster, "--broker 1,101", &["quorum"]);
    assert_blocked(&cluster, "--rack a", &["quorum"]);
    cluster["quorum_voters"] = json!([1]);
    assert_eq!(ask(&Desk::new(&cluster), "--broker 1")["outages"]["controller"], true);
}

#[test]
fn the_survivors_must_carry_the_load() {
    let cluster = healthy(&["a", "b", "c"], &[&[1, 2, 3], &[2, 3, 1]]);
    let cluster = with(cluster, "partitions", "write_bytes_per_sec", 10_000_000);
    let mut cluster = with(cluster, "partitions", "read_bytes_per_sec", 50_000_000);
    let said = assert_blocked(&cluster, "--broker 1 --bandwidth 100MB/s", &["overloaded_survivor"]);
    assert_says(&said, &["Broker 2 would have 120.0 MB/s"]);
    assert_blocked(&cluster, "--broker 2 --bandwidth 100MB/s", &[]);
    assert_eq!(ask(&Desk::new(&cluster), "--broker 1")["load"]["checked"], false);
    // Broker 2 has not got its partition back yet, so it has room.
    cluster["partitions"][1]["leader"] = json!(3);
    assert_blocked(&cluster, "--broker 1 --bandwidth 100MB/s", &[]);
}

#[test]
fn what_files_do_not_show_is_said_and_missing_partitions_block() {
    let mut bare = cluster(&["a", "b", "c"], &[&[1, 2, 3]]);
    let warnings = ask(&Desk::new(&bare), "--broker 1")["warnings"].to_string();
    assert_says(
        &warnings,
        &["which replicas are in sync", "min ISR of 1 topic", "quorum was NOT checked"],
    );
    assert_blocked(&bare, "--broker 1,2 --assume-min-isr 1", &[]);
    bare["partial"] = json!(true);
    assert_blocked(&bare, "--broker 1", &["unknown"]);
}

#[test]
fn a_mistake_is_never_a_yes() {
    let desk = Desk::new(&sound());
    for (flags, code, words) in [
        ("", 2, "--broker"),
        ("--broker 9", 1, "neither a broker nor a voter"),
        ("--rack d", 1, "The racks are: a, b, c"),
        ("--broker 1 --wait 1m", 1, "needs a live cluster"),
    ] {
        assert_says(
            &desk.run(&format!("can-stop cluster.json {flags}")).exits(code).stderr,
            &[words],
        );
    }
    // A port that was free a moment ago refuses the connection.
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let ran =
        desk.run(&format!("can-stop --bootstrap-server {closed} --broker 1 --wait 1s")).exits(3);
    assert_says(&ran.stdout, &["No: broker 1 cannot stop", "cannot read the cluster"]);
    assert_says(&ran.stderr, &["Waiting up to"]);
}

#[test]
fn leaving_the_policys_leader_racks_is_a_warning() {
    let desk = Desk::new(&sound());
    desk.write("policy.toml", "[[topics]]\nmatch = 'orders'\nleader_racks = ['a']");
    let warnings =
        |id| ask(&desk, &format!("--broker {id} --policy policy.toml"))["warnings"].to_string();
    assert_says(&warnings(1), &["leader racks: orders-0"]);
    assert_eq!(warnings(2), "[]");
}

#[test]
fn a_lost_replica_is_not_waited_for() {
    let mut cluster = sound();
    cluster["brokers"][0]["log_dirs"] = json!([{"path": "/a"}, {"path": "/b", "failed": true}]);
    cluster["partitions"][0]["log_dirs"] = json!(["/b", "any", "any"]);
    (cluster["partitions"][0]["isr"], cluster["partitions"][0]["leader"]) =
        (json!([2, 3]), json!(2));
    assert_says(&assert_blocked(&cluster, "--broker 2", &["below_min_isr"]), &["--repair"]);
}
