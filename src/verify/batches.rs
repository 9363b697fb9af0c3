//! Checks batches before they are written, by playing them against the cluster.
//!
//! It takes plain replica lists and shares no logic with the code that packs them: it has its own
//! count of racks, in-sync replicas and bytes on disk.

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
    #[error("gets a list that Kafka would reject")]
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

/// The first broken rule. It always means a bug in the packer.
#[derive(Debug, thiserror::Error)]
#[error("after batch {batch}, {subject} {rule}. This is a bug in rackplan; please report it")]
pub struct UnsafeBatches {
    /// Counted from 1.
    pub batch: usize,
    /// The partition, broker or batch at fault.
    pub subject: String,
    pub rule: Rule,
}

/// Checks that `batches` lead safely from `cluster.assignment()` to `after`.
pub fn check(
    cluster: &Cluster,
    request: &Request,
    after: &[Replicas],
    batches: &[Batch],
) -> Result<(), UnsafeBatches> {
    let rules = ListRules::new(cluster, request);
    let mut disks = DiskUse::new(cluster, &rules.positions, request, after);
    // By partition: the last batch that changed it, and the list that it gave.
    let mut changed: Vec<Option<(usize, &[BrokerId])>> = vec![None; after.len()];
    let mut freed = Vec::new();
    for (number, batch) in (1..).zip(batches) {
        let fault = |subject, rule| Err(UnsafeBatches { batch: number, subject, rule });
        if !(1..=KAFKA_REQUEST_LIMIT).contains(&batch.len()) {
            return fault("the batch".into(), Rule::BatchSize);
        }
        for &(index, next) in batch {
            let (partition, last) = (&cluster.partitions[index], changed[index]);
            let start = partition.target();
            let now = last.map_or(start.as_slice(), |(_, list)| list);
            let broken = match last {
                Some((batch, _)) if batch == number => Some(Rule::ListedTwice),
                _ => rules.broken(partition, &start, now, next, &after[index]),
            };
            if let Some(rule) = broken {
                return fault(cluster.partition_name(index), rule);
            }
            if let Some(disks) = &mut disks {
                for &broker in next.iter().filter(|broker| !now.contains(broker)) {
                    if !disks.add(index, broker) {
                        return fault(format!("broker {broker}"), Rule::DiskOverfilled);
                    }
                }
                freed.extend(now.iter().filter(|b| !next.contains(b)).map(|&b| (index, b)));
            }
            changed[index] = Some((number, next));
        }
        // Kafka deletes an old replica only once its move has ended.
        if let Some(disks) = &mut disks {
            freed.drain(..).for_each(|(index, broker)| disks.remove(index, broker));
        }
    }
    let is_as_planned = |&index: &usize| match changed[index] {
        Some((_, list)) => list == after[index].as_slice(),
        None => cluster.partitions[index].target() == after[index],
    };
    match (0..after.len()).find(|index| !is_as_planned(index)) {
        None => Ok(()),
        Some(index) => {
            let subject = cluster.partition_name(index);
            Err(UnsafeBatches { batch: batches.len(), subject, rule: Rule::WrongEnd })
        }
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
        // Kafka rejects a list that names a dead or cordoned broker, so those all go at once.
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
        let names_one_twice = (1..next.len()).any(|place| next[..place].contains(&next[place]));
        if next.is_empty()
            || names_one_twice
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
        let mut found: smallvec::SmallVec<[usize; 8]> =
            running.map(|&broker| domains[self.positions.of(broker)]).collect();
        found.sort_unstable();
        found.into_iter().dedup().count()
    }
}

/// Bytes of replicas, by broker position.
struct DiskUse<'a> {
    cluster: &'a Cluster,
    positions: &'a BrokerPositions,
    sizes: Vec<u64>,
    used: Vec<u128>,
    allowed: Vec<u128>,
}

impl<'a> DiskUse<'a> {
    /// `None` without sizes, or if no disk's capacity is known.
    fn new(
        cluster: &'a Cluster,
        positions: &'a BrokerPositions,
        request: &Request,
        after: &[Replicas],
    ) -> Option<Self> {
        cluster.brokers.iter().find_map(|broker| broker.capacity_bytes)?;
        let zeros = vec![0; cluster.brokers.len()];
        let (mut start, mut end) = (zeros.clone(), zeros);
        let sizes = cluster.sizes()?;
        let mut disks = Self { cluster, positions, sizes, used: Vec::new(), allowed: Vec::new() };
        for (index, partition) in cluster.partitions.iter().enumerate() {
            for (totals, list) in [(&mut start, &partition.target()), (&mut end, &after[index])] {
                list.iter().for_each(|&id| totals[positions.of(id)] += disks.bytes(index, id));
            }
        }
        let limits =
            cluster.brokers.iter().map(|b| request.disk_limit(b).map_or(u128::MAX, u128::from));
        disks.allowed =
            limits.enumerate().map(|(b, limit)| limit.max(start[b]).max(end[b])).collect();
        disks.used = start;
        Some(disks)
    }

    fn bytes(&self, index: usize, broker: BrokerId) -> u128 {
        self.cluster.partitions[index].size_on(broker).unwrap_or(self.sizes[index]).into()
    }

    /// Whether the copy fits.
    fn add(&mut self, index: usize, broker: BrokerId) -> bool {
        let position = self.positions.of(broker);
        self.used[position] += self.bytes(index, broker);
        self.used[position] <= self.allowed[position]
    }

    fn remove(&mut self, index: usize, broker: BrokerId) {
        let bytes = self.bytes(index, broker);
        self.used[self.positions.of(broker)] -= bytes;
    }
}

#[cfg(test)]
mod tests;
