//! The steps that a run has yet to finish, with what the scheduler needs to know of each.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    model::{cluster::BrokerId, request::Request},
    rollout::{
        Settings,
        load::{self, receiving, sending},
        status::progress::{Progress, Stage},
        steps::{Step, Stepper, Urgency},
    },
};

/// A copy takes this many units of its brokers' slots, and a tiny one takes one.
pub const SLOT: u32 = 10;
/// Kafka copies this much in one fetch, so such a move takes no bandwidth to speak of, only latency.
const TINY_BYTES: u64 = 1 << 20;

/// One unfinished step.
pub struct Task<'a> {
    pub step: &'a Step,
    /// The replica list that the partition should have when the step starts.
    pub expected: &'a [BrokerId],
    /// The same partition's next task.
    pub(super) next: Option<u32>,
    pub(super) batch: usize,
    pub(super) urgency: Urgency,
    /// Broker positions.
    pub(super) sender: usize,
    pub(super) receivers: SmallVec<[usize; 2]>,
    /// The receivers, and the volumes in them that need room, as `Disks` numbers them.
    pub(super) disks: SmallVec<[usize; 2]>,
    /// Of one new replica. At least 1, so that without sizes copies are counted.
    pub(super) size: u64,
    /// What each new replica still lacks.
    pub(super) lacking: u64,
    pub(super) writes: u64,
    pub(super) slot_share: u32,
}

impl Task<'_> {
    /// Each link that it uses, with the bytes and the live writes there if each copy is `bytes`.
    pub(super) fn loads(&self, bytes: u64) -> impl Iterator<Item = (usize, u64, u64)> + '_ {
        let copies = self.receivers.len() as u64;
        let sent = (copies > 0).then(|| {
            let writes = self.writes.saturating_mul(self.step.streams_from_leader());
            (sending(self.sender), bytes.saturating_mul(copies), writes)
        });
        self.receivers
            .iter()
            .map(move |&broker| (receiving(broker), bytes, self.writes))
            .chain(sent)
    }
}

/// The unfinished steps of the first `batches`, and any that are moving. Also gives the position of
/// each partition's first task, with its stage.
pub fn unfinished<'a>(
    progress: &Progress<'a>,
    batches: usize,
) -> (Vec<Task<'a>>, Vec<(u32, Stage)>) {
    let Progress { cluster, plan, .. } = *progress;
    let (positions, sizes) = (cluster.broker_positions(), cluster.sizes());
    let writes = progress.write_rates(sizes.as_deref());
    let leaving = plan.record.brokers.iter().filter(|broker| broker.leaving);
    let request = Request {
        remove_broker: leaving.map(|broker| broker.id).collect(),
        ignore_racks: plan.record.ignore_racks,
        ..Request::default()
    };
    let stepper = Stepper::new(cluster, &positions, &request);
    // A batch size below the default is a wish to go gently.
    let may_crowd =
        sizes.is_some() && plan.record.batch_size >= Settings::default().copies_per_broker();
    let disks = progress.disks(&positions, None);
    let mut tasks = Vec::<Task>::new();
    let (mut firsts, mut latest) = (Vec::new(), FxHashMap::<usize, u32>::default());
    for (batch, steps) in progress.left.iter().enumerate() {
        for &(step, stage) in steps.iter().filter(|s| batch < batches || s.1 == Stage::Moving) {
            let (id, partition) = (tasks.len() as u32, &cluster.partitions[step.partition]);
            let (leader, expected) = match latest.insert(step.partition, id) {
                Some(earlier) => {
                    let earlier = &mut tasks[earlier as usize];
                    earlier.next = Some(id);
                    (earlier.step.leader_after(cluster.brokers[earlier.sender].id), &step.from)
                }
                None => {
                    firsts.push((id, stage));
                    let leader = load::leader(cluster, &positions, partition);
                    (leader.unwrap_or(step.from[0]), &partition.replicas)
                }
            };
            let (change, _) = progress.unfinished(step.partition).expect("it has a step left");
            let size = sizes.as_ref().map_or(0, |sizes| sizes[step.partition]);
            let lacking = step.added().map(|broker| progress.to_copy(step, broker, size)).max();
            let task = Task {
                step,
                expected,
                next: None,
                batch,
                urgency: stepper.urgency(change, &step.from),
                sender: positions.of(leader),
                receivers: step.added().map(|broker| positions.of(broker)).collect(),
                disks: (step.added().map(|broker| positions.of(broker)))
                    .chain(disks.volumes_taking(step))
                    .collect(),
                slot_share: if may_crowd && size <= TINY_BYTES { 1 } else { SLOT },
                size: size.max(1),
                lacking: lacking.unwrap_or(0).max(1),
                writes: writes.as_ref().map_or(0, |writes| writes[step.partition]),
            };
            tasks.push(task);
        }
    }
    (tasks, firsts)
}
