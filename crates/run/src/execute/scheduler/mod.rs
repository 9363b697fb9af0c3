//! Decides which moves start next, with no barrier between batches. It touches nothing.
//!
//! **Goal.** Keep the broker with the most left to copy busy all the time.
//!
//! **Rules.** Each partition takes the steps of its batches in their order, which keeps its racks
//! and in-sync replicas. A broker sends, and receives, at most `--batch-size` copies at once. A broker
//! or volume that cannot hold everything that it is yet to receive takes its copies in batch order,
//! each only once there is room. Since the batches were checked, the earliest unfinished one can
//! then always go on. Every move must also pass the [admission rule](crate::rollout::admission).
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
use super::bandwidth::{Bandwidth, PassedOver, Usage};
use crate::{
    formats::throttle_settings::{INTRA_BROKER, SENDING},
    model::{transfer::Transfer, units::Fraction},
    rollout::{
        admission::{InFlight, MAX_LIST_BYTES, Refusal, Rule},
        link,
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
    pub fill_limit: Fraction,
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
    /// By [`Urgency::danger`]: the tasks that wait.
    waiting: [u32; Urgency::DANGERS + 1],
}

/// A task's place among those with the same source and target: urgency, order and id.
type Key = (Urgency, u64, TaskId);

pub struct Scheduler<'a> {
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
    in_flight: InFlight,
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
        let mut links = vec![Link::default(); bandwidth.throttles.len()];
        for (link, Transfer { bytes, .. }) in
            tasks.iter().flat_map(|task| task.footprint.loads(task.lacking))
        {
            links[link].bytes_left = links[link].bytes_left.saturating_add(bytes);
        }
        let mut scheduler = Self {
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
            in_flight: InFlight::new(progress.cluster),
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
            to_come[disk] = to_come[disk].saturating_add(task.stored);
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
            _ if task.urgency == Urgency::DeadReplica => task.size(),
            _ => u64::MAX - task.size(),
        };
        let queue =
            self.queues[task.footprint.targets[0]].entry(task.footprint.source).or_default();
        queue.insert((task.urgency, order, id));
        for link in task.links() {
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
            match self.rule().admit(&self.in_flight, &self.tasks[id as usize].footprint) {
                Err(Refusal::Paced) => paced.push(id),
                _ => self.begin(id, started),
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
                && self.in_flight.links[target].slots < self.slots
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
            let slots_used = self.in_flight.links[source].slots;
            let share = Reverse(self.links[source].bytes_left / u64::from(slots_used + SLOT));
            let could_win = |key: &Key| best.is_none_or(|(rank, _)| (key.0, share) < rank);
            if slots_used >= self.slots || !queue.first().is_some_and(could_win) {
                continue;
            }
            let found =
                queue.iter().take(if thorough { usize::MAX } else { LOOKAHEAD }).find(|key| {
                    let task = &self.tasks[key.2 as usize];
                    self.has_disk_room(task)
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

    fn has_disk_room(&self, task: &Task) -> bool {
        task.disks.iter().all(|&disk| {
            self.tight.get(&disk).is_none_or(|batches| {
                batches.keys().next() == Some(&task.batch) && task.stored <= self.disk_room[disk]
            })
        })
    }

    /// Whether it would compete for a throttle with a copy that ends a greater danger.
    fn delays_relief(&self, task: &Task) -> bool {
        let greater = |link: usize| &self.links[link].waiting[..task.urgency.danger()];
        task.links().any(|link| greater(link).iter().any(|&count| count > 0))
    }

    fn rule(&self) -> Rule<'a> {
        Rule {
            slots: self.slots,
            list_bytes: LIST_BYTES,
            coordinators: self.allowance.coordinators,
            throttles: &self.bandwidth.throttles,
            seconds: self.allowance.seconds,
            takes_any_first: false,
        }
    }

    fn admits(&self, task: &Task, passed_over: &mut PassedOver) -> bool {
        let verdict = self.rule().admit(&self.in_flight, &task.footprint);
        verdict.map_err(|refusal| passed_over.note(task.partition, refusal, self.bandwidth)).is_ok()
    }

    fn dequeue(&mut self, target: usize, key: Key) {
        let task = &self.tasks[key.2 as usize];
        let queue =
            self.queues[target].get_mut(&task.footprint.source).expect("the key came from it");
        queue.remove(&key);
        if queue.is_empty() {
            self.queues[target].remove(&task.footprint.source);
        }
        for link in task.links() {
            self.links[link].waiting[task.urgency.danger()] -= 1;
        }
        for disk in &task.disks {
            if let Some(batches) = self.tight.get_mut(disk) {
                self.disk_room[*disk] = self.disk_room[*disk].saturating_sub(task.stored);
                batches.entry(task.batch).and_modify(|count| *count -= 1);
                batches.retain(|_, count| *count > 0);
            }
        }
    }

    fn begin(&mut self, id: TaskId, started: &mut Vec<TaskId>) {
        self.allowance.moves -= 1;
        self.allowance.coordinators -=
            usize::from(self.tasks[id as usize].footprint.moves_coordinator);
        self.count_as_moving(id);
        started.push(id);
    }

    fn count_as_moving(&mut self, id: TaskId) {
        let task = &self.tasks[id as usize];
        self.in_flight.add(&task.footprint, task.lacking);
        self.moving.insert(id);
    }

    /// Notes how large the new log of a move has grown.
    pub fn record_copied(&mut self, id: TaskId, copied: u64) {
        let task = &mut self.tasks[id as usize];
        let gain = task.lacking.saturating_sub(task.size().saturating_sub(copied));
        self.in_flight.remove(&task.footprint, task.lacking);
        task.lacking -= gain;
        self.in_flight.add(&task.footprint, task.lacking);
        for (link, Transfer { bytes, .. }) in task.footprint.loads(gain) {
            let link = &mut self.links[link];
            link.bytes_left = link.bytes_left.saturating_sub(bytes);
            link.bytes_copied = link.bytes_copied.saturating_add(bytes);
        }
    }

    /// Frees a finished move's slots and readies the partition's next step.
    pub fn finish(&mut self, id: TaskId) {
        self.record_copied(id, u64::MAX);
        self.moving.remove(&id);
        let task = &self.tasks[id as usize];
        self.in_flight.remove(&task.footprint, 0);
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
        let arriving = self.links.iter().enumerate().filter(|(at, _)| link::kind(*at) != SENDING);
        arriving.fold(0, |sum, (_, link)| sum.saturating_add(link.bytes_left))
    }

    /// What the busiest link needs. `None` if live writes use up some link's throttle.
    pub fn seconds_left(&self) -> Option<u64> {
        let mut busy = self.links.iter().enumerate().filter(|(_, link)| link.bytes_left > 0);
        busy.try_fold(0, |longest, (at, link)| {
            let left = Transfer { bytes: link.bytes_left, ..self.in_flight.links[at].transfer };
            Some(self.bandwidth.throttles[at].seconds(left)?.max(longest))
        })
    }

    /// How the throttles between brokers have been used in the `time` since the scheduler was made.
    pub fn usage(&self, time: Duration) -> Usage {
        let mut usage = Usage::default();
        for (at, (link, load)) in self.links.iter().zip(&self.in_flight.links).enumerate() {
            if link::kind(at) != INTRA_BROKER && (link.bytes_copied > 0 || load.slots > 0) {
                let standing = self.bandwidth.throttles[at].standing_writes;
                let writes = load.transfer.writes_per_sec.saturating_add(standing);
                let copying = (link.bytes_copied as f64 / time.as_secs_f64()) as u64;
                usage.writes = usage.writes.max(writes);
                usage.total = usage.total.max(copying.saturating_add(writes));
            }
        }
        usage
    }
}
