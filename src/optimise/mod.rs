//! Finds the best lists for a [`Problem`], with a lower bound for each goal. It reads and prints
//! nothing, and its result depends only on its input, unless the caller stops it.
//!
//! One pipeline serves every size. Each stage offers plans, the best so far is kept, and a stage
//! that has no gap left to close does nothing:
//!
//! 1. [`placement`] chooses brokers, by count (exactly) or by size.
//! 2. [`leaders`] chooses leaders for those brokers, exactly.
//! 3. [`ration`] cuts the plan down if it is over a budget.
//! 4. [`swaps`] mends what flows cannot see.
//! 5. [`exact`] chooses brokers and leaders together wherever [`bounds`] still shows a gap.

mod bounds;
mod curve;
mod exact;
mod leaders;
mod ledger;
mod placement;
pub mod problem;
mod ration;
mod stages;
mod standing;
mod swaps;
#[cfg(test)]
mod tests;
mod watch;

use itertools::Itertools;

use crate::model::goal::{Goal, Scores};
use bounds::Bounds;
use placement::Placement;
use problem::{Broker, Copying, Freedom, List, Problem};
use standing::{LIMITS, Load, Standing};
pub use watch::{Control, Watch};

/// How many partitions may be planned again, in all, to make sure that a plan has settled.
const SETTLING_WORK: usize = 60_000;
const SETTLING_ROUNDS: usize = 12;

#[derive(Debug)]
pub struct Optimised {
    pub lists: Vec<List>,
    pub scores: Scores,
    pub bounds: Scores,
    /// False if planning again after this plan has run might still find more.
    pub has_settled: bool,
}

/// Why there is no plan.
#[derive(Debug)]
pub enum Impossible {
    /// The request alone needs at least this much, beyond the copies that it dictates.
    OverBudget(Copying),
    /// The best plan found leaves these brokers this many bytes over their limits.
    Overfull(Vec<(Broker, i64)>),
    /// No plan found takes every leadership off the demoted brokers.
    Demotion,
}

/// A plan with its figures.
struct Candidate {
    lists: Vec<List>,
    standing: Standing,
    loads: Vec<Load>,
    /// The lowest `moves` seen with the same values above it. With sizes, this plan's may be 3% more.
    least_moves: i64,
    /// Whether its leaders come straight from the exact leader flow.
    has_best_leaders: bool,
}

impl Candidate {
    fn new(problem: &Problem, lists: Vec<List>) -> Self {
        let (standing, loads) = Standing::of_plan(problem, &lists);
        Self {
            lists,
            least_moves: standing.scores[Goal::Moves],
            standing,
            loads,
            has_best_leaders: false,
        }
    }

    fn best_value(&self, goal: Goal) -> i64 {
        if goal == Goal::Moves { self.least_moves } else { self.standing.scores[goal] }
    }

    /// The brokers that may lead, those furthest below their share first.
    fn neediest_leaders(&self, problem: &Problem) -> Vec<Broker> {
        let curves = problem.leader_curves();
        let leading = (0..problem.brokers()).filter(|&broker| problem.leads[broker]);
        leading
            .sorted_by_key(|&broker| curves[broker].marginal(self.loads[broker].leaders))
            .map(|b| b as Broker)
            .collect()
    }
}

struct Search<'a> {
    problem: &'a Problem<'a>,
    watch: &'a Watch,
    bounds: Bounds<'a>,
    best: Candidate,
    solver_work: i64,
}

pub fn optimise(problem: &Problem, watch: &Watch) -> Result<Optimised, Impossible> {
    let mut search = Search::new(problem, watch)?;
    search.run();
    let has_settled = search.settle();
    search.bounds.assess(&search.best, problem.goals(), true);
    let Candidate { lists, standing, loads, .. } = search.best;
    if standing.overfill > 0 {
        let over = |(broker, (load, limit)): (Broker, (&Load, &Option<i64>))| {
            Some((broker, load.bytes - (*limit)?)).filter(|over| over.1 > 0)
        };
        return Err(Impossible::Overfull(
            (0..).zip(loads.iter().zip(&problem.disk_limits)).filter_map(over).collect(),
        ));
    } else if standing.misled > 0 {
        return Err(Impossible::Demotion);
    }
    Ok(Optimised { lists, scores: standing.scores, bounds: search.bounds.floor, has_settled })
}

/// Today's lists with the best leaders for the goals above `topics`.
pub fn reorder_only(problem: &Problem, watch: &Watch) -> Vec<List> {
    let mut lists = problem.holders();
    leaders::choose(problem, problem.above(Goal::Topics), &mut lists, watch);
    lists
}

impl<'a> Search<'a> {
    /// Starts from the least change that meets the request, so there is always a plan to return.
    fn new(problem: &'a Problem, watch: &'a Watch) -> Result<Self, Impossible> {
        let mut lists = problem.holders();
        if problem.partitions.iter().any(|freedom| freedom.holders.len() != usize::from(freedom.rf))
        {
            lists =
                Placement::solve(problem, &[Goal::Moves, Goal::Racks], lists, false, watch).lists;
        }
        for (partition, list) in lists.iter_mut().enumerate() {
            let old = problem.partitions[partition].old_leader;
            let leader =
                leaders::electable(problem, partition, list).min_by_key(|&broker| broker != old);
            leader.into_iter().for_each(|leader| problem::promote(list, leader));
        }
        let best = Candidate::new(problem, lists);
        if best.standing.is_over_budget(problem) {
            return Err(Impossible::OverBudget(best.standing.copying));
        }
        Ok(Self { problem, watch, bounds: Bounds::new(problem, watch), best, solver_work: 0 })
    }

    fn run(&mut self) {
        self.build();
        self.watch.stage("Proving the plan", 0.8);
        self.close_gaps();
    }

    fn build(&mut self) {
        let (problem, watch) = (self.problem, self.watch);
        if problem.has_budget() {
            let unlimited = Problem {
                budget: Copying { replicas: i64::MAX, bytes: i64::MAX },
                ..problem.clone()
            };
            let mut full = Search::new(&unlimited, watch).expect("there is no budget to be over");
            full.place();
            self.bounds.prices = full.bounds.prices;
            if full.best.standing.is_over_budget(problem) {
                watch.stage("Keeping to the budget", 0.7);
                self.offer_with_leaders(self.best.lists.clone());
                self.keep_to_budget(&full.best.lists);
            } else {
                self.consider(full.best);
            }
        } else {
            self.place();
        }
        watch.stage("Mending loads", 0.75);
        self.mend();
    }

    fn place(&mut self) {
        let (problem, watch) = (self.problem, self.watch);
        watch.stage("Placing replicas", 0.0);
        let (start, start_scores) = (self.best.lists.clone(), self.best.standing.scores);
        let placement = Placement::solve(problem, problem.goals(), start.clone(), false, watch);
        if problem.objective.sizes.is_some() {
            self.place_by_size(&placement);
        } else {
            self.place_by_count(placement);
        }
        // The start has not had its leaders chosen, and with them it may be as good without copying.
        let above_copies = problem
            .goals()
            .iter()
            .take_while(|goal| !matches!(goal, Goal::Moves | Goal::Topics | Goal::Elections));
        let mut placing =
            above_copies.filter(|goal| matches!(**goal, Goal::Racks | Goal::DISK | Goal::Replicas));
        let best = &self.best.standing.scores;
        let is_match = best[Goal::Moves] > start_scores[Goal::Moves]
            && placing.all(|&goal| start_scores[goal] <= best[goal]);
        if is_match || !self.best.has_best_leaders {
            self.offer_with_leaders(start);
        }
    }

    /// Planning again from a plan that is not proven may find more. Doing so now means that the
    /// operator who plans again after running it finds nothing.
    fn settle(&mut self) -> bool {
        let problem = self.problem;
        for _ in 0..(SETTLING_WORK / problem.partitions.len().max(1)).clamp(1, SETTLING_ROUNDS) {
            let is_proven = problem
                .above(Goal::Moves)
                .iter()
                .all(|&goal| self.best.best_value(goal) <= self.bounds.floor[goal]);
            if (is_proven && self.best.has_best_leaders)
                || !problem.repeatable
                || !self.best.standing.is_allowed(problem)
                || self.watch.should_stop()
            {
                return true;
            }
            self.watch.stage("Checking that the plan has settled", 0.9);
            let applied = |(freedom, list): (&Freedom, &List)| Freedom {
                holders: freedom.must_keep().iter().chain(list).copied().unique().collect(),
                old_leader: list[0],
                lagging: 0,
                ..freedom.clone()
            };
            let partitions = problem.partitions.iter().zip(&self.best.lists).map(applied).collect();
            let after = Problem { partitions, dictated_moves: 0, ..problem.clone() };
            let Ok(mut again) = Search::new(&after, self.watch) else { return true };
            again.run();
            let (found, work) = (again.best.lists, again.solver_work);
            if !(self.offer(found.clone()) | self.offer_with_leaders(found)) {
                return true;
            }
            self.solver_work += work;
            if self.solver_work > 3 * exact::WORK {
                break;
            }
        }
        false
    }

    fn offer(&mut self, lists: Vec<List>) -> bool {
        self.consider(Candidate::new(self.problem, lists))
    }

    fn offer_with_leaders(&mut self, mut lists: Vec<List>) -> bool {
        leaders::choose(self.problem, self.problem.goals(), &mut lists, self.watch);
        let has_best_leaders = !self.watch.has_stopped();
        self.consider(Candidate { has_best_leaders, ..Candidate::new(self.problem, lists) })
    }

    /// Keeps the better of `candidate` and the best so far. Returns whether that is a gain.
    fn consider(&mut self, mut candidate: Candidate) -> bool {
        let problem = self.problem;
        let rank = |plan: &Candidate, tie: i64| plan.standing.rank(problem, problem.goals(), tie);
        let above_moves = LIMITS + problem.above(Goal::Moves).len();
        if rank(&candidate, 0)[..above_moves] == rank(&self.best, 0)[..above_moves] {
            candidate.least_moves = candidate.least_moves.min(self.best.least_moves);
            self.best.least_moves = candidate.least_moves;
        }
        let tie = problem.objective.tie(Goal::Moves, candidate.least_moves);
        let order = rank(&candidate, tie).cmp(&rank(&self.best, tie));
        tracing::debug!(?order, scores = ?candidate.standing.scores);
        if order.is_lt()
            || (order.is_eq() && candidate.has_best_leaders && !self.best.has_best_leaders)
        {
            self.best = candidate;
        }
        order.is_lt()
    }
}
