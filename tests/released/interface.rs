//! Every flag and JSON field of each release is still there.

use std::{collections::BTreeSet, fs};

use itertools::Itertools;
use serde_json::Value;

use crate::{Released, WITH_POLICY_AND_RUN, process::Run};

/// These were listed because a help text mentions them.
const NEVER_FLAGS: [&str; 3] = ["apply --out", "status --out", "compare --generate"];

fn flags(released: &Released) -> Vec<(String, String)> {
    let listed = released.read("interface.txt");
    let flags =
        listed.lines().filter(|line| !NEVER_FLAGS.contains(line)).filter_map(|l| l.split_once(' '));
    flags.map(|(command, flag)| (command.into(), flag.into())).collect()
}

#[test]
fn every_flag_is_accepted() {
    for released in Released::all() {
        let flags = flags(&released);
        assert!(flags.len() > 100);
        let is_unknown = |command: &str, flag: &str| {
            let run = released.command(&format!("{command} {flag}")).finish();
            run.stderr.contains("unexpected argument") || run.stderr.contains("unrecognized")
        };
        assert!(is_unknown("plan", "--no-such-flag"));
        let lost = flags.iter().filter(|(command, flag)| is_unknown(command, flag)).collect_vec();
        assert!(lost.is_empty(), "{lost:?}");
    }
}

/// Adds `path.field` for every field at any depth. Arrays add nothing to a path.
fn add_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_fields(path, item, fields)),
        Value::Object(object) => {
            for (name, value) in object {
                let path = format!("{path}.{name}");
                add_fields(&path, value, fields);
                fields.insert(path);
            }
        }
        _ => {}
    }
}

#[test]
fn every_json_field_is_written() {
    for released in Released::all() {
        let mut fields = BTreeSet::new();
        for line in [
            "snapshot cluster.json",
            "check cluster.json --format json",
            "plan cluster.json --format json",
            "compare cluster.json --plan bundle --with-optimal --format json",
            "status cluster.json --plan bundle --format json",
        ] {
            add_fields(line.split(' ').next().unwrap(), &released.json(line), &mut fields);
        }
        let listed = released.read("interface.txt");
        let listed = listed.lines().filter(|line| !line.contains(' ')).collect_vec();
        assert!(listed.len() > 400);
        let lost = listed.into_iter().filter(|&field| !fields.contains(field)).collect_vec();
        assert!(lost.is_empty(), "{lost:#?}");
    }
}

/// The flags and the keys are declared apart, so this also holds for flags added since.
#[test]
fn every_flag_that_shapes_a_plan_is_a_key_of_the_config() {
    let released = Released::new(WITH_POLICY_AND_RUN);
    fs::write(released.path("rackplan.toml"), "folder = 'x'\nrequest.unknown = 1").unwrap();
    let refusal = released.command("propose cluster.json --config rackplan.toml").finish().stderr;
    let keys = refusal.trim().split_once("expected one of ").unwrap().1.split(", ");

    let flags_of = |command: &str| -> BTreeSet<String> {
        let help = released.command(&format!("{command} --help")).success();
        let flag = regex::Regex::new(r"(?m)^ {6}--([a-z-]+)").unwrap();
        flag.captures_iter(&help).map(|found| found[1].into()).collect()
    };
    let mut shaping = &flags_of("plan") - &flags_of("propose");
    // A standing `shrink` would take more brokers away after each proposal, and a draft may never settle.
    shaping.retain(|flag| {
        !["out", "force", "frontier", "details", "shrink", "from", "draft"].contains(&flag.as_str())
    });
    assert_eq!(keys.map(String::from).collect::<BTreeSet<_>>(), shaping);
}
