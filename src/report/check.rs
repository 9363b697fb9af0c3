//! The report of `check`: the cluster as it is, and what in it deserves a look.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    ClusterFacts, DiskCheck, Finding, Subject, VERSION, advice, cost, disk, facts, faults,
};
use crate::{
    report::stats::{Audit, Places, Shapes},
    rollout,
};

/// What `rackplan check` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CheckReport {
    pub version: u32,
    /// Names the brokers, their racks and every replica list.
    pub fingerprint: String,
    pub cluster: ClusterFacts,
    /// With any, `--exit-code` exits 3.
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
    /// What no plan can fix, and what would.
    pub advice: Vec<Finding>,
    pub now: Audit,
    pub shapes: Shapes,
    pub disk: DiskCheck,
    /// Null without `--cross-rack-price`.
    pub cross_rack_price: Option<f64>,
    /// What replication across racks costs in 30 days. Null without a price, rates or racks.
    pub monthly_cost: Option<f64>,
}

impl CheckReport {
    pub fn new(subject: Subject) -> Self {
        let Subject { cluster, request, settings, .. } = subject;
        let today = cluster.assignment();
        let now = Audit::new(cluster, request, &today, settings.assume_min_isr);
        let places = Places::today(cluster);

        Self {
            version: VERSION,
            fingerprint: rollout::fingerprint(cluster),
            cluster: ClusterFacts::new(subject),
            findings: faults::find(subject, &places, &now),
            warnings: facts::warnings(subject)
                .into_iter()
                .chain(faults::in_flux(cluster))
                .collect(),
            advice: advice::find(subject, &today),
            shapes: Shapes::new(&places, &today),
            disk: DiskCheck::new(subject, disk::held(&now).as_deref()),
            cross_rack_price: settings.cross_rack_price,
            monthly_cost: cost::monthly(subject, &now),
            now,
        }
    }
}
