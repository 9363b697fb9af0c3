use serde_json::{Value, json};

use super::{cluster, plan};

/// Broker 1 leads both partitions, so a plain plan would reorder one.
fn skewed() -> Value {
    cluster(&["a", "b", "b"], &[("t", &[&[1, 2], &[1, 2]])])
}

#[test]
fn missing_racks_are_refused_unless_given_or_ignored() {
    let mut partly = skewed();
    partly["brokers"][2]["rack"] = Value::Null;
    plan(&partly, "").ends(1, &["these do not: 3", "--racks", "--ignore-racks"]);
    plan(&partly, "--racks 3=b").ends(0, &[]);
    plan(&partly, "--ignore-racks").ends(0, &[]);
    let bare = json!({"version": 1, "partitions": partly["partitions"]});
    plan(&bare, "").ends(1, &["1, 2", "--racks", "--ignore-racks"]);
}

#[test]
fn partitions_on_an_unusable_broker_stay_put_until_it_is_removed() {
    for state in ["down", "fenced", "cordoned"] {
        let mut cluster = skewed();
        cluster["brokers"][1]["state"] = json!(state);
        assert!(plan(&cluster, "").ends(0, &[state, "--remove-broker 2"]).changes().is_empty());
        assert_eq!(plan(&cluster, "--remove-broker 2").ends(0, &[]).changes().len(), 2);
    }
}

/// Broker 3 is down, and the first running replica leads.
fn one_down(lists: &[&[u32]]) -> Value {
    let mut cluster = cluster(&["a", "b", "c", "a", "b"], &[("t", lists)]);
    cluster["brokers"][2]["state"] = json!("down");
    for (partition, list) in cluster["partitions"].as_array_mut().unwrap().iter_mut().zip(lists) {
        let running: Vec<_> = list.iter().filter(|&&id| id != 3).collect();
        (partition["leader"], partition["isr"]) = (json!(running[0]), json!(running));
    }
    cluster
}

#[test]
fn with_a_broker_down_a_demotion_moves_every_leader_that_has_a_running_follower() {
    let mut cluster = one_down(&[&[1, 3, 5], &[3, 1, 2], &[3, 2, 1], &[1, 2, 3]]);
    let moved = ["t-0 [5,3,1]", "t-1 [2,3,1]", "t-3 [2,3,1]"];
    assert_eq!(plan(&cluster, "--demote-broker 1").ends(0, &[]).changes(), moved);
    for partition in cluster["partitions"].as_array_mut().unwrap() {
        (partition["leader"], partition["isr"]) = (Value::Null, Value::Null);
        partition.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    }
    assert_eq!(plan(&cluster, "--demote-broker 1").ends(0, &[]).changes(), moved);

    let alone = one_down(&[&[1, 3], &[3, 1]]);
    assert!(plan(&alone, "--demote-broker 1").ends(4, &["t-0", "t-1"]).changes().is_empty());
}

#[test]
fn a_broker_that_is_down_keeps_its_leaders_and_stays_in_no_list_that_changes_brokers() {
    let cluster = one_down(&[&[1, 2, 3], &[1, 2, 3], &[3, 1, 2]]);
    let changes = plan(&cluster, "").ends(0, &["only their order may change"]).changes();
    assert!(changes == ["t-0 [2,1,3]"] || changes == ["t-1 [2,1,3]"], "{changes:?}");
    for flags in ["--remove-broker 1", "--replace-broker 1=4", "--replication-factor 4"] {
        assert!(plan(&cluster, flags).ends(4, &["may never end"]).changes().is_empty());
    }
}

#[test]
fn special_topics_stay_put_and_make_a_drain_incomplete() {
    for (mark, saying) in [("constrained", "observers"), ("deleting", "being deleted")] {
        let mut cluster = skewed();
        cluster["topics"] = json!([{"topic": "t", mark: true}]);
        assert!(plan(&cluster, "").ends(0, &[saying]).changes().is_empty());
        plan(&cluster, "--remove-broker 2").ends(4, &[saying, "t-0"]);
    }
    plan(&skewed(), "--remove-broker 2 --exclude-topics t").ends(4, &["--exclude-topics", "t-1"]);
}

#[test]
fn a_moving_partition_counts_at_its_target() {
    let mut cluster = skewed();
    let moving = json!({"topic": "t", "partition": 0, "replicas": [3, 1, 2], "adding_replicas": [3], "removing_replicas": [2]});
    cluster["partitions"][0] = moving;
    assert!(plan(&cluster, "").ends(0, &["being reassigned"]).changes().is_empty());
}

#[test]
fn a_drain_is_incomplete_while_a_move_off_the_broker_is_under_way() {
    let mut cluster = skewed();
    let moving = json!({"topic": "t", "partition": 0, "replicas": [1, 3, 2], "adding_replicas": [3], "removing_replicas": [2]});
    cluster["partitions"][0] = moving;
    assert_eq!(
        plan(&cluster, "--remove-broker 2").ends(4, &["t-0", "being reassigned"]).changes().len(),
        1
    );
}

#[test]
fn what_cannot_be_copied_or_placed_is_left_out_and_the_rest_is_planned() {
    let dead =
        cluster(&["a", "b"], &[("lost", &[&[9]]), ("wide", &[&[1, 2, 9]]), ("fine", &[&[1, 9]])]);
    let planned = plan(&dead, "--remove-broker 9");
    assert_eq!(
        planned.ends(4, &["lost-0", "No live copy", "wide-0", "Too few brokers"]).changes(),
        ["fine-0 [2,1]"]
    );
}

#[test]
fn a_lagging_replica_is_the_one_given_up() {
    let mut cluster = cluster(&["a", "a", "b"], &[("t", &[&[1, 2, 3]])]);
    cluster["partitions"][0]["isr"] = json!([1, 2]);
    assert_eq!(plan(&cluster, "--replication-factor 2").changes(), ["t-0 [1,2]"]);
}

#[test]
fn a_lagging_replica_is_never_kept_at_the_cost_of_one_in_sync_nor_made_leader() {
    let mut cluster = cluster(&["a", "a", "b", "c"], &[("t", &[&[1, 3, 2]])]);
    cluster["partitions"][0]["isr"] = json!([1, 2]);
    assert_eq!(plan(&cluster, "--demote-broker 1").changes(), ["t-0 [2,3,1]"]);
    assert_eq!(plan(&cluster, "--replication-factor 2 --rebalance").changes(), ["t-0 [1,2]"]);
    assert!(plan(&cluster, "").ends(0, &["out of sync", "t-0"]).changes().is_empty());
    for flags in
        ["--remove-broker 1", "--remove-broker 1 --replication-factor 2", "--replace-broker 1=4"]
    {
        assert!(plan(&cluster, flags).ends(4, &["t-0", "caught up"]).changes().is_empty());
    }
    assert_eq!(plan(&cluster, "--remove-broker 3").ends(0, &[]).changes(), ["t-0 [1,4,2]"]);
}

#[test]
fn a_targeted_plan_warns_of_moves_that_it_does_not_touch() {
    let mut cluster = skewed();
    cluster["partitions"][0] = json!({"topic": "t", "partition": 0, "replicas": [2, 3], "adding_replicas": [2], "removing_replicas": [3]});
    plan(&cluster, "--demote-broker 1").ends(0, &["being reassigned", "t-0"]);
}

#[test]
fn a_demoted_broker_that_leads_without_being_preferred_needs_an_election() {
    let mut cluster = skewed();
    cluster["partitions"][0]["leader"] = json!(2);
    let planned = super::run(&cluster, "--demote-broker 2 --exit-code", "text");
    assert!(planned.ends(3, &[]).stdout.contains("needs a leader election for 1 partition"));
}

#[test]
fn log_directories_can_bar_a_broker_or_show_what_a_drain_misses() {
    let mut cluster = skewed();
    cluster["brokers"][2]["log_dirs"] = json!([{"path": "/d", "failed": true}]);
    assert!(
        !plan(&cluster, "").ends(0, &["failed log directory"]).changes().concat().contains('3')
    );
    let mut cluster = skewed();
    cluster["brokers"][1]["log_dirs"] = json!([{"path": "/d", "logs": 3, "strays": ["hidden-0"]}]);
    plan(&cluster, "--remove-broker 2").ends(4, &["hidden-0"]);
}
