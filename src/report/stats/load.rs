//! What each broker holds and leads, against its fair share.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    model::{
        cluster::{BrokerId, BrokerState, Cluster},
        goal::Goal,
        units::Fraction,
    },
    objective::{Band, Objective, Shares},
};

/// Fair shares come from bisection, so 40 may arrive as 39.999999999.
const ROUNDING: f64 = 1e-6;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Balance {
    /// Preferred leaders.
    pub leaders: Spread,
    pub replicas: Spread,
    /// Bytes of replicas. Null without sizes.
    pub disk: Option<Spread>,
    /// Bytes per second written to preferred leaders. Null without write rates that count.
    pub traffic: Option<Spread>,
    /// Replicas and leaders that brokers have beyond their even share of each topic.
    pub topic_excess: u64,
    /// In order of id.
    pub brokers: Vec<BrokerLoad>,
}

/// One kind of load over the brokers that have some, or should have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Spread {
    pub least: u64,
    pub most: u64,
    /// The largest gap to a fair share, as a part of that share. 0 if all gaps are tolerated.
    pub skew: Fraction,
    /// The broker with that gap. Null if all gaps are tolerated.
    pub furthest: Option<BrokerId>,
    /// How much would have to change broker for all gaps to be tolerated.
    pub excess: u64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BrokerLoad {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub state: BrokerState,
    pub leaders: Load,
    pub replicas: Load,
    pub disk: Option<Load>,
    pub traffic: Option<Load>,
    /// Replicas and other files, as a part of the disk. Null without sizes or capacity.
    pub disk_fill: Option<Fraction>,
}

impl Balance {
    /// How the load that `goal` evens out is spread. `None` for other goals, and if it is unknown.
    pub fn spread(&self, goal: Goal) -> Option<Spread> {
        match goal {
            Goal::Leaders => Some(self.leaders),
            Goal::Replicas => Some(self.replicas),
            Goal::DISK => self.disk,
            Goal::TRAFFIC => self.traffic,
            _ => None,
        }
    }
}

impl BrokerLoad {
    /// Its part of the load that `goal` evens out. `None` for other goals, and if it is unknown.
    pub fn load(&self, goal: Goal) -> Option<Load> {
        match goal {
            Goal::Leaders => Some(self.leaders),
            Goal::Replicas => Some(self.replicas),
            Goal::DISK => self.disk,
            Goal::TRAFFIC => self.traffic,
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Load {
    pub value: u64,
    pub fair_share: f64,
}

pub(super) struct Tally<'a> {
    cluster: &'a Cluster,
    objective: &'a Objective,
    leaders: Counts,
    replicas: Counts,
    disk: Vec<u64>,
    traffic: Vec<u64>,
    topic: u32,
}

impl<'a> Tally<'a> {
    pub fn new(cluster: &'a Cluster, objective: &'a Objective) -> Self {
        Self {
            cluster,
            objective,
            leaders: Counts::new(&objective.leaders),
            replicas: Counts::new(&objective.replicas),
            disk: vec![0; cluster.brokers.len()],
            traffic: vec![0; cluster.brokers.len()],
            topic: 0,
        }
    }

    pub fn add(&mut self, index: usize, brokers: &[usize]) {
        let topic = self.cluster.partitions[index].topic;
        if topic != self.topic {
            self.topic = topic;
            self.end_topic();
        }
        let size = self.objective.sizes.as_ref().map_or(0, |sizes| sizes[index]);
        for &broker in brokers {
            self.replicas.add(broker);
            self.disk[broker] += size;
        }
        self.leaders.add(brokers[0]);
        self.traffic[brokers[0]] +=
            self.objective.write_rates.as_ref().map_or(0, |rates| rates[index]);
    }

    fn end_topic(&mut self) {
        self.leaders.end_topic();
        self.replicas.end_topic();
    }

    pub fn finish(mut self) -> Balance {
        self.end_topic();
        let Objective { leaders, replicas, .. } = self.objective;
        let [disk, traffic] = [Goal::DISK, Goal::TRAFFIC].map(|goal| self.objective.shares(goal));
        let spread = |shares, loads| spread(self.cluster, shares, loads);
        let brokers = self.cluster.brokers.iter().enumerate().map(|(at, broker)| {
            let load = |shares: &Shares, loads: &[u64]| Load {
                value: loads[at],
                fair_share: (shares.fair[at] * 100.0).round() / 100.0,
            };
            BrokerLoad {
                id: broker.id,
                rack: broker.rack.clone(),
                state: broker.state,
                leaders: load(leaders, &self.leaders.all),
                replicas: load(replicas, &self.replicas.all),
                disk: disk.as_ref().map(|shares| load(shares, &self.disk)),
                traffic: traffic.as_ref().map(|shares| load(shares, &self.traffic)),
                disk_fill: disk.as_ref().and_then(|_| super::disk_fill(broker, self.disk[at])),
            }
        });
        Balance {
            leaders: spread(leaders, &self.leaders.all),
            replicas: spread(replicas, &self.replicas.all),
            disk: disk.as_ref().map(|shares| spread(shares, &self.disk)),
            traffic: traffic.as_ref().map(|shares| spread(shares, &self.traffic)),
            topic_excess: self.leaders.topic_excess + self.replicas.topic_excess,
            brokers: brokers.collect(),
        }
    }
}

/// Counts by broker, over the cluster and within the topic being read.
struct Counts {
    all: Vec<u64>,
    in_topic: Vec<u64>,
    /// The brokers with some of this topic, so that ending a topic does not visit every broker.
    touched: Vec<usize>,
    /// By broker: its fair part of any topic.
    parts: Vec<f64>,
    topic_excess: u64,
}

impl Counts {
    fn new(shares: &Shares) -> Self {
        let total = shares.fair.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        Self {
            all: vec![0; shares.fair.len()],
            in_topic: vec![0; shares.fair.len()],
            touched: Vec::new(),
            parts: shares.fair.iter().map(|share| share / total).collect(),
            topic_excess: 0,
        }
    }

    fn add(&mut self, broker: usize) {
        if self.in_topic[broker] == 0 {
            self.touched.push(broker);
        }
        self.in_topic[broker] += 1;
    }

    fn end_topic(&mut self) {
        let total: u64 = self.touched.iter().map(|&broker| self.in_topic[broker]).sum();
        for broker in self.touched.drain(..) {
            let count = std::mem::take(&mut self.in_topic[broker]);
            let even = (total as f64 * self.parts[broker] - ROUNDING).ceil() as u64;
            self.topic_excess += count.saturating_sub(even);
            self.all[broker] += count;
        }
    }
}

fn spread(cluster: &Cluster, shares: &Shares, loads: &[u64]) -> Spread {
    let mut spread = Spread::default();
    let (mut least, mut over, mut under) = (None, 0, 0);
    for (at, broker) in cluster.brokers.iter().enumerate() {
        let (load, fair) = (loads[at], shares.fair[at]);
        if load == 0 && fair == 0.0 {
            continue;
        }
        // With no tolerance there is no band, and a count is even when it is its share rounded.
        let rounded =
            Band { low: (fair + ROUNDING).floor() as i64, high: (fair - ROUNDING).ceil() as i64 };
        let band = if shares.bands[at] == Band::default() { rounded } else { shares.bands[at] };
        least = Some(least.unwrap_or(load).min(load));
        spread.most = spread.most.max(load);
        over += load.saturating_sub(band.high as u64);
        under += (band.low as u64).saturating_sub(load);
        let gap = (load as f64 - fair).abs() / fair;
        if fair > 0.0 && band.distance(load as i64) > 0 && gap > spread.skew.0 + ROUNDING {
            (spread.skew, spread.furthest) = (Fraction((gap * 1e6).round() / 1e6), Some(broker.id));
        }
    }
    Spread { least: least.unwrap_or(0), excess: over.max(under), ..spread }
}
