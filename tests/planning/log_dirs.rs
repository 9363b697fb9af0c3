//! The disks inside a broker, and `--repair`.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Planned, cluster, hard_cases::text, loaded::Report, plan, rackplan, run, run_on};

const GB: u64 = 1_000_000_000;

/// Brokers 1 and 2 share a rack, and each has three disks of 100 GB. Each partition has one replica:
/// its broker, its disk and its size in GB.
fn with_disks(replicas: &[(u32, usize, u64)]) -> Value {
    let lists = replicas.iter().map(|(broker, ..)| std::slice::from_ref(broker)).collect_vec();
    let mut cluster = cluster(&["a", "a"], &[("t", &lists)]);
    for broker in cluster["brokers"].as_array_mut().unwrap() {
        let dir = |disk| json!({"path": format!("/d{disk}"), "total_bytes": 100 * GB});
        broker["log_dirs"] = (0..3).map(dir).collect();
    }
    for (row, (_, disk, size)) in
        cluster["partitions"].as_array_mut().unwrap().iter_mut().zip(replicas)
    {
        (row["log_dirs"], row["size_bytes"]) = (json!([format!("/d{disk}")]), json!(size * GB));
    }
    cluster
}

/// The GB in each directory that has any, once the plan has run, as in `1:/d0`.
fn fills(cluster: &Value, planned: &Planned) -> BTreeMap<String, u64> {
    let plan: Value = serde_json::from_str(&planned.stdout).unwrap();
    let mut fills = BTreeMap::new();
    for row in cluster["partitions"].as_array().unwrap() {
        let mut entries = plan["partitions"].as_array().unwrap().iter();
        let end = entries.find(|entry| entry["partition"] == row["partition"]).unwrap_or(row);
        let place = format!("{}:{}", end["replicas"][0], end["log_dirs"][0].as_str().unwrap());
        *fills.entry(place).or_default() += row["size_bytes"].as_u64().unwrap() / GB;
    }
    fills
}

fn lopsided() -> Value {
    with_disks(&[(1, 0, 45), (1, 0, 22), (1, 0, 13), (1, 1, 50), (1, 2, 20), (2, 0, 5)])
}

#[test]
fn balancing_moves_the_one_replica_that_fits_and_changes_no_list() {
    let planned = plan(&lopsided(), "--balance-log-dirs");
    assert_eq!(planned.ends(0, &[]).changes(), ["t-1 [1]"]);
    assert_eq!(fills(&lopsided(), &planned).into_values().collect_vec(), [58, 50, 42, 5]);
    let summary = run(&lopsided(), "--balance-log-dirs", "text").stdout;
    assert!(summary.contains("1 replica (22.0 GB) between log directories"), "{summary}");
    assert!(!summary.contains("NOT checked"), "the volumes give the capacity: {summary}");
    plan(&lopsided(), "--balance-log-dirs --max-bytes 1GB").ends(4, &["Raise --max-bytes"]);
}

#[test]
fn a_new_replica_goes_where_there_is_room_and_not_where_there_are_fewest_logs() {
    let cluster = with_disks(&[(1, 0, 40), (2, 0, 80), (2, 1, 70), (2, 2, 1), (2, 2, 1)]);
    let planned = plan(&cluster, "--remove-broker 1");
    assert_eq!(fills(&cluster, planned.ends(0, &[]))["2:/d2"], 42);
}

#[test]
fn a_replica_that_fits_the_broker_but_none_of_its_disks_is_refused() {
    let cluster = with_disks(&[(1, 0, 40), (2, 0, 50), (2, 1, 50), (2, 2, 50)]);
    plan(&cluster, "--remove-broker 1").ends(1, &["--max-disk-fill"]);
    plan(&cluster, "--remove-broker 1 --max-disk-fill 95%").ends(0, &[]);
}

#[test]
fn an_emptied_directory_sends_away_only_what_its_broker_has_no_room_for() {
    let cluster = with_disks(&[(1, 0, 60), (1, 0, 20), (1, 1, 50), (1, 2, 70)]);
    let ends = fills(&cluster, plan(&cluster, "--remove-log-dir 1:/d0/").ends(0, &[]));
    let (own, other): (Vec<_>, Vec<_>) = ends.into_iter().partition(|end| end.0.starts_with("1:"));
    assert_eq!(own, [("1:/d1".into(), 70), ("1:/d2".into(), 70)]);
    assert_eq!(other.into_iter().map(|end| end.1).collect_vec(), [60]);
}

fn written_to(mut cluster: Value, bytes_per_sec: u64) -> Value {
    for partition in cluster["partitions"].as_array_mut().unwrap() {
        partition["write_bytes_per_sec"] = json!(bytes_per_sec);
    }
    cluster
}

fn report(cluster: &Value, flags: &str) -> Value {
    serde_json::from_str(&run(cluster, flags, "json").ends(0, &[]).stdout).unwrap()
}

#[test]
fn the_peak_counts_what_is_written_during_a_move_on_both_disks() {
    // 40 GB at 50 - 10 MB/s take 1,000 s, in which 10 GB are written.
    let cluster = written_to(with_disks(&[(1, 0, 40), (1, 1, 20), (1, 2, 60)]), 10_000_000);
    let dirs = &report(&cluster, "--remove-log-dir 1:/d0")["disk"]["log_dirs"];
    assert_eq!([0, 1, 2].map(|dir| dirs[dir]["peak_fill"].as_f64().unwrap()), [0.5, 0.7, 0.6]);
    plan(&cluster, "--remove-log-dir 1:/d0 --log-dir-throttle 20MB/s")
        .ends(4, &["1:/d1 has no room", "adds 40.0 GB", "--log-dir-throttle"]);
}

#[test]
fn a_replica_goes_only_where_it_has_room_to_grow() {
    let cluster = with_disks(&[(1, 0, 40), (1, 1, 40), (1, 2, 60)]);
    assert_eq!(plan(&cluster, "--remove-log-dir 1:/d0").changes(), ["t-0 [1]"]);
    let busy = written_to(cluster, 10_000_000);
    assert_eq!(plan(&busy, "--remove-log-dir 1:/d0").ends(0, &[]).changes(), ["t-0 [2]"]);
}

#[test]
fn busy_logs_change_directory_one_by_one_before_the_throttle_rises() {
    let cluster = with_disks(&[(1, 0, 1); 10]);
    let busy = report(&written_to(cluster.clone(), 20_000_000), "--remove-log-dir 1:/d0");
    assert_eq!(busy["throttle"]["log_dirs"]["throttle_bytes_per_sec"], 50_000_000);
    assert_eq!((&busy["batches"]["count"], &busy["risks"]), (&json!(10), &json!([])));
    let busier = report(&written_to(cluster, 60_000_000), "--remove-log-dir 1:/d0");
    assert_eq!(busier["risks"][0]["kind"], "log_dir_throttle_too_high");
}

#[test]
fn a_request_about_unknown_directories_says_what_is_missing() {
    plan(&lopsided(), "--remove-log-dir 1:/d7").ends(1, &["/d0, /d1, /d2"]);
    plan(&lopsided(), "--remove-log-dir /d0").ends(2, &["3:/data/1"]);
    let bare = cluster(&["a", "b"], &[("t", &[&[1, 2]])]);
    plan(&bare, "--balance-log-dirs").ends(1, &["kafka-log-dirs"]);
}

#[test]
fn the_rollback_names_the_old_directory_and_status_follows_the_move() {
    let folder = tempfile::tempdir().unwrap();
    let [file, bundle] = ["cluster.json", "bundle"].map(|name| folder.path().join(name));
    run(&lopsided(), &format!("--balance-log-dirs --out {}", bundle.display()), "json")
        .ends(0, &[]);
    let back: Value =
        serde_json::from_slice(&std::fs::read(bundle.join("rollback.json")).unwrap()).unwrap();
    assert_eq!(back["partitions"][0]["log_dirs"], json!(["/d0"]));

    let mut cluster = lopsided();
    for (dir, state) in [("/d0", "not_started"), ("/d2", "done")] {
        cluster["partitions"][1]["log_dirs"] = json!([dir]);
        std::fs::write(&file, cluster.to_string()).unwrap();
        let status = rackplan(&format!(
            "status {} --plan {} --format json",
            file.display(),
            bundle.display()
        ));
        assert_eq!(serde_json::from_str::<Value>(&status.stdout).unwrap()["state"], state);
    }
}

#[test]
fn a_repair_replaces_what_a_failed_disk_held_and_nothing_else() {
    let planned = run_on(&text("failed-disk-replicas.txt"), "--repair", "reassignment");
    let repaired = ["meters-1 [2,1,4]", "meters-5 [2,1,4]", "meters-9 [2,1,4]"];
    assert_eq!(planned.ends(0, &[]).changes(), repaired);
}

#[test]
fn a_repair_mends_racks_and_dead_brokers_and_leaves_skew_alone() {
    let lists = [&[1, 2, 3][..], &[1, 3, 4], &[1, 3, 5], &[1, 3, 4], &[1, 3, 4]];
    let mut cluster = cluster(&["a", "a", "b", "c", "c"], &[("t", &lists)]);
    cluster["brokers"].as_array_mut().unwrap().pop();
    assert_eq!(plan(&cluster, "--repair").ends(0, &[]).changes(), ["t-0 [1,4,3]", "t-2 [1,3,4]"]);
}

#[test]
fn a_broker_whose_disks_were_not_read_gets_no_replica() {
    let mut cluster = with_disks(&[(1, 0, 40), (2, 0, 50)]);
    let unread = json!({"id": 3, "rack": "a", "disks_unread": true});
    cluster["brokers"].as_array_mut().unwrap().push(unread);
    for capacity in ["", "--capacity 9TB"] {
        let planned = plan(&cluster, &format!("--remove-broker 1 {capacity}"));
        assert_eq!(planned.ends(0, &["Broker 3 did not report its disks"]).changes(), ["t-0 [2]"]);
    }
    plan(&cluster, "--replace-broker 1=3").ends(1, &["did not report its disks"]);
    let report = Report::of(&cluster, "--capacity 9TB").0;
    assert_eq!(report["disk"]["checked"], false);
    assert_eq!(report["disk"]["peaks"][2]["fill"], Value::Null);
}

/// As `kafka-log-dirs` shows it: broker 1 has six replicas of 100 GB on the first of three disks.
fn without_volume_sizes() -> String {
    let log = |n| json!({"partition": format!("t-{n}"), "size": 100 * GB, "isFuture": false});
    let dir = |disk: usize| {
        let logs = (0..6).filter(|_| disk == 0).map(log).collect_vec();
        json!({"logDir": format!("/data-{disk}/log1"), "error": null, "partitions": logs})
    };
    let dirs =
        json!({"version": 1, "brokers": [{"broker": 1, "logDirs": [dir(0), dir(1), dir(2)]}]});
    format!("{}\n{dirs}", cluster(&["a"], &[("t", &[&[1][..]; 6])]))
}

fn empty_the_first_disk(flags: &str) -> Planned {
    run_on(&without_volume_sizes(), &format!("--remove-log-dir 1:/data-0/log1 {flags}"), "json")
}

#[test]
fn given_volume_sizes_keep_a_small_disk_under_the_limit() {
    for flags in [
        "--log-dir-capacity /data-0=2TB,/data-1/=250GB --log-dir-capacity /data-2/log1=750GB",
        "--log-dir-capacity 1:/data-1=250GB,/data-0=2TB,/data-1=9TB,/data-2=750GB",
        "--log-dir-capacity /data-0=2TB,/data-1=250GB --capacity 3TB",
    ] {
        let report: Value =
            serde_json::from_str(&empty_the_first_disk(flags).ends(0, &[]).stdout).unwrap();
        let dirs = report["disk"]["log_dirs"].as_array().unwrap().iter();
        let gb = |bytes: &Value| bytes.as_u64().unwrap() / GB;
        let ends = dirs.map(|dir| (gb(&dir["after"]["bytes"]), gb(&dir["volume_bytes"])));
        assert_eq!(ends.collect_vec(), [(0, 2000), (100, 250), (500, 750)], "{flags}");
        assert_eq!(report["risks"], json!([]), "{flags}");
    }
}

#[test]
fn directories_under_one_given_path_share_its_volume() {
    let report = run_on(&without_volume_sizes(), "--log-dir-capacity /=1TB", "json");
    let report: Value = serde_json::from_str(&report.ends(0, &[]).stdout).unwrap();
    assert_eq!(report["disk"]["peaks"][0]["fill"], 0.6);
}

#[test]
fn a_volume_size_that_fits_no_directory_is_refused() {
    let given = |sizes| empty_the_first_disk(&format!("--log-dir-capacity {sizes}"));
    given("/data=1TB").ends(1, &["/data-0/log1, /data-1/log1, /data-2/log1"]);
    given("7:/data-0=1TB").ends(1, &["appears nowhere"]);
    given("/data-0=1TB,/data-0/=2TB").ends(1, &["two sizes"]);
    given("1TB").ends(2, &["3:/data/1=250GB"]);
    given("/data-0=0").ends(2, &["cannot be 0"]);
    let bare = cluster(&["a"], &[("t", &[&[1]])]);
    plan(&bare, "--log-dir-capacity /d=1TB").ends(1, &["kafka-log-dirs"]);
}

#[test]
fn a_bundle_keeps_the_given_volume_sizes() {
    let folder = tempfile::tempdir().unwrap();
    let [file, bundle] = ["saved.txt", "bundle"].map(|name| folder.path().join(name));
    let sizes = "--log-dir-capacity /data-0=700GB,/data-1=50GB,/data-2=800GB";
    empty_the_first_disk(&format!("{sizes} --out {}", bundle.display())).ends(0, &[]);
    std::fs::write(&file, without_volume_sizes()).unwrap();
    // An equal part of the capacity would be too small for the 600 GB that go to the third disk.
    let status = rackplan(&format!("status {} --plan {}", file.display(), bundle.display()));
    let said = format!("{}{}", status.ends(0, &[]).stdout, status.stderr);
    assert!(!said.contains("would go") && !said.contains("NOT checked"), "{said}");
}
