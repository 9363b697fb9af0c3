//! Whether to hold back, stay quiet, keep an earlier proposal or make a new one. Nothing is written.
//!
//! An earlier proposal is judged by its effect on today's cluster. Comparing plans would not do:
//! sizes drift and topics come and go, so nearly every round would find a slightly different one.

use std::time::Instant;

use anyhow::Result;
use itertools::Itertools;

use super::{
    config::Config,
    outcome::Pending,
    survey::Survey,
    triggers::{self, Reading},
};
use crate::{
    app::runnable::plan_runnable_without,
    formats::{
        plan_file::read_plan,
        proposals::{Closed, Ending, Folder, JobKind, Proposal, Purpose},
        run_folder,
    },
    model::{goal::Goal, request::Request, warning::Warning},
    planner::Control,
    report::{self, Change, Planned, Unmet, format, render},
    rollout::{State, Status},
};

const REPLACED: &str = "The cluster has changed, and a newer proposal fits it better.";

pub struct Decision {
    pub choice: Choice,
    pub reasons: Vec<String>,
    /// How the open proposal is closed, unless the choice keeps it.
    pub closing: Option<Closed>,
}

pub enum Choice {
    /// With the proposal that stays open meanwhile.
    Hold(Option<Pending>),
    Nothing,
    Keep(Pending),
    Propose(Box<Draft>),
}

pub struct Draft {
    pub planned: Planned,
    /// Without sizes, so that the same changes give the same bytes.
    pub diff: Vec<u8>,
    pub purpose: Option<Purpose>,
}

impl Decision {
    /// To have no proposal open.
    pub fn nothing(config: &Config, survey: &Survey, folder: &Folder) -> Self {
        let closing = folder.open_proposal().map(|open| {
            let ending = ending(config, open, &survey.status(&open.path));
            let (state, reason) =
                ending.unwrap_or((Ending::Outdated, "It is no longer needed.".into()));
            Closed { id: open.record.id.clone(), state, reason }
        });
        Self { choice: Choice::Nothing, reasons: Vec::new(), closing }
    }
}

pub fn decide(
    config: &Config,
    survey: &Survey,
    folder: &Folder,
    control: &Control,
) -> Result<Decision> {
    let open = folder.open_proposal().map(|open| (open, survey.status(&open.path)));
    let ending = open.as_ref().and_then(|(open, status)| ending(config, open, status));
    let decision = |choice, reasons, otherwise: &str| Decision {
        choice,
        reasons,
        closing: folder.open_proposal().map(|open| {
            let (state, reason) = ending.clone().unwrap_or((Ending::Outdated, otherwise.into()));
            Closed { id: open.record.id.clone(), state, reason }
        }),
    };
    let open = open.as_ref().and_then(|(open, status)| Some((*open, status.as_ref().ok()?)));

    let holds = survey.holds.iter().cloned().chain(under_way(folder, open)).collect_vec();
    if !holds.is_empty() {
        let pending = open.map(|(open, status)| Pending::from_status(open, status));
        return Ok(decision(Choice::Hold(pending), holds, ""));
    }
    let request = &survey.request;
    // With no replica list worth changing, elections may still be worth a proposal.
    let elections_or_nothing = |mut reasons: Vec<String>, why: &str| {
        let Some((reason, draft)) = Draft::of_elections(config, survey, control)? else {
            reasons.push(why.into());
            return Ok(decision(Choice::Nothing, reasons, why));
        };
        let serves = |(open, status): &(&Proposal, &Status)| {
            let needed = draft.planned.report.elections;
            ending.is_none()
                && open.record.purpose == draft.purpose
                && status.batches == 0
                && status.elections_left as u64 >= needed
        };
        let choice = match open.filter(serves) {
            Some((open, status)) => Choice::Keep(Pending::from_status(open, status)),
            None => Choice::Propose(Box::new(draft)),
        };
        Ok(decision(choice, vec![reason], REPLACED))
    };
    // A closed proposal is opened again when the same need comes back, as after a rollback.
    let keep_or_propose = |draft: Draft, reasons, fresh: Option<&[Reading]>| {
        let is_same = |old: &&Proposal| old.diff().is_ok_and(|diff| diff == draft.diff);
        let candidates = folder.current().into_iter().chain(folder.newest_first().filter(is_same));
        let candidates = candidates.filter(|old| old.record.purpose == draft.purpose);
        for old in candidates.unique_by(|old| &old.record.id) {
            if let Some(pending) = still_serves(config, survey, old, fresh) {
                let why = format!("Proposal {} does the job.", old.record.id);
                return Ok(decision(Choice::Keep(pending), reasons, &why));
            }
        }
        Ok(decision(Choice::Propose(Box::new(draft)), reasons, REPLACED))
    };
    if !survey.need.causes.is_empty() {
        let draft = Draft::new(config, request, survey, control)?;
        if draft.copies() {
            return keep_or_propose(draft, survey.need.causes.clone(), None);
        }
        let unmet = draft.planned.report.unmet.iter().map(Unmet::sentence);
        return Ok(decision(Choice::Nothing, unmet.collect(), REPLACED));
    }
    if !survey.readings.iter().any(|reading| reading.fires) {
        return elections_or_nothing(Vec::new(), "No trigger fires.");
    }

    let attempt = |request: &Request| -> Result<_> {
        let draft = Draft::new(config, request, survey, control)?;
        let fresh = survey.readings_after(config, &draft.planned.plan.after);
        Ok((draft, fresh))
    };
    let answers = |fresh: &[Reading]| {
        let mut pairs = survey.readings.iter().zip(fresh);
        pairs.any(|(today, after)| triggers::is_answered(&config.triggers, today, after))
    };
    let (mut draft, mut fresh) = attempt(&triggers::aim(&config.triggers, request))?;
    if !answers(&fresh) && (request.max_moves.is_some() || request.max_bytes.is_some()) {
        // The narrower bands of higher goals may have used up the budget.
        (draft, fresh) = attempt(request)?;
    }
    let fired = survey.readings.iter().zip(&fresh).filter(|(today, _)| today.fires);
    let reasons = fired.map(|(today, after)| today.sentence(after)).collect_vec();
    if !answers(&fresh) {
        let why = "The best plan that was found within the request's limits gains too little.";
        return elections_or_nothing(reasons, why);
    }
    keep_or_propose(draft, reasons, Some(&fresh))
}

/// What ends the open proposal whatever else the round finds.
fn ending(config: &Config, open: &Proposal, status: &Result<Status>) -> Option<(Ending, String)> {
    let outdated = |why| Some((Ending::Outdated, why));
    match status {
        Err(error) => outdated(format!("Its files cannot be used: {error:#}.")),
        Ok(status) if status.state == State::Stale => outdated(status.stale.join(" ")),
        Ok(status) if has_run(status) => {
            Some((Ending::Applied, "Every partition in it is as planned.".into()))
        }
        Ok(_) if open.record.request != config.planning.recorded => {
            outdated("The request in the config, or its policy, has changed.".into())
        }
        Ok(_) => None,
    }
}

/// Leadership drifts by itself, so elections count only in a proposal that has nothing else.
fn has_run(status: &Status) -> bool {
    status.batches_done == status.batches && (status.batches > 0 || status.elections_left == 0)
}

/// Between two batches nothing is moving, yet the cluster is half-way through a plan.
fn under_way(folder: &Folder, open: Option<(&Proposal, &Status)>) -> Option<String> {
    if let Some(running) = folder.newest_first().find(|old| run_folder::is_unfinished(&old.path)) {
        return Some(format!(
            "`rackplan apply` has begun proposal {} and not finished. If it is not running, run it again, \
             or with --abort.",
            running.record.id
        ));
    }
    let (open, status) =
        open.filter(|(_, s)| s.state == State::Moving && s.batches_done < s.batches)?;
    Some(format!(
        "Proposal {} is partly applied: {} of {}. Finish it, roll it back, or rename its folder to \
         abandon it.",
        open.record.id,
        status.partitions_done,
        format::count(status.partitions as u64, "partition")
    ))
}

/// `fresh` is what the triggers would read after a new plan, where they decide.
fn still_serves(
    config: &Config,
    survey: &Survey,
    old: &Proposal,
    fresh: Option<&[Reading]>,
) -> Option<Pending> {
    if old.record.request != config.planning.recorded {
        return None;
    }
    let status = survey.status(&old.path).ok().filter(|s| s.state == State::NotStarted)?;
    let entries = read_plan(old.path.join("reassignment.json")).ok()?;
    // This fails if the proposal fills a broker that has since been drained.
    let after = report::accept(&survey.cluster, &old.record.id, &entries).ok()?;
    let waiting = || survey.readings_after(config, &after);
    fresh
        .is_none_or(|fresh| triggers::is_good_enough(&survey.readings, &waiting(), fresh))
        .then(|| Pending::from_status(old, &status))
}

impl Draft {
    fn new(
        config: &Config,
        request: &Request,
        Survey { cluster, need, .. }: &Survey,
        control: &Control,
    ) -> Result<Self> {
        let planning = &config.planning;
        let limit = planning.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        let deadline = limit.into_iter().chain(control.deadline).min();
        let control = &Control { deadline, ..control.clone() };
        let planned = plan_runnable_without(
            planning.options.subject(cluster, request),
            &need.immovable,
            control,
        )?;
        let plan = &planned.plan;
        let changes = Change::all(cluster, &plan.after, &plan.dirs, &plan.changes);
        let changes = changes.map(|change| Change { size_bytes: None, ..change });
        let mut diff = Vec::new();
        render::write_diff(&mut diff, &planned.report.cluster, changes)?;
        let mut draft = Self { planned, diff, purpose: need.purpose.clone() };
        if !draft.copies() {
            draft.purpose.iter_mut().for_each(|purpose| purpose.kind = JobKind::Elections);
        }
        Ok(draft)
    }

    fn copies(&self) -> bool {
        let changes = &self.planned.report.changes;
        changes.total.copies + changes.log_dir_moves + changes.lowered_rf.count > 0
    }

    /// A plan of elections alone, with its reason, if the trigger on actual leaders fires.
    fn of_elections(
        config: &Config,
        survey: &Survey,
        control: &Control,
    ) -> Result<Option<(String, Self)>> {
        let Survey { cluster, request, .. } = survey;
        let Some(reason) = triggers::elections(&config.triggers, cluster, request) else {
            return Ok(None);
        };
        let change_nothing = request.with(|spec| {
            spec.goals = vec![Goal::Moves];
            spec.balance_log_dirs = false;
        });
        let draft = Self::new(config, &change_nothing, survey, control)?;
        let Planned { plan, report, .. } = &draft.planned;
        Ok((!plan.moves_anything() && report.elections > 0).then_some((reason, draft)))
    }

    /// What the plan does and what it risks, as whole sentences.
    pub fn summary(&self) -> Vec<String> {
        let report = &self.planned.report;
        let total = report.changes.total;
        let copying = match (format::count(total.copies, "replica"), total.bytes) {
            _ if total.copies == 0 => "nothing".into(),
            (replicas, None) => replicas,
            (replicas, Some(bytes)) => format!("{replicas} ({bytes})"),
        };
        let work = match total.partitions {
            0 => format!(
                "It runs {}, and copies nothing.",
                format::count(report.elections, "leader election")
            ),
            partitions => format!(
                "It changes {} and {}, and copies {copying}.",
                format::count(partitions, "partition"),
                format::count(report.changes.leader_changes, "preferred leader"),
            ),
        };
        let risks = report.risks.iter().map(|risk| format!("Risk: {risk}"));
        let unmet = report.unmet.iter().map(Unmet::sentence).map(|why| format!("Not met: {why}"));
        let intra_broker = report.throttle.log_dirs.iter().map(|advice| {
            format!(
                "It moves {} ({}) between log directories.",
                format::count(advice.moves, "replica"),
                advice.bytes
            )
        });
        let time = report.throttle.duration_seconds.filter(|_| total.copies > 0);
        let time = time.map(|seconds| format!("It takes about {}.", format::duration(seconds)));
        let work = (total.partitions + report.elections > 0).then_some(work);
        work.into_iter().chain(time).chain(intra_broker).chain(risks).chain(unmet).collect()
    }

    pub fn cautions(&self) -> impl Iterator<Item = Warning> {
        let report = &self.planned.report;
        let warnings = report.warnings.iter().chain(report.throttle.other_warnings()).cloned();
        warnings.chain(report.cut_short.then_some(Warning::CutShort))
    }
}
