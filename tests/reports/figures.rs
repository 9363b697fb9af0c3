//! Each figure in a plan's report gives the value that the optimiser has for its goal.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::*;

const TOPICS: usize = 3;
/// The first topic's pool. Racks go round the brokers, so the pool lacks the third rack.
const POOL: [usize; 4] = [1, 2, 4, 5];

/// Odd seeds have sizes and rates. Every third seed has RF 3.
fn random_cluster(seed: u64) -> Value {
    let mut random = Rng::with_seed(seed);
    let mut ids = (1..=random.usize(5..=7)).collect_vec();
    let broker =
        |id: &usize| json!({"id": id, "rack": format!("r{}", id % 3), "capacity_bytes": 100 * GB});
    let brokers: Value = ids.iter().map(broker).collect();
    let partition = |index: usize| {
        random.shuffle(&mut ids);
        let replicas = &ids[..if seed.is_multiple_of(3) { 3 } else { 2 }];
        let topic = format!("t{}", index % TOPICS);
        let mut entry = json!({"topic": topic, "partition": index / TOPICS, "replicas": replicas});
        if seed % 2 == 1 {
            entry["size_bytes"] = json!(random.u64(1..12) * GB);
            for rate in ["write_bytes_per_sec", "read_bytes_per_sec", "messages_per_sec"] {
                entry[rate] = json!(random.u64(1..20) * 1_000_000);
            }
        }
        entry
    };
    json!({"version": 1, "brokers": brokers, "partitions": (0..12).map(partition).collect::<Value>()})
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// Each partition's topic and brokers, once `changes` are made.
fn lists(cluster: &Value, changes: &[Value]) -> Vec<(String, Vec<usize>)> {
    let each = cluster["partitions"].as_array().unwrap().iter().map(|own| {
        let is_own = |c: &&Value| ["topic", "partition"].iter().all(|key| c[key] == own[key]);
        let list = changes.iter().find(is_own).map_or(&own["replicas"], |change| &change["after"]);
        (own["topic"].as_str().unwrap().into(), serde_json::from_value(list.clone()).unwrap())
    });
    each.collect()
}

/// One side of a report: `before` or `after`.
struct Side<'a> {
    audit: &'a Value,
    lists: Vec<(String, Vec<usize>)>,
    has_pool: bool,
}

impl Side<'_> {
    /// Each broker's load and fair share.
    fn loads(&self, name: &str) -> Vec<(f64, f64)> {
        let brokers = self.audit["brokers"].as_array().unwrap().iter();
        brokers.map(|b| (number(&b[name]["value"]), number(&b[name]["fair_share"]))).collect()
    }

    /// The `topics` goal and the figure for it, both from one count of each topic on each broker.
    fn topics(&self) -> (f64, f64) {
        let (mut squares, mut excess) = (0.0, 0.0);
        for (topic, lists) in self.lists.iter().cloned().into_group_map() {
            for (role, places) in [("leaders", 1), ("replicas", usize::MAX)] {
                let counts = lists.iter().flat_map(|list| list.iter().take(places)).counts();
                let is_allowed = |id| !self.has_pool || topic != "t0" || POOL.contains(&id);
                let shares = (1..).zip(self.loads(role)).filter(|&(id, _)| is_allowed(id));
                let shares: BTreeMap<_, _> = shares.map(|(id, load)| (id, load.1)).collect();
                let scale = counts.values().sum::<usize>() as f64 / shares.values().sum::<f64>();
                for (id, count) in counts {
                    // Reports round fair shares to two places.
                    let even = (shares.get(id).unwrap_or(&0.0) * scale - 0.005).ceil();
                    squares += (count * count) as f64;
                    excess += (count as f64 - even).max(0.0);
                }
            }
        }
        (squares, excess)
    }

    fn assert_matches(&self, goal: &str, value: f64, changes: Option<&Value>) {
        let audit = self.audit;
        let either =
            |first: &Value, second: &Value| first.as_f64().unwrap_or_else(|| number(second));
        let figure = match goal {
            "racks" => {
                // With RF 3 one badly spread partition has up to three pairs in a rack.
                let count = number(&audit["coverage"]["violations"]["count"]);
                let pairs = if self.lists[0].1.len() == 3 { 3.0 } else { 1.0 };
                value.clamp(count, count * pairs)
            }
            "fill" => number(&audit["above_fill_limit"]),
            "leaders" | "replicas" => self.loads(goal).iter().map(|load| load.0 * load.0).sum(),
            "disk" | "traffic" | "ingress" | "egress" | "messages" => {
                let outside = |side: f64| -> f64 {
                    let gap =
                        |&(load, fair): &(f64, f64)| (side * (load - fair) - fair * 0.2).max(0.0);
                    self.loads(goal).iter().map(gap).sum()
                };
                // Each broker's band is rounded to whole units.
                let is_near = |a: f64, b: f64| (a - b).abs() <= self.loads(goal).len() as f64;
                let (over, under) = (outside(1.0), outside(-1.0));
                assert!(is_near(number(&audit[goal]["excess"]), over.max(under)), "{goal}");
                if is_near(over + under, value) { value } else { over + under }
            }
            "links" => {
                either(&audit["links"]["crossing_bytes_per_sec"], &audit["links"]["crossing"])
            }
            "moves" => changes.map_or(0.0, |all| either(&all["bytes"], &all["copies"])),
            "elections" => changes.map_or(0.0, |all| number(&all["leader_changes"])),
            "topics" => {
                let (squares, excess) = self.topics();
                assert_eq!(number(&audit["topic_excess"]), excess);
                squares
            }
            "failover" => {
                let handovers = self.lists.iter().map(|(_, list)| (list[0], list[1])).counts();
                let largest = &audit["failover"]["largest_handover"]["leaders"];
                assert_eq!(largest, handovers.values().max().unwrap());
                // With rates the goal weighs each partition, and the figure does not.
                if !audit["traffic"].is_null() {
                    return;
                }
                handovers.values().map(|&n| (n * n) as f64).sum()
            }
            // Reports have no figure for it.
            "piles" => return,
            _ => panic!("no figure is compared with {goal}"),
        };
        assert_eq!(figure, value, "{goal}");
    }
}

fn compare_on_random_clusters(has_pool: bool) {
    let mut nonzero = Vec::new();
    for seed in 0..8 {
        println!("seed {seed}");
        let cluster = random_cluster(seed);
        let desk = Desk::new(&cluster);
        desk.write(
            "policy.toml",
            format!("pools.p = {POOL:?}\n[[topics]]\nmatch = 't0'\npool = 'p'"),
        );
        let policy = if has_pool { "--policy policy.toml" } else { "" };
        let flags = "--max-disk-fill 50% --disk-tolerance 20% --load-tolerance 20% --format json";
        let ran = desk.run(&format!("plan cluster.json {policy} {flags}"));
        let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
        let changes = &report["changes"];
        for (side, field, changes) in
            [("before", "before", None), ("after", "value", Some(changes))]
        {
            let listed = changes.map_or(&[][..], |all| all["listed"].as_array().unwrap());
            let side = Side { audit: &report[side], lists: lists(&cluster, listed), has_pool };
            for goal in report["goals"].as_array().unwrap() {
                let (name, value) = (goal["name"].as_str().unwrap(), number(&goal[field]));
                side.assert_matches(name, value, changes);
                nonzero.extend((value > 0.0 && name != "piles").then(|| name.to_owned()));
            }
        }
    }
    assert_eq!(nonzero.iter().unique().count(), 14, "some goal was 0 throughout");
}

#[test]
fn each_figure_matches_its_goal() {
    compare_on_random_clusters(false);
}

#[test]
fn each_figure_matches_its_goal_under_a_policy() {
    compare_on_random_clusters(true);
}
