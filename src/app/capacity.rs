//! Sizes a cluster for a growth and a loss.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{
    Options,
    runnable::{plan_runnable, with_batches},
};
use crate::{
    model::{cluster::Cluster, request::Request, units::Fraction},
    planner::{
        self, Control,
        sizing::{self, Planners, Question, Survive},
    },
    report::CapacityReport,
    rollout::NoSafeOrder,
};

/// `survive` defaults to a rack's loss, or to a broker's in a cluster without racks.
pub fn capacity(
    cluster: Cluster,
    options: &Options,
    growth: Fraction,
    survive: Option<Survive>,
    control: &Control,
) -> Result<CapacityReport> {
    let (cluster, request) = options.request.resolve(cluster)?;
    let mut racks = cluster.brokers.iter().filter_map(|broker| broker.rack.as_ref());
    let has_racks = !request.ignore_racks && !racks.all_equal();
    let survive = survive.unwrap_or(if has_racks { Survive::Rack } else { Survive::Broker });
    ensure!(
        has_racks || survive != Survive::Rack,
        "--survive rack needs brokers in at least two racks. Give their racks with --racks, or pass --survive broker"
    );
    let (subject, asked) = (options.subject(&cluster, &request), Question { growth, survive });
    let drafting = &Control { is_draft: true, ..control.clone() };
    let draft = &|cluster: &Cluster, request: &Request| planner::make(cluster, request, drafting);
    // A plan that live writes would stall is kept, with its risk: the brokers do all the same.
    let batch = &|cluster: &Cluster, request: &Request, plan| {
        let subject = options.subject(cluster, request);
        match with_batches(subject, || Ok(plan)) {
            Err(error) if error.is::<NoSafeOrder>() => plan_runnable(subject, drafting),
            outcome => outcome,
        }
    };
    let sizing = sizing::size(&cluster, &request, asked, Planners { draft, batch })?;
    Ok(CapacityReport::new(subject, asked, sizing))
}
