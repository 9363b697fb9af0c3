//! What has changed since a plan was made that makes the rest of it unsafe.
//!
//! Only unfinished steps count: a drained broker may be stopped, and that makes nothing stale.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::progress::{Progress, Stage};
use crate::{
    formats::{fingerprint::fingerprint_of_others, rollout::Record},
    model::{
        cluster::{Broker, BrokerId, BrokerPositions, BrokerState},
        request::Request,
        risk::{Risk, RiskKind},
        units::{Bytes, Fraction},
    },
    rollout::{disks::Disks, steps::without},
    text,
};

/// Reasons and warnings are whole sentences.
#[derive(Default)]
pub struct Staleness {
    pub changes: Vec<String>,
    /// Kept apart because it can pass: the broker may only be restarting.
    pub down_brokers: Vec<String>,
    /// Kept apart because it can pass: Kafka frees a dropped replica's space a minute later.
    pub full_disks: Vec<String>,
    /// Brokers that did not report what the next copies depend on. The plan is not stale, but waits.
    pub unread_disks: Vec<String>,
    /// Some disk that is to receive replicas has no known size.
    pub unchecked_disks: Option<Risk>,
    pub warnings: Vec<String>,
    /// By disk, as [`Disks`] numbers them: the bytes that it may take now, beyond the copies under way.
    pub disk_room: Vec<u64>,
}

/// How full a disk may get: up to the fill limit or, if it began above that, as full as it began.
#[derive(Clone, Debug, Default)]
pub struct DiskRule {
    pub fill_limit: Fraction,
    /// Each broker's `other_bytes` before the first move. Dropped replicas add to them until Kafka
    /// deletes their files, and must not count as freed before that.
    pub other_bytes_at_start: BTreeMap<BrokerId, u64>,
}

impl Staleness {
    pub fn of(progress: &Progress, rule: &DiskRule) -> Self {
        let mut staleness = Self::default();
        staleness.changes.extend(other_cluster(progress.plan.record, progress.cluster.id.as_ref()));
        if staleness.changes.is_empty() {
            staleness.check_partitions(progress);
            staleness.check_brokers(progress);
            staleness.check_dirs(progress);
            staleness.check_disks(progress, rule);
            staleness.check_disks_are_known(progress);
        }
        staleness
    }

    pub fn reasons(&self) -> Vec<String> {
        [self.changes.as_slice(), &self.down_brokers, &self.full_disks].concat()
    }

    fn check_partitions(&mut self, progress: &Progress) {
        let Progress { plan, cluster, .. } = progress;
        if !plan.missing.is_empty() {
            let names = text::list(&plan.missing);
            self.changes
                .push(format!("Planned partitions are gone, or are not in this input: {names}."));
        }
        let ids = |list: &[BrokerId]| list.iter().join(",");
        let strayed = text::list(progress.strayed().map(|change| {
            let now = &cluster.partitions[change.partition];
            let verb = if now.moving.is_some() { "is moving to" } else { "is on" };
            let name = cluster.partition_name(change.partition);
            format!(
                "{name} {verb} [{}] (planned [{}] to [{}])",
                ids(&now.target()),
                ids(&change.from),
                ids(&change.to)
            )
        }));
        if !strayed.is_empty() {
            self.changes.push(format!("Something else changed planned partitions: {strayed}."));
        }

        let topic_of = |partition: usize| cluster.topic_of(&cluster.partitions[partition]);
        let (mut below_min_isr, mut untouchable) = (BTreeSet::new(), BTreeSet::new());
        for (step, _) in progress.steps_left() {
            let topic = topic_of(step.partition);
            if step.to.len() < step.from.len() && topic.min_isr > Some(step.to.len() as u32) {
                below_min_isr.insert(&topic.name);
            }
            if topic.deleting || topic.constrained {
                untouchable.insert(&topic.name);
            }
        }
        if !below_min_isr.is_empty() {
            let names = text::list(below_min_isr);
            self.changes
                .push(format!("The plan would leave fewer replicas than the min ISR of {names}."));
        }
        if !untouchable.is_empty() {
            let names = text::list(untouchable);
            self.changes.push(format!(
                "Planned topics are being deleted or have placement constraints: {names}."
            ));
        }
        let planned = plan.changes.iter().map(|change| change.partition);
        if fingerprint_of_others(cluster, planned) != plan.record.other_partitions {
            self.warnings.push(
                "Partitions outside the plan have changed since it was made, so the result may \
                 differ from its report."
                    .into(),
            );
        }
    }

    fn check_brokers(&mut self, progress: &Progress) {
        let Progress { plan, cluster, .. } = progress;
        #[derive(Default)]
        struct Part {
            in_a_target: bool,
            receives: bool,
        }
        let mut involved = BTreeMap::<BrokerId, Part>::new();
        for (step, _) in progress.steps_left() {
            step.dropped().for_each(|id| _ = involved.entry(id).or_default());
            // A dead broker that only changes its place in a list may stay dead, or come back.
            let was_down = |id| plan.record.broker(id).is_some_and(|broker| !broker.up);
            for &id in step.to.iter().filter(|&&id| !step.only_reorders() || !was_down(id)) {
                involved.entry(id).or_default().in_a_target = true;
            }
            step.added().for_each(|id| involved.entry(id).or_default().receives = true);
        }
        let has_racks = cluster.brokers.iter().any(|broker| broker.rack.is_some());
        let had_racks = plan.record.brokers.iter().any(|broker| broker.rack.is_some());
        if had_racks && !has_racks && !plan.record.ignore_racks && !involved.is_empty() {
            self.warnings.push("No broker has a rack here, so racks were NOT checked.".into());
        }
        let label =
            |rack: &Option<String>| rack.as_ref().map_or("none".into(), |r| format!("{r:?}"));
        for (id, part) in involved {
            let (Some(then), Some(now)) = (plan.record.broker(id), cluster.broker(id)) else {
                continue;
            };
            let change = if then.up && !now.state.is_up() {
                self.down_brokers.push(format!(
                    "Broker {id} is down or has not joined, and the plan counts on it."
                ));
                continue;
            } else if !then.up && now.state.is_up() && cluster.brokers_described {
                "was down when the plan was made and is running again".into()
            } else if now.state == BrokerState::Cordoned && part.in_a_target {
                "is cordoned, so Kafka rejects the lists that name it".into()
            } else if now.has_failed_log_dir() && part.receives {
                "has a failed log directory and is to receive replicas".into()
            } else if now.rack != then.rack
                && has_racks
                && now.state.is_up()
                && !plan.record.ignore_racks
            {
                format!(
                    "has rack {}, but the plan took it for {}. If the plan was given --racks, give the same here",
                    label(&now.rack),
                    label(&then.rack)
                )
            } else {
                continue;
            };
            self.changes.push(format!("Broker {id} {change}."));
        }
    }

    /// Plays the unfinished batches through with today's sizes.
    fn check_disks(&mut self, progress: &Progress, rule: &DiskRule) {
        let cluster = progress.cluster;
        let (positions, sizes) = (cluster.broker_positions(), cluster.sizes());
        let mut disks = disks_now(progress, &positions, sizes.as_deref());
        let (limits, fill_limit) = (disk_limits(progress, &disks, rule), rule.fill_limit);
        let mut under_way = disks.clone();
        progress.steps_at(Stage::Moving).into_iter().for_each(|step| under_way.start(step));
        let room =
            |(limit, used): (&Option<u64>, u64)| limit.map_or(u64::MAX, |l| l.saturating_sub(used));
        self.disk_room = limits.iter().zip(under_way.used).map(room).collect();
        self.check_volumes(progress, disks.clone(), fill_limit);
        let mut fullest = BTreeMap::new();
        for (batch, steps) in progress.left.iter().enumerate() {
            steps.iter().for_each(|(step, _)| disks.start(step));
            let growing = steps
                .iter()
                .filter(|(step, _)| sizes.is_none() || disks.copy_size(step.partition) > 0);
            for broker in growing.flat_map(|(step, _)| step.added()) {
                let (most, when) = fullest.entry(broker).or_insert((0, batch));
                if disks.used[positions.of(broker)] > *most {
                    (*most, *when) = (disks.used[positions.of(broker)], batch);
                }
            }
            steps.iter().for_each(|(step, _)| disks.finish(step));
        }
        for (id, (bytes, batch)) in fullest {
            if let Some(limit) = limits[positions.of(id)].filter(|&limit| bytes > limit) {
                self.full_disks.push(format!(
                    "Broker {id} would go {} over the {fill_limit} disk fill limit in batch {}.",
                    Bytes(bytes - limit),
                    batch + 1
                ));
            }
        }
    }

    /// A disk that was not read may be full, and a partition that was not read may be of any size.
    fn check_disks_are_known(&mut self, progress: &Progress) {
        let Progress { plan, cluster, dirs, .. } = progress;
        let steps = progress.steps_left().filter(|&(_, stage)| stage != Stage::Moving);
        let copies = steps.flat_map(|(step, _)| {
            step.added().map(|id| (step.partition, id, plan.new_dir(step.partition, id)))
        });
        let inside = dirs.left.iter().filter(|step| !step.is_moving());
        let (mut unread, mut unchecked) = (BTreeSet::new(), BTreeSet::new());
        let has_sizes = cluster.has_sizes();
        for (index, id, path) in copies.chain(inside.map(|s| (s.partition, s.broker, Some(s.to)))) {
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
            self.unread_disks.push(format!(
                "Broker {} did not report its log directories, so nothing shows that the next \
                 copies fit.",
                text::list(unread)
            ));
        }
        self.unchecked_disks = (!unchecked.is_empty()).then(|| {
            RiskKind::UncheckedDisk.with_message(format!(
                "Disk headroom was NOT checked for broker {}: sizes or capacity are unknown.",
                text::list(unchecked)
            ))
        });
    }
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

/// By broker position: the most bytes of replicas that it may hold, if its capacity is known.
/// How full it began is worked out with today's sizes.
fn disk_limits(progress: &Progress, now: &Disks, rule: &DiskRule) -> Vec<Option<u64>> {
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
    let request = Request { max_disk_fill: Some(rule.fill_limit), ..Request::default() };
    let brokers = progress.cluster.brokers.iter().zip(start.used);
    let limits = brokers.map(|(broker, start)| {
        let then = rule.other_bytes_at_start.get(&broker.id);
        let not_yet_freed = then.map_or(0, |&then| broker.other_bytes().saturating_sub(then));
        Some(request.disk_limit(broker)?.max(start.saturating_sub(not_yet_freed)))
    });
    limits.collect()
}

pub fn other_cluster(record: &Record, cluster_id: Option<&String>) -> Option<String> {
    let (then, now) = (record.cluster_id.as_ref()?, cluster_id?);
    (then != now).then(|| format!("This is cluster {now}, but the plan is for cluster {then}."))
}
