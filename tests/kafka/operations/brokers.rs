//! Brokers join, leave, restart and die. Each scenario starts where the last one ended.

use itertools::Itertools;

use super::{
    CRAWL, apply, assert_applied, await_nothing_of_ours, await_throttles, events, plan, start,
};
use crate::harness::{ANY_DISK, Kafka, Leashed, Port, Run, rackplan, wait_until};

pub fn add_a_broker(kafka: &mut Kafka) {
    // Planned before the broker is there, which the run must notice.
    plan(kafka, "grow", &["--add-broker", "4=b", "--batch-size", "2"]);
    let early = apply(kafka, "grow").finish();
    kafka.add_broker("b");
    assert!(
        early.code == Some(1) && early.stderr.contains("Broker 4 is down or has not joined"),
        "{early}"
    );

    let before = kafka.assignment();
    let dry_run = apply(kafka, "grow").arg("--dry-run").success();
    assert!(
        dry_run.contains("Would reassign orders-") && dry_run.contains("throttled.rate="),
        "{dry_run}"
    );
    assert_eq!((kafka.assignment(), kafka.throttle_settings()), (before, [].into()));
    assert_eq!(kafka.status("grow")["state"], "not_started");

    apply(kafka, "grow").arg("--stop-after-batch").success();
    kafka.await_lists_of("grow/batches/0001.json");
    let paused = kafka.status("grow");
    assert!(paused["state"] == "moving" && paused["batches_done"] == 1, "{paused}");
    await_throttles(kafka, &[].into());

    let output = apply(kafka, "grow")
        .args(["--max-partitions=1", "--throttle=auto", "--format=json"])
        .success();
    let moving =
        events(&output, "progress").into_iter().map(|event| event["partitions_moving"].as_u64());
    assert_eq!(moving.max(), Some(Some(1)), "{output}");
    assert_eq!(events(&output, "ended")[0]["result"], "done");
    assert_applied(kafka, "grow");
    let leaders =
        kafka.await_preferred_leaders().into_values().counts_by(|partition| partition.replicas[0]);
    assert_eq!(leaders, [(1, 2), (2, 2), (3, 2), (4, 2)].into());
    await_throttles(kafka, &[].into());
}

pub fn drain_a_broker(kafka: &mut Kafka) {
    let is_safe = || kafka.status("drain")["drains"][0]["safe_to_stop"] == true;
    plan(kafka, "drain", &["--remove-broker", "2"]);
    assert!(!is_safe());
    let printed = kafka.script("drain").arg("--accept-risk").success();
    assert!(printed.starts_with("Done: "), "{printed}");
    assert_applied(kafka, "drain");
    wait_until("broker 2 is safe to stop", is_safe);
    let logs = kafka.tool("kafka-log-dirs").args(["--describe", "--broker-list", "2"]).success();
    assert!(logs.contains(r#""partitions":[]"#), "{logs}");
}

/// One run sees both through. Broker 1 is the controller, and the only bootstrap server too.
pub fn restart_the_receiver_and_the_controller(kafka: &mut Kafka) {
    plan(kafka, "swap", &["--replace-broker", "4=2"]);
    let mut run = start(apply(kafka, "swap").args(["--throttle", "300kB/s"]));
    // No copy can end while its receiver is down, so both restarts come in mid-move.
    kafka.kill(2);
    kafka.restart_controller();
    wait_until("the run waits for broker 2", || {
        assert!(run.try_finish().is_none(), "{}", run.printed());
        events(&run.printed().stdout, "waiting")
            .iter()
            .any(|event| event["kind"] == "broker_down" && event.to_string().contains("Broker 2"))
    });
    assert!(kafka.partitions().values().any(|partition| partition.replicas.len() == 4));
    kafka.restart(2);
    run.finish().success();
    assert_applied(kafka, "swap");
    await_throttles(kafka, &[].into());
}

pub fn replace_a_dead_broker(kafka: &mut Kafka) {
    kafka.kill(2);
    kafka.await_partitions("broker 2 is out of every ISR", |all| {
        all.values().all(|p| !p.isr.contains(&2))
    });
    let before = kafka.assignment();
    plan(kafka, "replace", &["--replace-broker", "2=4"]);
    apply(kafka, "replace").arg("--accept-risk").success();
    assert_applied(kafka, "replace");
    assert!(kafka.partitions().values().all(|partition| partition.isr == [1, 3, 4]));
    assert_eq!(kafka.status("replace")["drains"][0]["safe_to_stop"], false);
    let back = Leashed::spawn(apply(kafka, "replace").arg("--rollback").args(ANY_DISK));
    wait_until("the rollback waits", || back.printed().stderr.contains("broker 2 comes back"));
    kafka.restart(2);
    back.finish().success();
    assert_eq!(kafka.assignment(), before);
    await_throttles(kafka, &[].into());
}

/// Broker 2 is the first bootstrap server, and Prometheus is down too.
pub fn repair_beside_a_hung_broker(kafka: &mut Kafka) {
    kafka.create_topic("sick", &[&[2, 1], &[1, 2]], &[]);
    let records = kafka.fill("sick", 100);
    let servers = [2, 1].map(|id| kafka.address(id, "PLAINTEXT")).join(",");
    let (prometheus, hung) = (Port::reserve(), kafka.hang(2));
    let command = |words: &str| {
        let mut command = rackplan();
        command
            .current_dir(kafka.dir())
            .args(words.split(' '))
            .args(["--bootstrap-server", &servers]);
        command.args(ANY_DISK);
        command
    };
    // Kafka still lists it as running when the reading begins.
    let url = format!("http://127.0.0.1:{}", prometheus.number);
    let planned =
        command(&format!("plan --repair --topics sick --prometheus {url} --out sick")).finish();
    for said in ["copies 2 replicas", "planned without Prometheus"] {
        assert!(planned.stdout.contains(said), "{planned}");
    }
    command("apply --plan sick --accept-risk").success();
    let all = kafka.partitions();
    assert!(
        ["sick-0", "sick-1"]
            .iter()
            .all(|&name| all[name].isr.len() == 2 && !all[name].replicas.contains(&2))
    );
    drop(hung);
    kafka.restart(2);
    kafka.assert_holds(&records);
    await_throttles(kafka, &[].into());
}

/// Kafka's command-line tool refuses these lists, and its API takes them.
pub fn move_leaders_and_abort_beside_a_dead_broker(kafka: &mut Kafka) {
    kafka.create_topic("led", &[&[1, 4, 3][..]; 2], &[]);
    let records = kafka.fill("led", 3000);
    let before = kafka.assignment();
    plan(kafka, "shift", &["--topics", "led", "--replace-broker", "1=2"]);
    drop(start(apply(kafka, "shift").args(CRAWL)));
    kafka.kill(4);
    let aborted = apply(kafka, "shift").arg("--abort").finish();
    assert!(aborted.stderr.contains("Broker 4 went down with rackplan's throttle"), "{aborted}");
    assert!(!aborted.stderr.contains("may still be running"), "{aborted}");
    assert_eq!(kafka.assignment(), before, "order included");

    plan(kafka, "demote", &["--topics", "led", "--demote-broker", "1"]);
    apply(kafka, "demote").arg("--accept-risk").success();
    kafka.await_partitions("broker 3 leads", |all| {
        ["led-0", "led-1"].iter().all(|&name| all[name].leader == Some(3))
    });
    kafka.restart(4);
    kafka.rackplan("apply").arg("--clear-throttles").success();
    await_nothing_of_ours(kafka, &[].into());
    kafka.assert_holds(&records);
}
