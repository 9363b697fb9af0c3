//! Lets coordinators move only a few at a time.
//!
//! A new leader of `__consumer_offsets` or `__transaction_state` must load the partition before it
//! answers, and every group or transaction on that partition waits meanwhile.

use std::time::Duration;

use crate::rollout::MAX_COORDINATORS;

const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Pace {
    left: usize,
    renews_at: Duration,
}

impl Pace {
    /// How many more may move in the present interval.
    pub fn left(&mut self, now: Duration) -> &mut usize {
        // An interval begins with its first move, so that two full ones cannot meet.
        if now >= self.renews_at || self.left == MAX_COORDINATORS {
            *self = Self { left: MAX_COORDINATORS, renews_at: now + INTERVAL };
        }
        &mut self.left
    }
}
