//! The state that the stages share: the best plan so far, and the bounds.

use itertools::Itertools;

use super::{
    Cancellation, Impossible,
    bounds::{Bounds, Effort},
    candidate::Candidate,
    flow::{leaders::electable, replicas::ReplicaFlow},
    score::{LIMITS, Score},
};
use crate::{
    model::goal::Goal,
    problem::{Constraints, Copying, List, Problem, promote},
};

pub struct Search<'a> {
    pub problem: &'a Problem<'a>,
    pub cancel: &'a Cancellation,
    pub bounds: Bounds<'a>,
    pub best: Candidate,
    /// The score of the least change that meets the request.
    pub start: Score,
    /// The best plan if there were no budget, where that is over the budget.
    pub over_budget: Option<Candidate>,
    /// Simplex iterations spent so far.
    pub solver_work: i64,
    /// What a more even plan would have copied on top, for too little gain.
    pub forgone_bytes: i64,
}

/// The fewest copies that meet the request, then the best racks, with leaders kept where they may be.
pub fn least_change(problem: &Problem, cancel: &Cancellation) -> Vec<List> {
    let mut lists = problem.current_lists();
    let is_whole =
        |constraints: &Constraints| constraints.current.len() == usize::from(constraints.rf);
    if !problem.partitions.iter().all(is_whole) {
        lists =
            ReplicaFlow::solve(problem, &[Goal::Moves, Goal::Racks], lists, false, cancel).lists;
    }
    for (partition, list) in lists.iter_mut().enumerate() {
        let old = problem.partitions[partition].old_leader;
        let leader = electable(problem, partition, list).find_or_first(|&broker| broker == old);
        leader.into_iter().for_each(|leader| promote(list, leader));
    }
    lists
}

impl<'a> Search<'a> {
    /// Starts from the least-change plan, so that a search stopped at any point has a result.
    pub fn from_least_change(
        problem: &'a Problem,
        cancel: &'a Cancellation,
    ) -> Result<Self, Impossible> {
        let start = Candidate::new(problem, least_change(problem, cancel));
        match start.score.is_over_budget(problem) {
            true => Err(Impossible::OverBudget(start.score.copying())),
            false => Ok(Self::from(problem, start, cancel)),
        }
    }

    pub fn from(problem: &'a Problem, best: Candidate, cancel: &'a Cancellation) -> Self {
        let bounds = Bounds::new(problem, cancel);
        Self {
            problem,
            cancel,
            bounds,
            start: best.score,
            best,
            over_budget: None,
            solver_work: 0,
            forgone_bytes: 0,
        }
    }

    /// Runs `stages` without the budget. With a budget they get a separate search, since the bounds
    /// that they compute would not hold within the budget.
    pub fn ignoring_budget(&mut self, stages: impl FnOnce(&mut Search)) {
        if !self.problem.has_budget() {
            return stages(self);
        }
        let unlimited = Problem { budget: Copying::UNLIMITED, ..self.problem.clone() };
        let mut search = Search::from(&unlimited, self.best.clone(), self.cancel);
        stages(&mut search);
        // That search's fewest bytes may belong to a plan with more copies than the budget allows.
        let full = Candidate { min_moves: search.best.score.goals[Goal::Moves], ..search.best };
        if full.score.is_over_budget(self.problem) {
            self.over_budget = Some(full);
        } else {
            self.forgone_bytes = search.forgone_bytes;
            self.consider(full);
        }
    }

    /// Whether the best plan keeps the limits, and meets the bounds on these goals.
    pub fn meets(&mut self, goals: &[Goal], effort: Effort) -> bool {
        self.best.score.is_allowed(self.problem)
            && goals.iter().all(|&goal| {
                self.bounds.compute(&self.best, &[goal], effort);
                self.bounds.is_met(&self.best, goal)
            })
    }

    /// Whether a second plan is sure to be empty: no copy can gain anything, and no reorder can either.
    pub fn is_stable(&mut self) -> bool {
        let problem = self.problem;
        let reorders = problem
            .above(Goal::Elections)
            .iter()
            .copied()
            .filter(|goal| !goal.properties().ignores_leaders);
        self.meets(problem.above(Goal::Moves), Effort::Thorough)
            && (self.best.has_best_leaders || self.meets(&reorders.collect_vec(), Effort::Thorough))
    }

    /// Takes `lists` even if the best plan ranks higher, as long as they beat doing nothing.
    pub fn settle_for(&mut self, lists: Vec<List>) -> bool {
        let (problem, plan) = (self.problem, Candidate::new(self.problem, lists));
        let rank = |score: &Score| score.rank(problem, problem.goals(), 0);
        let will_do = plan.score.is_allowed(problem) && rank(&plan.score) < rank(&self.start);
        if will_do {
            self.give_up_best_for(plan);
        }
        will_do
    }

    /// The bounds go too, since they are about plans as good as the one that is given up.
    pub fn give_up_best_for(&mut self, plan: Candidate) {
        (self.best, self.bounds) = (plan, Bounds::new(self.problem, self.cancel));
    }

    pub fn offer(&mut self, lists: Vec<List>) -> bool {
        self.consider(Candidate::new(self.problem, lists))
    }

    pub fn offer_with_leaders(&mut self, lists: Vec<List>) -> bool {
        self.consider(Candidate::with_leaders(self.problem, lists, self.cancel))
    }

    /// Keeps the better of `candidate` and the best so far. Returns whether that is a gain.
    pub fn consider(&mut self, mut candidate: Candidate) -> bool {
        let problem = self.problem;
        let rank = |plan: &Candidate, tie: i64| plan.score.rank(problem, problem.goals(), tie);
        let above_moves = LIMITS + problem.above(Goal::Moves).len();
        if rank(&candidate, 0)[..above_moves] == rank(&self.best, 0)[..above_moves] {
            candidate.min_moves = candidate.min_moves.min(self.best.min_moves);
            self.best.min_moves = candidate.min_moves;
        }
        let tie = problem.objective.tie(Goal::Moves, candidate.min_moves);
        let order = rank(&candidate, tie).cmp(&rank(&self.best, tie));
        tracing::debug!(?order, rank = ?&rank(&candidate, 0)[..LIMITS + problem.goals().len()]);
        if order.is_lt()
            || (order.is_eq() && candidate.has_best_leaders && !self.best.has_best_leaders)
        {
            self.best = candidate;
        }
        order.is_lt()
    }
}
