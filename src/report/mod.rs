//! What the commands have to say, as data. These types are the JSON formats.

mod advice;
pub mod breaches;
pub mod bundle;
mod capacity;
mod causes;
mod changes;
mod check;
mod compare;
mod cost;
mod disk;
mod facts;
mod faults;
mod finding;
mod finding_kind;
pub mod format;
pub mod given_dirs;
mod log_dirs;
mod maintenance;
mod place;
mod plan;
mod plan_risk;
mod proof;
mod rejection;
pub mod render;
pub mod review;
mod risks;
pub mod service;
pub mod stats;
pub mod top;
mod unknowns;

pub use crate::model::severity::Severity;
pub use capacity::CapacityReport;
pub use causes::may_fill_soon;
pub use changes::{Change, Changes};
pub use check::CheckReport;
pub use compare::{CompareReport, Compared};
pub use cost::{ClientCost, Cost};
pub use disk::DiskCheck;
pub use facts::ClusterFacts;
pub use finding::{Finding, Moment};
pub use finding_kind::FindingKind;
pub use log_dirs::{DirLoad, DirRow};
pub use maintenance::{CanStopReport, RestartOrderReport};
pub use place::PlaceReport;
pub use plan::{Budget, Measured, PlanReport, Planned, Start, Unmet};
pub use rejection::accept;

use crate::{
    model::{
        cluster::{Cluster, Replicas},
        request::Request,
    },
    rollout,
};

/// Raised when a field is removed or changes its meaning; adding one does not raise it.
const VERSION: u32 = 1;

/// What a report may take for granted. None of it changes a plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// The price of each GB that crosses racks.
    pub cross_rack_price: Option<f64>,
    /// The min ISR of topics whose own is unknown.
    pub assume_min_isr: Option<u32>,
}

impl Settings {
    pub fn parse_price(text: &str) -> Result<f64, String> {
        match text.trim().parse() {
            Ok(price) if price > 0.0 && price <= 1e6 => Ok(price),
            _ => Err("expected a price for each GB above 0, such as 0.02, with no currency".into()),
        }
    }

    pub fn parse_min_isr(text: &str) -> Result<u32, String> {
        text.parse().ok().filter(|&n| n > 0).ok_or("expected a whole number from 1".into())
    }
}

/// Everything that a report is about. The request was resolved against the cluster.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a Request,
    pub rollout: &'a rollout::Settings,
    pub settings: Settings,
}

impl Subject<'_> {
    /// Measures `lists` against the shares that the request implies.
    pub fn audit(self, lists: &[Replicas]) -> stats::Audit {
        stats::Audit::new(self.cluster, self.request, lists, self.settings.assume_min_isr)
    }

    /// Measures the cluster before any change that the request asks for.
    fn audit_today(self) -> stats::Audit {
        Subject { request: &self.request.as_is(), ..self }.audit(&self.cluster.assignment())
    }
}
