//! Random clusters and requests: uneven racks, mixed RF, pools, unhealthy replicas and every flag.

use std::fmt;

use fastrand::Rng;
use itertools::Itertools;

use crate::{
    model::{
        cluster::{Broker, BrokerId, BrokerState, Cluster, Move, Partition, Topic},
        goal::Goal,
        pattern::Pattern,
        policy::{NamedPool, Policy, TopicRule},
        request::{Request, RequestSpec},
    },
    plan::Plan,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// Small enough to try every plan.
    Tiny,
    /// Small enough for the joint model to prove quickly.
    Small,
    /// Too large for the joint model.
    Medium,
}

pub struct Case {
    seed: u64,
    flags: Vec<String>,
    pub cluster: Cluster,
    pub request: Request,
}

fn chance(random: &mut Rng, percent: u8) -> bool {
    random.u8(..100) < percent
}

impl Case {
    /// With `has_loads`, the cluster may have sizes, capacities and rates.
    pub fn random(seed: u64, size: Size, has_loads: bool) -> Self {
        let random = &mut Rng::with_seed(seed);
        let (brokers, partitions) = match size {
            Size::Tiny => [(2, 5), (3, 4), (4, 3), (4, 3), (5, 2)][random.usize(..5)],
            Size::Small => (random.u32(3..8), random.u32(4..11)),
            Size::Medium => (random.u32(8..20), random.u32(200..600)),
        };
        let mut cluster = cluster(random, brokers, partitions);
        if has_loads {
            add_loads(random, &mut cluster);
            add_tiering(&mut Rng::with_seed(!seed), &mut cluster);
        }
        let rules = chance(random, 30).then(|| rules(random, &cluster));
        if chance(random, 30) {
            add_faults(random, &mut cluster);
        }
        let flags = flags(random, &cluster);
        let spec = RequestSpec { policy: rules, ..request_of(&flags) };
        let (cluster, request) = spec.resolve(cluster).unwrap();
        Self { seed, flags, cluster, request }
    }

    pub fn with_request(&self, request: Request) -> Self {
        Self { seed: self.seed, flags: self.flags.clone(), cluster: self.cluster.clone(), request }
    }

    /// Leaves the cluster as the plan would, with every new replica in sync.
    pub fn apply(&mut self, plan: &Plan) {
        for change in &plan.changes {
            let (partition, list) =
                (&mut self.cluster.partitions[change.partition], &plan.after[change.partition]);
            let in_sync =
                |id: &BrokerId| !partition.replicas.contains(id) || !partition.is_lagging(*id);
            let isr = list.iter().copied().filter(in_sync).sorted().collect();
            (partition.isr, partition.replica_bytes) = (Some(isr), None);
            partition.replicas.clone_from(list);
        }
    }
}

fn cluster(random: &mut Rng, brokers: u32, partitions: u32) -> Cluster {
    let racks = random.u32(1..=4);
    let broker = |id| {
        let rack = random.u32(..racks);
        Broker { rack: Some(format!("z{}-r{rack}", rack / 2)), ..Broker::new(BrokerId(id)) }
    };
    let mut cluster = Cluster {
        brokers: (1..=brokers).map(broker).collect(),
        brokers_described: true,
        ..Cluster::default()
    };
    let filled = random.u32(brokers.div_ceil(2)..=brokers);
    let factors = [&[3][..], &[2], &[1, 3], &[1, 2, 3, 4]][random.usize(..4)];
    while cluster.partitions.len() < partitions as usize {
        let (topic, rf) =
            (cluster.topics.len() as u32, factors[random.usize(..factors.len())].min(filled));
        cluster.topics.push(Topic { name: format!("t{topic:03}"), ..Topic::default() });
        let left = partitions - cluster.partitions.len() as u32;
        for number in 0..random.u32(1..=(partitions / 3).max(4)).min(left) {
            let skewed = std::iter::repeat_with(|| {
                BrokerId(1 + (random.f64().powf(1.3) * f64::from(filled)) as u32)
            });
            let replicas = skewed.unique().take(rf as usize).collect();
            cluster.partitions.push(Partition { topic, number, replicas, ..Partition::default() });
        }
    }
    cluster
}

/// A new replica of a tiered topic may fetch far less than it comes to store.
fn add_tiering(random: &mut Rng, cluster: &mut Cluster) {
    if chance(random, 25) {
        cluster.topics.iter_mut().for_each(|topic| topic.tiered = chance(random, 70));
    }
    for partition in
        cluster.partitions.iter_mut().filter(|p| cluster.topics[p.topic as usize].tiered)
    {
        partition.unuploaded_bytes = partition.size_bytes.map(|size| size / random.u64(1..20));
    }
}

fn add_loads(random: &mut Rng, cluster: &mut Cluster) {
    let [sizes, own_sizes, writes, reads, messages] =
        [75, 20, 45, 60, 30].map(|p| chance(random, p));
    let size = |random: &mut Rng| random.u64(..5).pow(2) << 30 | random.u64(..3) << 26;
    let rate = |random: &mut Rng| random.u64(..6).pow(2) * 1000;
    for partition in &mut cluster.partitions {
        partition.size_bytes = sizes.then(|| size(random));
        if sizes && own_sizes {
            let own: Box<[u64]> = partition.replicas.iter().map(|_| size(random)).collect();
            (partition.size_bytes, partition.replica_bytes) =
                (own.iter().copied().max(), Some(own));
        }
        partition.write_bytes_per_sec = writes.then(|| rate(random));
        partition.read_bytes_per_sec = (writes && reads).then(|| rate(random));
        partition.messages_per_sec = (writes && messages).then(|| rate(random));
    }
    let replicas: usize = cluster.partitions.iter().map(|partition| partition.replicas.len()).sum();
    let (each, known) =
        (replicas.div_ceil(cluster.brokers.len()) as u64, [0, 35, 100][random.usize(..3)]);
    for broker in &mut cluster.brokers {
        broker.capacity_bytes = chance(random, known).then(|| (each * random.u64(5..20)) << 30);
        broker.network_bytes_per_sec = chance(random, known).then(|| random.u64(1..3) << 20);
    }
}

/// A policy whose pools overlap and may lack a rack, with a cap that is close to the mean.
fn rules(random: &mut Rng, cluster: &Cluster) -> Policy {
    let mut brokers = cluster.brokers.iter().collect_vec();
    let replicas: usize = cluster.partitions.iter().map(|partition| partition.replicas.len()).sum();
    let mut policy = Policy::default();
    if chance(random, 45) {
        let mean = replicas.div_ceil(brokers.len());
        policy.max_replicas_per_broker = Some(random.usize(mean..=mean + 1 + mean / 3) as u32);
    }
    for (name, pattern) in [("a", ".*[036]"), ("b", ".*[147]")] {
        random.shuffle(&mut brokers);
        let pool = &brokers[..random.usize((brokers.len() * 2).div_ceil(3)..=brokers.len())];
        let ids = pool.iter().map(|broker| broker.id).sorted().collect();
        policy.pools.insert(name.into(), NamedPool { line: 1, brokers: ids });
        let replicas = random.u8(1..=3).into();
        policy.topics.push(TopicRule {
            producer_racks: Default::default(),
            consumer_racks: Default::default(),
            frozen: false,
            line: 1,
            pattern: Pattern::whole(pattern).unwrap(),
            pool: chance(random, 70).then(|| name.into()),
            leader_racks: chance(random, 35)
                .then(|| pool[0].rack.clone().unwrap())
                .into_iter()
                .collect(),
            leader_racks_line: 1,
            replication_factor: chance(random, 15).then_some(replicas),
        });
    }
    policy
}

/// Each flag is a key of the request, with its value or `true`.
fn request_of(flags: &[String]) -> RequestSpec {
    let is_list =
        |key: &str| ["broker", "rack", "goals", "only-to"].iter().any(|k| key.contains(k));
    let entries = flags.chunk_by(|_, next| !next.starts_with("--")).map(|words| {
        let key = words[0].trim_start_matches('-');
        let value = match words.get(1) {
            None => serde_json::json!(true),
            Some(value) if is_list(key) => serde_json::json!([value]),
            Some(value) => serde_json::json!(value),
        };
        (key, value)
    });
    serde_json::from_value(entries.collect()).unwrap()
}

/// A broker that is not live, replicas that lag, and moves under way.
fn add_faults(random: &mut Rng, cluster: &mut Cluster) {
    let states = [
        BrokerState::Down,
        BrokerState::Fenced,
        BrokerState::Cordoned,
        BrokerState::Live,
        BrokerState::Live,
    ];
    let (at, state) = (random.usize(..cluster.brokers.len()), states[random.usize(..states.len())]);
    cluster.brokers[at].state = state;
    let is_up = |id: &BrokerId| *id != cluster.brokers[at].id || state.is_up();
    for partition in &mut cluster.partitions {
        let in_sync =
            partition.replicas.iter().copied().filter(|id| is_up(id) && chance(random, 80));
        partition.isr = Some(in_sync.sorted().collect());
        if partition.replicas.len() > 2 && chance(random, 12) {
            let [adding, removing] =
                [1, 2].map(|at| [partition.replicas[at]].into_iter().collect());
            partition.moving = Some(Box::new(Move { adding, removing, ..Move::default() }));
        }
    }
}

fn flags(random: &mut Rng, cluster: &Cluster) -> Vec<String> {
    let mut brokers = cluster.brokers.iter().collect_vec();
    random.shuffle(&mut brokers);
    // The broker that a request names is usually the unhealthy one, if there is one.
    if chance(random, 70) {
        brokers.sort_by_key(|broker| broker.state == BrokerState::Live);
    }
    let (first, last) = (brokers[0].id, brokers[brokers.len() - 1].id);
    let mut goals = Goal::all().into_iter().filter(|_| chance(random, 83)).collect_vec();
    random.shuffle(&mut goals);
    let count = cluster.partitions.len();
    let target = match random.u8(..16) {
        0..=2 => format!("--remove-broker {first}"),
        3 => format!("--replication-factor {}", random.u8(1..=3)),
        4 => format!("--demote-broker {first}"),
        5 => format!("--demote-rack {}", brokers[0].rack.as_ref().unwrap()),
        6 => format!("--replace-broker {first}={last}"),
        7 => format!("--remove-broker {first} --demote-broker {last} --replication-factor 2"),
        8 => "--leaders-only".into(),
        _ => String::new(),
    };
    let half = brokers[brokers.len() / 2..].iter().map(|broker| broker.id).join(",");
    let optional = [
        (50, "--rebalance".to_owned()),
        (30, format!("--goals {}", goals.iter().join(","))),
        (20, "--exclude-topics t00[02]".to_owned()),
        (12, format!("--exclude-broker {last}")),
        (8, format!("--only-to {half}")),
        (12, format!("--max-moves {}", random.usize(..=count))),
        (
            15 * u8::from(cluster.has_sizes()),
            format!("--max-bytes {}GiB", random.usize(..=6 * count)),
        ),
        (10, "--tolerance 30%".to_owned()),
        (10, "--topic-tolerance 1".to_owned()),
        (25, "--follower-fetch".to_owned()),
        (10, format!("--broker-weight {last}={}", ["2", "0.5", "1.5"][random.usize(..3)])),
        (12, "--zone-pattern (z.)-".to_owned()),
    ];
    let chosen =
        optional.into_iter().filter(|(percent, _)| chance(random, *percent)).map(|(_, flag)| flag);
    chosen.chain([target]).join(" ").split_whitespace().map(String::from).collect()
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}, flags: {}", self.seed, self.flags.join(" "))?;
        let policy = self.request.policy.as_ref().map(|policy| policy.as_recorded());
        write!(f, "{policy:?}\n{:.6000}", format!("{:?}", self.cluster))
    }
}
