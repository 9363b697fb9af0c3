//! What has changed since a plan was made that makes the rest of it unsafe.
//!
//! Only unfinished steps count: a drained broker may be stopped, and that makes nothing stale.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::position::{Position, Stage};
use crate::{
    model::{
        cluster::{BrokerId, BrokerState},
        request::Request,
        units::{Bytes, Fraction},
    },
    rollout::{disks::Disks, files, steps::without},
    text,
};

/// Each field holds whole sentences.
#[derive(Default)]
pub struct Staleness {
    pub changes: Vec<String>,
    /// Kept apart because it can pass: Kafka frees a dropped replica's space a minute later.
    pub full_disks: Vec<String>,
    pub warnings: Vec<String>,
}

impl Staleness {
    pub fn of(position: &Position, fill_limit: Fraction) -> Self {
        let mut staleness = Self::default();
        staleness.changes.extend(other_cluster(position));
        if staleness.changes.is_empty() {
            staleness.check_partitions(position);
            staleness.check_brokers(position);
            staleness.check_disks(position, fill_limit);
        }
        staleness
    }

    pub fn reasons(&self) -> Vec<String> {
        [self.changes.as_slice(), &self.full_disks].concat()
    }

    fn check_partitions(&mut self, position: &Position) {
        let Position { plan, cluster, .. } = position;
        if !plan.missing.is_empty() {
            let names = text::list(&plan.missing);
            self.changes
                .push(format!("Planned partitions are gone, or are not in this input: {names}."));
        }
        let ids = |list: &[BrokerId]| list.iter().join(",");
        let strayed = text::list(position.strayed().map(|change| {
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
        for (step, _) in position.steps_left() {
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
        if files::fingerprint_of_others(cluster, planned) != plan.record.other_partitions {
            self.warnings.push(
                "Partitions outside the plan have changed since it was made, so the result may \
                 differ from its report."
                    .into(),
            );
        }
    }

    fn check_brokers(&mut self, position: &Position) {
        let Position { plan, cluster, .. } = position;
        #[derive(Default)]
        struct Part {
            in_a_target: bool,
            receives: bool,
        }
        let mut involved = BTreeMap::<BrokerId, Part>::new();
        for (step, _) in position.steps_left() {
            step.dropped().for_each(|id| _ = involved.entry(id).or_default());
            step.to.iter().for_each(|&id| involved.entry(id).or_default().in_a_target = true);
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
                "is down or has not joined, and the plan counts on it".into()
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
    fn check_disks(&mut self, position: &Position, fill_limit: Fraction) {
        let cluster = position.cluster;
        let (positions, sizes) = (cluster.broker_positions(), cluster.sizes());
        let mut disks = Disks::new(cluster, &positions, sizes.as_deref());
        // A step under way is counted from its start, like the rest.
        for step in position.steps_at(Stage::Moving) {
            let counted = cluster.partitions[step.partition].target();
            without(&counted, &step.from)
                .for_each(|broker| disks.give_back(broker, step.partition));
            without(&step.from, &counted).for_each(|broker| disks.take(broker, step.partition));
        }
        let mut fullest = BTreeMap::new();
        for (batch, steps) in position.left.iter().enumerate() {
            steps.iter().for_each(|(step, _)| disks.start(step));
            let growing =
                steps.iter().filter(|(step, _)| sizes.is_none() || disks.size(step.partition) > 0);
            for broker in growing.flat_map(|(step, _)| step.added()) {
                let (most, when) = fullest.entry(broker).or_insert((0, batch));
                if disks.used[positions.of(broker)] > *most {
                    (*most, *when) = (disks.used[positions.of(broker)], batch);
                }
            }
            steps.iter().for_each(|(step, _)| disks.finish(step));
        }
        let request = Request { max_disk_fill: Some(fill_limit), ..Request::default() };
        let mut unchecked = Vec::new();
        for (id, (bytes, batch)) in fullest {
            match request.disk_limit(&cluster.brokers[positions.of(id)]).filter(|_| sizes.is_some())
            {
                None => unchecked.push(id),
                Some(limit) if bytes > limit => self.full_disks.push(format!(
                    "Broker {id} would go {} over the {fill_limit} disk fill limit in batch {}.",
                    Bytes(bytes - limit),
                    batch + 1
                )),
                Some(_) => {}
            }
        }
        if !unchecked.is_empty() {
            let ids = text::list(unchecked);
            self.warnings.push(format!(
                "Disk headroom was NOT checked for broker {ids}: sizes or capacity are unknown."
            ));
        }
    }
}

pub fn other_cluster(position: &Position) -> Option<String> {
    let (then, now) = (position.plan.record.cluster_id.as_ref()?, position.cluster.id.as_ref()?);
    (then != now).then(|| format!("This is cluster {now}, but the plan is for cluster {then}."))
}
