//! The report of `check`: the cluster as it is, and what in it deserves a look.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    ClientCost, ClusterFacts, DiskCheck, Finding, Subject, VERSION, advice, cost, disk, facts,
    faults, log_dirs::DirAudit,
};
use crate::{
    execute::Overview,
    formats::fingerprint::fingerprint,
    model::warning::Warning,
    objective::Objective,
    report::stats::{Audit, Leadership, Shapes},
};

/// What `rackplan check` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CheckReport {
    pub version: u32,
    /// Names the brokers, their racks and every replica list.
    pub fingerprint: String,
    pub cluster: ClusterFacts,
    /// The worst first. With any, `--exit-code` exits 3.
    pub findings: Vec<Finding>,
    pub warnings: Vec<Warning>,
    /// What no plan can fix, and what would.
    pub advice: Vec<Finding>,
    pub now: Audit,
    /// Who leads just now; `now` counts preferred leaders. Null if the input does not show that.
    pub leadership: Option<Leadership>,
    pub shapes: Shapes,
    pub disk: DiskCheck,
    /// Null without `--cross-rack-price`.
    pub cross_rack_price: Option<f64>,
    /// What replication across racks costs in 30 days. Null without a price, rates or racks.
    pub monthly_cost: Option<f64>,
    /// The same for producers and consumers.
    pub monthly_client_cost: Option<ClientCost>,
}

impl CheckReport {
    /// Adds what only a live cluster shows.
    pub fn with_throttles(mut self, overview: &Overview) -> Self {
        self.findings.extend(overview.findings().map(Finding::LeftOverThrottles));
        Finding::sort(&mut self.findings);
        self.warnings.extend_from_slice(&overview.warnings);
        self
    }

    pub fn new(subject: Subject) -> Self {
        let Subject { cluster, request, settings, .. } = subject;
        let today = cluster.assignment();
        let (leadership, dirs) = (Leadership::of(cluster), DirAudit::today(subject));
        let objective = Objective::of(cluster, request, &today);
        let now = Audit::against(&objective, cluster, &today, settings.assume_min_isr);
        let findings = faults::find(subject, &objective, &today, &now, &dirs, leadership.as_ref());
        let shapes = now.coverage.as_ref().map(|coverage| Shapes::new(cluster, coverage, &today));

        Self {
            version: VERSION,
            fingerprint: fingerprint(cluster),
            cluster: ClusterFacts::new(subject),
            warnings: facts::warnings(subject)
                .into_iter()
                .chain(faults::in_flux(cluster, &findings))
                .collect(),
            advice: faults::still_registered(cluster)
                .chain(advice::find(subject, &today))
                .collect(),
            shapes: shapes.unwrap_or_default(),
            disk: DiskCheck::new(subject, dirs.broker_peaks().or(disk::held(&now).as_deref()))
                .with_dirs(&dirs),
            cross_rack_price: settings.cross_rack_price,
            monthly_cost: cost::monthly(subject, &now),
            monthly_client_cost: ClientCost::new(subject, &now),
            findings,
            leadership,
            now,
        }
    }
}
