//! Which brokers can stop together: now, and in the course of a rolling restart.
//!
//! Both go by replica lists, never by rack labels. A partition must keep its min ISR. One with no
//! replica to spare loses `acks=all` writes in any restart, so it must only keep one replica. The
//! controller quorum must keep its majority, or with two voters the other one.

mod grouping;
pub mod order;
pub mod stop;

use std::time::Duration;

use crate::{
    model::{
        cluster::{BrokerId, Cluster, Partition, Replicas},
        request::Request,
        resource::Resource,
    },
    objective::{Objective, Outage, Outages},
};

/// What only a live cluster shows.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// The voters that are behind the active controller.
    pub lagging_voters: Vec<BrokerId>,
    /// How long a follower that has stopped fetching can still be listed as in sync.
    pub isr_delay: Duration,
    /// What could not be read and why, as whole sentences.
    pub unread: Vec<String>,
}

/// A cluster, and what may be assumed about it.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a Request,
    pub assumed_min_isr: Option<u32>,
    /// `None` for saved files.
    pub health: Option<&'a Health>,
}

/// What no order of restarts can spare. Partitions are positions in the cluster's.
#[derive(Clone, Debug, Default)]
pub struct Unavoidable {
    /// These have one replica.
    pub offline: Vec<usize>,
    /// These need every replica for their min ISR.
    pub unwritable: Vec<usize>,
    /// With fewer than three voters, the controller stops with any of them.
    pub controller: bool,
}

/// A running broker's network out while others are stopped.
#[derive(Clone, Copy, Debug)]
pub struct Survivor {
    pub broker: BrokerId,
    pub egress: u64,
    pub capacity: u64,
}

impl Survivor {
    pub fn utilisation(self) -> f64 {
        self.egress as f64 / self.capacity as f64
    }

    pub fn is_overloaded(self) -> bool {
        self.egress > self.capacity
    }
}

/// The replicas of a partition, or the voters of the quorum.
struct Members {
    /// Those that count when all is well.
    all: Replicas,
    /// Those that count now.
    in_sync: Replicas,
    /// How many must be in sync for it to take writes.
    min: usize,
}

impl Members {
    fn has_none_to_spare(&self) -> bool {
        self.all.len() <= self.min
    }

    /// How many in-sync members a stop must leave.
    fn needed(&self) -> usize {
        if self.has_none_to_spare() { usize::from(self.all.len() > 1) } else { self.min }
    }
}

impl Situation<'_> {
    fn replicas(&self, partition: &Partition) -> Members {
        let target = partition.target();
        let all: Replicas =
            target.iter().copied().filter(|&id| !partition.is_observing(id)).collect();
        let is_in_sync = |&id: &BrokerId| {
            self.cluster.is_up(id) && !partition.is_lagging(id) && partition.leader != Some(None)
        };
        let in_sync = all.iter().copied().filter(is_in_sync).collect();
        Members { all, in_sync, min: self.cluster.min_isr(partition, self.assumed_min_isr) }
    }

    /// Empty with ZooKeeper, or if they are unknown.
    fn voters(&self) -> Members {
        let all: Replicas = self.cluster.quorum_voters.iter().flatten().copied().collect();
        let is_caught_up = |id: &BrokerId| match self.health {
            Some(health) => !health.lagging_voters.contains(id),
            None => self.cluster.broker(*id).is_none_or(|broker| broker.state.is_up()),
        };
        let in_sync = all.iter().copied().filter(is_caught_up).collect();
        Members { min: all.len() / 2 + 1, all, in_sync }
    }

    /// For each group of broker positions, the busiest of the brokers that its stop adds load to.
    /// `None` without read and write rates, or without every running broker's network capacity.
    fn busiest_survivors(&self, groups: &[Vec<usize>]) -> Option<Vec<Option<Survivor>>> {
        let Self { cluster, request, .. } = *self;
        let mut running = cluster.brokers.iter().filter(|broker| broker.state.is_up());
        if !running.all(|broker| broker.network_bytes_per_sec > Some(0)) {
            return None;
        }
        // Midway through a rolling restart, many preferred leaders are not leading.
        let mut lists = cluster.assignment();
        for (partition, list) in cluster.partitions.iter().zip(&mut lists) {
            let leader = list.iter().position(|&id| partition.leader == Some(Some(id)));
            list[..=leader.unwrap_or(0)].rotate_right(1);
        }
        let objective = Objective::of(cluster, request, &lists);
        objective.resource(Resource::EGRESS)?;
        let (usual, outages) = Outages::of_groups(cluster, &objective, &lists, groups);
        let busiest = |Outage { carried, .. }| {
            let each = cluster.brokers.iter().zip(carried).zip(&usual);
            let survivors = each.filter_map(|((broker, carried), usual)| {
                let today = usual.map_or(0, |own| own.egress);
                let egress = carried.map(|own| own.egress).filter(|&egress| egress > today)? as u64;
                Some(Survivor {
                    broker: broker.id,
                    egress,
                    capacity: broker.network_bytes_per_sec?,
                })
            });
            survivors.rev().max_by(|a, b| a.utilisation().total_cmp(&b.utilisation()))
        };
        Some(outages.into_iter().map(busiest).collect())
    }
}

impl Unavoidable {
    /// Notes the partition at `index` if a stop of any of its replicas harms it.
    fn note(&mut self, index: usize, replicas: &Members) {
        match replicas.all.len() {
            1 => self.offline.push(index),
            _ if replicas.has_none_to_spare() => self.unwritable.push(index),
            _ => {}
        }
    }
}
