//! A cluster in memory that obeys orders as the real-Kafka tests show Kafka to.
//!
//! It is for what real brokers are too slow for, or cannot be made to do on cue: dying after
//! every single order, hours passing, a tool that fails.

use std::{collections::BTreeMap, fs};

use itertools::Itertools;
use jiff::{SignedDuration, ZonedDateTime};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    Choices, Look, RunFolder,
    orders::{Entity, Order},
    throttles::OwnConfigs,
};
use crate::{
    model::{
        cluster::{BrokerId, BrokerState, Cluster, Move, Replicas},
        request::Request,
    },
    rollout::{Overrides, Rollout, Settings, fixtures::ids, steps::without},
};

pub const RATES: [&str; 2] =
    ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
pub const LISTS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];

pub struct Simulation {
    pub cluster: Cluster,
    pub configs: BTreeMap<(Entity, String), String>,
    pub bundle: TempDir,
    pub now: ZonedDateTime,
    /// Whether a move ends during the next wait.
    pub moves_end: bool,
    pub tools_fail: bool,
    pub said: String,
    pub executions: usize,
}

impl Simulation {
    /// A bundle whose batches give each broker one copy.
    pub fn new(cluster: Cluster, request: &Request, after: &[&[u32]], risks: &[String]) -> Self {
        let after = after.iter().map(|list| ids(list)).collect_vec();
        let settings = Settings { batch_size: Some(1), ..Settings::default() };
        let bundle = TempDir::new().unwrap();
        fs::create_dir(bundle.path().join("batches")).unwrap();
        let mut write = |name: &str, content: &[u8]| fs::write(bundle.path().join(name), content);
        Rollout::new(&cluster, request, &after, &settings)
            .unwrap()
            .files(&cluster, risks, &mut write)
            .unwrap();
        Self {
            cluster,
            configs: BTreeMap::new(),
            bundle,
            now: "2030-01-01T22:00:00+00:00[UTC]".parse().unwrap(),
            moves_end: true,
            tools_fail: false,
            said: String::new(),
            executions: 0,
        }
    }

    /// Runs the script to its end and returns its exit status.
    pub fn run(&mut self, choices: &Choices) -> u8 {
        self.run_for(10_000, choices).expect("the run never ended")
    }

    /// `None` if the script was killed first, after `budget` orders.
    pub fn run_for(&mut self, budget: usize, choices: &Choices) -> Option<u8> {
        self.run_with(budget, choices, |_| {})
    }

    /// `meanwhile` acts on the cluster during each wait.
    pub fn run_with(
        &mut self,
        mut budget: usize,
        choices: &Choices,
        mut meanwhile: impl FnMut(&mut Self),
    ) -> Option<u8> {
        let mut choices = Choices { first_step: true, ..choices.clone() };
        loop {
            for order in self.look(&choices) {
                budget = budget.checked_sub(1)?;
                match order {
                    Order::Exit(status) => return Some(status),
                    Order::Say(text) => self.said += &(text + "\n"),
                    Order::Report => {}
                    Order::Wait => {
                        meanwhile(self);
                        self.wait();
                    }
                    _ if self.tools_fail => break,
                    order => self.obey(order),
                }
            }
            choices.first_step = false;
        }
    }

    pub fn lists(&self) -> Vec<Vec<u32>> {
        self.cluster.partitions.iter().map(|p| p.replicas.iter().map(|b| b.0).collect()).collect()
    }

    pub fn kill(&mut self, broker: u32) {
        self.cluster.brokers[broker as usize - 1].state = BrokerState::Fenced;
        for partition in &mut self.cluster.partitions {
            let isr = partition.isr.as_mut().unwrap();
            isr.retain(|id| id.0 != broker);
            if partition.leader == Some(Some(BrokerId(broker))) {
                partition.leader = Some(isr.first().copied());
            }
        }
    }

    pub fn cancel(&mut self, index: usize) {
        let partition = &mut self.cluster.partitions[index];
        if let Some(moving) = partition.moving.take() {
            partition.replicas.retain(|id| !moving.adding.contains(id));
        }
    }

    fn look(&self, choices: &Choices) -> Vec<Order> {
        let own = |entity: Entity| -> OwnConfigs {
            let settings = self.configs.iter().filter(|((of, _), _)| *of == entity);
            settings.map(|((_, key), value)| (key.clone(), Some(value.clone()))).collect()
        };
        let read_configs = &|brokers: &[BrokerId], topics: &[&str]| {
            assert!(brokers.iter().all(|&id| self.is_up(id)), "a dead broker was asked");
            let topics = topics.iter().map(|&name| Entity::Topic(name.into()));
            Ok(brokers.iter().map(|&id| Entity::Broker(id)).chain(topics).map(own).collect())
        };
        let (bundle, overrides, now) = (self.bundle.path(), Overrides::default(), self.now.clone());
        Look { bundle, choices, overrides, read_configs, now }.orders(self.cluster.clone()).unwrap()
    }

    fn is_up(&self, broker: BrokerId) -> bool {
        self.cluster.broker(broker).unwrap().state.is_up()
    }

    fn topic(&self, index: usize) -> Entity {
        Entity::Topic(self.cluster.topic_of(&self.cluster.partitions[index]).name.clone())
    }

    fn obey(&mut self, order: Order) {
        if let Order::Configure(entity, settings) = order {
            for (key, value) in settings {
                match value {
                    Some(value) => self.configs.insert((entity.clone(), key.into()), value),
                    None => self.configs.remove(&(entity.clone(), key.into())),
                };
            }
            return;
        }
        let file: Value = serde_json::from_slice(
            &fs::read(RunFolder::of(self.bundle.path()).partitions()).unwrap(),
        )
        .unwrap();
        let entries = file["partitions"].as_array().unwrap().iter().map(|entry| {
            let number = entry["partition"].as_u64().unwrap() as u32;
            let index =
                self.cluster.partition_index(entry["topic"].as_str().unwrap(), number).unwrap();
            (index, serde_json::from_value(entry["replicas"].clone()).unwrap_or_default())
        });
        let entries: Vec<(usize, Replicas)> = entries.collect();
        assert!(
            order == Order::Cancel
                || entries.iter().flat_map(|entry| &entry.1).all(|&id| self.is_up(id))
        );
        match order {
            Order::Execute { throttle, additional } => {
                assert!(additional || self.cluster.partitions.iter().all(|p| p.moving.is_none()));
                self.executions += 1;
                entries.iter().for_each(|(index, target)| self.begin(*index, target));
                if let Some(rate) = throttle {
                    self.throttle_moves(rate.0);
                }
                entries.iter().for_each(|(index, _)| self.assert_throttled(*index));
            }
            Order::Cancel => entries.iter().for_each(|(index, _)| self.cancel(*index)),
            Order::ClearThrottles => {
                let topics = entries.iter().map(|(index, _)| self.topic(*index)).collect_vec();
                self.configs.retain(|(entity, _), _| match entity {
                    Entity::Broker(id) => !self.cluster.broker(*id).unwrap().state.is_up(),
                    topic => !topics.contains(topic),
                });
            }
            Order::Elect => {
                for (index, _) in entries {
                    let partition = &mut self.cluster.partitions[index];
                    partition.leader = Some(Some(partition.replicas[0]));
                }
            }
            other => panic!("{other:?} is not for Kafka"),
        }
    }

    fn begin(&mut self, index: usize, target: &Replicas) {
        let partition = &mut self.cluster.partitions[index];
        if partition.moving.is_some() {
            return assert_eq!(partition.target(), *target);
        }
        let adding: Replicas = without(target, &partition.replicas).collect();
        let removing: Replicas = without(&partition.replicas, target).sorted().collect();
        partition.replicas = target.iter().chain(&removing).copied().collect();
        let copies = !adding.is_empty();
        partition.moving = Some(Box::new(Move { adding, removing, ..Move::default() }));
        if !copies {
            self.complete(index);
        }
    }

    fn throttle_moves(&mut self, rate: u64) {
        let mut lists = BTreeMap::<_, Vec<String>>::new();
        for (index, partition) in self.cluster.partitions.iter().enumerate() {
            let Some(moving) = &partition.moving else { continue };
            for &broker in &partition.replicas {
                assert!(self.is_up(broker), "--throttle times out on a dead broker");
                self.configs.extend(
                    RATES.map(|key| ((Entity::Broker(broker), key.into()), rate.to_string())),
                );
                let key = LISTS[usize::from(moving.adding.contains(&broker))];
                lists
                    .entry((self.topic(index), key.into()))
                    .or_default()
                    .push(format!("{}:{broker}", partition.number));
            }
        }
        self.configs.extend(lists.into_iter().map(|(key, items)| (key, items.join(","))));
    }

    fn assert_throttled(&self, index: usize) {
        let partition = &self.cluster.partitions[index];
        for &broker in partition.moving.iter().flat_map(|moving| &moving.adding) {
            let list = &self.configs[&(self.topic(index), LISTS[1].into())];
            assert!(list.split(',').contains(format!("{}:{broker}", partition.number).as_str()));
            assert_eq!(self.configs[&(Entity::Broker(broker), RATES[1].into())], "50000000");
        }
    }

    fn wait(&mut self) {
        self.now = self.now.checked_add(SignedDuration::from_secs(10)).unwrap();
        let ending = (0..self.cluster.partitions.len())
            .find(|&i| self.cluster.partitions[i].moving.is_some());
        if let Some(index) = ending.filter(|_| self.moves_end) {
            self.complete(index);
        }
    }

    fn complete(&mut self, index: usize) {
        let partition = &mut self.cluster.partitions[index];
        partition.replicas = partition.target();
        partition.moving = None;
        partition.isr = Some(partition.replicas.iter().copied().sorted().collect());
        if !partition.leader.flatten().is_some_and(|leader| partition.replicas.contains(&leader)) {
            partition.leader = Some(Some(partition.replicas[0]));
        }
    }
}
