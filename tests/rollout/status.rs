//! `rackplan status` on saved clusters.

use std::fs;

use serde_json::{Value, json};

use crate::{GB, Planned, text};

impl Planned {
    pub fn status(&self) -> Value {
        self.status_with(&[])
    }

    fn status_with(&self, files: &[&str]) -> Value {
        let output = self.rackplan(
            &[&["status", "--plan=plan", "--format=json", "cluster.json"], files].concat(),
        );
        assert!(output.status.success(), "{}", text(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    fn place(&mut self, partition: usize, replicas: &[u32], leader: u32) {
        let partition = &mut self.cluster["partitions"][partition];
        (partition["replicas"], partition["isr"]) = (json!(replicas), json!(replicas));
        partition["leader"] = json!(leader);
    }

    fn applied() -> Self {
        let mut planned = Self::replacement();
        planned.place(0, &[4, 1], 4);
        planned.place(1, &[2, 4], 2);
        planned
    }

    /// The status with `kafka-log-dirs` output in which broker 3 has `directory`.
    fn drain_with(&self, directory: Value) -> Value {
        let logs = |names: &[&str]| {
            let logs = names.iter().map(
                |name| json!({"partition": name, "size": GB, "offsetLag": 0, "isFuture": false}),
            );
            json!({"logDir": "/d", "error": null, "partitions": logs.collect::<Vec<_>>()})
        };
        let dirs = [
            logs(&["orders-0", "other-0"]),
            logs(&["orders-1"]),
            directory,
            logs(&["orders-0", "orders-1"]),
        ];
        let brokers: Vec<_> =
            (1..).zip(dirs).map(|(id, dir)| json!({"broker": id, "logDirs": [dir]})).collect();
        fs::write(self.path("dirs.json"), json!({"version": 1, "brokers": brokers}).to_string())
            .unwrap();
        self.status_with(&["dirs.json"])["drains"][0].clone()
    }
}

#[track_caller]
fn assert_mentions(sentences: &Value, words: &str) {
    assert!(sentences.to_string().contains(words), "{sentences}");
}

#[test]
fn a_plan_goes_from_not_started_through_moving_to_done() {
    let mut planned = Planned::replacement();
    let figures = |planned: &Planned| {
        let status = planned.status();
        json!(
            ["state", "batches_done", "partitions_moving", "bytes_left", "seconds_left"]
                .map(|key| status[key].clone())
        )
    };
    let headline = |planned: &Planned| {
        text(&planned.rackplan(&["status", "cluster.json", "--plan=plan"]).stdout)
    };
    let exit = |planned: &Planned| {
        planned.rackplan(&["status", "cluster.json", "--plan=plan", "--exit-code"]).status.code()
    };
    assert_eq!(figures(&planned), json!(["not_started", 0, 0, 2 * GB, 200]));

    // As a tool shows a move when it may not list reassignments.
    planned.place(0, &[4, 1, 3], 3);
    planned.cluster["partitions"][0]["isr"] = json!([1, 3]);
    assert_eq!(figures(&planned), json!(["moving", 0, 1, 2 * GB, 200]));

    planned.place(0, &[4, 1], 1);
    assert_eq!(figures(&planned), json!(["moving", 1, 0, GB, 100]));
    assert!(headline(&planned).starts_with("Partly done: 1 of 2 batches"));

    planned.place(1, &[2, 4], 2);
    assert_eq!(figures(&planned), json!(["moving", 2, 0, 0, 0]), "an election is left");
    assert!(
        headline(&planned).starts_with("All replicas are in place, but 1 partition is not led")
    );
    assert_eq!(exit(&planned), Some(3));

    planned.place(0, &[4, 1], 4);
    assert_eq!(figures(&planned), json!(["done", 2, 0, 0, 0]));
    assert_eq!(exit(&planned), Some(0));
}

#[test]
fn without_leaders_an_election_counts_until_its_list_is_in_place() {
    let mut planned = Planned::replacement();
    planned.cluster["partitions"][0].as_object_mut().unwrap().remove("leader");
    let status = planned.status();
    assert_eq!(status["elections_left"], 1);
    assert_mentions(&status["warnings"], "elections were NOT checked");
}

#[test]
fn a_change_to_another_topic_only_warns() {
    let mut planned = Planned::replacement();
    assert!(!planned.status()["warnings"].to_string().contains("outside the plan"));
    planned.place(2, &[2], 2);
    let status = planned.status();
    assert_eq!(status["state"], "not_started");
    assert_mentions(&status["warnings"], "outside the plan have changed");
}

#[test]
fn a_stale_plan_says_what_changed() {
    let mut planned = Planned::replacement();
    planned.place(1, &[1, 3], 1);
    planned.cluster["partitions"][0]["size_bytes"] = json!(90 * GB);
    planned.cluster["brokers"][3]["rack"] = json!("c\u{202e}");
    let output = text(&planned.rackplan(&["status", "cluster.json", "--plan=plan"]).stdout);
    let expected = [
        "Stale: ",
        "orders-1 is on [1,3] (planned [2,3] to [2,4])",
        r#"Broker 4 has rack "c\u{202e}", but the plan took it for "b""#,
        "Broker 4 would go 5.0 GB over the 85% disk fill limit in batch 1",
    ];
    assert!(expected.iter().all(|words| output.contains(words)), "{output}");
}

#[test]
fn stopping_the_drained_broker_leaves_the_plan_done() {
    let mut planned = Planned::applied();
    planned.cluster["brokers"].as_array_mut().unwrap().remove(2);
    assert_eq!(planned.status()["state"], "done");
}

#[test]
fn only_empty_log_directories_make_a_broker_safe_to_stop() {
    let mut planned = Planned::applied();
    planned.cluster["quorum_voters"] = json!([1]);
    let unseen = &planned.status()["drains"][0];
    assert_eq!(unseen["safe_to_stop"], false);
    assert_mentions(&unseen["detail"], "were not seen");

    let stray = json!({"partition": "hidden-0", "size": 0, "offsetLag": 0, "isFuture": false});
    let holding = planned.drain_with(json!({"logDir": "/d", "error": null, "partitions": [stray]}));
    assert_eq!(holding["safe_to_stop"], false);
    assert_mentions(&holding["detail"], "still hold hidden-0");

    let error = "org.apache.kafka.common.errors.KafkaStorageException";
    assert_eq!(
        planned.drain_with(json!({"logDir": "/d", "error": error, "partitions": []}))["safe_to_stop"],
        false
    );

    let empty = json!({"logDir": "/d", "error": null, "partitions": []});
    assert_eq!(planned.drain_with(empty.clone())["safe_to_stop"], true);

    planned.cluster["cluster_id"] = json!("second");
    assert_eq!(
        planned.drain_with(empty),
        Value::Null,
        "another cluster's broker 3 is not the drained one"
    );
}

#[test]
fn an_empty_broker_that_is_or_may_be_a_voter_is_not_safe_to_stop() {
    let planned = Planned::applied();
    let unknown = planned.drain_with(json!({"logDir": "/d", "error": null, "partitions": []}));
    assert_eq!(unknown["safe_to_stop"], false);
    assert_mentions(&unknown["detail"], "kafka-metadata-quorum describe --status");

    let with_voters = |voters: &str| {
        let output = format!(
            "ClusterId:              first\nLeaderId:               1\nCurrentVoters:          {voters}\n"
        );
        fs::write(planned.path("quorum.txt"), output).unwrap();
        planned.status_with(&["dirs.json", "quorum.txt"])["drains"][0].clone()
    };
    for voters in ["[3,1,2]", r#"[{"id": 1}, {"id": 2}, {"id": 3, "endpoints": ["C://k:9093"]}]"#] {
        let voter = with_voters(voters);
        assert_eq!(voter["safe_to_stop"], false);
        assert_mentions(&voter["detail"], "a voter of the controller quorum (1, 2, 3)");
    }
    assert_eq!(with_voters("[3000,3001,3002]")["safe_to_stop"], true);
}
