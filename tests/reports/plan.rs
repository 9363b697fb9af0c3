//! What `rackplan plan` prints.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

/// Broker 4 is new and empty.
fn expanded() -> Value {
    let lists = [[&[1, 2][..], &[2, 3], &[3, 1]]; 8].concat();
    with(cluster(&["a", "b", "c", "d"], &lists), "partitions", "size_bytes", 10 * GB)
}

#[test]
fn two_uneven_racks_need_only_reordering() {
    let desk = Desk::new(&two_racks());
    assert_says(
        &desk.text("plan cluster.json"),
        &[
            "changes 3 of 12 partitions and copies nothing.",
            "It is proven optimal on every goal but failover.",
            "most leaders that one broker inherits 7 ",
            "Leaders per broker 2–7 → 4 Cross-rack links 19 (79.2%) → 16 (66.7%)",
            "3 preferred leaders change",
            "A third rack would fix that",
            "reorder 3 -> 1 leaders",
            "needs no throttle",
            "disk was NOT checked",
        ],
    );
    assert_eq!(desk.list("."), ["cluster.json"]);
}

#[test]
fn a_goal_ranked_lower_is_shown_getting_worse() {
    let text = Desk::new(&two_racks()).text("plan cluster.json --goals racks,links,leaders");
    assert_says(
        &text,
        &["Gets worse Leaders per broker 2–7 → 0–6", "12 (50%) optimal", "not a goal"],
    );
}

#[test]
fn a_drain_says_that_the_brokers_left_carry_more() {
    let desk = Desk::new(&cluster(&["a", "a", "b"], &[&[1, 3], &[2, 3], &[3, 1]]));
    assert_says(
        &desk.text("plan cluster.json --remove-broker 2"),
        &["Gets worse", "on the busiest broker 1 → 2"],
    );
}

#[test]
fn every_format_gives_the_verdict_and_the_changes() {
    let desk = Desk::new(&expanded());
    for format in ["text", "markdown", "html"] {
        assert_says(
            &desk.text(&format!("plan cluster.json --capacity 200GB --format {format}")),
            &["copies 12 replicas (120.0 GB)", "The peak is 80% full", "+4 -"],
        );
    }
}

#[test]
fn batches_are_listed_in_units_and_both_durations_agree() {
    let text = Desk::new(&expanded()).text("plan cluster.json --format markdown --throttle 7MB/s");
    assert_says(&text, &["| 1 | 6 | 6 | 60.0 GB |"]);
    let (_, takes) = text.split_once("**Takes:** About ").unwrap();
    assert_says(&text, &[&format!("takes about {} in", takes.split_once(" at ").unwrap().0)]);
}

#[test]
fn copies_add_up_to_kafkas_file() {
    let cluster = grown(12, 120);
    let desk = Desk::new(&cluster);
    let line = "plan cluster.json --goals racks,leaders,replicas";
    let file = desk.run(&format!("{line} --format reassignment")).exits(0).stdout;
    let file: Value = serde_json::from_str(&file).unwrap();
    let (mut copies, mut bytes) = (0, 0);
    for entry in file["partitions"].as_array().unwrap() {
        let same =
            |p: &&Value| p["topic"] == entry["topic"] && p["partition"] == entry["partition"];
        let old = cluster["partitions"].as_array().unwrap().iter().find(same).unwrap();
        let is_new = |broker: &&Value| !old["replicas"].as_array().unwrap().contains(broker);
        let added = entry["replicas"].as_array().unwrap().iter().filter(is_new).count() as u64;
        copies += added;
        bytes += added * old["size_bytes"].as_u64().unwrap();
    }
    let changes = &desk.json(line)["changes"];
    assert!(copies > 0);
    assert_eq!((&changes["copies"], &changes["bytes"]), (&json!(copies), &json!(bytes)));
    let reasons = changes["reasons"].as_array().unwrap();
    assert_eq!(reasons.iter().map(|r| r["copies"].as_u64().unwrap()).sum::<u64>(), copies);
}

#[test]
fn long_reports_are_capped_and_the_diff_is_whole() {
    let desk = Desk::new(&grown(60, 7200));
    let line = "plan cluster.json --goals racks,leaders,replicas";
    let text = desk.run(&format!("{line} --out out")).exits(0).stdout;
    assert!(text.lines().count() <= 30, "{text}");
    assert_says(&text, &["--format diff prints all"]);
    assert_says(&desk.read("out/report.md"), &["These are the largest 40 of"]);
    let report: Value = serde_json::from_str(&desk.read("out/report.json")).unwrap();
    assert_eq!(report["changes"]["listed"].as_array().unwrap().len(), 2000);
    // The most that GitHub takes in a comment.
    assert!(desk.read("out/report.md").len() < 65_536);
    let diff = desk.run(&format!("{line} --format diff")).exits(0).stdout;
    assert_eq!(report["changes"]["partitions"], diff.lines().count());
}

#[test]
fn exit_statuses_tell_the_outcomes_apart() {
    Desk::new(&two_racks()).run("plan cluster.json --exit-code").exits(3);
    let even = Desk::new(&cluster(&["a", "b"], &[&[1, 2], &[2, 1]]));
    assert_says(&even.run("plan cluster.json --exit-code").exits(0).stdout, &["changes nothing"]);

    let lost = Desk::new(&cluster(&["a", "b"], &[&[3], &[1, 3]]));
    let ran = lost.run("plan cluster.json --remove-broker 3 --exit-code --out out").exits(4);
    assert_says(&flat(&ran.stdout), &["Some of the request cannot be met", "NOT MET", "orders-0"]);
    assert!(!ran.stdout.contains("proven optimal") && !ran.stdout.contains("ends empty"));
    assert_says(&ran.stderr, &["orders-0"]);
    assert_says(&lost.read("out/reassignment.json"), &["orders"]);
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_status() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let desk = Desk::new(&two_racks());
    let mut command = desk.command("plan cluster.json --exit-code");
    let ran = Ran::from(command.stdout(writer).stderr(Stdio::piped()).output().unwrap());
    assert_eq!(ran.exits(3).stderr, "");
}

#[test]
fn risks_are_raised_and_reach_standard_error() {
    let lists: [&[u32]; 4] = [&[1, 2, 3], &[2, 3, 4], &[3, 4, 2], &[4, 2, 3]];
    let desk = Desk::new(&with_room(cluster(&["a", "b", "c", "a"], &lists)));
    assert!(kinds(&desk.json("plan cluster.json")["risks"]).is_empty());
    let last_of_rack = desk.json("plan cluster.json --remove-broker 3");
    assert_eq!(kinds(&last_of_rack["risks"]), ["rack_loss", "lost_coverage"]);

    let text = desk.text("plan cluster.json --remove-broker 3");
    assert_says(&text, &["Broker 3 ends empty", "RISK Losing rack"]);
    assert_says(
        &text,
        &["Less rack coverage for 4 partitions", "not writable without rack a 0 → 4"],
    );
    let ran = desk.run("plan cluster.json --replication-factor 2 --format reassignment").exits(0);
    assert_says(&ran.stderr, &["risk: The replication factor falls for 4 partitions"]);
}

#[test]
fn ignored_racks_are_still_measured_and_never_called_optimal() {
    let desk = Desk::new(&cluster(&["a", "a", "b"], &[&[1, 2], &[2, 3], &[3, 1]]));
    let text = desk.text("plan cluster.json --ignore-racks");
    assert_says(&text, &["partitions badly spread 1 1 racks ignored"]);
}

#[test]
fn the_frontier_shows_what_each_budget_buys() {
    let desk = Desk::new(&expanded());
    let report = desk.json("plan cluster.json --frontier");
    let budgets = report["frontier"].as_array().unwrap().iter();
    let copies: Vec<_> = budgets.map(|budget| &budget["buys"]["changes"]["copies"]).collect();
    assert_eq!(copies, [1, 3, 6, 12]);
    assert_says(
        &flat(&desk.summary("plan cluster.json --frontier")),
        &["Now 10% 25% 50% 100%", "3 (30.0 GB)"],
    );
    let drain = desk.text("plan cluster.json --frontier --remove-broker 1");
    assert_says(&drain, &["The request alone needs more than 50% of the copying"]);
}

#[test]
fn a_plan_that_copies_nothing_pays_back_at_once() {
    let desk = Desk::new(&two_racks());
    let text = desk.text("plan cluster.json --cross-rack-price 0.02 --write-rate 12MB/s");
    assert_says(&text, &["984.96 → 829.44 a month", "costs 0.00 once; payback: at once"]);
}

#[test]
fn tiered_topics_are_marked() {
    let mut cluster = expanded();
    cluster["topics"] = json!([{"topic": "orders", "tiered": true}]);
    let text = Desk::new(&cluster).text("plan cluster.json");
    assert_says(&text, &["10.0 GB (tiered)", "Only the local bytes of tiered topics"]);
}

#[test]
fn a_time_limit_gives_a_plan_marked_as_cut_short() {
    let desk = Desk::new(&grown(12, 600));
    assert_says(&desk.text("plan cluster.json --time-limit 0s --out out"), &["CUT SHORT"]);
    assert_says(&desk.read("out/report.json"), &[r#""cut_short": true"#]);
}

#[test]
fn a_missed_deadline_is_in_the_verdict() {
    let desk = Desk::new(&expanded());
    let verdict = |deadline: &str| {
        let line = format!("plan cluster.json --throttle 10MB/s --deadline {deadline}");
        desk.text(&line).split_once("Before and after").unwrap().0.to_owned()
    };
    assert!(verdict("1h").contains("DEADLINE") && !verdict("9h").contains("DEADLINE"));
}

#[test]
fn lost_coverage_comes_with_its_cause() {
    let lists: [&[u32]; 2] = [&[1, 3], &[2, 4]];
    let mut cluster =
        with(cluster(&["a", "a", "b", "b"], &lists), "partitions", "size_bytes", 50 * GB);
    cluster["brokers"][3]["capacity_bytes"] = json!(100 * GB);
    let desk = Desk::new(&cluster);
    let both = desk.text("plan cluster.json --remove-broker 3,4");
    assert_says(&both, &["No running broker stays in rack b"]);
    desk.write("plan.json", reassignment(&[&[1, 2]]));
    let one = desk.text("compare cluster.json --plan plan.json --remove-broker 3");
    assert_says(&one, &["The brokers in rack b have no room under the fill limit of 85%"]);
}

#[test]
fn reordering_is_offered_only_if_it_gains_something() {
    assert!(!Desk::new(&expanded()).text("plan cluster.json").contains("For free"));
    let one_leader = cluster(&["a", "b", "c"], &[&[1, 2][..]; 6]);
    assert_says(&Desk::new(&one_leader).text("plan cluster.json"), &["--leaders-only gives 0–3"]);
}

#[test]
fn batches_get_smaller_where_live_writes_would_take_most_of_the_throttle() {
    let desk =
        Desk::new(&with(crate::capacity::even(2), "brokers", "network_bytes_per_sec", 110_000_000));
    let seconds = |flags: &str| {
        let report = desk.json(&format!("plan cluster.json --remove-broker 6 {flags}"));
        (
            report["throttle"]["duration_seconds"].as_u64().unwrap_or(u64::MAX),
            report["throttle"]["assumptions"].to_string(),
        )
    };
    let (chosen, given) = (seconds(""), seconds("--batch-size 10"));
    assert!(chosen.0 < given.0 / 5 * 4, "{chosen:?} {given:?}");
    assert!(chosen.1.contains("--batch-size") && !given.1.contains("It uses --batch-size"));
}

#[test]
fn a_reorder_that_only_makes_way_for_a_load_is_not_put_down_to_topics() {
    let hot = include_str!("../../plans/relieve-a-hot-broker/cluster.json");
    let report = Desk::new(&serde_json::from_str(hot).unwrap()).json("plan cluster.json");
    let changes = report["changes"]["listed"].as_array().unwrap();
    assert!(changes.len() == 2 && changes.iter().all(|change| change["reason"] == "egress"));
}
