//! `rackplan serve` on a cluster that is being written to throughout.

#[path = "../propose/chromium.rs"]
mod chromium;
#[path = "../propose/service.rs"]
mod service;

use std::fs;

use serde_json::{Value, json};

use self::{
    chromium::Chromium,
    service::{Service, TOKEN},
};
use crate::harness::{Kafka, Leashed, Release, Run, Setup, scenarios, wait_until};

const MIN_ISR_2: [(&str, &str); 1] = [("min.insync.replicas", "2")];

#[test]
fn the_service_heals_the_newest_kafka() {
    on_a_cluster(Release::Newest, |kafka| {
        scenarios!(kafka;
            a_restart_within_the_grace_time_moves_nothing,
            a_person_approves_pauses_and_aborts_in_a_browser,
            a_broker_that_returns_ends_its_repair,
            a_dead_broker_is_repaired_although_the_service_is_killed,
            a_lost_rack_gets_only_an_alert,
        );
    });
}

/// It lists no broker that is down, so the service has to remember their racks.
#[test]
fn the_service_heals_kafka_3_9() {
    on_a_cluster(Release::V3_9, |kafka| {
        scenarios!(kafka; a_dead_broker_is_repaired_although_the_service_is_killed, a_lost_rack_gets_only_an_alert);
    });
}

fn on_a_cluster(release: Release, scenarios: impl FnOnce(&mut Kafka)) {
    // A throttled follower still makes one fetch in each quota window, so fetches must be small.
    let properties = vec!["replica.fetch.max.bytes=65536".into()];
    let mut kafka = Kafka::start_with(Setup {
        release,
        racks: vec!["a", "b", "c", "c"],
        properties,
        ..Setup::default()
    });
    kafka.create_topic("orders", &[&[1, 2, 4][..], &[2, 4, 1], &[4, 1, 2]].repeat(2), &MIN_ISR_2);
    kafka.create_topic("small", &[&[3, 1, 2]], &MIN_ISR_2);
    let mut records = kafka.fill("orders", 2000);
    let writer = kafka.keep_writing("orders", 1000);
    fs::write(kafka.dir().join("tokens"), format!("ana {TOKEN}")).unwrap();
    scenarios(&mut kafka);
    let written = writer.stop();
    assert!(!written.is_empty());
    records.extend(written);
    kafka.assert_holds(&records);
}

/// The test's disk may be any amount full.
fn serve(kafka: &Kafka, folder: &str, throttle: &str, autopilot: &str) -> Service {
    let config = format!(
        "folder = '{folder}'\n[serve]\nlisten = 0\nevery = '1s'\ntoken-file = 'tokens'\n\
         [request]\nmax-disk-fill = '100%'\nbatch-size = 1\nthrottle = '{throttle}'\n[autopilot]\n{autopilot}"
    );
    fs::write(kafka.dir().join("rackplan.toml"), config).unwrap();
    let service = Service::start(kafka.rackplan("serve").args(["--config", "rackplan.toml"]));
    service.await_status("it has read the cluster", |status| !status["read_at"].is_null());
    service
}

fn is_copying(status: &Value) -> bool {
    status["job"]["progress"]["partitions_moving"].as_u64() > Some(0)
}

/// No run is recorded, and nothing is moving or throttled.
#[track_caller]
fn await_nothing_of_ours(kafka: &Kafka) {
    wait_until("nothing of rackplan's is left", || {
        kafka.throttle_settings().is_empty()
            && kafka.rackplan("status").arg("--exit-code").finish().code == Some(0)
    });
}

fn await_in_sync(kafka: &Kafka) {
    kafka.await_partitions("all are in sync", |all| {
        all.values().all(|p| p.isr.len() == 3 && p.replicas.len() == 3)
    });
}

fn a_restart_within_the_grace_time_moves_nothing(kafka: &mut Kafka) {
    let (service, before) =
        (serve(kafka, "restart", "10MB/s", "repair = 'auto'"), kafka.assignment());
    kafka.kill(4);
    service.await_log("waiting: Broker 4 is down. That may be a restart");
    kafka.restart(4);
    await_in_sync(kafka);
    service.await_status("it is back", |status| {
        status["waits"].as_array().unwrap().iter().all(|wait| wait["kind"] != "broker_down")
    });
    assert!(kafka.assignment() == before && !service.process.printed().stdout.contains("started"));
}

fn a_person_approves_pauses_and_aborts_in_a_browser(kafka: &mut Kafka) {
    let (service, before) =
        (serve(kafka, "page", "100kB/s", "elections = 'off'"), kafka.assignment());
    let page = Chromium::open(&service.address);
    page.await_text("Proposed: rebalance");
    page.screenshot("proposal");
    assert_eq!(kafka.assignment(), before);
    page.order("#approve", &[("token", TOKEN)]);
    page.await_text("1 moving");
    page.screenshot("running");
    let second = kafka.rackplan("apply").arg("--abort").finish();
    assert!(second.code == Some(1) && second.stderr.contains("rackplan serve on"), "{second}");

    page.order("#pause", &[("reason", "A network upgrade")]);
    page.await_text("The rebalance job is waiting.");
    page.resize(375, true);
    page.screenshot("paused");
    await_nothing_of_ours(kafka);
    let paused = kafka.assignment();
    assert_ne!(paused, before, "the move under way was left to end");

    page.order("#resume", &[]);
    page.await_text("1 moving");
    page.order("#abort", &[("reason", "Too slow")]);
    page.await_text("The rebalance job was aborted. Too slow");
    await_nothing_of_ours(kafka);
    assert_eq!(kafka.assignment(), paused);
}

fn a_broker_that_returns_ends_its_repair(kafka: &mut Kafka) {
    let service = serve(kafka, "return", "20kB/s", "repair = 'auto'\nbroker-down-after = '2s'");
    let before = kafka.assignment();
    kafka.kill(4);
    service.await_status("it repairs", is_copying);
    kafka.restart(4);
    service.await_log("cancelled: Broker 4 is back");
    await_nothing_of_ours(kafka);
    await_in_sync(kafka);
    let holders = |lists: std::collections::BTreeMap<_, Vec<u32>>| {
        lists.into_values().filter(|list| list.contains(&4)).count()
    };
    assert_eq!(holders(kafka.assignment()), holders(before));
}

fn a_dead_broker_is_repaired_although_the_service_is_killed(kafka: &mut Kafka) {
    let start = |kafka: &Kafka| {
        serve(kafka, "repair", "1MB/s", "repair = 'auto'\nbroker-down-after = '3s'")
    };
    let service = start(kafka);
    kafka.kill(4);
    service.await_status("it repairs", is_copying);
    drop(service);
    assert!(!kafka.throttle_settings().is_empty());
    let service = start(kafka);
    service.await_log("finished: The repair job has finished.");
    await_in_sync(kafka);
    assert!(kafka.assignment().values().all(|list| !list.contains(&4)));
    await_nothing_of_ours(kafka);
    let history = service.api("history", None).json();
    let kinds = history["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["message"].as_str().unwrap().contains("repair job"));
    assert_eq!(
        kinds.map(|event| event["kind"].clone()).collect::<Value>(),
        json!(["finished", "started", "started"])
    );
}

fn a_lost_rack_gets_only_an_alert(kafka: &mut Kafka) {
    let modes =
        "repair = 'auto'\nrebalance = 'off'\nbroker-down-after = '1s'\nmax-brokers-down = 3";
    let (service, before) = (serve(kafka, "rack", "10MB/s", modes), kafka.assignment());
    kafka.kill(2);
    service.await_log("alert: All of rack b is down");
    let since = service.api("status", None).json()["read_at"].as_i64();
    let status = service.await_status("its grace time is over", |status| {
        status["read_at"].as_i64() > since.map(|time| time + 3)
    });
    assert!(
        status["job"].is_null() && status["proposal"].is_null() && kafka.assignment() == before,
        "{status}"
    );
    kafka.restart(2);
}
