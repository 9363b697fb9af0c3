//! `docs/tutorial.md` in one shell, from starting its cluster to stopping it.

use std::{env, fs, path::Path, process::Command};

use itertools::Itertools;
use regex::Regex;

use crate::harness::{Port, Release, Run, take_turn};

/// Four brokers and a controller.
const PORTS: usize = 5;
const END_OF_STEP: &str = "=== end of step";

fn consecutive_ports() -> Vec<Port> {
    let mut ports: Vec<Port> = Vec::new();
    loop {
        ports.push(Port::reserve());
        let first = ports.len().saturating_sub(PORTS);
        let numbers = ports[first..].iter().map(|port| port.number);
        if numbers.tuple_windows().filter(|(a, b)| a + 1 == *b).count() == PORTS - 1 {
            return ports.split_off(first);
        }
    }
}

/// Each `sh` block must succeed, and print each line of the `text` block that follows it. The one
/// change to the commands is that the test's own disk may be any amount full.
#[test]
fn the_tutorial_prints_what_it_shows() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(checkout.join("docs/tutorial.md")).unwrap();
    let step = Regex::new(r"```sh\n([^`]*)```\n(?:\n```text\n([^`]*)```)?").unwrap();
    let steps = step.captures_iter(&page).collect_vec();
    let script = steps.iter().map(|step| &step[1]).join(&format!("echo {END_OF_STEP}\n"));
    let reading = Regex::new("rackplan (check|plan) ").unwrap();
    let script = reading.replace_all(&script, "${0}--max-disk-fill 100% ");

    let _turn = take_turn();
    // The first download has no time limit here, as it would have in the script.
    Release::Newest.home();
    let (scratch, ports) = (tempfile::tempdir().unwrap(), consecutive_ports());
    let cluster = scratch.path().join("cluster");
    let binary = Path::new(env!("CARGO_BIN_EXE_rackplan")).parent().unwrap().to_owned();
    let inherited = env::var_os("PATH").unwrap();
    let path = env::join_paths([binary].into_iter().chain(env::split_paths(&inherited)));
    let printed = Command::new("bash")
        .args(["-eu", "-c", &script])
        .current_dir(checkout)
        .env("PATH", path.unwrap())
        .env("TMPDIR", scratch.path())
        .env("RACKPLAN_KAFKA_DIR", scratch.path())
        .env("KAFKA_PORT", ports[0].number.to_string())
        .success();

    let words = |text: &str| text.split_whitespace().join(" ");
    let mut lines_shown = 0;
    for (step, printed) in steps.iter().zip_eq(printed.split(END_OF_STEP)) {
        for line in step.get(2).iter().flat_map(|shown| shown.as_str().lines()) {
            let line = words(line.trim_end_matches("..."));
            assert!(words(printed).contains(&line), "{}lacks `{line}`:{printed}", &step[1]);
            lines_shown += 1;
        }
    }
    assert!(lines_shown > 5 && !cluster.exists());
}
