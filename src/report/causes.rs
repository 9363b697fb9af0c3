//! The topics behind a full disk or a busy broker, and how long a disk has left.

use itertools::Itertools;

use super::{
    Finding, Subject,
    finding::{DiskCause, DiskUse, TopicLoad},
    stats::Audit,
    top,
};
use crate::{
    model::{
        cluster::{BrokerId, Cluster, Topic},
        filling::{Disk, Filling, Forecast},
        goal::Goal,
        resource::Resource,
        units::Fraction,
        warning::Warning,
    },
    objective::Objective,
    rollout::Advice,
    text,
};

const TOPICS_NAMED: usize = 3;
/// A topic with less of a broker's load than this is not what ails it.
const NOTABLE_SHARE: f64 = 0.05;
const OVERSIZED_NAMED: usize = 3;
/// A disk that will be full within this time is critical, however much room it has now.
const SOON_SECONDS: u64 = 24 * 3600;

/// The topics that put most on a disk or a broker, of the load that `goal` evens out.
pub fn heaviest(cluster: &Cluster, objective: &Objective, goal: Goal, on: Disk) -> Vec<TopicLoad> {
    let Some(position) = cluster.broker_index(on.broker) else { return Vec::new() };
    // A topic that is quiet in the cluster's busiest hour may still make this broker's.
    let at_own_peaks = match goal {
        Goal::Load(rate) if rate.row().unit.is_rate() => rate.loads(&objective.input),
        _ => None,
    };
    let amounts =
        top::sums(cluster, Some(on), false, |index, _, leads| match (goal, &at_own_peaks) {
            (_, Some(loads)) => loads[index].on(leads),
            (Goal::Load(resource), None) => {
                objective.resource(resource).map_or(0, |known| known.on(index, position, leads))
            }
            _ => u64::from(leads || goal == Goal::Replicas),
        });
    top::largest(&amounts, TOPICS_NAMED)
        .map(|(topic, share)| TopicLoad {
            topic: cluster.topics[topic].name.clone(),
            amount: amounts[topic],
            share,
        })
        .filter(|own| own.share.0 >= NOTABLE_SHARE)
        .collect()
}

pub fn of_full_disk(cluster: &Cluster, objective: &Objective, full: &DiskUse) -> Option<DiskCause> {
    let position = cluster.broker_index(full.broker)?;
    let broker = &cluster.brokers[position];
    let dir = full.log_dir.as_ref().and_then(|path| broker.dir_index(path));
    let disk = Disk { broker: broker.id, dir };
    let capacity = dir.map_or(broker.capacity_bytes, |dir| broker.volume_bytes(dir))?;
    let free = capacity as f64 * (1.0 - full.fill?.0);
    let fair = objective.resource(Resource::DISK)?.shares.fair[position];
    Some(DiskCause {
        topics: heaviest(cluster, objective, Goal::DISK, disk),
        filling: Forecast::new(cluster, |id, _| id == broker.id)
            .filling(disk, free)
            .filter(|_| broker.state.is_up()),
        has_room_elsewhere: objective.fill_limits[position]
            .is_none_or(|limit| fair <= limit as f64),
    })
}

/// The running brokers whose disks will be full within a day, the soonest first. For a disk that is
/// under the fill limit, a short sample of the rates cannot show that.
pub fn filling_soon(
    Subject { cluster, request, .. }: Subject,
    now: &Audit,
    assumes_worst: impl Fn(BrokerId, &Topic) -> bool,
) -> Vec<(BrokerId, Filling)> {
    let running = now.balance.brokers.iter().zip(&cluster.brokers).filter(|(b, _)| b.state.is_up());
    let fills = running.filter_map(|(own, b)| Some((b.id, own.disk_fill?, b.capacity_bytes?)));
    let is_over = |fill: Fraction| fill > request.fill_limit();
    let fills = fills.filter(|own| is_over(own.1) || !cluster.has_sampled_rates()).collect_vec();
    if fills.is_empty() {
        return Vec::new();
    }
    let forecast = Forecast::new(cluster, assumes_worst);
    let each = fills.into_iter().filter_map(|(broker, fill, capacity)| {
        let free = capacity as f64 * (1.0 - fill.0);
        Some((broker, forecast.filling(Disk { broker, dir: None }, free)?))
    });
    each.filter(|own| own.1.seconds < SOON_SECONDS).sorted_by_key(|own| own.1.seconds).collect()
}

/// The brokers that will be full within a day unless a retention that is unknown prevents it.
pub fn may_fill_soon(subject: Subject, now: &Audit) -> Vec<BrokerId> {
    let found = filling_soon(subject, now, |_, topic| topic.retention.ms.is_none());
    found.into_iter().filter(|own| own.1.is_worst_case).map(|own| own.0).collect()
}

/// The partitions that no move can make fit, each with the load that it exceeds a share of most.
pub fn oversized(cluster: &Cluster, objective: &Objective) -> Vec<Finding> {
    // A short sample may not be typical.
    let is_typical =
        |resource: Resource| !(resource.row().unit.is_rate() && cluster.has_sampled_rates());
    let resources = objective.resources.iter().filter(|known| is_typical(known.resource));
    let all = resources.flat_map(|known| {
        let share = objective.largest_load_share(Goal::Load(known.resource));
        let resource = known.resource.at_first_peak(objective.input.read_rates.is_some());
        known.oversized.iter().map(move |&at| (at, resource, known.loads[at].leader, share))
    });
    let worst_first = all.sorted_by(|a, b| (b.2 as f64 / b.3).total_cmp(&(a.2 as f64 / a.3)));
    let named = worst_first.unique_by(|own| cluster.partitions[own.0].topic).take(OVERSIZED_NAMED);
    named
        .map(|(index, resource, load, share)| Finding::OversizedPartition {
            partition: cluster.partition_name(index),
            resource,
            load,
            share: share as u64,
        })
        .collect()
}

/// A warning if a disk may be full before a plan has brought the disks under the limit.
pub fn too_late(subject: Subject, before: &Audit, advice: &Advice) -> Option<Warning> {
    let relieved = advice.relief.full_disks?;
    let limit = Some(subject.request.fill_limit());
    let over = before.balance.brokers.iter().filter(|own| own.disk_fill > limit);
    let over = over.map(|own| own.id).collect_vec();
    let (broker, Filling { seconds, topic, .. }) =
        filling_soon(subject, before, |id, _| over.contains(&id)).into_iter().next()?;
    (seconds < relieved).then(|| Warning::FullBeforeRelief {
        broker: broker.to_string(),
        time: text::duration(seconds),
        topic: topic.to_string(),
    })
}
