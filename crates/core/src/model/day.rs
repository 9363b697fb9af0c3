//! Loads by the hour of the day.
//!
//! Topics peak at different hours, so the sum of their peaks overstates a broker that has a mix,
//! and makes it look as busy as one whose topics all peak together.

use itertools::Itertools;

use super::{
    cluster::{Clients, Cluster, HOURS, Replicas},
    resource::{Input, Load, Resource},
};

/// Three hours pin down any mix of patterns that rise and fall once a day.
const MAX_PEAKS: usize = 3;
/// An hour is a further peak if it has this much of one broker's mean load that no earlier peak has.
const MIN_UNSEEN_SHARE: f64 = 0.1;
/// A topic that is below this part of its rate at every peak is counted in full at the last.
const MIN_SEEN_PART: f64 = 0.7;

/// One figure for each hour from 00:00 UTC.
pub type ByHour = [f64; HOURS];

/// By partition, at its own peak: the load that follows its writes, and the load that follows its reads.
pub struct Parts(pub [Vec<Load>; 2]);

impl Parts {
    pub fn of(cluster: &Cluster, input: &Input, resource: Resource) -> Option<Self> {
        let part = |factors| resource.loads(&input.scaled(cluster, |_| factors));
        Some(Self([part([1.0, 0.0])?, part([0.0, 1.0])?]))
    }

    /// By broker position. Each list begins with the broker that leads.
    pub fn by_broker(&self, cluster: &Cluster, lists: &[Replicas]) -> Vec<ByHour> {
        let (positions, brokers) = (cluster.broker_positions(), cluster.brokers.len());
        let (mut days, mut in_topic) = (vec![[0.0; HOURS]; brokers], vec![None; brokers]);
        let (mut index, mut touched) = (0, Vec::new());
        for partitions in cluster.partitions.chunk_by(|a, b| a.topic == b.topic) {
            for _ in partitions {
                for (place, at) in lists[index].iter().map(|&id| positions.of(id)).enumerate() {
                    touched.extend(in_topic[at].is_none().then_some(at));
                    let sums: &mut [f64; 2] = in_topic[at].get_or_insert_default();
                    (0..2).for_each(|kind| sums[kind] += self.0[kind][index].on(place == 0) as f64);
                }
                index += 1;
            }
            let clients = &cluster.topic_of(&partitions[0]).clients;
            let factors: [_; HOURS] = std::array::from_fn(|hour| clients.at(hour));
            for at in touched.drain(..) {
                let [writes, reads] = in_topic[at].take().unwrap_or_default();
                for (load, factors) in days[at].iter_mut().zip(factors) {
                    *load += writes * factors[0] + reads * factors[1];
                }
            }
        }
        days
    }

    /// The hours in which brokers must be held to their limit, the cluster's busiest first.
    ///
    /// If no topic is busier in some hour than at an earlier peak, that hour can surprise no broker.
    /// So each further peak is the hour with the most load that the earlier ones do not show.
    pub fn peaks(&self, cluster: &Cluster) -> Peaks {
        let mut days = vec![[0.0; 2]; cluster.topics.len()];
        for (index, partition) in cluster.partitions.iter().enumerate() {
            let followers = partition.replicas.len() as u64 - 1;
            for (sum, loads) in days[partition.topic as usize].iter_mut().zip(&self.0) {
                *sum += (loads[index].leader + loads[index].follower * followers) as f64;
            }
        }
        let days = days.into_iter().zip(&cluster.topics).map(|([writes, reads], topic)| {
            std::array::from_fn(|hour| {
                writes * topic.clients.at(hour)[0] + reads * topic.clients.at(hour)[1]
            })
        });
        let days: Vec<ByHour> = days.collect();
        let (mut hours, mut seen, mut least) = (Vec::new(), vec![0.0; days.len()], None);
        while hours.len() < MAX_PEAKS {
            let unseen = |hour: usize| {
                days.iter().zip(&seen).map(|(day, seen)| (day[hour] - seen).max(0.0)).sum()
            };
            let (hour, unseen) = busiest(&std::array::from_fn(unseen));
            if !hours.is_empty() && Some(unseen) <= least {
                break;
            }
            least.get_or_insert(MIN_UNSEEN_SHARE * unseen / cluster.brokers.len() as f64);
            seen.iter_mut().zip(&days).for_each(|(seen, day)| *seen = day[hour].max(*seen));
            hours.push(hour);
        }
        Peaks(hours)
    }
}

/// At least one hour.
pub struct Peaks(Vec<usize>);

impl Peaks {
    /// The rates at the peak of this rank, if the day has so many.
    pub fn input(&self, cluster: &Cluster, input: &Input, rank: usize) -> Option<Input> {
        let hour = *self.0.get(rank)?;
        let factors = |clients: &Clients| {
            let (now, seen, own) =
                (clients.at(hour), clients.peak(self.0.iter().copied()), clients.peak(0..HOURS));
            let is_missed =
                |kind: usize| rank + 1 == MAX_PEAKS && seen[kind] < MIN_SEEN_PART * own[kind];
            [0, 1].map(|kind| if is_missed(kind) { own[kind] } else { now[kind] })
        };
        Some(input.scaled(cluster, factors))
    }
}

/// The first of the hours with the highest figure, and that figure.
pub fn busiest(day: &ByHour) -> (usize, f64) {
    let hour = day.iter().position_min_by(|a, b| b.total_cmp(a)).unwrap_or(0);
    (hour, day[hour])
}
