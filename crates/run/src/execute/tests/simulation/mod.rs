//! A cluster in memory that behaves as the real-Kafka tests show Kafka to, with a clock of its own.
//!
//! It is for what real brokers are too slow for, or cannot be made to do on cue. It panics as soon
//! as a run breaks a rule that must hold at every moment.

mod admin;
mod dirs;
mod network;

use std::{cell::Cell, collections::BTreeMap, rc::Rc, time::Duration};

use anyhow::{Result, ensure};
use itertools::Itertools;

use self::dirs::Dirs;
use crate::{
    execute::admin::Interrupted,
    formats::{
        reassignment::TopicPartition,
        run_records::{Holder, RunRecord, RunRecords},
        throttle_settings::{Entity, ThrottleConfigs, Values},
    },
    model::cluster::{BrokerId, BrokerState, Cluster, Move, Replicas, without},
};

const DELETE_DELAY: Duration = Duration::from_secs(60);

pub struct Kafka {
    pub cluster: Cluster,
    pub dirs: Dirs,
    pub configs: ThrottleConfigs,
    pub default_rates: Values,
    pub records: RunRecords,
    /// The process that is calling.
    pub process: Process,
    /// What producers write, by partition. A reading shows only the growth of the logs.
    pub writes: BTreeMap<usize, u64>,
    /// What each broker's network leaves for copying, in each direction.
    pub network_limit: f64,
    pub now: Duration,
    /// A copy of `now` that can be read while a run borrows the cluster.
    pub clock: Rc<Cell<Duration>>,
    deleted_topics: Vec<String>,
    /// By partition.
    copies: BTreeMap<usize, Transfer>,
    /// Dropped replicas that are still on disk: broker, size and until when.
    undeleted: Vec<(BrokerId, u64, Duration)>,
    pub faults: Faults,
    /// Acts on the cluster whenever the run sleeps.
    pub meanwhile: Option<Box<Meddler>>,
    /// Acts on the cluster once, after this many more calls.
    pub at_call: Option<(usize, Box<Meddler>)>,
    pub reading_time: Duration,
    /// What each read takes, and each write twice. The time passes at the next sleep.
    pub latency: Duration,
    time_owed: Duration,
    pub seen: Seen,
    /// What a broker that is behind would answer.
    earlier_reading: Option<Cluster>,
}

type Meddler = dyn FnMut(&mut Kafka);

#[derive(Default)]
pub struct Process {
    holder: Option<Holder>,
    pub heartbeat: Option<RunRecord>,
}

struct Transfer {
    /// The plan that was stored on the cluster when it began.
    plan: Option<String>,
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
    /// As in Kafka before 3.3.
    pub hides_capacity: bool,
    /// These brokers fail DescribeLogDirs.
    pub hides_disks: Vec<BrokerId>,
    /// As in Kafka before 4.3.
    pub breaks_retention_on_cancel: bool,
    /// As with ZooKeeper.
    pub refuses_dead_brokers: bool,
    /// Something else deletes throttles, so a copy without one is not the run's fault.
    pub loses_throttles: bool,
}

#[derive(Default)]
pub struct Seen {
    /// Those that change anything but a run's records.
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
        let rates = cluster.partitions.iter_mut().map(|p| p.write_bytes_per_sec.take());
        Self {
            writes: (0..).zip(rates).filter_map(|(index, rate)| Some((index, rate?))).collect(),
            network_limit: f64::INFINITY,
            default_rates: Values::new(),
            records: RunRecords::default(),
            process: Process::default(),
            at_call: None,
            deleted_topics: Vec::new(),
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

    /// Only the last can go, since the others' positions must stay.
    pub fn delete_last_topic(&mut self) {
        let name = self.cluster.topics.pop().unwrap().name;
        let topics = self.cluster.topics.len();
        self.cluster.partitions.retain(|partition| (partition.topic as usize) < topics);
        self.copies.retain(|&index, _| index < self.cluster.partitions.len());
        self.deleted_topics.push(name.clone());
        self.configs.remove(&Entity::Topic(name));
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
        if let Some((calls, mut meddle)) = self.at_call.take() {
            match calls.checked_sub(1) {
                Some(left) => self.at_call = Some((left, meddle)),
                None => meddle(self),
            }
        }
        self.time_owed += self.latency;
        if let Some(left) = &mut self.faults.calls_left {
            *left = left.checked_sub(1).ok_or(Interrupted)?;
        }
        ensure!(self.now >= self.faults.unreachable_until && !self.is_unlucky(), "timed out");
        Ok(())
    }

    /// Only the one holder of the lock may change anything.
    fn note_write(&mut self) {
        let first = self
            .records
            .holders()
            .into_iter()
            .min_by_key(|&(holder, _)| self.records.0[&RunRecord::Lock(holder.clone())]);
        assert!(first.is_some(), "a write without the lock");
        assert_eq!(first.map(|(holder, _)| holder), self.process.holder.as_ref());
        self.seen.writes += 1;
    }

    fn is_unlucky(&mut self) -> bool {
        self.faults.random.u8(..) < self.faults.flakiness
    }

    fn start_move(&mut self, index: usize, target: &[BrokerId], plan: &Option<String>) {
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
        let is_alone = self.copies.values().all(|copy| copy.plan == *plan);
        assert!(is_alone || adding.is_empty(), "two plans copy at once");
        self.copies.insert(index, Transfer { plan: plan.clone(), began: self.now, bytes: 0.0 });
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
}
