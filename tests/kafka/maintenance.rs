//! Placing a topic, running someone's plan and a rolling restart, where three of four brokers are voters.

use std::{fs, path::Path, process::Command};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::{Kafka, Leashed, Run, Setup, rackplan, scenarios, wait_until};

#[test]
fn everyday_questions_get_answers_that_hold() {
    let properties = vec!["min.insync.replicas=2".into(), "replica.lag.time.max.ms=10000".into()];
    let racks = vec!["a", "b", "c", "c"];
    let mut kafka =
        Kafka::start_with(Setup { racks, more_voters: 2, properties, ..Setup::default() });
    // The brokers report the disk that the tests run on, however full that is.
    let config = format!(
        "[cluster]\nbootstrap-server = '{}'\n[request]\nmax-disk-fill = '100%'",
        servers(&kafka)
    );
    fs::write(kafka.dir().join("rackplan.toml"), config).unwrap();
    scenarios!(&mut kafka;
        placed_partitions_leave_a_plan_nothing_to_do,
        a_given_plan_runs_as_written,
        the_manuals_script_rolls_the_cluster_with_no_write_refused,
        a_stop_that_the_gate_refuses_does_stop_writes,
    );
}

fn servers(kafka: &Kafka) -> String {
    (1..=3).map(|id| kafka.address(id, "PLAINTEXT")).join(",")
}

/// rackplan, which learns of the cluster from the config alone.
fn configured(kafka: &Kafka, arguments: &str) -> Command {
    let mut command = rackplan();
    command
        .current_dir(kafka.dir())
        .env("RACKPLAN_CONFIG", "rackplan.toml")
        .args(arguments.split(' '));
    command
}

fn shell(kafka: &Kafka, script: &str) -> Command {
    let (mut bash, with_tools) = (Command::new("bash"), kafka.script_with_tools(""));
    bash.args(["-eu", "-c", script]).current_dir(kafka.dir());
    bash.env("BOOTSTRAP", servers(kafka)).env("RACKPLAN_CONFIG", "rackplan.toml");
    bash.envs(with_tools.get_envs().map(|(key, value)| (key, value.unwrap())));
    bash
}

fn script_of(page: &str) -> String {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

fn placed_partitions_leave_a_plan_nothing_to_do(kafka: &Kafka) {
    let await_count = |count| {
        kafka.await_partitions("the partitions exist", |all| all.len() == count);
        kafka.await_preferred_leaders();
        configured(kafka, "plan --exit-code").success();
    };
    shell(kafka, &script_of("docs/create-a-topic.md")).success();
    await_count(12);
    // As a pattern, the second name would match the first too.
    for (topic, partitions, all) in [("a-b", 2, 14), ("a.b", 3, 17), ("a.b", 6, 20)] {
        let flags = format!("place --topic {topic} --partitions {partitions} --format json");
        let report: Value = serde_json::from_str(&configured(kafka, &flags).success()).unwrap();
        shell(kafka, report["command"].as_str().unwrap()).success();
        await_count(all);
        let made = kafka.assignment();
        let lists = (0..partitions).map(|n| made[&format!("{topic}-{n}")].iter().join(":"));
        assert_eq!(report["assignment"], lists.collect_vec().join(","));
    }
}

fn a_given_plan_runs_as_written(kafka: &Kafka) {
    kafka.create_topic("orders", &[&[1, 2, 3]], &[]);
    let records = kafka.fill("orders", 100);
    let moves = json!({"partitions": [{"topic": "orders", "partition": 0, "replicas": [4, 2, 3]}]});
    fs::write(kafka.dir().join("moves.json"), moves.to_string()).unwrap();
    configured(kafka, "plan --from moves.json --out given").success();
    let refused = configured(kafka, "apply --plan given").finish();
    assert!(refused.code == Some(1) && refused.to_string().contains("lost-coverage"), "{refused}");
    configured(kafka, "apply --plan given --accept-risk=lost-coverage,rack-loss").success();
    kafka.await_lists_of("moves.json");
    assert_eq!(configured(kafka, "can-stop --rack c").finish().code, Some(3));
    configured(kafka, "apply --plan given --rollback").success();
    kafka.await_lists_of("given/rollback.json");
    kafka.assert_holds(&records);
}

fn the_manuals_script_rolls_the_cluster_with_no_write_refused(kafka: &mut Kafka) {
    let status = kafka.quorum_status();
    let controller = status.split("LeaderId:").nth(1).unwrap().split_whitespace().next().unwrap();
    let writer = kafka.keep_writing_without_retries("clicks");
    let handing_over = "restart_brokers() { echo $1 >next; mv next asked; while [ -e asked ]; do sleep 0.1; done; }";
    let script = format!("{handing_over}\n{}", script_of("docs/restart-a-cluster.md"));
    let (mut roll, asked) = (Leashed::spawn(&shell(kafka, &script)), kafka.dir().join("asked"));
    let (mut groups, mut finished) = (Vec::new(), None);
    while finished.is_none() {
        wait_until("the script restarts a group or ends", || {
            finished = roll.try_finish();
            finished.is_some() || asked.exists()
        });
        if let Ok(group) = fs::read_to_string(&asked) {
            let group = group.trim().split(',').map(|id| id.parse().unwrap()).collect_vec();
            kafka.bounce(&group);
            groups.push(group);
            fs::remove_file(&asked).unwrap();
        }
    }
    finished.unwrap().success();
    assert_eq!(
        (groups.len(), groups.concat().into_iter().sorted().collect_vec()),
        (3, vec![1, 2, 3, 4])
    );
    assert_eq!(groups.concat()[3].to_string(), controller);
    kafka.await_brokers();
    kafka.await_partitions("all are in sync", |all| all.values().all(|own| own.isr.len() == 3));
    assert_eq!(writer.refused(), 0);
    kafka.assert_holds(&writer.stop());
}

fn a_stop_that_the_gate_refuses_does_stop_writes(kafka: &mut Kafka) {
    let writer = kafka.keep_writing_without_retries("clicks");
    let blockers = |kafka: &Kafka| {
        let answer = configured(kafka, "can-stop --broker 2 --format json").finish();
        assert_eq!(answer.code, Some(3), "{answer}");
        serde_json::from_str::<Value>(&answer.stdout).unwrap()["blockers"].to_string()
    };
    // The follower dies after the gate's first reading, which found all well.
    let gate = Leashed::spawn(&configured(kafka, "can-stop --broker 2 --wait 1s"));
    wait_until("the gate holds its answer", || gate.printed().stderr.contains("Safe so far"));
    kafka.crash(4);
    blockers(kafka);
    assert_eq!(gate.finish().code, Some(3));
    kafka.await_partitions("broker 4 has left the ISR", |all| {
        all.values().all(|own| !own.isr.contains(&4))
    });
    assert!(blockers(kafka).contains("Wait until broker 4 has caught up"));

    assert_eq!(writer.refused(), 0);
    kafka.kill(2);
    // The first producer can take minutes to find the new leaders.
    let writer = kafka.keep_writing_without_retries("clicks");
    wait_until("a write is refused", || writer.refused() > 0);
}
