//! What each broker's network carries in ordinary work, and so what it can spare for copies.

use itertools::Itertools;

use super::{
    link::{self, receiving, sending},
    load,
    steps::Step,
};
use crate::model::{
    cluster::{BrokerId, BrokerPositions, Cluster, Partition, Replicas},
    day::{self, Parts},
    request::Request,
    resource::{Input, Load, Resource},
    units::BytesPerSec,
};

/// The share of a broker's bandwidth that may be in use.
const USABLE_SHARE: f64 = 0.8;
/// Copies compete with clients for a saturated link, and are taken to win this share of it.
const MIN_COPY_SHARE: f64 = 0.05;

pub struct Network {
    /// By link: the bytes a second that are left for copying. `u64::MAX` if its capacity is unknown.
    pub spare: Vec<u64>,
    /// Of the brokers that send or receive a copy and have a known capacity, the one that can spare least.
    pub tightest: Option<Headroom>,
    /// Whether a broker of unknown capacity takes part in a copy.
    pub has_unknown_capacity: bool,
    /// Whether consumers' reads were given, and not assumed.
    pub has_reads: bool,
}

#[derive(Clone, Copy)]
pub struct Headroom {
    pub broker: BrokerId,
    pub capacity: u64,
    /// Its ordinary traffic in the direction of the copies. `None` without write rates.
    pub traffic: Option<u64>,
    /// The highest throttle that is safe for it.
    pub ceiling: u64,
}

pub struct NetworkInput<'a> {
    pub cluster: &'a Cluster,
    pub positions: &'a BrokerPositions,
    pub request: &'a Request,
    pub after: &'a [Replicas],
    pub changes: &'a [Step],
    /// By partition, scaled to `--write-rate` if that was given.
    pub writes: Option<&'a [u64]>,
    /// For brokers whose own capacity is unknown.
    pub bandwidth: Option<BytesPerSec>,
}

impl NetworkInput<'_> {
    pub fn measure(&self) -> Network {
        let Self { cluster, positions, request, .. } = *self;
        let capacities = self.capacities();
        let mut network = Network {
            spare: vec![u64::MAX; link::count(cluster)],
            tightest: None,
            has_unknown_capacity: true,
            has_reads: false,
        };
        if capacities.iter().all(Option::is_none) {
            return network;
        }
        network.has_reads = request.fan_out.is_some()
            || cluster.partitions.iter().any(|p| p.read_bytes_per_sec.is_some());
        // Traffic shifts as the plan runs, so each link counts at its busier end.
        let traffic = self.writes.map(|writes| {
            let [start, end] = [&cluster.assignment(), self.after].map(|l| self.traffic(l, writes));
            start.into_iter().zip(end).map(|(start, end)| start.max(end)).collect_vec()
        });
        let mut is_used = vec![false; link::count(cluster)];
        for change in self.changes.iter().filter(|change| change.copies()) {
            let leader = load::leader(cluster, positions, &cluster.partitions[change.partition]);
            // Of several copies, the later ones may come from whoever leads by then.
            let is_handed_on =
                change.added().count() > 1 && leader.is_some_and(|id| !change.to.contains(&id));
            for id in leader.into_iter().chain(is_handed_on.then_some(change.to[0])) {
                is_used[sending(positions.of(id))] = true;
            }
            change.added().for_each(|id| is_used[receiving(positions.of(id))] = true);
        }

        network.has_unknown_capacity = (0..capacities.len())
            .any(|at| capacities[at].is_none() && (is_used[sending(at)] || is_used[receiving(at)]));
        let mut headrooms = Vec::new();
        for (position, (broker, capacity)) in cluster.brokers.iter().zip(capacities).enumerate() {
            let Some(capacity) = capacity else { continue };
            let links = [sending(position), receiving(position)];
            let used = traffic.as_ref().map(|traffic| links.map(|link| traffic[link]));
            for (link, used) in links.into_iter().zip(used.unwrap_or_default()) {
                let least = (capacity as f64 * MIN_COPY_SHARE) as u64;
                network.spare[link] = capacity.saturating_sub(used).max(least);
            }
            for link in links.into_iter().filter(|&link| is_used[link]) {
                let traffic = traffic.as_ref().map(|traffic| traffic[link]);
                let usable = (capacity as f64 * USABLE_SHARE) as u64;
                let ceiling = usable.saturating_sub(traffic.unwrap_or(usable / 2));
                headrooms.push(Headroom { broker: broker.id, capacity, traffic, ceiling });
            }
        }
        network.tightest = headrooms.into_iter().min_by_key(|headroom| headroom.ceiling);
        network
    }

    /// By broker position.
    pub fn capacities(&self) -> Vec<Option<u64>> {
        let fallback = self.bandwidth.map(|bandwidth| bandwidth.0);
        self.cluster.brokers.iter().map(|b| b.network_bytes_per_sec.or(fallback)).collect()
    }

    /// By link, in its busiest hour: producers, followers and consumers together.
    pub fn traffic(&self, lists: &[Replicas], writes: &[u64]) -> Vec<u64> {
        let lists = &self.cluster.with_acting_leaders(lists);
        let received = writes.iter().copied().map(Load::on_every_replica).collect();
        let each = lists.iter().zip(writes).zip(self.egress(lists, writes));
        let (to_followers, to_consumers) = each
            .map(|((list, writes), all)| {
                let replicated = writes.saturating_mul(list.len() as u64 - 1).min(all.leader);
                (Load::on_leader(replicated), Load { leader: all.leader - replicated, ..all })
            })
            .unzip();
        let directions =
            [[to_followers, to_consumers], [received, vec![Load::default(); writes.len()]]];
        let [sent, received] = directions.map(|parts| Parts(parts).by_broker(self.cluster, lists));
        let busiest = |day| day::busiest(day).1.round() as u64;
        let mut traffic = vec![0; link::count(self.cluster)];
        for (at, (sent, received)) in sent.iter().zip(&received).enumerate() {
            (traffic[sending(at)], traffic[receiving(at)]) = (busiest(sent), busiest(received));
        }
        traffic
    }

    /// By partition.
    pub fn egress(&self, lists: &[Replicas], writes: &[u64]) -> Vec<Load> {
        let Self { cluster, request, .. } = *self;
        let factors = lists.iter().map(|list| list.len() as u8).collect_vec();
        let total = |rates: &[u64]| rates.iter().map(|&rate| rate as f64).sum::<f64>();
        let input = Input::new(cluster, request.consumers(), &factors);
        let measured = input.write_rates.as_deref().map_or(0.0, total);
        match Resource::EGRESS.loads(&input) {
            // Reads rise with the writes when those are scaled to a peak.
            Some(loads) => {
                let scale = if measured > 0.0 { total(writes) / measured } else { 1.0 };
                let scaled = |load: u64| (load as f64 * scale) as u64;
                let each = |load: Load| Load {
                    leader: scaled(load.leader),
                    follower: scaled(load.follower),
                };
                loads.into_iter().map(each).collect()
            }
            None => {
                let each = |((partition, &writes), factor): ((&Partition, &u64), u8)| {
                    let assumed = (writes as f64 * request.fan_out.unwrap_or(1.0)) as u64;
                    let reads = partition.read_bytes_per_sec.unwrap_or(assumed);
                    let to_followers = writes.saturating_mul(u64::from(factor) - 1);
                    Load { leader: reads.saturating_add(to_followers), follower: 0 }
                };
                cluster.partitions.iter().zip(writes).zip(factors).map(each).collect()
            }
        }
    }
}
