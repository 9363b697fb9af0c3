//! Getting from today's assignment to a target safely: batches, throttles and their progress.

mod advice;
pub mod advisor;
pub mod batches;
mod commands;
pub mod dir_moves;
pub mod disks;
mod files;
#[cfg(test)]
pub mod fixtures;
pub mod load;
mod network;
mod rate;
pub mod saved;
mod settings;
pub mod status;
pub mod steps;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

pub use advice::Advice;
pub use batches::MAX_COORDINATORS;
pub use rate::rate_risks;
pub use settings::Settings;
pub use status::{Overrides, State, Status};

use self::{
    advisor::Advisor,
    batches::{Schedule, TimeLimit},
    dir_moves::DirMover,
    disks::Disks,
    load::LoadEstimator,
    network::NetworkInput,
    steps::Step,
};
use crate::{
    formats::rollout::{Record, RecordedBroker, RecordedDir, VERSION},
    model::{
        cluster::{BrokerId, BrokerPositions, Cluster, Replicas},
        dir_plan::{DirMove, DirPlan},
        request::Request,
        units::BytesPerSec,
        volumes::Volumes,
    },
    parallel::both,
    text, verify,
};

/// Tried in turn where the network leaves the throttle little room above the live writes.
const SMALLER_BATCHES: [u32; 3] = [5, 2, 1];

/// A safe order for the changes, and how fast to run it.
#[derive(Clone, Debug, Default)]
pub struct Rollout {
    /// In running order.
    pub batches: Vec<Batch>,
    /// By broker position: the most bytes of replicas that it holds at any moment, from the start
    /// to the end. `Broker::other_bytes` is not included. `None` without sizes.
    pub peak_bytes: Option<Vec<u64>>,
    /// The same for each of the cluster's [`Volumes`].
    pub volume_peak_bytes: Vec<u64>,
    pub advice: Advice,
    /// Each changed partition, from start to end.
    changes: Vec<Step>,
    /// By batch.
    steps: Vec<Vec<Step>>,
    dirs: DirPlan,
    /// They follow the batches of `steps`. Each is sorted.
    dir_batches: Vec<Vec<DirMove>>,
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
    /// Replicas that change directory inside their broker. `bytes` is then theirs.
    pub log_dir_moves: u64,
}

/// The error of [`Rollout::new`] when disks leave no safe order. It names the blocking broker.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSafeOrder(String);

impl Rollout {
    /// Orders the way from `cluster.assignment()` to `after` and `dirs`, which may be anyone's plan as
    /// long as Kafka would accept it. `cluster` has been through [`Request::prepare`].
    ///
    /// A broker that `after` itself takes over the fill limit may fill to that level: judging the
    /// end state is the caller's job. Fails with [`NoSafeOrder`], or with
    /// [`verify::batches::UnsafeBatches`] if the packer has a bug.
    pub fn new(
        cluster: &Cluster,
        request: &Request,
        after: &[Replicas],
        dirs: &DirPlan,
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

        let volumes = Volumes::new(cluster, sizes);
        let disks = &Disks::new(cluster, positions, sizes, &volumes, dirs);
        let mover = DirMover { cluster, request, settings, writes };

        let pack = |time_limit,
                    settings: &Settings|
         -> anyhow::Result<(Schedule, Vec<_>, Advice)> {
            let mut schedule = batches::schedule(&batches::Problem {
                cluster,
                positions,
                request,
                sizes,
                changes: &changes,
                disks,
                copies_per_broker: settings.copies_per_broker(),
                time_limit,
            })?;
            let dir_batches = mover.schedule(&dirs.moves, &mut schedule.disks)?;
            let verify = || {
                let lists = schedule.batches.iter().map(|steps| targets(steps).collect());
                let lists = lists.collect_vec();
                verify::batches::check(cluster, request, after, &lists)?;
                let live = writes.map(|writes| (writes, mover.throttle(&dirs.moves)));
                verify::log_dirs::batches(cluster, request, dirs, &lists, &dir_batches, live)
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
                    dir_moves: mover.advise(&dir_batches, disks).as_ref(),
                }
                .advise()
            };
            let (advice, verified) = both(advise, verify);
            verified?;
            Ok((schedule, dir_batches, advice))
        };
        let only_reorders = dirs.moves.is_empty() && changes.iter().all(Step::only_reorders);
        let unrepaired = || unrepaired(cluster, request, after, &dead, only_reorders);
        let (packed, unrepaired) = both(|| pack(None, settings), unrepaired);
        let (mut schedule, mut dir_batches, mut advice) = packed?;
        let is_ours_to_choose = settings.batch_size.is_none() && settings.throttle.is_none();
        let settings = &mut settings.clone();
        for size in SMALLER_BATCHES.into_iter().filter(|_| is_ours_to_choose) {
            if !advice.is_crowded_by_writes() {
                break;
            }
            let smaller = Settings { batch_size: Some(size), ..settings.clone() };
            let (other, other_dirs, mut faster) = pack(None, &smaller)?;
            if faster.improves_on(&advice) {
                faster.assumptions.push(format!(
                    "It uses --batch-size {size}, since live writes would take most of the throttle in larger batches."
                ));
                (schedule, dir_batches, advice, *settings) = (other, other_dirs, faster, smaller);
            }
        }
        // A batch size limits only receivers, and one leader may be sending to many of them.
        if let Some(ceiling) = advice.ceiling_bytes_per_sec
            && is_ours_to_choose
            && advice.is_crowded_by_writes()
            && !advice.risks.is_empty()
        {
            let (seconds, throttle) = (u64::MAX, ceiling.0 / 2);
            let limit = TimeLimit { seconds, throttle, writes, spare: &network.spare };
            let (other, other_dirs, mut safer) = pack(Some(limit), settings)?;
            if safer.improves_on(&advice) {
                safer.assumptions.push(
                    "A leader sends few busy partitions at once, since their live writes would take most of the throttle."
                        .into(),
                );
                (schedule, dir_batches, advice) = (other, other_dirs, safer);
            }
        }
        // The throttle depends on the batches, so a time limit takes a second pass at the first's rate.
        if let (Some(seconds), Some(rate), Some(_)) =
            (settings.batch_time, advice.throttle_bytes_per_sec, sizes)
            && advice.batch_seconds.iter().any(|batch| batch.is_none_or(|batch| batch > seconds))
        {
            let limit = TimeLimit { seconds, throttle: rate.0, writes, spare: &network.spare };
            (schedule, dir_batches, advice) =
                pack(Some(limit), &Settings { throttle: Some(rate), ..settings.clone() })?;
        }

        let record = Record {
            version: VERSION,
            cluster_id: cluster.id.clone(),
            brokers: recorded_brokers(cluster, request, &network.spare),
            ignore_racks: request.ignore_racks,
            max_disk_fill: request.fill_limit(),
            batches: schedule.batches.len() + dir_batches.len(),
            log_dir_batches: dir_batches.len(),
            log_dir_throttle_bytes_per_sec: (advice
                .log_dirs
                .as_ref()
                .map(|moves| moves.throttle_bytes_per_sec))
            .or(settings.log_dir_throttle),
            log_dir_throttle_given: settings.log_dir_throttle.is_some(),
            emptied_log_dirs: (request.remove_log_dir.iter())
                .map(|dir| RecordedDir { broker: dir.broker, path: dir.path.clone() })
                .collect(),
            batch_size: settings.copies_per_broker(),
            elections: elections.len(),
            throttle_bytes_per_sec: advice.throttle_bytes_per_sec,
            throttle_given: settings.throttle.is_some() || settings.deadline.is_some(),
            floor_bytes_per_sec: advice.floor_bytes_per_sec,
            ceiling_bytes_per_sec: advice.ceiling_bytes_per_sec,
            write_bytes_per_sec: writes.map(|writes| BytesPerSec(total(writes.iter().copied()))),
            ..Record::default()
        };
        if settings.batch_time.is_some()
            && sizes.is_none()
            && advice.throttle_bytes_per_sec.is_some()
        {
            advice.warnings.push("Without sizes, --batch-time has no effect.".into());
        }
        if !changes.is_empty() || !dirs.moves.is_empty() {
            advice.warnings.extend(unrepaired);
        }
        let Schedule { batches: steps, disks: end } = schedule;
        let between = steps.iter().map(|steps| Batch::of(steps, sizes));
        let (brokers, volumes) = end.peak.split_at(cluster.brokers.len());
        let mut rollout = Self {
            batches: between
                .chain(dir_batches.iter().map(|moves| Batch::inside(moves, disks)))
                .collect(),
            peak_bytes: sizes.map(|_| brokers.to_vec()),
            volume_peak_bytes: volumes.to_vec(),
            dirs: dirs.clone(),
            dir_batches,
            advice,
            changes,
            steps,
            elections,
            record,
        };
        rollout.advice.commands = rollout.commands(cluster);
        Ok(rollout)
    }

    /// Leaves out the elections of the partitions for which `keep` is false.
    pub fn retain_elections(&mut self, keep: impl Fn(usize) -> bool) {
        self.elections.retain(|&partition| keep(partition));
        self.record.elections = self.elections.len();
    }

    /// For a rollback: takes over what the plan that it undoes knew of the network and the rates.
    pub fn keep_limits_of(&mut self, forward: &Record) {
        let record = &mut self.record;
        let ceiling = forward.ceiling_bytes_per_sec.or(forward.throttle_bytes_per_sec);
        record.ceiling_bytes_per_sec = ceiling.or(record.ceiling_bytes_per_sec);
        record.throttle_given = forward.throttle_given;
        record.log_dir_throttle_given = forward.log_dir_throttle_given;
        for broker in &mut record.brokers {
            broker.spare_bytes_per_sec =
                forward.broker(broker.id).and_then(|b| b.spare_bytes_per_sec);
        }
    }

    /// How many partitions need a leader election, whether or not their lists change.
    pub fn elections(&self) -> usize {
        self.elections.len()
    }

    /// How many of those are coordinators.
    pub fn coordinator_elections(&self, cluster: &Cluster) -> usize {
        self.elections.iter().filter(|&&index| is_coordinator(cluster, index)).count()
    }
}

impl Batch {
    fn of(steps: &[Step], sizes: Option<&[u64]>) -> Self {
        let copies = || steps.iter().flat_map(|step| step.added().map(|_| step.partition));
        Self {
            partitions: steps.len() as u64,
            copies: copies().count() as u64,
            bytes: sizes.map(|sizes| total(copies().map(|partition| sizes[partition]))),
            log_dir_moves: 0,
        }
    }

    fn inside(moves: &[DirMove], disks: &Disks) -> Self {
        let sizes = moves.iter().map(|step| disks.replica_size(step.broker, step.partition));
        Self {
            partitions: moves.iter().map(|step| step.partition).dedup().count() as u64,
            copies: 0,
            bytes: disks.has_sizes().then(|| total(sizes)),
            log_dir_moves: moves.len() as u64,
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
    let changed = lists.filter(|(_, (from, to))| **from != to[..]);
    changed
        .map(|(partition, (from, to))| Step {
            partition,
            from: Replicas::from_slice(&from),
            to: Replicas::from_slice(to),
        })
        .collect()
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
        let stays = after[index][..] == *partition.target();
        changes && !stays || broker.state.is_up() && !unwanted && !off_limits
    };
    (0..after.len()).filter(needs_one).collect()
}

fn is_coordinator(cluster: &Cluster, partition: usize) -> bool {
    cluster.topic_of(&cluster.partitions[partition]).is_coordinator()
}

/// The elections in groups that are each safe to run at once.
fn election_parts(cluster: &Cluster, elections: &[usize]) -> Vec<Vec<usize>> {
    batches::into_requests(elections.to_vec(), |&index| is_coordinator(cluster, index))
}

fn recorded_brokers(cluster: &Cluster, request: &Request, spare: &[u64]) -> Vec<RecordedBroker> {
    let brokers = cluster.brokers.iter().enumerate().map(|(position, broker)| {
        let spare = [load::sending(position), load::receiving(position)].map(|link| spare[link]);
        RecordedBroker {
            leaving: request.is_leaving(broker.id),
            spare_bytes_per_sec: (spare != [u64::MAX; 2]).then_some(spare),
            ..broker.into()
        }
    });
    brokers.collect()
}

/// Says so if the plan keeps replicas that will hold `apply` up.
fn unrepaired(
    cluster: &Cluster,
    request: &Request,
    after: &[Replicas],
    dead: &[BrokerId],
    only_reorders: bool,
) -> Option<String> {
    let keeps_one = |&index: &usize| {
        let partition = &cluster.partitions[index];
        let is_behind = |&broker: &BrokerId| match dead.binary_search(&broker) {
            Ok(_) => !only_reorders && !request.is_leaving(broker),
            Err(_) => partition.is_lagging(broker) && partition.replicas.contains(&broker),
        };
        partition.moving.is_none() && after[index].iter().any(is_behind)
    };
    let names = (0..after.len()).filter(keeps_one).map(|index| cluster.partition_name(index));
    let names = text::list(names);
    (!names.is_empty()).then(|| {
        format!(
            "The plan keeps replicas that are down, lost or out of sync, in {names}. `rackplan apply` \
             starts no move until they are back in sync or replaced."
        )
    })
}
