//! Lower bounds on each goal. `docs/internals/proofs.md` has the arguments.
//!
//! Each is a lower bound on one goal's value in the lexicographically optimal plan. Its proof may
//! assume *upper bounds* on that plan's higher goals. A known plan gives upper bounds down to and
//! including its first unproven goal, and no further: the optimal plan may be better there and
//! worse on the rest.

mod aggregate;
mod budget;
mod bytes;
mod counts;
mod flows;
mod loads;
mod topics;

use std::{cell::OnceCell, collections::BTreeMap, rc::Rc};

use itertools::Itertools;

pub use flows::FlowOptimum;

use super::{Cancellation, candidate::Candidate, flow::replicas::ReplicaFlow, shapes::Shapes};
use crate::{
    model::goal::{ByGoal, Goal},
    problem::{Bound, Method, Problem},
};
use aggregate::Minimise;

/// A goal, and a value that the optimal plan does not exceed on that goal.
pub type UpperBound = (Goal, i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Arguments that take one pass over the partitions, or one replica flow.
    Quick,
    /// Those that take a solver or several passes as well.
    Thorough,
}

pub struct Bounds<'a> {
    problem: &'a Problem<'a>,
    cancel: &'a Cancellation,
    pub best: ByGoal<Bound>,
    /// By the goals that the flow minimised. `None` if it was cut short.
    flows: BTreeMap<Vec<Goal>, Option<Rc<FlowOptimum>>>,
    /// Without and with the best spread.
    shapes: [OnceCell<Shapes>; 2],
    /// The arguments made so far, which need not be made again.
    tried: Vec<(Goal, Vec<UpperBound>, Effort)>,
}

impl<'a> Bounds<'a> {
    pub fn new(problem: &'a Problem, cancel: &'a Cancellation) -> Self {
        let (flows, shapes, tried) = Default::default();
        let mut bounds = Self { problem, cancel, best: ByGoal::default(), flows, shapes, tried };
        bounds.raise(Goal::Moves, Bound::new(problem.dictated_moves, Method::Counting));
        bounds
    }

    pub fn of(&self, goal: Goal) -> i64 {
        self.best[goal].value
    }

    pub fn raise(&mut self, goal: Goal, bound: Bound) {
        if bound.value > self.of(goal) {
            self.best[goal] = bound;
        }
    }

    pub fn is_met(&self, known: &Candidate, goal: Goal) -> bool {
        known.best_value(goal) <= self.of(goal)
    }

    /// The upper bounds that `known` gives on the goals above `goal`.
    pub fn upper_bounds(&self, known: &Candidate, goal: Goal) -> Vec<UpperBound> {
        // A plan that breaks a limit says nothing about the best plan that does not.
        let above =
            if known.score.is_allowed(self.problem) { self.problem.above(goal) } else { &[] };
        let proven = above.iter().take_while(|&&goal| self.is_met(known, goal)).count();
        let upper = |&goal: &Goal| (goal, self.problem.objective.tie(goal, known.best_value(goal)));
        above.iter().take(proven + 1).map(upper).collect()
    }

    /// Works out bounds for those of `goals` that `known` does not meet yet.
    pub fn compute(&mut self, known: &Candidate, goals: &[Goal], max_effort: Effort) {
        let efforts = [Effort::Quick, Effort::Thorough].into_iter().filter(|&e| e <= max_effort);
        for (&goal, effort) in goals.iter().cartesian_product(efforts) {
            let assumed = self.upper_bounds(known, goal);
            let argument = (goal, assumed.clone(), effort);
            if self.is_met(known, goal) || self.tried.contains(&argument) {
                continue;
            }
            match effort {
                Effort::Quick => self.quick(known, &assumed, goal),
                Effort::Thorough if self.cancel.should_stop() => {}
                Effort::Thorough => self.thorough(known, &assumed, goal),
            }
            tracing::debug!(%goal, ?effort, bound = self.of(goal), value = known.best_value(goal));
            self.tried.push(argument);
        }
    }

    /// The ranges that hold in every plan within the upper bounds.
    pub fn shapes(&mut self, assumed: &[UpperBound]) -> &Shapes {
        let best_spread = self.kept_by_each_partition(assumed).first() == Some(&Goal::Racks);
        self.shapes[usize::from(best_spread)].get_or_init(|| Shapes::new(self.problem, best_spread))
    }

    fn quick(&mut self, known: &Candidate, assumed: &[UpperBound], goal: Goal) {
        let problem = self.problem;
        if goal.properties().in_replica_flow {
            self.by_replica_flow(assumed, goal);
        }
        let counted = match goal {
            Goal::Racks => budget::racks(problem, self.cancel),
            Goal::Fill => loads::fill(problem, self.shapes(assumed)),
            Goal::Leaders => counts::leaders(problem).max(budget::leaders(problem)),
            Goal::Load(resource) => loads::resource(problem, resource, self.shapes(assumed)),
            Goal::Replicas => budget::replicas(problem),
            Goal::Links => counts::links(problem, self.shapes(assumed), &known.lists),
            Goal::Piles => topics::piles(problem, self.shapes(assumed), &known.lists),
            Goal::Moves => bytes::by_counting(problem, assumed),
            Goal::Copies => problem.forced_copies(),
            Goal::Topics => topics::bound(problem, self.shapes(assumed), &known.lists),
            Goal::Elections => counts::elections(problem, assumed),
            // `failover` depends on the order of followers, so its own stage bounds it.
            Goal::Failover => 0,
        };
        self.raise(goal, Bound::new(counted, Method::Counting));
    }

    fn thorough(&mut self, known: &Candidate, assumed: &[UpperBound], goal: Goal) {
        let (problem, cancel) = (self.problem, self.cancel);
        if let Some(bound) = self.with_fixed_sets(known, assumed, goal) {
            return self.raise(goal, bound);
        }
        let bound = match goal {
            Goal::Leaders => {
                self.with_any_leader(known, assumed);
                // With at most one upper bound, no other goal constrains the zones' totals.
                let may_gain = !self.is_met(known, goal) && assumed.len() > 1;
                may_gain.then(|| self.by_aggregate_model(known, assumed, goal)).flatten()
            }
            Goal::Replicas | Goal::Links => self.by_aggregate_model(known, assumed, goal),
            Goal::Moves if problem.objective.sizes.is_some() => self.bytes(known, assumed),
            Goal::Moves => self.fewest_copies(known, assumed).map(|optimum| {
                Bound::new(known.score.goals[goal] + optimum.change, Method::AggregateModel)
            }),
            Goal::Elections => (upper_bound_on(assumed, Goal::Topics)
                .filter(|_| !cancel.should_stop()))
            .and_then(|upper| topics::elections(problem, upper, self.shapes(assumed), &known.lists))
            .map(|value| Bound::new(value, Method::Counting)),
            Goal::Racks | Goal::Fill | Goal::Load(_) | Goal::Piles => None,
            Goal::Copies | Goal::Topics | Goal::Failover => None,
        };
        bound.into_iter().for_each(|bound| self.raise(goal, bound));
    }

    fn by_aggregate_model(
        &mut self,
        known: &Candidate,
        assumed: &[UpperBound],
        goal: Goal,
    ) -> Option<Bound> {
        let (problem, cancel) = (self.problem, self.cancel);
        let optimum = aggregate::solve(
            problem,
            self.shapes(assumed),
            known,
            assumed,
            Minimise::Goal(goal),
            cancel,
        )?;
        Some(Bound::new(known.score.goals[goal] + optimum.change, Method::AggregateModel))
    }

    /// The replica flow's fewest copies, plus what its potentials charge for the zone totals that
    /// `leaders` and `links` need.
    fn fewest_copies(
        &mut self,
        known: &Candidate,
        assumed: &[UpperBound],
    ) -> Option<aggregate::Optimum> {
        let (problem, cancel) = (self.problem, self.cancel);
        let goals = self.kept_by_flow(assumed).into_iter().chain([Goal::Moves]).collect_vec();
        let flow = self.flow_optimum(&goals)?;
        let potentials = flow.copy_potentials.as_ref()?;
        let objective = Minimise::Copies(potentials);
        let optimum =
            aggregate::solve(problem, self.shapes(assumed), known, assumed, objective, cancel)?;
        let to_known: i64 = (0..potentials.len())
            .map(|b| potentials[b] * (flow.counts[b] - known.totals[b].replicas))
            .sum();
        let change =
            optimum.change + to_known + flow.scores[Goal::Moves] - known.score.goals[Goal::Moves];
        Some(aggregate::Optimum { change, ..optimum })
    }

    /// The upper bounds that a plan would give if it met the bounds on all goals above `moves`.
    fn ideal_upper_bounds(&self) -> Vec<UpperBound> {
        self.problem.above(Goal::Moves).iter().map(|&goal| (goal, self.of(goal))).collect()
    }

    /// Each zone's replicas in such a plan with the fewest copies.
    pub fn ideal_zone_totals(&mut self, known: &Candidate) -> Option<Vec<i64>> {
        self.fewest_copies(known, &self.ideal_upper_bounds())?.zone_totals
    }

    /// What such a plan would copy at least.
    pub fn ideal_moves(&mut self) -> i64 {
        let assumed = self.ideal_upper_bounds();
        let racks = upper_bound_on(&assumed, Goal::Racks).map(|_| Goal::Racks);
        let flow = self.flow_optimum(&racks.into_iter().chain([Goal::Moves]).collect_vec());
        bytes::by_counting(self.problem, &assumed)
            .max(flow.map_or(0, |flow| flow.scores[Goal::Moves]))
    }

    /// The Lagrangian bound on bytes copied, if it is worth its time.
    fn bytes(&mut self, known: &Candidate, assumed: &[UpperBound]) -> Option<Bound> {
        let problem = self.problem;
        let steps = bytes::steps(problem)?;
        let kept = self.kept_by_flow(assumed);
        let through_replicas = kept.iter().position(|&goal| goal == Goal::Replicas);
        let counts = through_replicas.and_then(|at| self.flow_optimum(&kept[..=at]));
        let rows =
            bytes::rows(problem, assumed, counts.as_ref().map(|flow| flow.ranges.as_slice()));
        let hard = self.kept_by_each_partition(assumed);
        let flow = ReplicaFlow::solve(problem, &hard, known.lists.clone(), false, self.cancel);
        let reached = known.min_moves - problem.dictated_moves;
        let bytes = bytes::lagrangian(problem, flow, &rows, reached, steps, self.cancel);
        Some(Bound::new(problem.dictated_moves + bytes, Method::Lagrangian))
    }
}

fn upper_bound_on(assumed: &[UpperBound], goal: Goal) -> Option<i64> {
    assumed.iter().find(|upper| upper.0 == goal).map(|upper| upper.1)
}
