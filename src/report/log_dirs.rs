//! How full each log directory is, today and after a plan, and the findings that follow from that.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Finding, Subject,
    finding::{DiskUse, Moment},
    format,
};
use crate::{
    model::{
        cluster::{BrokerId, Replicas},
        dir_plan::{DirPlan, default_throttle},
        disk_usage::{DiskUsage, Disks},
        transfer::{RateLimit, Transfer},
        units::{Bytes, Fraction},
        volumes::{DirUse, Volumes, replica_size},
        warning::Warning,
    },
    rollout::load,
};

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "LogDirUse")]
pub struct DirRow {
    pub broker: BrokerId,
    pub path: String,
    pub failed: bool,
    /// The size of its volume, or an equal part of its broker's capacity. Null if unknown.
    pub volume_bytes: Option<Bytes>,
    pub now: DirLoad,
    /// Null in `check`.
    pub after: Option<DirLoad>,
    /// The highest fill of its volume while the plan runs. Null in `check`, or if unknown.
    pub peak_fill: Option<Fraction>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[schemars(rename = "LogDirLoad")]
pub struct DirLoad {
    /// In a failed directory, those that are lost.
    pub replicas: u64,
    pub bytes: Bytes,
    /// Of its volume, with other files and directories. Null if the volume's size is unknown.
    pub fill: Option<Fraction>,
}

/// The directories of a cluster that has some to choose between, and empty for any other.
pub struct DirAudit<'a> {
    subject: Subject<'a>,
    volumes: Volumes,
    now: DiskUsage,
    /// In `check`, if any move is under way: with the replicas that those are removing.
    until_moves_end: Option<DiskUsage>,
    /// With a plan: its end, and each volume's peak.
    planned: Option<(DiskUsage, Vec<u64>)>,
}

impl<'a> DirAudit<'a> {
    pub fn today(subject: Subject<'a>) -> Self {
        let (cluster, audit) = (subject.cluster, Self::new(subject));
        let is_moving = cluster.partitions.iter().any(|partition| partition.moving.is_some());
        let until_moves_end = is_moving.then(|| cluster.sizes()).flatten().map(|sizes| {
            let (positions, dirs) = (cluster.broker_positions(), DirPlan::default());
            Disks::new(cluster, &positions, Some(&sizes), &audit.volumes, &dirs).until_moves_end()
        });
        Self { until_moves_end, ..audit }
    }

    fn new(subject: Subject<'a>) -> Self {
        let cluster = subject.cluster;
        let sizes = cluster.has_dirs_to_choose().then(|| cluster.sizes()).flatten();
        let volumes = Volumes::new(cluster, sizes.as_deref());
        Self {
            subject,
            now: DiskUsage::today(cluster, sizes.as_deref(), &volumes),
            volumes,
            until_moves_end: None,
            planned: None,
        }
    }

    /// The peaks are those of starting every move together.
    pub fn of_plan(subject: Subject<'a>, after: &[Replicas], dirs: &DirPlan) -> Self {
        let audit = Self::new(subject);
        let end = Disks::after(subject.cluster, &audit.volumes, after, dirs);
        let mut peak = end.volume_peaks().to_vec();
        if !dirs.moves.is_empty() {
            audit.add_growth(dirs, subject.cluster.sizes().as_deref(), &mut peak);
        }
        Self { planned: Some((end, peak)), ..audit }
    }

    /// Adds what is written to the moving logs, on both volumes, until their broker's moves have ended.
    fn add_growth(&self, dirs: &DirPlan, sizes: Option<&[u64]>, peak: &mut [u64]) {
        let Subject { cluster, rollout, .. } = self.subject;
        let Some(writes) = load::write_rates(cluster, sizes, rollout.write_rate) else { return };
        for (broker, moves) in dirs.moves.iter().into_group_map_by(|step| step.broker) {
            let each = moves.iter().map(|step| Transfer {
                bytes: replica_size(cluster, sizes, step.partition, broker),
                writes_per_sec: writes[step.partition],
            });
            let work = each.fold(Transfer::default(), Transfer::plus);
            let given = rollout.log_dir_throttle.map(|rate| rate.0);
            let seconds = work.seconds(RateLimit::throttle(
                given.unwrap_or(default_throttle(work.writes_per_sec)),
            ));
            for step in moves {
                // Logs whose moves never end fill their disks.
                let growth = writes[step.partition].saturating_mul(seconds.unwrap_or(u64::MAX));
                let volumes = [step.from, step.to].map(|dir| self.volumes.under(broker, dir));
                for volume in volumes.into_iter().flatten() {
                    let full = self.volumes.all[volume].limit(Fraction(1.0)).max(peak[volume]);
                    peak[volume] = peak[volume].saturating_add(growth).min(full);
                }
            }
        }
    }

    /// By broker position: the most that it holds if every move starts together. `None` without
    /// sizes, or with no move planned or under way.
    pub fn broker_peaks(&self) -> Option<&[u64]> {
        let end = self.planned.as_ref().map(|(end, _)| end).or(self.until_moves_end.as_ref());
        end.filter(|_| self.subject.cluster.has_sizes()).map(|end| &end.peak[..end.dirs.len()])
    }

    /// The volumes that are above the limit until the moves under way end.
    pub fn over_until_moves_end(&self) -> Option<Vec<DiskUse>> {
        Some(self.over_limit(self.until_moves_end.as_ref()?.volumes(), None))
    }

    /// Takes each volume's peak from the plan's own batches.
    pub fn in_batches(mut self, peak_bytes: &[u64]) -> Self {
        self.planned.iter_mut().for_each(|(_, peak)| *peak = peak_bytes.to_vec());
        self
    }

    /// In order of broker, then path.
    pub fn rows(&self) -> Vec<DirRow> {
        let mut rows = Vec::new();
        for (position, broker) in self.subject.cluster.brokers.iter().enumerate() {
            for (index, dir) in broker.dirs().iter().enumerate().take(self.now.dirs[position].len())
            {
                let volume = self.now.dirs[position][index].volume;
                let fill = |used: &[u64]| {
                    volume.and_then(|volume| self.volumes.all[volume].fill(used[volume]))
                };
                let load = |levels: &DiskUsage| {
                    let DirUse { replicas, replica_bytes, .. } = levels.dirs[position][index];
                    DirLoad { replicas, bytes: Bytes(replica_bytes), fill: fill(levels.volumes()) }
                };
                rows.push(DirRow {
                    broker: broker.id,
                    path: dir.path.clone(),
                    failed: dir.failed,
                    volume_bytes: volume
                        .and_then(|volume| self.volumes.all[volume].capacity)
                        .map(Bytes),
                    now: load(&self.now),
                    after: self.planned.as_ref().map(|(end, _)| load(end)),
                    peak_fill: self.planned.as_ref().and_then(|(_, peak)| fill(peak)),
                });
            }
        }
        rows
    }

    /// The fullest volume in a sentence, if some broker has several and their sizes are known.
    pub fn summary(&self) -> Option<String> {
        self.beside_others().next()?;
        let fullest = |used: &[u64]| {
            let volumes = self.volumes.all.iter().enumerate();
            let fills = volumes.filter_map(|(at, volume)| Some((at, volume.fill(used[at])?)));
            let (volume, fill) = fills.max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
            Some((self.volumes.name(self.subject.cluster, volume), fill))
        };
        let (name, now) = fullest(self.now.volumes())?;
        let end = self.planned.as_ref().and_then(|(end, _)| fullest(end.volumes()));
        let highest = end.as_ref().map_or(now.0, |(_, after)| after.0.max(now.0));
        let peak = self.planned.as_ref().and_then(|(_, peak)| fullest(peak));
        let peak = peak.filter(|(_, peak)| peak.0 >= highest + 0.001);
        let peak = peak.map(|(name, peak)| format!(" On the way, {name} reaches {peak}."));
        let ends = match end.filter(|(_, after)| *after != now) {
            None => format!("The fullest log directory is {name}, at {now}."),
            Some((name, after)) => {
                format!("The fullest log directory goes {now} → {after}, and is then {name}.")
            }
        };
        Some(ends + &peak.unwrap_or_default())
    }

    /// What `check` finds.
    pub fn faults(&self) -> Vec<Finding> {
        let overfull = [(Moment::Now, self.over_limit(self.now.volumes(), None))];
        let mut findings = Finding::overfull(self.subject.request.fill_limit(), overfull);
        let uneven = (0..self.now.dirs.len()).flat_map(|broker| {
            let levels =
                self.volumes.of_broker(broker).map(|v| (v, self.now.volumes()[v])).collect_vec();
            let bands = self.volumes.even_bands(&levels);
            let is_outside = |((_, used), (low, high)): &((usize, u64), (u64, u64))| {
                !(low..=high).contains(&used)
            };
            levels.into_iter().zip(bands).filter(is_outside).map(|((volume, _), _)| volume)
        });
        let uneven = self.uses(uneven.filter(|&v| !self.volumes.is_alone(v)), self.now.volumes());
        findings.extend((!uneven.is_empty()).then_some(Finding::UnevenLogDirs(uneven)));
        findings
    }

    /// What `compare` finds if the plan takes a volume above the fill limit.
    pub fn overfilled(&self) -> Vec<Finding> {
        let Some((end, peak)) = &self.planned else { return Vec::new() };
        let over = |used| self.over_limit(used, Some(self.now.volumes()));
        let moments = [(Moment::AfterPlan, over(end.volumes())), (Moment::DuringPlan, over(peak))];
        Finding::overfull(self.subject.request.fill_limit(), moments)
    }

    /// A broker's only volume is left out, since the broker's own figures are the same.
    fn beside_others(&self) -> impl Iterator<Item = usize> {
        (0..self.volumes.all.len()).filter(|&volume| !self.volumes.is_alone(volume))
    }

    fn over_limit(&self, used: &[u64], floor: Option<&[u64]>) -> Vec<DiskUse> {
        let is_over = |&volume: &usize| {
            used[volume] > self.volumes.all[volume].limit(self.subject.request.fill_limit())
                && floor.is_none_or(|floor| used[volume] > floor[volume])
        };
        self.uses(self.beside_others().filter(is_over), used)
    }

    /// The fullest first.
    fn uses(&self, volumes: impl Iterator<Item = usize>, used: &[u64]) -> Vec<DiskUse> {
        let each = volumes.map(|at| {
            let (volume, bytes) = (&self.volumes.all[at], used[at]);
            let broker = &self.subject.cluster.brokers[volume.broker];
            let log_dir = Some(broker.dir(volume.dirs[0]).path.clone());
            DiskUse { broker: broker.id, log_dir, bytes: Bytes(bytes), fill: volume.fill(bytes) }
        });
        let rank = |own: &DiskUse| own.fill.map_or(own.bytes.0 as f64, |fill| fill.0);
        each.sorted_by(|a, b| rank(b).total_cmp(&rank(a))).collect()
    }
}

/// What the figures for directories rest on, where the input does not give all.
pub fn assumptions(Subject { cluster, request, .. }: Subject) -> Vec<Warning> {
    if !cluster.has_dirs_to_choose() {
        return Vec::new();
    }
    let unsized_dirs = |is_shared: bool| {
        let brokers = cluster.brokers.iter().filter(|broker| {
            broker.dirs().len() > 1
                && broker.capacity_bytes.is_some() == is_shared
                && (0..)
                    .zip(broker.dirs())
                    .any(|(at, dir)| !dir.failed && !broker.knows_volume_size(at))
        });
        let ids = brokers.map(|broker| broker.id).collect_vec();
        (!ids.is_empty()).then(|| format::brokers(&ids))
    };
    let shared = unsized_dirs(true).map(Warning::LogDirsTakenAsEqual);
    let alike =
        unsized_dirs(false).filter(|_| request.balance_log_dirs).map(Warning::LogDirsTakenAsAlike);
    shared.into_iter().chain(alike).collect()
}
