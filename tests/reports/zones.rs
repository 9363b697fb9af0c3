//! What producers and consumers send across zones, and what a plan does about it.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{Desk, assert_says, cluster, with, with_room};

const ROUND: [&[u32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];

/// 90 MB/s written and twice that read, at RF 3 on three zones.
fn three_zones() -> Value {
    let cluster = with(
        with_room(cluster(&["a", "b", "c"], &ROUND)),
        "partitions",
        "write_bytes_per_sec",
        30_000_000,
    );
    with(cluster, "partitions", "read_bytes_per_sec", 60_000_000)
}

/// Replication, producers, consumers and the saving, in MB/s that would cost as much.
fn bill(desk: &Desk, flags: &str) -> [f64; 4] {
    let report = desk.json(&format!("check cluster.json --cross-rack-price 0.02 {flags}"));
    let clients = &report["monthly_client_cost"];
    [
        &report["monthly_cost"],
        &clients["producers"],
        &clients["consumers"],
        &clients["follower_fetch_saving"],
    ]
    .map(|cost| (cost.as_f64().unwrap() / 51.84).round())
}

#[test]
fn the_bill_has_a_line_for_each_kind_of_traffic() {
    let desk = Desk::new(&three_zones());
    assert_eq!(bill(&desk, ""), [180.0, 60.0, 120.0, 120.0]);
    assert_eq!(bill(&desk, "--follower-fetch"), [180.0, 60.0, 0.0, 0.0]);
    assert_says(
        &desk.text("check cluster.json --cross-rack-price 0.02"),
        &[
            "Producers 3,110",
            "a month, if they are spread evenly over the racks",
            "Follower fetching would save 6,22",
        ],
    );

    // One leader in zone a, and a topic that is at half its peak on average.
    let mut known = three_zones();
    known["partitions"].as_array_mut().unwrap().truncate(1);
    let day: Value = (0..24).map(|hour| hour % 2).collect();
    known["topics"][0]["clients"] =
        json!({"consumer_racks": {"a": 0.5, "b": 0.5}, "writes_by_hour": day});
    desk.write("cluster.json", &known);
    assert_eq!(bill(&desk, ""), [30.0, 10.0, 15.0, 15.0]);
    desk.write(
        "policy.toml",
        "[[topics]]\nmatch = 'orders'\nproducer_racks = ['b']\nconsumer_racks = ['a']",
    );
    assert_eq!(bill(&desk, "--policy policy.toml"), [30.0, 15.0, 0.0, 0.0]);
    assert!(
        !desk
            .text("check cluster.json --cross-rack-price 0.02 --policy policy.toml")
            .contains("spread evenly")
    );
    desk.write("policy.toml", "[[topics]]\nmatch = 'orders'\nproducer_racks = ['d']");
    assert_says(
        &desk.run("check cluster.json --policy policy.toml").exits(1).stderr,
        &["`producer_racks` names \"d\""],
    );
}

#[test]
fn links_are_the_least_that_any_even_choice_of_leaders_gives() {
    let racks = ["a", "b", "c"];
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        // For each topic of one partition: its writes, and the zones of its producers and consumers.
        let topics = (0..6)
            .map(|_| (random.u64(1..50) * 1000, random.usize(..3), random.usize(..3)))
            .collect_vec();
        let mut cluster = cluster(&racks, &[]);
        cluster["topics"] = (topics.iter().enumerate())
            .map(|(at, &(_, from, to))| {
                json!({"topic": format!("t{at}"), "clients": {"producer_racks": {racks[from]: 1}, "consumer_racks": {racks[to]: 1}}})
            })
            .collect();
        cluster["partitions"] = (topics.iter().enumerate())
            .map(|(at, &(writes, ..))| {
                json!({"topic": format!("t{at}"), "partition": 0, "replicas": ROUND[at % 3],
                       "write_bytes_per_sec": writes, "read_bytes_per_sec": 3 * writes})
            })
            .collect();
        let crossing = |leaders: Vec<usize>| -> u64 {
            let each = topics.iter().zip(leaders);
            each.map(|(&(writes, from, to), at)| {
                writes * (2 + u64::from(from != at) + 3 * u64::from(to != at))
            })
            .sum()
        };
        let least = [0, 0, 1, 1, 2, 2].into_iter().permutations(6).map(crossing).min().unwrap();

        let report = Desk::new(&cluster).json("plan cluster.json --goals racks,leaders,links");
        let links = report["goals"]
            .as_array()
            .unwrap()
            .iter()
            .find(|goal| goal["name"] == "links")
            .unwrap();
        assert_eq!([&links["value"], &links["bound"]], [least; 2], "seed {seed}");
        let after = &report["after"]["links"];
        let parts = [&after["crossing_bytes_per_sec"], &after["clients"]["located_bytes_per_sec"]];
        assert_eq!(parts.map(|part| part.as_u64().unwrap()).iter().sum::<u64>(), least);
        assert_eq!(report["changes"]["copies"], 0);
    }
}

#[test]
fn a_zone_of_one_rack_is_lost_once() {
    let desk = Desk::new(&with_room(cluster(&["a-1", "b-1", "c-1"], &ROUND)));
    let [plain, zoned] =
        ["", "--zone-pattern ^(.)"].map(|flag| desk.json(&format!("check cluster.json {flag}")));
    assert_eq!(plain["now"]["failover"], zoned["now"]["failover"]);
}
