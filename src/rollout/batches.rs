//! Packs steps into batches that no disk overflows in, the most valuable first.
//!
//! Each broker has a queue of the copies that it is to receive. A batch takes the head of every
//! queue in turn until each broker has its fill, so all brokers work at once and the whole takes
//! O(n log n). Steps that only drop replicas come before everything, since they free space; steps
//! that only reorder come last, next to the elections that give them effect.
//!
//! Full disks can lead that order into a dead end: a broker spends its last space on one copy when
//! another would have freed a neighbour. Finding a way out is NP-hard, so the packing is tried
//! again with other [`Tactic`]s, for a fixed amount of work. If all fail, an order may still exist.

mod queue;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use self::queue::Queue;
use super::{
    NoSafeOrder,
    disks::Disks,
    steps::{Step, Stepper, Urgency, without},
};
use crate::model::{
    cluster::{BrokerId, BrokerPositions, Cluster, Partition, Replicas},
    request::Request,
    units::Bytes,
};

/// Kafka's controller takes no more changes in one request.
pub const MAX_PARTITIONS: usize = 10_000;
/// A topic's list of throttled replicas is one config value, and Kafka's protocol caps those.
const MAX_LIST_BYTES: usize = 32_767;
/// How far past copies that do not fit a queue is searched, as long as the batch gets something.
const LOOKAHEAD: usize = 32;
/// The shuffled attempts together place at most this many copies and number at most 500.
const SHUFFLE_WORK: usize = 50_000;

#[derive(Clone, Copy, PartialEq)]
enum Tactic {
    /// By urgency, then small partitions first: they repair the most for each byte.
    MostValuable,
    /// First what cannot do harm, then the large copies that free a crowded broker.
    Cautious,
    /// First what cannot do harm, then one copy at random.
    Shuffled(u64),
}

pub struct Problem<'a> {
    pub cluster: &'a Cluster,
    pub positions: &'a BrokerPositions,
    pub request: &'a Request,
    pub sizes: Option<&'a [u64]>,
    /// Each changed partition, from start to end.
    pub changes: &'a [Step],
    pub copies_per_broker: u32,
}

pub struct Schedule {
    /// Each batch is sorted by partition.
    pub batches: Vec<Vec<Step>>,
    pub peak_bytes: Vec<u64>,
}

pub fn schedule(problem: &Problem) -> Result<Schedule, NoSafeOrder> {
    let attempt = |tactic| Packer::new(problem, tactic).run();
    attempt(Tactic::MostValuable).or_else(|_| attempt(Tactic::Cautious)).or_else(|blocked| {
        let copies: usize = problem.changes.iter().map(|change| change.added().count()).sum();
        let mut seeds = 0..(SHUFFLE_WORK / copies).min(500) as u64;
        seeds.find_map(|seed| attempt(Tactic::Shuffled(seed)).ok()).ok_or(blocked)
    })
}

/// A place in a queue. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Waiting {
    urgency: Urgency,
    order: u64,
    /// A position in the problem's changes.
    change: u32,
    /// The step's topic, and what it adds to that topic's throttle lists.
    topic: u32,
    list_bytes: u32,
}

/// Which copies a batch may take.
#[derive(Clone, Copy)]
struct Intake {
    least_urgent: Urgency,
    roomy_only: bool,
    lookahead: usize,
    partitions: usize,
}

/// The batch being filled.
#[derive(Default)]
struct Filling {
    changes: Vec<u32>,
    /// By broker position.
    received: Vec<u32>,
    /// By topic.
    list_bytes: FxHashMap<u32, usize>,
}

struct Packer<'a> {
    problem: &'a Problem<'a>,
    stepper: Stepper<'a>,
    tactic: Tactic,
    random: fastrand::Rng,
    disks: Disks<'a>,
    /// The rest are by broker position. The fill limit, or the plan's own end state if higher.
    ceiling: Vec<u64>,
    still_to_come: Vec<u64>,
    queues: Vec<Queue<Waiting>>,
    /// By change: the step that it waits to take.
    next: Vec<Step>,
    dead_replicas_waiting: usize,
}

impl<'a> Packer<'a> {
    fn new(problem: &'a Problem<'a>, tactic: Tactic) -> Self {
        let Problem { cluster, positions, request, .. } = *problem;
        let disks = Disks::new(cluster, positions, problem.sizes);
        let mut end = disks.clone();
        let sized = if problem.sizes.is_some() { problem.changes } else { &[] };
        sized.iter().for_each(|change| end.start(change));
        let still_to_come = end.used.iter().zip(&disks.used).map(|(all, now)| all - now).collect();
        sized.iter().for_each(|change| end.finish(change));
        let limits = cluster.brokers.iter().map(|b| request.disk_limit(b).unwrap_or(u64::MAX));
        Self {
            problem,
            stepper: Stepper::new(cluster, positions, request),
            tactic,
            random: fastrand::Rng::with_seed(if let Tactic::Shuffled(seed) = tactic {
                seed
            } else {
                0
            }),
            disks,
            ceiling: limits.zip(end.used).map(|(limit, end)| limit.max(end)).collect(),
            still_to_come,
            queues: vec![Queue::new(); cluster.brokers.len()],
            next: problem.changes.to_vec(),
            dead_replicas_waiting: 0,
        }
    }

    fn run(mut self) -> Result<Schedule, NoSafeOrder> {
        let (mut drops, mut reorders) = (Vec::new(), Vec::new());
        for (index, change) in self.problem.changes.iter().enumerate() {
            if change.copies() {
                self.enqueue(index as u32, Replicas::from_slice(&change.from));
            } else if change.to.len() < change.from.len() {
                self.disks.finish(change);
                drops.push(change.clone());
            } else {
                reorders.push(change.clone());
            }
        }
        let mut batches = drops.chunks(MAX_PARTITIONS).map(<[Step]>::to_vec).collect_vec();
        while self.queues.iter().any(|queue| !queue.is_empty()) {
            let changes = self.choose();
            if changes.is_empty() {
                return Err(self.blocked());
            }
            batches.push(self.complete(changes));
        }
        batches.extend(reorders.chunks(MAX_PARTITIONS).map(<[Step]>::to_vec));
        Ok(Schedule { batches, peak_bytes: self.disks.peak })
    }

    /// Whether everything that the broker is yet to receive fits before it sheds anything.
    fn is_roomy(&self, position: usize) -> bool {
        let most = self.disks.used[position].saturating_add(self.still_to_come[position]);
        most <= self.ceiling[position]
    }

    fn enqueue(&mut self, index: u32, from: Replicas) {
        let change = &self.problem.changes[index as usize];
        let mut random = self.random.fork();
        let roomy = |broker| self.is_roomy(self.problem.positions.of(broker));
        let to = self.stepper.next(change, &from, |added, dropped| match self.tactic {
            Tactic::MostValuable => 0,
            Tactic::Cautious => 2 * u32::from(!roomy(added)) + u32::from(roomy(dropped)),
            Tactic::Shuffled(_) => random.u32(..),
        });
        let size = self.disks.size(change.partition);
        let (urgency, order) = match self.tactic {
            Tactic::MostValuable => (self.stepper.urgency(change, &from), size),
            Tactic::Cautious if without(&from, &to).all(roomy) => (Urgency::Balance, u64::MAX),
            Tactic::Cautious => (Urgency::Balance, (u64::MAX - 1).saturating_sub(size)),
            Tactic::Shuffled(_) => (Urgency::Balance, random.u64(..)),
        };
        let receiver = without(&to, &from).next().expect("each queued step copies something");
        let queue = &mut self.queues[self.problem.positions.of(receiver)];
        let Partition { topic, number, .. } = self.problem.cluster.partitions[change.partition];
        let list_bytes = list_bytes(number, from.iter().copied())
            .max(list_bytes(number, without(&to, &from))) as u32;
        queue.push(Waiting { urgency, order, change: index, topic, list_bytes });
        self.dead_replicas_waiting += usize::from(urgency == Urgency::DeadReplica);
        self.next[index as usize] = Step { partition: change.partition, from, to };
    }

    /// The changes that take a step in the next batch: none if no waiting copy fits.
    fn choose(&mut self) -> Vec<u32> {
        let any = Intake {
            least_urgent: Urgency::Balance,
            roomy_only: false,
            lookahead: LOOKAHEAD,
            partitions: MAX_PARTITIONS,
        };
        let thorough = Intake { lookahead: usize::MAX, ..any };
        let harmless = Intake { roomy_only: true, ..any };
        let intakes: &[Intake] = match self.tactic {
            // Other copies would compete with these for the leaders' throttle.
            Tactic::MostValuable if self.dead_replicas_waiting > 0 => {
                &[Intake { least_urgent: Urgency::DeadReplica, ..any }, any, thorough]
            }
            Tactic::MostValuable => &[any, thorough],
            Tactic::Cautious => &[harmless, any, thorough],
            Tactic::Shuffled(_) => &[harmless, Intake { partitions: 1, ..thorough }],
        };
        let mut attempts = intakes.iter().map(|&intake| self.fill(intake));
        attempts.find(|changes| !changes.is_empty()).unwrap_or_default()
    }

    fn fill(&mut self, intake: Intake) -> Vec<u32> {
        let brokers = self.queues.len();
        let has_work =
            |&b: &usize| !self.queues[b].is_empty() && (!intake.roomy_only || self.is_roomy(b));
        let mut open = (0..brokers).filter(has_work).map(|b| (b, intake.lookahead)).collect_vec();
        if let Tactic::Shuffled(_) = self.tactic {
            self.random.shuffle(&mut open);
        }
        let mut batch = Filling { received: vec![0; brokers], ..Filling::default() };
        let mut passed_over = Vec::new();
        while !open.is_empty() {
            open.retain_mut(|(broker, lookahead)| {
                while *lookahead > 0
                    && batch.changes.len() < intake.partitions
                    && batch.received[*broker] < self.problem.copies_per_broker
                    && let Some(waiting) = self.queues[*broker].pop()
                {
                    if waiting.urgency <= intake.least_urgent && self.admit(waiting, &mut batch) {
                        return true;
                    }
                    passed_over.push((*broker, waiting));
                    *lookahead -= 1;
                }
                false
            });
        }
        for (broker, waiting) in passed_over {
            self.queues[broker].push(waiting);
        }
        batch.changes
    }

    /// Puts a step into the batch if every limit allows it.
    fn admit(&mut self, waiting: Waiting, batch: &mut Filling) -> bool {
        let step = &self.next[waiting.change as usize];
        let receivers = step.added().map(|broker| self.problem.positions.of(broker));
        let has_room = |b: usize| {
            batch.received[b] < self.problem.copies_per_broker && self.shortfall(b, step) == 0
        };
        if !receivers.clone().all(has_room) {
            return false;
        }
        let listed = batch.list_bytes.entry(waiting.topic).or_default();
        let more = waiting.list_bytes as usize;
        if *listed + more > MAX_LIST_BYTES {
            return false;
        }
        *listed += more;
        let size = self.disks.size(step.partition);
        for broker in receivers {
            batch.received[broker] += 1;
            self.still_to_come[broker] = self.still_to_come[broker].saturating_sub(size);
        }
        self.disks.start(step);
        self.dead_replicas_waiting -= usize::from(waiting.urgency == Urgency::DeadReplica);
        batch.changes.push(waiting.change);
        true
    }

    /// How many bytes the broker lacks for this copy.
    fn shortfall(&self, broker: usize, step: &Step) -> u64 {
        match self.disks.size(step.partition) {
            0 => 0,
            size => {
                self.disks.used[broker].saturating_add(size).saturating_sub(self.ceiling[broker])
            }
        }
    }

    /// Ends a batch: frees what it dropped and queues each partition's next step.
    fn complete(&mut self, mut changes: Vec<u32>) -> Vec<Step> {
        changes.sort_unstable();
        let steps = changes.iter().map(|&index| self.next[index as usize].clone()).collect_vec();
        steps.iter().for_each(|step| self.disks.finish(step));
        for (index, step) in changes.into_iter().zip(&steps) {
            if step.to != self.problem.changes[index as usize].to {
                self.enqueue(index, step.to.clone());
            }
        }
        steps
    }

    /// Names the broker that is nearest to having room.
    fn blocked(&self) -> NoSafeOrder {
        let Problem { cluster, positions, request, .. } = *self.problem;
        let steps = self
            .queues
            .iter()
            .flat_map(Queue::iter)
            .map(|waiting| &self.next[waiting.change as usize]);
        let needs = steps.flat_map(|step| {
            step.added().map(move |b| (self.shortfall(positions.of(b), step), b, step.partition))
        });
        let (short, broker, partition) =
            needs.filter(|need| need.0 > 0).min().expect("only a lack of space empties a batch");
        NoSafeOrder(format!(
            "found no safe order for the moves: broker {broker} blocks them. It lacks {} to take \
             {} ({}) within the {} fill limit, and no other copy fits either, since Kafka keeps \
             an old replica until the new one is complete. Raise --max-disk-fill, free space on \
             broker {broker}, or add a broker",
            Bytes(short),
            cluster.partition_name(partition),
            Bytes(self.disks.size(partition)),
            request.fill_limit(),
        ))
    }
}

/// The length of `partition:broker,` for each broker.
fn list_bytes(partition: u32, brokers: impl Iterator<Item = BrokerId>) -> usize {
    let digits = |number: u32| number.checked_ilog10().unwrap_or(0) as usize + 1;
    brokers.map(|broker| digits(partition) + digits(broker.0) + 2).sum()
}

#[cfg(test)]
mod tests;
