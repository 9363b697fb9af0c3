//! Checks the log directories that a plan names, and each volume's fill in every batch.
//!
//! The check counts the bytes on each volume from the cluster, and shares no logic with the code
//! that chooses directories or packs batches.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Rule, Violation,
    batches::{self, Batch, UnsafeBatches},
};
use crate::{
    model::{
        cluster::{Broker, BrokerId, Cluster, DirIndex, Replicas},
        dir_plan::{DirMove, DirPlan},
        request::Request,
    },
    plan::Plan,
};

/// The directories that a plan names, and the volumes at its end.
pub fn plan(cluster: &Cluster, request: &Request, plan: &Plan) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut report = |index: usize, rule| {
        violations.push(Violation { subject: cluster.partition_name(index), rule })
    };
    let is_open = |id: BrokerId, dir: DirIndex| {
        let Some(broker) = cluster.broker(id) else { return false };
        let Some(log_dir) = broker.dirs().get(usize::from(dir)) else { return false };
        !log_dir.failed && !log_dir.cordoned && !request.empties(broker, dir)
    };
    let mut ends = FxHashMap::default();
    for new in &plan.dirs.new_replicas {
        let is_new = plan.after[new.partition].contains(&new.broker)
            && !cluster.partitions[new.partition].replicas.contains(&new.broker);
        if !is_new
            || !is_open(new.broker, new.dir)
            || ends.insert((new.partition, new.broker), new.dir).is_some()
        {
            report(new.partition, Rule::NamesUnusableLogDir);
        }
    }
    let selected: Vec<bool> = cluster.topics.iter().map(|topic| request.selects(topic)).collect();
    for &DirMove { partition: index, broker, from, to } in &plan.dirs.moves {
        let partition = &cluster.partitions[index];
        let topic = cluster.topic_of(partition);
        let is_there = partition.dir_on(broker) == Some(from)
            && !partition.is_lost(broker)
            && plan.after[index].contains(&broker);
        let is_asked = request.repair
            || request.balance_log_dirs
            || !(request.is_targeted() || request.leaders_only)
            || cluster
                .broker(broker)
                .is_some_and(|broker| is_there && request.empties(broker, from));
        if !is_there
            || from == to
            || !is_open(broker, to)
            || ends.insert((index, broker), to).is_some()
        {
            report(index, Rule::NamesUnusableLogDir);
        } else if !selected[partition.topic as usize]
            || topic.deleting
            || topic.constrained
            || partition.moving.is_some()
        {
            report(index, Rule::PinnedPartitionChanged);
        } else if !is_asked {
            report(index, Rule::NeedlessChange);
        }
    }
    if !violations.is_empty() || !cluster.has_dirs_to_choose() {
        return violations;
    }
    violations.extend(check_end_state(cluster, request, plan, &ends));
    violations
}

/// Checks where each replica ends, the volumes' fill there, and the budget. `named` has the
/// directory of each replica that the plan gives one.
fn check_end_state(
    cluster: &Cluster,
    request: &Request,
    plan: &Plan,
    named: &FxHashMap<(usize, BrokerId), DirIndex>,
) -> Vec<Violation> {
    let reported: FxHashSet<&String> =
        plan.unmet.iter().flat_map(|unmet| &unmet.partitions).collect();
    let (positions, mut fill) = (cluster.broker_positions(), Fill::new(cluster));
    let (mut violations, mut copied) = (Vec::new(), 0);
    for (index, (partition, after)) in cluster.partitions.iter().zip(&plan.after).enumerate() {
        let mut report =
            |rule| violations.push(Violation { subject: cluster.partition_name(index), rule });
        for &id in partition.target().iter().filter(|id| !after.contains(id)) {
            fill.remove(index, id, partition.dir_on(id));
            let is_in_removed_dir = partition
                .dir_on(id)
                .is_some_and(|dir| request.empties(&cluster.brokers[positions.of(id)], dir));
            if plan.restrictions.evicts(partition, id) && !is_in_removed_dir {
                report(Rule::NeedlessCopy);
            }
        }
        for &id in after {
            let (broker, is_new) =
                (&cluster.brokers[positions.of(id)], !partition.replicas.contains(&id));
            let dir = named.get(&(index, id)).copied();
            if dir.is_some() {
                fill.remove(index, id, partition.dir_on(id));
                fill.add(index, id, dir);
            }
            if is_new || dir.is_some() {
                copied += fill.size(index, id);
            }
            if is_new
                && dir.is_none()
                && !broker.dirs().is_empty()
                && cluster.can_name_dir(partition)
            {
                report(Rule::NamesNoLogDir);
            } else if dir.or(partition.dir_on(id)).is_some_and(|dir| request.empties(broker, dir))
                && !reported.contains(&cluster.partition_name(index))
            {
                report(Rule::RequestSilentlyUnmet);
            }
        }
    }
    let overfilled = fill.volumes().filter(|&(broker, dir, volume)| {
        volume.now > volume.start && volume.now > limit(broker, dir, request)
    });
    violations.extend(overfilled.map(|(broker, dir, _)| Violation {
        subject: name(broker, dir),
        rule: Rule::OverfillsDisk,
    }));
    if request.max_bytes.is_some_and(|most| copied > u128::from(most.0)) {
        violations.push(Violation { subject: "the plan".into(), rule: Rule::OverBudget });
    }
    violations
}

/// Plays the batches of `lists` and then those of `moves`. No volume may be given a replica that takes
/// it above the fill limit, its start and its level at the end of that phase.
///
/// `live` has each partition's write rate and the throttle of `moves`. Retention is paused for a
/// moving log, so its writes count on both volumes until its broker's moves in the batch have ended.
/// That may take a volume that only gives replicas above the limit, by half of its free space at most.
pub fn batches(
    cluster: &Cluster,
    request: &Request,
    dirs: &DirPlan,
    lists: &[Batch],
    moves: &[Vec<DirMove>],
    live: Option<(&[u64], u64)>,
) -> Result<(), UnsafeBatches> {
    let mut scheduled = moves.concat();
    scheduled.sort_unstable();
    if scheduled != dirs.sorted_moves() {
        let (batch, subject) = (lists.len() + moves.len(), "a move between log directories".into());
        return Err(UnsafeBatches { batch, subject, rule: batches::Rule::WrongEnd });
    }
    if dirs.new_replicas.is_empty() && moves.is_empty() {
        return Ok(());
    }
    let mut fill = Fill::new(cluster);
    let mut reached = FxHashMap::<usize, Replicas>::default();
    for (number, batch) in lists.iter().enumerate() {
        let mut dropped = Vec::new();
        for &(index, next) in batch {
            let now = reached
                .insert(index, next.into())
                .unwrap_or_else(|| cluster.partitions[index].target()[..].into());
            for &id in next.iter().filter(|id| !now.contains(id)) {
                fill.add(index, id, dirs.dir_of_new(index, id));
            }
            dropped.extend(now.iter().filter(|id| !next.contains(id)).map(|&id| (index, id)));
        }
        fill.batch = number + 1;
        for (index, id) in dropped {
            fill.remove(index, id, cluster.partitions[index].dir_on(id));
        }
    }
    fill.end_phase(request)?;
    for batch in moves {
        let growth = live.map_or(Vec::new(), |(writes, rate)| fill.growth(batch, writes, rate));
        fill.check_room_to_grow(&growth, request)?;
        for &(broker, dir, bytes) in &growth {
            fill.level(broker, dir).now += bytes;
        }
        for step in batch {
            fill.add(step.partition, step.broker, Some(step.to));
        }
        fill.batch += 1;
        for &(broker, dir, bytes) in &growth {
            fill.level(broker, dir).now -= bytes;
        }
        for step in batch {
            fill.remove(step.partition, step.broker, Some(step.from));
        }
    }
    fill.end_phase(request)
}

/// Bytes on one volume, whatever they belong to.
#[derive(Clone, Copy, Default)]
struct Level {
    start: u128,
    now: u128,
    /// The highest level just after a replica arrived, and the batch of that arrival.
    peak: (u128, usize),
}

struct Fill<'a> {
    cluster: &'a Cluster,
    sizes: Vec<u64>,
    /// By broker: its position, and for each directory the first directory on the same volume.
    volume_of: FxHashMap<BrokerId, (usize, Vec<DirIndex>)>,
    /// By broker position, then the first directory on the volume.
    levels: Vec<Vec<Level>>,
    /// How many batches have ended.
    batch: usize,
}

impl<'a> Fill<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        let volume_of = cluster.brokers.iter().enumerate().map(|(position, broker)| {
            let dirs = 0..broker.dirs().len() as DirIndex;
            (broker.id, (position, dirs.map(|dir| broker.volume_of(dir)).collect()))
        });
        let mut fill = Self {
            cluster,
            sizes: cluster.sizes().unwrap_or_default(),
            volume_of: volume_of.collect(),
            levels: cluster
                .brokers
                .iter()
                .map(|b| vec![Level::default(); b.dirs().len()])
                .collect(),
            batch: 0,
        };
        for broker in &cluster.brokers {
            for (index, dir) in (0..).zip(broker.dirs()) {
                fill.level(broker.id, index).now += u128::from(dir.other_bytes);
            }
        }
        for (index, partition) in cluster.partitions.iter().enumerate() {
            partition.target().iter().for_each(|&id| fill.add(index, id, partition.dir_on(id)));
        }
        fill.restart();
        fill
    }

    fn restart(&mut self) {
        for level in self.levels.iter_mut().flatten() {
            *level = Level { start: level.now, now: level.now, peak: (0, 0) };
        }
    }

    fn size(&self, index: usize, broker: BrokerId) -> u128 {
        let own = self.cluster.partitions[index].size_on(broker);
        own.or(self.sizes.get(index).copied()).unwrap_or(0).into()
    }

    fn level(&mut self, broker: BrokerId, dir: DirIndex) -> &mut Level {
        let (position, volumes) = &self.volume_of[&broker];
        &mut self.levels[*position][usize::from(volumes[usize::from(dir)])]
    }

    fn add(&mut self, index: usize, broker: BrokerId, dir: Option<DirIndex>) {
        let (size, batch) = (self.size(index, broker), self.batch + 1);
        if let Some(dir) = dir {
            let level = self.level(broker, dir);
            level.now += size;
            level.peak = level.peak.max((level.now, batch));
        }
    }

    fn remove(&mut self, index: usize, broker: BrokerId, dir: Option<DirIndex>) {
        let size = self.size(index, broker);
        if let Some(dir) = dir {
            self.level(broker, dir).now -= size;
        }
    }

    /// What is written to each volume during a batch of moves, with its broker and first directory.
    fn growth(
        &self,
        batch: &[DirMove],
        writes: &[u64],
        throttle: u64,
    ) -> Vec<(BrokerId, DirIndex, u128)> {
        let mut grown = BTreeMap::<_, u128>::new();
        for (broker, moves) in batch.iter().into_group_map_by(|step| step.broker) {
            let bytes: u128 = moves.iter().map(|step| self.size(step.partition, broker)).sum();
            let taken: u128 = moves.iter().map(|step| u128::from(writes[step.partition])).sum();
            // The report warns of moves that never end.
            let left = u128::from(throttle).saturating_sub(taken);
            let seconds = if left == 0 { 0 } else { bytes.div_ceil(left) };
            for step in moves {
                for dir in [step.from, step.to] {
                    let volume = self.volume_of[&broker].1[usize::from(dir)];
                    *grown.entry((broker, volume)).or_default() +=
                        u128::from(writes[step.partition]) * seconds;
                }
            }
        }
        grown.into_iter().map(|((broker, dir), bytes)| (broker, dir, bytes)).collect()
    }

    fn check_room_to_grow(
        &mut self,
        growth: &[(BrokerId, DirIndex, u128)],
        request: &Request,
    ) -> Result<(), UnsafeBatches> {
        for &(id, dir, bytes) in growth {
            let broker = self.cluster.broker(id).expect("a move is on a known broker");
            let now = self.level(id, dir).now;
            let free = broker.volume_bytes(dir).map_or(u128::MAX, u128::from).saturating_sub(now);
            if bytes > free / 2 && now + bytes > limit(broker, dir, request) {
                let (batch, rule) = (self.batch + 1, batches::Rule::DiskOverfilled);
                return Err(UnsafeBatches { batch, subject: name(broker, dir), rule });
            }
        }
        Ok(())
    }

    fn volumes(&self) -> impl Iterator<Item = (&Broker, DirIndex, &Level)> {
        let brokers = self.cluster.brokers.iter().zip(&self.levels);
        brokers.flat_map(|(broker, levels)| {
            (0..).zip(levels).map(move |(dir, level)| (broker, dir, level))
        })
    }

    /// Checks each volume's peak since the last phase ended, and starts the next phase.
    fn end_phase(&mut self, request: &Request) -> Result<(), UnsafeBatches> {
        for (broker, dir, &Level { start, now, peak: (peak, batch) }) in self.volumes() {
            if peak > limit(broker, dir, request).max(start).max(now) {
                return Err(UnsafeBatches {
                    batch,
                    subject: name(broker, dir),
                    rule: batches::Rule::DiskOverfilled,
                });
            }
        }
        self.restart();
        Ok(())
    }
}

fn limit(broker: &Broker, dir: DirIndex, request: &Request) -> u128 {
    broker
        .volume_bytes(dir)
        .map_or(u128::MAX, |bytes| (bytes as f64 * request.fill_limit().0) as u128)
}

fn name(broker: &Broker, dir: DirIndex) -> String {
    format!("log directory {}:{}", broker.id, broker.dir(dir).path)
}
