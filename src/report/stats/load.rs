//! What each broker holds and leads, against its fair share.

use schemars::JsonSchema;
use serde::Serialize;

use super::{by_resource::ByResource, day::Days};
use crate::{
    model::{
        cluster::{BrokerId, BrokerState, Cluster},
        day,
        goal::Goal,
        resource::Resource,
        units::{Bytes, Fraction},
    },
    objective::{Band, Measurement, Objective, Shares},
};

/// Skews closer than this are equal, so the lowest broker id is reported.
const SKEW_PRECISION: f64 = 1e-6;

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
    /// The same as `furthest` and `skew`, among the brokers above their share.
    #[serde(skip)]
    pub furthest_above: Option<(BrokerId, Fraction)>,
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
    pub(super) fn new(
        cluster: &Cluster,
        objective: &Objective,
        measured: &Measurement,
        days: &Days,
    ) -> Self {
        let leaders = (&objective.leaders, &measured.leaders[..]);
        let replicas = (&objective.replicas, &measured.replicas[..]);
        let known = |resource| {
            let at = objective.resources.iter().position(|known| known.resource == resource)?;
            Some((&objective.resources[at].shares, &measured.loads[at][..]))
        };
        let busiest = ByResource::new(|resource| {
            let peaks = objective.at_every_peak(resource).filter_map(|own| known(own.resource));
            Busiest::new(days[resource].as_ref()?, peaks)
        });
        let brokers = cluster.brokers.iter().enumerate().map(|(at, broker)| {
            let load = |(shares, loads): (&Shares, &[i64]), capacity: Option<u64>| Load {
                value: loads[at] as u64,
                fair_share: (shares.fair[at] * 100.0).round() / 100.0,
                utilisation: (capacity.filter(|&capacity| capacity > 0))
                    .map(|capacity| Fraction(loads[at] as f64 / capacity as f64)),
                busiest_hour: None,
            };
            let resource = |resource: Resource| {
                let capacity = (resource.row().capacity)(broker);
                let Some(busiest) = &busiest[resource] else {
                    return Some(load(known(resource)?, capacity));
                };
                let busiest_hour = Some(busiest.hours[at] as u8).filter(|_| busiest.loads[at] > 0);
                Some(Load { busiest_hour, ..load((&busiest.shares, &busiest.loads), capacity) })
            };
            let disk = known(Resource::DISK).map(|(_, bytes)| bytes[at] as u64);
            BrokerLoad {
                id: broker.id,
                rack: broker.rack.clone(),
                state: broker.state,
                leaders: load(leaders, None),
                replicas: load(replicas, None),
                resources: ByResource::new(resource),
                disk_fill: disk.and_then(|bytes| super::disk_fill(broker, bytes)),
            }
        });
        let spread = |(shares, loads)| spread(cluster, shares, loads);
        let above_limit = cluster.brokers.iter().enumerate().filter_map(|(at, broker)| {
            let limit = objective.fill_limits[at].and(broker.disk_limit(objective.fill_limit))?;
            Some((known(Resource::DISK)?.1[at] as u64).saturating_sub(limit))
        });
        Self {
            leaders: spread(leaders),
            replicas: spread(replicas),
            resources: ByResource::new(|resource| match &busiest[resource] {
                Some(busiest) => Some(busiest.spread(cluster)),
                None => known(resource).map(spread),
            }),
            above_fill_limit: above_limit.reduce(u64::saturating_add).map(Bytes),
            topic_excess: measured.topic_excess as u64,
            brokers: brokers.collect(),
        }
    }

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
    /// The hour, from 0 at 00:00 UTC, that a rate is for. Absent without a daily pattern.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busiest_hour: Option<u8>,
}

/// A rate that has a daily pattern, by broker position.
struct Busiest {
    hours: Vec<usize>,
    loads: Vec<i64>,
    /// The most in the hours that a plan evens out. Skew goes by these, so that a plan can end it.
    at_peaks: Vec<i64>,
    shares: Shares,
}

impl Busiest {
    fn new<'a>(
        days: &[day::ByHour],
        mut peaks: impl Iterator<Item = (&'a Shares, &'a [i64])>,
    ) -> Option<Self> {
        let (mut shares, mut at_peaks) =
            peaks.next().map(|first| (first.0.clone(), first.1.to_vec()))?;
        for (later, loads) in peaks {
            for (at, &load) in loads.iter().enumerate() {
                at_peaks[at] = at_peaks[at].max(load);
                shares.fair[at] = shares.fair[at].max(later.fair[at]);
                shares.bands[at].high = shares.bands[at].high.max(later.bands[at].high);
            }
        }
        let (hours, loads) =
            days.iter().map(day::busiest).map(|(hour, load)| (hour, load.round() as i64)).unzip();
        Some(Self { hours, loads, at_peaks, shares })
    }

    fn spread(&self, cluster: &Cluster) -> Spread {
        let Spread { min, max, .. } = spread(cluster, &self.shares, &self.loads);
        Spread { min, max, ..spread(cluster, &self.shares, &self.at_peaks) }
    }
}

fn spread(cluster: &Cluster, shares: &Shares, loads: &[i64]) -> Spread {
    let mut spread = Spread::default();
    let (mut min, mut over, mut under) = (None, 0, 0);
    for (at, broker) in cluster.brokers.iter().enumerate() {
        let (load, fair, band) = (loads[at], shares.fair[at], shares.bands[at]);
        if load == 0 && fair == 0.0 {
            continue;
        }
        // With no tolerance there is no band, and a count is even when it is its share rounded.
        let band = if band == Band::default() { Band::around_count(fair, 0.0) } else { band };
        min = Some(min.unwrap_or(load).min(load));
        spread.max = spread.max.max(load as u64);
        over += (load - band.high).max(0);
        under += (band.low - load).max(0);
        if fair > 0.0 && !band.contains(load) {
            let gap = (load as f64 - fair).abs() / fair;
            let skew = Fraction((gap * 1e6).round() / 1e6);
            if gap > spread.skew.0 + SKEW_PRECISION {
                (spread.skew, spread.furthest) = (skew, Some(broker.id));
            }
            if load > band.high && spread.furthest_above.is_none_or(|above| skew > above.1) {
                spread.furthest_above = Some((broker.id, skew));
            }
        }
    }
    Spread { min: min.unwrap_or(0) as u64, excess: over.max(under) as u64, ..spread }
}
