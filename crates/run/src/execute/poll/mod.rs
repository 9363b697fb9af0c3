//! Follows the moves between two readings of the whole cluster, and starts the next ones.
//!
//! A poll reads only the partitions that it acts on. Any unexpected state ends the round and forces
//! a reading of the whole cluster.

mod elections;
mod finished;
mod pace;
mod start;

use std::time::Duration;

use anyhow::Result;

pub use self::start::{can_start, follow_throttles};
use self::{elections::Elections, pace::Pace};
use super::{
    admin::PartitionState,
    bandwidth::{PassedOver, Usage},
    events::{Event, Totals},
    scheduler::Scheduler,
    session::Session,
};
use crate::{
    formats::reassignment::TopicPartition,
    model::{
        cluster::{BrokerId, Cluster},
        units::BytesPerSec,
    },
    rollout::{saved::SavedMove, status::progress::Progress},
};

/// Polls come quickly after a change, since small partitions finish at once, and then back off.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// How often the throttles, sizes and in-sync replicas of the moving partitions are read.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A throttled copy comes in bursts, so the rate that is shown is an average over about this long.
const RATE_WINDOW: Duration = Duration::from_secs(20);

/// Why a round's polling ended.
pub enum Polled {
    /// Something was done or is moving, and it is time to read the cluster again.
    Worked,
    NeedsRefresh,
    /// Nothing is moving, and nothing could start.
    Idle(PassedOver),
}

/// What polls carry from one round to the next. The run takes the public fields after each.
#[derive(Default)]
pub struct PollMemory {
    /// Whether a move has started or ended.
    pub has_progressed: bool,
    pub steps_started: usize,
    pub usage: Usage,
    /// The rate at which all brokers together were last seen to copy.
    total_rate: AverageRate,
    coordinator_moves: Pace,
    coordinator_elections: Pace,
    announced_rate: Option<u64>,
    has_warned_of_drift: bool,
}

pub struct Poller<'a, 'p> {
    progress: &'p Progress<'a>,
    cluster: &'a Cluster,
    scheduler: Scheduler<'a>,
    elections: Elections,
    /// Why no move or election may start in this round.
    hold: Option<String>,
    /// The running brokers at this round's first poll.
    brokers: Option<Vec<BrokerId>>,
    /// Since when a move has been over for the controller and not in the brokers' metadata.
    unconfirmed_since: Option<Duration>,
    /// Moves between log directories are counted on their own, each as one partition.
    counts_dir_moves: bool,
    totals: Totals,
    /// Whether this poll has changed anything or seen a move end.
    is_eventful: bool,
    needs_refresh: bool,
}

impl<'a, 'p> Poller<'a, 'p> {
    /// Elections that belong to no step are left out unless the run goes `to_the_end`.
    pub fn new(
        progress: &'p Progress<'a>,
        scheduler: Scheduler<'a>,
        hold: Option<String>,
        to_the_end: bool,
    ) -> Self {
        let Progress { cluster, plan, ref dirs, .. } = *progress;
        let counts_dir_moves = progress.is_at_dir_moves();
        let (partitions, partitions_done, bytes) = if counts_dir_moves {
            let size = |m: &SavedMove| cluster.partitions[m.to.partition].size_on(m.to.broker);
            let planned: u64 = plan.dir_moves.iter().filter_map(size).sum();
            (dirs.done + dirs.left.len(), dirs.done, Some(planned.max(dirs.bytes_left())))
        } else {
            let bytes = cluster.fetch_sizes().map(|sizes| {
                let copies =
                    plan.changes.iter().flat_map(|c| c.added().map(|_| sizes[c.partition]));
                copies.fold(0, u64::saturating_add)
            });
            (plan.changes.len(), progress.finished(), bytes)
        };
        let waiting_for = hold.clone();
        Self {
            progress,
            cluster,
            scheduler,
            elections: Elections::new(progress, to_the_end),
            hold,
            brokers: None,
            unconfirmed_since: None,
            counts_dir_moves,
            totals: Totals { partitions, partitions_done, bytes, waiting_for, ..Totals::default() },
            is_eventful: false,
            needs_refresh: false,
        }
    }

    /// Polls until `deadline`, something unexpected, or nothing is moving.
    pub fn follow(
        mut self,
        session: &mut Session,
        memory: &mut PollMemory,
        deadline: Duration,
    ) -> Result<Polled> {
        let began = session.admin.now();
        let (mut changed_at, mut has_worked) = (began, false);
        // The time of the last check, and the bytes then left.
        let mut checked: Option<(Duration, u64)> = None;
        loop {
            let now = session.admin.now();
            let is_check_due = checked.is_none_or(|(at, _)| now - at >= CHECK_INTERVAL);
            self.is_eventful = false;
            self.note_finished_steps(session, is_check_due)?;
            self.note_logs(session, is_check_due && checked.is_some());
            self.start_moves(session, memory, is_check_due)?;
            self.elect(session, memory)?;
            if !self.needs_refresh {
                session.note_success();
            }

            if self.is_eventful {
                (changed_at, has_worked) = (session.admin.now(), true);
                memory.has_progressed = true;
            }
            if is_check_due {
                let left = self.scheduler.bytes_left();
                if let Some((at, left_then)) = checked.replace((now, left)) {
                    memory.total_rate.add(left_then - left, now - at);
                    memory.usage = self.scheduler.usage(now - began);
                }
            }
            if self.is_eventful || is_check_due {
                session.emit(Event::Progress(self.totals(memory)));
            }

            let is_pacing = self.may_start(session)
                && (self.scheduler.passed_over.is_pacing || self.elections.are_due());
            let is_idle = self.scheduler.moving().len() == 0 && !self.is_eventful && !is_pacing;
            match () {
                () if self.needs_refresh => return Ok(Polled::NeedsRefresh),
                () if is_idle && has_worked || !is_idle && now >= deadline => {
                    return Ok(Polled::Worked);
                }
                () if is_idle => return Ok(Polled::Idle(self.scheduler.passed_over)),
                () => {}
            }
            let quiet_for = session.admin.now() - changed_at;
            session.admin.sleep((quiet_for / 4).max(SHORTEST_PAUSE).min(session.options.poll()))?;
        }
    }

    fn name(&self, partition: usize) -> TopicPartition {
        TopicPartition::of(self.cluster, partition)
    }

    /// Reads these partitions, and notices if a broker has come or gone.
    fn describe(
        &mut self,
        session: &mut Session,
        names: &[TopicPartition],
    ) -> Result<Vec<Option<PartitionState>>> {
        let (running, states) = session.admin.describe(names)?;
        self.needs_refresh |= *self.brokers.get_or_insert_with(|| running.clone()) != running;
        session.running = running;
        Ok(states)
    }

    fn may_start(&self, session: &Session) -> bool {
        let seconds = session.options.seconds_allowed(session.admin.now());
        self.hold.is_none() && !self.needs_refresh && seconds != Some(0)
    }

    fn totals(&self, memory: &PollMemory) -> Totals {
        let bytes = self.totals.bytes;
        Totals {
            partitions_moving: self.scheduler.moving().len(),
            bytes_left: bytes.map(|bytes| bytes.min(self.scheduler.bytes_left())),
            bytes_per_sec: bytes.and(memory.total_rate.get()),
            seconds_left: bytes.and(self.scheduler.seconds_left()),
            ..self.totals.clone()
        }
    }
}

/// A moving average of the copying, over the last [`RATE_WINDOW`] or as much as has been seen.
#[derive(Clone, Copy, Default)]
struct AverageRate {
    bytes_per_sec: f64,
    seen: Duration,
}

impl AverageRate {
    fn add(&mut self, bytes: u64, time: Duration) {
        self.seen = (self.seen + time).min(RATE_WINDOW);
        let weight = time.div_duration_f64(self.seen).min(1.0);
        self.bytes_per_sec += weight * (bytes as f64 / time.as_secs_f64() - self.bytes_per_sec);
    }

    fn get(self) -> Option<BytesPerSec> {
        (!self.seen.is_zero()).then_some(BytesPerSec(self.bytes_per_sec as u64))
    }
}
