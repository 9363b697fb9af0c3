//! Runs a plan to its end, in rounds.
//!
//! A round begins with a reading of the whole cluster, which shows how far the plan is, whether it
//! is stale, and whether the cluster is healthy. It then polls only the moving partitions, until
//! the next reading is due or something unexpected calls for one.

use std::time::Duration;

use anyhow::Result;

use super::{
    Action, Options, Session, Throttle,
    admin::{Interrupted, PROPAGATION_TIME},
    auto_throttle::AutoThrottle,
    dir_moves::DirPoller,
    events::{Ending, Event, Outcome, local_time},
    poll::{AverageRate, Polled, Poller, can_start},
    scheduler::{Limits, Scheduler, Window},
};
use crate::{
    formats::rollout::PlanFiles,
    model::{cluster::Cluster, units::BytesPerSec},
    rollout::{
        advisor::count_batches,
        saved::SavedPlan,
        status::{
            health,
            progress::{Progress, Stage},
            staleness::{self, DiskRule, Staleness},
        },
    },
    text,
};

/// The least time between two readings of the whole cluster while all is well, and while it is not.
const ROUND_TIME: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(5)];
/// The same as multiples of what a reading takes, so that readings do not burden a large cluster.
const ROUND_READINGS: [u32; 2] = [20, 4];
/// Kafka deletes a dropped replica's files after `log.segment.delete.delay.ms`, 60 s by default.
pub const TIME_TO_FREE_SPACE: Duration = Duration::from_secs(150);
const TIME_TO_RESTART: Duration = Duration::from_secs(600);
/// Far longer than the pauses in a throttled copy.
const TIME_TO_STALL: Duration = Duration::from_secs(300);

/// What a run remembers from one round to the next.
pub struct Run<'a> {
    plan: &'a PlanFiles,
    is_first_round: bool,
    /// The plan that it undoes may have dropped replicas a moment ago.
    is_rollback: bool,
    disk_rule: DiskRule,
    fixed_rate: BytesPerSec,
    auto: Option<AutoThrottle>,
    pub dir_rate: BytesPerSec,
    /// The last batch to run, counted from 1.
    last_batch: Option<usize>,
    /// More steps than this not begun means that something has undone one.
    pub not_begun: usize,
    /// The rates at which the busiest broker, and all together, were last seen to copy.
    pub busiest_rate: BytesPerSec,
    pub total_rate: AverageRate,
    /// How long the present kind of staleness is waited out, and since when it has lasted.
    stale_since: Option<(Duration, Duration)>,
    /// The least work that was seen to be left, and when.
    least_left: Option<(u64, Duration)>,
    /// What the run last said that it waits for.
    waiting_for: Option<String>,
    pub has_warned_of_drift: bool,
    announced_rate: Option<BytesPerSec>,
}

/// Why no move may start.
struct Hold {
    reason: String,
    /// The run fails as soon as nothing is moving.
    is_final: bool,
}

impl<'a> Run<'a> {
    pub fn new(session: &Session, plan: &'a PlanFiles) -> Self {
        let (options, record) = (session.options, &plan.record);
        let auto = || AutoThrottle::new(record, session.admin.now());
        Self {
            plan,
            is_first_round: true,
            is_rollback: options.action == Action::Rollback,
            disk_rule: DiskRule {
                fill_limit: options.max_disk_fill.unwrap_or(record.max_disk_fill),
                ..DiskRule::default()
            },
            fixed_rate: match options.throttle {
                Throttle::Fixed(rate) => rate,
                Throttle::Planned | Throttle::Auto => {
                    record.throttle_bytes_per_sec.unwrap_or_default()
                }
            },
            auto: (options.throttle == Throttle::Auto).then(auto),
            dir_rate: options.dir_rate(record),
            last_batch: None,
            not_begun: usize::MAX,
            busiest_rate: BytesPerSec(0),
            total_rate: AverageRate::default(),
            stale_since: None,
            least_left: None,
            waiting_for: None,
            has_warned_of_drift: false,
            announced_rate: None,
        }
    }

    /// Returns how it ended, and the cluster as it then was.
    pub fn finish(mut self, session: &mut Session, cluster: Cluster) -> Result<(Outcome, Cluster)> {
        let ended = session.until_result(cluster, |session, cluster, reading_time| {
            self.round(session, cluster, reading_time)
        });
        // After a request without an answer, a move may yet start and must find its throttle.
        if ended.as_ref().is_err_and(|error| error.is::<Interrupted>())
            && session.failures.is_none()
            && session.admin.list_moves().is_ok_and(|moves| moves.is_empty())
        {
            // If this fails, the last message says that throttles may still be set.
            let _ = session.restore_throttles();
        }
        ended
    }

    pub fn rate(&self) -> BytesPerSec {
        self.auto.as_ref().map_or(self.fixed_rate, |auto| BytesPerSec(auto.rate))
    }

    /// Says which rate is about to be set, if that is news.
    pub fn announce_rate(&mut self, session: &mut Session) -> Result<()> {
        let rate = self.rate();
        if self.announced_rate != Some(rate) {
            session.folder.save_throttle_in_use(rate)?;
            session.emit(Event::Throttle { bytes_per_sec: rate });
            self.announced_rate = Some(rate);
        }
        Ok(())
    }

    pub fn limits<'r>(&self, options: &Options, disk_room: &'r [u64]) -> Limits<'r> {
        let batches = self.last_batch.unwrap_or(usize::MAX);
        Limits { max_moving: options.max_moving(), batches, disk_room }
    }

    /// What is left of `--until`.
    pub fn window(&self, session: &Session) -> Option<Window> {
        let seconds = session.options.until?.saturating_sub(session.admin.now()).as_secs();
        Some(Window { seconds, throttle: self.rate().0 })
    }

    /// Judges staleness. The first time, it also fixes what later rounds are compared with.
    pub fn assess(&mut self, session: &mut Session, progress: &Progress) -> Result<Staleness> {
        let cluster = progress.cluster;
        if !self.is_first_round {
            return Ok(Staleness::of(progress, &self.disk_rule));
        }
        let seen = cluster.brokers.iter().filter(|broker| broker.log_dirs.is_some());
        let saved = session.folder.other_bytes_before().filter(|_| progress.has_begun());
        let other_bytes = saved.unwrap_or_else(|| seen.map(|b| (b.id, b.other_bytes())).collect());
        if !session.options.dry_run {
            session.folder.save_other_bytes_before(&other_bytes)?;
        }
        self.disk_rule.other_bytes_at_start = other_bytes;
        let next_batch = progress.next_batch().map(|batch| batch + 1);
        self.last_batch = session.options.stop_after_batch.and_then(|wanted| wanted.or(next_batch));
        let staleness = Staleness::of(progress, &self.disk_rule);
        for message in cluster.warnings.iter().chain(&staleness.warnings) {
            session.emit(Event::Warning { message: message.clone() });
        }
        if let Some(until) = session.options.until {
            session.emit(Event::Note { message: format!("Running until {}.", local_time(until)) });
        }
        Ok(staleness)
    }

    fn round(
        &mut self,
        session: &mut Session,
        cluster: &mut Cluster,
        reading_time: Duration,
    ) -> Result<Option<Outcome>> {
        let plan = SavedPlan::locate(self.plan, cluster);
        let progress = Progress::new(&plan, cluster);
        if let Some(other) = staleness::other_cluster(&progress) {
            return Ok(Some(Ending::Failed.saying(format!("The plan is stale. {other}"))));
        }
        session.note_dir_moves(&progress);
        let now = session.admin.now();
        let staleness = self.assess(session, &progress)?;
        let went_back = progress.not_begun() > self.not_begun;
        // A partition that is missing or off its path has no steps to count, and may come back.
        if staleness.changes.is_empty() {
            self.not_begun = self.not_begun.min(progress.not_begun());
        }
        let stale = self.stale_hold(&progress, &staleness, went_back, now);
        self.is_first_round = false;

        if progress.is_idle()
            && let Some(outcome) = self.ending(session, &progress, stale.as_ref())
        {
            session.restore_throttles()?;
            return Ok(Some(outcome));
        }
        if went_back && stale.as_ref().is_some_and(|hold| !hold.is_final) {
            // The reading may only be behind, and a move that it misses must keep its throttle.
            session.admin.sleep(session.options.poll())?;
            return Ok(None);
        }
        if let Some(auto) = self.auto.as_mut() {
            auto.adjust(cluster, std::mem::take(&mut self.busiest_rate), now);
        }
        let hold = stale.map(Hold::wording).or_else(|| {
            let obstacles = health::obstacles(&progress).join(" ");
            (!obstacles.is_empty()).then(|| format!("Waiting for a healthy cluster. {obstacles}"))
        });
        if hold.is_some() {
            self.wait_for(session, hold.clone());
        }
        self.warn_if_stalled(session, &progress, now);

        let limits = self.limits(session.options, &staleness.disk_room);
        let scheduler = Scheduler::new(&progress, &limits, |step| {
            let partition = &cluster.partitions[step.partition];
            let has_leader = partition.leader != Some(None);
            can_start(step, has_leader, |id| !partition.is_lagging(id), &session.running)
        });
        let pace = usize::from(hold.is_some());
        let round_time = ROUND_TIME[pace].max(reading_time * ROUND_READINGS[pace]);
        let runs_to_the_end = progress.left.iter().skip(limits.batches).all(Vec::is_empty);
        // Moves inside brokers come last, after the elections unless some are under way already.
        let is_inside = progress.steps_left().next().is_none()
            && !progress.dirs.left.is_empty()
            && (!progress.is_idle() || progress.elections_left().is_empty());
        let deadline = now + round_time;
        let polled = match is_inside {
            true => {
                DirPoller::new(&progress, &limits, hold.clone()).follow(session, self, deadline)
            }
            false => Poller::new(&progress, scheduler, hold.clone(), runs_to_the_end)
                .follow(session, self, deadline),
        }?;

        match polled {
            Polled::Worked if hold.is_none() => self.waiting_for = None,
            Polled::Worked => {}
            Polled::Surprised => session.admin.sleep(session.options.poll().min(ROUND_TIME[1]))?,
            Polled::OutOfTime => {
                session.restore_throttles()?;
                return Ok(session.options.until.map(out_of_time));
            }
            Polled::NothingToDo => {
                let fallback = "Waiting for planned partitions to have a leader and to be in sync.";
                self.wait_for(session, hold.or(Some(fallback.into())));
                // A list left in place would throttle the very replicas that the run waits for.
                session.restore_throttles()?;
                session
                    .admin
                    .sleep(session.options.poll().max(reading_time * ROUND_READINGS[1]))?;
            }
        }
        Ok(None)
    }

    /// How the run ends, if it does, now that nothing is moving.
    fn ending(
        &self,
        session: &Session,
        progress: &Progress,
        stale: Option<&Hold>,
    ) -> Option<Outcome> {
        if let Some(Hold { reason, is_final }) = stale {
            return is_final.then(|| Ending::Failed.saying(reason));
        }
        let has_elections = |partition: &usize| {
            progress.accounts_for(*partition) && progress.unfinished(*partition).is_none()
        };
        let elections = progress.elections_left();
        let Some(done) = progress.next_batch() else {
            let until = session.options.until.filter(|&until| session.admin.now() >= until);
            return if elections.is_empty() {
                Some(Ending::Done.saying("Finished."))
            } else {
                until.map(out_of_time)
            };
        };
        let is_waiting = self.waiting_for.is_some();
        if self.last_batch.is_some_and(|last| done >= last)
            && (is_waiting || !elections.iter().any(has_elections))
        {
            let all = count_batches(progress.left.len());
            return Some(Ending::Stopped.saying(format!(
                "Stopped with {done} of {all} done, as asked. Run `rackplan apply` again to go on."
            )));
        }
        session.options.until.filter(|&until| session.admin.now() >= until).map(out_of_time)
    }

    /// Whether the plan is stale or something undoes its moves, and whether that is certain yet.
    fn stale_hold(
        &mut self,
        progress: &Progress,
        staleness: &Staleness,
        went_back: bool,
        now: Duration,
    ) -> Option<Hold> {
        let stale =
            |advice| format!("The plan is stale. {} {advice}", staleness.reasons().join(" "));
        let unless_first = |patience| if self.is_first_round { Duration::ZERO } else { patience };
        let (reason, patience) = if !staleness.changes.is_empty() {
            (stale("Plan again."), unless_first(PROPAGATION_TIME))
        } else if went_back {
            let reason = "Something else cancelled or undid a move of this plan. Pause any other \
                          balancer, or an operator such as Strimzi's.";
            (reason.into(), PROPAGATION_TIME)
        } else if !staleness.down_brokers.is_empty() {
            (stale("Start it, or plan again."), unless_first(TIME_TO_RESTART))
        } else if !staleness.full_disks.is_empty() {
            let has_dropped = self.is_rollback || progress.has_begun();
            let patience = if has_dropped { TIME_TO_FREE_SPACE } else { Duration::ZERO };
            (stale("Free space, give --max-disk-fill, or plan again."), patience)
        } else {
            self.stale_since = None;
            return None;
        };
        // Each move that ends drops more files, so the wait for them starts after the last.
        if !staleness.full_disks.is_empty() && !went_back && !progress.is_idle() {
            self.stale_since = None;
        }
        self.stale_since.take_if(|(earlier_kind, _)| *earlier_kind != patience);
        let is_final = now - self.stale_since.get_or_insert((patience, now)).1 >= patience;
        Some(Hold { reason, is_final })
    }

    fn wait_for(&mut self, session: &mut Session, reason: Option<String>) {
        if self.waiting_for != reason {
            reason
                .iter()
                .for_each(|reason| session.emit(Event::Waiting { message: reason.clone() }));
            self.waiting_for = reason;
        }
    }

    fn warn_if_stalled(&mut self, session: &mut Session, progress: &Progress, now: Duration) {
        let (cluster, moving) = (progress.cluster, progress.steps_at(Stage::Moving));
        let lacking = moving.iter().map(|step| {
            let size = cluster.partitions[step.partition].copy_bytes()?;
            Some(step.added().map(|broker| progress.to_copy(step, broker, size)).sum::<u64>())
        });
        let lacking: Option<u64> =
            lacking.chain(progress.dirs.moving().map(|s| Some(s.lacking()))).sum();
        let moving = moving.iter().map(|step| step.partition);
        let moving: Vec<_> =
            moving.chain(progress.dirs.moving().map(|step| step.partition)).collect();
        let left = lacking.unwrap_or(0);
        let since = match self.least_left {
            Some((least, since)) if least <= left && !moving.is_empty() => since,
            _ => self.least_left.insert((left, now)).1,
        };
        if now - since >= TIME_TO_STALL {
            let names =
                text::list(moving.iter().map(|&partition| cluster.partition_name(partition)));
            let finding = if lacking.is_some() {
                "Stalled: no progress"
            } else {
                "Sizes are unknown, and no move has ended"
            };
            let flag = if progress.steps_left().next().is_some() {
                "--throttle"
            } else {
                "--log-dir-throttle"
            };
            let message = format!(
                "{finding} for {} on {names}. If live writes use up the throttle, run again with a \
                 higher {flag}; --abort cancels.",
                text::duration(TIME_TO_STALL.as_secs())
            );
            session.emit(Event::Warning { message });
            self.least_left = Some((left, now));
        }
    }

    /// A move has started or ended, so the run has not stalled.
    pub fn note_progress(&mut self) {
        self.least_left = None;
    }
}

impl Hold {
    fn wording(self) -> String {
        match self.is_final {
            false => format!("Waiting to see whether this passes: {}", self.reason),
            true => format!(
                "No further move starts, and --abort cancels those under way. {}",
                self.reason
            ),
        }
    }
}

fn out_of_time(until: Duration) -> Outcome {
    Ending::Stopped.saying(format!(
        "Stopped, since the next step would not end by {}. Run `rackplan apply` again to go on.",
        local_time(until)
    ))
}
