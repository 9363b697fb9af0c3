//! Whether a proposal may run with nobody watching.

use std::{ops::Range, time::Duration};

use super::{DAY, seconds, wait::Wait};
use crate::{
    formats::{
        config::{Autopilot, Mode},
        proposals::{JobKind, Purpose},
        service::{EndedJob, State},
    },
    model::{change_window::openings, risk::RiskKind, units::Bytes},
};

/// What the guards need to know of a plan.
#[derive(Clone, Debug)]
pub struct Work {
    pub purpose: Purpose,
    /// Between brokers and between log directories. `None` without sizes.
    pub bytes: Option<Bytes>,
    pub risks: Vec<RiskKind>,
}

#[derive(Clone, Copy)]
pub struct Guards<'a> {
    pub autopilot: &'a Autopilot,
    pub state: &'a State,
    pub now: i64,
}

impl Guards<'_> {
    /// Why this is not to be proposed at all.
    pub fn veto(self, purpose: &Purpose) -> Option<Wait> {
        let mut dismissals = self.state.dismissals.iter();
        let dismissal =
            dismissals.rfind(|no| no.kind == purpose.kind && purpose.faults.is_subset(&no.faults));
        match self.autopilot.mode(purpose.kind) {
            Mode::Off => Some(Wait::Off(purpose.kind)),
            _ => dismissal.map(|no| Wait::Dismissed(no.kind, no.by.clone(), no.until)),
        }
    }

    /// Why this may not start unattended just now.
    pub fn objection(self, Work { purpose, bytes, risks }: &Work) -> Option<Wait> {
        let budget = self.autopilot.max_bytes_per_day;
        let left = Bytes(budget.0.saturating_sub(self.bytes_used().0));
        match if purpose.kind == JobKind::Elections { Some(Bytes(0)) } else { *bytes } {
            _ if self.autopilot.mode(purpose.kind) != Mode::Auto => {
                Some(Wait::Approval(purpose.kind))
            }
            _ if !risks.is_empty() => Some(Wait::Risks(risks.clone())),
            _ if purpose.moves_again => Some(Wait::MovesAgain),
            Some(bytes) if bytes <= left => self.veto(purpose).or_else(|| self.delay(purpose.kind)),
            Some(bytes) if bytes <= budget => Some(Wait::BudgetUsed(left)),
            bytes => Some(Wait::OverBudget(bytes, budget)),
        }
    }

    /// What holds back any unattended job of this kind for a time.
    pub fn delay(self, kind: JobKind) -> Option<Wait> {
        // A repair or a relief waits only for its own kind, since it goes ahead of a rebalance.
        let counts = |job: &&EndedJob| {
            job.kind == kind || kind == JobKind::Rebalance && job.kind.mends_faults()
        };
        let last_end = self.state.ended.iter().filter(counts).map(|job| job.time).max();
        let cooldown = last_end.map(|end| end + seconds(self.autopilot.cooldown));
        self.hold(kind, 0).or(cooldown.filter(|&end| self.now < end).map(Wait::Cooldown))
    }

    /// What holds back even a job that a person has approved. It uses no window that ends by `not_before`.
    pub fn hold(self, kind: JobKind, not_before: i64) -> Option<Wait> {
        let opens = self.window(kind, not_before).map(|window| window.start);
        let closed = opens.filter(|&opens| opens > self.now).map(Wait::Window);
        self.state.pause.as_ref().map(|_| Wait::Paused).or(closed)
    }

    /// The change window that is open, or opens next. `None` if this kind may run at any time.
    pub fn window(self, kind: JobKind, not_before: i64) -> Option<Range<i64>> {
        let from = Duration::from_secs(self.now.max(not_before).max(0) as u64);
        let window = openings(&self.autopilot.during, from).into_iter().next();
        window
            .filter(|_| kind == JobKind::Rebalance)
            .map(|open| seconds(open.start)..seconds(open.end))
    }

    /// A job counts in full from its start until a day after its end, so no 24 hours exceed the budget.
    pub fn bytes_used(self) -> Bytes {
        let ended = self.state.ended.iter().filter(|job| job.time > self.now - DAY);
        let running = self.state.job.iter().filter(|job| job.started.is_some());
        Bytes(ended.map(|job| job.bytes.0).chain(running.map(|job| job.bytes.0)).sum())
    }
}
