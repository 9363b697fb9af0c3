//! Simulated time against the time that the busiest broker needs.

use std::{collections::BTreeMap, time::Instant};

use fastrand::Rng;

use super::*;
use crate::model::cluster::{Broker, Partition};

#[derive(Clone, Copy, Debug)]
enum Job {
    /// A sixth of the brokers are new, and receive from all the others.
    Grow,
    /// The same, the other way round.
    Drain,
    /// Every broker both sends and receives.
    Shuffle,
}

/// Three racks, RF 3, topics of 25 partitions, and sizes over four decades with a third near 0.
/// Half as many replicas move as there are partitions.
fn site(job: Job, brokers: u32, partitions: u32, largest: u64) -> Site {
    let random = &mut Rng::with_seed(1);
    let (per_rack, few) = (brokers / 3, brokers / 18);
    let in_rack = |rack: u32, place: u32| BrokerId(1 + rack + 3 * place);
    let (mut cluster, mut after) =
        (Cluster { brokers_described: true, ..Cluster::default() }, Vec::new());
    cluster.brokers = (0..brokers)
        .map(|b| Broker { rack: Some((b % 3).to_string()), ..Broker::new(BrokerId(b + 1)) })
        .collect();
    cluster.topics = (0..partitions / 25)
        .map(|t| Topic { name: format!("t{t:06}"), ..Topic::default() })
        .collect();
    for index in 0..partitions {
        let (mut from, mut to) = (Replicas::new(), Replicas::new());
        for rack in (0..3).map(|place| (index + place) % 3) {
            let (usual, other) = (random.u32(few..per_rack), random.u32(..few));
            let places = match job {
                _ if random.u32(..6) > 0 => (usual, usual),
                Job::Grow => (usual, other),
                Job::Drain => (other, usual),
                Job::Shuffle => (usual, random.u32(few..per_rack)),
            };
            from.push(in_rack(rack, places.0));
            to.push(in_rack(rack, places.1));
        }
        let size = if random.u8(..3) == 0 {
            1 << 20
        } else {
            (largest as f64 / 1e4f64.powf(random.f64().sqrt())) as u64
        };
        cluster.partitions.push(Partition {
            topic: index / 25,
            number: index % 25,
            leader: Some(Some(from[0])),
            isr: Some(from.iter().copied().sorted().collect()),
            replicas: from,
            size_bytes: Some(size),
            ..Partition::default()
        });
        after.push(to);
    }
    let settings = Settings { throttle: Some(BytesPerSec(RATE)), ..Settings::default() };
    let began = Instant::now();
    let batches =
        Rollout::new(&cluster, &Request::default(), &after, &Default::default(), &settings)
            .unwrap()
            .batches;
    let copies: u64 = batches.iter().map(|batch| batch.copies).sum();
    println!("{job:?}: {copies} copies packed and verified in {:.2?}", began.elapsed());
    Site::plan(cluster, &Request::default(), &after, &settings, &[]).unwrap()
}

/// The bytes of the busiest broker and direction over the throttle, in seconds.
fn ideal_seconds(site: &Site) -> f64 {
    let (plan, cluster) = (PlanFiles::read(site.bundle.path()).unwrap(), &site.kafka.cluster);
    let mut bytes = BTreeMap::<_, u64>::new();
    for planned in &plan.partitions {
        let index = cluster.partition_index(&planned.name.topic, planned.name.number).unwrap();
        for &added in planned.to.iter().filter(|id| !planned.from.contains(id)) {
            for link in [("out", planned.from[0]), ("in", added)] {
                *bytes.entry(link).or_default() += cluster.partitions[index].size_bytes.unwrap();
            }
        }
    }
    bytes.into_values().max().unwrap() as f64 / RATE as f64
}

fn overhead(mut site: Site) -> f64 {
    let ideal = ideal_seconds(&site);
    site.kafka.latency = Duration::from_millis(10);
    let outcome = apply(Some(&read_bundle(site.bundle.path())), &run(), &mut site.kafka, &mut drop);
    assert_eq!(outcome.result, Ending::Done, "{outcome:?}");
    let taken = site.kafka.now.as_secs_f64();
    println!(
        "{taken:.0} s against {ideal:.0} s, {:.3} times; {} readings",
        taken / ideal,
        site.kafka.seen.readings
    );
    taken / ideal
}

#[test]
fn the_busiest_broker_is_kept_busy() {
    for job in [Job::Grow, Job::Drain, Job::Shuffle] {
        let overhead = overhead(site(job, 18, 1500, 20 * GB));
        assert!(overhead <= 1.1, "{job:?}: {overhead}");
    }
}

#[test]
#[ignore = "a benchmark of about ten minutes"]
fn a_million_partitions() {
    let mut site = site(Job::Grow, 300, 1_000_000, 5 * GB);
    site.kafka.reading_time = seconds(20);
    let overhead = overhead(site);
    let usage = nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_SELF).unwrap();
    let megabytes = usage.max_rss() / 1000;
    println!("{megabytes} MB at the peak, the planning and the simulated cluster included");
    assert!(overhead <= 1.1 && megabytes <= 1000);
}
