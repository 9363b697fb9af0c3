//! `rackplan snapshot` among pipes, and the plans that `compare` reads.

use std::{io::Write, process::Stdio};

use itertools::Itertools;

use crate::{assert_mentions, fixture, rackplan, read, run};

fn piped(input: &str, close_output: bool) -> std::process::Output {
    let mut command = rackplan();
    command.args(["snapshot", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take_if(|_| close_output);
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[test]
fn a_dash_is_standard_input() {
    let describe = fixture("describe-mid-reassignment.txt");
    assert_eq!(read(piped(&describe, false).stdout), read(describe));
    assert_mentions(
        &String::from_utf8_lossy(&piped("?", false).stderr),
        &["standard input, line 1"],
    );
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for partitions in [1, 5000] {
        let header = format!("Topic: t PartitionCount: {partitions}\n");
        let rows = (0..partitions).map(|p| format!("Partition: {p} Replicas: 1")).join("\n");
        let output = piped(&(header + &rows), true);
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}

#[test]
fn a_missing_source_is_named() {
    run("snapshot", &[]).assert_error(&["no cluster was given", "--bootstrap-server"]);
    run("snapshot absent.txt", &[]).assert_error(&["cannot read absent.txt"]);
    run("snapshot .", &[]).assert_error(&["cannot read ."]);
    assert_eq!(run("snapshot a --bootstrap-server 127.0.0.1:1", &[]).code, Some(2));
}

#[test]
fn escape_sequences_in_a_snapshot_do_not_reach_the_terminal() {
    let snapshot = r#"{"warnings": ["\u001b[2J"], "partitions": [],
        "brokers": [{"id": 1, "rack": "\u001b[2J\u009b\u202e"}]}"#;
    let outcome = run("snapshot s --racks 2=x", &[("s", snapshot)]);
    assert_eq!(outcome.snapshot()["brokers"][0]["rack"], "\u{1b}[2J\u{9b}\u{202e}");
    assert!(!(outcome.stdout + &outcome.stderr).contains(['\u{1b}', '\u{9b}', '\u{202e}']));
}

#[test]
fn a_plan_is_the_proposal_of_a_transcript() {
    let generated = fixture("generate-current-and-proposed.txt");
    let proposal = generated.lines().rfind(|line| line.starts_with('{')).unwrap();
    let compare = |plan: &str| {
        run("compare g --racks 1=a,2=a,3=b,4=b --plan p", &[("g", &generated), ("p", plan)])
    };
    let expected = compare(proposal);
    assert_eq!(expected.code, Some(0), "{}", expected.stderr);
    assert_eq!(compare(&generated).stdout, expected.stdout);
    compare(&fixture("execute-transcript.txt")).assert_error(&["p, line 3", "no proposal follows"]);
    compare(&format!("{proposal}\n{proposal}")).assert_error(&["p, line 2", "a second plan"]);
    compare(&proposal.replace(":1,\"partitions", ":2,\"partitions")).assert_error(&["version 1"]);
    compare(&proposal.replace(r#"["any","any"]"#, "null")).assert_error(&["p, line 1", "null"]);
    compare(&fixture("topics-to-move.json")).assert_error(&["p: expected reassignment JSON"]);
}
