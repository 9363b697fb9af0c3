use serde_json::{Value, json};

use super::{cluster, goals, plan};

fn six_brokers() -> Value {
    cluster(
        &["a", "b", "c", "a", "b", "c"],
        &[("t", &[&[1, 2, 3], &[1, 2, 3], &[4, 5, 3], &[4, 5, 6]])],
    )
}

/// Partitions placed with no regard for racks, favouring low broker ids.
pub fn careless(racks: &[&str], partitions: usize, factors: &[usize], seed: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut cluster = cluster(racks, &[]);
    let entry = |index: usize| {
        let mut list = Vec::new();
        while list.len() < factors[index / 20 % factors.len()] {
            let broker = 1 + (random.f64().powf(1.3) * racks.len() as f64) as u32;
            list.extend((!list.contains(&broker)).then_some(broker));
        }
        json!({"topic": format!("t{}", index / 20), "partition": index % 20, "replicas": list})
    };
    cluster["partitions"] = (0..partitions).map(entry).collect();
    cluster
}

#[test]
fn a_drain_changes_only_what_it_must_and_keeps_racks() {
    assert_eq!(
        plan(&six_brokers(), "--remove-broker 6").ends(0, &["1 topic"]).changes(),
        ["t-3 [5,4,3]"]
    );
}

#[test]
fn a_replacement_keeps_each_place() {
    let planned = plan(&six_brokers(), "--add-broker 7=a --replace-broker 1=7");
    assert_eq!(planned.ends(0, &[]).changes(), ["t-0 [7,2,3]", "t-1 [7,2,3]"]);
}

#[test]
fn a_replacement_that_is_already_in_the_list_becomes_a_drain() {
    let crowded = cluster(&["a", "a", "a"], &[("t", &[&[1, 2]])]);
    assert_eq!(plan(&crowded, "--replace-broker 2=1").ends(0, &[]).changes(), ["t-0 [1,3]"]);
}

#[test]
fn a_demotion_copies_nothing_and_names_what_it_cannot_do() {
    let lone = cluster(&["a", "b"], &[("t", &[&[1, 2], &[1], &[2, 1]])]);
    assert_eq!(
        plan(&lone, "--demote-rack a").ends(4, &["t-1", "--rebalance"]).changes(),
        ["t-0 [2,1]"]
    );
}

#[test]
fn a_drain_onto_demoted_brokers_alone_is_planned_and_says_that_they_lead() {
    let lone = cluster(&["a"; 3], &[("t", &[&[1], &[1], &[3]])]);
    let planned = plan(&lone, "--remove-broker 1 --demote-broker 2 --only-to 2");
    assert_eq!(planned.ends(4, &["demoted"]).changes(), ["t-0 [2]", "t-1 [2]"]);
}

#[test]
fn the_replication_factor_changes_only_for_selected_topics() {
    let two = cluster(&["a", "b", "c"], &[("keep", &[&[1, 2]]), ("keep-not", &[&[2, 3]])]);
    assert_eq!(plan(&two, "--replication-factor 3 --topics keep").changes(), ["keep-0 [1,2,3]"]);
    plan(&two, "--replication-factor 1").ends(0, &["min.insync.replicas is unknown"]);
    plan(&two, "--topics kee").ends(0, &["nothing to plan"]);
}

#[test]
fn impossible_requests_name_the_cause_and_a_way_out() {
    let mut guarded = six_brokers();
    guarded["topics"] = json!([{"topic": "t", "min_isr": 2}]);
    for (flags, saying) in [
        ("--replication-factor 1", &["min.insync.replicas", "t (2)", "--exclude-topics"][..]),
        ("--replication-factor 7", &["only 6", "--add-broker"]),
        ("--remove-broker 9", &["broker 9", "nowhere"]),
        ("--remove-broker 1,2,3,4,5,6", &["no live broker"]),
        ("--add-broker 1=a", &["already in the cluster"]),
        ("--demote-rack d", &["no broker is in that rack"]),
        ("--replace-broker 1=4 --exclude-broker 4", &["cannot replace", "--exclude-broker"]),
        ("--replace-broker 1=4 --remove-broker 1", &["named twice"]),
        ("--remove-broker 3 --max-moves 2", &["3 new replicas", "--max-moves"]),
        ("--replace-broker 3=6 --max-moves 2", &["3 new replicas"]),
        ("--max-bytes 1GB", &["needs partition sizes"]),
        ("--zone-pattern (az.)-", &["finds no zone"]),
        ("--goals racks,racks", &["twice"]),
    ] {
        plan(&guarded, flags).ends(1, saying);
    }
}

#[test]
fn zones_come_before_racks() {
    let zoned = cluster(&["az1-r1", "az1-r2", "az2-r1"], &[("t", &[&[1, 2]])]);
    assert!(plan(&zoned, "").changes().is_empty());
    assert_eq!(plan(&zoned, "--zone-pattern (az.)-").changes(), ["t-0 [1,3]"]);
}

#[test]
fn the_order_of_the_input_never_changes_the_bytes_of_the_plan() {
    for seed in 0..8 {
        let mut cluster =
            careless(&["a", "a", "a", "b", "b", "c", "c"], 30 << seed, &[3, 1, 4], seed);
        let first = plan(&cluster, "").ends(0, &[]).stdout.clone();
        for list in ["brokers", "partitions"] {
            fastrand::Rng::with_seed(seed).shuffle(cluster[list].as_array_mut().unwrap());
        }
        assert_eq!(plan(&cluster, "").stdout, first, "seed {seed}");
    }
}

#[test]
fn two_racks_are_proven_when_links_need_the_remainder_in_one_of_them() {
    let racks = [["a"; 7].as_slice(), &["b"; 6]].concat();
    let plans: Vec<_> = (0..12)
        .map(|seed| goals(&careless(&racks, 500 + 37 * seed as usize, &[3], seed), ""))
        .collect();
    let proven = |goal: &str| plans.iter().filter(|goals| goals[goal].1).count();
    assert_eq!(["racks", "leaders", "replicas", "links"].map(proven), [12; 4]);
    // One set of prices is not always enough to prove the last copy.
    assert!(proven("moves") >= 10, "{}", proven("moves"));
}

#[test]
fn leaders_are_even_when_most_partitions_have_one_replica() {
    let racks = [["a"; 8].as_slice(), &["b"; 3], &["c"; 2]].concat();
    assert_eq!(
        goals(&careless(&racks, 3900, &[1, 1, 1, 3], 1), "")["leaders"],
        (13 * 300 * 300, true)
    );
}

fn tickets(min_isr: u32) -> Value {
    let lists: &[&[u32]] = &[&[1, 2, 3], &[2, 3, 4], &[3, 4, 5], &[4, 5, 1], &[5, 1, 2]];
    let mut cluster = cluster(&["a"; 5], &[("tickets", lists)]);
    cluster["brokers"][2]["state"] = json!("down");
    cluster["topics"] = json!([{"topic": "tickets", "min_isr": min_isr}]);
    cluster
}

#[test]
fn a_dropped_broker_is_struck_out_and_nothing_is_copied() {
    assert_eq!(
        plan(&tickets(2), "--drop-broker 3")
            .ends(0, &["risk", "replication factor falls"])
            .changes(),
        ["tickets-0 [1,2]", "tickets-1 [2,4]", "tickets-2 [4,5]"]
    );
}

#[test]
fn a_drop_is_refused_below_the_min_isr_and_for_a_last_replica() {
    plan(&tickets(3), "--drop-broker 3").ends(1, &["min.insync.replicas for tickets (3)"]);
    let single = cluster(&["a", "a"], &[("t", &[&[1], &[2]])]);
    plan(&single, "--drop-broker 1").ends(1, &["no replica at all", "--remove-broker"]);
}

#[test]
fn removing_a_rack_removes_its_brokers() {
    let by_rack = plan(&six_brokers(), "--remove-rack c");
    assert_eq!(by_rack.changes().len(), 4);
    assert_eq!(by_rack.changes(), plan(&six_brokers(), "--remove-broker 3,6").changes());
    plan(&six_brokers(), "--remove-rack d").ends(1, &["--remove-rack", "a, b, c"]);
}

#[test]
fn moved_topics_end_wholly_on_their_brokers_and_others_stay() {
    let lists: &[&[u32]] = &[&[1, 2], &[2, 3], &[3, 4], &[4, 1]];
    let cluster = cluster(&["a", "b", "a", "b", "a", "b"], &[("bills", lists), ("video", lists)]);
    let changes = plan(&cluster, "--topics video --move-to 5-6").ends(0, &[]).changes();
    let on = |list| changes.iter().filter(|c| c.starts_with("video") && c.ends_with(list)).count();
    assert_eq!((changes.len(), on("[5,6]"), on("[6,5]")), (4, 2, 2));
    plan(&cluster, "--topics video --move-to 5").ends(1, &["needs 2 brokers", "add 1 broker"]);
}

#[test]
fn a_range_stands_for_each_of_its_brokers() {
    let changes = |flags| plan(&six_brokers(), flags).ends(0, &[]).changes();
    assert_eq!(
        changes("--add-broker 7-8=a --racks 1-2=b --remove-broker 1-2 --only-to 4-8"),
        changes("--add-broker 7=a,8=a --racks 1=b,2=b --remove-broker 1,2 --only-to 4,5,6,7,8")
    );
    plan(&six_brokers(), "--remove-broker 5-7").ends(1, &["broker 7"]);
    plan(&six_brokers(), "--remove-broker 6-5").ends(2, &["5-6"]);
    plan(&six_brokers(), "--remove-broker 1-2000000000").ends(2, &["at most 10000"]);
}
