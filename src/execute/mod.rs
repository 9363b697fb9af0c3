//! `rackplan apply`: runs a bundle's plan on a cluster. Nothing else in rackplan writes to one.
//!
//! Progress is read from the cluster and every request may be repeated, so a run can die at any
//! point and be started again. Only the earlier throttle settings and a rollback's plan are on disk.
//!
//! | Module | Job |
//! |---|---|
//! | `preflight` | What refuses a run before its first change, and `--dry-run` |
//! | `run` | Reads the whole cluster now and then: is the plan stale, the cluster healthy, the run over? |
//! | `poll` | In between, follows the moves, starts the next ones and elects leaders |
//! | `scheduler` | Which steps start next |
//! | `dir_moves` | In place of those two at the end: the moves between a broker's log directories |
//! | `throttles`, `auto_throttle` | The throttle settings, and the rate |
//! | `abort`, `rollback` | The ways back |

mod abort;
mod admin;
mod auto_throttle;
mod dir_moves;
mod events;
mod live;
mod poll;
mod preflight;
mod rollback;
mod run;
mod scheduler;
#[cfg(test)]
mod tests;
mod throttles;

use std::{path::Path, time::Duration};

use anyhow::Result;
use itertools::Itertools;

use self::{
    admin::{Admin, Interrupted, Refused},
    run::Run,
    throttles::Throttles,
};
pub use self::{
    events::{Ending, Event, Outcome},
    live::LiveAdmin,
};
use crate::{
    formats::{
        rollout::{PlanFiles, Record},
        run_folder::{RunFolder, ThrottleConfigs},
    },
    model::{
        cluster::{BrokerId, Cluster},
        units::{BytesPerSec, Fraction},
    },
    rollout::{batches::MAX_PARTITIONS, dir_moves::DEFAULT_THROTTLE, status::progress::Progress},
    text,
};

/// With ZooKeeper a request blocks the controller for as long as its partitions take, and each
/// election moves clients to another broker, so both go in small groups.
const PARTITIONS_PER_REQUEST: usize = 500;
/// A request that Kafka refuses, or that has no effect, is tried this often in a row.
const MAX_REFUSALS: u32 = 4;
/// A change of controller can look like a refusal for a few seconds.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);
/// How long a cluster may fail to answer. A restart should not end a run of many hours.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub action: Action,
    pub dry_run: bool,
    pub accept_risk: bool,
    pub throttle: Throttle,
    /// In place of the plan's, for moves between log directories.
    pub log_dir_throttle: Option<BytesPerSec>,
    pub max_disk_fill: Option<Fraction>,
    /// `Some(None)` is the next unfinished batch. Batches are counted from 1.
    pub stop_after_batch: Option<Option<usize>>,
    /// Since the Unix epoch.
    pub until: Option<Duration>,
    pub max_partitions: Option<usize>,
    /// The longest pause between two polls.
    pub poll: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Run,
    Abort,
    Rollback,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Throttle {
    #[default]
    Planned,
    Fixed(BytesPerSec),
    Auto,
}

impl Options {
    fn max_moving(&self) -> usize {
        self.max_partitions.unwrap_or(MAX_PARTITIONS)
    }

    fn per_request(&self) -> usize {
        self.max_moving().min(PARTITIONS_PER_REQUEST)
    }

    fn dir_rate(&self, record: &Record) -> BytesPerSec {
        self.log_dir_throttle.or(record.log_dir_throttle_bytes_per_sec).unwrap_or(DEFAULT_THROTTLE)
    }

    fn poll(&self) -> Duration {
        self.poll.unwrap_or(Duration::from_secs(1))
    }
}

/// Runs `plan`, which was read from `bundle`. Unless it is a dry run, the caller holds the bundle's
/// lock. The last event is always [`Event::Ended`], with the outcome that is returned.
pub fn apply(
    bundle: &Path,
    plan: &PlanFiles,
    options: &Options,
    admin: &mut dyn Admin,
    report: &mut dyn FnMut(Event),
) -> Outcome {
    let folder = RunFolder::of(bundle);
    let mut attempt = || {
        let mut cluster = admin.read_cluster()?;
        let rollback = folder.rollback()?;
        preflight::check_plan(plan, rollback.as_ref(), &mut cluster, options)?;
        let throttles = Throttles::open(&folder, plan, &cluster)?;
        let running = running_brokers(&cluster);
        let mut session = Session {
            admin: &mut *admin,
            report: &mut *report,
            options,
            folder: &folder,
            throttles,
            running,
            failures: None,
        };
        session.act(plan, rollback, cluster)
    };
    let mut outcome = attempt().unwrap_or_else(|error| match error.is::<Interrupted>() {
        true => Ending::Interrupted.saying("Interrupted."),
        false => Ending::Failed.saying(sentence(&error)),
    });
    if matches!(outcome.result, Ending::Interrupted | Ending::Failed)
        && folder.has_saved_throttles()
    {
        outcome.message += " Throttles may still be set and moves running. Run `rackplan apply` \
                            again, or with --abort.";
    }
    report(Event::Ended(outcome.clone()));
    outcome
}

/// What the parts of one run share.
struct Session<'a> {
    admin: &'a mut dyn Admin,
    report: &'a mut dyn FnMut(Event),
    options: &'a Options,
    folder: &'a RunFolder,
    throttles: Throttles<'a>,
    /// As last seen.
    running: Vec<BrokerId>,
    failures: Option<Failures>,
}

/// Failures in a row, with no complete poll between them.
struct Failures {
    since: Duration,
    refusals: u32,
    last: String,
}

impl Session<'_> {
    fn act(
        &mut self,
        plan: &PlanFiles,
        rollback: Option<PlanFiles>,
        mut cluster: Cluster,
    ) -> Result<Outcome> {
        preflight::check_rights(self.admin, plan, &cluster, self.options.action)?;
        if self.options.dry_run {
            return preflight::dry_run(self, plan, rollback.as_ref(), &mut cluster);
        }
        let outcome = match self.options.action {
            Action::Run => Run::new(self, plan).finish(self, cluster)?.0,
            Action::Abort => abort::abort(self, rollback.as_ref().unwrap_or(plan), cluster)?.0,
            Action::Rollback => rollback::roll_back(self, plan, rollback, cluster)?,
        };
        let unrestored = self.throttles.unrestored().filter_map(|entity| entity.broker());
        let down = unrestored.filter(|broker| !self.running.contains(broker)).collect_vec();
        Ok(match down.is_empty() {
            true => outcome,
            false => Ending::Failed.saying(format!(
                "{} Broker {} went down with this plan's throttle set. Once it is back, --abort \
                 restores its settings.",
                outcome.message,
                text::list(down)
            )),
        })
    }

    fn emit(&mut self, event: Event) {
        (self.report)(event);
    }

    fn read_cluster(&mut self) -> Result<Cluster> {
        let cluster = self.admin.read_cluster()?;
        self.running = running_brokers(&cluster);
        Ok(cluster)
    }

    /// Notes the moves that a reading shows inside brokers, so that they keep their throttle.
    fn note_dir_moves(&mut self, progress: &Progress) {
        let brokers = progress.dirs.moving().map(|step| step.broker);
        let mut inside =
            throttles::needed_inside(brokers, self.options.dir_rate(progress.plan.record));
        // A broker that does not answer may still be moving replicas.
        let is_unseen = |id| progress.cluster.broker(id).is_none_or(|b| b.log_dirs.is_none());
        self.throttles.inside.retain(|entity, _| entity.broker().is_some_and(is_unseen));
        self.throttles.inside.append(&mut inside);
    }

    /// Throttles the moves inside these brokers, and restores every other setting.
    fn throttle_dir_moves(
        &mut self,
        brokers: impl Iterator<Item = BrokerId>,
        rate: BytesPerSec,
        recheck: bool,
    ) -> Result<()> {
        self.throttles.inside = throttles::needed_inside(brokers, rate);
        self.throttles.set(self.admin, ThrottleConfigs::new(), &self.running, recheck).map(drop)
    }

    /// All but those of the moves under way inside brokers, which the controller does not list.
    fn restore_throttles(&mut self) -> Result<()> {
        self.throttles.set(self.admin, ThrottleConfigs::new(), &self.running, false).map(drop)
    }

    /// Calls `round` with a fresh reading of the cluster until it gives a result. After a failure,
    /// such as a timeout, the cluster is therefore read before anything is sent again.
    fn until_result<T>(
        &mut self,
        first: Cluster,
        mut round: impl FnMut(&mut Self, &mut Cluster, Duration) -> Result<Option<T>>,
    ) -> Result<(T, Cluster)> {
        let (mut first, mut reading_time) = (Some(first), Duration::ZERO);
        loop {
            let attempt = || {
                let mut cluster = match first.take() {
                    Some(cluster) => cluster,
                    None => {
                        let began = self.admin.now();
                        let cluster = self.read_cluster()?;
                        reading_time = self.admin.now() - began;
                        cluster
                    }
                };
                let result = round(self, &mut cluster, reading_time)?;
                anyhow::Ok(result.map(|result| (result, cluster)))
            };
            match { attempt }() {
                Ok(Some(result)) => {
                    self.failures = None;
                    return Ok(result);
                }
                Ok(None) => {}
                Err(error) => self.pause_or_give_up(error)?,
            }
        }
    }

    fn pause_or_give_up(&mut self, error: anyhow::Error) -> Result<()> {
        if error.is::<Interrupted>() {
            return Err(error);
        }
        let (now, message) = (self.admin.now(), sentence(&error));
        let failures =
            self.failures.get_or_insert(Failures { since: now, refusals: 0, last: String::new() });
        failures.refusals += u32::from(error.is::<Refused>());
        if failures.refusals >= MAX_REFUSALS {
            // Moves under way keep their throttles. The refusal matters more than a failure here.
            if self.admin.list_moves().is_ok_and(|moves| moves.is_empty()) {
                let _ = self.restore_throttles();
            }
            return Err(error.context(format!("gave up after {MAX_REFUSALS} tries")));
        }
        if now - failures.since >= OUTAGE_PATIENCE {
            return Err(error
                .context(format!("gave up after {}", text::duration(OUTAGE_PATIENCE.as_secs()))));
        }
        // Quick retries would lock the account of a login that has stopped working.
        let least = if error.is::<Refused>() { PAUSE_AFTER_REFUSAL } else { Duration::ZERO };
        let pause = ((now - failures.since) / 4).max(least).max(self.options.poll());
        if std::mem::replace(&mut failures.last, message.clone()) != message {
            self.emit(Event::Warning { message: format!("{message} Reading the cluster again.") });
        }
        self.admin.sleep(pause)
    }
}

fn running_brokers(cluster: &Cluster) -> Vec<BrokerId> {
    cluster.brokers.iter().filter(|broker| broker.state.is_up()).map(|broker| broker.id).collect()
}

fn sentence(error: &anyhow::Error) -> String {
    format!("{}.", format!("{error:#}").trim_end_matches('.'))
}
