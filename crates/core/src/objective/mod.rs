//! What the goals mean for one cluster and request: which apply, and each broker's fair share.

mod class;
mod clients;
mod failover;
mod fair_share;
mod fill;
mod groups;
mod hot_spots;
mod loads;
mod outage;
mod score;
mod shares;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::BTreeMap};

use itertools::Itertools;

pub use class::Class;
use clients::ClientLinks;
pub use failover::{Failover, Reordering};
pub use fair_share::{Demand, Zone, fair_shares};
use groups::Groups;
pub use loads::ResourceLoads;
pub use outage::{Carried, Domain, Outage, Outages, is_in_sync};
pub use score::Measurement;
pub use shares::{Band, Shares};

use crate::model::{
    cluster::{BrokerId, Clients, Cluster, Replicas},
    day::{ByHour, Parts},
    goal::Goal,
    request::Request,
    resource::{Input, Load, Resource},
    topology::Topology,
    units::Fraction,
};

/// Copying an empty partition still costs a round of metadata changes and fetches.
const MIN_COPY_BYTES: u64 = 1 << 20;

/// A plan that copies up to this many percent more bytes ties with the best.
const TIE_PERCENT: i64 = 3;

#[derive(Clone, Debug)]
pub struct Objective {
    /// The goals that apply, most important first.
    pub goals: Vec<Goal>,
    pub topology: Topology,
    /// By broker position: up, and not being emptied.
    pub staying: Vec<bool>,
    /// By broker position.
    pub demoted: Vec<bool>,
    /// Whether the operator left the goals to rackplan, which then weighs a gain against its cost.
    pub has_default_goals: bool,
    pub classes: Vec<Class>,
    /// By topic: a position in `classes`.
    pub class_of_topic: Vec<u16>,
    /// By broker position: the inverse of its weight, as a whole number. All 1 for equal brokers.
    pub inverse_weights: Vec<i64>,
    pub leaders: Shares,
    pub replicas: Shares,
    /// The resources whose loads are known, in the table's order, whether they are goals or not.
    pub resources: Vec<ResourceLoads>,
    /// The oversized partitions that stay where they are. Their brokers' bands allow for them.
    pub hot_spots: Vec<usize>,
    pub fill_limit: Fraction,
    /// By broker position: the bytes of replicas that bring its disk to the fill limit. For a disk
    /// that is above it, this is what a plan aims at, which may be a little less or more.
    pub fill_limits: Vec<Option<i64>>,
    /// What a new replica of each partition has to fetch.
    pub sizes: Option<Vec<u64>>,
    /// The write rates that count for `links`: each partition's mean over the day.
    pub write_rates: Option<Vec<u64>>,
    client_links: Option<ClientLinks>,
    /// Each topic at its own peak, whether or not the rates count for goals.
    pub input: Input,
    pub topic_tolerance: u32,
    pub failover: Failover,
}

/// Which of a topic's counts on a broker is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Replica,
    Leader,
}

impl Objective {
    /// For a plan that gives each partition this RF.
    pub fn new(
        cluster: &Cluster,
        request: &Request,
        replication_factors: impl Iterator<Item = usize>,
    ) -> Self {
        let down = cluster.brokers.iter().filter(|b| !b.state.is_up() && !request.is_leaving(b.id));
        let down = down.map(|broker| broker.id).collect_vec();
        let rfs = replication_factors.map(|rf| rf as u8).collect_vec();
        let each = cluster.partitions.iter().zip(&rfs);
        let running = each.map(|(p, rf)| rf.saturating_sub(count_on(&p.target(), &down)));
        let mut objective = Self::build(cluster, request, &rfs, &running.collect_vec(), None);
        objective.aim_at_the_fullest(cluster, &rfs);
        objective
    }

    /// For measuring these very lists.
    pub fn of(cluster: &Cluster, request: &Request, assignment: &[Replicas]) -> Self {
        let down = cluster.brokers.iter().filter(|b| !b.state.is_up()).map(|b| b.id).collect_vec();
        let rfs = assignment.iter().map(|list| list.len() as u8).collect_vec();
        let running = assignment.iter().map(|list| list.len() as u8 - count_on(list, &down));
        Self::build(cluster, request, &rfs, &running.collect_vec(), Some(assignment))
    }

    /// `running` has each partition's replicas on brokers that are up. The others carry nothing, and
    /// nobody is expected to make up for them. `lists` defaults to today's.
    fn build(
        cluster: &Cluster,
        request: &Request,
        rfs: &[u8],
        running: &[u8],
        lists: Option<&[Replicas]>,
    ) -> Self {
        let brokers = &cluster.brokers;
        let staying =
            brokers.iter().map(|b| b.state.is_up() && !request.is_leaving(b.id)).collect_vec();
        let topology = Topology::new(cluster, request, &staying);
        let max_rf = rfs.iter().max().map_or(0, |&rf| rf.into());
        let (mut classes, class_of_topic) = Class::all(cluster, request);
        for class in &mut classes {
            let sizes = class.rack_sizes(&topology);
            class.min_violations =
                (0..=max_rf).map(|rf| topology.min_violations_among(rf, &sizes)).collect();
        }

        let groups = Groups::new(cluster, &classes, &class_of_topic, running, &topology);
        let weights = brokers.iter().map(|broker| broker.weight).collect_vec();
        let tolerance = request.tolerance.map_or(0.0, |tolerance| tolerance.0);
        let counts = |follower| groups.demands(|_| Load { leader: 1, follower });
        let cap = request.replica_cap().map_or(f64::INFINITY, f64::from);
        let leaders = Shares::of_counts(fair_shares(&counts(0), &weights), tolerance);
        let replicas =
            Shares::of_counts(fair_share::capped_shares(&counts(1), &weights, cap), tolerance);

        // A short sample may not be typical, so it counts only if a goal on rates is named.
        let names_rate = |goal: &Goal| matches!(goal, Goal::Load(r) if r.row().unit.is_rate());
        let rates_count = !cluster.has_sampled_rates() || request.goals.iter().any(names_rate);
        let input = Input::new(cluster, request.consumers(), running);
        let mut resources: Vec<ResourceLoads> = Vec::new();
        let mut peaks = BTreeMap::new();
        for resource in Resource::at_every_peak().filter(|r| rates_count || !r.row().unit.is_rate())
        {
            let (rank, first) =
                (resource.row().peak, resource.at_first_peak(input.read_rates.is_some()));
            let loads = if cluster.has_day() && resource.row().unit.is_rate() {
                let find = || Some(Parts::of(cluster, &input, first)?.peaks(cluster));
                let peaks = peaks.entry(first).or_insert_with(find).as_ref();
                peaks.and_then(|peaks| resource.loads(&peaks.input(cluster, &input, rank)?))
            } else {
                (rank == 0).then(|| resource.loads(&input)).flatten()
            };
            let first = resources.iter().find(|known| known.resource == first);
            let known = loads.map(|loads| {
                ResourceLoads::new((resource, loads), first, cluster, request, &groups, &staying)
            });
            resources.extend(known);
        }
        let sizes = cluster.fetch_sizes();
        let mean = rates_count.then(|| input.scaled(cluster, Clients::mean));
        let fill_limits = (brokers.iter().zip(&staying))
            .map(|(broker, &stays)| request.disk_limit(broker).filter(|_| stays && sizes.is_some()))
            .map(|limit| limit.map(|limit| limit as i64))
            .collect_vec();
        for class in &mut classes {
            let leads = class.holds.iter().zip(&class.leads).map(|(&holds, &leads)| holds && leads);
            class.topic_parts =
                [parts(&replicas, class.holds.iter().copied()), parts(&leaders, leads)];
            class.pile_parts.clone_from(&class.topic_parts[Role::Replica as usize]);
            for known in resources.iter().filter(|known| !known.resource.row().depends_on_leader) {
                // To take a larger share of a load in no more replicas, a broker needs less than
                // its share of the light topics, and so twice the difference of the heavy ones.
                let by_load = parts(&known.shares, class.holds.iter().copied());
                let by_count = &class.topic_parts[Role::Replica as usize];
                for ((own, load), count) in class.pile_parts.iter_mut().zip(by_load).zip(by_count) {
                    *own = own.max(2.0 * load - count);
                }
            }
        }
        let mut objective = Self {
            goals: Vec::new(),
            hot_spots: Vec::new(),
            fill_limit: request.fill_limit(),
            demoted: brokers.iter().map(|broker| request.demotes(broker)).collect(),
            has_default_goals: request.goals.is_empty() && !evens_selected_topics(cluster, request),
            inverse_weights: inverse_weights(&weights),
            client_links: mean.as_ref().and_then(|mean| ClientLinks::new(cluster, &topology, mean)),
            write_rates: mean.and_then(|mean| mean.write_rates),
            input,
            topic_tolerance: request.topic_tolerance.unwrap_or(0),
            failover: Failover::new(request, &resources, &topology),
            topology,
            staying,
            classes,
            class_of_topic,
            leaders,
            replicas,
            resources,
            fill_limits,
            sizes,
        };
        objective.goals = objective.ranks(cluster, request);
        // Where `failover` is named, the largest partitions' next leaders matter most, so none is pinned.
        if objective.resources.iter().any(|known| !known.oversized.is_empty())
            && objective.failover.reordering != Reordering::All
        {
            let lists = lists.map_or_else(|| Cow::Owned(cluster.assignment()), Cow::Borrowed);
            objective.hot_spots = objective.find_hot_spots(cluster, &lists, rfs);
            let Self { classes, class_of_topic, topology, hot_spots, resources, .. } =
                &mut objective;
            let groups = Groups::new(cluster, classes, class_of_topic, running, topology);
            for known in resources.iter_mut().filter(|_| !hot_spots.is_empty()) {
                known.allow_for(hot_spots, cluster, &lists, &groups);
            }
        }
        objective
    }

    fn ranks(&self, cluster: &Cluster, request: &Request) -> Vec<Goal> {
        let has_rates = self.resources.iter().any(|known| known.resource.row().unit.is_rate());
        let mut goals = match request.goals.is_empty() {
            true => Goal::default_ranks(has_rates),
            false => request.goals.clone(),
        };
        if evens_selected_topics(cluster, request) {
            goals.splice(..0, [Goal::Racks, Goal::Fill, Goal::Topics]);
        }
        goals.extend([Goal::Moves, Goal::Elections]);
        goals.sort_by_key(|&goal| goal == Goal::Failover);
        let goals = goals.into_iter().unique().filter(|&goal| self.has_data_for(goal));
        let with_peaks = |goal| match goal {
            Goal::Load(first) => {
                self.at_every_peak(first).map(|known| Goal::Load(known.resource)).collect()
            }
            goal => vec![goal],
        };
        goals.flat_map(with_peaks).collect()
    }

    /// The resource, and then the same load at the day's later peaks.
    pub fn at_every_peak(&self, first: Resource) -> impl Iterator<Item = &ResourceLoads> {
        let has_reads = self.input.read_rates.is_some();
        self.resources.iter().filter(move |known| known.resource.at_first_peak(has_reads) == first)
    }

    /// By broker position. `None` for a resource that is unknown, or has no daily pattern.
    pub fn by_hour(
        &self,
        cluster: &Cluster,
        assignment: &[Replicas],
        resource: Resource,
    ) -> Option<Vec<ByHour>> {
        self.resource(resource).filter(|_| cluster.has_day() && resource.row().unit.is_rate())?;
        let parts = Parts::of(cluster, &self.input, resource)?;
        let mut days = parts.by_broker(cluster, &cluster.with_acting_leaders(assignment));
        let down =
            days.iter_mut().zip(&cluster.brokers).filter(|(_, broker)| !broker.state.is_up());
        down.for_each(|(day, _)| day.fill(0.0));
        Some(days)
    }

    fn has_data_for(&self, goal: Goal) -> bool {
        match goal {
            Goal::Fill => self.fill_limits.iter().any(Option::is_some),
            Goal::Load(resource) => self.resource(resource).is_some(),
            Goal::Piles | Goal::Copies => self.sizes.is_some(),
            Goal::Racks | Goal::Leaders | Goal::Replicas | Goal::Links => true,
            Goal::Moves | Goal::Topics | Goal::Elections | Goal::Failover => true,
        }
    }

    #[inline]
    pub fn resource(&self, resource: Resource) -> Option<&ResourceLoads> {
        self.resources.iter().find(|known| known.resource == resource)
    }

    /// The fair shares that a goal evens brokers out to, if it has any and they are known.
    pub fn shares(&self, goal: Goal) -> Option<&Shares> {
        match goal {
            Goal::Leaders => Some(&self.leaders),
            Goal::Replicas => Some(&self.replicas),
            Goal::Load(resource) => self.resource(resource).map(|known| &known.shares),
            Goal::Racks | Goal::Fill | Goal::Links | Goal::Piles => None,
            Goal::Moves | Goal::Copies | Goal::Topics | Goal::Elections | Goal::Failover => None,
        }
    }

    /// The largest fair share of the resource that a goal is about, or 0 if it is about none.
    pub fn largest_load_share(&self, goal: Goal) -> f64 {
        let goal = if goal == Goal::Fill { Goal::DISK } else { goal };
        let shares = self.shares(goal).filter(|_| matches!(goal, Goal::Load(_)));
        shares.iter().flat_map(|shares| &shares.fair).copied().fold(0.0, f64::max)
    }

    #[inline]
    pub fn class_of(&self, topic: usize) -> &Class {
        &self.classes[usize::from(self.class_of_topic[topic])]
    }

    /// What one new replica of this partition adds to `moves`.
    #[inline]
    pub fn copy_cost(&self, partition: usize) -> i64 {
        self.sizes.as_ref().map_or(1, |sizes| sizes[partition].max(MIN_COPY_BYTES) as i64)
    }

    /// What one cross-rack link of this partition adds to `links`.
    #[inline]
    pub fn link_cost(&self, partition: usize) -> i64 {
        self.write_rates.as_ref().map_or(1, |rates| rates[partition] as i64)
    }

    /// What this partition's clients add to `links` if it is led from `zone`.
    #[inline]
    pub fn client_cost(&self, partition: usize, zone: usize) -> i64 {
        self.client_links.as_ref().map_or(0, |links| links.cost(partition, zone))
    }

    /// The highest value of `goal` that ties with `best`: a little more for bytes copied, else `best`.
    pub fn tie(&self, goal: Goal, best: i64) -> i64 {
        let is_bytes = goal == Goal::Moves && self.sizes.is_some();
        if is_bytes { best + best / 100 * TIE_PERCENT } else { best }
    }

    /// A broker's even share of a topic that has `total` replicas or leaders.
    #[inline]
    fn topic_share(&self, topic: usize, role: Role, total: i64, broker: usize) -> f64 {
        total as f64 * self.class_of(topic).topic_parts[role as usize][broker]
    }

    /// The counts on a broker that cost `topics` nothing, of a topic that has `total` in this role.
    /// With no tolerance that is 0–0, which makes the goal a plain sum of squares.
    #[inline]
    pub fn topic_band(&self, topic: usize, role: Role, total: i64, broker: usize) -> Band {
        if self.topic_tolerance == 0 {
            return Band::default();
        }
        Band::around_count(
            self.topic_share(topic, role, total, broker),
            self.topic_tolerance.into(),
        )
    }

    /// The most of a topic's `total` replicas that are not a pile on a broker that has `now` of them.
    #[inline]
    pub fn pile_limit(&self, topic: usize, total: i64, broker: usize, now: i64) -> i64 {
        let share = total as f64 * self.class_of(topic).pile_parts[broker];
        let rounded_up = (share + 1.0 - shares::ROUNDING) as i64;
        now.max(rounded_up + 1)
    }
}

/// Whether `--topics` picks some topics to rebalance. Left to even out the whole cluster on their
/// own, they would end very uneven themselves.
fn evens_selected_topics(cluster: &Cluster, request: &Request) -> bool {
    request.goals.is_empty()
        && !request.is_targeted()
        && (request.topics.as_ref())
            .is_some_and(|pattern| !cluster.topics.iter().all(|t| pattern.matches(&t.name)))
}

fn count_on(list: &[BrokerId], brokers: &[BrokerId]) -> u8 {
    brokers.iter().filter(|id| list.contains(id)).count() as u8
}

/// The fair shares of the `allowed` brokers, scaled to add up to 1.
fn parts(shares: &Shares, allowed: impl Iterator<Item = bool>) -> Vec<f64> {
    let fair = shares.fair.iter().zip(allowed).map(|(&fair, ok)| if ok { fair } else { 0.0 });
    let fair = fair.collect_vec();
    let sum = fair.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    fair.iter().map(|fair| fair / sum).collect()
}

/// The sum of `count² / weight` is least when counts follow weights. This takes the smallest whole
/// numbers that stand in for `1 / weight` to within 0.1%.
fn inverse_weights(weights: &[f64]) -> Vec<i64> {
    let heaviest = weights.iter().copied().fold(0.0, f64::max);
    let scaled =
        |scale: u32| weights.iter().map(move |weight| f64::from(scale) * heaviest / weight);
    let fits = |&scale: &u32| scaled(scale).all(|v| (v - v.round()).abs() <= v * 1e-3);
    let scale = (1..500).find(fits).unwrap_or(500);
    scaled(scale).map(|v| v.round() as i64).collect()
}
