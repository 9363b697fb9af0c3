//! The report of `top`: the heaviest topics or partitions.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{ClusterFacts, Subject, VERSION};
use crate::{
    model::{
        cluster::{BrokerId, Cluster},
        filling::{Disk, growth_rate},
        resource::{Input, Resource},
        units::Fraction,
        warning::Warning,
    },
    text,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Disk,
    In,
    Out,
    Growth,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Asked {
    /// Null for the whole cluster.
    pub broker: Option<BrokerId>,
    pub by: Measure,
    /// Whether partitions are listed, or topics.
    pub partitions: bool,
    pub limit: usize,
}

/// What `rackplan top` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TopReport {
    pub version: u32,
    pub cluster: ClusterFacts,
    #[serde(flatten)]
    pub asked: Asked,
    /// The heaviest first. Those with none of the load are left out.
    pub heaviest: Vec<Heavy>,
    pub warnings: Vec<Warning>,
}

/// Figures are over all its replicas, or those on the one broker, and null if unknown.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Heavy {
    pub name: String,
    /// Of the load that the list is ordered by.
    pub share: Fraction,
    pub disk_bytes: Option<u64>,
    /// From producers and leaders, in its own busiest hour.
    pub in_bytes_per_sec: Option<u64>,
    /// To consumers and followers, in its own busiest hour.
    pub out_bytes_per_sec: Option<u64>,
    /// Its mean writes, where retention does not delete as much.
    pub growth_bytes_per_sec: Option<u64>,
}

impl Measure {
    pub const ALL: [Self; 4] = [Self::Disk, Self::In, Self::Out, Self::Growth];

    pub fn name(self) -> &'static str {
        ["disk", "in", "out", "growth"][self as usize]
    }

    /// The resource that it is, or follows from.
    pub fn resource(self) -> Resource {
        [Resource::DISK, Resource::INGRESS, Resource::EGRESS, Resource::INGRESS][self as usize]
    }
}

impl Heavy {
    pub fn figure(&self, measure: Measure) -> Option<u64> {
        [self.disk_bytes, self.in_bytes_per_sec, self.out_bytes_per_sec, self.growth_bytes_per_sec]
            [measure as usize]
    }
}

impl TopReport {
    pub fn new(subject: Subject, asked: Asked) -> Result<Self> {
        let cluster = subject.cluster;
        if let Some(id) = asked.broker {
            let ids = cluster.brokers.iter().map(|broker| broker.id);
            ensure!(
                cluster.broker(id).is_some(),
                "there is no broker {id}. The brokers are {}",
                text::list(ids)
            );
        }
        let heaviest = heaviest(subject, asked).with_context(|| {
            let needs = match asked.by {
                Measure::Growth => "partition sizes and write rates",
                by => by.resource().row().needs,
            };
            let causes = cluster.warnings.iter().map(|warning| format!("\n{warning}")).join("");
            format!("--by {} needs {needs}, which the input lacks{causes}", asked.by.name())
        })?;
        let warnings = cluster.warnings.clone();
        Ok(Self {
            version: VERSION,
            cluster: ClusterFacts::new(subject),
            asked,
            heaviest,
            warnings,
        })
    }
}

/// `None` if what they are to be ordered by is unknown.
pub fn heaviest(Subject { cluster, request, .. }: Subject, asked: Asked) -> Option<Vec<Heavy>> {
    let running = |list: &[BrokerId]| list.iter().filter(|&&id| cluster.is_up(id)).count() as u8;
    let rfs = cluster.partitions.iter().map(|partition| running(&partition.target())).collect_vec();
    let input = Input::new(cluster, request.consumers(), &rfs);
    let on = asked.broker.map(|broker| Disk { broker, dir: None });
    let sums = Measure::ALL.map(|measure| {
        let loads = measure.resource().loads(&input)?;
        let load = |index: usize, id, leads| {
            let partition = &cluster.partitions[index];
            match measure {
                Measure::Disk => partition.size_on(id).unwrap_or(loads[index].leader),
                _ if !cluster.is_up(id) => 0,
                Measure::Growth => growth_rate(cluster.topic_of(partition), partition, id),
                Measure::In | Measure::Out => loads[index].on(leads),
            }
        };
        let is_known = measure != Measure::Growth || input.sizes.is_some();
        is_known.then(|| sums(cluster, on, asked.partitions, load))
    });
    let most = largest(sums[asked.by as usize].as_ref()?, asked.limit).map(|(at, share)| {
        let [disk_bytes, in_bytes_per_sec, out_bytes_per_sec, growth_bytes_per_sec] =
            sums.each_ref().map(|sums| Some(sums.as_ref()?[at]));
        let name = if asked.partitions {
            cluster.partition_name(at)
        } else {
            cluster.topics[at].name.clone()
        };
        Heavy { name, share, disk_bytes, in_bytes_per_sec, out_bytes_per_sec, growth_bytes_per_sec }
    });
    Some(most.collect())
}

/// Adds up each replica's `load`, by topic or by partition. That takes the partition's position, the
/// broker, and whether it leads.
pub(super) fn sums(
    cluster: &Cluster,
    on: Option<Disk>,
    by_partition: bool,
    load: impl Fn(usize, BrokerId, bool) -> u64,
) -> Vec<u64> {
    let mut sums =
        vec![0; if by_partition { cluster.partitions.len() } else { cluster.topics.len() }];
    for (index, partition) in cluster.partitions.iter().enumerate() {
        if on.is_none_or(|disk| disk.holds(cluster, partition)) {
            let list = partition.target();
            let leader = list[cluster.leading_place(partition, &list)];
            let counted = list.iter().filter(|&&id| on.is_none_or(|disk| disk.broker == id));
            sums[if by_partition { index } else { partition.topic as usize }] +=
                counted.map(|&id| load(index, id, id == leader)).sum::<u64>();
        }
    }
    sums
}

/// The positions of the `count` largest amounts above zero, each with its share of them all.
pub(super) fn largest(amounts: &[u64], count: usize) -> impl Iterator<Item = (usize, Fraction)> {
    let all = amounts.iter().map(|&amount| amount as f64).sum::<f64>();
    let some = (0..amounts.len()).filter(|&at| amounts[at] > 0);
    let most = some.k_smallest_by_key(count.min(amounts.len()), |&at| (Reverse(amounts[at]), at));
    most.map(move |at| (at, Fraction(amounts[at] as f64 / all)))
}
