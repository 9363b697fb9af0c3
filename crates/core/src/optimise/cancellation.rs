//! How the caller watches and stops a search. Nothing else in the optimiser reads the clock.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

/// Called with each stage's name and the fraction of the work done.
pub type Progress = Arc<dyn Fn(&str, f64) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Control {
    pub deadline: Option<Instant>,
    pub interrupted: Arc<AtomicBool>,
    pub progress: Option<Progress>,
    /// Search less, and leave out the integer model and the repeated planning. The plan is valid,
    /// but may be worse.
    pub is_draft: bool,
}

/// Remembers whether any work was really dropped, since a limit that is never hit changes nothing.
#[derive(Default)]
pub struct Cancellation {
    control: Control,
    stopped: AtomicBool,
}

impl Cancellation {
    pub fn new(control: &Control) -> Self {
        Self { control: control.clone(), stopped: AtomicBool::new(false) }
    }

    pub fn should_stop(&self) -> bool {
        if self.control.interrupted.load(Ordering::Relaxed)
            || self.time_left() == Some(Duration::ZERO)
        {
            self.stopped.store(true, Ordering::Relaxed);
        }
        self.stopped.load(Ordering::Relaxed)
    }

    pub fn is_draft(&self) -> bool {
        self.control.is_draft
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.control.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    pub fn stage(&self, name: &str, done: f64) {
        tracing::info!("{name}");
        if let Some(progress) = &self.control.progress {
            progress(name, done);
        }
    }
}
