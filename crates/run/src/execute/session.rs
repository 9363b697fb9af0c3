//! What the parts of one run share: the cluster, its lock, the throttles, and retries.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{
    admin::{Admin, Interrupted, NonRetriable, PROPAGATION_TIME, Refused},
    events::Event,
    handover::Handover,
    journal::Journal,
    notices::RunWarning,
    options::Options,
    throttles::Throttles,
};
use crate::{
    formats::{
        reassignment::TopicPartition, rollout::PlanFiles, run_folder::RunFolder,
        throttle_settings::Entity,
    },
    model::cluster::{BrokerId, Cluster},
    rollout::saved::SavedPlan,
    text,
};

/// A request that Kafka refuses, or that has no effect, is tried this often in a row.
const MAX_REFUSALS: u32 = 4;
/// A change of controller can look like a refusal for a few seconds.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);
/// How long a cluster may fail to answer. A restart should not end a run of many hours.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(300);

pub struct Session<'a> {
    /// For reads. Writes go through [`Session::writer`].
    pub admin: &'a mut dyn Admin,
    report: &'a mut dyn FnMut(Event),
    pub options: Options,
    pub journal: Journal,
    pub throttles: Throttles,
    /// `None` without a bundle.
    pub folder: Option<RunFolder>,
    /// What another machine needs to go on with this run.
    pub handover: Handover,
    /// Whether any handover on the cluster is this run's to withdraw.
    pub owns_handover: bool,
    /// How often [`Session::writer`] has been called.
    pub writes: usize,
    /// As last seen.
    pub running: Vec<BrokerId>,
    /// When the last reading of the whole cluster began, and how long it took.
    pub read_at: Duration,
    pub reading_time: Duration,
    /// The last planned partition of each of the plan's topics.
    planned_topics: BTreeMap<Arc<str>, u32>,
    deleted_topics: BTreeSet<Arc<str>>,
    failures: Option<Failures>,
}

/// Failures in a row, with no complete poll between them.
struct Failures {
    since: Duration,
    refusals: u32,
    last: String,
}

impl<'a> Session<'a> {
    pub fn new(
        admin: &'a mut dyn Admin,
        report: &'a mut dyn FnMut(Event),
        options: Options,
        journal: Journal,
    ) -> Self {
        Self {
            admin,
            report,
            options,
            journal,
            throttles: Throttles::default(),
            folder: None,
            handover: Handover::default(),
            owns_handover: false,
            writes: 0,
            running: Vec::new(),
            read_at: Duration::ZERO,
            reading_time: Duration::ZERO,
            planned_topics: BTreeMap::new(),
            deleted_topics: BTreeSet::new(),
            failures: None,
        }
    }

    pub fn emit(&mut self, event: Event) {
        (self.report)(event);
    }

    /// How the user goes on with this run.
    pub fn go_on(&self) -> &'static str {
        match self.folder {
            Some(_) => "Run `rackplan apply` again to go on",
            None => "Run `rackplan apply --resume` to go on",
        }
    }

    /// The cluster, for one write, if this process still holds it.
    pub fn writer(&mut self) -> Result<&mut dyn Admin> {
        self.journal.confirm_lock(self.admin)?;
        self.writes += 1;
        Ok(self.admin)
    }

    /// Changes the bundle's `run` folder, if there is a bundle.
    pub fn save(&self, write: impl FnOnce(&RunFolder) -> Result<()>) -> Result<()> {
        let folder = self.folder.as_ref().filter(|_| !self.options.dry_run);
        Ok(folder.map_or(Ok(()), write).map_err(NonRetriable)?)
    }

    pub fn share_handover(&mut self) -> Result<()> {
        self.owns_handover = true;
        self.handover.share(self.admin, &mut self.journal)
    }

    /// See [`Throttles::update`].
    pub fn update_throttles(&mut self, recheck: bool) -> Result<Vec<Entity>> {
        let deleted = &self.deleted_topics;
        self.throttles.update(self.admin, &mut self.journal, &self.running, deleted, recheck)
    }

    /// For the end of a run that was cut short. Moves under way keep their throttles.
    pub fn restore_throttles_if_idle(&mut self) {
        if self.admin.list_moves().is_ok_and(|moves| moves.is_empty()) {
            self.throttles.forget_copies();
            // If this fails, the last message says that throttles are still set.
            let _ = self.update_throttles(false);
        }
    }

    /// The brokers that have a throttle of rackplan's and cannot be asked to remove it.
    pub fn throttled_while_down(&self) -> Vec<BrokerId> {
        let changes = self.journal.records.throttle_changes();
        let is_down = |id: &BrokerId| !self.running.is_empty() && !self.running.contains(id);
        changes.keys().filter_map(Entity::broker).filter(is_down).collect()
    }

    /// From now on, readings notice when one of this plan's topics is deleted.
    pub fn watch_topics(&mut self, plan: Option<&PlanFiles>) {
        let names = plan.iter().flat_map(|plan| &plan.partitions).map(|planned| &planned.name);
        self.planned_topics = names.map(|name| (name.topic.clone(), name.number)).collect();
    }

    /// The plan without the topics that have been deleted, even if others now have their names.
    pub fn locate<'p>(&self, plan: &'p PlanFiles, cluster: &mut Cluster) -> SavedPlan<'p> {
        SavedPlan::locate(plan, cluster, &self.deleted_topics)
    }

    pub fn read_cluster(&mut self) -> Result<Cluster> {
        self.read_at = self.admin.now();
        let cluster = self.admin.read_cluster()?;
        self.reading_time = self.admin.now() - self.read_at;
        self.running = cluster.brokers.iter().filter(|b| b.state.is_up()).map(|b| b.id).collect();
        self.confirm_deletions(&cluster)?;
        self.throttles.note_reading(&cluster, &self.journal.records);
        Ok(cluster)
    }

    /// A broker that has just started can omit a topic, so one counts as deleted only if it stays away.
    fn confirm_deletions(&mut self, cluster: &Cluster) -> Result<()> {
        let changes = self.journal.records.throttle_changes();
        let throttled = changes.keys().filter_map(|entity| Some((entity.topic()?.into(), 0)));
        let missing = throttled.chain(self.planned_topics.clone()).filter(|(topic, number)| {
            cluster.partition_index(topic, *number).is_none()
                && !self.deleted_topics.contains(topic)
        });
        let missing = missing.map(|(topic, number)| TopicPartition { topic, number }).collect_vec();
        let began = self.admin.now();
        while !missing.is_empty() && self.admin.now() - began < PROPAGATION_TIME {
            self.admin.sleep(PROPAGATION_TIME / 10)?;
            let states = self.admin.describe(&missing)?.1;
            let found =
                missing.iter().zip(states).filter_map(|(name, state)| state.and(Some(name)));
            let found = text::list(found);
            ensure!(found.is_empty(), "A broker left {found} out of its metadata");
        }
        let mut topics: BTreeSet<_> = missing.into_iter().map(|name| name.topic).collect();
        topics.extend(self.replaced_topics()?);
        let planned = text::list(topics.iter().filter(|&t| self.planned_topics.contains_key(t)));
        if !planned.is_empty() {
            let message = format!("Skipping the partitions of deleted topics: {planned}.");
            self.emit(Event::Note { message });
        }
        self.deleted_topics.extend(topics);
        Ok(())
    }

    /// The planned topics that have been deleted and made again since the run began.
    fn replaced_topics(&mut self) -> Result<Vec<Arc<str>>> {
        let planned = self.planned_topics.keys().filter(|&t| !self.deleted_topics.contains(t));
        let planned = planned.map(|topic| &**topic).collect_vec();
        let ids = if planned.is_empty() { [].into() } else { self.admin.topic_ids(&planned)? };
        let first_ids = &mut self.handover.topic_ids;
        let is_new = |(topic, id): &(String, String)| {
            first_ids.entry(topic.clone()).or_insert_with(|| id.clone()) != id
        };
        Ok(ids.into_iter().filter(is_new).map(|(topic, _)| topic.into()).collect())
    }

    /// Calls `round` with a fresh reading of the cluster until it gives a result. After a failure,
    /// such as a timeout, the cluster is therefore read before anything is sent again.
    pub fn until_result<T>(
        &mut self,
        first: Cluster,
        mut round: impl FnMut(&mut Self, &mut Cluster) -> Result<Option<T>>,
    ) -> Result<(T, Cluster)> {
        let mut first = Some(first);
        self.retry(|session| {
            loop {
                let mut cluster = first.take().map_or_else(|| session.read_cluster(), Ok)?;
                if let Some(result) = round(session, &mut cluster)? {
                    return Ok((result, cluster));
                }
            }
        })
    }

    /// Repeats `attempt` while the cluster fails to answer.
    pub fn retry<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        loop {
            match attempt(self) {
                Ok(result) => {
                    self.note_success();
                    return Ok(result);
                }
                Err(error) => self.pause_or_give_up(error)?,
            }
        }
    }

    /// The cluster has answered everything, so the next failure is the first of a new row.
    pub fn note_success(&mut self) {
        self.failures = None;
    }

    /// Whether a request got no answer, and so may yet take effect.
    pub fn is_failing(&self) -> bool {
        self.failures.is_some()
    }

    fn pause_or_give_up(&mut self, error: anyhow::Error) -> Result<()> {
        if error.is::<Interrupted>() || error.is::<NonRetriable>() {
            return Err(error);
        }
        let (now, message) = (self.admin.now(), sentence(&error));
        let failures =
            self.failures.get_or_insert(Failures { since: now, refusals: 0, last: String::new() });
        failures.refusals += u32::from(error.is::<Refused>());
        if failures.refusals >= MAX_REFUSALS {
            self.restore_throttles_if_idle();
            return Err(error.context(format!("gave up after {MAX_REFUSALS} tries")));
        }
        if now - failures.since >= OUTAGE_PATIENCE {
            let patience = text::duration(OUTAGE_PATIENCE.as_secs());
            return Err(error.context(format!("gave up after {patience}")));
        }
        // Quick retries would lock the account of a login that has stopped working.
        let least = if error.is::<Refused>() { PAUSE_AFTER_REFUSAL } else { Duration::ZERO };
        let pause = ((now - failures.since) / 4).max(least).max(self.options.poll());
        if std::mem::replace(&mut failures.last, message.clone()) != message {
            self.emit(Event::Warning(RunWarning::Retrying(message)));
        }
        self.admin.sleep(pause)
    }
}

pub fn sentence(error: &anyhow::Error) -> String {
    format!("{}.", format!("{error:#}").trim_end_matches('.'))
}
