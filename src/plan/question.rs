//! A checked request, in the numbers that the optimiser takes.

use anyhow::Result;
use itertools::Itertools;

use super::{safety, scope::Scope};
use crate::{
    model::{
        cluster::{Cluster, Partition},
        request::Request,
    },
    objective::Objective,
    optimise::problem::{Broker, Copying, Freedom, List, Problem},
};

pub struct Question<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    /// Today's lists.
    pub before: Vec<List>,
    /// By broker: the bytes that it holds today, if sizes are known.
    held: Option<Vec<u64>>,
    pub scope: Scope,
    pub objective: Objective,
    pub warnings: Vec<String>,
}

impl<'a> Question<'a> {
    pub fn new(cluster: &'a Cluster, request: &'a Request) -> Result<Self> {
        safety::refuse_unknown_racks(cluster, request)?;
        let mut warnings = safety::notices(cluster, request);
        safety::check_request(cluster, request, &mut warnings)?;
        let positions = cluster.broker_positions();
        let list = |partition: &Partition| {
            partition.target().iter().map(|&id| positions.of(id) as Broker).collect()
        };
        let before: Vec<List> = cluster.partitions.iter().map(list).collect();
        let held = cluster.sizes().map(|sizes| {
            let mut held = vec![0; cluster.brokers.len()];
            for (list, size) in before.iter().zip(sizes) {
                list.iter().for_each(|&broker| held[usize::from(broker)] += size);
            }
            held
        });
        let receives = safety::receivers(cluster, request, held.as_deref(), &mut warnings)?;
        let scope = Scope::new(cluster, request, &before, receives);
        let objective = Objective::new(
            cluster,
            request,
            scope.partitions.iter().map(|freedom| freedom.rf.into()),
        );
        Ok(Self { cluster, request, before, held, scope, objective, warnings })
    }

    /// The copies that `--replace-broker` dictates, and what the `moves` goal pays for them.
    pub fn dictated(&self) -> (Copying, i64) {
        let (mut copying, mut moves) = (Copying::default(), 0);
        for (&partition, list) in &self.scope.replaced {
            let before = &self.cluster.partitions[partition].replicas;
            let added = list.iter().filter(|broker| !before.contains(broker)).count() as i64;
            copying.replicas += added;
            copying.bytes +=
                added * self.objective.sizes.as_ref().map_or(0, |sizes| sizes[partition] as i64);
            moves += added * self.objective.copy_cost(partition);
        }
        (copying, moves)
    }

    /// `partitions` are the scope's, handed over because they are too large to copy lightly.
    pub fn problem(&self, partitions: Vec<Freedom>) -> Problem<'_> {
        let Self { cluster, request, objective, .. } = self;
        let (dictated, dictated_moves) = self.dictated();
        let left = |budget: Option<u64>, spent: i64| {
            budget.and_then(|most| i64::try_from(most).ok()).map_or(i64::MAX, |most| most - spent)
        };
        let disk_limit = |(index, broker)| {
            Some(
                request.disk_limit(broker)?.max(self.held.as_ref()?.as_slice().get(index).copied()?)
                    as i64,
            )
        };
        let ends = cluster.partitions.chunk_by(|a, b| a.topic == b.topic).scan(0, |end, topic| {
            *end += topic.len();
            Some(*end)
        });
        let longest = partitions.iter().map(|freedom| freedom.rf).max().unwrap_or(0);
        Problem {
            objective,
            partitions,
            topics: [0]
                .into_iter()
                .chain(ends)
                .tuple_windows()
                .map(|(start, end)| start..end)
                .collect(),
            receives: self.scope.receives.clone(),
            leads: self.scope.leads.clone(),
            least_crowding: (0..=longest)
                .map(|rf| objective.topology.min_violations(rf.into()))
                .collect(),
            disk_limits: cluster.brokers.iter().enumerate().map(disk_limit).collect(),
            dictated_moves,
            budget: Copying {
                replicas: left(request.max_moves, dictated.replicas),
                bytes: left(request.max_bytes.map(|bytes| bytes.0), dictated.bytes),
            },
            repeatable: !request.is_targeted()
                && request.max_moves.is_none()
                && request.max_bytes.is_none(),
        }
    }
}
