//! Checks batches before they are written, by playing them against the cluster.
//!
//! It takes plain replica lists and shares no logic with the code that packs them: it has its own
//! count of racks, in-sync replicas and bytes on disk.

use std::ops::Range;

use itertools::Itertools;
use prefetch_index::prefetch_index;

use crate::{
    model::{
        cluster::{BrokerId, BrokerPositions, BrokerState, Cluster, Partition, Replicas},
        request::Request,
    },
    parallel,
};

/// Kafka's controller takes no more changes in one request.
const KAFKA_REQUEST_LIMIT: usize = 10_000;
/// One partition's lists lie far from the next's, so each is fetched this many steps early.
const READ_AHEAD: usize = 8;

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
    if let Some(batch) = batches.iter().position(|b| !(1..=KAFKA_REQUEST_LIMIT).contains(&b.len()))
    {
        return Err(UnsafeBatches::at(batch, "the batch".into(), Rule::BatchSize));
    }
    let rules = ListRules::new(cluster, request);
    let has_capacities = cluster.brokers.iter().any(|broker| broker.capacity_bytes.is_some());
    let sizes = has_capacities.then(|| cluster.sizes()).flatten();
    let [front, back] = parallel::halves(after.len(), |partitions| {
        let mut disks = sizes.as_ref().map(|sizes| DiskUse::new(cluster, &rules.positions, sizes));
        play(&rules, partitions, after, batches, &mut disks).map(|()| disks)
    });
    let disks = front?.zip(back?).map(|(front, back)| front.plus(back));
    match disks.and_then(|disks| disks.first_overfilled(request)) {
        Some((batch, broker)) => {
            Err(UnsafeBatches::at(batch as usize, format!("broker {broker}"), Rule::DiskOverfilled))
        }
        None => Ok(()),
    }
}

/// Checks each step of these partitions, and counts their bytes in `disks`.
fn play(
    rules: &ListRules,
    partitions: Range<usize>,
    after: &[Replicas],
    batches: &[Batch],
    disks: &mut Option<DiskUse>,
) -> Result<(), UnsafeBatches> {
    // Going partition by partition reads the cluster in order, which is several times faster.
    let numbered = batches.iter().zip(0u32..);
    let steps = numbered
        .flat_map(|(steps, batch)| steps.iter().map(move |&(p, list)| (p as u32, batch, list)));
    let mut steps = steps.filter(|step| partitions.contains(&(step.0 as usize))).collect_vec();
    steps.sort_unstable_by_key(|&(partition, batch, _)| {
        u64::from(partition) << 32 | u64::from(batch)
    });
    let read_ahead = |(nth, &step)| {
        steps
            .get(nth + READ_AHEAD)
            .into_iter()
            .for_each(|later: &(_, _, _)| prefetch_index(later.2, 0));
        step
    };
    let mut steps = steps.iter().enumerate().map(read_ahead).peekable();

    for index in partitions {
        let (partition, end) = (&rules.cluster.partitions[index], &after[index]);
        let fault =
            |batch, rule| Err(UnsafeBatches::at(batch, rules.cluster.partition_name(index), rule));
        let start = &*partition.target();
        disks.iter_mut().for_each(|disks| disks.count_at_start(index, start));
        let (mut now, mut last_batch) = (start, None);
        while let Some((_, batch, next)) = steps.next_if(|step| step.0 as usize == index) {
            let broken = match last_batch.replace(batch) == Some(batch) {
                true => Some(Rule::ListedTwice),
                false => rules.broken(partition, start, now, next, end),
            };
            if let Some(rule) = broken {
                return fault(batch as usize, rule);
            }
            disks.iter_mut().for_each(|disks| disks.count_step(index, batch, now, next));
            now = next;
        }
        if now != end.as_slice() {
            return fault(batches.len().max(1) - 1, Rule::WrongEnd);
        }
    }
    Ok(())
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
        // No copy may keep a dead or cordoned broker, so those all go at once.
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
    sizes: &'a [u64],
    start: Vec<u128>,
    /// Each replica that comes or goes: its batch, whether it goes, and its bytes.
    changes: Vec<Vec<(u32, bool, u64)>>,
}

impl<'a> DiskUse<'a> {
    fn new(cluster: &'a Cluster, positions: &'a BrokerPositions, sizes: &'a [u64]) -> Self {
        let (start, changes) =
            (vec![0; cluster.brokers.len()], vec![Vec::new(); cluster.brokers.len()]);
        Self { cluster, positions, sizes, start, changes }
    }

    /// With the bytes of other partitions.
    fn plus(mut self, other: Self) -> Self {
        self.start.iter_mut().zip(other.start).for_each(|(own, more)| *own += more);
        self.changes.iter_mut().zip(other.changes).for_each(|(own, more)| own.extend(more));
        self
    }

    fn bytes(&self, index: usize, broker: BrokerId) -> u64 {
        self.cluster.partitions[index].size_on(broker).unwrap_or(self.sizes[index])
    }

    fn count_at_start(&mut self, index: usize, list: &[BrokerId]) {
        for &broker in list {
            let bytes = self.bytes(index, broker);
            self.start[self.positions.of(broker)] += u128::from(bytes);
        }
    }

    fn count_step(&mut self, index: usize, batch: u32, now: &[BrokerId], next: &[BrokerId]) {
        for (goes, list, other) in [(false, next, now), (true, now, next)] {
            for &broker in list.iter().filter(|broker| !other.contains(broker)) {
                let bytes = self.bytes(index, broker);
                self.changes[self.positions.of(broker)].push((batch, goes, bytes));
            }
        }
    }

    /// A batch, and a broker that it takes above its fill limit, its start and its end.
    fn first_overfilled(self, request: &Request) -> Option<(u32, BrokerId)> {
        let mut brokers = self.cluster.brokers.iter().zip(self.start).zip(self.changes);
        brokers.find_map(|((broker, start), mut changes)| {
            let limit = request.disk_limit(broker)?;
            // Kafka deletes an old replica only once its move has ended, so those go last in a batch.
            changes.sort_unstable_by_key(|&(batch, goes, _)| (batch, goes));
            let (mut used, mut peak) = (start, (start, 0));
            for (batch, goes, bytes) in changes {
                used = if goes { used - u128::from(bytes) } else { used + u128::from(bytes) };
                peak = if used > peak.0 { (used, batch) } else { peak };
            }
            (peak.0 > start.max(used).max(limit.into())).then_some((peak.1, broker.id))
        })
    }
}

#[cfg(test)]
mod tests;
