//! The joint integer model: one binary variable for each partition and broker that it may be on,
//! and one for each that may lead it. Partitions outside the subproblem stay as they are.
//!
//! A convex cost is written as one variable from 0 to 1 for each further unit, at that unit's
//! marginal cost. The cheap units fill first by themselves, and the linear relaxation stays tight.

use good_lp::{Expression, Variable};
use itertools::Itertools;

use super::terms::{Assignment, change, grouped, sum, unit};
use crate::{
    model::{goal::Goal, resource::Resource},
    objective::Role,
    optimise::{
        candidate::Candidate,
        highs::{Milp, Solved, row_tolerance},
        peaks,
        shapes::Shapes,
    },
    problem::{Broker, List, Problem, promote},
};

/// Some partitions, and the brokers that they may be copied to.
pub struct Subproblem {
    pub partitions: Vec<usize>,
    pub brokers: Vec<Broker>,
}

impl Subproblem {
    pub fn whole(problem: &Problem) -> Self {
        let open = problem.partitions.iter().positions(|constraints| !constraints.is_pinned());
        Self { partitions: open.collect(), brokers: problem.all_receivers().collect() }
    }

    /// How many pairs of a partition and a broker a model of it has.
    pub fn pairs(&self, problem: &Problem) -> usize {
        let brokers_for = |&partition: &usize| {
            let constraints = &problem.partitions[partition];
            constraints.current.len().max(if constraints.may_add { self.brokers.len() } else { 0 })
        };
        self.partitions.iter().map(brokers_for).sum()
    }
}

/// Every goal is written as its change from the known plan.
pub struct Model<'a> {
    pub(super) problem: &'a Problem<'a>,
    pub(super) known: &'a Candidate,
    pub(super) shapes: &'a Shapes,
    /// Sorted by partition.
    pub(super) pairs: Vec<Assignment>,
    pub milp: Milp,
    partitions: Vec<usize>,
}

impl<'a> Model<'a> {
    pub fn new(
        problem: &'a Problem,
        known: &'a Candidate,
        shapes: &'a Shapes,
        part: &Subproblem,
    ) -> Self {
        let mut milp = Milp::default();
        let mut pairs = Vec::new();
        for &partition in &part.partitions {
            let (constraints, list) = (&problem.partitions[partition], &known.lists[partition]);
            let receivers = part.brokers.iter().filter(|&&broker| {
                !constraints.has_fixed_set() && problem.may_hold(partition, broker)
            });
            for &broker in list.iter().chain(&constraints.current).chain(receivers).sorted().dedup()
            {
                let (holds_now, leads_now) = (list.contains(&broker), list[0] == broker);
                let holds = milp.add_choice(holds_now);
                let leads = problem.may_lead(partition, broker).then(|| milp.add_choice(leads_now));
                if let Some(leads) = leads {
                    milp.require((leads - holds).leq(0));
                }
                if constraints.must_keep().contains(&broker) {
                    milp.require(Expression::from(holds).eq(1));
                }
                pairs.push(Assignment { partition, broker, holds, leads, holds_now, leads_now });
            }
        }
        let partitions = part.partitions.clone();
        let mut model = Self { problem, known, shapes, pairs, milp, partitions };
        model.require_valid_lists();
        model.require_limits();
        model
    }

    fn require_valid_lists(&mut self) {
        for pairs in self.pairs.chunk_by(|a, b| a.partition == b.partition) {
            let partition = pairs[0].partition;
            self.milp.require(sum(pairs, Role::Replica).eq(self.problem.partitions[partition].rf));
            self.milp.require(sum(pairs, Role::Leader).eq(1));
            let Some(shape) = self.shapes.of(partition) else { continue };
            for (zone, pairs) in grouped(pairs, |pair| self.problem.zone(pair.broker)) {
                let range = shape.ranges[zone];
                self.milp.require(sum(pairs.iter().copied(), Role::Replica).geq(range.low as f64));
                self.milp.require(sum(pairs, Role::Replica).leq(range.high as f64));
            }
        }
    }

    fn require_limits(&mut self) {
        let (problem, copied) = (self.problem, self.known.score.copying());
        if problem.budget.replicas < i64::MAX {
            let left = problem.budget.replicas - copied.replicas;
            self.milp.require(self.copies(|_| 1.0).leq(left as f64));
        }
        if problem.budget.bytes < i64::MAX {
            let (left, unit) = (problem.budget.bytes - copied.bytes, self.unit(Goal::Moves));
            let bytes = self.copies(|partition| problem.size(partition) as f64 / unit);
            self.milp.require(bytes.leq(left as f64 / unit + row_tolerance(unit)));
        }
        let unit = self.unit(Goal::DISK);
        for (broker, added) in self.load_changes(Resource::DISK) {
            if let Some(limit) = problem.disk_limits[broker] {
                let room = limit - self.known.totals[broker].disk();
                self.milp.require(added.leq(room as f64 / unit + row_tolerance(unit)));
            }
        }
        for resource in peaks::guarded(problem).filter(|_| !problem.peak_limits.is_empty()) {
            let (unit, at) = (self.unit(Goal::Load(resource)), resource.index());
            for (broker, added) in self.load_changes(resource) {
                if problem.objective.staying[broker] {
                    let room =
                        problem.peak_limits[broker][at] - self.known.totals[broker].loads[at];
                    self.milp.require(added.leq(room as f64 / unit + row_tolerance(unit)));
                }
            }
        }
        for (broker, pairs) in grouped(&self.pairs, |pair| usize::from(pair.broker)) {
            if let Some(cap) = problem.replica_caps.get(broker) {
                let room = cap - self.known.totals[broker].replicas;
                self.milp.require(change(pairs, Role::Replica, |_| 1.0).leq(room as f64));
            }
        }
        if !problem.max_violations.is_empty() {
            for (partition, added) in self.violation_changes() {
                let now = problem.violations(&self.known.lists[partition]);
                self.milp.require(added.leq((problem.max_violations[partition] - now) as f64));
            }
        }
    }

    pub(super) fn copies(&self, weight: impl Fn(usize) -> f64) -> Expression {
        let is_copy =
            |pair: &&Assignment| !self.problem.partitions[pair.partition].is_on(pair.broker);
        change(self.pairs.iter().filter(is_copy), Role::Replica, |pair| weight(pair.partition))
    }

    /// What each variable is multiplied by in the goal.
    pub(super) fn coefficients(&self, goal: Goal) -> Vec<i64> {
        let (problem, partitions) = (self.problem, self.partitions.iter().copied());
        let loads = |resource| {
            let load = |pair: &Assignment, leads| {
                problem.load(resource, pair.partition, pair.broker, leads)
            };
            self.pairs.iter().flat_map(|pair| [load(pair, true), load(pair, false)]).collect()
        };
        match goal {
            Goal::Fill => loads(Resource::DISK),
            Goal::Load(resource) => loads(resource),
            Goal::Links => {
                let clients = self.pairs.iter().map(|pair| {
                    problem.objective.client_cost(pair.partition, problem.zone(pair.broker))
                });
                partitions
                    .map(|p| problem.objective.link_cost(p))
                    .chain(clients.filter(|&cost| cost > 0))
                    .collect()
            }
            Goal::Moves => partitions.map(|p| problem.objective.copy_cost(p)).collect(),
            Goal::Racks | Goal::Leaders | Goal::Replicas | Goal::Piles => vec![1],
            Goal::Copies | Goal::Topics | Goal::Elections | Goal::Failover => vec![1],
        }
    }

    /// How many of the goal's own units make 1 in the model, which keeps coefficients near 1.
    pub fn unit(&self, goal: Goal) -> f64 {
        unit(&self.coefficients(goal))
    }

    /// Solves for `objective`, and returns the solution's lists, if any, with the solver's verdict.
    pub fn solve(self, solve: impl FnOnce(Milp) -> Solved) -> (Option<Vec<List>>, Solved) {
        let solved = solve(self.milp);
        let is_taken = |variable: Variable| solved.value(variable).is_some_and(|value| value > 0.5);
        let mut lists = self.known.lists.clone();
        for pairs in self.pairs.chunk_by(|a, b| a.partition == b.partition) {
            let mut list: List =
                pairs.iter().filter(|pair| is_taken(pair.holds)).map(|pair| pair.broker).collect();
            let leader = pairs.iter().find(|pair| pair.leads.is_some_and(is_taken));
            match leader {
                Some(leader) if list.len() == lists[leader.partition].len() => {
                    promote(&mut list, leader.broker)
                }
                _ => return (None, solved),
            }
            lists[pairs[0].partition] = list;
        }
        (Some(lists), solved)
    }
}
