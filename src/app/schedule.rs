//! The loop of `serve` and of `propose --every`.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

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
            let (mut is_due, pause) = (self.is_due.lock(), every.saturating_sub(began.elapsed()));
            self.woken.wait_while_for(&mut is_due, |is_due| !*is_due, pause);
            *is_due = false;
        }
    }

    pub fn wake(&self) {
        *self.is_due.lock() = true;
        self.woken.notify_one();
    }
}
