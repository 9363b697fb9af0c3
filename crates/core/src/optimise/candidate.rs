//! A plan under consideration, with its score.

use itertools::Itertools;

use super::{
    Cancellation,
    curve::Curve,
    flow::leaders::LeaderFlow,
    score::{Score, Totals},
};
use crate::{
    model::goal::Goal,
    objective::Role,
    problem::{Broker, LeaderTier, List, Problem},
};

#[derive(Clone)]
pub struct Candidate {
    pub lists: Vec<List>,
    pub score: Score,
    pub totals: Vec<Totals>,
    /// The lowest `moves` of any plan with the same values on higher goals. This plan's own may be
    /// higher, within the tie tolerance.
    pub min_moves: i64,
    /// Whether the leader flow chose the leaders, for every goal.
    pub has_best_leaders: bool,
    /// The leader flow's certificate. It gives bounds only for a plan that copies nothing.
    pub leader_tiers: Option<Vec<LeaderTier>>,
}

impl Candidate {
    pub fn new(problem: &Problem, lists: Vec<List>) -> Self {
        let (score, totals) = Score::of_plan(problem, &lists);
        Self::scored(lists, score, totals)
    }

    pub fn scored(lists: Vec<List>, score: Score, totals: Vec<Totals>) -> Self {
        let min_moves = score.goals[Goal::Moves];
        Self { lists, score, totals, min_moves, has_best_leaders: false, leader_tiers: None }
    }

    /// The lists with their leaders chosen for every goal.
    pub fn with_leaders(problem: &Problem, lists: Vec<List>, cancel: &Cancellation) -> Self {
        let mut flow = LeaderFlow::within(problem, &lists);
        if problem.all().all(|p| problem.new_replicas(p, &lists[p]) == 0) {
            flow = flow.certified();
        }
        Self::finished(flow, problem.goals(), lists, cancel)
    }

    /// Optimises the remaining `goals` in `flow`, and gives `lists` the resulting leaders.
    pub fn finished(
        mut flow: LeaderFlow,
        goals: &[Goal],
        mut lists: Vec<List>,
        cancel: &Cancellation,
    ) -> Self {
        goals.iter().for_each(|&goal| flow.optimise(goal, &lists, cancel));
        flow.reorder(&mut lists);
        let (problem, has_best_leaders) = (flow.problem, !cancel.has_stopped());
        let leader_tiers = flow.tiers.filter(|_| has_best_leaders);
        Self { has_best_leaders, leader_tiers, ..Self::new(problem, lists) }
    }

    pub fn best_value(&self, goal: Goal) -> i64 {
        if goal == Goal::Moves { self.min_moves } else { self.score.goals[goal] }
    }

    /// The brokers that may lead something, those furthest below their share first.
    pub fn brokers_by_leader_deficit(&self, problem: &Problem) -> Vec<Broker> {
        let classes = &problem.objective.classes;
        (0..problem.brokers())
            .filter(|&broker| classes.iter().any(|class| class.leads[broker]))
            .sorted_by_key(|&b| {
                Curve::of(problem, Role::Leader, b).marginal(self.totals[b].leaders)
            })
            .map(|broker| broker as Broker)
            .collect()
    }
}
