//! `rackplan capacity` for brokers with several volumes.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::*;

/// Each broker has `volumes`, in GB. Each partition is its size in GB, and each replica's broker and volume.
fn with_volumes(racks: &[&str], volumes: &[u64], partitions: &[(u64, Vec<(u32, usize)>)]) -> Value {
    let lists = partitions.iter().map(|p| p.1.iter().map(|at| at.0).collect_vec()).collect_vec();
    let mut cluster = cluster(racks, &lists.iter().map(Vec::as_slice).collect_vec());
    for broker in cluster["brokers"].as_array_mut().unwrap() {
        let dir = |(at, size)| json!({"path": format!("/d{at}"), "total_bytes": size * GB});
        broker["log_dirs"] = volumes.iter().enumerate().map(dir).collect();
    }
    for (row, (size, replicas)) in
        cluster["partitions"].as_array_mut().unwrap().iter_mut().zip(partitions)
    {
        row["size_bytes"] = (size * GB).into();
        row["log_dirs"] = replicas.iter().map(|at| format!("/d{}", at.1)).collect();
    }
    cluster
}

/// Three brokers in three racks, with two volumes of 1 TB each and every replica on the first.
fn on_the_first_volume(sizes: &[u64]) -> Value {
    let partitions = sizes.iter().map(|&size| (size, vec![(1, 0), (2, 0), (3, 0)])).collect_vec();
    with_volumes(&["a", "b", "c"], &[1000, 1000], &partitions)
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// Follows the answer as an operator would: adds its brokers, and runs the command that it prints.
/// Then, after the growth, no volume may be above 85%. Returns the report, if it has an answer.
#[track_caller]
fn follow(cluster: &Value, growth: u64, flags: &str, case: &str) -> Option<Value> {
    let (desk, mut cluster) = (Desk::new(cluster), cluster.clone());
    let question = format!("capacity cluster.json --growth {growth}% {flags}");
    let ran = desk.run(&format!("{question} --format json"));
    if ran.code == Some(4) {
        return None;
    }
    let report: Value = serde_json::from_str(&ran.exits(0).stdout).unwrap();
    let brokers = cluster["brokers"].as_array_mut().unwrap();
    for new in rows(&report["answer"]["add"]) {
        let like = brokers.iter().find(|broker| broker["id"] == new["like"]).unwrap().clone();
        let empty = |dir: &Value| json!({"path": dir["path"], "total_bytes": dir["total_bytes"]});
        let dirs: Value = rows(&like["log_dirs"]).map(empty).collect();
        for _ in 0..new["count"].as_u64().unwrap() {
            brokers.push(json!({"id": brokers.len() + 1, "rack": new["rack"], "log_dirs": dirs}));
        }
    }
    let printed = flat(&desk.summary(&question)).replace(" \\", "");
    desk.write("cluster.json", &cluster);
    let mut changes = json!([]);
    if let Some((_, command)) = printed.rsplit_once(": rackplan ") {
        let planned = desk.run(&format!("{command} --format reassignment"));
        assert_eq!(planned.code, Some(0), "{case}: {command}: {}", planned.stderr);
        changes = serde_json::from_str::<Value>(&planned.stdout).unwrap()["partitions"].take();
    }

    let mut held = BTreeMap::<String, u64>::new();
    for row in rows(&cluster["partitions"]) {
        let is_same = |end: &&Value| ["topic", "partition"].iter().all(|key| end[key] == row[key]);
        let end = rows(&changes).find(is_same).unwrap_or(row);
        for (at, id) in rows(&end["replicas"]).enumerate() {
            let named = end["log_dirs"][at].as_str().filter(|&dir| dir != "any");
            let today = rows(&row["replicas"]).position(|own| own == id);
            let dir = named.or_else(|| row["log_dirs"][today?].as_str()).unwrap();
            *held.entry(format!("{id}:{dir}")).or_default() += row["size_bytes"].as_u64().unwrap();
            assert!(
                !rows(&report["answer"]["remove"]).contains(id),
                "{case}: {id} keeps a replica"
            );
        }
    }
    for broker in rows(&cluster["brokers"]) {
        for dir in rows(&broker["log_dirs"]) {
            let name = format!("{}:{}", broker["id"], dir["path"].as_str().unwrap());
            let used = held.get(&name).unwrap_or(&0) + dir["other_bytes"].as_u64().unwrap_or(0);
            let size = dir["total_bytes"].as_u64().unwrap();
            assert!(used * (100 + growth) <= size * 85, "{case}: {name} has {used} of {size}");
        }
    }
    Some(report)
}

#[test]
fn every_answer_holds_for_each_volume_and_its_command_works() {
    let mut outcomes = BTreeMap::<_, u32>::new();
    for seed in 0..24 {
        let random = &mut Rng::with_seed(seed);
        let each = random.u32(1..=2);
        let volumes = (0..random.usize(2..=3)).map(|_| random.u64(2..=5) * 100).collect_vec();
        let mut free = vec![volumes.clone(); 3 * each as usize];
        let partition = |_| {
            let size = random.u64(5..=120);
            let replica = |rack| {
                let (id, volume) = (rack + 3 * random.u32(..each), random.usize(..volumes.len()));
                let free = &mut free[id as usize - 1][volume];
                *free = free.checked_sub(size)?;
                Some((id, volume))
            };
            Some((size, (1..=3).map(replica).collect::<Option<Vec<_>>>()?))
        };
        let partitions = (0..8).filter_map(partition).collect_vec();
        let cluster = with_volumes(&["a", "b", "c"].repeat(each as usize), &volumes, &partitions);
        let growth = [0, 30, 100][random.usize(..3)];
        let outcome = follow(&cluster, growth, "", &format!("seed {seed}")).map(|report| {
            ["add", "remove"]
                .into_iter()
                .find(|key| report["answer"][key] != json!([]))
                .unwrap_or("keep")
        });
        *outcomes.entry(outcome).or_default() += 1;
    }
    for kind in ["add", "remove", "keep"] {
        assert!(outcomes.get(&Some(kind)) >= Some(&2), "{outcomes:?}");
    }
    assert!(outcomes.get(&None) <= Some(&2), "{outcomes:?}");
}

#[test]
fn a_partition_that_outgrows_every_volume_has_no_room() {
    let ran = Desk::new(&on_the_first_volume(&[800])).run("capacity cluster.json --growth 100%");
    assert_says(
        &flat(&ran.exits(4).stdout),
        &[
            "the brokers have no room",
            "Log directory 1:/d0 is over its limit on disk after 100% growth: 1.6 TB of 850.0 GB",
            "one partition alone would need 1.6 TB of disk, and no volume of a broker",
            "runs out first, at 6% growth",
        ],
    );
}

#[test]
fn a_full_volume_beside_an_empty_one_needs_a_move_and_no_broker() {
    let report = follow(&on_the_first_volume(&[400, 400]), 100, "", "").unwrap();
    assert_eq!(report["answer"]["brokers"], 3);
    assert_eq!(report["answer"]["plan"]["log_dir_moves"], 3);
    let share = report["resources"][0]["with_answer"]["share"].as_f64().unwrap();
    assert_eq!((share * 850.0).round(), 800.0);
}

#[test]
fn new_brokers_have_the_volumes_of_the_one_that_they_are_like() {
    let cluster = serde_json::from_str(include_str!("../fixtures/planning/capacity-dirs.json"));
    let report = follow(&cluster.unwrap(), 50, "--bandwidth 1Gbit/s", "").unwrap();
    assert!(report["answer"]["brokers"].as_u64() >= Some(9), "{}", report["answer"]);
}

#[test]
fn more_growth_never_needs_fewer_brokers_where_volumes_decide() {
    let cluster = include_str!("../fixtures/planning/capacity-dirs.json");
    let cluster = serde_json::from_str(cluster).unwrap();
    let brokers = [0, 10, 20, 30, 40, 45, 50, 55].map(|growth| {
        let report = follow(&cluster, growth, "--bandwidth 1Gbit/s", &format!("{growth}%"));
        report.unwrap()["answer"]["brokers"].as_u64().unwrap()
    });
    assert!(brokers.is_sorted() && brokers[0] < brokers[7], "{brokers:?}");
}

#[test]
fn a_disk_that_is_tiny_unread_or_guessed_is_not_left_out() {
    let changed = |change: &dyn Fn(&mut Value)| {
        let mut cluster = with(on_the_first_volume(&[100]), "partitions", "write_bytes_per_sec", 1);
        change(&mut cluster["brokers"][2]);
        Desk::new(&cluster)
    };
    let question = "capacity cluster.json --bandwidth 1Gbit/s";
    let tiny = changed(&|broker| broker["capacity_bytes"] = 1.into()).run(question).exits(4);
    assert_says(&flat(&tiny.stdout), &["have no room", "in c has room for more than 1 B"]);

    let unread = changed(&|broker| *broker = json!({"id": 3, "rack": "c", "disks_unread": true}));
    assert_says(&unread.run(question).exits(1).stderr, &["broker 3 did not report its disks"]);
    let no_size = changed(&|broker| broker["log_dirs"] = Value::Null);
    assert_says(&no_size.run(question).exits(1).stderr, &["broker 3 is unknown. Give --capacity"]);

    let guessed = changed(&|broker| broker["log_dirs"] = json!([{"path": "/d0"}, {"path": "/d1"}]));
    let refused = guessed.run(&format!("{question} --capacity 2TB")).exits(1);
    assert_says(&refused.stderr, &["volumes on broker 3", "--log-dir-capacity"]);
    guessed.run(&format!("{question} --log-dir-capacity /d0=1TB,/d1=1TB --exit-code")).exits(0);

    let none = Desk::new(&crate::capacity::even(2)).summary(question);
    assert_says(&flat(&none), &["the loss of a rack. Disk was NOT checked."]);
}

#[test]
fn other_files_that_fill_a_disk_are_named() {
    let mut cluster = on_the_first_volume(&[30]);
    cluster["brokers"][1]["log_dirs"][1]["other_bytes"] = (500 * GB).into();
    let ran = Desk::new(&cluster).run("capacity cluster.json --growth 100%").exits(4);
    let cause = "files other than replicas would take 1.0 TB on log directory 2:/d1";
    assert_says(&flat(&ran.stdout), &[cause]);
}

#[test]
fn voters_of_the_controller_quorum_are_not_among_those_that_can_go() {
    let lists = [(10, vec![(1, 0), (2, 0), (3, 0)])];
    let mut cluster = with_volumes(&["a", "b", "c"].repeat(2), &[1000, 1000], &lists);
    cluster["quorum_voters"] = json!([1, 4, 5]);
    let answer = &follow(&cluster, 0, "", "").unwrap()["answer"];
    assert_eq!((&answer["remove"], &answer["proven"]), (&json!([2, 6]), &json!(true)));
}

#[test]
fn a_size_whose_first_plan_is_uneven_is_tried_with_narrower_bands() {
    let cluster = include_str!("../fixtures/planning/capacity-not-monotone.json");
    let desk = Desk::new(&serde_json::from_str(cluster).unwrap());
    for growth in ["40%", "80%"] {
        let report = desk.json(&format!("capacity cluster.json --growth {growth}"));
        assert_eq!(report["answer"]["brokers"], 10, "{growth}");
    }
}
