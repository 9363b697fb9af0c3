//! Topics that peak at different hours.

use serde_json::{Value, json};

use crate::support::{Desk, GB, assert_says};

/// At the full rate in these hours, and at a tenth of it in the others.
fn busy_in(hours: impl Fn(usize) -> bool) -> Value {
    (0..24).map(|hour| if hours(hour) { 1.0 } else { 0.1 }).collect()
}

/// Six brokers that each hold and lead as much. Brokers 1 to 3 have the topics that are busy from
/// 08:00 to 12:00, and the others those that are busy from 20:00 to 24:00.
fn two_shifts() -> Value {
    let name = |topic: usize| format!("{}-{topic}", ["day", "night"][topic % 2]);
    let topic = |topic: usize| {
        let day = busy_in(|hour| hour / 4 == [2, 5][topic % 2]);
        json!({"topic": name(topic), "min_isr": 2, "clients": {"writes_by_hour": day}})
    };
    let partition = |index: usize| {
        let (topic, number) = (index / 6, index % 6);
        let replicas = [0, 1, 2].map(|place| 1 + 3 * (topic % 2) + (number + place) % 3);
        json!({"topic": name(topic), "partition": number, "replicas": replicas, "size_bytes": GB,
               "write_bytes_per_sec": 1_000_000, "read_bytes_per_sec": 2_000_000})
    };
    let broker =
        |id: usize| json!({"id": id, "rack": format!("r{}", id % 3), "capacity_bytes": 1000 * GB});
    json!({"brokers": (1..=6).map(broker).collect::<Value>(), "topics": (0..20).map(topic).collect::<Value>(),
           "partitions": (0..120).map(partition).collect::<Value>()})
}

/// The cluster with the lists of the plan in `out`.
fn after_plan(desk: &Desk, mut cluster: Value) -> Value {
    let plan: Value = serde_json::from_str(&desk.read("out/reassignment.json")).unwrap();
    for entry in plan["partitions"].as_array().unwrap() {
        let mut all = cluster["partitions"].as_array_mut().unwrap().iter_mut();
        let own = all
            .find(|own| own["topic"] == entry["topic"] && own["partition"] == entry["partition"]);
        own.unwrap()["replicas"] = entry["replicas"].clone();
    }
    cluster
}

#[test]
fn a_plan_mixes_topics_that_peak_twelve_hours_apart() {
    let desk = Desk::new(&two_shifts());
    let check = desk.json("check cluster.json");
    let ingress = |at: usize| &check["now"]["brokers"][at]["ingress"];
    assert_eq!([&ingress(0)["busiest_hour"], &ingress(3)["busiest_hour"]], [8, 20]);
    assert_eq!([&ingress(0)["value"], &ingress(3)["value"]], [60_000_000; 2]);
    assert!(check["now"]["ingress"]["skew"].as_f64() > Some(0.5));

    let report = desk.json("plan cluster.json --out out");
    let after = after_plan(&desk, two_shifts());
    for broker in 1..=6 {
        let held = after["partitions"].as_array().unwrap().iter();
        let held: Vec<_> = held
            .filter(|own| own["replicas"].as_array().unwrap().contains(&json!(broker)))
            .collect();
        let by_day =
            held.iter().filter(|own| own["topic"].as_str().unwrap().starts_with("day")).count();
        assert!(
            (0.4..=0.6).contains(&(by_day as f64 / held.len() as f64)),
            "{by_day} of {}",
            held.len()
        );
    }
    // The sum of the topics' own peaks is still 60 MB/s on each broker.
    assert!(report["after"]["ingress"]["most"].as_u64() < Some(37_000_000));
    desk.write("after.json", &after);
    assert_eq!(desk.json("plan after.json")["changes"]["copies"], 0);
    assert_eq!(desk.json("check after.json")["findings"], json!([]));

    // Mixed brokers need 33 MB/s in, and so fit a network that the topics' own peaks would not.
    let sizing = "capacity after.json --bandwidth 70MB/s --survive none --exit-code";
    let throttle = || {
        let report = desk.json("plan after.json --remove-broker 1 --bandwidth 200MB/s");
        report["throttle"]["ceiling_bytes_per_sec"].as_u64().unwrap()
    };
    desk.run(sizing).exits(0);
    let by_busiest_hour = throttle();
    let mut all_day = after;
    all_day["topics"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|topic| topic["clients"] = json!({}));
    desk.write("after.json", &all_day);
    desk.run(sizing).exits(3);
    assert!(throttle() + 20_000_000 < by_busiest_hour);
}

#[test]
fn the_quietest_hours_are_a_window_that_apply_takes() {
    let desk = Desk::new(&two_shifts());
    let day = &desk.json("check cluster.json")["now"]["day"];
    assert_eq!([&day["ingress"][7], &day["ingress"][8]], [6_000_000, 60_000_000]);
    assert_eq!(day["quietest"], "00:00-06:00 UTC");
    for command in ["check cluster.json", "plan cluster.json --out out"] {
        assert_says(
            &desk.text(command),
            &["▂▂▂▂▂▂▂▂████▂▂▂▂▂▂▂▂████", "--during '00:00-06:00 UTC'"],
        );
    }
    assert_says(&desk.read("out/report.html"), &["The busiest broker in each hour", "08:00 UTC"]);
    let mut apply = desk.command("apply --bootstrap-server 127.0.0.1:1 --plan missing --during");
    assert_eq!(
        apply.arg("00:00-06:00 UTC").output().unwrap().status.code(),
        Some(1),
        "2 would be bad usage"
    );

    let mut flat = two_shifts();
    flat["topics"][0]["clients"]["writes_by_hour"] = busy_in(|_| true);
    flat["topics"].as_array_mut().unwrap().truncate(1);
    assert_eq!(Desk::new(&flat).json("check cluster.json")["now"]["day"]["quietest"], Value::Null);
}

#[test]
fn a_day_that_is_not_one_is_refused() {
    for (day, cause) in [(json!([1.0, 0.5]), "24"), (json!(vec![1.5; 24]), "from 0 to 1")] {
        let mut cluster = two_shifts();
        cluster["topics"][0]["clients"]["writes_by_hour"] = day;
        assert_says(&Desk::new(&cluster).run("check cluster.json").exits(1).stderr, &[cause]);
    }
}
