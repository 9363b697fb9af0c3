//! `rackplan capacity`.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::*;

/// Three racks of `each` brokers, evenly loaded with 72 partitions of 25 GB. Each takes 1 MB/s of
/// writes and 3 MB/s of reads.
pub fn even(each: u32) -> Value {
    let list = |n: u32| {
        (0..3).map(|at| 1 + (n + at) % 3 + 3 * ((n / 3 + at * (n / 18)) % each)).collect_vec()
    };
    let lists = (0..72).map(list).collect_vec();
    let racks = ["a", "b", "c"].repeat(each as usize);
    let cluster = cluster(&racks, &lists.iter().map(Vec::as_slice).collect_vec());
    let figures = [
        ("size_bytes", 25 * GB),
        ("write_bytes_per_sec", 1_000_000),
        ("read_bytes_per_sec", 3_000_000),
    ];
    figures
        .into_iter()
        .fold(cluster, |cluster, (field, value)| with(cluster, "partitions", field, value))
}

/// The cluster once the answer's brokers have joined, its plan has run, and the load has grown.
fn follow(cluster: &Value, limits: &str, report: &Value) -> Value {
    let (mut cluster, answer) = (cluster.clone(), &report["answer"]);
    let brokers = cluster["brokers"].as_array_mut().unwrap();
    for new in answer["add"].as_array().unwrap() {
        for _ in 0..new["count"].as_u64().unwrap() {
            brokers.push(json!({"id": brokers.len() + 1, "rack": new["rack"]}));
        }
    }
    let flags =
        answer["plan"]["flags"].as_array().unwrap().iter().map(|f| f.as_str().unwrap()).join(" ");
    let command = format!("plan cluster.json {limits} {flags}");
    let plan = Desk::new(&cluster).json(&command);
    assert_eq!(plan["changes"]["bytes"], answer["plan"]["bytes"]);
    for change in plan["changes"]["listed"].as_array().unwrap() {
        let number = change["partition"].as_u64().unwrap() as usize;
        cluster["partitions"][number]["replicas"] = change["after"].clone();
    }
    let removed = answer["remove"].as_array().unwrap();
    cluster["brokers"].as_array_mut().unwrap().retain(|broker| !removed.contains(&broker["id"]));
    for row in cluster["partitions"].as_array_mut().unwrap() {
        for field in ["size_bytes", "write_bytes_per_sec", "read_bytes_per_sec"] {
            let grown = row[field].as_f64().unwrap() * (1.0 + report["growth"].as_f64().unwrap());
            row[field] = (grown as u64).into();
        }
    }
    cluster
}

#[track_caller]
fn assert_holds(cluster: &Value, limits: &str, report: &Value) {
    let check =
        Desk::new(&follow(cluster, limits, report)).json(&format!("check cluster.json {limits}"));
    let faults = ["overfull_disk", "overloaded_survivor", "rack_violation", "broker_down"];
    assert!(
        !kinds(&check["findings"]).iter().any(|kind| faults.contains(kind)),
        "{}",
        check["findings"]
    );
}

fn added(report: &Value) -> Vec<u64> {
    report["answer"]["add"]
        .as_array()
        .unwrap()
        .iter()
        .map(|new| new["count"].as_u64().unwrap())
        .collect()
}

#[test]
fn growth_that_fills_the_disks_needs_a_broker_in_each_rack() {
    let (desk, limits) = (Desk::new(&even(2)), "--capacity 1200GB --bandwidth 10Gbit/s");
    let report = desk.json(&format!("capacity cluster.json {limits} --growth 30%"));
    let disk = &report["resources"][0];
    assert_eq!(
        (&disk["now"]["value"], &disk["now"]["limit"]),
        (&json!(900 * GB), &json!(1020 * GB))
    );
    assert_eq!(
        (&disk["after_growth"]["value"], &report["runs_out_first"]),
        (&json!(1170 * GB), &json!("disk"))
    );
    assert_eq!((added(&report), &report["answer"]["proven"]), (vec![1, 1, 1], &json!(true)));
    assert_holds(&even(2), limits, &report);
    let ran =
        desk.run(&format!("capacity cluster.json {limits} --growth 30% --exit-code")).exits(3);
    assert_says(
        &flat(&ran.stdout),
        &["Add 3 brokers.", "Disk runs out first, at 13% growth", "8 brokers would not do"],
    );
    assert!(ran.stdout.lines().count() <= 30, "{}", ran.stdout);
}

#[test]
fn what_must_be_survived_decides_the_size() {
    // 360 MB/s go out in all, and 288 MB/s once a rack's followers are gone.
    let (desk, limits) = (Desk::new(&even(2)), "--bandwidth 65MB/s");
    let sized = |survive| desk.json(&format!("capacity cluster.json {limits} --survive {survive}"));
    let (none, rack) = (sized("none"), sized("rack"));
    assert_eq!((&none["answer"]["brokers"], &none["answer"]["plan"]), (&json!(6), &Value::Null));
    assert_eq!((kinds(&none["findings"]), kinds(&rack["findings"])), (vec![], vec!["over_limit"]));
    for (answer, least) in [(&sized("broker")["answer"], 7), (&rack["answer"], 8)] {
        assert!((least..=least + 1).contains(&answer["brokers"].as_u64().unwrap()), "{answer}");
        assert_eq!(answer["proven"], answer["brokers"] == least);
    }
    assert_says(&desk.text(&format!("capacity cluster.json {limits}")), &["no safe throttle"]);
    assert_holds(&even(2), limits, &rack);
}

#[test]
fn more_growth_never_needs_fewer_brokers_and_each_answers_command_gives_its_plan() {
    let mut plans = 0;
    for seed in 0..3 {
        let (mut cluster, random) = (even(2), &mut fastrand::Rng::with_seed(seed));
        for row in cluster["partitions"].as_array_mut().unwrap() {
            row["read_bytes_per_sec"] = ((3e5 * 50f64.powf(random.f64())) as u64).into();
        }
        let (desk, limits) = (Desk::new(&cluster), "--capacity 5TB --bandwidth 100MB/s");
        let brokers = ["0%", "20%", "25%", "50%", "90%"].map(|growth| {
            let report = desk.json(&format!("capacity cluster.json {limits} --growth {growth}"));
            if report["answer"]["plan"].is_object() {
                assert_holds(&cluster, limits, &report);
                plans += 1;
            }
            report["answer"]["brokers"].as_u64().unwrap()
        });
        assert!(brokers.is_sorted() && brokers[0] < brokers[4], "seed {seed}: {brokers:?}");
    }
    assert!(plans > 10, "{plans}");
}

#[test]
fn the_command_gives_the_measured_plan_even_where_live_writes_would_stall_it() {
    let lists: [&[u32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
    let mut cluster = cluster(&["a", "b", "c"].repeat(2), &lists.repeat(3));
    for (number, row) in cluster["partitions"].as_array_mut().unwrap().iter_mut().enumerate() {
        let (gigabytes, writes) = if number < 3 { (150, 28_000_000) } else { (40, 1_000_000) };
        (row["size_bytes"], row["write_bytes_per_sec"]) = ((gigabytes * GB).into(), writes.into());
        row["read_bytes_per_sec"] = 1_000_000.into();
    }
    let limits = "--capacity 1TB --bandwidth 125MB/s";
    let question = format!("capacity cluster.json {limits} --growth 50% --survive none");
    let report = Desk::new(&cluster).json(&question);
    assert_says(&report["answer"]["plan"]["flags"].to_string(), &["--throttle"]);
    let grown = Desk::new(&follow(&cluster, limits, &report));
    grown.run(&format!("capacity cluster.json {limits} --survive none --exit-code")).exits(0);
}

#[test]
fn spare_brokers_can_go() {
    let (desk, limits) = (Desk::new(&even(4)), "--capacity 1200GB");
    let report = desk.json(&format!("capacity cluster.json {limits} --exit-code"));
    assert_eq!(
        (&report["answer"]["brokers"], &report["answer"]["proven"]),
        (&json!(6), &json!(true))
    );
    assert!(report["answer"]["plan"]["duration_seconds"].as_u64() > Some(0));
    assert_holds(&even(4), limits, &report);
    let roomy = desk.json("capacity cluster.json --capacity 100TB");
    assert_says(roomy["answer"]["one_fewer"].as_str().unwrap(), &["replication factor of 3"]);
}

#[test]
fn new_brokers_join_the_pool_that_is_short() {
    let mut cluster = even(2);
    for row in cluster["partitions"].as_array_mut().unwrap().iter_mut() {
        let is_fast = row["partition"].as_u64().unwrap() < 60;
        row["replicas"] = if is_fast { json!([1, 2, 3]) } else { json!([4, 5, 6]) };
        row["topic"] = if is_fast { "fast" } else { "slow" }.into();
    }
    let desk = Desk::new(&cluster);
    let rule = |topic, pool| format!("[[topics]]\nmatch = '{topic}'\npool = '{pool}'\n");
    let start =
        "version = 1\nmax_replicas_per_broker = 40\n[pools]\nssd = [1, 2, 3]\nhdd = [4, 5, 6]\n";
    desk.write("policy.toml", format!("{start}{}{}", rule("fast", "ssd"), rule("slow", "hdd")));
    let report = desk.json("capacity cluster.json --policy policy.toml");
    assert_eq!((added(&report), &report["answer"]["proven"]), (vec![1, 1, 1], &json!(true)));
    assert!(
        report["answer"]["add"]
            .as_array()
            .unwrap()
            .iter()
            .all(|new| new["pools"] == json!(["ssd"]))
    );
    assert_eq!(report["resources"][0]["with_answer"]["value"], 30);
}

#[test]
fn a_dead_broker_is_done_without() {
    let mut cluster = even(2);
    cluster["brokers"].as_array_mut().unwrap().pop();
    let report = Desk::new(&cluster).json("capacity cluster.json --capacity 1200GB");
    assert_eq!((added(&report), &report["answer"]["add"][0]["rack"]), (vec![1], &json!("c")));
    assert_says(&report["warnings"].to_string(), &["does without broker 6"]);
}

#[test]
fn a_partition_with_no_live_copy_ends_the_search() {
    let mut cluster = even(2);
    cluster["partitions"][0]["replicas"] = json!([9]);
    let ran = Desk::new(&cluster).run("capacity cluster.json --capacity 1200GB").exits(4);
    assert_says(&flat(&ran.stdout), &["With 6 brokers, the plan cannot place orders-0"]);
}

#[test]
fn it_invents_no_limit_and_says_what_no_size_can_mend() {
    let desk = Desk::new(&even(2));
    assert_says(
        &desk.run("capacity cluster.json").exits(1).stderr,
        &["--capacity", "--bandwidth", "--policy"],
    );
    let report = desk.json("capacity cluster.json --capacity 2TB");
    assert_eq!(report["unchecked"][0], json!({"name": "ingress", "needs": "--bandwidth"}));
    let ran = desk.run("capacity cluster.json --capacity 20GB").exits(4);
    assert_says(&flat(&ran.stdout), &["No number of brokers would do: one partition alone"]);
    desk.run("capacity cluster.json --capacity 2TB --growth 30").exits(2);
    desk.run("capacity cluster.json --capacity 2TB --growth 200%").exits(0);

    let single =
        Desk::new(&with(cluster(&["", ""], &[&[1], &[2]]), "partitions", "size_bytes", GB));
    assert_says(
        &single.run("capacity cluster.json --capacity 2TB --survive rack").exits(1).stderr,
        &["--survive broker"],
    );
    let report = single.json("capacity cluster.json --capacity 2TB");
    assert_eq!(
        (&report["survive"], kinds(&report["findings"])),
        (&json!("broker"), vec!["broker_loss"])
    );
}

#[test]
fn no_broker_is_let_go_on_an_input_that_may_understate_the_load() {
    let mut doubtful = [(); 3].map(|()| even(4));
    doubtful[0]["partial"] = true.into();
    doubtful[1]["partitions"][0]["size_bytes"] = Value::Null;
    doubtful[2]["rates"] = json!({"source": "sample", "window_seconds": 60});
    for (cluster, doubt) in doubtful.iter().zip(["only part", "are guesses", "short sample"]) {
        let text =
            Desk::new(cluster).text("capacity cluster.json --capacity 2TB --bandwidth 1GB/s");
        assert_says(&text, &[doubt, "None was found that can go."]);
    }
}

#[test]
fn a_loss_that_takes_the_controller_quorum_is_a_finding() {
    let findings = |voters: &[u32]| {
        let mut cluster = even(2);
        cluster["quorum_voters"] = json!(voters);
        Desk::new(&cluster).json("capacity cluster.json --capacity 1200GB")["findings"].take()
    };
    assert_eq!((findings(&[1, 2, 3]), findings(&[100])), (json!([]), json!([])));
    let message = "Losing rack a leaves 1 of the controller quorum's 3 voters";
    assert_says(&findings(&[1, 2, 4]).to_string(), &[message]);
}

#[test]
fn no_running_broker_goes_while_replicas_are_down() {
    let removed = |cluster: &Value| {
        Desk::new(cluster).json("capacity cluster.json --capacity 10TB")["answer"]["remove"].take()
    };
    let mut cluster = even(3);
    assert_ne!(removed(&cluster), json!([]));
    cluster["brokers"][0]["state"] = json!("down");
    assert_eq!(removed(&cluster), json!([]));
}
