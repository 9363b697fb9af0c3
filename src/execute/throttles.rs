//! Brings the throttle settings to what the moves under way need, and back to what they were.
//!
//! Each write is the difference between what is set and what should be, so repeating one does no
//! harm. An entity's earlier settings reach the disk before anything is sent that touches it.
//! Other people's items in a topic's lists stay there throughout. A broker has only one rate in
//! each direction, so the run's replaces any other for as long as it takes part in a copy.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use itertools::Itertools;

use super::admin::{Admin, ConfigChange, read_back};
use crate::{
    formats::{
        rollout::PlanFiles,
        run_folder::{Entity, RunFolder, ThrottleConfigs},
    },
    model::{
        cluster::{BrokerId, Cluster},
        units::BytesPerSec,
    },
    rollout::steps::Step,
};

pub const RATES: [&str; 2] =
    ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
pub const LISTS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
/// Changed only by a plan that names directories. The `apply.sh` of older bundles could delete it, so
/// a saved one is restored in any case.
pub const LOG_DIR_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
const KEYS: [&str; 5] = [RATES[0], RATES[1], LOG_DIR_RATE, LISTS[0], LISTS[1]];

type Values = BTreeMap<String, String>;

/// The settings that `kafka-reassign-partitions --throttle` would make for these steps.
pub fn needed<'s>(
    cluster: &Cluster,
    steps: impl IntoIterator<Item = &'s Step>,
    rate: BytesPerSec,
) -> ThrottleConfigs {
    let mut lists = BTreeMap::<u32, [String; 2]>::new();
    let mut brokers = BTreeSet::new();
    for step in steps.into_iter().filter(|step| step.copies()) {
        let partition = &cluster.partitions[step.partition];
        let [leaders, followers] = lists.entry(partition.topic).or_default();
        let mut add = |list: &mut String, broker: BrokerId| {
            let comma = if list.is_empty() { "" } else { "," };
            list.push_str(&format!("{comma}{}:{broker}", partition.number));
            brokers.insert(broker);
        };
        step.from.iter().for_each(|&broker| add(leaders, broker));
        step.added().for_each(|broker| add(followers, broker));
    }
    let topics = lists.into_iter().map(|(topic, lists)| {
        let name = cluster.topics[topic as usize].name.clone();
        (Entity::Topic(name), LISTS.map(String::from).into_iter().zip(lists).collect())
    });
    let rates: Values = RATES.map(|key| (key.into(), rate.0.to_string())).into();
    topics.chain(brokers.into_iter().map(|id| (Entity::Broker(id), rates.clone()))).collect()
}

/// The setting for brokers that are moving replicas between their log directories.
pub fn needed_inside(
    brokers: impl IntoIterator<Item = BrokerId>,
    rate: BytesPerSec,
) -> ThrottleConfigs {
    let values = || [(LOG_DIR_RATE.into(), rate.0.to_string())].into();
    brokers.into_iter().map(|id| (Entity::Broker(id), values())).collect()
}

pub struct Throttles<'a> {
    run: &'a RunFolder,
    /// Says which items of a list are the run's own.
    plan: &'a PlanFiles,
    cluster_id: Option<String>,
    names_dirs: bool,
    /// For the moves under way inside brokers. Every call to [`Throttles::set`] keeps these.
    pub inside: ThrottleConfigs,
    /// The earlier settings of every entity that may not have them now.
    before: ThrottleConfigs,
    /// What was needed when each entity was last seen to have it.
    in_force: ThrottleConfigs,
}

impl<'a> Throttles<'a> {
    pub fn open(run: &'a RunFolder, plan: &'a PlanFiles, cluster: &Cluster) -> Result<Self> {
        let before = run.saved_throttles(cluster.id.as_deref())?;
        Ok(Self {
            run,
            plan,
            cluster_id: cluster.id.clone(),
            names_dirs: plan.names_dirs(),
            inside: BTreeMap::new(),
            before,
            in_force: BTreeMap::new(),
        })
    }

    /// The entities whose earlier settings are not back.
    pub fn unrestored(&self) -> impl Iterator<Item = &Entity> {
        self.before.keys()
    }

    /// Makes `needed`'s settings and restores all others, on topics and on the `running` brokers.
    ///
    /// With `recheck` it also reads those that it has made already, and returns the entities on
    /// which something else has changed them.
    pub fn set(
        &mut self,
        admin: &mut dyn Admin,
        mut needed: ThrottleConfigs,
        running: &[BrokerId],
        recheck: bool,
    ) -> Result<Vec<Entity>> {
        for (entity, values) in &self.inside {
            needed.entry(entity.clone()).or_default().extend(values.clone());
        }
        let is_reachable =
            |entity: &&Entity| entity.broker().is_none_or(|id| running.contains(&id));
        let is_settled = |entity: &Entity| {
            needed.get(entity).is_some_and(|values| self.in_force.get(entity) == Some(values))
        };
        let entities = self.before.keys().merge(needed.keys()).dedup().filter(is_reachable);
        let entities =
            entities.filter(|entity| recheck || !is_settled(entity)).cloned().collect_vec();
        if entities.is_empty() {
            return self.save_if(needed.is_empty()).map(|()| Vec::new());
        }
        let settled = entities.iter().map(is_settled).collect_vec();
        let current = admin.read_configs(&entities, &KEYS)?;
        self.save_first_readings(&entities, &current)?;

        let (mut changes, mut drifted) = (Vec::new(), Vec::new());
        for ((entity, current), was_settled) in entities.iter().zip(&current).zip(settled) {
            let Some(current) = current else { continue };
            let mut settings = self.wanted(entity, current, needed.get(entity));
            // A restore is sent even if it looks done: the reading may predate a killed run's write.
            if needed.contains_key(entity) {
                settings.retain(|(key, value)| current.get(*key) != value.as_ref());
            }
            if !settings.is_empty() {
                drifted.extend(was_settled.then(|| entity.clone()));
                self.in_force.remove(entity);
                changes.push(ConfigChange { entity: entity.clone(), settings });
            }
        }
        self.send(admin, &changes, &needed)?;

        let is_idle = needed.is_empty();
        for entity in entities {
            match needed.remove(&entity) {
                Some(values) => _ = self.in_force.insert(entity, values),
                None => _ = (self.in_force.remove(&entity), self.before.remove(&entity)),
            }
        }
        self.save_if(is_idle)?;
        Ok(drifted)
    }

    /// While moves run, the file may list entities that are restored already, which does no harm.
    fn save_if(&self, is_idle: bool) -> Result<()> {
        match is_idle {
            true => self.run.save_throttles(self.cluster_id.as_deref(), &self.before),
            false => Ok(()),
        }
    }

    fn save_first_readings(
        &mut self,
        entities: &[Entity],
        current: &[Option<Values>],
    ) -> Result<()> {
        let readings = entities.iter().zip(current).filter(|(e, _)| !self.before.contains_key(e));
        let new = readings.filter_map(|(entity, values)| {
            let mut values = values.clone()?;
            values.retain(|key, _| self.names_dirs || key != LOG_DIR_RATE);
            Some((entity.clone(), values))
        });
        let mut all: ThrottleConfigs = new.collect();
        if !all.is_empty() {
            all.extend(self.before.clone());
            self.run.save_throttles(self.cluster_id.as_deref(), &all)?;
            self.before = all;
        }
        Ok(())
    }

    /// Sends the changes, and waits until they can be read back.
    fn send(
        &self,
        admin: &mut dyn Admin,
        changes: &[ConfigChange],
        needed: &ThrottleConfigs,
    ) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        admin.alter_configs(changes, false)?;
        let entities = changes.iter().map(|change| change.entity.clone()).collect_vec();
        read_back(admin, "a change of throttle settings", |admin| {
            let current = admin.read_configs(&entities, &KEYS)?;
            Ok(entities.iter().zip(&current).all(|(entity, current)| {
                current.as_ref().is_none_or(|current| {
                    let wanted = self.wanted(entity, current, needed.get(entity));
                    wanted.iter().all(|(key, value)| current.get(*key) == value.as_ref())
                })
            }))
        })
    }

    /// What each of the entity's throttle settings should be. `None` is unset.
    fn wanted(
        &self,
        entity: &Entity,
        current: &Values,
        needed: Option<&Values>,
    ) -> Vec<(&'static str, Option<String>)> {
        let ours = |key: &str| needed.and_then(|values| values.get(key));
        let before = |key: &str| self.before.get(entity).and_then(|values| values.get(key));
        match entity {
            Entity::Broker(_) => {
                let owns_dir_rate = self.names_dirs || before(LOG_DIR_RATE).is_some();
                let keys = RATES.into_iter().chain(owns_dir_rate.then_some(LOG_DIR_RATE));
                keys.map(|key| (key, ours(key).or(before(key)).cloned())).collect()
            }
            Entity::Topic(topic) => {
                let is_planned = |number| self.plan.changes(topic, number);
                let list = |key| merged_list(current.get(key), before(key), ours(key), is_planned);
                LISTS.map(|key| (key, list(key))).into()
            }
        }
    }
}

/// A list of `partition:broker` items: the earlier ones, any that others have added since, and ours.
fn merged_list(
    current: Option<&String>,
    before: Option<&String>,
    ours: Option<&String>,
    is_planned: impl Fn(u32) -> bool,
) -> Option<String> {
    fn items(list: Option<&String>) -> impl Iterator<Item = &str> {
        list.into_iter()
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .filter(|item| !item.is_empty())
    }
    let is_ours = |item: &str| {
        let number = item.split_once(':').and_then(|(number, _)| number.parse().ok());
        number.is_some_and(&is_planned)
    };
    let theirs = items(current).filter(|item| !is_ours(item));
    let merged = items(before).chain(theirs).chain(items(ours)).unique().collect_vec();
    if merged.contains(&"*") {
        // It covers every replica, and is valid only on its own.
        Some("*".into())
    } else if merged.len() == items(before).unique().count() {
        before.cloned()
    } else {
        Some(merged.join(","))
    }
}
