//! Moves replicas between a broker's own log directories, once every replica list is in place.
//!
//! The controller does not list these moves: each shows only as a future log on its broker. A broker
//! takes its moves in batch order, at most `--batch-size` at once and each only once its volume has
//! room. Brokers do not wait for each other.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use anyhow::Result;
use itertools::Itertools;

use super::{
    Session,
    admin::{ReplicaLogs, read_back},
    events::{DirChange, Event, Totals},
    poll::{CHECK_INTERVAL, Polled, SHORTEST_PAUSE},
    run::Run,
    scheduler::Limits,
};
use crate::{
    formats::reassignment::TopicPartition,
    model::cluster::{BrokerId, Cluster},
    rollout::{
        saved::SavedMove,
        status::{
            dir_progress::{DirStep, seconds_for},
            progress::Progress,
        },
    },
};

pub struct DirPoller<'a, 'p> {
    progress: &'p Progress<'a>,
    waiting: BTreeMap<BrokerId, VecDeque<DirStep<'a>>>,
    moving: Vec<DirStep<'a>>,
    /// By disk. Space that a move frees counts only once the cluster has been read again.
    room: Vec<u64>,
    max_moving: usize,
    /// Why no move may start in this round.
    hold: Option<String>,
    /// The moves that have ended, in this round or before.
    done: usize,
    ran_out_of_time: bool,
    is_surprised: bool,
}

impl<'a, 'p> DirPoller<'a, 'p> {
    pub fn new(progress: &'p Progress<'a>, limits: &Limits, hold: Option<String>) -> Self {
        let mut waiting = BTreeMap::<_, VecDeque<_>>::new();
        for step in progress.dirs.left.iter().filter(|s| !s.is_moving() && s.batch < limits.batches)
        {
            waiting.entry(step.broker).or_default().push_back(*step);
        }
        Self {
            progress,
            waiting,
            moving: progress.dirs.moving().copied().collect(),
            room: limits.disk_room.to_vec(),
            max_moving: limits.max_moving,
            hold,
            done: progress.dirs.done,
            ran_out_of_time: false,
            is_surprised: false,
        }
    }

    /// Polls until `deadline`, a surprise, or nothing is moving.
    pub fn follow(
        mut self,
        session: &mut Session,
        run: &mut Run,
        deadline: Duration,
    ) -> Result<Polled> {
        let (mut changed_at, mut has_worked) = (session.admin.now(), false);
        // The time of the last check, and the bytes then left.
        let mut checked: Option<(Duration, u64)> = None;
        loop {
            let now = session.admin.now();
            let is_check_due = checked.is_none_or(|(at, _)| now - at >= CHECK_INTERVAL);
            let has_ended = self.note_finished_moves(session)?;
            let chosen = self.choose(session, run);
            let is_eventful = has_ended || !chosen.is_empty();
            if is_eventful || is_check_due {
                let brokers = self.moving.iter().chain(&chosen).map(|step| step.broker);
                session.throttle_dir_moves(brokers, run.dir_rate, is_check_due)?;
            }
            self.start(session, chosen)?;
            if !self.is_surprised {
                session.failures = None;
            }

            if is_eventful {
                (changed_at, has_worked) = (session.admin.now(), true);
                run.note_progress();
            }
            let left = self.unfinished().map(DirStep::lacking).sum();
            if is_check_due && let Some((at, left_then)) = checked.replace((now, left)) {
                run.total_rate.add(left_then.saturating_sub(left), now - at);
            }
            if is_eventful || is_check_due {
                session.emit(Event::Progress(self.totals(run, left)));
            }
            let is_idle = self.moving.is_empty();
            match () {
                () if self.is_surprised => return Ok(Polled::Surprised),
                () if is_idle && has_worked || !is_idle && now >= deadline => {
                    return Ok(Polled::Worked);
                }
                () if is_idle && self.ran_out_of_time => return Ok(Polled::OutOfTime),
                () if is_idle => return Ok(Polled::NothingToDo),
                () => {}
            }
            let quiet_for = session.admin.now() - changed_at;
            session.admin.sleep((quiet_for / 4).max(SHORTEST_PAUSE).min(session.options.poll()))?;
        }
    }

    fn unfinished(&self) -> impl Iterator<Item = &DirStep<'a>> {
        self.moving.iter().chain(self.waiting.values().flatten())
    }

    /// Returns whether any has ended.
    fn note_finished_moves(&mut self, session: &mut Session) -> Result<bool> {
        let cluster = self.progress.cluster;
        let (logs, done) =
            (session.admin.replica_logs(&replicas(cluster, &self.moving))?, self.done);
        for (mut step, logs) in std::mem::take(&mut self.moving).into_iter().zip(logs) {
            if logs.current.as_deref() == Some(step.to) {
                self.done += 1;
                session.emit(Event::LogDirMoveFinished(DirChange::of(cluster, &step)));
                continue;
            }
            match logs.future {
                Some((path, bytes)) if path == step.to => step.copied = Some(bytes),
                _ => self.is_surprised = true,
            }
            self.moving.push(step);
        }
        Ok(self.done > done)
    }

    /// The moves to start now.
    pub fn choose(&mut self, session: &Session, run: &Run) -> Vec<DirStep<'a>> {
        let Progress { plan, cluster, dirs, .. } = self.progress;
        let mut chosen = Vec::new();
        self.ran_out_of_time = false;
        if self.hold.is_some() || self.is_surprised {
            return chosen;
        }
        let most = self.max_moving.saturating_sub(self.moving.len());
        let window =
            run.window(session).map_or(u64::MAX, |w| w.seconds.saturating_mul(run.dir_rate.0));
        let moving = self.moving.iter().into_group_map_by(|step| step.broker);
        for (id, queue) in &mut self.waiting {
            let own = moving.get(id).map_or(&[][..], Vec::as_slice);
            let (mut count, mut bytes) =
                (own.len(), own.iter().map(|step| step.lacking()).sum::<u64>());
            while chosen.len() < most
                && count < plan.record.batch_size as usize
                && let Some(step) = queue.front()
                && let Some(volume) =
                    step.target(cluster).and_then(|dir| dirs.volumes.under(*id, dir))
                && let Some(room) = self.room[cluster.brokers.len() + volume].checked_sub(step.size)
            {
                (count, bytes) = (count + 1, bytes + step.size);
                if bytes >= window {
                    self.ran_out_of_time = true;
                    break;
                }
                self.room[cluster.brokers.len() + volume] = room;
                chosen.extend(queue.pop_front());
            }
        }
        chosen
    }

    fn start(&mut self, session: &mut Session, steps: Vec<DirStep<'a>>) -> Result<()> {
        if steps.is_empty() {
            return Ok(());
        }
        let cluster = self.progress.cluster;
        let changes = steps.iter().map(|step| DirChange::of(cluster, step)).collect_vec();
        session.admin.alter_log_dirs(&changes)?;
        let asked = replicas(cluster, &steps);
        read_back(session.admin, "a move between log directories", |admin| {
            let has_begun = |(step, logs): (&DirStep, ReplicaLogs)| {
                logs.current
                    .iter()
                    .chain(logs.future.iter().map(|(path, _)| path))
                    .any(|path| path == step.to)
            };
            Ok(steps.iter().zip(admin.replica_logs(&asked)?).all(has_begun))
        })?;
        changes.into_iter().for_each(|change| session.emit(Event::LogDirMoveStarted(change)));
        self.moving.extend(steps.into_iter().map(|step| DirStep { copied: Some(0), ..step }));
        Ok(())
    }

    /// These moves are counted on their own, each as one partition.
    fn totals(&self, run: &Run, bytes_left: u64) -> Totals {
        let Progress { plan, cluster, dirs, .. } = self.progress;
        let size =
            |saved: &SavedMove| cluster.partitions[saved.to.partition].size_on(saved.to.broker);
        let planned: u64 = plan.dir_moves.iter().filter_map(size).sum();
        Totals {
            partitions: dirs.done + dirs.left.len(),
            partitions_done: self.done,
            partitions_moving: self.moving.len(),
            bytes: Some(planned.max(dirs.bytes_left()).max(bytes_left)),
            bytes_left: Some(bytes_left),
            bytes_per_sec: run.total_rate.get(),
            seconds_left: Some(seconds_for(self.unfinished(), run.dir_rate)),
            waiting_for: self.hold.clone(),
        }
    }
}

/// Cancels moves by asking for the directory that each replica is in.
pub fn cancel(session: &mut Session, cluster: &Cluster, steps: &[DirStep]) -> Result<()> {
    let (asked, mut logs) = (replicas(cluster, steps), Vec::new());
    // A move that ends just before its cancel is sent back by it, and that is then cancelled in turn.
    read_back(session.admin, "a cancel of a move between log directories", |admin| {
        logs = admin.replica_logs(&asked)?;
        let moving = asked.iter().zip(&logs).filter(|(_, logs)| logs.future.is_some());
        let stays = moving.filter_map(|((broker, name), logs)| {
            Some(DirChange { name: name.clone(), broker: *broker, log_dir: logs.current.clone()? })
        });
        admin.alter_log_dirs(&stays.collect_vec())?;
        Ok(logs.iter().all(|logs| logs.future.is_none()))
    })?;
    for (step, logs) in steps.iter().zip(logs) {
        let has_arrived = logs.current.as_deref() == Some(step.to);
        let event =
            if has_arrived { Event::LogDirMoveFinished } else { Event::LogDirMoveCancelled };
        session.emit(event(DirChange::of(cluster, step)));
    }
    Ok(())
}

fn replicas(cluster: &Cluster, steps: &[DirStep]) -> Vec<(BrokerId, TopicPartition)> {
    steps.iter().map(|step| (step.broker, TopicPartition::of(cluster, step.partition))).collect()
}
