//! `rackplan restart-order`.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{can_stop::ask, support::*};

fn groups(report: &Value) -> Vec<Vec<u32>> {
    serde_json::from_value(report["groups"].clone()).unwrap()
}

/// Six brokers, of which each shares a partition with every broker of another rack.
fn three_racks() -> Vec<[u32; 3]> {
    itertools::iproduct!([1, 4], [2, 5], [3, 6]).map(Into::into).collect()
}

fn on_three_racks(lists: &[[u32; 3]]) -> Value {
    healthy(&["a", "b", "c"].repeat(2), &lists.iter().map(|list| &list[..]).collect_vec())
}

#[test]
fn a_sound_cluster_restarts_by_rack_with_the_active_controller_last() {
    let mut cluster = on_three_racks(&three_racks());
    (cluster["quorum_voters"], cluster["active_controller"]) = (json!([1, 2, 3]), json!(2));
    let desk = Desk::new(&cluster);
    assert_eq!(desk.summary("restart-order cluster.json --format groups"), "1,4\n3,6\n5,2\n");
    assert_says(&desk.text("restart-order cluster.json"), &["in 3 groups. No order has fewer."]);
    let singly = desk.json("restart-order cluster.json --max-at-once 1");
    assert_eq!((groups(&singly).concat(), &singly["bound"]), (vec![1, 3, 4, 5, 6, 2], &json!(6)));
    assert_eq!(singly["forcing"]["count"], 0);
}

#[test]
fn the_saved_quorum_status_names_the_active_controller() {
    let mut cluster = on_three_racks(&three_racks());
    cluster["quorum_voters"] = Value::Null;
    let desk = Desk::new(&cluster);
    desk.write("quorum.txt", "LeaderId:   1\nLeaderEpoch:  4\nCurrentVoters:  [1,2,3]\n");
    desk.write("saved.json", desk.summary("snapshot cluster.json quorum.txt"));
    assert_eq!(groups(&desk.json("restart-order saved.json"))[2], [4, 1]);
}

#[test]
fn the_partitions_that_force_more_groups_are_named_with_the_plan_that_mends_them() {
    let mut lists = three_racks();
    lists.push([1, 4, 2]);
    let desk = Desk::new(&on_three_racks(&lists));
    let report = desk.json("restart-order cluster.json");
    assert_eq!((groups(&report).len(), &report["bound"]), (4, &json!(4)));
    assert_eq!(report["forcing"]["examples"], json!(["orders-8"]));
    let text = desk.summary("restart-order cluster.json");
    let plan = desk.json(text.rsplit_once("rackplan ").unwrap().1);
    assert_eq!(plan["changes"]["partitions"], 1);
    lists[8] = serde_json::from_value(plan["changes"]["listed"][0]["after"].clone()).unwrap();
    assert_eq!(
        groups(&Desk::new(&on_three_racks(&lists)).json("restart-order cluster.json")).len(),
        3
    );

    let two_racks = Desk::new(&healthy(&["a", "a", "b"], &[&[1, 2, 3]]));
    let text = two_racks.text("restart-order cluster.json");
    assert!(text.contains("without another rack") && !text.contains("rackplan plan"), "{text}");
}

#[test]
fn groups_shrink_until_the_survivors_can_carry_the_load() {
    // Without rack a, broker 2 would lead both partitions.
    let cluster = on_three_racks(&[[1, 2, 3], [4, 2, 6]]);
    let desk = Desk::new(&with(cluster, "partitions", "write_bytes_per_sec", 10_000_000));
    let flags = "--fan-out 5 --bandwidth 100MB/s";
    let report = desk.json(&format!("restart-order cluster.json {flags}"));
    assert_eq!((&report["split_for_load"], &report["bound"]), (&json!(true), &json!(3)));
    for group in groups(&report) {
        assert_eq!(
            ask(&desk, &format!("{flags} --broker {}", group.iter().join(",")))["safe"],
            true
        );
    }
}

#[test]
fn a_down_broker_is_left_out_and_what_waits_for_it_is_named() {
    let mut cluster = on_three_racks(&three_racks());
    cluster["brokers"][5]["state"] = json!("fenced");
    let report = Desk::new(&cluster).json("restart-order cluster.json");
    assert_eq!(groups(&report), [vec![1, 4], vec![2, 5], vec![3]]);
    assert_eq!(report["not_ready"]["count"], 4);
    assert_says(&report["warnings"].to_string(), &["what is down: broker 6"]);
}

#[test]
fn small_clusters_get_as_few_groups_as_brute_force_finds() {
    let mut above_three = 0;
    for seed in 0..150 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (brokers, min_isr) = (random.usize(3..=9), random.usize(1..=2));
        let max_at_once = random.usize(2..=12);
        let racks = (0..brokers).map(|_| ["a", "b", "c"][random.usize(..3)]).collect_vec();
        let mut some = |max: usize| {
            let mut ids = (1..=brokers as u32).collect_vec();
            random.shuffle(&mut ids);
            ids[..random.usize(1..=max.min(brokers))].to_vec()
        };
        let (lists, voters) = ((0..2 + seed % 14).map(|_| some(4)).collect_vec(), some(5));
        let mut cluster = healthy(&racks, &lists.iter().map(Vec::as_slice).collect_vec());
        (cluster["topics"][0]["min_isr"], cluster["quorum_voters"]) =
            (json!(min_isr), json!(voters));

        let can_stop = |set: usize| {
            let keeps = |all: &[u32], min: usize| {
                let left = all.iter().filter(|&id| set >> (id - 1) & 1 == 0).count();
                left >= if all.len() > min { min } else { 1.min(all.len() - 1) }
            };
            set.count_ones() as usize <= max_at_once
                && keeps(&voters, voters.len() / 2 + 1)
                && lists.iter().all(|list| keeps(list, min_isr))
        };
        let allowed = (1..1 << brokers).filter(|&set| can_stop(set)).collect_vec();
        let mut fewest = vec![0];
        for all in 1..1 << brokers {
            let parts = allowed.iter().filter(|&part| part & !all == 0);
            fewest.push(parts.map(|part| 1 + fewest[all & !part]).min().unwrap());
        }
        let fewest = *fewest.last().unwrap();
        above_three += usize::from(fewest > 3);

        let desk = Desk::new(&cluster);
        let report = desk.json(&format!("restart-order cluster.json --max-at-once {max_at_once}"));
        let groups = groups(&report);
        assert_eq!((groups.len(), &report["bound"]), (fewest, &json!(fewest)), "seed {seed}");
        assert!(groups.concat().into_iter().sorted().eq(1..=brokers as u32), "seed {seed}");
        for group in groups {
            assert!(can_stop(group.iter().map(|id| 1 << (id - 1)).sum()), "seed {seed}");
            assert_eq!(ask(&desk, &format!("--broker {}", group.iter().join(",")))["safe"], true);
        }
    }
    assert!(above_three > 20, "{above_three}");
}
