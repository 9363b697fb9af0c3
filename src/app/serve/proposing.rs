//! Chooses the one proposal that is open: the most pressing that may run now, or else the most pressing.

use std::{collections::VecDeque, sync::Arc};

use anyhow::{Context, Result};

use super::{
    guards::{Guards, Work},
    needs::without_daily_budget,
    service::Offer,
    wait::Wait,
    world::Reading,
};
use crate::{
    app::{
        given::GivenPlan,
        propose::{Choice, Config, Decision, Need, Survey, decide},
    },
    formats::{
        proposals::{Folder, JobKind, Proposal},
        rollout::PlanFiles,
    },
    model::units::Bytes,
    planner::Control,
    report::{CompareReport, Finding, service::ProposalReport},
    rollout::Status,
};

pub struct Chooser<'a> {
    pub config: &'a Config,
    pub reading: &'a Reading,
    pub is_live: bool,
    pub folder: &'a Folder,
    pub guards: Guards<'a>,
    pub control: &'a Control,
    /// Why each need that was passed over was.
    pub waits: Vec<Wait>,
}

/// A decision, with the survey that it was made on.
pub type Chosen = (Survey, Decision);

impl Chooser<'_> {
    /// `None` if nothing is to be proposed.
    pub fn choose(&mut self, groups: Vec<Vec<Need>>) -> Option<Chosen> {
        let (mut first, mut is_fault_waiting) = (None, false);
        for group in groups {
            let purpose = group[0].purpose.clone().expect("the service's needs have one");
            // A rebalance mends faults too, and must not get round a mode that asks for a person.
            if purpose.kind == JobKind::Rebalance && is_fault_waiting {
                continue;
            }
            let may_lack_rates = purpose.kind.mends_faults();
            let no_rates = self.reading.rates_error.clone().filter(|_| !may_lack_rates);
            if let Some(wait) = no_rates.map(Wait::NoRates).or(self.guards.veto(&purpose)) {
                is_fault_waiting |= purpose.kind.mends_faults();
                // Nobody needs to hear that what they turned off is off, unless the cluster suffers.
                let is_news = may_lack_rates || !matches!(wait, Wait::Off(_));
                self.waits.extend(Some(wait).filter(|wait| is_news && !self.waits.contains(wait)));
                continue;
            }
            let Some((chosen, work)) = self.first_with_a_plan(purpose.kind, group) else {
                continue;
            };
            let Some(work) = work else { return Some(chosen) };
            if self.guards.veto(&work.purpose).is_some() {
                continue;
            }
            if self.is_live && self.guards.objection(&work).is_none() {
                return Some(chosen);
            }
            is_fault_waiting |= purpose.kind.mends_faults();
            first.get_or_insert(chosen);
        }
        first
    }

    /// There is no work if the decision is to hold back.
    fn first_with_a_plan(
        &mut self,
        kind: JobKind,
        group: Vec<Need>,
    ) -> Option<(Chosen, Option<Work>)> {
        let (mut wait, mut needs) = (None, VecDeque::from(group));
        while let Some(need) = needs.pop_front() {
            let causes = need.causes.join(" ");
            wait = Some(match self.attempt(need.clone()) {
                Ok(((_, Decision { choice: Choice::Nothing, reasons, .. }), _)) => match kind
                    .mends_faults()
                {
                    true => {
                        Wait::NoPlan(kind, format!("{causes} {}", reasons.join(" ")).trim().into())
                    }
                    false => Wait::NothingToDo(reasons.join(" ")),
                },
                Ok(planned) => return Some(planned),
                Err(error) => {
                    // What cannot be done within a day's budget is for a person to approve.
                    needs.extend(without_daily_budget(self.config, need));
                    Wait::NoPlan(
                        kind,
                        format!("{causes} Planning failed: {error:#}.").trim().into(),
                    )
                }
            });
        }
        self.waits
            .extend(wait.filter(|wait| !self.waits.iter().any(|other| wait.continues(other))));
        None
    }

    fn attempt(&self, need: Need) -> Result<(Chosen, Option<Work>)> {
        let survey = Survey::new(self.reading.cluster.clone(), self.is_live, self.config, need)?;
        let decision = decide(self.config, &survey, self.folder, self.control)?;
        let work = match &decision.choice {
            Choice::Hold(_) | Choice::Nothing => None,
            Choice::Keep(pending) => {
                let kept = self.folder.newest_first().find(|old| old.record.id == pending.id);
                let kept = kept.expect("a decision keeps only what is in the folder");
                Some(work_of(kept, &PlanFiles::read(&kept.path)?, &survey.status(&kept.path)?)?)
            }
            Choice::Propose(draft) => draft.purpose.clone().map(|purpose| {
                let report = &draft.planned.report;
                let intra_broker = report.changes.log_dir_bytes.unwrap_or_default();
                let bytes = report.changes.total.bytes.map(|bytes| Bytes(bytes.0 + intra_broker.0));
                Work { purpose, bytes, risks: report.risks.iter().map(|risk| risk.kind).collect() }
            }),
        };
        Ok(((survey, decision), work))
    }
}

fn work_of(proposal: &Proposal, plan: &PlanFiles, status: &Status) -> Result<Work> {
    Ok(Work {
        purpose: proposal
            .record
            .purpose
            .clone()
            .context("it is a proposal of `rackplan propose`")?,
        bytes: status.bytes_left.map(|bytes| Bytes(bytes + status.log_dir_bytes_left)),
        risks: plan.record.risks().iter().map(|risk| risk.kind).collect(),
    })
}

/// The proposal as its files are now, measured against the cluster as it is now.
pub fn offer(config: &Config, survey: &Survey, proposal: &Proposal) -> Result<Offer> {
    let plan = PlanFiles::read(&proposal.path)?;
    let work = work_of(proposal, &plan, &survey.status(&proposal.path)?)?;
    let compare = || {
        let subject = config.planning.options.subject(&survey.cluster, &survey.request);
        let GivenPlan { after, dirs, .. } = GivenPlan::read(&survey.cluster, &proposal.path)?;
        let mut comparison = CompareReport::new(subject);
        comparison.add(subject, "After".into(), &after, &dirs).map(|()| comparison)
    };
    let comparison = (!plan.partitions.is_empty()).then(compare).transpose()?;
    let report = ProposalReport {
        version: 1,
        id: proposal.record.id.clone(),
        kind: work.purpose.kind,
        created: proposal.record.created,
        summary: proposal.record.summary.clone(),
        risks: plan.record.risks().into_iter().map(Finding::Risk).collect(),
        comparison,
    };
    Ok(Offer { report: Arc::new(report), plan_id: plan.id, work })
}
