//! Plain figures about any assignment: load, rack coverage, cross-rack links and what a loss does.
//!
//! The audit reads the racks as they are labelled, even under `--ignore-racks`: a plan may ignore
//! them, but its report still shows what that costs.

mod by_resource;
mod coverage;
mod failover;
mod labels;
mod leadership;
mod links;
mod load;
mod loss;
mod shapes;
mod topology;

use schemars::JsonSchema;
use serde::Serialize;

pub use coverage::Coverage;
pub use failover::{Busiest, Failover, Survivors};
pub use labels::{alike_labels, composite_labels};
pub use leadership::Leadership;
pub use links::{Links, Matrix};
pub use load::{Balance, BrokerLoad, Load, Spread};
pub use loss::{Availability, Loss, Losses, min_isr};
pub use shapes::Shapes;
pub use topology::{LabelledTopology, Positions};

use crate::{
    model::{
        cluster::{Broker, Cluster, Replicas},
        request::Request,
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
        let objective = Objective::new(cluster, request, assignment.iter().map(|list| list.len()));
        Self::against(&objective, cluster, assignment, min_isr)
    }

    /// The same, where the fair shares have been worked out already.
    pub fn against(
        objective: &Objective,
        cluster: &Cluster,
        assignment: &[Replicas],
        min_isr: Option<u32>,
    ) -> Self {
        let topology = LabelledTopology::new(cluster, &objective.staying);
        let rates = cluster.write_rates();
        let mut load = load::Tally::new(cluster, objective);
        let mut coverage = Coverage::default();
        let mut links = links::Tally::new(&topology, rates.as_deref());
        let mut loss = loss::Tally::new(cluster, &topology, min_isr);
        let mut brokers = Vec::new();
        for (index, list) in assignment.iter().enumerate() {
            brokers.clear();
            brokers.extend(list.iter().map(|&id| topology.position(id)));
            load.add(index, &brokers);
            loss.add(index, &brokers);
            if topology.has_racks() {
                coverage.add(cluster, &topology, index, &brokers);
                links.add(cluster, index, &brokers);
            }
        }
        let outages = failover::outages(cluster, objective, assignment);
        let balance = load.finish();
        Self {
            failover: Failover::new(cluster, &outages, &balance),
            balance,
            coverage: topology.has_racks().then_some(coverage),
            links: topology.has_racks().then(|| links.finish()),
            losses: loss.finish(),
        }
    }

    /// Measures `today`, when the brokers that `request` empties or demotes still have their share.
    pub fn before(
        cluster: &Cluster,
        request: &Request,
        today: &[Replicas],
        min_isr: Option<u32>,
    ) -> Self {
        let unchanged = Request {
            remove_broker: Vec::new(),
            drop_broker: Vec::new(),
            replace_broker: Vec::new(),
            demote_broker: Vec::new(),
            demote_rack: Vec::new(),
            ..request.clone()
        };
        Self::new(cluster, &unchanged, today, min_isr)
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
