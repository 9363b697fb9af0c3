//! Brings the throttle settings to what a batch needs, and back to what they were.
//!
//! Each order is the difference between what is set and what should be, so repeating one does no
//! harm. An entity's earlier settings reach the disk before anything is ordered that touches it.
//!
//! `kafka-configs` starts a JVM for each broker and topic, while `kafka-reassign-partitions` sets or
//! clears all in one. That one is used where it works and saves calls; it cannot set throttles for
//! a dead broker's partitions, and it clears other people's rates too, which are then put back.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    folder::{self, RunFolder},
    orders::{Entity, Order},
};
use crate::{
    model::{
        cluster::{BrokerId, Cluster},
        units::BytesPerSec,
    },
    rollout::{saved::read_json, steps::Step},
};

const LEADER_RATE: &str = "leader.replication.throttled.rate";
const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
const LEADER_LIST: &str = "leader.replication.throttled.replicas";
const FOLLOWER_LIST: &str = "follower.replication.throttled.replicas";
/// Never set here, but `--verify` deletes it.
const LOG_DIR_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
const KEYS: [&str; 5] = [LEADER_RATE, FOLLOWER_RATE, LOG_DIR_RATE, LEADER_LIST, FOLLOWER_LIST];

/// The settings made on one entity itself. A value that Kafka hides is `None`.
pub type OwnConfigs = BTreeMap<String, Option<String>>;
/// Reads the brokers' own settings and then the topics', in the order asked.
pub type ReadConfigs<'a> = &'a dyn Fn(&[BrokerId], &[&str]) -> Result<Vec<OwnConfigs>>;

type Values = BTreeMap<String, String>;
pub type Configs = BTreeMap<Entity, Values>;

#[derive(Default, PartialEq, Clone, Serialize, Deserialize)]
struct Saved {
    version: u32,
    cluster_id: Option<String>,
    before: Vec<(Entity, Values)>,
    /// Brokers whose settings may differ from `before`.
    touched: BTreeSet<BrokerId>,
}

pub struct Throttles<'a> {
    cluster: &'a Cluster,
    read: ReadConfigs<'a>,
    path: PathBuf,
    before: Configs,
    touched: BTreeSet<BrokerId>,
    on_disk: Saved,
}

/// Orders, and for [`Order::ClearThrottles`] one partition of each topic to clear.
#[derive(Default)]
pub struct Adjustment {
    pub orders: Vec<Order>,
    pub partitions: Vec<usize>,
}

/// The settings that `--execute --throttle` would make for these steps, on brokers that are up.
pub fn needed(cluster: &Cluster, steps: &[&Step], rate: BytesPerSec) -> Configs {
    let mut configs = Configs::new();
    for step in steps.iter().filter(|step| step.copies()) {
        let partition = &cluster.partitions[step.partition];
        let topic =
            configs.entry(Entity::Topic(cluster.topic_of(partition).name.clone())).or_default();
        for (key, brokers) in
            [(LEADER_LIST, step.from.to_vec()), (FOLLOWER_LIST, step.added().collect())]
        {
            let list = topic.entry(key.into()).or_default();
            for broker in brokers {
                let comma = if list.is_empty() { "" } else { "," };
                list.push_str(&format!("{comma}{}:{broker}", partition.number));
            }
        }
        for broker in step.from.iter().copied().chain(step.added()).filter(|&id| is_up(cluster, id))
        {
            let rates =
                || [LEADER_RATE, FOLLOWER_RATE].map(|key| (key.into(), rate.0.to_string())).into();
            configs.entry(Entity::Broker(broker)).or_insert_with(rates);
        }
    }
    configs
}

fn is_up(cluster: &Cluster, broker: BrokerId) -> bool {
    cluster.broker(broker).is_some_and(|broker| broker.state.is_up())
}

impl<'a> Throttles<'a> {
    pub fn open(run: &RunFolder, cluster: &'a Cluster, read: ReadConfigs<'a>) -> Result<Self> {
        let path = run.saved_throttles();
        let saved: Saved = if path.exists() { read_json(&path)? } else { Saved::default() };
        if path.exists() {
            ensure!(saved.version == 1, "{} is from another version of rackplan", path.display());
            ensure!(
                saved.cluster_id == cluster.id,
                "this bundle has an unfinished run on cluster {}, which is not this one",
                saved.cluster_id.as_deref().unwrap_or("without an id")
            );
        }
        let (before, touched) = (saved.before.iter().cloned().collect(), saved.touched.clone());
        Ok(Self { cluster, read, path, before, touched, on_disk: saved })
    }

    /// Orders that make those of `needed`'s settings which are not in force. None if all are.
    pub fn missing(&mut self, needed: &Configs) -> Result<Vec<Order>> {
        let now = self.look(needed.keys().cloned().collect(), needed)?;
        let orders = needed.iter().filter_map(|(entity, values)| {
            let in_force =
                |key: &str| now[entity].get(key).is_some_and(|set| includes(set, &values[key]));
            let unset = KEYS.into_iter().filter(|&key| values.contains_key(key) && !in_force(key));
            let settings = unset.map(|key| (key, Some(values[key].clone()))).collect_vec();
            (!settings.is_empty()).then(|| Order::Configure(entity.clone(), settings))
        });
        Ok(orders.collect())
    }

    /// Puts back everything that `needed` does not cover. Unless `--execute` is to do it, also
    /// makes `needed`'s settings.
    pub fn adjust(&mut self, needed: &Configs, left_to_execute: bool) -> Result<Adjustment> {
        if needed.is_empty() && self.before.is_empty() {
            return Ok(Adjustment::default());
        }
        let brokers = self.cluster.brokers.iter().map(|broker| Entity::Broker(broker.id));
        let entities = brokers.chain(self.before.keys().chain(needed.keys()).cloned());
        let now =
            self.look(entities.filter(|entity| self.is_reachable(entity)).collect(), needed)?;
        let one_by_one = self.differences(&now, needed, left_to_execute);

        let topics = one_by_one.iter().filter_map(|order| match order {
            Order::Configure(Entity::Topic(name), _) => {
                Some((name, self.partition_on_live_brokers(name)?))
            }
            _ => None,
        });
        let topics: BTreeMap<_, _> = topics.collect();
        let mut cleared = now.clone();
        for (entity, values) in &mut cleared {
            if !matches!(entity, Entity::Topic(name) if !topics.contains_key(name)) {
                values.clear();
            }
        }
        let after_clearing = self.differences(&cleared, needed, left_to_execute);
        // `--verify` clears nothing while any partition moves.
        let idle = self.cluster.partitions.iter().all(|partition| partition.moving.is_none());
        if !idle || after_clearing.len() + 1 >= one_by_one.len() {
            return Ok(Adjustment { orders: one_by_one, partitions: Vec::new() });
        }
        let with_rates = self.before.iter().filter(|(_, values)| !values.is_empty());
        self.touched.extend(brokers_among(with_rates.map(|(entity, _)| entity)));
        self.save()?;
        let orders = [Order::ClearThrottles].into_iter().chain(after_clearing).collect();
        Ok(Adjustment { orders, partitions: topics.into_values().collect() })
    }

    /// Call once [`Throttles::adjust`] has nothing left to put back. Returns the brokers that went
    /// down with a throttle set; theirs are the only settings still remembered.
    pub fn close(&mut self) -> Result<Vec<BrokerId>> {
        self.touched.retain(|&broker| !is_up(self.cluster, broker));
        self.before
            .retain(|entity, _| matches!(entity, Entity::Broker(id) if self.touched.contains(id)));
        if self.touched.is_empty() {
            folder::remove(&self.path)?
        } else {
            self.save()?
        }
        Ok(self.touched.iter().copied().collect())
    }

    /// Reads the entities' throttle settings, and saves those seen for the first time.
    fn look(&mut self, entities: BTreeSet<Entity>, needed: &Configs) -> Result<Configs> {
        let brokers = brokers_among(&entities).collect_vec();
        let topics = entities.iter().filter_map(|entity| match entity {
            Entity::Topic(name) => Some(name.as_str()),
            Entity::Broker(_) => None,
        });
        let read = (self.read)(&brokers, &topics.collect_vec())?;
        let mut now = Configs::new();
        for (entity, own) in entities.into_iter().zip_eq(read) {
            let mut values = Values::new();
            for (key, value) in own.into_iter().filter(|(key, _)| KEYS.contains(&key.as_str())) {
                let value = value.with_context(|| {
                    format!("this cluster hides the value of {key}, so it can be neither checked nor put back. Run the batches by hand")
                })?;
                values.insert(key, value.split_whitespace().collect());
            }
            let before = self.before.entry(entity.clone()).or_insert_with(|| values.clone());
            if let Entity::Broker(id) = entity
                && *before == values
            {
                self.touched.remove(&id);
            }
            now.insert(entity, values);
        }
        self.touched.extend(brokers_among(needed.keys()));
        self.save()?;
        Ok(now)
    }

    fn differences(&self, now: &Configs, needed: &Configs, left_to_execute: bool) -> Vec<Order> {
        let orders = now.iter().filter_map(|(entity, values)| {
            let settings = KEYS.into_iter().filter_map(|key| {
                let ours = needed.get(entity).and_then(|values| values.get(key));
                let wanted = ours.or(self.before[entity].get(key));
                let settled = values.get(key) == wanted || ours.is_some() && left_to_execute;
                (!settled).then(|| (key, wanted.cloned()))
            });
            let settings = settings.collect_vec();
            (!settings.is_empty()).then(|| Order::Configure(entity.clone(), settings))
        });
        orders.collect()
    }

    fn is_reachable(&self, entity: &Entity) -> bool {
        match entity {
            Entity::Broker(id) => is_up(self.cluster, *id),
            Entity::Topic(name) => self.cluster.partition_index(name, 0).is_some(),
        }
    }

    /// `--verify` times out on a list that names a dead broker.
    fn partition_on_live_brokers(&self, topic: &str) -> Option<usize> {
        let mut partitions = (0..).map_while(|number| self.cluster.partition_index(topic, number));
        partitions.find(|&index| {
            self.cluster.partitions[index].replicas.iter().all(|&id| is_up(self.cluster, id))
        })
    }

    fn save(&mut self) -> Result<()> {
        let saved = Saved {
            version: 1,
            cluster_id: self.cluster.id.clone(),
            before: self.before.clone().into_iter().collect(),
            touched: self.touched.clone(),
        };
        if saved != self.on_disk {
            folder::write_whole(&self.path, &serde_json::to_vec_pretty(&saved)?)?;
            self.on_disk = saved;
        }
        Ok(())
    }
}

fn brokers_among<'e>(
    entities: impl IntoIterator<Item = &'e Entity>,
) -> impl Iterator<Item = BrokerId> {
    entities.into_iter().filter_map(|entity| match entity {
        Entity::Broker(id) => Some(*id),
        Entity::Topic(_) => None,
    })
}

/// Whether a setting covers every item of `needed`. A rate is a list of one.
fn includes(set: &str, needed: &str) -> bool {
    let set: BTreeSet<_> = set.split(',').collect();
    set.contains("*") || needed.split(',').all(|item| set.contains(item))
}
