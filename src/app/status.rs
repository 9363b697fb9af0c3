//! Says what is running, moving and throttled, and how far a plan is.

use std::{fmt, path::Path};

use anyhow::Result;
use serde::Serialize;

use crate::{
    execute::Overview,
    model::warning::Warning,
    rollout::{Overrides, State, Status},
    source::Source,
};

/// The JSON report. Either scope gives `version` and `warnings`.
#[derive(Serialize)]
pub struct StatusReport {
    #[serde(flatten)]
    scope: Scope,
    cluster: Overview,
    /// The plan is done or, without a plan, nothing is running, moving, left over or unread.
    #[serde(skip)]
    pub is_settled: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Scope {
    Plan(Box<Status>),
    Cluster { version: u32, warnings: Vec<Warning> },
}

pub fn status(source: &Source, bundle: Option<&Path>, given: Overrides) -> Result<StatusReport> {
    let (cluster, overview) = Overview::load(source)?;
    let is_live = source.live().is_some();
    let mut warnings = overview.warnings.clone();
    let (is_settled, scope) = if let Some(bundle) = bundle {
        let [throttle, log_dir_throttle] = overview.rates_in_use;
        let overrides =
            Overrides { throttle: given.throttle.or(throttle), log_dir_throttle, ..given };
        let stored = |plan_id: &str| overview.rollback_of(plan_id);
        let mut status = Status::with_stored_rollback(bundle, cluster, is_live, overrides, stored)?;
        status.warnings.extend(warnings);
        (status.state == State::Done, Scope::Plan(status.into()))
    } else {
        warnings.extend((!is_live).then_some(Warning::RunsUnchecked));
        warnings.extend(cluster.warnings);
        (overview.is_calm(), Scope::Cluster { version: 1, warnings })
    };
    Ok(StatusReport { scope, cluster: overview, is_settled })
}

impl StatusReport {
    pub fn warnings(&self) -> &[Warning] {
        match &self.scope {
            Scope::Plan(status) => &status.warnings,
            Scope::Cluster { warnings, .. } => warnings,
        }
    }
}

impl fmt::Display for StatusReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scope::Plan(status) = &self.scope else { return self.cluster.fmt(f) };
        status.fmt(f)?;
        self.cluster.notes().iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}
