//! What each broker holds and leads, against its fair share.

use schemars::JsonSchema;
use serde::Serialize;

use super::by_resource::ByResource;
use crate::{
    model::{
        cluster::{BrokerId, BrokerState, Cluster},
        goal::Goal,
        resource::Resource,
        units::{Bytes, Fraction},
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
    #[serde(flatten)]
    pub resources: ByResource<Spread>,
    /// What the brokers that stay hold above the fill limit. Null without sizes or capacities.
    pub above_fill_limit: Option<Bytes>,
    /// Replicas and leaders that brokers have beyond their even share of each topic.
    pub topic_excess: u64,
    /// In order of id.
    pub brokers: Vec<BrokerLoad>,
}

/// One kind of load over the brokers that have some, or should have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Spread {
    #[serde(rename = "least")]
    pub min: u64,
    #[serde(rename = "most")]
    pub max: u64,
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
    #[serde(flatten)]
    pub resources: ByResource<Load>,
    /// Replicas and other files, as a part of the disk. Null without sizes or capacity.
    pub disk_fill: Option<Fraction>,
}

impl Balance {
    /// How the load that `goal` evens out is spread. `None` for other goals, and if it is unknown.
    pub fn spread(&self, goal: Goal) -> Option<Spread> {
        match goal {
            Goal::Leaders => Some(self.leaders),
            Goal::Replicas => Some(self.replicas),
            Goal::Load(resource) => self.resources[resource],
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
            Goal::Load(resource) => self.resources[resource],
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Load {
    pub value: u64,
    pub fair_share: f64,
    /// The value as a part of the broker's capacity. Absent where there is none, or it is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utilisation: Option<Fraction>,
}

pub(super) struct Tally<'a> {
    cluster: &'a Cluster,
    objective: &'a Objective,
    leaders: Counts,
    replicas: Counts,
    /// By position in the objective's resources, then by broker.
    loads: Vec<Vec<u64>>,
    topic: u32,
}

impl<'a> Tally<'a> {
    pub fn new(cluster: &'a Cluster, objective: &'a Objective) -> Self {
        Self {
            cluster,
            objective,
            leaders: Counts::new(cluster.brokers.len()),
            replicas: Counts::new(cluster.brokers.len()),
            loads: vec![vec![0; cluster.brokers.len()]; objective.resources.len()],
            topic: 0,
        }
    }

    pub fn add(&mut self, index: usize, brokers: &[usize]) {
        let topic = self.cluster.partitions[index].topic;
        if topic != self.topic {
            self.end_topic();
            self.topic = topic;
        }
        for &broker in brokers {
            self.replicas.add(broker);
        }
        self.leaders.add(brokers[0]);
        for (known, loads) in self.objective.resources.iter().zip(&mut self.loads) {
            for (place, &broker) in brokers.iter().enumerate() {
                loads[broker] += known.on(index, broker, place == 0);
            }
        }
    }

    fn end_topic(&mut self) {
        if !self.replicas.touched.is_empty() {
            let [replicas, leaders] = &self.objective.class_of(self.topic as usize).topic_parts;
            self.replicas.end_topic(replicas);
            self.leaders.end_topic(leaders);
        }
    }

    pub fn finish(mut self) -> Balance {
        self.end_topic();
        let Objective { leaders, replicas, resources, fill_limits, .. } = self.objective;
        let known = |resource| {
            let at = resources.iter().position(|known| known.resource == resource)?;
            Some((&resources[at].shares, &self.loads[at][..]))
        };
        let disk = known(Resource::DISK).map(|(_, bytes)| bytes);
        let brokers = self.cluster.brokers.iter().enumerate().map(|(at, broker)| {
            let load = |(shares, loads): (&Shares, &[u64]), capacity: Option<u64>| Load {
                value: loads[at],
                fair_share: (shares.fair[at] * 100.0).round() / 100.0,
                utilisation: (capacity.filter(|&capacity| capacity > 0))
                    .map(|capacity| Fraction(loads[at] as f64 / capacity as f64)),
            };
            BrokerLoad {
                id: broker.id,
                rack: broker.rack.clone(),
                state: broker.state,
                leaders: load((leaders, &self.leaders.all), None),
                replicas: load((replicas, &self.replicas.all), None),
                resources: ByResource::new(|r| Some(load(known(r)?, (r.row().capacity)(broker)))),
                disk_fill: disk.and_then(|bytes| super::disk_fill(broker, bytes[at])),
            }
        });
        let spread = |(shares, loads)| spread(self.cluster, shares, loads);
        let above = fill_limits.iter().zip(disk.unwrap_or_default());
        let above = above.filter_map(|(&limit, &bytes)| Some(bytes.saturating_sub(limit? as u64)));
        Balance {
            leaders: spread((leaders, &self.leaders.all[..])),
            replicas: spread((replicas, &self.replicas.all[..])),
            resources: ByResource::new(|resource| known(resource).map(spread)),
            above_fill_limit: above.reduce(|sum, more| sum + more).map(Bytes),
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
    topic_excess: u64,
}

impl Counts {
    fn new(brokers: usize) -> Self {
        let (all, in_topic) = (vec![0; brokers], vec![0; brokers]);
        Self { all, in_topic, touched: Vec::new(), topic_excess: 0 }
    }

    fn add(&mut self, broker: usize) {
        if self.in_topic[broker] == 0 {
            self.touched.push(broker);
        }
        self.in_topic[broker] += 1;
    }

    /// `parts` has each broker's even part of the topic.
    fn end_topic(&mut self, parts: &[f64]) {
        let total: u64 = self.touched.iter().map(|&broker| self.in_topic[broker]).sum();
        for broker in self.touched.drain(..) {
            let count = std::mem::take(&mut self.in_topic[broker]);
            let even = (total as f64 * parts[broker] - ROUNDING).ceil() as u64;
            self.topic_excess += count.saturating_sub(even);
            self.all[broker] += count;
        }
    }
}

fn spread(cluster: &Cluster, shares: &Shares, loads: &[u64]) -> Spread {
    let mut spread = Spread::default();
    let (mut min, mut over, mut under) = (None, 0, 0);
    for (at, broker) in cluster.brokers.iter().enumerate() {
        let (load, fair) = (loads[at], shares.fair[at]);
        if load == 0 && fair == 0.0 {
            continue;
        }
        // With no tolerance there is no band, and a count is even when it is its share rounded.
        let rounded =
            Band { low: (fair + ROUNDING).floor() as i64, high: (fair - ROUNDING).ceil() as i64 };
        let band = if shares.bands[at] == Band::default() { rounded } else { shares.bands[at] };
        min = Some(min.unwrap_or(load).min(load));
        spread.max = spread.max.max(load);
        over += load.saturating_sub(band.high as u64);
        under += (band.low as u64).saturating_sub(load);
        let gap = (load as f64 - fair).abs() / fair;
        if fair > 0.0 && band.distance(load as i64) > 0 && gap > spread.skew.0 + ROUNDING {
            (spread.skew, spread.furthest) = (Fraction((gap * 1e6).round() / 1e6), Some(broker.id));
        }
    }
    Spread { min: min.unwrap_or(0), excess: over.max(under), ..spread }
}
