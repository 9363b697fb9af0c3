//! The busiest survivor of each loss. [`Outages`] has the rule of election.

use std::time::Instant;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::Balance;
use crate::{
    model::{
        cluster::{BrokerId, Cluster, Replicas},
        goal::Goal,
        resource::Resource,
        units::Fraction,
    },
    objective::{Carried, Domain, Objective, Outage, Outages},
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Failover {
    /// Empty unless `--zone-pattern` puts several racks in one zone.
    pub zones: Vec<Survivors>,
    /// In order of name. A loss that leaves no broker running is left out.
    pub racks: Vec<Survivors>,
    /// The broker whose loss leaves the busiest survivor. Null with fewer than two running.
    pub worst_broker: Option<Survivors>,
    /// The most leaders that pass from any one broker to another. Null if none would.
    pub largest_handover: Option<Handover>,
    /// By broker position: what each carries after the worst loss of all, for charts.
    #[serde(skip)]
    pub after_worst: Vec<Option<Carried>>,
    /// By broker position: its network capacity, for charts.
    #[serde(skip)]
    pub capacities: Vec<Option<u64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Survivors {
    /// The name of the zone or rack, or the id of the broker.
    pub lost: String,
    #[serde(skip)]
    pub domain: Domain,
    pub leaders: Busiest,
    /// Writes to its leaders, in bytes per second. Null without write rates.
    pub traffic: Option<Busiest>,
    /// Network in, in bytes per second. Null without write rates.
    pub ingress: Option<Busiest>,
    /// Network out, in bytes per second. Null without read rates.
    pub egress: Option<Busiest>,
}

/// The survivor with the most of a load: as a part of its capacity where that is known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Busiest {
    pub broker: BrokerId,
    pub value: u64,
    /// The value as a part of the broker's capacity. Null if it has none, or that is unknown.
    pub utilisation: Option<Fraction>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Handover {
    pub from: BrokerId,
    pub to: BrokerId,
    pub leaders: u64,
    /// All that `from` leads.
    pub of: u64,
}

/// The pass over every partition. The benchmark reads its time from the log.
pub(super) fn outages(
    cluster: &Cluster,
    objective: &Objective,
    assignment: &[Replicas],
) -> Outages {
    let began = Instant::now();
    let outages = Outages::new(cluster, objective, assignment);
    tracing::debug!(failover_seconds = began.elapsed().as_secs_f64());
    outages
}

impl Failover {
    pub(super) fn new(cluster: &Cluster, outages: &Outages, balance: &Balance) -> Self {
        let survivors = |domain| {
            let of =
                move |outage| Some((Survivors::new(cluster, balance, domain, &outage)?, outage));
            outages.of(domain).filter_map(of)
        };
        let by_name = |domain| {
            survivors(domain).map(|(own, _)| own).sorted_by(|a, b| a.lost.cmp(&b.lost)).collect()
        };
        let mut failover = Self {
            zones: by_name(Domain::Zone),
            racks: by_name(Domain::Rack),
            worst_broker: worst(survivors(Domain::Broker).map(|(own, _)| own)),
            largest_handover: largest_handover(cluster, outages),
            after_worst: Vec::new(),
            capacities: cluster.brokers.iter().map(|broker| broker.network_bytes_per_sec).collect(),
        };
        if let Some(worst) = failover.worst() {
            let outage =
                outages.of(worst.domain).find(|o| name(cluster, worst.domain, o) == worst.lost);
            failover.after_worst = outage.map(|outage| outage.carried).unwrap_or_default();
        }
        failover
    }

    /// Zones, then racks, then the worst broker.
    pub fn losses(&self) -> impl Iterator<Item = &Survivors> {
        self.zones.iter().chain(&self.racks).chain(&self.worst_broker)
    }

    /// The loss that leaves the busiest survivor.
    pub fn worst(&self) -> Option<&Survivors> {
        worst(self.losses())
    }
}

/// The first of those that do most harm.
fn worst<T: std::borrow::Borrow<Survivors>>(losses: impl Iterator<Item = T>) -> Option<T> {
    losses.reduce(|a, b| if b.borrow().harm() > a.borrow().harm() { b } else { a })
}

fn name(cluster: &Cluster, domain: Domain, outage: &Outage) -> String {
    let first = &cluster.brokers[outage.first];
    domain.label(first).map_or_else(|| first.id.to_string(), String::from)
}

impl Survivors {
    fn new(cluster: &Cluster, balance: &Balance, domain: Domain, outage: &Outage) -> Option<Self> {
        let busiest = |goal: Goal, load: &dyn Fn(usize, Carried) -> Option<u64>| {
            balance.spread(goal)?;
            let each = cluster.brokers.iter().enumerate().filter_map(|(at, broker)| {
                let value = load(at, outage.carried[at]?)?;
                let Goal::Load(resource) = goal else { return Some((broker.id, value, None)) };
                Some((broker.id, value, (resource.row().capacity)(broker).filter(|&c| c > 0)))
            });
            let each = each.map(|(broker, value, capacity)| Busiest {
                broker,
                value,
                utilisation: capacity.map(|capacity| Fraction(value as f64 / capacity as f64)),
            });
            each.reduce(|a, b| if b.rank() > a.rank() { b } else { a })
        };
        let ingress = |at: usize, _| Some(balance.brokers[at].resources[Resource::INGRESS]?.value);
        Some(Self {
            lost: name(cluster, domain, outage),
            domain,
            leaders: busiest(Goal::Leaders, &|_, own| Some(own.leaders as u64))?,
            traffic: busiest(Goal::TRAFFIC, &|_, own| Some(own.traffic as u64)),
            ingress: busiest(Goal::Load(Resource::INGRESS), &ingress),
            egress: busiest(Goal::Load(Resource::EGRESS), &|_, own| Some(own.egress as u64)),
        })
    }

    /// Orders losses: the higher, the worse. Network in is left out, since no loss adds to it.
    pub fn harm(&self) -> impl PartialOrd + use<> {
        [self.egress, self.traffic, Some(self.leaders)].map(|busiest| busiest.map(Busiest::rank))
    }
}

impl Busiest {
    /// Higher is busier.
    pub fn rank(self) -> (Option<f64>, u64) {
        (self.utilisation.map(|part| part.0), self.value)
    }
}

fn largest_handover(cluster: &Cluster, outages: &Outages) -> Option<Handover> {
    let led = |carried: Option<Carried>| carried.map_or(0, |carried| carried.leaders as u64);
    let largest = |Outage { first, carried }| {
        let gain = |at: usize| led(carried[at]).saturating_sub(led(outages.usual[at]));
        let to = (0..carried.len()).rev().max_by_key(|&at| gain(at))?;
        let [from, next_leader] = [first, to].map(|at| cluster.brokers[at].id);
        Some(Handover { from, to: next_leader, leaders: gain(to), of: led(outages.usual[first]) })
    };
    let each = outages.of(Domain::Broker).filter_map(largest).filter(|own| own.leaders > 0);
    each.reduce(|a, b| if b.leaders > a.leaders { b } else { a })
}
