//! Balances counts with the two flows: replicas first, then leaders for those replicas.
//!
//! Taken one after the other the flows can miss the joint optimum. Where `leaders` or `links` fall
//! short of their bounds, two corrections follow: the zones get the totals that the aggregate model
//! found, and then the best leaders are anchored and the replicas placed again around them.

use itertools::Itertools;

use crate::{
    model::goal::Goal,
    optimise::{
        bounds::{Effort, FlowOptimum},
        candidate::Candidate,
        flow::{
            leaders::{LeaderFlow, relaxed},
            replicas::ReplicaFlow,
        },
        search::Search,
        tuning::replica_flow::ANCHOR_ROUNDS,
    },
    problem::{List, promote},
};

/// A plan with leaders chosen for the goals above `topics`. The `topics` goal is slow, and comes
/// later.
struct Draft<'a> {
    plan: Candidate,
    /// The leader flow, ready for the remaining goals.
    leaders: LeaderFlow<'a>,
}

impl<'a> Search<'a> {
    pub(in crate::optimise) fn balance_counts(&mut self) {
        let (problem, cancel) = (self.problem, self.cancel);
        if self.has_loads() || self.needs_no_copy() {
            return;
        }
        cancel.stage("Placing replicas", 0.1);
        // Where `racks` is left out, putting it first is how a flow can keep coverage.
        let protected = (!problem.max_violations.is_empty()).then_some(Goal::Racks);
        let goals = protected.into_iter().chain(problem.goals().iter().copied()).collect_vec();
        let early = goals.split(|&goal| goal == Goal::Topics).next().unwrap_or_default();
        let solve = |goals, lists| ReplicaFlow::solve(problem, goals, lists, false, cancel);
        let flow = solve(&goals, self.best.lists.clone());

        cancel.stage("Spreading topics", 0.25);
        let mut spread = match problem.outranks(Goal::Topics, Goal::Moves) {
            true => solve(early, flow.lists.clone()),
            false => flow.clone(),
        };
        self.bounds.cache(&goals, FlowOptimum::of(problem, &flow));
        let mut draft = self.draft(self.spread_topics(&mut spread));
        self.correct_zone_totals(&mut draft, spread);
        self.anchor_leaders(&mut draft, early);

        cancel.stage("Choosing leaders", 0.5);
        let Draft { plan, leaders } = draft;
        match plan.score.goals[Goal::Copies] {
            // Bounds need a certificate for every goal, so rerun the leader flow from the start.
            0 => self.offer_with_leaders(plan.lists),
            _ => {
                let later = &problem.goals()[problem.above(Goal::Topics).len()..];
                // These bounds do not depend on the leaders.
                let bounded =
                    [Goal::Moves, Goal::Topics].into_iter().filter(|&g| problem.has_goal(g));
                self.bounds.compute(&plan, &bounded.collect_vec(), Effort::Quick);
                self.consider(Candidate::finished(leaders, later, plan.lists, cancel))
            }
        };
    }

    fn draft(&self, mut lists: Vec<List>) -> Draft<'a> {
        let mut leaders = LeaderFlow::within(self.problem, &lists);
        for &goal in self.problem.above(Goal::Topics) {
            leaders.optimise(goal, &lists, self.cancel);
        }
        leaders.reorder(&mut lists);
        Draft { plan: Candidate::new(self.problem, lists), leaders }
    }

    fn compare_drafts(&self, one: &Draft, other: &Draft) -> std::cmp::Ordering {
        let rank =
            |plan: &Candidate| plan.score.rank(self.problem, self.problem.above(Goal::Topics), 0);
        rank(&one.plan).cmp(&rank(&other.plan))
    }

    fn spread_topics(&self, flow: &mut ReplicaFlow) -> Vec<List> {
        if self.problem.has_goal(Goal::Topics) {
            flow.spread_topics(self.cancel);
        }
        flow.lists.clone()
    }

    fn falls_short(&mut self, draft: &Candidate, goal: Goal) -> bool {
        self.bounds.compute(draft, self.problem.above(Goal::Moves), Effort::Thorough);
        self.problem.outranks(goal, Goal::Moves) && !self.bounds.is_met(draft, goal)
    }

    fn correct_zone_totals(&mut self, draft: &mut Draft<'a>, mut flow: ReplicaFlow) {
        if self.falls_short(&draft.plan, Goal::Links)
            && let Some(totals) = self.bounds.ideal_zone_totals(&draft.plan)
        {
            flow.meet_zone_totals(&totals, self.cancel);
            let next = self.draft(flow.lists);
            if self.compare_drafts(&next, draft).is_lt() {
                *draft = next;
            }
        }
    }

    fn anchor_leaders(&mut self, draft: &mut Draft<'a>, goals: &[Goal]) {
        let mut anchored = None;
        for _ in 0..ANCHOR_ROUNDS {
            let needs_new_leaders = self.falls_short(&draft.plan, Goal::Leaders)
                || self.falls_short(&draft.plan, Goal::Elections)
                || draft.plan.score.leader_violations > 0;
            if !(needs_new_leaders || self.falls_short(&draft.plan, Goal::Links))
                || self.cancel.should_stop()
            {
                break;
            }
            let lists = if needs_new_leaders {
                self.with_any_leaders(&draft.plan)
            } else {
                draft.plan.lists.clone()
            };
            let flow = ReplicaFlow::solve(self.problem, goals, lists, true, self.cancel);
            let next = self.draft(flow.lists.clone());
            if self.compare_drafts(&next, draft).is_ge() {
                break;
            }
            (*draft, anchored) = (next, Some(flow));
        }
        let spread = anchored.map(|mut flow| self.draft(self.spread_topics(&mut flow)));
        if let Some(spread) = spread.filter(|spread| self.compare_drafts(spread, draft).is_le()) {
            *draft = spread;
        }
    }

    /// Puts first in each list the best leader among all brokers that could hold the partition.
    /// That may make the list too long.
    fn with_any_leaders(&self, draft: &Candidate) -> Vec<List> {
        let (problem, cancel) = (self.problem, self.cancel);
        let hard = problem.above(Goal::Leaders).iter().copied().filter(|&g| g != Goal::Replicas);
        let replicas =
            ReplicaFlow::solve(problem, &hard.collect_vec(), draft.lists.clone(), false, cancel);
        let (mut flow, _) =
            relaxed::flow(problem, &replicas, &draft.brokers_by_leader_deficit(problem));
        let mut lists = replicas.lists;
        for &goal in problem.above(Goal::Moves) {
            if [Goal::Leaders, Goal::Elections].contains(&goal) {
                flow.optimise(goal, &lists, cancel);
            }
        }
        // Cheapest is a broker in the list, then one that has the data, then a copy that is being
        // made anyway and only changes its target.
        let move_cost = |p: usize, leader| {
            if lists[p].contains(&leader) {
                0
            } else if problem.partitions[p].is_on(leader) {
                1
            } else {
                2 + i64::from(problem.new_replicas(p, &lists[p]) == 0)
            }
        };
        flow.minimise(move_cost, cancel);
        if problem.has_goal(Goal::Links) {
            flow.optimise(Goal::Links, &lists, cancel);
        }
        for (list, leader) in lists.iter_mut().zip(flow.leaders()) {
            if !list.contains(&leader) {
                list.push(leader);
            }
            promote(list, leader);
        }
        lists
    }
}
