//! Holds a saved plan against the cluster: not started, moving, done or stale.

pub mod dir_progress;
pub mod disk_room;
mod drain;
pub mod health;
pub mod progress;
pub mod staleness;

use std::{collections::BTreeSet, fmt, path::Path};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use self::{
    dir_progress::EmptiedDir,
    disk_room::DiskRule,
    drain::Drain,
    progress::{Progress, Stage},
    staleness::Staleness,
};
use super::{dir_moves::DEFAULT_THROTTLE, load, saved::SavedPlan};
use crate::{
    formats::{rollout::PlanFiles, run_folder::RunFolder},
    model::{
        cluster::Cluster,
        units::{Bytes, BytesPerSec, Fraction},
        warning::Warning,
    },
    text,
};

/// What the operator may set differently from the plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub throttle: Option<BytesPerSec>,
    pub log_dir_throttle: Option<BytesPerSec>,
    pub max_disk_fill: Option<Fraction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    NotStarted,
    /// Begun and not finished, whether or not something is being copied just now.
    Moving,
    Done,
    Stale,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Status {
    pub version: u32,
    pub state: State,
    /// Whether the rest describes an unfinished `apply --rollback`, and not the plan itself.
    pub rolling_back: bool,
    pub batches: usize,
    pub batches_done: usize,
    pub partitions: usize,
    pub partitions_done: usize,
    pub partitions_moving: usize,
    pub elections_left: usize,
    /// Moves between a broker's own log directories. They are no part of the partitions' counts.
    pub log_dir_moves: usize,
    pub log_dir_moves_done: usize,
    pub log_dir_moves_under_way: usize,
    pub log_dir_bytes_left: u64,
    /// At the throttle for those moves that is in use, or else the plan's. They follow the copies of `seconds_left`.
    /// `None` if live writes use the whole throttle.
    pub log_dir_seconds_left: Option<u64>,
    /// `None` without sizes.
    pub bytes_left: Option<u64>,
    /// The throttle that `seconds_left` assumes.
    pub throttle_bytes_per_sec: Option<BytesPerSec>,
    /// `None` without sizes, or if live writes use the whole throttle.
    pub seconds_left: Option<u64>,
    /// What has changed, as whole sentences.
    pub stale: Vec<String>,
    /// What holds up the next move or election, as whole sentences.
    pub unhealthy: Vec<String>,
    /// The brokers that the plan empties.
    pub drains: Vec<Drain>,
    pub emptied_log_dirs: Vec<EmptiedDir>,
    pub warnings: Vec<Warning>,
}

impl Status {
    /// `live` says that `cluster` was read from its brokers just now.
    pub fn new(bundle: &Path, cluster: Cluster, live: bool, overrides: Overrides) -> Result<Self> {
        Self::with_stored_rollback(bundle, cluster, live, overrides, |_| None)
    }

    /// `stored` gives the rollback that the cluster holds for the plan with this id, which a copy
    /// of the bundle does not have.
    pub fn with_stored_rollback(
        bundle: &Path,
        mut cluster: Cluster,
        live: bool,
        overrides: Overrides,
        stored: impl FnOnce(&str) -> Option<PlanFiles>,
    ) -> Result<Self> {
        let (run, forward) = (RunFolder::of(bundle), PlanFiles::read(bundle)?);
        let rollback = stored(&forward.id).or(run.rollback()?);
        let (rolling_back, files) = (rollback.is_some(), rollback.unwrap_or(forward));
        // Only a whole, live cluster shows that a topic is gone and not merely left out.
        let names = files.partitions.iter().map(|p| &p.name).filter(|_| live && !cluster.partial);
        let deleted = names.filter(|n| cluster.partition_index(&n.topic, n.number).is_none());
        let deleted: BTreeSet<_> = deleted.map(|name| name.topic.clone()).collect();
        let plan = SavedPlan::locate(&files, &mut cluster, &deleted);
        let progress = Progress::new(&plan, &cluster);
        let fill_limit = overrides.max_disk_fill.unwrap_or(plan.record.max_disk_fill);
        let staleness = Staleness::of(&progress, &DiskRule { fill_limit, ..DiskRule::default() });
        let (stale, elections_left) = (staleness.reasons(), progress.elections_left().len());
        let state = match progress.next_batch() {
            _ if !stale.is_empty() => State::Stale,
            None if elections_left == 0 => State::Done,
            _ if progress.has_begun() => State::Moving,
            _ => State::NotStarted,
        };
        let throttle =
            overrides.throttle.or(run.saved_rate()).or(plan.record.throttle_bytes_per_sec);
        let loads = progress.loads();
        let same_cluster = staleness::other_cluster(plan.record, cluster.id.as_ref()).is_none();
        let leaving = plan.record.brokers.iter().filter(|broker| broker.leaving && same_cluster);
        let leaving = leaving.filter_map(|broker| cluster.broker(broker.id));

        let mut warnings = [cluster.warnings.clone(), staleness.warnings].concat();
        warnings.extend(staleness.disks.unchecked.map(Warning::Risk));
        if plan.skipped > 0 {
            let topics = text::list(&deleted);
            warnings.push(Warning::DeletedTopics(topics));
        }
        warnings.extend(loose_ends(&progress, &run));
        let mut unhealthy = staleness.disks.unread;
        unhealthy.extend(health::obstacles(&progress).into_iter().filter(|_| same_cluster));
        let (dirs, writes) = (&progress.dirs, progress.write_rates(cluster.sizes().as_deref()));
        let dir_throttle =
            overrides.log_dir_throttle.or(plan.record.log_dir_throttle_bytes_per_sec);
        let emptied = plan.record.emptied_log_dirs.iter().filter(|_| same_cluster);
        Ok(Self {
            version: 1,
            state,
            rolling_back,
            batches: plan.batches.len(),
            batches_done: progress.batches_done(),
            partitions: plan.changes.len() + plan.missing.len(),
            partitions_done: progress.finished(),
            partitions_moving: progress.steps_at(Stage::Moving).len(),
            elections_left,
            log_dir_moves: dirs.done + dirs.left.len() + dirs.gone.len(),
            log_dir_moves_done: dirs.done,
            log_dir_moves_under_way: dirs.moving().count(),
            log_dir_bytes_left: dirs.bytes_left(),
            log_dir_seconds_left: dirs
                .seconds_left(dir_throttle.unwrap_or(DEFAULT_THROTTLE).0, writes.as_deref()),
            bytes_left: loads.as_deref().map(load::bytes_received),
            throttle_bytes_per_sec: throttle,
            seconds_left: loads
                .and_then(|loads| load::total_seconds(&loads, throttle.unwrap_or_default().0)),
            stale,
            unhealthy,
            drains: leaving.map(|broker| Drain::of(broker, &cluster, live)).collect(),
            emptied_log_dirs: emptied
                .map(|dir| EmptiedDir::of(dir.broker, &dir.path, &cluster))
                .collect(),
            warnings,
        })
    }

    fn headline(&self) -> String {
        let batches = format!("{} of {}", self.batches_done, text::count(self.batches, "batch"));
        let partitions =
            format!("{} of {}", self.partitions_done, text::count(self.partitions, "partition"));
        let moves = text::count(self.log_dir_moves, "move");
        let moves = format!("{} of {moves} between log directories", self.log_dir_moves_done);
        let partitions = match (self.partitions, self.log_dir_moves) {
            (_, 0) => partitions,
            (0, _) => moves,
            _ => format!("{partitions} and {moves}"),
        };
        let under_way = self.partitions_moving + self.log_dir_moves_under_way;
        let elections = text::count(self.elections_left, "leader election");
        match self.state {
            State::Stale => "Stale: the cluster has changed since the plan was made.".into(),
            State::Done => format!("Done: {partitions} as planned."),
            State::NotStarted => format!("Not started: {batches} finished, {elections} to come."),
            State::Moving if self.batches_done == self.batches => {
                format!(
                    "All replicas are in place, but {} not led by the preferred leader, as after \
                     a broker restart. `rackplan apply` elects them.",
                    match self.elections_left {
                        1 => "1 partition is".into(),
                        count => format!("{count} partitions are"),
                    }
                )
            }
            State::Moving if under_way == 0 => format!(
                "Partly done: {batches} and {partitions} finished, and nothing is being copied now."
            ),
            State::Moving => {
                format!("Moving: {batches} and {partitions} finished, {under_way} under way.")
            }
        }
    }
}

/// What an operator would not guess from the state.
fn loose_ends(progress: &Progress, run: &RunFolder) -> Vec<Warning> {
    let Progress { plan, cluster, .. } = progress;
    let mut warnings = Vec::new();
    let cancelled = progress.steps_at(Stage::Cancelled);
    if !cancelled.is_empty() {
        let names = text::list(cancelled.iter().map(|step| cluster.partition_name(step.partition)));
        warnings.push(Warning::CancelledOrder(names));
    }
    if plan.elections.iter().any(|&index| cluster.partitions[index].leader.is_none()) {
        warnings.push(Warning::ElectionsUnchecked);
    }
    if run.has_saved_throttles() && progress.is_idle() {
        warnings.push(Warning::ThrottlesNotRestored);
    }
    warnings
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rolling_back {
            writeln!(f, "The plan is being rolled back. What follows is about the rollback.")?;
        }
        writeln!(f, "{}", self.headline())?;
        for reason in &self.stale {
            writeln!(f, "- {reason}")?;
        }
        if self.state != State::Stale && self.partitions_done < self.partitions {
            match (self.bytes_left.map(Bytes), self.throttle_bytes_per_sec, self.seconds_left) {
                (_, None, _) => {}
                (None, ..) => writeln!(f, "Without sizes, the time left is unknown.")?,
                (Some(bytes), Some(rate), Some(seconds)) => writeln!(
                    f,
                    "{bytes} left to copy: about {} at {rate}.",
                    text::duration(seconds)
                )?,
                (Some(bytes), Some(rate), None) => {
                    writeln!(f, "{bytes} left to copy, but live writes use all of {rate}.")?
                }
            }
        }
        if self.state != State::Stale && self.log_dir_bytes_left > 0 {
            let time = self.log_dir_seconds_left.map(text::duration);
            let time = time.map_or(", but live writes use all of the throttle".into(), |t| {
                format!(": about {t}")
            });
            writeln!(
                f,
                "{} left to move between log directories{time}.",
                Bytes(self.log_dir_bytes_left)
            )?;
        }
        let details = self.drains.iter().map(|drain| &drain.detail);
        let details = details.chain(self.emptied_log_dirs.iter().map(|dir| &dir.detail));
        self.unhealthy.iter().chain(details).try_for_each(|line| writeln!(f, "{line}"))
    }
}
