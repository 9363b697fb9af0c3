//! Replaces a plan that cannot be run by the best one that can.
//!
//! The optimiser sees only where replicas end up. The batches may then find no room for some copies
//! on the way, or live writes that no safe throttle outruns. Those partitions stay, and the rest is
//! planned again. So do those that are too slow to copy before a disk is full.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::{
    model::{
        goal::Goal,
        transfer::{RateLimit, Transfer},
        warning::Warning,
    },
    parallel::both,
    plan::{GoalOutcome, Plan},
    planner::{self, Control},
    report::{Measured, PlanReport, Planned, Start, Subject, Unmet},
    rollout::{NoSafeOrder, Rollout},
    text,
};

/// Each plan may be stopped by other partitions than the last.
const MAX_PLANS: usize = 8;
/// A partition is slow to copy if it alone takes this part of the time until relief.
const SLOW: f64 = 1.0 / 3.0;
/// A repair without such partitions is taken if it needs at most this part of that time.
const CLEARLY_SOONER: f64 = 0.8;

/// If no plan can be run, this gives the first: with an unmet part if it never ends, or else as the
/// error [`NoSafeOrder`].
pub fn plan_runnable(subject: Subject, control: &Control) -> Result<Planned> {
    plan_runnable_without(subject, &BTreeSet::new(), control)
}

/// The same, copying none of the `fixed` partitions unless the request itself demands it.
pub fn plan_runnable_without(
    subject: Subject,
    fixed: &BTreeSet<usize>,
    control: &Control,
) -> Result<Planned> {
    let mut immovable = fixed.clone();
    let first = plan_once(subject, &immovable, control);
    let mut obstacles = obstacles_of(&first);
    // Whoever names a throttle is better served by hearing that it is too low.
    let may_replan = subject.rollout.throttle.is_none() || first.is_err();
    for _ in (1..MAX_PLANS).filter(|_| may_replan) {
        let known = immovable.len();
        immovable.extend(obstacles);
        if immovable.len() == known {
            break;
        }
        let next = plan_once(subject, &immovable, control);
        obstacles = obstacles_of(&next);
        match next {
            // With a higher throttle the first plan is of some use, and an empty one is of none.
            Ok(planned) if first.is_ok() && !planned.plan.moves_anything() => break,
            Ok(planned) if obstacles.is_empty() => {
                return Ok(as_replacement(subject, planned, &first, &(&immovable - fixed)));
            }
            _ => {}
        }
    }
    let mut first = first?;
    note_if_endless(subject, &mut first);
    Ok(sooner_repair(subject, fixed, &first, control).unwrap_or(first))
}

/// The fewest bytes may be one huge copy, which only one broker sends and which frees nothing until
/// it ends. Where the disk may be full by then, look for smaller copies that run side by side.
fn sooner_repair(
    subject: Subject,
    fixed: &BTreeSet<usize>,
    first: &Planned,
    control: &Control,
) -> Option<Planned> {
    let Subject { cluster, request, .. } = subject;
    let is_late = |warning: &Warning| matches!(warning, Warning::FullBeforeRelief { .. });
    if !request.repair || !first.report.warnings.iter().any(is_late) {
        return None;
    }
    let advice = &first.rollout.advice;
    let (relief, limit) =
        (advice.relief.full_disks? as f64, RateLimit::throttle(advice.throttle_bytes_per_sec?.0));
    let (sizes, writes) = (cluster.fetch_sizes()?, cluster.write_rates()?);
    let is_slow = |&index: &usize| {
        let copy = Transfer { bytes: sizes[index], writes_per_sec: writes[index] };
        let followers = cluster.partitions[index].replicas.len() as u64 - 1;
        copy.sent(1, followers).seconds(limit).is_none_or(|time| time as f64 > SLOW * relief)
    };
    let is_copied = |&index: &usize| {
        first.plan.after[index].iter().any(|id| !cluster.partitions[index].replicas.contains(id))
    };
    let slow = Vec::from_iter((0..sizes.len()).filter(is_slow));
    let avoided = Vec::from_iter(slow.iter().copied().filter(is_copied));
    avoided.first()?;
    let immovable = slow.iter().chain(fixed).copied().collect();
    let mut next = plan_once(subject, &immovable, control).ok()?;
    let mut goals = next.plan.goals.iter().zip(&first.plan.goals);
    let mends_as_much = next.plan.unmet.len() <= first.plan.unmet.len()
        && goals.all(|(own, other)| {
            ![Goal::Racks, Goal::Fill].contains(&own.name) || own.value <= other.value
        });
    let is_sooner = next.rollout.advice.relief.full_disks? as f64 <= CLEARLY_SOONER * relief;
    if next.report.changes.total.bytes > first.report.changes.total.bytes {
        next.report.warnings.push(Warning::SlowCopiesAvoided(text::list(names(subject, &avoided))));
    }
    (mends_as_much && is_sooner && next.rollout.too_busy.is_empty()).then_some(next)
}

pub fn note_if_endless(subject: Subject, planned: &mut Planned) {
    if planned.rollout.too_busy.is_empty() {
        return;
    }
    let (enough, advice) = (planned.throttle_that_ends(subject.cluster), &planned.rollout.advice);
    let cause = format!(
        "The plan never ends, because live writes{} take the whole throttle. The most that is \
         safe for clients is {}. Run it when writes are lower, or raise --throttle{}.",
        advice.floor_broker.map_or(String::new(), |id| format!(" at broker {id}")),
        advice.ceiling_bytes_per_sec.unwrap_or_default(),
        enough.map_or(String::new(), |rate| format!(" to {rate}")),
    );
    planned.report.unmet.push(Unmet::new(cause, &names(subject, &planned.rollout.too_busy)));
    planned.report.throttle_that_ends = enough;
}

/// One plan with its batches and its report, whether or not it can end.
///
/// The report is measured in two parts, alongside the search and alongside the batching. Each
/// split saves 4 to 9% of a plan of 100,000 partitions or more.
pub fn plan_once(
    subject: Subject,
    immovable: &BTreeSet<usize>,
    control: &Control,
) -> Result<Planned> {
    let search = || planner::make_without(subject.cluster, subject.request, immovable, control);
    with_batches(subject, search)
}

/// The same for any way to the plan.
pub fn with_batches(
    subject: Subject,
    search: impl FnOnce() -> Result<Plan> + Send,
) -> Result<Planned> {
    let Subject { cluster, request, .. } = subject;
    let (plan, start) = both(search, || Start::new(subject));
    let plan = plan?;
    let batch = || Rollout::new(cluster, request, &plan.after, &plan.dirs, subject.rollout);
    let (rollout, measured) = both(batch, || Measured::new(subject, &plan));
    let rollout = rollout?;
    let report = PlanReport::new(subject, &plan, &rollout, start, measured);
    Ok(Planned { plan, rollout, report })
}

fn obstacles_of(outcome: &Result<Planned>) -> Vec<usize> {
    match outcome {
        Ok(planned) => planned.rollout.too_busy.clone(),
        Err(error) => {
            error.downcast_ref().map_or(Vec::new(), |no: &NoSafeOrder| no.blocked.clone())
        }
    }
}

fn names<'a>(subject: Subject, partitions: impl IntoIterator<Item = &'a usize>) -> Vec<String> {
    partitions.into_iter().map(|&index| subject.cluster.partition_name(index)).collect()
}

/// Says what was left out, and why. That is an unmet part if no copy is left, or racks stay unmended.
fn as_replacement(
    subject: Subject,
    mut planned: Planned,
    first: &Result<Planned>,
    immovable: &BTreeSet<usize>,
) -> Planned {
    let why = match first {
        Ok(_) => "live writes would keep its copies from ever ending at a safe throttle",
        Err(_) => "its copies have no order that keeps every disk under the fill limit",
    };
    let names = names(subject, immovable);
    let cause = format!(
        "The best plan cannot be run: {why}. So this one leaves {} in place, and its proofs hold within \
         that limit.",
        text::count(names.len(), "partition")
    );
    let unmended = |goal: &GoalOutcome| goal.name == Goal::Racks && goal.value > 0;
    let note = Unmet::new(cause, &names);
    match planned.report.changes.total.copies == 0 || planned.plan.goals.iter().any(unmended) {
        true => planned.report.unmet.push(note),
        false => planned.report.warnings.push(Warning::Other(note.sentence())),
    }
    planned
}
