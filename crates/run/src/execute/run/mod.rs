//! Runs a plan to its end, in rounds.
//!
//! A round begins with a reading of the whole cluster, which shows how far the plan is, whether it
//! is stale, and whether the cluster is healthy. It then polls only the moving partitions, until
//! the next reading is due or something unexpected calls for one.

mod auto_throttle;
mod holds;
mod rates;
mod stall;
mod windows;
mod write_rates;

use std::time::Duration;

use anyhow::Result;

pub use self::holds::{TIME_TO_FREE_SPACE, TIME_TO_RESTART};
use self::{
    holds::{Hold, Holds},
    rates::Rates,
    stall::StallWatch,
};
use super::{
    admin::Interrupted,
    bandwidth::{PassedOver, TooBusy},
    events::{Ending, Event, Outcome, local_time},
    notices::{RunWarning, Wait},
    options::{Action, Options},
    poll::{PollMemory, Polled, Poller, can_start},
    scheduler::{Limits, Scheduler},
    session::Session,
};
use crate::{
    formats::rollout::PlanFiles,
    model::cluster::Cluster,
    rollout::status::{disk_room::DiskRule, health, progress::Progress, staleness::Staleness},
    text,
};

/// The least time between two readings of the whole cluster while all is well, and while it is not.
const ROUND_TIME: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(5)];
/// The same as multiples of what a reading takes, so that readings do not burden a large cluster.
const ROUND_READINGS: [u32; 2] = [20, 4];
/// How long live writes may leave no room for the next move: at the start, when someone is likely to
/// be watching, and later, when a peak is likely to pass.
const TIME_TOO_BUSY: [Duration; 2] = [Duration::from_secs(20), Duration::from_secs(3600)];

/// What a run remembers from one round to the next.
pub struct Run<'a> {
    plan: &'a PlanFiles,
    is_first_round: bool,
    /// Whether it has moved something or slept, so that nobody is likely to be watching.
    is_unattended: bool,
    /// Change windows in a row that were too short for the next move.
    windows_missed: u32,
    disk_rule: DiskRule,
    /// The last batch to run, counted from 1.
    last_batch: Option<usize>,
    pub rates: Rates,
    holds: Holds,
    stall: StallWatch,
    polls: PollMemory,
    too_busy_since: Option<Duration>,
    /// What the run last said that it waits for.
    waiting_for: Option<Wait>,
}

impl<'a> Run<'a> {
    pub fn new(session: &Session, plan: &'a PlanFiles) -> Self {
        let (limits, record) = (&session.options.limits, &plan.record);
        Self {
            plan,
            is_first_round: true,
            is_unattended: false,
            windows_missed: 0,
            disk_rule: DiskRule {
                fill_limit: limits.max_disk_fill.unwrap_or(record.max_disk_fill),
                ..DiskRule::default()
            },
            last_batch: None,
            rates: Rates::new(limits, record, session.admin.now()),
            holds: Holds::new(session.options.action == Action::Rollback),
            stall: StallWatch::default(),
            polls: PollMemory::default(),
            too_busy_since: None,
            waiting_for: None,
        }
    }

    /// Returns how it ended, and the cluster as it then was.
    pub fn finish(mut self, session: &mut Session, cluster: Cluster) -> Result<(Outcome, Cluster)> {
        let ended = session.until_result(cluster, |session, cluster| self.round(session, cluster));
        // After a request without an answer, a move may yet start and must find its throttle.
        if ended.as_ref().is_err_and(|error| error.is::<Interrupted>()) && !session.is_failing() {
            session.restore_throttles_if_idle();
        }
        ended
    }

    pub fn limits<'r>(&self, options: &Options, disk_room: &'r [u64]) -> Limits<'r> {
        let batches = self.last_batch.unwrap_or(usize::MAX);
        Limits {
            max_moving: options.max_moving(),
            batches,
            disk_room,
            fill_limit: self.disk_rule.fill_limit,
        }
    }

    fn note_polls(&mut self) {
        self.holds.note_started(std::mem::take(&mut self.polls.steps_started));
        self.rates.usage = std::mem::take(&mut self.polls.usage);
        if std::mem::take(&mut self.polls.has_progressed) {
            (self.is_unattended, self.too_busy_since, self.windows_missed) = (true, None, 0);
            self.stall.note_progress();
        }
    }

    /// Judges staleness. The first time, it also fixes what later rounds are compared with.
    pub fn assess(&mut self, session: &mut Session, progress: &Progress) -> Result<Staleness> {
        let cluster = progress.cluster;
        if !self.is_first_round {
            return Ok(Staleness::of(progress, &self.disk_rule));
        }
        let local = || session.folder.as_ref()?.other_bytes_before();
        let saved = session.handover.other_bytes.clone().or_else(local);
        let seen = cluster.brokers.iter().filter(|broker| broker.log_dirs.is_some());
        let other_bytes = (saved.filter(|_| progress.has_begun()))
            .unwrap_or_else(|| seen.map(|b| (b.id, b.other_bytes())).collect());
        session.save(|folder| folder.save_other_bytes_before(&other_bytes))?;
        session.handover.other_bytes = Some(other_bytes.clone());
        self.disk_rule.other_bytes_at_start = other_bytes;
        let next_batch = progress.next_batch().map(|batch| batch + 1);
        self.last_batch = session.options.stop_after_batch.and_then(|wanted| wanted.or(next_batch));
        session.handover.last_batch = self.last_batch;
        self.is_first_round = false;
        let staleness = Staleness::of(progress, &self.disk_rule);
        for warning in cluster.warnings.iter().chain(&staleness.warnings) {
            session.emit(Event::Warning(RunWarning::Reading(warning.clone())));
        }
        if let Some(until) = session.options.until.filter(|&until| until > session.admin.now()) {
            session.emit(Event::Note { message: format!("Running until {}.", local_time(until)) });
        }
        Ok(staleness)
    }

    fn round(&mut self, session: &mut Session, cluster: &mut Cluster) -> Result<Option<Outcome>> {
        let plan = session.locate(self.plan, cluster);
        let progress = Progress::new(&plan, cluster);
        let staleness = self.assess(session, &progress)?;
        let hold = self.holds.judge(session, &progress, &staleness)?;
        if progress.is_idle()
            && let Some(outcome) = self.ending(session, &progress, hold.as_ref())
        {
            session.update_throttles(false)?;
            return Ok(Some(outcome));
        }
        if hold.as_ref().is_some_and(|hold| hold.reading_may_lag) {
            // A move that the reading misses must keep its throttle.
            session.admin.sleep(session.options.poll())?;
            return Ok(None);
        }
        session.share_handover()?;
        let is_closed = session.options.seconds_allowed(session.admin.now()) == Some(0);
        if is_closed && progress.is_idle() && session.throttles.seen_moving.is_empty() {
            return self.wait_for_a_window(session, cluster, None);
        }

        let hold = hold.map(Hold::into_wait).or_else(|| wait_for_health(session, &progress));
        if let Some(wait) = &hold {
            self.wait_for(session, wait.clone());
        }
        self.stall.check(session, &progress);
        let Some(bandwidth) = self.rates.bandwidth(session, &progress)? else { return Ok(None) };
        let mut limits = self.limits(&session.options, &staleness.disks.free);
        limits.batches = limits.batches.min(progress.open_batches());
        let scheduler = Scheduler::new(&progress, &limits, &bandwidth, |step| {
            let partition = &cluster.partitions[step.partition];
            let has_leader = partition.leader != Some(None);
            can_start(step, has_leader, |id| !partition.is_lagging(id), &session.running)
        });
        let pace = usize::from(hold.is_some());
        let round_time = ROUND_TIME[pace].max(session.reading_time * ROUND_READINGS[pace]);
        let runs_to_the_end = progress.left.iter().skip(limits.batches).all(Vec::is_empty);
        let poller =
            Poller::new(&progress, scheduler, hold.as_ref().map(Wait::to_string), runs_to_the_end);
        let polled = poller.follow(session, &mut self.polls, session.admin.now() + round_time);
        self.note_polls();
        match polled? {
            Polled::Worked if hold.is_none() => self.waiting_for = None,
            Polled::Worked => {}
            Polled::NeedsRefresh => {
                session.admin.sleep(session.options.poll().min(ROUND_TIME[1]))?
            }
            Polled::Idle(passed_over) => return self.idle(session, cluster, hold, passed_over),
        }
        Ok(None)
    }

    /// Nothing is moving, and nothing could start.
    fn idle(
        &mut self,
        session: &mut Session,
        cluster: &Cluster,
        hold: Option<Wait>,
        passed_over: PassedOver,
    ) -> Result<Option<Outcome>> {
        // A list left in place would throttle the very replicas that the run may be waiting for.
        session.update_throttles(false)?;
        match passed_over {
            PassedOver { too_long: Some(quickest), .. } => {
                return self.wait_for_a_window(session, cluster, Some(quickest));
            }
            PassedOver { too_busy: Some(too_busy), .. } => {
                if let Some(outcome) = self.wait_for_fewer_writes(session, cluster, too_busy) {
                    return Ok(Some(outcome));
                }
            }
            _ => self.wait_for(session, hold.unwrap_or(Wait::NotInSync)),
        }
        session
            .admin
            .sleep(session.options.poll().max(session.reading_time * ROUND_READINGS[1]))?;
        Ok(None)
    }

    fn wait_for_fewer_writes(
        &mut self,
        session: &mut Session,
        cluster: &Cluster,
        too_busy: TooBusy,
    ) -> Option<Outcome> {
        if self.rates.raise_for(&too_busy) {
            return None;
        }
        let (now, patience) = (session.admin.now(), TIME_TOO_BUSY[usize::from(self.is_unattended)]);
        if self.too_busy_since.is_none() {
            self.wait_for(session, Wait::FewerWrites(patience, too_busy.describe(cluster)));
        }
        let since = *self.too_busy_since.get_or_insert(now);
        (now - since >= patience).then(|| Ending::Failed.saying(too_busy.describe(cluster)))
    }

    /// How the run ends, if it does, now that nothing of its own is moving.
    fn ending(
        &self,
        session: &Session,
        progress: &Progress,
        hold: Option<&Hold>,
    ) -> Option<Outcome> {
        let until = session.options.deadline().filter(|&until| session.admin.now() >= until);
        let out_of_time = until.map(|until| windows::stopped(session, "it is past", until));
        if let Some(Hold { obstacle, is_final, .. }) = hold {
            return is_final.then(|| Ending::Failed.saying(obstacle.to_string())).or(out_of_time);
        }
        // Only this run can now remove the throttles of an earlier run's moves.
        if !session.throttles.seen_moving.is_empty() {
            return out_of_time;
        }
        let has_elections = |partition: &usize| {
            progress.accounts_for(*partition) && progress.unfinished(*partition).is_none()
        };
        let elections = progress.elections_left();
        let Some(done) = progress.next_batch() else {
            let message = match progress.plan.skipped {
                0 => "Finished.".into(),
                count => {
                    format!("Finished, less {} of deleted topics.", text::count(count, "partition"))
                }
            };
            return if elections.is_empty() {
                Some(Ending::Done.saying(message))
            } else {
                out_of_time
            };
        };
        let is_waiting = self.waiting_for.is_some();
        if self.last_batch.is_some_and(|last| done >= last)
            && (is_waiting
                || !elections.iter().any(has_elections)
                    && progress.first_elections_left().is_empty())
        {
            let all = text::count(progress.left.len(), "batch");
            return Some(Ending::Stopped.saying(format!(
                "Stopped with {done} of {all} done, as asked. {}.",
                session.go_on()
            )));
        }
        out_of_time
    }

    fn wait_for(&mut self, session: &mut Session, wait: Wait) {
        // A wait that reads the same is not said again, though a long list in it may have changed.
        if self.waiting_for.as_ref().map(Wait::to_string) != Some(wait.to_string()) {
            session.emit(Event::Waiting(wait.clone()));
        }
        self.waiting_for = Some(wait);
    }
}

fn wait_for_health(session: &Session, progress: &Progress) -> Option<Wait> {
    let inherited = session.throttles.seen_moving.iter().filter(|name| {
        let index = progress.cluster.partition_index(&name.topic, name.number);
        index.is_some_and(|index| !progress.is_moving(index))
    });
    let inherited: Vec<_> = inherited.map(ToString::to_string).collect();
    if !inherited.is_empty() {
        return Some(Wait::EarlierMoves(inherited));
    }
    let obstacles = health::obstacles(progress);
    (!obstacles.is_empty()).then_some(Wait::Unhealthy(obstacles))
}
