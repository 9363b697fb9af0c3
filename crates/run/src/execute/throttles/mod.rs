//! Brings the throttle settings to what the moves under way need, and back to the operator's own.
//!
//! Each change is recorded on the cluster before it is made, and its record is removed only after it
//! is undone. Whichever run holds the lock next therefore knows what is rackplan's, whoever set it.

pub mod leftovers;
mod older_runs;
pub mod survey;
pub mod values;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use itertools::Itertools;

pub use self::older_runs::adopt_saved_throttles;
use self::values::{Need, RateNeed, Settings, Target};
use super::{
    admin::{Admin, ConfigChange, read_back},
    journal::Journal,
    options::Rate,
};
use crate::{
    formats::{
        reassignment::TopicPartition,
        run_records::{DirChange, Reassignment, RunRecord, RunRecords, ThrottleChange},
        throttle_settings::{Entity, INTRA_BROKER, KEYS, RECEIVING, SENDING, Values},
    },
    model::cluster::{Broker, BrokerId, Cluster, Replicas, without},
};

#[derive(Default)]
pub struct Throttles {
    /// The moves that this run follows, and their rates.
    copies: (Vec<Reassignment>, Rate),
    dir_moves: (Vec<DirChange>, Rate),
    /// Other recorded moves that were under way at the last reading. Their throttles stay as they are.
    other_copies: BTreeMap<TopicPartition, Replicas>,
    other_dir_moves: BTreeSet<BrokerId>,
    /// The partitions that the last reading showed to be in a recorded move, of either kind.
    pub seen_moving: Vec<TopicPartition>,
    /// The rates that are set for the whole cluster.
    pub defaults: Values,
    /// What was needed when each entity was last seen to have it.
    in_force: BTreeMap<Entity, Need>,
}

impl Throttles {
    /// Forgets the followed moves, and keeps the throttles of every recorded move that `cluster` shows.
    pub fn note_reading(&mut self, cluster: &Cluster, records: &RunRecords) {
        self.copies.0.clear();
        self.dir_moves.0.clear();
        let recorded = records.iter().filter_map(|record| match record {
            RunRecord::Copy(copy) => Some(copy.name.clone()),
            RunRecord::Throttle(Entity::Topic(topic), ThrottleChange::Listed { partition, .. }) => {
                Some(TopicPartition { topic: topic.as_str().into(), number: *partition })
            }
            _ => None,
        });
        let moving = recorded.filter_map(|name| {
            let partition =
                &cluster.partitions[cluster.partition_index(&name.topic, name.number)?];
            partition.moving.is_some().then(|| (name, partition.replicas.clone()))
        });
        self.other_copies = moving.collect();
        // A broker that does not show its directories may still be moving replicas between them.
        let may_be_moving = |&id: &BrokerId| {
            let dirs = cluster.broker(id).and_then(|broker| broker.log_dirs.as_ref());
            dirs.is_none_or(|dirs| dirs.iter().any(|dir| !dir.future_logs.is_empty()))
        };
        let brokers = records.dir_moves().map(|change| change.broker);
        self.other_dir_moves = brokers.filter(may_be_moving).collect();
        let dirs =
            self.other_dir_moves.iter().flat_map(|&id| cluster.broker(id)).flat_map(Broker::dirs);
        let logs = dirs.flat_map(|dir| &dir.future_logs);
        let intra_broker = logs
            .map(|log| TopicPartition { topic: log.topic.as_str().into(), number: log.partition });
        self.seen_moving = self.other_copies.keys().cloned().chain(intra_broker).collect();
    }

    pub fn follow_copies(&mut self, copies: Vec<Reassignment>, rate: Rate) {
        copies.iter().for_each(|copy| _ = self.other_copies.remove(&copy.name));
        self.copies = (copies, rate);
    }

    pub fn follow_dir_moves(&mut self, moves: Vec<DirChange>, rate: Rate) {
        moves.iter().for_each(|change| _ = self.other_dir_moves.remove(&change.broker));
        self.dir_moves = (moves, rate);
    }

    /// For when the controller lists no move.
    pub fn forget_copies(&mut self) {
        self.copies.0.clear();
        self.other_copies.clear();
    }

    /// The followed copies need what `kafka-reassign-partitions --throttle` would set for them.
    fn needs(&self, changes: &BTreeMap<Entity, Vec<ThrottleChange>>) -> BTreeMap<Entity, Need> {
        let mut needs = BTreeMap::<Entity, Need>::new();
        let (copy_rate, dir_rate) = (RateNeed::Set(self.copies.1), RateNeed::Set(self.dir_moves.1));
        let others = self.other_copies.values().flatten().map(|id| (id, RateNeed::Unchanged));
        let own = self.copies.0.iter().flat_map(|copy| copy.from.iter().chain(&copy.to));
        for (&id, need) in others.chain(own.map(|id| (id, copy_rate))) {
            let rates = &mut needs.entry(Entity::Broker(id)).or_default().rates;
            (rates[SENDING], rates[RECEIVING]) = (need, need);
        }
        let others = self.other_dir_moves.iter().map(|&id| (id, RateNeed::Unchanged));
        for (id, need) in others.chain(self.dir_moves.0.iter().map(|own| (own.broker, dir_rate))) {
            needs.entry(Entity::Broker(id)).or_default().rates[INTRA_BROKER] = need;
        }

        let mut list = |name: &TopicPartition, brokers: [&[BrokerId]; 2]| {
            let need = needs.entry(Entity::Topic(name.topic.to_string())).or_default();
            for (listed, more) in
                need.listed.entry(name.number).or_default().iter_mut().zip(brokers)
            {
                listed.extend(without(more, &listed.clone()));
            }
        };
        for Reassignment { name, from, to } in &self.copies.0 {
            list(name, [from, &without(to, from).collect_vec()]);
        }
        for name in self.other_copies.keys() {
            for change in changes.get(&Entity::Topic(name.topic.to_string())).into_iter().flatten()
            {
                if let ThrottleChange::Listed { partition, brokers } = change
                    && *partition == name.number
                {
                    list(name, [&brokers[SENDING], &brokers[RECEIVING]]);
                }
            }
        }
        needs
    }

    /// Makes the needed settings and restores all others, on topics and on the `running` brokers.
    ///
    /// With `recheck` it also reads those that it has made already, and returns the entities on
    /// which something else has changed them.
    pub fn update(
        &mut self,
        admin: &mut dyn Admin,
        journal: &mut Journal,
        running: &[BrokerId],
        deleted_topics: &BTreeSet<Arc<str>>,
        recheck: bool,
    ) -> Result<Vec<Entity>> {
        let changes = journal.records.throttle_changes();
        let mut needs = self.needs(&changes);
        let is_settled = |entity: &Entity| {
            needs.get(entity).is_some_and(|need| self.in_force.get(entity) == Some(need))
        };
        let entities = changes.keys().merge(needs.keys()).dedup().filter(|entity| {
            entity.broker().is_none_or(|id| running.contains(&id))
                && (recheck || !is_settled(entity))
        });
        let entities = entities.cloned().collect_vec();
        let current = admin.read_configs(&entities, &KEYS)?;
        // A topic that a broker does not know keeps its records until it is known to be deleted.
        let is_deleted =
            |entity: &Entity| entity.topic().is_some_and(|t| deleted_topics.contains(t));
        let read =
            entities.into_iter().zip(current).filter(|(e, now)| now.is_some() || is_deleted(e));
        let (entities, current): (Vec<_>, Vec<_>) = read.unzip();

        let mut records: BTreeSet<_> = self.followed().collect();
        let (mut writes, mut drifted) = (Vec::new(), Vec::new());
        for (entity, current) in entities.iter().zip(&current) {
            // A deleted topic takes its settings with it.
            let Some(current) = current else { continue };
            let Target { mut settings, changes } = self.target(entity, current, &changes, &needs);
            records.extend(
                changes.into_iter().map(|change| RunRecord::Throttle(entity.clone(), change)),
            );
            // A restore is sent even if it looks done: the reading may predate an earlier write.
            if needs.contains_key(entity) {
                settings.retain(|(key, value)| current.get(*key) != value.as_ref());
            }
            if !settings.is_empty() {
                drifted.extend(is_settled(entity).then(|| entity.clone()));
                writes.push(ConfigChange { entity: entity.clone(), settings });
            }
        }
        writes.iter().for_each(|write| _ = self.in_force.remove(&write.entity));
        journal.add(admin, records.iter().cloned())?;
        self.send(admin, journal, &writes, &needs)?;
        journal
            .remove(admin, |record| !records.contains(record) && self.is_over(record, &entities))?;

        self.in_force.retain(|entity, _| needs.contains_key(entity));
        self.in_force.extend(entities.iter().filter_map(|entity| needs.remove_entry(entity)));
        Ok(drifted)
    }

    /// The settings that [`Throttles::update`] would make, for a dry run.
    pub fn preview(
        &self,
        admin: &mut dyn Admin,
        records: &RunRecords,
    ) -> Result<Vec<ConfigChange>> {
        let changes = records.throttle_changes();
        let needs = self.needs(&changes);
        let entities = needs.keys().cloned().collect_vec();
        let current = admin.read_configs(&entities, &KEYS)?;
        let existing = entities.into_iter().zip(current).filter_map(|(entity, current)| {
            let settings = self.target(&entity, &current?, &changes, &needs).settings;
            Some(ConfigChange { entity, settings })
        });
        Ok(existing.collect())
    }

    fn followed(&self) -> impl Iterator<Item = RunRecord> {
        let copies = self.copies.0.iter().cloned().map(RunRecord::Copy);
        copies.chain(self.dir_moves.0.iter().cloned().map(RunRecord::DirMove))
    }

    /// Whether a record that this run does not need may go, now that `updated` are as they should be.
    fn is_over(&self, record: &RunRecord, updated: &[Entity]) -> bool {
        match record {
            RunRecord::Copy(copy) => !self.other_copies.contains_key(&copy.name),
            RunRecord::DirMove(change) => !self.other_dir_moves.contains(&change.broker),
            RunRecord::Throttle(entity, _) => updated.binary_search(entity).is_ok(),
            RunRecord::Lock(_) | RunRecord::Heartbeat(_) | RunRecord::Handover { .. } => false,
        }
    }

    fn target(
        &self,
        entity: &Entity,
        current: &Values,
        changes: &BTreeMap<Entity, Vec<ThrottleChange>>,
        needs: &BTreeMap<Entity, Need>,
    ) -> Target {
        let changes = changes.get(entity).map_or(&[][..], Vec::as_slice);
        Settings { current, changes }
            .target(needs.get(entity).unwrap_or(&Need::default()), &self.defaults)
    }

    /// Sends the changes, and waits until they can be read back.
    fn send(
        &self,
        admin: &mut dyn Admin,
        journal: &mut Journal,
        writes: &[ConfigChange],
        needs: &BTreeMap<Entity, Need>,
    ) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        journal.confirm_lock(admin)?;
        admin.alter_configs(writes, false)?;
        let changes = journal.records.throttle_changes();
        let entities = writes.iter().map(|write| write.entity.clone()).collect_vec();
        read_back(admin, "a change of throttle settings", |admin| {
            let current = admin.read_configs(&entities, &KEYS)?;
            Ok(entities.iter().zip(&current).all(|(entity, current)| {
                current.as_ref().is_none_or(|current| {
                    let settings = self.target(entity, current, &changes, needs).settings;
                    settings.iter().all(|(key, value)| current.get(*key) == value.as_ref())
                })
            }))
        })
    }
}
