//! How far a plan has run, judged from the replica lists and log directories alone.
//!
//! Nothing that a run writes down is needed, so a run may die at any point, and a plan that is
//! applied by hand is followed just as well.

use super::dir_progress::DirProgress;
use crate::{
    model::cluster::{BrokerId, BrokerPositions, Cluster, Partition, without},
    model::disk_usage::Disks,
    rollout::{
        link,
        load::{self, Load, LoadEstimator},
        saved::SavedPlan,
        steps::Step,
    },
};

/// Where a partition stands. The number is the batch of its first unfinished step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    At(usize, Stage),
    Finished,
    /// On a list that the plan never gives it.
    Elsewhere,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Pending,
    /// Pending, but in the order that Kafka leaves when this step is cancelled.
    Cancelled,
    Moving,
}

pub struct Progress<'a> {
    pub plan: &'a SavedPlan<'a>,
    pub cluster: &'a Cluster,
    /// By change.
    places: Vec<Place>,
    /// By batch: its unfinished steps, less those of partitions that have left the plan's path.
    pub left: Vec<Vec<(&'a Step, Stage)>>,
    pub dirs: DirProgress<'a>,
}

impl<'a> Progress<'a> {
    pub fn new(plan: &'a SavedPlan<'a>, cluster: &'a Cluster) -> Self {
        let at_end = |change: &Step| {
            let partition = &cluster.partitions[change.partition];
            partition.moving.is_none() && partition.replicas == change.to
        };
        let place = |change| if at_end(change) { Place::Finished } else { Place::Elsewhere };
        let mut places: Vec<_> = plan.changes.iter().map(place).collect();
        let mut left = vec![Vec::new(); plan.batches.len()];
        for (batch, steps) in plan.batches.iter().enumerate() {
            for step in steps {
                let place = &mut places[plan.change_index(step.partition).expect("it is planned")];
                match place {
                    Place::Finished => {}
                    Place::At(..) => left[batch].push((step, Stage::Pending)),
                    Place::Elsewhere => {
                        if let Some(stage) = stage(step, &cluster.partitions[step.partition]) {
                            *place = Place::At(batch, stage);
                            left[batch].push((step, stage));
                        }
                    }
                }
            }
        }
        Self { plan, cluster, places, left, dirs: DirProgress::new(plan, cluster) }
    }

    /// Today's disks, with the directories that the plan gives its new replicas.
    pub fn disks<'d>(
        &'d self,
        positions: &'d BrokerPositions,
        sizes: Option<&'d [u64]>,
    ) -> Disks<'d> {
        Disks::new(self.cluster, positions, sizes, &self.dirs.volumes, &self.dirs.named)
    }

    /// Whether nothing of the plan is being copied, between brokers or inside one.
    pub fn is_idle(&self) -> bool {
        self.steps_at(Stage::Moving).is_empty() && self.dirs.moving().next().is_none()
    }

    /// Whether one of the plan's moves of this partition is under way.
    pub fn is_moving(&self, partition: usize) -> bool {
        self.unfinished(partition).is_some_and(|(_, stage)| stage == Stage::Moving)
            || self.dirs.moving().any(|step| step.partition == partition)
    }

    /// Moves between log directories come last, after the elections unless some are under way already.
    pub fn is_at_dir_moves(&self) -> bool {
        self.steps_left().next().is_none()
            && !self.dirs.left.is_empty()
            && (!self.is_idle() || self.elections_left().is_empty())
    }

    /// Every unfinished step, in running order.
    pub fn steps_left(&self) -> impl Iterator<Item = (&'a Step, Stage)> + Clone + '_ {
        self.left.iter().flatten().copied()
    }

    pub fn steps_at(&self, wanted: Stage) -> Vec<&'a Step> {
        self.steps_left().filter(|&(_, stage)| stage == wanted).map(|(step, _)| step).collect()
    }

    /// How many steps have not begun.
    pub fn not_begun(&self) -> usize {
        self.steps_left().filter(|&(_, stage)| stage != Stage::Moving).count()
    }

    pub fn has_begun(&self) -> bool {
        self.not_begun() < self.plan.batches.iter().map(Vec::len).sum::<usize>()
            || self.dirs.done > 0
            || self.dirs.moving().next().is_some()
    }

    pub fn next_batch(&self) -> Option<usize> {
        let intra_broker = || self.dirs.left.first().map(|step| step.batch);
        self.left.iter().position(|steps| !steps.is_empty()).or_else(intra_broker)
    }

    pub fn batches_done(&self) -> usize {
        let is_done = |step: &Step| self.accounts_for(step.partition);
        let has_dir_moves =
            |batch| self.dirs.left.binary_search_by_key(&batch, |step| step.batch).is_ok();
        let batches = self.plan.batches.iter().zip(&self.left).enumerate();
        batches
            .filter(|&(batch, (all, left))| {
                left.is_empty() && all.iter().all(is_done) && !has_dir_moves(batch)
            })
            .count()
    }

    /// Whether the plan has this partition, and it is somewhere along the plan's path.
    pub fn accounts_for(&self, partition: usize) -> bool {
        self.plan
            .change_index(partition)
            .is_some_and(|index| self.places[index] != Place::Elsewhere)
    }

    pub fn finished(&self) -> usize {
        self.places.iter().filter(|&&place| place == Place::Finished).count()
    }

    /// The planned changes whose partition something else has changed.
    pub fn strayed(&self) -> impl Iterator<Item = &'a Step> + '_ {
        let changes = self.plan.changes.iter().zip(&self.places);
        changes.filter(|&(_, &place)| place == Place::Elsewhere).map(|(change, _)| change)
    }

    /// The planned change of a partition that is on its way, and the stage of its next step.
    pub fn unfinished(&self, partition: usize) -> Option<(&'a Step, Stage)> {
        let index = self.plan.change_index(partition)?;
        match self.places[index] {
            Place::At(_, stage) => Some((&self.plan.changes[index], stage)),
            Place::Finished | Place::Elsewhere => None,
        }
    }

    /// The plan's elections that are known not to have happened. One for a dead broker cannot.
    pub fn elections_left(&self) -> Vec<usize> {
        let is_left = |&index: &usize| {
            let (partition, unfinished) = (&self.cluster.partitions[index], self.unfinished(index));
            let first = unfinished.map_or(partition.replicas[0], |(change, _)| change.to[0]);
            let awaited = partition.leader.map_or(unfinished.is_some(), |now| now != Some(first));
            awaited && self.is_up(first)
        };
        self.plan.elections.iter().copied().filter(is_left).collect()
    }

    /// The partitions that the leader batches have reordered, and whose new leader could be elected.
    pub fn first_elections_left(&self) -> Vec<usize> {
        let reordered = self.plan.batches[..self.plan.record.leader_batches].iter().flatten();
        let is_left = |step: &&Step| {
            let (partition, first) = (&self.cluster.partitions[step.partition], step.to[0]);
            partition.replicas == step.to
                && partition.leader.flatten().is_some_and(|leader| leader != first)
                && self.is_up(first)
                && !partition.is_lagging(first)
        };
        reordered.filter(is_left).map(|step| step.partition).collect()
    }

    /// How many batches may run now. Copies wait until the leaders that are to send them lead.
    pub fn open_batches(&self) -> usize {
        let leader_batches = self.plan.record.leader_batches;
        let is_reordering = self.left[..leader_batches].iter().any(|steps| !steps.is_empty());
        let must_wait = is_reordering || !self.first_elections_left().is_empty();
        if must_wait { leader_batches } else { usize::MAX }
    }

    pub fn is_up(&self, broker: BrokerId) -> bool {
        self.cluster.is_up(broker)
    }

    /// How much of a partition of `size` a new replica still lacks.
    pub fn to_copy(&self, step: &Step, receiver: BrokerId, size: u64) -> u64 {
        let moving = self.cluster.partitions[step.partition].moving.iter();
        let copied = moving.flat_map(|m| &m.copied_bytes).find(|(broker, _)| *broker == receiver);
        size.saturating_sub(copied.map_or(0, |&(_, bytes)| bytes))
    }

    /// By partition: today's write rates, or else the plan's total shared out by size.
    pub fn write_rates(&self, sizes: Option<&[u64]>) -> Option<Vec<u64>> {
        let total =
            self.plan.record.write_bytes_per_sec.filter(|_| !self.cluster.has_write_rates());
        load::write_rates(self.cluster, sizes, total)
    }

    /// By link: what the plan took the network to leave for copying.
    pub fn spare_network(&self) -> Vec<u64> {
        let mut by_link = vec![u64::MAX; link::count(self.cluster)];
        for (at, broker) in self.cluster.brokers.iter().enumerate() {
            let spare = self.plan.record.broker(broker.id).and_then(|own| own.spare_bytes_per_sec);
            [by_link[link::sending(at)], by_link[link::receiving(at)]] =
                spare.unwrap_or([u64::MAX; 2]);
        }
        by_link
    }

    /// The loads of each unfinished batch, from today's sizes. `None` without sizes.
    pub fn loads(&self) -> Option<Vec<Vec<Load>>> {
        let sizes = self.cluster.fetch_sizes()?;
        let writes = self.write_rates(self.cluster.sizes().as_deref());
        let positions = self.cluster.broker_positions();
        let spare = self.spare_network();
        let mut estimator =
            LoadEstimator::new(self.cluster, &positions, writes.as_deref(), Some(&spare));
        // The leader batches' elections come before any copy.
        let first = self.plan.batches.get(..self.open_batches()).unwrap_or_default();
        first.iter().flatten().for_each(|step| estimator.elect(step.partition, step.to[0]));
        let to_copy = |step: &Step, receiver| self.to_copy(step, receiver, sizes[step.partition]);
        let batches = self.left.iter().filter(|steps| !steps.is_empty());
        Some(
            batches
                .map(|steps| estimator.loads(steps.iter().map(|&(step, _)| step), to_copy))
                .collect(),
        )
    }
}

/// The stage of `step`, if that is where the partition is.
fn stage(step: &Step, partition: &Partition) -> Option<Stage> {
    let list = partition.replicas.as_slice();
    // During a move Kafka lists the target and then what is being removed; a cancel leaves that
    // list less the new replicas.
    let is_then_dropped = |head: &[BrokerId]| {
        list.strip_prefix(head).is_some_and(|tail| {
            tail.len() == step.dropped().count() && without(tail, &step.from).next().is_none()
        })
    };
    if let Some(moving) = &partition.moving {
        let same_additions = moving.adding.len() == step.added().count()
            && step.added().all(|broker| moving.adding.contains(&broker));
        let ours =
            same_additions && *partition.target() == step.to[..] && is_then_dropped(&step.to);
        return ours.then_some(Stage::Moving);
    }
    let kept: Vec<_> =
        step.to.iter().copied().filter(|broker| step.from.contains(broker)).collect();
    if list == step.from.as_slice() {
        Some(Stage::Pending)
    } else if !step.only_reorders() && is_then_dropped(&kept) {
        Some(Stage::Cancelled)
    } else if list.len() > step.to.len() && is_then_dropped(&step.to) {
        // Older tools, and a broker that lags its controller, do not mark a move.
        Some(Stage::Moving)
    } else {
        None
    }
}
