//! What `check`, `plan` and `compare` have to say, as data. These types are the JSON formats.

mod advice;
pub mod bundle;
mod changes;
mod check;
mod compare;
mod cost;
mod disk;
mod facts;
mod faults;
mod finding;
mod plan;
mod proof;
mod rejection;
pub mod render;
mod risks;
pub mod say;
pub mod stats;

use schemars::JsonSchema;
use serde::Serialize;

pub use changes::{Change, Changes};
pub use check::CheckReport;
pub use compare::{CompareReport, Compared};
pub use cost::Cost;
pub use disk::DiskCheck;
pub use facts::ClusterFacts;
pub use finding::Finding;
pub use plan::{Budget, PlanReport, Planned, Unmet};
pub use rejection::accept;

use crate::{
    model::{cluster::Cluster, request::Request},
    rollout,
};

/// Raised when a field is removed or changes its meaning; adding one does not raise it.
const VERSION: u32 = 1;

/// Where `--help` lists the settings.
pub const HEADING: &str = "Report";

/// What a report may take for granted. None of it changes a plan.
#[derive(Clone, Copy, Debug, Default, clap::Args, Serialize, JsonSchema)]
#[schemars(rename = "ReportSettings")]
#[group(id = "report")]
pub struct Settings {
    /// Show what replication across racks costs at this price for each GB, such as 0.02
    #[arg(long, value_name = "PRICE", value_parser = cost::parse_price, help_heading = HEADING)]
    pub cross_rack_price: Option<f64>,
    /// For rack losses, the min ISR of topics whose own is unknown [default: 2 from RF 3, else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = HEADING)]
    pub assume_min_isr: Option<u32>,
}

/// Everything that a report is about. The cluster has been through [`Request::prepare`].
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a Request,
    pub rollout: &'a rollout::Settings,
    pub settings: Settings,
}
