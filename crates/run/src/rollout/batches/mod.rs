//! Packs steps into batches that overfill no disk and keep the busiest broker copying.
//!
//! **Goal.** A batch lasts as long as its slowest *link*: one broker sending, or one receiving. The
//! whole plan cannot take less than its busiest link needs, and takes just that if the same link is
//! the slowest in every batch.
//!
//! **Method.** A batch's length is a share of the busiest link's bytes that the other links can keep
//! pace with, or the most urgent, largest copy if that is more. The links, busiest first, then take
//! the largest copies that fit within it. Steps that only drop replicas come before everything, since
//! they free space; steps that only reorder come last, next to their elections.
//!
//! **Example.** New brokers in racks a, b and c are to receive 6 + 4 + 1 + 1, 5 + 5 and 3 + 3 + 3 GB,
//! two copies at a time. That needs two batches, so the length is 12 / 2 = 6. The first has 6, 5 and
//! 3 + 3 GB and the second 4 + 1, 5 and 3; the last 1 GB follows. They take 6 + 5 + 1 GB of time,
//! which is what the broker in rack a needs anyway.
//!
//! **Weak spots.** Full disks can lead this order into a dead end: a broker spends its last space
//! on one copy when another would have freed a neighbour. Finding a way out is NP-hard, so other
//! [`Strategy`]s are tried, for a fixed amount of work. If all fail, an order may still exist.

mod fill;

use std::collections::BTreeSet;

use super::{
    NoSafeOrder, Relief,
    admission::{Footprint, Rule},
    dead_brokers, link, load, names_any,
    steps::{Step, Stepper, Urgency},
};
use crate::model::{
    cluster::{BrokerId, BrokerPositions, Cluster, Replicas, without},
    disk_usage::Disks,
    request::Request,
    transfer::Transfer,
    units::Bytes,
};

/// Kafka's controller takes no more changes in one request.
pub const MAX_PARTITIONS: usize = 10_000;
/// The most coordinators that one batch or election file moves: a tenth of Kafka's default of 50.
pub const MAX_COORDINATORS: usize = 5;
/// The shuffled attempts together place at most this many copies and number at most 500.
const SHUFFLE_WORK: usize = 50_000;

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    /// By urgency, then large partitions first, with batches of even length on every link.
    Fastest,
    /// By urgency, then small partitions first, which fit where large ones do not.
    SmallestFirst,
    /// First what cannot do harm, then the large copies that free a crowded broker.
    Cautious,
    /// First what cannot do harm, then one copy at random.
    Shuffled(u64),
}

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub cluster: &'a Cluster,
    pub positions: &'a BrokerPositions,
    pub request: &'a Request,
    /// By partition: what a new replica has to fetch.
    pub sizes: Option<&'a [u64]>,
    /// Each changed partition, from start to end.
    pub changes: &'a [Step],
    /// At the start.
    pub disks: &'a Disks<'a>,
    /// By partition.
    pub writes: Option<&'a [u64]>,
}

pub struct Schedule<'a> {
    /// Each batch is sorted by partition.
    pub batches: Vec<Vec<Step>>,
    /// At the end, with their peaks.
    pub disks: Disks<'a>,
    /// How many batches it takes to end each danger.
    pub relief: Relief<Option<usize>>,
}

impl Problem<'_> {
    /// The bytes that a copy counts for. A tiered replica grows to more than it fetches, and only
    /// the first strategy is after time and not after room.
    fn copy_bytes(&self, partition: usize, strategy: Strategy) -> u64 {
        match strategy {
            Strategy::Fastest => self.sizes.map_or(0, |sizes| sizes[partition]),
            _ => self.disks.copy_size(partition),
        }
    }
}

impl Schedule<'_> {
    pub fn begin_with(&mut self, batches: Vec<Vec<Step>>) {
        self.relief = self.relief.map(|later| Some(later? + batches.len()));
        self.batches.splice(..0, batches);
    }
}

/// Each batch keeps to the `rule`.
pub fn schedule<'a>(problem: &Problem<'a>, rule: Rule) -> Result<Schedule<'a>, NoSafeOrder> {
    let attempt = |strategy| Packer::new(*problem, rule, strategy).run();
    let sorted = attempt(Strategy::Fastest)
        .or_else(|_| attempt(Strategy::SmallestFirst))
        .or_else(|_| attempt(Strategy::Cautious));
    sorted.or_else(|blocked| {
        let copies: usize = problem.changes.iter().map(|change| change.added().count()).sum();
        let mut seeds = 0..(SHUFFLE_WORK / copies).min(500) as u64;
        seeds.find_map(|seed| attempt(Strategy::Shuffled(seed)).ok()).ok_or(blocked)
    })
}

/// A place in a queue. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    urgency: Urgency,
    order: u64,
    /// A position in the problem's changes.
    change: u32,
}

/// The step that a partition waits to take.
struct Waiting {
    step: Step,
    key: Key,
    footprint: Footprint,
    /// How many copies the partition still needs, this step's included.
    copies_left: u32,
    is_last: bool,
    /// Whether the batch being filled has it.
    is_taken: bool,
}

struct Packer<'a, 'r> {
    problem: Problem<'a>,
    rule: Rule<'r>,
    stepper: Stepper<'a>,
    strategy: Strategy,
    random: fastrand::Rng,
    disks: Disks<'a>,
    /// By disk: the fill limit, or its use at the end if that is higher. A broker may also get as full
    /// as it was at the start.
    ceiling: Vec<u64>,
    /// By link.
    bytes_left: Vec<u64>,
    /// By link. A sender's may still hold keys of steps that have been taken.
    queues: Vec<BTreeSet<Key>>,
    /// By change.
    waiting: Vec<Option<Waiting>>,
    /// By [`Urgency::danger`]: the steps that wait.
    urgent: [usize; Urgency::DANGERS + 1],
    /// The disks that start above the fill limit, each with that limit.
    full: Vec<(usize, u64)>,
}

impl<'a, 'r> Packer<'a, 'r> {
    fn new(problem: Problem<'a>, rule: Rule<'r>, strategy: Strategy) -> Self {
        let Problem { cluster, positions, request, .. } = problem;
        let disks = problem.disks.clone();
        let (mut bytes_left, mut end) = (vec![0u64; link::count(cluster)], disks.clone());
        for change in problem.changes.iter().filter(|_| problem.sizes.is_some()) {
            let size = problem.copy_bytes(change.partition, strategy);
            for broker in change.added().map(|broker| positions.of(broker)) {
                let to_come = &mut bytes_left[link::receiving(broker)];
                *to_come = to_come.saturating_add(size);
            }
            change.start(&mut end);
            change.finish(&mut end);
        }
        let mut limits = disks.limits(request.fill_limit());
        let is_full = |&(disk, limit): &(usize, u64)| {
            disks.usage.used[disk] > limit
                && cluster.brokers.get(disk).is_none_or(|b| b.state.is_up())
        };
        let full = limits.iter().copied().enumerate().filter(is_full).collect();
        for (limit, &used) in limits.iter_mut().zip(&disks.usage.used[..cluster.brokers.len()]) {
            *limit = used.max(*limit);
        }
        let ceiling = limits.into_iter().zip(end.usage.used).map(|(limit, end)| limit.max(end));
        let seed = if let Strategy::Shuffled(seed) = strategy { seed } else { 0 };
        Self {
            problem,
            rule,
            stepper: Stepper::new(
                cluster,
                positions,
                &request.leaving().collect::<Vec<_>>(),
                request.ignore_racks,
            )
            .with_disks(&disks.usage.used, request.fill_limit()),
            strategy,
            random: fastrand::Rng::with_seed(seed),
            ceiling: ceiling.collect(),
            disks,
            queues: vec![BTreeSet::new(); bytes_left.len()],
            bytes_left,
            waiting: Vec::new(),
            urgent: Default::default(),
            full,
        }
    }

    fn run(mut self) -> Result<Schedule<'a>, NoSafeOrder> {
        let Problem { cluster, changes, .. } = self.problem;
        let (mut drops, mut reorders) = (Vec::new(), Vec::new());
        for change in changes.iter().filter(|change| !change.copies()) {
            if change.to.len() < change.from.len() {
                change.finish(&mut self.disks);
                drops.push(change.clone());
            } else {
                reorders.push(change.clone());
            }
        }
        self.queue_first_steps();
        let moves_coordinator = |step: &Step| step.moves_coordinator(cluster);
        let mut batches = into_requests(drops, moves_coordinator);
        let mut relief = Relief { lost_replicas: None, full_disks: Some(batches.len()) };
        while self.receivers().next().is_some() {
            if self.is_waiting(Urgency::DeadReplica) {
                relief.lost_replicas = Some(batches.len() + 1);
            }
            if self.has_full_disk() {
                relief.full_disks = Some(batches.len() + 1);
            }
            let taken = self.next_batch();
            if taken.is_empty() {
                return Err(self.blocked());
            }
            batches.push(self.complete(taken));
        }
        relief.full_disks.take_if(|_| self.full.is_empty() || self.has_full_disk());
        // Kafka's tool refuses a whole file for one list that names a dead broker, so those go apart.
        let dead = dead_brokers(cluster);
        let (with_dead, others) = reorders.into_iter().partition(|step| names_any(&step.to, &dead));
        batches.extend(into_requests(others, moves_coordinator));
        batches.extend(into_requests(with_dead, moves_coordinator));
        Ok(Schedule { batches, disks: self.disks, relief })
    }

    fn is_waiting(&self, urgency: Urgency) -> bool {
        self.urgent[urgency.danger()] > 0
    }

    fn has_full_disk(&self) -> bool {
        self.full.iter().any(|&(disk, limit)| self.disks.usage.used[disk] > limit)
    }

    /// The positions of the brokers that have copies waiting to be received.
    fn receivers(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.problem.cluster.brokers.len())
            .filter(|&broker| !self.queues[link::receiving(broker)].is_empty())
    }

    /// Whether everything that the broker is yet to receive fits before it sheds anything.
    fn is_roomy(&self, position: usize) -> bool {
        let to_come = self.bytes_left[link::receiving(position)];
        self.disks.usage.used[position].saturating_add(to_come) <= self.ceiling[position]
    }

    /// How many bytes the disk lacks for a copy of this partition.
    fn shortfall(&self, disk: usize, partition: usize) -> u64 {
        let size = self.disks.copy_size(partition);
        size.saturating_sub(self.ceiling[disk].saturating_sub(self.disks.usage.used[disk]))
    }

    fn queue_first_steps(&mut self) {
        let Problem { cluster, positions, changes, .. } = self.problem;
        let seed = self.random.u64(..);
        let first_step = |index: usize| {
            let change = Some(&changes[index]).filter(|change| change.copies())?;
            let leader = load::leader(cluster, positions, &cluster.partitions[change.partition]);
            let leader = leader.unwrap_or(change.from[0]);
            Some(self.step_from(index as u32, &change.from, leader, seed ^ index as u64))
        };
        let waiting: Vec<_> = (0..changes.len()).map(first_step).collect();
        waiting.iter().flatten().for_each(|step| self.enqueue(step));
        self.waiting = waiting;
    }

    /// The step that takes a change on from the list `from`.
    fn step_from(&self, index: u32, from: &[BrokerId], leader: BrokerId, seed: u64) -> Waiting {
        let Problem { cluster, positions, changes, .. } = self.problem;
        let change = &changes[index as usize];
        let mut random = fastrand::Rng::with_seed(seed);
        let roomy = |broker| self.is_roomy(positions.of(broker));
        let to = self.stepper.next(change, from, |added, dropped| match self.strategy {
            Strategy::Fastest | Strategy::SmallestFirst => 0,
            Strategy::Cautious => 2 * u32::from(!roomy(added)) + u32::from(roomy(dropped)),
            Strategy::Shuffled(_) => random.u32(..),
        });
        let size = self.problem.copy_bytes(change.partition, self.strategy);
        let (urgency, order) = match self.strategy {
            Strategy::Fastest => (self.stepper.urgency(change, from), largest_first(size)),
            Strategy::SmallestFirst => (self.stepper.urgency(change, from), size),
            Strategy::Cautious if without(from, &to).all(roomy) => (Urgency::Balance, u64::MAX),
            Strategy::Cautious => (Urgency::Balance, largest_first(size.saturating_add(1))),
            Strategy::Shuffled(_) => (Urgency::Balance, random.u64(..)),
        };
        let step = Step { partition: change.partition, from: Replicas::from_slice(from), to };
        let writes = self.problem.writes.filter(|_| !self.rule.throttles.is_empty());
        let writes_per_sec = writes.map_or(0, |writes| writes[change.partition]);
        let copy = Transfer { bytes: size, writes_per_sec };
        Waiting {
            key: Key { urgency, order, change: index },
            footprint: Footprint::of_step(cluster, positions, &step, leader, copy),
            copies_left: without(&change.to, from).count() as u32,
            is_last: step.to == change.to,
            is_taken: false,
            step,
        }
    }

    fn enqueue(&mut self, &Waiting { key, ref footprint, copies_left, .. }: &Waiting) {
        self.queues[footprint.targets[0]].insert(key);
        if self.evens_out_links() {
            self.queues[footprint.source].insert(key);
        }
        let to_send = &mut self.bytes_left[footprint.source];
        *to_send = to_send.saturating_add(footprint.copy.bytes.saturating_mul(copies_left.into()));
        self.urgent[key.urgency.danger()] += 1;
    }

    /// Whether batches are filled by bytes, the senders' too, and not only by the receivers' counts.
    fn evens_out_links(&self) -> bool {
        self.strategy == Strategy::Fastest && self.problem.sizes.is_some()
    }

    /// Ends a batch of these changes: frees what it dropped and queues each partition's next step.
    fn complete(&mut self, mut taken: Vec<u32>) -> Vec<Step> {
        taken.sort_unstable();
        for Waiting { step, footprint, copies_left, .. } in
            taken.iter().flat_map(|&index| &self.waiting[index as usize])
        {
            step.finish(&mut self.disks);
            let size = footprint.copy.bytes;
            let received = footprint.targets.iter().map(|&link| (link, size));
            for (link, bytes) in
                received.chain([(footprint.source, size.saturating_mul((*copies_left).into()))])
            {
                self.bytes_left[link] = self.bytes_left[link].saturating_sub(bytes);
            }
        }
        let finish = |index: u32| {
            let Waiting { step, footprint, is_last, .. } =
                self.waiting[index as usize].take().expect("a batch takes only waiting steps");
            if !is_last {
                let leader = step.leader_after(
                    self.problem.cluster.brokers[link::position(footprint.source)].id,
                );
                let seed = self.random.u64(..);
                let next = self.step_from(index, &step.to, leader, seed);
                self.enqueue(&next);
                self.waiting[index as usize] = Some(next);
            }
            step
        };
        taken.into_iter().map(finish).collect()
    }

    /// Names the disk that is nearest to having room.
    fn blocked(&self) -> NoSafeOrder {
        let Problem { cluster, request, .. } = self.problem;
        let needs = self.waiting.iter().flatten().flat_map(|Waiting { step, .. }| {
            step.disks_taken(&self.disks)
                .map(|disk| (self.shortfall(disk, step.partition), disk, step.partition))
        });
        let (short, disk, partition) =
            needs.filter(|need| need.0 > 0).min().expect("only a lack of space empties a batch");
        let disk = self.disks.name(disk);
        let cause = format!(
            "found no safe order for the moves: {disk} blocks them. It lacks {} to take \
             {} ({}) within the {} fill limit, and no other copy fits either, since Kafka keeps \
             an old replica until the new one is complete. Raise --max-disk-fill, free space on \
             {disk}, or add a broker",
            Bytes(short),
            cluster.partition_name(partition),
            Bytes(self.disks.copy_size(partition)),
            request.fill_limit(),
        );
        let blocked = self.waiting.iter().flatten().map(|waiting| waiting.step.partition);
        NoSafeOrder { cause, blocked: blocked.collect() }
    }
}

/// Splits changes that copy nothing into requests that Kafka takes, each with only a few
/// coordinators. Each request keeps the order of `items`.
pub fn into_requests<T>(items: Vec<T>, is_coordinator: impl Fn(&T) -> bool) -> Vec<Vec<T>> {
    let mut requests: Vec<Vec<T>> = Vec::new();
    let mut coordinators = 0;
    for item in items {
        let more = usize::from(is_coordinator(&item));
        coordinators += more;
        match requests.last_mut() {
            Some(last) if last.len() < MAX_PARTITIONS && coordinators <= MAX_COORDINATORS => {
                last.push(item);
            }
            _ => {
                requests.push(vec![item]);
                coordinators = more;
            }
        }
    }
    requests
}

/// The [`Key::order`] that puts larger copies first.
fn largest_first(size: u64) -> u64 {
    u64::MAX - size
}

#[cfg(test)]
mod tests;
