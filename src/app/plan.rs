//! Plans a request: the replica lists, then the batches, the report and the bundle.

use std::{
    collections::BTreeSet, num::NonZeroUsize, path::PathBuf, sync::atomic::Ordering, time::Instant,
};

use anyhow::Result;

use super::{
    Options,
    given::plan_given,
    runnable::{note_if_endless, plan_once, plan_runnable},
};
use crate::{
    model::{
        cluster::Cluster,
        request::{Request, RequestSpec},
    },
    plan::Plan,
    planner::{self, Control, sizing},
    report::{Planned, Subject, bundle},
};

/// What only `plan` takes.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    /// Take the lists from this file, and search for none.
    pub from: Option<PathBuf>,
    /// Choose this many more brokers, and empty them.
    pub shrink: Option<NonZeroUsize>,
    /// Report what smaller budgets would buy.
    pub frontier: bool,
    pub bundle: Option<Destination>,
}

/// Where a bundle is to be written.
#[derive(Clone, Debug)]
pub struct Destination {
    pub folder: PathBuf,
    /// Replace a bundle that is there.
    pub force: bool,
}

impl Destination {
    /// Refuses a folder that [`plan`] would refuse, without the wait for a reading and a search.
    pub fn check(&self) -> Result<()> {
        bundle::ensure_free(&self.folder, self.force)
    }
}

/// The plan, and the resolved cluster that its indexes refer to. A search that `control` stops
/// gives the best plan so far, and the bundle is still written whole.
pub fn plan(
    cluster: Cluster,
    options: &Options,
    extras: &PlanOptions,
    control: &Control,
) -> Result<(Cluster, Planned)> {
    let (cluster, request) = options.request.resolve(cluster)?;
    let subject = options.subject(&cluster, &request);
    let mut planned = match (&extras.from, extras.shrink) {
        (Some(path), _) => plan_given(subject, path)?,
        (None, Some(count)) => shrink(subject, count.get(), control)?,
        (None, None) => plan_runnable(subject, control)?,
    };
    if extras.frontier {
        // The report's request has the brokers that `shrink` chose.
        let points = planner::frontier(&cluster, &planned.report.request, &planned.plan, control)?;
        let is_cut_short = control.interrupted.load(Ordering::Relaxed)
            || control.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        planned.report.add_frontier(subject, points, is_cut_short);
    }
    if let Some(Destination { folder, force }) = &extras.bundle {
        bundle::write(folder, *force, &cluster, &planned)?;
    }
    Ok((cluster, planned))
}

/// The verified replica lists alone, with no batches and no report.
pub fn plan_lists(
    cluster: Cluster,
    request: &RequestSpec,
    control: &Control,
) -> Result<(Cluster, Plan)> {
    let (cluster, request) = request.resolve(cluster)?;
    let plan = planner::make(&cluster, &request, control)?;
    Ok((cluster, plan))
}

fn shrink(subject: Subject, count: usize, control: &Control) -> Result<Planned> {
    let planner = |_: &Cluster, request: &Request| {
        plan_once(Subject { request, ..subject }, &BTreeSet::new(), control)
    };
    let (shrink, mut planned) = sizing::shrink(subject.cluster, subject.request, count, &planner)?;
    planned.report.shrink = Some(shrink);
    note_if_endless(subject, &mut planned);
    Ok(planned)
}
