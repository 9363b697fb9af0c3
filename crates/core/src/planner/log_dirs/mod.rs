//! Plans log directories, before and after the optimiser, which treats each broker as one disk.
//!
//! | Step | Module | Job |
//! |---|---|---|
//! | Before | `emptying` | Finds room for the replicas of a removed directory, or sends them off the broker |
//! | Before | `room` | Tells the optimiser what each broker can take, and less if a plan then does not fit |
//! | After | `placing` | Gives each new replica a directory |
//! | After | `balancing` | Moves replicas between a broker's volumes, to even them out or relieve a full one |
//!
//! Intra-broker moves run after the copies between them, so each step starts from the last one's
//! end.

mod balancing;
mod emptying;
mod placing;
mod room;
mod shortfalls;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use self::balancing::BalanceGoal;
pub use self::{placing::UnplacedReplica, room::Room};
use super::rules::SkipReason;
use crate::{
    model::{
        cluster::{BrokerId, BrokerState, Cluster, DirIndex, without},
        dir_plan::{DirMove, DirPlan, default_throttle},
        disk_usage::DiskUsage,
        goal::Goal,
        request::Request,
        transfer::{RateLimit, Transfer},
        units::Bytes,
        volumes::{Volumes, replica_size},
    },
    plan::Plan,
};

/// What stays the same while a request's directories are planned.
pub struct LogDirs<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    sizes: Option<Vec<u64>>,
    writes: Option<Vec<u64>>,
    volumes: Volumes,
    today: DiskUsage,
    /// By volume: the bytes of replicas that bring it to the fill limit.
    limits: Vec<u64>,
    /// By volume: its directories that may be given replicas.
    open_dirs: Vec<Vec<DirIndex>>,
    /// By topic.
    selected: Vec<bool>,
    /// Replicas that have a future log already.
    under_way: FxHashSet<(usize, BrokerId)>,
}

impl<'a> LogDirs<'a> {
    /// `None` if the cluster leaves nothing to choose.
    pub fn new(cluster: &'a Cluster, request: &'a Request) -> Option<Self> {
        if !cluster.has_dirs_to_choose() {
            return None;
        }
        let sizes = cluster.sizes();
        let volumes = Volumes::new(cluster, sizes.as_deref());
        let open_dirs = volumes.all.iter().map(|volume| {
            let broker = &cluster.brokers[volume.broker];
            let is_open =
                |&dir: &DirIndex| !broker.dir(dir).cordoned && !request.empties(broker, dir);
            volume.dirs.iter().copied().filter(is_open).collect()
        });
        let under_way = cluster.brokers.iter().flat_map(|broker| {
            let logs = broker.dirs().iter().flat_map(|dir| &dir.future_logs);
            logs.filter_map(|log| {
                Some((cluster.partition_index(&log.topic, log.partition)?, broker.id))
            })
        });
        Some(Self {
            cluster,
            request,
            limits: volumes.all.iter().map(|volume| volume.limit(request.fill_limit())).collect(),
            open_dirs: open_dirs.collect(),
            selected: cluster.topics.iter().map(|topic| request.selects(topic)).collect(),
            under_way: under_way.collect(),
            today: DiskUsage::today(cluster, sizes.as_deref(), &volumes),
            sizes,
            writes: cluster.write_rates(),
            volumes,
        })
    }

    /// Adds the directories to a plan that was made within `room`. The inner error has the new
    /// replicas that fit no volume of their broker.
    pub fn complete(
        &self,
        room: &Room,
        plan: &mut Plan,
    ) -> Result<Result<(), Vec<UnplacedReplica>>> {
        let stays = |step: &&DirMove| plan.after[step.partition].contains(&step.broker);
        let mut moves = room.emptying.iter().filter(stays).copied().collect_vec();
        let (new_replicas, mut usage) = match self.place(plan, &moves) {
            Ok(placed) => placed,
            Err(unplaced) => return Ok(Err(unplaced)),
        };
        moves.iter().for_each(|step| self.make(step, &mut usage));

        let copied = plan.changes.iter().flat_map(|change| {
            let partition = &self.cluster.partitions[change.partition];
            without(&plan.after[change.partition], &partition.replicas)
                .map(move |id| partition.fetched_of(self.size(change.partition, id)))
        });
        let needed =
            copied.chain(moves.iter().map(|step| self.size(step.partition, step.broker))).sum();
        let budget = self.request.max_bytes.map_or(u64::MAX, |most| most.0);
        ensure!(
            needed <= budget,
            "with its moves between log directories the plan needs {}, which is over the budget. \
             Raise --max-bytes, or take some topics at a time with --topics",
            Bytes(needed)
        );

        let goal = self.goal(plan);
        if let Some(goal) = goal {
            moves.extend(self.balance(goal, plan, &moves, &mut usage, budget - needed));
        }
        plan.dirs = DirPlan { new_replicas, moves };
        self.note_shortfalls(goal, &usage, plan);
        plan.warnings.extend(room.warnings(self));
        Ok(Ok(()))
    }

    /// The goal of intra-broker moves, apart from emptying a directory. `None` if there is no other
    /// goal.
    fn goal(&self, plan: &Plan) -> Option<BalanceGoal> {
        let request = self.request;
        // Where only the volumes' sizes are known, the optimiser has no `fill` goal to show for it.
        let has_fill_goal = request.goals.is_empty() || plan.objective.goals.contains(&Goal::Fill);
        let relieves =
            request.repair || (has_fill_goal && !request.is_targeted() && !request.leaders_only);
        if request.balance_log_dirs {
            Some(BalanceGoal::Even)
        } else {
            relieves.then_some(BalanceGoal::UnderLimit)
        }
    }

    fn size(&self, partition: usize, broker: BrokerId) -> u64 {
        replica_size(self.cluster, self.sizes.as_deref(), partition, broker)
    }

    /// How much a replica grows while it moves alone at the default throttle.
    fn growth(&self, partition: usize, broker: BrokerId) -> u64 {
        let writes_per_sec = self.writes.as_ref().map_or(0, |writes| writes[partition]);
        let transfer = Transfer { bytes: self.size(partition, broker), writes_per_sec };
        let seconds = transfer.seconds(RateLimit::throttle(default_throttle(writes_per_sec)));
        writes_per_sec.saturating_mul(seconds.expect("the default throttle is above the writes"))
    }

    fn position(&self, broker: BrokerId) -> usize {
        self.cluster.broker_index(broker).expect("the cluster has every broker of its lists")
    }

    /// The volumes of the broker at this position that may be given replicas.
    fn open_volumes(&self, position: usize) -> impl Iterator<Item = usize> + Clone + '_ {
        self.volumes.of_broker(position).filter(|&volume| !self.open_dirs[volume].is_empty())
    }

    /// The open directory with the fewest bytes on a volume.
    fn dir_on(&self, volume: usize, usage: &DiskUsage) -> DirIndex {
        let dirs = &usage.dirs[self.volumes.all[volume].broker];
        let held = |&dir: &DirIndex| {
            (dirs[usize::from(dir)].replica_bytes, dirs[usize::from(dir)].replicas)
        };
        self.open_dirs[volume].iter().copied().min_by_key(held).expect("the volume is open")
    }

    fn make(&self, step: &DirMove, usage: &mut DiskUsage) {
        let (position, size) = (self.position(step.broker), self.size(step.partition, step.broker));
        usage.remove_from_dir(position, step.from, size);
        usage.add_to_dir(position, step.to, size);
    }

    /// Why a replica must not change directory, if there is such a reason. `list` is the
    /// partition's list after the plan. Kafka's tool sends the list with the directory, and Kafka
    /// rejects a list that names a cordoned broker.
    fn skip_reason(&self, index: usize, broker: BrokerId, list: &[BrokerId]) -> Option<SkipReason> {
        let partition = &self.cluster.partitions[index];
        let topic = self.cluster.topic_of(partition);
        let is_unusable = |&&id: &&BrokerId| {
            let state = self.cluster.brokers[self.position(id)].state;
            state == BrokerState::Cordoned || (id == broker && !state.is_up())
        };
        let reasons = [
            (self.request.freezes(topic), SkipReason::Frozen),
            (!self.selected[partition.topic as usize], SkipReason::Filtered),
            (topic.deleting, SkipReason::Deleting),
            (
                partition.moving.is_some() || self.under_way.contains(&(index, broker)),
                SkipReason::Moving,
            ),
            (topic.constrained, SkipReason::Constrained),
            (partition.leader == Some(None), SkipReason::NoLiveCopy),
        ];
        let skip_reason =
            reasons.into_iter().find_map(|(applies, skip_reason)| applies.then_some(skip_reason));
        skip_reason.or_else(|| list.iter().find(is_unusable).map(|&id| SkipReason::Unusable(id)))
    }
}
