//! What a person can order. Each takes effect at once, whatever the round is doing.

use std::time::Duration;

use itertools::Itertools;

use super::{
    DAY, seconds,
    service::{Offer, Service, Shared, event},
};
use crate::{
    formats::{
        proposals::Purpose,
        service::{Dismissal, Event, EventKind, Pause},
    },
    model::risk::RiskKind,
    report::format::{duration, moment},
};

/// A forgotten pause must not switch healing off for good.
const MAX_PAUSE: i64 = 7 * DAY;
const MAX_REASON: usize = 500;
/// How long a dismissed or aborted kind of job is not proposed again.
const DISMISSED_FOR: i64 = DAY;

pub enum Command {
    Approve { proposal: String, accept_risks: Vec<RiskKind> },
    Dismiss { proposal: String, reason: String },
    Pause { reason: String, length: Duration },
    Resume,
    Abort { proposal: String, reason: String },
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    /// It does not fit the service's state, which may have changed since the person looked.
    #[error("{0}")]
    Conflict(String),
    #[error("The order could not be saved: {0:#}.")]
    Unsaved(anyhow::Error),
}

impl Service {
    /// `by` is the name of the person's token.
    pub fn command(&self, command: Command, by: &str, now: i64) -> Result<(), Refusal> {
        let mut shared = self.shared();
        let note = |kind, message: String| event(now, kind, message.trim_end()).by(Some(by));
        match command {
            Command::Approve { proposal, accept_risks } => {
                self.approve(&mut shared, &proposal, accept_risks, |text| {
                    note(EventKind::Approved, text)
                })?;
            }
            Command::Dismiss { proposal, reason } => {
                let purpose = offered(&shared, &proposal)?.work.purpose;
                let message =
                    format!("Dismissed the {} proposal. {}", purpose.kind, checked(&reason)?);
                shared.record(note(EventKind::Dismissed, message).about(&proposal));
                dismiss(&mut shared, proposal, purpose, by, now);
                shared.offer = None;
            }
            Command::Pause { reason, length } => {
                let (reason, length) = (checked(&reason)?, seconds(length));
                if reason.is_empty() || !(1..=MAX_PAUSE).contains(&length) {
                    let longest = duration(MAX_PAUSE as u64);
                    return Err(Refusal::Invalid(format!(
                        "A pause needs a reason, and lasts from 1 s to {longest}."
                    )));
                }
                let until = now + length;
                shared.record(note(
                    EventKind::Paused,
                    format!("Paused until {}: {reason}", moment(until)),
                ));
                shared.state.pause = Some(Pause { reason: reason.into(), by: by.into(), until });
                shared.stop_run();
            }
            Command::Resume => {
                shared
                    .state
                    .pause
                    .take()
                    .ok_or(Refusal::Conflict("The service is not paused.".into()))?;
                shared.record(note(EventKind::Resumed, "The pause was ended.".into()));
            }
            Command::Abort { proposal, reason } => {
                let job = shared.state.job.as_ref().filter(|job| job.proposal == proposal);
                let purpose = job
                    .ok_or(Refusal::Conflict("That proposal is not the present job.".into()))?
                    .purpose
                    .clone();
                let (kind, reason) = (purpose.kind, checked(&reason)?);
                shared.record(
                    note(EventKind::Stopping, format!("Aborting the {kind} job. {reason}"))
                        .about(&proposal),
                );
                shared.cancel_job(note(
                    EventKind::Cancelled,
                    format!("The {kind} job was aborted. {reason}"),
                ));
                dismiss(&mut shared, proposal, purpose, by, now);
            }
        }
        self.schedule.wake();
        self.save(&mut shared).map_err(Refusal::Unsaved)
    }

    fn approve(
        &self,
        shared: &mut Shared,
        proposal: &str,
        accepted: Vec<RiskKind>,
        note: impl Fn(String) -> Event,
    ) -> Result<(), Refusal> {
        let offer = offered(shared, proposal)?;
        if !self.is_live {
            return Err(Refusal::Conflict(
                "The cluster is read from files, so nothing can be run.".into(),
            ));
        }
        let risks = offer.work.risks.iter().copied().unique().collect_vec();
        let unaccepted = risks.iter().filter(|risk| !accepted.contains(risk)).join(", ");
        if !unaccepted.is_empty() {
            return Err(Refusal::Conflict(format!(
                "The proposal has risks that were not accepted: {unaccepted}."
            )));
        }
        let accepting = match risks.is_empty() {
            true => String::new(),
            false => format!(", accepting {}", risks.iter().join(", ")),
        };
        let approval =
            note(format!("Approved the {} proposal{accepting}.", offer.work.purpose.kind));
        // Only the risks that the person was shown are accepted, whatever else they listed.
        shared.take_on(offer.clone(), approval.by.as_deref(), risks);
        // An approval that was reported as failed must not run later.
        if let Err(error) = self.files.write(&shared.state) {
            (shared.state.job, shared.offer) = (None, Some(offer));
            return Err(Refusal::Unsaved(error));
        }
        shared.record(approval.about(proposal));
        Ok(())
    }
}

fn offered(shared: &Shared, proposal: &str) -> Result<Offer, Refusal> {
    let offer = shared.offer.clone().filter(|offer| offer.report.id == proposal);
    offer.ok_or(Refusal::Conflict(
        "That proposal is no longer open. Look at the present one.".into(),
    ))
}

fn checked(reason: &str) -> Result<&str, Refusal> {
    match reason.chars().count() {
        ..=MAX_REASON => Ok(reason.trim()),
        _ => Err(Refusal::Invalid(format!("A reason has at most {MAX_REASON} characters."))),
    }
}

fn dismiss(
    shared: &mut Shared,
    proposal: String,
    Purpose { kind, faults, .. }: Purpose,
    by: &str,
    now: i64,
) {
    shared.state.dismissals.retain(|earlier| earlier.proposal != proposal);
    shared.state.dismissals.push(Dismissal {
        proposal,
        kind,
        faults,
        by: by.into(),
        until: now + DISMISSED_FOR,
    });
}
