//! Trying again, with pauses that double.

use std::{thread, time::Duration};

pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// Repeats `call` until it succeeds. `pause_after` gets each failure, how many there have been
    /// and the pause that is due. It returns the pause to make, or `None` to give up.
    pub fn retry<T, E>(
        &self,
        mut call: impl FnMut() -> Result<T, E>,
        mut pause_after: impl FnMut(&E, u32, Duration) -> Option<Duration>,
    ) -> Result<T, E> {
        let (mut failures, mut due) = (0, self.first);
        loop {
            let error = match call() {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            failures += 1;
            thread::sleep(pause_after(&error, failures, due).ok_or(error)?);
            due = (due * 2).min(self.longest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_the_last_failure_is_returned() {
        let backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(5) };
        let (mut calls, mut pauses) = (1.., Vec::new());
        let outcome: Result<(), _> = backoff.retry(
            || Err(calls.next()),
            |_, failures, due| {
                pauses.push(due.as_secs());
                (failures < 5).then_some(Duration::ZERO)
            },
        );
        assert_eq!((outcome, pauses), (Err(Some(5)), vec![1, 2, 4, 5, 5]));
    }
}
