//! `--until` and `--during`: stopping in time, and sleeping until the next change window.

use std::time::Duration;

use anyhow::Result;

use super::Run;
use crate::{
    execute::{
        events::{Ending, Outcome, local_time},
        notices::Wait,
        options::Options,
        session::Session,
    },
    model::{change_window::openings, cluster::Cluster},
    text,
};

/// A burst of writes can make a move look too long, so an unattended run tries this many more windows.
const MAX_WINDOWS_MISSED: u32 = 3;

impl Options {
    /// The seconds within which a move that starts `now` must end. `None` if there is no limit.
    pub fn seconds_allowed(&self, now: Duration) -> Option<u64> {
        let closes = (!self.limits.during.is_empty()).then(|| {
            let open = openings(&self.limits.during, now).into_iter().find(|o| o.contains(&now));
            open.map_or(now, |open| open.end)
        });
        let end = self.deadline().into_iter().chain(closes).min()?;
        Some(end.saturating_sub(now).as_secs())
    }
}

impl Run<'_> {
    /// Sleeps until a window opens that is long enough for the `quickest` move that is left, given
    /// as its seconds and its partition. Returns the run's end if no such window comes.
    pub(super) fn wait_for_a_window(
        &mut self,
        session: &mut Session,
        cluster: &Cluster,
        quickest: Option<(u64, usize)>,
    ) -> Result<Option<Outcome>> {
        session.update_throttles(false)?;
        let (now, until) = (session.admin.now(), session.options.deadline());
        let windows = openings(&session.options.limits.during, now);
        let (seconds, partition) = quickest.unwrap_or_default();
        let length = |window: &std::ops::Range<Duration>| (window.end - window.start).as_secs();
        let mut later = windows.iter().filter(|window| window.start > now);
        let mut next = later.clone().find(|window| length(window) > seconds);
        if next.is_none() && self.is_unattended && self.windows_missed < MAX_WINDOWS_MISSED {
            (next, self.windows_missed) = (later.next(), self.windows_missed + 1);
        }
        let next = next.map(|window| window.start);
        if let Some(until) = until.filter(|&until| next.is_none_or(|next| next >= until)) {
            return Ok(Some(stopped(session, "the next step would not end by", until)));
        }
        let Some(next) = next else {
            return Ok(Some(Ending::Failed.saying(format!(
                "No change window is long enough for the next move: {} needs {}, and the longest is {}. \
                 Give a longer --during or a higher throttle.",
                cluster.partition_name(partition),
                if seconds == u64::MAX { "for ever".into() } else { text::duration(seconds) },
                text::duration(windows.iter().map(length).max().unwrap_or(0))
            ))));
        };
        self.wait_for(session, Wait::ChangeWindow(local_time(next)));
        session.admin.sleep(next - now)?;
        self.holds.start_waiting_afresh();
        self.rates.forget_writes();
        (self.is_unattended, self.too_busy_since) = (true, None);
        Ok(None)
    }
}

/// `why` is followed by the deadline.
pub fn stopped(session: &Session, why: &str, deadline: Duration) -> Outcome {
    let why = match deadline.is_zero() {
        true => "as asked".into(),
        false => format!("since {why} {}", local_time(deadline)),
    };
    Ending::Stopped.saying(format!("Stopped, {why}. {}.", session.go_on()))
}
