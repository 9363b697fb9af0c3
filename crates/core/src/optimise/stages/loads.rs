//! The stages for what flows cannot see: sizes, rates and bands.

use itertools::Itertools;

use crate::{
    model::goal::Goal,
    objective::{Band, Role},
    optimise::{
        bounds::Effort,
        candidate::Candidate,
        curve::Curve,
        flow::replicas::ReplicaFlow,
        heuristics::{
            exchange::Exchange,
            leaders::balance_leader_counts,
            prices::{self, AllowedMoves, Targets},
        },
        incremental::IncrementalScore,
        limits::LeaderSplit,
        search::{Search, least_change},
        tuning::reorder::ALWAYS_UP_TO,
    },
    problem::{Broker, Constraints},
};

impl Search<'_> {
    /// Whether some goal weighs partitions differently, which the flows cannot.
    pub(super) fn has_loads(&self) -> bool {
        self.problem.objective.sizes.is_some() || self.has_leader_loads()
    }

    /// Whether some goal depends on leaders in a way that the leader flow cannot see.
    pub(super) fn has_leader_loads(&self) -> bool {
        self.problem
            .goals()
            .iter()
            .any(|goal| matches!(goal, Goal::Load(r) if r.row().unit.is_rate()))
    }

    /// Whether the best plan copies nothing, and no copy could gain anything.
    pub(super) fn needs_no_copy(&mut self) -> bool {
        let above = self.problem.above(Goal::Moves);
        self.best.score.goals[Goal::Copies] == 0
            && self.problem.partitions.iter().all(|p| p.current.len() == usize::from(p.rf))
            && (self.problem.partitions.iter().all(|p| p.has_fixed_set())
                || (!(above.contains(&Goal::Racks) && self.can_improve_racks())
                    && self.meets(above, Effort::Quick)))
    }

    /// Tries a leader-only plan, so that nothing is copied for a goal that reordering can meet.
    pub(in crate::optimise) fn reorder(&mut self) {
        let problem = self.problem;
        self.cancel.stage("Reordering leaders", 0.0);
        let above = problem.above(Goal::Moves);
        // Skip this stage in a large cluster that is certain to need copies.
        let copies_follow = problem.partitions.len() > ALWAYS_UP_TO
            && (self.start.goals[Goal::Copies] > 0
                || above
                    .iter()
                    .any(|&goal| goal.properties().ignores_leaders && self.is_improvable(goal)));
        if copies_follow {
            return;
        }
        if !self.has_leader_loads() {
            self.offer_with_leaders(self.best.lists.clone());
        } else if !self.meets(above, Effort::Quick) {
            self.search_with_prices(AllowedMoves::Reorder);
        }
    }

    /// A cheap sufficient test that `racks` can improve. Skipping the replica flow saves up to 6% of
    /// a large plan.
    fn can_improve_racks(&self) -> bool {
        let problem = self.problem;
        let mut classes = problem.objective.classes.iter().zip(problem.receivers);
        problem.goals()[0] == Goal::Racks
            && self.best.score.goals[Goal::Racks] > 0
            && classes.all(|(class, receivers)| class.holds == *receivers)
            && problem.partitions.iter().all(Constraints::is_free)
    }

    /// The same for `replicas`: some receiver is empty, or could take a replica from a fuller
    /// broker in its rack. This saves up to 13%.
    fn can_improve_counts(&self) -> bool {
        let problem = self.problem;
        let count = |broker: Broker| self.best.totals[usize::from(broker)].replicas;
        let marginal = |broker: Broker, change| {
            Curve::of(problem, Role::Replica, broker.into()).marginal(count(broker) + change)
        };
        let is_uneven = |rack: &Vec<Broker>| {
            let ends = rack.iter().copied().minmax_by_key(|&broker| marginal(broker, 0));
            ends.into_option().is_some_and(|(to, from)| {
                count(to) < count(from) && marginal(to, 0) < marginal(from, -1)
            })
        };
        let takes_any = |&b: &Broker| problem.receivers.iter().all(|class| class[usize::from(b)]);
        let open = problem.all_receivers().filter(takes_any);
        (problem.all_receivers().any(|broker| count(broker) == 0)
            || open.into_group_map_by(|&broker| problem.rack(broker)).values().any(is_uneven))
            && problem.partitions.iter().all(Constraints::is_free)
    }

    /// Whether the goal is above its bound.
    fn is_improvable(&mut self, goal: Goal) -> bool {
        if (goal == Goal::Racks && self.can_improve_racks())
            || (goal == Goal::Replicas && self.can_improve_counts())
        {
            return true;
        }
        let best = &self.best;
        if best.score.goals[goal] > 0 {
            self.bounds.compute(best, &[goal], Effort::Quick);
        }
        !self.bounds.is_met(best, goal)
    }

    /// Chooses replicas and leaders together against every band.
    pub(in crate::optimise) fn balance_loads(&mut self) {
        let problem = self.problem;
        let flows_suffice = !self.has_loads()
            && problem.objective.topic_tolerance == 0
            && problem.max_violations.is_empty();
        if flows_suffice || self.needs_no_copy() {
            return;
        }
        self.cancel.stage("Balancing loads", 0.3);
        // Where disks are too full for the best racks, repairs are given up before any partition
        // loses coverage that it has today.
        for allowed in [AllowedMoves::KeepRacks, AllowedMoves::KeepCoverage, AllowedMoves::Any] {
            let fits = self.search_with_prices(allowed);
            let is_last =
                allowed == AllowedMoves::KeepCoverage && !self.best.score.overloads_a_broker();
            if fits || is_last {
                break;
            }
        }
    }

    /// Returns whether the search found a plan that fits on the disks and under the replica cap.
    fn search_with_prices(&mut self, allowed: AllowedMoves) -> bool {
        let (problem, cancel) = (self.problem, self.cancel);
        let counts = [self.replica_ranges(allowed), self.leader_ranges()];
        let fewest = if allowed == AllowedMoves::Reorder {
            self.start.goals[Goal::Moves]
        } else {
            self.bounds.ideal_moves()
        };
        let targets = Targets { counts, moves: problem.objective.tie(Goal::Moves, fewest) };
        let mut start = least_change(problem, cancel);
        if allowed == AllowedMoves::KeepRacks
            && problem.goals()[0] == Goal::Racks
            && self.start.goals[Goal::Racks] > 0
        {
            // The search only samples brokers, so it could miss the one rack that a partition lacks.
            start = ReplicaFlow::solve(problem, &[Goal::Racks, Goal::Moves], start, false, cancel)
                .lists;
        }
        let found = prices::search(problem, start, targets, allowed, cancel);
        let fits = found.iter().any(|plan| !plan.score.overloads_a_broker());
        self.bounds.compute(&self.best, &[Goal::Leaders], Effort::Quick);
        for (place, plan) in self.without_negligible_gains(found).into_iter().enumerate() {
            if place == 0
                && problem.has_goal(Goal::Leaders)
                && !self.bounds.is_met(&plan, Goal::Leaders)
            {
                self.offer(balance_leader_counts(problem, plan.lists.clone(), cancel));
            }
            self.consider(plan);
        }
        fits
    }

    /// By broker: the counts that are best for `replicas`, if that is a goal and may change.
    fn replica_ranges(&mut self, allowed: AllowedMoves) -> Option<Vec<Band>> {
        let problem = self.problem;
        if allowed == AllowedMoves::Reorder || !problem.outranks(Goal::Replicas, Goal::Moves) {
            return None;
        }
        let keeps_racks = problem.outranks(Goal::Racks, Goal::Replicas)
            || (!problem.max_violations.is_empty() && self.start.goals[Goal::Racks] == 0);
        let goals = keeps_racks.then_some(Goal::Racks).into_iter().chain([Goal::Replicas]);
        Some(self.bounds.flow_optimum(&goals.collect_vec())?.ranges.clone())
    }

    fn leader_ranges(&self) -> Option<Vec<Band>> {
        self.problem.has_goal(Goal::Leaders).then(|| LeaderSplit::of(self.problem).ranges)
    }

    /// Local search on the exact ranks: improves goals that are above their bounds, then reverts
    /// needless changes.
    pub(in crate::optimise) fn exchange(&mut self) {
        let (problem, cancel) = (self.problem, self.cancel);
        cancel.stage("Exchanging between brokers", 0.6);
        let is_met = self.meets(problem.above(Goal::Moves), Effort::Thorough);
        let mut exchange = None;
        let new = |best: &Candidate| Exchange::new(IncrementalScore::new(problem, best));
        if !is_met {
            self.bounds.compute(&self.best, problem.above(Goal::Moves), Effort::Thorough);
            exchange.get_or_insert_with(|| new(&self.best)).repair(&self.bounds, cancel);
        }
        let changes = self.best.score.goals[Goal::Copies] + self.best.score.goals[Goal::Elections];
        if self.has_loads() && Exchange::can_undo(changes) {
            exchange.get_or_insert_with(|| new(&self.best)).undo(cancel);
        }
        if let Some(exchange) = exchange {
            self.consider(exchange.finish());
        }
        if !self.best.has_best_leaders
            && (!self.has_leader_loads() || self.topics_outrank_elections())
        {
            self.offer_with_leaders(self.best.lists.clone());
        }
    }

    fn topics_outrank_elections(&self) -> bool {
        self.problem.outranks(Goal::Topics, Goal::Elections)
    }
}
