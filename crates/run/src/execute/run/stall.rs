//! Warns when the moves under way make no progress.

use std::time::Duration;

use crate::{
    execute::{events::Event, notices::RunWarning, session::Session},
    rollout::status::progress::{Progress, Stage},
};

/// Far longer than the pauses in a throttled copy.
const TIME_TO_STALL: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct StallWatch {
    /// The fewest bytes that were seen to be left, and when.
    least_left: Option<(u64, Duration)>,
}

impl StallWatch {
    pub fn note_progress(&mut self) {
        self.least_left = None;
    }

    pub fn check(&mut self, session: &mut Session, progress: &Progress) {
        let (cluster, moving) = (progress.cluster, progress.steps_at(Stage::Moving));
        let lacking = moving.iter().map(|step| {
            let size = cluster.partitions[step.partition].copy_bytes()?;
            Some(step.added().map(|broker| progress.to_copy(step, broker, size)).sum::<u64>())
        });
        let lacking: Option<u64> =
            lacking.chain(progress.dirs.moving().map(|s| Some(s.lacking()))).sum();
        let flag = if moving.is_empty() { "--log-dir-throttle" } else { "--throttle" };
        let moving = moving.iter().map(|step| step.partition);
        let moving: Vec<_> =
            moving.chain(progress.dirs.moving().map(|step| step.partition)).collect();
        let (left, now) = (lacking.unwrap_or(0), session.admin.now());
        let since = match self.least_left {
            Some((least, since)) if least <= left && !moving.is_empty() => since,
            _ => self.least_left.insert((left, now)).1,
        };
        if now - since < TIME_TO_STALL {
            return;
        }
        let partitions = moving.iter().map(|&index| cluster.partition_name(index)).collect();
        let (after, has_sizes) = (TIME_TO_STALL, lacking.is_some());
        session.emit(Event::Warning(RunWarning::Stalled { partitions, after, has_sizes, flag }));
        self.least_left = Some((left, now));
    }
}
