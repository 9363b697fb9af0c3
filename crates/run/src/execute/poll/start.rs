//! Starts the moves that the scheduler chooses, each with its throttle already set.

use anyhow::Result;
use itertools::{Either, Itertools};

use super::{PollMemory, Poller};
use crate::{
    execute::{
        admin::{PartitionState, ReplicaLogs, read_back},
        events::Event,
        notices::RunWarning,
        scheduler::{Allowance, Change, Scheduler},
        session::Session,
    },
    formats::run_records::DirChange,
    model::{
        cluster::{BrokerId, Cluster},
        units::BytesPerSec,
    },
    rollout::{status::dir_progress::DirStep, steps::Step},
};

/// Whether a step may be sent, as its partition and the brokers now are.
pub fn can_start(
    step: &Step,
    has_leader: bool,
    is_in_sync: impl Fn(BrokerId) -> bool,
    running: &[BrokerId],
) -> bool {
    // Keeping a lagging replica would hold the move up, or cost an in-sync one.
    let is_ready = |&id: &BrokerId| match running.contains(&id) {
        true => !step.from.contains(&id) || is_in_sync(id),
        false => step.only_reorders(),
    };
    has_leader && step.to.iter().all(is_ready)
}

/// Tells the session's throttles what is moving, and returns whether anything is copied between brokers.
pub fn follow_throttles(session: &mut Session, cluster: &Cluster, scheduler: &Scheduler) -> bool {
    let (mut copies, mut dir_moves) = (Vec::new(), Vec::new());
    for (_, change) in scheduler.moving() {
        match change {
            Change::Replicas { step, .. } if !step.copies() => {}
            Change::Replicas { step, .. } => copies.push(step.named(cluster)),
            Change::LogDir(step) => dir_moves.push(step.named(cluster)),
        }
    }
    let has_copies = !copies.is_empty();
    let [copy_rate, dir_rate] = scheduler.bandwidth.rates;
    session.throttles.follow_copies(copies, copy_rate);
    session.throttles.follow_dir_moves(dir_moves, dir_rate);
    has_copies
}

impl Poller<'_, '_> {
    /// Also brings the throttles up to date, and with `recheck` mends any that were changed.
    pub(super) fn start_moves(
        &mut self,
        session: &mut Session,
        memory: &mut PollMemory,
        recheck: bool,
    ) -> Result<()> {
        // Slots are freed only by an event, so other polls have nothing to choose.
        let was_cut_short = self.scheduler.allowance.moves == 0;
        let mut chosen = Vec::new();
        if self.may_start(session) && (self.is_eventful || recheck || was_cut_short) {
            let now = session.admin.now();
            chosen = self.scheduler.start(Allowance {
                moves: session.options.per_request(),
                seconds: session.options.seconds_allowed(now),
                coordinators: *memory.coordinator_moves.left(now),
            });
            *memory.coordinator_moves.left(now) = self.scheduler.allowance.coordinators;
        }
        let (steps, dir_moves): (Vec<_>, Vec<_>) =
            chosen.iter().partition_map(|&id| match self.scheduler.change(id) {
                Change::Replicas { step, expected } => Either::Left((step, expected)),
                Change::LogDir(step) => Either::Right(step),
            });
        if !self.are_as_expected(session, &steps)? {
            return Ok(());
        }
        if self.is_eventful || recheck || !chosen.is_empty() {
            self.set_throttles(session, memory, recheck)?;
        }
        self.is_eventful |= !chosen.is_empty();
        if !steps.is_empty() {
            self.reassign(session, steps.iter().map(|&(step, _)| step))?;
            memory.steps_started += steps.len();
        }
        if !dir_moves.is_empty() {
            self.move_between_dirs(session, &dir_moves)?;
        }
        Ok(())
    }

    fn are_as_expected(
        &mut self,
        session: &mut Session,
        steps: &[(&Step, &[BrokerId])],
    ) -> Result<bool> {
        if steps.is_empty() {
            return Ok(true);
        }
        let names = steps.iter().map(|(step, _)| self.name(step.partition)).collect_vec();
        let states = self.describe(session, &names)?;
        self.needs_refresh |= !steps.iter().zip(states).all(|(&(step, expected), state)| {
            state.is_some_and(|PartitionState { leader, replicas, isr }| {
                replicas.as_slice() == expected
                    && can_start(step, leader.is_some(), |id| isr.contains(&id), &session.running)
            })
        });
        Ok(!self.needs_refresh)
    }

    fn set_throttles(
        &mut self,
        session: &mut Session,
        memory: &mut PollMemory,
        recheck: bool,
    ) -> Result<()> {
        let rate = self.scheduler.bandwidth.rates[0].bytes_per_sec;
        if follow_throttles(session, self.cluster, &self.scheduler)
            && memory.announced_rate.replace(rate) != Some(rate)
        {
            session.emit(Event::Throttle { bytes_per_sec: BytesPerSec(rate) });
        }
        let drifted = session.update_throttles(recheck)?;
        if !drifted.is_empty() && !std::mem::replace(&mut memory.has_warned_of_drift, true) {
            session
                .emit(Event::Warning(RunWarning::ThrottleChanged(drifted.into_iter().collect())));
        }
        Ok(())
    }

    fn reassign<'s>(
        &self,
        session: &mut Session,
        steps: impl Iterator<Item = &'s Step> + Clone,
    ) -> Result<()> {
        let Self { cluster, progress, .. } = *self;
        // Named afterwards, a replica could start in the wrong directory and be copied twice.
        let dirs = steps.clone().flat_map(|step| progress.plan.new_dirs_of(step, cluster));
        let targets = steps.clone().map(|step| (self.name(step.partition), Some(&step.to[..])));
        let admin = session.writer()?;
        admin.alter_log_dirs(&dirs.collect_vec())?;
        admin.reassign(&targets.collect_vec())?;
        steps.for_each(|step| session.emit(Event::MoveStarted(step.named(cluster))));
        Ok(())
    }

    fn move_between_dirs(&self, session: &mut Session, steps: &[DirStep]) -> Result<()> {
        let changes = steps.iter().map(|step| step.named(self.cluster)).collect_vec();
        session.writer()?.alter_log_dirs(&changes)?;
        let replicas = changes.iter().map(DirChange::replica).collect_vec();
        read_back(session.admin, "a move between log directories", |admin| {
            let has_begun = |(step, logs): (&DirStep, Option<ReplicaLogs>)| {
                logs.is_some_and(|logs| logs.is_in(step.to) || logs.copied_to(step.to).is_some())
            };
            Ok(steps.iter().zip(admin.replica_logs(&replicas)).all(has_begun))
        })?;
        changes.into_iter().for_each(|change| session.emit(Event::LogDirMoveStarted(change)));
        Ok(())
    }
}
