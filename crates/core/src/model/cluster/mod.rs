//! The one checked model of a cluster. Every source builds it and everything else reads it.

mod broker;
mod clients;
mod log_dir;
mod partition;
mod rate_source;

use std::borrow::Cow;

use crate::model::warning::Warning;

pub use broker::{Broker, BrokerId, BrokerState};
pub use clients::{Clients, Day, HOURS};
pub use log_dir::{DirIndex, FutureLog, LogDir, ReplicaDir, ReplicaDirs};
pub use partition::{Move, Partition, Pool, Replicas, Retention, Topic, without};
pub use rate_source::{RateSource, ReadsFrom};

/// One replica list for each of [`Cluster::partitions`], in the same order.
pub type Assignment = Vec<Replicas>;

/// A cluster at one moment.
///
/// Sources guarantee the order of each list, so the order of the input never reaches a plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub id: Option<String>,
    /// Sorted by id. Holds every broker that a replica list names, whether listed or not.
    pub brokers: Vec<Broker>,
    /// Sorted by name.
    pub topics: Vec<Topic>,
    /// Sorted by topic, then number. No list is empty or names a broker twice.
    pub partitions: Vec<Partition>,
    /// The voters of the KRaft controller quorum, sorted. Some or all may be no brokers. Empty with
    /// ZooKeeper, and `None` if unknown.
    pub quorum_voters: Option<Vec<BrokerId>>,
    /// It need not be a broker. `None` if unknown.
    pub active_controller: Option<BrokerId>,
    /// Whether anything described the brokers: a listing, a live cluster or `--racks`.
    pub brokers_described: bool,
    /// Whether there are signs that some partitions are missing.
    pub partial: bool,
    /// Where the rates came from, if rackplan measured them, in this run or for a snapshot.
    pub rate_source: Option<RateSource>,
    /// What the operator should know about the input, as whole sentences.
    pub warnings: Vec<Warning>,
}

impl Cluster {
    /// The position of a broker in [`Cluster::brokers`].
    pub fn broker_index(&self, id: BrokerId) -> Option<usize> {
        // Ids mostly run on without a gap.
        let guess = id.0.checked_sub(self.brokers.first()?.id.0)? as usize;
        match self.brokers.get(guess).is_some_and(|broker| broker.id == id) {
            true => Some(guess),
            false => self.brokers.binary_search_by_key(&id, |b| b.id).ok(),
        }
    }

    pub fn broker(&self, id: BrokerId) -> Option<&Broker> {
        self.broker_index(id).map(|index| &self.brokers[index])
    }

    /// A constant-time [`Cluster::broker_index`], for loops over every replica. A binary search
    /// makes a large plan up to 12% slower.
    pub fn broker_positions(&self) -> BrokerPositions {
        let mut positions = BrokerPositions::default();
        for (id, position) in self.brokers.iter().map(|b| b.id).zip(0..) {
            if id.0 < BrokerPositions::SMALL_IDS {
                positions.small.resize(id.0 as usize, u32::MAX);
                positions.small.push(position);
            } else {
                positions.large.insert(id, position);
            }
        }
        positions
    }

    /// Whether the broker is known to be a voter of the controller quorum too.
    pub fn is_voter(&self, id: BrokerId) -> bool {
        self.quorum_voters.as_ref().is_some_and(|voters| voters.contains(&id))
    }

    pub fn topic_of(&self, partition: &Partition) -> &Topic {
        &self.topics[partition.topic as usize]
    }

    /// Kafka's name for the partition at `index`, such as `orders-3`.
    pub fn partition_name(&self, index: usize) -> String {
        let partition = &self.partitions[index];
        format!("{}-{}", self.topic_of(partition).name, partition.number)
    }

    /// The position of a partition in [`Cluster::partitions`].
    pub fn partition_index(&self, topic: &str, number: u32) -> Option<usize> {
        let topic = self.topics.binary_search_by(|t| t.name.as_str().cmp(topic));
        let key = (topic.ok()? as u32, number);
        self.partitions.binary_search_by_key(&key, |p| (p.topic, p.number)).ok()
    }

    /// Today's assignment, with each moving partition at its target.
    pub fn assignment(&self) -> Assignment {
        self.partitions.iter().map(|partition| Replicas::from_slice(&partition.target())).collect()
    }

    pub fn is_up(&self, id: BrokerId) -> bool {
        self.broker(id).is_some_and(|broker| broker.state.is_up())
    }

    /// The place in `list` of the broker that leads: the first, or its stand-in while it is down.
    pub fn leading_place(&self, partition: &Partition, list: &[BrokerId]) -> usize {
        if self.is_up(list[0]) {
            return 0;
        }
        let running = (1..list.len()).filter(|&place| self.is_up(list[place]));
        let unlikely = |&place: &usize| {
            (partition.leader != Some(Some(list[place])), partition.is_lagging(list[place]))
        };
        running.min_by_key(unlikely).unwrap_or(0)
    }

    /// The same lists, each beginning with the broker that leads it.
    pub fn with_acting_leaders<'a>(&self, assignment: &'a [Replicas]) -> Cow<'a, [Replicas]> {
        let mut lists = Cow::Borrowed(assignment);
        if self.brokers.iter().any(|broker| !broker.state.is_up()) {
            for (partition, list) in self.partitions.iter().zip(lists.to_mut()) {
                let place = self.leading_place(partition, list);
                list[..=place].rotate_right(1);
            }
        }
        lists
    }

    /// The partition's `min.insync.replicas`: as known, else as `assumed`, else the usual for its RF.
    #[inline]
    pub fn min_isr(&self, partition: &Partition, assumed: Option<u32>) -> usize {
        // The setting does not change with a plan, so the guess follows today's RF.
        let removing = partition.moving.as_ref().map_or(0, |moving| moving.removing.len());
        let usual = if partition.replicas.len() >= 3 + removing { 2 } else { 1 };
        self.topic_of(partition).min_isr.or(assumed).unwrap_or(usual).max(1) as usize
    }

    /// Whether a new replica of the partition would have anything to copy from.
    pub fn has_live_copy(&self, partition: &Partition) -> bool {
        partition.leader != Some(None)
            && partition.replicas.iter().any(|&id| self.is_up(id) && !partition.is_lost(id))
    }

    /// Takes the rates of an earlier reading, for the partitions that it has too.
    pub fn take_rates_of(&mut self, earlier: &Self) {
        for partition in &mut self.partitions {
            let name = &self.topics[partition.topic as usize].name;
            if let Some(index) = earlier.partition_index(name, partition.number) {
                let known = &earlier.partitions[index];
                partition.write_bytes_per_sec = known.write_bytes_per_sec;
                partition.read_bytes_per_sec = known.read_bytes_per_sec;
                partition.messages_per_sec = known.messages_per_sec;
            }
        }
        for topic in &mut self.topics {
            let known = earlier.topics.binary_search_by(|other| other.name.cmp(&topic.name));
            known.into_iter().for_each(|at| topic.clients = earlier.topics[at].clients.clone());
        }
        self.rate_source = earlier.rate_source.clone();
    }

    /// Whether the rates come from a short sample, taken in this run or for a snapshot.
    pub fn has_sampled_rates(&self) -> bool {
        matches!(self.rate_source, Some(RateSource::Sample { .. }))
    }

    pub fn has_sizes(&self) -> bool {
        self.partitions.iter().any(|p| p.size_bytes.is_some())
    }

    pub fn has_write_rates(&self) -> bool {
        self.partitions.iter().any(|p| p.write_bytes_per_sec.is_some())
    }

    /// The size of a new copy of each partition, or `None` if no size is known.
    pub fn sizes(&self) -> Option<Vec<u64>> {
        self.estimated(Partition::copy_bytes)
    }

    /// What a new replica of each partition has to fetch. For a tiered topic that may be less than
    /// its size, to which the replica then grows.
    pub fn fetch_sizes(&self) -> Option<Vec<u64>> {
        let mut sizes = self.sizes()?;
        if self.topics.iter().any(|topic| topic.tiered) {
            for (size, partition) in sizes.iter_mut().zip(&self.partitions) {
                *size = partition.fetched_of(*size);
            }
        }
        Some(sizes)
    }

    /// Whether any topic has a daily pattern.
    pub fn has_day(&self) -> bool {
        self.topics.iter().any(|topic| topic.clients.has_day())
    }

    /// Each partition's write rate, or `None` if no rate is known. An estimate is lowered where the
    /// partition is known to take few messages.
    pub fn write_rates(&self) -> Option<Vec<u64>> {
        let mut rates = self.estimated(|p| p.write_bytes_per_sec)?;
        let lacks_bytes =
            |p: &Partition| p.write_bytes_per_sec.is_none() && p.messages_per_sec.is_some();
        if self.partitions.iter().any(lacks_bytes) {
            let both = self
                .partitions
                .iter()
                .filter_map(|p| p.write_bytes_per_sec.zip(p.messages_per_sec));
            let (bytes, messages) =
                both.fold((0.0, 0.0), |sum, own| (sum.0 + own.0 as f64, sum.1 + own.1 as f64));
            for (rate, partition) in rates.iter_mut().zip(&self.partitions) {
                let own =
                    partition.messages_per_sec.filter(|_| lacks_bytes(partition) && messages > 0.0);
                *rate =
                    own.map_or(*rate, |own| (*rate).min((own as f64 * bytes / messages) as u64));
            }
        }
        Some(rates)
    }

    /// A figure for every partition, or `None` if it is known for none. An unknown figure is never
    /// zero: it takes its topic's mean, or else the cluster's.
    pub fn estimated(&self, figure: impl Fn(&Partition) -> Option<u64>) -> Option<Vec<u64>> {
        let mut figures = Vec::with_capacity(self.partitions.len());
        figures.extend(self.partitions.iter().map_while(&figure));
        if figures.len() == self.partitions.len() {
            return (!figures.is_empty()).then_some(figures);
        }
        let mean = |partitions: &[Partition]| {
            let known = partitions.iter().filter_map(&figure);
            let (sum, count) = known.fold((0, 0), |(s, n), v| (s + u128::from(v), n + 1));
            sum.checked_div(count).map(|mean| mean as u64)
        };
        let cluster_mean = mean(&self.partitions)?;
        figures.clear();
        for topic in self.partitions.chunk_by(|a, b| a.topic == b.topic) {
            let estimate = mean(topic).unwrap_or(cluster_mean);
            figures.extend(topic.iter().map(|p| figure(p).unwrap_or(estimate)));
        }
        Some(figures)
    }
}

/// Maps broker ids to positions in [`Cluster::brokers`].
#[derive(Debug, Default)]
pub struct BrokerPositions {
    /// By id.
    small: Vec<u32>,
    large: rustc_hash::FxHashMap<BrokerId, u32>,
}

impl BrokerPositions {
    /// Nearly every cluster's ids are below this, and a table is several times as fast as a hash.
    const SMALL_IDS: u32 = 1 << 14;

    /// The position of a broker that the cluster has.
    #[inline]
    pub fn of(&self, id: BrokerId) -> usize {
        *self.small.get(id.0 as usize).unwrap_or_else(|| &self.large[&id]) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brokers_are_found_on_both_sides_of_a_gap() {
        let brokers = [2, 3, 5, 6, 1001].map(|id| Broker::new(BrokerId(id))).into();
        let cluster = Cluster { brokers, ..Cluster::default() };
        let found = [1, 2, 3, 4, 5, 6, 7, 1001].map(|id| cluster.broker_index(BrokerId(id)));
        assert_eq!(found, [None, Some(0), Some(1), None, Some(2), Some(3), None, Some(4)]);
        assert_eq!(Cluster::default().broker_index(BrokerId(0)), None);
    }
}
