//! Decides which steps start next, with no barrier between batches. It touches nothing.
//!
//! **Goal.** Keep the broker with the most left to copy busy all the time.
//!
//! **Rules.** Each partition takes the steps of its batches in their order, which keeps its racks
//! and in-sync replicas. A broker sends, and receives, at most `--batch-size` copies at once. A broker
//! or volume that cannot hold everything that it is yet to receive takes its copies in batch order,
//! each only once there is room. Since the batches were checked, the earliest unfinished one can
//! then always go on.
//!
//! **Method.** Receivers with a free slot are served busiest first. Each picks the sender with the
//! most bytes left for each copy that it would then be sending, and takes its largest partition.
//!
//! **Example.** A new broker in rack a has three slots. A leader in rack b has 60 GB left to send
//! and one in rack c has 25. The slots go to b (60 / 1), b (60 / 2) and c (25 / 1, against 60 / 3).
//!
//! **Weak spots.** Kafka shares a throttle equally among a broker's copies and none can be paused,
//! so a plan of a few large partitions can leave the busiest broker waiting on a shared neighbour.

mod tasks;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use self::tasks::{SLOT, Task};
use crate::{
    model::cluster::Cluster,
    rollout::{
        batches::{MAX_LIST_BYTES, list_bytes},
        load::{receiving, sending},
        status::progress::{Progress, Stage},
        steps::{Step, Urgency},
    },
};

/// How far past copies that cannot start a queue is searched, as long as something is moving.
const LOOKAHEAD: usize = 32;
/// Other people's items share a topic's throttle lists with ours.
const LIST_BYTES: usize = MAX_LIST_BYTES * 3 / 4;

/// What the operator and the disks allow.
pub struct Limits<'a> {
    pub max_moving: usize,
    /// Steps of later batches are left for another run.
    pub batches: usize,
    /// By broker and then volume. Space that a move frees counts only once the cluster has been read again.
    pub disk_room: &'a [u64],
}

/// The time within which a copy must end if it is to start.
#[derive(Clone, Copy)]
pub struct Window {
    pub seconds: u64,
    pub throttle: u64,
}

/// One broker in one direction.
#[derive(Clone, Default)]
struct Link {
    bytes_left: u64,
    /// Since the scheduler was made.
    bytes_copied: u64,
    /// Of the copies under way.
    slots_used: u32,
    bytes_moving: u64,
    writes_moving: u64,
    dead_replicas_waiting: u32,
}

/// A task's place among those with the same sender and receiver: urgency, order and number.
type Key = (Urgency, u64, u32);

pub struct Scheduler<'a> {
    cluster: &'a Cluster,
    tasks: Vec<Task<'a>>,
    links: Vec<Link>,
    /// By receiver and then sender: the copies whose partitions are ready for them.
    queues: Vec<BTreeMap<usize, BTreeSet<Key>>>,
    drops: VecDeque<u32>,
    reorders: VecDeque<u32>,
    /// By partition.
    moving: BTreeMap<usize, u32>,
    /// For each link, in the units of [`SLOT`].
    slots: u32,
    max_moving: usize,
    disk_room: Vec<u64>,
    /// For each disk that is short of room: how many of its copies in each batch have not started.
    tight: FxHashMap<usize, BTreeMap<usize, u32>>,
    /// By topic.
    list_bytes: FxHashMap<u32, usize>,
    /// Whether the last choice passed over a copy because it would not end within the window.
    pub ran_out_of_time: bool,
    /// Whether the last choice stopped only because its request was full.
    pub has_more_to_start: bool,
}

impl<'a> Scheduler<'a> {
    /// `can_start` says whether a partition's next step may be taken as the cluster now is.
    pub fn new(
        progress: &Progress<'a>,
        limits: &Limits,
        can_start: impl Fn(&Step) -> bool,
    ) -> Self {
        let Progress { cluster, plan, .. } = *progress;
        let brokers = cluster.brokers.len();
        let (tasks, firsts) = tasks::unfinished(progress, limits.batches);
        let mut links = vec![Link::default(); 2 * brokers];
        for (link, bytes, _) in tasks.iter().flat_map(|task| task.loads(task.lacking)) {
            links[link].bytes_left = links[link].bytes_left.saturating_add(bytes);
        }
        let mut scheduler = Self {
            cluster,
            tasks,
            links,
            queues: vec![BTreeMap::new(); brokers],
            drops: VecDeque::new(),
            reorders: VecDeque::new(),
            moving: BTreeMap::new(),
            slots: plan.record.batch_size.saturating_mul(SLOT),
            max_moving: limits.max_moving,
            disk_room: limits.disk_room.to_vec(),
            tight: FxHashMap::default(),
            list_bytes: FxHashMap::default(),
            ran_out_of_time: false,
            has_more_to_start: true,
        };
        for &(id, _) in firsts.iter().filter(|(_, stage)| *stage == Stage::Moving) {
            scheduler.count_as_moving(id);
        }
        scheduler.find_tight_disks();
        for (id, stage) in firsts {
            if stage != Stage::Moving && can_start(scheduler.tasks[id as usize].step) {
                scheduler.enqueue(id);
            }
        }
        scheduler
    }

    fn find_tight_disks(&mut self) {
        let tasks = (0..).zip(&self.tasks);
        let waiting = tasks.filter(|(id, task)| self.moving.get(&task.step.partition) != Some(id));
        let copies = waiting.flat_map(|(_, task)| task.disks.iter().map(move |&disk| (disk, task)));
        let mut to_come = vec![0u64; self.disk_room.len()];
        for (disk, task) in copies.clone() {
            to_come[disk] = to_come[disk].saturating_add(task.lacking);
        }
        for (disk, task) in copies.filter(|&(disk, _)| to_come[disk] > self.disk_room[disk]) {
            *self.tight.entry(disk).or_default().entry(task.batch).or_default() += 1;
        }
    }

    fn enqueue(&mut self, id: u32) {
        let task = &self.tasks[id as usize];
        let Some(&receiver) = task.receivers.first() else {
            let drops = task.step.to.len() < task.step.from.len();
            return if drops { &mut self.drops } else { &mut self.reorders }.push_back(id);
        };
        let order = match task.urgency {
            _ if task.disks.iter().any(|disk| self.tight.contains_key(disk)) => task.batch as u64,
            // Small partitions first, so that the most are safe again soonest.
            Urgency::DeadReplica => task.size,
            _ => u64::MAX - task.size,
        };
        self.queues[receiver].entry(task.sender).or_default().insert((task.urgency, order, id));
        for (link, ..) in task.loads(0).filter(|_| task.urgency == Urgency::DeadReplica) {
            self.links[link].dead_replicas_waiting += 1;
        }
    }

    /// Chooses up to `most` steps to start now, and counts them as moving.
    pub fn start(&mut self, most: usize, window: Option<Window>) -> Vec<&Task<'a>> {
        let most = most.min(self.max_moving.saturating_sub(self.moving.len()));
        self.ran_out_of_time = false;
        let mut started = self.drops.drain(..most.min(self.drops.len())).collect_vec();
        started.iter().for_each(|&id| self.count_as_moving(id));
        self.start_copies(most, window, false, &mut started);
        if self.moving.is_empty() {
            self.start_copies(most, window, true, &mut started);
        }
        // They shift leaders, which the plan has balanced for where the replicas end up.
        while started.len() < most
            && !self.has_copies_waiting()
            && let Some(id) = self.reorders.pop_front()
        {
            self.count_as_moving(id);
            started.push(id);
        }
        self.has_more_to_start = started.len() == most;
        started.into_iter().map(|id| &self.tasks[id as usize]).collect()
    }

    /// With `thorough`, nothing is passed over that may start.
    fn start_copies(
        &mut self,
        most: usize,
        window: Option<Window>,
        thorough: bool,
        started: &mut Vec<u32>,
    ) {
        let receivers = (0..self.queues.len()).filter(|&broker| !self.queues[broker].is_empty());
        for receiver in receivers.sorted_by_key(|&b| Reverse(self.links[receiving(b)].bytes_left)) {
            while started.len() < most
                && self.links[receiving(receiver)].slots_used < self.slots
                && let Some(key) = self.best_copy(receiver, window, thorough)
            {
                self.dequeue(receiver, key);
                self.count_as_moving(key.2);
                started.push(key.2);
            }
        }
    }

    fn best_copy(
        &mut self,
        receiver: usize,
        window: Option<Window>,
        thorough: bool,
    ) -> Option<Key> {
        let (mut best, mut out_of_time) = (None, false);
        for (&sender, queue) in &self.queues[receiver] {
            let link = &self.links[sending(sender)];
            let share = Reverse(link.bytes_left / u64::from(link.slots_used + SLOT));
            let could_win = |key: &Key| best.is_none_or(|(rank, _)| (key.0, share) < rank);
            if link.slots_used >= self.slots || !queue.first().is_some_and(could_win) {
                continue;
            }
            let found =
                queue.iter().take(if thorough { usize::MAX } else { LOOKAHEAD }).find(|key| {
                    let task = &self.tasks[key.2 as usize];
                    let may_start =
                        self.has_room(task) && (thorough || !self.delays_a_repair(task));
                    let in_time = window.is_none_or(|window| self.ends_within(task, window));
                    out_of_time |= may_start && !in_time;
                    may_start && in_time
                });
            if let Some(&key) = found.filter(|key| could_win(key)) {
                best = Some(((key.0, share), key));
            }
        }
        self.ran_out_of_time |= out_of_time;
        best.map(|(_, key)| key)
    }

    fn has_room(&self, task: &Task) -> bool {
        let has_slot = |&broker: &usize| self.links[receiving(broker)].slots_used < self.slots;
        let has_room_on = |&disk: &usize| {
            self.tight.get(&disk).is_none_or(|batches| {
                batches.keys().next() == Some(&task.batch)
                    && (task.size <= self.disk_room[disk] || task.size == 1)
            })
        };
        let (topic, more) = self.listing(task);
        task.receivers.iter().all(has_slot)
            && task.disks.iter().all(has_room_on)
            && self.list_bytes.get(&topic).unwrap_or(&0) + more <= LIST_BYTES
    }

    /// Whether it would compete for a throttle with the replacement of a dead replica.
    fn delays_a_repair(&self, task: &Task) -> bool {
        task.urgency != Urgency::DeadReplica
            && task.loads(0).any(|(link, ..)| self.links[link].dead_replicas_waiting > 0)
    }

    fn ends_within(&self, task: &Task, window: Window) -> bool {
        task.loads(task.size).all(|(link, bytes, writes)| {
            let link = &self.links[link];
            let rate = window.throttle.saturating_sub(link.writes_moving.saturating_add(writes));
            link.bytes_moving.saturating_add(bytes) <= rate.saturating_mul(window.seconds)
        })
    }

    /// The task's topic, and what it adds to that topic's throttle lists.
    fn listing(&self, task: &Task) -> (u32, usize) {
        let partition = &self.cluster.partitions[task.step.partition];
        let bytes = if task.step.copies() { list_bytes(partition.number, task.step) } else { 0 };
        (partition.topic, bytes)
    }

    fn dequeue(&mut self, receiver: usize, key: Key) {
        let task = &self.tasks[key.2 as usize];
        let queue = self.queues[receiver].get_mut(&task.sender).expect("the key came from it");
        queue.remove(&key);
        if queue.is_empty() {
            self.queues[receiver].remove(&task.sender);
        }
        for (link, ..) in task.loads(0).filter(|_| task.urgency == Urgency::DeadReplica) {
            self.links[link].dead_replicas_waiting -= 1;
        }
        for disk in &task.disks {
            if let Some(batches) = self.tight.get_mut(disk) {
                self.disk_room[*disk] = self.disk_room[*disk].saturating_sub(task.size);
                batches.entry(task.batch).and_modify(|count| *count -= 1);
                batches.retain(|_, count| *count > 0);
            }
        }
    }

    fn count_as_moving(&mut self, id: u32) {
        let task = &self.tasks[id as usize];
        for (link, bytes, writes) in task.loads(task.lacking) {
            let link = &mut self.links[link];
            link.slots_used += task.slot_share;
            link.bytes_moving = link.bytes_moving.saturating_add(bytes);
            link.writes_moving = link.writes_moving.saturating_add(writes);
        }
        let (topic, bytes) = self.listing(task);
        *self.list_bytes.entry(topic).or_default() += bytes;
        self.moving.insert(task.step.partition, id);
    }

    /// Notes how large the new replica of a moving partition has grown.
    pub fn record_copied(&mut self, partition: usize, copied: u64) {
        let task = &mut self.tasks[self.moving[&partition] as usize];
        let gain = task.lacking.saturating_sub(task.size.saturating_sub(copied));
        task.lacking -= gain;
        for (link, bytes, _) in task.loads(gain) {
            let link = &mut self.links[link];
            link.bytes_left = link.bytes_left.saturating_sub(bytes);
            link.bytes_moving = link.bytes_moving.saturating_sub(bytes);
            link.bytes_copied = link.bytes_copied.saturating_add(bytes);
        }
    }

    /// Frees a finished step's slots and readies the partition's next step.
    pub fn finish(&mut self, partition: usize) {
        self.record_copied(partition, u64::MAX);
        let task = &self.tasks[self.moving.remove(&partition).expect("it was moving") as usize];
        for (link, _, writes) in task.loads(0) {
            let link = &mut self.links[link];
            link.slots_used -= task.slot_share;
            link.writes_moving = link.writes_moving.saturating_sub(writes);
        }
        let (topic, bytes) = self.listing(task);
        *self.list_bytes.entry(topic).or_default() -= bytes;
        if let Some(next) = task.next {
            self.enqueue(next);
        }
    }

    pub fn moving(&self) -> impl ExactSizeIterator<Item = &'a Step> + '_ {
        self.moving.values().map(|&id| self.tasks[id as usize].step)
    }

    pub fn has_copies_waiting(&self) -> bool {
        self.queues.iter().any(|senders| !senders.is_empty())
    }

    pub fn bytes_left(&self) -> u64 {
        let received =
            (0..self.queues.len()).map(|broker| self.links[receiving(broker)].bytes_left);
        received.fold(0, u64::saturating_add)
    }

    /// What the busiest link needs. `None` if live writes use up some link's throttle.
    pub fn seconds_left(&self, throttle: u64) -> Option<u64> {
        self.links.iter().filter(|link| link.bytes_left > 0).try_fold(0, |longest, link| {
            let rate = throttle.checked_sub(link.writes_moving).filter(|&rate| rate > 0)?;
            Some(link.bytes_left.div_ceil(rate).max(longest))
        })
    }

    /// The most that any link has carried since the scheduler was made.
    pub fn most_copied(&self) -> u64 {
        self.links.iter().map(|link| link.bytes_copied).max().unwrap_or(0)
    }
}
