//! `rackplan generate`, and the schemas against real output.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::*;

fn published(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("docs/schemas/{name}.json"));
    fs::read_to_string(path).unwrap()
}

fn validate(name: &str, document: &Value) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:schema", serde_json::from_str(&published(name)).unwrap()).unwrap();
    let schema = compiler.compile("urn:schema", &mut schemas).unwrap();
    schemas.validate(document, schema).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    let desk = Desk::new(&Value::Null);
    for name in
        "snapshot policy check plan compare capacity can-stop restart-order place top".split(' ')
    {
        let generated = desk.run(&format!("generate schema {name}")).exits(0).stdout;
        assert!(generated == published(name), "docs/schemas/{name}.json is old: run `just bless`");
    }
}

#[test]
fn the_published_flag_reference_is_that_of_the_help() {
    let desk = Desk::new(&Value::Null);
    let generated = desk.run("generate flags").exits(0).stdout;
    let flag = regex::Regex::new(r"(?m)^ {6}(--[a-z-]+)").unwrap();
    for section in generated.split("\n## ").skip(1) {
        let command = section.lines().next().unwrap();
        let help = desk.run(&format!("{command} --help")).exits(0).stdout;
        for (_, [name]) in flag.captures_iter(&help).map(|found| found.extract()) {
            assert!(
                section.contains(&format!("`{name}")) || name == "--config",
                "{command} {name}"
            );
        }
    }
    assert_says(&generated, &["## apply", "`--out <DIR>`: Write the bundle", "[default: text]"]);
    let published = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/flags.md"));
    assert!(generated == published.unwrap(), "docs/flags.md is old: run `just bless`");
}

#[test]
fn real_output_fits_its_schema() {
    let bare = cluster(&["", "", ""], &[&[1, 2], &[1, 3]]);
    for cluster in [bare, two_racks(), grown(6, 24)] {
        let desk = Desk::new(&cluster);
        let flags = "--cross-rack-price 0.02 --deadline 6h";
        if cluster["partitions"][0]["size_bytes"].is_u64() {
            assert_eq!(validate("top", &desk.json("top cluster.json")), Ok(()));
        }
        let snapshot = serde_json::from_str(&desk.run("snapshot cluster.json").exits(0).stdout);
        let documents = [
            ("snapshot", snapshot.unwrap()),
            (
                "can-stop",
                serde_json::from_str(
                    &desk.run("can-stop cluster.json --broker 1,2 --format json").stdout,
                )
                .unwrap(),
            ),
            ("restart-order", desk.json("restart-order cluster.json")),
            ("place", desk.json("place cluster.json --topic new --partitions 3")),
            ("check", desk.json("check cluster.json --cross-rack-price 0.02")),
            ("plan", desk.json(&format!("plan cluster.json --frontier --out out {flags}"))),
            (
                "compare",
                desk.json(&format!(
                    "compare cluster.json --plan out/reassignment.json --with-optimal {flags}"
                )),
            ),
        ];
        for (name, mut document) in documents {
            assert_eq!(validate(name, &document), Ok(()), "{name}");
            document["version"] = json!("one");
            assert!(validate(name, &document).is_err(), "{name}");
        }
    }
}

#[test]
fn a_capacity_report_fits_its_schema() {
    let desk = Desk::new(&crate::capacity::even(2));
    for limits in ["--capacity 1200GB --growth 30%", "--capacity 100TB", "--bandwidth 65MB/s"] {
        let report = desk.json(&format!("capacity cluster.json {limits}"));
        assert_eq!(validate("capacity", &report), Ok(()), "{limits}");
    }
}

#[test]
fn completions_and_the_man_page_know_the_flags() {
    let desk = Desk::new(&Value::Null);
    for shell in ["bash", "zsh", "fish"] {
        assert_says(&desk.text(&format!("generate completions {shell}")), &["remove-broker"]);
    }
    let man = desk.text("generate man");
    assert_says(
        &man,
        &[
            ".TH rackplan 1",
            "RACKPLAN COMPARE",
            r"\-\-remove\-broker",
            ".br fill No disk",
            "EXIT STATUS",
        ],
    );
}

#[test]
fn the_examples_in_help_run() {
    let desk = Desk::new(&two_racks());
    assert_says(&desk.text("--help"), &["Examples: rackplan check"]);
    for name in ["proposed.json", "mine.json", "theirs.json", "drain.json"] {
        desk.write(name, reassignment(&[&[1, 2, 3]]));
    }
    for command in ["check", "plan", "compare"] {
        let help = desk.run(&format!("{command} --help")).exits(0).stdout;
        assert!(help.find("Examples:") < help.find("Options:"));
        let examples = help.lines().filter_map(|line| line.strip_prefix("  rackplan "));
        let examples: Vec<_> = examples.filter(|line| line.contains("cluster.json")).collect();
        assert!(!examples.is_empty(), "{help}");
        for example in examples {
            let ran = desk.run(example.split("  ").next().unwrap());
            assert!(matches!(ran.code, Some(0 | 3)), "{example}: {}", ran.stderr);
        }
    }
}
