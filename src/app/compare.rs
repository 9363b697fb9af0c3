//! Measures reassignment files, whoever made them, against the cluster as it is.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{Options, given::GivenPlan, runnable::plan_runnable};
use crate::{
    model::{cluster::Cluster, request::Request},
    planner::{self, Control},
    report::{Change, CompareReport},
};

pub struct Comparison<'a> {
    pub report: CompareReport,
    options: &'a Options,
    cluster: Cluster,
    request: Request,
    plans: Vec<GivenPlan>,
}

/// Each path is a reassignment file or a bundle. The error names every plan that is rejected.
pub fn compare<'a>(
    cluster: Cluster,
    options: &'a Options,
    paths: &[PathBuf],
) -> Result<Comparison<'a>> {
    let (cluster, request) = options.request.resolve(cluster)?;
    // A gate must not pass a plan whose rack coverage is unknown, unless told to.
    planner::refuse_unknown_racks(&cluster, &request)?;
    let (plans, rejections): (Vec<_>, Vec<_>) =
        paths.iter().map(|path| GivenPlan::read(&cluster, path)).partition_result();
    ensure!(rejections.is_empty(), rejections.iter().map(|error| format!("{error:#}")).join("\n"));

    let subject = options.subject(&cluster, &request);
    let mut report = CompareReport::new(subject);
    for GivenPlan { name, after, dirs, .. } in &plans {
        report.add(subject, name.clone(), after, dirs)?;
    }
    Ok(Comparison { report, options, cluster, request, plans })
}

impl Comparison<'_> {
    /// Searches for rackplan's own plan, and adds that to the report.
    pub fn add_own_plan(&mut self, control: &Control) -> Result<()> {
        let planned = plan_runnable(self.options.subject(&self.cluster, &self.request), control)?;
        self.report.add_own(planned);
        Ok(())
    }

    /// Every change of the given plan at `index`.
    pub fn changes(&self, index: usize) -> impl Iterator<Item = Change> {
        let GivenPlan { after, dirs, .. } = &self.plans[index];
        Change::all(&self.cluster, after, dirs, &[])
    }
}
