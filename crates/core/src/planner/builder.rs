//! Turns a checked request into the optimiser's problem.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use anyhow::Result;
use itertools::Itertools;

use super::{log_dirs::Room, repair, safety, scope::Scope};
use crate::{
    model::{
        cluster::{Cluster, Partition, without},
        disk_usage::DiskUsage,
        goal::Goal,
        request::Request,
        warning::Warning,
    },
    objective::Objective,
    problem::{Broker, Constraints, Copying, List, Problem},
};

/// Owns what a [`Problem`] borrows.
pub struct ProblemBuilder<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    room: &'a Room,
    pub today: Vec<List>,
    replaced: BTreeMap<usize, List>,
    topics: Vec<Range<usize>>,
    /// By broker: the bytes that it holds today. All 0 if sizes are unknown.
    held: Vec<i64>,
    pub scope: Scope,
    pub objective: Arc<Objective>,
    pub warnings: Vec<Warning>,
}

impl<'a> ProblemBuilder<'a> {
    pub fn new(cluster: &'a Cluster, request: &'a Request, room: &'a Room) -> Result<Self> {
        safety::refuse_unknown_racks(cluster, request)?;
        let mut warnings = Vec::new();
        safety::check_request(cluster, request, &mut warnings)?;
        let positions = cluster.broker_positions();
        let list =
            |p: &Partition| p.target().iter().map(|&id| positions.of(id) as Broker).collect();
        let mut today: Vec<List> = cluster.partitions.iter().map(list).collect();
        let held = DiskUsage::of_brokers(cluster, cluster.sizes().as_deref());
        let held: Vec<i64> = held.into_iter().map(|bytes| bytes as i64).collect();
        let mut receives = safety::receivers(cluster, request, &held, &mut warnings)?;
        room.restrictions.closed.iter().for_each(|&id| receives[positions.of(id)] = false);
        let open = repair::open_partitions(cluster, request, &today, &held);
        let mut scope = Scope::new(cluster, request, room, &today, &receives, &open);
        let mut objective =
            Objective::new(cluster, request, scope.partitions.iter().map(|p| p.rf.into()));
        if !open.is_empty() {
            repair::rank_least_change_first(&mut objective.goals);
        }
        for &index in objective.hot_spots.iter().filter(|&&index| scope.demands[index].is_none()) {
            let class = scope.partitions[index].class;
            scope.partitions[index] = Constraints::pinned(today[index].clone(), class);
        }
        // The optimiser counts load at the first replica, so a stand-in for one that is down goes first.
        for (index, constraints) in scope.partitions.iter_mut().enumerate() {
            if constraints.is_pinned()
                && !cluster.brokers[usize::from(constraints.current[0])].state.is_up()
            {
                let partition = &cluster.partitions[index];
                today[index][..=cluster.leading_place(partition, &partition.target())]
                    .rotate_right(1);
                *constraints = Constraints::pinned(today[index].clone(), constraints.class);
            }
        }
        for (&broker, &margin) in &room.margins {
            objective.fill_limits[broker] =
                objective.fill_limits[broker].map(|limit| (limit - margin as i64).max(0));
        }
        let notices = safety::notices(cluster, request, &objective);
        let warnings = [notices, warnings, std::mem::take(&mut scope.warnings)].concat();

        let sizes = cluster.partitions.chunk_by(|a, b| a.topic == b.topic).map(<[_]>::len);
        let topics =
            sizes.scan(0, |end, size| Some(std::mem::replace(end, *end + size)..*end)).collect();
        let replaced = (scope.replaced.iter())
            .map(|(&p, ids)| (p, ids.iter().map(|&id| positions.of(id) as Broker).collect()))
            .collect();
        Ok(Self {
            cluster,
            request,
            room,
            today,
            replaced,
            topics,
            held,
            scope,
            objective: Arc::new(objective),
            warnings,
        })
    }

    /// The copies that `--replace-broker` dictates, and what the `moves` goal pays for them.
    pub fn dictated(&self) -> (Copying, i64) {
        let (mut copying, mut moves) = (Copying::default(), 0);
        for (&partition, list) in &self.scope.replaced {
            let before = &self.cluster.partitions[partition].replicas;
            let added = without(list, before).count() as i64;
            copying.replicas += added;
            copying.bytes +=
                added * self.objective.sizes.as_ref().map_or(0, |s| s[partition] as i64);
            moves += added * self.objective.copy_cost(partition);
        }
        (copying, moves)
    }

    /// A broker may stay above the cap only where the request leaves no way to bring it under.
    fn replica_caps(&self) -> Vec<i64> {
        let Some(cap) = self.request.replica_cap() else { return Vec::new() };
        let mut kept = vec![0; self.cluster.brokers.len()];
        let may_shed = !self.request.is_targeted();
        for (constraints, today) in self.scope.partitions.iter().zip(&self.today) {
            let stays = |broker: &&Broker| !may_shed || constraints.must_keep().contains(broker);
            today.iter().filter(stays).for_each(|&broker| kept[usize::from(broker)] += 1);
        }
        kept.into_iter().map(|kept: i64| kept.max(cap.into())).collect()
    }

    /// A broker that starts above the fill limit may not end fuller than it began, and none may grow by
    /// more than its volumes have room for.
    fn disk_limits(&self) -> Vec<Option<i64>> {
        let limits = self.objective.fill_limits.iter().zip(&self.held).enumerate();
        let limit = |(broker, (limit, &held)): (usize, (&Option<i64>, &i64))| {
            let growth = self.room.growth.get(&broker).and_then(|&bytes| i64::try_from(bytes).ok());
            let inside = growth
                .filter(|_| self.objective.staying[broker])
                .map(|bytes| held.saturating_add(bytes));
            limit.map(|limit| limit.max(held)).into_iter().chain(inside).min()
        };
        limits.map(limit).collect_vec()
    }

    pub fn problem(&self) -> Problem<'_> {
        let Self { request, objective, scope, .. } = self;
        let (dictated, dictated_moves) = self.dictated();
        let left = |budget: Option<u64>, spent: i64| {
            budget.and_then(|max| i64::try_from(max).ok()).map_or(i64::MAX, |max| max - spent)
        };
        let budget = Copying {
            replicas: left(request.max_moves, dictated.replicas),
            bytes: left(request.max_bytes.map(|bytes| bytes.0), dictated.bytes),
        };
        let mut ranks = objective.goals.clone();
        ranks.retain(|&goal| goal != Goal::Failover);
        if let Some(moves) =
            ranks.iter().position(|&g| g == Goal::Moves).filter(|_| objective.sizes.is_some())
        {
            ranks.insert(moves + 1, Goal::Copies);
        }
        Problem {
            objective,
            ranks,
            today: &self.today,
            replaced: &self.replaced,
            partitions: &scope.partitions,
            topics: &self.topics,
            receivers: &scope.receivers,
            disk_limits: self.disk_limits(),
            replica_caps: self.replica_caps(),
            max_violations: Vec::new(),
            peak_limits: Vec::new(),
            dictated_moves,
            budget,
            is_rebalance: !request.is_targeted(),
        }
    }
}
