//! Notices how far the moves under way have come, and which have ended.

use anyhow::Result;

use super::Poller;
use crate::{
    execute::{
        admin::PROPAGATION_TIME,
        events::Event,
        scheduler::{Change, TaskId},
        session::Session,
    },
    model::cluster::BrokerId,
    rollout::steps::Step,
};

impl Poller<'_, '_> {
    /// The controller lists the moves between brokers. With `check_all`, this also reads the
    /// partitions that are still moving.
    pub(super) fn note_finished_steps(
        &mut self,
        session: &mut Session,
        check_all: bool,
    ) -> Result<()> {
        let mut moves = session.admin.list_moves()?;
        let (mut steps, mut names) = (Vec::new(), Vec::new());
        for (id, change) in self.scheduler.moving() {
            let Change::Replicas { step, .. } = change else { continue };
            let name = self.name(step.partition);
            let target = moves.remove(&name);
            self.needs_refresh |= target.as_ref().is_some_and(|target| *target != step.to);
            if target.is_none() || check_all {
                steps.push((id, step, target.is_none()));
                names.push(name);
            }
        }
        let mut located =
            moves.keys().filter_map(|name| self.cluster.partition_index(&name.topic, name.number));
        self.needs_refresh |= located.any(|index| self.cluster.partitions[index].moving.is_none());
        if names.is_empty() {
            return Ok(());
        }

        let mut has_unconfirmed = false;
        for ((id, step, has_ended), state) in steps.into_iter().zip(self.describe(session, &names)?)
        {
            match state {
                None => self.needs_refresh = true,
                Some(state) if has_ended && state.replicas == step.to => {
                    self.finish_step(session, id, step);
                }
                Some(_) if has_ended => has_unconfirmed = true,
                Some(state) => {
                    let before = &self.cluster.partitions[step.partition];
                    let fell_behind =
                        |&id: &BrokerId| !state.isr.contains(&id) && !before.is_lagging(id);
                    self.needs_refresh |= step.from.iter().any(fell_behind);
                }
            }
        }
        let now = session.admin.now();
        self.unconfirmed_since = has_unconfirmed.then(|| self.unconfirmed_since.unwrap_or(now));
        self.needs_refresh |=
            self.unconfirmed_since.is_some_and(|since| now - since >= PROPAGATION_TIME / 2);
        Ok(())
    }

    fn finish_step(&mut self, session: &mut Session, id: TaskId, step: &Step) {
        self.scheduler.finish(id);
        self.is_eventful = true;
        session.emit(Event::MoveFinished(step.named(self.cluster)));
        if self.progress.unfinished(step.partition).is_some_and(|(change, _)| change.to == step.to)
        {
            self.totals.partitions_done += 1;
            self.elections.note_in_place(step.partition);
        }
    }

    /// A move between log directories shows only as a future log on its broker. With `measure`, this
    /// also reads the new replicas of the moves between brokers.
    pub(super) fn note_logs(&mut self, session: &mut Session, measure: bool) {
        let replicas = self.scheduler.moving().filter_map(|(id, change)| match change {
            Change::Replicas { step, .. } => {
                Some((id, (step.added().find(|_| measure)?, self.name(step.partition))))
            }
            Change::LogDir(step) => Some((id, (step.broker, self.name(step.partition)))),
        });
        let (ids, replicas): (Vec<_>, Vec<_>) = replicas.unzip();
        for (id, logs) in ids.into_iter().zip(session.admin.replica_logs(&replicas)) {
            let logs = logs.unwrap_or_default();
            match self.scheduler.change(id) {
                Change::Replicas { .. } => {
                    self.scheduler.record_copied(id, logs.current.map_or(0, |(_, bytes)| bytes));
                }
                Change::LogDir(step) if logs.is_in(step.to) => {
                    self.scheduler.finish(id);
                    self.totals.partitions_done += usize::from(self.counts_dir_moves);
                    self.is_eventful = true;
                    session.emit(Event::LogDirMoveFinished(step.named(self.cluster)));
                }
                Change::LogDir(step) => match logs.copied_to(step.to) {
                    Some(bytes) => self.scheduler.record_copied(id, bytes),
                    None => self.needs_refresh = true,
                },
            }
        }
    }
}
