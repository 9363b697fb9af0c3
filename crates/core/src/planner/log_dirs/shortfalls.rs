//! What a plan leaves undone in log directories.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{BalanceGoal, DiskUsage, LogDirs};
use crate::{
    model::warning::Warning,
    plan::{Plan, Unmet},
    text,
};

impl LogDirs<'_> {
    /// `usage` are those at the end of the plan.
    pub(super) fn note_shortfalls(
        &self,
        goal: Option<BalanceGoal>,
        usage: &DiskUsage,
        plan: &mut Plan,
    ) {
        let request = self.request;
        let unmet = |cause| Unmet { cause, partitions: Vec::new() };
        let left_behind = self.left_in_removed_dirs(plan);
        plan.unmet.extend(left_behind.into_iter().chain(self.unplaced_in_removed_dirs()));
        if goal == Some(BalanceGoal::Even) {
            plan.unmet.extend(self.uneven(usage).map(unmet));
        }
        let must_relieve = request.repair || (goal.is_some() && !request.is_targeted());
        match self.overfull(goal, usage) {
            Some(cause) if must_relieve => plan.unmet.push(unmet(cause)),
            cause => plan.warnings.extend(cause.map(Warning::StaysFull)),
        }
    }

    fn left_in_removed_dirs(&self, plan: &Plan) -> Vec<Unmet> {
        let moved: FxHashSet<_> =
            plan.dirs.moves.iter().map(|step| (step.partition, step.broker)).collect();
        let mut by_reason = BTreeMap::<_, Vec<String>>::new();
        for (index, id, _) in self.in_removed_dirs() {
            let partition = &self.cluster.partitions[index];
            // An evicted replica that stays has been reported already.
            if (plan.after[index].contains(&id) || partition.moving.is_some())
                && !moved.contains(&(index, id))
                && !plan.restrictions.evicts(partition, id)
                && let Some(skip_reason) = self.skip_reason(index, id, &plan.after[index])
            {
                by_reason.entry(skip_reason).or_default().push(self.cluster.partition_name(index));
            }
        }
        let unmet = by_reason.into_iter().map(|(skip_reason, partitions)| Unmet {
            cause: format!(
                "Some replicas stay in a log directory that is to be emptied. {}",
                skip_reason.cause(self.cluster)
            ),
            partitions: partitions.into_iter().unique().collect(),
        });
        unmet.collect()
    }

    /// Logs that a removed directory has or is getting, and that the assignment does not put there.
    fn unplaced_in_removed_dirs(&self) -> Vec<Unmet> {
        let mut unmet = Vec::new();
        for (position, broker) in self.cluster.brokers.iter().enumerate() {
            for (index, dir) in (0..).zip(broker.dirs()).filter(|(_, dir)| !dir.failed) {
                let placed = self.volumes.dirs[position][usize::from(index)].replicas;
                let arriving =
                    dir.future_logs.iter().map(|log| format!("{}-{}", log.topic, log.partition));
                let partitions = dir.strays.iter().cloned().chain(arriving).collect_vec();
                if self.request.empties(broker, index)
                    && (dir.logs > placed || !partitions.is_empty())
                {
                    let cause = format!(
                        "{}:{} has logs that the assignment does not put there, so the plan cannot move them. \
                         Let any moves end, and read the whole cluster with rights to describe every topic.",
                        broker.id, dir.path
                    );
                    unmet.push(Unmet { cause, partitions });
                }
            }
        }
        unmet
    }

    fn uneven(&self, usage: &DiskUsage) -> Option<String> {
        let uneven = (0..self.cluster.brokers.len()).flat_map(|broker| {
            let bands = self.volumes.of_broker(broker).zip(self.even_bands(broker, usage));
            bands.filter(|&(volume, (low, high))| !(low..=high).contains(&usage.volumes()[volume]))
        });
        let names = text::list(uneven.map(|(volume, _)| {
            self.volumes.describe(self.cluster, volume, usage.volumes()[volume])
        }));
        let way_out = match self.request.max_bytes {
            Some(_) => "Raise --max-bytes, or plan again once this plan has run",
            None => {
                "The replicas that could move are too large, or the other directories too near the fill limit"
            }
        };
        (!names.is_empty()).then(|| {
            format!("Some log directories stay far from their broker's fill: {names}. {way_out}.")
        })
    }

    /// Skips a broker's only volume, which the warning about the broker covers.
    fn overfull(&self, goal: Option<BalanceGoal>, usage: &DiskUsage) -> Option<String> {
        let limit = self.request.fill_limit();
        let over = (0..self.limits.len()).filter(|&volume| {
            usage.volumes()[volume] > self.limits[volume] && !self.volumes.is_alone(volume)
        });
        let names =
            text::list(over.map(|volume| {
                self.volumes.describe(self.cluster, volume, usage.volumes()[volume])
            }));
        let way_out = match goal {
            None => "--repair relieves it",
            Some(_) if self.request.max_bytes.is_some() => {
                "Raise --max-bytes, or plan again once this plan has run"
            }
            Some(_) => {
                "Its broker's other directories have no room for the replicas that could move. Add a disk or a broker, free some space, or raise --max-disk-fill"
            }
        };
        (!names.is_empty()).then(|| {
            format!("A log directory stays above the fill limit of {limit}: {names}. {way_out}.")
        })
    }
}
