//! What has changed since a plan was made that makes the rest of it unsafe.
//!
//! Only unfinished steps count: a drained broker may be stopped, and that makes nothing stale.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{
    disk_room::{DiskRoom, DiskRule},
    progress::Progress,
};
use crate::{
    formats::{fingerprint::fingerprint_of_others, rollout::Record},
    model::{
        cluster::{BrokerId, BrokerState},
        warning::Warning,
    },
    text,
};

/// Reasons are whole sentences.
#[derive(Default)]
pub struct Staleness {
    pub changes: Vec<String>,
    /// Kept apart because it can pass: the broker may only be restarting.
    pub down_brokers: Vec<String>,
    pub warnings: Vec<Warning>,
    pub disks: DiskRoom,
}

impl Staleness {
    pub fn of(progress: &Progress, rule: &DiskRule) -> Self {
        let mut staleness = Self::default();
        staleness.changes.extend(other_cluster(progress.plan.record, progress.cluster.id.as_ref()));
        if staleness.changes.is_empty() {
            staleness.check_partitions(progress);
            staleness.check_brokers(progress);
            staleness.check_dirs(progress);
            staleness.disks = DiskRoom::of(progress, rule);
        }
        staleness
    }

    pub fn reasons(&self) -> Vec<String> {
        [self.changes.as_slice(), &self.down_brokers, &self.disks.full].concat()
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
            self.warnings.push(Warning::OthersChanged);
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
            self.warnings.push(Warning::RacksUnchecked);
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

    fn check_dirs(&mut self, progress: &Progress) {
        let Progress { plan, cluster, dirs, .. } = progress;
        let gone = dirs.gone.iter().map(|saved| {
            format!("{} on broker {}", cluster.partition_name(saved.partition), saved.broker)
        });
        let gone = text::list(gone);
        if !gone.is_empty() {
            self.changes.push(format!(
                "Replicas that were to change log directory are lost or gone: {gone}."
            ));
        }

        let new = progress.steps_left().flat_map(|(step, _)| {
            step.added().filter_map(|id| Some((id, plan.new_dir(step.partition, id)?)))
        });
        let targets: BTreeSet<_> =
            new.chain(dirs.left.iter().map(|step| (step.broker, step.to))).collect();
        for (id, path) in targets {
            let Some(broker) = cluster.broker(id).filter(|broker| !broker.dirs().is_empty()) else {
                continue;
            };
            let change = match broker.dir_index(path).map(|dir| broker.dir(dir)) {
                None => "does not exist",
                Some(dir) if dir.failed => "has failed",
                Some(dir) if dir.cordoned => "is cordoned",
                Some(_) => continue,
            };
            self.changes
                .push(format!("Log directory {id}:{path} {change}, and is to receive replicas."));
        }

        let brokers: BTreeSet<_> = dirs.left.iter().map(|step| step.broker).collect();
        for id in brokers.into_iter().filter(|&id| !progress.is_up(id)) {
            let reason =
                format!("Broker {id} is down or has not joined, and the plan counts on it.");
            if !self.down_brokers.contains(&reason) {
                self.down_brokers.push(reason);
            }
        }
    }
}

pub fn other_cluster(record: &Record, cluster_id: Option<&String>) -> Option<String> {
    let (then, now) = (record.cluster_id.as_ref()?, cluster_id?);
    (then != now).then(|| format!("This is cluster {now}, but the plan is for cluster {then}."))
}
