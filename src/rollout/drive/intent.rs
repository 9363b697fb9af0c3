//! Decides what a run should do next. It reads the cluster's position and touches nothing.

use jiff::{Timestamp, tz::TimeZone};

use super::{Choices, folder::Memory};
use crate::{
    model::{
        cluster::BrokerState,
        units::{Bytes, BytesPerSec},
    },
    rollout::{
        advisor::{count_batches, span},
        load,
        status::{
            health,
            position::{Position, Stage},
            staleness::Staleness,
        },
        steps::Step,
    },
    text,
};

/// Each election moves its clients to another broker, so they go in groups.
const ELECTIONS_AT_ONCE: usize = 500;
/// A broker's metadata can lag, so a surprise in the middle of a run must last this long.
const SECONDS_OF_DOUBT: i64 = 10;
/// Kafka deletes a dropped replica's files after `log.segment.delete.delay.ms`, 60 s by default.
const SECONDS_TO_FREE_SPACE: i64 = 150;
/// Far longer than the pauses in a throttled copy.
const SECONDS_TO_STALL: i64 = 300;

pub enum Intent<'a> {
    Start {
        steps: Vec<&'a Step>,
        news: String,
    },
    /// Keep the throttles of moving steps in force.
    Watch {
        steps: Vec<&'a Step>,
        news: String,
    },
    Wait(String),
    Elect(Vec<usize>),
    Cancel(Vec<&'a Step>),
    /// Put cancelled steps' lists back in their order.
    Reorder(Vec<&'a Step>),
    End(Ending),
}

pub enum Ending {
    Done,
    Stopped(String),
    Failed(String),
}

pub struct Judge<'a, 'm> {
    pub position: &'a Position<'a>,
    pub staleness: &'a Staleness,
    pub choices: &'a Choices,
    pub rate: BytesPerSec,
    pub memory: &'m mut Memory,
    pub now: i64,
}

impl<'a> Judge<'a, '_> {
    pub fn go_on(&mut self) -> Intent<'a> {
        let position = self.position;
        let next_batch = position.next_batch();
        if let Some(wanted) = self.choices.stop_after_batch {
            self.memory.last_batch =
                self.memory.last_batch.or(wanted).or(next_batch.map(|batch| batch + 1));
        }
        let not_begun = position.not_begun();
        let least = self.memory.least_not_begun.get_or_insert(not_begun);
        *least = not_begun.min(*least);
        let went_back = not_begun > *least;

        let moving = position.steps_at(Stage::Moving);
        if let Some(batch) = next_batch.filter(|_| !moving.is_empty()) {
            return Intent::Watch { news: self.progress(batch, &moving), steps: moving };
        }
        self.memory.least_left = None;
        if let Some(intent) = self.doubts(went_back) {
            return intent;
        }
        let elections = position.elections_left();
        if next_batch.is_none() && elections.is_empty() {
            return Intent::End(Ending::Done);
        }
        let seconds = self.next_batch_seconds();
        if let Some(reason) = self.reason_to_stop(next_batch, seconds) {
            return Intent::End(Ending::Stopped(format!("{reason} Run apply.sh again to go on.")));
        }
        let obstacles = health::obstacles(position);
        match next_batch {
            _ if !obstacles.is_empty() => {
                Intent::Wait(format!("Waiting for a healthy cluster. {}", obstacles.join(" ")))
            }
            None => Intent::Elect(elections.into_iter().take(ELECTIONS_AT_ONCE).collect()),
            Some(batch) => {
                let steps: Vec<_> = position.left[batch].iter().map(|&(step, _)| step).collect();
                let pace = match seconds {
                    _ if !steps.iter().any(|step| step.copies()) => "nothing to copy".into(),
                    None => format!("at {}", self.rate),
                    Some(Some(seconds)) => format!("about {} at {}", span(seconds), self.rate),
                    Some(None) => format!("at {}, which live writes may use up", self.rate),
                };
                let news = format!(
                    "{}: starting {}, {pace}.",
                    self.name(batch),
                    text::count(steps.len(), "partition")
                );
                Intent::Start { steps, news }
            }
        }
    }

    fn name(&self, batch: usize) -> String {
        let kind = if self.choices.rollback { "Rollback batch" } else { "Batch" };
        format!("{kind} {} of {}", batch + 1, self.position.left.len())
    }

    /// `None` without sizes; `Some(None)` if it would never end.
    fn next_batch_seconds(&self) -> Option<Option<u64>> {
        Some(load::batch_seconds(self.position.loads()?.first()?, self.rate.0))
    }

    /// Ends the run if the plan is stale or someone undoes its moves, once that is certain.
    fn doubts(&mut self, went_back: bool) -> Option<Intent<'a>> {
        let Staleness { changes, full_disks, .. } = self.staleness;
        let (problem, patience) = if !changes.is_empty() {
            let problem =
                format!("The plan is stale. {} Plan again.", self.staleness.reasons().join(" "));
            (problem, if self.choices.first_step { 0 } else { SECONDS_OF_DOUBT })
        } else if went_back {
            (
                "Something else cancelled or undid a move of this plan. Pause any other balancer."
                    .into(),
                SECONDS_OF_DOUBT,
            )
        } else if !full_disks.is_empty() {
            let problem = format!(
                "The plan is stale. {} Free space, give --max-disk-fill, or plan again.",
                full_disks.join(" ")
            );
            (problem, if self.position.has_begun() { SECONDS_TO_FREE_SPACE } else { 0 })
        } else {
            self.memory.doubted_since = None;
            return None;
        };
        let since = *self.memory.doubted_since.get_or_insert(self.now);
        Some(match self.now - since >= patience {
            true => Intent::End(Ending::Failed(problem)),
            false => Intent::Wait(format!(
                "Looking again for {} before giving up: {problem}",
                span(patience as u64)
            )),
        })
    }

    fn reason_to_stop(
        &self,
        next_batch: Option<usize>,
        seconds: Option<Option<u64>>,
    ) -> Option<String> {
        let done = next_batch.unwrap_or(self.position.left.len());
        if self.memory.last_batch.is_some_and(|last| done >= last) {
            return Some(format!(
                "Stopped with {done} of {} done, as asked.",
                count_batches(self.position.left.len())
            ));
        }
        let until = self.memory.until?;
        let needs = seconds.map_or(0, |seconds| seconds.unwrap_or(u64::MAX));
        let too_late = self.now.saturating_add_unsigned(needs) >= until;
        too_late.then(|| format!("Stopped, since the next step would not end by {}.", clock(until)))
    }

    fn progress(&mut self, batch: usize, moving: &[&Step]) -> String {
        let Position { cluster, .. } = self.position;
        let lacking = |step: &&Step| {
            let size = cluster.partitions[step.partition].size_bytes?;
            Some(step.added().map(|broker| self.position.to_copy(step, broker, size)).sum::<u64>())
        };
        let bytes: Option<u64> = moving.iter().map(lacking).sum();
        let mut news =
            format!("{}: {} moving", self.name(batch), text::count(moving.len(), "partition"));
        if let Some(bytes) = bytes {
            news += &format!(", {} to go", Bytes(bytes));
        }
        news.push('.');

        let left = bytes.unwrap_or(0).saturating_add(self.position.steps_left().count() as u64);
        let (_, since) = *match &mut self.memory.least_left {
            Some(least) if least.0 <= left => least,
            least => least.insert((left, self.now)),
        };
        if self.now - since >= SECONDS_TO_STALL {
            let names =
                text::list(moving.iter().map(|step| cluster.partition_name(step.partition)));
            let finding = if bytes.is_some() {
                "stalled: no progress"
            } else {
                "sizes are unknown, and no move has ended"
            };
            news += &format!(
                " warning: {finding} for {} on {names}. If live writes use up the throttle, run again with a higher --throttle; --abort cancels.",
                span((self.now - since) as u64 / 60 * 60)
            );
        }
        if !self.staleness.reasons().is_empty() {
            news += &format!(
                " warning: no further batch will start, and --abort cancels this one. {}",
                self.staleness.reasons().join(" ")
            );
        }
        news
    }
}

/// The next thing that `--abort` has to do, if any.
pub fn abort<'a>(position: &Position<'a>) -> Option<Intent<'a>> {
    let moving = position.steps_at(Stage::Moving);
    if !moving.is_empty() {
        return Some(Intent::Cancel(moving));
    }
    let usable =
        |&id: &_| position.cluster.broker(id).is_some_and(|b| b.state == BrokerState::Live);
    let mut cancelled = position.steps_at(Stage::Cancelled);
    cancelled.retain(|step| step.from.iter().all(usable));
    (!cancelled.is_empty()).then_some(Intent::Reorder(cancelled))
}

/// A moment in the local time zone.
pub fn clock(unix_seconds: i64) -> String {
    let moment = Timestamp::from_second(unix_seconds).unwrap_or_default();
    moment.to_zoned_datetime(TimeZone::system()).strftime("%a %H:%M %Z").to_string()
}
