//! A cluster in memory that behaves as the real-Kafka tests show Kafka to, with a clock of its own.
//!
//! It is for what real brokers are too slow for, or cannot be made to do on cue. It panics as soon
//! as a run breaks a rule that must hold at every moment.

use std::{cell::Cell, collections::BTreeMap, rc::Rc, time::Duration};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::simulated_dirs::Dirs;
use crate::{
    execute::{
        admin::{Admin, ConfigChange, Interrupted, PartitionState, Refused, ReplicaLogs},
        events::DirChange,
        throttles::{LISTS, RATES},
    },
    formats::{
        reassignment::TopicPartition,
        run_folder::{Entity, ThrottleConfigs},
    },
    model::cluster::{BrokerId, BrokerState, Cluster, LogDir, Move, Replicas},
    rollout::steps::without,
};

/// How long a new replica takes to start fetching.
const START_DELAY: Duration = Duration::from_millis(500);
const DELETE_DELAY: Duration = Duration::from_secs(60);

pub struct Kafka {
    pub cluster: Cluster,
    pub dirs: Dirs,
    pub configs: ThrottleConfigs,
    pub now: Duration,
    /// A copy of `now` that can be read while a run borrows the cluster.
    pub clock: Rc<Cell<Duration>>,
    /// By partition.
    copies: BTreeMap<usize, Transfer>,
    /// Dropped replicas that are still on disk: broker, size and until when.
    undeleted: Vec<(BrokerId, u64, Duration)>,
    pub faults: Faults,
    /// Acts on the cluster whenever the run sleeps.
    pub meanwhile: Option<Box<Meddler>>,
    pub reading_time: Duration,
    /// What each read takes, and each write twice. The time passes at the next sleep.
    pub latency: Duration,
    time_owed: Duration,
    pub seen: Seen,
    /// What a broker that is behind would answer.
    earlier_reading: Option<Cluster>,
}

type Meddler = dyn FnMut(&mut Kafka);

struct Transfer {
    began: Duration,
    bytes: f64,
}

#[derive(Default)]
pub struct Faults {
    /// The run dies at this many more calls, counting a write once before and once after its effect.
    pub calls_left: Option<usize>,
    /// The chance, out of 256, that a call times out or a reading is behind.
    pub flakiness: u8,
    pub random: fastrand::Rng,
    pub unreachable_until: Duration,
    /// As after Ctrl-C: only sleeping fails.
    pub is_interrupted: bool,
    /// As if each broker restarted between being told a directory and getting the replica.
    pub forgets_dirs: bool,
    pub copies_stall: bool,
    pub refuses_moves: bool,
    pub denies_configs: bool,
    /// Something else deletes throttles, so a copy without one is not the run's fault.
    pub loses_throttles: bool,
}

#[derive(Default)]
pub struct Seen {
    pub writes: usize,
    pub moves_started: usize,
    pub readings: usize,
    pub most_moving: usize,
    pub largest_request: usize,
    /// Each list that a partition has come to rest on.
    pub lists: Vec<(usize, Replicas)>,
    /// By broker, where its capacity is known: the most on its disk when it was given a copy.
    pub peak_bytes: BTreeMap<BrokerId, u64>,
}

impl Kafka {
    pub fn new(mut cluster: Cluster) -> Self {
        Self {
            dirs: Dirs::take_from(&mut cluster),
            cluster,
            configs: ThrottleConfigs::new(),
            now: Duration::ZERO,
            clock: Rc::default(),
            copies: BTreeMap::new(),
            undeleted: Vec::new(),
            faults: Faults::default(),
            meanwhile: None,
            reading_time: Duration::from_millis(200),
            latency: Duration::ZERO,
            time_owed: Duration::ZERO,
            seen: Seen::default(),
            earlier_reading: None,
        }
    }

    pub fn lists(&self) -> Vec<Vec<u32>> {
        self.cluster.partitions.iter().map(|p| p.replicas.iter().map(|b| b.0).collect()).collect()
    }

    pub fn moving(&self) -> Vec<usize> {
        self.copies.keys().copied().collect()
    }

    pub fn stop_broker(&mut self, broker: u32) {
        self.cluster.brokers[broker as usize - 1].state = BrokerState::Fenced;
        for partition in &mut self.cluster.partitions {
            let isr = partition.isr.as_mut().unwrap();
            if isr.len() > 1 {
                isr.retain(|id| id.0 != broker);
            }
            if partition.leader == Some(Some(BrokerId(broker))) {
                partition.leader = Some(isr.iter().copied().find(|id| id.0 != broker));
            }
        }
    }

    /// Its replicas are in sync at once.
    pub fn start_broker(&mut self, broker: u32) {
        self.cluster.brokers[broker as usize - 1].state = BrokerState::Live;
        let id = BrokerId(broker);
        for partition in self.cluster.partitions.iter_mut().filter(|p| p.replicas.contains(&id)) {
            if !partition.moving.as_ref().is_some_and(|moving| moving.adding.contains(&id)) {
                let isr = partition.isr.take().unwrap().into_iter().chain([id]);
                partition.isr = Some(isr.sorted().dedup().collect());
                partition.leader = Some(partition.leader.flatten().or(Some(id)));
            }
        }
    }

    pub fn cancel(&mut self, index: usize) {
        let partition = &mut self.cluster.partitions[index];
        let Some(moving) = partition.moving.take() else { return };
        partition.replicas.retain(|id| !moving.adding.contains(id));
        let isr = partition.isr.as_mut().unwrap();
        isr.retain(|id| !moving.adding.contains(id));
        assert!(!isr.is_empty(), "a cancel left partition {index} without an in-sync replica");
        self.copies.remove(&index);
        self.dirs.follow_lists(&self.cluster, index, self.now);
    }

    fn is_up(&self, broker: BrokerId) -> bool {
        self.cluster.broker(broker).unwrap().state.is_up()
    }

    fn index(&self, name: &TopicPartition) -> Option<usize> {
        self.cluster.partition_index(&name.topic, name.number)
    }

    fn call(&mut self) -> Result<()> {
        self.time_owed += self.latency;
        if let Some(left) = &mut self.faults.calls_left {
            *left = left.checked_sub(1).ok_or(Interrupted)?;
        }
        ensure!(self.now >= self.faults.unreachable_until && !self.is_unlucky(), "timed out");
        Ok(())
    }

    fn is_unlucky(&mut self) -> bool {
        self.faults.random.u8(..) < self.faults.flakiness
    }

    fn start_move(&mut self, index: usize, target: &[BrokerId]) {
        let partition = &mut self.cluster.partitions[index];
        if partition.target() == target {
            return;
        }
        assert!(partition.moving.is_none(), "a new target replaced the move of partition {index}");
        let adding: Replicas = without(target, &partition.replicas).collect();
        let removing: Replicas = without(&partition.replicas, target).collect();
        partition.replicas = target.iter().chain(&removing).copied().collect();
        partition.moving =
            Some(Box::new(Move { adding: adding.clone(), removing, ..Move::default() }));
        self.copies.insert(index, Transfer { began: self.now, bytes: 0.0 });
        self.dirs.remembered.retain(|_, _| !self.faults.forgets_dirs);
        self.dirs.follow_lists(&self.cluster, index, self.now);
        self.seen.moves_started += 1;
        self.seen.most_moving = self.seen.most_moving.max(self.copies.len());
        for broker in
            adding.iter().filter(|&&id| self.cluster.broker(id).unwrap().capacity_bytes.is_some())
        {
            let held = self.cluster.partitions.iter().filter(|p| p.replicas.contains(broker));
            let bytes = held.filter_map(|p| p.size_bytes).sum::<u64>() + self.undeleted_on(*broker);
            let peak = self.seen.peak_bytes.entry(*broker).or_default();
            *peak = bytes.max(*peak);
        }
        if adding.is_empty() {
            self.end_move(index);
        }
    }

    fn undeleted_on(&self, broker: BrokerId) -> u64 {
        self.undeleted.iter().filter(|log| log.0 == broker).map(|log| log.1).sum()
    }

    fn end_move(&mut self, index: usize) {
        let partition = &mut self.cluster.partitions[index];
        let target = Replicas::from_slice(&partition.target());
        let moving = partition.moving.take().unwrap();
        let isr = partition.isr.take().unwrap().into_iter().chain(moving.adding);
        let isr: Replicas = isr.filter(|id| target.contains(id)).sorted().dedup().collect();
        if !partition.leader.flatten().is_some_and(|leader| target.contains(&leader)) {
            partition.leader = Some(target.iter().copied().find(|id| isr.contains(id)));
        }
        (partition.replicas, partition.isr) = (target.clone(), Some(isr));
        let size = partition.size_bytes.unwrap_or(0);
        self.undeleted
            .extend(moving.removing.iter().map(|&id| (id, size, self.now + DELETE_DELAY)));
        self.copies.remove(&index);
        self.dirs.follow_lists(&self.cluster, index, self.now);
        self.seen.lists.push((index, target));
    }

    /// The rate to which a broker's side of a copy is throttled. Side 0 sends and side 1 receives.
    fn throttle(&self, index: usize, broker: BrokerId, side: usize) -> Option<f64> {
        let partition = &self.cluster.partitions[index];
        let topic = Entity::Topic(self.cluster.topic_of(partition).name.clone());
        let item = format!("{}:{broker}", partition.number);
        self.configs.get(&topic)?.get(LISTS[side])?.split(',').find(|&i| i == item || i == "*")?;
        self.configs.get(&Entity::Broker(broker))?.get(RATES[side])?.parse().ok()
    }

    /// Each side shares its throttle equally, and passes on what a copy cannot use.
    fn pass(&mut self, time: Duration) {
        let (mut flows, mut unused) = (Vec::new(), vec![0.0; 2 * self.cluster.brokers.len()]);
        for (&index, copy) in &self.copies {
            let partition = &self.cluster.partitions[index];
            let adding = &partition.moving.as_ref().unwrap().adding;
            let Some(leader) = partition.leader.flatten() else { continue };
            if adding.iter().all(|&id| self.is_up(id))
                && self.now + time >= copy.began + START_DELAY
            {
                let links = [(leader, 0), (adding[0], 1)].map(|(broker, side)| {
                    let throttle = self.throttle(index, broker, side);
                    assert!(
                        throttle.is_some() || self.faults.loses_throttles,
                        "{index} is unthrottled"
                    );
                    let link = 2 * self.cluster.broker_index(broker).unwrap() + side;
                    unused[link] = throttle.unwrap_or(1e8);
                    link
                });
                flows.push((index, links, 0.0));
            }
        }
        for _ in 0..3 {
            let is_open =
                |links: &[usize; 2], unused: &[f64]| links.iter().all(|&l| unused[l] > 1.0);
            let (before, mut sharing) = (unused.clone(), vec![0.0; unused.len()]);
            let open = flows.iter_mut().filter(|flow| is_open(&flow.1, &before)).collect_vec();
            open.iter().flat_map(|flow| flow.1).for_each(|link| sharing[link] += 1.0);
            for (_, links, rate) in open {
                let more = links
                    .map(|link| before[link] / sharing[link])
                    .into_iter()
                    .fold(f64::MAX, f64::min);
                *rate += more;
                links.iter().for_each(|&link| unused[link] -= more);
            }
        }
        self.now += time;
        self.clock.set(self.now);
        self.undeleted.retain(|log| log.2 > self.now);
        if self.faults.copies_stall {
            return;
        }
        self.dirs.pass(&self.cluster, &self.configs, time, self.now);
        for (index, _, rate) in flows {
            let copy = self.copies.get_mut(&index).unwrap();
            copy.bytes += rate * time.min(self.now - copy.began - START_DELAY).as_secs_f64();
            if copy.bytes >= self.cluster.partitions[index].size_bytes.unwrap_or(0) as f64 {
                self.end_move(index);
            }
        }
    }
}

impl Admin for Kafka {
    fn read_cluster(&mut self) -> Result<Cluster> {
        self.call()?;
        self.seen.readings += 1;
        let steps = self.reading_time.as_secs().max(1) as u32;
        (0..steps).for_each(|_| self.pass(self.reading_time / steps));
        let mut cluster = self.cluster.clone();
        for (&index, copy) in &self.copies {
            let moving = cluster.partitions[index].moving.as_mut().unwrap();
            moving.copied_bytes = moving.adding.iter().map(|&id| (id, copy.bytes as u64)).collect();
        }
        self.dirs.show(&mut cluster);
        for broker in cluster.brokers.iter_mut().filter(|_| self.dirs.current.is_empty()) {
            broker.log_dirs = Some(vec![LogDir {
                other_bytes: self.undeleted_on(broker.id),
                ..LogDir::default()
            }]);
        }
        if self.faults.flakiness > 0 {
            // The controller's list of moves is never behind, so neither is a reading that has any.
            let earlier = self.earlier_reading.replace(cluster.clone());
            if let Some(earlier) = earlier.filter(|_| {
                self.copies.is_empty() && self.dirs.current.is_empty() && self.is_unlucky()
            }) {
                return Ok(earlier);
            }
        }
        Ok(cluster)
    }

    fn list_moves(&mut self) -> Result<BTreeMap<TopicPartition, Replicas>> {
        self.call()?;
        let target = |&index| {
            (
                TopicPartition::of(&self.cluster, index),
                self.cluster.partitions[index].target()[..].into(),
            )
        };
        Ok(self.copies.keys().map(target).collect())
    }

    fn describe(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<(Vec<BrokerId>, Vec<Option<PartitionState>>)> {
        self.call()?;
        let running = self.cluster.brokers.iter().filter(|b| b.state.is_up()).map(|b| b.id);
        let state = |name| {
            let partition = &self.cluster.partitions[self.index(name)?];
            let (replicas, isr) = (partition.replicas.clone(), partition.isr.clone()?);
            Some(PartitionState { leader: partition.leader.flatten(), replicas, isr })
        };
        Ok((running.collect(), partitions.iter().map(state).collect()))
    }

    fn replica_sizes(&mut self, replicas: &[(BrokerId, TopicPartition)]) -> Vec<Option<u64>> {
        let size = |name| Some(self.copies.get(&self.index(name)?)?.bytes as u64);
        replicas.iter().map(|(_, name)| size(name)).collect()
    }

    fn replica_logs(
        &mut self,
        replicas: &[(BrokerId, TopicPartition)],
    ) -> Result<Vec<ReplicaLogs>> {
        let read = |(id, name): &(BrokerId, TopicPartition)| {
            self.call()?;
            ensure!(self.is_up(*id), "broker {id} is not running");
            Ok(self.dirs.logs(&self.cluster, (self.index(name).unwrap(), *id)))
        };
        replicas.iter().map(read).collect()
    }

    fn alter_log_dirs(&mut self, changes: &[DirChange]) -> Result<()> {
        for DirChange { name, broker, log_dir } in changes {
            self.call()?;
            self.seen.writes += 1;
            self.dirs.alter(&self.cluster, (self.index(name).unwrap(), *broker), log_dir);
            self.call()?;
        }
        Ok(())
    }

    fn read_configs(
        &mut self,
        entities: &[Entity],
        keys: &[&str],
    ) -> Result<Vec<Option<BTreeMap<String, String>>>> {
        self.call()?;
        let read = |entity: &Entity| {
            ensure!(entity.broker().is_none_or(|id| self.is_up(id)), "{entity} is not running");
            let mut values = self.configs.get(entity).cloned().unwrap_or_default();
            values.retain(|key, _| keys.contains(&key.as_str()));
            Ok(Some(values))
        };
        entities.iter().map(read).collect()
    }

    fn alter_configs(&mut self, changes: &[ConfigChange], validate_only: bool) -> Result<()> {
        ensure!(
            !self.faults.denies_configs,
            Refused("this user lacks the AlterConfigs right".into())
        );
        if validate_only {
            return self.call();
        }
        // Brokers are changed one by one, so a run can die between two of them.
        for some in changes.chunk_by(|a, b| a.entity.broker() == b.entity.broker()) {
            self.call()?;
            self.seen.writes += 1;
            for ConfigChange { entity, settings } in some {
                let values = self.configs.entry(entity.clone()).or_default();
                for (key, value) in settings {
                    assert!(
                        value
                            .as_ref()
                            .is_none_or(|v| v.len() <= 32_767 && (v == "*" || !v.contains('*')))
                    );
                    match value {
                        Some(value) => values.insert(key.to_string(), value.clone()),
                        None => values.remove(*key),
                    };
                }
                if values.is_empty() {
                    self.configs.remove(entity);
                }
            }
        }
        self.call()
    }

    fn reassign(&mut self, targets: &[(TopicPartition, Option<&[BrokerId]>)]) -> Result<()> {
        self.call()?;
        self.seen.largest_request = self.seen.largest_request.max(targets.len());
        for (name, target) in targets {
            if self.faults.refuses_moves {
                bail!(Refused("the broker answered InvalidReplicaAssignment".into()));
            }
            self.seen.writes += 1;
            let index = self.index(name).unwrap();
            match target {
                Some(target) => self.start_move(index, target),
                None => self.cancel(index),
            }
        }
        self.call()
    }

    fn elect_preferred(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        self.call()?;
        self.seen.writes += 1;
        self.seen.largest_request = self.seen.largest_request.max(partitions.len());
        for name in partitions {
            let index = self.index(name).unwrap();
            let partition = &mut self.cluster.partitions[index];
            ensure!(
                !partition.is_lagging(partition.replicas[0]),
                "the preferred leader is not available"
            );
            partition.leader = Some(Some(partition.replicas[0]));
        }
        self.call()
    }

    fn now(&self) -> Duration {
        self.now
    }

    fn sleep(&mut self, time: Duration) -> Result<()> {
        assert!(self.now < Duration::from_secs(1_000_000), "the run never ends");
        ensure!(self.faults.calls_left != Some(0) && !self.faults.is_interrupted, Interrupted);
        let owed = std::mem::take(&mut self.time_owed);
        self.pass(time + owed);
        if let Some(mut meanwhile) = self.meanwhile.take() {
            meanwhile(self);
            self.meanwhile = Some(meanwhile);
        }
        Ok(())
    }
}
