//! What `docs/examples` asks of rackplan. `tests/examples.sh` checks those files' own formats.

use std::{collections::BTreeSet, fs};

use itertools::Itertools;
use regex::Regex;

use crate::{Shell, checkout, read};

/// The YAML block scalar that follows `key: |`.
fn block(example: &str, key: &str) -> String {
    let text = read(checkout("docs/examples").join(example));
    let (before, rest) = text.split_once(&format!("{key}: |\n")).unwrap();
    let indent = before.lines().last().unwrap().to_owned() + " ";
    rest.lines().take_while(|line| line.is_empty() || line.starts_with(&indent)).join("\n")
}

fn first_toml(page: &str) -> String {
    read(checkout(page)).split("```toml\n").nth(1).unwrap().split("```").next().unwrap().into()
}

/// Runs `propose` with this config, but with its files in the shell's home folder. The clusters
/// given here need no proposal, or the config has no webhook, so nothing is sent.
fn propose(shell: &Shell, config: &str, cluster: &str) -> String {
    fs::write(shell.path("rackplan.toml"), config.replace("/var/lib/rackplan/", "")).unwrap();
    shell.succeed(&format!(
        "RACKPLAN_WEBHOOK_URL=http://127.0.0.1:0 \
         rackplan propose plans/{cluster}/cluster.json --config rackplan.toml --format json"
    ))
}

#[test]
fn each_config_is_accepted() {
    for config in [
        read(checkout("docs/examples/rackplan.toml")),
        block("cronjob.yaml", "rackplan.toml"),
        block("deployment.yaml", "rackplan.toml"),
        first_toml("docs/serve.md"),
        format!("folder = 'proposals'\n{}", first_toml("docs/autopilot.md")),
    ] {
        assert!(propose(&Shell::new(), &config, "add-brokers").contains(r#""outcome":"quiet""#));
    }
    let config = &first_toml("docs/schedule-proposals.md");
    assert!(propose(&Shell::new(), config, "repair-racks").contains(r#""outcome":"proposed""#));
}

#[test]
fn the_manual_and_the_alerts_name_real_metrics() {
    let names = |text: &str| -> BTreeSet<String> {
        let name = Regex::new("rackplan_[a-z_]+").unwrap();
        name.find_iter(text).map(|found| found.as_str().into()).collect()
    };
    let shell = Shell::new();
    propose(&shell, "folder = 'proposals'\nmetrics-file = 'rackplan.prom'", "repair-racks");
    let real = names(&read(shell.path("rackplan.prom")));
    assert_eq!(names(&read(checkout("docs/schedule-proposals.md"))), real);
    let alerting = names(&read(checkout("docs/examples/alerts.yml")));
    assert!(!alerting.is_empty() && alerting.is_subset(&real), "{alerting:?}");
}

#[test]
fn the_gate_passes_a_good_plan_and_fails_a_bad_one() {
    let shell = Shell::new();
    let gate_after = |change: &str| {
        shell.succeed(&format!("cd repository; {change}; git add .; git commit -qm change"));
        let script = block("pull-request-gate.yml", "run");
        let run = shell.run(&format!("cd repository; GITHUB_STEP_SUMMARY=~/summary\n{script}"));
        (run.status.success(), read(shell.path("summary")))
    };
    shell.succeed(
        "git config --global user.name test; git config --global user.email test@localhost
         git init -q repository; cd repository; mkdir -p kafka/reassignments
         cp ~/plans/drain-a-broker/cluster.json kafka; git add .; git commit -qm start",
    );
    let good = "rackplan plan kafka/cluster.json --demote-broker 4 --format reassignment";
    let (passed, summary) = gate_after(&format!("{good} >'kafka/reassignments/a b.json'"));
    assert!(passed && summary.contains("a b"), "{summary}");
    let (passed, summary) =
        gate_after("cp ~/plans/drain-a-broker/by-hand.json kafka/reassignments");
    assert!(!passed && summary.contains("rack coverage"), "{summary}");
    assert!(gate_after("git rm -q kafka/reassignments/by-hand.json").0);
}
