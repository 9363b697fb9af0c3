//! `rackplan apply`: runs a plan on a cluster. Nothing else in rackplan writes to one.
//!
//! Progress is read from the cluster, every request may be repeated, and what a run must remember
//! is recorded on the cluster too. So a run can die at any point, and any machine can go on with it.
//!
//! | Module | Job |
//! |---|---|
//! | `journal`, `handover` | The cluster's lock, and the records that a run keeps there |
//! | `job` | Which plan to act on: a bundle's, or the one that is stored on the cluster |
//! | `session` | What the parts of a run share, and retries |
//! | `preflight`, `dry_run` | What refuses a run before its first change, and `--dry-run` |
//! | `run` | Reads the whole cluster now and then: is the plan stale, the cluster healthy, the run over? |
//! | `poll` | In between, follows the moves, starts the next ones and elects leaders |
//! | `scheduler`, `bandwidth` | Which moves start next |
//! | `throttles` | The throttle settings |
//! | `abort`, `rollback`, `clear` | The ways back |
//! | `overview` | Reads who holds the cluster, what moves and what is throttled |

mod abort;
mod admin;
mod bandwidth;
mod clear;
mod dry_run;
mod events;
mod handover;
mod job;
mod journal;
mod live;
mod notices;
mod options;
mod overview;
mod poll;
mod preflight;
mod rollback;
mod run;
mod scheduler;
mod session;
#[cfg(test)]
mod tests;
mod throttles;

use anyhow::Result;

use self::{
    admin::{Admin, Interrupted},
    handover::Handover,
    job::Job,
    journal::Journal,
    run::Run,
    session::{Session, sentence},
};
pub use self::{
    events::{Ending, Event, Outcome, Totals},
    job::Bundle,
    live::LiveAdmin,
    options::{Action, Limits, Options, Throttle},
    overview::{Overview, RunState},
};

/// Acts on `bundle`, or without one on the run that is recorded on the cluster. The last event is
/// always [`Event::Ended`], with the outcome that is returned.
pub fn apply(
    bundle: Option<&Bundle>,
    options: &Options,
    admin: &mut dyn Admin,
    report: &mut dyn FnMut(Event),
) -> Outcome {
    let checked = preflight::check_cluster_id(bundle, admin.cluster_id());
    let checked = checked.and_then(|()| admin.check_records_are_safe());
    let outcome = match checked.and_then(|()| Journal::open(admin, report)) {
        Ok(journal) => {
            let mut session = Session::new(admin, report, options.clone(), journal);
            let outcome = act(&mut session, bundle).unwrap_or_else(failure);
            session.journal.unlock(session.admin);
            with_what_is_left(outcome, &session)
        }
        Err(error) => failure(error),
    };
    report(Event::Ended(outcome.clone()));
    outcome
}

fn act(session: &mut Session, bundle: Option<&Bundle>) -> Result<Outcome> {
    let dry_run = session.options.dry_run;
    if !dry_run {
        session.journal.lock(session.admin, &session.options.process)?;
    }
    let stored = Job::stored(session, bundle)?;
    session.watch_topics(bundle.map(|bundle| &bundle.plan).or(stored.plan.as_ref()));
    let mut cluster = session.read_cluster()?;
    let job = Job::new(session, bundle, &stored, &cluster)?;
    preflight::check(session, &job, &mut cluster)?;
    if !dry_run {
        job.adopt_older_run(session, &cluster)?;
    }

    let outcome = match session.options.action {
        Action::ClearThrottles { all } => clear::clear_throttles(session, cluster, all)?,
        _ if dry_run => dry_run::describe(session, &job, cluster)?,
        Action::Run => Run::new(session, job.plan()).finish(session, cluster)?.0,
        Action::Abort => abort::abort(session, job.current(), cluster)?.0,
        Action::Rollback => rollback::roll_back(session, &job, cluster)?,
    };
    if !dry_run {
        session.retry(|session| close_handover(session, outcome.result))?;
    }
    // A plan that was made for a dead broker is not to blame for the throttle that the broker had.
    let is_run = session.options.action == Action::Run;
    let was_up = |id| !is_run || job.plan().record.broker(id).is_some_and(|broker| broker.up);
    Ok(match outcome.result {
        Ending::Done | Ending::Stopped
            if !dry_run && session.throttled_while_down().into_iter().any(was_up) =>
        {
            Ending::Incomplete.saying(outcome.message)
        }
        _ => outcome,
    })
}

/// Removes the stored plan once nobody needs it to go on.
fn close_handover(session: &mut Session, result: Ending) -> Result<()> {
    // A finished plan supersedes a stopped one, even if it had nothing to do.
    let is_ours =
        session.owns_handover || result == Ending::Done && session.options.action == Action::Run;
    // Without a bundle, an unfinished plan is nowhere else.
    let is_needed = session.folder.is_none() && matches!(result, Ending::Stopped | Ending::Failed);
    if is_ours && !is_needed && !session.journal.has_moves() {
        Handover::withdraw(session.admin, &mut session.journal)
    } else if is_ours && result == Ending::Stopped {
        (session.handover.last_batch, session.handover.until) = (None, None);
        session.share_handover()
    } else {
        Ok(())
    }
}

fn failure(error: anyhow::Error) -> Outcome {
    match error.is::<Interrupted>() {
        true => Ending::Interrupted.saying("Interrupted."),
        false => Ending::Failed.saying(sentence(&error)),
    }
}

/// Adds what the cluster's records show to be still running or set.
fn with_what_is_left(mut outcome: Outcome, session: &Session) -> Outcome {
    let down = session.throttled_while_down();
    let changes = session.journal.records.throttle_changes();
    let is_throttled = changes.keys().any(|e| e.broker().is_none_or(|id| !down.contains(&id)));
    let has_failed = matches!(outcome.result, Ending::Interrupted | Ending::Failed);
    let left = match () {
        () if !has_failed || !session.journal.was_locked => None,
        () if session.journal.has_moves() => Some(format!(
            "Moves that rackplan started may still be running, throttled. {}, or with --abort to \
             cancel them.",
            session.go_on()
        )),
        () if is_throttled => {
            Some("Throttles are still set. `rackplan apply --clear-throttles` removes them.".into())
        }
        () => None,
    };
    let down = overview::throttled_while_down(&down);
    for sentences in left.into_iter().chain(down) {
        outcome.message += &format!(" {sentences}");
    }
    outcome
}
