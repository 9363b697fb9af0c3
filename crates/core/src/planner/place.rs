//! Chooses the brokers for a new topic, or for more partitions of an old one.
//!
//! **Method.** The new partitions start on imaginary brokers, and the planner drains those. So they
//! are placed by the usual goals and limits, nothing else moves, and the verifier checks the result.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::{Control, log_dirs::Room, safety, solve_lists};
use crate::{
    model::{
        cluster::{Broker, BrokerId, Cluster, Partition, Replicas, Topic},
        dir_plan::DirPlan,
        disk_usage::Disks,
        goal::Goal,
        pattern::Pattern,
        request::{Request, RequestSpec},
        units::{Bytes, BytesPerSec},
        volumes::Volumes,
        warning::Warning,
    },
    objective::Objective,
    text,
};

#[derive(Clone, Debug)]
pub struct NewPartitions {
    /// A legal name.
    pub topic: String,
    /// How many the topic is to have in all.
    pub partitions: u32,
    pub replication_factor: Option<u16>,
    /// Of each, like the next.
    pub size: Option<Bytes>,
    pub write_rate: Option<BytesPerSec>,
}

/// The error for partitions that the cluster has no place for.
#[derive(Debug, thiserror::Error)]
#[error("{topic} does not fit: {cause}")]
pub struct DoesNotFit {
    topic: String,
    cause: String,
}

pub struct Placing {
    /// As it is, except that it knows the topic's name.
    pub cluster: Cluster,
    pub request: Request,
    /// What each new partition is like, apart from its number and its list.
    pub model: Partition,
    /// The positions of the topic's old partitions, and those that the new ones will have.
    pub old: Range<usize>,
    pub new: Range<usize>,
    pub replication_factor: usize,
    /// Why some brokers get no replicas, as whole sentences.
    pub warnings: Vec<Warning>,
    /// By broker position: whether it may get replicas of the topic.
    receives: Vec<bool>,
    room: Room,
}

impl Placing {
    pub fn new(mut cluster: Cluster, request: &RequestSpec, asked: &NewPartitions) -> Result<Self> {
        let name = &asked.topic;
        let topic = add_topic(&mut cluster, name);
        let mut spec = request.clone();
        // Freezing a topic keeps its partitions in place, and says nothing against adding some.
        let rules = spec.policy.iter_mut().flat_map(|policy| &mut policy.topics);
        rules.for_each(|rule| rule.frozen = false);
        let (cluster, request) = spec.resolve(cluster)?;
        safety::refuse_unknown_racks(&cluster, &request)?;

        let first = cluster.partitions.partition_point(|p| p.topic < topic);
        let old = first..cluster.partitions.partition_point(|p| p.topic <= topic);
        let own = &cluster.topics[topic as usize];
        ensure!(!own.deleting, "{name} is being deleted");
        ensure!(!own.constrained, "{name} has placement constraints, so leave its lists to Kafka");
        ensure!(
            old.is_empty() || !cluster.partial,
            "the input shows only part of the cluster, and Kafka wants every list of {name}"
        );
        ensure!(
            asked.partitions as usize > old.len(),
            "{name} has {} already. --partitions is the number that it is to have in all",
            text::count(old.len(), "partition")
        );
        let siblings = &cluster.partitions[old.clone()];
        let replication_factor = replication_factor(&cluster, own, siblings, asked)?;
        let model = Partition { topic, ..expected_load(&cluster, siblings, asked) };

        let today = cluster.assignment();
        let objective = Objective::of(&cluster, &request, &today);
        let mut warnings = Vec::new();
        let (held, mut room) = room_now(&cluster, &request, model.size_bytes.unwrap_or(0));
        // Only a targeted request keeps replicas off the brokers that are too full.
        let targeted = request.with(|spec| spec.repair = true);
        let mut receives = safety::receivers(&cluster, &targeted, &held, &mut warnings)?;
        for (receives, broker) in receives.iter_mut().zip(&cluster.brokers) {
            if *receives && room.restrictions.closed.contains(&broker.id) {
                let why =
                    "has a volume with no room for a replica, which Kafka might choose".into();
                warnings.push(Warning::UnfitBroker { id: broker.id.to_string(), why });
                *receives = false;
            }
            room.restrictions.closed.extend((!*receives).then_some(broker.id));
        }
        let holds = &objective.class_of(topic as usize).holds;
        let receives = receives.iter().zip(holds).map(|(&a, &b)| a && b).collect();
        let new = old.end..first + asked.partitions as usize;
        Ok(Self { cluster, request, model, old, new, replication_factor, warnings, receives, room })
    }

    /// The cluster with the new partitions in it. `topic_first` ranks the topic's own evenness above
    /// the cluster's. Fails with [`DoesNotFit`] if the limits allow no lists.
    pub fn solve(&self, topic_first: bool, control: &Control) -> Result<Cluster> {
        let (rf, receivers) =
            (self.replication_factor, self.receives.iter().filter(|&&r| r).count());
        if receivers < rf {
            let (needs, may) = (text::count(rf, "broker"), self.obstacles());
            bail!(
                self.does_not_fit(format!("it needs {needs}, and {receivers} may take it. {may}"))
            );
        }
        let first_unused = self.cluster.brokers.last().map_or(0, |broker| broker.id.0 + 1);
        let imaginary: Replicas = (first_unused..).take(rf).map(BrokerId).collect();
        let mut start = self.with_lists(std::iter::repeat(imaginary.clone()));
        start.brokers.extend(imaginary.iter().map(|&id| Broker::new(id)));
        // The planner leaves a moving partition alone, even one that breaks the policy.
        for partition in &mut start.partitions[self.old.clone()] {
            partition.moving.get_or_insert_default();
        }
        let name =
            Pattern::whole(&regex::escape(&self.topic().name)).map_err(anyhow::Error::msg)?;
        let request = self.request.with(|spec| {
            spec.remove_broker.extend(imaginary.iter().copied());
            spec.topics = Some(name);
            if topic_first {
                let first = [Goal::Racks, Goal::Fill, Goal::Topics];
                spec.goals = Goal::default_ranks(false);
                spec.goals.retain(|goal| *goal != Goal::Failover && !first.contains(goal));
                spec.goals.splice(..0, first);
            }
        });
        let plan = solve_lists(&start, &request, &self.room, control)?
            .map_err(|refusal| self.does_not_fit(refusal.to_string()))?;

        // The new partitions are all alike, so what stops one stops the first.
        let first = start.partition_name(self.new.start);
        if let Some(unmet) = plan.unmet.iter().find(|unmet| unmet.partitions.contains(&first)) {
            bail!(self.does_not_fit(unmet.cause.clone()));
        }
        let lists = &plan.after[self.new.clone()];
        self.check_spread(&start, &plan.objective, lists)?;
        Ok(self.with_lists(lists.iter().cloned()))
    }

    pub fn topic(&self) -> &Topic {
        self.cluster.topic_of(&self.model)
    }

    fn with_lists(&self, lists: impl Iterator<Item = Replicas>) -> Cluster {
        let numbers = self.old.len() as u32..(self.old.len() + self.new.len()) as u32;
        let new = numbers.zip(lists);
        let new =
            new.map(|(number, replicas)| Partition { number, replicas, ..self.model.clone() });
        let mut cluster = self.cluster.clone();
        cluster.partitions.splice(self.old.end..self.old.end, new);
        cluster
    }

    /// A full or failed broker must not cost a topic its racks unnoticed. One that the operator left
    /// out may.
    fn check_spread(
        &self,
        start: &Cluster,
        objective: &Objective,
        lists: &[Replicas],
    ) -> Result<()> {
        let (topology, positions) = (&objective.topology, start.broker_positions());
        let mut class = objective.class_of(self.model.topic as usize).clone();
        for (holds, Broker { id, .. }) in class.holds.iter_mut().zip(&start.brokers) {
            let is_named = self.request.only_to.is_empty() || self.request.only_to.contains(id);
            *holds &= is_named && !self.request.exclude_broker.contains(id);
        }
        let best =
            topology.min_violations_among(self.replication_factor, &class.rack_sizes(topology));
        let spread = |list: &Replicas| topology.spread(list.iter().map(|&id| positions.of(id)));
        let narrow = lists.iter().filter(|list| spread(list).violations > best).count();
        let cause = format!(
            "{} would be on fewer racks than is possible, since some rack has no room. {}",
            text::count(narrow, "partition"),
            self.obstacles()
        );
        ensure!(narrow == 0, self.does_not_fit(cause));
        Ok(())
    }

    /// What keeps brokers from taking the topic, and the ways out.
    fn obstacles(&self) -> String {
        let way_out = "Add brokers, free some space, or ask for less";
        self.warnings.iter().map(Warning::to_string).chain([way_out.into()]).join(" ")
    }

    fn does_not_fit(&self, cause: String) -> DoesNotFit {
        DoesNotFit { topic: self.topic().name.clone(), cause }
    }
}

/// The bytes on each broker, and its room for replicas of this size. A new topic does not wait for
/// moves to free space, and Kafka deals its logs out over a broker's volumes whatever their fill.
fn room_now(cluster: &Cluster, request: &Request, size: u64) -> (Vec<i64>, Room) {
    let (positions, sizes, dirs) =
        (cluster.broker_positions(), cluster.sizes(), DirPlan::default());
    let volumes = Volumes::new(cluster, sizes.as_deref());
    let disks = Disks::new(cluster, &positions, sizes.as_deref(), &volumes, &dirs);
    let (limits, used) = (disks.limits(request.fill_limit()), disks.until_moves_end().used);
    let (mut room, brokers) = (Room::default(), cluster.brokers.len());
    for (at, broker) in cluster.brokers.iter().enumerate() {
        let mut growth = limits[at].saturating_sub(used[at]);
        let own = volumes.of_broker(at);
        if own.len() > 1 {
            let free = own
                .clone()
                .map(|volume| limits[brokers + volume].saturating_sub(used[brokers + volume]));
            let each = free.min().unwrap_or(0) / size.max(1);
            growth = growth.min(each.saturating_mul(size.max(1)).saturating_mul(own.len() as u64));
            room.restrictions.closed.extend((each == 0).then_some(broker.id));
        }
        room.growth.extend((sizes.is_some() && limits[at] < u64::MAX).then_some((at, growth)));
    }
    (used[..brokers].iter().map(|&bytes| bytes as i64).collect(), room)
}

/// The topic's position, which is made if it is new.
fn add_topic(cluster: &mut Cluster, name: &str) -> u32 {
    let found = cluster.topics.binary_search_by(|topic| topic.name.as_str().cmp(name));
    if let Err(at) = found {
        cluster.topics.insert(at, Topic { name: name.into(), ..Topic::default() });
        let later = cluster.partitions.iter_mut().filter(|p| p.topic as usize >= at);
        later.for_each(|partition| partition.topic += 1);
    }
    found.unwrap_or_else(|at| at) as u32
}

/// That of the topic's first partition, as Kafka demands; else the flag's, the policy's or the usual.
fn replication_factor(
    cluster: &Cluster,
    topic: &Topic,
    siblings: &[Partition],
    asked: &NewPartitions,
) -> Result<usize> {
    let given = [
        (siblings.first().map(|first| first.target().len()), "its partitions have"),
        (asked.replication_factor.map(usize::from), "--replication-factor asks for"),
        (topic.replication_factor.map(usize::from), "the policy asks for"),
    ];
    let mut given = given.into_iter().filter_map(|(rf, who)| Some((rf?, who)));
    let Some((rf, who)) = given.next() else {
        let counts = cluster.partitions.iter().counts_by(|partition| partition.target().len());
        let usual = counts.into_iter().max_by_key(|&(rf, count)| (count, rf)).map(|(rf, _)| rf);
        return Ok(usual.unwrap_or(cluster.brokers.len().min(3)));
    };
    if let Some((other, source)) = given.find(|&(other, _)| other != rf) {
        bail!(
            "{} can have only one replication factor: {who} {rf}, but {source} {other}",
            topic.name
        );
    }
    Ok(rf)
}

/// A partition with the figures asked for, or else its siblings' means, or else 0. Reads and messages
/// follow the writes. A figure that the cluster lacks stays unknown.
fn expected_load(cluster: &Cluster, siblings: &[Partition], asked: &NewPartitions) -> Partition {
    let mean = |figure: fn(&Partition) -> Option<u64>| {
        let of = |all: &[Partition]| {
            let known = all.iter().filter_map(figure).map(|value| value as f64).collect_vec();
            (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
        };
        of(siblings).or_else(|| of(&cluster.partitions))
    };
    let expected = |mean: Option<f64>, given: Option<u64>| {
        mean.map(|mean| given.unwrap_or(if siblings.is_empty() { 0 } else { mean as u64 }))
    };
    let usual_writes = mean(|p| p.write_bytes_per_sec);
    let writes = expected(usual_writes, asked.write_rate.map(|rate| rate.0));
    let scale = writes.zip(usual_writes.filter(|&usual| usual > 0.0));
    let follow = |mean: Option<f64>| {
        expected(
            mean,
            mean.zip(scale).map(|(mean, (own, usual))| (mean * own as f64 / usual) as u64),
        )
    };
    // A cluster with no partitions has no size to lack.
    let usual_size = mean(|p| p.size_bytes).or(cluster.partitions.is_empty().then_some(0.0));
    Partition {
        size_bytes: expected(usual_size, asked.size.map(|size| size.0)),
        write_bytes_per_sec: writes,
        read_bytes_per_sec: follow(mean(|p| p.read_bytes_per_sec)),
        messages_per_sec: follow(mean(|p| p.messages_per_sec)),
        ..Partition::default()
    }
}
