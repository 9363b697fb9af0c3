//! A policy rule's `frozen`.

use serde_json::json;

use crate::support::*;

/// `pinned` is badly spread, outside its pool and at two RFs. `orders` is all led by broker 1.
fn desk(frozen: bool) -> Desk {
    let lists: [&[u32]; 6] = [&[4, 1], &[4], &[1, 2, 3], &[1, 2, 3], &[1, 2, 3], &[1, 2, 3]];
    let mut cluster = healthy(&["a", "b", "c", "a"], &lists);
    for (at, partition) in cluster["partitions"].as_array_mut().unwrap().iter_mut().enumerate() {
        let (topic, number) = if at < 2 { ("pinned", at) } else { ("orders", at - 2) };
        (partition["topic"], partition["partition"]) = (json!(topic), json!(number));
    }
    let desk = Desk::new(&cluster);
    let rule = format!("match = 'pinned'\npool = 'rest'\nfrozen = {frozen}");
    desk.write("policy.toml", format!("[pools]\nrest = [2, 3]\n[[topics]]\n{rule}"));
    desk
}

#[test]
fn its_placement_gives_no_finding() {
    let found =
        |frozen| desk(frozen).json("check cluster.json --policy policy.toml")["findings"].take();
    let (thawed, frozen) = (found(false), found(true));
    for kind in ["policy_breach", "rack_violation", "rack_loss", "mixed_replication_factor"] {
        assert!(
            kinds(&thawed).contains(&kind) && !kinds(&frozen).contains(&kind),
            "{kind}: {frozen}"
        );
    }
    assert!(kinds(&frozen).contains(&"leader_skew"));
}

#[test]
fn no_plan_changes_it_and_a_drain_says_so() {
    let desk = desk(true);
    for flags in ["", "--repair", "--leaders-only", "--replication-factor 3"] {
        let moves = desk.summary(&format!(
            "plan cluster.json --policy policy.toml --format reassignment {flags}"
        ));
        assert!(
            !moves.contains("pinned") && (moves.contains("orders") || !flags.is_empty()),
            "{moves}"
        );
    }
    let drain = desk.run("plan cluster.json --policy policy.toml --remove-broker 4").exits(4);
    assert_says(&drain.stderr, &["The policy freezes", "pinned-0, pinned-1"]);

    desk.write(
        "moves.json",
        json!({"partitions": [{"topic": "pinned", "partition": 1, "replicas": [2]}]}),
    );
    let compared = desk.json("compare cluster.json --policy policy.toml --plan moves.json");
    assert!(kinds(&compared["plans"][0]["findings"]).contains(&"policy_breach"));
    desk.run("plan cluster.json --policy policy.toml --from moves.json").exits(1);
    let placed = desk.json("place cluster.json --policy policy.toml --topic pinned --partitions 3");
    assert!([json!([2, 3]), json!([3, 2])].contains(&placed["partitions"][0]["replicas"]));
}

#[test]
fn a_loss_that_spares_it_does_not_stop_every_partition() {
    let mut cluster = healthy(&["a", "b", "c"], &[&[1, 2], &[2, 3]]);
    (cluster["partitions"][1]["topic"], cluster["partitions"][1]["partition"]) =
        (json!("pinned"), json!(0));
    let desk = Desk::new(&cluster);
    desk.write("policy.toml", "[[topics]]\nmatch = 'pinned'\nfrozen = true");
    assert_says(
        &desk.text("check cluster.json --policy policy.toml"),
        &["Losing rack a leaves 1 partition"],
    );
}

#[test]
fn it_is_named_where_it_keeps_a_disk_full() {
    let desk = Desk::new(&with(
        healthy(&["a", "a"], &[&[1], &[1]]),
        "partitions",
        "size_bytes",
        GB * 9 / 20,
    ));
    desk.write("policy.toml", "[[topics]]\nmatch = 'orders'\nfrozen = true");
    let ran = desk.run("plan cluster.json --policy policy.toml --repair").exits(4);
    assert_says(&flat(&ran.stdout), &["It holds orders, which the policy freezes"]);
}
