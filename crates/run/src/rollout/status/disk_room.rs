//! Whether the rest of a plan fits the disks, with today's sizes.

use std::collections::{BTreeMap, BTreeSet};

use super::progress::{Progress, Stage};
use crate::{
    model::{
        cluster::{Broker, BrokerId, BrokerPositions, without},
        disk_usage::Disks,
        risk::{Risk, RiskKind},
        units::{Bytes, Fraction},
    },
    text,
};

/// Its strings are whole sentences.
#[derive(Default)]
pub struct DiskRoom {
    /// By disk, as [`Disks`] numbers them: the bytes that it may take now, beyond the copies under way.
    pub free: Vec<u64>,
    /// The disks that would pass their limit. That can pass: Kafka frees a dropped replica's space
    /// a minute later.
    pub full: Vec<String>,
    /// Brokers that did not report what the next copies depend on. The plan is not stale, but waits.
    pub unread: Vec<String>,
    /// Some disk that is to receive replicas has no known size.
    pub unchecked: Option<Risk>,
}

/// How full a disk may get: up to the fill limit or, if it began above that, as full as it began.
#[derive(Clone, Debug, Default)]
pub struct DiskRule {
    pub fill_limit: Fraction,
    /// Each broker's `other_bytes` before the first move. Dropped replicas add to them until Kafka
    /// deletes their files, and must not count as freed before that.
    pub other_bytes_at_start: BTreeMap<BrokerId, u64>,
}

impl DiskRoom {
    pub fn of(progress: &Progress, rule: &DiskRule) -> Self {
        let cluster = progress.cluster;
        let (positions, sizes) = (cluster.broker_positions(), cluster.sizes());
        let disks = disks_now(progress, &positions, sizes.as_deref());
        let limits = disk_limits(progress, &disks, rule);
        let mut under_way = disks.clone();
        progress.steps_at(Stage::Moving).into_iter().for_each(|step| step.start(&mut under_way));
        let free = limits
            .iter()
            .zip(&under_way.usage.used)
            .map(|(limit, &used)| limit.saturating_sub(used));
        let full = overflows(progress, disks, &limits).into_iter().map(|(disk, (bytes, batch))| {
            let name = under_way.name(disk);
            format!(
                "{}{} would go {} over the {} disk fill limit in batch {}.",
                name[..1].to_uppercase(),
                &name[1..],
                Bytes(bytes),
                rule.fill_limit,
                batch + 1
            )
        });
        let mut room = Self { free: free.collect(), full: full.collect(), ..Self::default() };
        room.check_disks_are_known(progress);
        room
    }

    /// A disk that was not read may be full, and a partition that was not read may be of any size.
    fn check_disks_are_known(&mut self, progress: &Progress) {
        let Progress { plan, cluster, dirs, .. } = progress;
        let steps = progress.steps_left().filter(|&(_, stage)| stage != Stage::Moving);
        let copies = steps.flat_map(|(step, _)| {
            step.added().map(|id| (step.partition, id, plan.new_dir(step.partition, id)))
        });
        let intra_broker = dirs.left.iter().filter(|step| !step.is_moving());
        let (mut unread, mut unchecked) = (BTreeSet::new(), BTreeSet::new());
        let has_sizes = cluster.has_sizes();
        for (index, id, path) in
            copies.chain(intra_broker.map(|s| (s.partition, s.broker, Some(s.to))))
        {
            let partition = &cluster.partitions[index];
            let sources = partition.replicas.iter().filter(|_| partition.size_bytes.is_none());
            let involved = sources.chain([&id]).filter_map(|&id| cluster.broker(id));
            unread.extend(involved.filter(|broker| broker.disks_unread).map(|broker| broker.id));
            let is_guessed = |broker: &Broker| {
                let dir = path.and_then(|path| broker.dir_index(path));
                broker.capacity_bytes.is_none() || dir.is_some_and(|d| !broker.knows_volume_size(d))
            };
            let broker = cluster.broker(id).filter(|b| b.state.is_up() && !b.disks_unread);
            unchecked.extend(broker.filter(|b| !has_sizes || is_guessed(b)).map(|b| b.id));
        }
        if !unread.is_empty() {
            self.unread.push(format!(
                "Broker {} did not report its log directories, so nothing shows that the next \
                 copies fit.",
                text::list(unread)
            ));
        }
        self.unchecked = (!unchecked.is_empty()).then(|| {
            RiskKind::UncheckedDisk.with_message(format!(
                "Disk headroom was NOT checked for broker {}: sizes or capacity are unknown.",
                text::list(unchecked)
            ))
        });
    }
}

/// Plays the unfinished batches through, from `disks` in which no step has begun. Gives each disk
/// that passes its limit, with the most that it is over and in which batch.
fn overflows(
    progress: &Progress,
    mut disks: Disks,
    limits: &[u64],
) -> BTreeMap<usize, (u64, usize)> {
    let mut over = BTreeMap::<usize, (u64, usize)>::new();
    let mut note = |disk: usize, batch: usize, disks: &Disks| {
        let bytes = disks.usage.used[disk].saturating_sub(limits[disk]);
        if bytes > over.get(&disk).map_or(0, |worst| worst.0) {
            over.insert(disk, (bytes, batch));
        }
    };
    for (batch, steps) in progress.left.iter().enumerate() {
        steps.iter().for_each(|(step, _)| step.start(&mut disks));
        for (step, _) in steps.iter().filter(|(step, _)| disks.copy_size(step.partition) > 0) {
            step.disks_taken(&disks).for_each(|disk| note(disk, batch, &disks));
        }
        steps.iter().for_each(|(step, _)| step.finish(&mut disks));
    }
    for steps in progress.dirs.batches() {
        // A future log is counted at its full size already.
        for step in steps.iter().filter(|step| !step.is_moving() && step.size > 0) {
            let dir = step.target(progress.cluster);
            if let Some(disk) = dir.and_then(|dir| disks.disk_under(step.broker, dir)) {
                disks.usage.take_bytes(disk, step.size);
                note(disk, step.batch, &disks);
            }
        }
        for step in steps {
            let disk = step.from.and_then(|dir| disks.disk_under(step.broker, dir));
            disk.into_iter().for_each(|disk| disks.usage.free_bytes(disk, step.size));
        }
    }
    over
}

/// Today's disks, with each step under way counted as it was before it started.
fn disks_now<'a>(
    progress: &'a Progress,
    positions: &'a BrokerPositions,
    sizes: Option<&'a [u64]>,
) -> Disks<'a> {
    let mut disks = progress.disks(positions, sizes);
    for step in progress.steps_at(Stage::Moving) {
        let counted = progress.cluster.partitions[step.partition].target();
        without(&counted, &step.from).for_each(|broker| disks.free(broker, step.partition));
        without(&step.from, &counted).for_each(|broker| disks.take(broker, step.partition));
    }
    disks
}

/// By disk: the most bytes of replicas that it may hold. How full a broker began
/// is worked out with today's sizes.
fn disk_limits(progress: &Progress, now: &Disks, rule: &DiskRule) -> Vec<u64> {
    let moving = progress.steps_at(Stage::Moving).into_iter().map(|step| (step.partition, step));
    let (moving, mut start): (BTreeMap<_, _>, _) = (moving.collect(), now.clone());
    for change in &progress.plan.changes {
        let counted = match moving.get(&change.partition) {
            Some(step) => step.from[..].into(),
            None => progress.cluster.partitions[change.partition].target(),
        };
        without(&counted, &change.from).for_each(|broker| start.free(broker, change.partition));
        without(&change.from, &counted).for_each(|broker| start.take(broker, change.partition));
    }
    let mut limits = now.limits(rule.fill_limit);
    for ((limit, broker), start) in
        limits.iter_mut().zip(&progress.cluster.brokers).zip(start.usage.used)
    {
        let then = rule.other_bytes_at_start.get(&broker.id);
        let not_yet_freed = then.map_or(0, |&then| broker.other_bytes().saturating_sub(then));
        *limit = start.saturating_sub(not_yet_freed).max(*limit);
    }
    limits
}
