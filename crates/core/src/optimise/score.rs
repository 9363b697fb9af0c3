//! How good a set of lists is, and which of two is better.

use std::ops;

use super::curve::Curve;
use crate::{
    model::{
        goal::{Goal, Scores},
        resource::Resource,
    },
    objective::Role,
    problem::{Broker, Copying, List, Problem},
};

/// What a broker carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub leaders: i64,
    pub replicas: i64,
    /// By resource.
    pub loads: [i64; Resource::COUNT],
}

impl Totals {
    /// What one replica puts on its broker.
    pub fn of(problem: &Problem, partition: usize, broker: Broker, leads: bool) -> Self {
        let mut loads = [0; Resource::COUNT];
        for known in &problem.objective.resources {
            loads[known.resource.index()] = known.on(partition, broker.into(), leads) as i64;
        }
        Self { leaders: leads.into(), replicas: 1, loads }
    }

    /// By broker.
    pub fn of_plan(problem: &Problem, lists: &[List]) -> Vec<Self> {
        let mut totals = vec![Self::default(); problem.brokers()];
        for (partition, list) in lists.iter().enumerate() {
            for (place, &broker) in list.iter().enumerate() {
                let totals = &mut totals[usize::from(broker)];
                *totals = totals.plus(Self::of(problem, partition, broker, place == 0), 1);
            }
        }
        totals
    }

    pub fn plus(self, other: Self, times: i64) -> Self {
        Self {
            leaders: self.leaders + times * other.leaders,
            replicas: self.replicas + times * other.replicas,
            loads: std::array::from_fn(|i| self.loads[i] + times * other.loads[i]),
        }
    }

    pub fn disk(&self) -> i64 {
        self.loads[Resource::DISK.index()]
    }

    /// The total that `goal` balances between brokers. `None` for other goals.
    pub fn for_goal(&self, goal: Goal) -> Option<i64> {
        match goal {
            Goal::Leaders => Some(self.leaders),
            Goal::Replicas => Some(self.replicas),
            Goal::Fill => Some(self.disk()),
            Goal::Load(resource) => Some(self.loads[resource.index()]),
            Goal::Racks | Goal::Links | Goal::Piles => None,
            Goal::Moves | Goal::Copies | Goal::Topics | Goal::Elections | Goal::Failover => None,
        }
    }
}

/// A whole plan's figures, or the part of them that one partition or broker adds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Score {
    /// Partitions led by a broker that may not lead them.
    pub leader_violations: i64,
    /// Bytes above the brokers' hard disk limits.
    pub overfill: i64,
    /// Replicas above [`Problem::replica_caps`].
    pub over_cap: i64,
    /// Rack violations beyond [`Problem::max_violations`].
    pub lost_coverage: i64,
    /// Load above [`Problem::peak_limits`], in millionths of each limit.
    pub over_peak: i64,
    pub copied_bytes: i64,
    pub goals: Scores,
}

/// Broken limits, then the goals in rank order, then bytes copied again. Lower is better.
pub type Rank = [i64; LIMITS + Goal::COUNT + 1];
pub const LIMITS: usize = 6;

impl Score {
    /// The part that depends on one partition's list alone.
    pub fn of_list(problem: &Problem, partition: usize, list: &[Broker]) -> Self {
        let objective = problem.objective;
        let (added, violations) = (problem.new_replicas(partition, list), problem.violations(list));
        let mut goals = Scores::default();
        goals[Goal::Racks] = (violations - problem.min_violations(partition)).max(0);
        goals[Goal::Links] = problem.crossing(partition, list, list[0]);
        goals[Goal::Moves] = added * objective.copy_cost(partition);
        goals[Goal::Copies] = added;
        goals[Goal::Elections] = i64::from(list[0] != problem.partitions[partition].old_leader);
        let max_violations = problem.max_violations.get(partition);
        Self {
            leader_violations: i64::from(!problem.may_lead(partition, list[0])),
            overfill: 0,
            over_cap: 0,
            over_peak: 0,
            lost_coverage: max_violations.map_or(0, |max| (violations - max).max(0)),
            copied_bytes: added * problem.size(partition),
            goals,
        }
    }

    /// The part that depends on one broker's totals alone.
    pub fn of_broker(problem: &Problem, broker: usize, totals: Totals) -> Self {
        let objective = problem.objective;
        let mut goals = Scores::default();
        goals[Goal::Leaders] = Curve::of(problem, Role::Leader, broker).cost(totals.leaders);
        goals[Goal::Replicas] = Curve::of(problem, Role::Replica, broker).cost(totals.replicas);
        if objective.staying[broker] {
            for known in &objective.resources {
                let load = totals.loads[known.resource.index()];
                goals[Goal::Load(known.resource)] = known.shares.bands[broker].distance(load);
            }
        }
        let above = |limit: Option<i64>| limit.map_or(0, |limit| (totals.disk() - limit).max(0));
        goals[Goal::Fill] = above(objective.fill_limits[broker]);
        let over_cap =
            problem.replica_caps.get(broker).map_or(0, |cap| (totals.replicas - cap).max(0));
        let over_peak = problem.peak_limits.get(broker).map_or(0, |limits| {
            let over = totals.loads.iter().zip(limits).filter(|(load, limit)| load > limit);
            let part = |(load, limit): (&i64, &i64)| (load - limit) as f64 / *limit.max(&1) as f64;
            over.map(|over| (part(over).min(1e3) * 1e6).ceil() as i64).sum()
        });
        let overfill = above(problem.disk_limits[broker]);
        Self { overfill, over_cap, over_peak, goals, ..Self::default() }
    }

    /// The whole plan's figures, and each broker's totals.
    pub fn of_plan(problem: &Problem, lists: &[List]) -> (Self, Vec<Totals>) {
        let mut totals = vec![Totals::default(); problem.brokers()];
        let mut score = Self::default();
        let mut counts = TopicCounts::new(problem);
        for topic in 0..problem.topics.len() {
            score = score + counts.read(problem, topic, lists).score(problem);
            for partition in problem.topics[topic].clone() {
                score = score + Self::of_list(problem, partition, &lists[partition]);
                for (place, &broker) in lists[partition].iter().enumerate() {
                    let totals = &mut totals[usize::from(broker)];
                    *totals = totals.plus(Totals::of(problem, partition, broker, place == 0), 1);
                }
            }
        }
        score.goals[Goal::Moves] += problem.dictated_moves;
        for (broker, &own) in totals.iter().enumerate() {
            score = score + Self::of_broker(problem, broker, own);
        }
        (score, totals)
    }

    pub fn copying(&self) -> Copying {
        Copying { replicas: self.goals[Goal::Copies], bytes: self.copied_bytes }
    }

    pub fn is_over_budget(&self, problem: &Problem) -> bool {
        self.goals[Goal::Copies] > problem.budget.replicas
            || self.copied_bytes > problem.budget.bytes
    }

    /// Whether some broker has more bytes or replicas than it may.
    pub fn overloads_a_broker(&self) -> bool {
        self.overfill > 0 || self.over_cap > 0
    }

    pub fn is_allowed(&self, problem: &Problem) -> bool {
        self.limits(problem) == [0; LIMITS]
    }

    pub fn limits(&self, problem: &Problem) -> [i64; LIMITS] {
        let Self { leader_violations, overfill, over_cap, lost_coverage, over_peak, .. } = *self;
        let over_budget = self.is_over_budget(problem).into();
        [over_budget, leader_violations, overfill, over_cap, lost_coverage, over_peak]
    }

    /// Any value of `moves` up to `tie` counts as `tie`, which leaves the choice to later goals.
    pub fn rank(&self, problem: &Problem, goals: &[Goal], tie: i64) -> Rank {
        let mut rank = Rank::default();
        rank[..LIMITS].copy_from_slice(&self.limits(problem));
        for (slot, &goal) in rank[LIMITS..].iter_mut().zip(goals) {
            *slot = if goal == Goal::Moves { self.goals[goal].max(tie) } else { self.goals[goal] };
        }
        rank[LIMITS + Goal::COUNT] = self.goals[Goal::Moves];
        rank
    }

    fn combine(self, other: Self, sign: i64, goals: Scores) -> Self {
        Self {
            leader_violations: self.leader_violations + sign * other.leader_violations,
            overfill: self.overfill + sign * other.overfill,
            over_cap: self.over_cap + sign * other.over_cap,
            lost_coverage: self.lost_coverage + sign * other.lost_coverage,
            over_peak: self.over_peak + sign * other.over_peak,
            copied_bytes: self.copied_bytes + sign * other.copied_bytes,
            goals,
        }
    }
}

impl ops::Add for Score {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, 1, self.goals + other.goals)
    }
}

impl ops::Sub for Score {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, -1, self.goals - other.goals)
    }
}

/// One topic on one broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OnBroker {
    pub replicas: i32,
    pub leaders: i32,
    /// The topic's replicas on the broker today. Counted only if `piles` is a goal.
    pub today: i32,
}

/// A topic's totals, from which its bands on each broker follow.
#[derive(Clone, Copy, Debug, Default)]
pub struct TopicSize {
    pub topic: usize,
    pub partitions: i64,
    pub replicas: i64,
}

impl TopicSize {
    pub fn of(problem: &Problem, topic: usize) -> Self {
        let partitions = &problem.partitions[problem.topics[topic].clone()];
        let replicas = partitions.iter().map(|constraints| i64::from(constraints.rf)).sum();
        Self { topic, partitions: partitions.len() as i64, replicas }
    }

    /// The cost of the topic's replicas, or its leaders, on a broker.
    pub fn curve(self, problem: &Problem, role: Role, broker: usize) -> Curve {
        let total = if role == Role::Leader { self.partitions } else { self.replicas };
        Curve {
            weight: problem.objective.inverse_weights[broker],
            band: problem.objective.topic_band(self.topic, role, total, broker),
        }
    }

    pub fn pile_limit(self, problem: &Problem, broker: usize, today: i32) -> i64 {
        problem.objective.pile_limit(self.topic, self.replicas, broker, today.into())
    }

    /// What these counts on one broker add to `topics` and to `piles`.
    pub fn costs(self, problem: &Problem, broker: usize, on: OnBroker) -> (i64, i64) {
        let topics = self.curve(problem, Role::Replica, broker).cost(on.replicas.into())
            + self.curve(problem, Role::Leader, broker).cost(on.leaders.into());
        // A pile limit is never below 2, or below today's count.
        let may_pile = on.replicas > on.today.max(1) && problem.has_goal(Goal::Piles);
        let over = || i64::from(on.replicas) - self.pile_limit(problem, broker, on.today);
        (topics, if may_pile { over().max(0) } else { 0 })
    }
}

/// One topic's counts on every broker. Reuse one value for many topics: a recount takes time in
/// proportion to the topic, not the cluster.
#[derive(Clone)]
pub struct TopicCounts {
    pub size: TopicSize,
    pub on: Vec<OnBroker>,
    touched: Vec<Broker>,
    has_piles: bool,
}

impl TopicCounts {
    pub fn new(problem: &Problem) -> Self {
        Self {
            size: TopicSize::default(),
            on: vec![OnBroker::default(); problem.brokers()],
            touched: Vec::new(),
            has_piles: problem.has_goal(Goal::Piles),
        }
    }

    /// Counts a topic, given every partition's list.
    pub fn read(&mut self, problem: &Problem, topic: usize, lists: &[List]) -> &Self {
        self.count(problem, topic, &lists[problem.topics[topic].clone()]);
        self
    }

    /// Counts a topic, given its own partitions' lists.
    pub fn count(&mut self, problem: &Problem, topic: usize, lists: &[List]) {
        self.touched.drain(..).for_each(|b| self.on[usize::from(b)] = OnBroker::default());
        self.size = TopicSize::of(problem, topic);
        lists.iter().for_each(|list| self.add(list, 1));
        if self.has_piles {
            for &broker in problem.today[problem.topics[topic].clone()].iter().flatten() {
                self.touch(broker).today += 1;
            }
        }
    }

    /// Adds a list to the counts, or with `times` of -1 takes it away.
    pub fn add(&mut self, list: &[Broker], times: i32) {
        list.iter().for_each(|&broker| self.touch(broker).replicas += times);
        self.on[usize::from(list[0])].leaders += times;
    }

    fn touch(&mut self, broker: Broker) -> &mut OnBroker {
        let on = &mut self.on[usize::from(broker)];
        if *on == OnBroker::default() {
            self.touched.push(broker);
        }
        on
    }

    /// The brokers that hold a replica of the topic just counted, in the plan or today.
    pub fn brokers(&self) -> &[Broker] {
        &self.touched
    }

    /// What a freshly counted topic adds to the goals.
    pub fn score(&self, problem: &Problem) -> Score {
        let mut score = Score::default();
        let add = |broker: usize| {
            let (topics, piles) = self.size.costs(problem, broker, self.on[broker]);
            score.goals[Goal::Topics] += topics;
            score.goals[Goal::Piles] += piles;
        };
        match problem.objective.topic_tolerance {
            0 => self.touched.iter().map(|&broker| usize::from(broker)).for_each(add),
            // A broker with none of the topic can be below its band.
            _ => (0..problem.brokers()).for_each(add),
        }
        score
    }
}
