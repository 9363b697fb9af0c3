//! `--policy`: plans that keep it, breaches that are reported, and rules that cannot be met.

use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Planned, cluster, rackplan, requests::careless};

struct Site(TempDir);

impl Site {
    fn new(cluster: &Value, policy: impl AsRef<[u8]>) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        fs::write(site.path("cluster.json"), cluster.to_string()).unwrap();
        fs::write(site.path("policy.toml"), policy).unwrap();
        site
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn run(&self, command: &str) -> Planned {
        rackplan(&format!(
            "{command} --policy {} {}",
            self.path("policy.toml"),
            self.path("cluster.json")
        ))
    }

    fn report(&self, command: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{command} --format json")).ends(0, &[]).stdout)
            .unwrap()
    }

    /// Plans, leaves the cluster as the plan would, and returns each topic's lists.
    fn apply(&self, flags: &str) -> Vec<(String, Vec<u32>)> {
        let planned = self.run(&format!("plan {flags} --format reassignment"));
        let plan: Value = serde_json::from_str(&planned.ends(0, &[]).stdout).unwrap();
        let file = self.path("cluster.json");
        let mut cluster: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let key = |entry: &Value| (entry["topic"].to_string(), entry["partition"].to_string());
        let changes = plan["partitions"].as_array().unwrap().iter().into_group_map_by(|e| key(e));
        let mut lists = Vec::new();
        for entry in cluster["partitions"].as_array_mut().unwrap() {
            if let Some(change) = changes.get(&key(entry)) {
                entry["replicas"] = change[0]["replicas"].clone();
            }
            let list = serde_json::from_value(entry["replicas"].clone()).unwrap();
            lists.push((entry["topic"].as_str().unwrap().to_owned(), list));
        }
        fs::write(file, cluster.to_string()).unwrap();
        lists
    }

    fn findings(&self, kind: &str) -> Vec<String> {
        messages(&self.report("check")["findings"], kind)
    }
}

fn messages(findings: &Value, kind: &str) -> Vec<String> {
    let found = findings.as_array().unwrap().iter().filter(|finding| finding["kind"] == kind);
    found.map(|finding| finding["message"].as_str().unwrap().to_owned()).collect()
}

fn most_replicas(lists: &[(String, Vec<u32>)]) -> usize {
    lists.iter().flat_map(|(_, list)| list).counts().into_values().max().unwrap()
}

const NINE: [&str; 9] = ["a", "b", "c", "a", "b", "c", "a", "b", "c"];

/// The pool `fast` lacks rack c.
const TENANT: &str = "version = 1
[pools]
fast = [1, 2, '4-5']
[[topics]]
match = 't[01]'
pool = 'fast'
leader_racks = ['a']
replication_factor = 3
";

#[test]
fn a_plan_mends_each_breach_and_the_next_one_leaves_it_so() {
    let site = Site::new(&careless(&NINE, 200, &[2, 3], 1), TENANT);
    let breaches = site.findings("policy_breach");
    for (message, fault) in
        breaches.iter().zip_eq(["pool fast", "leader outside a", "other than 3"])
    {
        assert!(message.contains(fault) && message.contains("'t[01]' (line 5)"), "{message}");
    }
    for (topic, list) in site.apply("").iter().filter(|(topic, _)| topic == "t0" || topic == "t1") {
        let is_in_pool = list.iter().all(|broker| [1, 2, 4, 5].contains(broker));
        assert!(is_in_pool && list.len() == 3 && [1, 4].contains(&list[0]), "{topic} {list:?}");
    }
    // Two racks are the best that the pool allows, so they are no violation.
    assert_eq!([site.findings("policy_breach"), site.findings("rack_violation")].concat(), [""; 0]);
    assert_eq!(site.run("plan --format reassignment").changes(), [""; 0]);
}

#[test]
fn compare_finds_a_plan_that_leaves_the_pool() {
    let site = Site::new(&cluster(&NINE, &[("t0", &[&[1, 2, 4]])]), TENANT);
    let entry = json!({"topic": "t0", "partition": 0, "replicas": [1, 2, 3]});
    fs::write(site.path("plan.json"), json!({"version": 1, "partitions": [entry]}).to_string())
        .unwrap();
    let report = site.report(&format!("compare --plan {}", site.path("plan.json")));
    let breaches = messages(&report["plans"][0]["findings"], "policy_breach");
    assert!(breaches.len() == 1 && breaches[0].contains("t0-0"), "{breaches:?}");
}

#[test]
fn what_a_request_may_not_mend_is_reported_as_unmet() {
    let site = Site::new(&cluster(&NINE, &[("t0", &[&[1, 2, 3]]), ("u", &[&[7, 8, 9]])]), TENANT);
    site.run("plan --format reassignment --leaders-only").ends(4, &["t0-0", "--leaders-only"]);
    site.run("plan --format reassignment --topics u").ends(4, &["t0-0", "--topics"]);
}

#[test]
fn the_cap_outranks_weights_tolerances_and_rack_coverage() {
    let even = careless(&NINE, 600, &[3], 2);
    for flags in ["--broker-weight 1=3", "--tolerance 30%", "--goals racks"] {
        let site = Site::new(&even, "max_replicas_per_broker = 215");
        assert_eq!(site.findings("policy_breach").len(), 1);
        let report = site.report(&format!("plan {flags}"));
        assert_eq!(report["goals"][0]["value"], 0, "{flags}");
        assert!(most_replicas(&site.apply(flags)) <= 215, "{flags}");
    }
    // Full coverage would put all 600 on broker 7.
    let site = Site::new(
        &careless(&["a", "a", "a", "b", "b", "b", "c"], 600, &[3], 2),
        "max_replicas_per_broker = 400",
    );
    assert_eq!(site.report("plan")["goals"][0]["value"], 200);
    assert_eq!(most_replicas(&site.apply("")), 400);
}

#[test]
fn the_cap_holds_where_even_disks_would_take_more_replicas() {
    let mut cluster = careless(&NINE, 300, &[3], 3);
    for (index, partition) in cluster["partitions"].as_array_mut().unwrap().iter_mut().enumerate() {
        partition["size_bytes"] = json!(if index % 50 == 0 { 90_u64 << 30 } else { 1 << 30 });
    }
    for broker in cluster["brokers"].as_array_mut().unwrap() {
        broker["capacity_bytes"] = json!(if broker["id"] == 1 { 9_u64 << 40 } else { 1 << 40 });
    }
    let site = Site::new(&cluster, "max_replicas_per_broker = 120");
    assert!(most_replicas(&site.apply("--goals racks,disk")) <= 120);
    assert_eq!(site.findings("rack_violation"), [""; 0]);
}

#[test]
fn rules_that_cannot_be_met_are_named_with_the_smallest_change() {
    let lists: &[&[u32]] = &[&[1, 2, 3], &[4, 5, 6], &[7, 8, 9], &[1, 5, 9]];
    let cluster = cluster(&NINE, &[("t0", lists), ("t1", lists)]);
    let rule = |keys: &str| format!("[pools]\np = [1, 2, 4]\n[[topics]]\nmatch = 't.'\n{keys}");
    let capped = |cap: u32| format!("max_replicas_per_broker = {cap}\n{}", rule("pool = 'p'"));
    let cases: [(String, &str, &[&str]); 8] = [
        (
            rule("pool = 'p'\nreplication_factor = 4"),
            "",
            &["(line 4)", "add 1 broker to pool p", "= 3"],
        ),
        (rule("pool = 'p'"), "--remove-broker 4", &["without broker 4", "only brokers 1, 2"]),
        (
            rule("pool = 'p'\nleader_racks = ['c']"),
            "",
            &["brokers 3, 6, 9", "`leader_racks`: a, b"],
        ),
        (
            rule("leader_racks = ['c']"),
            "--demote-rack c",
            &["(line 4)", "brokers 3, 6, 9 may lead"],
        ),
        (rule("pool = 'p'"), "--move-to 1-3", &["--move-to names broker 3", "pool p"]),
        (rule("replication_factor = 3"), "--replication-factor 2", &["contradicts", "(line 4)"]),
        (rule("replication_factor = 3"), "--drop-broker 1", &["(line 4)", "--remove-broker"]),
        (
            capped(7),
            "",
            &["(line 5)", "24 replicas", "brokers 1, 2, 4", "Raise it to 8", "1 broker"],
        ),
    ];
    for (policy, flags, saying) in cases {
        let site = Site::new(&cluster, policy);
        site.run(&format!("plan {flags} --out {}", site.path("out"))).ends(1, saying);
        assert!(!site.0.path().join("out").exists());
    }
    Site::new(&cluster, capped(8)).run("plan").ends(0, &[]);
}

#[test]
fn a_bad_file_gets_its_line_and_cause() {
    let cases: [(&str, &[&str]); 12] = [
        ("version = 1\nmax_replica = 3", &["line 2", "max_replica"]),
        ("version = 2\nnew = 1", &["version 2"]),
        ("# nothing\n", &["no rules"]),
        ("max_replicas_per_broker = 0", &["line 1", "from 1"]),
        ("version = 1\n[pools]\np = []", &["line 3", "empty"]),
        ("version = 1\n[pools]\np = [1, 12]", &["line 3", "broker 12"]),
        ("version = 1\n[pools]\np = ['3-1']", &["line 3", "1-3"]),
        ("[[topics]]\nmatch = 't'\npool = 'q'", &["line 3", "no pool \"q\""]),
        ("[[topics]]\nmatch = 't'\n\nleader_racks = ['z']", &["line 4", "\"z\"", "a, b, c"]),
        ("[[topics]]\nmatch = '*'", &["line 2", "regular expression"]),
        ("[[topics]]\nmatch = \"a\\..*\"", &["line 2", "single quotes"]),
        ("[[topics]]\npool = 'p'", &["line 1", "match"]),
    ];
    for (policy, saying) in cases {
        let site = Site::new(&cluster(&NINE, &[("t", &[&[1, 2, 3]])]), policy);
        site.run("check").ends(1, &["policy.toml"]).ends(1, saying);
    }
}

#[test]
fn a_pasted_or_mistyped_line_is_told_its_cause() {
    for (policy, saying) in [
        ("version =\u{a0}1", "line 1: there is a no-break space (U+00A0)"),
        ("[[topics]]\n\u{a0}\u{a0}match = 't'", "line 2: there is a no-break space"),
        ("[pools]\np = [\n  1,\u{202f}2]", "line 3: there is a no-break space (U+202F)"),
        ("version = 1\u{200b}", "line 1: there is an invisible character (U+200B)"),
        ("[[topics]]\nmatch = \u{2018}t\u{2019}", "line 2: there is a curly quote"),
        ("[[topics]]\nmatch = \"t\u{201d}", "line 2: there is a curly quote"),
        ("```toml\nversion = 1\n```", "line 1: this is a Markdown code fence"),
        ("version = 1\n```", "line 2: this is a Markdown code fence"),
        ("version = 1\r[pools]\r", "line 1: lines end in a carriage return alone"),
        ("version: 1", "line 1: this looks like YAML or JSON"),
        ("{\"version\": 1}", "line 1: this looks like YAML or JSON"),
        ("version = 1 // first", "line 1: a comment starts with #"),
        ("version = \"1\"", "line 1: `version` takes a whole number, without quotes"),
        ("version = 1.0", "line 1: `version` takes a whole number"),
        ("max_replicas_per_broker = 4,000", "line 1: a number is written without"),
        ("[topics]\nmatch = 't'", "with double brackets, as in [[topics]]"),
        ("[pools]\np = '1-3'", "line 2: `p` takes a list in square brackets"),
        ("[pools]\np = [1-3]", "line 2: text, a range or a figure with a unit needs quotes"),
        ("[[topics]]\nmatch = logs-.*", "line 2: text, a range or a figure with a unit needs"),
        ("[[topics]]\nmatch = 7", "line 2: `match` takes text in quotes"),
        ("[[topics]]\nmatch = 't,u'", "line 2: `match`: no topic's name can hold ','"),
        (
            "[[topics]]\nmatch = '(t{1,200}){1,200}'",
            "line 2: `match`: the pattern compiles to more",
        ),
    ] {
        let site = Site::new(&cluster(&NINE, &[("t", &[&[1, 2, 3]])]), policy);
        site.run("check").ends(1, &[saying]);
    }
}

/// With Unicode's `\w`, each of these would compile to 5 MB, far over the limit.
#[test]
fn many_patterns_with_counts_are_read_within_the_size_limit() {
    let rule = |n| format!("[[topics]]\nmatch = '\\w{{1,100}}\\.{n}'\nreplication_factor = 2\n");
    let site = Site::new(&cluster(&NINE, &[("t.99", &[&[1, 4, 7]])]), (0..100).map(rule).join(""));
    assert_eq!(site.findings("policy_breach").len(), 1);
}

#[test]
fn a_pattern_that_was_taken_for_a_prefix_is_refused() {
    let site = |policy| Site::new(&cluster(&NINE, &[("pay.eu", &[&[1, 4, 7]])]), policy);
    let saying = ["'pay' matches no topic's whole name, only the start of pay.eu"];
    site("topics = [{match = 'pay'}]").run("plan").ends(1, &saying);
    site("version = 1").run("plan --exclude-topics pay").ends(1, &saying);
    site("topics = [{match = 'pay$'}]")
        .run("plan --exclude-topics other")
        .ends(0, &["'other' matches no topic"]);
}

#[test]
fn a_rule_with_no_effect_is_a_warning() {
    let policy = "topics = [{match = 't.*'}, {match = 't1'}, {match = 'T1'}]";
    let site = Site::new(&cluster(&NINE, &[("t1", &[&[1, 2, 3]])]), policy);
    let planned = site.run("plan --format reassignment");
    planned
        .ends(0, &["'t1' (line 1) has no effect: an earlier", "'T1' (line 1) has no effect: it"]);
    let many = format!("topics = [{}]", (0..40).map(|n| format!("{{match = 'x{n}'}}")).join(","));
    let site = Site::new(&cluster(&NINE, &[("t1", &[&[1, 2, 3]])]), &many);
    site.run("plan --format reassignment")
        .ends(0, &["'x4' (line 1) has no effect", "35 more rules had no effect"]);
}

#[test]
fn a_file_saved_on_windows_gives_the_same_plan() {
    let cluster = careless(&NINE, 40, &[3], 1);
    let text = format!("\u{feff}{}", TENANT.replace('\n', "\r\n"));
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    let lists =
        [TENANT.as_bytes(), text.as_bytes(), &utf16].map(|f| Site::new(&cluster, f).apply(""));
    assert!(lists.iter().all_equal());
}

#[test]
fn a_pool_whose_disks_are_too_small_is_given_as_the_cause() {
    let mut cluster = cluster(&["a", "a"], &[("t", &[&[1], &[2]])]);
    cluster["partitions"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|p| p["size_bytes"] = 600.into());
    let site = Site::new(&cluster, "[pools]\np = [1]\n[[topics]]\nmatch = 't'\npool = 'p'\n");
    site.run("plan --capacity 1000").ends(1, &["under 85% and every topic in its pool"]);
}
