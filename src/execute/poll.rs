//! Follows the moves between two readings of the whole cluster, and starts the next ones.
//!
//! A poll reads only the partitions that it acts on. It explains nothing that it did not expect:
//! it ends the round, and the next reading decides.

use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{
    Session,
    admin::{PROPAGATION_TIME, PartitionState, Refused, read_back},
    events::{DirChange, Election, Event, Reassignment, Totals},
    run::Run,
    scheduler::Scheduler,
    throttles,
};
use crate::{
    formats::reassignment::TopicPartition,
    model::{
        cluster::{BrokerId, Cluster},
        units::BytesPerSec,
    },
    rollout::{status::progress::Progress, steps::Step},
    text,
};

/// Polls come quickly after a change, since small partitions finish at once, and then back off.
pub const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// How often the throttles, sizes and in-sync replicas of the moving partitions are read.
pub const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A throttled copy comes in bursts, so the rate that is shown is an average over about this long.
const RATE_WINDOW: Duration = Duration::from_secs(20);

/// Why a round's polling ended.
pub enum Polled {
    /// Something was done or is moving, and it is time to read the cluster again.
    Worked,
    Surprised,
    NothingToDo,
    /// Nothing is moving, and nothing else would end before `--until`.
    OutOfTime,
}

/// Whether a step may be sent, as its partition and the brokers now are.
pub fn can_start(
    step: &Step,
    has_leader: bool,
    is_in_sync: impl Fn(BrokerId) -> bool,
    running: &[BrokerId],
) -> bool {
    // Keeping a lagging replica would hold the move up, or cost an in-sync one.
    let is_ready =
        |&id: &BrokerId| running.contains(&id) && (!step.from.contains(&id) || is_in_sync(id));
    has_leader && step.to.iter().all(is_ready)
}

pub struct Poller<'a, 'p> {
    progress: &'p Progress<'a>,
    cluster: &'a Cluster,
    scheduler: Scheduler<'a>,
    /// Why no move or election may start in this round.
    hold: Option<String>,
    /// Partitions that need an election: when their last step ends, now, and after the last copy.
    elect_when_moved: FxHashSet<usize>,
    elect_now: Vec<usize>,
    elect_last: Vec<usize>,
    /// The running brokers at this round's first poll.
    brokers: Option<Vec<BrokerId>>,
    /// Since when a move has been over for the controller and not in the brokers' metadata.
    unconfirmed_since: Option<Duration>,
    partitions_done: usize,
    /// Of the whole plan. `None` without sizes.
    bytes: Option<u64>,
    /// Whether this poll has changed anything or seen a move end.
    is_eventful: bool,
    is_surprised: bool,
}

impl<'a, 'p> Poller<'a, 'p> {
    /// Elections that belong to no step are left out unless the run goes `to_the_end`.
    pub fn new(
        progress: &'p Progress<'a>,
        scheduler: Scheduler<'a>,
        hold: Option<String>,
        to_the_end: bool,
    ) -> Self {
        let Progress { cluster, plan, .. } = *progress;
        let bytes = cluster.sizes().map(|sizes| {
            let copies = plan.changes.iter().flat_map(|c| c.added().map(|_| sizes[c.partition]));
            copies.fold(0, u64::saturating_add)
        });
        let mut poller = Self {
            progress,
            cluster,
            scheduler,
            hold,
            elect_when_moved: FxHashSet::default(),
            elect_now: Vec::new(),
            elect_last: Vec::new(),
            brokers: None,
            unconfirmed_since: None,
            partitions_done: progress.finished(),
            bytes,
            is_eventful: false,
            is_surprised: false,
        };
        for partition in progress.elections_left() {
            if progress.unfinished(partition).is_some() {
                poller.elect_when_moved.insert(partition);
            } else if progress.accounts_for(partition) {
                poller.elect_now.push(partition);
            } else if to_the_end {
                poller.elect_last.push(partition);
            }
        }
        poller
    }

    /// Polls until `deadline`, a surprise, or nothing is moving.
    pub fn follow(
        mut self,
        session: &mut Session,
        run: &mut Run,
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
            self.note_finished_moves(session, is_check_due)?;
            if is_check_due && checked.is_some() {
                self.measure(session);
            }
            self.start_moves(session, run, is_check_due)?;
            self.elect(session, run)?;
            if !self.is_surprised {
                session.failures = None;
            }

            if self.is_eventful {
                (changed_at, has_worked) = (session.admin.now(), true);
                run.note_progress();
            }
            if is_check_due {
                let left = self.scheduler.bytes_left();
                if let Some((at, left_then)) = checked.replace((now, left)) {
                    run.total_rate.add(left_then - left, now - at);
                    run.busiest_rate = rate(self.scheduler.most_copied(), now - began);
                }
            }
            if self.is_eventful || is_check_due {
                session.emit(Event::Progress(self.totals(run)));
            }

            let is_idle = self.scheduler.moving().len() == 0 && !self.is_eventful;
            match () {
                () if self.is_surprised => return Ok(Polled::Surprised),
                () if is_idle && has_worked || !is_idle && now >= deadline => {
                    return Ok(Polled::Worked);
                }
                () if is_idle && self.scheduler.ran_out_of_time => return Ok(Polled::OutOfTime),
                () if is_idle => return Ok(Polled::NothingToDo),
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
        self.is_surprised |= *self.brokers.get_or_insert_with(|| running.clone()) != running;
        session.running = running;
        Ok(states)
    }

    /// With `check_all`, it also reads the partitions that are still moving.
    fn note_finished_moves(&mut self, session: &mut Session, check_all: bool) -> Result<()> {
        let mut moves = session.admin.list_moves()?;
        let (mut steps, mut names) = (Vec::new(), Vec::new());
        for step in self.scheduler.moving() {
            let name = TopicPartition::of(self.cluster, step.partition);
            let target = moves.remove(&name);
            self.is_surprised |= target.as_ref().is_some_and(|target| *target != step.to);
            if target.is_none() || check_all {
                steps.push((step, target.is_none()));
                names.push(name);
            }
        }
        let located =
            moves.keys().filter_map(|name| self.cluster.partition_index(&name.topic, name.number));
        let is_news = |index: usize| self.cluster.partitions[index].moving.is_none();
        self.is_surprised |= located.into_iter().any(is_news);
        if names.is_empty() {
            return Ok(());
        }

        let mut has_unconfirmed = false;
        for ((step, has_ended), state) in steps.into_iter().zip(self.describe(session, &names)?) {
            match state {
                None => self.is_surprised = true,
                Some(state) if has_ended && state.replicas == step.to => self.finish(session, step),
                Some(_) if has_ended => has_unconfirmed = true,
                Some(state) => {
                    let before = &self.cluster.partitions[step.partition];
                    let fell_behind =
                        |&id: &BrokerId| !state.isr.contains(&id) && !before.is_lagging(id);
                    self.is_surprised |= step.from.iter().any(fell_behind);
                }
            }
        }
        let now = session.admin.now();
        self.unconfirmed_since = has_unconfirmed.then(|| self.unconfirmed_since.unwrap_or(now));
        self.is_surprised |=
            self.unconfirmed_since.is_some_and(|since| now - since >= PROPAGATION_TIME / 2);
        Ok(())
    }

    fn finish(&mut self, session: &mut Session, step: &Step) {
        self.scheduler.finish(step.partition);
        self.is_eventful = true;
        session.emit(Event::MoveFinished(Reassignment::of(self.cluster, step)));
        if self.progress.unfinished(step.partition).is_some_and(|(change, _)| change.to == step.to)
        {
            self.partitions_done += 1;
            self.elect_now.extend(self.elect_when_moved.take(&step.partition));
        }
    }

    fn measure(&mut self, session: &mut Session) {
        let copies =
            self.scheduler.moving().filter_map(|step| Some((step.partition, step.added().next()?)));
        let (partitions, replicas): (Vec<_>, Vec<_>) =
            copies.map(|(partition, broker)| (partition, (broker, self.name(partition)))).unzip();
        for (partition, size) in partitions.into_iter().zip(session.admin.replica_sizes(&replicas))
        {
            self.scheduler.record_copied(partition, size.unwrap_or(0));
        }
    }

    fn may_start(&self, session: &Session, run: &Run) -> bool {
        self.hold.is_none()
            && !self.is_surprised
            && run.window(session).is_none_or(|w| w.seconds > 0)
    }

    /// Also brings the throttles up to date, and with `recheck` mends any that were changed.
    fn start_moves(&mut self, session: &mut Session, run: &mut Run, recheck: bool) -> Result<()> {
        // Slots are freed only by an event, so other polls have nothing to choose.
        let mut chosen = Vec::new();
        if self.may_start(session, run)
            && (self.is_eventful || recheck || self.scheduler.has_more_to_start)
        {
            let tasks = self.scheduler.start(session.options.per_request(), run.window(session));
            chosen = tasks.into_iter().map(|task| (task.step, task.expected)).collect();
        }
        let names = chosen.iter().map(|(step, _)| self.name(step.partition)).collect_vec();
        if !chosen.is_empty() {
            let states = self.describe(session, &names)?;
            let is_as_expected =
                |(&(step, expected), state): (&(&Step, &[BrokerId]), &Option<PartitionState>)| {
                    state.as_ref().is_some_and(|state| {
                        state.replicas.as_slice() == expected
                            && can_start(
                                step,
                                state.leader.is_some(),
                                |id| state.isr.contains(&id),
                                &session.running,
                            )
                    })
                };
            self.is_surprised |= !chosen.iter().zip(&states).all(is_as_expected);
            if self.is_surprised {
                return Ok(());
            }
        }
        if self.is_eventful || recheck || !chosen.is_empty() {
            self.set_throttles(session, run, recheck)?;
        }
        if !chosen.is_empty() {
            // Named afterwards, a replica could start in the wrong directory and be copied twice.
            let dirs = chosen
                .iter()
                .flat_map(|(step, _)| DirChange::of_new(self.cluster, self.progress.plan, step));
            session.admin.alter_log_dirs(&dirs.collect_vec())?;
            let targets = chosen.iter().map(|(step, _)| Some(step.to.as_slice()));
            session.admin.reassign(&names.into_iter().zip(targets).collect_vec())?;
            run.not_begun = run.not_begun.saturating_sub(chosen.len());
            self.is_eventful = true;
            for (step, _) in chosen {
                session.emit(Event::MoveStarted(Reassignment::of(self.cluster, step)));
            }
        }
        Ok(())
    }

    fn set_throttles(&mut self, session: &mut Session, run: &mut Run, recheck: bool) -> Result<()> {
        let needed = throttles::needed(self.cluster, self.scheduler.moving(), run.rate());
        if !needed.is_empty() {
            ensure!(
                run.rate().0 > 0,
                Refused("the plan names no throttle; give --throttle".into())
            );
            run.announce_rate(session)?;
        }
        let drifted = session.throttles.set(session.admin, needed, &session.running, recheck)?;
        if !drifted.is_empty() && !std::mem::replace(&mut run.has_warned_of_drift, true) {
            let message = format!(
                "Something else changed the throttle of {}. It is set again each time, but copies run \
                 unthrottled until then. Strimzi's Topic Operator does this: pause it for these topics.",
                text::list(drifted)
            );
            session.emit(Event::Warning { message });
        }
        Ok(())
    }

    fn elect(&mut self, session: &mut Session, run: &Run) -> Result<()> {
        if !self.may_start(session, run) {
            return Ok(());
        }
        if !self.scheduler.has_copies_waiting() {
            self.elect_now.append(&mut self.elect_last);
        }
        let mut elections = Vec::new();
        while elections.is_empty() && !self.elect_now.is_empty() {
            let group = self.elect_now.len().saturating_sub(session.options.per_request());
            let names =
                self.elect_now.split_off(group).into_iter().map(|p| self.name(p)).collect_vec();
            let states = self.describe(session, &names)?;
            // Any that is not ready is taken up again in the next round.
            elections.extend(names.into_iter().zip(states).filter_map(|(name, state)| {
                let PartitionState { leader, replicas, isr } = state?;
                let first = *replicas.first()?;
                (leader != Some(first) && isr.contains(&first))
                    .then_some(Election { name, leader: first })
            }));
        }
        if elections.is_empty() {
            return Ok(());
        }
        let names = elections.iter().map(|election| election.name.clone()).collect_vec();
        session.admin.elect_preferred(&names)?;
        read_back(session.admin, "an election", |admin| {
            let states = admin.describe(&names)?.1;
            Ok(states.iter().flatten().all(|state| state.leader == state.replicas.first().copied()))
        })?;
        self.is_eventful = true;
        elections.into_iter().for_each(|election| session.emit(Event::Elected(election)));
        Ok(())
    }

    fn totals(&self, run: &Run) -> Totals {
        let has_sizes = self.bytes.is_some();
        Totals {
            partitions: self.progress.plan.changes.len(),
            partitions_done: self.partitions_done,
            partitions_moving: self.scheduler.moving().len(),
            bytes: self.bytes,
            bytes_left: self.bytes.map(|bytes| bytes.min(self.scheduler.bytes_left())),
            bytes_per_sec: run.total_rate.get().filter(|_| has_sizes),
            seconds_left: self.scheduler.seconds_left(run.rate().0).filter(|_| has_sizes),
            waiting_for: self.hold.clone(),
        }
    }
}

fn rate(bytes: u64, time: Duration) -> BytesPerSec {
    BytesPerSec((bytes as f64 / time.as_secs_f64()) as u64)
}

/// A moving average of the copying, over the last [`RATE_WINDOW`] or as much as has been seen.
#[derive(Clone, Copy, Default)]
pub struct AverageRate {
    bytes_per_sec: f64,
    seen: Duration,
}

impl AverageRate {
    pub fn add(&mut self, bytes: u64, time: Duration) {
        self.seen = (self.seen + time).min(RATE_WINDOW);
        let weight = time.div_duration_f64(self.seen).min(1.0);
        self.bytes_per_sec += weight * (rate(bytes, time).0 as f64 - self.bytes_per_sec);
    }

    pub fn get(self) -> Option<BytesPerSec> {
        (!self.seen.is_zero()).then_some(BytesPerSec(self.bytes_per_sec as u64))
    }
}
