//! Triggers on sizes, rates and actual leaders.

use serde_json::{Value, json};

use crate::{
    assert_has,
    metrics::samples,
    site::{GB, Site},
};

/// Counts and writes are even, but what broker 1 leads is `field`'s whole load.
fn hot_in(field: &'static str, config: &str) -> Site {
    let site = Site::balanced(&format!("metrics-file = 'rackplan.prom'\n{config}"));
    site.add_topic("more", 6, &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]]);
    site.edit_partitions(|partition| {
        partition["write_bytes_per_sec"] = json!(1000);
        partition[field] = json!(if partition["replicas"][0] == 1 { 900_000 } else { 0 });
    });
    site
}

#[test]
fn each_rate_has_a_trigger_and_a_metric() {
    for (field, load) in [("read_bytes_per_sec", "egress"), ("messages_per_sec", "messages")] {
        hot_in(field, &format!("triggers.{load}-skew = false")).expect("quiet");
        let site = hot_in(field, "");
        let outcome = site.expect("proposed");
        assert_has(&outcome["reasons"].to_string().to_lowercase(), &format!("{load} skew: "));
        let skew = || {
            samples(&site.read("rackplan.prom"))[&format!("rackplan_skew_ratio{{load=\"{load}\"}}")]
        };
        assert!(skew() > 1.9);
        site.apply_latest();
        site.expect("quiet");
        assert_eq!(skew(), 0.0);
    }
}

#[test]
fn reads_that_followers_serve_are_even_already() {
    hot_in("read_bytes_per_sec", "request.follower-fetch = true").expect("quiet");
}

/// Nine brokers in three racks, with 30 topics of heavy-tailed sizes placed at random.
fn heavy_tailed(random: &mut fastrand::Rng) -> Value {
    let brokers = (0..9).map(|id| json!({"id": id, "rack": format!("r{}", id % 3)}));
    let mut partitions = Vec::new();
    for topic in 0..30 {
        let size = (10.0 * GB as f64 / (0.01 + random.f64()).powf(0.9)) as u64;
        for number in 0..random.u32(4..12) {
            let mut replicas = [0, 1, 2].map(|rack| rack + 3 * random.u32(..3));
            random.shuffle(&mut replicas);
            partitions.push(json!({
                "topic": topic.to_string(), "partition": number, "replicas": replicas, "size_bytes": size,
            }));
        }
    }
    json!({"version": 1, "brokers": brokers.collect::<Value>(), "partitions": partitions})
}

#[test]
fn two_weeks_of_drift_cause_at_most_two_proposals() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let site = Site::balanced("");
        site.write("cluster.json", heavy_tailed(&mut random).to_string());
        let mut proposals = 0;
        for _day in 0..14 {
            if site.outcome()["outcome"] == "proposed" {
                proposals += 1;
                site.apply_latest();
            }
            let growth: Vec<f64> = (0..30).map(|_| 0.97 + 0.06 * random.f64()).collect();
            site.edit_partitions(|p| {
                let topic: usize = p["topic"].as_str().unwrap().parse().unwrap();
                p["size_bytes"] = json!((p["size_bytes"].as_f64().unwrap() * growth[topic]) as u64);
            });
        }
        assert!((1..=2).contains(&proposals), "seed {seed}: {proposals} proposals");
    }
}

#[test]
fn after_a_restart_it_proposes_elections_alone() {
    let site = Site::balanced("");
    let lead = |restarted: bool| {
        site.edit_partitions(|p| {
            p["leader"] = p["replicas"][usize::from(restarted && p["replicas"][0] == 3)].clone();
            p["isr"] = json!([1, 2, 3]);
        });
    };
    lead(true);
    let outcome = site.expect("proposed");
    assert_has(&outcome["proposal"]["summary"].to_string(), "It runs 4 leader elections");
    assert_eq!(site.entries("election.json").len(), 4);
    assert!(!site.path("proposals/latest/reassignment.json").exists());
    site.expect("unchanged");
    lead(false);
    assert_eq!(site.expect("quiet")["closed"][0]["state"], "applied");

    lead(true);
    site.edit_partitions(|partition| partition["isr"] = json!([1, 2]));
    site.expect("quiet");
}
