//! The report of `plan`, which the bundle keeps as `report.json`.

use std::cmp::Reverse;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Changes, ClusterFacts, Cost, DiskCheck, Finding, FindingKind, Subject, VERSION, advice, causes,
    facts, format::number, log_dirs::DirAudit, proof::GoalProof, review, risks, unknowns,
};
use crate::{
    formats::fingerprint::fingerprint,
    model::{
        cluster::Cluster,
        dir_plan::DirPlan,
        request::Request,
        risk::{Risk, RiskKind},
        units::BytesPerSec,
        warning::Warning,
    },
    plan::{self, FrontierPoint, Plan, ReorderOnly},
    planner::sizing::Shrink,
    report::stats::Audit,
    rollout::{self, Advice, Batch, Rollout},
};

const MAX_LISTED: usize = 1000;

/// A verified plan with its batches and its report: all that a bundle needs.
pub struct Planned {
    pub plan: Plan,
    pub rollout: Rollout,
    pub report: PlanReport,
}

impl Planned {
    /// A rate that outruns the live writes, if those keep the plan from ending at its own.
    pub fn throttle_that_ends(&self, cluster: &Cluster) -> Option<BytesPerSec> {
        let Self { plan, rollout, report } = self;
        rollout.too_busy.first()?;
        // A named throttle gets larger batches, with more writes in each.
        let throttle = report.throttle.throttle_bytes_per_sec;
        let settings = rollout::Settings { throttle, ..report.rollout_settings.clone() };
        let named =
            Rollout::new(cluster, &report.request, &plan.after, &plan.dirs, &settings).ok()?;
        Some(BytesPerSec(2 * named.advice.floor_bytes_per_sec?.0))
    }
}

impl AsRef<Plan> for Planned {
    fn as_ref(&self) -> &Plan {
        &self.plan
    }
}

/// What `rackplan plan` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct PlanReport {
    pub version: u32,
    /// Names the starting point: the brokers, their racks and every replica list.
    pub fingerprint: String,
    pub cluster: ClusterFacts,
    pub request: Request,
    /// The file that `--from` named. Its plan has no `goals`, since nothing is proven about it.
    pub from: Option<String>,
    /// Null without `--shrink`. `request` has its brokers among those removed.
    pub shrink: Option<Shrink>,
    pub rollout_settings: rollout::Settings,
    /// Whether `--time-limit` or Ctrl-C ended the search, so that another run may differ.
    pub cut_short: bool,
    /// In rank order.
    pub goals: Vec<GoalProof>,
    /// The parts of the request that cannot be met.
    pub unmet: Vec<Unmet>,
    /// Outcomes that the operator may not have meant. With any, `apply` needs `--accept-risk`.
    /// That flag takes their kinds.
    #[serde(serialize_with = "super::finding::serialize_risks")]
    #[schemars(with = "Vec<Finding>")]
    pub risks: Vec<Risk>,
    pub warnings: Vec<Warning>,
    /// What no plan can fix, and what would.
    pub advice: Vec<Finding>,
    pub before: Audit,
    pub after: Audit,
    pub changes: Changes,
    /// Null unless the plan copies something.
    pub leaders_only: Option<LeadersOnly>,
    pub disk: DiskCheck,
    pub batches: Batches,
    /// The partitions in `election.json`: their preferred leader changes, or is not leading now.
    pub elections: u64,
    /// Those of them that move a group, transaction or share coordinator.
    pub coordinator_elections: u64,
    pub throttle: Advice,
    /// Set if live writes keep the plan from ending at its own throttle.
    #[serde(skip)]
    pub throttle_that_ends: Option<BytesPerSec>,
    /// Null without `--cross-rack-price`.
    pub cost: Option<Cost>,
    /// Empty without `--frontier`.
    pub frontier: Vec<Budget>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Unmet {
    /// Why, and the way out.
    pub cause: String,
    pub count: u64,
    /// The first 1,000.
    pub partitions: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Batches {
    pub count: u64,
    /// The first 1,000, in running order. `throttle.batch_seconds` matches them.
    pub listed: Vec<Batch>,
}

/// What `--leaders-only` would reach without copying anything.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct LeadersOnly {
    pub least_leaders: u64,
    pub most_leaders: u64,
    /// Null if racks are ignored or some are unknown.
    pub crossing_links: Option<u64>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Budget {
    /// The part of the whole plan's copying that it allows.
    pub share: f64,
    /// Null when the request alone needs more.
    pub buys: Option<FrontierResult>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FrontierResult {
    /// With none listed.
    pub changes: Changes,
    pub after: Audit,
}

/// The report's passes over the cluster as it is, which need not wait for the plan.
pub struct Start {
    before: Audit,
    fingerprint: String,
    facts: ClusterFacts,
}

impl Start {
    pub fn new(subject: Subject) -> Self {
        let (cluster, before) = (subject.cluster, subject.audit_today());
        Self { before, fingerprint: fingerprint(cluster), facts: ClusterFacts::new(subject) }
    }
}

/// The report's passes over the plan, which need not wait for the batches.
pub struct Measured<'a> {
    dirs: DirAudit<'a>,
    after: Audit,
    changes: Changes,
    advice: Vec<Finding>,
}

impl<'a> Measured<'a> {
    pub fn new(subject: Subject<'a>, plan: &Plan) -> Self {
        let Subject { cluster, request, settings, .. } = subject;
        // The plan's fair shares hold unless the RFs differ.
        let same_rfs = request.drop_broker.is_empty()
            && cluster.topics.iter().all(|topic| topic.replication_factor.is_none());
        Self {
            after: match same_rfs {
                true => {
                    Audit::against(&plan.objective, cluster, &plan.after, settings.assume_min_isr)
                }
                false => subject.audit(&plan.after),
            },
            changes: Changes::new(cluster, &plan.after, &plan.dirs, &plan.changes),
            dirs: DirAudit::of_plan(subject, &plan.after, &plan.dirs),
            advice: advice::find(subject, &plan.after),
        }
    }
}

impl PlanReport {
    /// For a plan from the file `name`: adds what `compare` would find in it.
    pub fn add_review(&mut self, subject: Subject, plan: &Plan, rollout: &Rollout, name: String) {
        let dirs = DirAudit::of_plan(subject, &plan.after, &plan.dirs);
        let dirs = dirs.in_batches(&rollout.volume_peak_bytes);
        let given = (&plan.after[..], &self.changes, &dirs);
        for finding in review::find(subject, [&self.before, &self.after], given, None) {
            let message = finding.to_string();
            match (finding.kind(), finding) {
                (_, Finding::Risk(risk)) => self.risks.push(risk),
                (FindingKind::RequestUnmet, _) => self.unmet.push(Unmet::new(message, &[])),
                (FindingKind::OverfullDisk, _) => {
                    let message = format!(
                        "{message} `rackplan apply` also needs a --max-disk-fill above that."
                    );
                    self.risks.push(RiskKind::OverfullDisk.with_message(message));
                }
                (FindingKind::PolicyBreach, _) => {
                    self.risks.push(RiskKind::PolicyBreach.with_message(message));
                }
                _ => self.warnings.push(Warning::Other(message)),
            }
        }
        self.from = Some(name);
    }

    /// Adds what smaller budgets would buy.
    pub fn add_frontier(&mut self, subject: Subject, points: Vec<FrontierPoint>, cut_short: bool) {
        let Subject { cluster, settings, .. } = subject;
        let budget = |FrontierPoint { share, after }| Budget {
            share,
            buys: after.map(|after| FrontierResult {
                changes: Changes {
                    listed: Vec::new(),
                    ..Changes::new(cluster, &after, &DirPlan::default(), &[])
                },
                after: Audit::new(cluster, &self.request, &after, settings.assume_min_isr),
            }),
        };
        self.frontier = points.into_iter().map(budget).collect();
        if cut_short {
            self.warnings.push(Warning::FrontierCutShort);
        }
    }

    pub fn new(
        subject: Subject,
        plan: &Plan,
        rollout: &Rollout,
        Start { before, fingerprint, facts }: Start,
        Measured { dirs, after, changes, advice }: Measured,
    ) -> Self {
        let request = subject.request;
        let warnings = facts::warnings(subject).into_iter().chain(plan.warnings.iter().cloned());
        let warnings = warnings.chain(risks::standing_overloads(subject, &before, &after));
        let warnings = warnings.chain(causes::too_late(subject, &before, &rollout.advice));
        let unmet = |unmet: &plan::Unmet| Unmet::new(unmet.cause.clone(), &unmet.partitions);
        let proof = |&outcome| GoalProof::new(outcome, &plan.objective, &plan.after);
        Self {
            version: VERSION,
            fingerprint,
            cluster: facts,
            request: request.clone(),
            from: None,
            shrink: None,
            rollout_settings: subject.rollout.clone(),
            cut_short: plan.cut_short,
            goals: plan.goals.iter().map(proof).collect(),
            unmet: plan.unmet.iter().map(unmet).collect(),
            risks: [
                risks::find(subject, &before, &after, &changes),
                unknowns::find(subject, &plan.after, &plan.dirs),
                rollout.advice.risks().cloned().collect(),
            ]
            .concat(),
            warnings: warnings
                .unique_by(Warning::to_string)
                .sorted_by_key(|own| Reverse(own.severity()))
                .collect(),
            advice,
            leaders_only: plan.reorder_only.as_ref().map(|r| LeadersOnly::new(r, &before, request)),
            disk: DiskCheck::new(subject, rollout.peak_bytes.as_deref())
                .with_change(&before, &after)
                .with_dirs(&dirs.in_batches(&rollout.volume_peak_bytes)),
            batches: Batches {
                count: rollout.batches.len() as u64,
                listed: first(&rollout.batches),
            },
            throttle: Advice {
                batch_seconds: first(&rollout.advice.batch_seconds),
                ..rollout.advice.clone()
            },
            throttle_that_ends: None,
            cost: Cost::new(subject, &before, &after, &changes),
            elections: rollout.elections() as u64,
            coordinator_elections: rollout.coordinator_elections(subject.cluster) as u64,
            frontier: Vec::new(),
            before,
            after,
            changes,
        }
    }
}

impl Unmet {
    pub fn new(cause: String, partitions: &[String]) -> Self {
        Self { cause, count: partitions.len() as u64, partitions: first(partitions) }
    }

    /// The cause, then the first few partitions.
    pub fn sentence(&self) -> String {
        let (cause, shown) = (&self.cause, &self.partitions[..self.partitions.len().min(10)]);
        match (shown.join(", "), self.count - shown.len() as u64) {
            _ if shown.is_empty() => cause.clone(),
            (names, 0) => format!("{cause} Partitions: {names}."),
            (names, more) => format!("{cause} Partitions: {names} and {} more.", number(more)),
        }
    }
}

impl LeadersOnly {
    fn new(reordered: &ReorderOnly, before: &Audit, request: &Request) -> Self {
        let brokers = reordered.leaders.iter().zip(&before.balance.brokers);
        let leaders = brokers.filter(|&(&n, b)| n > 0 || b.leaders.fair_share > 0.0).map(|b| *b.0);
        let (least_leaders, most_leaders) = leaders.minmax().into_option().unwrap_or_default();
        let known = !request.ignore_racks && before.links.as_ref().is_some_and(|l| l.unknown == 0);
        Self { least_leaders, most_leaders, crossing_links: known.then_some(reordered.links) }
    }
}

fn first<T: Clone>(items: &[T]) -> Vec<T> {
    items[..items.len().min(MAX_LISTED)].to_vec()
}
