//! What the other brokers carry when one broker, rack or zone is lost.
//!
//! Kafka gives each partition to the first replica in its list that is running and in sync. The new
//! leader takes the writes and the reads, and sends to one follower fewer for each that is lost.
//! Nothing is copied, so disk use and network in stay as they were.
//!
//! With [1, 2, 3] on three racks, 10 MB/s written and 30 MB/s read, broker 1 sends 50 MB/s. Without
//! its rack, broker 2 sends 40 MB/s. Without broker 3's rack, broker 1 does.
//!
//! Preferred leaders are taken to be leading before the loss. The burst when the lost brokers come
//! back and catch up is not counted.

use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use super::Objective;
use crate::model::{
    cluster::{Broker, Cluster, HOURS, Partition, Replicas},
    resource::{Input, Resource},
    topology::Topology,
};

const PARTITIONS_PENDING: usize = 256;
/// Each period of the day takes a pass over the partitions. Past this many visits in all, periods
/// grow longer than an hour, up to [`MAX_PERIOD_HOURS`], which can only overstate a load.
const MAX_VISITS: usize = 1_200_000;
const MAX_PERIOD_HOURS: usize = 6;

/// What fails together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Broker,
    Rack,
    Zone,
}

impl Domain {
    pub fn name(self) -> &'static str {
        match self {
            Self::Broker => "broker",
            Self::Rack => "rack",
            Self::Zone => "zone",
        }
    }

    /// The broker's rack or zone.
    pub fn label(self, broker: &Broker) -> Option<&str> {
        match self {
            Self::Broker => None,
            Self::Rack => broker.rack.as_deref(),
            Self::Zone => broker.zone.as_deref(),
        }
    }
}

/// The loads of one broker that a loss elsewhere can change. Unknown rates are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Carried {
    pub leaders: i64,
    pub traffic: i64,
    pub egress: i64,
}

impl AddAssign for Carried {
    fn add_assign(&mut self, other: Self) {
        self.leaders += other.leaders;
        self.traffic += other.traffic;
        self.egress += other.egress;
    }
}

/// One loss, and what it leaves.
pub struct Outage {
    /// The position of the first broker that is lost.
    pub first: usize,
    /// By broker position. `None` for one that is lost, or was not running.
    pub carried: Vec<Option<Carried>>,
}

/// Every single loss, for one assignment.
pub struct Outages {
    /// By broker position, with nothing lost. `None` for one that is not running.
    pub usual: Vec<Option<Carried>>,
    /// With a daily pattern there are several, and each broker counts at its busiest.
    periods: Vec<Period>,
}

/// The losses in some hours of the day, with each topic at its highest in them.
struct Period {
    usual: Vec<Option<Carried>>,
    levels: Vec<Level>,
}

/// Each loss is kept as its difference from the usual, so a partition visits only its own brokers.
#[derive(Clone)]
struct Level {
    domain: Domain,
    /// By broker position: the first broker that is lost with it. `None` if it has no label.
    first_of: Vec<Option<usize>>,
    /// By that first broker, then by survivor.
    changes: Vec<FxHashMap<u16, Carried>>,
    /// Changes yet to be added to those. With hundreds of brokers each misses the processor's cache,
    /// and in a loop of their own the misses overlap. That saves 5 to 9% of a large `check`.
    pending: Vec<(usize, u16, Carried)>,
}

/// One partition's rates.
#[derive(Clone, Copy, Default)]
struct Rates {
    writes: i64,
    /// `None` if egress is unknown.
    reads: Option<i64>,
    are_reads_shared: bool,
}

impl Rates {
    /// What the replica at `place` carries, of `running` that are in sync.
    #[inline]
    fn on(self, place: usize, running: usize) -> Carried {
        let (reads, followers) = (self.reads.unwrap_or(0), running as i64 - 1);
        let shared = if self.are_reads_shared { reads / running as i64 } else { 0 };
        let sent = self.reads.map_or(0, |_| reads + (self.writes - shared) * followers);
        match place {
            0 => Carried { leaders: 1, traffic: self.writes, egress: sent },
            _ => Carried { egress: shared, ..Carried::default() },
        }
    }
}

impl Outages {
    /// `objective` must be for the replication factors of `assignment`.
    pub fn new(cluster: &Cluster, objective: &Objective, assignment: &[Replicas]) -> Self {
        let has_zones = Topology::as_labelled(cluster).has_zones();
        let domains = [Domain::Broker, Domain::Rack].into_iter();
        let domains = domains.chain(has_zones.then_some(Domain::Zone));
        let levels = domains.map(|domain| Level::new(cluster, domain)).collect();
        Self::measure(cluster, objective, assignment, levels)
    }

    /// The usual loads, and the loss of each of these groups of broker positions, in their order.
    /// None may be empty.
    pub fn of_groups(
        cluster: &Cluster,
        objective: &Objective,
        assignment: &[Replicas],
        groups: &[Vec<usize>],
    ) -> (Vec<Option<Carried>>, Vec<Outage>) {
        let mut level = Level::new(cluster, Domain::Broker);
        level.first_of.fill(None);
        for group in groups {
            group.iter().for_each(|&at| level.first_of[at] = Some(group[0]));
        }
        let outages = Self::measure(cluster, objective, assignment, vec![level]);
        let mut each: Vec<_> = outages.of(Domain::Broker).collect();
        each.sort_by_cached_key(|outage| groups.iter().position(|own| own[0] == outage.first));
        (outages.usual, each)
    }

    fn measure(
        cluster: &Cluster,
        objective: &Objective,
        assignment: &[Replicas],
        levels: Vec<Level>,
    ) -> Self {
        let input = objective.resource(Resource::TRAFFIC).map(|_| &objective.input);
        let measure = |input| Period::new(cluster, assignment, levels.clone(), input);
        let periods: Vec<_> = match input.filter(|_| cluster.has_day()) {
            None => vec![measure(input)],
            Some(input) => {
                let length =
                    (HOURS * assignment.len()).div_ceil(MAX_VISITS).clamp(1, MAX_PERIOD_HOURS);
                let rates =
                    |start| input.scaled(cluster, |own| own.peak(start..HOURS.min(start + length)));
                let starts = (0..HOURS).step_by(length);
                starts
                    .map(|start| {
                        Period::new(cluster, assignment, levels.clone(), Some(&rates(start)))
                    })
                    .collect()
            }
        };
        let usual = periods.iter().map(|period| period.usual.clone()).reduce(busier);
        Self { usual: usual.unwrap_or_default(), periods }
    }

    /// The loss of each broker, rack or zone that has a running broker.
    pub fn of(&self, domain: Domain) -> impl Iterator<Item = Outage> + '_ {
        let levels = self.periods[0].levels.iter().enumerate();
        levels.filter(move |(_, level)| level.domain == domain).flat_map(move |(nth, level)| {
            let firsts = (0..self.usual.len()).filter(|&at| level.first_of[at] == Some(at));
            firsts.map(move |first| {
                let each = self.periods.iter().map(|period| period.without(nth, first));
                Outage { first, carried: each.reduce(busier).unwrap_or_default() }
            })
        })
    }
}

fn busier(mut one: Vec<Option<Carried>>, other: Vec<Option<Carried>>) -> Vec<Option<Carried>> {
    for (own, other) in one.iter_mut().flatten().zip(other.iter().flatten()) {
        (own.traffic, own.egress) = (own.traffic.max(other.traffic), own.egress.max(other.egress));
    }
    one
}

impl Period {
    fn new(
        cluster: &Cluster,
        assignment: &[Replicas],
        levels: Vec<Level>,
        input: Option<&Input>,
    ) -> Self {
        let running = |broker: &Broker| broker.state.is_up().then(Carried::default);
        let mut outages = Self { usual: cluster.brokers.iter().map(running).collect(), levels };
        let positions = cluster.broker_positions();
        let [writes, reads] =
            input.map_or([None; 2], |own| [own.write_rates.as_ref(), own.read_rates.as_ref()]);
        let are_reads_shared = reads.is_some() && input.is_some_and(|input| input.follower_fetch);
        let mut copies = Vec::new();
        for (index, (partition, list)) in cluster.partitions.iter().zip(assignment).enumerate() {
            copies.clear();
            for at in list.iter().map(|&id| positions.of(id)) {
                if is_in_sync(partition, &cluster.brokers[at]) {
                    copies.push(at);
                }
            }
            let [writes, reads] =
                [writes, reads].map(|rates| rates.map(|rates| rates[index] as i64));
            outages.add(&copies, Rates { writes: writes.unwrap_or(0), reads, are_reads_shared });
            if index % PARTITIONS_PENDING == 0 {
                outages.levels.iter_mut().for_each(Level::add_pending);
            }
        }
        outages.levels.iter_mut().for_each(Level::add_pending);
        outages
    }

    fn add(&mut self, copies: &[usize], rates: Rates) {
        // Followers carry nothing but shared reads.
        let carriers = if rates.are_reads_shared { copies.len() } else { 1 };
        for (place, &broker) in copies.iter().enumerate().take(carriers) {
            *self.usual[broker].get_or_insert_default() += rates.on(place, copies.len());
        }
        // Without rates of sending, only the leader's loss changes anything.
        let matter = if rates.reads.is_some() { copies.len() } else { copies.len().min(1) };
        for Level { first_of, pending, .. } in &mut self.levels {
            for (nth, &broker) in copies[..matter].iter().enumerate() {
                let Some(first) = first_of[broker] else { continue };
                let is_lost = |&other: &usize| first_of[other] == Some(first);
                if copies[..nth].iter().any(is_lost) {
                    continue;
                }
                let running = copies.iter().filter(|other| !is_lost(other)).count();
                let mut place = 0;
                for (old_place, survivor) in copies.iter().enumerate() {
                    if place == carriers {
                        break;
                    } else if is_lost(survivor) {
                        continue;
                    }
                    let (was, is) = (rates.on(old_place, copies.len()), rates.on(place, running));
                    place += 1;
                    let change = Carried {
                        leaders: is.leaders - was.leaders,
                        traffic: is.traffic - was.traffic,
                        egress: is.egress - was.egress,
                    };
                    pending.push((first, *survivor as u16, change));
                }
            }
        }
    }

    /// What each broker carries once `first` and its like on this level are lost.
    fn without(&self, level: usize, first: usize) -> Vec<Option<Carried>> {
        let level = &self.levels[level];
        let survives = |(&usual, &of): (&Option<_>, _)| usual.filter(|_| of != Some(first));
        let mut carried: Vec<_> = self.usual.iter().zip(&level.first_of).map(survives).collect();
        for (&survivor, &change) in &level.changes[first] {
            *carried[usize::from(survivor)].get_or_insert_default() += change;
        }
        carried
    }
}

impl Level {
    fn new(cluster: &Cluster, domain: Domain) -> Self {
        let mut firsts = FxHashMap::default();
        let first_of = cluster.brokers.iter().enumerate().map(|(at, broker)| match domain {
            _ if !broker.state.is_up() => None,
            Domain::Broker => Some(at),
            Domain::Rack | Domain::Zone => Some(*firsts.entry(domain.label(broker)?).or_insert(at)),
        });
        let changes = vec![FxHashMap::default(); cluster.brokers.len()];
        Self { domain, first_of: first_of.collect(), changes, pending: Vec::new() }
    }

    fn add_pending(&mut self) {
        for (first, survivor, change) in self.pending.drain(..) {
            *self.changes[first].entry(survivor).or_default() += change;
        }
    }
}

/// Whether a replica could be elected. One that a plan or a move under way adds could, since neither
/// ends before it has caught up.
#[inline]
pub fn is_in_sync(partition: &Partition, broker: &Broker) -> bool {
    let lags = partition.is_lagging(broker.id)
        && partition.replicas.contains(&broker.id)
        && !partition.moving.as_ref().is_some_and(|moving| moving.adding.contains(&broker.id));
    broker.state.is_up() && !lags && !partition.is_observing(broker.id)
}
