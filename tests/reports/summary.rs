//! What a terminal shows by default: how long it is, what comes first, and what to run next.

use std::{fs::File, io::Read, path::Path, process::Command};

use nix::pty::{Winsize, openpty};
use serde_json::{Value, json};

use crate::support::*;

const COUNTS: &str = "--goals racks,leaders,replicas";

/// A cluster that has grown, with every load known.
fn loaded(brokers: u32, partitions: u32) -> Desk {
    let cluster = with(grown(brokers, partitions), "partitions", "read_bytes_per_sec", 400_000);
    Desk::new(&with(cluster, "partitions", "messages_per_sec", 1500))
}

/// Broker 1 is 88% full. Partition `n` is the `n`th smallest.
fn one_full_disk() -> Desk {
    let mut cluster = cluster(&["a", "a", "a"], &[&[1], &[1], &[2], &[1], &[1]]);
    for (number, size) in [4, 8, 10, 30, 46].into_iter().enumerate() {
        cluster["partitions"][number]["size_bytes"] = json!(size * GB);
    }
    Desk::new(&with(cluster, "brokers", "capacity_bytes", 100 * GB))
}

/// What a terminal of this width is sent.
fn on_terminal(mut command: Command, columns: u16) -> String {
    let size = Winsize { ws_row: 40, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let pty = openpty(&size, None).unwrap();
    // Copies are closed on exec, so no other test's process keeps the terminal open.
    let (screen, terminal) = (pty.master.try_clone().unwrap(), pty.slave.try_clone().unwrap());
    drop(pty);
    let mut child = command.stdout(terminal).spawn().unwrap();
    drop(command);
    let mut shown = Vec::new();
    // Reading ends in an error once the terminal is closed.
    let _ = File::from(screen).read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap().replace("\r\n", "\n")
}

#[track_caller]
fn assert_fits(text: &str, lines: usize, columns: usize) {
    assert!(text.lines().count() <= lines, "{text}");
    assert!(text.lines().all(|line| line.chars().count() <= columns), "{text}");
}

/// The verdict's first point and those after it, on one line.
fn verdict(summary: &str) -> String {
    flat(summary.split("\n\n").nth(1).unwrap())
}

/// Runs the command that ends a summary, in a shell.
fn follow(desk: &Desk, summary: &str) -> String {
    let (_, command) = summary.rsplit_once("\n  rackplan ").expect(summary);
    let mut shell = Command::new("sh");
    shell.current_dir(desk.path(".")).arg("-c").arg(format!("\"$0\" {command}"));
    Ran::from(shell.arg(env!("CARGO_BIN_EXE_rackplan")).output().unwrap()).exits(0).stdout
}

#[test]
fn a_summary_fits_a_screen_and_the_details_fit_its_width() {
    for desk in [Desk::new(&two_racks()), loaded(60, 240)] {
        for line in [
            format!("plan cluster.json {COUNTS} --out out"),
            "plan cluster.json --demote-broker 1".into(),
            "check cluster.json".into(),
            "compare cluster.json --plan out".into(),
            format!("compare cluster.json --plan out --with-optimal {COUNTS}"),
        ] {
            assert_fits(&desk.summary(&line), 32, 100);
            let line = format!("{} --details", line.replace("--out out", ""));
            assert_fits(&desk.summary(&line), usize::MAX, 100);
        }
    }
}

#[test]
fn a_narrow_terminal_gets_narrow_lines() {
    let desk = loaded(24, 120);
    for flags in ["", "--details"] {
        let mut plan = desk.command(&format!("plan cluster.json {COUNTS} {flags}"));
        plan.env("NO_COLOR", "1");
        let shown = on_terminal(plan, 72);
        assert_fits(&shown, usize::MAX, 72);
        assert_says(&flat(&shown), &["Partition", "Change", "Size", "--throttle"]);
    }
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let desk = Desk::new(&two_racks());
    let check = |variables: &[(&str, &str)]| {
        let mut command = desk.command("check cluster.json");
        command.env_clear().envs(variables.iter().copied());
        command
    };
    let plain = desk.summary("check cluster.json");
    let coloured = on_terminal(check(&[("TERM", "xterm")]), 100);
    assert_says(&coloured, &["\x1b[1;31mFINDING\x1b[0m"]);
    assert_eq!(regex::Regex::new("\x1b\\[[0-9;]+m").unwrap().replace_all(&coloured, ""), plain);
    assert_eq!(on_terminal(check(&[("TERM", "xterm"), ("NO_COLOR", "1")]), 100), plain);
    assert_eq!(on_terminal(check(&[("TERM", "dumb")]), 100), plain);
    let piped = |variables| Ran::from(check(variables).output().unwrap()).stdout;
    assert_eq!(piped(&[("TERM", "xterm")]), plain);
    assert_eq!(piped(&[("CLICOLOR_FORCE", "1")]), coloured);
}

#[test]
fn what_was_asked_for_is_answered_first() {
    let desk = one_full_disk();
    for (flags, answer) in [
        ("--goals fill", "Disk Above the limit today: broker 1 88% → 84%."),
        ("--remove-broker 2", "Drain Broker 2 ends empty, down from 1 replica."),
        ("--remove-broker 2 --throttle 1MB/s --deadline 1h", "DEADLINE Missed: it takes about 2 h"),
        ("--remove-broker 2 --throttle 1MB/s --deadline 3h", "Deadline Met: it takes about 2 h"),
        ("--goals fill --max-bytes 5GB", "Budget It copies 4.0 GB of the 5.0 GB allowed."),
        ("--replication-factor 2", "RF 5 partitions go to RF 2."),
    ] {
        let verdict = verdict(&desk.summary(&format!("plan cluster.json {flags}")));
        assert!(verdict.starts_with(answer), "{verdict}");
    }
    let demoted = verdict(&Desk::new(&two_racks()).summary("plan cluster.json --demote-broker 3"));
    assert!(demoted.starts_with("Demotion Broker 3 ends with 0 preferred leaders, from 7 today."));
}

#[test]
fn a_drain_that_leaves_a_replica_is_not_called_empty() {
    let desk = Desk::new(&cluster(&["a", "b"], &[&[3], &[1, 3]]));
    let shown = flat(&desk.run("plan cluster.json --remove-broker 3").exits(4).stdout);
    assert!(shown.contains("Broker 3 keeps 1 of 2 replicas.") && !shown.contains("empty"));
}

#[test]
fn after_a_restart_the_count_of_elections_is_that_of_the_file() {
    // Broker 3 leads nothing just now, and broker 1 is preferred too often.
    let lists =
        [[&[1, 2, 3][..]; 5].as_slice(), &[&[2, 3, 1][..]; 3], &[&[3, 1, 2][..]; 4]].concat();
    let cluster =
        with(cluster(&["a", "b", "c"], &lists), "partitions", "isr", [1, 2, 3].as_slice());
    let mut cluster = with(cluster, "partitions", "leader", 1);
    (5..8).for_each(|number| cluster["partitions"][number]["leader"] = json!(2));
    let desk = Desk::new(&cluster);
    let summary = flat(&desk.summary("plan cluster.json --out out"));
    let file: Value = serde_json::from_str(&desk.read("out/election.json")).unwrap();
    assert_eq!(file["partitions"].as_array().unwrap().len(), 5);
    assert!(summary.contains("5 partitions get a leader election"), "{summary}");
    assert!(!summary.contains("preferred leader changes"), "{summary}");
}

#[test]
fn the_changes_shown_are_the_largest_of_all() {
    // More changes than the JSON lists, with the largest last by name.
    let lists = vec![&[1][..]; 2100];
    let mut cluster = with(cluster(&["a", "a"], &lists), "partitions", "size_bytes", GB);
    cluster["partitions"][2099]["size_bytes"] = json!(9 * GB);
    cluster["partitions"][2050]["size_bytes"] = json!(5 * GB);
    let summary = Desk::new(&cluster).summary("plan cluster.json --remove-broker 1");
    let rows = summary.lines().filter_map(|line| line.strip_prefix("  orders-")?.split(' ').next());
    assert_eq!(rows.take(3).collect::<Vec<_>>(), ["2099", "2050", "0"]);
}

#[test]
fn a_comparison_leaves_out_what_does_not_differ() {
    let desk = Desk::new(&two_racks());
    desk.write("plan.json", reassignment(&[&[1, 3, 2]]));
    let line = "compare cluster.json --plan plan.json";
    let summary = flat(&desk.summary(line));
    assert!(summary.contains("leaders per broker 2–7 2–6") && !summary.contains("replicas per"));
    assert_says(&desk.text(line), &["replicas per broker 12 12"]);
}

#[test]
fn no_risk_or_warning_is_cut_to_make_room() {
    let desk = loaded(24, 120);
    let line = format!(
        "plan cluster.json {COUNTS} --rebalance --replication-factor 2 --add-broker 30=x \
         --remove-broker 1,4,7 --throttle 1GB/s"
    );
    let (summary, report) = (flat(&desk.summary(&line)), desk.json(&line));
    let all = |list: &Value| list.as_array().unwrap().clone();
    let risks = all(&report["risks"]).into_iter().map(|risk| risk["message"].clone());
    let messages: Vec<_> =
        risks.chain(all(&report["warnings"])).chain(all(&report["throttle"]["warnings"])).collect();
    assert!(messages.len() >= 5, "{messages:?}");
    for message in messages {
        assert_says(&summary, &[message.as_str().unwrap()]);
    }
}

#[test]
fn each_next_command_can_be_pasted() {
    let desk = Desk::new(&two_racks());
    let awkward = "it's $(a) file.json";
    desk.write(awkward, two_racks());
    desk.write("plan/taken", "");
    let mut check =
        desk.command("-v check --format text --exit-code --racks 3=rack-c --tolerance=1%");
    let checked = Ran::from(check.arg(awkward).output().unwrap()).exits(3).stdout;
    let written = follow(&desk, &follow(&desk, &checked));
    assert_says(&desk.read("plan-2/report.json"), &["rack-c", r#""tolerance": 0.01"#]);
    assert!(!Path::new(&desk.path("plan/report.json")).exists());
    let apply = "rackplan apply --racks 3=rack-c --bootstrap-server HOST:PORT --plan plan-2\n";
    assert!(written.ends_with(apply), "{written}");

    desk.write("bad.json", reassignment(&[&[1, 2]]));
    let compared = desk.summary("compare cluster.json --plan bad.json plan-2 --with-optimal");
    assert!(compared.ends_with("\n  rackplan plan cluster.json\n"), "{compared}");
}

#[test]
fn the_next_command_suits_the_situation() {
    let even = Desk::new(&cluster(&["a", "b"], &[&[1, 2], &[2, 1]]));
    for command in ["check", "plan"] {
        assert!(!even.summary(&format!("{command} cluster.json")).contains("Next"));
    }
    let dead = Desk::new(&cluster(&["a", "b"], &[&[1, 3], &[2, 1]]));
    assert_says(&follow(&dead, &dead.summary("check cluster.json")), &["Broker 3 ends empty"]);

    // Accepting a risk is never part of what gets pasted.
    let risky = even.summary("plan cluster.json --replication-factor 1 --out out");
    let (lead, command) = risky.rsplit_once("rackplan apply").unwrap();
    assert!(lead.contains("--accept-risk") && !command.contains("--accept-risk"));
}

#[test]
fn short_help_is_one_screen_and_long_help_explains_each_goal() {
    let desk = Desk::new(&two_racks());
    let help = desk.summary("-h");
    assert_fits(&help, 30, 100);
    let commands = help.split_once("Commands:\n").unwrap().1.lines().take_while(|l| !l.is_empty());
    for command in commands.filter_map(|line| line.split_whitespace().next()) {
        assert_fits(&desk.summary(&format!("{command} -h")), 30, 100);
    }
    assert_says(&desk.summary("plan -h"), &["--remove-broker", "--details", "--help"]);
    let help = desk.summary("plan --help");
    let refusal = desk.run("plan cluster.json --goals none").exits(2).stderr;
    let goals = refusal.split_once("expected one of ").unwrap().1.lines().next().unwrap();
    for goal in goals.split(", ") {
        let explains = |line: &str| line.trim_start().starts_with(&format!("{goal}  "));
        assert!(help.lines().any(explains), "{goal}");
    }
    assert_says(&help, &["--topic-tolerance", "--prometheus-timeout"]);
}
