//! Plain figures about any assignment: load, rack coverage, cross-rack links and what a loss does.
//!
//! Loads, shares and coverage come from the objective, so a figure cannot disagree with its goal.

mod by_resource;
mod clients;
mod coverage;
mod day;
mod failover;
mod labels;
mod leadership;
mod links;
mod load;
mod loss;
mod shapes;

use schemars::JsonSchema;
use serde::Serialize;

pub use by_resource::ByResource;
pub use coverage::Coverage;
pub use day::Day;
pub use failover::{Busiest, Failover, Survivors};
pub use labels::{alike_labels, composite_labels};
pub use leadership::Leadership;
pub use links::{Links, Matrix};
pub use load::{Balance, BrokerLoad, Load, Spread};
pub use loss::{Availability, Loss, Losses};
pub use shapes::Shapes;

use crate::{
    model::{
        cluster::{Broker, Clients, Cluster, Replicas},
        request::Request,
        topology::Topology,
        units::Fraction,
    },
    objective::Objective,
};

/// The figures of one assignment.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Audit {
    #[serde(flatten)]
    pub balance: Balance,
    /// Null when no broker has a rack.
    pub coverage: Option<Coverage>,
    /// Null when no broker has a rack.
    pub links: Option<Links>,
    pub losses: Losses,
    pub failover: Failover,
    /// Null without a daily pattern.
    pub day: Option<Day>,
}

impl Audit {
    /// Measures `assignment` against the fair shares that `request` implies. `min_isr` stands in
    /// for topics whose own is unknown.
    pub fn new(
        cluster: &Cluster,
        request: &Request,
        assignment: &[Replicas],
        min_isr: Option<u32>,
    ) -> Self {
        let objective = Objective::of(cluster, request, assignment);
        Self::against(&objective, cluster, assignment, min_isr)
    }

    /// The same, where the fair shares have been worked out already.
    pub fn against(
        objective: &Objective,
        cluster: &Cluster,
        assignment: &[Replicas],
        min_isr: Option<u32>,
    ) -> Self {
        let topology = Topology::as_labelled(cluster);
        let positions = cluster.broker_positions();
        let mean = cluster.has_day().then(|| objective.input.scaled(cluster, Clients::mean));
        let rates = mean.as_ref().unwrap_or(&objective.input);
        let mut links = topology.has_labels().then(|| links::Tally::new(cluster, &topology, rates));
        let mut loss = loss::Tally::new(cluster, &topology, min_isr);
        let mut brokers = Vec::new();
        for (index, list) in assignment.iter().enumerate() {
            brokers.clear();
            brokers.extend(list.iter().map(|&id| positions.of(id)));
            loss.add(index, &brokers);
            if let Some(links) = &mut links {
                links.add(cluster, index, &brokers);
            }
        }
        let outages = failover::outages(cluster, objective, assignment);
        let days = ByResource::new(|resource| {
            (resource.row().peak == 0).then(|| objective.by_hour(cluster, assignment, resource))?
        });
        let balance =
            Balance::new(cluster, objective, &objective.measure(cluster, assignment), &days);
        let is_best_spread = || objective.is_best_spread(cluster, &topology, assignment);
        Self {
            failover: Failover::new(cluster, &outages, &balance),
            balance,
            coverage: topology.has_labels().then(|| Coverage::new(cluster, is_best_spread())),
            links: links.map(links::Tally::finish),
            losses: loss.finish(),
            day: Day::new(&days),
        }
    }
}

/// Some partitions: how many, and the first few by name.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Partitions {
    pub count: u64,
    /// At most ten.
    pub examples: Vec<String>,
}

impl Partitions {
    /// `indexes` are positions in the cluster's partitions.
    pub fn of(cluster: &Cluster, indexes: impl IntoIterator<Item = usize>) -> Self {
        let mut partitions = Self::default();
        for index in indexes {
            partitions.add(cluster, index);
        }
        partitions
    }

    pub fn if_any(self) -> Option<Self> {
        (self.count > 0).then_some(self)
    }

    pub fn add(&mut self, cluster: &Cluster, index: usize) {
        self.count += 1;
        if self.examples.len() < 10 {
            self.examples.push(cluster.partition_name(index));
        }
    }
}

/// How full the broker's disk is with `replica_bytes` on it, if its size is known.
pub fn disk_fill(broker: &Broker, replica_bytes: u64) -> Option<Fraction> {
    let capacity = broker.capacity_bytes.filter(|&capacity| capacity > 0)?;
    Some(Fraction((replica_bytes as f64 + broker.other_bytes() as f64) / capacity as f64))
}
