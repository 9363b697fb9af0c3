//! Getting from today's assignment to a target safely: batches, throttles and their progress.

mod advice;
pub mod advisor;
pub mod batches;
pub mod disks;
#[cfg(test)]
pub mod fixtures;
pub mod load;
mod network;
pub mod saved;
mod settings;
pub mod status;
pub mod steps;

use std::io;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

pub use advice::Advice;
pub use settings::Settings;
pub use status::{Overrides, State, Status};

use self::{
    advisor::Advisor,
    batches::{Schedule, TimeLimit},
    load::LoadEstimator,
    network::NetworkInput,
    steps::Step,
};
use crate::{
    formats::{
        fingerprint::fingerprint_of_others,
        reassignment::{Entry, KafkaJson},
        rollout::{self as files, Record, RecordedBroker},
    },
    model::{
        cluster::{BrokerId, BrokerPositions, Cluster, Replicas},
        request::Request,
        units::BytesPerSec,
    },
    parallel::both,
    text, verify,
};

/// A safe order for the changes, and how fast to run it.
#[derive(Clone, Debug, Default)]
pub struct Rollout {
    /// In running order.
    pub batches: Vec<Batch>,
    /// By broker position: the most bytes of replicas that it holds at any moment, from the start
    /// to the end. `Broker::other_bytes` is not included. `None` without sizes.
    pub peak_bytes: Option<Vec<u64>>,
    pub advice: Advice,
    /// Each changed partition, from start to end.
    changes: Vec<Step>,
    /// By batch.
    steps: Vec<Vec<Step>>,
    /// The partitions whose first replica needs electing.
    elections: Vec<usize>,
    record: Record,
}

/// The totals of one reassignment file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Batch {
    pub partitions: u64,
    /// New replicas.
    pub copies: u64,
    /// `None` without sizes.
    pub bytes: Option<u64>,
}

/// The error of [`Rollout::new`] when disks leave no safe order. It names the blocking broker.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSafeOrder(String);

impl Rollout {
    /// Orders the way from `cluster.assignment()` to `after`, which may be anyone's plan as long as
    /// Kafka would accept it. `cluster` has been through [`Request::prepare`].
    ///
    /// A broker that `after` itself takes over the fill limit may fill to that level: judging the
    /// end state is the caller's job. Fails with [`NoSafeOrder`], or with
    /// [`verify::batches::UnsafeBatches`] if the packer has a bug.
    pub fn new(
        cluster: &Cluster,
        request: &Request,
        after: &[Replicas],
        settings: &Settings,
    ) -> anyhow::Result<Self> {
        let positions = &cluster.broker_positions();
        let sizes = cluster.sizes();
        let sizes = sizes.as_deref();
        let changes = changes(cluster, after);
        let (elections, dead) =
            (elections(cluster, positions, request, after), dead_brokers(cluster));
        let writes = load::write_rates(cluster, sizes, settings.write_rate);
        let (writes, bandwidth) = (writes.as_deref(), settings.bandwidth);
        let network = NetworkInput {
            cluster,
            positions,
            request,
            after,
            changes: &changes,
            writes,
            bandwidth,
        }
        .measure();

        let pack = |time_limit, settings: &Settings| -> anyhow::Result<(Schedule, Advice)> {
            let schedule = batches::schedule(&batches::Problem {
                cluster,
                positions,
                request,
                sizes,
                changes: &changes,
                copies_per_broker: settings.copies_per_broker(),
                time_limit,
            })?;
            let verify = || {
                let lists = schedule.batches.iter().map(|steps| targets(steps).collect());
                verify::batches::check(cluster, request, after, &lists.collect_vec())
            };
            let advise = || {
                let mut estimator =
                    LoadEstimator::new(cluster, positions, writes, Some(&network.spare));
                let to_copy = |step: &Step, _| sizes.map_or(1, |sizes| sizes[step.partition]);
                let loads = schedule.batches.iter().map(|batch| estimator.loads(batch, to_copy));
                Advisor {
                    cluster,
                    settings,
                    loads: &loads.collect_vec(),
                    has_sizes: sizes.is_some(),
                    has_writes: writes.is_some(),
                    network: &network,
                    elections: elections.len(),
                    drops_dead_replicas: changes
                        .iter()
                        .any(|change| names_any(&change.from, &dead)),
                }
                .advise()
            };
            let (advice, verified) = both(advise, verify);
            verified?;
            Ok((schedule, advice))
        };
        let (mut schedule, mut advice) = pack(None, settings)?;
        // The throttle depends on the batches, so a time limit takes a second pass at the first's rate.
        if let (Some(seconds), Some(rate), Some(_)) =
            (settings.batch_time, advice.throttle_bytes_per_sec, sizes)
            && advice.batch_seconds.iter().any(|batch| batch.is_none_or(|batch| batch > seconds))
        {
            let limit = TimeLimit { seconds, throttle: rate.0, writes, spare: &network.spare };
            (schedule, advice) =
                pack(Some(limit), &Settings { throttle: Some(rate), ..settings.clone() })?;
        }

        let record = Record {
            version: files::VERSION,
            cluster_id: cluster.id.clone(),
            brokers: recorded_brokers(cluster, request),
            ignore_racks: request.ignore_racks,
            max_disk_fill: request.fill_limit(),
            batches: schedule.batches.len(),
            batch_size: settings.copies_per_broker(),
            elections: elections.len(),
            throttle_bytes_per_sec: advice.throttle_bytes_per_sec,
            floor_bytes_per_sec: advice.floor_bytes_per_sec,
            // Without a known capacity, the operator's own rate says more than an assumed ceiling.
            ceiling_bytes_per_sec: match network.tightest {
                Some(_) => advice.ceiling_bytes_per_sec,
                None => advice.ceiling_bytes_per_sec.max(advice.throttle_bytes_per_sec),
            },
            write_bytes_per_sec: writes.map(|writes| BytesPerSec(total(writes.iter().copied()))),
            throttle_risks: advice.warnings.clone(),
            ..Record::default()
        };
        if settings.batch_time.is_some()
            && sizes.is_none()
            && advice.throttle_bytes_per_sec.is_some()
        {
            advice.warnings.push("Without sizes, --batch-time has no effect.".into());
        }
        if !changes.is_empty() {
            advice.warnings.extend(unrepaired(cluster, request, after, &dead));
        }
        Ok(Self {
            batches: schedule.batches.iter().map(|steps| Batch::of(steps, sizes)).collect(),
            peak_bytes: sizes.map(|_| schedule.peak_bytes),
            advice,
            changes,
            steps: schedule.batches,
            elections,
            record,
        })
    }

    /// Passes each machine file of the bundle to `write`, with its path inside the bundle, such as
    /// `batches/0001.json`. A path that ends in `.sh` must be made executable. `apply` refuses
    /// to run without `--accept-risk` if there are `risks`.
    pub fn files(
        &self,
        cluster: &Cluster,
        risks: &[String],
        write: &mut dyn FnMut(&str, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut json = KafkaJson::new(cluster);
        let dead = dead_brokers(cluster);
        let (lost, restorable): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|change| names_any(&change.from, &dead));
        // Kafka rejects an empty list, so a file that would hold one is left out.
        if !self.changes.is_empty() {
            write(files::REASSIGNMENT, json.reassignment(targets(&self.changes)))?;
        }
        if !restorable.is_empty() {
            let starts = restorable.iter().map(|change| (change.partition, &change.from[..]));
            write(files::ROLLBACK, json.reassignment(starts))?;
        }
        if !self.elections.is_empty() {
            write(files::ELECTION, json.election(&self.elections))?;
        }
        for (index, steps) in self.steps.iter().enumerate() {
            write(&files::batch_path(index, self.steps.len()), json.reassignment(targets(steps)))?;
        }
        let planned = self.changes.iter().map(|change| change.partition);
        let record = Record {
            other_partitions: fingerprint_of_others(cluster, planned),
            risks: risks.to_vec(),
            unrestorable: lost.iter().map(|c| Entry::new(cluster, c.partition, &c.from)).collect(),
            ..self.record.clone()
        };
        write(files::RECORD, (serde_json::to_string_pretty(&record)? + "\n").as_bytes())?;
        write(files::SCRIPT, files::SCRIPT_CONTENT)
    }

    /// Leaves out the elections of the partitions for which `keep` is false.
    pub fn retain_elections(&mut self, keep: impl Fn(usize) -> bool) {
        self.elections.retain(|&partition| keep(partition));
        self.record.elections = self.elections.len();
    }

    /// Records another plan's ceiling for the throttle, where that plan knew more of the network.
    pub fn keep_ceiling(&mut self, ceiling: Option<BytesPerSec>) {
        self.record.ceiling_bytes_per_sec = ceiling.or(self.record.ceiling_bytes_per_sec);
    }

    /// How many partitions need a leader election, whether or not their lists change.
    pub fn elections(&self) -> usize {
        self.elections.len()
    }

    /// Kafka's reassignment JSON for the changed partitions; its list is empty if there are none.
    pub fn reassignment_json(&self, cluster: &Cluster) -> Vec<u8> {
        KafkaJson::new(cluster).reassignment(targets(&self.changes)).to_vec()
    }
}

impl Batch {
    fn of(steps: &[Step], sizes: Option<&[u64]>) -> Self {
        let copies = || steps.iter().flat_map(|step| step.added().map(|_| step.partition));
        Self {
            partitions: steps.len() as u64,
            copies: copies().count() as u64,
            bytes: sizes.map(|sizes| total(copies().map(|partition| sizes[partition]))),
        }
    }
}

fn total(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}

fn targets<'a>(
    steps: impl IntoIterator<Item = &'a Step>,
) -> impl Iterator<Item = (usize, &'a [BrokerId])> {
    steps.into_iter().map(|step| (step.partition, step.to.as_slice()))
}

fn changes(cluster: &Cluster, after: &[Replicas]) -> Vec<Step> {
    let lists = cluster.partitions.iter().map(|p| p.target()).zip(after).enumerate();
    let changed = lists.filter(|(_, (from, to))| from != *to);
    changed.map(|(partition, (from, to))| Step { partition, from, to: to.clone() }).collect()
}

fn dead_brokers(cluster: &Cluster) -> Vec<BrokerId> {
    cluster.brokers.iter().filter(|b| !b.state.is_up()).map(|b| b.id).collect()
}

fn names_any(list: &[BrokerId], sorted: &[BrokerId]) -> bool {
    !sorted.is_empty() && list.iter().any(|broker| sorted.binary_search(broker).is_ok())
}

/// Those whose preferred leader changes, and those where it is not leading though it could and should.
fn elections(
    cluster: &Cluster,
    positions: &BrokerPositions,
    request: &Request,
    after: &[Replicas],
) -> Vec<usize> {
    let needs_one = |&index: &usize| {
        let (partition, first) = (&cluster.partitions[index], after[index][0]);
        let changes = first != partition.replicas[0];
        if !changes && partition.leader.is_none_or(|leader| leader == Some(first)) {
            return false;
        }
        let (broker, topic) = (&cluster.brokers[positions.of(first)], cluster.topic_of(partition));
        let unwanted = request.is_leaving(first) || request.demotes(broker);
        let off_limits =
            partition.moving.is_some() || topic.deleting || !request.selects(&topic.name);
        let stays = after[index] == partition.target();
        changes && !stays || broker.state.is_up() && !unwanted && !off_limits
    };
    (0..after.len()).filter(needs_one).collect()
}

fn recorded_brokers(cluster: &Cluster, request: &Request) -> Vec<RecordedBroker> {
    let brokers = cluster.brokers.iter().map(|broker| RecordedBroker {
        id: broker.id,
        rack: broker.rack.clone(),
        zone: broker.zone.clone(),
        up: broker.state.is_up(),
        leaving: request.is_leaving(broker.id),
        capacity_bytes: broker.capacity_bytes,
    });
    brokers.collect()
}

/// Says so if the plan keeps replicas that will hold `apply` up.
fn unrepaired(
    cluster: &Cluster,
    request: &Request,
    after: &[Replicas],
    dead: &[BrokerId],
) -> Option<String> {
    let keeps_one = |&index: &usize| {
        let partition = &cluster.partitions[index];
        let is_behind = |&broker: &BrokerId| match dead.binary_search(&broker) {
            Ok(_) => !request.is_leaving(broker),
            Err(_) => partition.is_lagging(broker) && partition.replicas.contains(&broker),
        };
        partition.moving.is_none() && after[index].iter().any(is_behind)
    };
    let names = (0..after.len()).filter(keeps_one).map(|index| cluster.partition_name(index));
    let names = text::list(names);
    (!names.is_empty()).then(|| {
        format!(
            "The plan keeps replicas that are down or out of sync, in {names}. `rackplan apply` starts \
             no move until they are back in sync."
        )
    })
}
