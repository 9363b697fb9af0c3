//! Random clusters and requests: uneven racks, mixed RF, RF above the rack count, and every flag.

use std::fmt;

use fastrand::Rng;
use itertools::Itertools;

use crate::{
    model::{
        cluster::{Broker, BrokerId, Cluster, Partition, Topic},
        goal::Goal,
        request::Request,
    },
    plan::Plan,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// Small enough to try every plan.
    Tiny,
    /// Small enough for the exact model to prove quickly.
    Small,
    /// Too large for the exact model.
    Medium,
}

pub struct Case {
    seed: u64,
    flags: Vec<String>,
    pub cluster: Cluster,
    pub request: Request,
}

impl Case {
    pub fn random(seed: u64, size: Size, weighted: bool) -> Self {
        let random = &mut Rng::with_seed(seed);
        let (brokers, partitions) = match size {
            Size::Tiny => [(2, 5), (3, 4), (4, 3), (4, 3), (5, 2)][random.usize(..5)],
            Size::Small => (random.u32(3..8), random.u32(4..11)),
            Size::Medium => (random.u32(8..20), random.u32(200..600)),
        };
        let mut cluster = cluster(random, brokers, partitions, weighted);
        let flags = flags(random, &cluster, weighted);
        let request = Request::from_flags(&flags.iter().map(String::as_str).collect_vec()).unwrap();
        request.prepare(&mut cluster).unwrap();
        Self { seed, flags, cluster, request }
    }

    pub fn apply(&mut self, plan: &Plan) {
        self.cluster
            .partitions
            .iter_mut()
            .zip(&plan.after)
            .for_each(|(partition, list)| partition.replicas.clone_from(list));
    }
}

fn cluster(random: &mut Rng, brokers: u32, partitions: u32, weighted: bool) -> Cluster {
    let racks = random.u32(1..=4);
    let broker = |id| {
        let rack = random.u32(..racks);
        let capacity_bytes = (weighted && random.u8(..3) == 0)
            .then(|| (u64::from(partitions) * random.u64(4..16)) << 30);
        Broker {
            rack: Some(format!("z{}-r{rack}", rack / 2)),
            capacity_bytes,
            ..Broker::new(BrokerId(id))
        }
    };
    let mut cluster = Cluster {
        brokers: (1..=brokers).map(broker).collect(),
        brokers_described: true,
        ..Cluster::default()
    };
    let filled = random.u32(brokers.div_ceil(2)..=brokers);
    let factors = [&[3][..], &[2], &[1, 3], &[1, 2, 3, 4]][random.usize(..4)];
    let (has_sizes, has_rates) = (weighted && random.u8(..4) > 0, weighted && random.u8(..3) == 0);
    while cluster.partitions.len() < partitions as usize {
        let (topic, rf) =
            (cluster.topics.len() as u32, factors[random.usize(..factors.len())].min(filled));
        cluster.topics.push(Topic { name: format!("t{topic:03}"), ..Topic::default() });
        for number in 0..random
            .u32(1..=(partitions / 3).max(3))
            .min(partitions - cluster.partitions.len() as u32)
        {
            let skewed = std::iter::repeat_with(|| {
                BrokerId(1 + (random.f64().powf(1.3) * f64::from(filled)) as u32)
            });
            cluster.partitions.push(Partition {
                topic,
                number,
                replicas: skewed.unique().take(rf as usize).collect(),
                size_bytes: has_sizes.then(|| random.u64(..5).pow(2) << 30 | random.u64(..3) << 26),
                write_bytes_per_sec: has_rates.then(|| random.u64(..6).pow(2) * 1000),
                ..Partition::default()
            });
        }
    }
    cluster
}

fn flags(random: &mut Rng, cluster: &Cluster, weighted: bool) -> Vec<String> {
    let mut ids = cluster.brokers.iter().map(|broker| broker.id).collect_vec();
    random.shuffle(&mut ids);
    let (first, last) = (ids[0], ids[ids.len() - 1]);
    let mut goals = Goal::all().into_iter().filter(|_| random.u8(..6) > 0).collect_vec();
    random.shuffle(&mut goals);
    let count = cluster.partitions.len();
    let target = match random.u8(..12) {
        0..=2 => format!("--remove-broker {first}"),
        3 => format!("--replication-factor {}", random.u8(1..=3)),
        4 => format!("--demote-broker {first}"),
        5 => "--leaders-only".into(),
        _ => String::new(),
    };
    let optional = [
        (50, "--rebalance".to_owned()),
        (if goals.is_empty() { 0 } else { 30 }, format!("--goals {}", goals.iter().join(","))),
        (20, "--exclude-topics t00[02]".to_owned()),
        (15, format!("--exclude-broker {last}")),
        (12, format!("--max-moves {}", random.usize(..=count))),
        (10, "--tolerance 30%".to_owned()),
        (10, format!("--broker-weight {last}={}", ["2", "0.5", "1.5"][random.usize(..3)])),
        (12, "--zone-pattern (z.)-".to_owned()),
        (
            if weighted && cluster.has_sizes() { 15 } else { 0 },
            format!("--max-bytes {}GiB", random.usize(..=6 * count)),
        ),
    ];
    let chosen = optional
        .into_iter()
        .filter(|(percent, _)| random.u8(..100) < *percent)
        .map(|(_, flag)| flag);
    chosen.chain([target]).join(" ").split_whitespace().map(String::from).collect()
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut snapshot = Vec::new();
        crate::formats::cluster::snapshot::write(&self.cluster, &mut snapshot).unwrap();
        snapshot.truncate(2000);
        write!(
            f,
            "seed {}, flags: {}\n{}",
            self.seed,
            self.flags.join(" "),
            String::from_utf8_lossy(&snapshot)
        )
    }
}
