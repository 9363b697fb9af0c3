//! Closes the gaps that the other stages leave, with an integer model of replicas and leaders.
//!
//! **Goal.** Every goal, in rank order, each with upper bounds on the goals above it.
//!
//! **Method.** If the whole cluster fits in one model, HiGHS's bound is a bound for the cluster, and
//! a small cluster ends fully proven. If not, the model covers a few brokers and partitions at a
//! time (large neighbourhood search), which can improve the plan but proves nothing.
//!
//! **Example.** On three racks with RF 2, the replica flow may put two partitions on brokers {1, 2}
//! and a third there too, where {1, 3} costs as little. Only the second lets broker 3 lead, and only
//! a model that sees replicas and leaders together is sure to find it.
//!
//! **Weak spots.** Solving time grows fast with size, most of all with sizes and rates. The model's
//! size and the solver's nodes are limited, never its time, so that results repeat.

mod goals;
mod model;
mod terms;

use itertools::Itertools;

use model::Model;
pub use model::Subproblem;

use super::{
    Cancellation, bounds::Effort, candidate::Candidate, highs::row_tolerance, search::Search,
    shapes::Shapes, tuning::milp::*,
};
use crate::{
    model::goal::Goal,
    problem::{Bound, Broker, List, Method, Problem},
};

pub struct Solution {
    pub lists: Option<Vec<List>>,
    /// No solution of the model has a lower value.
    pub bound: Option<i64>,
    /// Simplex iterations.
    pub work: i64,
}

/// Minimises `goal` over `part`, keeping the goals above it at least as good as in `known`.
pub fn solve(
    problem: &Problem,
    known: &Candidate,
    shapes: &Shapes,
    part: &Subproblem,
    goal: Goal,
    nodes: usize,
    cancel: &Cancellation,
) -> Solution {
    let mut model = Model::new(problem, known, shapes, part);
    for &higher in kept_goals(problem, known, goal) {
        let room =
            problem.objective.tie(higher, known.best_value(higher)) - known.score.goals[higher];
        let (change, unit) = (model.change_in(higher), model.unit(higher));
        model.milp.require(change.leq(room as f64 / unit + row_tolerance(unit)));
    }
    let (objective, unit) = (model.change_in(goal), model.unit(goal));
    // A plain sum moves in multiples of this. A distance from a band does not.
    let is_plain_sum = [Goal::Moves, Goal::Links].contains(&goal);
    let step = if is_plain_sum { terms::gcd(&model.coefficients(goal)) } else { 1 };
    let (lists, solved) =
        model.solve(|milp| milp.minimise(objective, unit / step as f64, nodes as i32, cancel));
    let bound = solved.bound.map(|change| known.score.goals[goal] + change * step);
    Solution { lists, bound, work: solved.work }
}

/// The goals that must not worsen. None if `known` breaks a limit, since any feasible plan is
/// better.
fn kept_goals<'a>(problem: &'a Problem, known: &Candidate, goal: Goal) -> &'a [Goal] {
    if known.score.is_allowed(problem) { problem.above(goal) } else { &[] }
}

impl Search<'_> {
    /// Whether the cluster is so small that the joint model takes all of it, even with loads.
    pub(super) fn fits_joint_model(&self) -> bool {
        Subproblem::whole(self.problem).pairs(self.problem) <= MAX_PAIRS_WITH_LOADS
    }

    pub(super) fn close_gaps(&mut self) {
        let problem = self.problem;
        self.cancel.stage("Proving the plan", 0.8);
        let whole = Subproblem::whole(problem);
        let pairs = whole.pairs(problem);
        let has_loads = !problem.objective.resources.is_empty();
        let mut random = fastrand::Rng::with_seed(3);
        let mut neighbourhoods = NEIGHBOURHOODS;
        for &goal in problem.goals() {
            // A budget makes a knapsack of what copies can do for `links`.
            let is_loose = [Goal::Topics, Goal::Elections].contains(&goal)
                || (problem.has_budget() && [Goal::Links, Goal::Moves].contains(&goal));
            let is_tight = !has_loads && !is_loose;
            let max_pairs = match (is_tight, has_loads) {
                (true, _) => MAX_PAIRS_FOR_TIGHT_GOALS,
                (false, false) => MAX_PAIRS,
                (false, true) => MAX_PAIRS_WITH_LOADS,
            };
            if pairs <= max_pairs {
                let cost_of_node = if has_loads { LOADS_SLOWDOWN * pairs } else { pairs };
                if self.may_close(goal) {
                    self.improve(goal, &whole, NODE_WORK / cost_of_node.max(1), true);
                }
                continue;
            }
            // Bounds on `moves`, and any within a budget, are often a little loose. So a gap there
            // is no sign of a better plan.
            let is_promising = is_tight && goal != Goal::Moves && !problem.has_budget();
            while is_promising && neighbourhoods > 0 && self.may_close(goal) {
                neighbourhoods -= 1;
                let part = self.neighbourhood(goal, &whole.partitions, &mut random);
                self.improve(goal, &part, NEIGHBOURHOOD_NODES, false);
            }
        }
    }

    /// Whether the goal has a gap, and there is work left to spend on it.
    fn may_close(&mut self, goal: Goal) -> bool {
        self.bounds.compute(&self.best, &[goal], Effort::Thorough);
        let is_open =
            !self.bounds.is_met(&self.best, goal) || !self.best.score.is_allowed(self.problem);
        is_open && self.solver_work < SIMPLEX_ITERATIONS && !self.cancel.should_stop()
    }

    fn improve(&mut self, goal: Goal, part: &Subproblem, nodes: usize, is_whole: bool) {
        let (problem, known, cancel) = (self.problem, &self.best, self.cancel);
        let assumed = self.bounds.upper_bounds(known, goal);
        let solution =
            solve(problem, known, self.bounds.shapes(&assumed), part, goal, nodes, cancel);
        self.solver_work += solution.work;
        // The model limits every higher goal to the known plan's value. Its bound is valid only if
        // each of those limits is a proven upper bound.
        let is_valid_bound = assumed.len() == kept_goals(problem, known, goal).len();
        if let Some(value) = solution.bound.filter(|_| is_whole && is_valid_bound) {
            self.bounds.raise(goal, Bound::new(value, Method::JointModel));
        }
        if let Some(lists) = solution.lists {
            self.offer(lists.clone());
            self.offer_with_leaders(lists);
        }
    }

    /// The brokers furthest from their share, some others, and partitions that lie mostly on them.
    fn neighbourhood(&self, goal: Goal, open: &[usize], random: &mut fastrand::Rng) -> Subproblem {
        let (problem, known) = (self.problem, &self.best);
        let objective = problem.objective;
        let staying = (0..problem.brokers()).filter(|&broker| objective.staying[broker]);
        let mut brokers = staying.map(|broker| broker as Broker).collect_vec();
        random.shuffle(&mut brokers);
        let over = |&&broker: &&Broker| {
            let (broker, totals) = (usize::from(broker), known.totals[usize::from(broker)]);
            match goal == Goal::Replicas {
                true => totals.replicas - objective.replicas.fair[broker] as i64,
                false => totals.leaders - objective.leaders.fair[broker] as i64,
            }
        };
        let extremes = [brokers.iter().max_by_key(over), brokers.iter().min_by_key(over)];
        let brokers = extremes.into_iter().flatten().chain(&brokers).copied().unique();
        let brokers = brokers.take(NEIGHBOURHOOD_BROKERS).collect_vec();
        let mut scored = Vec::new();
        for &partition in open {
            let list = &known.lists[partition];
            if brokers.contains(&list[0]) {
                let inside = list.iter().filter(|broker| brokers.contains(broker)).count();
                let crossing = |leader| problem.crossing(partition, list, leader);
                let is_wasteful = goal == Goal::Links
                    && list.iter().any(|&other| crossing(other) < crossing(list[0]));
                let promise = inside as f64 / list.len() as f64 + f64::from(u8::from(is_wasteful));
                scored.push((random.f64() * promise, partition));
            }
        }
        let chosen =
            scored.into_iter().k_largest_by(NEIGHBOURHOOD_PARTITIONS, |a, b| a.0.total_cmp(&b.0));
        Subproblem {
            partitions: chosen.map(|(_, partition)| partition).sorted().collect(),
            brokers,
        }
    }
}
