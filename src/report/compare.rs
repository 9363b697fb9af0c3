//! The report of `compare`: the cluster now and after each plan, whoever made it.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Changes, ClusterFacts, Cost, DiskCheck, Finding, Planned, Subject, VERSION, facts,
    format::{self, count, number},
    given_dirs,
    log_dirs::DirAudit,
    plan_risk::PlanRisk,
    proof::GoalProof,
    review, risks, unknowns,
};
use crate::{
    formats::fingerprint::fingerprint,
    model::{cluster::Replicas, dir_plan::DirPlan, units::BytesPerSec, warning::Warning},
    report::stats::Audit,
    rollout::{self, MAX_COORDINATORS, NoSafeOrder, Rollout},
};

/// A KRaft controller starts this many changes of one request and fails the rest.
const MAX_CHANGES_IN_A_REQUEST: u64 = 10_000;

/// What `rackplan compare` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CompareReport {
    pub version: u32,
    /// Names the starting point: the brokers, their racks and every replica list.
    pub fingerprint: String,
    pub cluster: ClusterFacts,
    pub warnings: Vec<Warning>,
    pub now: Audit,
    /// In the order given.
    pub plans: Vec<Compared>,
    /// rackplan's own plan. Null without `--with-optimal`.
    pub own_plan: Option<OwnPlan>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Compared {
    /// The file's name as it was given.
    pub name: String,
    /// The worst first. With any in `plans`, `--exit-code` exits 3.
    pub findings: Vec<Finding>,
    pub warnings: Vec<Warning>,
    pub after: Audit,
    pub changes: Changes,
    /// For a file, with all its moves started together; for rackplan's own plan, in its batches.
    pub disk: DiskCheck,
    /// The advised or given throttle. Null when nothing is copied or there is no safe order.
    pub throttle_bytes_per_sec: Option<BytesPerSec>,
    /// In safe batches at that throttle. Null without sizes, or if it would never end.
    pub duration_seconds: Option<u64>,
    /// Null without `--cross-rack-price`.
    pub cost: Option<Cost>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct OwnPlan {
    #[serde(flatten)]
    pub compared: Compared,
    /// Whether `--time-limit` or Ctrl-C ended the search.
    pub cut_short: bool,
    pub goals: Vec<GoalProof>,
    #[serde(skip)]
    pub meets_request: bool,
    #[serde(skip)]
    pub ignores_racks: bool,
}

impl CompareReport {
    /// A report with no plans yet.
    pub fn new(subject: Subject) -> Self {
        let cluster = subject.cluster;
        let mut warnings = facts::warnings(subject);
        if cluster.partitions.iter().any(|partition| partition.moving.is_some()) {
            warnings.push(Warning::MovesUnderWay);
        }
        let facts = ClusterFacts::new(subject);
        let unlabelled = cluster.brokers.iter().filter(|b| b.rack.is_none() && b.state.is_up());
        let unlabelled: Vec<_> = unlabelled.map(|broker| broker.id).collect();
        if !unlabelled.is_empty() {
            let on = if facts.racks.is_empty() {
                "any broker".into()
            } else {
                format::brokers(&unlabelled)
            };
            warnings.push(Warning::CoverageUnchecked(on));
        }
        Self {
            version: VERSION,
            fingerprint: fingerprint(cluster),
            cluster: facts,
            warnings,
            now: subject.audit_today(),
            plans: Vec::new(),
            own_plan: None,
        }
    }

    /// Adds the plan that leads to `after`, which [`super::accept`] gave, and names `dirs`.
    pub fn add(
        &mut self,
        subject: Subject,
        name: String,
        after: &[Replicas],
        dirs: &DirPlan,
    ) -> Result<()> {
        let Subject { cluster, request, .. } = subject;
        let audit = subject.audit(after);
        let changes = Changes::new(cluster, after, dirs, &[]);
        let (expected, unnamed) = given_dirs::with_kafkas_choices(cluster, after, dirs);
        let dir_audit = DirAudit::of_plan(subject, after, &expected);
        let peak = dir_audit.broker_peaks();

        let mut risks = risks::find(subject, &self.now, &audit, &changes);
        risks.extend(unknowns::find(subject, after, &expected));
        let mut findings: Vec<_> = risks.into_iter().map(Finding::Risk).collect();
        let plan = (after, &changes, &dir_audit);
        findings.extend(review::find(subject, [&self.now, &audit], plan, peak));
        let advice = match Rollout::new(cluster, request, after, &expected, subject.rollout) {
            Ok(rollout) => rollout.advice,
            Err(error) => {
                findings.push(Finding::NoSafeOrder(error.downcast::<NoSafeOrder>()?.to_string()));
                rollout::Advice::default()
            }
        };
        let mut warnings = advice.warnings;
        warnings.extend(advice.deadline.map(|deadline| Warning::Other(deadline.verdict)));
        if unnamed > 0 {
            warnings.push(Warning::LogDirsGuessed(count(unnamed, "new replica")));
        }
        if changes.coordinator_leader_changes > MAX_COORDINATORS as u64 {
            let risk = PlanRisk::CoordinatorsAtOnce(changes.coordinator_leader_changes);
            findings.push(Finding::Risk(risk.into()));
        }
        Finding::sort(&mut findings);
        if changes.total.partitions > MAX_CHANGES_IN_A_REQUEST {
            warnings.push(Warning::TooManyChanges(number(MAX_CHANGES_IN_A_REQUEST)));
        }
        self.plans.push(Compared {
            name,
            findings,
            warnings,
            disk: DiskCheck::new(subject, peak)
                .with_change(&self.now, &audit)
                .with_dirs(&dir_audit),
            throttle_bytes_per_sec: advice.throttle_bytes_per_sec,
            duration_seconds: advice.duration_seconds,
            cost: Cost::new(subject, &self.now, &audit, &changes),
            after: audit,
            changes,
        });
        Ok(())
    }

    pub fn add_own(&mut self, Planned { plan, report, .. }: Planned) {
        let (meets_request, ignores_racks) = (report.unmet.is_empty(), report.request.ignore_racks);
        let unmet = report.unmet.into_iter().map(|unmet| Warning::Other(unmet.cause));
        let warnings = unmet.chain(plan.warnings).chain(report.throttle.other_warnings().cloned());
        let compared = Compared {
            name: "rackplan".into(),
            findings: report.risks.into_iter().map(Finding::Risk).collect(),
            warnings: warnings.filter(|warning| !self.warnings.contains(warning)).collect(),
            after: report.after,
            changes: report.changes,
            disk: report.disk,
            throttle_bytes_per_sec: report.throttle.throttle_bytes_per_sec,
            duration_seconds: report.throttle.duration_seconds,
            cost: report.cost,
        };
        self.own_plan = Some(OwnPlan {
            compared,
            cut_short: report.cut_short,
            goals: report.goals,
            meets_request,
            ignores_racks,
        });
    }

    /// The given plans, then rackplan's own.
    pub fn all_plans(&self) -> impl Iterator<Item = &Compared> {
        self.plans.iter().chain(self.own_plan.iter().map(|own| &own.compared))
    }

    /// The cluster's warnings, then each plan's under its name.
    pub fn all_warnings(&self) -> impl Iterator<Item = Warning> {
        let of_plans = self.all_plans().flat_map(|plan| {
            plan.warnings.iter().map(|warning| Warning::OfPlan {
                name: plan.name.clone(),
                warning: warning.clone().into(),
            })
        });
        self.warnings.iter().cloned().chain(of_plans)
    }
}
