//! Takes an approved proposal to its end, through as many runs of the executor as that needs.
//!
//! A run ends at a pause or the end of a change window, so the cluster's lock is free meanwhile.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::Result;

use super::{
    service::{Service, Shared, event},
    situation::Situation,
    wait::Wait,
    world::{Reading, Run, World},
};
use crate::{
    app::propose::Survey,
    execute::{Action, Ending, Limits, Options, Outcome, Overview},
    formats::{
        config::Mode,
        proposals::{self, Closed, Fault, Folder, JobKind},
        rollout::PlanFiles,
        service::{EndedJob, Event, EventKind, Job},
    },
    model::cluster::{BrokerId, Cluster},
    report::format,
    rollout::State,
};

/// How `rackplan status` and other operators see the service's runs.
const OWNER: &str = "rackplan serve";
/// A burst of writes can make a move look too long for a window, so one such window is no failure.
const MAX_WINDOWS_MISSED: u32 = 3;

pub struct Jobs<'a> {
    pub service: &'a Service,
    pub world: &'a mut dyn World,
    pub folder: &'a mut Folder,
    pub now: i64,
}

impl Jobs<'_> {
    /// Takes the outcome of a run that has ended. Returns whether that run had cancelled the job's moves.
    pub fn collect(&mut self) -> Result<bool> {
        let mut shared = self.service.shared();
        let Some(run) = shared.run.take_if(|run| run.outcome.get().is_some()) else {
            return Ok(false);
        };
        let Outcome { result, message } = run.outcome.get().expect("it has ended").clone();
        let (now, has_failed) = (self.now, matches!(result, Ending::Failed | Ending::Interrupted));
        if run.options.action == Action::Abort {
            if has_failed {
                let failure =
                    format!("Moves could not be cancelled, or throttles removed. {message}");
                if shared.state.events.back().is_none_or(|last| last.message != failure) {
                    shared.record(event(now, EventKind::Alert, failure));
                }
            } else if run.bundle.is_none() {
                shared.record(event(
                    now,
                    EventKind::ThrottlesCleared,
                    "Removed the throttles that a job had left.",
                ));
            }
            return self.service.save(&mut shared).map(|()| !has_failed && run.bundle.is_some());
        }
        let Some(job) = &mut shared.state.job else { return Ok(false) };
        job.is_on_cluster = false;
        let (kind, was_asked) = (job.purpose.kind, run.options.stop.load(Ordering::Relaxed));
        let failure =
            |why: &str| event(now, EventKind::Failed, format!("The {kind} job failed. {why}"));
        match (result, run.options.until) {
            (Ending::Failed, _) => shared.cancel_job(failure(&message)),
            (Ending::Interrupted, _) => {}
            (Ending::Stopped | Ending::Incomplete, _) if was_asked => {}
            (Ending::Stopped | Ending::Incomplete, Some(window_end)) => {
                job.not_before = window_end.as_secs() as i64;
                job.windows_missed =
                    if run.has_moved.load(Ordering::Relaxed) { 0 } else { job.windows_missed + 1 };
                if job.windows_missed >= MAX_WINDOWS_MISSED {
                    shared.cancel_job(failure("No change window was long enough for its next move. Widen `during`, or raise the throttle."));
                }
            }
            _ => {
                let rest = message.trim_start_matches("Finished.");
                let finished = format!("The {kind} job has finished. {}", rest.trim_start());
                return self
                    .end(&mut shared, event(now, EventKind::Finished, finished.trim_end()))
                    .map(|()| false);
            }
        }
        self.service.save(&mut shared).map(|()| false)
    }

    /// Cancels the moves of a job that is to end, and ends it once none is left. This needs no survey,
    /// so that nothing but the cluster itself can keep an abort from working.
    pub fn wind_up(&mut self, reading: &Reading, has_cancelled: bool) -> Result<Option<Wait>> {
        let mut shared = self.service.shared();
        let Some(job) = shared.state.job.clone().filter(|_| shared.run.is_none()) else {
            return Ok(None);
        };
        let Some(mut ending) = job.ending.clone() else { return Ok(None) };
        let overview = &reading.overview;
        // After another plan has taken the cluster, whatever still moves is that plan's.
        let is_superseded = overview.run.as_ref().is_some_and(|run| run.bundle.is_some())
            && !self.is_recorded(&job, overview);
        let is_left =
            overview.has_own_moves() || self.is_recorded(&job, overview) && !has_cancelled;
        if job.started.is_some() && is_left && !is_superseded {
            if let Some(wait) = someone_else(overview, true)
                .filter(|_| overview.run.as_ref().is_some_and(|run| run.is_alive))
            {
                return Ok(Some(wait));
            }
            // The executor's own retries have run out, so the next try can wait for the next round.
            if !has_cancelled {
                let abort = Options { action: Action::Abort, ..Options::default() };
                self.launch(&mut shared, Some(self.bundle(&job)), abort)?;
                return Ok(None);
            }
            let why = "Some moves cannot be cancelled safely, so they are left to end.";
            return Ok(Some(Wait::Unhealthy(why.into())));
        }
        // The executor calls a repair stale when its broker comes back, which is no failure.
        if let Some(id) =
            returned(&job, &reading.cluster).filter(|_| ending.kind == EventKind::Failed)
        {
            ending = self.needless(id);
        }
        self.end(&mut shared, ending).map(|()| None)
    }

    /// Starts, stops or cancels the job, as the cluster now is. Returns what it waits for.
    pub fn advance(
        &mut self,
        reading: &Reading,
        survey: &Survey,
        situation: &Situation,
    ) -> Result<Option<Wait>> {
        let (job, is_running) = {
            let shared = self.service.shared();
            (shared.state.job.clone(), shared.run.is_some())
        };
        let Some(job) = job.filter(|job| job.ending.is_none()) else { return Ok(None) };
        let is_recorded = self.is_recorded(&job, &reading.overview);
        let mut wait = situation.obstacle(&job.purpose.faults);
        let mut ending = self.reason_to_give_way(&job, &reading.cluster, situation);
        if !is_running {
            if let Some(wait) = someone_else(&reading.overview, is_recorded) {
                return Ok(Some(wait));
            }
            if ending.is_none() && wait.is_none() {
                (ending, wait) = self.review(&job, survey, situation, is_recorded);
            }
        }

        let mut shared = self.service.shared();
        let Some(present) = shared.state.job.as_mut().filter(|job| job.ending.is_none()) else {
            return Ok(None);
        };
        present.is_on_cluster |= is_recorded;
        if let Some(ending) = ending {
            shared.cancel_job(ending);
            self.service.schedule.wake();
            return self.service.save(&mut shared).map(|()| None);
        }
        let guards = self.service.guards(&shared.state, self.now);
        let window = guards.window(job.purpose.kind, job.not_before);
        let wait = wait.or(guards.hold(job.purpose.kind, job.not_before));
        // A run that was killed has left throttles, which only another run removes.
        if !is_running && (wait.is_none() || is_recorded) {
            self.start(&mut shared, &job, window.map(|window| window.end))?;
        }
        if wait.is_some() {
            shared.stop_run();
        }
        Ok(wait)
    }

    /// Removes the throttles that a job had to leave, as on a broker that was down at its end.
    pub fn clean_up(&mut self, overview: &Overview) -> Result<()> {
        let mut shared = self.service.shared();
        let is_idle = shared.run.is_none() && someone_else(overview, false).is_none();
        if !shared.state.may_have_throttles || !is_idle || shared.state.pause.is_some() {
            return Ok(());
        }
        if overview.has_own_left_over() {
            // Unlike --clear-throttles, an abort leaves the settings of other tools alone.
            return self.launch(
                &mut shared,
                None,
                Options { action: Action::Abort, ..Options::default() },
            );
        }
        shared.state.may_have_throttles =
            !overview.throttled_while_down.is_empty() || !overview.warnings.is_empty();
        Ok(())
    }

    /// Why the job should end although its plan could go on.
    fn reason_to_give_way(
        &self,
        job: &Job,
        cluster: &Cluster,
        situation: &Situation,
    ) -> Option<Event> {
        let (kind, autopilot) = (job.purpose.kind, &self.service.config.autopilot);
        // Until the broker has caught up, the copies under way may be the quicker way back to safety.
        let is_in_sync = |id| {
            !cluster
                .partitions
                .iter()
                .any(|p| p.moving.is_some() && p.replicas.contains(&id) && p.is_lagging(id))
        };
        if let Some(id) = returned(job, cluster) {
            return is_in_sync(id).then(|| self.needless(id));
        }
        let goes_first = |fault: &&Fault| {
            let is_more_pressing = fault.is_loss_of_replicas()
                || fault.remedy() == JobKind::Relief && kind == JobKind::Rebalance;
            is_more_pressing
                && autopilot.mode(fault.remedy()) != Mode::Off
                && situation.outage.is_none()
        };
        let why = match situation.faults.difference(&job.known_faults).find(goes_first) {
            Some(fault) => format!("a {} goes first", fault.remedy()),
            None if job.approved_by.is_none() && autopilot.mode(kind) != Mode::Auto => {
                "the config no longer allows it".into()
            }
            None => return None,
        };
        Some(event(
            self.now,
            EventKind::Cancelled,
            format!("The {kind} job was cancelled, since {why}."),
        ))
    }

    fn needless(&self, broker: BrokerId) -> Event {
        let message = format!(
            "Broker {broker} is back, so the rest of its repair was cancelled. Finished moves stay."
        );
        event(self.now, EventKind::Cancelled, message)
    }

    /// Before each run: whether the job is over, or is no longer what was approved, or else must wait.
    fn review(
        &self,
        job: &Job,
        survey: &Survey,
        situation: &Situation,
        is_recorded: bool,
    ) -> (Option<Event>, Option<Wait>) {
        let (bundle, kind) = (self.bundle(job), job.purpose.kind);
        let over = |kind, message| (Some(event(self.now, kind, message)), None);
        let stale = |why: &str| {
            over(
                EventKind::Cancelled,
                format!("The {kind} job has gone stale, so the cluster is planned afresh. {why}"),
            )
        };
        let is_unchanged = PlanFiles::read(&bundle).is_ok_and(|plan| plan.id == job.plan_id);
        let open = self.folder.open_proposal().filter(|open| open.record.id == job.proposal);
        let status = match (open, survey.status(&bundle)) {
            (Some(open), _) if open.record.request != self.service.config.planning.recorded => {
                return stale("The request in the config, or its policy, has changed.");
            }
            (Some(_), Ok(status)) if is_unchanged => status,
            _ => return stale("Its proposal has been closed or changed."),
        };
        let newly_spared =
            Vec::from_iter(situation.spared.difference(&job.purpose.spared).copied());
        match status.state {
            State::Done if !is_recorded => {
                over(EventKind::Finished, format!("The {kind} job has finished."))
            }
            State::Stale => stale(&status.stale.join(" ")),
            _ if !newly_spared.is_empty() => stale(&format!(
                "Someone has drained or demoted {}.",
                format::brokers(&newly_spared)
            )),
            _ if job.is_on_cluster && !is_recorded => {
                over(EventKind::Cancelled, format!("Someone else ended the {kind} job."))
            }
            _ if is_recorded || status.unhealthy.is_empty() => (None, None),
            _ => (None, Some(Wait::Unhealthy(status.unhealthy.join(" ")))),
        }
    }

    fn start(&mut self, shared: &mut Shared, job: &Job, window_end: Option<i64>) -> Result<()> {
        self.folder.note_served()?;
        let (kind, by) = (job.purpose.kind, job.approved_by.as_deref());
        let started = match job.started {
            None => {
                let leave = by.map_or(format!("as `{kind} = \"auto\"` allows"), |by| {
                    format!("as {by} approved")
                });
                event(
                    self.now,
                    EventKind::Started,
                    format!("Started the {kind} job, {leave}. {}", job.summary.join(" ")),
                )
            }
            Some(_) => Event {
                is_unsent: false,
                ..event(self.now, EventKind::Started, format!("Going on with the {kind} job."))
            },
        };
        shared.record(started.about(&job.proposal).by(by));
        shared.state.job.iter_mut().for_each(|job| _ = job.started.get_or_insert(self.now));
        shared.state.may_have_throttles = true;
        let options = Options {
            limits: Limits { accepted_risks: job.accepted_risks.clone(), ..Limits::default() },
            until: window_end.map(|end| Duration::from_secs(end as u64)),
            ..Options::default()
        };
        self.launch(shared, Some(self.bundle(job)), options)
    }

    fn launch(
        &mut self,
        shared: &mut Shared,
        bundle: Option<PathBuf>,
        options: Options,
    ) -> Result<()> {
        // Nothing is copied that a restart would not know of. Cancelling is safe in any case.
        let saved = self.service.save(shared);
        if !shared.is_closing && (saved.is_ok() || options.action == Action::Abort) {
            let host = gethostname::gethostname();
            let process = format!("{OWNER} on {}, process {}", host.display(), std::process::id());
            let run = shared.run.insert(Run::new(bundle, Options { process, ..options }));
            self.world.launch(Arc::clone(run));
        }
        saved
    }

    /// The proposal is closed first. After a crash in between, the job then counts as stale.
    fn end(&mut self, shared: &mut Shared, ending: Event) -> Result<()> {
        let Some(job) = shared.state.job.take() else { return Ok(()) };
        let state = match ending.kind {
            EventKind::Finished => proposals::Ending::Applied,
            _ => proposals::Ending::Outdated,
        };
        let closed = Closed { id: job.proposal.clone(), state, reason: ending.message.clone() };
        let closed = self.folder.close_others(None, Some(&closed));
        let by =
            ending.by.clone().or(job.approved_by.filter(|_| ending.kind == EventKind::Finished));
        shared.record(Event { time: self.now, by, ..ending.about(&job.proposal) });
        let counted = job.started.map(|_| EndedJob {
            kind: job.purpose.kind,
            time: self.now,
            bytes: job.bytes,
        });
        shared.state.ended.extend(counted);
        self.service.save(shared).and(closed.map(drop))
    }

    fn bundle(&self, job: &Job) -> PathBuf {
        self.service.config.folder.join(&job.proposal)
    }

    /// Whether the cluster's records hold this job's plan. The folder's own path may have changed.
    fn is_recorded(&self, job: &Job, overview: &Overview) -> bool {
        let bundle = overview.run.as_ref().and_then(|run| run.bundle.as_deref());
        bundle.is_some_and(|bundle| std::path::Path::new(bundle).ends_with(&job.proposal))
    }
}

/// What the service stands back from. With `is_own`, the run that is recorded is that of its job.
pub fn someone_else(overview: &Overview, is_own: bool) -> Option<Wait> {
    let run = overview.run.as_ref().filter(|run| run.is_alive || run.bundle.is_some() && !is_own);
    if let Some(run) = run {
        return Some(
            match run.process.as_ref().is_some_and(|own| own.starts_with(OWNER)) && is_own {
                true => Wait::SomeoneElse(
                    "An earlier process of the service may still hold the cluster.".into(),
                ),
                false => Wait::SomeoneElse(run.to_string()),
            },
        );
    }
    let between = overview.moves.iter().map(|own| (own.by_rackplan, &own.change.name));
    let intra_broker =
        overview.moves_between_log_dirs.iter().map(|own| (own.by_rackplan, &own.change.name));
    let moving = between.chain(intra_broker).filter(|&(by_rackplan, _)| !(by_rackplan && is_own));
    let names = crate::text::list(moving.map(|(_, name)| name));
    (!names.is_empty()).then(|| Wait::SomeoneElse(format!("Partitions are moving: {names}.")))
}

/// A broker that the job is to replace, and that is running again.
fn returned(job: &Job, cluster: &Cluster) -> Option<BrokerId> {
    job.purpose.faults.iter().find_map(|fault| match *fault {
        Fault::Dead(id) if cluster.is_up(id) => Some(id),
        _ => None,
    })
}
