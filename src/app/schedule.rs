//! The loop of `serve` and of `propose --every`.

use std::{
    sync::{Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

#[derive(Default)]
pub struct Schedule {
    is_due: Mutex<bool>,
    woken: Condvar,
}

impl Schedule {
    /// Never returns. A round begins `every` after the last began, or as soon as it is woken.
    pub fn repeat(&self, every: Duration, mut round: impl FnMut()) -> ! {
        loop {
            let began = Instant::now();
            round();
            let is_due = self.is_due.lock().unwrap_or_else(PoisonError::into_inner);
            let pause = every.saturating_sub(began.elapsed());
            let waited = self.woken.wait_timeout_while(is_due, pause, |is_due| !*is_due);
            *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
        }
    }

    pub fn wake(&self) {
        *self.is_due.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.woken.notify_one();
    }
}
