//! How fast a log grows, from readings of its size.
//!
//! Retention and compaction shrink a log in single steps, so an interval in which the log shrank is
//! left out.

use std::time::Duration;

#[derive(Clone, Default)]
pub struct Growth {
    last: Option<(u64, Duration)>,
    bytes: u64,
    time: Duration,
}

impl Growth {
    /// `when` counts from any fixed moment.
    pub fn observe(&mut self, size: u64, when: Duration) {
        if let Some((before, then)) = self.last.replace((size, when))
            && size >= before
        {
            self.bytes = self.bytes.saturating_add(size - before);
            self.time += when - then;
        }
    }

    /// Lets all earlier intervals together weigh no more than `time`, so that the rate follows a change.
    pub fn fade_to(&mut self, time: Duration) {
        if self.time > time {
            self.bytes = (self.bytes as f64 * time.div_duration_f64(self.time)) as u64;
            self.time = time;
        }
    }

    /// Bytes a second. A log that was not seen twice has none.
    pub fn rate(&self) -> Option<f64> {
        (!self.time.is_zero()).then(|| self.bytes as f64 / self.time.as_secs_f64())
    }

    pub fn size(&self) -> Option<u64> {
        self.last.map(|(size, _)| size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::growth;

    #[test]
    fn retention_does_not_lower_the_rate() {
        assert_eq!(growth(&[5000, 5100, 200, 300, 400]).rate(), Some(100.0));
    }

    #[test]
    fn an_idle_log_has_rate_zero_and_an_unmeasured_one_has_none() {
        assert_eq!(growth(&[70, 70]).rate(), Some(0.0));
        assert_eq!(growth(&[70]).rate(), None);
        assert_eq!(growth(&[70, 10]).rate(), None);
    }

    #[test]
    fn a_faded_past_weighs_less() {
        let mut growth = growth(&[0; 10]);
        growth.fade_to(Duration::from_secs(1));
        growth.observe(100, Duration::from_secs(10));
        assert_eq!(growth.rate(), Some(50.0));
    }
}
