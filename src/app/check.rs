//! Audits a cluster as it is.

use anyhow::Result;

use super::Options;
use crate::{
    execute::Overview,
    model::{cluster::Cluster, goal::Goal, request::RequestSpec},
    planner,
    report::{
        CheckReport,
        top::{Asked, TopReport},
    },
    source::Source,
};

/// Refuses an input that does not describe the brokers, unless `allow_unknown_racks`.
pub fn check(source: &Source, options: &Options, allow_unknown_racks: bool) -> Result<CheckReport> {
    let (cluster, overview) = Overview::load(source)?;
    // Naming the goals makes even a short sample of rates count.
    let request = RequestSpec { goals: Goal::all(), ..options.request.clone() };
    let (cluster, request) = request.resolve(cluster)?;
    // Racks missing on only some brokers are a finding here, and no reason to refuse.
    if !cluster.brokers_described && !allow_unknown_racks {
        planner::refuse_unknown_racks(&cluster, &request)?;
    }
    Ok(CheckReport::new(options.subject(&cluster, &request)).with_throttles(&overview))
}

/// The heaviest topics or partitions.
pub fn top(cluster: Cluster, options: &Options, asked: Asked) -> Result<TopReport> {
    let (cluster, request) = options.request.clone().resolve(cluster)?;
    TopReport::new(options.subject(&cluster, &request), asked)
}
