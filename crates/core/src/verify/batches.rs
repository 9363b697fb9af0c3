//! Checks batches before they are written, by playing them against the cluster.
//!
//! The check takes plain replica lists, and shares no logic with the packer: it has its own count of
//! racks, in-sync replicas and bytes on disk.

use itertools::Itertools;

use crate::model::{
    cluster::{BrokerId, BrokerPositions, BrokerState, Cluster, Partition, Replicas},
    request::Request,
};

/// Kafka's controller takes no more changes in one request.
const KAFKA_REQUEST_LIMIT: usize = 10_000;

/// Positions in the cluster's partitions, each with the replica list that the batch gives it.
pub type Batch<'a> = Vec<(usize, &'a [BrokerId])>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rule {
    #[error("is empty, or has more partitions than Kafka takes at once")]
    BatchSize,
    #[error("is listed twice")]
    ListedTwice,
    #[error("gets a list that Kafka would reject or never finish moving to")]
    RejectedList,
    #[error("is copied to a broker that the plan does not give it")]
    StrayCopy,
    #[error("gets several new replicas at once")]
    SeveralCopies,
    #[error("has fewer replicas than both its start and its end")]
    FewerReplicas,
    #[error("is on fewer racks or zones than both its start and its end")]
    FewerRacks,
    #[error("has fewer in-sync replicas than both its start and its end")]
    FewerInSync,
    #[error("loses an in-sync replica before a lagging one")]
    InSyncDroppedFirst,
    #[error("is fuller than the fill limit, its start and its end")]
    DiskOverfilled,
    #[error("does not end as planned")]
    WrongEnd,
}

/// The first broken rule, which always means a bug in the packer.
#[derive(Debug, thiserror::Error)]
#[error("after batch {batch}, {subject} {rule}. This is a bug in rackplan; please report it")]
pub struct UnsafeBatches {
    /// Counted from 1.
    pub batch: usize,
    /// The partition, broker or batch at fault.
    pub subject: String,
    pub rule: Rule,
}

impl UnsafeBatches {
    /// `batch` is counted from 0.
    fn at(batch: usize, subject: String, rule: Rule) -> Self {
        Self { batch: batch + 1, subject, rule }
    }
}

/// Checks that `batches` lead safely from `cluster.assignment()` to `after`.
pub fn check(
    cluster: &Cluster,
    request: &Request,
    after: &[Replicas],
    batches: &[Batch],
) -> Result<(), UnsafeBatches> {
    let start = cluster.assignment();
    let rules = ListRules::new(cluster, request);
    let mut disks = DiskUse::new(cluster, request, &start, after);
    // By partition: its list so far, and the last batch that changed it.
    let mut state = start.iter().map(|list| (list.as_slice(), None)).collect_vec();

    for (number, batch) in batches.iter().enumerate() {
        let fault = |subject, rule| Err(UnsafeBatches::at(number, subject, rule));
        if batch.is_empty() || batch.len() > KAFKA_REQUEST_LIMIT {
            return fault("the batch".into(), Rule::BatchSize);
        }
        let mut dropped = Vec::new();
        for &(index, next) in batch {
            let (now, last_batch) = state[index];
            if last_batch == Some(number) {
                return fault(cluster.partition_name(index), Rule::ListedTwice);
            }
            let partition = &cluster.partitions[index];
            if let Some(rule) = rules.broken(partition, &start[index], now, next, &after[index]) {
                return fault(cluster.partition_name(index), rule);
            }
            for &broker in next.iter().filter(|broker| !now.contains(broker)) {
                disks.add(index, broker);
                if disks.is_overfilled(broker) {
                    return fault(format!("broker {broker}"), Rule::DiskOverfilled);
                }
            }
            dropped.extend(now.iter().filter(|b| !next.contains(b)).map(|&broker| (index, broker)));
            state[index] = (next, Some(number));
        }
        // Kafka deletes an old replica only once its move has ended.
        for (index, broker) in dropped {
            disks.remove(index, broker);
        }
    }

    match (0..after.len()).find(|&index| state[index].0 != after[index].as_slice()) {
        Some(index) => {
            let last_batch = batches.len().saturating_sub(1);
            Err(UnsafeBatches::at(last_batch, cluster.partition_name(index), Rule::WrongEnd))
        }
        None => Ok(()),
    }
}

/// The rules that one partition's lists must keep.
struct ListRules<'a> {
    cluster: &'a Cluster,
    positions: BrokerPositions,
    /// For racks and then zones, by broker position: the first broker with the same label.
    domains: [Vec<usize>; 2],
}

impl<'a> ListRules<'a> {
    fn new(cluster: &'a Cluster, request: &Request) -> Self {
        let brokers = &cluster.brokers;
        let one_rack = request.ignore_racks || brokers.iter().all(|b| b.rack.is_none());
        let racks = brokers.iter().map(|b| b.rack.as_ref()).collect_vec();
        let zones = brokers.iter().map(|b| b.rack.as_ref().map(|r| b.zone.as_ref().unwrap_or(r)));
        let domains = [racks, zones.collect()].map(|labels| {
            let domain = |own: usize| match labels[own] {
                _ if one_rack => 0,
                // An unlabelled broker is not known to share a rack with any other.
                None => own,
                label => labels.iter().position(|other| *other == label).unwrap_or(own),
            };
            (0..labels.len()).map(domain).collect()
        });
        Self { cluster, positions: cluster.broker_positions(), domains }
    }

    fn state(&self, broker: BrokerId) -> BrokerState {
        self.cluster.brokers[self.positions.of(broker)].state
    }

    /// The rule, if any, that is broken by going from `now` to `next` between `start` and `end`.
    fn broken(
        &self,
        partition: &Partition,
        start: &[BrokerId],
        now: &[BrokerId],
        next: &[BrokerId],
        end: &[BrokerId],
    ) -> Option<Rule> {
        let added = || next.iter().filter(|broker| !now.contains(broker));
        let is_usable = |broker: &BrokerId| self.state(*broker) == BrokerState::Live;
        if added().any(|broker| !end.contains(broker)) {
            return Some(Rule::StrayCopy);
        }
        // A move may keep no dead or cordoned broker, so one step replaces them all.
        if added().count() > 1 && now.iter().all(is_usable) {
            return Some(Rule::SeveralCopies);
        }
        // The planned list itself is for the plan's verifier to judge.
        if next == end {
            return None;
        }

        let falls =
            |count: &dyn Fn(&[BrokerId]) -> usize| count(next) < count(start).min(count(end));
        // A move ends only once its new replicas are in sync.
        let in_sync = |&broker: &BrokerId| {
            self.state(broker).is_up() && !(start.contains(&broker) && partition.is_lagging(broker))
        };
        let drops_in_sync = now.iter().any(|b| !next.contains(b) && is_usable(b) && in_sync(b));
        let has_duplicate = (1..next.len()).any(|place| next[..place].contains(&next[place]));
        if next.is_empty()
            || has_duplicate
            || next.iter().any(|broker| !is_usable(broker) && !end.contains(broker))
        {
            Some(Rule::RejectedList)
        } else if falls(&|list| list.len()) {
            Some(Rule::FewerReplicas)
        } else if self.domains.iter().any(|domains| falls(&|list| self.covered(domains, list))) {
            Some(Rule::FewerRacks)
        } else if falls(&|list| list.iter().filter(|broker| in_sync(broker)).count()) {
            Some(Rule::FewerInSync)
        } else if drops_in_sync && next.iter().any(|b| !in_sync(b) && !end.contains(b)) {
            Some(Rule::InSyncDroppedFirst)
        } else {
            None
        }
    }

    /// How many racks or zones hold a copy on a running broker.
    fn covered(&self, domains: &[usize], list: &[BrokerId]) -> usize {
        let running = list.iter().filter(|&&broker| self.state(broker).is_up());
        let domains = running.map(|&broker| domains[self.positions.of(broker)]);
        domains.sorted().dedup().count()
    }
}

/// Bytes of replicas on each broker, while the batches are played.
struct DiskUse<'a> {
    cluster: &'a Cluster,
    positions: BrokerPositions,
    /// By partition. Empty if sizes are unknown.
    sizes: Vec<u64>,
    /// By broker position.
    used: Vec<u128>,
    /// By broker position: the highest of its fill limit, its start and its end.
    allowed: Vec<u128>,
}

impl<'a> DiskUse<'a> {
    fn new(cluster: &'a Cluster, request: &Request, start: &[Replicas], end: &[Replicas]) -> Self {
        let mut disks = Self {
            cluster,
            positions: cluster.broker_positions(),
            sizes: cluster.sizes().unwrap_or_default(),
            used: Vec::new(),
            allowed: Vec::new(),
        };
        let (start, end) = (disks.totals(start), disks.totals(end));
        for (position, broker) in cluster.brokers.iter().enumerate() {
            let limit = request.disk_limit(broker).map_or(u128::MAX, u128::from);
            disks.allowed.push(limit.max(start[position]).max(end[position]));
        }
        disks.used = start;
        disks
    }

    fn totals(&self, lists: &[Replicas]) -> Vec<u128> {
        let mut totals = vec![0; self.cluster.brokers.len()];
        for (index, list) in lists.iter().enumerate() {
            for &broker in list {
                totals[self.positions.of(broker)] += self.bytes(index, broker);
            }
        }
        totals
    }

    fn bytes(&self, index: usize, broker: BrokerId) -> u128 {
        let Some(&size) = self.sizes.get(index) else { return 0 };
        self.cluster.partitions[index].size_on(broker).unwrap_or(size).into()
    }

    fn add(&mut self, index: usize, broker: BrokerId) {
        self.used[self.positions.of(broker)] += self.bytes(index, broker);
    }

    fn remove(&mut self, index: usize, broker: BrokerId) {
        self.used[self.positions.of(broker)] -= self.bytes(index, broker);
    }

    fn is_overfilled(&self, broker: BrokerId) -> bool {
        let position = self.positions.of(broker);
        self.used[position] > self.allowed[position]
    }
}

#[cfg(test)]
mod tests;
