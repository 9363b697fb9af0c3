//! The moves that a run has yet to finish, with what the scheduler needs to know of each.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Limits;
use crate::{
    execute::bandwidth::Bandwidth,
    model::{
        cluster::{BrokerId, BrokerPositions, DirIndex},
        transfer::Transfer,
        units::Fraction,
    },
    rollout::{
        Settings,
        admission::Footprint,
        dir_moves::room_to_grow,
        load,
        status::{
            dir_progress::DirStep,
            progress::{Progress, Stage},
        },
        steps::{Step, Stepper, Urgency},
    },
};

/// A move takes this many units of its brokers' slots, and a tiny one takes one.
pub const SLOT: u32 = 10;
/// Kafka copies this much in one fetch, so such a move takes no bandwidth to speak of, only latency.
pub const TINY_BYTES: u64 = 1 << 20;

/// A position among a scheduler's tasks.
pub type TaskId = u32;

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// `expected` is the replica list that the partition should have when the step starts.
    Replicas {
        step: &'a Step,
        expected: &'a [BrokerId],
    },
    LogDir(DirStep<'a>),
}

pub struct Task<'a> {
    pub change: Change<'a>,
    pub partition: usize,
    /// The same partition's next task.
    pub next: Option<TaskId>,
    pub batch: usize,
    pub urgency: Urgency,
    /// Its bytes are at least 1, so that without sizes copies are counted.
    pub footprint: Footprint,
    /// The brokers and volumes that need room, as `Disks` numbers them.
    pub disks: SmallVec<[usize; 2]>,
    /// What it takes on each of those. A tiered replica grows to more than it fetches.
    pub stored: u64,
    /// What each new replica still lacks.
    pub lacking: u64,
}

impl Task<'_> {
    pub fn size(&self) -> u64 {
        self.footprint.copy.bytes
    }

    pub fn links(&self) -> impl Iterator<Item = usize> + '_ {
        self.footprint.loads(0).map(|(link, _)| link)
    }
}

/// The tasks that `limits` allow, and any that are under way.
pub struct Tasks<'a> {
    pub all: Vec<Task<'a>>,
    /// Those that wait for no other, each with whether it is under way.
    pub firsts: Vec<(TaskId, bool)>,
}

impl<'a> Tasks<'a> {
    pub fn new(progress: &Progress<'a>, limits: &Limits, bandwidth: &Bandwidth) -> Self {
        let mut tasks = Self { all: Vec::new(), firsts: Vec::new() };
        let positions = progress.cluster.broker_positions();
        tasks.add_steps(progress, &positions, limits, bandwidth);
        tasks.add_dir_moves(progress, &positions, limits, bandwidth);
        tasks
    }

    fn add_steps(
        &mut self,
        progress: &Progress<'a>,
        positions: &BrokerPositions,
        limits: &Limits,
        bandwidth: &Bandwidth,
    ) {
        let Progress { cluster, plan, .. } = *progress;
        let leaving = plan.record.brokers.iter().filter(|broker| broker.leaving);
        let leaving: Vec<_> = leaving.map(|broker| broker.id).collect();
        let (stored, sizes) = (cluster.sizes(), cluster.fetch_sizes());
        let disks = progress.disks(positions, stored.as_deref());
        let stepper = Stepper::new(cluster, positions, &leaving, plan.record.ignore_racks)
            .with_disks(&disks.usage.used, plan.record.max_disk_fill);
        // A batch size below the default is a wish to go gently.
        let may_crowd =
            sizes.is_some() && plan.record.batch_size >= Settings::default().copies_per_broker();
        // By partition: its latest task, and its leader after that.
        let mut latest = FxHashMap::<usize, (TaskId, BrokerId)>::default();
        for (batch, steps) in progress.left.iter().enumerate() {
            let is_wanted = |stage| batch < limits.batches || stage == Stage::Moving;
            for &(step, stage) in steps.iter().filter(|(_, stage)| is_wanted(*stage)) {
                let (id, partition) =
                    (self.all.len() as TaskId, &cluster.partitions[step.partition]);
                let (leader, expected) = match latest.get(&step.partition) {
                    Some(&(earlier, leader)) => {
                        self.all[earlier as usize].next = Some(id);
                        (leader, &step.from)
                    }
                    None => {
                        self.firsts.push((id, stage == Stage::Moving));
                        let leader = load::leader(cluster, positions, partition);
                        (leader.unwrap_or(step.from[0]), &partition.replicas)
                    }
                };
                latest.insert(step.partition, (id, step.leader_after(leader)));
                let (change, _) = progress.unfinished(step.partition).expect("it has a step left");
                let size = sizes.as_ref().map_or(0, |sizes| sizes[step.partition]);
                let lacking = step.added().map(|broker| progress.to_copy(step, broker, size)).max();
                let copy = Transfer {
                    bytes: size.max(1),
                    writes_per_sec: bandwidth.writes[step.partition],
                };
                let mut footprint = Footprint::of_step(cluster, positions, step, leader, copy);
                footprint.slots = if may_crowd && size <= TINY_BYTES { 1 } else { SLOT };
                if bandwidth.already_listed.contains(&step.partition) {
                    footprint.followers = 0;
                }
                self.all.push(Task {
                    change: Change::Replicas { step, expected },
                    partition: step.partition,
                    next: None,
                    batch,
                    urgency: stepper.urgency(change, &step.from),
                    footprint,
                    disks: step.disks_taken(&disks).collect(),
                    stored: disks.copy_size(step.partition),
                    lacking: lacking.unwrap_or(0).max(1),
                });
            }
        }
    }

    fn add_dir_moves(
        &mut self,
        progress: &Progress<'a>,
        positions: &BrokerPositions,
        limits: &Limits,
        bandwidth: &Bandwidth,
    ) {
        let Progress { cluster, dirs, .. } = progress;
        let (disks, is_their_turn) = (progress.disks(positions, None), progress.is_at_dir_moves());
        let [fill, full] = [limits.fill_limit, Fraction(1.0)].map(|limit| disks.limits(limit));
        let under = |step: &DirStep, dir: Option<DirIndex>| disks.disk_under(step.broker, dir?);
        let mut used = disks.usage.used.clone();
        let mut batches = dirs.batches().peekable();
        for step in &dirs.left {
            // Moves of this batch and earlier ones may start beside it. Those under way are counted.
            let beside = batches.next_if(|steps| steps[0].batch == step.batch);
            for other in beside.into_iter().flatten().filter(|other| !other.is_moving()) {
                if let Some(disk) = under(other, other.target(cluster)) {
                    used[disk] += other.size;
                }
            }
            let volume = under(step, step.target(cluster));
            let may_start = is_their_turn && step.batch < limits.batches && volume.is_some();
            if !may_start && !step.is_moving() {
                continue;
            }
            let copy = Transfer {
                bytes: step.size.max(1),
                writes_per_sec: bandwidth.writes[step.partition],
            };
            let mut footprint = Footprint::intra_broker(positions.of(step.broker), copy);
            let both = under(step, step.from).into_iter().chain(volume);
            let room = both.map(|disk| room_to_grow(used[disk], fill[disk], full[disk])).min();
            (footprint.slots, footprint.room_to_grow) = (SLOT, room);
            self.firsts.push((self.all.len() as TaskId, step.is_moving()));
            self.all.push(Task {
                change: Change::LogDir(*step),
                partition: step.partition,
                next: None,
                batch: step.batch,
                urgency: Urgency::Balance,
                footprint,
                disks: volume.into_iter().collect(),
                stored: step.size,
                lacking: step.lacking().max(1),
            });
        }
    }
}
