//! What the rounds, the executor and the callers of the service share.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};

use super::{
    DAY,
    guards::{Guards, Work},
    seconds,
    wait::Wait,
    world::Run,
};
use crate::{
    app::{Schedule, propose::Config},
    formats::{
        proposals::{Fault, JobKind},
        service::{Event, EventKind, Job, Pause, Samples, ServiceFiles, State},
    },
    model::{risk::RiskKind, warning::Warning},
    report::{
        Severity,
        service::{
            ClusterReport, HistoryReport, JobState, JobStatus, ProposalReport, ServiceStatus,
            Waiting,
        },
    },
};

/// Older events are dropped, which bounds the state file.
const MAX_EVENTS: usize = 2000;
const MAX_MESSAGE: usize = 2000;
/// How long a run is given to release the cluster when the service is told to end.
const TIME_TO_RELEASE: Duration = Duration::from_secs(20);

pub struct Service {
    pub config: Config,
    /// Whether the cluster is live, so that jobs can run.
    pub is_live: bool,
    pub schedule: Arc<Schedule>,
    pub(super) files: ServiceFiles,
    shared: Mutex<Shared>,
    log: Box<dyn Fn(&Event) + Send + Sync>,
}

/// Nobody holds its lock while reading the cluster or planning.
#[derive(Default)]
pub struct Shared {
    pub state: State,
    /// From its launch until a round has taken its outcome.
    pub run: Option<Arc<Run>>,
    pub is_closing: bool,
    pub offer: Option<Offer>,
    pub waits: Vec<Wait>,
    pub faults: BTreeSet<Fault>,
    pub cluster: Option<Arc<ClusterReport>>,
    pub samples: Arc<Samples>,
    /// Rises whenever a report changes.
    pub revision: u64,
    /// How many of the last events have yet to be logged.
    unlogged: usize,
}

/// The open proposal, as a person is shown it.
#[derive(Clone)]
pub struct Offer {
    pub report: Arc<ProposalReport>,
    pub plan_id: String,
    pub work: Work,
}

/// Everything that can be shown, of one moment.
pub struct Snapshot {
    pub status: ServiceStatus,
    pub cluster: Option<Arc<ClusterReport>>,
    pub proposal: Option<Arc<ProposalReport>>,
}

impl Service {
    /// Takes the config's folder. `log` gets each event once it is recorded.
    pub fn open(
        config: Config,
        is_live: bool,
        now: i64,
        log: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (files, mut damage) = (ServiceFiles::open(&config.folder)?, Vec::new());
        let state = files.read(&mut damage)?;
        // A page that was left open must not take a restarted service's reports for those it has.
        let shared = Mutex::new(Shared { state, revision: now as u64 * 1000, ..Shared::default() });
        let service =
            Self { config, is_live, schedule: Arc::default(), files, shared, log: Box::new(log) };
        damage.into_iter().try_for_each(|warning| service.pause_for_damage(&warning, now))?;
        Ok(service)
    }

    /// What was lost may have held a pause or the day's budget, so a person should look first.
    pub(super) fn pause_for_damage(&self, warning: &Warning, now: i64) -> Result<()> {
        let reason = format!("{warning} What it held is forgotten.");
        self.update(|shared| {
            shared.record(event(now, EventKind::Alert, format!("Paused for a day. {reason}")));
            shared.state.pause = Some(Pause { reason, by: "rackplan".into(), until: now + DAY });
        })
    }

    pub(super) fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock()
    }

    /// Changes the state and saves it. The change holds in memory even if it cannot be saved.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Shared) -> T) -> Result<T> {
        let mut shared = self.shared();
        let result = change(&mut shared);
        self.save(&mut shared).map(|()| result)
    }

    pub(super) fn save(&self, shared: &mut Shared) -> Result<()> {
        let logged = shared.state.events.len().saturating_sub(std::mem::take(&mut shared.unlogged));
        shared.state.events.range(logged..).for_each(&self.log);
        self.files.write(&shared.state)
    }

    pub(super) fn guards<'a>(&'a self, state: &'a State, now: i64) -> Guards<'a> {
        Guards { autopilot: &self.config.autopilot, state, now }
    }

    pub fn snapshot(&self, now: i64) -> Snapshot {
        let shared = self.shared();
        let Shared { state, cluster, .. } = &*shared;
        let read_at = cluster.as_ref().map(|cluster| cluster.read_at);
        let waiting = |wait: &Wait| Waiting {
            kind: wait.name(),
            message: wait.to_string(),
            is_alert: wait.is_alert(shared.is_urgent()) || matches!(wait, Wait::CannotRead(..)),
        };
        let job = state.job.as_ref().map(|job| {
            let run = shared.run.as_ref().filter(|run| run.bundle.is_some());
            let state = match run {
                _ if job.ending.is_some() => JobState::Cancelling,
                Some(run) if run.options.stop.load(Ordering::Relaxed) => JobState::Stopping,
                Some(_) => JobState::Running,
                None => JobState::Waiting,
            };
            JobStatus::new(job, state, run.and_then(|run| run.progress()))
        });
        let autopilot = &self.config.autopilot;
        let findings = cluster.iter().flat_map(|cluster| &cluster.check.findings);
        let status = ServiceStatus {
            version: 1,
            name: self.config.name.clone(),
            time: now,
            revision: shared.revision,
            read_at,
            is_old: read_at.is_none_or(|time| now - time > self.longest_interval()),
            critical_findings: findings.filter(|own| own.severity() == Severity::Critical).count(),
            can_run: self.is_live,
            modes: JobKind::ALL.map(|kind| (kind, autopilot.mode(kind))).into(),
            bytes_used: self.guards(state, now).bytes_used(),
            max_bytes_per_day: autopilot.max_bytes_per_day,
            pause: state.pause.clone().filter(|pause| pause.until > now),
            waits: shared.waits.iter().map(waiting).collect(),
            proposal: shared.offer.as_ref().map(|offer| offer.report.id.clone()),
            job,
        };
        let proposal = shared.offer.as_ref().map(|offer| Arc::clone(&offer.report));
        Snapshot { status, cluster: cluster.clone(), proposal }
    }

    pub fn history(&self) -> HistoryReport {
        let shared = self.shared();
        HistoryReport::new(shared.state.events.iter().rev().cloned().collect(), &shared.samples)
    }

    /// More time than this between two readings is a gap in the service's sight.
    pub(super) fn longest_interval(&self) -> i64 {
        2 * seconds(self.config.serve.every) + 60
    }

    /// Starts no further run, and lets the present one release the cluster. Its moves go on, throttled.
    pub fn close(&self) {
        let run = {
            let mut shared = self.shared();
            shared.is_closing = true;
            shared.run.clone()
        };
        let (Some(run), began) = (run, Instant::now()) else { return };
        run.interrupt.store(true, Ordering::Relaxed);
        while run.outcome.get().is_none() && began.elapsed() < TIME_TO_RELEASE {
            thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Shared {
    pub fn is_urgent(&self) -> bool {
        self.faults.iter().any(|&fault| fault != Fault::RackViolations)
    }

    pub fn record(&mut self, mut event: Event) {
        event.message.truncate(event.message.floor_char_boundary(MAX_MESSAGE));
        let events = &mut self.state.events;
        events.push_back(event);
        events.drain(..events.len().saturating_sub(MAX_EVENTS));
        self.unlogged += 1;
        self.revision += 1;
    }

    /// Makes the offer the job. `by` is `None` if the config allows it.
    pub fn take_on(&mut self, offer: Offer, by: Option<&str>, accepted_risks: Vec<RiskKind>) {
        self.offer = None;
        self.waits.clear();
        self.state.job = Some(Job {
            proposal: offer.report.id.clone(),
            summary: offer.report.summary.clone(),
            plan_id: offer.plan_id,
            purpose: offer.work.purpose,
            known_faults: self.faults.clone(),
            approved_by: by.map(String::from),
            accepted_risks,
            bytes: offer.work.bytes.unwrap_or_default(),
            started: None,
            is_on_cluster: false,
            not_before: 0,
            windows_missed: 0,
            ending: None,
        });
    }

    /// Has the job's moves cancelled, and then `ending` recorded.
    pub fn cancel_job(&mut self, ending: Event) {
        let Some(job) = self.state.job.as_mut().filter(|job| job.ending.is_none()) else { return };
        job.ending = Some(ending.about(&job.proposal));
        self.run.iter().for_each(|run| run.interrupt.store(true, Ordering::Relaxed));
    }

    /// The run starts nothing more, and ends once its moves have.
    pub fn stop_run(&self) {
        self.run.iter().for_each(|run| run.options.stop.store(true, Ordering::Relaxed));
    }
}

pub fn event(time: i64, kind: EventKind, message: impl Into<String>) -> Event {
    use EventKind::*;
    let is_unsent =
        matches!(kind, Alert | Paused | Resumed | Started | Finished | Cancelled | Failed);
    Event { time, kind, by: None, proposal: None, message: message.into(), is_unsent }
}
