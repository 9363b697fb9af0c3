//! One round of the service: read, remember, see to the job, and otherwise propose.

use std::{cell::RefCell, collections::BTreeSet, sync::Arc};

use anyhow::Result;
use itertools::Itertools;

use super::{
    DAY, HOUR,
    jobs::{Jobs, someone_else},
    memory::{self, Interval, TIME_TO_SETTLE},
    metrics,
    needs::Needs,
    proposing::{Chooser, offer},
    seconds,
    service::{Offer, Service, event},
    situation::Situation,
    trends,
    wait::Wait,
    world::{Reading, World},
};
use crate::{
    app::propose::{Choice, Decision, Hooks, Need, Outcome, Round, Survey, Verdict},
    formats::{
        proposals::{Closed, Ending, Fault, Folder, JobKind},
        service::{Dismissal, EventKind, Placements, Samples},
    },
    model::cluster::BrokerId,
    report::{FindingKind, service::ClusterReport},
    rollout::State,
};

/// How often rates are read and plans made while nothing changes.
const PLAN_EVERY: i64 = HOUR;
/// A failure to read that lasts this long is worth an alert, and one to read rates another try.
const PATIENCE: i64 = 300;
/// Kafka deletes a dropped replica's files a minute or so after its move.
const TIME_TO_FREE_SPACE: i64 = 600;

pub struct Pilot<W> {
    service: Arc<Service>,
    pub world: W,
    placements: Placements,
    /// `None` after a failure.
    last_reading: Option<i64>,
    /// Whether a run of the service's may have changed the cluster since then.
    had_run: bool,
    failing_since: Option<i64>,
    rates_due: i64,
    planned: Option<Planned>,
    last_news: Vec<String>,
}

/// The cluster as this round has read, measured and judged it.
#[derive(Clone, Copy)]
struct Present<'a> {
    reading: &'a Reading,
    survey: &'a Survey,
    situation: &'a Situation,
}

/// The last planning, which holds until its grounds change.
struct Planned {
    time: i64,
    grounds: Grounds,
    outcome: Option<Outcome>,
    waits: Vec<Wait>,
}

#[derive(PartialEq)]
struct Grounds {
    faults: BTreeSet<Fault>,
    withheld: [BTreeSet<BrokerId>; 2],
    findings: Vec<FindingKind>,
    triggers: Vec<bool>,
    /// By kind of job.
    is_delayed: [bool; 4],
    dismissals: usize,
    has_rates: bool,
    open: Option<(String, Option<State>)>,
}

impl<W: World> Pilot<W> {
    pub fn new(service: Arc<Service>, world: W) -> Result<Self> {
        let (mut damage, now) = (Vec::new(), world.now());
        let placements = service.files.read(&mut damage)?;
        damage.into_iter().try_for_each(|warning| service.pause_for_damage(&warning, now))?;
        // Lost samples cost only a forecast.
        let mut damage = Vec::new();
        let samples = Arc::new(service.files.read::<Samples>(&mut damage)?);
        service.update(|shared| {
            shared.samples = samples;
            damage.into_iter().for_each(|warning| {
                shared.record(event(now, EventKind::Alert, warning.to_string()))
            });
        })?;
        let had_run = service.shared().state.job.as_ref().is_some_and(|job| job.started.is_some());
        Ok(Self {
            service,
            world,
            placements,
            last_reading: None,
            had_run,
            failing_since: None,
            rates_due: 0,
            planned: None,
            last_news: Vec::new(),
        })
    }

    /// Returns every error. `hooks.alert` is not called: critical findings become events.
    pub fn round(&mut self, hooks: Hooks) -> Vec<anyhow::Error> {
        let (service, began) = (Arc::clone(&self.service), self.world.now());
        let (earlier, news) = (std::mem::take(&mut self.last_news), RefCell::new(Vec::new()));
        let alert = &|lines: &[String]| {
            // Findings that the webhook has not taken come again in each round.
            for line in lines.iter().filter(|_| lines != earlier) {
                service.shared().record(event(began, EventKind::Finding, line));
            }
            news.replace(lines.to_vec());
        };
        let hooks = Hooks { alert, ..hooks };
        let steps = |round: &mut Round, folder: &mut Folder| {
            let mut waits = Vec::new();
            let acted = self.act(round, folder, hooks, &mut waits);
            self.last_news = news.take();
            round.errors.extend(self.record(waits).err());
            round.errors.extend(self.send_events().err());
            acted
        };
        Round::run(&service.config, hooks, steps, |page| metrics::add(page, &service, began))
    }

    fn jobs<'a>(&'a mut self, folder: &'a mut Folder) -> Jobs<'a> {
        let now = self.world.now();
        Jobs { service: &self.service, world: &mut self.world, folder, now }
    }

    fn act(
        &mut self,
        round: &mut Round,
        folder: &mut Folder,
        hooks: Hooks,
        waits: &mut Vec<Wait>,
    ) -> Result<()> {
        self.expire();
        self.had_run |= self.service.shared().run.is_some();
        // Before the reading, so that the reading shows what the run left.
        let has_cancelled = self.jobs(folder).collect()?;
        let surveyed = self.read(folder).and_then(|reading| {
            waits.extend(self.jobs(folder).wind_up(&reading, has_cancelled)?);
            let Service { config, is_live, .. } = &*self.service;
            Ok((Survey::new(reading.cluster.clone(), *is_live, config, Need::of(config))?, reading))
        });
        let (survey, reading) = surveyed.inspect_err(|error| waits.push(self.failure(error)))?;
        self.failing_since = None;
        round.report_findings(folder, &survey);
        let situation = self.publish(&reading, &survey, round);

        if self.service.shared().state.job.is_none() {
            let present = Present { reading: &reading, survey: &survey, situation: &situation };
            waits.extend(self.propose(round, folder, hooks, present)?);
        }
        if self.service.shared().state.job.is_some() {
            // A plan may have taken long, and the executor checks the cluster again in any case.
            self.planned = None;
            waits.extend(self.jobs(folder).advance(&reading, &survey, &situation)?);
        }
        self.jobs(folder).clean_up(&reading.overview)
    }

    fn failure(&mut self, error: &anyhow::Error) -> Wait {
        let now = self.world.now();
        self.last_reading = None;
        Wait::CannotRead(
            format!("{error:#}"),
            now - *self.failing_since.get_or_insert(now) >= PATIENCE,
        )
    }

    fn expire(&self) {
        let (now, mut shared) = (self.world.now(), self.service.shared());
        if shared.state.pause.take_if(|pause| pause.until <= now).is_some() {
            shared.record(event(now, EventKind::Resumed, "The pause has expired."));
        }
        shared.state.dismissals.retain(|dismissal| dismissal.until > now);
        let counts_for = DAY.max(seconds(self.service.config.autopilot.cooldown));
        shared.state.ended.retain(|job| job.time + counts_for > now);
    }

    fn read(&mut self, folder: &mut Folder) -> Result<Reading> {
        // Rates can take minutes, which a job or a broker that is down must not wait for.
        let is_calm = {
            let state = &self.service.shared().state;
            state.job.is_none() && state.brokers.values().all(|own| own.absence.is_none())
        };
        let with_rates = is_calm && self.world.now() >= self.rates_due;
        let mut reading = self.world.read(with_rates)?;
        let now = self.world.now();
        if with_rates {
            self.rates_due =
                now + if reading.rates_error.is_some() { PATIENCE } else { PLAN_EVERY };
        }
        folder.refuse_other_cluster(reading.cluster.id.as_deref())?;

        let elapsed = self.last_reading.replace(now).map(|last| now - last);
        let watched = elapsed.filter(|time| (0..=self.service.longest_interval()).contains(time));
        let had_run = std::mem::take(&mut self.had_run);
        let interval = Interval { now, seconds_watched: watched.unwrap_or(0) as u64, had_run };
        memory::note_brokers(
            &mut self.service.shared().state.brokers,
            &mut reading.cluster,
            interval,
        );
        if memory::note_placements(&mut self.placements, &reading.cluster, now) {
            // No job starts while the folder cannot be written, and one under way must be seen to.
            let written = self.service.files.write(&self.placements);
            written.unwrap_or_else(|error| tracing::warn!("{error:#}"));
        }
        Ok(reading)
    }

    /// Brings the history and the report on the cluster up to date.
    fn publish(&self, reading: &Reading, survey: &Survey, round: &mut Round) -> Situation {
        let (now, service) = (self.world.now(), &self.service);
        let (mut samples, balance) = (Arc::clone(&service.shared().samples), &survey.audit.balance);
        if trends::is_due(&samples, now) {
            let since = samples.samples.back().map_or(now, |last| last.time) - TIME_TO_FREE_SPACE;
            let had_moves = !reading.overview.moves.is_empty()
                || !memory::moved_since(&self.placements, &reading.cluster, since).is_empty();
            trends::add(Arc::make_mut(&mut samples), balance, now, had_moves);
            round.errors.extend(service.files.write(&*samples).err());
        }
        let disks = trends::disks(&samples, balance, now);
        let known = {
            let mut shared = service.shared();
            memory::note_shares(&mut shared.state.brokers, &survey.check.now.balance);
            shared.state.brokers.clone()
        };
        let situation = Situation::new(&service.config, reading, survey, &known, &disks);
        let check = survey.check.clone().with_throttles(&reading.overview);
        let subject = service.config.planning.options.subject(&survey.cluster, &survey.request);
        let report = ClusterReport::new(
            now,
            subject,
            check,
            disks,
            [&situation.drained, &situation.demoted],
        );

        let mut shared = service.shared();
        (shared.cluster, shared.samples) = (Some(Arc::new(report)), samples);
        shared.faults = situation.faults.clone();
        shared.revision += 1;
        situation
    }

    /// Keeps the right proposal open, and makes it the job if it may run unattended.
    fn propose(
        &mut self,
        round: &mut Round,
        folder: &mut Folder,
        hooks: Hooks,
        present @ Present { reading, situation, .. }: Present,
    ) -> Result<Vec<Wait>> {
        let service = Arc::clone(&self.service);
        let dismissals = service.shared().state.dismissals.clone();
        close_if_dismissed(folder, &dismissals)?;
        let mut obstacle = situation
            .obstacle(&situation.faults)
            .or_else(|| someone_else(&reading.overview, false));
        // A sick broker that does not answer must not keep another's replicas from being replaced.
        if !situation.faults.iter().any(|fault| fault.is_loss_of_replicas()) {
            obstacle = obstacle.or(reading
                .overview
                .warnings
                .first()
                .map(|own| Wait::Unhealthy(own.to_string())));
        }
        if let Some(obstacle) = obstacle {
            (self.planned, service.shared().offer) = (None, None);
            round.metrics.is_blocked = true;
            return Ok(vec![obstacle]);
        }

        let now = self.world.now();
        let grounds = |folder: &Folder| grounds(&service, now, folder, present);
        let holds = |last: &Planned| {
            (0..PLAN_EVERY).contains(&(now - last.time)) && last.grounds == grounds(folder)
        };
        let planned = match self.planned.take().filter(holds) {
            Some(planned) => planned,
            None => {
                let waits = self.plan(round, folder, hooks, present)?;
                Planned {
                    time: now,
                    grounds: grounds(folder),
                    outcome: round.metrics.outcome.take(),
                    waits,
                }
            }
        };
        round.metrics.outcome = planned.outcome.clone();
        let mut waits = self.planned.insert(planned).waits.clone();

        let mut shared = service.shared();
        let Some(offer) = shared.offer.clone().filter(|_| shared.state.job.is_none()) else {
            return Ok(waits);
        };
        waits.retain(|wait| !matches!(wait, Wait::NothingToDo(_)));
        let objection = service.guards(&shared.state, self.world.now()).objection(&offer.work);
        match if service.is_live { objection } else { Some(Wait::NotLive) } {
            None => shared.take_on(offer, None, Vec::new()),
            Some(objection) => {
                drop(shared);
                waits.insert(0, objection);
                round.errors.extend(round.announce(folder).err());
            }
        }
        Ok(waits)
    }

    /// Returns why the needs that it passed over were.
    fn plan(
        &mut self,
        round: &mut Round,
        folder: &mut Folder,
        hooks: Hooks,
        Present { reading, survey, situation }: Present,
    ) -> Result<Vec<Wait>> {
        let (service, now) = (&self.service, self.world.now());
        let (config, state) = (&service.config, service.shared().state.clone());
        // A dismissal may have come since this round began, and planning would close it without its name.
        close_if_dismissed(folder, &state.dismissals)?;
        let moved = &memory::moved_since(&self.placements, &reading.cluster, now - TIME_TO_SETTLE);
        let (guards, control, is_live) =
            (service.guards(&state, now), hooks.control, service.is_live);
        let mut chooser =
            Chooser { config, reading, is_live, folder, guards, control, waits: Vec::new() };
        let chosen = chooser.choose(Needs { config, survey, situation, moved }.all());
        let mut waits = chooser.waits;
        let (own_survey, decision) = chosen.unzip();
        let survey = own_survey.as_ref().unwrap_or(survey);
        let decision = decision.unwrap_or_else(|| Decision::nothing(config, survey, folder));
        if let Choice::Hold(_) = decision.choice {
            waits.push(Wait::SomeoneElse(decision.reasons.join(" ")));
        }

        // A person may have approved the open proposal meanwhile. From here on they cannot.
        let earlier = {
            let mut shared = service.shared();
            if shared.state.job.is_some() {
                return Ok(Vec::new());
            }
            let is_kept =
                |id: &str| matches!(&decision.choice, Choice::Keep(kept) if kept.id == id);
            let earlier = shared.offer.as_ref().map(|offer| offer.report.id.clone());
            shared.offer.take_if(|offer| !is_kept(&offer.report.id));
            earlier
        };
        let was_open = folder.open_proposal().map(|open| open.record.id.clone());
        let verdict = round.conclude(folder, survey, decision, |outcome| {
            let mut shared = service.shared();
            for Closed { id, reason, .. } in &outcome.closed {
                shared.record(
                    event(now, EventKind::Withdrawn, format!("The proposal was closed. {reason}"))
                        .about(id),
                );
            }
            if let Some(open) =
                outcome.proposal.as_ref().filter(|open| Some(&open.id) != was_open.as_ref())
            {
                shared.record(
                    event(now, EventKind::Proposed, open.summary.join(" ")).about(&open.id),
                );
            }
            Ok(())
        })?;
        let open = folder.open_proposal().filter(|_| verdict != Verdict::HeldBack);
        let offer = open.map(|open| offer(config, survey, open)).transpose()?;
        let mut shared = service.shared();
        let is_answered =
            shared.offer.is_none() && offer.as_ref().map(|new| &new.report.id) == earlier.as_ref();
        let is_dismissed =
            |new: &Offer| shared.state.dismissals.iter().any(|no| no.proposal == new.report.id);
        if shared.state.job.is_none() && !is_answered && !offer.as_ref().is_some_and(is_dismissed) {
            shared.offer = offer;
            shared.revision += 1;
        }
        Ok(waits)
    }

    /// Records the waits that are new, and saves the state.
    fn record(&self, waits: Vec<Wait>) -> Result<()> {
        let now = self.world.now();
        self.service.update(|shared| {
            let earlier = std::mem::replace(&mut shared.waits, waits.clone());
            for wait in
                waits.iter().filter(|wait| !earlier.iter().any(|other| wait.continues(other)))
            {
                let kind = if wait.is_alert(shared.is_urgent()) {
                    EventKind::Alert
                } else {
                    EventKind::Waiting
                };
                shared.record(event(now, kind, wait.to_string()));
            }
        })
    }

    /// Events that cannot be delivered are tried again in the next round.
    fn send_events(&self) -> Result<()> {
        let unsent = self
            .service
            .shared()
            .state
            .events
            .iter()
            .filter(|event| event.is_unsent)
            .cloned()
            .collect_vec();
        let config = &self.service.config;
        for sent in unsent {
            if let Some(webhook) = &config.webhook {
                let by = sent.by.as_ref().map_or(String::new(), |by| format!(" ({by})"));
                webhook.send(&format!("rackplan{}: {}{by}", config.for_cluster(), sent.message))?;
            }
            self.service.update(|shared| {
                let mut events = shared.state.events.iter_mut();
                events
                    .find(|event| **event == sent)
                    .into_iter()
                    .for_each(|event| event.is_unsent = false);
            })?;
        }
        Ok(())
    }
}

fn close_if_dismissed(folder: &mut Folder, dismissals: &[Dismissal]) -> Result<()> {
    let open = folder.open_proposal().map(|open| &open.record.id);
    let Some(no) = dismissals.iter().find(|no| Some(&no.proposal) == open) else { return Ok(()) };
    let reason = format!("Dismissed by {}.", no.by);
    let closed = Closed { id: no.proposal.clone(), state: Ending::Outdated, reason };
    folder.close_others(None, Some(&closed)).map(drop)
}

fn grounds(
    service: &Service,
    now: i64,
    folder: &Folder,
    Present { reading, survey, situation }: Present,
) -> Grounds {
    let open = folder.open_proposal().map(|open| {
        (open.record.id.clone(), survey.status(&open.path).ok().map(|status| status.state))
    });
    let shared = service.shared();
    Grounds {
        faults: situation.faults.clone(),
        withheld: [situation.drained.clone(), situation.demoted.clone()],
        findings: survey.check.findings.iter().map(|finding| finding.kind()).collect(),
        triggers: survey.readings.iter().map(|trigger| trigger.fires).collect(),
        is_delayed: JobKind::ALL
            .map(|kind| service.guards(&shared.state, now).delay(kind).is_some()),
        dismissals: shared.state.dismissals.len(),
        has_rates: reading.rates_error.is_none(),
        open,
    }
}
