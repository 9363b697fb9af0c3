//! How far a plan is inside the brokers, judged from where their log directories show each replica.

use std::collections::BTreeSet;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    formats::{reassignment::TopicPartition, run_records::DirChange},
    model::{
        cluster::{BrokerId, Cluster, DirIndex},
        dir_plan::{DirPlan, Placement},
        transfer::Transfer,
        volumes::{Volumes, replica_size},
    },
    rollout::{
        load,
        saved::{SavedDir, SavedPlan},
    },
    text,
};

/// A replica that is yet to get to its directory from another of the same broker.
#[derive(Clone, Copy, Debug)]
pub struct DirStep<'a> {
    pub batch: usize,
    pub partition: usize,
    pub broker: BrokerId,
    /// `None` if the input does not show where it is.
    pub from: Option<DirIndex>,
    pub to: &'a str,
    pub size: u64,
    /// The size of its future log, once it is moving.
    pub copied: Option<u64>,
}

pub struct DirProgress<'a> {
    pub volumes: Volumes,
    /// The new replicas' directories, where the cluster shows those.
    pub named: DirPlan,
    /// In running order. It includes new replicas that Kafka has put elsewhere than it was asked to,
    /// which happens if their broker restarts in between.
    pub left: Vec<DirStep<'a>>,
    /// How many of the plan's moves have ended.
    pub done: usize,
    /// The plan's moves whose replica is lost, or is no longer on its broker.
    pub gone: Vec<SavedDir<'a>>,
}

/// Whether a directory that the plan empties may be taken out of `log.dirs`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct EmptiedDir {
    pub broker: BrokerId,
    pub path: String,
    pub is_empty: bool,
    /// The verdict and its grounds, as whole sentences.
    pub detail: String,
}

impl DirStep<'_> {
    pub fn is_moving(&self) -> bool {
        self.copied.is_some()
    }

    /// Under a name that stays valid from one reading of the cluster to the next.
    pub fn named(&self, cluster: &Cluster) -> DirChange {
        let name = TopicPartition::of(cluster, self.partition);
        DirChange { name, broker: self.broker, log_dir: self.to.into() }
    }

    pub fn lacking(&self) -> u64 {
        self.size.saturating_sub(self.copied.unwrap_or(0))
    }

    /// The directory that it is going to, if the cluster shows it.
    pub fn target(&self, cluster: &Cluster) -> Option<DirIndex> {
        cluster.broker(self.broker)?.dir_index(self.to)
    }
}

impl<'a> DirProgress<'a> {
    pub fn new(plan: &SavedPlan<'a>, cluster: &Cluster) -> Self {
        let sizes = cluster.has_dirs_to_choose().then(|| cluster.sizes()).flatten();
        let working = |saved: &SavedDir| {
            let broker = cluster.broker(saved.broker)?;
            broker.dir_index(saved.path).filter(|&dir| !broker.dir(dir).failed)
        };
        let placement = |new: &SavedDir| {
            Some(Placement { partition: new.partition, broker: new.broker, dir: working(new)? })
        };
        let mut progress = Self {
            volumes: Volumes::new(cluster, sizes.as_deref()),
            named: DirPlan {
                new_replicas: plan.new_dirs.iter().filter_map(placement).collect(),
                moves: Vec::new(),
            },
            left: Vec::new(),
            done: 0,
            gone: Vec::new(),
        };
        let step = |batch: usize, saved: &SavedDir<'a>| {
            let (partition, broker) = (&cluster.partitions[saved.partition], saved.broker);
            let topic = &cluster.topic_of(partition).name;
            let logs =
                working(saved).zip(cluster.broker(broker)).map(|(dir, b)| &b.dir(dir).future_logs);
            let future = logs
                .into_iter()
                .flatten()
                .find(|log| log.partition == partition.number && log.topic == *topic);
            DirStep {
                batch,
                partition: saved.partition,
                broker,
                from: partition.dir_on(broker),
                to: saved.path,
                size: replica_size(cluster, sizes.as_deref(), saved.partition, broker),
                copied: future.map(|log| log.bytes),
            }
        };
        for planned in &plan.dir_moves {
            let (to, partition) = (&planned.to, &cluster.partitions[planned.to.partition]);
            if !partition.replicas.contains(&to.broker) || partition.is_lost(to.broker) {
                progress.gone.push(*to);
            } else if working(to).is_some_and(|dir| partition.dir_on(to.broker) == Some(dir)) {
                progress.done += 1;
            } else {
                progress.left.push(step(planned.batch, to));
            }
        }
        for new in &plan.new_dirs {
            let partition = &cluster.partitions[new.partition];
            if let Some((now, wanted)) = partition.dir_on(new.broker).zip(working(new))
                && now != wanted
                && partition.moving.is_none()
                && !partition.is_lost(new.broker)
            {
                progress.left.push(step(plan.batches.len() - 1, new));
            }
        }
        progress
    }

    pub fn moving(&self) -> impl Iterator<Item = &DirStep<'a>> + Clone {
        self.left.iter().filter(|step| step.is_moving())
    }

    pub fn bytes_left(&self) -> u64 {
        self.left.iter().map(DirStep::lacking).sum()
    }

    /// `None` if the moves never end.
    pub fn seconds_left(&self, throttle: u64, writes: Option<&[u64]>) -> Option<u64> {
        let work = |step: &DirStep| {
            let writes_per_sec = writes.map_or(0, |writes| writes[step.partition]);
            (step.broker, Transfer { bytes: step.lacking(), writes_per_sec })
        };
        let loads = self.batches().map(|steps| load::inside_brokers(steps.iter().map(work)));
        load::total_seconds(&loads.collect_vec(), throttle)
    }

    pub fn batches(&self) -> impl Iterator<Item = &[DirStep<'a>]> {
        self.left.chunk_by(|a, b| a.batch == b.batch)
    }

    /// The running brokers that have moves left, and of which the input does not show every replica.
    pub fn unseen(&self, cluster: &Cluster) -> BTreeSet<BrokerId> {
        let unplaced = self.left.iter().filter(|step| step.from.is_none()).map(|step| step.broker);
        unplaced.filter(|&id| cluster.is_up(id)).collect()
    }
}

impl EmptiedDir {
    pub fn of(id: BrokerId, path: &str, cluster: &Cluster) -> Self {
        let broker = cluster.broker(id).filter(|broker| !broker.dirs().is_empty());
        let obstacle = match broker.map(|broker| (broker, broker.dir_index(path))) {
            None => Some("the broker's log directories were not seen".into()),
            Some((_, None)) => None,
            Some((broker, Some(dir))) if broker.dir(dir).failed => {
                let lost =
                    (0..cluster.partitions.len()).filter(|&p| cluster.partitions[p].is_lost(id));
                let names = text::list(lost.map(|index| cluster.partition_name(index)));
                (!names.is_empty())
                    .then(|| format!("it has failed, and the replicas of {names} are not replaced"))
            }
            Some((broker, Some(dir))) => {
                let logs = broker.dir(dir).logs;
                (logs > 0).then(|| format!("it still holds {}", text::count(logs, "log")))
            }
        };
        let detail = match &obstacle {
            Some(obstacle) => format!("Keep log directory {id}:{path}: {obstacle}."),
            None => format!(
                "Log directory {id}:{path} holds no replica. Take it out of log.dirs before a new one \
                 lands in it, unless it holds the broker's metadata log."
            ),
        };
        Self { broker: id, path: path.into(), is_empty: obstacle.is_none(), detail }
    }
}
