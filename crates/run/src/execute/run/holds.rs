//! What keeps a run from starting moves, and how long each cause is given to pass.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use crate::{
    execute::{
        admin::{NonRetriable, PROPAGATION_TIME},
        notices::{Obstacle, Wait},
        preflight,
        session::Session,
    },
    rollout::status::{progress::Progress, staleness::Staleness},
};

/// Kafka deletes a dropped replica's files after `log.segment.delete.delay.ms`, 60 s by default.
pub const TIME_TO_FREE_SPACE: Duration = Duration::from_secs(150);
pub const TIME_TO_RESTART: Duration = Duration::from_secs(600);

/// Why no move may start.
pub struct Hold {
    pub obstacle: Obstacle,
    /// The run fails as soon as nothing is moving.
    pub is_final: bool,
    /// The reading shows less progress than an earlier one, and may only be behind.
    pub reading_may_lag: bool,
}

pub struct Holds {
    /// The plan that a rollback undoes may have dropped replicas a moment ago.
    is_rollback: bool,
    is_first_reading: bool,
    /// More steps than this not begun means that something has undone one.
    not_begun: usize,
    /// How long the present cause is waited out, and since when it has lasted.
    waiting: Option<(Duration, Duration)>,
}

impl Holds {
    pub fn new(is_rollback: bool) -> Self {
        Self { is_rollback, is_first_reading: true, not_begun: usize::MAX, waiting: None }
    }

    pub fn note_started(&mut self, steps: usize) {
        self.not_begun = self.not_begun.saturating_sub(steps);
    }

    /// Time in which the run did not look is not counted against a cause.
    pub fn start_waiting_afresh(&mut self) {
        self.waiting = None;
    }

    /// Fails at the first reading if the plan has risks that were not accepted.
    pub fn judge(
        &mut self,
        session: &Session,
        progress: &Progress,
        staleness: &Staleness,
    ) -> Result<Option<Hold>> {
        let is_first = std::mem::take(&mut self.is_first_reading);
        let went_back = progress.not_begun() > self.not_begun;
        // A partition that is off its path has no steps to count, and may come back.
        if staleness.changes.is_empty() {
            self.not_begun = self.not_begun.min(progress.not_begun());
        }
        let reasons = || staleness.reasons().join(" ");
        let unless_first = |patience| if is_first { Duration::ZERO } else { patience };
        let (obstacle, patience) = if !staleness.changes.is_empty() {
            (Obstacle::Changed(reasons()), unless_first(PROPAGATION_TIME))
        } else if went_back {
            (Obstacle::Undone, PROPAGATION_TIME)
        } else if !staleness.down_brokers.is_empty() {
            (Obstacle::BrokerDown(reasons()), unless_first(TIME_TO_RESTART))
        } else if let Some(refusal) = preflight::unaccepted_risks(session, progress, staleness) {
            if is_first {
                bail!(NonRetriable(anyhow!(refusal)));
            }
            (Obstacle::UnacceptedRisks(refusal), PROPAGATION_TIME)
        } else if !staleness.disks.unread.is_empty() {
            (Obstacle::DisksUnread(staleness.disks.unread.join(" ")), TIME_TO_RESTART)
        } else if !staleness.disks.full.is_empty() {
            // Each move that ends drops more files, so the wait for them starts after the last.
            self.waiting.take_if(|_| !progress.is_idle());
            let has_dropped = self.is_rollback || progress.has_begun();
            let patience = if has_dropped { TIME_TO_FREE_SPACE } else { Duration::ZERO };
            (Obstacle::DisksFull(reasons()), patience)
        } else {
            self.waiting = None;
            return Ok(None);
        };
        let now = session.admin.now();
        self.waiting.take_if(|(earlier_cause, _)| *earlier_cause != patience);
        let is_final = now - self.waiting.get_or_insert((patience, now)).1 >= patience;
        Ok(Some(Hold { obstacle, is_final, reading_may_lag: went_back && !is_final }))
    }
}

impl Hold {
    pub fn into_wait(self) -> Wait {
        if self.is_final { Wait::Lasting(self.obstacle) } else { Wait::MayPass(self.obstacle) }
    }
}
