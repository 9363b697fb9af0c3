//! Decides which moves start next, with no barrier between batches. It touches nothing.
//!
//! **Goal.** Keep the broker with the most left to copy busy all the time.
//!
//! **Rules.** Each partition takes the steps of its batches in their order, which keeps its racks
//! and in-sync replicas. A broker sends, and receives, at most `--batch-size` copies at once. A broker
//! or volume that cannot hold everything that it is yet to receive takes its copies in batch order,
//! each only once there is room. Since the batches were checked, the earliest unfinished one can
//! then always go on. A move must also fit its throttles beside the live writes, and end in time.
//! Moves between a broker's log directories come last, under the same rules.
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
    time::Duration,
};

use itertools::Itertools;
use rustc_hash::FxHashMap;

pub use self::tasks::{Change, TINY_BYTES, TaskId};
use self::tasks::{SLOT, Task, Tasks};
use super::bandwidth::{Bandwidth, PassedOver, TooBusy, Usage};
use crate::{
    formats::throttle_settings::{INTRA_BROKER, SENDING},
    model::cluster::Cluster,
    rollout::{
        batches::{MAX_LIST_BYTES, list_bytes},
        status::progress::Progress,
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

/// What one choice of moves may use.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub moves: usize,
    /// The time within which each must end.
    pub seconds: Option<u64>,
    /// How many of them may change a coordinator.
    pub coordinators: usize,
}

/// What goes through one of a broker's throttles.
#[derive(Clone, Default)]
struct Link {
    bytes_left: u64,
    /// Since the scheduler was made.
    bytes_copied: u64,
    /// Of the moves under way.
    slots_used: u32,
    bytes_moving: u64,
    writes_moving: u64,
    /// By [`Urgency::danger`]: the tasks that wait.
    waiting: [u32; Urgency::DANGERS + 1],
}

/// A task's place among those with the same source and target: urgency, order and id.
type Key = (Urgency, u64, TaskId);

pub struct Scheduler<'a> {
    cluster: &'a Cluster,
    pub bandwidth: &'a Bandwidth,
    tasks: Vec<Task<'a>>,
    links: Vec<Link>,
    /// By target and then source link: the copies whose partitions are ready for them.
    queues: Vec<BTreeMap<usize, BTreeSet<Key>>>,
    drops: VecDeque<TaskId>,
    reorders: VecDeque<TaskId>,
    moving: BTreeSet<TaskId>,
    /// For each link, in the units of [`SLOT`].
    slots: u32,
    max_moving: usize,
    disk_room: Vec<u64>,
    /// For each disk that is short of room: how many of its copies in each batch have not started.
    tight: FxHashMap<usize, BTreeMap<usize, u32>>,
    /// By topic.
    list_bytes: FxHashMap<u32, usize>,
    /// What is left of the present choice's allowance.
    pub allowance: Allowance,
    /// By the last choice.
    pub passed_over: PassedOver,
}

impl<'a> Scheduler<'a> {
    /// `can_start` says whether a partition's next step may be taken as the cluster now is.
    pub fn new(
        progress: &Progress<'a>,
        limits: &Limits,
        bandwidth: &'a Bandwidth,
        can_start: impl Fn(&Step) -> bool,
    ) -> Self {
        let Tasks { all: tasks, firsts } = Tasks::new(progress, limits, bandwidth);
        let mut links = vec![Link::default(); bandwidth.links.len()];
        for (link, bytes, _) in tasks.iter().flat_map(|task| task.loads(task.lacking)) {
            links[link].bytes_left = links[link].bytes_left.saturating_add(bytes);
        }
        let mut scheduler = Self {
            cluster: progress.cluster,
            bandwidth,
            tasks,
            queues: vec![BTreeMap::new(); links.len()],
            links,
            drops: VecDeque::new(),
            reorders: VecDeque::new(),
            moving: BTreeSet::new(),
            slots: progress.plan.record.batch_size.saturating_mul(SLOT),
            max_moving: limits.max_moving,
            disk_room: limits.disk_room.to_vec(),
            tight: FxHashMap::default(),
            list_bytes: FxHashMap::default(),
            allowance: Allowance { moves: 0, seconds: None, coordinators: 0 },
            passed_over: PassedOver::default(),
        };
        for &(id, _) in firsts.iter().filter(|(_, is_moving)| *is_moving) {
            scheduler.count_as_moving(id);
        }
        scheduler.find_tight_disks();
        for (id, _) in firsts.into_iter().filter(|(_, is_moving)| !is_moving) {
            if !matches!(scheduler.change(id), Change::Replicas { step, .. } if !can_start(step)) {
                scheduler.enqueue(id);
            }
        }
        scheduler
    }

    fn find_tight_disks(&mut self) {
        let waiting = (0..).zip(&self.tasks).filter(|(id, _)| !self.moving.contains(id));
        let copies = waiting.flat_map(|(_, task)| task.disks.iter().map(move |&disk| (disk, task)));
        let mut to_come = vec![0u64; self.disk_room.len()];
        for (disk, task) in copies.clone() {
            to_come[disk] = to_come[disk].saturating_add(task.lacking);
        }
        for (disk, task) in copies.filter(|&(disk, _)| to_come[disk] > self.disk_room[disk]) {
            *self.tight.entry(disk).or_default().entry(task.batch).or_default() += 1;
        }
    }

    fn enqueue(&mut self, id: TaskId) {
        let task = &self.tasks[id as usize];
        let order = match task.change {
            Change::Replicas { step, .. } if !step.copies() => {
                let drops = step.to.len() < step.from.len();
                return if drops { &mut self.drops } else { &mut self.reorders }.push_back(id);
            }
            Change::LogDir(_) => task.batch as u64,
            _ if task.disks.iter().any(|disk| self.tight.contains_key(disk)) => task.batch as u64,
            // Small partitions first, so that the most are safe again soonest.
            _ if task.urgency == Urgency::DeadReplica => task.size,
            _ => u64::MAX - task.size,
        };
        let queue = self.queues[task.targets[0]].entry(task.source).or_default();
        queue.insert((task.urgency, order, id));
        for (link, ..) in task.loads(0) {
            self.links[link].waiting[task.urgency.danger()] += 1;
        }
    }

    /// Chooses the moves to start now, and counts them as moving.
    pub fn start(&mut self, allowance: Allowance) -> Vec<TaskId> {
        let moves = allowance.moves.min(self.max_moving.saturating_sub(self.moving.len()));
        (self.allowance, self.passed_over) =
            (Allowance { moves, ..allowance }, PassedOver::default());
        let mut started = Vec::new();
        let drops = std::mem::take(&mut self.drops);
        self.drops = self.start_in_order(drops, &mut started);
        self.start_copies(false, &mut started);
        if self.moving.is_empty() {
            self.start_copies(true, &mut started);
        }
        // They shift leaders, which the plan has balanced for where the replicas end up.
        if !self.has_copies_waiting() {
            let reorders = std::mem::take(&mut self.reorders);
            self.reorders = self.start_in_order(reorders, &mut started);
        }
        started
    }

    /// For steps that copy nothing. Returns those that must wait.
    fn start_in_order(
        &mut self,
        mut queue: VecDeque<TaskId>,
        started: &mut Vec<TaskId>,
    ) -> VecDeque<TaskId> {
        let mut paced = Vec::new();
        while self.allowance.moves > 0
            && let Some(id) = queue.pop_front()
        {
            match self.is_paced(&self.tasks[id as usize]) {
                true => paced.push(id),
                false => self.begin(id, started),
            }
        }
        self.passed_over.is_pacing |= !paced.is_empty();
        queue.extend(paced);
        queue
    }

    /// With `thorough`, nothing is passed over that may start.
    fn start_copies(&mut self, thorough: bool, started: &mut Vec<TaskId>) {
        let targets = (0..self.queues.len()).filter(|&link| !self.queues[link].is_empty());
        for target in targets.sorted_by_key(|&link| Reverse(self.links[link].bytes_left)) {
            while self.allowance.moves > 0
                && self.links[target].slots_used < self.slots
                && let Some(key) = self.best_copy(target, thorough)
            {
                self.dequeue(target, key);
                self.begin(key.2, started);
            }
        }
    }

    fn best_copy(&mut self, target: usize, thorough: bool) -> Option<Key> {
        let (mut best, mut passed_over) = (None, self.passed_over);
        for (&source, queue) in &self.queues[target] {
            let link = &self.links[source];
            let share = Reverse(link.bytes_left / u64::from(link.slots_used + SLOT));
            let could_win = |key: &Key| best.is_none_or(|(rank, _)| (key.0, share) < rank);
            if link.slots_used >= self.slots || !queue.first().is_some_and(could_win) {
                continue;
            }
            let found =
                queue.iter().take(if thorough { usize::MAX } else { LOOKAHEAD }).find(|key| {
                    let task = &self.tasks[key.2 as usize];
                    self.has_room(task)
                        && (thorough || !self.delays_relief(task))
                        && self.admits(task, &mut passed_over)
                });
            if let Some(&key) = found.filter(|key| could_win(key)) {
                best = Some(((key.0, share), key));
            }
        }
        self.passed_over = passed_over;
        best.map(|(_, key)| key)
    }

    fn has_room(&self, task: &Task) -> bool {
        let has_slot = |&link: &usize| self.links[link].slots_used < self.slots;
        let has_room_on = |&disk: &usize| {
            self.tight.get(&disk).is_none_or(|batches| {
                batches.keys().next() == Some(&task.batch)
                    && (task.size <= self.disk_room[disk] || task.size == 1)
            })
        };
        let (topic, more) = self.listing(task);
        task.targets.iter().all(has_slot)
            && task.disks.iter().all(has_room_on)
            && self.list_bytes.get(&topic).unwrap_or(&0) + more <= LIST_BYTES
    }

    /// Whether it would compete for a throttle with a copy that ends a greater danger.
    fn delays_relief(&self, task: &Task) -> bool {
        let greater = |link: usize| &self.links[link].waiting[..task.urgency.danger()];
        task.loads(0).any(|(link, ..)| greater(link).iter().any(|&count| count > 0))
    }

    fn is_paced(&self, task: &Task) -> bool {
        task.moves_coordinator && self.allowance.coordinators == 0
    }

    /// Whether the task fits its throttles and the allowance, beside the moves under way.
    fn admits(&self, task: &Task, passed_over: &mut PassedOver) -> bool {
        let mut seconds = 0;
        for (index, bytes, writes) in task.loads(task.size) {
            let (link, throttle) = (&self.links[index], self.bandwidth.links[index]);
            let writes = link.writes_moving.saturating_add(writes);
            let needed = throttle.seconds(link.bytes_moving.saturating_add(bytes), writes);
            let growth = needed.map(|seconds| seconds.saturating_mul(writes));
            let too_much = growth.filter(|&growth| growth > task.room_to_grow);
            if !throttle.fits(writes) || too_much.is_some() {
                let (partition, writes) = (task.partition, writes + throttle.standing_writes);
                passed_over.note_too_busy(TooBusy {
                    partition,
                    throttle,
                    writes,
                    growth: too_much,
                });
                return false;
            }
            seconds = seconds.max(needed.unwrap_or(u64::MAX));
        }
        if self.allowance.seconds.is_some_and(|allowed| seconds > allowed) {
            passed_over.note_too_long(task.partition, seconds);
            return false;
        }
        passed_over.is_pacing |= self.is_paced(task);
        !self.is_paced(task)
    }

    /// The task's topic, and what it adds to that topic's throttle lists.
    fn listing(&self, task: &Task) -> (u32, usize) {
        let partition = &self.cluster.partitions[task.partition];
        match task.change {
            Change::Replicas { step, .. } if step.copies() => {
                (partition.topic, list_bytes(partition.number, step))
            }
            _ => (partition.topic, 0),
        }
    }

    fn dequeue(&mut self, target: usize, key: Key) {
        let task = &self.tasks[key.2 as usize];
        let queue = self.queues[target].get_mut(&task.source).expect("the key came from it");
        queue.remove(&key);
        if queue.is_empty() {
            self.queues[target].remove(&task.source);
        }
        for (link, ..) in task.loads(0) {
            self.links[link].waiting[task.urgency.danger()] -= 1;
        }
        for disk in &task.disks {
            if let Some(batches) = self.tight.get_mut(disk) {
                self.disk_room[*disk] = self.disk_room[*disk].saturating_sub(task.size);
                batches.entry(task.batch).and_modify(|count| *count -= 1);
                batches.retain(|_, count| *count > 0);
            }
        }
    }

    fn begin(&mut self, id: TaskId, started: &mut Vec<TaskId>) {
        self.allowance.moves -= 1;
        self.allowance.coordinators -= usize::from(self.tasks[id as usize].moves_coordinator);
        self.count_as_moving(id);
        started.push(id);
    }

    fn count_as_moving(&mut self, id: TaskId) {
        let task = &self.tasks[id as usize];
        for (link, bytes, writes) in task.loads(task.lacking) {
            let link = &mut self.links[link];
            link.slots_used += task.slot_share;
            link.bytes_moving = link.bytes_moving.saturating_add(bytes);
            link.writes_moving = link.writes_moving.saturating_add(writes);
        }
        let (topic, bytes) = self.listing(task);
        *self.list_bytes.entry(topic).or_default() += bytes;
        self.moving.insert(id);
    }

    /// Notes how large the new log of a move has grown.
    pub fn record_copied(&mut self, id: TaskId, copied: u64) {
        let task = &mut self.tasks[id as usize];
        let gain = task.lacking.saturating_sub(task.size.saturating_sub(copied));
        task.lacking -= gain;
        for (link, bytes, _) in task.loads(gain) {
            let link = &mut self.links[link];
            link.bytes_left = link.bytes_left.saturating_sub(bytes);
            link.bytes_moving = link.bytes_moving.saturating_sub(bytes);
            link.bytes_copied = link.bytes_copied.saturating_add(bytes);
        }
    }

    /// Frees a finished move's slots and readies the partition's next step.
    pub fn finish(&mut self, id: TaskId) {
        self.record_copied(id, u64::MAX);
        self.moving.remove(&id);
        let task = &self.tasks[id as usize];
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

    pub fn change(&self, id: TaskId) -> Change<'a> {
        self.tasks[id as usize].change
    }

    pub fn moving(&self) -> impl ExactSizeIterator<Item = (TaskId, Change<'a>)> + '_ {
        self.moving.iter().map(|&id| (id, self.change(id)))
    }

    pub fn has_copies_waiting(&self) -> bool {
        self.queues.iter().any(|sources| !sources.is_empty())
    }

    pub fn bytes_left(&self) -> u64 {
        let links = self.links.iter().zip(&self.bandwidth.links);
        let arriving = links.filter(|(_, throttle)| throttle.kind != SENDING);
        arriving.fold(0, |sum, (link, _)| sum.saturating_add(link.bytes_left))
    }

    /// What the busiest link needs. `None` if live writes use up some link's throttle.
    pub fn seconds_left(&self) -> Option<u64> {
        let links = self.links.iter().zip(&self.bandwidth.links);
        links.filter(|(link, _)| link.bytes_left > 0).try_fold(0, |longest, (link, throttle)| {
            Some(throttle.seconds(link.bytes_left, link.writes_moving)?.max(longest))
        })
    }

    /// How the throttles between brokers have been used in the `time` since the scheduler was made.
    pub fn usage(&self, time: Duration) -> Usage {
        let mut usage = Usage::default();
        for (link, throttle) in self.links.iter().zip(&self.bandwidth.links) {
            if throttle.kind != INTRA_BROKER && (link.bytes_copied > 0 || link.slots_used > 0) {
                let writes = link.writes_moving.saturating_add(throttle.standing_writes);
                let copying = (link.bytes_copied as f64 / time.as_secs_f64()) as u64;
                usage.writes = usage.writes.max(writes);
                usage.total = usage.total.max(copying.saturating_add(writes));
            }
        }
        usage
    }
}
